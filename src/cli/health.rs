//! `health`: the sessions that have gone bad.

use super::{App, output};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::Outcome;
use crate::ops::health::{CheckCounts, Outage, health};

const MOVE_ALL: &str = "run `sessionwarden move --orphaned`";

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
        health.outages.iter().for_each(print_outage);
        let alike = output::by_fix(&health.findings, |finding| match finding.successor {
            Some(_) => MOVE_ALL.to_owned(),
            None => finding.fix.replace(finding.key.as_str(), "KEY"),
        });
        for (fix, findings) in alike {
            for finding in &findings {
                output::heading(format!("{}: {}", finding.check, finding.key));
                output::item("  Why: ", &finding.problem);
            }
            match findings[..] {
                [only] => output::item("  Fix: ", &only.fix),
                [first, ..] if first.successor.is_some() => {
                    output::item("  ", format!("Fix, for all these {}: {fix}", findings.len()));
                }
                _ => output::item("  ", format!("Fix, for each of these {}: {fix}", findings.len())),
            }
        }
        let mut counts = CheckCounts::default();
        counts.add(health.findings.iter().map(|finding| finding.check));
        let none = if health.outages.is_empty() { "No findings" } else { "No findings in single sessions" };
        output::line(format!("{}.", counts.summary().as_deref().unwrap_or(none)));
    }
    Ok(health.outcome())
}

fn print_outage(outage: &Outage) {
    let Outage { agent_id, last_error, .. } = outage;
    output::heading(format!("outage: {} of agent {agent_id}", outage.model.as_deref().unwrap_or("the model")));
    let (turns, sessions) = (count(outage.failed_turns, "turn"), count(outage.sessions, "session"));
    output::item(
        "  Why: ",
        format!("{turns} in {sessions} failed since its last answer; the last error: {last_error}"),
    );
}
