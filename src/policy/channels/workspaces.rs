//! The spellings of a peer on a channel with workspaces, which is Slack.

use crate::policy::message::{Peer, PeerKind};

/// The workspace and the id in `team:<workspace>:user:<id>` or `team:<workspace>:channel:<id>`.
pub fn split(id: &str) -> Option<(&str, &str)> {
    let (team, tail) = after(id, "team:")?.split_once(':')?;
    Some((team, after(tail, "user:").or_else(|| after(tail, "channel:"))?))
}

pub fn qualified(team: &str, kind: PeerKind, id: &str) -> String {
    format!("team:{team}:{}:{id}", if kind == PeerKind::Direct { "user" } else { "channel" })
}

/// The id that the adapter routes by. A user's spelling on a room, or a room's on a user, stays, and matches nothing.
pub fn routed_id(peer: &Peer) -> String {
    let id = peer.id.as_str();
    if let Some((team, bare)) = split(id) {
        let respelt = qualified(team, peer.kind, bare);
        return if respelt.eq_ignore_ascii_case(id) { respelt } else { id.to_owned() };
    }
    let (mention, prefixes): (_, &[&str]) = match peer.kind {
        PeerKind::Direct => (after(id, "<@").and_then(|id| id.strip_suffix('>')), &["user:", "slack:", "@"]),
        _ => (None, &["channel:", "#"]),
    };
    mention.or_else(|| prefixes.iter().find_map(|prefix| after(id, prefix))).unwrap_or(id).to_owned()
}

fn after<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, tail) = text.split_at_checked(prefix.len())?;
    Some(tail.trim()).filter(|tail| head.eq_ignore_ascii_case(prefix) && !tail.is_empty())
}
