//! `prove`: tries each of the plugin's changes against a message, in a scratch instance of the user's own gateway.
//!
//! The trial runs in a second process of this program, so that it can share the scratch gateway's network namespace.

mod calls;
mod changes;
mod gateway;
mod isolation;
mod probe;
mod scratch;
mod trial;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Runner;
use crate::apply::lock::{Lock, Sharing};
use crate::base::text::printable;
use crate::base::{Error, Result};
use crate::gateway::plugin::{self, Build, Proof};
use crate::gateway::rpc::plugin_calls::DescribeBuild;
use crate::gateway::{Link, StateDir};
use crate::journal::Outcome;
use crate::policy::live::Ability;
pub use isolation::Priority;
use scratch::Scratch;

/// The arguments with which this program calls [`run_in_scratch`].
pub const TRIAL_ARGS: [&str; 2] = ["prove", "--in-scratch"];
/// For another trial to end. One takes about a minute, and several on a busy machine.
const PATIENCE: Duration = Duration::from_secs(600);

/// What the trial's process is told.
#[derive(Serialize, Deserialize)]
struct Task {
    folder: PathBuf,
    /// The program, and the arguments that come before the gateway's own.
    command: Vec<PathBuf>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proved {
    #[serde(flatten)]
    pub proof: Proof,
    /// Set if another build is running, which this proves nothing about.
    pub running_release: Option<String>,
}

impl Proved {
    pub fn outcome(&self) -> Outcome {
        match self.proof.abilities.missed().next() {
            None => Outcome::Done,
            Some(Ability::Reset) => Outcome::Failed,
            Some(_) => Outcome::Partial,
        }
    }
}

/// Tries `openclaw` if it is given, else the program of the running gateway, else the one that runs this command,
/// else the one on `PATH`.
pub fn prove(runner: &Runner, openclaw: Option<&Path>) -> Result<Proved> {
    let directory = runner.own_directory()?;
    let running = running_build(&directory);
    let command = match (openclaw, running.as_ref().and_then(command_for)) {
        (Some(named), _) if named.components().count() > 1 => vec![std::path::absolute(named)?],
        (Some(named), _) => vec![named.to_owned()],
        (None, Some(command)) => command,
        (None, None) => plugin::host_command().unwrap_or_else(|| vec!["openclaw".into()]),
    };
    let proof = make_trial(runner, command, Priority::Normal)?;
    let is_other = |build: &Build| (&build.release, &build.id) != (&proof.build.release, &proof.build.id);
    Ok(Proved { running_release: running.filter(is_other).map(|build| build.release), proof })
}

fn running_build(directory: &StateDir) -> Option<Build> {
    let client = directory.gateway.running.then(|| Link::for_reading().connect(directory))?.ok()?;
    Some(client.call(directory, &DescribeBuild {}).ok()?.ok()?.of_release(&client.hello().version))
}

/// `None` if the gateway's files cannot be seen from here, as from another container.
pub(crate) fn command_for(build: &Build) -> Option<Vec<PathBuf>> {
    Some(vec![build.node.clone(), build.program.clone()]).filter(|files| files.iter().all(|file| file.is_file()))
}

/// Stores the result. An error means that the trial could not be made, and shows nothing about the build.
pub(crate) fn make_trial(runner: &Runner, command: Vec<PathBuf>, priority: Priority) -> Result<Proof> {
    let paths = &runner.options.paths;
    let busy = || Error::try_later("another sessionwarden is making a trial; try again when it has ended");
    let _held = Lock::take(paths, "trial", Sharing::Exclusive, PATIENCE, &runner.control)?.ok_or_else(busy)?;

    let mut scratch = Scratch::create()?;
    let program = std::env::current_exe()?;
    let mut process = isolation::spawn(priority, || {
        let mut trial = Command::new(&program);
        trial.args(TRIAL_ARGS).env_clear().env("HOME", scratch.folder()).current_dir(scratch.folder());
        trial.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        trial.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        trial
    })?;
    // The process starts nothing until it has its task. By then its group is sure to be ended.
    scratch.adopt_group(process.id())?;
    let task = serde_json::to_vec(&Task { folder: scratch.folder().to_owned(), command })?;
    process.stdin.take().map(|mut input| input.write_all(&task)).transpose()?;
    let mut printed = Vec::new();
    process.stdout.take().map(|mut output| output.read_to_end(&mut printed)).transpose()?;
    // Before the process is reaped, so that its id cannot have passed to another.
    drop(scratch);
    let status = process.wait()?;

    let result: Result<Proof, String> =
        serde_json::from_slice(&printed).unwrap_or(Err(format!("it ended with {status}")));
    let proof = result.map_err(|why| Error::failed(format!("the trial could not be made: {}", printable(&why))))?;
    proof.write(paths)?;
    Ok(proof)
}

/// The trial's own process: it reads its task from standard input, and prints the result.
pub fn run_in_scratch() -> Result<()> {
    let task: Task = serde_json::from_reader(std::io::stdin())?;
    let result = gateway::ScratchGateway::start(&task.folder, &task.command).and_then(|gateway| trial::run(&gateway));
    Ok(serde_json::to_writer(std::io::stdout(), &result.map_err(|error| error.to_string()))?)
}
