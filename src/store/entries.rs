//! Writing an entry, with the columns that the gateway requires to agree with it.

use rusqlite::params;

use super::Writer;
use crate::base::sqlite::Sql;
use crate::base::{Error, Result};
use crate::model::{Entry, SessionId, SessionKey, Timestamp, ids};
use crate::policy::delivery::Address;

/// An upsert, since a replace would cascade to the key's transcripts.
const PUT_NODE: &str = "
    INSERT INTO session_nodes (session_key, current_session_id, entry_json, updated_at, status, created_at, created_via,
        created_actor_type, created_actor_id, project_id, parent_session_key, spawned_by, fork_source_session_key,
        fork_source_session_id, fork_source_entry_id, label, display_name, category, icon, pinned_at, archived_at,
        last_read_at, last_interaction_at, last_activity_at)
    VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24)
    ON CONFLICT (session_key) DO UPDATE SET (current_session_id, entry_json, updated_at, status, created_at, created_via,
        created_actor_type, created_actor_id, project_id, parent_session_key, spawned_by, fork_source_session_key,
        fork_source_session_id, fork_source_entry_id, label, display_name, category, icon, pinned_at, archived_at,
        last_read_at, last_interaction_at, last_activity_at)
    = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24)";

/// The gateway keeps a past transcript out of its memory if the text came from outside, or if nobody knows whether
/// it did (`session_entry_provenance = 0`). So a later entry never clears those columns.
const PUT_WINDOW: &str = "
    INSERT INTO session_windows (session_id, session_key, created_at, updated_at, transcript_observed_at,
        session_entry_provenance, session_scope, previous_session_id, started_at, ended_at, status, chat_type, channel,
        account_id, primary_conversation_id, model_provider, model, agent_harness_id, parent_session_key, spawned_by,
        display_name, plugin_owner_id, hook_external_content_source, acp_owned)
    VALUES (?1, ?2, ?3, ?4, ?4, 1, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22)
    ON CONFLICT (session_id) DO UPDATE SET (session_key, created_at, updated_at, transcript_observed_at,
        session_scope, previous_session_id, started_at, ended_at, status, chat_type, channel,
        account_id, primary_conversation_id, model_provider, model, agent_harness_id, parent_session_key, spawned_by,
        display_name, plugin_owner_id, hook_external_content_source, acp_owned)
    = (?2, min(created_at, ?3), ?4, coalesce(transcript_updated_at, ?4),
        ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19,
        coalesce(?20, plugin_owner_id), coalesce(?21, hook_external_content_source), max(?22, acp_owned))";

/// An entry's fields as columns take them: trimmed, and NULL where blank or outside a CHECK.
struct Columns<'a>(&'a Entry);

impl Columns<'_> {
    fn text(&self, field: &str) -> Option<String> {
        self.0.text(field).as_deref().and_then(ids::non_blank).map(str::to_owned)
    }

    fn one_of(&self, field: &str, allowed: &[&str]) -> Option<String> {
        self.text(field).filter(|word| allowed.contains(&word.as_str()))
    }

    fn status(&self) -> Option<String> {
        let interrupted = self.one_of("status", &["interrupted"]).map(|_| "failed".to_owned());
        interrupted.or_else(|| self.one_of("status", &["running", "done", "failed", "killed", "timeout"]))
    }

    fn hook_source(&self) -> Option<String> {
        let email = self.one_of("hookExternalContentSource", &["email"]).map(|_| "webhook".to_owned());
        email.or_else(|| self.one_of("hookExternalContentSource", &["gmail", "webhook"]))
    }

    fn parent_key(&self) -> Option<String> {
        self.text("parentSessionKey").or_else(|| self.text("spawnedBy"))
    }

    fn required(&self) -> Result<(SessionId, Timestamp)> {
        let both = self.0.session_id().zip(self.0.time("updatedAt"));
        both.ok_or_else(|| Error::failed("an entry lacks sessionId or updatedAt; run `openclaw doctor --fix`"))
    }
}

