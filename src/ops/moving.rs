//! `move`: gives a session and its conversations another key.

use serde::Serialize;

use super::{Located, Runner, locate, no_such_session};
use crate::apply::Env;
use crate::apply::moving::{Moving, released_entry};
use crate::base::{Error, Result};
use crate::catalog::{Location, StoredTranscript};
use crate::config::StorePaths;
use crate::jobs::Pass;
use crate::model::{AgentId, SessionKey, ids, key};
use crate::policy::Session;
use crate::policy::moving::{End, Move, People};
use crate::policy::privacy::Correspondent;

pub struct Request {
    /// Both with or without `agent:<id>:`. Without, the new key is in the old one's agent.
    pub from: String,
    pub to: String,
    /// Even if they hold different people's conversations.
    pub join: bool,
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Moved {
    pub from: SessionKey,
    pub key: SessionKey,
    pub agent_id: AgentId,
    /// The session goes on under the new key. Otherwise its conversations are that key's history.
    pub resumed: bool,
    pub transcripts: usize,
    pub dry_run: bool,
}

/// All that a key holds.
struct KeyContents {
    store: StorePaths,
    key: SessionKey,
    session: Option<Session>,
    transcripts: Vec<StoredTranscript>,
    correspondents: Vec<Correspondent>,
}

impl KeyContents {
    fn read(env: Env, Located { store, key }: Located) -> Result<Self> {
        let catalog = env.catalog(&store);
        let session = catalog.session(&key)?;
        let transcripts = catalog.transcripts()?.of(&catalog.snapshot()?, &key)?;
        let correspondents = catalog.database()?.map_or(Ok(Vec::new()), |reader| reader.correspondents(&key))?;
        Ok(Self { store, key, session, transcripts, correspondents })
    }

    fn end(&self, env: Env) -> End<'_> {
        let session = self.session.as_ref();
        End {
            key: &self.key,
            session,
            has_conversations: session.is_some() || !self.transcripts.is_empty(),
            people: People::of(&env.directory.settings.routing, &self.key, session, &self.correspondents),
        }
    }
}

pub fn move_session(runner: &Runner, request: &Request) -> Result<Moved> {
    runner.run("move", request.dry_run, &[], |pass| {
        let env = pass.env;
        let old = KeyContents::read(env, locate(pass, &request.from)?)?;
        let new = KeyContents::read(env, locate_new(pass, &request.to, &old)?)?;
        let moving = Moving {
            source: &old.store,
            from: &old.key,
            session: old.session.as_ref(),
            transcripts: &old.transcripts,
            target: &new.store,
            to: &new.key,
        };
        let holds_nothing = !old.end(env).has_conversations;
        if holds_nothing {
            require_interrupted(env, &moving)?;
        }
        let proposed = Move {
            from: old.end(env),
            to: new.end(env),
            changes_agent: old.store.agent != new.store.agent,
            // With nothing left under the old key, an interrupted move has joined them already.
            may_join: request.join || holds_nothing,
            shares_transcript: shares_transcript(env, &old)?,
            is_cold: old.transcripts.iter().any(|transcript| transcript.location == Location::ColdStorage),
            has_board_or_members: env
                .read(&old.store)?
                .map_or(Ok(false), |store| store.has_board_or_members(&old.key))?,
        };
        if let Err(why) = proposed.check(env.capabilities(), env.now()) {
            let reason = format!("{} was not moved: {}", old.key, why.describe());
            return Err(if why.is_passing() { Error::try_later(reason) } else { Error::failed(reason) });
        }
        Ok(Moved {
            resumed: env.move_session(&moving)?,
            transcripts: old.transcripts.len(),
            from: old.key,
            key: new.key,
            agent_id: new.store.agent,
            dry_run: request.dry_run,
        })
    })
}

/// A key that holds nothing can be moved only to finish a move, and only to the key that has its transcripts already.
fn require_interrupted(env: Env, moving: &Moving) -> Result<()> {
    let Some(entry) = released_entry(env, moving)? else { return Err(no_such_session(moving.from).into_usage()) };
    if let (Some(store), Some(session_id)) = (env.read(moving.source)?, entry.session_id())
        && let Some(window) = store.window(&session_id)?
        && window.key != *moving.from
        && window.key != *moving.to
    {
        let (from, to) = (moving.from, window.key);
        return Err(Error::usage(format!("a move of {from} was interrupted; move it to {to} first, to finish that")));
    }
    Ok(())
}

fn locate_new(pass: Pass, typed: &str, old: &KeyContents) -> Result<Located> {
    if ids::non_blank(typed).is_none() || ids::is_placeholder(typed.trim()) || typed.contains(char::is_control) {
        return Err(Error::usage("the new key is blank, or has a blank part; give one such as telegram:direct:42"));
    }
    let routing = &pass.env.directory.settings.routing;
    let new = locate(Pass { agent: Some(&old.store.agent), ..pass }, typed)?;
    if new.key == old.key && new.store.agent == old.store.agent {
        Err(Error::usage(format!("{} is its key already; give another", new.key)))
    } else if key::is_main(&new.key) && new.key != routing.stored_key(&new.store.agent, "main") {
        Err(Error::usage(format!("{} is not the main session's key under session.scope; write main", new.key)))
    } else {
        Ok(new)
    }
}

/// Whether another key's session is in one of this key's transcripts, or this key's in another's.
fn shares_transcript(env: Env, contents: &KeyContents) -> Result<bool> {
    let Some(store) = env.read(&contents.store)? else { return Ok(false) };
    for transcript in &contents.transcripts {
        let is_anothers = store.window(&transcript.session_id)?.is_some_and(|window| window.key != contents.key);
        if is_anothers || store.other_holder(&transcript.session_id, &contents.key)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
