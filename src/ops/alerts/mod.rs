//! Alerts: looks at what is so, logs what is new, and tells the owner in their chat.

mod delivery;
mod sources;

use std::sync::Arc;
use std::time::Duration;

pub use delivery::send_test;
pub(crate) use delivery::why_plugin_cannot_send;

use super::{Runner, Terms};
use crate::apply::Env;
use crate::apply::lock::{Lock, Sharing};
use crate::base::clock::Stopwatch;
use crate::base::text::printable;
use crate::base::{Result, crash};
use crate::config;
use crate::gateway::plugin::Standing;
use crate::gateway::{Fingerprint, StateDir};
use crate::model::{Span, Timestamp};
use crate::policy::Release;
use crate::policy::alerts::{self, Marks, Observed, PluginAbilities, Wording};
use crate::policy::budgets::Reached;
use crate::policy::live::Plugin;
pub use crate::policy::owner::Owner;
use crate::policy::owner::Owners;
use sources::Sources;

const NAME: &str = "alerts";
/// With nothing new, only the clock can make an alert, and none of those is urgent.
const PLAN_ANEW_AFTER: Span = Span::minutes(30);
/// Of each topic, the log has so many in full at a time.
const LOGGED_IN_FULL: usize = 20;
/// After a send has failed. It doubles each time, up to `LONGEST_PAUSE`.
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub(crate) fn owners(directory: &StateDir) -> Owners {
    config::owners(&directory.config, &directory.worker, &directory.settings)
}

/// Whom to tell, if anyone can be told now.
fn recipients(directory: &StateDir) -> Option<Owners> {
    Some(owners(directory)).filter(|owners| directory.worker.alerts && directory.gateway.running && !owners.is_empty())
}

/// `None` where the self-test could not run yet, as just after the gateway's start.
pub(crate) fn abilities(directory: &StateDir, release: &str, standing: &Standing) -> Option<PluginAbilities> {
    let Standing { plugin, abilities, untried, is_by_trial } = standing;
    let awaits_self_test = matches!(plugin, Plugin::Unproven(_))
        && untried.is_none()
        && !is_by_trial
        && !directory.gateway.uses_postgres
        && Release::parse(release).is_some_and(|release| release.is_tested());
    (!awaits_self_test).then(|| PluginAbilities {
        release: release.to_owned(),
        plugin: plugin.clone(),
        abilities: abilities.clone(),
        is_untried: untried.is_some(),
    })
}

/// After `--run-once`. With nobody to tell, it reads no store.
pub(crate) fn tell_once(runner: &Runner, budgets: &[Reached]) -> Result<()> {
    runner.read(NAME, |pass| {
        let (env, directory) = (pass.env, pass.env.directory);
        let Some(owners) = recipients(directory) else { return Ok(()) };
        let client = env.link.connect(directory)?;
        let plugin = abilities(directory, &client.hello().version, &*client.standing(directory)?);
        let mut sources = Sources::for_one_look();
        sources.refresh(pass, runner.meter())?;
        let observed = Observed { plugin: plugin.as_ref(), budgets, ..sources.observed() };
        tell(runner, env, &owners, &observed).map(drop)
    })
}

/// What the daemon keeps from one look to the next.
#[derive(Default)]
pub(crate) struct Watch {
    sources: Sources,
    /// What this process has logged. The log needs no owner, and knows no limit of rate.
    logged: Marks,
    /// While this stays the same and the sources have nothing new, there is nothing to tell.
    settled: Option<(Fingerprint, Option<PluginAbilities>, Timestamp)>,
    budgets: Arc<[Reached]>,
    /// When sending last failed, and the pause after that.
    failed: Option<(Stopwatch, Duration)>,
}

impl Watch {
    /// The last try to send did not succeed.
    pub fn has_failed(&self) -> bool {
        self.failed.is_some()
    }

