//! `search`: messages by their words and their sender.

use std::ops::ControlFlow;

use super::flags::{FilterArgs, Limit};
use super::{App, output};
use crate::base::text::one_line;
use crate::base::{Error, Result};
use crate::journal::Outcome;
use crate::model::time::{self, DAY, Zone};
use crate::model::{Span, Timestamp, units};
use crate::ops::search::{Match, Message, Period, Request, Source, search};

/// The next match may be long in coming. Beyond these, a write for each would slow a long list.
const MATCHES_SHOWN_AT_ONCE: usize = 1000;

/// Find what people and the assistant said, in current, earlier and deleted conversations
#[derive(clap::Args)]
#[command(after_help = "Example:
  sessionwarden search invoice \"boiler repair\" --since 30d --context 2
  sessionwarden search --from telegram:42")]
pub struct Args {
    /// A message must have them all, in any order and letter case. Quote a phrase. Put -- before one that starts with a dash
    #[arg(required_unless_present = "from")]
    words: Vec<String>,
    /// Only what this person wrote: a name, @username, id or CHANNEL:ID
    #[arg(long, value_name = "PERSON")]
    from: Option<String>,
    /// Show N messages before and after each match
    #[arg(long, value_name = "N", default_value = "0", value_parser = clap::value_parser!(u16).range(..=1000))]
    context: u16,
    #[command(flatten)]
    period: PeriodArgs,
    /// Only sessions active in the last MINUTES
    #[arg(long, value_name = "MINUTES", value_parser = clap::value_parser!(u32).range(1..))]
    active: Option<u32>,
    #[command(flatten)]
    filter: FilterArgs,
    /// At most this many messages, or all
    #[arg(long, value_name = "N|all", default_value = "all", value_parser = Limit::parse)]
    limit: Limit,
    /// Every agent, as is the default here
    #[arg(long)]
    all_agents: bool,
}

#[derive(clap::Args)]
pub struct PeriodArgs {
    /// Only messages from this time on, such as 2026-12-01, or 30d for the last 30 days
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only messages up to this time; a date counts to its end
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl PeriodArgs {
    pub fn period(&self, app: &App) -> Result<Period> {
        if self.since.is_none() && self.until.is_none() {
            return Ok(Period::default());
        }
        let (zone, now) = (app.runner.directory()?.settings.zone.clone(), app.runner.options.clock.now());
        let since = self.since.as_deref().map(|text| instant("--since", text, &zone, now)).transpose()?;
        let until = self.until.as_deref().map(|text| last_instant(text, &zone, now)).transpose()?;
        Period::new(since, until).map_err(Error::usage)
    }
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let request = Request {
        words: args.words.clone(),
        from: args.from.clone(),
        context: args.context.into(),
        filter: args.filter.filter(),
        active_minutes: args.active,
        period: args.period.period(app)?,
    };
    let zone = app.runner.directory()?.settings.zone.clone();
    let mut printer = Printer { zone, has_context: args.context > 0, last_number: 0 };
    let (mut count, mut has_more) = (0, false);
    let searched = search(&app.runner, &request, |found| {
        has_more = args.limit.0 == Some(count);
        if has_more || output::is_closed() {
            return ControlFlow::Break(());
        }
        if app.json {
            output::json_text(if count == 0 { "{\"matches\":[\n" } else { ",\n" });
            output::json_text(&serde_json::json!(found).to_string());
        } else {
            printer.print(&found);
        }
        count += 1;
        if count <= MATCHES_SHOWN_AT_ONCE {
            output::flush();
        }
        ControlFlow::Continue(())
    })?;
    if app.json {
        let (start, errors) = (if count == 0 { "{\"matches\":[" } else { "" }, serde_json::json!(searched.errors));
        output::json_text(&format!("{start}],\"hasMore\":{has_more},\"errors\":{errors}}}\n"));
    } else if count == 0 {
        output::line(match (&args.from, args.words.len()) {
            (Some(_), _) => "No message from that person matches. `sessionwarden sessions` lists names and ids.",
            (None, 1) => "No message has that text.",
            (None, _) => "No message has all of those words.",
        });
    } else if has_more {
        output::line("There are more; --limit all shows them.");
    }
    searched.errors.iter().for_each(output::warn);
    Ok(searched.outcome)
}

pub(super) fn instant(flag: &str, text: &str, zone: &Zone, now: Timestamp) -> Result<Timestamp> {
    let ago = || units::parse_duration(text, None).map(|span| now - span);
    let bad = || {
        Error::usage(format!(
            "{flag}: give a time such as 2026-12-01 or 2026-12-01T04:00, or a span back from now such as 30d"
        ))
    };
    time::parse(text, zone).or_else(ago).ok_or_else(bad)
}

pub(super) fn last_instant(text: &str, zone: &Zone, now: Timestamp) -> Result<Timestamp> {
    let at = instant("--until", text, zone, now)?;
    let is_date = !text.contains(':') && text.trim().replace('/', "-").parse::<jiff::civil::Date>().is_ok();
    Ok(if is_date { zone.next_boundary(0, at + DAY / 2) - Span::from_millis(1) } else { at })
}

/// Prints each message once, where the contexts of two matches overlap.
struct Printer {
    zone: Zone,
    has_context: bool,
    /// Of the last message that was printed.
    last_number: usize,
}

impl Printer {
    fn print(&mut self, found: &Match) {
        if found.is_first {
            let Source { key, agent_id, state_in_words, conversation, .. } = found.source;
            let whose = key.as_ref().map_or_else(|| format!("no key, agent {agent_id}"), ToString::to_string);
            output::heading(format!("== {whose}: {state_in_words} ({conversation})"));
            self.last_number = 0;
        }
        for message in found.before.iter().chain([found.message]).chain(found.after) {
            if message.number > self.last_number {
                if self.last_number > 0 && message.number > self.last_number + 1 {
                    output::line("--");
                }
                self.print_message(message);
                self.last_number = message.number;
            }
        }
    }

    fn print_message(&self, message: &Message) {
        let mark = match (self.has_context, message.is_match) {
            (false, _) => "",
            (true, true) => "> ",
            (true, false) => "  ",
        };
        let at = message.at.map_or_else(String::new, |at| self.zone.show(at));
        let sender = message.sender.as_ref().map_or_else(String::new, |sender| format!(" ({sender})"));
        let rewound = if message.rewound { "[rewound] " } else { "" };
        let text = format!("{rewound}{}{sender}: {}", message.role, one_line(&message.excerpt));
        output::item_as_it_is(&format!("{mark}{at} "), &text);
    }
}
