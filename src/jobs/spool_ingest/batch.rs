//! One batch of spooled messages, from reading them to taking their files out of the queue.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;

use super::IngestContext;
use super::admission::{Admission, Admitted};
use super::refusals::{Destination, Refusals, RefusedMessage};
use crate::apply::{self, Applied, RoutedMessage, settle_turn};
use crate::base::Result;
use crate::jobs::{Count, Report};
use crate::journal::{Identity, Receipt};
use crate::model::{AgentId, SessionKey};
use crate::policy::arrival::notices;
use crate::policy::message::{FailedTurn, Message};
use crate::spool::{self, Item, Place, Position, Refused, SpoolFile};

/// Enough to make the commits' cost small, and few enough for a transaction of about a fifth of a second.
const MAX_MESSAGES: usize = 5000;
const MAX_BYTES: usize = 4 * 1024 * 1024;

/// A message as it stands in its file.
struct SpooledMessage {
    file: Rc<SpoolFile>,
    number: u64,
    item: Item,
    /// Its place in the batch.
    order: usize,
}

impl SpooledMessage {
    fn place(&self) -> Place {
        Place { file_id: self.file.id, number: self.number }
    }

    fn origin(&self) -> String {
        format!("{}:{}", self.file.name, self.number)
    }

    fn identity(&self) -> Identity {
        self.place().identity(self.item.bytes())
    }

    fn refusal(self, destination: Destination, reason: String) -> RefusedMessage {
        let (order, identity, place) = (self.order, self.identity(), self.place());
        let message =
            Refused { source: self.file.name.clone(), place, item: self.item, reason, has_failed_turn: false };
        RefusedMessage { order, identity, message, destination, turn_receipt: None }
    }
}

/// A message that has been read, and is still to be admitted.
struct Pending {
    spooled: SpooledMessage,
    message: Message,
    receipt: Receipt,
}

/// A message on its way to an agent.
struct Sent {
    spooled: SpooledMessage,
    key: SessionKey,
    receipt: Receipt,
    is_retry: bool,
}

#[derive(Default)]
struct AgentsShare {
    sent: Vec<Sent>,
    routed_messages: Vec<RoutedMessage>,
}

/// Agents and sessions in which a message waits, so that later ones must too.
#[derive(Default)]
pub struct Holds {
    everything: bool,
    agents: HashSet<AgentId>,
    sessions: HashMap<AgentId, HashSet<SessionKey>>,
}

impl Holds {
    pub fn everything() -> Self {
        Self { everything: true, ..Self::default() }
    }

    fn contains(&self, agent: &AgentId, key: &SessionKey) -> bool {
        self.everything
            || self.agents.contains(agent)
            || self.sessions.get(agent).is_some_and(|keys| keys.contains(key))
    }
}

/// The file being read, counted by messages.
#[derive(Default)]
struct CurrentFile {
    file_id: u64,
    in_batch: usize,
    /// In the latest batches that set aside all they had of this file.
    refused_in_a_row: usize,
}

pub struct Ingest<'a, 'r> {
    context: IngestContext<'a>,
    pub report: &'r mut Report,
    admission: Admission<'a>,
    pending: Vec<Pending>,
    refusals: Refusals<'a>,
    /// The messages and whole files in this batch, refused or not.
    size: usize,
    bytes: usize,
    reading: CurrentFile,
    /// Read to their end, and removable once `pending` is dealt with.
    finished: Vec<Rc<SpoolFile>>,
    /// Files with a message that has to wait.
    kept: HashSet<u64>,
    holds: Holds,
    /// For each agent that got a message, the key written last.
    pub written: IndexMap<AgentId, SessionKey>,
    /// A running gateway is still to answer some message.
    pub under_way: bool,
}

