//! `send`: puts one message in the spool, and may wait for its reply.

use std::io::Read;

use serde::Serialize;

use super::{App, output};
use crate::base::{Context, Error, Result};
use crate::journal::Outcome;
use crate::model::Span;
use crate::model::time::SECOND;
use crate::model::units::parse_duration;
use crate::ops::send::{Peer, Queued, Request, Sender, send, send_for_reply};
use crate::spool::MAX_MESSAGE_BYTES;
use crate::worker;

/// Put a message in the spool
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sessionwarden send --channel telegram --peer 42 hello\n  sessionwarden send --wait --hook deploy 'Why did build 81 fail?'\n  df -h | sessionwarden send --system exec"
)]
#[command(group(clap::ArgGroup::new("source").args(["cron", "hook", "system"])))]
#[command(group(clap::ArgGroup::new("address").args(["peer", "to"]).multiple(true)))]
#[command(group(clap::ArgGroup::new("target").args(["channel", "cron", "hook", "system", "session_key"]).required(true).multiple(true)))]
pub struct Args {
    /// The text [default: standard input]
    text: Option<String>,
    /// The chat channel that it came from, such as telegram; with --hook or --cron, where to reply
    #[arg(long, requires = "address", conflicts_with = "system")]
    channel: Option<String>,
    /// The person or room
    #[arg(long, value_name = "ID", requires = "channel", allow_negative_numbers = true)]
    peer: Option<String>,
    /// What the peer is: direct, group or channel
    #[arg(long, value_name = "KIND", default_value = "direct")]
    peer_kind: String,
    /// The reply address, where the channel's usual one will not do
    #[arg(long, value_name = "ADDRESS", requires = "channel", allow_negative_numbers = true)]
    to: Option<String>,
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
    /// Wait for the gateway's reply, and print it
    #[arg(long)]
    wait: bool,
    /// How long to wait, such as 30s
    #[arg(long, value_name = "SPAN", requires = "wait", default_value = "10m", value_parser = parse_timeout)]
    timeout: Span,
}

fn parse_timeout(text: &str) -> Result<Span, &'static str> {
    parse_duration(text, Some(SECOND)).ok_or("give a span such as 30s or 10m")
}

#[derive(Serialize)]
struct Replied<'a> {
    #[serde(flatten)]
    queued: &'a Queued,
    reply: Option<&'a str>,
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
        to: args.to.clone(),
        job_id: args.cron.clone(),
        hook_id: args.hook.clone(),
        event: args.system.clone(),
        session_key: args.session_key.clone(),
        timestamp: args.timestamp.clone(),
        text,
    };
    if args.wait {
        return print_reply(app, &request, args.timeout);
    }
    let queued = send(&app.runner, &request)?;
    if app.json {
        output::json(&queued)?;
    } else {
        let who = if queued.daemon_runs { "the daemon" } else { "`sessionwarden --run-once`" };
        output::line(format!("Queued for {}; {who} delivers it.", queued.session_key));
    }
    Ok(Outcome::Done)
}

fn print_reply(app: &App, request: &Request, timeout: Span) -> Result<Outcome> {
    let awaited = send_for_reply(&app.runner, request)?;
    app.finish_transactions_on_signal()?;
    let reply = worker::wait_for_reply(&app.runner, &awaited, timeout)?;
    if app.json {
        output::json_as_it_is(&Replied { queued: &awaited.queued, reply: reply.as_deref() })?;
    } else if let Some(reply) = reply {
        reply.lines().for_each(output::unwrapped);
    } else {
        output::warn("It was delivered, and there is no reply to print.");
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
