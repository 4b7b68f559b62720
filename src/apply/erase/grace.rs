//! A rule's erasures, from the deletion until `retention.eraseGrace` is over.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{find, reach, spooled};
use crate::apply::{Count, Env, Operations, Report};
use crate::base::Result;
use crate::base::text::count;
use crate::catalog::{Snapshot, StoredTranscript, Transcripts};
use crate::config::StorePaths;
use crate::journal::{ChangeKind, Deleted, Effects, Erasure, OperationId, Work};
use crate::model::event::Event;
use crate::model::time::is_far_ahead;
use crate::model::utterance::{Speaker, Utterance};
use crate::model::{AgentId, CauseWord, SessionId, SessionKey, Timestamp, Worded};
use crate::policy::retention::{self, Action, Mode};
use crate::policy::session::NotedActivity;
use crate::policy::{Facts, Session};
use crate::store::ArchiveName;

const CALLED_OFF: &str = "no retention rule erases it any more, so it stays deleted and can be restored";

/// A session that a rule has deleted, and is to erase.
pub struct Waiting {
    id: OperationId,
    pub key: SessionKey,
    deleted: Deleted,
    deleted_at: Timestamp,
    pub due_at: Timestamp,
    /// The position of the rule that erases it, as the rules are now.
    pub rule: Option<usize>,
}

impl Waiting {
    fn session(&self) -> Session {
        let noted = self.deleted.noted.map(|(stamp, real)| NotedActivity { stamp, real });
        Session { noted, ..Session::new(self.key.clone(), Facts::of(&self.deleted.entry)) }
    }
}

/// Oldest first. `sessions` are those that the agent has now.
pub fn waiting(env: Env, agent: &AgentId, sessions: &[Session]) -> Result<Vec<Waiting>> {
    let (settings, mut all) = (&env.directory.settings, Vec::new());
    for operation in env.journal.waiting_operations_of(agent)? {
        if let (Work::Erase(Erasure { deleted: Some(deleted), .. }), Some((_, key)), Some(not_before)) =
            (operation.work, operation.claims.into_iter().next(), operation.not_before)
        {
            let (id, due_at) = (operation.id, not_before + settings.erase_grace);
            all.push(Waiting { id, key, deleted, deleted_at: operation.asked_at, due_at, rule: None });
        }
    }
    if !all.is_empty() {
        let deleted = all.iter().map(Waiting::session).collect();
        let rules = retention::erasing_rules(agent, deleted, sessions, settings, env.now());
        all.iter_mut().zip(rules).for_each(|(waiting, rule)| waiting.rule = rule);
    }
    Ok(all)
}

/// Erases those whose grace is over, or calls their erasure off. Under `warn` they go on waiting.
pub fn erase_due(env: Env, store: &StorePaths, sessions: &[Session], mode: Mode, report: &mut Report) -> Result<()> {
    let (agent, now) = (&store.agent, env.now());
    let all = waiting(env, agent, sessions)?;
    // A clock that was wrong must not put an erasure off for years.
    let wrong: Vec<_> = all.iter().filter(|it| is_far_ahead(it.deleted_at, now)).map(|it| it.id).collect();
    if !wrong.is_empty() {
        env.remember(|journal| journal.restart_waiting(&wrong, now))?;
        report.due(Some(now));
    }
    report.due(all.iter().map(|it| it.due_at).filter(|due| *due > now).min());
    if env.dry_run.is_some() {
        list(env, agent, &all, mode, report);
    } else if mode == Mode::Enforce && all.iter().any(|it| it.due_at <= now) {
        drop(all);
        let operations = env.operations()?;
        // Again, as a restore may have called one off.
        let mut due = waiting(env, agent, sessions)?;
        due.retain(|it| it.due_at <= now);
        let mut by_rule: BTreeMap<Option<usize>, Vec<Waiting>> = BTreeMap::new();
        due.into_iter().for_each(|it| by_rule.entry(it.rule).or_default().push(it));
        for (rule, due) in by_rule {
            match rule {
                Some(position) => erase(env, &operations, store, &due, position, report)?,
                None => call_off(env, agent, &due, report)?,
            }
        }
    }
    Ok(())
}

fn list(env: Env, agent: &AgentId, all: &[Waiting], mode: Mode, report: &mut Report) {
    let settings = &env.directory.settings;
    let (due, later): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.due_at <= env.now() && mode == Mode::Enforce);
    for Waiting { key, rule, .. } in due {
        let Some(position) = rule else {
            report.plan(agent, key, "spare", CALLED_OFF);
            continue;
        };
        let rule = settings.retention_rules[*position].describe();
        report.plan(
            agent,
            key,
            Action::Erase.word(),
            &format!("{rule}; it was deleted, and retention.eraseGrace is over"),
        );
        report.count(Count::Erased, 1);
    }
    let times: Vec<_> = later.iter().filter(|it| it.rule.is_some()).map(|it| it.due_at).collect();
    if let Some(first) = times.iter().min() {
        let (sessions, first) = (count(times.len(), "deleted session"), settings.zone.show(*first));
        report.note(format!("agent {agent}: {sessions} to be erased for good, from {first} on"));
    }
}

