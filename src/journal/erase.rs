//! An erasure that has been asked for and is not finished, and what the journal itself holds of a session.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use rusqlite::types::Value;
use rusqlite::{Connection, Row, params};
use serde::{Deserialize, Serialize};

use super::moves::former_keys;
use super::{ChangeKind, Claim, Effects, Journal, OperationId, Record, Work, operations};
use crate::base::sqlite::Sql;
use crate::base::text::Words;
use crate::base::{Result, crash};
use crate::model::erased::TEXT_IN_ENTRY;
use crate::model::{AgentId, CauseWord, ConversationId, Entry, SessionId, SessionKey, Span, Timestamp};
use crate::policy::session::RealActivity;

/// Names all that is to go, since the rows that tell whose a transcript or a file is go first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Erasure {
    pub agent: AgentId,
    pub keys: Vec<SessionKey>,
    pub session_ids: Vec<SessionId>,
    /// Besides those that have a session id in their name.
    pub files: Vec<std::path::PathBuf>,
    /// The ids of the people and rooms that the sessions were with.
    pub peers: Vec<String>,
    /// The person whose spooled messages go, wherever they are bound: each channel with their id on it. An empty
    /// channel stands for any.
    pub senders: Vec<(String, String)>,
    /// A rule's erasure leaves the messages that wait in the spool, as they are newer than the session.
    pub is_by_rule: bool,
    /// For the history.
    pub reason: String,
    /// Set while a rule's erasure waits for its grace to end.
    pub deleted: Option<Deleted>,
    /// Keys that were used again after a rule deleted their session. Only `session_ids` go, and nothing by these keys.
    pub reused_keys: Vec<SessionKey>,
    /// The digests of the spooled messages that are still to go. `None` if a journal before format 5 had the erasure.
    pub spooled: Option<BTreeSet<u64>>,
    pub cutoffs: BTreeMap<SessionKey, Cutoff>,
    /// If there are any, only their text goes, and `keys` is empty. `session_ids` are then the transcripts that had it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conversations: Vec<ConversationToErase>,
    /// When their last event was blanked, by the clock that the gateway has too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blanked_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConversationToErase {
    /// `None` if no session claims its transcript.
    pub key: Option<SessionKey>,
    pub id: ConversationId,
    pub session_id: SessionId,
    pub is_current: bool,
    pub ends_transcript: bool,
    /// Of its first and its last event.
    pub times: Option<(Timestamp, Timestamp)>,
    /// The digests by which its events are known in every copy.
    pub marks: BTreeSet<u64>,
    pub reset: Option<ToReset>,
}

/// A session as it stood when the erasure of its current conversation was planned.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToReset {
    pub started_at: Option<Timestamp>,
    pub last_interaction_at: Option<Timestamp>,
}

impl ConversationToErase {
    /// A message is accepted a little before it is stored, and a turn ends a little after its reply.
    pub fn span(&self) -> Option<(Timestamp, Timestamp)> {
        self.times.map(|(first, last)| (first - Span::seconds(5), last + Span::seconds(1)))
    }

    pub fn spans(&self, at: Timestamp) -> bool {
        self.span().zip(self.times).is_some_and(|((from, _), (_, last))| (from..=last).contains(&at))
    }
}

/// Where a session stood when its erasure began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cutoff {
    pub at: Timestamp,
    pub last_event: Option<String>,
    pub later: Option<Later>,
}

/// The messages that came to a session after its cutoff, as events, and the entry with which they are to go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Later {
    pub entry: Entry,
    pub messages: Vec<String>,
}

/// The transcripts that one record of the history names.
pub struct NamedInHistory {
    pub record: i64,
    pub key: SessionKey,
    pub session_id: SessionId,
    pub archives: Vec<String>,
}

/// A session as it was when a rule deleted it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Deleted {
    /// The deletion's place in the history.
    pub record: i64,
    pub entry: Entry,
    /// Its row of `real_activity`, by which its age was judged too.
    pub noted: Option<(Timestamp, RealActivity)>,
}

impl Erasure {
    /// What may not stay in a reason.
    pub fn words(&self) -> Words {
        self.keys.iter().map(SessionKey::as_str).chain(self.senders.iter().map(|(_, id)| id.as_str())).collect()
    }

