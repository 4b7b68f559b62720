//! The one reading of a message: what was said, by whom and when. `call.rs` adds what it cost.

use super::Timestamp;
use super::envelope::{self, Opened, SPOOLED_START};
use super::event::{Event, Message, Sender};

/// How the gateway begins a prompt of its own. Older releases record nothing else that tells one from a person's.
const HEARTBEAT_PROMPTS: [&str; 4] = [
    "[OpenClaw heartbeat",
    "Read HEARTBEAT.md if it exists",
    "Follow the heartbeat monitor scratch context",
    "Run the following periodic tasks (only those due",
];
const CRON_PROMPTS: [&str; 4] = [
    "[OpenClaw cron wake]",
    "[cron:",
    "A scheduled reminder has been triggered",
    "A scheduled cron event was triggered",
];
const OTHER_PROMPTS: [&str; 14] = [
    "[OpenClaw exec completion]",
    "[OpenClaw session event]",
    "An async command you ran earlier",
    "An async command completion event",
    "A new session was started via /new or /reset",
    "[Startup context loaded by runtime]",
    "Pre-compaction memory flush",
    "Continue the OpenClaw runtime event.",
    "Continue where you left off. The previous model attempt failed",
    "You are running a boot check. Follow BOOT.md",
    "[System] Your previous turn was interrupted by a gateway",
    "[System Message] [sessionId:",
    "[Queued announce messages while agent was busy]",
    "OpenClaw runtime context (internal):",
];
/// With these the model says that it has nothing to say.
const SILENT_REPLIES: [&str; 2] = ["NO_REPLY", "HEARTBEAT_OK"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speaker {
    Person,
    Assistant,
    /// A prompt in a user's role that nobody typed: a heartbeat, a scheduled job, the end of a command.
    Gateway,
    /// Another session's model, in a user's role.
    OtherSession,
    /// A tool's output, or a message of any other role.
    Tool,
}

pub struct Utterance<'a> {
    pub speaker: Speaker,
    /// Its text, without the envelope.
    pub words: String,
    pub sender: Sender<'a>,
    /// Who else may have written a part of it, as when the gateway joined several messages.
    pub other_senders: Vec<Sender<'a>>,
    /// The senders' ids come from the text and not from the gateway's record, so someone may have typed them.
    pub is_sender_from_text: bool,
    /// The gateway's line for each file that came with it.
    pub attachments: Vec<String>,
    /// When it was said. A copy that the gateway made later keeps this time.
    pub at: Option<Timestamp>,
    /// For the details: its failure, its blocks, its run.
    pub message: Message<'a>,
}

impl<'a> Utterance<'a> {
    /// `None` unless the event is a message.
    pub fn of(event: &Event<'a>) -> Option<Self> {
        let message = event.message()?;
        let at = message.said_at(event);
        Some(Self::of_message(message, at))
    }

    pub fn of_message(message: Message<'a>, at: Option<Timestamp>) -> Self {
        let mut said = Self {
            speaker: Speaker::Tool,
            words: message.content().text(),
            sender: message.sender_fields(),
            other_senders: Vec::new(),
            is_sender_from_text: false,
            attachments: Vec::new(),
            at,
            message,
        };
        match said.message.role().as_deref() {
            Some("assistant") => said.speaker = Speaker::Assistant,
            Some("user") => said.read_prompt(),
            _ => {}
        }
        said
    }

    fn read_prompt(&mut self) {
        let has_recorded_sender = self.sender.id.is_some();
        let is_marked_as_relayed = !has_recorded_sender && self.words.starts_with("[Inter-session message]");
        let had_text = !self.words.is_empty();
        let parts = envelope::open(&self.words);
        if !has_recorded_sender || self.fits_record(&parts[0]) {
            self.take(parts);
        }
        let is_only_envelope = had_text && self.words.is_empty() && self.attachments.is_empty();
        let looks_automatic = is_gateway_prompt(&self.words)
            || (self.sender.id.is_none() && (is_custom_heartbeat(&self.words) || is_only_envelope));
        self.speaker = if self.message.is_from_another_session() || is_marked_as_relayed {
            Speaker::OtherSession
        } else if self.message.has_no_human_sender() || (looks_automatic && !has_recorded_sender) {
            Speaker::Gateway
        } else {
            Speaker::Person
        };
    }

