//! Where each session of a manifest goes in a database that may already hold it, a part of it, or a rival.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;

use super::{Findings, Flaw, FoundAs, Item, Manifest};
use crate::base::{Context, Result};
use crate::model::{AgentId, SessionId, SessionKey};
use crate::store::Reader;

/// The gateway accepts session ids of 128 characters, and a copy's suffix has to fit.
const MAX_COPY_STEM: usize = 110;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Its entry becomes the key's.
    Current,
    /// The key keeps the entry that it has or is about to get.
    Kept,
}

#[derive(Debug)]
pub struct Placement {
    /// Its position in the manifest.
    pub item: usize,
    pub key: SessionKey,
    pub session_id: SessionId,
    pub role: Role,
    /// Its transcript has events that the database lacks, and no earlier placement adds them.
    pub copies: bool,
    /// How many of the transcript's events are stored, the header included. They are its first ones.
    pub stored_events: i64,
    /// The line of the first event that is not stored.
    pub first_new_line: u64,
}

enum Fit {
    Whole,
    /// The stored events are the file's first ones, and the file goes on at this line.
    Start {
        events: i64,
        line: u64,
    },
    /// Each has something that the other lacks, from this line on.
    Diverged {
        line: u64,
    },
}

/// Equal as JavaScript sees them: a gateway that has been through an event respells it and rounds its numbers.
fn same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_value(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| same_value(a, b)))
        }
        _ => a == b,
    }
}

fn same_event(a: &str, b: &str) -> bool {
    let parse = |json| serde_json::from_str::<Value>(json).ok();
    a == b || parse(a).zip(parse(b)).is_some_and(|(a, b)| same_value(&a, &b))
}

fn fit(item: &Item, session_id: &SessionId, store: Option<&Reader>, findings: &mut Findings) -> Result<Fit> {
    let untouched = Fit::Start { events: 0, line: 1 };
    let Some(store) = store else { return Ok(untouched) };
    if store.is_cold(session_id)? {
        return Ok(Fit::Diverged { line: 1 });
    }
    let stored = store.event_count(session_id)?;
    let transcript = if stored > 0 { item.transcript(session_id)? } else { None };
    let Some(mut transcript) = transcript else { return Ok(untouched) };
    let (mut matched, mut fit, mut noted) = (0, Fit::Whole, Findings::default());
    transcript.read(&mut noted, |event| {
        if !matches!(fit, Fit::Whole) {
            return Ok(false);
        }
        let id = event.head.id.as_deref().unwrap_or_default();
        // A gateway updates the header as it sees fit.
        match store.with_event(session_id, id, |json| event.is_header() || same_event(json, event.json))? {
            Some(true) => matched += 1,
            None if event.is_header() => {}
            None if matched == stored && store.has_event(session_id, session_id)? => {
                fit = Fit::Start { events: matched, line: event.line };
            }
            _ => fit = Fit::Diverged { line: event.line },
        }
        Ok(true)
    })?;
    if matches!(fit, Fit::Whole) {
        findings.append(noted);
    }
    Ok(fit)
}

/// The key and role of each of the agent's items.
fn assign(manifest: &Manifest, agent: &AgentId, store: Option<&Reader>) -> Result<Vec<Placement>> {
    let items = || manifest.items.iter().enumerate().filter(|(_, item)| item.agent == *agent);
    let mut newest: HashMap<&SessionKey, (_, usize)> = HashMap::new();
    for (position, item) in items().filter(|(_, item)| !matches!(item.found_as, FoundAs::Unlisted { is_named: true })) {
        let rank = (matches!(item.found_as, FoundAs::Listed(_)), item.active_at, item.was_canonical);
        let best = newest.entry(&item.key).or_insert((rank, position));
        if rank > best.0 {
            *best = (rank, position);
        }
    }
    let mut placements = Vec::new();
    for (position, item) in items() {
        let mut key = item.key.clone();
        let mut is_current = newest.get(&item.key).is_some_and(|(_, best)| *best == position);
        if let Some(store) = store {
            if let FoundAs::Unlisted { is_named: false } = item.found_as
                && let Some(window) = store.window(&item.session_id)?
            {
                (key, is_current) = (window.key, false);
            }
            // On a tie the database wins, so a second run changes nothing. A damaged entry is never overwritten.
            let is_older = |entry| super::precedence::replaces_stored(item.active_at, &entry);
            is_current &= store.entry(&key).is_ok_and(|stored| stored.is_none_or(is_older));
        }
        let role = if is_current { Role::Current } else { Role::Kept };
        let session_id = item.session_id.clone();
        placements.push(Placement {
            item: position,
            key,
            session_id,
            role,
            copies: false,
            stored_events: 0,
            first_new_line: 1,
        });
    }
    // History needs its key to exist. Within each role, the order of ids is the order of the database's indexes.
    placements.sort_by(|a, b| (a.role, &a.session_id).cmp(&(b.role, &b.session_id)));
    Ok(placements)
}