    pub fn claims(&self) -> Vec<Claim> {
        let keys = self.keys.iter().chain(&self.reused_keys).cloned().chain(self.conversation_keys());
        keys.map(|key| (self.agent.clone(), key)).collect()
    }

    pub fn conversation_keys(&self) -> Vec<SessionKey> {
        Vec::from_iter(BTreeSet::from_iter(self.conversations.iter().filter_map(|it| it.key.clone())))
    }

    /// Those of the conversations, and those in which a copy was found.
    pub fn touched_transcripts(&self) -> impl Iterator<Item = &SessionId> {
        self.conversations.iter().map(|it| &it.session_id).chain(&self.session_ids)
    }

    pub fn unclaimed_transcripts(&self) -> impl Iterator<Item = &SessionId> {
        self.conversations.iter().filter(|it| it.key.is_none()).map(|it| &it.session_id)
    }

    pub fn later(&self) -> impl Iterator<Item = (&SessionKey, &Later)> {
        self.cutoffs.iter().filter_map(|(key, cutoff)| Some((key, cutoff.later.as_ref()?)))
    }

    pub fn add_traces_of(&mut self, other: Self) {
        add_new(&mut self.session_ids, other.session_ids);
        add_new(&mut self.files, other.files);
        add_new(&mut self.peers, other.peers);
    }

    /// Takes over all that an earlier erasure has still to do. For a key of both, the later cutoff holds.
    pub fn take_over(&mut self, mut earlier: Self) {
        add_new(&mut self.keys, std::mem::take(&mut earlier.keys));
        add_new(&mut self.senders, std::mem::take(&mut earlier.senders));
        self.spooled.get_or_insert_default().extend(earlier.spooled.take().unwrap_or_default());
        for (key, cutoff) in std::mem::take(&mut earlier.cutoffs) {
            self.cutoffs.entry(key).or_insert(cutoff);
        }
        self.add_traces_of(earlier);
    }

    fn lists(&self) -> Result<Lists<'_>> {
        Ok((&self.agent, serde_json::to_string(&self.keys)?, serde_json::to_string(&self.session_ids)?))
    }
}

/// The parameters of [`OWN_ROWS`].
type Lists<'a> = (&'a AgentId, String, String);

fn add_new<T: Ord>(list: &mut Vec<T>, more: Vec<T>) {
    list.extend(more);
    list.sort();
    list.dedup();
}

/// The first tables of [`OWN_ROWS`], which have most of the rows, each with a test for those that no second try of an
/// erasure goes by. What they hold goes even if the key is in use again.
const BULKY: [(&str, &str); 2] = [("history", "to_key IS NULL"), ("kept_rows", "true")];
/// Of those tables: some tens of milliseconds.
const ROWS_IN_A_STEP: usize = 1000;
/// Leaves the journal to others.
const BETWEEN_STEPS: Duration = Duration::from_millis(10);

/// Each table with its rows of the sessions. `?1` is the agent, and the others are JSON lists of keys and session ids.
const OWN_ROWS: [(&str, &str); 8] = [
    ("history", "agent = ?1 AND (key IN keys OR session_id IN ids)"),
    ("kept_rows", "agent = ?1 AND (key IN keys OR session_id IN ids OR transcript_id IN ids)"),
    ("notices", "agent = ?1 AND key IN keys"),
    ("real_activity", "agent = ?1 AND key IN keys"),
    ("correspondents", "agent = ?1 AND key IN keys"),
    ("purges", "agent = ?1 AND session_id IN ids"),
    ("calls", "agent = ?1 AND key IN keys"),
    ("dispatches", "EXISTS (SELECT 1 FROM json_each(state, '$.session_ids') WHERE value IN ids)"),
];
const LISTS: &str =
    "WITH agent AS (SELECT ?1), keys AS (SELECT value FROM json_each(?2)), ids AS (SELECT value FROM json_each(?3))";

/// Goes on with a test of the key. `?1` is the agent.
const WAITING: &str = "not_before IS NOT NULL AND claims ->> '$[0][0]' = ?1 AND claims ->> '$[0][1]'";