    pub fn look(&mut self, runner: &Runner, plugin: Option<PluginAbilities>, budgets: Arc<[Reached]>) -> Result<()> {
        if std::mem::replace(&mut self.budgets, budgets) != self.budgets {
            self.settled = None;
        }
        let run = runner.begin_reading(NAME, Terms::default(), Default::default())?;
        let (env, directory) = (run.pass().env, run.pass().env.directory);
        let was_settled = self.settled.take().filter(|(fingerprint, earlier, at)| {
            *fingerprint == directory.fingerprint && *earlier == plugin && (env.now() - *at).abs() < PLAN_ANEW_AFTER
        });
        if !self.sources.refresh(run.pass(), runner.meter())? && was_settled.is_some() {
            self.settled = was_settled;
            return Ok(());
        }
        let mut observed = Observed { budgets: &self.budgets, ..self.sources.observed() };
        // The watch on the build logs what the plugin has lost.
        log(env, &observed, &mut self.logged);
        observed.plugin = plugin.as_ref();
        let must_pause = self.failed.is_some_and(|(since, pause)| since.elapsed(env.now()) < pause);
        let told = match recipients(directory) {
            None => Ok(Told::All),
            Some(_) if must_pause => return Ok(()),
            Some(owners) => tell(runner, env, &owners, &observed),
        };
        let pause = self.failed.map_or(FIRST_PAUSE, |(_, pause)| (pause * 2).min(LONGEST_PAUSE));
        self.failed = told.is_err().then(|| (Stopwatch::start(env.now()), pause));
        if told? == Told::All {
            self.settled = Some((directory.fingerprint, plugin, env.now()));
        }
        Ok(())
    }
}

fn wording(directory: &StateDir, has_chat_commands: bool) -> Wording<'_> {
    let settings = &directory.settings;
    Wording { has_chat_commands, default_agent: settings.routing.default_agent.as_ref(), zone: &settings.zone }
}

fn log(env: Env, observed: &Observed, logged: &mut Marks) {
    let wording = wording(env.directory, false);
    let plan = alerts::plan(observed, logged, &wording, env.now());
    for paragraph in plan.paragraphs(LOGGED_IN_FULL) {
        tracing::warn!("{}", printable(&paragraph));
    }
    let edits = [plan.edits_once_told(), plan.upkeep].concat();
    logged.apply(edits);
}

#[derive(PartialEq)]
enum Told {
    All,
    /// Something waits for a later message.
    NotYet,
}

/// The marks are made after the message has gone, so a crash loses no alert. The next try has the same id, and the
/// plugin does not send that twice.
fn tell(runner: &Runner, env: Env, owners: &Owners, observed: &Observed) -> Result<Told> {
    let directory = env.directory;
    // A timer's pass can meet the daemon.
    let Some(_only_teller) = Lock::take(&directory.paths, NAME, Sharing::Exclusive, Duration::ZERO, env.control)?
    else {
        return Ok(Told::NotYet);
    };
    let journal = runner.journal()?;
    let (marks, wording) = (journal.alert_marks()?, wording(directory, directory.worker.chat_commands));
    let plan = alerts::plan(observed, &marks, &wording, env.now());
    journal.edit_alert_marks(&plan.upkeep)?;
    let Some(message) = plan.message() else {
        if !plan.has_news() && alerts::failed_at(&marks).is_some() {
            journal.edit_alert_marks(&[alerts::note_failure(None)])?;
        }
        return Ok(if plan.alerts.is_empty() { Told::All } else { Told::NotYet });
    };
    match delivery::send(directory, owners, &message.id, &message.text) {
        Ok(owner) => tracing::info!("sent an alert to the owner, on {}", printable(&owner.channel)),
        Err(error) => {
            journal.edit_alert_marks(&[alerts::note_failure(Some(env.now()))])?;
            return Err(error);
        }
    }
    crash::point("alert-sent");
    journal.edit_alert_marks(&message.edits)?;
    // The end of one outage can uncover the next.
    Ok(Told::NotYet)
}
