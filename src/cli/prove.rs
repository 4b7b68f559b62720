//! `prove`: tries the plugin's changes on the gateway's own build.

use std::path::PathBuf;

use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::ops::prove::{prove, run_in_scratch};
use crate::policy::live::{Finding, Method};

/// Try which changes are safe beside your build of the gateway, in a scratch instance of it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden prove")]
pub struct Args {
    /// The gateway's program [default: that of the running gateway, else openclaw on PATH]
    #[arg(long, value_name = "PATH")]
    openclaw: Option<PathBuf>,
    #[arg(long, hide = true)]
    in_scratch: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    if args.in_scratch {
        return run_in_scratch().map(|()| Outcome::Done);
    }
    if !app.json {
        output::line("Starting a scratch gateway. The trial takes a minute or two, and about 1.2 GiB of memory.");
        output::finish()?;
    }
    let proved = prove(&app.runner, args.openclaw.as_deref())?;
    if app.json {
        return output::json(&proved).map(|()| proved.outcome());
    }
    output::heading(format!("OpenClaw {}, build {}", proved.proof.build.release, proved.proof.build.id));
    for (ability, finding) in &proved.proof.abilities.0 {
        let name = ability.describe();
        match finding {
            Finding::Passed(Method::Internals) => output::item("  passed  ", name),
            Finding::Passed(Method::Sdk) => output::item("  passed  ", format!("{name}, through the plugin SDK")),
            Finding::Failed(why) => output::item("  failed  ", format!("{name}: {why}")),
        }
    }
    output::line(match &proved.running_release {
        Some(release) => format!(
            "The gateway that runs here is another build, of {release}. This result is kept for when you start this one."
        ),
        None => "Beside this build, the worker uses only what passed. A daemon needs no restart.".into(),
    });
    Ok(proved.outcome())
}