impl<'a, 'r> Ingest<'a, 'r> {
    pub fn new(context: IngestContext<'a>, holds: Holds, report: &'r mut Report) -> Self {
        Self {
            context,
            report,
            admission: Admission::new(context.pass.env),
            pending: Vec::new(),
            refusals: Refusals::new(context),
            size: 0,
            bytes: 0,
            reading: CurrentFile::default(),
            finished: Vec::new(),
            kept: HashSet::new(),
            holds,
            written: IndexMap::new(),
            under_way: false,
        }
    }

    pub fn is_full(&self) -> bool {
        self.size.max(self.finished.len()) >= MAX_MESSAGES || self.bytes >= MAX_BYTES
    }

    pub fn add(&mut self, file: &Rc<SpoolFile>, number: u64, item: Item) {
        if self.reading.file_id != file.id {
            self.reading = CurrentFile { file_id: file.id, ..CurrentFile::default() };
        }
        self.reading.in_batch += 1;
        self.size += 1;
        self.bytes += if matches!(item, Item::Oversized(_)) { MAX_BYTES } else { item.bytes().len() };
        let spooled = SpooledMessage { file: Rc::clone(file), number, item, order: self.size };
        let parsed = spooled.item.json().and_then(|json| {
            let message = spool::parse_message(json, &self.context.pass.env.directory.settings.zone)?;
            notices::check_size(&message)?;
            Ok((spool::receipt(&message, spooled.place(), json), message))
        });
        match parsed {
            Ok((receipt, message)) => self.pending.push(Pending { spooled, message, receipt }),
            Err(reason) => self.refuse(spooled, Destination::default(), reason),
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
        if self.kept.contains(&file.id) { Ok(()) } else { self.context.spool.bookmark(file, position) }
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
            if !self.kept.remove(&file.id) {
                self.context.spool.take_out(&file)?;
            }
        }
        Ok(())
    }

    fn deliver_pending(&mut self) -> Result<()> {
        for agent in self.context.spool.unsettled_agents()? {
            self.report.wait(format!("agent {agent}: an interrupted batch has to be settled first"));
            self.holds.agents.insert(agent);
        }
        let (mut sent, mut messages) = (Vec::new(), Vec::new());
        for (agent, share) in self.admit_pending()? {
            sent.push((agent.clone(), share.sent));
            messages.push((agent, share.routed_messages));
        }
        for ((agent, sent), results) in sent.into_iter().zip(self.context.agents.deliver(messages)) {
            match results {
                Ok(results) => self.take_results(&agent, sent, results),
                Err(error) => {
                    self.report.error(&error);
                    sent.iter().for_each(|message| self.keep(&message.spooled, &agent, &message.key));
                    self.holds.agents.insert(agent);
                }
            }
        }
        Ok(())
    }

