//! Standard output. Whatever passes through here is safe for a terminal, and a closed pipe is no error.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use indexmap::IndexMap;
use serde::Serialize;

use super::logging;
use crate::base::Result;
use crate::base::text::{is_unprintable, printable};
use crate::jobs::{PlannedRow, Report};
pub use crate::model::units::show_relative as relative;

thread_local! {
    /// The first failed write ends the output but not the command, which may be in the middle of a change.
    static OUT: RefCell<io::Result<BufWriter<io::Stdout>>> = RefCell::new(Ok(BufWriter::new(io::stdout())));
}

fn with_output(write: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>) {
    OUT.with_borrow_mut(|out| {
        if let Ok(Err(error)) = out.as_mut().map(write) {
            *out = Err(error);
        }
    });
}

pub fn finish() -> Result<()> {
    with_output(Write::flush);
    OUT.with_borrow(|out| match out {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(crate::base::Error::failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    })
}

pub fn is_closed() -> bool {
    OUT.with_borrow(Result::is_err)
}

pub fn line(text: impl Display) {
    with_output(|out| writeln!(out, "{}", printable(&text.to_string())));
}

/// To standard error, after what is already on its way to standard output.
pub fn warn(text: impl Display) {
    with_output(Write::flush);
    if logging::is_json() {
        return tracing::warn!("{}", printable(&text.to_string()));
    }
    // With standard error gone there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

/// Fails unless the operator answers yes.
pub fn ask(question: &str) -> Result<()> {
    warn(format!("{question} [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(crate::base::Error::failed("cancelled; nothing was changed")),
    }
}

pub fn error(error: &crate::base::Error) {
    if logging::is_json() {
        tracing::error!("{}", printable(&error.to_string()));
    } else {
        warn(format!("sessionwarden: {error}"));
    }
}

/// For the program's own text, never a user's.
pub fn verbatim(bytes: &[u8]) {
    with_output(|out| out.write_all(bytes));
}

/// JSON text. The characters that JSON allows raw but terminals act on are written as escapes.
pub fn json_text(json: &str) {
    let needs_escape = |c: char| c >= '\u{7f}' && is_unprintable(c);
    with_output(|out| {
        for piece in json.split_inclusive(needs_escape) {
            match piece.chars().next_back().filter(|last| needs_escape(*last)) {
                Some(last) => write!(out, "{}\\u{:04x}", &piece[..piece.len() - last.len_utf8()], u32::from(last))?,
                None => out.write_all(piece.as_bytes())?,
            }
        }
        Ok(())
    });
}

pub fn json(value: &impl Serialize) -> Result<()> {
    json_text(&(serde_json::to_string_pretty(value)? + "\n"));
    Ok(())
}

/// Wraps the widest columns to fit a terminal. Into a pipe, each row stays on one line.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if header.iter().any(|title| !title.is_empty()) {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    let from_variable = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let room = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0).or(from_variable);
    if let Some(width) = room {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    }
    // Short columns such as times are worth more whole, as long as that leaves the others some room.
    const SHORT: u16 = 16;
    let widths = table.column_max_content_widths();
    let fits = room.is_none_or(|room| {
        widths.iter().map(|width| width.min(&SHORT) + 2).sum::<u16>() <= room.saturating_add(SHORT / 2)
    });
    for (column, width) in table.column_iter_mut().zip(widths) {
        column.set_padding((0, 2));
        if fits && width <= SHORT {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    for row in table.lines() {
        with_output(|out| writeln!(out, "{}", row.trim_end()));
    }
}

/// After a plan too long to take in: how many of its rows each reason accounts for, if several.
pub fn plan_totals<'a>(planned: impl IntoIterator<Item = &'a PlannedRow>) {
    const SCREENFUL: usize = 20;
    let mut totals: IndexMap<(&str, &str), usize> = IndexMap::new();
    planned.into_iter().for_each(|change| *totals.entry((&change.action, &change.reason)).or_default() += 1);
    let is_long = totals.values().sum::<usize>() > SCREENFUL;
    totals.retain(|_, number| is_long && *number > 1);
    if !totals.is_empty() {
        let rows =
            totals.into_iter().map(|((action, reason), number)| [number.to_string(), action.into(), reason.into()]);
        table(["IN ALL", "WOULD", "BECAUSE"], rows);
        line("");
    }
}

/// A report's faults, waits and notes, to standard error.
pub fn remarks(name: &str, report: &Report) {
    report.problems.iter().for_each(|problem| warn(format!("{name}: error: {problem}")));
    report.waiting.iter().for_each(|reason| warn(format!("{name}: waiting: {reason}")));
    report.notes.iter().for_each(|note| warn(format!("{name}: {note}")));
}
