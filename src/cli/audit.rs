//! `audit`: unsafe or ineffective settings, each with its fix.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::{App, output};
use crate::base::Result;
use crate::base::text::count;
use crate::config::{StorePaths, default_zone};
use crate::gateway::{Site, paired_senders};
use crate::journal::Outcome;
use crate::policy::Millis;
use crate::policy::audit::{self, Finding};
use crate::policy::time::DAY;

/// Look for DMs that people share, rules that cannot work, and loose file modes; findings exit with 3
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden audit --json")]
pub struct Args {}

pub fn run(app: &App) -> Result<Outcome> {
    let findings = app.runner.read("audit", |pass| {
        let (env, site) = (pass.env, pass.env.site);
        let (settings, stores) = (&site.settings, site.stores(pass.agent)?);
        let mut findings = Vec::new();
        let mut unreadable = |error: crate::base::Error| {
            findings.push(Finding::new("unreadable", error.to_string(), "mend it, then audit again"));
        };
        let mut in_stores = Vec::new();
        for store in &stores {
            match env
                .catalog(store)
                .database()
                .and_then(|reader| reader.map(|reader| reader.current_correspondents()).transpose())
            {
                Ok(correspondents) => {
                    in_stores.extend(audit::shared_in_store(settings, correspondents.unwrap_or_default()))
                }
                Err(error) => unreadable(error),
            }
        }
        let by_config = audit::shared_by_config(settings, |channel, account| {
            paired_senders(site, channel, account).map_err(&mut unreadable).unwrap_or_default()
        });
        findings.extend(by_config.into_iter().chain(in_stores));
        findings.extend(audit::identity_links(settings));
        findings.extend(audit::dead_reset_rules(settings));
        findings.extend(zone_differs(site, env.now()));
        findings.extend(loose_modes(site, &stores));
        Ok(findings)
    })?;
    if app.json {
        output::json(&json!({"findings": findings}))?;
    } else {
        for finding in &findings {
            output::line(format!("{}: {}", finding.check, finding.problem));
            output::line(format!("  Fix: {}", finding.fix));
        }
        output::line(format!("{}.", count(findings.len(), "finding")));
    }
    Ok(if findings.is_empty() { Outcome::Done } else { Outcome::Partial })
}

/// `TZ` alone is no finding, as a gateway in the same environment has it too. Two names for one zone are none either,
/// so this compares the clocks through a year.
fn zone_differs(site: &Site, now: Millis) -> Option<Finding> {
    let (ours, usual) = (site.worker.timezone.as_ref()?, default_zone().ok()?);
    (0..366).map(|day| now + day * DAY).any(|at| ours.offset(at) != usual.offset(at)).then(|| {
        let problem = format!(
            "the worker's file sets the zone {}, but programs here keep time in {}, so worker and gateway may reset at different hours",
            ours.name, usual.name
        );
        let fix = format!("take timezone out of the worker's file, or run both gateway and worker with TZ={}", ours.name);
        Finding::new("zone-differs", problem, fix)
    })
}

fn loose_modes(site: &Site, stores: &[StorePaths]) -> Vec<Finding> {
    let paths = &site.paths;
    let ours = [paths.state.clone(), paths.config.clone(), paths.worker.clone(), paths.journal()];
    let theirs = stores.iter().flat_map(|store| [store.database.clone(), store.index.clone()]);
    let finding = |path: std::path::PathBuf| {
        let file = path.metadata().ok().filter(|file| file.mode() & 0o077 != 0)?;
        let problem = format!("{} has mode {:o}, which lets other users in", path.display(), file.mode() & 0o777);
        Some(Finding::new(
            "loose-mode",
            problem,
            format!("chmod {} {}", if file.is_dir() { 700 } else { 600 }, output::quoted(&path)),
        ))
    };
    ours.into_iter().chain(theirs).filter_map(finding).collect()
}
