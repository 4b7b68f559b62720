//! `health`: the sessions that have gone bad, each with its evidence and the command that mends it.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use strum::VariantArray;

use super::Runner;
use super::meter::read_burns;
use crate::apply::Env;
use crate::base::{Context, Error, Result};
use crate::catalog::EndingCache;
use crate::config::StorePaths;
use crate::jobs::rule_reset;
use crate::journal::Outcome;
use crate::model::SessionKey;
use crate::policy::Session;
pub use crate::policy::ending::Outage;
use crate::policy::ending::{Ending, outages};
use crate::policy::health::Examination;
pub use crate::policy::health::{Check, Finding};
use crate::policy::spending::{Burn, SPAN_OF_BURN};
use crate::store::Reader;

#[derive(Default, Serialize)]
pub struct Health {
    /// By check, then by agent and key.
    pub findings: Vec<Finding>,
    /// By agent and model.
    pub outages: Vec<Outage>,
    /// Why some agents' sessions were not examined.
    #[serde(skip)]
    pub problems: Vec<Error>,
}

impl Health {
    /// An outage leaves nothing to mend in a session, so alone it does not change this.
    pub fn outcome(&self) -> Outcome {
        if self.findings.is_empty() && self.problems.is_empty() { Outcome::Done } else { Outcome::Partial }
    }
}

/// How many findings each check has, 0 included.
#[derive(Clone, Debug, Serialize)]
pub struct CheckCounts(pub BTreeMap<Check, usize>);

impl Default for CheckCounts {
    fn default() -> Self {
        Self(Check::VARIANTS.iter().map(|check| (*check, 0)).collect())
    }
}

impl CheckCounts {
    pub fn add(&mut self, checks: impl IntoIterator<Item = Check>) {
        checks.into_iter().for_each(|check| *self.0.entry(check).or_default() += 1);
    }

    /// Such as "2 failing, 1 stuck". `None` if all is well.
    pub fn summary(&self) -> Option<String> {
        let found = self.0.iter().filter(|(_, count)| **count > 0);
        let parts: Vec<_> = found.map(|(check, count)| format!("{count} {check}")).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}

pub fn health(runner: &Runner) -> Result<Health> {
    runner.read("health", |pass| {
        let (env, stores) = (pass.env, pass.env.directory.stores(pass.agent)?);
        let mut health = Health::default();
        for store in &stores {
            let listing = env.catalog(store).sessions();
            match listing.and_then(|listing| examine(env, store, &listing.sessions, None)) {
                Ok(found) => {
                    health.findings.extend(found.findings);
                    health.outages.extend(found.outages);
                    health.problems.extend(env.catalog(store).check(Reader::check_listing).err());
                }
                Err(error) if stores.len() == 1 => return Err(error),
                Err(error) => health.problems.push(error),
            }
        }
        health.findings.sort_by_key(|finding| finding.check);
        Ok(health)
    })
}

/// `sessions` are all of the store's. `known` is what the daemon keeps; without it, all is read afresh.
pub(crate) fn examine(
    env: Env,
    store: &StorePaths,
    sessions: &[Session],
    known: Option<(&EndingCache, Vec<Burn>)>,
) -> Result<Health> {
    let (cache, burns) = known.unzip();
    let endings = env.catalog(store).endings(sessions, cache)?;
    let has_moved_lately = |ending: &Ending| ending.last_event_at >= Some(env.now() - SPAN_OF_BURN);
    let burns = burns.or_else(|| endings.iter().any(has_moved_lately).then(|| read_burns(env, store)));
    let findings = findings(env, store, sessions, &endings, &burns.unwrap_or_default())?;
    Ok(Health { findings, outages: outages(&store.agent, &endings, env.now()), problems: Vec::new() })
}

fn find<'a>(sessions: &'a [Session], key: &SessionKey) -> Option<&'a Session> {
    sessions.binary_search_by(|session| session.key.cmp(key)).ok().map(|position| &sessions[position])
}

/// A cron job's burn is the finding of the job's own session, or else of its last run's.
fn by_session<'a>(burns: &'a [Burn], sessions: &[Session]) -> HashMap<&'a SessionKey, &'a Burn> {
    let exists = |key| find(sessions, key).is_some();
    burns.iter().map(|burn| (burn.run.as_ref().filter(|_| !exists(&burn.key)).unwrap_or(&burn.key), burn)).collect()
}

/// `sessions` are in key order, and `endings` theirs.
pub(super) fn findings(
    env: Env,
    store: &StorePaths,
    sessions: &[Session],
    endings: &[Ending],
    burns: &[Burn],
) -> Result<Vec<Finding>> {
    let (catalog, now) = (env.catalog(store), env.now());
    let waiting = match catalog.database()? {
        Some(reader) => reader.oldest_pending_inputs().at(&store.database)?,
        None => HashMap::new(),
    };
    let burns = by_session(burns, sessions);
    let routing_changed_at = super::routing_changes::changed_at(env)?;
    // If they cannot be read, the key alone tells, and `move` checks again.
    let correspondents = |session: &Session| {
        let reader = catalog.database().ok().flatten();
        reader.and_then(|reader| reader.correspondents(&session.key).ok()).unwrap_or_default()
    };
    rule_reset::with_rules(env, store, |rules| {
        let examine = |(session, ending): (&Session, _)| {
            let burn = burns.get(&session.key).copied();
            Examination {
                agent: &store.agent,
                session,
                ending,
                burn,
                run: burn.and_then(|burn| find(sessions, burn.run.as_ref()?)),
                relapse: rules.relapse(session, ending),
                input_waits_since: waiting.get(&session.key).copied(),
                correspondents: &|| correspondents(session),
                routing_changed_at,
                settings: &env.directory.settings,
                capabilities: env.capabilities(),
                now,
            }
            .findings()
        };
        sessions.iter().zip(endings).flat_map(examine).collect()
    })
}
