//! Standard output. Whatever passes through here is safe for a terminal, and a closed pipe is no error.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::flags::Limit;
use super::layout::{self, Layout};
use super::logging;
use crate::base::Result;
use crate::base::hints::as_typed;
use crate::base::text::{count, printable};
use crate::jobs::Report;
use crate::model::shell::is_unprintable;

thread_local! {
    /// The first failed write ends the output but not the command, which may be in the middle of a change.
    static OUT: RefCell<io::Result<BufWriter<io::Stdout>>> = RefCell::new(Ok(BufWriter::new(io::stdout())));
}

/// The width of the terminal. A pipe or a file has none, and nothing is wrapped for it.
static OUTPUT_ROOM: LazyLock<Option<usize>> = LazyLock::new(|| room_of(io::stdout()));

fn room_of(stream: impl std::os::fd::AsFd) -> Option<usize> {
    terminal_size::terminal_size_of(stream).map(|(width, _)| usize::from(width.0))
}

fn with_output(write: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>) {
    OUT.with_borrow_mut(|out| {
        if let Ok(Err(error)) = out.as_mut().map(write) {
            *out = Err(error);
        }
    });
}

pub fn flush() {
    with_output(Write::flush);
}

pub fn finish() -> Result<()> {
    flush();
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

/// `text` behind `lead`, with any further lines under its start.
fn fitted(lead: &str, text: &str, room: Option<usize>) -> String {
    let (text, width) = (printable(text), room.unwrap_or(usize::MAX).saturating_sub(lead.len()));
    format!("{lead}{}", layout::wrap(&text, width).join(&format!("\n{:1$}", "", lead.len())))
}

pub fn line(text: impl Display) {
    item("", text);
}

/// `lead` is a label or an indent, in ASCII.
pub fn item(lead: &str, text: impl Display) {
    item_as_it_is(lead, &as_typed(&text.to_string()));
}

/// For an item that holds what someone wrote.
pub fn item_as_it_is(lead: &str, text: &str) {
    with_output(|out| writeln!(out, "{}", fitted(lead, text, *OUTPUT_ROOM)));
}

/// For what must stay as it is: a command, or what someone wrote.
pub fn unwrapped(text: impl Display) {
    with_output(|out| writeln!(out, "{}", printable(&text.to_string())));
}

/// On a terminal, unless `NO_COLOR` or `TERM` says otherwise.
fn has_colour(stream: &impl anstream::stream::RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

pub fn heading(text: impl Display) {
    let style = if has_colour(&io::stdout()) { layout::STRONG } else { Style::new() };
    with_output(|out| writeln!(out, "{style}{}{style:#}", fitted("", &as_typed(&text.to_string()), *OUTPUT_ROOM)));
}

/// To standard error, after what is already on its way to standard output.
pub fn warn(text: impl Display) {
    warn_item("", text);
}

/// As [`item`], to standard error.
pub fn warn_item(lead: &str, text: impl Display) {
    warn_in(Style::new(), lead, text);
}

fn warn_in(style: Style, lead: &str, text: impl Display) {
    flush();
    if logging::is_json() {
        return tracing::warn!("{lead}{}", printable(&text.to_string()));
    }
    let style = if has_colour(&io::stderr()) { style } else { Style::new() };
    // With standard error gone there is nowhere left to say so.
    let _ =
        writeln!(io::stderr(), "{style}{}{style:#}", fitted(lead, &as_typed(&text.to_string()), room_of(io::stderr())));
}

/// Trimmed. It is empty at the end of the input.
pub fn answer_to(question: &str) -> Result<String> {
    warn(question);
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_owned())
}

pub fn agrees(question: &str) -> Result<bool> {
    Ok(matches!(answer_to(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}

/// Fails unless the operator answers yes.
pub fn ask(question: &str) -> Result<()> {
    if agrees(question)? { Ok(()) } else { Err(crate::base::Error::failed("cancelled; nothing was changed")) }
}

pub fn error(error: &crate::base::Error) {
    if logging::is_json() {
        tracing::error!("{}", printable(&error.to_string()));
    } else {
        warn_in(layout::BAD, "", format!("sessionwarden: {error}"));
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
        if json.is_ascii() && !json.contains('\u{7f}') {
            return out.write_all(json.as_bytes());
        }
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
    write_json(JsonText { has_hints: true }, value)
}

/// For a value that holds what someone wrote.
pub fn json_as_it_is(value: &impl Serialize) -> Result<()> {
    // The buffer passes on whole pieces, and spares each of them a call.
    write_json(BufWriter::new(JsonText { has_hints: false }), value)
}

fn write_json(mut to: impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer_pretty(&mut to, value)?;
    to.flush()?;
    json_text("\n");
    Ok(())
}

/// serde_json divides a string only where it needs an escape, so each piece can be dealt with by itself.
struct JsonText {
    has_hints: bool,
}

impl Write for JsonText {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(piece);
        json_text(&if self.has_hints { as_typed(&text) } else { text.as_ref().into() });
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Fits a terminal without splitting a word. Into a pipe, each row stays on one line.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows = with_titles(header, rows);
    print_rows(header, &rows, &Layout::new(&rows, *OUTPUT_ROOM));
}

/// On a terminal too, each row stays on one line. It gets the first column, and as many of `wanted` as fit.
pub fn compact_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>, wanted: &[&str]) {
    let Some(room) = *OUTPUT_ROOM else { return table(header, rows) };
    let rows = with_titles(header, rows);
    let wanted: Vec<_> = wanted.iter().filter_map(|title| header.iter().position(|other| other == title)).collect();
    let layout = Layout::compact(&rows, room, &wanted);
    print_rows(header, &rows, &layout);
    let left_out = (0..N).filter(|&column| !layout.shows(column) && !rows[0][column].is_empty());
    let titles: Vec<_> = left_out.map(|column| header[column]).collect();
    if !titles.is_empty() {
        line(format!("No room for {}; `| cat` shows all.", titles.join(", ")));
    }
}

/// The titles are the first row. A terminal has no room to spare for a column with nothing in it.
fn with_titles<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<[String; N]> {
    let mut rows: Vec<_> =
        rows.into_iter().map(|row| row.map(|cell| printable(&as_typed(&cell)).into_owned())).collect();
    let is_spared = |column: usize| OUTPUT_ROOM.is_some() && rows.iter().all(|row| row[column].is_empty());
    let titles = std::array::from_fn(|column| if is_spared(column) { String::new() } else { header[column].into() });
    rows.insert(0, titles);
    rows
}

/// A column with no title holds labels if it is the first.
fn print_rows<const N: usize>(header: [&str; N], rows: &[[String; N]], layout: &Layout) {
    let coloured = has_colour(&io::stdout());
    for (number, row) in rows.iter().enumerate() {
        let style = |column: usize| {
            if !coloured {
                Style::new()
            } else if number == 0 || (column == 0 && header[0].is_empty()) {
                layout::STRONG
            } else {
                layout::style_of(header[column], &row[column])
            }
        };
        layout.lines(row, style).iter().for_each(|line| with_output(|out| writeln!(out, "{line}")));
    }
}

/// The first line of a dry run. Its summary follows.
pub fn dry_run() {
    heading("Dry run: nothing was changed. A real run would end like this:");
}

/// Ends a list of `total` things that `limit` has cut short.
pub fn cut_short(limit: Limit, total: usize, noun: &str) {
    if limit.of(total) < total {
        line(format!("{} of {} are listed; --limit all lists every one.", limit.of(total), count(total, noun)));
    }
}

/// A report's faults, waits and notes, to standard error.
pub fn remarks(name: &str, report: &Report) {
    said_once(&report.problems).for_each(|problem| warn_in(layout::BAD, "", format!("{name}: error: {problem}")));
    said_once(&report.waiting).for_each(|reason| warn_in(layout::DOUBTFUL, "", format!("{name}: waiting: {reason}")));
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
