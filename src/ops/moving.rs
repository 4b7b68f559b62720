//! `move`: gives a session and its conversations another key.

mod contents;
mod orphaned;

use std::collections::HashMap;

use serde::Serialize;

use super::{Located, Runner, locate, no_such_session};
use crate::apply::moving::{self, Progress, Side, finished_after_interruption, progress};
use crate::apply::{self, Env};
use crate::base::{Error, Result};
use crate::catalog::Location;
use crate::jobs::Pass;
use crate::journal::{Claim, MovePlan, Work};
use crate::model::shell::for_shell;
use crate::model::{AgentId, SessionId, SessionKey, ids, key};
use crate::policy::moving::{Move, NoMove};
use contents::{KeyContents, Listings};
pub use orphaned::{MovedOrphan, MovedOrphans, OrphansRequest, move_orphans};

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
    /// An earlier run began this move, and so `transcripts` counts none.
    pub was_interrupted: bool,
    pub dry_run: bool,
}

pub fn move_session(runner: &Runner, request: &Request) -> Result<Moved> {
    runner.run("move", request.dry_run, &[], |pass| {
        let old = locate(pass, &request.from)?;
        let new = locate_new(pass, &request.to, &old)?;
        let listings = Listings::of_keys(vec![old.key.clone(), new.key.clone()]);
        Mover::new(pass.env, listings).make(old, new, Wish::Typed { may_join: request.join })
    })
}

/// Who wants a move.
#[derive(Clone, Copy)]
enum Wish<'a> {
    Typed {
        may_join: bool,
    },
    /// `health` found the session with this id orphaned.
    Orphan(&'a SessionId),
}

/// Makes the moves of one command, one after the other.
struct Mover<'a> {
    env: Env<'a>,
    listings: Listings,
    /// In a dry run: by new key, the first that would have been moved there.
    previewed: HashMap<Claim, KeyContents>,
}

impl<'a> Mover<'a> {
    fn new(env: Env<'a>, listings: Listings) -> Self {
        Self { env, listings, previewed: HashMap::new() }
    }

    fn make(&mut self, old: Located, new: Located, wish: Wish) -> Result<Moved> {
        let (env, dry_run) = (self.env, self.env.dry_run.is_some());
        let operations = env.operations()?;
        let keys = [&old, &new].map(|located| (located.store.agent.clone(), located.key.clone()));
        operations.finish_those_on(&keys)?;
        if !dry_run {
            // Or the rows of a large deletion would go along, and stay for good.
            apply::resume_purges(env)?;
        }
        let interrupted = interrupted_move(env, &keys)?;
        let old = KeyContents::read(env, old, &interrupted, &mut self.listings)?;
        let mut new = KeyContents::read(env, new, &interrupted, &mut self.listings)?;
        if let Some(earlier) = self.previewed.get(&keys[1]) {
            new.receive(earlier);
        }
        if let Wish::Orphan(found) = wish
            && old.side.session.as_ref().is_none_or(|session| session.facts.session_id != *found)
        {
            return Err(Error::try_later(format!("{} changed just now, and was not moved; run this again", keys[0].1)));
        }
        let moved = |resumed: bool, was_interrupted: bool| Moved {
            from: old.side.key.clone(),
            key: new.side.key.clone(),
            agent_id: new.side.store.agent.clone(),
            resumed,
            transcripts: old.side.transcripts.len(),
            was_interrupted,
            dry_run,
        };
        if old.end().has_conversations {
            require_no_waiting_erasure(env, &keys)?;
            require_allowed(env, &old, &new, wish)?;
        } else if moving::released_entry(env, &old.side, &new.side)?.is_none() {
            return finished_earlier(env, &keys, &interrupted, &new.side).map(|resumed| moved(resumed, true));
        }
        let stale = interrupted.as_ref().filter(|open| open.is_taken_back).map(|open| &open.plan);
        let plan = moving::plan(env, &old.side, &new.side, stale)?;
        if !dry_run {
            self.listings.note_move(&plan);
            return Ok(moved(moving::carry_out(env, &operations, plan, old.side.session.as_ref())?, false));
        }
        let is_taken = new.side.session.is_some() || interrupted.as_ref().is_some_and(|it| it.resumes_at(&keys[1]));
        let moved = moved(plan.cargo.entry.is_some() && !is_taken, false);
        self.previewed.entry(plan.to).or_insert(old);
        Ok(moved)
    }
}

