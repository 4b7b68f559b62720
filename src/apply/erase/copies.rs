//! Finds each stored copy of the conversations to erase, and blanks their events in it.
//!
//! Only a key's own transcripts are searched. A session that was forked from it keeps what it took along.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::file_copy::{has_only, read_file, write_blanked};
use super::marks::Reading;
use super::{find, in_slices};
use crate::apply::Env;
use crate::apply::permit::Writable;
use crate::base::{Context, Error, ErrorKind, Result, crash};
use crate::catalog::{FileKind, Location, StoredTranscript};
use crate::config::StorePaths;
use crate::journal::Erasure;
use crate::legacy::listing;
use crate::model::{SessionId, SessionKey, erased};
use crate::store::removal::{MarkedRow, replace_file};
use crate::store::{Archive, Reader};

/// Rows that are blanked between two looks at the clock.
const ROWS_IN_A_STEP: usize = 100;

type Marks = Rc<HashSet<u64>>;

enum Place {
    Rows(Vec<MarkedRow>),
    Cold,
    /// One that has a row.
    Archive(Archive),
    /// `read_as` is the id from which an import makes the ids that events lack.
    File {
        path: PathBuf,
        read_as: Option<SessionId>,
    },
}

struct Found {
    session_id: SessionId,
    place: Place,
    marks: Marks,
}

#[derive(Default)]
pub struct Copies {
    found: Vec<Found>,
    /// The files that go with each transcript. Their events cannot be told apart, or no key needs their blanks.
    whole_files: BTreeMap<PathBuf, SessionId>,
    pub unreadable: Vec<Error>,
}

impl Copies {
    pub fn find(env: Env, store: &StorePaths, erasure: &Erasure) -> Result<Self> {
        let mut by_key: HashMap<Option<&SessionKey>, HashSet<u64>> = HashMap::new();
        for conversation in &erasure.conversations {
            by_key.entry(conversation.key.as_ref()).or_default().extend(&conversation.marks);
        }
        let by_key: HashMap<_, Marks> = by_key.into_iter().map(|(key, marks)| (key, Rc::new(marks))).collect();
        let (catalog, mut copies) = (env.catalog(store), Self::default());
        catalog.check(Reader::check_session_tables)?;
        let keys = erasure.conversation_keys();
        let transcripts = catalog.transcripts_of(&Vec::from_iter(&keys))?;
        let mut origins = env.journal.origins_by_key(&store.agent, &keys)?;
        let mut by_id: HashMap<SessionId, Marks> = HashMap::new();
        by_id.extend(erasure.conversations.iter().map(|it| (it.session_id.clone(), by_key[&it.key.as_ref()].clone())));
        let mut paths: BTreeMap<PathBuf, (SessionId, Option<SessionId>, Marks)> = BTreeMap::new();
        let mut stores = BTreeSet::from([store.agent.clone()]);
        for (key, marks) in by_key.iter().filter_map(|(key, marks)| Some(((*key)?, marks))) {
            let origins = origins.remove(key).unwrap_or_default();
            by_id.extend(origins.session_ids.into_iter().map(|id| (id, marks.clone())));
            stores.extend(origins.agents);
            let of_key = transcripts.of(&catalog.snapshot()?, key)?;
            for StoredTranscript { session_id, location, .. } in of_key {
                by_id.insert(session_id.clone(), marks.clone());
                let place = match location {
                    Location::Database => Place::Rows(Vec::new()),
                    Location::ColdStorage => Place::Cold,
                    Location::Archive(archive) if archive.key.is_some() => Place::Archive(archive),
                    Location::File(path) => {
                        paths.extend(path.canonicalize().map(|path| (path, (session_id, None, marks.clone()))));
                        continue;
                    }
                    Location::Archive(_) | Location::Nowhere => continue,
                };
                copies.look_at(env, store, Found { session_id, place, marks: marks.clone() })?;
            }
        }
        let session_ids = by_id.keys().cloned().collect();
        let of_keys = Erasure { agent: store.agent.clone(), keys, session_ids, ..Erasure::default() };
        for (key, id, path) in find::originals(env, store, &of_keys)?.into_iter().flat_map(|it| it.transcripts) {
            let Some(marks) = by_key.get(&Some(&key)).or(by_id.get(&id)).cloned() else { continue };
            paths.extend(path.canonicalize().map(|path| (path, (id.clone(), Some(id.clone()), marks.clone()))));
            by_id.entry(id).or_insert(marks);
        }
        let with_row = names_of_archive_rows(env, store, &Vec::from_iter(by_id.keys().cloned()))?;
        let ids = by_id.keys().map(SessionId::as_str).collect();
        for agent in &stores {
            for file in env.catalog(&env.directory.layout.store(agent)).files()? {
                let name = file.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let Some(id) = find::id_in_name(&name, &ids).map(SessionId::new) else { continue };
                if is_trajectory(&file.path) {
                    copies.whole_files.insert(file.path, id);
                } else if !matches!(file.kind, FileKind::Database | FileKind::Wal) && !with_row.contains(&name) {
                    paths.entry(file.path).or_insert((id.clone(), None, by_id[&id].clone()));
                }
            }
        }
        let unclaimed: HashSet<_> = erasure.unclaimed_transcripts().collect();
        for (path, (session_id, read_as, marks)) in paths {
            if unclaimed.contains(&session_id) && has_only(&path, &marks) {
                copies.whole_files.insert(path, session_id);
            } else {
                copies.look_at(env, store, Found { session_id, place: Place::File { path, read_as }, marks })?;
            }
        }
        Ok(copies)
    }