/// Takes the words out of one column, in the rows that `condition` picks. The column `id` tells the rows apart.
fn redact(db: &Connection, [table, id, column]: [&str; 3], condition: &str, words: &Words) -> Result<()> {
    let read = |row: &Row| {
        let (id, text): (Value, &str) = (row.get(0)?, row.get_ref(1)?.as_str()?);
        Ok(words.are_in(text).then(|| (id, words.taken_out_of(text))))
    };
    let rows: Vec<_> = db.all(&format!("SELECT {id}, {column} FROM {table} WHERE {condition}"), [], read)?;
    for (row, text) in rows.into_iter().flatten() {
        db.run(&format!("UPDATE {table} SET {column} = ? WHERE {id} = ?"), params![text, row])?;
    }
    Ok(())
}

/// A rule's deletion and the erasure that is to follow are stored together, and a restore calls that erasure off.
pub(super) fn follow_record(db: &Connection, agent: &AgentId, record: &Record, place: i64) -> Result<()> {
    let key = &record.key;
    if record.change_kind == ChangeKind::Restore {
        db.run(&format!("DELETE FROM operations WHERE {WAITING} = ?2"), params![agent, key])?;
    } else if record.change_kind == ChangeKind::Delete
        && record.cause == CauseWord::ERASE
        && let Some(entry) = record.undo.as_ref().map(|undo| undo.entry.clone())
    {
        let noted = super::history::noted_activity(db, agent, key)?;
        let erasure = Erasure {
            agent: agent.clone(),
            keys: vec![key.clone()],
            is_by_rule: true,
            reason: record.reason.clone(),
            deleted: Some(Deleted { record: place, entry, noted }),
            ..Erasure::default()
        };
        operations::insert(db, record.at, Some(record.at), erasure.claims(), Work::Erase(erasure))?;
    }
    Ok(())
}

impl Journal {
    pub fn transcripts_in_history(&self, agent: &AgentId, keys: &[&SessionKey]) -> Result<Vec<NamedInHistory>> {
        let sql = "SELECT id, key, session_id, coalesce(undo -> 'archives', '[]') FROM history
            WHERE agent = ? AND session_id IS NOT NULL AND key IN (SELECT value FROM json_each(?))";
        let read = |row: &Row| {
            let archives = serde_json::from_str(row.get_ref(3)?.as_str()?).unwrap_or_default();
            Ok(NamedInHistory { record: row.get(0)?, key: row.get(1)?, session_id: row.get(2)?, archives })
        };
        self.access(|db| db.all(sql, params![agent, serde_json::to_string(keys)?], read))
    }

    /// Else the spool would hand them to a running gateway while their sessions wait to be deleted.
    pub fn drop_notices_to_erase(&self, erasure: &Erasure) -> Result<()> {
        let sql = format!("{LISTS} DELETE FROM notices WHERE agent = ?1 AND key IN keys");
        self.access(|db| db.run(&sql, erasure.lists()?).map(drop))
    }

    pub fn count_rows_to_erase(&self, erasure: &Erasure) -> Result<usize> {
        let lists = erasure.lists()?;
        let count = |(table, condition): (&str, &str)| {
            let sql = format!("{LISTS} SELECT count(*) FROM {table} WHERE {condition}");
            self.access(|db| Ok(db.value::<u32>(&sql, lists.clone())?.unwrap_or(0) as usize))
        };
        OWN_ROWS.into_iter().map(count).sum()
    }

