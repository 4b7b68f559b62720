//! Which database a value of `session.store` leads to, and whose it is.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rusqlite::Row;

use super::records::{Records, real_path};
use crate::base::sqlite::{self, Sql};
use crate::base::{Result, files};
use crate::model::{AgentId, ids};

pub(super) enum StoreLocation {
    /// `agents/<id>`, which names the owner.
    Folder(PathBuf),
    /// A path that ends in `.sqlite` is the database itself.
    Database(PathBuf),
    /// One agent has this file, `<stem>.sqlite`. The others have `<stem>.<agent>.sqlite` beside it.
    Family(PathBuf),
}

impl StoreLocation {
    pub fn of(store: &Path) -> Self {
        let is_standard = store.ends_with("sessions/sessions.json") || store.ends_with("agent/openclaw-agent.sqlite");
        let in_agents = |folder: &&Path| folder.parent().is_some_and(|parent| parent.ends_with("agents"));
        match store.ancestors().nth(2).filter(in_agents) {
            Some(folder) if is_standard => Self::Folder(folder.to_owned()),
            _ if is_database_name(store) => Self::Database(store.to_owned()),
            _ if store.ends_with("sessions.json") => Self::Family(store.with_file_name("openclaw-agent.sqlite")),
            _ => Self::Family(store.with_extension("sqlite")),
        }
    }
}

pub fn is_database_name(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".sqlite")
}

pub(super) fn agent_of_folder(folder: &Path) -> AgentId {
    ids::agent_id(&folder.file_name().unwrap_or_default().to_string_lossy())
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Occupant {
    Agent(AgentId),
    /// Empty, or unreadable. It goes to the agent whose name it has, so that a fault in it gets reported.
    Unclaimed,
    /// Not an agent's database.
    Foreign,
}

impl Occupant {
    pub fn recorded_in(database: &Path) -> Self {
        let read = || -> Result<Self> {
            let db = sqlite::open_for_reading(database, sqlite::Locking::Never)?;
            if !db.any("SELECT 1 FROM sqlite_schema", [])? {
                return Ok(Self::Unclaimed);
            } else if !db.column_exists(None, "schema_meta", "agent_id")? {
                return Ok(Self::Foreign);
            }
            let sql = "SELECT agent_id FROM schema_meta WHERE meta_key = 'primary' AND role = 'agent'";
            Ok(db.value::<String>(sql, [])?.map_or(Self::Foreign, |agent| Self::Agent(ids::agent_id(&agent))))
        };
        if database.is_file() { read().unwrap_or(Self::Unclaimed) } else { Self::Unclaimed }
    }
}

/// The agents that have a session in this database; none if it cannot be read.
pub(super) fn agents_with_sessions(database: &Path) -> Vec<AgentId> {
    let sql = "SELECT DISTINCT substr(session_key, 7, instr(substr(session_key, 7), ':') - 1) FROM session_nodes
        WHERE session_key LIKE 'agent:%:%'";
    let read = || sqlite::open_for_reading(database, sqlite::Locking::Never)?.all(sql, [], |row: &Row| row.get(0));
    let agents: Vec<String> = if database.is_file() { read().unwrap_or_default() } else { Vec::new() };
    agents.iter().map(|agent| ids::agent_id(agent)).collect()
}

/// Who has each database outside the agents' folders. A file stays with its owner whatever the config says later.
#[derive(Clone, Debug, Default)]
pub(super) struct Occupants(BTreeMap<PathBuf, Occupant>);

/// Whether `name` is `<stem>.sqlite` or `<stem>.<anything>.sqlite`.
pub(super) fn is_in_family(name: &OsStr, plain: &Path) -> bool {
    let stem = plain.file_stem().unwrap_or_default().as_encoded_bytes();
    let tail = name.as_encoded_bytes().strip_prefix(stem);
    tail.is_some_and(|tail| tail.starts_with(b".") && tail.ends_with(b".sqlite"))
}

/// The gateway counts up from 2 when an agent's own name is taken.
fn own_file(plain: &Path, agent: &AgentId, number: usize) -> PathBuf {
    plain.with_extension(if number == 1 { format!("{agent}.sqlite") } else { format!("{agent}.{number}.sqlite") })
}

/// The number in `<stem>.<agent>.<number>.sqlite`, else 1.
fn number_in(file: &Path) -> usize {
    let name = file.with_extension("");
    name.extension().and_then(|number| number.to_str()?.parse().ok()).unwrap_or(1)
}

impl Occupants {
    pub fn look_at(&mut self, place: &StoreLocation, records: &Records) {
        let databases = match place {
            StoreLocation::Folder(_) => Vec::new(),
            StoreLocation::Database(database) => vec![database.clone()],
            StoreLocation::Family(plain) => {
                let folder = plain.parent().unwrap_or(Path::new("/"));
                // A folder that cannot be listed is reported by whatever opens the store.
                let names = files::list(folder).into_iter().flatten().map(|entry| entry.file_name());
                let relatives = names.filter(|name| is_in_family(name, plain)).map(|name| folder.join(name));
                relatives.chain([plain.clone()]).collect()
            }
        };
        for database in databases {
            let real = real_path(&database);
            let registered: Vec<_> = records.databases.iter().filter(|known| known.path == real).collect();
            if let [only] = registered[..] {
                self.0.insert(database, Occupant::Agent(only.agent.clone()));
            } else if database.exists() {
                self.0.entry(database).or_insert_with_key(|database| Occupant::recorded_in(database));
            }
        }
    }

    pub fn owner(&self, database: &Path) -> Option<&AgentId> {
        match self.0.get(database) {
            Some(Occupant::Agent(agent)) => Some(agent),
            _ => None,
        }
    }

    pub fn owners(&self) -> impl Iterator<Item = &AgentId> {
        self.0.keys().filter_map(|database| self.owner(database))
    }

    /// The agent's file in a family. `first` is the agent that gets the plain name while nobody has it.
    pub fn file_of(&self, agent: &AgentId, plain: &Path, first: &AgentId) -> PathBuf {
        if self.owner(plain) == Some(agent) {
            return plain.to_owned();
        }
        let numbers =
            self.0.keys().filter(|file| self.owner(file) == Some(agent)).flat_map(|file| [1, number_in(file)]);
        let owned = numbers.filter(|number| self.owner(&own_file(plain, agent, *number)) == Some(agent));
        let usual = own_file(plain, agent, 1);
        if let Some(number) = owned.min() {
            return own_file(plain, agent, number);
        } else if self.0.get(&usual) == Some(&Occupant::Unclaimed) {
            return usual;
        }
        if agent == first && matches!(self.0.get(plain), None | Some(Occupant::Unclaimed)) {
            return plain.to_owned();
        }
        (1..).map(|number| own_file(plain, agent, number)).find(|file| !self.0.contains_key(file)).unwrap_or(usual)
    }
}
