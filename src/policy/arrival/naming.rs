//! Rewrites a message's peer and thread as its channel's adapter would give them to the bindings.

use crate::model::ids::canonical_channel;
use crate::policy::admission::{self, ChannelAccess, RoomSessions, ThreadSessions, comparable, telegram};
use crate::policy::channels::{self, Naming, workspaces};
use crate::policy::delivery::bare_id;
use crate::policy::message::{Chat, Peer, PeerKind};
use crate::policy::routing::Routing;

/// `access` is `None` for a channel that is not in the gateway's config. It has no adapter to agree with, so only the
/// ids that hold more than one thing are taken apart. The error is the reason for setting the message aside.
pub(super) fn name_conversation(
    routing: &Routing,
    access: Option<&ChannelAccess>,
    chat: &mut Chat,
) -> Result<(), String> {
    let naming = channels::named(&canonical_channel(&chat.channel)).naming;
    match (naming, access) {
        (Naming::Topics, _) => name_topic(chat)?,
        (Naming::Workspaces, _) => name_workspace(routing, access, chat)?,
        (Naming::ThreadInId, _) => take_thread_from_id(chat),
        (Naming::Contexts, _) => name_caller(chat),
        (Naming::Plain | Naming::DmsBySpace, _) | (_, None) => {}
        (Naming::ThreadsAreRooms, _) => make_thread_a_room(chat),
        (Naming::DmsInRooms, _) => name_dm_room(chat),
        (Naming::RoomScopes, Some(access)) => name_room_session(access, chat)?,
        (Naming::Phone | Naming::PhoneOrUuid, _) => name_phone(naming, chat),
    }
    if access.is_some_and(|access| access.threads_in(chat.kind()) == ThreadSessions::Never) && chat.thread_id.is_some()
    {
        chat.reply_thread = chat.thread_id.take();
    }
    Ok(())
}

/// A group's topic is a peer of its own, with the group as its parent. A DM's topic is the thread `<chat>:<topic>`.
fn name_topic(chat: &mut Chat) -> Result<(), String> {
    let Some(peer) = &mut chat.peer else { return Ok(()) };
    let id = admission::without_channel(&chat.channel, &peer.id).to_owned();
    let (chat_id, in_peer) = telegram::split_topic(&id);
    let thread = chat.thread_id.as_deref().and_then(|thread| thread.rsplit(':').next());
    if in_peer.is_some() && thread.is_some() && in_peer != thread {
        return Err("peer.id and threadId name different topics; give one of them".into());
    }
    let topic = in_peer.or(thread).map(str::to_owned);
    if peer.kind == PeerKind::Direct {
        if chat_id.starts_with('-') {
            return Err("on Telegram a negative peer.id is a group's; give peer.kind \"group\"".into());
        }
        peer.id = chat_id.to_owned();
        chat.thread_id = topic.map(|topic| format!("{chat_id}:{topic}"));
    } else if let Some(topic) = topic {
        peer.id = if in_peer.is_some() { id.clone() } else { format!("{chat_id}:topic:{topic}") };
        chat.parent_peer = Some(Peer { kind: PeerKind::Group, id: chat_id.to_owned() });
        chat.thread_id = None;
    } else {
        peer.id = id;
    }
    Ok(())
}

/// The adapter learns from Slack whether it is installed for a whole organisation. We go by a config or a peer that
/// names workspaces, which only such an install needs.
fn name_workspace(routing: &Routing, access: Option<&ChannelAccess>, chat: &mut Chat) -> Result<(), String> {
    let is_bound_by_workspace = routing.binds_peers_by_workspace(chat);
    let Some(peer) = &mut chat.peer else { return Ok(()) };
    peer.id = workspaces::routed_id(peer);
    if let Some((team, _)) = workspaces::split(&peer.id) {
        if !chat.team_id.get_or_insert_with(|| team.to_owned()).eq_ignore_ascii_case(team) {
            return Err("peer.id and teamId name different workspaces; give one of them".into());
        }
    } else if is_bound_by_workspace || access.is_some_and(|access| access.spans_workspaces) {
        let team = chat.team_id.as_ref().ok_or(
            "the config is that of an Enterprise Grid install, where a chat cannot be named without teamId; give it",
        )?;
        peer.id = workspaces::qualified(team, peer.kind, &peer.id);
    } else {
        return Ok(());
    }
    chat.to.get_or_insert_with(|| peer.id.clone());
    Ok(())
}

