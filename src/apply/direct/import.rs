//! Writes a legacy manifest in short transactions, and reads back what it wrote.
//!
//! A transcript may span many transactions. After each one the stored events are a start of the file's,
//! which is how the next run finds its place.

use std::time::{Duration, Instant};

use super::Direct;
use crate::base::{Context, Error, Result};
use crate::journal::{ChangeKind, Effects};
use crate::legacy::{self, Findings, FoundAs, Item, Manifest, Placement, Role, Sum, Transcript};
use crate::model::{CauseWord, Timestamp};
use crate::store::{ActivePath, Cursor, ImportQueue, Writer};

/// Longer than other batches: every commit rewrites pages all over the indexes, and no gateway is waiting.
const BATCH_TIME: Duration = Duration::from_millis(400);
/// The commit and the search index add to a batch's time in proportion to what it wrote.
const BATCH_BYTES: usize = 8 << 20;

/// A transcript on its way in.
struct Transfer {
    transcript: Transcript,
    cursor: Cursor,
    path: Option<ActivePath>,
    /// Events at the start of the file that are stored already.
    to_skip: i64,
    sum: Sum,
}

/// One agent's part of an import.
pub struct Importing<'a> {
    manifest: &'a mut Manifest,
    placements: &'a [Placement],
    findings: &'a mut Findings,
    /// For each placement that is finished, what it added; `None` if its file could not be opened.
    added: Vec<Option<Sum>>,
    transfer: Option<Transfer>,
    finished_bytes: u64,
    pub failures: Vec<Error>,
}

impl<'a> Importing<'a> {
    pub fn new(manifest: &'a mut Manifest, placements: &'a [Placement], findings: &'a mut Findings) -> Self {
        Self {
            manifest,
            placements,
            findings,
            added: Vec::new(),
            transfer: None,
            finished_bytes: 0,
            failures: Vec::new(),
        }
    }

    pub fn is_finished(&self) -> bool {
        self.added.len() == self.placements.len()
    }

    pub fn bytes_read(&self) -> u64 {
        self.finished_bytes + self.transfer.as_ref().map_or(0, |transfer| transfer.transcript.bytes_read())
    }

    /// Each finished placement whose file could be read, with the number of events that it added.
    pub fn results(&self) -> impl Iterator<Item = (&Item, &Placement, i64)> {
        let finished = self.placements.iter().zip(&self.added);
        finished.filter_map(|(placement, sum)| Some((&self.manifest.items[placement.item], placement, (*sum)?.events)))
    }

    fn finish(&mut self, placement: &Placement, added: Option<Sum>) {
        self.finished_bytes += self.manifest.items[placement.item].bytes();
        self.added.push(added);
    }
}

/// One transaction's state.
struct Batch<'a> {
    writer: &'a Writer,
    effects: &'a mut Effects,
    queue: ImportQueue,
    bytes: usize,
    started: Instant,
}

