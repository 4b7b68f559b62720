//! The wall clock, which tests replace.

use std::path::PathBuf;

use crate::model::Timestamp;

/// Names a file that holds the current time in epoch milliseconds. For tests only.
pub const TEST_CLOCK_VARIABLE: &str = "SESSIONWARDEN_TEST_CLOCK";

#[derive(Clone, Debug)]
pub enum Clock {
    System,
    Fixed(Timestamp),
    File(PathBuf),
}

impl Clock {
    pub fn from_environment() -> Self {
        std::env::var_os(TEST_CLOCK_VARIABLE).map_or(Self::System, |path| Self::File(path.into()))
    }

    pub fn now(&self) -> Timestamp {
        let injected = match self {
            Self::System => None,
            Self::Fixed(now) => Some(*now),
            Self::File(path) => {
                std::fs::read_to_string(path).ok().and_then(|text| text.trim().parse().ok()).map(Timestamp::from_millis)
            }
        };
        injected.unwrap_or_else(|| Timestamp::from_millis(chrono::Utc::now().timestamp_millis()))
    }
}