    /// The last step for conversations: takes their text out of what is kept for an undo, and adds `effects`. An entry
    /// and the rows of its key are as the last conversation of the transcript left them.
    pub fn finish_conversations(
        &self,
        erasure: &Erasure,
        without_text: fn(&[u8]) -> Result<Vec<u8>>,
        effects: &Effects,
        now: Timestamp,
    ) -> Result<()> {
        self.note_own_rewrite_due(now)?;
        let ended = erasure.conversations.iter().filter(|it| it.ends_transcript).map(|it| &it.session_id);
        let ended = serde_json::to_string(&Vec::from_iter(ended))?;
        let touched = serde_json::to_string(&Vec::from_iter(erasure.touched_transcripts()))?;
        let fields: String = TEXT_IN_ENTRY.iter().map(|field| format!(", '$.entry.{field}'")).collect();
        self.transact(|db| {
            let sql = format!(
                "UPDATE history SET undo = json_remove(undo{fields})
                 WHERE agent = ? AND session_id IN (SELECT value FROM json_each(?))
                    AND undo IS NOT NULL AND json_valid(undo)"
            );
            db.run(&sql, params![erasure.agent, ended])?;
            let sql =
                "SELECT rowid FROM kept_rows WHERE agent = ? AND (transcript_id IN (SELECT value FROM json_each(?))
                OR (transcript_id IS NULL AND session_id IN (SELECT value FROM json_each(?))))";
            for rowid in db.all::<i64, Vec<_>>(sql, params![erasure.agent, touched, ended], |row: &Row| row.get(0))? {
                let rows: Vec<u8> =
                    db.value("SELECT rows FROM kept_rows WHERE rowid = ?", [rowid])?.unwrap_or_default();
                match without_text(&rows) {
                    Ok(rows) => db.run("UPDATE kept_rows SET rows = ? WHERE rowid = ?", params![rows, rowid])?,
                    // No restore could read them either.
                    Err(_) => db.run("DELETE FROM kept_rows WHERE rowid = ?", [rowid])?,
                };
            }
            effects.write(db, &erasure.agent)
        })
    }

    /// The last step: removes the journal's own rows and the erasure itself, and adds `effects`, whose record names nobody.
    /// `in_use` are the keys under which a new session has begun. Its queued notices and correspondents stay.
    pub fn finish_erasure(
        &self,
        id: OperationId,
        erasure: &Erasure,
        in_use: &[SessionKey],
        effects: &Effects,
        now: Timestamp,
    ) -> Result<()> {
        let (lists, in_use) = (erasure.lists()?, HashSet::<&SessionKey>::from_iter(in_use));
        let unused = Vec::from_iter(erasure.keys.iter().filter(|key| !in_use.contains(key)));
        let lists_of_unused = (lists.0, serde_json::to_string(&unused)?, lists.2.clone());
        let keys: HashSet<&str> = erasure.keys.iter().map(SessionKey::as_str).collect();
        let (words, keys_as_words) = (erasure.words(), Words::from_iter(keys.iter().copied()));
        self.remove_most_rows(&lists)?;
        self.transact(|db| {
            self.note_own_rewrite_due(now)?;
            for former in former_keys(db, &erasure.agent, &erasure.keys)? {
                former.forget(db)?;
                self.note_rewrite_due(&former.agent, now)?;
            }
            for (table, condition) in OWN_ROWS {
                let of = if BULKY.iter().any(|(bulky, _)| *bulky == table) { &lists } else { &lists_of_unused };
                db.run(&format!("{LISTS} DELETE FROM {table} WHERE {condition}"), of.clone())?;
            }
            self.forget_wrong_times(&erasure.agent, &keys)?;
            redact(db, ["history", "id", "reason"], "deed IN ('set-aside', 'retry', 'dock')", &words)?;
            redact(db, ["history", "id", "reason"], "instr(reason, 'agent:')", &keys_as_words)?;
            redact(db, ["job_runs", "job", "summary"], "true", &words)?;
            operations::remove(db, &[id])?;
            if !erasure.is_by_rule {
                db.run(&format!("{LISTS} DELETE FROM operations WHERE {WAITING} IN keys"), lists.clone())?;
            }
            effects.write(db, &erasure.agent)
        })
    }

    /// Leaves one step's rows for the last transaction of an erasure, so that a large one holds nobody up.
    fn remove_most_rows(&self, lists: &Lists) -> Result<()> {
        for ((table, is_spare), (_, condition)) in BULKY.into_iter().zip(OWN_ROWS) {
            let select = format!("{LISTS} SELECT rowid, key FROM {table} WHERE {condition} AND {is_spare}");
            let rows: Vec<(i64, SessionKey)> =
                self.access(|db| db.all(&select, lists.clone(), |row: &Row| row.try_into()))?;
            // With the key, as a row's number can be given to another meanwhile.
            let delete = format!("DELETE FROM {table} WHERE rowid = ? AND key = ?");
            for step in rows.chunks(ROWS_IN_A_STEP).skip(1) {
                self.transact(|db| {
                    step.iter().try_for_each(|(row, key)| db.run(&delete, params![row, key]).map(drop))
                })?;
                crash::point("erase-amid-journal");
                std::thread::sleep(BETWEEN_STEPS);
            }
        }
        Ok(())
    }
}
