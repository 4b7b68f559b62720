//! `archive` and `delete`: take named sessions out of the way now.

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::ops::retire::{Disposal, Request, retire};

#[derive(clap::Args)]
pub struct Args {
    /// Session keys, with or without agent:<id>:
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(app: &App, disposal: Disposal, args: &Args) -> Result<Outcome> {
    let retired = retire(&app.runner, &Request { disposal, keys: args.keys.clone(), dry_run: args.dry_run })?;
    let (done, left): (Vec<_>, Vec<_>) = retired.sessions.iter().partition(|session| session.done);
    if app.json {
        output::json(&retired)?;
    } else {
        let is = if args.dry_run { "would be" } else { "is" };
        done.iter().for_each(|session| output::line(format!("{} {is} {disposal}d.", session.key)));
        if !done.is_empty() && !args.dry_run {
            output::line("`sessionwarden restore KEY` brings a session back.");
        }
        for session in &left {
            let reason = session.reason.as_deref().unwrap_or_default();
            output::warn(format!("{} cannot be {disposal}d: {reason}", session.key));
        }
    }
    Ok(if left.is_empty() {
        Outcome::Done
    } else if !done.is_empty() {
        Outcome::Partial
    } else if left.iter().all(|session| session.may_pass) {
        Outcome::Waiting
    } else {
        Outcome::Failed
    })
}
