//! No command: the daemon.

use super::{App, monitoring, status};
use crate::apply::lock::RunBy;
use crate::base::Result;
use crate::gateway::plugin;
use crate::journal::Outcome;
use crate::worker::{run_as_child, run_daemon};

#[derive(clap::Args)]
#[group(id = "daemon")]
pub struct Args {
    /// For the add-on's plugin: end when standard input closes, and give way to any other daemon
    #[arg(long, conflicts_with = "run_once")]
    child_of_gateway: bool,
}

pub fn run(app: App, args: &Args, monitoring: &monitoring::Args) -> Result<Outcome> {
    // A bare `openclaw warden`, whose daemon is the gateway's to run.
    if !args.child_of_gateway && plugin::host_command().is_some() {
        return status::run(&app, false);
    }
    let (options, destinations) = (app.runner.options, monitoring.destinations()?);
    let paths = options.paths.clone();
    let daemon = |run_by| run_daemon(options, destinations, monitoring.stuck_after, run_by);
    if args.child_of_gateway {
        run_as_child(paths, || daemon(RunBy::Gateway))?;
    } else {
        daemon(RunBy::User)?;
    }
    Ok(Outcome::Done)
}
