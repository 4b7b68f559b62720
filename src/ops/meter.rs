//! The meter: what each session has spent lately, in memory. It is filled once, and from then on reads only new events.

use std::collections::{BTreeMap, HashMap};

use crate::apply::Env;
use crate::base::Result;
use crate::catalog::Progress;
use crate::config::StorePaths;
use crate::jobs::Pass;
use crate::journal::Work;
use crate::model::call::Counted;
use crate::model::spend::Spend;
use crate::model::time::{DAY, HOUR};
use crate::model::{AgentId, SessionKey, Timestamp};
use crate::policy::budgets::Account;
use crate::policy::dependents::spawned_in;
use crate::policy::spending::{Burn, Ledger, SPAN_OF_BURN, SPAN_OF_HABIT};
use crate::store::Stores;

#[derive(Default)]
pub(crate) struct Meter {
    /// How far back it reaches. `None` until it is filled.
    since: Option<Timestamp>,
    /// When it last dropped what nobody needs, and the earliest time that has been asked for since.
    asked: Option<(Timestamp, Timestamp)>,
    stores: BTreeMap<AgentId, Metered>,
    /// One for all stores, as a move copies calls to another agent's.
    counted: Counted,
    /// By sub-agent, which may be another agent's: the session that spawned it, and when that was read. A fork has a
    /// copy of the spawn, and is read after its original, so the first one counts.
    spawners: HashMap<SessionKey, (Account, Timestamp)>,
    /// The last record of the history that has been searched for moves.
    last_record: Option<i64>,
    version: u64,
}

#[derive(Default)]
struct Metered {
    progress: Progress,
    ledger: Ledger,
    is_readable: bool,
    /// The meter's, when this store last changed it.
    version: u64,
}

/// In UTC.
fn start_of_day(at: Timestamp) -> Timestamp {
    Timestamp::from_millis(at.millis() - at.millis().rem_euclid(DAY.millis()))
}

/// The meter always reaches back this far.
pub(crate) fn usual_reach(now: Timestamp) -> Timestamp {
    start_of_day(now - SPAN_OF_HABIT)
}

impl Meter {
    /// Takes in what is new. It reaches back to `since` or further, and is filled anew if it did not before.
    pub fn refresh(&mut self, pass: Pass, since: Timestamp) -> Result<()> {
        let (env, now) = (pass.env, pass.env.now());
        // Whoever comes first fills it for the budgets too, or their first look would read everything again.
        let settings = &env.directory.settings;
        let starts = settings.budgets.iter().map(|budget| budget.per.around(now, &settings.zone).start);
        let since = self.reach_back_to(start_of_day(starts.fold(since, Timestamp::min)).min(usual_reach(now)), now);
        let is_moving = self.follow_moves(env)?;
        for store in env.directory.each_store(pass.agent)? {
            self.read_store(env, &store, since, is_moving);
        }
        Ok(())
    }

    /// It moves whenever any figure does, or whether a store can be read.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// As [`Self::version`], for one agent.
    pub fn version_of(&self, agent: &AgentId) -> u64 {
        self.stores.get(agent).map_or(0, |store| store.version)
    }

    /// If not, what was read before stays, so the agent's figures are too low.
    pub fn is_readable(&self, agent: &AgentId) -> bool {
        self.stores.get(agent).is_none_or(|store| store.is_readable)
    }

    /// A cron job's runs are under the job's key, and a transcript with no known key is under the empty one.
    pub fn spent_since(&self, since: Timestamp) -> impl Iterator<Item = (&AgentId, &SessionKey, Spend)> {
        self.stores.iter().flat_map(move |(agent, store)| {
            store.ledger.spent_since(since).map(move |(key, spend)| (agent, key, spend))
        })
    }

    /// With the start of the day, in UTC, in which each part was spent.
    pub fn parts_since(&self, since: Timestamp) -> impl Iterator<Item = (&SessionKey, Timestamp, Spend)> {
        let parts = self.stores.values().flat_map(move |store| store.ledger.parts_since(since));
        parts.map(|(key, at, spend)| (key, start_of_day(at), spend))
    }

    pub fn spawner(&self, key: &SessionKey) -> Option<&Account> {
        self.spawners.get(key).map(|(spawner, _)| spawner)
    }

