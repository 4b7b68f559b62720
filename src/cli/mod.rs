//! The command line. Each command has a file that parses, calls and prints.

mod audit;
mod chat;
mod cleanup;
mod daemon;
mod demo;
mod erase;
mod explain;
mod export;
mod flags;
mod generate;
mod health;
mod help;
mod history;
mod import;
mod layout;
mod lift;
mod logging;
mod many;
mod monitoring;
mod moving;
mod output;
mod plan;
mod plugin;
mod prove;
mod reset;
mod restore;
mod retire;
mod route;
mod run_once;
mod search;
mod send;
mod sessions;
mod setup;
mod space;
mod spool;
mod status;
mod transcript;
mod uninstall;
mod usage;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::base::{Clock, Error, ErrorKind, Result, TEST_CLOCK_VARIABLE};
use crate::config::{Locations, Offline, Paths};
use crate::gateway::Overrides;
use crate::journal::Outcome;
use crate::model::{AgentId, ids, time, units};
use crate::ops::retire::Disposal;
use crate::ops::{Options, Runner};
use crate::policy::RuleSet;
use crate::worker;

const AFTER_HELP: &str = "\
Examples:
  sessionwarden demo                    try it on sample state
  sessionwarden --run-once --dry-run    show what a pass would do
  sessionwarden                         run as a daemon

Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 done in part, 75 try later.";

/// Looks after the sessions of an OpenClaw gateway: scheduled resets, retention, legacy import and a message spool.
///
/// With no command it runs as a daemon.
#[derive(Parser)]
#[command(name = "sessionwarden", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Option<CliCommand>,
    #[command(flatten)]
    once: run_once::Args,
    #[command(flatten)]
    daemon: daemon::Args,
    /// What spooled messages do while the gateway is down. Overrides spool.offline
    #[arg(long, value_name = "MODE", value_parser = flags::one_of::<Offline>())]
    offline: Option<Offline>,
    #[command(flatten)]
    monitoring: monitoring::Args,
    #[command(flatten)]
    global: Global,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options for every command")]
struct Global {
    /// The gateway's state directory [default: $OPENCLAW_STATE_DIR, else ~/.openclaw]
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Use ~/.openclaw-NAME as the state directory
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// The gateway's config [default: $OPENCLAW_CONFIG_PATH, else openclaw.json in the state directory]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use this release's defaults [default: the gateway's]
    #[arg(long, global = true, value_name = "RELEASE", value_parser = flags::one_of::<RuleSet>())]
    rules: Option<RuleSet>,
    /// Only this agent
    #[arg(long, global = true, value_name = "ID", value_parser = agent_id)]
    agent: Option<AgentId>,
    /// Print JSON; for the daemon, log in JSON
    #[arg(long, global = true)]
    json: bool,
    /// How to write standard error; json is one object a line
    #[arg(long, global = true, value_name = "FORMAT", value_parser = flags::one_of::<logging::Format>())]
    log_format: Option<logging::Format>,
    /// Log how long each job, agent's work and gateway call took; -vv also logs their starts. Overrides RUST_LOG.
    /// For `status`, the first -v shows more, and logs nothing
    #[arg(long, short, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

fn agent_id(text: &str) -> Result<AgentId, &'static str> {
    ids::named_agent(text).ok_or("an agent's id needs a letter or a digit; name one, or leave --agent out")
}

#[derive(Subcommand)]
enum CliCommand {
    Demo(demo::Args),
    Setup(setup::Args),
    Status(status::Args),
    Health(health::Args),
    Sessions(sessions::Args),
    Usage(usage::Args),
    Explain(explain::Args),
    Cleanup(cleanup::Args),
    Route(route::Args),
    Send(Box<send::Args>),
    Spool(spool::Args),
    Import(import::Args),
    Export(export::Args),
    Reset(reset::Args),
    Restore(restore::Args),
    /// Hide sessions now, until their next message revives them
    #[command(after_help = "Example:\n  sessionwarden archive telegram:direct:42")]
    Archive(retire::Args),
    /// Remove sessions now, keeping a copy from which `restore` brings them back
    #[command(after_help = "Example:\n  sessionwarden delete hook:deploy hook:test")]
    Delete(retire::Args),
    Move(moving::Args),
    Erase(erase::Args),
    Lift(lift::Args),
    History(history::Args),
    Transcript(transcript::Args),
    Search(search::Args),
    Audit(audit::Args),
    Plugin(plugin::Args),
    Prove(prove::Args),
    Uninstall(uninstall::Args),
    Generate(generate::Args),
    Chat(chat::Args),
}

impl CliCommand {
    /// The others may be the first to use a state directory or an agent, or use none.
    fn needs_existing_state(&self) -> bool {
        match self {
            Self::Demo(_) | Self::Generate(_) | Self::Send(_) => false,
            Self::Plugin(args) => !args.only_writes(),
            _ => true,
        }
    }
}

/// What every command gets.
struct App {
    runner: Runner,
    json: bool,
}

