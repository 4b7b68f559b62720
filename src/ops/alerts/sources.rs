//! What the alerts go by: the stores, the history and the spool. Each is read again only if it has changed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use crate::apply::Env;
use crate::base::Result;
use crate::base::clock::{REST_FACTOR, Stopwatch};
use crate::catalog::EndingCache;
use crate::config::StorePaths;
use crate::gateway::Fingerprint;
use crate::jobs::{Pass, retention};
use crate::model::{AgentId, Span, Timestamp};
use crate::ops::health;
use crate::ops::meter::{Meter, read_burns};
use crate::policy::alerts::{COMPARED_OVER, LargePass, Observed, SetAsideFile, StoreNews, large_passes};
use crate::policy::retention::Mode;
use crate::policy::spending::Burn;
use crate::spool::Queue;
use crate::store::{Stamp, Stores};

/// After reading what keeps changing, so that an alert comes within two minutes.
const LONGEST_REST: Duration = Duration::from_secs(75);
/// The ends of its transcripts stay in memory for so long after a store's last change.
const ENDINGS_KEPT: Duration = Duration::from_secs(3600);
const RETRY_UNREADABLE_AFTER: Span = Span::minutes(10);
/// A pass is counted once it has stopped, or has gone on for this long.
const COUNT_PASS_AFTER: Span = Span::minutes(10);

#[derive(Default)]
pub struct Sources {
    /// No later look follows, so nothing is left for one.
    is_only_look: bool,
    stores: BTreeMap<AgentId, Examined>,
    is_one_agent: bool,
    passes: Passes,
    set_aside: Vec<SetAsideFile>,
    set_aside_changed_at: Option<SystemTime>,
    text_erasures: Vec<(Timestamp, usize)>,
}

struct Examined {
    /// With the meter's, as a legacy transcript grows without a change of the stamp.
    version: Option<(Stamp, Fingerprint, u64)>,
    holds_during: std::ops::Range<Timestamp>,
    rest: Rest,
    /// `None` if it could not be read. The jobs report why.
    news: Option<StoreNews>,
    /// Only for a store that is in use.
    endings: Option<EndingCache>,
}

#[derive(Default)]
struct Passes {
    large: Vec<LargePass>,
    /// The journal's count of losses when `large` was worked out, and at the last look.
    counted: Option<i64>,
    last_seen: Option<i64>,
    uncounted_since: Option<Timestamp>,
}

struct Rest {
    began: Stopwatch,
    length: Duration,
}

impl Rest {
    fn after(started: Instant, now: Timestamp) -> Self {
        Self { began: Stopwatch::start(now), length: (started.elapsed() * REST_FACTOR).min(LONGEST_REST) }
    }

    fn is_over(&self, now: Timestamp) -> bool {
        self.began.elapsed(now) >= self.length
    }
}

impl Sources {
    pub fn for_one_look() -> Self {
        Self { is_only_look: true, ..Self::default() }
    }

    /// Whether anything was read anew.
    pub fn refresh(&mut self, pass: Pass, meter: &Mutex<Meter>) -> Result<bool> {
        Ok(self.refresh_stores(pass, meter)?
            | self.refresh_passes(pass.env)?
            | self.refresh_set_aside(pass.env)?
            | self.refresh_text_erasures(pass.env)?)
    }