/// The agent's sessions in the order in which to write them. `go_on` may end a long comparison with an error.
///
/// A stored transcript is only ever extended. Where the file has taken another course, it is stored whole beside
/// the other, under the first id of the form `<id>-import-<n>` that is free or already holds it.
pub fn place(
    manifest: &Manifest,
    agent: &AgentId,
    store: Option<&Reader>,
    findings: &mut Findings,
    go_on: &dyn Fn() -> Result<()>,
) -> Result<Vec<Placement>> {
    let mut placements = assign(manifest, agent, store)?;
    let mut claimed = HashMap::new();
    for placement in &mut placements {
        go_on()?;
        let item = &manifest.items[placement.item];
        let Some(file) = &item.file else { continue };
        for copy in 1.. {
            let line = match claimed.get(&placement.session_id) {
                Some(other) if Rc::ptr_eq(other, file) => break,
                Some(_) => 1,
                None => match fit(item, &placement.session_id, store, findings).context(|| &item.key)? {
                    Fit::Whole => break,
                    Fit::Start { events, line } => {
                        (placement.copies, placement.stored_events) = (file.bytes > 0, events);
                        placement.first_new_line = placement.first_new_line.max(line);
                        break;
                    }
                    Fit::Diverged { line } => line,
                },
            };
            placement.first_new_line = placement.first_new_line.max(line);
            placement.session_id = SessionId::new(format!("{:.MAX_COPY_STEM$}-import-{copy}", item.session_id));
        }
        if placement.session_id != item.session_id {
            let message =
                format!("differs from another transcript with its id; both are kept, this as {}", placement.session_id);
            findings.add(&file.path, placement.first_new_line, Flaw::Diverged, message);
        }
        claimed.entry(placement.session_id.clone()).or_insert_with(|| Rc::clone(file));
    }
    report_roles(manifest, &placements, store, findings);
    Ok(placements)
}

fn report_roles(manifest: &Manifest, placements: &[Placement], store: Option<&Reader>, findings: &mut Findings) {
    let stored_id = |key: &SessionKey| store?.current_session_id(key).ok()?;
    for placement in placements {
        let (item, key) = (&manifest.items[placement.item], &placement.key);
        let rival = || stored_id(key).filter(|id| *id != placement.session_id);
        let (flaw, message) = match (item.found_as, placement.role) {
            (FoundAs::Unlisted { .. }, Role::Kept) if *key != item.key || !key.contains(":recovered:") => {
                (Flaw::Unlisted, format!("is in no entry; kept as history of {key}"))
            }
            (FoundAs::Unlisted { .. }, _) => {
                (Flaw::Unlisted, format!("is in no entry; kept as the archived session {key}"))
            }
            (_, Role::Current) if rival().is_some() => {
                (Flaw::Superseded, format!("{key}: the database has an older session, which becomes its history"))
            }
            (_, Role::Kept) if stored_id(key).as_ref() != Some(&placement.session_id) => {
                (Flaw::Superseded, format!("{key}: a newer session stays current, and this one becomes its history"))
            }
            _ => continue,
        };
        let (file, line) = item.origin(&manifest.folder.index);
        findings.add(file, line, flaw, message);
    }
}