impl App {
    /// Puts the clock at `--at`.
    fn travel_to(&mut self, at: Option<&str>) -> Result<()> {
        let Some(text) = at else { return Ok(()) };
        let instant = match text.strip_prefix('+') {
            Some(span) => units::parse_duration(span, None).map(|span| self.runner.options.clock.now() + span),
            None => time::parse(text, &self.runner.directory()?.settings.zone),
        };
        let bad = || {
            Error::usage(
                "--at: give a time such as 2026-12-31T04:00, epoch milliseconds, or a span from now such as +2d",
            )
        };
        self.runner.options.clock = Clock::Fixed(instant.ok_or_else(bad)?);
        Ok(())
    }

    /// From here on a signal ends the command between two transactions, not inside one.
    fn finish_transactions_on_signal(&self) -> Result<()> {
        worker::stop_on_signal(Arc::clone(&self.runner.control))
    }
}

fn run(cli: Cli) -> Result<Outcome> {
    let Global { state_dir, profile, config, rules, agent, json, verbose, .. } = cli.global;
    let options = Options {
        paths: Paths::resolve(&Locations { state_dir, profile, config })?,
        overrides: Overrides { rules, offline: cli.offline },
        agent,
        clock: Clock::from_environment(),
    };
    if matches!(options.clock, Clock::File(_)) {
        tracing::warn!("{TEST_CLOCK_VARIABLE} is set, so this run goes by a test clock and not by the real time");
    }
    let app = App { runner: Runner::new(options, Arc::default()), json };
    if cli.command.as_ref().is_some_and(CliCommand::needs_existing_state) {
        app.runner.options.paths.require_named_state()?;
        if let Some(agent) = &app.runner.options.agent {
            app.runner.directory()?.stores(Some(agent))?;
        }
    }
    match cli.command {
        Some(_) if cli.once.run_once => Err(Error::usage("--run-once takes no command; give one or the other")),
        _ if cli.once.dry_run && !cli.once.run_once => {
            Err(Error::usage("write --run-once --dry-run, or put --dry-run after the command, as in cleanup --dry-run"))
        }
        None if cli.once.run_once => run_once::run(app, &cli.once, &cli.monitoring),
        None => daemon::run(app, &cli.daemon, &cli.monitoring),
        Some(CliCommand::Demo(_)) => demo::run(&app),
        Some(CliCommand::Setup(args)) => setup::run(&app, &args),
        Some(CliCommand::Status(_)) => status::run(&app, verbose > 0),
        Some(CliCommand::Health(_)) => health::run(&app),
        Some(CliCommand::Sessions(args)) => sessions::run(&app, &args),
        Some(CliCommand::Usage(args)) => usage::run(&app, &args),
        Some(CliCommand::Explain(args)) => explain::run(app, &args),
        Some(CliCommand::Cleanup(args)) => cleanup::run(app, &args),
        Some(CliCommand::Route(args)) => route::run(&app, &args),
        Some(CliCommand::Send(args)) => send::run(&app, &args),
        Some(CliCommand::Spool(args)) => spool::run(&app, &args),
        Some(CliCommand::Import(args)) => import::run(&app, &args),
        Some(CliCommand::Export(args)) => export::run(&app, &args),
        Some(CliCommand::Reset(args)) => reset::run(&app, &args),
        Some(CliCommand::Restore(args)) => restore::run(&app, &args),
        Some(CliCommand::Archive(args)) => retire::run(&app, Disposal::Archive, &args),
        Some(CliCommand::Delete(args)) => retire::run(&app, Disposal::Delete, &args),
        Some(CliCommand::Move(args)) => moving::run(&app, &args),
        Some(CliCommand::Erase(args)) => erase::run(&app, &args),
        Some(CliCommand::Lift(args)) => lift::run(&app, &args),
        Some(CliCommand::History(args)) => history::run(&app, &args),
        Some(CliCommand::Transcript(args)) => transcript::run(&app, &args),
        Some(CliCommand::Search(args)) => search::run(&app, &args),
        Some(CliCommand::Audit(_)) => audit::run(&app),
        Some(CliCommand::Plugin(args)) => plugin::run(&app, &args),
        Some(CliCommand::Prove(args)) => prove::run(&app, &args),
        Some(CliCommand::Uninstall(args)) => uninstall::run(&app, &args),
        Some(CliCommand::Generate(args)) => generate::run(&args),
        Some(CliCommand::Chat(_)) => chat::run(&app),
    }
}

/// For the manual page, completions and tests.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let parser = help::adapted(command());
    let cli = Cli::from_arg_matches(&parser.get_matches()).unwrap_or_else(|error| error.exit());
    let implied = if cli.global.json && cli.command.is_none() { logging::Format::Json } else { logging::Format::Text };
    let taken_by_status = u8::from(matches!(cli.command, Some(CliCommand::Status(_))));
    logging::start(cli.global.log_format.unwrap_or(implied), cli.global.verbose.saturating_sub(taken_by_status));
    let result = run(cli).and_then(|outcome| output::finish().map(|()| outcome));
    if let Err(error) = &result {
        // What was printed before the error still goes out; a second failure has nothing to add.
        let _ = output::finish();
        output::error(error);
    }
    ExitCode::from(match result.map_err(|error| error.kind) {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::Failed) | Err(ErrorKind::Failed) => 1,
        Err(ErrorKind::Usage) => 2,
        Ok(Outcome::Partial) => 3,
        Ok(Outcome::Waiting) | Err(ErrorKind::TryLater) => 75,
    })
}
