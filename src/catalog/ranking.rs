//! The first few of a store's sessions by some measure, without holding the others' entries.

use std::collections::HashMap;

use super::sessions::keys_of;
use super::{Catalog, Location, Snapshot, State, StoredSession, StoredTranscript};
use crate::base::{Context, Error, Result};
use crate::legacy;
use crate::model::spend::Spend;
use crate::model::{Entry, SessionId, SessionKey, Timestamp};
use crate::policy::rules::Selector;
use crate::policy::session::NotedActivity;
use crate::policy::{Facts, Session};

/// Greatest first. A session with no such figure, or a stale one, comes last.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Order {
    /// The last activity, which a reset of ours does not move.
    #[default]
    Active,
    Tokens,
    Context,
    Size,
    Cost,
}

pub struct Query<'a> {
    /// Only those active since then.
    pub since: Timestamp,
    pub selector: &'a Selector,
    pub order: Order,
    pub limit: usize,
}

/// It lacks what the gateway's shared database adds.
pub struct Ranked {
    pub session: Session,
    pub entry: Entry,
    /// Of its current transcript, as stored.
    pub bytes: u64,
    /// In its current conversation.
    pub spend: Spend,
    pub rank: f64,
}

pub struct Ranking<T> {
    /// How many match, before the limit.
    pub total: usize,
    /// In no order. The first `limit` are among them.
    pub sessions: Vec<T>,
    /// Damaged entries, and transcripts that cannot be read.
    pub problems: Vec<Error>,
}

impl<T> Ranking<T> {
    fn unless_failed(&mut self, spend: Result<Spend>) -> Spend {
        spend.map_err(|problem| self.problems.push(problem)).unwrap_or_default()
    }
}

/// In the session's current conversation. Without a snapshot, as in PostgreSQL, there is nothing to read.
fn spent(snapshot: Option<&Snapshot>, session: &Session, location: Location) -> Result<Spend> {
    let transcript = StoredTranscript {
        key: Some(session.key.clone()),
        session_id: session.facts.session_id.clone(),
        state: State::Current,
        location,
        began_at: None,
        changed_at: session.facts.updated_at.unwrap_or_default(),
    };
    snapshot.map_or(Ok(Spend::default()), |snapshot| snapshot.spend_of_conversation(&transcript))
}

type Noted = HashMap<SessionKey, NotedActivity>;

