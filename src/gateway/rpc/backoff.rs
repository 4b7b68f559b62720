//! Spacing between attempts to connect.

use std::time::{Duration, Instant};

use crate::base::{Error, Result};

const FIRST_DELAY: Duration = Duration::from_millis(500);
/// Slow enough to stay under the gateway's lockout of ten bad logins a minute.
const LONGEST_DELAY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Backoff {
    last_failure: Option<FailedAttempt>,
}

struct FailedAttempt {
    error: Error,
    at: Instant,
    delay: Duration,
}

impl Backoff {
    /// Runs `connect`, unless its last failure is too recent: then that failure stands. The delay counts from the end of
    /// an attempt, so that threads which waited for a slow one do not each repeat it.
    pub fn attempt<T>(&mut self, now: impl Fn() -> Instant, connect: impl FnOnce() -> Result<T>) -> Result<T> {
        if let Some(failure) = self.last_failure.as_ref().filter(|failure| now() < failure.at + failure.delay) {
            return Err(failure.error.clone());
        }
        let result = connect();
        let delay = self.last_failure.as_ref().map_or(FIRST_DELAY, |failure| LONGEST_DELAY.min(failure.delay * 2));
        self.last_failure = result.as_ref().err().map(|error| FailedAttempt { error: error.clone(), at: now(), delay });
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_limit_and_end_with_a_success() {
        let (mut backoff, start, mut tried_at) = (Backoff::default(), Instant::now(), Vec::new());
        for tick in 0..130 {
            let _ = backoff.attempt(
                || start + FIRST_DELAY * tick,
                || {
                    tried_at.push(tick);
                    if tick == 121 { Ok(()) } else { Err(Error::try_later("down")) }
                },
            );
        }
        assert_eq!(tried_at, [0, 1, 3, 7, 15, 31, 61, 91, 121, 122, 123, 125, 129]);
    }
}
