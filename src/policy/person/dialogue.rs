//! Which messages of a session passed between one person and the assistant. All else in it is the operator's.

use std::sync::LazyLock;

use regex::Regex;

use super::{Author, Person};
use crate::model::event::{Block, Content, Event, EventKind};
use crate::model::utterance::{Speaker, Utterance};
use crate::model::{Entry, Timestamp, key};

/// With these the gateway has the model try a turn again, so the reply answers the message before.
const RETRIES: [&str; 2] = ["Continue where you left off.", "[System] Your previous turn was interrupted"];
/// The gateway's lines about a file, which give its path.
const INCOMING_FILE: &str = "[media attached";
const HOW_TO_SEND_A_FILE: &str = "To send an image back, ";

/// One message, as the person wrote or received it.
pub struct Spoken {
    pub is_theirs: bool,
    pub at: Option<Timestamp>,
    pub words: String,
    pub has_file: bool,
}

/// Whom the model's next reply is for.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    /// The operator, a heartbeat, a job or another session.
    Others,
    Unanswered,
    Answered,
}

/// Reads the events of one session that is the person's own, oldest first.
pub struct Dialogue<'a> {
    person: &'a Person<'a>,
    /// The key is that of their DMs, so whatever the gateway sent from there went to them.
    is_their_chat: bool,
    /// Its prompts come from a program, unless the gateway has recorded a sender.
    is_automation: bool,
    /// Older gateways record no sender in a DM. Once one is recorded, a message without is not the person's.
    records_senders: bool,
    turn: Turn,
    last_reply: String,
    /// It was sent apart from any turn, as a reminder is.
    last_was_unprompted: bool,
    /// How many messages in a chat were left out because nothing shows that the person wrote them.
    pub not_theirs: usize,
}

impl<'a> Dialogue<'a> {
    /// `key` is `None` for a transcript that no session claims.
    pub fn new(person: &'a Person<'a>, key: Option<&str>) -> Self {
        let is_automation = key.and_then(key::automation).is_some();
        Self {
            person,
            is_their_chat: !is_automation && key.is_some_and(|key| person.is_named_by(key)),
            is_automation,
            records_senders: false,
            turn: Turn::Others,
            last_reply: String::new(),
            last_was_unprompted: false,
            not_theirs: 0,
        }
    }

    /// No reply from here on answers an earlier message.
    pub fn end_turn(&mut self) {
        self.turn = Turn::Others;
        self.last_reply.clear();
    }

    /// `json` is the event's, and `said` its message.
    pub fn read(&mut self, json: &str, event: &Event, said: Option<&Utterance>) -> Option<Spoken> {
        let Some(said) = said else {
            // A notice can start a turn of its own.
            if event.kind() == EventKind::Notice && self.turn == Turn::Answered {
                self.turn = Turn::Others;
            }
            return None;
        };
        let fields = || Entry::parse(json).ok().and_then(|event| event.get("message")).unwrap_or_default();
        let spoken = match said.speaker {
            Speaker::Person => self.prompt(event, said, &fields()),
            Speaker::Assistant => self.reply(said, &fields()),
            Speaker::Gateway if self.turn == Turn::Unanswered && is_retry(&said.words) => None,
            Speaker::Gateway | Speaker::OtherSession => {
                self.turn = Turn::Others;
                None
            }
            Speaker::Tool => None,
        };
        spoken.filter(|spoken| spoken.has_file || !spoken.words.trim().is_empty())
    }

    fn prompt(&mut self, event: &Event, said: &Utterance, fields: &Entry) -> Option<Spoken> {
        self.end_turn();
        if is_hidden(fields) {
            return None;
        }
        if !Author::of(event).iter().all(|author| self.is_the_person(author)) {
            self.not_theirs += usize::from(!self.is_automation);
            return None;
        }
        self.records_senders |= said.message.sender_fields().id.is_some();
        self.turn = Turn::Unanswered;
        let is_about_file = |line: &&str| line.starts_with(INCOMING_FILE) || line.starts_with(HOW_TO_SEND_A_FILE);
        let (about_files, lines): (Vec<_>, Vec<_>) = said.words.lines().partition(is_about_file);
        let recorded = fields.get::<Entry>("__openclaw").and_then(|about| about.get::<Vec<Entry>>("media"));
        let has_file = !about_files.is_empty()
            || !said.attachments.is_empty()
            || recorded.is_some_and(|media| !media.is_empty())
            || fields.text("MediaPath").is_some()
            || has_block(said, "image");
        Some(Spoken { is_theirs: true, at: said.at, words: lines.join("\n"), has_file })
    }

    fn is_the_person(&self, author: &Author) -> bool {
        match author.id {
            Some(_) => self.person.is(author) && !(self.is_automation && author.is_from_text),
            None => !author.is_owner && !self.is_automation && !self.records_senders,
        }
    }

