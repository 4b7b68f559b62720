//! `setup`, and the dialogue that it shares with `uninstall`.

use std::io::{self, IsTerminal};

use super::plugin::{ChangeArgs, list_changes};
use super::{App, flags, output};
use crate::base::{Error, Result};
use crate::journal::Outcome;
use crate::ops::setup::{Dialogue, Part, Request, State, Step, Steps, setup};

/// Set up the plugin, the daemon, a daily reset, alerts and the chat commands, or mend them. It asks before each change
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sessionwarden setup
  sessionwarden setup --dry-run
  sessionwarden setup --yes --owner telegram:42 --skip reset")]
pub struct Args {
    /// Who gets the alerts and may use /warden, such as telegram:42
    #[arg(long, value_name = "CHANNEL:ID")]
    owner: Option<String>,
    /// Leave these steps out
    #[arg(long, value_name = "STEP", value_delimiter = ',', value_parser = flags::one_of::<Part>())]
    skip: Vec<Part>,
    #[command(flatten)]
    change: ChangeArgs,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let terminal = Terminal { app, args: &args.change };
    let request = Request {
        openclaw: args.change.openclaw.as_deref(),
        owner: args.owner.as_deref(),
        skip: &args.skip,
        dry_run: terminal.only_looks(),
        dialogue: &terminal,
    };
    terminal.conclude(&setup(&app.runner, &request)?)
}

pub struct Terminal<'a> {
    pub app: &'a App,
    pub args: &'a ChangeArgs,
}

impl Terminal<'_> {
    /// With nobody to ask, a run is a dry run.
    pub fn only_looks(&self) -> bool {
        self.args.dry_run || !(self.args.yes || io::stdin().is_terminal())
    }

    pub fn conclude(&self, steps: &Steps) -> Result<Outcome> {
        if self.app.json {
            output::json(steps)?;
        }
        if self.only_looks() && !self.args.dry_run && steps.has(State::Planned) {
            return Err(Error::usage("nothing was changed, as there is no terminal to ask on; add --yes to go ahead"));
        }
        if !self.app.json && steps.dry_run {
            output::line(if self.args.dry_run { "A dry run: nothing was changed." } else { "Nothing was changed." });
        }
        Ok(steps.outcome())
    }
}

impl Dialogue for Terminal<'_> {
    fn agrees(&self, changes: &[String]) -> Result<bool> {
        list_changes(self.app, "This will:", changes)?;
        Ok(self.args.yes || output::agrees("Go on?")?)
    }

    fn name_owner(&self, candidates: &[String], again: Option<&str>) -> Result<Option<String>> {
        if self.args.yes {
            return Ok(None);
        }
        output::warn(again.unwrap_or("Who is the owner? They get the alerts, and may look after every session."));
        for (number, candidate) in (1..).zip(candidates) {
            output::warn_item(&format!("  {number}. "), candidate);
        }
        let or_number = if candidates.is_empty() { "" } else { "a number from the list, or " };
        let typed = output::answer_to(&format!("Type {or_number}CHANNEL:ID, such as telegram:42. Enter skips this."))?;
        let listed = (1..).zip(candidates).find(|(number, _): &(u32, _)| number.to_string() == typed);
        Ok(Some(listed.map_or(typed, |(_, candidate)| candidate.clone())).filter(|owner| !owner.is_empty()))
    }

    fn tell(&self, Step { name, result }: &Step) {
        if self.app.json {
            return;
        }
        let lines = if result.state == State::Planned { &result.changes } else { std::slice::from_ref(&result.detail) };
        let mut lead = format!("{name:<8} {:<8} ", <&str>::from(result.state));
        for line in lines {
            output::item(&lead, line);
            lead = " ".repeat(lead.len());
        }
        // The next step may take a while. A failure to write is reported at the end.
        let _ = output::finish();
    }

    fn warn(&self, text: &str) {
        output::warn(text);
    }
}
