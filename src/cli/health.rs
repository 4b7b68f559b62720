//! `health`: the sessions that have gone bad.

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::ops::health::{CheckCounts, health};

/// Find sessions that are failing, stuck, oversized, burning tokens or orphaned; findings exit with 3
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden health --agent main")]
pub struct Args {}

pub fn run(app: &App) -> Result<Outcome> {
    let health = health(&app.runner)?;
    health.problems.iter().for_each(output::warn);
    if app.json {
        output::json(&health)?;
    } else {
        let alike = output::by_fix(&health.findings, |finding| finding.fix.replace(finding.key.as_str(), "KEY"));
        for (fix, findings) in alike {
            for finding in &findings {
                output::heading(format!("{}: {}", finding.check, finding.key));
                output::item("  Why: ", &finding.problem);
            }
            match findings[..] {
                [only] => output::item("  Fix: ", &only.fix),
                _ => output::item("  ", format!("Fix, for each of these {}: {fix}", findings.len())),
            }
        }
        let mut counts = CheckCounts::default();
        counts.add(health.findings.iter().map(|finding| finding.check));
        output::line(counts.summary().map_or_else(|| "No findings.".to_owned(), |summary| format!("{summary}.")));
    }
    Ok(health.outcome())
}
