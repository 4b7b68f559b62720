//! `uninstall`: leaves the gateway as if the worker had never been there, but for what it did to sessions.
//!
//! The order matters. No daemon may run, or it would pause, pin and pair again. The holds need the plugin and a device. The
//! plugin goes last, since this program may go with it. So a step that fails ends the run, and another run goes on.

use std::path::Path;
use std::time::{Duration, Instant};

use super::setup::{Dialogue, State, Step, StepResult, Steps, Terms};
use super::{Runner, budgets};
use crate::apply::installer::Service;
use crate::apply::lock::{self, DaemonLock, Lock, RunBy, Sharing};
use crate::apply::{Env, Report};
use crate::base::text::count;
use crate::base::{Context, Error, Result};
use crate::config::{Paths, StorePaths};
use crate::gateway::{Link, devices};
use crate::policy::Session;
use crate::policy::live::Ability;
use crate::policy::step::{self, Change, Reason};
use crate::spool::Queue;

const LOCK: &str = "uninstall";
/// A daemon looks every two seconds, and then ends the batch in hand.
const DAEMON_ENDS_WITHIN: Duration = Duration::from_secs(30);

pub struct Request<'a> {
    /// The gateway's program, if not the `openclaw` on `PATH`.
    pub openclaw: Option<&'a Path>,
    /// The worker's own folder goes too.
    pub delete_data: bool,
    pub dry_run: bool,
    pub dialogue: &'a dyn Dialogue,
}

/// It asks once, for all the changes.
pub fn uninstall(runner: &Runner, request: &Request) -> Result<Steps> {
    let runner = &runner.for_changing_settings();
    let Request { openclaw, delete_data, dialogue, .. } = *request;
    runner.own_directory()?;
    if runner.options.agent.is_some() {
        return Err(Error::usage("uninstall is for the whole gateway; leave --agent out"));
    }
    let terms = Terms { runner, openclaw, dry_run: true, ask: None, dialogue };
    let mut plan = take_steps(terms, delete_data, |_| {});
    let changes: Vec<_> = plan.steps.iter().flat_map(|step| step.result.changes.clone()).collect();
    let obstacle = plan.steps.iter().find(|step| matches!(step.result.state, State::Failed | State::Waiting));
    if request.dry_run || changes.is_empty() || obstacle.is_some() {
        plan.steps.iter().for_each(|step| dialogue.tell(step));
        plan.dry_run = request.dry_run || !changes.is_empty();
        return Ok(plan);
    }
    if !dialogue.agrees(&changes)? {
        return Err(Error::failed("cancelled; nothing was changed"));
    }
    Ok(take_steps(Terms { dry_run: false, ..terms }, delete_data, |step| dialogue.tell(step)))
}

fn take_steps(terms: Terms, delete_data: bool, tell: impl Fn(&Step)) -> Steps {
    let mut daemons_place = None;
    let work: [(_, &mut dyn FnMut() -> Result<StepResult>); 6] = [
        ("worker", &mut || stop_worker(terms, &mut daemons_place)),
        ("pauses", &mut || lift_pauses(terms)),
        ("holds", &mut || take_holds_off(terms)),
        ("devices", &mut || unpair(terms)),
        ("plugin", &mut || terms.through_installer(|installer| installer.uninstall())),
        ("data", &mut || if delete_data { delete_folder(terms) } else { keep_folder(terms) }),
    ];
    let mut steps = Vec::new();
    for (name, take) in work {
        let result = take();
        let has_failed = result.is_err();
        steps.push(Step::of(name, result));
        tell(&steps[steps.len() - 1]);
        if has_failed && !terms.dry_run {
            break;
        }
    }
    Steps { dry_run: terms.dry_run, steps }
}

/// From here on this process has the daemon's place, so that the gateway starts no other.
fn stop_worker(terms: Terms, daemons_place: &mut Option<DaemonLock>) -> Result<StepResult> {
    let paths = &terms.runner.options.paths;
    let service = Service::existing(paths)?;
    let mut changes = Vec::new();
    if let Some(service) = &service {
        changes.push(format!("Stop and remove {}.", service.describe()));
        changes.extend(service.timer().map(|timer| format!("Turn off {timer}.")));
    } else if lock::is_daemon_running(paths) {
        changes.push("Stop the daemon.".into());
    }
    if !terms.dry_run {
        service.as_ref().map_or(Ok(()), Service::remove)?;
        *daemons_place = Some(displace_daemon(terms.runner)?);
    }
    if changes.is_empty() {
        return Ok(State::Ok.because("No daemon is running."));
    }
    terms.change(changes, || Ok(State::Changed.because("The daemon has stopped.")))
}

/// A daemon that finds this so ends, as at a signal.
pub(crate) fn is_waiting_for_daemon(paths: &Paths) -> bool {
    Lock::is_held(paths, LOCK)
}

fn displace_daemon(runner: &Runner) -> Result<DaemonLock> {
    let (paths, control) = (&runner.options.paths, &runner.control);
    let _tells_it_to_end = Lock::take(paths, LOCK, Sharing::Exclusive, lock::PATIENCE, control)?;
    let deadline = Instant::now() + DAEMON_ENDS_WITHIN;
    while Instant::now() < deadline {
        if let Some(place) = lock::take_for_daemon(paths, RunBy::User, control)? {
            return Ok(place);
        }
    }
    Err(Error::try_later("a daemon goes on running, as one of an older version would; stop it, then run this again"))
}

