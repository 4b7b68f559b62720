//! The spool's part of an erasure. It takes the messages that were there when it began, and no later one.

use std::collections::{BTreeSet, HashSet};

use crate::apply::Env;
use crate::base::text::Words;
use crate::base::{Context, Result};
use crate::journal::{Erasure, Origins};
use crate::model::ids::canonical_channel;
use crate::model::{SessionKey, Timestamp};
use crate::policy::Settings;
use crate::policy::admission::comparable;
use crate::policy::message::Message;
use crate::spool::{self, Folders, Queue, SpoolFindings, Whose};

/// The messages that are bound for one of the sessions, or that the person wrote.
pub fn find(env: Env, erasure: &Erasure) -> Result<SpoolFindings> {
    find_among(env, erasure, |_, _| true)
}

/// Those of them that pass `test`, which is given a message's JSON and when its file was last written.
pub(super) fn find_among(env: Env, erasure: &Erasure, test: impl Fn(&str, Timestamp) -> bool) -> Result<SpoolFindings> {
    let sought = Sought::by(env, erasure)?;
    Queue::at(&env.directory.paths).find_to_erase(folders(erasure), |json, filed_at| match sought.whose(json) {
        Whose::Theirs if !test(json, filed_at) => Whose::Others,
        whose => whose,
    })
}

fn folders(erasure: &Erasure) -> Folders {
    if erasure.is_by_rule { Folders::SetAside } else { Folders::All }
}

/// The digests of their messages. The caller holds the spool's lock.
pub fn list(env: Env, erasure: &Erasure) -> Result<BTreeSet<u64>> {
    Ok(find(env, erasure)?.digests().collect())
}

/// A journal before format 5 did not list them, so there the messages' times tell.
pub(super) fn listed(env: Env, erasure: &Erasure, asked_at: Timestamp) -> Result<BTreeSet<u64>> {
    if let Some(digests) = &erasure.spooled {
        return Ok(digests.clone());
    }
    let was_there = |json: &str, filed_at| {
        let message = spool::parse_message(json, &env.directory.settings.zone);
        message.and_then(|message| message.written_at(filed_at)).unwrap_or(filed_at) <= asked_at
    };
    Ok(find_among(env, erasure, was_there)?.digests().collect())
}

/// The caller holds the spool's lock.
pub(super) fn remove(env: Env, erasure: &Erasure, asked_at: Timestamp) -> Result<()> {
    let digests = listed(env, erasure, asked_at)?;
    if digests.is_empty() {
        return Ok(());
    }
    let whose = |json: &str, _| if digests.contains(&spool::digest(json)) { Whose::Theirs } else { Whose::Others };
    let files = Queue::at(&env.directory.paths).find_to_erase(folders(erasure), whose)?.marked;
    let words = erasure.words();
    files.iter().try_for_each(|file| file.erase(&words))
}

/// For the job that reads the spool, before it does: an erasure may have been killed before this step.
pub fn remove_for_open_erasures(env: Env) -> Result<()> {
    for operation in env.journal.open_operations()?.iter().filter(|_| env.dry_run.is_none()) {
        if let Some(erasure) = operation.erasure() {
            remove(env, erasure, operation.asked_at).context(|| "an erasure's messages are still in the spool")?;
        }
    }
    Ok(())
}

/// What shows that a message is one of an erasure's.
struct Sought<'a> {
    settings: &'a Settings,
    erasure: &'a Erasure,
    keys: HashSet<&'a str>,
    /// In lower case.
    peers: Words,
    origins: Origins,
}

impl<'a> Sought<'a> {
    fn by(env: Env<'a>, erasure: &'a Erasure) -> Result<Self> {
        // A deleted session has no peers in the store, but a key ends with the id of its person, room, thread or hook.
        let in_keys = erasure.keys.iter().filter_map(|key| key.rsplit(':').next());
        Ok(Self {
            settings: &env.directory.settings,
            erasure,
            keys: erasure.keys.iter().map(SessionKey::as_str).collect(),
            peers: in_keys.chain(erasure.peers.iter().map(String::as_str)).map(str::to_lowercase).collect(),
            origins: env.journal.origins(&erasure.agent, &erasure.keys)?,
        })
    }

    fn whose(&self, json: &str) -> Whose {
        let (message, is_theirs) = match spool::parse_message(json, &self.settings.zone) {
            Ok(message) => {
                let is_theirs = self.is_by_sender(&message);
                (Some(message), is_theirs)
            }
            Err(_) => (spool::parse_address(json), self.names_key(json) || self.names_sender(json)),
        };
        if is_theirs {
            return Whose::Theirs;
        }
        let stored_at = message.as_ref().and_then(|message| Some(message.failed_turn.as_ref()?.sent_at));
        let Some(route) = message.and_then(|mut message| self.settings.route(&mut message, String::new).ok()) else {
            return if self.peers.are_in(&json.to_lowercase()) { Whose::Unclear } else { Whose::Others };
        };
        if route.agent == self.erasure.agent && self.keys.contains(route.key.as_str()) {
            return Whose::Theirs;
        }
        // Under a former key, a message went along with the session only if that had stored it before its move. A file
        // in the queue does not show which of its messages are delivered.
        match (self.origins.left_at.get(&(route.agent, route.key)), stored_at) {
            (Some(left_at), Some(stored_at)) if stored_at <= *left_at => Whose::Theirs,
            (Some(_), None) => Whose::Unclear,
            _ => Whose::Others,
        }
    }

    fn is_by_sender(&self, message: &Message) -> bool {
        let chat = message.chat().and_then(|chat| Some((canonical_channel(&chat.channel), chat.writer()?)));
        let Some((on, writer)) = chat else { return false };
        self.erasure.senders.iter().any(|(channel, id)| {
            (channel.is_empty() || canonical_channel(channel) == on) && comparable(&on, id) == comparable(&on, writer)
        })
    }

    /// Between two quotes, as a key that is cut off may be the start of another.
    fn names_key(&self, json: &str) -> bool {
        json.split_inclusive('"').skip(1).filter_map(|part| part.strip_suffix('"')).any(|part| self.keys.contains(part))
    }

    fn names_sender(&self, json: &str) -> bool {
        let has = |word: &str| Words::from_iter([word]).are_in(json);
        self.erasure.senders.iter().any(|(channel, id)| (channel.is_empty() || has(channel)) && has(id))
    }
}
