//! Gives each budget the spend that the meter has, with what the stores say of those who spent it.

use std::collections::BTreeSet;

use super::file;
use crate::apply::Env;
use crate::base::Result;
use crate::config::StorePaths;
use crate::jobs::Pass;
use crate::model::{AgentId, SessionKey, ids, key};
use crate::ops::Runner;
use crate::ops::meter::Meter;
use crate::policy::budgets::{Account, Periods, Tally};
use crate::policy::{Facts, Session};
use crate::store::Reader;

/// The gateway lets sub-agents nest five deep. This also ends a loop in damaged entries.
const LONGEST_LINEAGE: usize = 8;

#[derive(Default)]
pub struct Counted<'a> {
    /// One for each budget, in their order.
    pub tallies: Vec<Tally<'a>>,
    /// The agents whose store could not be read, so that the figures may be too low.
    pub unread: Vec<AgentId>,
}

impl<'a> Counted<'a> {
    pub fn read(runner: &Runner, pass: Pass<'a>) -> Result<Self> {
        let mut counted = Self::empty(pass.env);
        if !counted.tallies.is_empty() {
            let mut meter = runner.meter().lock();
            counted.refresh(pass, &mut meter)?;
            counted.fill(pass.env, &meter)?;
        }
        Ok(counted)
    }

    pub(super) fn empty(env: Env<'a>) -> Self {
        let (settings, now) = (&env.directory.settings, env.now());
        // Whoever goes on to read the pauses reports a file that cannot be read.
        let kept = Periods::parse(&file::content(&env.directory.paths).ok().flatten().unwrap_or_default());
        let tallies = settings.budgets.iter().map(|budget| Tally::new(budget, &kept, &settings.zone, now));
        Self { tallies: tallies.collect(), unread: Vec::new() }
    }

    /// A budget can span agents, so this ignores `--agent`.
    pub(super) fn refresh(&self, pass: Pass, meter: &mut Meter) -> Result<()> {
        let earliest = self.tallies.iter().map(|tally| tally.period.start).min();
        earliest.map_or(Ok(()), |since| meter.refresh(Pass { agent: None, ..pass }, since))
    }

    pub(super) fn fill(&mut self, env: Env, meter: &Meter) -> Result<()> {
        let mut entries = Entries { env, open: None };
        for since in self.tallies.iter().map(|tally| tally.period.start).collect::<BTreeSet<_>>() {
            for (agent, key, spend) in meter.spent_since(since) {
                let lineage = entries.lineage(meter, Account::of(agent, key));
                let tallies = self.tallies.iter_mut().filter(|tally| tally.period.start == since);
                tallies.for_each(|tally| tally.add(&lineage, spend));
            }
        }
        let agents = env.directory.each_store(None)?.map(|store| store.agent);
        self.unread = agents.filter(|agent| !meter.is_readable(agent)).collect();
        Ok(())
    }

    pub fn describe_unread(agent: &AgentId) -> String {
        format!("the budgets miss what agent {agent} spends, as its transcripts cannot be read")
    }
}

/// Looks sessions up by key, with one store open at a time.
struct Entries<'a> {
    env: Env<'a>,
    open: Option<(AgentId, Option<Source>)>,
}

enum Source {
    Database(Box<Reader>),
    /// In key order.
    Listed(Vec<Session>),
}

impl Source {
    /// `None` also for a store that cannot be read, which the meter reports.
    fn open(env: Env, store: &StorePaths) -> Option<Self> {
        let catalog = env.catalog(store);
        match catalog.index_counts() {
            true => catalog.sessions().ok().map(|listing| Self::Listed(listing.sessions)),
            false => catalog.database().ok().flatten().map(Box::new).map(Self::Database),
        }
    }
}

impl Entries<'_> {
    fn facts(&mut self, Account { agent_id, key }: &Account) -> Option<Facts> {
        let env = self.env;
        self.open.take_if(|(agent, _)| agent != agent_id);
        let open = || (agent_id.clone(), Source::open(env, &env.directory.layout.store(agent_id)));
        match self.open.get_or_insert_with(open).1.as_ref()? {
            Source::Database(reader) => Some(Facts::of(&reader.entry(key).ok()??)),
            Source::Listed(all) => Some(all[all.binary_search_by(|it| it.key.cmp(key)).ok()?].facts.clone()),
        }
    }

    /// The session, the one that spawned it, and so on. One that is deleted is known by its key alone.
    fn lineage(&mut self, meter: &Meter, spender: Account) -> Vec<(AgentId, Session)> {
        let (mut lineage, mut next) = (Vec::new(), Some(spender));
        while let Some(account) = next.filter(|_| lineage.len() < LONGEST_LINEAGE) {
            let facts = self.facts(&account).unwrap_or_default();
            let Account { agent_id, key } = account;
            let named = |spawner: &SessionKey| {
                let agent = key::split(spawner).map_or_else(|| agent_id.clone(), |(agent, _)| ids::agent_id(agent));
                Account::of(&agent, spawner)
            };
            // The entry may name a key that was moved since. The transcript that tells of the spawn has moved with it.
            next = match (facts.spawned_by.as_ref().map(named), meter.spawner(&key).cloned()) {
                (Some(in_entry), Some(in_transcript)) if self.facts(&in_entry).is_none() => Some(in_transcript),
                (in_entry, in_transcript) => in_entry.or(in_transcript),
            };
            lineage.push((agent_id, Session::new(key, facts)));
        }
        lineage
    }
}

/// Of every store, as far as it can be read.
pub(super) fn each_session(env: Env, mut visit: impl FnMut(&AgentId, &Session)) {
    for store in env.directory.each_store(None).into_iter().flatten() {
        match Source::open(env, &store) {
            Some(Source::Database(reader)) => drop(reader.each_session(|session| visit(&store.agent, &session))),
            Some(Source::Listed(all)) => all.iter().for_each(|session| visit(&store.agent, session)),
            None => {}
        }
    }
}