impl Writer {
    /// Writes the entry, its current window and its reply address.
    pub fn put_entry(&self, key: &SessionKey, entry: &Entry) -> Result<()> {
        self.put_node(key, entry)?;
        self.put_window(key, entry)
    }

    /// Enough for a change that leaves the session, its route and its `updatedAt` alone.
    pub fn put_node(&self, key: &SessionKey, entry: &Entry) -> Result<()> {
        let columns = Columns(entry);
        if !self.paths.holds(key) {
            let owner = &self.paths.database_owner;
            return Err(Error::failed(format!("{key} is agent {owner}'s in this database, which all agents share")));
        }
        let (session_id, updated_at) = columns.required()?;
        let nested = |field| entry.get::<Entry>(field).unwrap_or_default();
        let (actor, fork) = (nested("createdActor"), nested("forkSource"));
        let (actor, fork) = (Columns(&actor), Columns(&fork));
        let created_via = columns
            .one_of("createdVia", &["operator", "spawn", "channel", "cron", "talk", "run", "plugin", "internal"]);
        self.db.run(
            PUT_NODE,
            params![
                key,
                session_id,
                entry.to_json(),
                updated_at,
                columns.status(),
                entry.time("createdAt"),
                created_via,
                actor.one_of("type", &["human", "agent", "system"]),
                actor.text("id"),
                columns.text("projectId"),
                columns.parent_key(),
                columns.text("spawnedBy"),
                fork.text("sessionKey"),
                fork.text("sessionId"),
                fork.text("entryId"),
                columns.text("label"),
                columns.text("displayName"),
                columns.text("category"),
                columns.text("icon"),
                entry.time("pinnedAt"),
                entry.time("archivedAt"),
                entry.time("lastReadAt"),
                entry.time("lastInteractionAt"),
                entry.time("lastActivityAt"),
            ],
        )?;
        // The gateway's triggers zero this on every write, and it will not start with a zero.
        self.db.run("UPDATE session_nodes SET entry_valid = 1 WHERE session_key = ? AND entry_valid != 1", [key])?;
        Ok(())
    }

    /// Writes the window that `entry` describes, under a key that already has its node.
    /// With an entry that is not the key's current one, this adds to the key's history.
    pub fn put_window(&self, key: &SessionKey, entry: &Entry) -> Result<()> {
        let columns = Columns(entry);
        let (session_id, updated_at) = columns.required()?;
        let chat_type = columns.one_of("chatType", &["direct", "group", "channel"]);
        let scope = match chat_type.as_deref() {
            Some("direct") if key.ends_with(":main") => "shared-main",
            Some("direct") | None => "conversation",
            Some(room) => room,
        };
        let address = Address::of_entry(entry);
        let conversation = address.as_ref().map(|address| self.put_conversation(address, updated_at)).transpose()?;
        let is_primary = scope != "shared-main";
        let display_name =
            ["displayName", "label", "subject", "groupId"].into_iter().find_map(|field| columns.text(field));
        self.db.run(
            PUT_WINDOW,
            params![
                session_id,
                key,
                entry.time("sessionStartedAt").unwrap_or(updated_at),
                updated_at,
                scope,
                columns.text("previousSessionId"),
                entry.time("startedAt"),
                entry.time("endedAt"),
                columns.status(),
                chat_type,
                address.as_ref().map(|address| &address.channel),
                address.as_ref().map(|address| &address.account),
                conversation.as_ref().filter(|_| is_primary),
                columns.text("modelProvider"),
                columns.text("model"),
                columns.text("agentHarnessId"),
                columns.text("parentSessionKey"),
                columns.text("spawnedBy"),
                display_name,
                columns.text("pluginOwnerId"),
                columns.hook_source(),
                entry.get::<Entry>("acp").is_some(),
            ],
        )?;
        conversation.map_or(Ok(()), |id| self.link_conversation(&session_id, &id, is_primary, updated_at))
    }
}
