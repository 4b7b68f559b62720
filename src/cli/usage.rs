//! `usage`: tokens and cost, by session, job, agent, model or day.

use std::io::IsTerminal;

use super::flags::{self, FilterArgs, Limit};
use super::search::{instant, last_instant};
use super::{App, output};
use crate::base::Result;
use crate::journal::Outcome;
use crate::model::spend::{Spend, show_tokens};
use crate::model::{Worded, key};
use crate::ops::Filter;
use crate::ops::usage::{By, Request, Row, Split, Usage, usage};

const DEFAULT_ROWS: usize = 20;
const BAR_COLUMNS: usize = 8;
/// From one eighth of a column to seven.
const BAR_ENDS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

/// Add up the tokens and cost of each session, cron job, agent, model or day
#[derive(clap::Args)]
#[command(after_help = "Example:
  sessionwarden usage
  sessionwarden usage --by day --since 30d --kind direct")]
pub struct Args {
    /// What each row is for
    #[arg(long, value_name = "WHAT", default_value = "session", value_parser = flags::one_of::<By>())]
    by: By,
    /// From this time on, such as 2026-12-01, or 30d for the last 30 days [default: 7 days before the end]
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to this time; a date counts to its end
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Only the dearest N rows [default: 20; all with --by day or --json]
    #[arg(long, value_name = "N|all", value_parser = Limit::parse)]
    limit: Option<Limit>,
    /// Every agent, as is the default here
    #[arg(long)]
    all_agents: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    let (zone, now) = (app.runner.directory()?.settings.zone.clone(), app.runner.options.clock.now());
    let request = Request {
        by: args.by,
        filter: args.filter.filter(),
        since: args.since.as_deref().map(|text| instant("--since", text, &zone, now)).transpose()?,
        until: args.until.as_deref().map(|text| last_instant(text, &zone, now)).transpose()?,
    };
    let mut report = usage(&app.runner, &request)?;
    let default = if app.json || args.by == By::Day { Limit::ALL } else { Limit(Some(DEFAULT_ROWS)) };
    let (limit, row_count) = (args.limit.unwrap_or(default), report.usage.len());
    report.usage.truncate(limit.of(row_count));
    let span = format!("from {} to {}", zone.show(report.since), report.until.map_or("now".into(), |at| zone.show(at)));
    if app.json {
        output::json_as_it_is(&report)?;
    } else if row_count == 0 {
        let whose = match args.by {
            _ if request.filter != Filter::default() => "matching session",
            By::Job => "cron job",
            _ => "session",
        };
        output::line(format!("No {whose} has spent anything {span}."));
    } else {
        print_table(&mut report);
        output::cut_short(limit, row_count, args.by.word());
        print_total(&report, &span);
    }
    report.errors.iter().for_each(output::warn);
    Ok(report.outcome)
}

/// What shares go by: the cost, unless a part of the whole has no price.
fn measure(whole: &Spend) -> fn(&Spend) -> f64 {
    if whole.unpriced_tokens == 0 && whole.cost_usd > 0.0 {
        |spend| spend.cost_usd
    } else {
        |spend| spend.tokens as f64
    }
}

fn print_table(report: &mut Usage) {
    let by = report.by;
    if by == By::Day {
        report.usage.sort_by(|a, b| a.key.cmp(&b.key));
    }
    // The rows are in the order of their cost, and one without a price has no bar among them.
    let size: fn(&Spend) -> f64 =
        if report.total.all.cost_usd > 0.0 { |spend| spend.cost_usd } else { |spend| spend.tokens as f64 };
    let largest = report.usage.iter().map(|row| size(&row.spent.all)).fold(0.0, f64::max);
    let has_bars = std::io::stdout().is_terminal();
    let cells = |row: &Row| {
        let spend = &row.spent.all;
        let cached = spend.cache_read.saturating_add(spend.cache_write);
        [
            subject(row, by),
            spend.show_cost(),
            if has_bars { bar(size(spend) / largest) } else { String::new() },
            show_tokens(spend.tokens),
            if cached > 0 { show_tokens(cached) } else { String::new() },
            started_by(row, by),
        ]
    };
    let title = by.word().to_uppercase();
    output::table([&title, "COST", "", "TOKENS", "CACHED", "STARTED BY"], report.usage.iter().map(cells));
}

fn subject(row: &Row, by: By) -> String {
    match (&row.key, &row.agent_id) {
        (Some(key), Some(agent)) if key::split(key).is_none() => format!("{key} (agent {agent})"),
        (Some(key), _) => key.clone(),
        (None, _) => {
            format!("({} not known)", row.session_id.as_ref().map_or(by.word().into(), |id| format!("{id}: key")))
        }
    }
}

fn bar(share: f64) -> String {
    let eighths = (share * (BAR_COLUMNS * 8) as f64).ceil() as usize;
    "█".repeat(eighths / 8) + BAR_ENDS[eighths % 8]
}

/// Largest first, as in `heartbeat 92%, people 8%`.
fn started_by(row: &Row, by: By) -> String {
    let (size, mut parts) = (measure(&row.spent.all), parts_of(&row.spent));
    parts.sort_by(|(_, a), (_, b)| size(b).total_cmp(&size(a)));
    let shown = match &parts[..] {
        [(only, _)] => (*only).to_owned(),
        _ => {
            let share = |part: &Spend| size(part) / size(&row.spent.all) * 100.0;
            parts.iter().map(|(name, part)| format!("{name} {:.0}%", share(part))).collect::<Vec<_>>().join(", ")
        }
    };
    match &row.job_name {
        Some(name) if by == By::Session => format!("{shown}: {name}"),
        _ => shown,
    }
}

fn parts_of(split: &Split) -> Vec<(&'static str, Spend)> {
    split.parts().into_iter().filter(|(_, part)| !part.is_empty()).collect()
}

fn print_total(report: &Usage, span: &str) {
    let shown = |spend: &Spend| match spend.cost() {
        Some(_) => format!("{} for {} tokens", spend.show_cost(), show_tokens(spend.tokens)),
        None => format!("{} tokens at an unknown cost", show_tokens(spend.tokens)),
    };
    output::line(format!("In all, {span}: {}.", shown(&report.total.all)));
    let parts = parts_of(&report.total);
    for (name, part) in parts.iter().filter(|_| parts.len() > 1) {
        output::item(&format!("  {name:<11}"), shown(part));
    }
    if report.total.all.unpriced_tokens > 0 {
        let models: Vec<_> = report.unpriced_models.iter().map(String::as_str).collect();
        let of = if models.is_empty() { String::new() } else { format!(" of {}", models.join(", ")) };
        output::line(format!(
            "The gateway recorded no cost for {} tokens{of}. It does for a model that has a `cost` under models.providers in openclaw.json.",
            show_tokens(report.total.all.unpriced_tokens)
        ));
    }
}
