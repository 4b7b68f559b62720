//! The day, week or month that an instant lies in.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::{DateTime, Datelike};

use crate::model::time::Zone;
use crate::model::{Span, Timestamp};

/// The periods that have a pause or a lift, as `pauses.json` gives them. They hold for every process, whatever its own
/// zone: `lift` runs with the `TZ` of a shell or of the gateway, and the daemon would drop a lift for another period.
#[derive(Default, serde::Deserialize)]
pub struct Periods {
    #[serde(rename = "periods")]
    pub(super) by_tally: BTreeMap<String, Range<Timestamp>>,
}

impl Periods {
    pub fn parse(json: &[u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Period {
    Day,
    /// From Monday.
    Week,
    Month,
}

impl Period {
    /// From one local midnight to another.
    pub fn around(self, now: Timestamp, zone: &Zone) -> Range<Timestamp> {
        let today = DateTime::from_timestamp_millis((now + zone.offset(now)).millis()).unwrap_or_default();
        let (days_gone, length) = match self {
            Self::Day => (0, 1),
            Self::Week => (i64::from(today.weekday().num_days_from_monday()), 7),
            Self::Month => (i64::from(today.day0()), i64::from(today.num_days_in_month())),
        };
        // Counted from noon, which no change of the clocks moves to another day.
        let noon = zone.last_boundary(0, now) + Span::hours(12);
        let start_of = |days_on: i64| zone.last_boundary(0, noon + Span::days(days_on));
        start_of(-days_gone)..start_of(length - days_gone)
    }

    /// Such as "this week".
    pub fn current(self) -> &'static str {
        match self {
            Self::Day => "today",
            Self::Week => "this week",
            Self::Month => "this month",
        }
    }
}
