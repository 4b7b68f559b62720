//! `erase`: removes sessions, or all of one person's, for good.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use super::{Runner, locate};
use crate::apply::erase::{self, Reach, find};
use crate::apply::{Env, Need, Report, reclaim};
use crate::base::text::{count, quoted};
use crate::base::{Error, ErrorKind, Result, crash};
use crate::catalog::{FileKind, Location};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::jobs::Pass;
use crate::journal::{Erasure, Outcome};
use crate::model::{AgentId, SessionKey, key};
use crate::policy::erase::{NoErasure, check};
use crate::policy::person::Person;
use crate::store::Class;
pub use crate::store::removal::RowsLeft;

#[derive(Default)]
pub struct Request {
    /// With or without `agent:<id>:`.
    pub keys: Vec<String>,
    /// `CHANNEL:ID`.
    pub person: Option<String>,
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Erase {
    pub dry_run: bool,
    pub sessions: Vec<SessionName>,
    /// Where something is removed.
    pub places: Vec<Place>,
    /// Sessions that may hold their text, and are erased only if named.
    pub left: Vec<Left>,
    /// What is not ours to change.
    pub remains: Vec<Remainder>,
    /// What no later run removes by itself.
    pub left_in_database: Vec<LeftInDatabase>,
    /// Why it is not finished. In a dry run, what a real one would have to wait for.
    pub unfinished: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionName {
    pub agent_id: AgentId,
    pub key: SessionKey,
}

#[derive(Debug, PartialEq, Serialize)]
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

#[derive(Debug, PartialEq, Serialize)]
pub struct Remainder {
    pub path: PathBuf,
    pub what: String,
    /// The gateway's, where it has one.
    pub command: Option<String>,
}

pub fn erase(runner: &Runner, request: &Request) -> Result<Erase> {
    runner.run("erase", request.dry_run, &[JobName::Reclaim], |pass| {
        let (env, mut result) = (pass.env, Erase { dry_run: request.dry_run, ..Erase::default() });
        let unfinished = env.journal.unfinished_erasures()?;
        let erasures = plan(pass, request, &unfinished, &mut result)?;
        for erasure in &erasures {
            let store = env.directory.layout.store(&erasure.agent);
            match require_allowed(env, &store, erasure) {
                Err(error) if request.dry_run && error.kind == ErrorKind::TryLater => {
                    result.unfinished.push(error.to_string());
                }
                checked => checked?,
            }
            result.describe(env, &store, erasure)?;
        }
        if !request.dry_run {
            let agents = erasures.iter().chain(&unfinished).map(|erasure| &erasure.agent).collect();
            result.carry_out(env, &erasures, agents)?;
        }
        erasures.iter().try_for_each(|erasure| result.add_rows_left(env, erasure))?;
        Ok(result)
    })
}

/// One erasure for each agent that has something. A name is unknown unless it is found, or is being erased already.
fn plan(pass: Pass, request: &Request, unfinished: &[Erasure], result: &mut Erase) -> Result<Vec<Erasure>> {
    let mut erasures = IndexMap::new();
    let reason = "the operator asked for it";
    let blank = |agent: &AgentId| Erasure { agent: agent.clone(), reason: reason.into(), ..Erasure::default() };
    for typed in &request.keys {
        let located = locate(pass, typed)?;
        let mut alone = Erasure { keys: vec![located.key.clone()], ..blank(&located.store.agent) };
        find::add_traces(pass.env, &located.store, &mut alone)?;
        if is_empty(pass.env, &alone)? && !unfinished.iter().any(|erasure| erasure.keys.contains(&located.key)) {
            return Err(Error::usage(format!(
                "there is nothing of {}, so nothing was erased; `sessionwarden sessions --all-agents` lists the keys",
                located.key
            )));
        }
        erasures.entry(alone.agent.clone()).or_insert_with(|| blank(&alone.agent)).keys.push(located.key);
    }
    if let Some(typed) = &request.person {
        let person = Person::parse(typed, &pass.env.directory.settings.routing).map_err(Error::usage)?;
        let mut is_known = unfinished.iter().any(|erasure| erasure.senders == senders(&person));
        for agent in pass.env.directory.layout.agents()? {
            if pass.agent.is_none_or(|only| *only == agent) {
                let erasure = erasures.entry(agent.clone()).or_insert_with(|| blank(&agent));
                is_known |= add_person(pass.env, &person, erasure, result)?;
            }
        }
        if !is_known {
            return Err(Error::usage(format!("nothing was erased: {}", person.describe_unknown())));
        }
    }
    let mut planned = Vec::new();
    for mut erasure in erasures.into_values() {
        erasure.keys.sort();
        erasure.keys.dedup();
        find::add_traces(pass.env, &pass.env.directory.layout.store(&erasure.agent), &mut erasure)?;
        // A move or a deletion can leave no more of a person than their address.
        let has_address = match pass.env.read(&pass.env.directory.layout.store(&erasure.agent))? {
            Some(store) => store.has_unused_address(&erasure.peers)?,
            None => false,
        };
        let is_needed = !erasure.keys.is_empty() || !erasure.session_ids.is_empty() || has_address;
        // The spool is all agents', so one erasure is enough for it.
        if is_needed || (planned.is_empty() && !is_empty(pass.env, &erasure)?) {
            planned.push(erasure);
        }
    }
    Ok(planned)
}

fn is_empty(env: Env, erasure: &Erasure) -> Result<bool> {
    // A session that shares its only transcript has no id to erase.
    if let Some(store) = env.read(&env.directory.layout.store(&erasure.agent))? {
        for key in &erasure.keys {
            if store.current_transcript(key)?.is_some() {
                return Ok(false);
            }
        }
    }
    Ok(erasure.session_ids.is_empty()
        && env.journal.count_rows_to_erase(erasure)? == 0
        && find::spooled(env, erasure)?.marked.is_empty())
}

fn senders(person: &Person) -> Vec<(String, String)> {
    let parts = |id: &String| id.split_once(':').map_or((String::new(), id.clone()), |(on, id)| (on.into(), id.into()));
    person.ids().iter().map(parts).collect()
}

/// False if the agent has nothing of theirs.
fn add_person(env: Env, person: &Person, erasure: &mut Erasure, result: &mut Erase) -> Result<bool> {
    let store = env.directory.layout.store(&erasure.agent);
    let found = env.catalog(&store).whereabouts(person)?;
    erasure.senders = senders(person);
    erasure.peers.extend(erasure.senders.iter().map(|(_, id)| id.clone()));
    let is_known = !found.is_empty() || !find::spooled(env, erasure)?.marked.is_empty();
    let shared = found.shared.into_iter().filter(|key| !erasure.keys.contains(key)).map(String::from);
    for key in shared.chain(found.shared_without_key.into_iter().map(|transcript| transcript.session_id.into())) {
        result.left.push(Left { agent_id: store.agent.clone(), key, reason: "others have written there too" });
    }
    result.unfinished.extend(found.problems.iter().map(|problem| format!("they may have written here too: {problem}")));
    erasure.keys.extend(found.own);
    for transcript in found.own_without_key {
        match transcript.location {
            Location::File(path) => erasure.files.push(path),
            Location::Archive(archive) => erasure.files.push(archive.path(&store)?),
            _ => {}
        }
        erasure.session_ids.push(transcript.session_id);
    }
    Ok(is_known)
}

/// What is refused for good is said before what has to wait.
fn require_allowed(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<()> {
    let sessions = env.catalog(store).sessions()?.sessions;
    let mut waits = erase::reach(env, store, erasure).map(drop);
    let is_never_written = env.permit(store, Need::Change).is_err_and(|refusal| refusal.is_lasting());
    for key in &erasure.keys {
        let session = sessions.iter().find(|session| session.key == *key);
        let mut checked = check(&store.agent, key, session, &env.directory.settings, env.capabilities(), env.now());
        if is_never_written && !env.capabilities().file_backed && session.is_some() && key::is_main(key) {
            checked = Err(NoErasure::MainOutOfReach);
        }
        if let Err(why) = checked {
            let message = format!("nothing was erased: {}", why.describe(key));
            if !why.is_passing() {
                return Err(Error::failed(message));
            }
            waits = waits.and(Err(Error::try_later(message)));
        }
    }
    waits
}

fn forget_command(erasure: &Erasure) -> Option<String> {
    let sessions = erasure.session_ids.iter().map(|id| format!(" --session {}", quoted(Path::new(id.as_str()))));
    let command = format!("openclaw memory forget --agent {}{}", erasure.agent, sessions.collect::<String>());
    (!erasure.session_ids.is_empty()).then_some(command)
}

impl Erase {
    pub fn outcome(&self) -> Outcome {
        let is_whole = self.unfinished.is_empty() && self.left_in_database.is_empty();
        if self.dry_run || is_whole { Outcome::Done } else { Outcome::Partial }
    }

    fn add_rows_left(&mut self, env: Env, erasure: &Erasure) -> Result<()> {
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

    fn carry_out(&mut self, env: Env, erasures: &[Erasure], agents: BTreeSet<&AgentId>) -> Result<()> {
        // All are noted before any begins, so that a kill leaves no agent out.
        erasures.iter().try_for_each(|erasure| env.journal.begin_erasure(erasure, env.now()))?;
        crash::point("erase-begun");
        let mut report = Report::default();
        for agent in agents {
            let store = env.directory.layout.store(agent);
            erase::finish_erasures(env, &store, &mut report).unwrap_or_else(|error| report.error(&error));
        }
        // Also the store that a session was moved from, and one that an interrupted run has left.
        for store in env.directory.stores(None)? {
            reclaim::rewrite_if_due(env, &store, &mut report).unwrap_or_else(|error| report.error(&error));
        }
        env.journal.rewrite_if_due().unwrap_or_else(|error| report.error(&error));
        self.unfinished.extend(report.problems.into_iter().chain(report.waiting));
        Ok(())
    }

    fn describe(&mut self, env: Env, store: &StorePaths, erasure: &Erasure) -> Result<()> {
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
            for key in &erasure.keys {
                for child in reader.offspring(key)?.into_iter().filter(|child| !erasure.keys.contains(child)) {
                    let reason = "it was spawned or forked from an erased session, and names it";
                    self.left.push(Left { agent_id: agent.clone(), key: child.into(), reason });
                }
            }
            for holder in find::other_holders(&reader, erasure)? {
                let reason = "it shares a transcript with an erased session, and keeps that";
                self.left.push(Left { agent_id: agent.clone(), key: holder.into(), reason });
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
        let spooled = find::spooled(env, erasure)?;
        spooled.marked.iter().for_each(|file| self.add_place(&file.path, count(file.messages, "spooled message")));
        self.add_place(&env.directory.paths.journal(), "their history, undo and queued notices".into());

        for path in spooled.out_of_reach {
            self.add_remainder(path, "a spool file that could not be read or changed; look into it yourself", None);
        }
        for file in env
            .catalog(store)
            .files()?
            .into_iter()
            .filter(|file| file.kind == FileKind::Backups && !files.contains(&file.path))
        {
            self.add_remainder(file.path, "a copy that the gateway made; delete it once you no longer need it", None);
        }
        self.add_gateways_places(env, store, erasure);
        Ok(())
    }

    fn add_gateways_places(&mut self, env: Env, store: &StorePaths, erasure: &Erasure) {
        let (paths, workspace) = (&env.directory.paths, env.directory.layout.workspace(&store.agent));
        let notes =
            "memory notes, and their index in the agent's store; the command finds those whose origin is tracked";
        for (path, what, command) in [
            (workspace.join("memory"), notes, forget_command(erasure)),
            (workspace.join("MEMORY.md"), notes, forget_command(erasure)),
            (paths.state.join("state"), "the gateway's shared database: ids, and a channel's cache of messages", None),
            (paths.state.join("media"), "attachments", None),
            (
                paths.state.join("logs"),
                "the gateway's logs; also those in its temporary folder, and the worker's",
                None,
            ),
        ] {
            if path.exists() {
                self.add_remainder(path, what, command);
            }
        }
    }

    fn add_place(&mut self, path: &Path, what: String) {
        let place = Place { path: path.to_owned(), what };
        if !self.places.contains(&place) {
            self.places.push(place);
        }
    }

    fn add_remainder(&mut self, path: PathBuf, what: &str, command: Option<String>) {
        let remainder = Remainder { path, what: what.to_owned(), command };
        if !self.remains.contains(&remainder) {
            self.remains.push(remainder);
        }
    }
}