/// A move of the old key that is open. Only a dry run meets one, and goes by what the real run would make of it.
struct Interrupted {
    plan: MovePlan,
    is_taken_back: bool,
}

impl Interrupted {
    /// Unless another session is there by now.
    fn resumes_at(&self, key: &Claim) -> bool {
        !self.is_taken_back && self.plan.to == *key && self.plan.cargo.entry.is_some()
    }
}

fn interrupted_move(env: Env, keys: &[Claim; 2]) -> Result<Option<Interrupted>> {
    let mut found = None;
    for operation in env.journal.open_operations()? {
        let Some((_, key)) = operation.claims.iter().find(|claim| keys.contains(claim)) else { continue };
        match operation.work {
            Work::Move(plan) if plan.from == keys[0] => {
                found = Some(Interrupted { is_taken_back: progress(env, &plan)? == Progress::NotLeft, plan });
            }
            _ => {
                return Err(Error::try_later(format!(
                    "{key} is being moved or erased, and a real run would finish that first. A dry run cannot tell what \
                     is left then; run `sessionwarden --run-once`, and this again"
                )));
            }
        }
    }
    Ok(found)
}

/// A key that holds nothing can be moved only to finish its move. True if the session goes on under the new key.
fn finished_earlier(env: Env, [from, to]: &[Claim; 2], interrupted: &Option<Interrupted>, new: &Side) -> Result<bool> {
    let gone_to = match interrupted {
        Some(open) if open.plan.to == *to => {
            let is_free = new.session.as_ref().is_none_or(|it| open.plan.cargo.has_session(&it.facts.session_id));
            return Ok(open.resumes_at(to) && is_free);
        }
        Some(open) => Some(open.plan.to.clone()),
        None => match finished_after_interruption(env, from, to)? {
            Some(resumed) => return Ok(resumed),
            None => env.journal.history(Some(&from.0), Some(&from.1), Some(1))?.pop().and_then(|it| it.record.moved_to),
        },
    };
    let was_moved = |(_, key): Claim| Error::failed(format!("there is no session {}; it was moved to {key}", from.1));
    Err(gone_to.map_or_else(|| no_such_session(&from.1), was_moved).into_usage())
}

/// The erasure would miss what has left its key, or take what has come there.
fn require_no_waiting_erasure(env: Env, keys: &[Claim; 2]) -> Result<()> {
    let waiting = env.journal.waiting_operations()?;
    match waiting.iter().flat_map(|operation| &operation.claims).find(|claim| keys.contains(claim)) {
        None => Ok(()),
        Some((_, key)) => Err(Error::try_later(format!(
            "{} was not moved: a rule has deleted {key}, and is going to erase it. \
             `sessionwarden restore {}` calls that off, and `sessionwarden status` says when it is due",
            keys[0].1,
            for_shell(key)
        ))),
    }
}

fn require_allowed(env: Env, old: &KeyContents, new: &KeyContents, wish: Wish) -> Result<()> {
    let Side { store, key, transcripts, .. } = &old.side;
    let proposed = Move {
        from: old.end(),
        to: new.end(),
        changes_agent: store.agent != new.side.store.agent,
        may_join: matches!(wish, Wish::Typed { may_join: true }),
        shares_transcript: shares_transcript(env, &old.side)?,
        is_cold: transcripts.iter().any(|transcript| transcript.location == Location::ColdStorage),
        has_board_or_members: env.read(store)?.map_or(Ok(false), |store| store.has_board_or_members(key))?,
    };
    proposed.check(env.capabilities(), env.now()).map_err(|why| {
        let mut reason = format!("{key} was not moved: {}", why.describe());
        if let (NoMove::JoinsPeople { .. }, Wish::Orphan(_)) = (&why, wish) {
            reason += &format!(
                ". For this one, that is `sessionwarden move {} {} --join`",
                for_shell(key),
                for_shell(&new.side.key)
            );
        }
        if why.is_passing() { Error::try_later(reason) } else { Error::failed(reason) }
    })
}

fn locate_new(pass: Pass, typed: &str, old: &Located) -> Result<Located> {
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
fn shares_transcript(env: Env, side: &Side) -> Result<bool> {
    let Some(store) = env.read(&side.store)? else { return Ok(false) };
    for transcript in &side.transcripts {
        let is_anothers = store.window(&transcript.session_id)?.is_some_and(|window| window.key != side.key);
        if is_anothers || store.other_holder(&transcript.session_id, &side.key)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
