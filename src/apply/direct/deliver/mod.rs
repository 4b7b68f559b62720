//! Stores spooled messages in their transcripts. No model turn starts: the model sees them on its next one.

mod events;

use std::collections::HashSet;

use super::Direct;
use crate::apply::arrival::{self, Sessions};
use crate::apply::{Applied, Env, RoutedMessage};
use crate::base::Result;
use crate::journal::{Effects, Record};
use crate::model::{SessionId, SessionKey};
use crate::policy::arrival::notices::NoticeQueue;
use crate::policy::arrival::{Conversation, Draft, Stored};
use crate::store::{Cursor, Writer};

impl Direct<'_> {
    pub fn deliver(&self, routed_messages: &[RoutedMessage]) -> Result<Vec<Applied>> {
        let _held = self.lock()?;
        let with_notices = self.env.journal.keys_with_notices(&self.paths().agent)?;
        self.batch(|writer, effects| {
            let mut transaction = Transaction { env: self.env, writer, effects, with_notices, cursor: None };
            let results = arrival::deliver(self.env, &mut transaction, routed_messages)?;
            effects.receipts.extend(arrival::taken(routed_messages, &results).map(|routed| routed.receipt));
            Ok(results)
        })
    }
}

struct Transaction<'a> {
    env: Env<'a>,
    writer: &'a Writer,
    effects: &'a mut Effects,
    /// The keys that have notices waiting.
    with_notices: HashSet<SessionKey>,
    /// The end of the open session's stored transcript.
    cursor: Option<Cursor>,
}

impl Sessions for Transaction<'_> {
    fn open(&mut self, key: &SessionKey) -> Result<Option<Stored>> {
        let Some((session, entry)) = self.writer.session(key)? else { return Ok(None) };
        let cursor = self.cursor.insert(self.writer.open_transcript(&session.facts.session_id)?);
        Ok(Some(Stored { session, entry, is_empty: cursor.next_seq <= 1 }))
    }

    fn notices(&self, key: &SessionKey) -> Result<NoticeQueue> {
        let agent = &self.writer.paths.agent;
        let queued = if self.with_notices.contains(key) { self.env.journal.notices(agent, key)? } else { Vec::new() };
        Ok(NoticeQueue::new(queued, self.with_notices.len()))
    }

    fn has_message(&self, session_id: &SessionId, idempotency_key: &str) -> Result<bool> {
        self.writer.has_message(session_id, idempotency_key)
    }

    fn close(&mut self, draft: Draft, records: Vec<Record>) -> Result<()> {
        let Draft { key, changed, notices, .. } = draft;
        for conversation in &changed {
            let session_id = &conversation.session.facts.session_id;
            let stored = self.cursor.take().filter(|cursor| cursor.session_id == *session_id);
            self.write(conversation, stored.unwrap_or_else(|| Cursor::at_start(session_id)))?;
        }
        self.effects.records.extend(records);
        if notices.replaces_earlier {
            self.effects.cleared_notices.push(key.to_owned());
        }
        if !notices.all.is_empty() {
            self.with_notices.insert(key.to_owned());
        }
        self.effects.notices.extend(notices.all.into_iter().skip(notices.kept).map(|notice| (key.to_owned(), notice)));
        Ok(())
    }
}

impl Transaction<'_> {
    fn write(&self, conversation: &Conversation, mut cursor: Cursor) -> Result<()> {
        let (writer, now) = (self.writer, self.env.now());
        writer.put_entry(&conversation.session.key, &conversation.entry)?;
        for address in &conversation.earlier_addresses {
            writer.add_participant(&cursor.session_id, address, now)?;
        }
        let first_seq = cursor.next_seq;
        if first_seq == 0 {
            let started = conversation.session.facts.started_at.unwrap_or(now);
            writer.append_header(&mut cursor, &self.env.directory.layout.workspace(&writer.paths.agent), started)?;
        }
        for addition in &conversation.additions {
            events::append(writer, &mut cursor, addition)?;
        }
        if cursor.next_seq > first_seq {
            writer.close_transcript(&cursor, now)?;
        }
        Ok(())
    }
}
