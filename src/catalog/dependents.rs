//! The sessions that the gateway derives from others: sub-agents, in any agent, and heartbeat sessions.
//!
//! A sub-agent is given its task, and often the conversation, by the session that spawns it. A heartbeat session reads
//! its base's reminders, and has its base's key in its own.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::people::authors_of;
use super::{Catalog, Transcripts};
use crate::base::{Context, Error, Result};
use crate::model::{AgentId, SessionKey, key};
use crate::policy::Session;
use crate::policy::dependents::{heartbeat_base, spawned_in};
use crate::policy::person::{Author, Person};
use crate::store::Reader;

/// A key with its agent, which the key `global` does not name.
pub type AgentKey = (AgentId, SessionKey);

#[derive(Default)]
pub struct Dependents {
    pub own: BTreeSet<AgentKey>,
    /// A chat was bound to these, and someone has written there who has not in the session above.
    pub shared: BTreeSet<AgentKey>,
    /// Stores that could not be read, and so may have more.
    pub problems: Vec<Error>,
}

/// What the transcripts of one key show.
#[derive(Default)]
struct Written {
    authors: HashSet<Author>,
    spawned: Vec<SessionKey>,
}

/// What all agents' stores say without a transcript being read.
#[derive(Default)]
struct Lineage {
    transcripts: BTreeMap<AgentId, Transcripts>,
    children: BTreeMap<AgentKey, Vec<AgentKey>>,
}

/// A key that a session of `agent` names.
fn named_in(agent: &AgentId, key: &str) -> AgentKey {
    if key == key::GLOBAL {
        return (agent.clone(), SessionKey::new(key));
    }
    let key = key::canonical(agent, key);
    (key::split(&key).map_or_else(|| agent.clone(), |(agent, _)| AgentId::new(agent)), key)
}

impl Lineage {
    fn add(&mut self, catalog: Catalog) -> Result<()> {
        let (agent, transcripts) = (&catalog.store.agent, catalog.transcripts()?);
        let mut links = catalog.journal.kept_spawners(agent)?;
        let mut add = |session: Session| links.extend(session.facts.spawned_by.map(|parent| (session.key, parent)));
        let snapshot = catalog.snapshot()?;
        catalog.winners_in_index(&snapshot)?.into_iter().for_each(|listed| add(listed.session));
        if let Some(reader) = &snapshot.reader {
            reader.each_session(add).at(&catalog.store.database)?;
        }
        links.extend(transcripts.keys().filter_map(|key| Some((key.clone(), SessionKey::new(heartbeat_base(key)?)))));
        for (child, parent) in links {
            self.children.entry(named_in(agent, &parent)).or_default().push((agent.clone(), child));
        }
        self.transcripts.insert(agent.clone(), transcripts);
        Ok(())
    }

    fn has(&self, (agent, key): &AgentKey) -> bool {
        self.transcripts.get(agent).is_some_and(|transcripts| transcripts.has_key(key))
    }
}

impl Catalog<'_> {
    /// Of `roots`, which may be of any agent, and of the keys that those were moved from. `person` is no stranger there.
    pub fn dependents(&self, roots: &BTreeSet<AgentKey>, person: Option<&Person>) -> Result<Dependents> {
        let (mut found, mut lineage) = (Dependents::default(), Lineage::default());
        if roots.is_empty() {
            return Ok(found);
        }
        for store in self.directory.stores(None)? {
            found.problems.extend(lineage.add(Catalog { store: &store, ..*self }).err());
        }
        for moved in self.journal.moved()? {
            // Once a former key has a session again, what names that key may be the new session's.
            if !lineage.has(&moved.from) {
                let children = lineage.children.remove(&moved.from).unwrap_or_default();
                lineage.children.entry(moved.to).or_default().extend(children);
            }
        }
        let mut to_follow = Vec::new();
        for root in roots {
            to_follow.push((root.clone(), self.written_in(&lineage, root)?));
        }
        while let Some((parent, above)) = to_follow.pop() {
            let mut children = lineage.children.remove(&parent).unwrap_or_default();
            children.extend(above.spawned.iter().map(|child| named_in(&parent.0, child)));
            for child in children {
                if !lineage.has(&child) || roots.contains(&child) || found.own.contains(&child) {
                    continue;
                }
                let mut written = self.written_in(&lineage, &child)?;
                if written.authors.iter().any(|author| author.is_stranger_to(&above.authors, person)) {
                    found.shared.insert(child);
                } else {
                    written.authors.extend(above.authors.iter().cloned());
                    found.shared.remove(&child);
                    found.own.insert(child.clone());
                    to_follow.push((child, written));
                }
            }
        }
        Ok(found)
    }

    fn written_in(&self, lineage: &Lineage, (agent, key): &AgentKey) -> Result<Written> {
        let mut written = Written::default();
        let Some(transcripts) = lineage.transcripts.get(agent) else { return Ok(written) };
        let store = self.directory.layout.store(agent);
        Catalog { store: &store, ..*self }.each_readable_event(transcripts, key, |json| {
            written.authors.extend(authors_of(json));
            written.spawned.extend(spawned_in(json));
        })?;
        Ok(written)
    }

    /// Of all of a key's transcripts. Damage hides only the events behind it, so that a damaged session can be erased.
    pub fn each_readable_event(&self, all: &Transcripts, key: &SessionKey, mut visit: impl FnMut(&str)) -> Result<()> {
        let snapshot = self.snapshot()?;
        // What an index hides would be neither found nor removed.
        snapshot.reader.as_ref().map(Reader::check_session_tables).transpose()?;
        for transcript in all.of(&snapshot, key)? {
            let _damage = snapshot.events(&transcript, |json| {
                visit(json);
                Ok(())
            });
        }
        Ok(())
    }
}
