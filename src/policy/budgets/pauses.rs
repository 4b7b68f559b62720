//! Whose turns the plugin is to refuse. This is the content of `pauses.json`, which `plugin/pauses.js` reads.
//!
//! Sessions are in it by digest, so that an erasure leaves no id there. It is also the worker's memory: a pause stays
//! to the end of its period even if the transcripts that caused it go, and so does a lift.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::patterns::Patterns;
use super::{Account, Level, Tally};
use crate::model::time::Zone;
use crate::model::{AgentId, Timestamp};
use crate::policy::Session;
use crate::policy::owner::Owners;

const VERSION: u32 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pauses {
    version: u32,
    /// Their turns are never refused.
    owners: Vec<OwnerId>,
    pauses: Vec<Pause>,
    /// By a tally's id.
    #[serde(default)]
    lifts: BTreeMap<String, Lift>,
    /// See [`super::Periods`].
    #[serde(default)]
    periods: BTreeMap<String, Range<Timestamp>>,
    /// The moves up to this record of the history have been followed.
    #[serde(default)]
    pub moves_followed_to: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct OwnerId {
    /// `None` stands for any.
    channel: Option<String>,
    id: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Pause {
    /// That of its tally.
    id: String,
    from: Timestamp,
    until: Timestamp,
    say: String,
    sessions: BTreeSet<String>,
    /// These outrank both `sessions` and `others`.
    spared: BTreeSet<String>,
    /// Set for a budget that counts together.
    others: Option<Patterns>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Lift {
    all: bool,
    sessions: BTreeSet<String>,
}

impl Pauses {
    /// The plugin refuses nobody for a file that it cannot read, so that counts as empty.
    pub fn parse(json: &[u8]) -> Self {
        serde_json::from_slice(json).ok().filter(|read: &Self| read.version == VERSION).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.pauses.is_empty() && self.lifts.is_empty()
    }

    /// A session takes its pause and its lift along, as it does its spend.
    pub fn follow_move(&mut self, from: &Account, to: &Account) {
        let paused = self.pauses.iter_mut().map(|pause| &mut pause.sessions);
        for sessions in paused.chain(self.lifts.values_mut().map(|lift| &mut lift.sessions)) {
            if sessions.remove(&from.digest()) {
                sessions.insert(to.digest());
            }
        }
    }

    /// What is to take its place. Whatever belongs to none of the tallies is dropped: its period is over, or its
    /// budget was changed or removed.
    pub fn next(&self, tallies: &[Tally], owners: &Owners, zone: &Zone) -> Self {
        let lifts = tallies.iter().filter_map(|tally| Some((tally.id.clone(), self.lifts.get(&tally.id)?.clone())));
        // Budgets with the same terms share an id, and so one pause. A second would never be corrected.
        let mut seen = BTreeSet::new();
        let distinct = tallies.iter().filter(|tally| seen.insert(tally.id.clone()));
        let mut next = Self {
            version: VERSION,
            owners: owners.comparable_ids().map(|(channel, id)| OwnerId { channel, id }).collect(),
            pauses: distinct.filter_map(|tally| self.next_pause(tally, zone)).collect(),
            lifts: lifts.collect(),
            periods: BTreeMap::new(),
            moves_followed_to: self.moves_followed_to,
        };
        let kept = tallies.iter().filter(|tally| next.has_pause(tally) || next.lifts.contains_key(&tally.id));
        next.periods = kept.map(|tally| (tally.id.clone(), tally.period.clone())).collect();
        next
    }

    fn next_pause(&self, tally: &Tally, zone: &Zone) -> Option<Pause> {
        let (budget, earlier) = (tally.budget, self.of(tally));
        if !budget.pauses() || self.is_lifted(tally, None) {
            return None;
        }
        let is_used_up = |spend| tally.level(spend) == Level::UsedUp;
        let mut sessions = BTreeSet::new();
        if !budget.together {
            sessions.extend(earlier.iter().flat_map(|pause| pause.sessions.iter().cloned()));
            sessions.extend(tally.accounts.iter().filter(|(_, spend)| is_used_up(spend)).map(|(it, _)| it.digest()));
        } else if earlier.is_none() && !is_used_up(&tally.total) {
            return None;
        }
        let mut spared = self.lifts.get(&tally.id).map(|lift| lift.sessions.clone()).unwrap_or_default();
        for (sub_agent, spawners) in &tally.spawners {
            if self.is_lifted(tally, Some(sub_agent)) {
                spared.insert(sub_agent.digest());
            } else if budget.together || spawners.iter().any(|spawner| sessions.contains(&spawner.digest())) {
                sessions.insert(sub_agent.digest());
            }
        }
        sessions.retain(|digest| !spared.contains(digest));
        let (from, until) = (tally.period.start, tally.period.end);
        let usual = || format!("The budget for this chat is used up until {} {}.", zone.show(until), zone.name);
        (budget.together || !sessions.is_empty()).then(|| Pause {
            id: tally.id.clone(),
            from,
            until,
            say: budget.say.clone().unwrap_or_else(usual),
            sessions,
            spared,
            others: budget.together.then(|| Patterns::of(&budget.selector)),
        })
    }

    /// If the tally's pause has patterns that can be wrong: a function to be shown each session that exists, which
    /// names those that they are wrong for.
    pub fn corrector<'a>(&'a mut self, tally: &'a Tally) -> Option<impl FnMut(&AgentId, &Session) + use<'a>> {
        let pause = self.pauses.iter_mut().find(|pause| pause.id == tally.id && tally.budget.selects_by_session())?;
        let matches = pause.others.as_ref()?.matcher();
        Some(move |agent: &AgentId, session: &Session| {
            let account = Account::of(agent, &session.key);
            let is_cron_run = account.key != session.key;
            let is_covered = tally.payer_for(agent, session).is_some();
            if !is_cron_run && is_covered != matches(&account) {
                let list = if is_covered { &mut pause.sessions } else { &mut pause.spared };
                list.insert(account.digest());
            }
        })
    }

    fn of(&self, tally: &Tally) -> Option<&Pause> {
        self.pauses.iter().find(|pause| pause.id == tally.id)
    }

    /// Whether the tally's budget has paused anyone.
    pub fn has_pause(&self, tally: &Tally) -> bool {
        self.of(tally).is_some()
    }

    /// For an account that the tally's budget covers.
    pub fn refuses(&self, tally: &Tally, account: &Account) -> bool {
        self.of(tally).is_some_and(|pause| {
            let digest = account.digest();
            !pause.spared.contains(&digest) && (pause.others.is_some() || pause.sessions.contains(&digest))
        })
    }

    /// How many of the pauses in force belong to none of the tallies.
    pub fn count_outdated(&self, tallies: &[Tally], now: Timestamp) -> usize {
        let in_force = self.pauses.iter().filter(|pause| (pause.from..pause.until).contains(&now));
        in_force.filter(|pause| tallies.iter().all(|tally| tally.id != pause.id)).count()
    }

    /// For the rest of the period: one account with its sub-agents, or with `None` all.
    pub fn lift(&mut self, tally: &Tally, account: Option<&Account>) {
        let lift = self.lifts.entry(tally.id.clone()).or_default();
        lift.all |= account.is_none();
        lift.sessions.extend(account.map(Account::digest));
    }

    pub fn is_lifted(&self, tally: &Tally, account: Option<&Account>) -> bool {
        let spawners = account.and_then(|account| tally.spawners.get(account)).into_iter().flatten();
        self.lifts.get(&tally.id).is_some_and(|lift| {
            lift.all || account.into_iter().chain(spawners).any(|it| lift.sessions.contains(&it.digest()))
        })
    }
}
