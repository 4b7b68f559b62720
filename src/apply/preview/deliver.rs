//! What spooled messages would do. Their sessions go into the overlay, for later batches and jobs to plan on.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::{DryRun, Preview};
use crate::apply::arrival::{self, Sessions};
use crate::apply::{Applied, Env, RoutedMessage};
use crate::base::Result;
use crate::catalog::overlay::Written;
use crate::config::StorePaths;
use crate::journal::{ChangeKind, Identity, Record};
use crate::legacy;
use crate::model::{AgentId, Entry, SessionId, SessionKey};
use crate::policy::arrival::notices::{Notice, NoticeQueue};
use crate::policy::arrival::{Draft, Stored};
use crate::policy::live::Ability;
use crate::policy::schedule::Tail;
use crate::policy::{Facts, Session, carrier};
use crate::store::Reader;

/// What the journal would have by now from the spool and the import.
#[derive(Default)]
pub struct Delivered {
    pub(in crate::apply) receipts: HashMap<Identity, i64>,
    /// By agent and key. An agent's are read from the journal when its first message comes.
    notices: HashMap<AgentId, HashMap<SessionKey, Vec<Notice>>>,
    /// By agent: the resets and the like that are still to be listed.
    pub(in crate::apply) records: HashMap<AgentId, Vec<Record>>,
    /// The indexes that would be gone.
    pub(in crate::apply) imported: HashSet<PathBuf>,
}

impl Preview<'_> {
    pub(super) fn deliver_messages(&self, routed_messages: &[RoutedMessage]) -> Result<Vec<Applied>> {
        let (env, store) = (self.env, &self.store);
        if let Some(refusal) = env.obstacle_to_changes(store) {
            return Err(refusal.into());
        }
        let remembered = self.dry_run.delivered.lock().notices.remove(&store.agent);
        let notices = remembered.map_or_else(|| queued_notices(env, &store.agent), Ok)?;
        let reader = env.catalog(store).database()?;
        let mut indexed = HashMap::new();
        if reader.is_none() && env.capabilities().file_backed {
            indexed.extend(legacy::read_sessions(store)?.into_iter().map(|found| (found.0.key.clone(), found)));
        }
        let mut sessions = Previewed {
            env,
            store,
            dry_run: self.dry_run,
            reader,
            indexed,
            notices,
            tail: Tail::default(),
            records: Vec::new(),
        };
        let refusal = |routed: &RoutedMessage| {
            let has_plugin = routed.message.chat().is_some() && env.can(Ability::SendersTurns);
            carrier::as_sender(&routed.arrival(), &store.agent, &env.directory.settings, has_plugin).err()
        };
        let mut results = arrival::deliver(env, &mut sessions, routed_messages)?;
        for (routed, result) in routed_messages.iter().zip(&mut results).filter(|_| env.capabilities().is_live()) {
            if let Some(reason) = refusal(routed) {
                sessions.records.retain(|record| record.key != routed.key || record.change_kind != ChangeKind::Dock);
                *result = Applied::Refused(reason);
            }
        }

        let mut delivered = self.dry_run.delivered.lock();
        delivered
            .receipts
            .extend(arrival::taken(routed_messages, &results).map(|routed| (routed.receipt.0, routed.receipt.1)));
        delivered.notices.insert(store.agent.clone(), sessions.notices);
        delivered.records.entry(store.agent.clone()).or_default().extend(sessions.records);
        Ok(results)
    }
}

/// A running gateway has been handed them by now.
fn queued_notices(env: Env, agent: &AgentId) -> Result<HashMap<SessionKey, Vec<Notice>>> {
    let mut queued = HashMap::new();
    if !env.capabilities().is_live() {
        for key in env.journal.keys_with_notices(agent)? {
            queued.insert(key.clone(), env.journal.notices(agent, &key)?);
        }
    }
    Ok(queued)
}

struct Previewed<'a> {
    env: Env<'a>,
    store: &'a StorePaths,
    dry_run: &'a DryRun,
    reader: Option<Reader>,
    /// A file-backed gateway's sessions, read once for the batch.
    indexed: HashMap<SessionKey, (Session, Entry)>,
    notices: HashMap<SessionKey, Vec<Notice>>,
    /// That of the open session.
    tail: Tail,
    records: Vec<Record>,
}

impl Sessions for Previewed<'_> {
    fn open(&mut self, key: &SessionKey) -> Result<Option<Stored>> {
        let (overlay, agent) = (&self.dry_run.overlay, &self.store.agent);
        self.tail = Tail::default();
        let stored = match &self.reader {
            Some(reader) => reader.session(key)?,
            None => self.indexed.remove(key),
        };
        let Some((session, entry)) = overlay.session(agent, key, stored) else { return Ok(None) };
        let mut is_empty = false;
        if let Some(tail) = overlay.tail(agent, key) {
            self.tail = tail;
            is_empty = !tail.has_messages && !tail.follows_reset;
        } else if let Some(reader) = &self.reader {
            self.tail = reader.tail(&session.facts.session_id)?;
            is_empty = reader.event_count(&session.facts.session_id)? <= 1;
        }
        Ok(Some(Stored { session, entry, is_empty }))
    }

    fn notices(&self, key: &SessionKey) -> Result<NoticeQueue> {
        Ok(NoticeQueue::new(self.notices.get(key).cloned().unwrap_or_default(), self.notices.len()))
    }

    fn has_message(&self, session_id: &SessionId, idempotency_key: &str) -> Result<bool> {
        match &self.reader {
            // A turn is sent on the word of the journal alone.
            Some(reader) if !self.env.capabilities().is_live() => reader.has_message(session_id, idempotency_key),
            _ => Ok(false),
        }
    }

    fn close(&mut self, mut draft: Draft, records: Vec<Record>) -> Result<()> {
        if records.iter().any(|record| record.change_kind == ChangeKind::Reset) {
            self.tail = Tail::default();
        }
        if let Some(last) = draft.changed.pop() {
            let tail = Tail { has_messages: self.tail.has_messages || last.messages() > 0, ..self.tail };
            let mut session = last.session;
            session.facts = Facts::of(&last.entry);
            self.dry_run.overlay.put(&self.store.agent, Written { session, entry: last.entry, tail });
        }
        if draft.notices.all.is_empty() {
            self.notices.remove(draft.key);
        } else {
            self.notices.insert(draft.key.to_owned(), draft.notices.all);
        }
        // The messages themselves are listed by their place in the spool.
        let is_listed =
            |record: &Record| matches!(record.change_kind, ChangeKind::Reset | ChangeKind::Revive | ChangeKind::Dock);
        self.records.extend(records.into_iter().filter(is_listed).map(|record| Record { undo: None, ..record }));
        Ok(())
    }
}
