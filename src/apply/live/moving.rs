//! A move within one agent, beside a running gateway.
//!
//! The plugin archives the session, which proves it idle. The gateway then drops its entry and keeps its transcripts. The
//! worker hands those, which no session uses now, to the new key, and the plugin writes the entry there. A message that
//! comes in between begins a new session and is answered; at the new key, the moved conversations are then its history.

use super::restore::CALL_LASTS;
use super::{Live, system_now};
use crate::apply::Applied;
use crate::apply::lock::SessionLock;
use crate::apply::moving::{Moving, Progress};
use crate::base::{Error, Result, crash};
use crate::gateway::rpc::calls::{DeleteSession, Guard};
use crate::gateway::rpc::plugin_calls::RestoreIfIdle;
use crate::journal::ChangeKind;
use crate::model::{Entry, SessionKey, Span};
use crate::policy::Session;
use crate::store::removal::Belongings;

impl Live<'_> {
    /// Unless the answer is `Done`, the old key keeps all that it has. `session` is the old key's, if that has yet to be
    /// proved idle.
    pub(in crate::apply) fn leave(&self, moving: &Moving, session: Option<&Session>) -> Result<Applied> {
        let _held = self.require_session_lock(moving.from)?;
        if let Some(session) = session {
            let archived = self.archive_to_move(moving, session)?;
            if archived != Applied::Done {
                return Ok(archived);
            }
        }
        if let Some(entry) = &moving.cargo.entry
            && matches!(moving.progress()?, Progress::NotLeft | Progress::Archived)
        {
            let released = self.release(moving.from, entry)?;
            // The call of a process that was killed may have got there first.
            if released != Applied::Done && moving.progress()? != Progress::Released {
                return Ok(released);
            }
        }
        let left = moving.write(&moving.source, |writer| {
            // The session may be another by now, or one that `restore` has brought back from these very archives.
            let current = writer.current_transcript(moving.from)?;
            if current.is_some_and(|current| moving.cargo.transcripts().any(|moved| *moved == current)) {
                return Ok(Applied::Changed);
            }
            moving.hand_over(writer, Belongings::OfHistory)?;
            writer.mend_placeholder(moving.to).map(|()| Applied::Done)
        })?;
        crash::point("after-move-in");
        Ok(left)
    }

    fn require_session_lock(&self, key: &SessionKey) -> Result<SessionLock> {
        self.lock_session(key)?.ok_or_else(|| Error::try_later(format!("sessionwarden is busy with {key}")))
    }

    fn archive_to_move(&self, moving: &Moving, session: &Session) -> Result<Applied> {
        if session.facts.is_archived() {
            return Ok(if self.unchanged(session)?.is_some() { Applied::Done } else { Applied::Changed });
        }
        let (reason, session_id) = (format!("a step towards moving it to {}", moving.to), moving.session_id());
        let record = self.env.record(moving.from, ChangeKind::Archive, "before-move", reason, session_id.as_ref());
        self.archive(session, record, "manual")
    }

    /// Has the gateway drop the entry, unless a message has revived the session.
    fn release(&self, key: &SessionKey, entry: &Entry) -> Result<Applied> {
        crash::point("before-live-call");
        let answer = self.send_delete(&DeleteSession {
            session: self.name(key),
            guard: Guard::of(entry),
            expected_session_updated_at: entry.time("updatedAt"),
            delete_transcript: false,
            archived_only: true,
        })?;
        crash::point("after-live-call");
        Ok(answer.err().unwrap_or(Applied::Done))
    }

    /// It does nothing if a message has begun a session under the new key.
    pub(in crate::apply) fn put_moved_entry(&self, key: &SessionKey, entry: &Entry) -> Result<()> {
        let (_held, expires_at) = (self.require_session_lock(key)?, system_now() + Span::from(CALL_LASTS));
        let applied = self.if_idle(&RestoreIfIdle { session: self.name(key), expect: None, entry, expires_at })?;
        crash::point("after-live-call");
        if self.view.entry(key)?.is_some() { Ok(()) } else { applied.into_result() }
    }
}
