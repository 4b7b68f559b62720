//! The wall clock, which tests replace.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::model::Timestamp;

/// Names a file that holds the current time in epoch milliseconds. For tests only.
pub const TEST_CLOCK_VARIABLE: &str = "SESSIONWARDEN_TEST_CLOCK";

/// Work that is done again and again rests for this many times as long as it took, which holds it to 2% of a core.
pub const REST_FACTOR: u32 = 50;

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

/// Goes by the clock or the monotonic timer, whichever has gone further. A suspend shows only on the first, and only
/// the second runs on when the clock stands or steps back.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    instant: Instant,
    at: Timestamp,
}

impl Stopwatch {
    pub fn start(now: Timestamp) -> Self {
        Self { instant: Instant::now(), at: now }
    }

    pub fn elapsed(&self, now: Timestamp) -> Duration {
        self.time_awake().max((now - self.at).to_duration())
    }

    /// By the monotonic timer alone.
    pub fn time_awake(&self) -> Duration {
        self.instant.elapsed()
    }
}
