//! `reset`: resets one session now.

use super::{App, output};
use crate::base::Result;
use crate::base::text::count;
use crate::journal::Outcome;
use crate::ops::reset::{Request, Reset, reset};
use crate::policy::rule_resets::MOST_CARRIED;

/// Start a new conversation in a session now; the old transcript is kept
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden reset telegram:direct:42 --carry 10")]
pub struct Args {
    /// The session key, with or without agent:<id>:
    key: String,
    /// Hand the last N messages, 50 at most, to the new conversation. Turns that failed are left out
    #[arg(long, value_name = "N", default_value = "0")]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(..=MOST_CARRIED as u64))]
    carry: usize,
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let reset = reset(&app.runner, &Request { key: args.key.clone(), carry: args.carry, dry_run: args.dry_run })?;
    if app.json {
        output::json(&reset)?;
    } else {
        print(&reset, args.carry);
    }
    Ok(reset.outcome())
}

fn print(reset: &Reset, asked: usize) {
    let key = &reset.key;
    let carrying = match reset.carried {
        0 if asked > 0 && reset.warning.is_none() => ", which has no answered message to carry over".to_owned(),
        0 => String::new(),
        carried => format!(", carrying {} over", count(carried, "message")),
    };
    if reset.dry_run {
        output::line(format!("Would reset {key}{carrying}. Nothing was changed."));
    } else {
        output::line(format!(
            "Reset {key}{carrying}. `sessionwarden transcript` still shows the earlier conversation."
        ));
    }
    reset.warning.iter().for_each(output::warn);
}
