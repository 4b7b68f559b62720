//! The conversations that Codex, Claude Code and the like keep of a session, outside the gateway's stores.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Facts;
use crate::model::Entry;
use crate::model::event::Event;
use crate::model::ids::non_blank;

pub const CODEX: &str = "codex";
pub const CODEX_CLI: &str = "codex-cli";
pub const CLAUDE: &str = "claude-cli";
/// The key of each message that the gateway copies from Codex goes on with the thread's id.
pub(super) const COPIED_FROM_CODEX: &str = "codex-app-server:";

/// By the gateway's name for each program, the ids that the program has for the conversations. They may be unknown.
#[derive(Default)]
pub struct OwnTranscripts(pub BTreeMap<String, BTreeSet<String>>);

impl OwnTranscripts {
    pub fn add_entry(&mut self, entry: &Entry) {
        if let Some(harness) = entry.text("agentHarnessId").filter(|_| Facts::of(entry).has_external_harness) {
            self.0.entry(harness).or_default();
        }
        self.add(CLAUDE, entry.text("claudeCliSessionId").as_deref());
        for field in ["cliSessionIds", "cliSessionBindings"] {
            for (program, binding) in entry.get::<BTreeMap<String, Value>>(field).unwrap_or_default() {
                self.add(&program, binding.get("sessionId").unwrap_or(&binding).as_str());
            }
        }
    }

    pub fn add_event(&mut self, json: &str) {
        if json.contains(COPIED_FROM_CODEX) {
            let key = Event::parse(json).and_then(|event| event.message()?.idempotency_key());
            self.add(CODEX, key.as_deref().and_then(|key| key.strip_prefix(COPIED_FROM_CODEX)?.split(':').next()));
        }
    }

    fn add(&mut self, program: &str, id: Option<&str>) {
        if let Some(id) = id.and_then(non_blank) {
            self.0.entry(program.to_owned()).or_default().insert(id.to_owned());
        }
    }
}
