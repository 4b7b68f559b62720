//! Changes made through a running gateway's RPC. Only the gateway writes an entry. A restore and a move also write the
//! store, but only rows that no session uses at that moment.

mod applier;
mod deliver;
mod last_check;
mod moving;
mod notices;
mod pace;
mod pending;
mod plugin;
mod replay;
mod restore;
mod start_turn;
mod turn_ends;
mod turns;
mod upkeep;
mod view;

use std::cell::OnceCell;
use std::sync::Arc;

pub(super) use pace::Pace;
pub(super) use pending::settle_calls;
pub use turn_ends::{said_since, settle_turn};

use super::Env;
use super::lock::SessionLock;
use crate::base::{Error, Result};
use crate::config::StorePaths;
use crate::gateway::Client;
use crate::gateway::rpc::calls::{Call, Channels, ListSessions, ListedSession, SessionName};
use crate::gateway::rpc::plugin_calls::sdk::RunningSession;
use crate::gateway::rpc::{Answer, Dialect, Refusal};
use crate::model::{AgentId, SessionId, SessionKey, Timestamp};
use view::View;

pub struct Live<'a> {
    env: Env<'a>,
    view: View<'a>,
    /// Once its connection is lost, every call fails. The next `Live` connects again.
    gateway: Arc<Client>,
    channels: OnceCell<Channels>,
    /// Of all agents. `None` if the gateway has no such listing.
    running: OnceCell<Option<Vec<RunningSession>>>,
}

/// What the gateway stamps its events with, even when the worker's own clock is set to another time.
fn system_now() -> Timestamp {
    crate::base::Clock::System.now()
}

impl<'a> Live<'a> {
    pub fn open(env: Env<'a>, store: &StorePaths) -> Result<Self> {
        let gateway = env.link.connect(env.directory)?;
        if gateway.hello().dialect.is_file_backed() != env.directory.gateway.file_backed {
            return Err(Error::try_later("the gateway has changed its release; the next pass goes by the new one"));
        }
        Ok(Self { env, view: View::new(env, store), gateway, channels: OnceCell::new(), running: OnceCell::new() })
    }

    fn agent(&self) -> &AgentId {
        &self.view.store.agent
    }

    fn dialect(&self) -> Dialect {
        self.gateway.hello().dialect
    }

    fn name<'n>(&'n self, key: &'n SessionKey) -> SessionName<'n> {
        SessionName { key, agent_id: self.agent() }
    }

    /// Take it before reading a session to change it. `None` if another thread or worker is at that session.
    fn lock_session(&self, key: &SessionKey) -> Result<Option<SessionLock>> {
        SessionLock::try_take(&self.env.directory.paths, self.agent(), key)
    }

    fn call<C: Call>(&self, request: &C) -> Result<Answer<C::Answer>> {
        self.gateway.call(self.env.directory, request)
    }

    /// A call that only reads, and that a working gateway has no reason to refuse.
    fn ask<C: Call>(&self, request: &C) -> Result<C::Answer> {
        self.call(request)?.map_err(refused::<C>)
    }

    /// `ask` with no waiting, so that a slow gateway keeps no new message waiting. `None` until the answer has come.
    fn poll<C: Call>(&self, topic: &str, request: &C) -> Result<Option<C::Answer>> {
        self.gateway.poll(self.env.directory, topic, request)?.transpose().map_err(refused::<C>)
    }

    fn listing_of<'n>(&'n self, session_id: &'n SessionId) -> ListSessions<'n> {
        ListSessions { agent_id: self.agent(), search: session_id, include_global: true, include_unknown: true }
    }

    /// The gateway's own row for a session, which alone knows of every run.
    fn listed(&self, key: &SessionKey, session_id: &SessionId) -> Result<Option<ListedSession>> {
        Ok(self.ask(&self.listing_of(session_id))?.sessions.into_iter().find(|row| row.key == *key))
    }

    fn has_active_run(&self, key: &SessionKey) -> Result<bool> {
        let Some(session_id) = self.view.entry(key)?.and_then(|entry| entry.session_id()) else {
            return Ok(false);
        };
        Ok(self.listed(key, &session_id)?.is_some_and(|row| row.has_active_run))
    }

    /// `has_active_run` with no waiting, for one who follows `run_id`. True as well until the gateway has answered.
    fn may_have_active_run(&self, key: &SessionKey, run_id: &str) -> Result<bool> {
        let Some(session_id) = self.view.entry(key)?.and_then(|entry| entry.session_id()) else {
            return Ok(false);
        };
        let listing = self.poll(run_id, &self.listing_of(&session_id))?;
        Ok(listing.is_none_or(|listing| listing.sessions.iter().any(|row| row.key == *key && row.has_active_run)))
    }
}

fn refused<C: Call>(refusal: Refusal) -> Error {
    Error::try_later(format!("the gateway refused {}: {refusal}", C::METHOD))
}
