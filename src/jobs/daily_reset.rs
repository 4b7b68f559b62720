//! `daily-reset`: sessions that began before the latest daily boundary, or that are marked for a reset.

use super::{Pass, Report, resets};
use crate::base::Result;
use crate::config::StorePaths;
use crate::policy::reset::Reason;

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    resets::run(pass, store, report, |verdict| {
        verdict.is_past_daily_boundary() || verdict.reason == Reason::PendingReset
    })
}
