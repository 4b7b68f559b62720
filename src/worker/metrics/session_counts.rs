//! Counts sessions by kind, and the findings of `health`, without opening a store that has not changed.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use parking_lot::Mutex;

use crate::apply::Env;
use crate::base::Result;
use crate::base::clock::REST_FACTOR;
use crate::catalog::EndingCache;
use crate::config::StorePaths;
use crate::gateway::Fingerprint;
use crate::model::key::Kind;
use crate::model::{AgentId, Span, Timestamp};
use crate::ops::health::{self, Check, CheckCounts};
use crate::ops::meter::Meter;
use crate::policy::spending::Burn;
use crate::store::Stamp;

/// The clock alone makes a session stuck, so even a store that has not changed is examined again after this.
const FINDINGS_LAST: Span = Span::minutes(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub kind: Kind,
    pub is_archived: bool,
}

#[derive(Default)]
pub struct SessionCounts {
    pub by_class: BTreeMap<Class, usize>,
    pub findings: CheckCounts,
    pub unreadable_stores: usize,
}

#[derive(Default)]
pub struct SessionCounter {
    by_agent: HashMap<AgentId, Counted>,
    endings: EndingCache,
}

/// While this stays the same, so do a store's counts.
#[derive(PartialEq)]
struct Version {
    files: Stamp,
    index_counts: bool,
    settings: Fingerprint,
    metered: u64,
}

struct Counted {
    version: Option<Version>,
    rests_until: Instant,
    at: Timestamp,
    findings: Vec<Check>,
    by_class: BTreeMap<Class, usize>,
}

impl Counted {
    fn still_serves(&self, version: Option<&Version>, now: Timestamp) -> bool {
        let is_unchanged = version.is_some() && self.version.as_ref() == version;
        (is_unchanged && (now - self.at).abs() < FINDINGS_LAST) || Instant::now() < self.rests_until
    }
}

impl SessionCounter {
    pub fn count(&mut self, env: Env, stores: &[StorePaths], meter: &Mutex<Meter>) -> SessionCounts {
        let mut earlier = std::mem::take(&mut self.by_agent);
        let mut totals = SessionCounts::default();
        for store in stores {
            let index_counts = env.catalog(store).index_counts();
            let metered = meter.lock().version_of(&store.agent);
            let version = Stamp::of(store).map(|files| Version {
                files,
                index_counts,
                settings: env.directory.fingerprint,
                metered,
            });
            let counted = match earlier.remove(&store.agent) {
                Some(known) if known.still_serves(version.as_ref(), env.now()) => Ok(known),
                _ => {
                    let burns = meter.lock().burns(&store.agent, env.now());
                    count_store(env, store, version, &self.endings, &burns)
                }
            };
            // The jobs report what is wrong with a store.
            let Ok(counted) = counted else {
                totals.unreadable_stores += 1;
                continue;
            };
            for (class, number) in &counted.by_class {
                *totals.by_class.entry(*class).or_default() += number;
            }
            totals.findings.add(counted.findings.iter().copied());
            self.by_agent.insert(store.agent.clone(), counted);
        }
        totals
    }
}

fn count_store(
    env: Env,
    store: &StorePaths,
    version: Option<Version>,
    endings: &EndingCache,
    burns: &[Burn],
) -> Result<Counted> {
    let (started, mut by_class) = (Instant::now(), BTreeMap::new());
    let examined = health::examine(env, store, Some(endings), Some(burns), |session| {
        *by_class.entry(Class { kind: session.kind(), is_archived: session.facts.is_archived() }).or_default() += 1;
        false
    })?;
    let findings = examined.findings.iter().map(|finding| finding.check).collect();
    env.stores.close_all();
    Ok(Counted { version, rests_until: started + started.elapsed() * REST_FACTOR, at: env.now(), findings, by_class })
}
