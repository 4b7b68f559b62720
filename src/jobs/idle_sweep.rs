//! `idle-sweep`: sessions past their idle limit.

use super::{Pass, Report, resets};
use crate::base::Result;

pub fn run(pass: Pass, report: &mut Report) -> Result<()> {
    resets::run(pass, report, |verdict| verdict.idle_expires_at.is_some_and(|expiry| expiry < pass.env.now()))
}
