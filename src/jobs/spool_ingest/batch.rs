//! One batch of spooled messages, from reading them to taking their files out of the queue.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use indexmap::IndexMap;

use super::Agents;
use super::refusals::{Destination, Refusal, Refusals};
use super::screen::Screen;
use crate::apply::{Applied, Parcel, was_taken};
use crate::base::{Result, crash};
use crate::jobs::{Pass, Report};
use crate::journal::{Identity, Receipt};
use crate::policy::arrival::notices;
use crate::policy::message::Message;
use crate::spool::{self, Item, Place, Position, Queue, Refused, SpoolFile};

/// Enough to make the commits' cost small, and few enough for a transaction of about a fifth of a second.
const MAX_MESSAGES: usize = 5000;
const MAX_BYTES: usize = 4 * 1024 * 1024;

/// A message as it stands in its file.
struct Envelope {
    file: Rc<SpoolFile>,
    number: u64,
    item: Item,
    /// Its place in the batch.
    order: usize,
}

impl Envelope {
    fn place(&self) -> Place {
        Place { file_id: self.file.id, number: self.number }
    }

    fn identity(&self) -> Identity {
        self.place().identity(self.item.bytes())
    }
}

/// The file being read, counted by messages.
#[derive(Default)]
struct Reading {
    file_id: u64,
    in_batch: usize,
    /// In the latest batches that set aside all they had of this file.
    refused_in_a_row: usize,
}

pub struct Ingest<'a, 'r> {
    pass: Pass<'a>,
    agents: &'a dyn Agents,
    queue: &'a Queue,
    pub report: &'r mut Report,
    screen: Screen<'a>,
    pending: Vec<(Envelope, Message, Receipt)>,
    refusals: Refusals<'a>,
    /// The messages and whole files in this batch, refused or not.
    size: usize,
    bytes: usize,
    reading: Reading,
    /// Read to their end, and removable once `pending` is dealt with.
    finished: Vec<Rc<SpoolFile>>,
    /// Files with a message that has to wait.
    kept: HashSet<u64>,
    /// Agents and sessions in which a message waits, so that later ones must too.
    held_agents: HashSet<String>,
    held_sessions: HashSet<(String, String)>,
    /// For each agent that got a message, the key written last.
    pub written: IndexMap<String, String>,
    /// A running gateway is still to answer some message.
    pub under_way: bool,
    /// When a file last left the queue.
    pub taken_at: Option<Instant>,
}

