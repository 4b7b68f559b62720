//! What makes two spooled messages the same message. These hashes are stored in the journal and never change.

use sha2::{Digest, Sha256};

use crate::journal::{Identity, Receipt};
use crate::model::Worded;
use crate::policy::message::{Message, Source};

/// Set in the second half of an identity that is a hash, clear in one that is the id itself.
const HASHED: u64 = 1 << 63;

/// Each part is preceded by its length, so that no two lists hash alike by running together.
pub(super) fn hash<P: AsRef<[u8]>>(parts: &[P]) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().take(8).fold(0, |value, byte| (value << 8) | u64::from(*byte))
}

/// Where a message stands: its file, and its line or its position in an array.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub file_id: u64,
    pub number: u64,
}

impl Place {
    /// Names these bytes at this place, for as long as the file is in the spool.
    pub fn identity(self, json: &[u8]) -> Identity {
        Identity(self.file_id, hash(&[&self.number.to_le_bytes(), json]))
    }
}

pub fn receipt(message: &Message, place: Place, json: &str) -> Receipt {
    let digest = hash(&[&message.text]) as i64;
    let Some(id) = message.identifying_id() else { return Receipt(place.identity(json.as_bytes()), digest) };
    let (agent, key) = (message.agent_id.as_deref().unwrap_or(""), message.session_key.as_deref().unwrap_or(""));
    let source = match &message.source {
        Source::Chat(chat) => match &chat.peer {
            Some(peer) => hash(&["chat", &chat.channel, &chat.account, peer.kind.word(), &peer.id]),
            None => hash(&["no peer", &chat.channel, &chat.account, agent, key]),
        },
        Source::Cron { job } => hash(&["cron", job]),
        Source::Hook { hook } => hash(&["hook", hook]),
        Source::System { event } => hash(&["system", event.word(), agent, key]),
    };
    // Most ids count upwards. Kept as numbers they sort together, and a batch touches few pages of each index.
    let counter = id.parse::<u64>().ok().filter(|number| *number < HASHED && number.to_string() == id);
    Receipt(Identity(source, counter.unwrap_or_else(|| hash(&[id]) | HASHED)), digest)
}

/// Names a message's JSON wherever it stands, for an erasure that is not finished.
pub fn digest(json: &str) -> u64 {
    hash(&[json])
}
