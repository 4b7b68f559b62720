//! The daemon's look at the budgets. It counts anew only when something has changed.

use super::{Counted, NAME, enforce, file, first_obstacle, has_work, reached};
use crate::apply::Env;
use crate::base::Result;
use crate::base::text::printable;
use crate::gateway::Fingerprint;
use crate::jobs::Pass;
use crate::model::{Span, Timestamp};
use crate::ops::Runner;
use crate::policy::budgets::{NoPause, Reached};
use crate::store::Stores;

/// During a pause a session can appear that its patterns are wrong for, and the plugin can come or go. Neither spends.
const RECHECK_AFTER: Span = Span::minutes(2);

#[derive(Default)]
pub struct Watch {
    last: Option<Look>,
    obstacle: Option<(Fingerprint, Timestamp, Option<NoPause>)>,
}

/// All that a look's result depends on.
#[derive(PartialEq)]
struct Look {
    fingerprint: Fingerprint,
    meter_version: u64,
    tallies: Vec<String>,
    file: Option<Vec<u8>>,
    /// Counts up while there is a file.
    round: Option<i64>,
}

impl Watch {
    /// It reads no config, as the alerts' watch keeps that fresh.
    pub fn is_needed(&self, runner: &Runner) -> bool {
        self.last.is_some() || runner.last_directory().is_none_or(|directory| has_work(&directory))
    }

    /// Returns what the owner is to be told, unless that is as it was.
    pub fn look(&mut self, runner: &Runner) -> Result<Option<Vec<Reached>>> {
        runner.read(NAME, |pass| {
            if !has_work(pass.env.directory) {
                self.last = None;
                return Ok(Some(Vec::new()));
            }
            // The jobs' own connections stay open while any job runs. These close at once.
            let stores = Stores::default();
            let env = Env { stores: &stores, ..pass.env };
            let (mut counted, mut meter) = (Counted::empty(env), runner.meter().lock());
            counted.refresh(Pass { env, ..pass }, &mut meter)?;
            let file = file::content(&env.directory.paths)?;
            let look = Look {
                fingerprint: env.directory.fingerprint,
                meter_version: meter.version(),
                tallies: counted.tallies.iter().map(|tally| tally.id.clone()).collect(),
                round: file.as_ref().map(|_| env.now().millis() / RECHECK_AFTER.millis()),
                file,
            };
            if self.last.as_ref() == Some(&look) {
                return Ok(None);
            }
            counted.fill(env, &meter)?;
            drop(meter);
            let (pauses, report) = enforce(env, &counted.tallies, false)?;
            if !report.counts.is_empty() {
                tracing::info!("budgets: {}", report.tally());
            }
            report.notes.iter().for_each(|note| tracing::info!("{}", printable(note)));
            self.last = Some(look);
            let mut news = reached(&counted.tallies, &pauses, None);
            if news.iter().any(|it| it.pause.is_some())
                && let Some(obstacle) = self.obstacle(env)
            {
                news = reached(&counted.tallies, &pauses, Some(obstacle));
            }
            Ok(Some(news))
        })
    }

    /// Asking takes a login, so an answer stands for a while.
    fn obstacle(&mut self, env: Env) -> Option<NoPause> {
        let (fingerprint, now) = (env.directory.fingerprint, env.now());
        self.obstacle.take_if(|(earlier, at, _)| *earlier != fingerprint || (now - *at).abs() >= RECHECK_AFTER);
        self.obstacle.get_or_insert_with(|| (fingerprint, now, first_obstacle(env))).2
    }
}
