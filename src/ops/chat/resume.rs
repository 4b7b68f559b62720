//! `/resume`: the earlier conversations of the chat's session.

use std::cmp::Reverse;

use super::actions::Change;
use super::{Answer, Asked, log};
use crate::base::Result;
use crate::base::text::count;
use crate::catalog::{Location, State};
use crate::model::markup::excerpt;
use crate::model::utterance::Speaker;
use crate::model::{ConversationId, Timestamp};

const PER_PAGE: usize = 8;
const OPENING_CHARS: usize = 48;
const NONE: &str = "This chat has no earlier conversation.";

/// One in which a person has written.
struct Earlier {
    id: ConversationId,
    /// Of the people's messages, as are the others.
    last_at: Option<Timestamp>,
    messages: usize,
    opening: String,
}

impl Asked<'_> {
    pub(super) fn list(self, page: usize) -> Result<String> {
        let all = self.earlier()?;
        if all.is_empty() {
            return Ok(NONE.into());
        }
        let pages = all.len().div_ceil(PER_PAGE);
        let page = page.min(pages);
        let shown = (1..).zip(&all).skip((page - 1) * PER_PAGE).take(PER_PAGE);
        let lines: Vec<_> = shown.map(|(number, earlier)| format!("{number}. {}", self.describe(earlier))).collect();
        let more = if page < pages { format!(" `/resume page {}` lists older ones.", page + 1) } else { String::new() };
        Ok(format!(
            "Earlier conversations:\n\n{}\n\nSend `/resume` and a number to go back to one.{more}",
            lines.join("\n")
        ))
    }

    /// The answer names the conversation, as a reset since the list has changed the numbers.
    pub(super) fn plan_resume(self, number: usize) -> Result<Answer> {
        let all = self.earlier()?;
        Ok(match number.checked_sub(1).and_then(|position| all.get(position)) {
            Some(chosen) => {
                let text = format!("Going back to {}", self.describe(chosen));
                self.announce(text, self.own, Change::Resume(chosen.id.clone()))
            }
            None if all.is_empty() => Answer::of(NONE),
            None => Answer::of(format!(
                "There is no number {number}. `/resume` lists {}.",
                count(all.len(), "conversation")
            )),
        })
    }

    fn describe(self, earlier: &Earlier) -> String {
        let zone = &self.pass.env.directory.settings.zone;
        let when = earlier.last_at.map_or_else(|| "an unknown time".into(), |at| zone.show(at));
        let opening =
            if earlier.opening.is_empty() { "no text".into() } else { excerpt(&earlier.opening, OPENING_CHARS) };
        format!("{when}, {}: {opening}", count(earlier.messages, "message"))
    }

    /// The latest first. What the operator or a rule has deleted is not among them.
    fn earlier(self) -> Result<Vec<Earlier>> {
        let catalog = self.pass.env.catalog(&self.own.store);
        let transcripts = catalog.transcripts_of(&[&self.own.key])?.of(&catalog.snapshot()?, &self.own.key)?;
        let mut all = Vec::new();
        let problems = catalog.each_conversation(transcripts, |mut conversation| {
            let location = &conversation.transcript().location;
            let is_deleted = matches!(location, Location::Archive(archive) if !archive.is_from_reset());
            if conversation.state == State::Current || is_deleted {
                return Ok(());
            }
            let mut earlier =
                Earlier { id: conversation.id.clone(), last_at: None, messages: 0, opening: String::new() };
            conversation.each_event(|event| {
                let said = event.read().filter(|_| !event.is_rewound).and_then(|(_, said)| said);
                if let Some(said) = said.filter(|said| said.speaker == Speaker::Person) {
                    earlier.messages += 1;
                    earlier.last_at = earlier.last_at.max(said.at);
                    if earlier.opening.is_empty() {
                        earlier.opening = said.words.trim().to_owned();
                    }
                }
                Ok(())
            })?;
            all.extend(Some(earlier).filter(|earlier| earlier.messages > 0));
            Ok(())
        })?;
        problems.iter().for_each(log);
        all.reverse();
        all.sort_by_key(|earlier| Reverse(earlier.last_at));
        Ok(all)
    }
}
