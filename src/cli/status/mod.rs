//! `status`: everything that an operator needs, on one screen.

mod advice;
mod plugin;
mod print;
mod space;
mod survey;

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;

/// Show the gateway, the rules, what fills the stores, the spool and the jobs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden status --agent main")]
pub struct Args {}

pub fn run(app: &App) -> Result<Outcome> {
    let jobs = app.runner.load_jobs()?;
    app.runner.read("status", |pass| {
        let mut status = survey::survey(pass, &jobs)?;
        status.attention = advice::advise(&status, pass.env.site, pass.env.now());
        if app.json {
            output::json(&status)?;
        } else {
            print::print(&status, pass.env.site, pass.env.now());
        }
        Ok(if status.stores.iter().any(|store| store.error.is_some()) { Outcome::Partial } else { Outcome::Done })
    })
}
