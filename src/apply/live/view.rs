//! Reading one agent's sessions beside a gateway, from SQLite, from a file-backed gateway's files, or, where they are in
//! PostgreSQL, from the gateway itself.

use std::io::{BufRead, BufReader};

use crate::apply::Env;
use crate::base::{Context, Result, files};
use crate::config::StorePaths;
use crate::gateway::rpc::calls::{ReadHistory, ReadMessages};
use crate::journal::Lifecycle;
use crate::legacy;
use crate::model::event::Event;
use crate::model::{Entry, SessionId, SessionKey, Timestamp, ids};
use crate::policy::Session;
use crate::policy::said::Said;
use crate::store::Reader;

/// How far back a spooled message is looked for, where only the gateway can read the transcript.
const LAST_MESSAGES: u32 = 200;

pub struct View<'a> {
    env: Env<'a>,
    pub store: StorePaths,
}

pub fn lifecycle(entry: &Entry) -> Lifecycle {
    Lifecycle { session_id: entry.session_id().unwrap_or_default(), revision: entry.text("lifecycleRevision") }
}

/// Adds what the event says. False if it is from before `since`.
fn collect(json: &str, since: Timestamp, said: &mut Vec<Said>) -> bool {
    let Some(event) = Event::parse(json) else { return true };
    let Some(at) = event.at() else { return true };
    if at >= since {
        said.extend(Said::in_event(&event));
    }
    at >= since
}

impl<'a> View<'a> {
    pub fn new(env: Env<'a>, store: &StorePaths) -> Self {
        Self { env, store: store.clone() }
    }

    /// False where the sessions are in PostgreSQL. Then an entry has only what the gateway's listing shows.
    pub fn has_whole_entries(&self) -> bool {
        !self.env.catalog(&self.store).is_in_postgres()
    }

    /// `None` also where the sessions are in PostgreSQL.
    pub fn reader(&self) -> Result<Option<Reader>> {
        if self.has_whole_entries() { self.env.read(&self.store) } else { Ok(None) }
    }

    /// With `running_child`.
    pub fn session(&self, key: &SessionKey) -> Result<Option<(Session, Entry)>> {
        if self.env.directory.gateway.file_backed {
            let (mut sessions, entries): (Vec<_>, Vec<_>) = legacy::read_sessions(&self.store)?.into_iter().unzip();
            Session::mark_parents_of_running(&mut sessions);
            return Ok(sessions.into_iter().zip(entries).find(|(session, _)| session.key == *key));
        } else if !self.has_whole_entries() {
            return Ok(self.env.catalog(&self.store).listed_session(key)?.map(|listed| (listed.session, listed.entry)));
        }
        let Some(reader) = self.env.read(&self.store)? else { return Ok(None) };
        let mut found = reader.session(key).at(&self.store.database)?;
        if let Some((session, _)) = &mut found {
            session.running_child = reader.parents_of_running().at(&self.store.database)?.contains(key);
        }
        Ok(found)
    }

    pub fn entry(&self, key: &SessionKey) -> Result<Option<Entry>> {
        Ok(self.session(key)?.map(|(_, entry)| entry))
    }

    /// What was said since `since`, oldest first, in the transcripts `earlier` and the key's own.
    pub fn said(&self, key: &SessionKey, earlier: &[SessionId], since: Timestamp) -> Result<Vec<Said>> {
        if !self.has_whole_entries() {
            return self.said_in_history(key);
        }
        let mut session_ids = indexmap::IndexSet::<SessionId>::from_iter(earlier.iter().cloned());
        let mut current = None;
        if let Some((session, _)) = self.session(key)? {
            session_ids.extend(session.facts.other_windows);
            session_ids.shift_remove(&session.facts.session_id);
            current = Some(session.facts.session_id);
        }
        let mut said = Vec::new();
        for session_id in session_ids.iter().chain(&current) {
            said.push(Said::Break);
            if self.env.directory.gateway.file_backed {
                self.read_files(session_id, since, &mut said)?;
            } else if let Some(reader) = self.env.read(&self.store)? {
                let start = said.len();
                reader.scan_back(session_id, |json| Ok(collect(json, since, &mut said))).at(&self.store.database)?;
                said[start..].reverse();
            }
        }
        Ok(said)
    }

    fn said_in_history(&self, key: &SessionKey) -> Result<Vec<Said>> {
        let request =
            ReadHistory { session_key: key, agent_id: &self.store.agent, limit: LAST_MESSAGES, earlier: None };
        let history = self.env.catalog(&self.store).ask_gateway(&ReadMessages(request))?;
        let events = history.messages.iter().map(|message| format!(r#"{{"type":"message","message":{message}}}"#));
        Ok([Said::Break].into_iter().chain(events.filter_map(|json| Said::in_event(&Event::parse(&json)?))).collect())
    }

    /// A reset or a delete renames a transcript, by adding to the end of its name.
    fn read_files(&self, session_id: &SessionId, since: Timestamp, said: &mut Vec<Said>) -> Result<()> {
        let Some(folder) = self.store.index.parent().filter(|_| ids::is_safe_session_id(session_id)) else {
            return Ok(());
        };
        for file in files::list(folder)? {
            let (name, path) = (file.file_name(), file.path());
            let name = name.to_string_lossy();
            let is_transcript = name.contains(session_id.as_str())
                && !name.contains(".trajectory")
                && !name.contains(".checkpoint.")
                && (name.ends_with(".jsonl") || name.contains(".jsonl.reset.") || name.contains(".jsonl.deleted."));
            if is_transcript && file.metadata().is_ok_and(|file| file.is_file() && files::modified_at(&file) >= since) {
                for line in BufReader::new(std::fs::File::open(&path).at(&path)?).split(b'\n') {
                    collect(&String::from_utf8_lossy(&line.at(&path)?), since, said);
                }
            }
        }
        Ok(())
    }
}
