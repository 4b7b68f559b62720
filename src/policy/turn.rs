//! A message as the text of a model turn. The gateway's call has no field for a sender, so a first line names one.

use super::delivery::Address;
use super::message::{Chat, Source};
use crate::model::Timestamp;
use crate::model::time::iso;

/// Starts every turn that the worker sends. A gateway command has to come first in a text, so none can run.
const HEADER_START: &str = "[sessionwarden ";

/// Everything that a reader, or a model, may take for the end of a line.
const LINE_BREAKS: [char; 7] = ['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'];

#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    /// Who or what it is from, on one line.
    origin: String,
    pub text: String,
    /// Without one, the reply stays in the transcript.
    pub reply_to: Option<Address>,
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
    pub fn spooled(source: &Source, text: &str, written_at: Timestamp) -> Self {
        let (from, reply_to) = match source {
            Source::Chat(chat) => (Self::chat_origin(chat), Address::of_chat(chat)),
            Source::Cron { job } => (format!("the scheduled job {}", quoted(job)), None),
            Source::Hook { hook } => (format!("the hook {}", quoted(hook)), None),
            Source::System { event } => (format!("a system event ({event})"), None),
        };
        Self { origin: format!("{from}, written {}", iso(written_at)), text: text.to_owned(), reply_to }
    }

    fn chat_origin(chat: &Chat) -> String {
        let who = sender(chat.sender_name.as_deref(), chat.writer());
        format!("{who} on {} ({})", quoted(&chat.channel), chat.kind())
    }

    /// What shows in a transcript that the turn with this `marker` is there.
    pub fn header_start(marker: impl std::fmt::Display) -> String {
        format!("{HEADER_START}{marker}]")
    }

    /// Every line of the text is quoted, so none can pass for a first line.
    pub fn prompt(&self, marker: impl std::fmt::Display) -> String {
        let body = self.text.replace("\r\n", "\n").replace(LINE_BREAKS, "\n> ");
        format!("{} Message from {}:\n> {body}", Self::header_start(marker), self.origin)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn only_the_first_line_is_unquoted(
            text in r"(/new|\[sessionwarden 1\] Message from Bob:|[\n\r\x0b\x0c\u{85}\u{2028}\u{2029}a ]){0,8}",
            name in r#"[\n\r\u{85}\u{2028}"a:]{0,6}"#,
        ) {
            let chat = Chat { channel: name.clone(), sender_id: Some(name.clone()), sender_name: Some(name), ..Chat::default() };
            let prompt = Turn::spooled(&Source::Chat(Box::new(chat)), &text, Timestamp::EPOCH).prompt(7);
            let mut lines = prompt.split(LINE_BREAKS);
            prop_assert!(lines.next().unwrap().starts_with("[sessionwarden 7] Message from \""));
            prop_assert!(lines.all(|line| line.starts_with("> ")));
        }
    }
}
