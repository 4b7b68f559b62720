//! Instants, their spellings, and the daily boundary in a time zone.

use chrono::{DateTime, NaiveDateTime, Offset, SecondsFormat, TimeZone};

use super::{Span, Timestamp};

pub const SECOND: Span = Span::seconds(1);
pub const MINUTE: Span = Span::minutes(1);
pub const HOUR: Span = Span::hours(1);
pub const DAY: Span = Span::days(1);

/// Clocks differ by less, and one that was set a day wrong is waited out.
pub const FURTHEST_AHEAD: Span = DAY;

/// Whether a time is too far in the future to be believed. If `now` is before 2026, when no gateway that we support
/// existed, it is our own clock that is wrong.
pub fn is_far_ahead(time: Timestamp, now: Timestamp) -> bool {
    const YEAR_2026: Timestamp = Timestamp::from_millis(1_767_225_600_000);
    now >= YEAR_2026 && time > now + FURTHEST_AHEAD
}

/// The last millisecond of the year 9999.
const LATEST: i64 = 253_402_300_799_999;

/// Spelled as JavaScript's `toISOString` does.
pub fn iso(at: Timestamp) -> String {
    utc(at).to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn utc(at: Timestamp) -> DateTime<chrono::Utc> {
    DateTime::from_timestamp_millis(at.millis().clamp(-LATEST, LATEST)).unwrap_or_default()
}

/// Reads an epoch number. Below 10^11 it is seconds: as milliseconds that would be before 1974.
fn from_epoch(number: f64) -> Option<Timestamp> {
    let millis = if number < 1e11 { number * 1000.0 } else { number };
    (0.0..=LATEST as f64).contains(&millis).then_some(Timestamp::from_millis(millis as i64))
}

/// Reads ISO 8601, RFC 2822 or an epoch number. A time with no offset is in `zone`.
pub fn parse(text: &str, zone: &Zone) -> Option<Timestamp> {
    let text = text.trim();
    // Shorter numbers are dates such as 20261231, or years.
    if text.len() > 8
        && let Ok(number) = text.parse()
    {
        return from_epoch(number);
    }
    if let Ok(time) = DateTime::parse_from_rfc3339(text).or_else(|_| DateTime::parse_from_rfc2822(text)) {
        return Some(Timestamp::from_millis(time.timestamp_millis()));
    }
    let text = text.replace('/', "-").replace(" UTC", "Z");
    if let Ok(time) = text.parse::<jiff::Timestamp>() {
        return Some(Timestamp::from_millis(time.as_millisecond()));
    }
    let local = text.parse::<jiff::civil::DateTime>().ok()?;
    let wall = jiff::tz::Offset::UTC.to_timestamp(local).ok()?;
    Some(zone.instant_of(Timestamp::from_millis(wall.as_millisecond())))
}

#[derive(Clone, Debug)]
pub struct Zone {
    pub name: String,
    rules: ZoneRules,
}

#[derive(Clone, Debug)]
enum ZoneRules {
    Host(jiff::tz::TimeZone),
    Bundled(chrono_tz::Tz),
}

impl Zone {
    pub fn utc() -> Self {
        Self::bundled(chrono_tz::UTC)
    }

    pub fn host(name: &str, rules: jiff::tz::TimeZone) -> Self {
        Self { name: name.to_owned(), rules: ZoneRules::Host(rules) }
    }

    pub fn bundled(rules: chrono_tz::Tz) -> Self {
        Self { name: rules.name().to_owned(), rules: ZoneRules::Bundled(rules) }
    }

    /// How far local clocks are ahead of UTC at an instant.
    pub fn offset(&self, at: Timestamp) -> Span {
        let seconds = match &self.rules {
            ZoneRules::Host(rules) => rules
                .to_offset(jiff::Timestamp::from_millisecond(at.millis()).unwrap_or(jiff::Timestamp::MAX))
                .seconds(),
            ZoneRules::Bundled(rules) => rules.offset_from_utc_datetime(&utc(at).naive_utc()).fix().local_minus_utc(),
        };
        Span::seconds(seconds.into())
    }

    /// The instant at which local clocks show `wall`. A repeated time means its first occurrence,
    /// and a skipped one moves forward by the length of the gap.
    fn instant_of(&self, wall: Timestamp) -> Timestamp {
        let (before, after) = (self.offset(wall - DAY), self.offset(wall + DAY));
        let shows_wall = |offset: Span| self.offset(wall - offset) == offset;
        wall - if shows_wall(before) || !shows_wall(after) { before } else { after }
    }

    fn boundaries(&self, hour: u8, near: Timestamp) -> impl DoubleEndedIterator<Item = Timestamp> {
        let today = (near + self.offset(near)).millis().div_euclid(DAY.millis());
        (today - 2..=today + 2)
            .map(move |day| self.instant_of(Timestamp::EPOCH + Span::days(day) + Span::hours(hour.into())))
    }

    /// The latest `hour`:00 local time that is not after `now`.
    pub fn last_boundary(&self, hour: u8, now: Timestamp) -> Timestamp {
        self.boundaries(hour, now).rfind(|&boundary| boundary <= now).unwrap_or(now - DAY)
    }

    /// The first `hour`:00 local time after `at`.
    pub fn next_boundary(&self, hour: u8, at: Timestamp) -> Timestamp {
        self.boundaries(hour, at).find(|&boundary| boundary > at).unwrap_or(at + DAY)
    }

    fn local(&self, at: Timestamp) -> NaiveDateTime {
        utc(at + self.offset(at)).naive_utc()
    }

    /// Local time to the minute, for people.
    pub fn show(&self, at: Timestamp) -> String {
        self.local(at).format("%Y-%m-%d %H:%M").to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        let rome = Zone::bundled(chrono_tz::Europe::Rome);
        for text in [
            "2026-12-31T08:00:00Z",
            "2026-12-31t08:00:00.000z",
            "2026-12-31 09:00:00+01:00",
            "2026-12-31T09:00+0100",
            "2026-12-31 08:00:00 UTC",
            "2026/12/31 09:00",
            "Thu, 31 Dec 2026 08:00:00 GMT",
            "1798704000",
            " 1798704000000 ",
        ] {
            assert_eq!(parse(text, &rome), Some(Timestamp::from_millis(1_798_704_000_000)), "{text}");
        }
        for text in ["", "01/02/2026", "yesterday", "-1798704000", "1e30000000", "infinity "] {
            assert_eq!(parse(text, &rome), None, "{text}");
        }
    }
}
