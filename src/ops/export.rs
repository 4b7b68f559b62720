//! `export`: the sessions as `sessions.json`, and every transcript as a JSONL file; or one person's as Markdown.

mod readable;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

pub use readable::Readable;
use serde::Serialize;

use super::{Located, Runner, locate, no_such_session};
use crate::base::{Context, Error, Result, files};
use crate::catalog::{
    AgentKey, Catalog, Location, Snapshot, State, StoredTranscript, TranscriptCounts, Transcripts, describe_unjudged,
};
use crate::config::StorePaths;
use crate::jobs::Pass;
use crate::journal::Outcome;
use crate::legacy::export::{ExportFolder, Suffix};
use crate::legacy::listing::{self, ListedFile};
use crate::model::{AgentId, SessionId, SessionKey, ids};
use crate::policy::person::Person;
use crate::store::Reader;

/// One snapshot for all would keep a running gateway from emptying its WAL.
const KEYS_PER_SNAPSHOT: usize = 32;

pub struct Request<'a> {
    /// New or empty.
    pub dir: &'a Path,
    pub whose: Whose<'a>,
}

#[derive(Clone, Copy)]
pub enum Whose<'a> {
    Everyones,
    /// With or without `agent:<id>:`.
    Keys(&'a [String]),
    /// `CHANNEL:ID`. What they share with others is left out.
    Person(&'a str, Format),
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Whole transcripts, which can be imported
    Jsonl,
    /// Only what the person and the assistant said to each other, for the person to read
    Markdown,
}

/// One store's part in an export.
struct Part {
    store: StorePaths,
    /// `None` is all that it has.
    chosen: Option<Chosen>,
}

#[derive(Default)]
struct Chosen {
    keys: BTreeSet<SessionKey>,
    without_key: Vec<StoredTranscript>,
}

#[derive(Serialize)]
pub struct Exported {
    pub dir: String,
    pub outcome: Outcome,
    pub stores: Vec<ExportedStore>,
    /// In place of `stores`, with [`Format::Markdown`].
    pub markdown: Option<Readable>,
    /// Left out of a person's copy, as they are shared: keys, and the session ids of transcripts with none.
    pub shared: Vec<String>,
    /// Left out of a person's copy too: the transcripts that no session claims, and that may be anyone's.
    pub unjudged: Vec<SessionId>,
    pub errors: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExportedStore {
    pub agent_id: AgentId,
    pub index: String,
    pub sessions: usize,
    /// The `.reset.` files.
    pub earlier_transcripts: usize,
    /// The `.deleted.` files.
    pub deleted_transcripts: usize,
    pub transcripts: TranscriptCounts,
    pub events: usize,
}

pub fn export(runner: &Runner, request: &Request) -> Result<Exported> {
    let dir =
        std::path::absolute(request.dir).map_err(|error| Error::usage(format!("the folder to export to: {error}")))?;
    if dir.is_file() || files::list(&dir)?.next().is_some() {
        return Err(Error::usage(format!("{} is not an empty folder; name a new one", dir.display())));
    }
    runner.read("export", |pass| {
        let mut result = Exported::nothing(&dir);
        match request.whose {
            Whose::Everyones => {
                let stores = pass.env.directory.stores(pass.agent)?;
                let parts = stores.into_iter().map(|store| Part { store, chosen: None }).collect();
                result.add_stores(pass, parts, None, &dir);
            }
            Whose::Keys(keys) => result.add_stores(pass, parts_of_keys(pass, keys)?, None, &dir),
            Whose::Person(typed, format) => {
                let person = Person::parse(typed, &pass.env.directory.settings.routing).map_err(Error::usage)?;
                let parts = parts_of_person(pass, &person, &mut result)?;
                match format {
                    Format::Jsonl => result.add_stores(pass, parts, Some(&person), &dir),
                    Format::Markdown => {
                        result.markdown = Some(readable::write(pass, &person, &parts, &dir, &mut result.errors)?);
                    }
                }
            }
        }
        if !result.errors.is_empty() {
            result.outcome = if result.is_empty() { Outcome::Failed } else { Outcome::Partial };
        }
        Ok(result)
    })
}

impl Exported {
    fn nothing(dir: &Path) -> Self {
        Self {
            dir: dir.to_string_lossy().into_owned(),
            outcome: Outcome::Done,
            stores: Vec::new(),
            markdown: None,
            shared: Vec::new(),
            unjudged: Vec::new(),
            errors: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.stores.is_empty() && self.markdown.as_ref().is_none_or(|readable| readable.file.is_none())
    }

    fn add_stores(&mut self, pass: Pass, parts: Vec<Part>, person: Option<&Person>, dir: &Path) {
        for Part { store, chosen } in parts {
            let folder = dir.join("agents").join(store.agent.as_str());
            match export_store(pass.env.catalog(&store), chosen, person, &folder, &mut self.errors) {
                Ok(exported) => self.stores.extend(exported),
                Err(error) => self.errors.push(error.to_string()),
            }
        }
    }
}

fn incomplete(damage: Error) -> String {
    format!("the export is not complete: {damage}")
}

fn parts_of_keys(pass: Pass, typed_keys: &[String]) -> Result<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    for typed in typed_keys {
        let Located { store, key } = locate(pass, typed)?;
        if !pass.env.catalog(&store).transcripts_of(&[&key])?.has_key(&key) {
            pass.env.catalog(&store).confirm_absence()?;
            return Err(Error::usage(no_such_session(&key)));
        }
        add_key(&mut parts, store, key);
    }
    Ok(parts)
}

fn add_key(parts: &mut Vec<Part>, store: StorePaths, key: SessionKey) {
    match parts.iter_mut().find(|part| part.store == store) {
        Some(part) => part.chosen.get_or_insert_default().keys.extend([key]),
        None => parts.push(Part { store, chosen: Some(Chosen { keys: [key].into(), ..Chosen::default() }) }),
    }
}

fn parts_of_person(pass: Pass, person: &Person, result: &mut Exported) -> Result<Vec<Part>> {
    let Exported { shared, unjudged, errors, .. } = result;
    let (mut parts, mut own, mut is_known) = (Vec::new(), BTreeSet::new(), false);
    for store in pass.env.directory.stores(pass.agent)? {
        let found = pass.env.catalog(&store).whereabouts(person)?;
        unjudged.extend(pass.env.catalog(&store).unjudged(&found)?);
        is_known |= !found.is_empty();
        errors.extend(found.problems.iter().map(ToString::to_string));
        shared.extend(found.shared.iter().map(ToString::to_string));
        shared.extend(found.shared_without_key.iter().map(|transcript| transcript.session_id.to_string()));
        own.extend(found.own.iter().map(|key| (store.agent.clone(), key.clone())));
        if !found.own.is_empty() || !found.own_without_key.is_empty() {
            parts.push(Part { store, chosen: Some(Chosen { keys: found.own, without_key: found.own_without_key }) });
        }
    }
    if let Some(first) = parts.first() {
        let found = pass.env.catalog(&first.store).dependents(&own, Some(person))?;
        errors.extend(found.problems.iter().map(ToString::to_string));
        let is_wanted = |(agent, _): &AgentKey| pass.agent.is_none_or(|only| only == agent);
        for (_, key) in found.shared.into_iter().filter(is_wanted) {
            if !shared.iter().any(|name| name == key.as_str()) {
                shared.push(key.into());
            }
        }
        for (agent, key) in found.own.into_iter().filter(is_wanted) {
            shared.retain(|name| name != key.as_str());
            add_key(&mut parts, pass.env.directory.layout.store(&agent), key);
        }
    }
    if !is_known {
        let others = describe_unjudged(unjudged).map_or_else(String::new, |others| format!(". {others}"));
        return Err(Error::usage(person.describe_unknown() + &others));
    }
    Ok(parts)
}

/// `None` if the agent has never had a session.
fn export_store(
    catalog: Catalog,
    chosen: Option<Chosen>,
    person: Option<&Person>,
    agent_folder: &Path,
    errors: &mut Vec<String>,
) -> Result<Option<ExportedStore>> {
    let (damage, transcripts) = match chosen.as_ref().map(|chosen| Vec::from_iter(&chosen.keys)) {
        Some(keys) => (catalog.check_keys(&keys).err(), catalog.transcripts_of(&keys)?),
        None => (catalog.damage(Reader::check_transcripts)?, catalog.transcripts()?),
    };
    errors.extend(damage.map(incomplete));
    let (keys, without_key): (Vec<_>, _) = match &chosen {
        Some(chosen) => (chosen.keys.iter().collect(), &chosen.without_key[..]),
        None => (transcripts.keys().collect(), transcripts.without_key()),
    };
    if keys.is_empty() && without_key.is_empty() && catalog.database()?.is_none() {
        return Ok(None);
    }
    let mut writer = StoreWriter {
        folder: ExportFolder::begin(agent_folder.join("sessions"))?,
        totals: ExportedStore { agent_id: catalog.store.agent.clone(), ..ExportedStore::default() },
        listed: Vec::new(),
        current: HashSet::new(),
        person,
        errors,
    };
    for keys in keys.chunks(KEYS_PER_SNAPSHOT) {
        let snapshot = catalog.snapshot()?;
        for key in keys {
            if let Err(error) = writer.add_key(&transcripts, &snapshot, key) {
                writer.errors.push(format!("{key} is not exported: {error}"));
            }
        }
    }
    for transcript in without_key {
        writer.add_past(&catalog.snapshot()?, transcript);
    }
    let StoreWriter { folder, totals, listed, .. } = writer;
    files::write_atomically_with(&agent_folder.join(listing::NAME), agent_folder, |file| {
        Ok(serde_json::to_writer_pretty(file, &listed)?)
    })?;
    Ok(Some(ExportedStore { index: folder.finish()?.to_string_lossy().into_owned(), ..totals }))
}

struct StoreWriter<'a> {
    folder: ExportFolder,
    totals: ExportedStore,
    listed: Vec<ListedFile<State>>,
    /// The current transcripts so far, by session id and file. Two keys can share one.
    current: HashSet<(SessionId, Option<PathBuf>)>,
    /// Whose copy it is.
    person: Option<&'a Person<'a>>,
    errors: &'a mut Vec<String>,
}

impl StoreWriter<'_> {
    /// After an error the index does not have the key.
    fn add_key(&mut self, transcripts: &Transcripts, snapshot: &Snapshot, key: &SessionKey) -> Result<()> {
        let (current, past): (Vec<_>, Vec<_>) =
            transcripts.of(snapshot, key)?.into_iter().partition(|transcript| transcript.state == State::Current);
        for transcript in &past {
            if !snapshot.is_anothers_current(transcript)? {
                self.add_past(snapshot, transcript);
            }
        }
        for transcript in current.iter().filter(|transcript| transcript.location != Location::Nowhere) {
            if !ids::is_safe_session_id(&transcript.session_id) {
                return Err(Error::failed("its session id cannot be a file name; run `openclaw doctor --fix`"));
            }
            let identity = (transcript.session_id.clone(), snapshot.plain_file(transcript));
            if !self.current.contains(&identity) {
                self.write(snapshot, transcript)?;
                self.current.insert(identity);
            }
        }
        if let Some(entry) = transcripts.entry(snapshot, key)? {
            self.folder.add_entry(key, self.person.map(|person| person.copy_of(&entry)).unwrap_or(entry))?;
            self.totals.sessions += 1;
        }
        Ok(())
    }

    /// One that cannot be read costs nothing else.
    fn add_past(&mut self, snapshot: &Snapshot, transcript: &StoredTranscript) {
        let whose = transcript.key.as_deref().unwrap_or("no key");
        let written = self.write(snapshot, transcript);
        if let Err(error) =
            written.context(|| format!("transcript {} of {whose} is not exported", transcript.session_id))
        {
            self.errors.push(error.to_string());
        }
    }

    fn write(&mut self, snapshot: &Snapshot, transcript: &StoredTranscript) -> Result<()> {
        let suffix = suffix(transcript);
        let mut file = self.folder.create_transcript(&transcript.session_id, suffix)?;
        match snapshot.plain_file(transcript) {
            Some(path) => file.copy_from(&path)?,
            None => snapshot.events(transcript, |json| file.add_event(json))?,
        }
        let name = file.name();
        self.totals.events += file.finish()?;
        self.totals.transcripts.add(transcript);
        match suffix {
            Suffix::None => {}
            Suffix::Reset(_) => self.totals.earlier_transcripts += 1,
            Suffix::Deleted(_) => self.totals.deleted_transcripts += 1,
        }
        let StoredTranscript { key, session_id, state, .. } = transcript.clone();
        self.listed.push(ListedFile { file: name, key, session_id, state });
        Ok(())
    }
}

/// An importer makes a session of a file without one. So whatever had ended gets one.
fn suffix(transcript: &StoredTranscript) -> Suffix {
    match &transcript.location {
        Location::Archive(archive) if archive.is_from_reset() => Suffix::Reset(archive.created_at),
        Location::Archive(archive) => Suffix::Deleted(archive.created_at),
        _ if transcript.state == State::Current || transcript.key.is_none() => Suffix::None,
        _ => Suffix::Reset(transcript.changed_at),
    }
}
