//! `idle-sweep`: sessions past their idle limit.

use super::{Pass, Report, resets};
use crate::base::Result;
use crate::config::StorePaths;

pub fn run(pass: Pass, store: &StorePaths, report: &mut Report) -> Result<()> {
    resets::run(pass, store, report, |verdict| verdict.idle_expires_at.is_some_and(|expiry| expiry < pass.env.now()))
}
