//! The conversations that `erase` is given by their ids.

use std::collections::btree_map::{BTreeMap, Entry};

use super::described::ConversationName;
use super::{Erase, elsewhere};
use crate::apply::Env;
use crate::apply::erase::conversations::{self, name};
use crate::apply::erase::copies::Copies;
use crate::base::text::count;
use crate::base::{Context, Error, Result};
use crate::catalog::{StoredTranscript, Transcripts};
use crate::config::StorePaths;
use crate::jobs::Pass;
use crate::journal::{ConversationToErase, Erasure};
use crate::model::erased::TEXT_IN_ENTRY;
use crate::model::{AgentId, ConversationId, SessionId, key};
use crate::ops::{Located, locate};

/// Returns an erasure for each agent that has one of them, and the arguments that are keys. A key comes before an id.
pub(super) fn plan(pass: Pass, arguments: &[String], unfinished: &[Erasure]) -> Result<(Vec<Erasure>, Vec<String>)> {
    let (env, mut keys) = (pass.env, Vec::new());
    let mut named: BTreeMap<AgentId, Vec<ConversationToErase>> = BTreeMap::new();
    let mut listed = BTreeMap::new();
    for typed in arguments {
        let id = typed.trim();
        let has_key = |located: Located| Ok(transcripts_of(env, &located.store, &mut listed)?.has_key(&located.key));
        if key::split(id).is_some() || locate(pass, typed).map_or(Ok::<_, Error>(false), has_key)? {
            keys.push(typed.clone());
            continue;
        }
        let (session_id, only) = ConversationId::read(id);
        let mut holders = Vec::new();
        for store in env.directory.stores(pass.agent)? {
            let transcripts = with_id(env, &store, transcripts_of(env, &store, &mut listed)?, &session_id)?;
            holders.extend((!transcripts.is_empty()).then_some((store, transcripts)));
        }
        let is_open =
            unfinished.iter().flat_map(|erasure| &erasure.conversations).any(|it| it.id == id || it.session_id == id);
        match (holders.pop(), holders.pop()) {
            (Some((one, _)), Some((other, _))) => {
                let agents = format!("{} and {}", other.agent, one.agent);
                return Err(Error::usage(format!("nothing was erased: the agents {agents} have {id}; give --agent")));
            }
            (Some((store, transcripts)), None) => {
                let found = read(env, &store, transcripts, only.as_deref())?;
                if found.is_empty() && !is_open {
                    return Err(Error::usage(format!(
                        "there is no text of {id}, so nothing was erased; `sessionwarden transcript {session_id}` shows what there is"
                    )));
                }
                let all = named.entry(store.agent.clone()).or_default();
                all.retain(|earlier| found.iter().all(|it| it.id != earlier.id));
                all.extend(found);
            }
            (None, _) if is_open => {}
            (None, _) => keys.push(typed.clone()),
        }
    }
    let mut erasures = Vec::new();
    for (agent, named) in named.into_iter().filter(|(_, named)| !named.is_empty()) {
        let (store, reason) = (env.directory.layout.store(&agent), super::plan::ASKED_FOR.to_owned());
        let planned = conversations::plan(env, &store, named, reason, false);
        let allowed = planned.and_then(|mut plan| plan.refused.pop().map_or(Ok(plan.erasure), |(_, why)| Err(why)));
        erasures.push(allowed.context(|| "nothing was erased")?);
    }
    Ok((erasures, keys))
}

fn transcripts_of<'a>(
    env: Env,
    store: &StorePaths,
    listed: &'a mut BTreeMap<AgentId, Transcripts>,
) -> Result<&'a Transcripts> {
    Ok(match listed.entry(store.agent.clone()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(place) => place.insert(env.catalog(store).transcripts()?),
    })
}

fn with_id(env: Env, store: &StorePaths, all: &Transcripts, session_id: &SessionId) -> Result<Vec<StoredTranscript>> {
    let window = env.catalog(store).database()?.map(|reader| reader.window(session_id)).transpose()?.flatten();
    let mut found: Vec<_> = all.outside_database().filter(|it| it.session_id == *session_id).cloned().collect();
    if let Some(window) = window.filter(|window| store.holds(&window.key)) {
        found.retain(|it| it.key.as_ref() != Some(&window.key));
        found.extend(all.of(&env.catalog(store).snapshot()?, &window.key)?);
        found.retain(|it| it.session_id == *session_id);
    }
    Ok(found)
}