    /// By agent, the pending messages that are new and may go to their sessions now. It deals with the others.
    fn admit_pending(&mut self) -> Result<IndexMap<AgentId, AgentsShare>> {
        let (env, mut pending) = (self.context.pass.env, std::mem::take(&mut self.pending));
        let mut passed_over =
            apply::spool::passed_over(env, pending.iter().map(|pending| pending.spooled.identity()))?.into_iter();
        // One without an id has the receipt of its place, and is passed over below.
        pending.retain(|pending| passed_over.next() == Some(false) || pending.message.identifying_id().is_none());
        let identities: Vec<Identity> = pending.iter().map(|pending| pending.receipt.0).collect();
        let (known, in_flight) = (self.context.spool.digests(&identities)?, apply::spool::left_in_flight(env)?);
        let mut in_batch: HashMap<Identity, i64> = HashMap::with_capacity(pending.len());
        let (mut by_agent, now) = (IndexMap::<AgentId, AgentsShare>::new(), env.now());
        for (Pending { spooled, message, receipt }, known) in pending.into_iter().zip(known) {
            let Receipt(identity, digest) = receipt;
            match known.or_else(|| in_batch.get(&identity).copied()) {
                Some(earlier) if earlier == digest => self.report.count(Count::Duplicate, 1),
                Some(_) if message.identifying_id().is_none() => {}
                Some(_) => {
                    let reason =
                        "a message with this id and source came before, with other text; give it an id of its own";
                    self.refuse(spooled, Destination::default(), reason.into());
                }
                None => match self.admission.check(message, receipt, now) {
                    Ok(Ok(Admitted { agent, routed })) => {
                        let is_retry = routed.message.failed_turn.is_some();
                        let sent = Sent { spooled, key: routed.key.clone(), receipt, is_retry };
                        if self.is_held(&agent, &routed.key) {
                            self.keep(&sent.spooled, &agent, &routed.key);
                        } else if in_flight.contains(&identity)
                            && let Some(applied) = settle_turn(env, &env.directory.layout.store(&agent), &routed)?
                        {
                            in_batch.insert(identity, digest);
                            self.take_results(&agent, vec![sent], vec![applied]);
                        } else {
                            in_batch.insert(identity, digest);
                            let share = by_agent.entry(agent).or_default();
                            share.sent.push(sent);
                            share.routed_messages.push(routed);
                        }
                    }
                    Ok(Err(reason)) => self.refuse(spooled, Destination::default(), reason),
                    Err(error) => {
                        self.report.error(&error);
                        self.keep(&spooled, &AgentId::default(), &SessionKey::default());
                    }
                },
            }
        }
        Ok(by_agent)
    }

    fn is_held(&self, agent: &AgentId, key: &SessionKey) -> bool {
        self.context.pass.agent.is_some_and(|only| only != agent) || self.holds.contains(agent, key)
    }

    fn keep(&mut self, spooled: &SpooledMessage, agent: &AgentId, key: &SessionKey) {
        self.kept.insert(spooled.file.id);
        self.report.count(Count::Waiting, 1);
        self.context.pass.env.list(self.report, agent, key, "wait", || spooled.origin());
    }

    fn take_results(&mut self, agent: &AgentId, sent: Vec<Sent>, results: Vec<Applied>) {
        self.report.any_success = true;
        self.context.spool.list_changes(agent, self.report);
        let (mut delivered, mut last_key) = (0, None);
        for (sent, applied) in sent.into_iter().zip(results) {
            if let Applied::Unanswered { turn, reason } = applied {
                self.set_aside_failed_turn(agent, sent, &turn, reason);
                continue;
            }
            let Sent { spooled, key, .. } = sent;
            match applied {
                Applied::Done => {
                    self.context.pass.env.list(self.report, agent, &key, "deliver", || spooled.origin());
                    delivered += 1;
                    last_key = Some(key);
                }
                Applied::Already => self.report.count(Count::Duplicate, 1),
                Applied::Refused(reason) => self.refuse(spooled, Destination { agent: agent.clone(), key }, reason),
                waiting => {
                    match waiting {
                        Applied::Failed(error) => self.report.error(&error),
                        Applied::Busy(reason) => self.report.wait(format!("{key}: {reason}")),
                        _ => self.under_way = true,
                    }
                    self.keep(&spooled, agent, &key);
                    self.holds.sessions.entry(agent.clone()).or_default().insert(key);
                }
            }
        }
        if let Some(key) = last_key {
            self.report.count(Count::Delivered, delivered);
            self.report.changed = true;
            self.written.insert(agent.clone(), key);
        }
    }

    fn set_aside_failed_turn(&mut self, agent: &AgentId, sent: Sent, turn: &FailedTurn, reason: String) {
        let mut refusal = sent.spooled.refusal(Destination { agent: agent.clone(), key: sent.key }, reason);
        refusal.message.mark_failed_turn(if sent.is_retry { None } else { Some(turn) });
        refusal.turn_receipt = Some(sent.receipt);
        self.refusals.add(refusal);
    }

    fn refuse(&mut self, spooled: SpooledMessage, destination: Destination, reason: String) {
        self.refusals.add(spooled.refusal(destination, reason));
    }
}
