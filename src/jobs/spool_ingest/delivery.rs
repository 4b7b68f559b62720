//! Brings a batch's messages to their agents. Each one ends as delivered, a repeat, refused or waiting.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::IngestContext;
use super::admission::{Admission, Admitted};
use super::refusals::{Destination, Refusals};
use super::spooled::{ParsedMessage, SpooledMessage};
use super::waiting::Waiting;
use crate::apply::{self, Applied, RoutedMessage, settle_turn};
use crate::base::Result;
use crate::jobs::{Count, Report};
use crate::journal::{ChangeKind, Identity, Receipt};
use crate::model::{AgentId, SessionKey, Timestamp, Worded};
use crate::policy::message::FailedTurn;

const ID_USED_BEFORE: &str = "a message with this id and source came before, with other text; give it an id of its own";

/// It lasts for one reading of the spool, through all of its batches.
pub struct Delivery<'a, 'r> {
    context: IngestContext<'a>,
    admission: Admission<'a>,
    pub refusals: Refusals<'a>,
    pub waiting: Waiting,
    pub progress: Progress,
    pub report: &'r mut Report,
}

#[derive(Default)]
pub struct Progress {
    /// For each agent that got a message, the key written last.
    pub written: IndexMap<AgentId, SessionKey>,
    /// A running gateway is still to answer some message.
    pub under_way: bool,
}

/// What stays here of a message while its agent has it.
struct Sent {
    spooled: SpooledMessage,
    key: SessionKey,
    receipt: Receipt,
    is_retry: bool,
}

/// One agent's messages, in the same order in both lists.
#[derive(Default)]
struct AgentsShare {
    sent: Vec<Sent>,
    routed_messages: Vec<RoutedMessage>,
}

impl<'a, 'r> Delivery<'a, 'r> {
    pub fn new(context: IngestContext<'a>, waiting: Waiting, report: &'r mut Report) -> Self {
        Self {
            context,
            admission: Admission::new(context.pass.env),
            refusals: Refusals::new(context),
            waiting,
            progress: Progress::default(),
            report,
        }
    }

    /// The caller commits the refusals afterwards.
    pub fn deliver(&mut self, mut messages: Vec<ParsedMessage>) -> Result<()> {
        for agent in self.context.spool.unsettled_agents()? {
            self.report.wait(format!("agent {agent}: an interrupted batch has to be settled first"));
            self.waiting.add_agent(agent);
        }
        self.drop_those_set_aside_before(&mut messages)?;
        let shares = self.share_out(messages)?;
        self.send(shares);
        Ok(())
    }

    /// A file that stays is read again. A message without an id is known by its place, so `drop_repeat` finds that one.
    fn drop_those_set_aside_before(&self, messages: &mut Vec<ParsedMessage>) -> Result<()> {
        let places = messages.iter().map(|parsed| parsed.spooled.identity());
        let mut is_passed_over = apply::spool::passed_over(self.context.pass.env, places)?.into_iter();
        messages.retain(|parsed| is_passed_over.next() == Some(false) || parsed.message.identifying_id().is_none());
        Ok(())
    }

    /// By agent, the messages that are new and may go to their sessions now. It deals with the others.
    fn share_out(&mut self, messages: Vec<ParsedMessage>) -> Result<IndexMap<AgentId, AgentsShare>> {
        let env = self.context.pass.env;
        let identities: Vec<Identity> = messages.iter().map(|parsed| parsed.receipt.0).collect();
        let stored_digests = self.context.spool.digests(&identities)?;
        let in_flight = apply::spool::left_in_flight(env)?;
        let now = env.now();

        let mut digests_in_batch: HashMap<Identity, i64> = HashMap::with_capacity(messages.len());
        let mut shares = IndexMap::<AgentId, AgentsShare>::new();
        for (parsed, stored_digest) in messages.into_iter().zip(stored_digests) {
            let Receipt(identity, digest) = parsed.receipt;
            if let Some(earlier) = stored_digest.or_else(|| digests_in_batch.get(&identity).copied()) {
                self.drop_repeat(parsed, earlier == digest);
                continue;
            }
            let Some((sent, Admitted { agent, routed })) = self.admit(parsed, now) else { continue };
            digests_in_batch.insert(identity, digest);
            // A gateway that has stopped since may have taken it.
            if in_flight.contains(&identity)
                && let Some(applied) = settle_turn(env, &env.directory.layout.store(&agent), &routed)?
            {
                self.take_results(&agent, vec![sent], vec![applied]);
                continue;
            }
            let share = shares.entry(agent).or_default();
            share.sent.push(sent);
            share.routed_messages.push(routed);
        }
        Ok(shares)
    }