impl<'a, 'r> Ingest<'a, 'r> {
    pub fn new(pass: Pass<'a>, agents: &'a dyn Agents, queue: &'a Queue, report: &'r mut Report) -> Self {
        Self {
            pass,
            agents,
            queue,
            report,
            screen: Screen::new(pass.env, !pass.dry_run),
            pending: Vec::new(),
            refusals: Refusals::new(pass, queue),
            size: 0,
            bytes: 0,
            reading: Reading::default(),
            finished: Vec::new(),
            kept: HashSet::new(),
            held_agents: HashSet::new(),
            held_sessions: HashSet::new(),
            written: IndexMap::new(),
            under_way: false,
            taken_at: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.size.max(self.finished.len()) >= MAX_MESSAGES || self.bytes >= MAX_BYTES
    }

    pub fn add(&mut self, file: &Rc<SpoolFile>, number: u64, item: Item) {
        if self.reading.file_id != file.id {
            self.reading = Reading { file_id: file.id, ..Reading::default() };
        }
        self.reading.in_batch += 1;
        self.size += 1;
        self.bytes += if matches!(item, Item::Oversized(_)) { MAX_BYTES } else { item.bytes().len() };
        let envelope = Envelope { file: Rc::clone(file), number, item, order: self.size };
        let parsed = envelope.item.json().and_then(|json| {
            let message = spool::parse_message(json, &self.pass.env.site.settings.zone)?;
            notices::check_size(&message)?;
            Ok((spool::receipt(&message, envelope.place(), json), message))
        });
        match parsed {
            Ok((receipt, message)) => self.pending.push((envelope, message, receipt)),
            Err(reason) => self.refuse(envelope, Destination::default(), reason),
        }
    }

    pub fn set_aside_file(&mut self, path: &Path, reason: &str) -> Result<()> {
        self.size += 1;
        self.refusals.set_aside_file(path, reason, self.report)
    }

    pub fn finish_file(&mut self, file: Rc<SpoolFile>) {
        self.finished.push(file);
    }

    /// Lets the next reading go on from `position`, unless a message before it waits. Call it after a flush.
    pub fn leave_file(&self, file: &SpoolFile, position: Position) -> Result<()> {
        if self.pass.dry_run || self.kept.contains(&file.id) { Ok(()) } else { self.queue.bookmark(file, position) }
    }

    /// How many of the file's messages were set aside, up to the last flush, with nothing else between them.
    pub fn refused_in_a_row(&self, file: &SpoolFile) -> usize {
        if self.reading.file_id == file.id { self.reading.refused_in_a_row } else { 0 }
    }

    /// Delivers what is pending, sets aside what was refused, and takes out each file with nothing left to wait for.
    pub fn flush(&mut self) -> Result<()> {
        (self.size, self.bytes) = (0, 0);
        self.deliver_pending()?;
        let refused = self.refusals.commit(self.report)?.get(&self.reading.file_id).copied().unwrap_or(0);
        let all_refused = refused == std::mem::take(&mut self.reading.in_batch);
        self.reading.refused_in_a_row = if all_refused { self.reading.refused_in_a_row + refused } else { 0 };
        for file in std::mem::take(&mut self.finished) {
            if !self.kept.remove(&file.id) && !self.pass.dry_run {
                self.queue.take_out(&file)?;
                self.taken_at = Some(Instant::now());
                crash::point("after-file-removal");
            }
        }
        Ok(())
    }

    fn deliver_pending(&mut self) -> Result<()> {
        let (env, mut pending) = (self.pass.env, std::mem::take(&mut self.pending));
        // Before the receipts are read: another thread may settle such a batch at any moment, and add to them.
        for agent in env.journal.agents_with_unsettled_messages()?.into_iter().filter(|_| !self.pass.dry_run) {
            self.report.wait(format!("agent {agent}: an interrupted batch has to be settled first"));
            self.held_agents.insert(agent);
        }
        if env.site.gateway.running {
            // The gateway might take a message this time, though it is in `failed/` and later ones have passed it.
            // One without an id has the receipt of its place, and is passed over below.
            let mut places = env.journal.digests(pending.iter().map(|(envelope, ..)| envelope.identity()))?.into_iter();
            pending.retain(|(_, message, _)| places.next() == Some(None) || message.id.is_none());
        }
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
                Some(_) => {
                    let reason =
                        "a message with this id and source came before, with other text; give it an id of its own";
                    self.refuse(envelope, Destination::default(), reason.into());
                }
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
                    Ok(Err(reason)) => self.refuse(envelope, Destination::default(), reason),
                    Err(error) => {
                        self.report.error(&error);
                        self.keep(&envelope);
                    }
                },
            }
        }
        if self.pass.dry_run {
            for (agent, (envelopes, parcels)) in by_agent {
                for (envelope, parcel) in envelopes.iter().zip(&parcels) {
                    self.report.plan(
                        &agent,
                        &parcel.key,
                        "deliver",
                        &format!("{}:{}", envelope.file.name, envelope.number),
                    );
                }
                self.report.count("delivered", parcels.len());
            }
            return Ok(());
        }
        let (mut sent, mut messages) = (Vec::new(), Vec::new());
        for (agent, (envelopes, parcels)) in by_agent {
            let keys: Vec<String> = parcels.iter().map(|parcel| parcel.key.clone()).collect();
            sent.push((agent.clone(), envelopes, keys));
            messages.push((agent, parcels));
        }
        for ((agent, envelopes, keys), outcomes) in sent.into_iter().zip(self.agents.deliver(messages)) {
            self.take_outcomes(&agent, envelopes, &keys, outcomes);
        }
        Ok(())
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

    fn take_outcomes(
        &mut self,
        agent: &str,
        envelopes: Vec<Envelope>,
        keys: &[String],
        outcomes: Result<Vec<Applied>>,
    ) {
        let outcomes = match outcomes {
            Ok(outcomes) => outcomes,
            Err(error) => {
                self.report.error(&error);
                self.held_agents.insert(agent.to_owned());
                envelopes.iter().for_each(|envelope| self.keep(envelope));
                return;
            }
        };
        self.report.any_success = true;
        let (mut delivered, mut last_key) = (0, None);
        for ((envelope, key), outcome) in envelopes.into_iter().zip(keys).zip(outcomes) {
            match outcome {
                Applied::Done => (delivered, last_key) = (delivered + 1, Some(key)),
                Applied::Already => self.report.count("duplicate", 1),
                Applied::Refused(reason) => {
                    self.refuse(envelope, Destination { agent: agent.to_owned(), key: key.clone() }, reason)
                }
                waiting => {
                    match waiting {
                        Applied::Failed(error) => self.report.error(&error),
                        Applied::Busy(reason) => self.report.wait(format!("{key}: {reason}")),
                        _ => self.under_way = true,
                    }
                    self.held_sessions.insert((agent.to_owned(), key.clone()));
                    self.keep(&envelope);
                }
            }
        }
        if let Some(key) = last_key {
            self.report.count("delivered", delivered);
            self.report.changed = true;
            self.written.insert(agent.to_owned(), key.clone());
        }
    }

    fn refuse(&mut self, envelope: Envelope, destination: Destination, reason: String) {
        let (order, identity, place) = (envelope.order, envelope.identity(), envelope.place());
        let message = Refused { source: envelope.file.name.clone(), place, item: envelope.item, reason };
        self.refusals.add(Refusal { order, identity, message, destination });
    }
}
