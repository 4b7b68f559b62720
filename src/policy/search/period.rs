//! The time that `--since` and `--until` mark out.

use crate::model::Timestamp;

/// Both ends count. The default is all time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Period {
    since: Option<Timestamp>,
    until: Option<Timestamp>,
}

impl Period {
    pub fn new(since: Option<Timestamp>, until: Option<Timestamp>) -> Result<Self, &'static str> {
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err("--since is later than --until, so nothing could match; swap them");
        }
        Ok(Self { since, until })
    }

    pub fn is_all_time(self) -> bool {
        self == Self::default()
    }

    /// What has no time is in no period but all time.
    pub fn holds(self, at: Option<Timestamp>) -> bool {
        at >= self.since && self.until.is_none_or(|until| at.is_some_and(|at| at <= until))
    }
}