    /// For a message whose identity has a receipt. With no id and another digest, that is from setting it aside.
    fn drop_repeat(&mut self, parsed: ParsedMessage, has_same_text: bool) {
        if has_same_text {
            self.report.count(Count::Duplicate, 1);
        } else if parsed.message.identifying_id().is_some() {
            self.refuse(parsed.spooled, Destination::default(), ID_USED_BEFORE.into());
        }
    }

    /// `None` if it has been refused, or has to wait.
    fn admit(&mut self, parsed: ParsedMessage, now: Timestamp) -> Option<(Sent, Admitted)> {
        let ParsedMessage { spooled, message, receipt } = parsed;
        match self.admission.check(message, receipt, now) {
            Ok(Ok(Admitted { agent, routed })) if self.must_wait(&agent, &routed.key) => {
                self.leave_waiting(&spooled, &agent, &routed.key);
            }
            Ok(Ok(admitted)) => {
                let is_retry = admitted.routed.message.failed_turn.is_some();
                return Some((Sent { spooled, key: admitted.routed.key.clone(), receipt, is_retry }, admitted));
            }
            Ok(Err(reason)) => self.refuse(spooled, Destination::default(), reason),
            Err(error) => {
                self.report.error(&error);
                self.leave_waiting(&spooled, &AgentId::default(), &SessionKey::default());
            }
        }
        None
    }

    fn must_wait(&self, agent: &AgentId, key: &SessionKey) -> bool {
        self.context.pass.agent.is_some_and(|only| only != agent) || self.waiting.has_session(agent, key)
    }

    /// The agents work side by side. A fault of one leaves all of its messages waiting.
    fn send(&mut self, shares: IndexMap<AgentId, AgentsShare>) {
        let (sent, messages): (Vec<_>, Vec<_>) = shares
            .into_iter()
            .map(|(agent, share)| ((agent.clone(), share.sent), (agent, share.routed_messages)))
            .unzip();
        for ((agent, sent), results) in sent.into_iter().zip(self.context.agents.deliver(messages)) {
            match results {
                Ok(results) => self.take_results(&agent, sent, results),
                Err(error) => {
                    self.report.error(&error);
                    sent.iter().for_each(|message| self.leave_waiting(&message.spooled, &agent, &message.key));
                    self.waiting.add_agent(agent);
                }
            }
        }
    }

    fn take_results(&mut self, agent: &AgentId, sent: Vec<Sent>, results: Vec<Applied>) {
        let env = self.context.pass.env;
        self.report.any_success = true;
        self.context.spool.list_changes(agent, self.report);
        let mut delivered = 0;
        let mut last_key = None;
        for (sent, applied) in sent.into_iter().zip(results) {
            match applied {
                Applied::Done => {
                    env.list(self.report, agent, &sent.key, ChangeKind::Deliver.word(), || sent.spooled.origin());
                    delivered += 1;
                    last_key = Some(sent.key);
                }
                Applied::Already => self.report.count(Count::Duplicate, 1),
                Applied::Refused(reason) => {
                    self.refuse(sent.spooled, Destination { agent: agent.clone(), key: sent.key }, reason);
                }
                Applied::Unanswered { turn, reason } => self.set_aside_failed_turn(agent, sent, &turn, reason),
                Applied::Failed(error) => {
                    self.report.error(&error);
                    self.leave_session_waiting(agent, sent);
                }
                Applied::Busy(reason) => {
                    self.report.wait(format!("{}: {reason}", sent.key));
                    self.leave_session_waiting(agent, sent);
                }
                Applied::UnderWay | Applied::Changed => {
                    self.progress.under_way = true;
                    self.leave_session_waiting(agent, sent);
                }
            }
        }
        if let Some(key) = last_key {
            self.report.count(Count::Delivered, delivered);
            self.report.changed = true;
            self.progress.written.insert(agent.clone(), key);
        }
    }

    fn leave_waiting(&mut self, spooled: &SpooledMessage, agent: &AgentId, key: &SessionKey) {
        self.waiting.add_file(&spooled.file);
        self.report.count(Count::Waiting, 1);
        self.context.pass.env.list(self.report, agent, key, "wait", || spooled.origin());
    }

    fn leave_session_waiting(&mut self, agent: &AgentId, sent: Sent) {
        self.leave_waiting(&sent.spooled, agent, &sent.key);
        self.waiting.add_session(agent, sent.key);
    }

    fn set_aside_failed_turn(&mut self, agent: &AgentId, sent: Sent, turn: &FailedTurn, reason: String) {
        let mut refusal = sent.spooled.into_refusal(Destination { agent: agent.clone(), key: sent.key }, reason);
        refusal.message.mark_failed_turn(if sent.is_retry { None } else { Some(turn) });
        refusal.turn_receipt = Some(sent.receipt);
        self.refusals.add(refusal);
    }

    pub fn refuse(&mut self, spooled: SpooledMessage, destination: Destination, reason: String) {
        self.refusals.add(spooled.into_refusal(destination, reason));
    }
}
