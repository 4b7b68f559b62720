//! Whether the gateway's channel would let a sender in. The spool is no way around that door.

mod door;
mod rooms;
mod senders;
pub mod telegram;

pub use door::{ChannelDoors, DmPolicy, Door, Doors, GroupPolicy, Room, RoomSessions, Rooms, Unknown};
pub use senders::{SenderList, comparable};

use super::ids::{DEFAULT_ACCOUNT, canonical_channel};
use super::message::Chat;

/// On what footing a sender came in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The channel is not in the gateway's config, so the producer answers for the sender.
    Vouched,
    Listed,
    /// Let into a room without being on a list of senders: may talk, but not give commands.
    Guest,
}

/// The error is the reason for setting the message aside, with its fix.
type Verdict = Result<Standing, String>;

pub fn door<'a>(doors: &'a Doors, chat: &Chat) -> Option<&'a Door> {
    let channel = doors.get(&canonical_channel(&chat.channel))?;
    Some(channel.accounts.get(&chat.account).unwrap_or(&channel.base))
}

/// Whether [`admit`] needs the senders whom the operator approved by pairing.
pub fn depends_on_pairings(doors: &Doors, chat: &Chat) -> bool {
    chat.is_direct() && door(doors, chat).is_some_and(|door| telegram::dm_policy(door, chat) == DmPolicy::Pairing)
}

/// `paired` holds the senders whom the operator approved on this account.
pub fn admit(doors: &Doors, account: telegram::Account, chat: &Chat, paired: &SenderList) -> Verdict {
    let name = canonical_channel(&chat.channel);
    let Some(channel) = doors.get(&name) else { return Ok(Standing::Vouched) };
    let door = match channel.accounts.get(&chat.account) {
        Some(door) => door,
        None if channel.accounts.is_empty() || chat.account == DEFAULT_ACCOUNT => &channel.base,
        None => {
            let source = &channel.base.source;
            return Err(format!("{source}.accounts has no such account; correct accountId, or add the account"));
        }
    };
    if let Some(switch) = &door.switched_off_by {
        return Err(format!("{} is not enabled ({switch}); enable it", door.source));
    }
    let unknown = if chat.is_direct() { &door.unknown_for_dms } else { &door.unknown_for_rooms };
    if let Some(unknown) = unknown {
        Err(unknown.refusal())
    } else if name == "telegram" {
        telegram::admit(door, account, chat, paired)
    } else if chat.is_direct() {
        admit_dm(door.dm_policy, &door.source, &door.allow_from, chat, paired)
    } else {
        rooms::admit(&name, door, chat)
    }
}

/// `source` is the block that the policy is to be changed in.
fn admit_dm(policy: DmPolicy, source: &str, listed: &SenderList, chat: &Chat, paired: &SenderList) -> Verdict {
    let list = &listed.source;
    let refusal = match policy {
        DmPolicy::Disabled => return Err(format!("{source}.dmPolicy is disabled; change it to accept DMs")),
        _ if listed.admits(chat) => return Ok(Standing::Listed),
        DmPolicy::Pairing if paired.admits(chat) => return Ok(Standing::Listed),
        DmPolicy::Pairing => {
            format!("the sender is not paired (dmPolicy is pairing); approve the pairing, or add the sender to {list}")
        }
        DmPolicy::Allowlist => format!("the sender is not in {list} (dmPolicy is allowlist); add the sender there"),
        DmPolicy::Open => format!("dmPolicy is open, but {list} has neither the sender nor \"*\"; add one of them"),
    };
    Err(listed.with_doubt(refusal))
}

/// Lets in only those on a list that the door keeps for all its rooms.
fn require_listed(list: &SenderList, chat: &Chat) -> Verdict {
    if list.admits(chat) {
        return Ok(Standing::Listed);
    }
    Err(list.with_doubt(format!("the sender is not in {}; add the sender there, and give sender.id", list.source)))
}

/// Lets in only those on a list that one room keeps.
fn require_member(list: &SenderList, chat: &Chat) -> Verdict {
    if list.admits(chat) {
        return Ok(Standing::Listed);
    }
    let source = &list.source;
    Err(list.with_doubt(format!(
        "the sender is not on the room's own list, {source}; add the sender there, and give sender.id"
    )))
}

/// Lets anyone in. The list says who may give commands.
fn open_to_guests(list: &SenderList, chat: &Chat) -> Verdict {
    Ok(if list.admits(chat) { Standing::Listed } else { Standing::Guest })
}

fn rooms_disabled(source: &str) -> String {
    format!("{source}.groupPolicy is disabled; change it to accept rooms")
}
