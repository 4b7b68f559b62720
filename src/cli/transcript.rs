//! `transcript`: prints a key's conversations.

use serde_json::json;

use super::search::PeriodArgs;
use super::{App, output};
use crate::base::Result;
use crate::catalog::{Conversation, ConversationEvent, Location};
use crate::journal::Outcome;
use crate::model::SessionKey;
use crate::model::event::{Block, Content, EventKind, Failure};
use crate::model::time::Zone;
use crate::model::utterance::{Speaker, Utterance};
use crate::ops::transcript::{Period, Place, Request, Sink, is_in_period, transcript};

/// Print a session's conversations, oldest first: deleted, earlier and current
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden transcript telegram:direct:42 --since 7d | less")]
pub struct Args {
    /// The session key, with or without agent:<id>:; or the id of one conversation or transcript
    key: String,
    #[command(flatten)]
    period: PeriodArgs,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let period = args.period.period(app)?;
    let request = Request { key: &args.key, period };
    let shown = if app.json {
        let shown = transcript(&app.runner, &request, &mut AsJson { separator: "", period })?;
        output::json_text("]}\n");
        shown
    } else {
        let mut text = AsText { key: String::new(), zone: Zone::utc(), period, is_empty: true };
        let shown = transcript(&app.runner, &request, &mut text)?;
        if text.is_empty {
            output::line("Nothing was said in that time.");
        }
        shown
    };
    shown.errors.iter().for_each(output::warn);
    Ok(shown.outcome)
}

struct AsJson {
    separator: &'static str,
    period: Period,
}

impl Sink for AsJson {
    fn begin(&mut self, key: Option<&SessionKey>, _: &Zone) {
        output::json_text(&format!("{{\"key\":{},\"conversations\":[", json!(key)));
    }

    fn conversation(&mut self, mut conversation: Conversation, _: &Place) -> Result<()> {
        let transcript = conversation.transcript();
        output::json_text(&format!(
            "{}\n{{\"id\":{},\"sessionId\":{},\"state\":{},\"location\":{},\"copiedFrom\":{},\"events\":",
            std::mem::replace(&mut self.separator, ","),
            json!(conversation.id),
            json!(transcript.session_id),
            json!(conversation.state),
            json!(transcript.location.word()),
            json!(conversation.copied_from()),
        ));
        json_array(&mut conversation, |event| !event.is_rewound && is_in_period(event, self.period))?;
        output::json_text(",\"rewound\":");
        json_array(&mut conversation, |event| event.is_rewound && is_in_period(event, self.period))?;
        output::json_text("}");
        Ok(())
    }
}

fn json_array(conversation: &mut Conversation, belongs: impl Fn(&ConversationEvent) -> bool) -> Result<()> {
    let mut separator = "\n";
    output::json_text("[");
    conversation.each_event(|event| {
        if belongs(&event) && !event.is_repeat && !output::is_closed() {
            output::json_text(std::mem::replace(&mut separator, ",\n"));
            output::json_text(event.json);
        }
        Ok(())
    })?;
    output::json_text("]");
    Ok(())
}

struct AsText {
    key: String,
    zone: Zone,
    period: Period,
    is_empty: bool,
}

impl Sink for AsText {
    fn begin(&mut self, key: Option<&SessionKey>, zone: &Zone) {
        self.key = key.map_or("no key", SessionKey::as_str).to_owned();
        self.zone = zone.clone();
    }

    fn conversation(&mut self, mut conversation: Conversation, place: &Place) -> Result<()> {
        self.is_empty = false;
        let transcript = conversation.transcript();
        let cold = if transcript.location == Location::ColdStorage { ", in cold storage" } else { "" };
        output::heading(format!("== {}: {} ({}){cold}", self.key, conversation.state_in_words(), conversation.id));
        conversation.each_event(|event| {
            if !output::is_closed() && is_in_period(&event, self.period) {
                print_event(&event, place, &self.zone);
            }
            Ok(())
        })
    }
}

fn print_event(stored: &ConversationEvent, place: &Place, zone: &Zone) {
    let Some((event, said)) = stored.read() else { return };
    let (who, text) = match (event.kind(), &said) {
        (EventKind::Message, Some(said)) => (speaker(said, place), text_of(said)),
        (EventKind::Notice, _) => ("notice".to_owned(), shown(event.content()).join("\n")),
        (EventKind::Reset, _) => ("reset".to_owned(), event.reason().unwrap_or_default().into_owned()),
        (EventKind::Summary, _) => ("summary".to_owned(), event.summary().unwrap_or_default().into_owned()),
        _ => match event.prompt_error() {
            Some(failed) => ("notice".to_owned(), format!("[the turn failed: {}]", failed.error)),
            None => return,
        },
    };
    let at = said.map_or_else(|| stored.real_time(event.at()), |said| said.at);
    let rewound = if stored.is_rewound { "[rewound] " } else { "" };
    output::unwrapped(format!("{} {rewound}{who}:", at.map_or_else(String::new, |at| zone.show(at))));
    // Indented, so that no text can pass for the line that names a sender.
    text.lines().for_each(|line| output::unwrapped(format!("    {}", line.replace('\t', "    "))));
}

fn speaker(said: &Utterance, place: &Place) -> String {
    let role = match said.speaker {
        Speaker::Gateway => "gateway".into(),
        _ => said.message.role().unwrap_or_default(),
    };
    match place.who(said) {
        Some(sender) => format!("{role} ({sender})"),
        None => role.into_owned(),
    }
}

fn text_of(said: &Utterance) -> String {
    let (message, mut lines) = (&said.message, said.attachments.clone());
    match said.speaker {
        Speaker::Person | Speaker::OtherSession | Speaker::Gateway if !said.words.is_empty() || !lines.is_empty() => {
            lines.push(said.words.clone());
            let others = message.content().blocks().into_iter().filter(|block| !matches!(block, Block::Text(_)));
            lines.extend(others.map(show));
        }
        _ => lines.extend(shown(message.content())),
    }
    match message.failure() {
        Some(Failure::Error(Some(error))) => lines.push(format!("[the turn failed: {error}]")),
        Some(Failure::Error(None)) => lines.push("[the turn failed]".to_owned()),
        Some(Failure::Aborted) => lines.push(match message.error() {
            Some(error) => format!("[the turn was stopped: {error}]"),
            None => "[the turn was stopped]".to_owned(),
        }),
        None => {}
    }
    lines.join("\n")
}

fn shown(content: Content) -> Vec<String> {
    content.blocks().into_iter().map(show).collect()
}

fn show(block: Block) -> String {
    match block {
        Block::Text(text) => text.into_owned(),
        Block::Other { kind, name: Some(name) } => format!("[{kind} {name}]"),
        Block::Other { kind, name: None } => format!("[{kind}]"),
    }
}
