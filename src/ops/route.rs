//! `route`: where messages would go. It writes nothing.

use std::io::Read;

use serde::Serialize;

use super::Runner;
use crate::base::Result;
use crate::gateway::Router;
use crate::journal::Outcome;
use crate::model::{AgentId, SessionKey};
use crate::policy::routing::{MatchedBy, Route, Unroutable};
use crate::spool::{self, Items, MAX_JSON_FILE_BYTES};

#[derive(Debug, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Answer {
    Routed {
        agent_id: AgentId,
        session_key: SessionKey,
        matched_by: MatchedBy,
    },
    /// `error` is the gateway's name for the refusal.
    Named {
        error: &'static str,
        fix: String,
    },
    Refused {
        error: String,
    },
}

impl From<Result<Route, Unroutable>> for Answer {
    fn from(route: Result<Route, Unroutable>) -> Self {
        match route {
            Ok(route) => Self::Routed { agent_id: route.agent, session_key: route.key, matched_by: route.matched_by },
            Err(refusal) => match refusal.code() {
                Some(error) => Self::Named { error, fix: refusal.advice().to_owned() },
                None => Self::Refused { error: refusal.to_string() },
            },
        }
    }
}

/// Gives `sink` an answer for each message in `source`. The outcome is partial if any has no route.
pub fn route(runner: &Runner, mut source: impl Read, mut sink: impl FnMut(Answer) -> Result<()>) -> Result<Outcome> {
    let (directory, now) = (runner.directory()?, runner.options.clock.now());
    let mut router = Router::new(&directory);
    // Standard input has no name to tell its form: what is not JSON as a whole is taken line by line.
    let mut head = Vec::new();
    source.by_ref().take(MAX_JSON_FILE_BYTES).read_to_end(&mut head)?;
    let items = match Items::values(&head) {
        Ok(items) if (head.len() as u64) < MAX_JSON_FILE_BYTES => items,
        _ => Items::lines(head.as_slice().chain(source), None),
    };
    let mut outcome = Outcome::Done;
    for item in items {
        let (_, item) = item?;
        let route = match item.json().and_then(|json| spool::parse_message(json, &directory.settings.zone)) {
            Ok(mut message) => router.look_up(&mut message, now)?,
            Err(reason) => Err(reason.into()),
        };
        if route.is_err() {
            outcome = Outcome::Partial;
        }
        sink(route.into())?;
    }
    Ok(outcome)
}
