//! A copy of a transcript that is a file or an archive, whose lines may be torn. A torn line goes with the conversation that it lies in.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use super::marks::Reading;
use crate::base::{Context, Result, files};
use crate::legacy::{self, Findings};
use crate::model::event::{Event, EventKind};
use crate::model::{SessionId, Timestamp, erased};
use crate::store::EventLines;

type LineVisitor<'a> = dyn FnMut(&str) -> Result<()> + 'a;

/// Whether all of the file's text is to go.
pub(super) fn has_only(path: &Path, marks: &HashSet<u64>) -> bool {
    let mut has_more = false;
    let read = read_blanked(
        |visit| read_file(path, None, visit),
        marks,
        |line| {
            has_more |= Event::parse(line).is_none_or(|event| erased::may_have_text(&event));
            Ok(())
        },
    );
    read.is_ok() && !has_more
}

pub(super) fn write_blanked(
    read: impl FnOnce(&mut LineVisitor) -> Result<()>,
    marks: &HashSet<u64>,
    out: &mut dyn Write,
) -> Result<()> {
    read_blanked(read, marks, |line| Ok(writeln!(out, "{line}")?))
}

/// Gives the lines as they are to stay: marked events as blanks, and without the torn lines next to those.
fn read_blanked(
    read: impl FnOnce(&mut LineVisitor) -> Result<()>,
    marks: &HashSet<u64>,
    mut keep: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let (mut reading, mut follows_marked, mut torn) = (Reading::default(), false, Vec::<String>::new());
    read(&mut |line| {
        let Some(event) = Event::parse(line) else {
            torn.extend((!follows_marked).then(|| line.to_owned()));
            return Ok(());
        };
        if reading.is_marked(line, marks) {
            follows_marked = true;
            torn.clear();
            return keep(&erased::blank(line)?);
        }
        if event.kind() == EventKind::Reset || erased::may_have_text(&event) {
            follows_marked = false;
            torn.drain(..).try_for_each(|line| keep(&line))?;
        }
        keep(line)
    })?;
    torn.iter().try_for_each(|line| keep(line))
}

/// A plain file is read as an import reads it, so that its events are the stored ones. Torn lines come as they are.
pub(super) fn read_file(path: &Path, read_as: Option<&SessionId>, visit: &mut LineVisitor) -> Result<()> {
    if path.extension().is_some_and(|end| end == "zst") {
        return EventLines::open(path)?.for_each(visit).at(path);
    }
    let first_line = EventLines::open(path)?.first_line()?;
    let header = Event::parse(&first_line).filter(|event| event.kind() == EventKind::Header);
    let in_header = header.and_then(|header| header.id()).map(SessionId::new);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let in_name = SessionId::new(name.split_once(".jsonl").map_or(&*name, |(stem, _)| stem));
    let undated: Timestamp = files::modified_at(&path.metadata().at(path)?);
    let mut file = legacy::Transcript::open(path, read_as.or(in_header.as_ref()).unwrap_or(&in_name), undated)?;
    let visit = RefCell::new(visit);
    let visit_line = |line: &str| visit.borrow_mut()(line);
    file.read_with_torn(&mut Findings::default(), |event| visit_line(event.json).map(|()| true), visit_line).map(drop)
}
