//! `audit`: unsafe or ineffective settings, each with its fix.

use super::{App, output};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::Outcome;
use crate::ops;

/// Look for DMs that people share, rules that cannot work, and loose file modes; findings exit with 3
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden audit --json")]
pub struct Args {}

pub fn run(app: &App) -> Result<Outcome> {
    let audit = ops::audit::audit(&app.runner)?;
    if app.json {
        output::json(&audit)?;
    } else {
        for (fix, findings) in output::by_fix(&audit.findings, |finding| finding.fix.clone()) {
            findings.iter().for_each(|finding| output::line(format!("{}: {}", finding.check, finding.problem)));
            output::item("  Fix: ", fix);
        }
        match audit.findings.len() {
            0 => output::line("No findings."),
            findings => output::line(format!("{}.", count(findings, "finding"))),
        }
    }
    Ok(audit.outcome())
}
