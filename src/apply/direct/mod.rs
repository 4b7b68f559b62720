//! Changes written straight to the store, while no gateway runs.

mod deliver;
mod import;
mod purge;
mod reclaim;
mod reset;
mod restore;
mod retire;
mod undelete;

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use import::Importing;

use super::{Env, Outcome, recovery, witness};
use crate::base::{Context, Error, Result, crash};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::journal::Effects;
use crate::policy::{Entry, RuleSet, Session};
use crate::store::{Reader, Schema, Store, Writer};

/// How long a batch holds the write lock. The gateway's own writes give up after 5 s.
const BATCH_TIME: Duration = Duration::from_millis(150);

pub struct Direct<'a> {
    env: Env<'a>,
    store: Rc<Store>,
}

impl<'a> Direct<'a> {
    /// Where no gateway has run, a missing store is created as a starter.
    pub fn open(env: Env<'a>, paths: &StorePaths) -> Result<Self> {
        if crate::legacy::has_index(paths) {
            let index = paths.index.display();
            return Err(Error::try_later(format!("{index} has to be imported first; run `sessionwarden import`")));
        }
        let existing = env.stores.for_writing(paths)?;
        match existing.as_ref().map(|store| store.read().map(|reader| reader.schema)).transpose()? {
            None | Some(Schema::Bare) if env.site.gateway.has_run => Err(Error::try_later(format!(
                "agent {} has no store yet, and only the gateway may create it; start the gateway",
                paths.agent
            ))),
            None | Some(Schema::Bare) => Self::create(env, paths),
            Some(_) => Self::ready(env, existing),
        }
    }

    /// Makes a starter if there are no session tables, wherever that is. Only an import may call this beside a gateway.
    pub fn create(env: Env<'a>, paths: &StorePaths) -> Result<Self> {
        let gateway = &env.site.gateway;
        // A file-backed gateway's successor is taken to be the newest release.
        let adopter =
            gateway.release.map(|release| release.rules()).filter(|rules| *rules != RuleSet::V7).unwrap_or(RuleSet::V9);
        Self::ready(env, Some(env.stores.create(paths, adopter, env.now(), &|| gateway.locks.require_free())?))
    }

    fn ready(env: Env<'a>, store: Option<Rc<Store>>) -> Result<Self> {
        let store = store.ok_or_else(|| Error::failed("the store has vanished"))?;
        if !env.journal.open_intents(&store.paths.agent)?.is_empty() {
            return Err(Error::try_later("an interrupted batch has to be settled first")).at(&store.paths.database);
        }
        recovery::publish_archives(env, &store.paths, &HashSet::new())?;
        Ok(Self { env, store })
    }

    pub fn paths(&self) -> &StorePaths {
        &self.store.paths
    }

    /// Takes the write lock, then makes sure that no gateway has started and that the schema is one we know.
    fn begin(&self) -> Result<Writer> {
        let writer = self.store.write()?;
        self.env.site.gateway.locks.require_free()?;
        match writer.schema {
            Schema::Starter | Schema::V19 | Schema::V23 => Ok(writer),
            other => Err(Error::try_later(format!(
                "{} is not written directly; start the gateway, or upgrade sessionwarden",
                other.describe()
            ))),
        }
        .at(&self.paths().database)
    }

    /// One transaction. The order makes a crash anywhere harmless: the intent is durable before the store
    /// commits, archives are in place before it is settled, and it is settled before the caller goes on.
    pub fn batch<T>(&self, work: impl FnOnce(&Writer, &mut Effects) -> Result<T>) -> Result<T> {
        let (paths, journal) = (self.paths(), self.env.journal);
        let mut effects = Effects::default();
        let writer = self.begin()?;
        let result = work(&writer, &mut effects).at(&paths.database)?;
        if effects.is_empty() {
            writer.commit()?;
            recovery::publish_archives(self.env, paths, &HashSet::new())?;
            return Ok(result);
        }
        reset::finish_resets(&writer, &mut effects).at(&paths.database)?;
        witness::collect(&writer, &mut effects).at(&paths.database)?;
        writer.sync_staged()?;
        let intent = journal.intend(&paths.agent, effects)?;
        crash::point("after-intent");
        // A failed commit may still have reached the disk, so its intent stays open for recovery to judge.
        writer.commit()?;
        crash::point("after-store-commit");
        recovery::finish_files(self.env, paths, &intent.effects)?;
        crash::point("after-archives");
        journal.settle(&intent, true)?;
        crash::point("after-settle");
        Ok(result)
    }

    /// Applies rows until the batch has lasted long enough, a message is waiting, or `apply` returns `None`.
    fn first_rows<R>(&self, rows: &[R], mut apply: impl FnMut(&R) -> Result<Option<Outcome>>) -> Result<Vec<Outcome>> {
        let (started, control) = (Instant::now(), self.env.control);
        let mut outcomes = Vec::new();
        for row in rows {
            let Some(outcome) = apply(row)? else { break };
            outcomes.push(outcome);
            if started.elapsed() > BATCH_TIME || control.is_woken(JobName::SpoolIngest) || control.is_stopping() {
                break;
            }
        }
        Ok(outcomes)
    }

    /// Repeats `step`, each time in its own transaction, until it returns true. False if time ran out first.
    fn in_steps(&self, mut step: impl FnMut(&Writer) -> Result<bool>) -> Result<bool> {
        while !self.env.must_stop() {
            let started = Instant::now();
            let writer = self.begin()?;
            let finished = step(&writer).at(&self.paths().database)?;
            writer.commit()?;
            crash::point("after-step");
            if finished {
                return Ok(true);
            }
            self.env.control.rest_after(started.elapsed());
            if self.env.control.is_woken(JobName::SpoolIngest) {
                break;
            }
        }
        Ok(false)
    }
}

/// The entry, if everything that the plan went by still holds.
fn unmoved(store: &Reader, planned: &Session) -> Result<Option<Entry>> {
    let same = |now: &Session| {
        now.facts == planned.facts && now.pending_input == planned.pending_input && now.cold == planned.cold
    };
    Ok(store.session(&planned.key)?.filter(|(now, _)| same(now)).map(|(_, entry)| entry))
}
