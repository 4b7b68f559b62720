//! What `erase` prints: where something is removed, and what is left.

use std::collections::{BTreeSet, HashSet};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::CronJob;
use super::elsewhere::forget_command;
use crate::apply::erase::{self, Reach, find, spooled};
use crate::apply::{Env, import};
use crate::base::Result;
use crate::base::text::count;
use crate::catalog::FileKind;
use crate::config::StorePaths;
use crate::journal::{Erasure, Outcome};
use crate::model::{AgentId, ConversationId, SessionId, SessionKey};
use crate::spool::SpoolFindings;
use crate::store::Class;
use crate::store::removal::RowsLeft;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Erase {
    pub dry_run: bool,
    pub sessions: Vec<SessionName>,
    /// Those that were named by their ids. Their keys live on.
    pub conversations: Vec<ConversationName>,
    /// Where something is removed.
    pub places: Vec<Place>,
    /// Sessions that may hold their text, and are erased only if named.
    pub left: Vec<Left>,
    /// Transcripts that no session claims, and that may be anyone's.
    pub unjudged: Vec<SessionId>,
    /// The gateway's jobs that would write to them again.
    pub cron_jobs: Vec<CronJob>,
    /// What is not ours to change.
    pub remains: Vec<Remainder>,
    /// What no later run removes by itself.
    pub left_in_database: Vec<LeftInDatabase>,
    /// Why it is not finished. In a dry run, what a real one would have to wait for.
    pub unfinished: Vec<String>,
    /// Messages that reached a session after its erasure began, and before it could be deleted.
    pub later_messages_kept: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionName {
    pub agent_id: AgentId,
    pub key: SessionKey,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConversationName {
    pub agent_id: AgentId,
    /// `None` if no session claims its transcript.
    pub key: Option<SessionKey>,
    pub id: ConversationId,
    /// It is the current one, so its session is reset.
    pub is_reset: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    pub path: PathBuf,
    pub what: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Left {
    pub agent_id: AgentId,
    /// For a transcript that no session claims, its id.
    pub key: String,
    pub reason: &'static str,
}

#[derive(Debug, Serialize)]
pub struct LeftInDatabase {
    pub path: PathBuf,
    pub reason: String,
    /// The rows that name the sessions. A dry run cannot tell which of them the gateway's delete will leave.
    pub tables: Vec<RowsLeft>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Remainder {
    pub path: PathBuf,
    pub what: String,
    /// What removes it or helps to, where there is such a command.
    pub command: Option<String>,
    /// Another program's own ids of the conversations.
    pub ids: Vec<String>,
}

impl Erase {
    pub fn outcome(&self) -> Outcome {
        let is_whole = self.unfinished.is_empty() && self.left_in_database.is_empty();
        if self.dry_run || is_whole { Outcome::Done } else { Outcome::Partial }
    }

    pub(super) fn add_rows_left(&mut self, env: Env, erasure: &Erasure) -> Result<()> {
        let store = env.directory.layout.store(&erasure.agent);
        let reach = erase::reach(env, &store, erasure);
        let Some(reader) = env.catalog(&store).database()? else { return Ok(()) };
        let (reason, tables) = if let Ok(Reach::GatewaysDelete(refusal)) = reach {
            let reason = format!(
                "what the gateway's delete leaves, with reply addresses, and text in free pages and the search index: {refusal}"
            );
            (reason, reader.rows_naming(erasure, |class| class != Class::Memory)?)
        } else {
            let tables = reader.rows_naming(erasure, |class| class == Class::Unknown)?;
            if tables.is_empty() {
                return Ok(());
            }
            ("sessionwarden does not know these tables; remove the rows yourself, or upgrade it".to_owned(), tables)
        };
        self.left_in_database.push(LeftInDatabase { path: store.database.clone(), reason, tables });
        Ok(())
    }

    pub(super) fn describe(&mut self, env: Env, store: &StorePaths, erasure: &Erasure) -> Result<()> {
        let agent = &store.agent;
        self.sessions.extend(erasure.keys.iter().map(|key| SessionName { agent_id: agent.clone(), key: key.clone() }));
        let is_left_to_gateway = matches!(erase::reach(env, store, erasure), Ok(Reach::GatewaysDelete(_)));
        if let Some(reader) = env.catalog(store).database()? {
            let transcripts = count(erasure.session_ids.len(), "transcript");
            let unknown: Vec<_> = reader.shape.classes().filter(|(_, class)| *class == Class::Unknown).collect();
            let what = if is_left_to_gateway {
                format!("what the gateway's own delete removes of {transcripts}")
            } else {
                let extent = if unknown.is_empty() { "it has" } else { "its known tables have" };
                format!("all that {extent} of {transcripts}: rows, archives, search index, free pages and WAL")
            };
            self.add_place(&store.database, what);
            for (table, _) in unknown {
                let what = format!("the table {table}, which sessionwarden does not know");
                self.add_remainder(store.database.clone(), &what, None);
            }
            let erased: HashSet<&SessionKey> = erasure.keys.iter().collect();
            for child in reader.offspring(&erasure.keys)?.into_iter().filter(|child| !erased.contains(child)) {
                self.add_left(agent, child.into(), "it was spawned or forked from an erased session, and names it");
            }
            for holder in find::other_holders(&reader, erasure)? {
                let reason = "it shares a transcript with an erased session, and keeps that";
                self.add_left(agent, holder.into(), reason);
            }
            if reader.has_standing_intents(&erasure.session_ids)? {
                let what = "standing intents that were set in these sessions; the agent can list and cancel them";
                self.add_remainder(store.database.clone(), what, None);
            }
            if reader.has_memory_index()? {
                let what = "the gateway's memory index, which can hold parts of transcripts";
                self.add_remainder(store.database.clone(), what, forget_command(erasure));
            }
        }
        let files = find::files(env, store, erasure)?;
        files.iter().for_each(|path| self.add_place(path, "the whole file".into()));
        for originals in find::originals(env, store, erasure)?.iter().filter(|originals| originals.has_entries()) {
            self.add_place(&originals.index, "their entries, among an import's originals".into());
        }
        if import::has_leftovers(store) {
            self.add_place(&import::work_folder(store), "the copies that a killed import has left".into());
        }
        self.add_spool_files(spooled::find(env, erasure)?);
        self.add_place(&env.directory.paths.journal(), "their history, undo and queued notices".into());

        self.add_backups(env, store, &files)?;
        self.add_gateways_places(env, store, erasure);
        self.add_other_programs(env, store, erasure)
    }

    pub(super) fn add_spool_files(&mut self, found: SpoolFindings) {
        for file in &found.marked {
            self.add_place(&file.path, count(file.message_count(), "spooled message"));
        }
        for path in found.out_of_reach {
            self.add_remainder(path, "a spool file that may hold their messages; look into it yourself", None);
        }
    }

    /// `erased` are the files from which the text goes.
    pub(super) fn add_backups(&mut self, env: Env, store: &StorePaths, erased: &BTreeSet<PathBuf>) -> Result<()> {
        for file in env.catalog(store).files()? {
            if file.kind == FileKind::Backups && !erased.contains(&file.path) {
                let what = "a copy that the gateway made; delete it once you no longer need it";
                self.add_remainder(file.path, what, None);
            }
        }
        Ok(())
    }

    pub(super) fn add_left(&mut self, agent: &AgentId, key: String, reason: &'static str) {
        self.left.push(Left { agent_id: agent.clone(), key, reason });
    }

    pub(super) fn add_place(&mut self, path: &Path, what: String) {
        self.places.push(Place { path: path.to_owned(), what });
    }

    pub(super) fn add_remainder(&mut self, path: PathBuf, what: &str, command: Option<String>) {
        self.remains.push(Remainder { path, what: what.to_owned(), command, ids: Vec::new() });
    }

    /// Call this last. The first reason that is given for a key stands.
    pub(super) fn drop_repeats(&mut self) {
        keep_first(&mut self.left, |left| (left.agent_id.clone(), left.key.clone()));
        keep_first(&mut self.places, Place::clone);
        keep_first(&mut self.remains, Remainder::clone);
    }
}

fn keep_first<T, K: Hash + Eq>(list: &mut Vec<T>, identity: impl Fn(&T) -> K) {
    let mut seen = HashSet::new();
    list.retain(|item| seen.insert(identity(item)));
}
