//! The entry with which a conversation begins, and what a reset keeps of the one before.

use indexmap::IndexMap;

use super::Facts;
use super::live::mark::CLI_SESSIONS;
use crate::model::key::{self, Kind};
use crate::model::{Entry, SessionId, SessionKey, Timestamp};

/// What the gateway's `sessions.reset` keeps: the route, who made the session, who sees it, where and with which limits
/// it runs, and what the user chose. `topicName` is ours: the gateway has it from the next message.
const KEPT_BY_RESET: &[&str] = &[
    "delivery",
    "chatType",
    "groupId",
    "subject",
    "topicName",
    "groupChannel",
    "space",
    "createdAt",
    "createdVia",
    "createdActor",
    "parentSessionKey",
    "parentSessionId",
    "forkedFromParent",
    "forkSource",
    "label",
    "autoLabel",
    "displayName",
    "pinnedAt",
    "thinkingLevel",
    "verboseLevel",
    "traceLevel",
    "reasoningLevel",
    "ttsAuto",
    "responseUsage",
    "permissionMode",
    "sandboxMode",
    "sandbox",
    "groupActivation",
    "groupActivationNeedsSystemIntro",
    "pendingDeliveryNotice",
    "profileInvolvement",
    "publicShare",
    "sendPolicy",
    "category",
    "icon",
    "fastMode",
    "queueMode",
    "queueDebounceMs",
    "queueCap",
    "queueDrop",
    "usageFamilyKey",
    "spawnedBy",
    "spawnDepth",
    "spawnedWorkspaceDir",
    "subagentRole",
    "subagentControlScope",
    "completionOwnerSessionKey",
    "visibility",
    "pluginOwnerId",
    "projectId",
    "toolOverrides",
    "inheritedToolPolicyVersion",
    "inheritedToolAllow",
    "inheritedToolDeny",
    "elevatedLevel",
    "execHost",
    "execNode",
    "execCwd",
    "spawnedCwd",
    "sessionRoot",
    "worktree",
    "repositoryWorkspaceId",
    "contextWindow",
    "boardFace",
    "boardPresentation",
];

/// Kept if the user, not the gateway, made the choice.
const MODEL_CHOICE: &[&str] =
    &["providerOverride", "modelOverride", "agentRuntimeOverride", "modelOverrideRouteResolution"];
const PROFILE_CHOICE: &[&str] = &["authProfileOverride", "authProfileOverrideCompactionCount"];

/// The gateway's disk budget never evicts a transcript named in `usageFamilySessionIds`,
/// so the list is bounded: a month of daily resets.
const USAGE_FAMILY_LIMIT: usize = 32;

impl Entry {
    /// A session's first entry.
    pub fn new(session_id: &SessionId, revision: &str, at: Timestamp) -> Self {
        let mut entry = Self::default();
        entry.begin(session_id, revision, at);
        entry.set("createdAt", at);
        entry
    }

    fn begin(&mut self, session_id: &SessionId, revision: &str, at: Timestamp) {
        self.set("sessionId", session_id);
        self.set("lifecycleRevision", revision);
        self.set("updatedAt", at);
        self.set("sessionStartedAt", at);
    }

    /// The entry after a reset by rotation. It has no `lastInteractionAt`.
    pub fn rotated(&self, key: &SessionKey, session_id: &SessionId, revision: &str, at: Timestamp) -> Self {
        let mut next = Self::default();
        next.begin(session_id, revision, at);
        next.adopt_choices(self);
        if key::automation(key) == Some(Kind::Subagent) {
            next.adopt_cli_sessions(self);
        }
        if next.raw("forkSource").is_some() {
            next.set("forkedFromParent", true);
        }
        next.follow(self, key);
        if next.raw("execNode").is_none() {
            // The next turn then notes the state of the working folder, against which the session's changes are shown.
            let capture = serde_json::json!({"version": 1, "captureId": revision, "status": "pending"});
            next.set("sessionDiffBaselineCapture", capture);
        }
        next.set("systemSent", false);
        next.set("abortedLastRun", false);
        next.set("compactionCount", 0);
        next.set("totalTokens", 0);
        next.set("totalTokensFresh", true);
        next.set("totalTokensVersion", 1);
        next
    }

    /// The entry with which the session goes on in the transcript `session_id`, which has messages already.
    pub fn resumed(&self, key: &SessionKey, session_id: &SessionId, revision: &str, at: Timestamp) -> Self {
        let mut next = self.rotated(key, session_id, revision, at);
        next.remove("totalTokens");
        next.set("totalTokensFresh", false);
        next
    }

