//! A batch's refused messages and files, set aside together: one sync for each copy, and one for the folder.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;

use super::IngestContext;
use crate::base::Result;
use crate::base::text::count;
use crate::jobs::{Count, Report};
use crate::journal::{ChangeKind, Effects, Identity, Receipt};
use crate::model::{AgentId, CauseWord, SessionKey, Worded};
use crate::spool::{self, Refused};

/// Up to this many messages get a file each, to be mended one by one. More than this share a file.
const MAX_SINGLE_FILES: usize = 20;
const FROM_SPOOL: CauseWord = CauseWord::new("spool");

/// Where a refused message was going, if that was known.
#[derive(Clone, Default)]
pub struct Destination {
    pub agent: AgentId,
    pub key: SessionKey,
}

pub struct RefusedMessage {
    /// Its place in the batch.
    pub order: usize,
    pub identity: Identity,
    pub message: Refused,
    pub destination: Destination,
    /// Set if its session has it and its turn failed. The message has taken effect then, and gets this receipt.
    pub turn_receipt: Option<Receipt>,
}

pub struct Refusals<'a> {
    context: IngestContext<'a>,
    messages: Vec<RefusedMessage>,
    /// What the journal is still to record.
    effects: IndexMap<AgentId, Effects>,
}

impl<'a> Refusals<'a> {
    pub fn new(context: IngestContext<'a>) -> Self {
        Self { context, messages: Vec::new(), effects: IndexMap::new() }
    }

    pub fn add(&mut self, refusal: RefusedMessage) {
        self.messages.push(refusal);
    }

    /// It moves at once, while it is still the file that was judged.
    pub fn set_aside_file(&mut self, path: &Path, reason: &str, report: &mut Report) -> Result<()> {
        self.context.spool.set_aside_file(path, reason)?;
        let reason = format!("{}: {reason}", path.file_name().unwrap_or_default().to_string_lossy());
        report.count(Count::SetAside, 1);
        self.note(&Destination::default(), FROM_SPOOL, reason, report);
        Ok(())
    }

    /// Each place gets a receipt once its copy is durable, so that a file which stays for other messages does not
    /// set it aside again. Returns how many messages of each file were set aside now.
    pub fn commit(&mut self, report: &mut Report) -> Result<HashMap<u64, usize>> {
        let mut messages = std::mem::take(&mut self.messages);
        if !messages.is_empty() {
            let mut known =
                self.context.pass.env.journal.digests(messages.iter().map(|refusal| refusal.identity))?.into_iter();
            messages.retain(|_| known.next() == Some(None));
        }
        messages.sort_by_key(|refusal| refusal.order);
        let failed_turns: Vec<_> = messages.extract_if(.., |refusal| refusal.turn_receipt.is_some()).collect();
        let dispatched: Vec<_> = failed_turns.iter().filter_map(|refusal| refusal.turn_receipt).collect();
        for refusal in failed_turns {
            self.set_aside(vec![refusal], report)?;
        }
        let mut by_file = HashMap::new();
        for refusal in &messages {
            *by_file.entry(refusal.message.place.file_id).or_default() += 1;
        }
        for group in share_files(messages, &by_file) {
            self.set_aside(group, report)?;
        }
        if !self.effects.is_empty() {
            self.context.spool.commit_set_aside(std::mem::take(&mut self.effects))?;
        }
        for Receipt(identity, _) in dispatched {
            let (env, nobody) = (self.context.pass.env, AgentId::default());
            env.remember(|journal| journal.end_dispatch(identity, &nobody, &Effects::default()))?;
        }
        Ok(by_file)
    }

    fn set_aside(&mut self, group: Vec<RefusedMessage>, report: &mut Report) -> Result<()> {
        let destination = if let [only] = &group[..] { only.destination.clone() } else { Destination::default() };
        let turn_receipt = group[0].turn_receipt;
        let (receipts, messages): (Vec<_>, Vec<_>) =
            group.into_iter().map(|refusal| (Receipt(refusal.identity, 0), refusal.message)).unzip();
        let mut reason = spool::reasons(&messages).next().unwrap_or_default();
        if messages.len() > 1 {
            reason = format!("{}, starting with {reason}", count(messages.len(), "message"));
        }
        // A provider's error can quote the message or a key, so it stays out of the log.
        let (counted_as, logged) = match turn_receipt {
            Some(_) => (Count::TurnFailed, "its turn failed; `sessionwarden spool list` says why"),
            None => (Count::SetAside, reason.as_str()),
        };
        self.context.spool.set_aside(messages, logged)?;
        report.count(counted_as, receipts.len());
        let cause = if turn_receipt.is_some() { CauseWord::TURN_FAILED } else { FROM_SPOOL };
        self.note(&destination, cause, reason, report);
        if let Some(effects) = self.effects.get_mut(&destination.agent) {
            effects.receipts.extend(receipts.into_iter().chain(turn_receipt));
        }
        Ok(())
    }

    fn note(&mut self, destination: &Destination, cause: CauseWord, reason: String, report: &mut Report) {
        let (env, Destination { agent, key }) = (self.context.pass.env, destination);
        report.partial = true;
        report.any_success = true;
        report.changed = true;
        env.list(report, agent, key, ChangeKind::SetAside.word(), || reason.clone());
        let record = env.record(key, ChangeKind::SetAside, cause, reason, None);
        self.effects.entry(agent.clone()).or_default().records.push(record);
    }
}

/// The messages for each file in `failed/`. A flood from one file is kept apart from the few that came in others.
fn share_files(messages: Vec<RefusedMessage>, by_file: &HashMap<u64, usize>) -> Vec<Vec<RefusedMessage>> {
    let are_few = |number: usize| number <= MAX_SINGLE_FILES;
    let strays: usize = by_file.values().filter(|number| are_few(**number)).sum();
    let mut groups: Vec<Vec<RefusedMessage>> = Vec::new();
    // The flood that the last group holds, or `None` for strays.
    let mut last_flood = None;
    for refusal in messages {
        let flood = Some(refusal.message.place.file_id).filter(|id| !are_few(by_file[id]));
        let shares = flood == last_flood && (flood.is_some() || !are_few(strays));
        match groups.last_mut() {
            Some(group) if shares => group.push(refusal),
            _ => groups.push(vec![refusal]),
        }
        last_flood = flood;
    }
    groups
}
