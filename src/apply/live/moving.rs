//! A move within one agent, beside a running gateway.
//!
//! The plugin archives the session, which proves it idle. The gateway then drops its entry and keeps its transcripts. The
//! worker hands those, which no session uses now, to the new key, and the plugin writes the entry there. A message that
//! comes in between begins a new session and is answered; at the new key, the moved conversations are then its history.

use super::pending::Safeguard;
use super::restore::CALL_LASTS;
use super::{Live, system_now};
use crate::apply::moving::{Moving, RELEASED, released_entry};
use crate::apply::{Applied, Need};
use crate::base::{Context, Error, Result, crash};
use crate::gateway::rpc::calls::{DeleteSession, Guard};
use crate::gateway::rpc::plugin_calls::RestoreIfIdle;
use crate::journal::{ChangeKind, Effects, Record, Undo};
use crate::model::{Entry, SessionId, Span};
use crate::policy::Session;
use crate::store::removal::Belongings;

impl Live<'_> {
    /// True if the session goes on under the new key.
    pub(in crate::apply) fn move_session(&self, moving: &Moving) -> Result<bool> {
        let (Some(_from), Some(_to)) = (self.lock_session(moving.from)?, self.lock_session(moving.to)?) else {
            return Err(moving.changed_just_now());
        };
        // Before the old key is free, as a message may then add a transcript of its own.
        let reader = self.env.read(moving.source)?.ok_or_else(|| moving.changed_just_now())?;
        let windows: Vec<SessionId> =
            reader.windows(moving.from)?.into_iter().map(|window| window.session_id).collect();
        if moving.session.is_none() && reader.entry(moving.from)?.is_some() {
            return Err(moving.changed_just_now());
        }
        drop(reader);
        let entry = match moving.session {
            Some(session) => Some(self.release(moving, session).context(|| format!("{} was not moved", moving.from))?),
            None => released_entry(self.env, moving)?,
        };

        let writer = self.env.permit(moving.source, Need::UnusedRows)?.write()?;
        let rest = writer.entry(moving.from)?.is_none().then_some(Belongings::OfHistory);
        moving.rekey(&writer, &windows, rest, self.env)?;
        writer.mend_placeholder(moving.to)?;
        let is_free = writer.entry(moving.to)?.is_none();
        writer.commit()?;
        crash::point("after-move-in");

        let mut resumed = None;
        if let Some(entry) = entry.filter(|_| is_free)
            && self.write_entry(moving, &entry)?
        {
            resumed = Some(entry);
        }
        let mut effects = Effects::default();
        moving.add_departure(self.env, &mut effects);
        effects.destroyed.extend(resumed.as_ref().and_then(Entry::session_id));
        moving.add_arrival(self.env, resumed.as_ref(), &mut effects)?;
        self.env.journal.record(self.agent(), &effects)?;
        Ok(resumed.is_some())
    }

    /// Has the gateway drop the session's entry, and returns that as it was.
    fn release(&self, moving: &Moving, session: &Session) -> Result<Entry> {
        let entry = self.unchanged(session)?.ok_or_else(|| moving.changed_just_now())?;
        let reason = format!("a step towards moving it to {}", moving.to);
        let record = self.env.record(moving.from, ChangeKind::Move, RELEASED, reason, entry.session_id().as_ref());
        if !session.facts.is_archived() {
            let step = Record { change_kind: ChangeKind::Archive, cause: "before-move".into(), ..record.clone() };
            self.archive(session, step, "manual")?.into_result()?;
        }
        let request = DeleteSession {
            session: self.name(moving.from),
            guard: Guard::of(&entry),
            expected_session_updated_at: entry.time("updatedAt"),
            delete_transcript: false,
            archived_only: true,
        };
        let record = Record { undo: Some(Undo { entry: entry.clone(), archives: Vec::new() }), ..record };
        let released = self.recorded(session, &entry, record, Safeguard::Plugin, |_| {
            Ok(self.send_delete(&request)?.err().unwrap_or(Applied::Done))
        })?;
        released.into_result().map(|()| entry)
    }

    /// False if a message has begun a session under the new key.
    fn write_entry(&self, moving: &Moving, entry: &Entry) -> Result<bool> {
        let expires_at = system_now() + Span::from(CALL_LASTS);
        match self.if_idle(&RestoreIfIdle { session: self.name(moving.to), expect: None, entry, expires_at })? {
            Applied::Done => Ok(true),
            Applied::Changed => Ok(false),
            other => other.into_result().map(|()| false).map_err(|error| {
                Error::try_later(format!(
                    "{} has the conversations, but no session yet: {error}; run this again",
                    moving.to
                ))
            }),
        }
    }
}
