//! `restore --since`: undoes the worker's resets, archivings and deletions from some time on.
//!
//! Each session is restored by itself, as `restore KEY` would, but comes back as old as it was.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::refused;
use super::standing::{Standing, standing_changes};
use crate::apply::{self, Env, Lookups, Operations, Restored};
use crate::base::{Error, ErrorKind, Result};
use crate::config::StorePaths;
use crate::config::jobs::JobName;
use crate::jobs::{holds, resets};
use crate::journal::{ChangeKind, Outcome, Selection};
use crate::model::shell::for_shell;
use crate::model::time::Zone;
use crate::model::{AgentId, SessionKey, Timestamp, Worded};
use crate::ops::{Filter, Runner};
use crate::policy::live::{Ability, Method};
use crate::policy::plan::{self, Ages, NoRestore, OwnAges, RestoreRequest};
use crate::policy::step::{Change, Restoration, Restoring};
use crate::policy::{Facts, Session};

/// So many keys share their [`Lookups`], which hold the history of each in memory.
const KEYS_AT_ONCE: usize = 500;
/// Beside a gateway, a restore mostly waits for that to index the transcript, and one pass there serves all that wait.
/// Each can need two connections to the store for a moment, so this must stay below the size of the pool.
const SIDE_BY_SIDE: usize = 6;

pub struct Request<'a> {
    pub selection: &'a Selection,
    pub filter: &'a Filter,
    /// When the operator was shown the list. Later changes are not theirs to undo.
    pub until: Timestamp,
    pub dry_run: bool,
    /// How many changes have been dealt with, and how many there are.
    pub progress: &'a dyn Fn(usize, usize),
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Undone {
    pub dry_run: bool,
    /// One for each change, so a session that was archived and then deleted has two.
    pub sessions: Vec<UndoneChange>,
    /// Of stores that could not be read.
    pub errors: Vec<String>,
    #[serde(skip)]
    pub zone: Zone,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UndoneChange {
    pub agent_id: AgentId,
    pub key: SessionKey,
    pub undoes: ChangeKind,
    /// When the change was made, and by what.
    pub at: Timestamp,
    pub job: String,
    pub rule: Option<String>,
    pub done: bool,
    /// Why not.
    pub reason: Option<String>,
    pub warning: Option<String>,
    /// In a dry run, what a real one would have to wait for.
    pub obstacle: Option<String>,
    /// The same command may succeed later.
    #[serde(skip)]
    may_pass: bool,
}

impl Undone {
    pub fn outcome(&self) -> Outcome {
        Outcome::of_each(self.sessions.iter().map(|it| (it.done, it.may_pass)), !self.errors.is_empty())
    }
}

impl UndoneChange {
    fn new(agent: &AgentId, Standing { record, .. }: Standing, result: &Result<Restored>) -> Self {
        let (restored, error) = (result.as_ref().ok(), result.as_ref().err());
        Self {
            agent_id: agent.clone(),
            key: record.key,
            undoes: record.change_kind,
            at: record.at,
            job: record.job,
            rule: record.rule,
            done: error.is_none(),
            reason: error.map(ToString::to_string),
            warning: restored.and_then(|restored| restored.warning.clone()),
            obstacle: restored.and_then(|restored| restored.obstacle.clone()),
            may_pass: error.is_some_and(|error| error.kind == ErrorKind::TryLater),
        }
    }
}

/// For each key, the changes to undo. The last is the first to be undone.
type Changes = BTreeMap<SessionKey, Vec<Standing>>;

/// The commands whose changes it undoes.
const COMMANDS: [&str; 4] = ["cleanup", "reset", "archive", "delete"];

/// A mistyped name would select nothing, and so pass for an undo while an erasure's grace runs out.
fn check_names(env: Env, Selection { job, rule, .. }: &Selection) -> Result<()> {
    let unknown =
        |what, name| Error::usage(format!("no {what} is called {name}; `sessionwarden history` has the names"));
    if let Some(job) = job.as_ref().map(|job| job.to_lowercase())
        && JobName::from_word(&job).is_err()
        && !COMMANDS.contains(&job.as_str())
        && !env.journal.has_job(&job)?
    {
        return Err(unknown("job or command", job));
    }
    if let Some(rule) = rule {
        let settings = &env.directory.settings;
        let (of_retention, of_resets) = (settings.retention_rules.iter(), settings.reset_rules.iter());
        let (past, wanted) = (env.journal.rule_names()?, rule.to_lowercase());
        let mut names = of_retention.map(|it| &it.name).chain(of_resets.map(|it| &it.name)).chain(&past);
        if !names.any(|name| name.to_lowercase() == wanted) {
            return Err(unknown("rule", rule.clone()));
        }
    }
    Ok(())
}

pub fn restore_since(runner: &Runner, request: &Request) -> Result<Undone> {
    runner.run("restore", request.dry_run, &[], |pass| {
        let env = pass.env;
        check_names(env, request.selection)?;
        // Held to the end, so that no erasure's grace runs out while its session waits for its turn.
        let operations = env.operations()?;
        let (mut sessions, mut errors, mut by_store) = (Vec::new(), Vec::new(), Vec::new());
        for store in env.directory.stores(pass.agent)? {
            match changes_to_undo(env, &store, request) {
                Ok(changes) => by_store.push((store, changes)),
                Err(error) => errors.push(format!("agent {}: {error}", store.agent)),
            }
        }
        let total = by_store.iter().flat_map(|(_, changes)| changes.values()).map(Vec::len).sum();
        for (store, mut changes) in by_store {
            let mut report = |change: Standing, result: &Result<Restored>| {
                sessions.push(UndoneChange::new(&store.agent, change, result));
                (request.progress)(sessions.len(), total);
            };
            while !changes.is_empty() {
                if let Err(error) = undo_latest(env, &operations, &store, &mut changes, request.dry_run, &mut report) {
                    let failed = Err(error);
                    std::mem::take(&mut changes).into_values().flatten().for_each(|change| report(change, &failed));
                }
            }
        }
        Ok(Undone { dry_run: request.dry_run, sessions, errors, zone: env.directory.settings.zone.clone() })
    })
}

/// `sessions` are in key order.
fn find<'a>(sessions: &'a [Session], key: &SessionKey) -> Option<&'a Session> {
    sessions.binary_search_by(|session| session.key.cmp(key)).ok().map(|position| &sessions[position])
}

