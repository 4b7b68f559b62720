//! Counts sessions by kind, without opening a store that has not changed.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use crate::apply::Env;
use crate::base::Result;
use crate::config::StorePaths;
use crate::policy::key::Kind;
use crate::store::Stamp;

/// A store that keeps changing is left alone for this many times as long as counting it took:
/// 2% of a core at most, however often the metrics are scraped.
const REST_FACTOR: u32 = 50;

/// By kind, and whether archived.
pub type Counts = BTreeMap<(Kind, bool), usize>;

#[derive(Default)]
pub struct Census {
    by_agent: HashMap<String, Counted>,
}

struct Counted {
    /// The files, and whether a legacy index counted.
    seen: Option<(Stamp, bool)>,
    rests_until: Instant,
    counts: Counts,
}

impl Census {
    /// The totals, and how many stores could not be read.
    pub fn take(&mut self, env: Env, stores: &[StorePaths]) -> (Counts, usize) {
        let mut earlier = std::mem::take(&mut self.by_agent);
        let (mut totals, mut unreadable) = (Counts::new(), 0);
        for store in stores {
            let seen = Stamp::of(store).map(|stamp| (stamp, env.catalog(store).index_counts()));
            let holds = |known: &Counted| (seen.is_some() && known.seen == seen) || Instant::now() < known.rests_until;
            // The jobs report what is wrong with a store.
            let Ok(counted) = earlier.remove(&store.agent).filter(holds).map_or_else(|| count(env, store, seen), Ok)
            else {
                unreadable += 1;
                continue;
            };
            counted.counts.iter().for_each(|(class, number)| *totals.entry(*class).or_default() += number);
            self.by_agent.insert(store.agent.clone(), counted);
        }
        (totals, unreadable)
    }
}

fn count(env: Env, store: &StorePaths, seen: Option<(Stamp, bool)>) -> Result<Counted> {
    let (started, mut counts) = (Instant::now(), Counts::new());
    // One at a time: the allocator would keep a whole listing's memory for this thread.
    env.catalog(store).each_session(|session| {
        *counts.entry((session.kind(), session.facts.is_archived())).or_default() += 1;
    })?;
    env.stores.close_all();
    Ok(Counted { seen, rests_until: started + started.elapsed() * REST_FACTOR, counts })
}