/// Those that `transcript` shows for the id, and that have text.
fn read(
    env: Env,
    store: &StorePaths,
    transcripts: Vec<StoredTranscript>,
    only: Option<&str>,
) -> Result<Vec<ConversationToErase>> {
    let mut found = Vec::new();
    let mut problems = env.catalog(store).each_conversation(transcripts, |mut conversation| {
        if only.is_none_or(|id| conversation.id == id) {
            found.push(name(&mut conversation)?);
        }
        Ok(())
    })?;
    found.retain(|conversation| !conversation.marks.is_empty());
    match problems.pop() {
        Some(problem) if found.is_empty() => Err(problem).context(|| "nothing was erased"),
        _ => Ok(found),
    }
}

impl Erase {
    pub(super) fn describe_conversations(&mut self, env: Env, erasure: &Erasure) -> Result<()> {
        let (agent, store) = (&erasure.agent, &env.directory.layout.store(&erasure.agent));
        self.conversations.extend(erasure.conversations.iter().map(|it| ConversationName {
            agent_id: agent.clone(),
            key: it.key.clone(),
            id: it.id.clone(),
            is_reset: it.reset.is_some(),
        }));
        let (copies, keys) = (Copies::find(env, store, erasure)?, erasure.conversation_keys());
        let session_ids = erasure.conversations.iter().map(|it| it.session_id.clone()).collect();
        let of_keys = Erasure { agent: agent.clone(), keys, session_ids, ..Erasure::default() };
        if let Some(reader) = env.catalog(store).database()?.filter(|_| !of_keys.keys.is_empty()) {
            let conversations = count(erasure.conversations.len(), "conversation");
            let what = format!("the text of {conversations}: rows, archives, search index, free pages and WAL");
            self.add_place(&store.database, what);
            self.add_place(&env.directory.paths.journal(), "what its undo has of the text".into());
            for child in reader.offspring(&of_keys.keys)? {
                self.add_left(agent, child.into(), "it was spawned or forked from that session, and may have its text");
            }
            for key in &of_keys.keys {
                let entry = reader.entry(key).ok().flatten().unwrap_or_default();
                let fields: Vec<_> = TEXT_IN_ENTRY.into_iter().filter(|field| entry.raw(field).is_some()).collect();
                let is_reset =
                    erasure.conversations.iter().any(|it| it.reset.is_some() && it.key.as_ref() == Some(key));
                let stays = |field: &&str| !is_reset || ["autoLabel", "activitySummary"].contains(field);
                let fields: Vec<_> = fields.into_iter().filter(stays).collect();
                if !fields.is_empty() {
                    let what =
                        format!("{} in the entry of {key}, which the gateway makes from its text", fields.join(", "));
                    self.add_remainder(store.database.clone(), &what, None);
                }
            }
            if reader.has_memory_index()? {
                let what = "the gateway's memory index, which can hold parts of transcripts";
                self.add_remainder(store.database.clone(), what, elsewhere::forget_command(&of_keys));
            }
        }
        let files = copies.files(env, store)?;
        files.iter().for_each(|path| self.add_place(path, "the text of the conversation".into()));
        copies.whole_files(erasure).for_each(|path| self.add_place(path, "the whole file".into()));
        self.add_spool_files(conversations::set_aside(env, erasure)?);
        for problem in &copies.unreadable {
            let what = format!("what cannot be read, and may hold the text: {problem}");
            self.add_remainder(store.artifacts.clone(), &what, None);
        }
        self.add_backups(env, store, &files.into_iter().collect())?;
        self.add_gateways_places(env, store, &of_keys);
        let first_new = self.remains.len();
        self.add_other_programs(env, store, &of_keys)?;
        // Some of those files are of conversations that stay.
        self.remains[first_new..].iter_mut().for_each(|remainder| remainder.command = None);
        Ok(())
    }
}