    pub fn observed(&self) -> Observed<'_> {
        let stores: Vec<_> = self.stores.values().filter_map(|store| store.news.as_ref()).collect();
        Observed {
            is_partial: self.is_one_agent || stores.len() < self.stores.len(),
            stores,
            large_passes: &self.passes.large,
            set_aside: &self.set_aside,
            text_erasures: &self.text_erasures,
            ..Observed::default()
        }
    }

    fn refresh_stores(&mut self, pass: Pass, meter: &Mutex<Meter>) -> Result<bool> {
        if !self.is_only_look {
            meter.lock().refresh(pass, pass.env.now())?;
        }
        let (env, stores) = (pass.env, pass.env.directory.each_store(pass.agent)?);
        let (mut earlier, mut has_changed) = (std::mem::take(&mut self.stores), false);
        self.is_one_agent = pass.agent.is_some();
        for store in stores {
            let (now, metered) = (env.now(), meter.lock().version_of(&store.agent));
            let version = Stamp::of(&store).map(|stamp| (stamp, env.directory.fingerprint, metered));
            let is_unchanged = |known: &Examined| version.is_some() && known.version == version;
            let examined = match earlier.remove(&store.agent) {
                Some(known)
                    if (is_unchanged(&known) && known.holds_during.contains(&now)) || !known.rest.is_over(now) =>
                {
                    let is_in_use = known.rest.began.time_awake() < ENDINGS_KEPT;
                    Examined { endings: known.endings.filter(|_| is_in_use), ..known }
                }
                known => {
                    has_changed = true;
                    let endings = known.filter(|known| !is_unchanged(known)).map(|it| it.endings.unwrap_or_default());
                    let burns =
                        if self.is_only_look { read_burns(env, &store) } else { meter.lock().burns(&store.agent, now) };
                    let (started, news) = (Instant::now(), examine(env, &store, endings.as_ref(), &burns).ok());
                    let holds_during =
                        news.as_ref().map_or(now..now + RETRY_UNREADABLE_AFTER, |news| news.holds_during.clone());
                    Examined { version, holds_during, rest: Rest::after(started, now), news, endings }
                }
            };
            self.stores.insert(store.agent, examined);
        }
        Ok(has_changed || !earlier.is_empty())
    }

    fn refresh_passes(&mut self, env: Env) -> Result<bool> {
        let (passes, now, count) = (&mut self.passes, env.now(), Some(env.journal.count_losses()?));
        let has_stopped = std::mem::replace(&mut passes.last_seen, count) == count;
        if passes.counted == count {
            return Ok(false);
        }
        let goes_on = (now - *passes.uncounted_since.get_or_insert(now)).abs() >= COUNT_PASS_AFTER;
        if !(has_stopped || goes_on || self.is_only_look) {
            return Ok(false);
        }
        passes.large = large_passes(env.journal.losses_since(now - COMPARED_OVER)?);
        (passes.counted, passes.uncounted_since) = (count, None);
        Ok(true)
    }

    fn refresh_text_erasures(&mut self, env: Env) -> Result<bool> {
        let settings = &env.directory.settings;
        let may_erase = !settings.text_rules.is_empty() && settings.maintenance.mode == Mode::Enforce;
        let graces = if may_erase { env.journal.count_text_marks()? } else { Vec::new() };
        let erasures =
            graces.into_iter().map(|(from, number)| (from + settings.erase_grace, number as usize)).collect();
        Ok(std::mem::replace(&mut self.text_erasures, erasures) != self.text_erasures)
    }

    fn refresh_set_aside(&mut self, env: Env) -> Result<bool> {
        let queue = Queue::at(&env.directory.paths);
        let changed_at = queue.failed.metadata().and_then(|folder| folder.modified()).ok();
        if changed_at == self.set_aside_changed_at {
            return Ok(false);
        }
        let files = queue.list_set_aside()?.into_iter();
        self.set_aside =
            files.map(|file| SetAsideFile { at: file.set_aside_at, has_failed_turn: file.has_failed_turn() }).collect();
        self.set_aside_changed_at = changed_at;
        Ok(true)
    }
}

fn examine(env: Env, store: &StorePaths, cache: Option<&EndingCache>, burns: &[Burn]) -> Result<StoreNews> {
    // The jobs' own connections stay open while any job runs. These close at once.
    let stores = Stores::default();
    let env = Env { stores: &stores, ..env };
    let now = env.now();
    let health::Examined { sessions, endings, findings } =
        health::examine(env, store, cache, Some(burns), |session| StoreNews::is_at_work(session, now))?;
    let mut waiting = retention::waiting_erasures(env, store)?;
    waiting.retain(|it| it.rule.is_some() && env.directory.settings.maintenance.mode == Mode::Enforce);
    let erasures = waiting.into_iter().map(|it| (it.key, it.due_at)).collect();
    tracing::debug!(agent = store.agent.as_str(), "examined the store for alerts");
    Ok(StoreNews::new(&store.agent, (&sessions, &endings), &findings, erasures, now))
}
