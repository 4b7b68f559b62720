//! Which sessions no message can reach under the present routing. In doubt, a session counts as reachable.

use crate::model::ids::{DEFAULT_ACCOUNT, fold};
use crate::model::key::{self, DirectKey};
use crate::model::{AgentId, SessionKey};
use crate::policy::Session;
use crate::policy::channels::{self, Channel, Naming};
use crate::policy::message::{Chat, Peer, PeerKind};
use crate::policy::moving::People;
use crate::policy::privacy::Correspondent;
use crate::policy::routing::{Binding, GroupScope, Routing, keys_are_known};

#[derive(Clone, Debug, PartialEq)]
pub enum Orphan {
    AgentIsGone,
    /// The messages that used to reach it go to this key.
    Rerouted(SessionKey),
}

/// By the routing alone, which [`crate::policy::routing::is_in_use`] outranks.
pub fn orphan(routing: &Routing, agent: &AgentId, session: &Session) -> Option<Orphan> {
    let key = &session.key;
    if key::automation(key).is_some() {
        None
    } else if !routing.agents.is_empty() && !routing.lists(agent) && bindings_of(routing, agent).next().is_none() {
        Some(Orphan::AgentIsGone)
    } else if !keys_are_known(session) {
        None
    } else if key::is_room(key) {
        // Such a DM has a room's key, which no scope changes.
        let may_be_dm = channel_of(session).naming == Naming::DmsInRooms && !session.facts.in_room();
        let has_own_scope = |binding: &Binding| binding.group_scope == Some(GroupScope::PerGroup);
        let is_merged =
            routing.group_scope == Some(GroupScope::Main) && !bindings_of(routing, agent).any(has_own_scope);
        // A thread's session may be bound at run time.
        (is_merged && !may_be_dm && !session.is_thread()).then(|| Orphan::Rerouted(routing.stored_key(agent, "main")))
    } else {
        rerouted_dm(routing, agent, session).map(Orphan::Rerouted)
    }
}

/// The key that an orphan's messages go to now, if that is certain and is the same person's or room's alone.
pub fn successor(routing: &Routing, session: &Session, correspondents: &[Correspondent]) -> Option<SessionKey> {
    let key = &session.key;
    let Some(dm) = key::direct(key) else {
        // With one agent left there is no doubt, unless the session is a room's that now shares the main one.
        let ([only], Some((agent, rest))) = (&Vec::from_iter(&routing.agents)[..], key::split(key)) else {
            return None;
        };
        let is_merged = key::is_room(key) && routing.group_scope == Some(GroupScope::Main);
        return (**only != agent && !is_merged).then(|| routing.stored_key(only, rest));
    };
    if !keys_are_known(session)
        || has_session_per_dm_room(routing, session)
        || People::of(routing, key, Some(session), correspondents).are_several()
    {
        return None;
    }
    let mut senders = senders(routing, session, &dm);
    if dm.peer.split(':').next().is_some_and(|name| routing.is_linked_name(name)) {
        // The name is nobody's id.
        senders.retain(|chat| chat.writer().is_some_and(|id| routing.linked_name(&chat.channel, id).is_some()));
    }
    if !correspondents.is_empty() && channel_of(session).naming != Naming::DmsBySpace {
        let thread_id = senders.first()?.thread_id.clone();
        let chat = |who: &Correspondent| Chat {
            channel: who.channel.clone(),
            account: who.account.clone(),
            peer: Some(Peer { kind: PeerKind::Direct, id: who.peer.clone() }),
            thread_id: thread_id.clone(),
            ..Chat::default()
        };
        senders = correspondents.iter().map(chat).collect();
    }
    let agent = AgentId::new(key::split(key)?.0);
    let mut targets = Vec::new();
    for chat in &senders {
        // A correspondent's account is known, where the key's may be open.
        let account = if correspondents.is_empty() { dm.account } else { Some(chat.account.as_str()) };
        let found = destinations(routing, &agent, chat, &DirectKey { account, ..dm });
        if chat.channel.is_empty() || found.is_empty() {
            return None;
        }
        targets.extend(found);
    }
    let target = targets.pop()?;
    let is_certain = targets.iter().all(|other| *other == target);
    (is_certain && target != *key && key::direct(&target).is_some()).then_some(target)
}

fn channel_of(session: &Session) -> &'static Channel {
    channels::named(session.channel().unwrap_or_default())
}

/// Then a person's key does not say where their messages go.
fn has_session_per_dm_room(routing: &Routing, session: &Session) -> bool {
    session.channel().and_then(|name| routing.adapters.get(name)).is_some_and(|adapter| adapter.has_session_per_dm_room)
}

fn bindings_of<'a>(routing: &'a Routing, agent: &'a AgentId) -> impl Iterator<Item = &'a Binding> {
    routing.bindings.iter().filter(move |binding| binding.agent == *agent)
}

