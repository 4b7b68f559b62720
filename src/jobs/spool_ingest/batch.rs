//! One batch of spooled messages, from reading them to removing their files.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexMap;

use super::screen::Screen;
use crate::apply::{Outcome, Parcel, Target, was_taken};
use crate::base::text::printable;
use crate::base::{Context, Result, crash, files};
use crate::jobs::{Pass, Report};
use crate::journal::{Deed, Effects, Identity, Receipt};
use crate::policy::message::Message;
use crate::spool::{self, Item, Place, Queue, SpoolFile};

/// Enough to make the commits' cost small, and few enough for a transaction of about a fifth of a second.
const MAX_MESSAGES: usize = 5000;
const MAX_BYTES: usize = 4 * 1024 * 1024;

/// A message as it stands in its file.
struct Envelope {
    file: Rc<SpoolFile>,
    number: u64,
    item: Item,
}

impl Envelope {
    fn place(&self) -> Place {
        Place { file_id: self.file.id, number: self.number }
    }

    fn identity(&self) -> Identity {
        self.place().identity(self.item.json().unwrap_or_default().as_bytes())
    }
}

pub struct Ingest<'a, 'r> {
    pass: Pass<'a>,
    queue: &'a Queue,
    pub report: &'r mut Report,
    screen: Screen<'a>,
    pending: Vec<(Envelope, Message, Receipt)>,
    pending_bytes: usize,
    /// Read to their end, and removable once `pending` is dealt with.
    finished: Vec<Rc<SpoolFile>>,
    /// Files with a message that has to wait.
    kept: HashSet<u64>,
    /// Files whose places have receipts in the journal.
    with_place_receipts: HashSet<u64>,
    /// Agents and sessions in which a message waits, so that later ones must too.
    held_agents: HashSet<String>,
    held_sessions: HashSet<(String, String)>,
    /// For each agent that got a message, the key written last.
    pub written: IndexMap<String, String>,
    /// A running gateway is still to answer some message.
    pub under_way: bool,
}

impl<'a, 'r> Ingest<'a, 'r> {
    pub fn new(pass: Pass<'a>, queue: &'a Queue, report: &'r mut Report) -> Self {
        Self {
            pass,
            queue,
            report,
            screen: Screen::new(pass.env, !pass.dry_run),
            pending: Vec::new(),
            pending_bytes: 0,
            finished: Vec::new(),
            kept: HashSet::new(),
            with_place_receipts: HashSet::new(),
            held_agents: HashSet::new(),
            held_sessions: HashSet::new(),
            written: IndexMap::new(),
            under_way: false,
        }
    }

    pub fn is_full(&self) -> bool {
        self.pending.len().max(self.finished.len()) >= MAX_MESSAGES || self.pending_bytes >= MAX_BYTES
    }

    pub fn add(&mut self, file: &Rc<SpoolFile>, number: u64, item: Item) -> Result<()> {
        let envelope = Envelope { file: Rc::clone(file), number, item };
        let parsed = envelope.item.json().and_then(|json| {
            let message = spool::parse_message(json, &self.pass.env.site.settings.zone)?;
            self.pending_bytes += json.len();
            Ok((spool::receipt(&message, envelope.place(), json), message))
        });
        match parsed {
            Ok((receipt, message)) => {
                if message.id.is_none() {
                    self.with_place_receipts.insert(file.id);
                }
                self.pending.push((envelope, message, receipt));
                Ok(())
            }
            Err(reason) => self.set_aside(envelope, None, &reason),
        }
    }

    pub fn finish_file(&mut self, file: Rc<SpoolFile>) {
        self.finished.push(file);
    }

