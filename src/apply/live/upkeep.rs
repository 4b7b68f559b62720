//! Resets, archiving and deletion, a row at a time, each with the strongest guard that there is for it.

use serde_json::{Value, json};

use super::Live;
use super::view::lifecycle;
use crate::apply::lock::Sharing;
use crate::apply::{Applied, undo::keep_rows_for_undo};
use crate::base::{Error, Result};
use crate::gateway::rpc::Rights;
use crate::journal::{Deed, Effects, Record, Undo};
use crate::policy::session::RealActivity;
use crate::policy::step::{Change, Step};
use crate::policy::{Entry, RuleSet, Session, key};

/// The `cause` of a reset that someone asked for.
const ASKED_FOR: &str = "manual";

impl Live<'_> {
    pub(super) fn reset(&self, step: &Step, session: &Session) -> Result<Applied> {
        self.give_way_to_turns();
        self.reset_session(session, self.env.record_of(step), "reset")
    }

    pub(super) fn retire(&self, step: &Step, session: &Session) -> Result<Applied> {
        self.give_way_to_turns();
        let _held = self.env.lock_store(&self.view.store, Sharing::Shared)?;
        let Some(entry) = self.unchanged(session)? else { return Ok(Applied::Changed) };
        let record = self.env.record_of(step);
        match step.change {
            Change::Archive { archive_reason } => self.archive(session, &entry, record, archive_reason),
            _ => self.delete(session, &entry, record),
        }
    }

    /// The entry, if everything that the plan went by still holds.
    fn unchanged(&self, planned: &Session) -> Result<Option<Entry>> {
        let Some((now, entry)) = self.view.session(&planned.key)? else { return Ok(None) };
        let child_started = now.running_child && !planned.running_child;
        let is_same = now.facts == planned.facts && now.pending_input == planned.pending_input && !child_started;
        Ok(is_same.then_some(entry))
    }

    /// `reason` is `new` or `reset`, and names the hook that fires.
    pub(super) fn reset_session(&self, session: &Session, record: Record, reason: &str) -> Result<Applied> {
        let _held = self.env.lock_store(&self.view.store, Sharing::Shared)?;
        let has_plugin = self.has_plugin()?;
        if !has_plugin && record.cause != ASKED_FOR {
            return Err(plugin_is_gone());
        }
        let Some(entry) = self.unchanged(session)? else { return Ok(Applied::Changed) };
        if has_plugin {
            return self.recorded(session, &entry, record, |_| self.reset_if_idle(&session.key, &entry, reason));
        }
        let mut params = json!({"key": session.key, "agentId": self.agent(), "reason": reason});
        if self.dialect == RuleSet::V9 {
            params["expectedSessionId"] = json!(session.facts.session_id);
        }
        self.recorded(session, &entry, record, |_| match self.last_check(session, &entry)? {
            Some(objection) => Ok(objection),
            None => Ok(self.stock_call("sessions.reset", params)?.err().unwrap_or(Applied::Done)),
        })
    }

    fn archive(&self, session: &Session, entry: &Entry, record: Record, reason: &str) -> Result<Applied> {
        if !self.has_plugin()? {
            return Err(plugin_is_gone());
        }
        self.recorded(session, entry, record, |_| self.archive_if_idle(&session.key, entry, reason))
    }

    /// Deleting is the gateway's own call, for its hooks. With the plugin a conversation is archived first: that
    /// proves it idle, RPC callers are refused from then on, and a message that revives it calls the delete off.
    fn delete(&self, session: &Session, entry: &Entry, record: Record) -> Result<Applied> {
        let mut is_archived = session.facts.is_archived();
        if !is_archived && key::automation(&session.key).is_none() && self.has_plugin()? {
            let reason = format!("a step towards deleting it: {}", record.reason);
            let step = Record { deed: Deed::Archive, cause: "before-delete".into(), reason, ..record.clone() };
            match self.archive(session, entry, step, "manual")? {
                Applied::Done => is_archived = true,
                // It has a worktree, say, which the gateway's delete knows how to handle.
                Applied::Refused(_) => {}
                other => return Ok(other),
            }
        }
        let mut params = self.guarded(&session.key, entry);
        // The gateway's word for moving the transcript to an archive. Otherwise it is left unreferenced.
        params["deleteTranscript"] = json!(true);
        params["archivedOnly"] = json!(is_archived);
        if let Some(updated_at) = entry.time("updatedAt") {
            params["expectedSessionUpdatedAt"] = json!(updated_at);
        }
        keep_rows_for_undo(self.env, &self.view.store, &session.key)?;
        let undo = |archives| Some(Undo { entry: entry.clone(), archives });
        self.recorded(session, entry, Record { undo: undo(Vec::new()), ..record }, |record| {
            if let Some(objection) = self.last_check(session, entry)? {
                return Ok(objection);
            }
            match self.stock_call("sessions.delete", params)? {
                Ok(answer) if answer["deleted"] == true => {
                    let paths = answer["archived"].as_array().into_iter().flatten().filter_map(Value::as_str);
                    record.undo = undo(paths.filter_map(|path| path.rsplit('/').next()).map(str::to_owned).collect());
                    Ok(Applied::Done)
                }
                // The refusal to delete a session that has been revived has no code of its own.
                Err(Applied::Failed(_)) if is_archived && self.is_active(&session.key)? => Ok(Applied::Changed),
                Ok(_) => Ok(Applied::Changed),
                Err(outcome) => Ok(outcome),
            }
        })
    }

    fn is_active(&self, key: &str) -> Result<bool> {
        Ok(self.view.session(key)?.is_some_and(|(session, _)| !session.facts.is_archived()))
    }

    /// The gateway's answer, or what its refusal means.
    fn stock_call(&self, method: &str, params: Value) -> Result<Result<Value, Applied>> {
        Ok(self.call(Rights::Admin, method, params)?.map_err(|refusal| {
            if refusal.is_session_changed() {
                Applied::Changed
            } else if refusal.code == "UNAVAILABLE" {
                Applied::Busy(format!("the gateway is not ready for it: {refusal}"))
            } else {
                Applied::Failed(Error::failed(format!("the gateway refused {method}: {refusal}")))
            }
        }))
    }

    /// Brings an archived session back. The error is the gateway's reason for refusing.
    pub(super) fn revive(&self, key: &str, entry: &Entry, cause: &str, reason: &str) -> Result<Result<(), String>> {
        // 2026.7's patch takes no guards.
        let mut params = if self.dialect == RuleSet::V7 {
            json!({"key": key, "agentId": self.agent()})
        } else {
            self.guarded(key, entry)
        };
        params["archived"] = json!(false);
        if let Err(refusal) = self.call(Rights::Stranger, "sessions.patch", params)? {
            return Ok(Err(format!("the gateway would not revive the session: {refusal}")));
        }
        let records = vec![self.env.record(key, Deed::Revive, cause, reason, entry.text("sessionId").as_deref())];
        // Or a rule's `olderThan` would take it again at once.
        let now = self.env.now();
        let real_activity = vec![(key.to_owned(), now, RealActivity { updated_at: now, active_at: now })];
        self.env.journal.record(self.agent(), &Effects { records, real_activity, ..Default::default() }).map(Ok)
    }

    /// Only an archive can be undone through the gateway.
    pub fn restore(&self, key: &str) -> Result<String> {
        let Some(entry) = self.view.entry(key)?.filter(|entry| entry.time("archivedAt").is_some()) else {
            let reason = format!(
                "{key} is not archived, and a delete or a reset can only be undone while the gateway is stopped"
            );
            return Err(Error::try_later(reason));
        };
        self.revive(key, &entry, "manual", "the operator asked for it")?.map_err(Error::failed)?;
        Ok("the archived session".into())
    }

    fn guarded(&self, key: &str, entry: &Entry) -> Value {
        let expected = lifecycle(entry);
        let mut params = json!({"key": key, "agentId": self.agent(), "expectedSessionId": expected.session_id});
        if let Some(revision) = expected.revision {
            params["expectedLifecycleRevision"] = json!(revision);
        }
        params
    }
}

/// The plan counted on the plugin, and the connection has since been made anew, to a gateway without it.
fn plugin_is_gone() -> Error {
    Error::try_later("the plugin is no longer ready; see `sessionwarden status`")
}