    /// Keeps it if it has a marked event.
    fn look_at(&mut self, env: Env, store: &StorePaths, mut copy: Found) -> Result<()> {
        let (mut reading, mut has_marked) = (Reading::default(), false);
        let mut is_marked = |json: &str| {
            let is_marked = reading.is_marked(json, &copy.marks);
            has_marked |= is_marked;
            is_marked
        };
        let mut visit = |json: &str| {
            is_marked(json);
            Ok(())
        };
        let read = match (&mut copy.place, env.catalog(store).database()?) {
            (Place::File { path, read_as }, _) => read_file(path, read_as.as_ref(), &mut visit),
            (Place::Archive(archive), Some(reader)) => reader.read_archive(archive, visit),
            (Place::Cold, Some(reader)) => reader.for_each_cold_event(&copy.session_id, visit),
            (Place::Rows(rows), Some(reader)) => {
                *rows = reader.marked_rows(&copy.session_id, is_marked, &mut self.unreadable)?;
                Ok(())
            }
            (_, None) => Ok(()),
        };
        match read {
            Err(error) if error.kind == ErrorKind::TryLater => return Err(error),
            Err(error) => self.unreadable.push(error),
            Ok(()) if has_marked => self.found.push(copy),
            Ok(()) => {}
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn transcripts(&self) -> impl Iterator<Item = &SessionId> {
        self.found.iter().map(|copy| &copy.session_id)
    }

    /// The files in which events are blanked.
    pub fn files(&self, env: Env, store: &StorePaths) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for copy in &self.found {
            match (&copy.place, env.catalog(store).database()?) {
                (Place::File { path, .. }, _) => paths.push(path.clone()),
                (Place::Archive(archive), _) => paths.push(archive.path(store)?),
                (Place::Cold, Some(reader)) => paths.extend(reader.cold_files(&copy.session_id)?),
                _ => {}
            }
        }
        Ok(paths)
    }

    /// The files that are removed.
    pub fn whole_files<'a>(&'a self, erasure: &'a Erasure) -> impl Iterator<Item = &'a PathBuf> {
        let touched: HashSet<_> = self.transcripts().chain(erasure.touched_transcripts()).collect();
        self.whole_files.iter().filter(move |(_, id)| touched.contains(id)).map(|(path, _)| path)
    }

    pub(super) fn blank(&self, env: Env, store: &StorePaths, database: Option<&Writable>) -> Result<()> {
        if let Some(database) = database {
            self.blank_rows(env, store, database).at(&store.database)?;
        }
        for Found { session_id, place, marks } in &self.found {
            match (place, database) {
                (Place::File { path, read_as }, _) => {
                    replace_file(path, |out| {
                        write_blanked(|visit| read_file(path, read_as.as_ref(), visit), marks, out)
                    })?;
                }
                // The row is what is read, so it goes last.
                (Place::Archive(archive), Some(database)) => {
                    let (_held, path) = (env.lock_store(store)?, archive.path(store)?);
                    replace_file(&path, |out| {
                        write_blanked(|visit| database.read()?.read_archive(archive, visit), marks, out)
                    })?;
                    crash::point("erase-after-archive-file");
                    let bytes = std::fs::read(&path).at(&path)?;
                    let writer = database.write()?;
                    writer.zeroing(|| writer.replace_archive(archive, &bytes))?;
                    writer.commit()?;
                }
                (Place::Cold, Some(database)) => {
                    let (_held, mut reading) = (env.lock_store(store)?, Reading::default());
                    let mut blank_of =
                        |json: &str| Ok(reading.is_marked(json, marks).then(|| erased::blank(json)).transpose()?);
                    let Some(blanked) = database.read()?.blank_cold_file(session_id, &mut blank_of)? else { continue };
                    crash::point("erase-after-cold-file");
                    let writer = database.write()?;
                    writer.zeroing(|| writer.replace_cold_file(session_id, &blanked))?;
                    writer.commit()?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn blank_rows(&self, env: Env, store: &StorePaths, database: &Writable) -> Result<()> {
        // A purge gives up on a transcript whose generation has changed.
        let purging: HashSet<_> = env.journal.purges(&store.agent)?.into_iter().map(|(it, _)| it.session_id).collect();
        in_slices(env, database, |writer, pause| {
            for Found { session_id, place, .. } in &self.found {
                let Place::Rows(rows) = place else { continue };
                for step in rows.chunks(ROWS_IN_A_STEP) {
                    writer.blank_rows(session_id, step)?;
                    // A turn fails if the generation changes under it, and one may be starting unseen.
                    let may_be_in_turn = env.directory.gateway.running
                        && writer.other_holder(session_id, &SessionKey::default())?.is_some();
                    if !may_be_in_turn && !purging.contains(session_id) {
                        writer.renew_generation(session_id)?;
                    }
                    pause()?;
                }
            }
            Ok(())
        })
    }

    /// Removes what repeats the text outside the transcripts.
    pub(super) fn remove_traces(
        &self,
        env: Env,
        store: &StorePaths,
        erasure: &Erasure,
        database: Option<&Writable>,
    ) -> Result<()> {
        super::remove_files(self.whole_files(erasure))?;
        let gone: HashSet<_> =
            self.whole_files.iter().filter(|(path, _)| !is_trajectory(path)).map(|it| it.1).collect();
        listing::remove_rows(store, |row| gone.contains(&row.session_id))?;
        let Some(database) = database else { return Ok(()) };
        let touched: HashSet<_> = erasure.touched_transcripts().collect();
        let cold_files = database.read()?.unlisted_cold_files(&touched)?;
        in_slices(env, database, |writer, pause| {
            for id in &touched {
                while writer.remove_some_trajectory(id)? {
                    pause()?;
                }
            }
            for conversation in &erasure.conversations {
                writer.remove_rows_beside(conversation)?;
                pause()?;
            }
            // Under the write lock, as a gateway makes sure of a file under that before it lists it.
            for path in &cold_files {
                if !writer.lists_cold_file(path)? {
                    super::remove_files([path])?;
                }
                pause()?;
            }
            Ok(())
        })
    }
}

fn is_trajectory(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().contains(".trajectory"))
}

fn names_of_archive_rows(env: Env, store: &StorePaths, session_ids: &[SessionId]) -> Result<HashSet<String>> {
    let Some(reader) = env.catalog(store).database()? else { return Ok(HashSet::new()) };
    let archives = reader.archives_of_transcripts(session_ids).at(&store.database)?.into_iter();
    Ok(archives.filter(|archive| archive.key.is_some()).map(|archive| archive.name).collect())
}
