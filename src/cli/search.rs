//! `search`: a piece of text, in every conversation.

use std::ops::ControlFlow;

use super::flags::{FilterArgs, Limit};
use super::{App, output};
use crate::base::text::one_line;
use crate::base::{Error, Result};
use crate::journal::Outcome;
use crate::model::time::{self, DAY, Zone};
use crate::model::{Span, Timestamp, units};
use crate::ops::search::{Match, Request, search};

/// Find what people and the assistant said, in current, earlier and deleted conversations
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionwarden search \"boiler repair\" --since 30d --channel telegram")]
pub struct Args {
    /// Plain text, in any letter case. Put -- before one that starts with a dash
    text: String,
    /// Only messages from this time on, such as 2026-12-01, or 30d for the last 30 days
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only messages up to this time; a date counts to its end
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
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

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let (zone, now) = (app.runner.directory()?.settings.zone.clone(), app.runner.options.clock.now());
    let request = Request {
        text: args.text.clone(),
        filter: args.filter.filter(),
        active_minutes: args.active,
        since: args.since.as_deref().map(|text| instant("--since", text, &zone, now)).transpose()?,
        until: args.until.as_deref().map(|text| last_instant(text, &zone, now)).transpose()?,
    };
    let (mut count, mut has_more, mut heading) = (0, false, String::new());
    let searched = search(&app.runner, &request, |found| {
        has_more = args.limit.0 == Some(count);
        if has_more || output::is_closed() {
            return ControlFlow::Break(());
        }
        if app.json {
            output::json_text(if count == 0 { "{\"matches\":[\n" } else { ",\n" });
            output::json_text(&serde_json::json!(found).to_string());
        } else {
            print(&found, &zone, &mut heading);
        }
        count += 1;
        ControlFlow::Continue(())
    })?;
    if app.json {
        let (start, errors) = (if count == 0 { "{\"matches\":[" } else { "" }, serde_json::json!(searched.errors));
        output::json_text(&format!("{start}],\"hasMore\":{has_more},\"errors\":{errors}}}\n"));
    } else if count == 0 {
        output::line("No message has that text.");
    } else if has_more {
        output::line("There are more; --limit all shows them.");
    }
    searched.errors.iter().for_each(output::warn);
    Ok(searched.outcome)
}

fn instant(flag: &str, text: &str, zone: &Zone, now: Timestamp) -> Result<Timestamp> {
    let ago = || units::parse_duration(text, None).map(|span| now - span);
    let bad = || {
        Error::usage(format!(
            "{flag}: give a time such as 2026-12-01 or 2026-12-01T04:00, or a span back from now such as 30d"
        ))
    };
    time::parse(text, zone).or_else(ago).ok_or_else(bad)
}

fn last_instant(text: &str, zone: &Zone, now: Timestamp) -> Result<Timestamp> {
    let at = instant("--until", text, zone, now)?;
    let is_date = !text.contains(':') && text.trim().replace('/', "-").parse::<jiff::civil::Date>().is_ok();
    Ok(if is_date { zone.next_boundary(0, at + DAY / 2) - Span::from_millis(1) } else { at })
}

/// `heading` is the last one that was printed.
fn print(found: &Match, zone: &Zone, heading: &mut String) {
    let whose = found.key.as_ref().map_or_else(|| format!("no key, agent {}", found.agent_id), ToString::to_string);
    let next = format!("== {whose}: {} ({})", found.state_in_words, found.conversation);
    if next != *heading {
        output::heading(&next);
        *heading = next;
    }
    let at = found.at.map_or_else(String::new, |at| zone.show(at));
    let sender = found.sender.as_ref().map_or_else(String::new, |sender| format!(" ({sender})"));
    let rewound = if found.rewound { "[rewound] " } else { "" };
    output::item_as_it_is(&format!("{at} "), &format!("{rewound}{}{sender}: {}", found.role, one_line(&found.excerpt)));
}
