//! The transcripts that no session claims, and that do not say who wrote in them.

use std::collections::{BTreeSet, HashSet};

use super::people::{Whereabouts, authors_of};
use super::{Catalog, StoredTranscript};
use crate::base::Result;
use crate::base::text::count;
use crate::legacy::is_recovered;
use crate::model::shell::for_shell;
use crate::model::{SessionId, SessionKey};

/// `None` if there are none.
pub fn describe_unjudged(ids: &[SessionId]) -> Option<String> {
    Some(format!(
        "{} that no session claims may be theirs too: a message there names no sender. \
         `sessionwarden transcript {}` shows the first",
        count(ids.len(), "transcript"),
        for_shell(ids.first()?),
    ))
}

impl Catalog<'_> {
    /// The unclaimed transcripts that may be the person's, beside those that `found` has as their own or as shared.
    /// One that an import has given a `recovered` key is unclaimed too, as that key tells nothing.
    pub fn unjudged(&self, found: &Whereabouts) -> Result<Vec<SessionId>> {
        let all = self.transcripts()?;
        let judged = found.own_without_key.iter().chain(&found.shared_without_key);
        let judged: HashSet<_> = judged.map(|transcript| &transcript.session_id).collect();
        let mut unclaimed = all.without_key().to_vec();
        unclaimed.retain(|transcript| !judged.contains(&transcript.session_id));
        let is_open =
            |key: &&SessionKey| is_recovered(key) && !found.own.contains(*key) && !found.shared.contains(*key);
        for key in all.keys().filter(is_open) {
            unclaimed.extend(all.of(&self.snapshot()?, key)?);
        }
        let mut ids = BTreeSet::new();
        for transcript in unclaimed {
            if self.lacks_a_sender(&transcript)? {
                ids.insert(transcript.session_id);
            }
        }
        Ok(ids.into_iter().collect())
    }

    /// Anyone may have written what cannot be read.
    fn lacks_a_sender(&self, transcript: &StoredTranscript) -> Result<bool> {
        let mut lacks = false;
        let read = self.snapshot()?.events(transcript, |json| {
            lacks = lacks || authors_of(json).iter().any(|author| author.id.is_none());
            Ok(())
        });
        Ok(lacks || read.is_err())
    }
}