fn changes_to_undo(env: Env, store: &StorePaths, request: &Request) -> Result<Changes> {
    let mut by_key = standing_changes(env.journal, &store.agent, request.selection, request.until)?;
    if by_key.is_empty() {
        return Ok(by_key);
    }
    let (sessions, selector) = (env.catalog(store).sessions()?.sessions, request.filter.selector());
    by_key.retain(|key, changes| {
        let session = find(&sessions, key);
        // A message has revived it, or the gateway has.
        let is_active = session.is_some_and(|session| !session.facts.is_archived());
        changes.pop_if(|last| is_active && last.record.change_kind == ChangeKind::Archive);
        let bare = Session::new(key.clone(), Facts::default());
        let known = changes.iter().find_map(|change| change.deleted.as_deref()).or(session).unwrap_or(&bare);
        !changes.is_empty() && selector.matches(&store.agent, known)
    });
    Ok(by_key)
}

/// Undoes the latest change of each key. Whatever it reports, it takes out of `changes`.
fn undo_latest(
    env: Env,
    operations: &Operations,
    store: &StorePaths,
    changes: &mut Changes,
    dry_run: bool,
    report: &mut impl FnMut(Standing, &Result<Restored>),
) -> Result<()> {
    let sessions = env.catalog(store).sessions()?.sessions;
    let latest = changes.values().filter_map(|changes| changes.last());
    let retired = latest.filter(|change| change.record.change_kind != ChangeKind::Reset);
    let returning = retired.filter_map(|change| as_it_was(change, find(&sessions, &change.record.key))).collect();
    let retired_again = plan::retired_again(holds::policy(env, &store.agent), returning, &sessions, env.now());
    // An operation is finished by one thread alone.
    let is_staged = env.method(Ability::Undelete) == Some(Method::Internals);
    let group_size = if is_staged && env.journal.open_operations()?.is_empty() { SIDE_BY_SIDE } else { 1 };

    for keys in Vec::from_iter(changes.keys().cloned()).chunks(KEYS_AT_ONCE) {
        let lookups = Lookups::new(env, &store.agent, &Vec::from_iter(keys))?;
        let env = Env { lookups: Some(&lookups), ..env };
        let undo_one = |change: &Standing| {
            let key = &change.record.key;
            if env.must_stop() {
                return Err(Error::try_later(format!("{key}: the command was stopped first; run it again")));
            }
            operations.finish_those_on(&[(store.agent.clone(), key.clone())])?;
            undo(env, store, change, find(&sessions, key), &retired_again)
        };
        let latest: Vec<_> = keys.iter().filter_map(|key| changes.get_mut(key)?.pop()).collect();
        in_groups(latest, group_size, undo_one, |change, result| {
            let key = change.record.key.clone();
            let earlier = changes.remove(&key).unwrap_or_default();
            report(change, &result);
            match result {
                Ok(_) if earlier.is_empty() => {}
                Ok(_) if !dry_run => drop(changes.insert(key, earlier)),
                Ok(restored) => {
                    let warning = Some("that can be checked only once its later change is undone".to_owned());
                    let unchecked = Ok(Restored { warning, ..restored });
                    earlier.into_iter().rev().for_each(|change| report(change, &unchecked));
                }
                Err(_) => earlier.into_iter().rev().for_each(|change| report(change, &result)),
            }
        });
    }
    Ok(())
}