impl Direct<'_> {
    /// One transaction. After an error the `Importing` must be dropped.
    pub(in crate::apply) fn import(&self, import: &mut Importing) -> Result<()> {
        self.batch(|writer, effects| {
            if self.env.is_command {
                writer.enlarge_cache_for_import()?;
            }
            let mut batch = Batch { writer, effects, queue: ImportQueue::default(), bytes: 0, started: Instant::now() };
            while let Some(placement) = import.placements.get(import.added.len()) {
                self.import_some(import, placement, &mut batch)?;
                if self.is_full(&batch) {
                    break;
                }
            }
            writer.flush_import(&mut batch.queue)
        })
    }

    fn is_full(&self, batch: &Batch) -> bool {
        batch.bytes > BATCH_BYTES || batch.started.elapsed() > BATCH_TIME || self.must_give_way(batch.started)
    }

    /// Writes the entry and opens the transcript. False if that cannot be opened, which finishes the placement.
    fn begin_placement(&self, import: &mut Importing, placement: &Placement, batch: &mut Batch) -> Result<bool> {
        let (item, id) = (&import.manifest.items[placement.item], &placement.session_id);
        let opened = if placement.copies { item.transcript(id) } else { Ok(None) };
        let transcript = match opened {
            Ok(transcript) => transcript,
            Err(error) => {
                import.failures.push(error);
                import.finish(placement, None);
                return Ok(false);
            }
        };
        self.import_entry(import.manifest, placement, batch)?;
        if let Some(transcript) = transcript {
            let cursor = Cursor { next_seq: placement.stored_events, ..Cursor::at_start(id) };
            let path = batch.writer.open_active_path(&cursor)?;
            import.transfer =
                Some(Transfer { transcript, cursor, path, to_skip: placement.stored_events, sum: Sum::default() });
        }
        Ok(true)
    }

    /// Goes on with one placement until it is finished or the batch is full.
    fn import_some(&self, import: &mut Importing, placement: &Placement, batch: &mut Batch) -> Result<()> {
        let (writer, id) = (batch.writer, &placement.session_id);
        if import.transfer.is_none() && !self.begin_placement(import, placement, batch)? {
            return Ok(());
        }
        let Some(Transfer { transcript, cursor, path, to_skip, sum }) = &mut import.transfer else {
            import.finish(placement, Some(Sum::default()));
            return Ok(());
        };
        let first_seq = cursor.next_seq;
        if writer.event_count(id)? != first_seq {
            return Err(Error::try_later(format!("{} changed during the import; run it again", placement.key)));
        }
        let is_finished = transcript.read(import.findings, |event| {
            if *to_skip > 0 {
                *to_skip -= 1;
                return Ok(!self.is_full(batch));
            }
            if sum.events == 0 && placement.role == Role::Kept {
                let reason = "its transcript came from a legacy file; the key kept its entry";
                self.note_import(batch, placement, CauseWord::TRANSCRIPT_ONLY, reason);
            }
            writer.import_event(cursor, &event.head, event.json, &mut batch.queue)?;
            if !event.is_header()
                && let Some(path) = path.as_mut()
            {
                writer.extend_active_path(path, cursor, &event.head, event.path_step(), &mut batch.queue)?;
            }
            sum.add(event.digest);
            batch.bytes += event.json.len();
            Ok(!self.is_full(batch))
        })?;
        if cursor.next_seq > first_seq {
            // The gateway orders transcripts by this time, so it is the file's and not the import's.
            let file = import.manifest.items[placement.item].file.as_ref();
            let at = file.map_or(Timestamp::EPOCH, |file| file.modified_at);
            writer.close_transcript(cursor, at)?;
            if let Some(path) = path {
                writer.close_active_path(path, cursor, at)?;
            }
        }
        if is_finished {
            let sum = *sum;
            import.transfer = None;
            import.finish(placement, Some(sum));
        }
        Ok(())
    }

    fn import_entry(&self, manifest: &mut Manifest, placement: &Placement, batch: &mut Batch) -> Result<()> {
        let (key, id) = (&placement.key, &placement.session_id);
        if placement.role == Role::Current {
            // A shared index can hold the keys of an agent that has meanwhile taken a message.
            let active_at = manifest.items[placement.item].active_at;
            if batch.writer.entry(key)?.is_some_and(|stored| !legacy::replaces_stored(active_at, &stored)) {
                return Err(Error::try_later(format!("{key} changed during the import; run it again")));
            }
            batch.writer.put_entry(key, &manifest.entry(placement.item, id)?)?;
            let item = &manifest.items[placement.item];
            let (cause, reason) = match item.found_as {
                FoundAs::Listed(_) => ("session", "it was in the legacy index"),
                FoundAs::Unlisted { .. } => ("recovered", "its transcript was in no entry of the legacy index"),
            };
            self.note_import(batch, placement, cause.into(), reason);
        } else if placement.copies && batch.writer.window(id)?.is_none() {
            batch.writer.put_window(key, &manifest.entry(placement.item, id)?)?;
            if let FoundAs::Unlisted { .. } = manifest.items[placement.item].found_as {
                batch.writer.mark_origin_unknown(id)?;
            }
        }
        Ok(())
    }

    fn note_import(&self, batch: &mut Batch, placement: &Placement, cause: CauseWord, reason: &str) {
        batch.effects.records.push(self.env.record(
            &placement.key,
            ChangeKind::Import,
            cause,
            reason,
            Some(&placement.session_id),
        ));
    }

    /// Fails unless the committed store has each entry, and each event as it came from its file.
    pub(in crate::apply) fn check_import(&self, import: &Importing) -> Result<()> {
        let store = self.store.read()?;
        for (placement, written) in import.placements.iter().zip(&import.added) {
            let (Some(written), id) = (written, &placement.session_id) else { continue };
            let (mut stored, mut to_skip) = (Sum::default(), placement.stored_events);
            if placement.copies {
                let add = |json: &str| {
                    if to_skip > 0 {
                        to_skip -= 1
                    } else {
                        stored.add(legacy::digest(json))
                    }
                    Ok(())
                };
                store.for_each_event(id, add).at(&self.paths().database)?;
            }
            let lacks_entry =
                placement.role == Role::Current && store.current_session_id(&placement.key)?.as_ref() != Some(id);
            if stored != *written || lacks_entry {
                let key = &placement.key;
                return Err(Error::failed(format!("{key} does not read back as it was written; no file was moved, so check the disk and run the import again")))
                    .at(&self.paths().database);
            }
        }
        Ok(())
    }
}
