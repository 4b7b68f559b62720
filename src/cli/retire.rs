//! `archive` and `delete`: take named sessions out of the way now.

use super::flags::Limit;
use super::{App, many, output};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::Outcome;
use crate::ops::retire::{Disposal, Request, Retired, retire};

#[derive(clap::Args)]
pub struct Args {
    /// Session keys, with or without agent:<id>:
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// List this many sessions, or all. Those that are refused are always listed
    #[arg(long, value_name = "N|all", default_value = "20", value_parser = Limit::parse)]
    limit: Limit,
}

pub fn run(app: &App, disposal: Disposal, args: &Args) -> Result<Outcome> {
    let progress = many::Deletions::watch(app);
    let retired = retire(&app.runner, &Request { disposal, keys: args.keys.clone(), dry_run: args.dry_run })?;
    drop(progress);
    if app.json {
        output::json(&retired)?;
    } else {
        print(&retired, disposal, args.limit);
    }
    Ok(retired.outcome())
}

fn print(retired: &Retired, disposal: Disposal, limit: Limit) {
    let (done, left): (Vec<_>, Vec<_>) = retired.sessions.iter().partition(|session| session.done);
    if retired.dry_run {
        let sessions = count(done.len(), "session");
        output::heading(format!("Dry run: nothing was changed. A real run would {disposal} {sessions}."));
    }
    let is = if retired.dry_run { "would be" } else { "is" };
    for session in &done[..limit.of(done.len())] {
        output::line(format!("{} {is} {disposal}d.", session.key));
    }
    output::cut_short(limit, done.len(), "session");
    if !done.is_empty() && !retired.can_be_undone {
        output::line("The sessions are in PostgreSQL, so `restore` cannot bring one back.");
    } else if !done.is_empty() && !retired.dry_run {
        output::line("`sessionwarden restore KEY` brings a session back.");
    }
    for session in &left {
        let reason = session.reason.as_deref().unwrap_or_default();
        output::warn(format!("{} cannot be {disposal}d: {reason}", session.key));
    }
}