    fn reply(&mut self, said: &Utterance, fields: &Entry) -> Option<Spoken> {
        let (message, is_their_turn) = (&said.message, self.turn != Turn::Others);
        let is_copy = message.model().as_deref() == Some("openclaw/delivery-mirror");
        let mut is_unprompted = false;
        let was_sent = if is_copy {
            match fields.get::<Entry>("openclawDeliveryMirror").and_then(|copy| copy.text("kind")).as_deref() {
                Some("channel-final-suppressed") => false,
                Some("channel-final" | "message-tool-source-reply") => is_their_turn,
                _ => {
                    is_unprompted = true;
                    self.is_their_chat
                }
            }
        } else {
            // The gateway stores an external agent's reply under its own name.
            let is_models = !message.is_gateways_own() || message.model().as_deref() == Some("openclaw/acp-runtime");
            // What the model writes beside a tool call is about its work.
            is_their_turn && is_models && !has_block(said, "toolCall")
        };
        if !was_sent || message.failure().is_some() || is_hidden(fields) {
            return None;
        }
        if is_their_turn {
            self.turn = Turn::Answered;
        }
        let (words, has_file) = as_delivered(&without_commentary(said, fields));
        // The gateway may store a copy of what it sent beside the model's reply, whole or in parts.
        let is_repeat = self.last_reply == words || (is_copy && is_their_turn && self.last_reply.contains(&words));
        let was_sent_again = is_unprompted && self.last_was_unprompted;
        if is_repeat && !was_sent_again && !words.is_empty() {
            return None;
        }
        self.last_reply.clone_from(&words);
        self.last_was_unprompted = is_unprompted;
        Some(Spoken { is_theirs: false, at: said.at, words, has_file: has_file || has_block(said, "image") })
    }
}

fn is_retry(prompt: &str) -> bool {
    RETRIES.iter().any(|start| prompt.starts_with(start))
}

fn is_hidden(fields: &Entry) -> bool {
    fields.get("display") == Some(false)
}

fn has_block(said: &Utterance, wanted: &str) -> bool {
    said.message.content().blocks().iter().any(|block| matches!(block, Block::Other { kind, .. } if kind == wanted))
}

/// Some models mark each block of text as their answer or as a remark on their work.
fn without_commentary(said: &Utterance, fields: &Entry) -> String {
    let Some(mut blocks) = fields.get::<Vec<Entry>>("content") else { return said.words.clone() };
    let phase = |block: &Entry| Entry::parse(&block.text("textSignature")?).ok()?.text("phase");
    blocks.retain(|block| phase(block).as_deref() != Some("commentary"));
    Content(serde_json::to_string(&blocks).ok().as_deref()).text()
}

/// A reply without what the gateway takes out before it sends one, and whether a file went with it.
fn as_delivered(reply: &str) -> (String, bool) {
    static NOT_SENT: LazyLock<Regex> = LazyLock::new(|| {
        let thinking = "(?:antml:|mm:)?(?:think|thinking|thought|antthinking)(?: [^<>]*)?>";
        let parts = [
            format!("`</?{thinking}`"),
            // A model may leave out the tag that ends its thinking, or the one that begins it.
            format!("<{thinking}.*?(?:</{thinking}|$)"),
            format!("</{thinking}"),
            "</?final>".to_owned(),
            r"\[\[ *(?:reply_to_current|reply_to *:[^\]\n]*|audio_as_voice) *\]\]".to_owned(),
            r"(?-i:(?:^|[ \n])(?:NO_REPLY|HEARTBEAT_OK)[ \n]*$)".to_owned(),
        ];
        Regex::new(&format!("(?is){}", parts.join("|"))).expect("it is a pattern")
    });
    // The gateway takes the word in any letter case, but sends a line such as "Media: ask Bob" as it is.
    static OUTGOING_FILE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"^[ \t]*(?:MEDIA:|(?i:media):[ \t]*[`"']?(?:[/~\\]|\.\.?/|[A-Za-z]+:[/\\]|[^ ]+/[^ ]+\.[A-Za-z0-9]))"#,
        )
        .expect("it is a pattern")
    });
    let (mut sent, mut from) = (String::new(), 0);
    for found in NOT_SENT.find_iter(reply) {
        sent.push_str(&reply[from..found.start()]);
        from = found.end();
        match found.as_str() {
            quoted if quoted.starts_with('`') => sent.push_str(quoted),
            end if end.starts_with("</") && !end.eq_ignore_ascii_case("</final>") => sent.clear(),
            _ => {}
        }
    }
    sent.push_str(&reply[from..]);
    let (files, lines): (Vec<_>, Vec<_>) = sent.lines().partition(|line| OUTGOING_FILE.is_match(line));
    (lines.join("\n").trim().to_owned(), !files.is_empty())
}
