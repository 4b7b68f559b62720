//! Collects spooled messages until there are enough for one transaction, has them delivered, and takes their files out.

use std::path::Path;
use std::rc::Rc;

use super::IngestContext;
use super::delivery::{Delivery, Progress};
use super::refusals::Destination;
use super::spooled::{ParsedMessage, SpooledMessage};
use super::waiting::Waiting;
use crate::base::Result;
use crate::jobs::Report;
use crate::policy::arrival::notices;
use crate::spool::{self, Item, Position, SpoolFile};

/// Enough to make the commits' cost small, and few enough for a transaction of about a fifth of a second.
const MAX_MESSAGES: usize = 5000;
const MAX_BYTES: usize = 4 * 1024 * 1024;

/// It is filled and flushed as often as one reading of the spool needs.
pub struct Batch<'a, 'r> {
    context: IngestContext<'a>,
    contents: Contents,
    current_file: CurrentFile,
    delivery: Delivery<'a, 'r>,
}

/// What has been read since the last flush.
#[derive(Default)]
struct Contents {
    messages: Vec<ParsedMessage>,
    /// Also counts the messages and the whole files that were refused.
    size: usize,
    bytes: usize,
    /// Those that have been read to their end.
    finished_files: Vec<Rc<SpoolFile>>,
}

/// The file being read, counted by messages.
#[derive(Default)]
struct CurrentFile {
    id: u64,
    in_batch: usize,
    /// In the latest batches that set aside all they had of this file.
    refused_in_a_row: usize,
}

impl CurrentFile {
    fn end_batch(&mut self, refused: usize) {
        self.refused_in_a_row = if refused == self.in_batch { self.refused_in_a_row + refused } else { 0 };
        self.in_batch = 0;
    }
}

impl<'a, 'r> Batch<'a, 'r> {
    pub fn new(context: IngestContext<'a>, waiting: Waiting, report: &'r mut Report) -> Self {
        let delivery = Delivery::new(context, waiting, report);
        Self { context, contents: Contents::default(), current_file: CurrentFile::default(), delivery }
    }

    pub fn report(&mut self) -> &mut Report {
        self.delivery.report
    }

    pub fn is_full(&self) -> bool {
        let Contents { size, bytes, finished_files, .. } = &self.contents;
        *size >= MAX_MESSAGES || finished_files.len() >= MAX_MESSAGES || *bytes >= MAX_BYTES
    }

    pub fn add(&mut self, file: &Rc<SpoolFile>, number: u64, item: Item) {
        if self.current_file.id != file.id {
            self.current_file = CurrentFile { id: file.id, ..CurrentFile::default() };
        }
        self.current_file.in_batch += 1;
        self.contents.size += 1;
        self.contents.bytes += if matches!(item, Item::Oversized(_)) { MAX_BYTES } else { item.bytes().len() };
        let spooled = SpooledMessage { file: Rc::clone(file), number, item, order: self.contents.size };
        let parsed = spooled.item.json().and_then(|json| {
            let message = spool::parse_message(json, &self.context.pass.env.directory.settings.zone)?;
            notices::check_size(&message)?;
            Ok((spool::receipt(&message, spooled.place(), json), message))
        });
        match parsed {
            Ok((receipt, message)) => self.contents.messages.push(ParsedMessage { spooled, message, receipt }),
            Err(reason) => self.delivery.refuse(spooled, Destination::default(), reason),
        }
    }

    pub fn set_aside_file(&mut self, path: &Path, reason: &str) -> Result<()> {
        self.contents.size += 1;
        self.delivery.refusals.set_aside_file(path, reason, self.delivery.report)
    }

    pub fn finish_file(&mut self, file: Rc<SpoolFile>) {
        self.contents.finished_files.push(file);
    }

    /// The order is what makes a crash harmless: a file goes only once each of its messages is in a store or in `failed/`.
    pub fn flush(&mut self) -> Result<()> {
        let Contents { messages, finished_files, .. } = std::mem::take(&mut self.contents);
        self.delivery.deliver(messages)?;
        let refused_by_file = self.delivery.refusals.commit(self.delivery.report)?;
        self.current_file.end_batch(refused_by_file.get(&self.current_file.id).copied().unwrap_or(0));
        for file in finished_files {
            if !self.delivery.waiting.take_file(&file) {
                self.context.spool.take_out(&file)?;
            }
        }
        Ok(())
    }

    /// Lets the next reading go on from `position`, unless a message before it waits. Call it after a flush.
    pub fn leave_file(&self, file: &SpoolFile, position: Position) -> Result<()> {
        if self.delivery.waiting.has_file(file) { Ok(()) } else { self.context.spool.bookmark(file, position) }
    }

    /// How many of the file's messages were set aside, up to the last flush, with nothing else between them.
    pub fn refused_in_a_row(&self, file: &SpoolFile) -> usize {
        if self.current_file.id == file.id { self.current_file.refused_in_a_row } else { 0 }
    }

    pub fn into_progress(self) -> Progress {
        self.delivery.progress
    }
}