    pub fn burns(&self, agent: &AgentId, now: Timestamp) -> Vec<Burn> {
        self.stores.get(agent).map(|store| store.ledger.burns(now)).unwrap_or_default()
    }

    /// Returns how far it reaches.
    fn reach_back_to(&mut self, wanted: Timestamp, now: Timestamp) -> Timestamp {
        let (tidied_at, earliest) = self.asked.map_or((now, wanted), |(at, earliest)| (at, earliest.min(wanted)));
        self.asked = Some((tidied_at, earliest));
        if self.since.is_none_or(|since| wanted < since) {
            *self = Self { since: Some(wanted), asked: self.asked, version: self.version + 1, ..Self::default() };
        } else if (now - tidied_at).abs() >= HOUR {
            (self.since, self.asked) = (Some(earliest), Some((now, wanted)));
            self.counted.forget_before(earliest);
            self.spawners.retain(|_, (_, read_at)| *read_at >= earliest);
            for store in self.stores.values_mut() {
                store.progress.forget_before(earliest);
                store.ledger.forget_before(earliest, now);
            }
        }
        self.since.unwrap_or(wanted)
    }

    /// What a session has spent goes with it to its new key. Returns whether a move may have copied a transcript.
    fn follow_moves(&mut self, env: Env) -> Result<bool> {
        // In this order, so that a move which ends meanwhile is seen as one or the other.
        let is_open = env.journal.open_operations()?.iter().any(|operation| matches!(operation.work, Work::Move(_)));
        let last_record = env.journal.last_record()?;
        let moves = env.journal.moves_between(self.last_record.unwrap_or(last_record), last_record)?;
        self.last_record = Some(last_record);
        for moved in &moves {
            let ((agent, key), (to_agent, to_key)) = (&moved.from, &moved.to);
            let (old, new) = (Account::of(agent, key), Account::of(to_agent, to_key));
            self.spawners.values_mut().filter(|(it, _)| *it == old).for_each(|(it, _)| it.clone_from(&new));
            if let Some(account) = self.stores.get_mut(agent).and_then(|store| store.ledger.take(key)) {
                self.version += 1;
                let store = self.stores.entry(to_agent.clone()).or_default();
                store.ledger.put(to_key, account);
                store.version = self.version;
            }
        }
        Ok(is_open || !moves.is_empty())
    }

    fn read_store(&mut self, env: Env, store: &StorePaths, since: Timestamp, is_moving: bool) {
        let metered = self.stores.entry(store.agent.clone()).or_default();
        if metered.progress.is_up_to_date(env.catalog(store)) {
            return;
        }
        // The jobs' own connections stay open while any job runs. These close at once.
        let stores = Stores::default();
        let (catalog, now, no_key) = (Env { stores: &stores, ..env }.catalog(store), env.now(), SessionKey::default());
        let read = catalog.read_new_events(&mut metered.progress, since, |transcript, json, call, is_new| {
            let key = transcript.key.as_ref().unwrap_or(&no_key);
            let Some(mut call) = call else {
                if let Some(child) = spawned_in(json).filter(|_| !key.is_empty()) {
                    self.spawners.entry(child).or_insert_with(|| (Account::of(&store.agent, key), now));
                }
                return metered.ledger.add_event(key, json);
            };
            call.is_inherited |= is_new && is_moving;
            if call.at >= since && self.counted.is_new(&call, transcript.owner()) {
                metered.ledger.add_call(key, &call, json, now);
            }
        });
        if let Ok(count @ 1..) = read {
            tracing::debug!(agent = store.agent.as_str(), count, "the meter read events");
        }
        // The jobs report what is wrong with a store.
        if std::mem::replace(&mut metered.is_readable, read.is_ok()) != read.is_ok() || matches!(read, Ok(1..)) {
            self.version += 1;
            metered.version = self.version;
        }
    }
}

/// For a command that looks once. On most days it reads only the last, as no habit is needed to see that all is well.
pub(crate) fn read_burns(env: Env, store: &StorePaths) -> Vec<Burn> {
    let ledger_since = |since| {
        let mut meter = Meter::default();
        meter.read_store(env, store, since, false);
        meter.stores.remove(&store.agent).unwrap_or_default().ledger
    };
    let now = env.now();
    if ledger_since(now - SPAN_OF_BURN).may_have_burns(now) {
        ledger_since(now - SPAN_OF_HABIT).burns(now)
    } else {
        Vec::new()
    }
}
