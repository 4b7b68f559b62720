//! Gives a session and its conversations another key, whichever applier does it.
//!
//! Within one database the rows only change their key. No order of crashes loses a transcript, and running the command
//! again finishes what one left.

mod copy;

pub(super) use copy::{copy_files, copy_rows};

use sha2::{Digest, Sha256};

use super::undo::history_of;
use super::{Direct, Env, Live, Need, Report};
use crate::base::{Error, Result};
use crate::catalog::{Location, StoredTranscript};
use crate::config::StorePaths;
use crate::journal::{ChangeKind, Effects, MOVED_AWAY, MovePlan, Operation, Record};
use crate::model::{Entry, SessionId, SessionKey};
use crate::policy::Session;
use crate::store::removal::Belongings;
use crate::store::{Reader, Window, Writer};

/// The `cause` of a record under the old key, once a running gateway has let go of the session. It holds the entry.
pub(super) const RELEASED: &str = "released";

/// A move that policy has allowed.
pub struct Moving<'a> {
    pub source: &'a StorePaths,
    pub from: &'a SessionKey,
    /// As the plan saw it. `None` if the key has only history.
    pub session: Option<&'a Session>,
    pub transcripts: &'a [StoredTranscript],
    pub target: &'a StorePaths,
    pub to: &'a SessionKey,
}

impl Env<'_> {
    /// True if the session goes on under the new key, and false if its conversations became that key's history.
    pub fn move_session(&self, moving: &Moving) -> Result<bool> {
        let is_live = self.directory.gateway.running;
        if is_live {
            self.require_live_staging(moving.source, moving.from)?;
        } else {
            self.permit(moving.source, Need::StoppedGateway)?;
            self.permit(moving.target, Need::StoppedGateway)?;
        }
        if self.dry_run.is_some() {
            let is_taken = self.read(moving.target)?.map_or(Ok(None), |reader| reader.entry(moving.to))?.is_some();
            Ok(!is_taken && (moving.session.is_some() || released_entry(*self, moving)?.is_some()))
        } else if is_live {
            Live::open(*self, moving.source)?.move_session(moving)
        } else {
            Direct::open(*self, moving.target)?.take_in(moving)
        }
    }
}

/// No move is stored as an operation yet.
pub(super) fn advance(_env: Env, _operation: &Operation, plan: &MovePlan, _report: &mut Report) -> Result<()> {
    Err(Error::failed(format!("the move of {} is from a later sessionwarden; upgrade this one", plan.from.1)))
}

/// The entry of a session whose live move was interrupted.
pub fn released_entry(env: Env, moving: &Moving) -> Result<Option<Entry>> {
    let latest = history_of(env, &moving.source.agent, moving.from)?.into_iter().next();
    let released = latest.filter(|record| record.change_kind == ChangeKind::Move && record.cause == RELEASED);
    Ok(released.and_then(|record| Some(record.undo?.entry)))
}

impl Moving<'_> {
    pub(super) fn changed_just_now(&self) -> Error {
        Error::try_later(format!("{} changed just now, and was not moved; run this again", self.from))
    }

    /// For a transcript that cannot keep its id. Each try at one move gives the same, so that a later one finds it.
    pub(super) fn new_id_of(&self, session_id: &SessionId) -> SessionId {
        let hash = Sha256::digest(format!("{session_id} {} {}", self.target.agent, self.to));
        let bytes = std::array::from_fn(|position| hash[position]);
        SessionId::new(uuid::Builder::from_random_bytes(bytes).into_uuid().to_string())
    }

    /// The window that a transcript has in the new store, under either id.
    pub(super) fn arrived(&self, target: &Reader, session_id: &SessionId) -> Result<Option<Window>> {
        Ok(target.window(&self.new_id_of(session_id))?.or(target.window(session_id)?))
    }

    /// Hands these windows to the new key, and unless a message has begun a session under the old one, all else.
    pub(super) fn rekey(
        &self,
        writer: &Writer,
        windows: &[SessionId],
        rest: Option<Belongings>,
        env: Env,
    ) -> Result<()> {
        writer.put_placeholder(self.to, &windows.last().cloned().unwrap_or_default(), env.now())?;
        windows.iter().try_for_each(|session_id| writer.hand_over_window(session_id, self.to))?;
        if let Some(belongings) = rest {
            writer.rekey_rows(self.from, self.to, belongings)?;
            writer.remove_node(self.from)?;
        }
        Ok(())
    }

    /// What the journal is to know under the old key.
    pub(super) fn add_departure(&self, env: Env, effects: &mut Effects) {
        let reason = format!("the operator moved it to {}", self.to);
        // The transcript may get a new id, and files elsewhere keep this one in their names.
        let session_id = self.session.map(|session| &session.facts.session_id);
        let record = env.record(self.from, ChangeKind::Move, MOVED_AWAY, reason, session_id);
        effects.records.push(Record { moved_to: Some((self.target.agent.clone(), self.to.clone())), ..record });
        effects.deleted.push(self.from.clone());
        // What was kept to undo a reset or a delete names the old key.
        effects.destroyed.extend(self.transcripts.iter().map(|transcript| transcript.session_id.clone()));
    }

    /// What the journal is to know under the new key. `entry` is set if the session goes on there.
    pub(super) fn add_arrival(&self, env: Env, entry: Option<&Entry>, effects: &mut Effects) -> Result<()> {
        let record = |reason: String, session_id: Option<&SessionId>| -> Record {
            env.record(self.to, ChangeKind::Move, "here", reason, session_id)
        };
        // Only the history tells whose a file is.
        for transcript in self.transcripts {
            if matches!(&transcript.location, Location::File(_) | Location::Archive(_)) {
                let reason = format!("an earlier transcript of {}", self.from);
                effects.records.push(record(reason, Some(&transcript.session_id)));
            }
        }
        let what = if entry.is_some() { "it" } else { "earlier conversations" };
        let current = entry.and_then(Entry::session_id);
        effects.records.push(record(format!("the operator moved {what} here from {}", self.from), current.as_ref()));
        for who in env.journal.correspondents(&self.source.agent, self.from)?.iter().filter(|_| entry.is_some()) {
            env.journal.add_correspondent(&self.target.agent, self.to, who)?;
        }
        let notices = env.journal.notices(&self.source.agent, self.from)?;
        effects.notices.extend(notices.into_iter().map(|notice| (self.to.clone(), notice)));
        if let Some(noted) = self.session.and_then(|session| session.noted).filter(|_| entry.is_some()) {
            effects.real_activity.push((self.to.clone(), noted.stamp, noted.real));
        }
        Ok(())
    }
}