    /// Delivers what is pending, then removes each file that has nothing left to wait for.
    pub fn flush(&mut self) -> Result<()> {
        let (env, pending) = (self.pass.env, std::mem::take(&mut self.pending));
        self.pending_bytes = 0;
        let (known, now) = (env.journal.digests(pending.iter().map(|(.., receipt)| receipt.0))?, env.now());
        let mut in_batch: HashMap<Identity, i64> = HashMap::with_capacity(pending.len());
        let mut by_agent: IndexMap<String, (Vec<Envelope>, Vec<Parcel>)> = IndexMap::new();
        let may_store = !env.site.gateway.running && !self.pass.dry_run;
        let sent_before = if may_store { env.journal.dispatched()? } else { HashSet::new() };
        for ((envelope, message, receipt), known) in pending.into_iter().zip(known) {
            let Receipt(identity, digest) = receipt;
            match known.or_else(|| in_batch.get(&identity).copied()) {
                Some(earlier) if earlier == digest => self.report.count("duplicate", 1),
                Some(_) if message.id.is_none() => {}
                Some(_) => self.set_aside(
                    envelope,
                    None,
                    "a message with this id and source came before, with other text; give it an id of its own",
                )?,
                // The gateway might take it this time, though it is in `failed/` and later ones have passed it.
                None if env.site.gateway.running && self.is_set_aside(&envelope)? => {}
                None => match self.screen.screen(message, receipt, now) {
                    Ok(Ok((agent, parcel))) if self.is_held(&agent, &parcel.key) => self.keep(&envelope),
                    Ok(Ok((agent, parcel)))
                        if sent_before.contains(&identity)
                            && was_taken(env, &env.site.layout.store(&agent), &parcel)? =>
                    {
                        self.report.count("delivered", 1)
                    }
                    Ok(Ok((agent, parcel))) => {
                        in_batch.insert(identity, digest);
                        let (envelopes, parcels) = by_agent.entry(agent).or_default();
                        envelopes.push(envelope);
                        parcels.push(parcel);
                    }
                    Ok(Err(reason)) => self.set_aside(envelope, None, &reason)?,
                    Err(error) => {
                        self.report.error(&error);
                        self.keep(&envelope);
                    }
                },
            }
        }
        for (agent, (envelopes, parcels)) in by_agent {
            self.deliver(&agent, envelopes, &parcels)?;
        }
        self.remove_finished()
    }

    fn is_held(&self, agent: &str, key: &str) -> bool {
        self.pass.agent.is_some_and(|only| only != agent)
            || self.held_agents.contains(agent)
            || (!self.held_sessions.is_empty() && self.held_sessions.contains(&(agent.to_owned(), key.to_owned())))
    }

    fn keep(&mut self, envelope: &Envelope) {
        self.kept.insert(envelope.file.id);
        self.report.count("waiting", 1);
    }

    fn deliver(&mut self, agent: &str, envelopes: Vec<Envelope>, parcels: &[Parcel]) -> Result<()> {
        let env = self.pass.env;
        if self.pass.dry_run {
            for (envelope, parcel) in envelopes.iter().zip(parcels) {
                self.report.plan(agent, &parcel.key, "deliver", &origin(envelope));
            }
            self.report.count("delivered", parcels.len());
            return Ok(());
        }
        let outcomes = match Target::open(env, &env.site.layout.store(agent)).and_then(|target| target.deliver(parcels))
        {
            Ok(outcomes) => outcomes,
            Err(error) => {
                self.report.error(&error);
                self.held_agents.insert(agent.to_owned());
                envelopes.iter().for_each(|envelope| self.keep(envelope));
                return Ok(());
            }
        };
        self.report.any_success = true;
        let (mut delivered, mut last_key) = (0, None);
        for ((envelope, parcel), outcome) in envelopes.into_iter().zip(parcels).zip(outcomes) {
            match outcome {
                Outcome::Done => (delivered, last_key) = (delivered + 1, Some(&parcel.key)),
                Outcome::Already => self.report.count("duplicate", 1),
                Outcome::Refused(reason) => self.set_aside(envelope, Some((agent, &parcel.key)), &reason)?,
                waiting => {
                    match waiting {
                        Outcome::Failed(error) => self.report.error(&error),
                        Outcome::Wait(reason) => self.report.wait(format!("{}: {reason}", parcel.key)),
                        _ => self.under_way = true,
                    }
                    self.held_sessions.insert((agent.to_owned(), parcel.key.clone()));
                    self.keep(&envelope);
                }
            }
        }
        if let Some(key) = last_key {
            self.report.count("delivered", delivered);
            self.report.changed = true;
            self.written.insert(agent.to_owned(), key.clone());
        }
        Ok(())
    }

