//! `uninstall`: takes the worker out of a gateway.

use super::App;
use super::plugin::ChangeArgs;
use super::setup::Terminal;
use crate::base::Result;
use crate::journal::Outcome;
use crate::ops::uninstall::{Request, uninstall};

/// Stop the daemon, take off its holds, unpair its devices, and remove its plugin and service. The journal stays
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden uninstall --dry-run
  sessionwarden uninstall")]
pub struct Args {
    /// Also delete the worker's own folder, with the journal, the settings and the spool
    #[arg(long)]
    delete_data: bool,
    #[command(flatten)]
    change: ChangeArgs,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let terminal = Terminal { app, args: &args.change };
    let request = Request {
        openclaw: args.change.openclaw.as_deref(),
        delete_data: args.delete_data,
        dry_run: terminal.only_looks(),
        dialogue: &terminal,
    };
    terminal.conclude(&uninstall(&app.runner, &request)?)
}
