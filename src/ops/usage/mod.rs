//! `usage`: what was spent in a span of time, added up from the transcripts.

mod rows;

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use rows::Rows;
pub use rows::{By, Part, Row, Split};

use super::{Filter, Runner};
use crate::base::error::messages_of;
use crate::base::{Error, Result};
use crate::catalog::{Catalog, StoredTranscript};
use crate::journal::Outcome;
use crate::model::call::Counted;
use crate::model::{SessionKey, Span, Timestamp, key};
use crate::policy::rules::Selector;
use crate::policy::search::Period;
use crate::policy::{Facts, Session};
use crate::store::Reader;

const DEFAULT_SPAN: Span = Span::days(7);

#[derive(Default)]
pub struct Request {
    pub by: By,
    pub filter: Filter,
    /// By default, seven days before `until`.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub by: By,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    /// Dearest first.
    pub usage: Vec<Row>,
    pub total: Split,
    /// Those with calls for which the gateway recorded no cost.
    pub unpriced_models: BTreeSet<String>,
    /// What could not be read.
    pub errors: Vec<String>,
    #[serde(skip)]
    pub outcome: Outcome,
}

pub fn usage(runner: &Runner, request: &Request) -> Result<Usage> {
    runner.read("usage", |pass| {
        let (env, selector) = (pass.env, request.filter.selector());
        let since = request.since.unwrap_or(request.until.unwrap_or(env.now()) - DEFAULT_SPAN);
        let period = Period::new(Some(since), request.until).map_err(Error::usage)?;
        let (mut rows, mut counted) = (Rows::new(request.by, &env.directory.settings.zone), Counted::default());
        let mut add_store = |catalog: Catalog| -> Result<Vec<Error>> {
            let mut transcripts = catalog.changed_transcripts(since)?;
            let selected = select(catalog, &selector, since, &mut transcripts)?;
            let (mut last, mut is_selected) = (None, false);
            let mut problems = catalog.each_call(&transcripts, since, &mut counted, |transcript, call| {
                if last.replace(transcript).is_none_or(|last| !std::ptr::eq(last, transcript)) {
                    is_selected = selected.has(transcript);
                    rows.begin_transcript();
                }
                if is_selected && period.holds(Some(call.at)) {
                    rows.add(&catalog.store.agent, transcript, &call);
                }
            })?;
            problems.extend(catalog.damage(Reader::check_listing)?);
            problems.extend(rows.name_jobs(catalog).err());
            Ok(problems)
        };
        let (stores, mut problems) = (env.directory.stores(pass.agent)?, Vec::new());
        for store in &stores {
            match add_store(env.catalog(store)) {
                Ok(unread) => problems.extend(unread),
                Err(error) if stores.len() == 1 => return Err(error),
                Err(error) => problems.push(error),
            }
        }
        let (usage, total, unpriced_models) = rows.finish();
        let outcome = if problems.is_empty() { Outcome::Done } else { Outcome::Partial };
        let (by, until, errors) = (request.by, request.until, messages_of(&problems));
        Ok(Usage { by, since, until, usage, total, unpriced_models, errors, outcome })
    })
}

enum Selected {
    All,
    Keys(HashSet<SessionKey>),
}

impl Selected {
    fn has(&self, transcript: &StoredTranscript) -> bool {
        match self {
            Self::All => true,
            Self::Keys(keys) => transcript.key.as_ref().is_some_and(|key| keys.contains(key)),
        }
    }
}

/// Leaves the selected transcripts, and those from which one of them may have been forked in the period.
fn select(
    catalog: Catalog,
    selector: &Selector,
    since: Timestamp,
    transcripts: &mut Vec<StoredTranscript>,
) -> Result<Selected> {
    if selector.selects_all() {
        return Ok(Selected::All);
    }
    let is_by_key = selector.kinds.is_empty() && selector.channels.is_empty();
    let sessions = if is_by_key { Vec::new() } else { catalog.sessions()?.sessions };
    let matches = |key: &SessionKey| match sessions.binary_search_by(|session| session.key.cmp(key)) {
        Ok(position) => selector.matches(&catalog.store.agent, &sessions[position]),
        // Of a deleted session, the key alone tells the kind and the channel.
        Err(_) => selector.matches(&catalog.store.agent, &Session::new(key.clone(), Facts::default())),
    };
    let keys = transcripts.iter().filter_map(|transcript| transcript.key.as_ref());
    let keys = keys.filter(|key| matches(key) || matches(&SessionKey::new(key::without_run(key))));
    let selected = Selected::Keys(keys.cloned().collect());
    let last_start = transcripts.iter().filter(|it| selected.has(it)).filter_map(|it| it.began_at).max();
    transcripts.retain(|it| selected.has(it) || (last_start >= Some(since) && it.began_at <= last_start));
    Ok(selected)
}
