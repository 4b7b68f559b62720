//! `demo`: sample state in a temporary folder.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Options, Runner};
use crate::base::{Clock, Context, Result, files};
use crate::config::Paths;
use crate::gateway::Overrides;
use crate::model::time::iso;
use crate::model::{Span, Timestamp};
use crate::spool::Queue;
use crate::store::new_id;

const CONFIG: &str = r#"// A sample of the gateway's config. The worker takes its policy from here.
{
  session: {
    dmScope: "per-channel-peer",
    reset: { mode: "daily", atHour: 4 },
    resetByType: { group: { mode: "idle", idleMinutes: 120 } },
    maintenance: { pruneAfter: "30d", maxEntries: 500 },
  },
}
"#;

/// Makes the state, and returns a runner on it, for a pass and for other commands. The folder stays.
pub fn sample_state(clock: &Clock) -> Result<Runner> {
    let folder =
        tempfile::Builder::new().prefix("sessionwarden-demo-").permissions(PermissionsExt::from_mode(0o700)).tempdir();
    let state = folder.at(&std::env::temp_dir())?.keep();
    let paths = Paths::in_state(state.clone(), state.clone());
    let now = clock.now();
    files::write_atomically(&paths.config, &state, CONFIG.as_bytes())?;
    write_legacy_store(&state, now)?;
    let lines: String = messages(now).iter().map(|message| format!("{message}\n")).collect();
    Queue::at(&paths).put(lines.as_bytes(), now)?;
    let options = Options { paths, overrides: Overrides::default(), agent: None, clock: clock.clone() };
    Ok(Runner::new(options, Arc::default()))
}

fn messages(now: Timestamp) -> Vec<Value> {
    let chat = |channel, kind, peer: &str, age: Span, text| json!({"channel": channel, "peer": {"kind": kind, "id": peer}, "timestamp": iso(now - age), "text": text});
    vec![
        chat("whatsapp", "direct", "+15550100", Span::days(45), "Remind me to renew the passport."),
        json!({"kind": "hook", "hookId": "deploy", "timestamp": iso(now - Span::days(40)), "text": "Build 81 failed."}),
        chat("telegram", "direct", "42", Span::hours(30), "What is on for tomorrow?"),
        chat("slack", "channel", "C1", Span::hours(3), "Stand-up moves to 09:30."),
        chat("telegram", "direct", "77", Span::minutes(2), "Plan a trip to Lisbon."),
        chat("telegram", "direct", "77", Span::minutes(1), "/new Find me a soup recipe."),
        json!({"kind": "cron", "jobId": "digest", "id": "r1", "text": "Write the digest."}),
    ]
}

/// What a file-backed gateway leaves behind: an index with an old key, and a transcript that a crash tore.
fn write_legacy_store(state: &Path, now: Timestamp) -> Result<()> {
    let (folder, id, at) = (state.join("agents/main/sessions"), new_id(), now - Span::days(3));
    let message = |number: u8, role, text| {
        let parent = (number > 1).then(|| format!("e{}", number - 1));
        let message = json!({"role": role, "content": [{"type": "text", "text": text}]});
        json!({"type": "message", "id": format!("e{number}"), "parentId": parent, "timestamp": iso(at), "message": message})
    };
    let header = json!({"type": "session", "version": 3, "id": id, "timestamp": iso(at), "cwd": ""});
    let (question, answer) = (message(1, "user", "Where did we park?"), message(2, "assistant", "Level 3, row F."));
    let transcript = format!("{header}\n{question}\n{answer}\n{:.40}", message(3, "user", "Thanks!").to_string());
    let index = json!({"main": {"sessionId": id, "updatedAt": at, "lastProvider": "telegram", "lastTo": "telegram:7"}});
    files::create_private_dir(&folder)?;
    files::write_atomically(&folder.join(format!("{id}.jsonl")), &folder, transcript.as_bytes())?;
    files::write_atomically(&folder.join("sessions.json"), &folder, format!("{index:#}\n").as_bytes())
}
