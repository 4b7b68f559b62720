//! `transcript`: a key's conversations, the earlier and the archived ones too.

use serde::Serialize;

use super::{Located, Runner, locate, no_such_session};
use crate::base::Result;
use crate::catalog::{Catalog, Conversation, StoredTranscript};
use crate::journal::Outcome;
use crate::model::SessionKey;
use crate::model::time::Zone;

pub struct Request<'a> {
    /// A key, with or without `agent:<id>:`; or else the session id of one transcript.
    pub key: &'a str,
}

/// Takes the conversations, oldest first.
pub trait Sink {
    /// `key` is `None` for a transcript that no session claims. `zone` is the operator's.
    fn begin(&mut self, key: Option<&SessionKey>, zone: &Zone);

    fn conversation(&mut self, conversation: Conversation) -> Result<()>;
}

#[derive(Serialize)]
pub struct Shown {
    pub outcome: Outcome,
    /// What could not be read.
    pub errors: Vec<String>,
}

pub fn transcript(runner: &Runner, request: &Request, sink: &mut impl Sink) -> Result<Shown> {
    runner.read("transcript", |pass| {
        let Located { store, key } = locate(pass, request.key)?;
        let catalog = pass.env.catalog(&store);
        let transcripts = find(catalog, &key, request.key.trim())?;
        let Some(first) = transcripts.first() else { return Err(no_such_session(&key)) };
        sink.begin(first.key.as_ref(), &pass.env.directory.settings.zone);
        let problems = catalog.each_conversation(transcripts, |conversation| sink.conversation(conversation))?;
        let outcome = if problems.is_empty() { Outcome::Done } else { Outcome::Partial };
        Ok(Shown { outcome, errors: problems.iter().map(ToString::to_string).collect() })
    })
}

fn find(catalog: Catalog, key: &SessionKey, session_id: &str) -> Result<Vec<StoredTranscript>> {
    let (transcripts, snapshot) = (catalog.transcripts()?, catalog.snapshot()?);
    let mut found = transcripts.of(&snapshot, key)?;
    if found.is_empty() {
        found = transcripts.all(&snapshot)?;
        found.retain(|transcript| transcript.session_id == session_id);
    }
    Ok(found)
}
