//! Standard output. Whatever passes through here is safe for a terminal, and a closed pipe is no error.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::layout::{self, Layout};
use super::logging;
use super::sessions::Limit;
use crate::base::Result;
use crate::base::text::{count, is_unprintable, printable};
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

/// On a terminal, unless `NO_COLOR` or `TERM` says otherwise.
fn has_colour(stream: &impl anstream::stream::RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

pub fn heading(text: impl Display) {
    let style = if has_colour(&io::stdout()) { layout::STRONG } else { Style::new() };
    with_output(|out| writeln!(out, "{style}{}{style:#}", printable(&text.to_string())));
}

/// To standard error, after what is already on its way to standard output.
pub fn warn(text: impl Display) {
    warn_in(Style::new(), text);
}

fn warn_in(style: Style, text: impl Display) {
    with_output(Write::flush);
    if logging::is_json() {
        return tracing::warn!("{}", printable(&text.to_string()));
    }
    let style = if has_colour(&io::stderr()) { style } else { Style::new() };
    // With standard error gone there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{style}{}{style:#}", printable(&text.to_string()));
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
        warn_in(layout::BAD, format!("sessionwarden: {error}"));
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
    serde_json::to_writer_pretty(JsonText, value)?;
    json_text("\n");
    Ok(())
}

/// serde_json writes whole characters, so each piece can be escaped by itself.
struct JsonText;

impl Write for JsonText {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        json_text(&String::from_utf8_lossy(piece));
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Fits a terminal without splitting a word. Into a pipe, each row stays on one line.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let titles = header.iter().any(|title| !title.is_empty()).then(|| header.map(str::to_owned));
    let has_titles = titles.is_some();
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned()));
    let mut rows: Vec<_> = titles.into_iter().chain(rows).collect();
    let room = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0));
    if let [titles, body @ ..] = &mut rows[..]
        && has_titles
        && room.is_some()
    {
        // A terminal has no room to spare for a column with nothing in it.
        (0..N)
            .filter(|&column| body.iter().all(|row| row[column].is_empty()))
            .for_each(|column| titles[column].clear());
    }
    let layout = Layout::new(&rows, room);
    let coloured = has_colour(&io::stdout());
    for (number, row) in rows.iter().enumerate() {
        let style = |column: usize| match has_titles {
            _ if !coloured => Style::new(),
            true if number == 0 => layout::STRONG,
            false if column == 0 => layout::STRONG,
            _ => layout::style_of(header[column], &row[column]),
        };
        layout.lines(row, style).iter().for_each(|line| with_output(|out| writeln!(out, "{line}")));
    }
}

/// The first line of every dry run. Its summary follows.
pub fn dry_run() {
    heading("Dry run: nothing was changed. A real run would end like this:");
}

/// A plan's first rows. If there are more, how many each reason accounts for comes before them.
pub fn plan(planned: &[&PlannedRow], limit: Limit) {
    if planned.is_empty() {
        return;
    }
    let shown = limit.0.unwrap_or(usize::MAX).min(planned.len());
    let mut totals: IndexMap<(&str, &str), usize> = IndexMap::new();
    planned.iter().for_each(|change| *totals.entry((&change.action, &change.reason)).or_default() += 1);
    totals.retain(|_, number| shown < planned.len() && *number > 1);
    totals.sort_by(|_, one, _, other| other.cmp(one));
    if !totals.is_empty() {
        const MOST_REASONS: usize = 10;
        let rows =
            totals.into_iter().map(|((action, reason), number)| [number.to_string(), action.into(), reason.into()]);
        line("");
        table(["IN ALL", "WOULD", "BECAUSE"], rows.take(MOST_REASONS));
    }
    line("");
    let row = |change: &&PlannedRow| [change.action.clone(), change.key.to_string(), change.reason.clone()];
    table(["WOULD", "SESSION", "BECAUSE"], planned[..shown].iter().map(row));
    if shown < planned.len() {
        line(format!("{shown} of {} are listed; --limit all lists every one.", count(planned.len(), "change")));
    }
}

/// A report's faults, waits and notes, to standard error.
pub fn remarks(name: &str, report: &Report) {
    said_once(&report.problems).for_each(|problem| warn_in(layout::BAD, format!("{name}: error: {problem}")));
    said_once(&report.waiting).for_each(|reason| warn_in(layout::DOUBTFUL, format!("{name}: waiting: {reason}")));
    said_once(&report.notes).for_each(|note| warn(format!("{name}: {note}")));
}

/// What is said of many sessions or agents alike, as `SUBJECT: TEXT`, becomes one remark.
fn said_once(remarks: &IndexSet<String>) -> impl Iterator<Item = String> {
    const NAMED: usize = 5;
    let mut subjects: IndexMap<&str, Vec<Option<&str>>> = IndexMap::new();
    for remark in remarks {
        match remark.split_once(": ").filter(|(subject, _)| subject.starts_with("agent")) {
            Some((subject, text)) => subjects.entry(text).or_default().push(Some(subject)),
            None => subjects.entry(remark).or_default().push(None),
        }
    }
    subjects.into_iter().map(|(text, subjects)| match &subjects.into_iter().flatten().collect::<Vec<_>>()[..] {
        [] => text.to_owned(),
        few if few.len() <= NAMED => format!("{}: {text}", few.join(", ")),
        many => format!("{} and others (--json lists more): {text}", many[..NAMED].join(", ")),
    })
}

/// Findings that have the same fix, in the order in which each fix first appears.
pub fn by_fix<T>(findings: &[T], fix: impl Fn(&T) -> String) -> IndexMap<String, Vec<&T>> {
    let mut groups: IndexMap<_, Vec<_>> = IndexMap::new();
    findings.iter().for_each(|finding| groups.entry(fix(finding)).or_default().push(finding));
    groups
}