/// Does the `work` for each group's items side by side, and hands on the results in order.
fn in_groups<T: Send, R: Send>(items: Vec<T>, size: usize, work: impl Fn(&T) -> R + Sync, mut take: impl FnMut(T, R)) {
    let (mut items, work) = (items.into_iter().peekable(), &work);
    while items.peek().is_some() {
        std::thread::scope(|scope| {
            let start = |item| scope.spawn(move || (work(&item), item));
            for thread in Vec::from_iter(items.by_ref().take(size).map(start)) {
                let (result, item) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                take(item, result);
            }
        });
    }
}

/// The session before the change, as far as its age and retention go. `session` is the one that its key has now.
fn as_it_was(change: &Standing, session: Option<&Session>) -> Option<Session> {
    if change.record.change_kind == ChangeKind::Delete {
        return change.deleted.as_deref().cloned();
    }
    let mut session = session?.clone();
    session.facts.archived_at = None;
    Some(session)
}

fn undo(
    env: Env,
    store: &StorePaths,
    change: &Standing,
    session: Option<&Session>,
    retired_again: &HashMap<SessionKey, String>,
) -> Result<Restored> {
    let (key, kind) = (&change.record.key, change.record.change_kind);
    let left = |why: &str| Error::failed(format!("{key}: {why}"));
    let taken_again = |why: &str| left(&format!("it would be taken again, because {why}; change that setting first"));
    let overtaken =
        || left(&format!("it has been changed again since; see `sessionwarden history {}`", for_shell(key)));
    let before = as_it_was(change, session).filter(|_| !change.is_under_deletion).ok_or_else(|| match kind {
        ChangeKind::Delete if change.deleted.is_none() => left("what its deletion kept is no longer there"),
        _ => overtaken(),
    })?;
    if let Some(why) = retired_again.get(key) {
        return Err(taken_again(why));
    }
    // Or the gateway, which goes by its own limits, could take it before the worker's next pass has pinned it.
    let pin_from = holds::policy(env, &store.agent).of(&before).and_then(|hold| hold.pin_from);
    let own = OwnAges { real: before.real_activity(), needs_hold: pin_from.is_some_and(|from| from <= env.now()) };

    let past = apply::past(env, store, session)?;
    let asked = RestoreRequest { key, conversation: None, restoring: Restoring::AllOrNothing, ages: Ages::Own(own) };
    let step = plan::restore(asked, session, &past, env.capabilities(), env.now()).map_err(|why| refused(key, &why))?;
    match (kind, step.change) {
        (ChangeKind::Archive, Change::Restore(Restoration::Unarchive(_)))
        | (ChangeKind::Delete, Change::Restore(Restoration::Undelete(..))) => {}
        (_, Change::Restore(Restoration::Resume(conversation, ..)))
            if kind != ChangeKind::Archive && conversation.is_in_archive == (kind == ChangeKind::Delete) =>
        {
            if conversation.written_at > Some(change.record.at) {
                return Err(refused(key, &NoRestore::WrittenInAndResetSince));
            }
            if kind == ChangeKind::Reset
                && let Some(entry) = env.entry_after_restore(store, &step)?
            {
                let resumed = Session { facts: Facts::of(&entry), ..before };
                let why = resets::with_schedule(env, store, |it| plan::reset_again(&store.agent, &resumed, it))?;
                why.map_or(Ok(()), |why| Err(taken_again(&why)))?;
            }
        }
        _ => return Err(overtaken()),
    }
    env.restore(store, &step)
}