fn call_off(env: Env, agent: &AgentId, due: &[Waiting], report: &mut Report) -> Result<()> {
    let record = |it: &Waiting| {
        env.record(&it.key, ChangeKind::Spare, CauseWord::ERASE, CALLED_OFF, it.deleted.entry.session_id().as_ref())
    };
    let (records, finished) = due.iter().map(|it| (record(it), it.id)).unzip();
    env.journal.record(agent, &Effects { records, finished, ..Effects::default() })?;
    report.count(Count::Spared, due.len());
    Ok(())
}

fn erase(
    env: Env,
    operations: &Operations,
    store: &StorePaths,
    due: &[Waiting],
    rule: usize,
    report: &mut Report,
) -> Result<()> {
    // Of two deletions of one key, the later covers the earlier.
    let latest: BTreeMap<&SessionKey, &Waiting> = due.iter().map(|it| (&it.key, it)).collect();
    let mut erasure = Erasure {
        agent: store.agent.clone(),
        keys: latest.keys().copied().cloned().collect(),
        is_by_rule: true,
        reason: env.directory.settings.retention_rules[rule].describe(),
        ..Erasure::default()
    };
    // Until it can be made, it stays as it is, and can be called off.
    reach(env, store, &erasure)?;
    operations.finish_those_on(&erasure.claims())?;
    let transcripts = find::add_traces(env, store, &mut erasure)?;
    let newer = newer_transcripts(env, store, &latest, transcripts)?;
    (erasure.reused_keys, erasure.keys) = erasure.keys.into_iter().partition(|key| newer.contains_key(key));
    let newer: HashSet<&SessionId> = newer.values().flatten().collect();
    erasure.session_ids.retain(|id| !newer.contains(id));
    erasure.spooled = Some(spooled::list(env, &erasure)?);
    let replaced: Vec<_> = due.iter().map(|it| it.id).collect();
    let begun = operations.begin(vec![(erasure.claims(), Work::Erase(erasure))], &replaced)?;
    begun.iter().try_for_each(|operation| operations.advance(operation, report))
}

/// By key, the transcripts that the rule has not judged: those that the key has got since the deletion, and those that
/// were written in later than the deleted session, as when an old one is imported over a deleted one.
fn newer_transcripts(
    env: Env,
    store: &StorePaths,
    deletions: &BTreeMap<&SessionKey, &Waiting>,
    transcripts: Transcripts,
) -> Result<HashMap<SessionKey, HashSet<SessionId>>> {
    let (mut older, mut known) = (HashSet::new(), HashMap::<SessionKey, HashSet<SessionId>>::new());
    let mut its_own = HashSet::new();
    let mut note = |key: &SessionKey, id: SessionId, is_older: bool| {
        if is_older {
            older.insert(id)
        } else {
            known.entry(key.clone()).or_default().insert(id)
        };
    };
    for row in env.journal.transcripts_in_history(&store.agent, &Vec::from_iter(deletions.keys().copied()))? {
        let is_older = deletions.get(&row.key).is_some_and(|it| row.record <= it.deleted.record);
        let archived = row.archives.iter().filter_map(|name| Some(SessionId::new(ArchiveName::parse(name)?.stem)));
        let ids: Vec<_> = archived.chain([row.session_id]).collect();
        if deletions.get(&row.key).is_some_and(|it| row.record == it.deleted.record) {
            its_own.extend(ids.iter().cloned());
        }
        ids.into_iter().for_each(|id| note(&row.key, id, is_older));
    }
    for (key, waiting) in deletions {
        let facts = Facts::of(&waiting.deleted.entry);
        for id in facts.other_windows.into_iter().chain([facts.session_id]) {
            its_own.insert(id.clone());
            note(key, id, true);
        }
    }
    let mut to_keep = Vec::new();
    if let Some(reader) = env.read(store)? {
        // Anew, as a gateway may have deleted a newer session since the listing.
        for archive in reader.archives()? {
            if let Some(waiting) = archive.key.as_ref().and_then(|key| deletions.get(key)) {
                note(&waiting.key, archive.transcript_id(), archive.created_at < waiting.deleted_at);
            }
        }
        for key in deletions.keys().copied() {
            reader.windows(key)?.into_iter().for_each(|window| note(key, window.session_id, false));
            to_keep.extend(reader.current_transcript(key)?.map(|current| (key.clone(), current)));
        }
    }
    known.values_mut().for_each(|ids| ids.retain(|id| !older.contains(id)));
    let snapshot = env.catalog(store).snapshot()?;
    for (key, waiting) in deletions {
        let used_at = waiting.session().used_at();
        for transcript in transcripts.of(&snapshot, key)? {
            if !its_own.contains(&transcript.session_id) && is_written_in_after(&snapshot, &transcript, used_at) {
                to_keep.push(((*key).clone(), transcript.session_id));
            }
        }
    }
    for (key, id) in to_keep {
        known.entry(key).or_default().insert(id);
    }
    known.retain(|_, ids| !ids.is_empty());
    Ok(known)
}

/// By a person. One that cannot be read goes by the time of its last change.
fn is_written_in_after(snapshot: &Snapshot, transcript: &StoredTranscript, at: Timestamp) -> bool {
    let mut is_later = false;
    let read = snapshot.events(transcript, |json| {
        let said = Event::parse(json).and_then(|event| Utterance::of(&event));
        is_later |= said.is_some_and(|said| said.speaker == Speaker::Person && said.at > Some(at));
        Ok(())
    });
    is_later || (read.is_err() && transcript.changed_at > at)
}
