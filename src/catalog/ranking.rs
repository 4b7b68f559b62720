//! The first few of a store's sessions by some measure, without holding the others' entries.

use std::collections::HashMap;

use super::sessions::keys_of;
use super::{Catalog, StoredSession};
use crate::base::{Context, Error, Result};
use crate::legacy;
use crate::model::{Entry, SessionId, SessionKey, Timestamp};
use crate::policy::rules::Selector;
use crate::policy::session::NotedActivity;
use crate::policy::{Facts, Session};
use crate::store::Reader;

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
    pub rank: f64,
}

pub struct Ranking<T> {
    /// How many match, before the limit.
    pub total: usize,
    /// In no order. The first `limit` are among them.
    pub sessions: Vec<T>,
    /// Damaged entries.
    pub problems: Vec<Error>,
}

type Noted = HashMap<SessionKey, NotedActivity>;

impl Catalog<'_> {
    /// Only what `keep` makes of each session is held.
    pub fn ranked<T>(&self, query: &Query, keep: impl Fn(Ranked) -> T) -> Result<Ranking<T>> {
        let (noted, is_in_postgres) = (self.noted_activity()?, self.is_in_postgres());
        let snapshot = if is_in_postgres { None } else { Some(self.snapshot()?) };
        let indexed =
            snapshot.as_ref().map_or_else(|| self.listed(None), |snapshot| self.winners_in_index(snapshot))?;
        let mut ranking = Ranking { total: 0, sessions: Vec::new(), problems: Vec::new() };
        if let Some(reader) = snapshot.as_ref().and_then(|snapshot| snapshot.reader.as_ref()) {
            ranking = self.rank_database(reader, query, &noted, &indexed, &keep).at(&self.store.database)?;
        }
        for StoredSession { mut session, entry } in indexed {
            session.noted = noted.get(&session.key).copied();
            if self.is_wanted(query, &session) {
                let file = legacy::transcript_path(self.store, &entry).and_then(|path| path.metadata().ok());
                let bytes = file.map_or(0, |file| file.len());
                ranking.total += 1;
                ranking.sessions.push(keep(Ranked {
                    rank: self.rank(query.order, &session, bytes),
                    session,
                    entry,
                    bytes,
                }));
            }
        }
        Ok(ranking)
    }

    fn rank_database<T>(
        &self,
        store: &Reader,
        query: &Query,
        noted: &Noted,
        indexed: &[StoredSession],
        keep: &impl Fn(Ranked) -> T,
    ) -> Result<Ranking<T>> {
        store.shrink_cache()?;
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
                    let rank = self.rank(query.order, &session, cold.get(id).or(sizes.get(id)).copied().unwrap_or(0));
                    ranks.push((session.key, rank));
                }
            })?;
        }
        let replaced = keys_of(indexed);
        ranks.retain(|(key, _)| !replaced.contains(key));
        ranks.sort_unstable_by(|(a_key, a), (b_key, b)| b.total_cmp(a).then_with(|| a_key.cmp(b_key)));

        let mut ranking = Ranking { total: ranks.len(), sessions: Vec::new(), problems: Vec::new() };
        for (key, rank) in ranks.into_iter().take(query.limit) {
            match store.entry(&key) {
                Ok(Some(entry)) => {
                    let session = Session { noted: noted.get(&key).copied(), ..Session::new(key, Facts::of(&entry)) };
                    ranking.sessions.push(keep(Ranked {
                        bytes: bytes_of(&session.facts.session_id)?,
                        session,
                        entry,
                        rank,
                    }));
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

    fn rank(&self, order: Order, session: &Session, bytes: u64) -> f64 {
        let (consumption, rules) = (session.facts.consumption, self.directory.settings.rules);
        let figure = match order {
            Order::Active => session.updated_at().map(|at| at.millis() as f64),
            Order::Tokens => consumption.fresh_tokens(rules).map(|tokens| tokens as f64),
            Order::Context => consumption.context_share(rules),
            Order::Size => Some(bytes as f64),
            Order::Cost => consumption.cost_usd,
        };
        figure.unwrap_or(f64::NEG_INFINITY)
    }
}
