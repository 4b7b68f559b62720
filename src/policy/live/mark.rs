//! What changes in an entry when the plugin begins a conversation in the same transcript, behind a mark.
//!
//! The gateway's own reset lists what it keeps. This lists what goes, because a field of a later release may be a
//! limit on the session, and that must stay.

use serde_json::{Map, Value};

use crate::model::key::{self, Kind};
use crate::model::{Entry, SessionKey};

/// They describe one conversation, or its last run.
const OF_A_CONVERSATION: &[&str] = &[
    "lastInteractionAt",
    "status",
    "startedAt",
    "endedAt",
    "runtimeMs",
    "lastRunId",
    "lastRunError",
    "skillsSnapshot",
    "systemPromptReport",
    "memoryFlush",
    "contextBudgetStatus",
    "cacheRead",
    "cacheWrite",
    "estimatedCostUsd",
    "compactionCheckpoints",
    "goal",
];

/// A conversation that a provider's own command-line tool holds. Only a sub-agent goes on with it after a reset.
pub const CLI_SESSIONS: &[&str] = &["cliSessionBindings", "cliSessionIds", "claudeCliSessionId"];

#[derive(Clone, Copy)]
pub enum Beginning<'a> {
    Empty,
    /// With the messages of an earlier one, whose size the next turn measures. The entry names its [`CLI_SESSIONS`].
    Restored(&'a Entry),
}

/// Null removes a field. The plugin adds the times, by the gateway's clock.
pub fn fields(key: &SessionKey, beginning: Beginning) -> Map<String, Value> {
    let is_empty = matches!(beginning, Beginning::Empty);
    let cli_sessions = if key::automation(key) == Some(Kind::Subagent) { &[] } else { CLI_SESSIONS };
    let removed = OF_A_CONVERSATION.iter().chain(cli_sessions).map(|name| (*name, Value::Null));
    let set = [
        ("systemSent", false.into()),
        ("abortedLastRun", false.into()),
        ("compactionCount", 0.into()),
        ("inputTokens", 0.into()),
        ("outputTokens", 0.into()),
        ("totalTokens", is_empty.then_some(0).into()),
        ("totalTokensFresh", is_empty.into()),
    ];
    let resumed = CLI_SESSIONS.iter().filter_map(|name| match beginning {
        Beginning::Restored(entry) => Some((*name, entry.get(name)?)),
        Beginning::Empty => None,
    });
    removed.chain(set).chain(resumed).map(|(name, value)| (name.to_owned(), value)).collect()
}