    /// An envelope that names someone else than the gateway's record does was typed, and is part of the words.
    fn fits_record(&self, opened: &Opened) -> bool {
        match &opened.sender.id {
            Some(id) => self.sender.id.as_ref() == Some(id),
            None => !opened.words.is_empty(),
        }
    }

    fn take(&mut self, parts: Vec<Opened>) {
        let (mut words, mut senders) = (Vec::new(), Vec::new());
        let is_spooled = parts.iter().any(|part| part.is_spooled);
        for part in parts {
            words.push(part.words);
            self.attachments.extend(part.attachments);
            if !senders.contains(&part.sender) {
                senders.push(part.sender);
            }
        }
        self.words = words.join("\n");
        let first = senders.remove(senders.iter().position(|sender| sender.id.is_some()).unwrap_or(0));
        let own = &mut self.sender;
        if own.id.is_none() {
            self.is_sender_from_text = first.id.is_some();
            self.other_senders = senders;
            if own.is_owner && first.id.is_some() && !is_spooled {
                // The operator may have pasted it. The worker's turns come in the operator's name too.
                self.other_senders.push(own.clone());
            }
            own.is_owner &= first.id.is_none();
            own.id = first.id;
            own.username = own.username.take().or(first.username);
        }
        own.name = own.name.take().or(first.name);
        own.channel = own.channel.take().or(first.channel);
    }

    /// For a prompt of the gateway's.
    pub fn is_heartbeat(&self) -> bool {
        let by_words = || starts_with_any(&self.words, &HEARTBEAT_PROMPTS) || is_custom_heartbeat(&self.words);
        self.message.source().is_some_and(|source| source == "heartbeat") || (!self.is_cron_prompt() && by_words())
    }

    /// For a prompt of the gateway's.
    pub fn is_cron_prompt(&self) -> bool {
        self.message.source().is_some_and(|source| source == "cron") || starts_with_any(&self.words, &CRON_PROMPTS)
    }

    /// The model had nothing to say, as after most heartbeats.
    pub fn is_silent_reply(&self) -> bool {
        self.speaker == Speaker::Assistant && SILENT_REPLIES.contains(&self.words.trim())
    }

    /// For a reader. Anyone can take another's name, so the id goes with it.
    pub fn who(&self) -> Option<String> {
        let shown = |sender: &Sender| match (sender.name.as_deref().map(set_apart), &sender.id) {
            (Some(name), Some(id)) => Some(format!("{name}, id {id}")),
            (name, id) => name.as_deref().or(id.as_deref()).map(str::to_owned),
        };
        let all: Vec<_> = [&self.sender].into_iter().chain(&self.other_senders).filter_map(shown).collect();
        (!all.is_empty()).then(|| all.join("; "))
    }
}

/// In quotes, if a part of the name could be read as an id, another sender or the start of the message.
fn set_apart(name: &str) -> String {
    if name.contains([',', ';', ':']) { serde_json::Value::from(name).to_string() } else { name.to_owned() }
}

fn is_gateway_prompt(words: &str) -> bool {
    let words = words.trim_start();
    let is_our_reminder = words.starts_with(SPOOLED_START) && words.contains("] No reply to the message ");
    is_our_reminder
        || [&HEARTBEAT_PROMPTS[..], &CRON_PROMPTS, &OTHER_PROMPTS].iter().any(|starts| starts_with_any(words, starts))
}

fn starts_with_any(words: &str, starts: &[&str]) -> bool {
    let words = words.trim_start();
    starts.iter().any(|start| words.starts_with(start))
}

/// An operator can word the prompt. Older releases then store it as it is, with the time under it.
fn is_custom_heartbeat(words: &str) -> bool {
    words.contains("HEARTBEAT") && words.lines().rev().take(2).any(|line| line.starts_with("Current time: "))
}
