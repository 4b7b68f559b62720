//! `send`: puts one message in the spool.

use std::io::Read;

use serde_json::json;

use super::{App, output};
use crate::base::{Context, Error, Result};
use crate::gateway::Router;
use crate::journal::Outcome;
use crate::policy::arrival::notices;
use crate::policy::ids::non_blank;
use crate::spool::{self, Item, MAX_MESSAGE_BYTES, Queue};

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
    let (site, now) = (app.runner.own_site()?, app.runner.options.clock.now());
    let mut text = args.text.clone().filter(|text| text != "-").unwrap_or_default();
    if args.text.as_deref().is_none_or(|text| text == "-") {
        let mut input = encoding_rs_io::DecodeReaderBytes::new(std::io::stdin().take(MAX_MESSAGE_BYTES as u64 * 2 + 4));
        input.read_to_string(&mut text).context(|| "standard input").map_err(Error::usage)?;
        text.truncate(text.trim_end_matches(['\r', '\n']).len());
    }
    non_blank(&text).ok_or_else(|| Error::usage("the text is blank; give it as an argument or on standard input"))?;
    let kinds = [("cron", &args.cron), ("hook", &args.hook), ("system", &args.system)];
    let mut fields = json!({
        "id": args.id,
        "kind": kinds.iter().find(|(_, given)| given.is_some()).map(|(kind, _)| kind),
        "channel": args.channel,
        "accountId": args.account,
        "peer": args.peer.as_ref().map(|id| json!({"kind": args.peer_kind, "id": id})),
        "threadId": args.thread,
        "sender": args.sender.as_ref().map(|id| json!({"id": id})),
        "jobId": args.cron,
        "hookId": args.hook,
        "event": args.system,
        "agentId": app.runner.options.agent,
        "sessionKey": args.session_key,
        "timestamp": args.timestamp.clone().unwrap_or_else(|| crate::policy::time::iso(now)),
        "text": text,
    });
    fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    let item = Item::Json(fields.to_string());
    let json = item.json().map_err(Error::usage)?;
    let mut message = spool::parse_message(json, &site.settings.zone).map_err(Error::usage)?;
    notices::check_size(&message).map_err(Error::usage)?;
    let route = Router::new(&site).route(&mut message, now, || "<run>".into())?.map_err(Error::usage)?;
    let path = Queue::at(&site.paths).put(format!("{json}\n").as_bytes(), now)?;
    if app.json {
        output::json(&json!({"file": path.to_string_lossy(), "agentId": route.agent, "sessionKey": route.key}))?;
    } else {
        let who = if crate::apply::lock::is_daemon_running(&site.paths) {
            "the daemon"
        } else {
            "`sessionwarden --run-once`"
        };
        output::line(format!("Queued for {}; {who} delivers it.", route.key));
    }
    Ok(Outcome::Done)
}