    /// Names the transcript of `displaced` as the one before its own.
    pub fn follow(&mut self, displaced: &Self, key: &SessionKey) {
        let latest = [displaced.text("sessionId"), self.text("sessionId")];
        let mut family: Vec<String> = displaced.get("usageFamilySessionIds").unwrap_or_default();
        family.retain(|id| !latest.iter().flatten().any(|newer| newer == id));
        family.extend(latest.into_iter().flatten());
        self.set("usageFamilySessionIds", &family[family.len().saturating_sub(USAGE_FAMILY_LIMIT)..]);
        if self.raw("usageFamilyKey").is_none() {
            self.set("usageFamilyKey", key);
        }
        if Facts::of(displaced).has_external_harness {
            // Codex takes this field for the trace of a compaction, and would go on in the displaced thread.
            self.remove("previousSessionId");
        } else if let Some(previous) = displaced.text("sessionId") {
            self.set("previousSessionId", previous);
        }
    }

    /// The transcript that [`Self::follow`] has named.
    pub fn followed(&self) -> Option<SessionId> {
        let in_family = || self.get::<Vec<SessionId>>("usageFamilySessionIds")?.into_iter().nth_back(1);
        self.get("previousSessionId").or_else(in_family)
    }

    /// Has a command-line tool go on in the sessions that it had for `other`.
    pub fn adopt_cli_sessions(&mut self, other: &Self) {
        self.copy_fields(other, CLI_SESSIONS);
        self.rebind_cli_receipts(&self.session_id().unwrap_or_default());
    }

    /// Takes over from `newer` what a reset would have kept of it.
    pub fn adopt_choices(&mut self, newer: &Self) {
        self.copy_fields(newer, KEPT_BY_RESET);
        if newer.text("modelOverrideSource").as_deref() == Some("default") {
            MODEL_CHOICE.iter().for_each(|field| drop(self.remove(field)));
            self.set("modelOverrideSource", "default");
        } else if newer.has_chosen_model() {
            self.copy_fields(newer, MODEL_CHOICE);
            self.set("modelOverrideSource", "user");
        }
        if newer.has_chosen_profile() {
            self.copy_fields(newer, PROFILE_CHOICE);
            self.set("authProfileOverrideSource", "user");
        }
    }

    fn copy_fields(&mut self, from: &Self, fields: &[&str]) {
        for field in fields {
            if let Some(value) = from.raw(field) {
                self.set(field, value);
            }
        }
    }

    fn has_text(&self, field: &str) -> bool {
        self.text(field).is_some_and(|text| !text.trim().is_empty())
    }

    /// An older entry does not say who chose. There a fallback shows by naming the model that it replaced.
    fn has_chosen_model(&self) -> bool {
        let is_fallback =
            self.has_text("modelOverrideFallbackOriginProvider") && self.has_text("modelOverrideFallbackOriginModel");
        self.has_text("modelOverride")
            && self.text("modelOverrideSource").map_or(!is_fallback, |source| source == "user")
    }

    /// In an older entry, only the gateway's own choice has a compaction count.
    fn has_chosen_profile(&self) -> bool {
        let is_automatic = self.get::<f64>("authProfileOverrideCompactionCount").is_some();
        self.has_text("authProfileOverride")
            && self.text("authProfileOverrideSource").map_or(!is_automatic, |source| source == "user")
    }

    /// A receipt for a turn that was left out of a tool's conversation holds only for the session id in it.
    fn rebind_cli_receipts(&mut self, session_id: &SessionId) {
        let Some(mut bindings) = self.get::<IndexMap<String, serde_json::Value>>("cliSessionBindings") else { return };
        for receipt in bindings.values_mut().filter_map(|binding| binding.get_mut("reseedReceipt")) {
            if receipt["userTurnDisposition"] == "omitted" {
                receipt["localSessionId"] = session_id.as_str().into();
            }
        }
        self.set("cliSessionBindings", bindings);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_keeps_choices_and_bounds_the_family() {
        let mut entry = Entry::parse(
            r#"{"sessionId":"s0","label":"L","sendPolicy":"deny","modelOverride":"m","future":1,
                "authProfileOverride":"p","authProfileOverrideSource":"auto","lastInteractionAt":5}"#,
        )
        .unwrap();
        for turn in 1..=40 {
            entry = entry.rotated(
                &key::main_of("main"),
                &SessionId::new(format!("s{turn}")),
                "r",
                Timestamp::from_millis(turn),
            );
        }
        let family: Vec<String> = entry.get("usageFamilySessionIds").unwrap();
        assert_eq!((family.len(), family[31].as_str()), (32, "s40"));
        assert_eq!(entry.text("previousSessionId").unwrap(), "s39");
        let kept = |field| entry.raw(field).is_some();
        assert!(kept("label") && kept("sendPolicy") && kept("modelOverride"));
        assert!(!kept("future") && !kept("authProfileOverride") && !kept("lastInteractionAt"));
    }
}
