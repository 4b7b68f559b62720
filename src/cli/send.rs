//! `send`: puts one message in the spool.

use std::io::Read;

use super::{App, output};
use crate::base::{Context, Error, Result};
use crate::journal::Outcome;
use crate::ops::send::{Peer, Request, Sender, send};
use crate::spool::MAX_MESSAGE_BYTES;

/// Put a message in the spool
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sessionwarden send --channel telegram --peer 42 hello\n  df -h | sessionwarden send --system exec"
)]
#[command(group(clap::ArgGroup::new("source").args(["channel", "cron", "hook", "system"])))]
#[command(group(clap::ArgGroup::new("target").args(["channel", "cron", "hook", "system", "session_key"]).required(true).multiple(true)))]
pub struct Args {
    /// The text [default: standard input]
    text: Option<String>,
    /// The chat channel that it came from, such as telegram
    #[arg(long, requires = "peer")]
    channel: Option<String>,
    /// The person or room
    #[arg(long, value_name = "ID", requires = "channel", allow_negative_numbers = true)]
    peer: Option<String>,
    /// What the peer is: direct, group or channel
    #[arg(long, value_name = "KIND", default_value = "direct")]
    peer_kind: String,
    /// The channel account
    #[arg(long, value_name = "ID", requires = "channel")]
    account: Option<String>,
    /// The thread
    #[arg(long, value_name = "ID", requires = "channel")]
    thread: Option<String>,
    /// Who wrote it, in a room
    #[arg(long, value_name = "ID", requires = "channel")]
    sender: Option<String>,
    /// A run of this cron job
    #[arg(long, value_name = "JOB")]
    cron: Option<String>,
    /// A call of this hook
    #[arg(long, value_name = "HOOK")]
    hook: Option<String>,
    /// A notice for the session's next message: heartbeat, cron or exec
    #[arg(long, value_name = "EVENT")]
    system: Option<String>,
    /// This session, in place of the one that routing gives
    #[arg(long, value_name = "KEY")]
    session_key: Option<String>,
    /// With an id, sending it again has no effect
    #[arg(long)]
    id: Option<String>,
    /// When it was written [default: now]
    #[arg(long, value_name = "TIME")]
    timestamp: Option<String>,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let text = match args.text.as_deref() {
        None | Some("-") => read_standard_input()?,
        Some(text) => text.to_owned(),
    };
    let request = Request {
        id: args.id.clone(),
        channel: args.channel.clone(),
        account_id: args.account.clone(),
        peer: args.peer.clone().map(|id| Peer { kind: args.peer_kind.clone(), id }),
        thread_id: args.thread.clone(),
        sender: args.sender.clone().map(|id| Sender { id }),
        job_id: args.cron.clone(),
        hook_id: args.hook.clone(),
        event: args.system.clone(),
        session_key: args.session_key.clone(),
        timestamp: args.timestamp.clone(),
        text,
    };
    let queued = send(&app.runner, &request)?;
    if app.json {
        output::json(&queued)?;
    } else {
        let who = if queued.daemon_runs { "the daemon" } else { "`sessionwarden --run-once`" };
        output::line(format!("Queued for {}; {who} delivers it.", queued.session_key));
    }
    Ok(Outcome::Done)
}

/// Reads enough to see that a text is over the limit, even in UTF-16.
fn read_standard_input() -> Result<String> {
    let mut text = String::new();
    let mut input = encoding_rs_io::DecodeReaderBytes::new(std::io::stdin().take(MAX_MESSAGE_BYTES as u64 * 2 + 4));
    input.read_to_string(&mut text).context(|| "standard input").map_err(Error::usage)?;
    text.truncate(text.trim_end_matches(['\r', '\n']).len());
    Ok(text)
}
