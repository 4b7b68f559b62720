//! Copies what a key holds into another agent's database and folder.

use std::fs::{self, File};
use std::path::PathBuf;

use tempfile::NamedTempFile;

use super::Moving;
use crate::apply::restore::head_of;
use crate::base::{Context, Error, Result, files};
use crate::catalog::Location;
use crate::model::{SessionId, Timestamp};
use crate::store::removal::{Belongings, EventPlace, RowCopier};
use crate::store::{Cursor, Reader, Writer};

/// Puts the rows under a placeholder with the old key. Returns the windows that it has added.
pub fn copy_rows(
    moving: &Moving,
    source: &Reader,
    writer: &Writer,
    belongings: Belongings,
    now: Timestamp,
) -> Result<Vec<SessionId>> {
    let (key, copier, mut windows) = (moving.from, RowCopier::new(source)?, Vec::new());
    let current = source.current_transcript(key)?.unwrap_or_default();
    writer.put_placeholder(key, &current, now)?;
    let mut problems = writer.put_back(&source.copy_archive_rows(key)?)?;
    for id in source.windows(key)?.into_iter().map(|window| window.session_id) {
        if let Some(known) = moving.arrived(writer, &id)? {
            // An interrupted move has brought it, and the session may have gone on there since.
            if known.key != *moving.to || !has_last_event(source, &id, writer, &known.session_id)? {
                problems.push(format!("it has another transcript with the id {id}"));
            }
            continue;
        }
        let rows = copier.transcript(key, &current, &id)?.rows;
        problems.extend(
            writer.put_back_transcript(&rows, &|| Ok(()), |places| copy_events(source, writer, &id, places, now))?,
        );
        if writer.events_held(&id)? != source.events_held(&id)? {
            problems.push(format!("transcript {id} could not be copied whole"));
        }
        windows.push(id);
    }
    if belongings == Belongings::OfSession {
        problems.extend(writer.put_back(&copier.key(key, &current)?.rows)?);
    }
    if problems.is_empty() {
        return Ok(windows);
    }
    let (agent, problems) = (&moving.target.agent, problems.join("; "));
    Err(Error::failed(format!("{key} was not moved, as agent {agent}'s store cannot take it: {problems}")))
}

fn has_last_event(source: &Reader, id: &SessionId, target: &Reader, copy: &SessionId) -> Result<bool> {
    // The header may differ.
    if source.events_held(id)? <= 1 {
        return Ok(true);
    }
    let (mut last, mut is_found) = (String::new(), false);
    source.scan_back(id, |json| {
        json.clone_into(&mut last);
        Ok(false)
    })?;
    target.scan_back(copy, |json| {
        is_found = json == last;
        Ok(!is_found)
    })?;
    Ok(is_found)
}

fn copy_events(source: &Reader, writer: &Writer, id: &SessionId, places: &[EventPlace], now: Timestamp) -> Result<()> {
    let (mut cursor, mut places) = (Cursor::at_start(id), places.iter());
    source.for_each_event(id, |json| {
        let mut head = head_of(json)?;
        if let Some(&EventPlace(seq, created_at)) = places.next() {
            (cursor.next_seq, head.at) = (seq, Some(created_at));
        }
        writer.append_again(&mut cursor, head, json, now)
    })
}

/// Durably copies the key's archives and legacy transcripts. Returns their names in the old folder.
pub fn copy_files(moving: &Moving) -> Result<Vec<String>> {
    let (old_folder, folder, mut names) = (&moving.source.artifacts, &moving.target.artifacts, Vec::new());
    if old_folder == folder {
        return Ok(names);
    }
    for transcript in moving.transcripts {
        let path: PathBuf = match &transcript.location {
            Location::Archive(archive) => archive.path(moving.source)?,
            Location::File(path) => path.clone(),
            _ => continue,
        };
        // An archive may be a row alone.
        let Some(mut original) = files::if_exists(File::open(&path)).at(&path)? else { continue };
        let name = path.file_name().unwrap_or_default();
        let target = folder.join(name);
        // An interrupted move leaves the same bytes.
        if target.exists() && fs::read(&target).at(&target)? != fs::read(&path).at(&path)? {
            let (key, target) = (moving.from, target.display());
            return Err(Error::failed(format!("{key} was not moved, as another file is at {target}; move that away")));
        }
        files::create_private_dir(folder)?;
        let mut copy = NamedTempFile::new_in(folder).at(folder)?;
        std::io::copy(&mut original, &mut copy).and_then(|_| copy.as_file().sync_all()).at(&path)?;
        copy.persist(target).map_err(|failure| failure.error).at(folder)?;
        files::sync_dir(folder)?;
        if path.parent() == Some(old_folder) {
            names.push(name.to_string_lossy().into_owned());
        }
    }
    Ok(names)
}