impl Catalog<'_> {
    /// Only what `keep` makes of each session is held. It gets no snapshot where the sessions are in PostgreSQL.
    pub fn ranked<T>(&self, query: &Query, keep: impl Fn(Ranked, Option<&Snapshot>) -> T) -> Result<Ranking<T>> {
        let (noted, is_in_postgres) = (self.noted_activity()?, self.is_in_postgres());
        let snapshot = if is_in_postgres { None } else { Some(self.snapshot()?) };
        let indexed =
            snapshot.as_ref().map_or_else(|| self.listed(None), |snapshot| self.winners_in_index(snapshot))?;
        let mut ranking = Ranking { total: 0, sessions: Vec::new(), problems: Vec::new() };
        if let Some(snapshot) = &snapshot {
            ranking = self.rank_database(snapshot, query, &noted, &indexed, &keep).at(&self.store.database)?;
        }
        let mut ranks = Vec::new();
        for StoredSession { mut session, entry } in indexed {
            session.noted = noted.get(&session.key).copied();
            if self.is_wanted(query, &session) {
                let path = legacy::transcript_path(self.store, &entry);
                let bytes = path.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
                let location = path.map_or(Location::Nowhere, Location::File);
                let rank =
                    self.rank(query.order, &session, bytes, || spent(snapshot.as_ref(), &session, location.clone()));
                ranks.push((Ranked { session, entry, bytes, spend: Spend::default(), rank }, location));
            }
        }
        ranking.total += ranks.len();
        ranks.sort_by(|(a, _), (b, _)| b.rank.total_cmp(&a.rank));
        for (mut ranked, location) in ranks.into_iter().take(query.limit) {
            ranked.spend = ranking.unless_failed(spent(snapshot.as_ref(), &ranked.session, location));
            ranking.sessions.push(keep(ranked, snapshot.as_ref()));
        }
        Ok(ranking)
    }

    fn rank_database<T>(
        &self,
        snapshot: &Snapshot,
        query: &Query,
        noted: &Noted,
        indexed: &[StoredSession],
        keep: &impl Fn(Ranked, Option<&Snapshot>) -> T,
    ) -> Result<Ranking<T>> {
        let mut ranking = Ranking { total: 0, sessions: Vec::new(), problems: Vec::new() };
        let Some(store) = &snapshot.reader else { return Ok(ranking) };
        store.fit_cache_to(query.limit)?;
        let spend_of = |session: &Session| spent(Some(snapshot), session, Location::Database);
        let cold = store.cold_bytes()?;
        let bytes_of = |id: &SessionId| cold.get(id).map_or_else(|| store.bytes_of(id), |bytes| Ok(*bytes));
        let mut ranks = Vec::new();
        if query.order == Order::Active && query.selector.selects_all() {
            // The usual listing, for which no entry has to be parsed.
            for (key, stamp) in store.updated_since(query.since)? {
                let at =
                    noted.get(&key).filter(|noted| noted.stamp == stamp).map_or(stamp, |noted| noted.real.updated_at);
                if at >= query.since {
                    ranks.push((key, at.millis() as f64));
                }
            }
        } else {
            let sizes = if query.order == Order::Size { store.transcript_bytes()? } else { HashMap::new() };
            store.each_session(|mut session| {
                session.noted = noted.get(&session.key).copied();
                if self.is_wanted(query, &session) {
                    let id = &session.facts.session_id;
                    let bytes = cold.get(id).or(sizes.get(id)).copied().unwrap_or(0);
                    let rank = self.rank(query.order, &session, bytes, || spend_of(&session));
                    ranks.push((session.key, rank));
                }
            })?;
        }
        let replaced = keys_of(indexed);
        ranks.retain(|(key, _)| !replaced.contains(key));
        ranks.sort_unstable_by(|(a_key, a), (b_key, b)| b.total_cmp(a).then_with(|| a_key.cmp(b_key)));

        ranking.total = ranks.len();
        for (key, rank) in ranks.into_iter().take(query.limit) {
            match store.entry(&key) {
                Ok(Some(entry)) => {
                    let session = Session { noted: noted.get(&key).copied(), ..Session::new(key, Facts::of(&entry)) };
                    let (bytes, spend) =
                        (bytes_of(&session.facts.session_id)?, ranking.unless_failed(spend_of(&session)));
                    ranking.sessions.push(keep(Ranked { session, entry, bytes, spend, rank }, Some(snapshot)));
                }
                Ok(None) => {}
                Err(error) => ranking.problems.push(error),
            }
        }
        Ok(ranking)
    }

    fn is_wanted(&self, query: &Query, session: &Session) -> bool {
        session.updated_at().unwrap_or(Timestamp::EPOCH) >= query.since
            && query.selector.matches(&self.store.agent, session)
    }

    fn rank(&self, order: Order, session: &Session, bytes: u64, spend: impl FnOnce() -> Result<Spend>) -> f64 {
        let (consumption, rules) = (session.facts.consumption, self.directory.settings.rules);
        let figure = match order {
            Order::Active => session.updated_at().map(|at| at.millis() as f64),
            Order::Tokens => consumption.fresh_tokens(rules).map(|tokens| tokens as f64),
            Order::Context => consumption.context_share(rules),
            Order::Size => Some(bytes as f64),
            Order::Cost => spend().ok().filter(|spend| !spend.is_empty()).and_then(|spend| spend.cost()),
        };
        figure.unwrap_or(f64::NEG_INFINITY)
    }
}