/// The id's own thread wins over the message that is replied to.
fn take_thread_from_id(chat: &mut Chat) {
    let Some(peer) = chat.peer.as_mut().filter(|peer| peer.kind != PeerKind::Direct) else { return };
    let Some((conversation, parameters)) = peer.id.split_once(';').filter(|(id, _)| !id.is_empty()) else { return };
    let thread = parameters
        .split(';')
        .filter_map(|parameter| parameter.split_once('='))
        .find(|(name, thread)| name.eq_ignore_ascii_case("messageid") && !thread.trim().is_empty());
    if let Some((_, thread)) = thread.filter(|_| peer.kind == PeerKind::Channel) {
        chat.thread_id = Some(thread.trim().to_owned());
    }
    peer.id = conversation.to_owned();
}

fn name_caller(chat: &mut Chat) {
    let name = chat.peer.as_ref().and_then(|peer| peer.id.split_once(':')).map(|(name, _)| name.to_owned());
    chat.dm_parent = name.map(|id| Peer { kind: PeerKind::Direct, id });
}

/// Only a group DM, which is in no guild, is a group.
fn make_thread_a_room(chat: &mut Chat) {
    let Some(peer) = chat.peer.as_mut().filter(|peer| peer.kind != PeerKind::Direct) else { return };
    if chat.guild_id.is_some() {
        peer.kind = PeerKind::Channel;
    }
    if let Some(thread) = chat.thread_id.take_if(|thread| peer.kind == PeerKind::Channel && *thread != peer.id) {
        chat.parent_peer = Some(std::mem::replace(peer, Peer { kind: PeerKind::Channel, id: thread }));
    }
}

fn name_dm_room(chat: &mut Chat) {
    if !chat.is_direct() {
        return;
    }
    let in_address = chat.to.as_deref().map(|to| bare_id(&chat.channel, to)).filter(|id| id.starts_with('!'));
    if let Some(id) = chat.parent_peer.take().map(|room| room.id).or(in_address.map(str::to_owned)) {
        chat.to.get_or_insert_with(|| format!("room:{id}"));
        chat.dm_parent = Some(Peer { kind: PeerKind::Channel, id });
    }
}

fn name_room_session(access: &ChannelAccess, chat: &mut Chat) -> Result<(), String> {
    let Some(peer) = chat.peer.as_mut().filter(|peer| peer.kind != PeerKind::Direct) else { return Ok(()) };
    let room = Peer { kind: peer.kind, id: peer.id.split(':').next().unwrap_or_default().to_owned() };
    let entry = access.rooms.entries.get(&room.id).or(access.rooms.wildcard());
    let sessions = entry.and_then(|entry| entry.sessions).or(access.room_sessions).unwrap_or(RoomSessions::One);
    if sessions == RoomSessions::One {
        return Ok(());
    }
    chat.to.get_or_insert_with(|| room.id.clone());
    if sessions != RoomSessions::BySender
        && peer.id == room.id
        && let Some(topic) = chat.thread_id.take()
    {
        peer.id = format!("{}:topic:{topic}", room.id);
        chat.parent_peer = Some(room);
    }
    if sessions != RoomSessions::ByTopic && !peer.id.contains(":sender:") {
        let sender = chat.sender_id.as_ref().ok_or_else(|| {
            format!("groupSessionScope under {} gives each sender a session; give sender.id", access.source)
        })?;
        peer.id = format!("{}:sender:{sender}", peer.id);
    }
    Ok(())
}

fn name_phone(naming: Naming, chat: &mut Chat) {
    let Some(peer) = chat.peer.as_mut().filter(|peer| peer.kind == PeerKind::Direct) else { return };
    let id = comparable(&chat.channel, &peer.id);
    if naming == Naming::PhoneOrUuid && uuid::Uuid::try_parse(&id).is_ok() {
        peer.id = format!("uuid:{id}");
    } else if admission::is_number(&id) {
        peer.id = format!("+{id}");
    }
}