fn lift_pauses(terms: Terms) -> Result<StepResult> {
    let Runner { options, control, .. } = terms.runner;
    if !budgets::has_pause_file(&options.paths) {
        return Ok(State::Ok.because("No budget has paused a session."));
    }
    terms.change(vec!["Lift every pause that a budget has made.".into()], || {
        budgets::remove_pauses(&options.paths, control)?;
        Ok(State::Changed.because("No session is paused by a budget any more."))
    })
}

fn held_sessions(env: Env, store: &StorePaths) -> Result<Vec<Session>> {
    let catalog = env.catalog(store);
    let mut sessions = if catalog.has_holds()? { catalog.sessions()?.sessions } else { Vec::new() };
    sessions.retain(|session| session.facts.held);
    Ok(sessions)
}

fn count_holds(runner: &Runner) -> Result<usize> {
    runner.read("uninstall", |pass| {
        let env = pass.env;
        // The worker makes no hold in a store that it cannot read.
        let stores = env.directory.each_store(None)?.filter(|store| !env.catalog(store).is_in_postgres());
        let held = stores.map(|store| Ok(held_sessions(env, &store)?.len())).sum::<Result<usize>>()?;
        if held > 0 && env.capabilities().is_live() && !env.can(Ability::Hold) {
            let why = env.link.standing(env.directory)?.why_not(Ability::Hold).unwrap_or_default();
            return Err(Error::try_later(format!(
                "{} cannot be taken off beside the running gateway, as {why}. Or stop the gateway, and run this again",
                count(held, "hold")
            )));
        }
        Ok(held)
    })
}

fn take_holds_off(terms: Terms) -> Result<StepResult> {
    let held = count_holds(terms.runner)?;
    if held == 0 {
        return Ok(State::Ok.because("No session is held."));
    }
    let holds = count(held, "hold");
    let change = format!(
        "Take off {holds}. The gateway's own clean-up may then archive or delete those sessions; to keep one, unpin it \
         in the gateway and pin it again first."
    );
    terms.change(vec![change], || {
        let mut report = Report::default();
        terms.runner.change("uninstall", &[], |pass| {
            pass.env.directory.each_store(None)?.try_for_each(|store| {
                let sessions = held_sessions(pass.env, &store)?;
                let unpin = |session| step::Step::on(session, Change::Unpin, Reason::Asked);
                pass.env.carry_out(&store, &mut Vec::from_iter(sessions.iter().map(unpin)), &mut report).map(drop)
            })
        })?;
        match count_holds(terms.runner)? {
            0 => Ok(State::Changed.because(format!("Took off {holds}."))),
            left => {
                let why = report.problems.iter().chain(&report.waiting).chain(&report.notes).next();
                let why = why.map_or("they changed meanwhile", String::as_str);
                Err(Error::try_later(format!("{} still on: {why}; run this again", count(left, "hold"))))
            }
        }
    })
}

fn unpair(terms: Terms) -> Result<StepResult> {
    let directory = terms.runner.own_directory()?;
    let keys = devices::ids_of_keys(&directory);
    if !directory.gateway.running {
        if keys.is_empty() {
            return Ok(State::Ok.because("The worker has no device key."));
        }
        let change = "Delete the worker's device keys. The gateway is stopped, so it goes on listing the devices.";
        return terms.change(vec![change.into()], || {
            devices::delete_keys(&directory)?;
            let commands: Vec<_> = keys.iter().map(|id| format!("`openclaw devices remove {id}`")).collect();
            Ok(State::Waiting.because(format!(
                "The keys are deleted, so nobody can use the devices. Once the gateway runs, unpair them with {}.",
                commands.join(" and ")
            )))
        });
    }
    let client = Link::for_reading().connect(&directory)?;
    let ours = devices::ours(&directory, &client)?;
    if ours.is_empty() && keys.is_empty() {
        return Ok(State::Ok.because("The gateway has no device of ours."));
    }
    let counted = count(ours.len(), "device");
    terms.change(vec![format!("Unpair the worker's {counted} from the gateway, and delete the keys.")], || {
        ours.iter().try_for_each(|device| devices::unpair(&directory, &client, device))?;
        devices::delete_keys(&directory)?;
        Ok(State::Changed.because(format!("Unpaired {counted}.")))
    })
}

fn keep_folder(terms: Terms) -> Result<StepResult> {
    let folder = &terms.runner.options.paths.worker;
    if !folder.exists() {
        return Ok(State::Ok.because("The worker has no files here."));
    }
    let unfinished = if terms.runner.has_open_operations()? {
        " An erasure or a move is not finished, and stays so until a worker runs again."
    } else {
        ""
    };
    Ok(State::Ok.because(format!(
        "The journal, the settings and the spool stay in {}, where a later install finds them.{unfinished}",
        folder.display()
    )))
}

fn delete_folder(terms: Terms) -> Result<StepResult> {
    let paths = &terms.runner.options.paths;
    if !paths.worker.exists() {
        return keep_folder(terms);
    } else if terms.runner.has_open_operations()? {
        return Err(Error::try_later(
            "an erasure or a move is not finished, and only the journal knows the rest of it; see `sessionwarden \
             status`, or leave --delete-data out",
        ));
    }
    let waiting = match Queue::at(paths).depth()?.0 {
        0 => String::new(),
        files => format!(" The spool has {} that no session has got.", count(files, "file")),
    };
    let change = format!(
        "Delete {} for good: the settings, the spool, and the journal with its history and what `restore` needs.{waiting}",
        paths.worker.display()
    );
    terms.change(vec![change], || {
        terms.runner.release_files();
        std::fs::remove_dir_all(&paths.worker).at(&paths.worker)?;
        Ok(State::Changed.because(format!("Deleted {}.", paths.worker.display())))
    })
}
