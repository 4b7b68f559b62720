//! The matches in one conversation. Each is handed on as soon as the messages behind it have been read.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use serde::Serialize;

use crate::base::Result;
use crate::catalog::{Conversation, ConversationEvent, State};
use crate::model::utterance::Speaker;
use crate::model::{AgentId, ConversationId, SessionId, SessionKey, Timestamp};
use crate::policy::search::{Period, Place, Senders, Words, opening};

/// One message, with where it is and those around it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Match<'a> {
    #[serde(flatten)]
    pub source: &'a Source,
    #[serde(flatten)]
    pub message: &'a Message,
    pub before: &'a [Message],
    pub after: &'a [Message],
    /// In its conversation.
    #[serde(skip)]
    pub is_first: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub agent_id: AgentId,
    /// `None` if no session claims its transcript.
    pub key: Option<SessionKey>,
    pub session_id: SessionId,
    pub conversation: ConversationId,
    pub state: State,
    #[serde(skip)]
    pub state_in_words: &'static str,
    pub location: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub at: Option<Timestamp>,
    pub role: &'static str,
    pub sender: Option<String>,
    /// `None` too if someone may have typed it.
    pub sender_id: Option<String>,
    pub rewound: bool,
    pub excerpt: String,
    #[serde(skip)]
    pub is_match: bool,
    /// From 1 in each conversation. Neighbours have consecutive numbers.
    #[serde(skip)]
    pub number: usize,
}

/// It remembers nothing from one conversation to the next, so they can come in any order.
pub(super) struct Matcher<'a> {
    pub words: &'a Words,
    pub senders: Option<Senders<'a>>,
    pub period: Period,
    pub context: usize,
}

impl Matcher<'_> {
    /// It holds a match and its context, and no other message.
    pub fn each_match(
        &self,
        agent: &AgentId,
        place: &Place,
        mut conversation: Conversation,
        take: &mut impl FnMut(Match) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let transcript = conversation.transcript();
        let source = Source {
            agent_id: agent.clone(),
            key: transcript.key.clone(),
            session_id: transcript.session_id.clone(),
            conversation: conversation.id.clone(),
            state: conversation.state,
            state_in_words: conversation.state_in_words(),
            location: transcript.location.word(),
        };
        let mut is_first = true;
        let mut offer = |recent: &mut VecDeque<Message>, at: usize| {
            if !recent[at].is_match {
                return ControlFlow::Continue(());
            }
            let recent = recent.make_contiguous();
            let (before, after) = (&recent[at.saturating_sub(self.context)..at], &recent[at + 1..]);
            take(Match {
                source: &source,
                message: &recent[at],
                before,
                after,
                is_first: std::mem::take(&mut is_first),
            })
        };
        let (mut recent, mut flow) = (VecDeque::<Message>::new(), ControlFlow::Continue(()));
        conversation.each_event(|stored| {
            let number = recent.back().map_or(1, |last| last.number + 1);
            if flow.is_continue()
                && let Some(message) = self.read(&stored, place, number)
            {
                if recent.len() > 2 * self.context {
                    recent.pop_front();
                }
                recent.push_back(message);
                if let Some(at) = recent.len().checked_sub(self.context + 1) {
                    flow = offer(&mut recent, at);
                }
            }
            Ok(())
        })?;
        let mut last = recent.len().saturating_sub(self.context)..recent.len();
        Ok(if flow.is_break() { flow } else { last.try_for_each(|at| offer(&mut recent, at)) })
    }

    /// `None` for the gateway's prompts, tool calls and their output, and for what is neither a match nor context.
    fn read(&self, stored: &ConversationEvent, place: &Place, number: usize) -> Option<Message> {
        let may_match = self.words.may_be_in(stored.json.as_bytes());
        if !may_match && self.context == 0 {
            return None;
        }
        let said = stored.read()?.1?;
        let role = match said.speaker {
            Speaker::Person | Speaker::OtherSession => "user",
            Speaker::Assistant if !said.is_silent_reply() && !said.words.trim().is_empty() => "assistant",
            _ => return None,
        };
        let is_wanted = may_match
            && self.period.holds(said.at)
            && self.senders.as_ref().is_none_or(|senders| senders.wrote(&said, place));
        let found = is_wanted.then(|| self.words.excerpt(&said.words)).flatten();
        let is_match = found.is_some();
        let excerpt = found.or_else(|| (self.context > 0).then(|| opening(&said.words)))?;
        Some(Message {
            at: said.at,
            role,
            sender: place.who(&said),
            sender_id: said.sender.id.as_deref().filter(|_| !place.doubts(&said)).map(str::to_owned),
            rewound: stored.is_rewound,
            excerpt: if excerpt.is_empty() { opening(&said.attachments.join("\n")) } else { excerpt },
            is_match,
            number,
        })
    }
}