    fn is_set_aside(&mut self, envelope: &Envelope) -> Result<bool> {
        let has_receipt = self.pass.env.journal.digests([envelope.identity()].into_iter())? != [None];
        self.with_place_receipts.extend(has_receipt.then_some(envelope.file.id));
        Ok(has_receipt)
    }

    /// The place gets a receipt, so that a file which stays for other messages does not set this one aside again.
    fn set_aside(&mut self, envelope: Envelope, session: Option<(&str, &str)>, reason: &str) -> Result<()> {
        let (place, origin) = (envelope.place(), origin(&envelope));
        let identity = envelope.identity();
        if self.is_set_aside(&envelope)? {
            return Ok(());
        }
        self.with_place_receipts.insert(place.file_id);
        let store = || self.queue.set_aside(&envelope.file.path, place, envelope.item, reason);
        let path = (!self.pass.dry_run).then(store).transpose()?;
        crash::point("after-set-aside");
        self.note_set_aside(path, &origin, session, reason, Some(Receipt(identity, 0)))
    }

    pub fn set_aside_file(&mut self, path: &std::path::Path, reason: &str) -> Result<()> {
        let moved = (!self.pass.dry_run).then(|| self.queue.set_aside_file(path, reason)).transpose()?;
        self.note_set_aside(moved, &path.file_name().unwrap_or_default().to_string_lossy(), None, reason, None)
    }

    fn note_set_aside(
        &mut self,
        path: Option<PathBuf>,
        origin: &str,
        session: Option<(&str, &str)>,
        reason: &str,
        receipt: Option<Receipt>,
    ) -> Result<()> {
        let (env, (agent, key), reason) = (self.pass.env, session.unwrap_or_default(), format!("{origin}: {reason}"));
        self.report.count("set-aside", 1);
        (self.report.partial, self.report.any_success) = (true, true);
        let Some(path) = path else {
            self.report.plan(agent, key, "set-aside", &reason);
            return Ok(());
        };
        tracing::warn!(file = %printable(&path.to_string_lossy()), "set aside: {}", printable(&reason));
        let records = vec![env.record(key, Deed::SetAside, "spool", reason, None)];
        env.journal.record(agent, &Effects { records, receipts: receipt.into_iter().collect(), ..Effects::default() })
    }

    /// The removals are durable before the receipts go that would catch a file's return after power loss.
    fn remove_finished(&mut self) -> Result<()> {
        let mut forgettable = Vec::new();
        for file in std::mem::take(&mut self.finished) {
            let has_receipts = self.with_place_receipts.remove(&file.id);
            if self.kept.remove(&file.id) || self.pass.dry_run {
                continue;
            } else if !file.is_unchanged() {
                self.report.unfinished = true;
                continue;
            }
            files::if_exists(std::fs::remove_file(&file.path)).at(&file.path)?;
            crash::point("after-file-removal");
            forgettable.extend(has_receipts.then_some(file.id));
        }
        if !forgettable.is_empty() {
            files::sync_dir(&self.queue.new)?;
            self.pass.env.journal.forget_files(&forgettable)?;
        }
        Ok(())
    }
}

fn origin(envelope: &Envelope) -> String {
    format!("{}:{}", envelope.file.path.file_name().unwrap_or_default().to_string_lossy(), envelope.number)
}
