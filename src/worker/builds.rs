//! The daemon's watch on the gateway's build: it says what a change of release costs, and has a new build tried.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use super::wakeups::Wakeups;
use crate::base::Result;
use crate::base::text::printable;
use crate::gateway::Link;
use crate::gateway::plugin::{Build, Proof, Standing};
use crate::model::units::show_size;
use crate::ops::prove::{Priority, command_for, make_trial};
use crate::ops::{Runner, alerts};
use crate::policy::alerts::PluginAbilities;
use crate::policy::live::{Abilities, Ability};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Slow enough to stay under the gateway's lockout of ten bad logins a minute, beside the jobs' own attempts.
const AFTER_FAILED_LOGIN: Duration = Duration::from_secs(20);
/// Only a login shows a plugin that has been loaded or upgraded in a gateway that goes on running.
const LOG_IN_EVERY: Duration = Duration::from_secs(60);
/// A scratch gateway takes 1.2 GiB. The rest is left for the real one to grow into.
const MEMORY_NEEDED: u64 = 2 << 30;
/// After a trial that could not be made. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_secs(600);

/// For the alerts. It is `None` during a trial, which may yet give back what an upgrade has taken.
pub type KnownAbilities = Arc<Mutex<Option<PluginAbilities>>>;

/// What can be seen of the gateway without a login. A restart or a new proof changes it.
#[derive(PartialEq)]
struct Signs {
    pid: Option<i32>,
    release: Option<crate::policy::Release>,
    proofs_changed_at: Option<SystemTime>,
}

struct Watch {
    runner: Runner,
    wakeups: Arc<Wakeups>,
    last_login: Option<(Signs, Instant)>,
    /// The release, and what the plugin could do there.
    known: Option<(String, Abilities)>,
    /// The build whose trial was put off, until when, and for how long.
    put_off: Option<(Build, Instant, Duration)>,
    for_alerts: KnownAbilities,
}

/// On a thread that nothing waits for: when the daemon ends, a trial under way ends with it.
pub fn watch(runner: Runner, wakeups: Arc<Wakeups>) -> Result<KnownAbilities> {
    let abilities = KnownAbilities::default();
    let mut watch =
        Watch { runner, wakeups, last_login: None, known: None, put_off: None, for_alerts: Arc::clone(&abilities) };
    std::thread::Builder::new().name("builds".into()).spawn(move || {
        while !watch.runner.control.is_stopping() {
            // The jobs report a gateway that cannot be reached.
            let pause = if watch.look().is_ok() { LOOK_EVERY } else { AFTER_FAILED_LOGIN };
            watch.runner.control.sleep(pause);
        }
    })?;
    Ok(abilities)
}

impl Watch {
    fn look(&mut self) -> Result<()> {
        let Some(directory) = self.runner.last_directory() else { return Ok(()) };
        let gateway = &directory.gateway;
        if !gateway.running || gateway.file_backed {
            self.last_login = None;
            *self.for_alerts.lock() = None;
            return Ok(());
        }
        let signs = Signs {
            pid: gateway.holder.as_ref().and_then(|holder| holder.pid),
            release: gateway.release,
            proofs_changed_at: Proof::folder(&directory.paths).metadata().and_then(|folder| folder.modified()).ok(),
        };
        if self.last_login.as_ref().is_some_and(|(last, at)| *last == signs && at.elapsed() < LOG_IN_EVERY) {
            return Ok(());
        }
        let client = Link::for_reading().connect(&directory)?;
        let (release, standing) = (printable(&client.hello().version).into_owned(), client.standing(&directory)?);
        let abilities = alerts::abilities(&directory, &release, &standing);
        drop((client, directory));
        self.last_login = Some((signs, Instant::now()));
        self.tell(release, &standing);
        *self.for_alerts.lock() = None;
        if let Some(build) = &standing.untried
            && self.try_out(build)
        {
            return self.look();
        }
        *self.for_alerts.lock() = abilities;
        Ok(())
    }

    fn tell(&mut self, release: String, standing: &Standing) {
        let now = &standing.abilities;
        let before = self.known.replace((release.clone(), now.clone()));
        let (earlier_release, earlier) = before.clone().unwrap_or_default();
        if before.is_none() {
            tracing::info!("the gateway runs OpenClaw {release}");
        } else if earlier_release != release {
            tracing::info!("the gateway has changed from OpenClaw {earlier_release} to {release}");
        }
        let gained: Vec<_> = now.usable().filter(|ability| earlier.method(*ability).is_none()).collect();
        if !gained.is_empty() {
            tracing::info!("gained beside the running gateway: {}", Ability::list(gained));
        }
        let lost: Vec<_> = now.lacking().filter(|it| before.is_none() || earlier.method(*it).is_some()).collect();
        if let Some(why) = lost.first().and_then(|first| standing.why_not(*first)) {
            let verb = if before.is_some() { "lost" } else { "not possible" };
            tracing::warn!("{verb} beside the running gateway: {}; {}", Ability::list(lost), printable(&why));
        }
        if before.is_some() && earlier != *now {
            self.runner.note_new_abilities();
            self.wakeups.wake_all();
        }
    }

    /// Whether there is a new result.
    fn try_out(&mut self, build: &Build) -> bool {
        let earlier = self.put_off.as_ref().filter(|(same, ..)| same == build);
        if earlier.is_some_and(|(_, until, _)| Instant::now() < *until) {
            return false;
        }
        let pause = earlier.map_or(FIRST_PAUSE, |(.., pause)| pause.saturating_mul(2).min(FIRST_PAUSE * 144));
        let Err(why) = self.make_trial(build) else { return true };
        tracing::warn!("this build of the gateway stays untried: {}", printable(&why));
        self.put_off = Some((build.clone(), Instant::now() + pause, pause));
        false
    }

    fn make_trial(&self, build: &Build) -> Result<(), String> {
        let elsewhere = "its files are not here; run `sessionwarden prove` where the gateway is installed";
        let command = command_for(build).ok_or(elsewhere)?;
        let spare = spare_memory();
        if spare < MEMORY_NEEDED {
            let (needed, spare) = (show_size(MEMORY_NEEDED), show_size(spare));
            return Err(format!(
                "a trial waits for {needed} of free memory, and there is {spare}; or run `sessionwarden prove`"
            ));
        }
        tracing::info!("trying this build in a scratch gateway, which takes a minute or two");
        let proof = make_trial(&self.runner, command, Priority::Low).map_err(|error| error.to_string())?;
        if (&proof.build.release, &proof.build.id) != (&build.release, &build.id) {
            return Err("its files have changed since it started; restart it".into());
        }
        for ability in proof.abilities.lacking() {
            let why = printable(proof.abilities.failure(ability).unwrap_or_default());
            tracing::warn!("the trial of {} failed: {why}", ability.describe());
        }
        Ok(())
    }
}

/// Within the limit of this process's container or service, if it has one. None if that cannot be told.
fn spare_memory() -> u64 {
    let Ok(mut system) = sysinfo::System::new() else { return 0 };
    let pid = sysinfo::Pid::from_u32(std::process::id());
    system.refresh_memory();
    system.refresh_processes_specifics(
        sysinfo::ProcessesToUpdate::Some(&[pid]),
        false,
        sysinfo::ProcessRefreshKind::nothing(),
    );
    let limits = system.process(pid).and_then(sysinfo::Process::cgroup_limits);
    // Its own count of free memory takes the page cache for used.
    let within_limit = limits.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(within_limit)
}
