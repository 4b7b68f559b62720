//! A message as the text of a model turn. The gateway's call has no field for a sender, so a first line names one.

use super::message::{Chat, Message, Source};
use super::said::Said;
use crate::model::Timestamp;
use crate::model::envelope::SPOOLED_START;
use crate::model::time::iso;

/// Everything that a reader, or a model, may take for the end of a line.
const LINE_BREAKS: [char; 7] = ['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'];

#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    /// Who or what it is from, on one line.
    origin: String,
    text: String,
    /// In a retry, the marker under which the text was first stored.
    retry_of: Option<String>,
}

/// The gateway may put a time or an earlier message in front of ours. A sender's copy of a header would be quoted.
fn has_unquoted(text: &str, wanted: &str) -> bool {
    text.lines().any(|line| !line.starts_with('>') && line.contains(wanted))
}

/// Whether `text` is the turn with this marker.
pub fn has_header(text: &str, marker: &str) -> bool {
    has_unquoted(text, &format!("{SPOOLED_START}{marker}]"))
}

/// In quotes, with line breaks and other control characters escaped.
fn quoted(text: &str) -> String {
    format!("{text:?}")
}

fn sender(name: Option<&str>, id: Option<&str>) -> String {
    match (name.map(quoted), id.map(quoted)) {
        (Some(name), Some(id)) => format!("{name} (id {id})"),
        (None, Some(id)) => format!("the sender with id {id}"),
        (name, None) => name.unwrap_or_else(|| "an unnamed sender".into()),
    }
}

impl Turn {
    pub fn spooled(message: &Message, text: &str, written_at: Timestamp) -> Self {
        let from = match &message.source {
            Source::Chat(chat) => Self::chat_origin(chat),
            Source::Cron { job } => format!("the scheduled job {}", quoted(job)),
            Source::Hook { hook } => format!("the hook {}", quoted(hook)),
            Source::System { event } => format!("a system event ({event})"),
        };
        Self {
            origin: format!("{from}, written {}", iso(written_at)),
            text: text.to_owned(),
            retry_of: message.failed_turn.as_ref().map(|failed| failed.marker.clone()),
        }
    }

    fn chat_origin(chat: &Chat) -> String {
        let who = sender(chat.sender_name.as_deref(), chat.writer());
        format!("{who} on {} ({})", quoted(&chat.channel), chat.kind())
    }

    /// Every line of the text is quoted, so none can pass for a first line.
    fn body(&self) -> String {
        format!(":\n> {}", self.text.replace("\r\n", "\n").replace(LINE_BREAKS, "\n> "))
    }

    pub fn prompt(&self, marker: impl std::fmt::Display) -> String {
        let first = self.retry_of.as_ref().map(|first| format!(" {first}")).unwrap_or_default();
        format!("{SPOOLED_START}{marker}] Message{first} from {}{}", self.origin, self.body())
    }

    /// Asks again for an answer, without the text.
    pub fn reminder(&self, marker: impl std::fmt::Display) -> String {
        let first = self.retry_of.as_deref().unwrap_or_default();
        format!("{SPOOLED_START}{marker}] No reply to the message {first} above has reached its sender. Answer it now.")
    }

    /// Whether the model is still shown the text from a turn that failed. The operator may have edited it since.
    pub fn is_in_conversation(&self, said: &[Said]) -> bool {
        let (Some(first), body) = (&self.retry_of, self.body()) else { return false };
        let is_ours = |text: &str| has_unquoted(text, first) && text.trim_end().ends_with(body.trim_end());
        let mut shown = said.iter().rev().take_while(|item| **item != Said::Break);
        shown.any(|item| matches!(item, Said::User(text) if is_ours(text)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn turn(chat: Chat, text: &str, written_at: Timestamp) -> Turn {
        let message = Message {
            source: Source::Chat(Box::new(chat)),
            text: text.to_owned(),
            id: None,
            agent_id: None,
            session_key: None,
            timestamp: None,
            reply_to: None,
            failed_turn: None,
        };
        Turn::spooled(&message, text, written_at)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn only_the_first_line_is_unquoted(
            text in r"(/new|\[sessionwarden 1\] Message from Bob:|[\n\r\x0b\x0c\u{85}\u{2028}\u{2029}a ]){0,8}",
            name in r#"[\n\r\u{85}\u{2028}"a:]{0,6}"#,
        ) {
            let chat = Chat { channel: name.clone(), sender_id: Some(name.clone()), sender_name: Some(name), ..Chat::default() };
            let prompt = turn(chat, &text, Timestamp::EPOCH).prompt(7);
            let mut lines = prompt.split(LINE_BREAKS);
            prop_assert!(lines.next().unwrap().starts_with("[sessionwarden 7] Message from \""));
            prop_assert!(lines.all(|line| line.starts_with("> ")));
        }
    }
}
