//! What a channel's adapter does around the bindings: it names the conversation, and lets the sender in or not.

use super::naming::name_conversation;
use crate::model::ids::{self, DEFAULT_ACCOUNT, canonical_channel, non_blank};
use crate::model::{AgentId, key};
use crate::policy::Settings;
use crate::policy::admission::{self, ChannelAccess, SenderList, SenderRights, ThreadSessions, telegram};
use crate::policy::channels::{self, Naming};
use crate::policy::delivery::bare_id;
use crate::policy::message::{Chat, Message, Peer, PeerKind, Source};
use crate::policy::routing::{DmRouting, MatchedBy, Route, Unroutable, refuse_diverted};

impl Settings {
    /// `paired` holds the senders whom the operator approved on this account.
    /// The error is the reason for setting the message aside, with its fix.
    pub fn admit(&self, chat: &Chat, paired: &SenderList) -> Result<SenderRights, String> {
        let is_unbound = self.routing.is_unbound_account(chat);
        let account = if is_unbound { telegram::Account::Unbound } else { telegram::Account::Routed };
        admission::admit(&self.access_rules, account, chat, paired)
    }

    /// Also rewrites the message's account, peer and thread as the channel's adapter would give them.
    /// `run_id` names a cron run whose message has no id of its own.
    pub fn route(&self, message: &mut Message, run_id: impl FnOnce() -> String) -> Result<Route, Unroutable> {
        if let Source::Chat(chat) = &mut message.source {
            if chat.peer.is_none() && message.session_key.is_none() && non_blank(&message.text).is_some() {
                return Err("there is no peer, so nothing says whose message this is; \
                    write \"peer\":{\"kind\":\"direct\",\"id\":\"42\"}, or give a sessionKey"
                    .to_owned()
                    .into());
            }
            self.name_account(chat);
            name_conversation(&self.routing, admission::access(&self.access_rules, chat), chat)?;
        }
        if let Some(chat) = &mut message.reply_to {
            self.name_account(chat);
        }
        // A retried cron run goes on in its own session.
        let first_run = message.failed_turn.as_ref().map(|failed| failed.marker.clone());
        let run_id = || first_run.unwrap_or_else(run_id);
        refuse_diverted(&self.routing.diversions, message)?;
        let chat = message.chat().filter(|_| message.session_key.is_none());
        match chat.and_then(|chat| Some((chat, admission::access(&self.access_rules, chat)?))) {
            Some((chat, access)) => self.route_as_adapter(chat, access, message.agent_id.as_deref().map(ids::agent_id)),
            None => self.routing.route(message, run_id),
        }
    }

    /// Also gives a configured channel the name that its adapter has.
    fn name_account(&self, chat: &mut Chat) {
        let channel = canonical_channel(&chat.channel);
        let Some(accounts) = self.access_rules.get(&channel) else { return };
        if chat.account == DEFAULT_ACCOUNT {
            chat.account.clone_from(&accounts.unnamed_account);
        }
        chat.channel = channel;
    }

    fn route_as_adapter(
        &self,
        chat: &Chat,
        access: &ChannelAccess,
        agent: Option<AgentId>,
    ) -> Result<Route, Unroutable> {
        let source = &access.source;
        if chat.peer.is_some() && chat.thread_id.is_none() && access.threads_in(chat.kind()) == ThreadSessions::Always {
            return Err(format!(
                "under {source} every message starts a thread, with a session of its own; \
                 give threadId, which for a new message is the id that the channel gave it"
            )
            .into());
        }
        let naming = channels::named(&chat.channel).naming;
        if naming == Naming::Topics
            && agent.is_none()
            && let Some(agent) = telegram::topic_agent(access, chat)
        {
            return Ok(Route { matched_by: MatchedBy::Topic, ..self.routing.route_chat(chat, Some(agent))? });
        }
        match (naming, chat.peer.as_ref().filter(|_| chat.is_direct())) {
            (Naming::DmsInRooms, Some(_)) if access.has_session_per_dm_room => self.route_by_room(chat, source, agent),
            (Naming::DmsBySpace, Some(person)) => self.route_by_space(chat, person, agent),
            _ => self.routing.route_chat(chat, agent),
        }
    }

    /// The bindings still choose the agent, but no scope has a say in the key.
    fn route_by_room(&self, chat: &Chat, source: &str, agent: Option<AgentId>) -> Result<Route, Unroutable> {
        let room = chat.dm_parent.as_ref().ok_or_else(|| {
            format!("dm.sessionScope under {source} gives each DM's room a session; write \"to\":\"room:<its id>\"")
        })?;
        let route = self.routing.route_chat(chat, agent)?;
        let thread = chat.thread_id.as_ref().map(|id| format!(":thread:{id}")).unwrap_or_default();
        let key = key::normalise_case(&format!("agent:{}:{}:channel:{}{thread}", route.agent, chat.channel, room.id));
        Ok(Route { key, dm: None, ..route })
    }

    fn route_by_space(&self, chat: &Chat, person: &Peer, agent: Option<AgentId>) -> Result<Route, Unroutable> {
        let ids = [Some(person.id.as_str()), chat.to.as_deref().map(|to| bare_id(&chat.channel, to))];
        if let Some(space) = ids.into_iter().flatten().find(|id| id.starts_with("spaces/")) {
            let peer = Some(Peer { kind: PeerKind::Direct, id: space.to_owned() });
            return self.routing.route_chat(&Chat { peer, ..chat.clone() }, agent);
        }
        let route = self.routing.route_chat(chat, agent)?;
        if route.dm == Some(DmRouting::Isolated) {
            return Err("this channel keys a DM by its space; write \"to\":\"spaces/<its id>\"".to_owned().into());
        }
        Ok(route)
    }
}
