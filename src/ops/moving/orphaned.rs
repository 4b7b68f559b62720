//! `move --orphaned`: makes each move that `health` is certain of.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde::Serialize;

use super::{Listings, Mover, Wish, locate_new};
use crate::apply::Env;

use crate::base::error::messages_of;
use crate::base::{Error, ErrorKind, Result};
use crate::config::StorePaths;
use crate::jobs::Pass;
use crate::journal::Outcome;
use crate::model::{AgentId, SessionId, SessionKey, Timestamp};
use crate::ops::health::{Check, Examined, examine};
use crate::ops::{Located, Runner};

pub struct OrphansRequest<'a> {
    pub dry_run: bool,
    /// The dry run that the operator has agreed to. No move is made that it did not list.
    pub agreed: Option<&'a MovedOrphans>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MovedOrphans {
    pub dry_run: bool,
    /// The one that was used last comes first.
    pub sessions: Vec<MovedOrphan>,
    /// How many other orphans there are, whose new key is not certain.
    pub uncertain: usize,
    /// Why some agents' sessions were not examined.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MovedOrphan {
    /// The old key's.
    pub agent_id: AgentId,
    pub from: SessionKey,
    pub key: SessionKey,
    pub done: bool,
    /// The session goes on under the new key. Otherwise its conversations are that key's history.
    pub resumed: bool,
    /// Why it is not done.
    pub reason: Option<String>,
    /// The same command may succeed later.
    #[serde(skip)]
    may_pass: bool,
}

impl MovedOrphans {
    pub fn outcome(&self) -> Outcome {
        Outcome::of_each(self.sessions.iter().map(|it| (it.done, it.may_pass)), !self.errors.is_empty())
    }
}

struct Orphan<'a> {
    store: &'a StorePaths,
    key: SessionKey,
    session_id: SessionId,
    used_at: Timestamp,
    successor: Option<SessionKey>,
}

/// `progress` is told how many have been tried, and of how many.
pub fn move_orphans(
    runner: &Runner,
    request: &OrphansRequest,
    progress: &dyn Fn(usize, usize),
) -> Result<MovedOrphans> {
    runner.run("move", request.dry_run, &[], |pass| {
        let stores = pass.env.directory.stores(pass.agent)?;
        let (mut orphans, mut errors) = (Vec::new(), Vec::new());
        for store in &stores {
            match orphans_in(pass.env, store) {
                Ok(found) => orphans.extend(found),
                Err(error) if stores.len() == 1 => return Err(error),
                Err(error) => errors.push(error),
            }
        }
        // Of several with the same new key, the first goes on there.
        orphans.sort_by_key(|orphan| Reverse(orphan.used_at));
        let mut moves: Vec<_> = orphans.iter().filter_map(|it| Some((it, it.successor.as_ref()?))).collect();
        let uncertain = orphans.len() - moves.len();
        if let Some(agreed) = request.agreed {
            let listed: HashSet<_> = agreed.sessions.iter().map(|it| (&it.agent_id, &it.from, &it.key)).collect();
            moves.retain(|(orphan, to)| listed.contains(&(&orphan.store.agent, &orphan.key, *to)));
        }
        let (mut mover, mut sessions) = (Mover::new(pass.env, Listings::default()), Vec::new());
        for (orphan, to) in &moves {
            progress(sessions.len(), moves.len());
            let result = move_orphan(pass, &mut mover, orphan, to);
            sessions.push(MovedOrphan {
                agent_id: orphan.store.agent.clone(),
                from: orphan.key.clone(),
                key: (*to).clone(),
                done: result.is_ok(),
                resumed: result == Ok(true),
                may_pass: result.as_ref().is_err_and(|error| error.kind == ErrorKind::TryLater),
                reason: result.err().as_ref().map(Error::to_string),
            });
        }
        Ok(MovedOrphans { dry_run: request.dry_run, sessions, uncertain, errors: messages_of(&errors) })
    })
}

fn orphans_in<'a>(env: Env, store: &'a StorePaths) -> Result<Vec<Orphan<'a>>> {
    let Examined { sessions, findings, .. } = examine(env, store, None, Some(&[]), |_| false)?;
    let orphans = findings.into_iter().filter(|finding| finding.check == Check::Orphaned).filter_map(|finding| {
        let session = &sessions[sessions.binary_search_by(|session| session.key.cmp(&finding.key)).ok()?];
        let (session_id, used_at) = (session.facts.session_id.clone(), session.used_at());
        Some(Orphan { store, key: finding.key, session_id, used_at, successor: finding.successor })
    });
    Ok(orphans.collect())
}

/// True if the session goes on under the new key.
fn move_orphan(pass: Pass, mover: &mut Mover, orphan: &Orphan, to: &SessionKey) -> Result<bool> {
    let old = Located { store: orphan.store.clone(), key: orphan.key.clone() };
    let new = locate_new(pass, to, &old)?;
    Ok(mover.make(old, new, Wish::Orphan(&orphan.session_id))?.resumed)
}
