//! `health`: the sessions that have gone bad, each with its evidence and the command that mends it.

use std::collections::{BTreeMap, HashMap, HashSet};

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
            match examine(env, store, None, None, |_| false) {
                Ok(found) => {
                    health.findings.extend(found.findings);
                    health.outages.extend(outages(&store.agent, &found.endings, env.now()));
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

/// One store's findings, and what they rest on.
pub(crate) struct Examined {
    /// In key order: those with a finding or a failed turn, and those that each model answered last.
    pub sessions: Vec<Session>,
    pub endings: Vec<Ending>,
    pub findings: Vec<Finding>,
}

/// `cache` and `burns` are what the daemon keeps; without them, all is read afresh. `also` sees each session once, in no
/// order, and says whether [`Examined::sessions`] is to have it in any case.
pub(crate) fn examine(
    env: Env,
    store: &StorePaths,
    cache: Option<&EndingCache>,
    burns: Option<&[Burn]>,
    mut also: impl FnMut(&Session) -> bool,
) -> Result<Examined> {
    let (lately, mut has_moved_lately) = (env.now() - SPAN_OF_BURN, false);
    let examined = examine_with(env, store, cache, burns.unwrap_or_default(), |session, ending| {
        has_moved_lately |= ending.last_event_at >= Some(lately);
        also(session)
    })?;
    let unseen_burns = if burns.is_none() && has_moved_lately { read_burns(env, store) } else { Vec::new() };
    if unseen_burns.is_empty() {
        return Ok(examined);
    }
    let kept: HashSet<_> = examined.sessions.into_iter().map(|session| session.key).collect();
    examine_with(env, store, cache, &unseen_burns, |session, _| kept.contains(&session.key))
}

fn find<'a>(sessions: &'a [Session], key: &SessionKey) -> Option<&'a Session> {
    sessions.binary_search_by(|session| session.key.cmp(key)).ok().map(|position| &sessions[position])
}

/// A cron job's burn is the finding of the job's own session, or else of its last run's.
fn by_session<'a>(burns: &'a [Burn], sessions: &[Session]) -> HashMap<&'a SessionKey, &'a Burn> {
    let exists = |key| find(sessions, key).is_some();
    burns.iter().map(|burn| (burn.run.as_ref().filter(|_| !exists(&burn.key)).unwrap_or(&burn.key), burn)).collect()
}

fn examine_with(
    env: Env,
    store: &StorePaths,
    cache: Option<&EndingCache>,
    burns: &[Burn],
    mut also: impl FnMut(&Session, &Ending) -> bool,
) -> Result<Examined> {
    let (catalog, now) = (env.catalog(store), env.now());
    let waiting = match catalog.database()? {
        Some(reader) => reader.oldest_pending_inputs().at(&store.database)?,
        None => HashMap::new(),
    };
    let burning: HashSet<_> = burns.iter().flat_map(|burn| burn.run.iter().chain([&burn.key])).collect();
    let routing_changed_at = super::routing_changes::changed_at(env)?;
    // If they cannot be read, the key alone tells, and `move` checks again.
    let correspondents = |session: &Session| {
        let reader = catalog.database().ok().flatten();
        reader.and_then(|reader| reader.correspondents(&session.key).ok()).unwrap_or_default()
    };
    rule_reset::with_rules(env, store, |rules| {
        let findings_of = |session: &Session, ending: &Ending, burn: Option<&Burn>, run: Option<&Session>| {
            Examination {
                agent: &store.agent,
                session,
                ending,
                burn,
                run,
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
        let (sessions, endings) = catalog.endings_where(cache, |session, ending| {
            also(session, ending)
                || burning.contains(&session.key)
                || !findings_of(session, ending, None, None).is_empty()
        })?;
        let (burns, mut findings) = (by_session(burns, &sessions), Vec::new());
        for (session, ending) in sessions.iter().zip(&endings) {
            let burn = burns.get(&session.key).copied();
            let run = burn.and_then(|burn| find(&sessions, burn.run.as_ref()?));
            findings.extend(findings_of(session, ending, burn, run));
        }
        Ok(Examined { sessions, endings, findings })
    })?
}
