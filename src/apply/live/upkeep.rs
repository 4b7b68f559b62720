//! Resets, archiving and deletion, a row at a time, each with the strongest guard that its call has.

use serde_json::{Value, json};

use super::Live;
use super::guard::Change;
use super::view::lifecycle;
use crate::apply::{Outcome, Reset, Retirement};
use crate::base::text::printable;
use crate::base::{Error, Result};
use crate::journal::{Deed, Effects, Record};
use crate::policy::{Entry, RuleSet, Session, Worded};
use crate::rpc::Rights;

impl Live<'_> {
    pub fn reset(&self, rows: &[Reset]) -> Result<Vec<Outcome>> {
        self.first_row(rows, |row| {
            let (session, id) = (row.session, &row.session.facts.session_id);
            self.reset_session(
                session,
                self.env.record(&session.key, Deed::Reset, row.cause, &row.reason, Some(id)),
                "reset",
            )
        })
    }

    pub fn retire(&self, rows: &[Retirement]) -> Result<Vec<Outcome>> {
        self.first_row(rows, |row| {
            let (session, id) = (row.session, &row.session.facts.session_id);
            let record = self.env.record(&session.key, row.deed(), row.action.word(), &row.reason, Some(id));
            if row.action.deletes() { self.delete(session, record) } else { self.archive(session, record) }
        })
    }

    /// Rescues go on between the rows, and the last row waits for them.
    fn first_row<R>(&self, rows: &[R], apply: impl FnOnce(&R) -> Result<Outcome>) -> Result<Vec<Outcome>> {
        let outcome = rows.first().map(apply).transpose()?;
        // The row's outcome stands whatever happens now. The watches are durable, and `spool-ingest` takes them up.
        if let Err(error) = self.attend_to_watches(rows.len() == 1) {
            tracing::warn!("cannot look for cut-off turns yet: {}", printable(&error.to_string()));
        }
        Ok(outcome.into_iter().collect())
    }

    /// `reason` is `new` or `reset`, and names the hook that fires.
    pub(super) fn reset_session(&self, session: &Session, record: Record, reason: &str) -> Result<Outcome> {
        let params = |entry: &Entry| {
            let mut params = json!({"key": session.key, "agentId": self.agent(), "reason": reason});
            if self.dialect == RuleSet::V9 {
                params["expectedSessionId"] = json!(lifecycle(entry).session_id);
            }
            params
        };
        self.change(session, record, &Change { rights: Rights::Admin, method: "sessions.reset", params: &params })
    }

    fn delete(&self, session: &Session, record: Record) -> Result<Outcome> {
        let params = |entry: &Entry| {
            let mut params = self.guarded(&session.key, entry);
            // The gateway's word for moving the transcript to an archive. Otherwise it is left unreferenced.
            params["deleteTranscript"] = json!(true);
            if let Some(updated_at) = entry.time("updatedAt") {
                params["expectedSessionUpdatedAt"] = json!(updated_at);
            }
            params
        };
        self.change(session, record, &Change { rights: Rights::Admin, method: "sessions.delete", params: &params })
    }

    fn archive(&self, session: &Session, record: Record) -> Result<Outcome> {
        if self.dialect == RuleSet::V7 {
            return Ok(Outcome::Refused("a file-backed gateway never answers an archived conversation again".into()));
        }
        let params = |entry: &Entry| {
            let mut params = self.guarded(&session.key, entry);
            params["archived"] = json!(true);
            params
        };
        // An admin's archiving would also switch off the session's cron jobs, for good.
        self.change(session, record, &Change { rights: Rights::Stranger, method: "sessions.patch", params: &params })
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
        self.env.journal.record(self.agent(), &Effects { records, ..Default::default() }).map(Ok)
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