/// Routes each message that could have made the key. `None` if one still leads there.
fn rerouted_dm(routing: &Routing, agent: &AgentId, session: &Session) -> Option<SessionKey> {
    let dm = key::direct(&session.key).filter(|_| !key::is_telegram_topic(&session.key, &["direct", "dm"]))?;
    let channel = channel_of(session);
    // Which account is the default can depend on the gateway's environment, and any other has keys like this.
    let may_be_isolated =
        channel.isolates_unbound_accounts && dm.account.is_some_and(|account| account != DEFAULT_ACCOUNT);
    // A topic can name its own agent.
    let is_topic = channel.naming == Naming::Topics && key::has_thread(&session.key);
    if may_be_isolated || is_topic || has_session_per_dm_room(routing, session) {
        return None;
    }
    let senders = senders(routing, session, &dm);
    let route = |chat: &Chat| routing.route_chat(chat, None).ok().map(|route| route.key);
    let leads_here = |chat: &Chat| route(chat).is_some_and(|key| key == session.key);
    let leads_here_if_bound = |chat: &Chat| {
        bindings_of(routing, agent).filter_map(|binding| fitted_to(binding, chat, &dm)).any(|chat| leads_here(&chat))
    };
    let on_any_account = || senders.iter().flat_map(|chat| on_each_account(routing, chat, &dm));
    if senders.iter().any(leads_here) || on_any_account().any(|chat| leads_here(&chat) || leads_here_if_bound(&chat)) {
        return None;
    }
    destinations(routing, agent, senders.first()?, &dm).into_iter().next()
}

/// Where a sender's DMs may go now. The key does not say which account, team or room led to its agent, so they are
/// taken to stay with that agent wherever they can.
fn destinations(routing: &Routing, agent: &AgentId, chat: &Chat, dm: &DirectKey) -> Vec<SessionKey> {
    let plain = on_each_account(routing, chat, dm);
    let bindings = bindings_of(routing, agent).filter(|binding| binding.channel == chat.channel);
    let bound: Vec<_> = bindings.filter_map(|binding| fitted_to(binding, chat, dm)).collect();
    let route = |chat: &Chat| routing.route_chat(chat, None).ok();
    let mut routes: Vec<_> = plain.iter().chain(&bound).filter_map(route).filter(|to| to.agent == *agent).collect();
    if routes.is_empty() {
        routes.extend(plain.iter().filter_map(route));
    }
    routes.into_iter().map(|route| route.key).collect()
}

/// If the key names no account, the sender on each that would have made such a key.
fn on_each_account(routing: &Routing, chat: &Chat, dm: &DirectKey) -> Vec<Chat> {
    let adapter = routing.adapters.get(&chat.channel).filter(|_| dm.account.is_none());
    let on = |account: &String| Chat { account: account.clone(), ..chat.clone() };
    let accounts = adapter.into_iter().flat_map(|adapter| &adapter.accounts);
    let chats: Vec<_> = accounts.map(on).filter(|chat| !routing.is_unbound_account(chat)).collect();
    if chats.is_empty() { vec![chat.clone()] } else { chats }
}

/// The key names a peer, or a person who has linked ids. It may leave out the channel and the account.
fn senders(routing: &Routing, session: &Session, dm: &DirectKey) -> Vec<Chat> {
    let (peer, thread) = dm.peer.split_once(":thread:").map_or((dm.peer, None), |(peer, thread)| (peer, Some(thread)));
    let chat = |channel: &str, id: &str| {
        let usual_account = if channels::named(channel).isolates_unbound_accounts {
            &routing.default_telegram_account
        } else {
            DEFAULT_ACCOUNT
        };
        Chat {
            channel: channel.to_owned(),
            account: dm.account.unwrap_or(usual_account).to_owned(),
            peer: Some(Peer { kind: PeerKind::Direct, id: id.to_owned() }),
            thread_id: thread.map(str::to_owned),
            ..Chat::default()
        }
    };
    let last_channel = fold(session.channel().unwrap_or_default());
    let mut senders = Vec::new();
    for id in routing.links_named(peer).flat_map(|link| &link.ids) {
        match id.split_once(':').map(|(channel, id)| (fold(channel), id)) {
            Some((channel, id)) if dm.channel.is_none_or(|own| own == channel) => senders.push(chat(&channel, id)),
            _ => {}
        }
        senders.push(chat(&last_channel, id));
    }
    senders.push(chat(&last_channel, peer));
    senders
}

/// The same sender, with whatever the key leaves open filled in so that the binding matches.
fn fitted_to(binding: &Binding, chat: &Chat, dm: &DirectKey) -> Option<Chat> {
    if dm.channel.is_some_and(|channel| channel != binding.channel) {
        return None;
    }
    // A binding's peer keeps its letter case, which the key has lost.
    let is_same = |bound: &&Peer| chat.peer.as_ref().is_some_and(|peer| fold(&peer.id) == fold(&bound.id));
    Some(Chat {
        channel: binding.channel.clone(),
        account: dm.account.or(binding.account.as_deref()).unwrap_or(&chat.account).to_owned(),
        peer: binding.peer.as_ref().filter(is_same).or(chat.peer.as_ref()).cloned(),
        dm_parent: binding.peer.clone().filter(|peer| {
            peer.kind != PeerKind::Direct && channels::named(&binding.channel).naming == Naming::DmsInRooms
        }),
        guild_id: binding.guild_id.clone(),
        team_id: binding.team_id.clone(),
        role_ids: binding.roles.clone(),
        ..chat.clone()
    })
}
