//! Durations and sizes as OpenClaw's config spells them, and as people read them.

use super::ids::fold;
use super::time::{DAY, HOUR, MINUTE, SECOND};
use super::{Span, Timestamp};

/// JavaScript's largest exact integer. Sums of two such values cannot overflow.
const LARGEST: f64 = 9_007_199_254_740_991.0;

/// Splits `12.5h30m` into `12.5`, `h` and `30m`.
fn number_and_unit(text: &str) -> Option<(f64, &str, &str)> {
    let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(rest.len()));
    if number.starts_with('.') || number.ends_with('.') {
        return None;
    }
    Some((number.parse().ok()?, unit, rest))
}

/// `90m`, `1.5h` or `1d12h`. A bare number counts in `bare_unit`, if there is one.
pub fn parse_duration(text: &str, bare_unit: Option<Span>) -> Option<Span> {
    let text = fold(text);
    let mut left = text.as_str();
    let mut total = 0.0;
    loop {
        let (number, unit, rest) = number_and_unit(left)?;
        let unit = match unit {
            "" if left.len() == text.len() && rest.is_empty() => bare_unit?,
            "ms" => Span::from_millis(1),
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            "d" => DAY,
            _ => return None,
        };
        total += number * unit.millis() as f64;
        if rest.is_empty() {
            return (total <= LARGEST).then_some(Span::from_millis(total.round() as i64));
        }
        left = rest;
    }
}

/// The number in an age such as `3m` or `6m15d`, whose writer may have meant months. `1h30m` and `3m30s` are plain.
pub fn months_or_minutes(text: &str) -> Option<f64> {
    let text = fold(text);
    let (number, "m", rest) = number_and_unit(&text)? else { return None };
    (!rest.ends_with('s')).then_some(number)
}

/// `512`, `10mb` or `1.5g`, in powers of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = fold(text);
    let (number, unit, "") = number_and_unit(&text)? else { return None };
    let power = match unit {
        "" | "b" => 0,
        "k" | "kb" => 1,
        "m" | "mb" => 2,
        "g" | "gb" => 3,
        "t" | "tb" => 4,
        _ => return None,
    };
    let bytes = (number * 1024f64.powi(power)).round();
    (bytes <= LARGEST).then_some(bytes as u64)
}

/// The two largest units, such as `3d4h`.
pub fn show_duration(span: Span) -> String {
    let span = span.millis();
    let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")].map(|(size, name)| (size.millis(), name));
    let Some(first) = units.iter().position(|(size, _)| span >= *size) else { return format!("{}ms", span.max(0)) };
    let (size, name) = units[first];
    match units.get(first + 1) {
        Some((next, next_name)) if span % size >= *next => {
            format!("{}{name}{}{next_name}", span / size, span % size / next)
        }
        _ => format!("{}{name}", span / size),
    }
}

pub fn show_size(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or(0).min(4) {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}",
            bytes as f64 / 1024f64.powi(power as i32),
            ["KiB", "MiB", "GiB", "TiB"][power as usize - 1]
        ),
    }
}

/// `3h ago` or `in 2d4h`.
pub fn show_relative(at: Timestamp, now: Timestamp) -> String {
    match (now - at).millis() {
        -999..=999 => "now".into(),
        1000.. => format!("{} ago", show_duration(now - at)),
        _ => format!("in {}", show_duration(at - now)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, expected) in
            [("30", Span::days(30)), (" 1D12H ", Span::hours(36)), ("1.5h", Span::minutes(90)), ("0.4ms", Span::ZERO)]
        {
            assert_eq!(parse_duration(text, Some(DAY)), Some(expected), "{text}");
        }
        for text in ["", "2w", "-1d", "1d 2h", "1d2", ".5h", "1.h", "1.2.3h", "d", "99999999999999999999d"] {
            assert_eq!(parse_duration(text, Some(DAY)), None, "{text}");
        }
        assert_eq!(parse_duration("5", None), None);
        assert_eq!(show_duration(Span::hours(36) + MINUTE), "1d12h");
    }

    #[test]
    fn sizes() {
        assert_eq!(parse_size("1.5KB"), Some(1536));
        assert_eq!(parse_size("1k1b"), None);
        assert_eq!(show_size(1536), "1.5 KiB");
    }
}
