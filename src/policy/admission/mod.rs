//! Whether the gateway's channel would let a sender in. The spool is no way around its rules.

mod access;
mod rooms;
mod senders;
pub mod telegram;
mod unknown;

pub use access::{AccessRules, ChannelAccess, ChannelAccounts, DmPolicy, Room, RoomSessions, Rooms, ThreadSessions};
pub use rooms::is_name;
pub use senders::{SenderList, comparable, is_number, without_channel};
pub use unknown::Unknown;

use super::channels::{self, Admission};
use super::message::Chat;
use crate::model::ids::{DEFAULT_ACCOUNT, canonical_channel};

/// On what footing a sender came in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SenderRights {
    /// The channel is not in the gateway's config, so the producer answers for the sender.
    Vouched,
    Listed,
    /// Let into a room without being on a list of senders: may talk, but not give commands.
    Guest,
}

/// The error is the reason for setting the message aside, with its fix.
type Admittance = Result<SenderRights, String>;

pub fn access<'a>(access_rules: &'a AccessRules, chat: &Chat) -> Option<&'a ChannelAccess> {
    let channel = access_rules.get(&canonical_channel(&chat.channel))?;
    Some(channel.accounts.get(&chat.account).unwrap_or(&channel.base))
}

/// Whether [`admit`] needs the senders whom the operator approved by pairing.
pub fn depends_on_pairings(access_rules: &AccessRules, chat: &Chat) -> bool {
    chat.is_direct()
        && access(access_rules, chat).is_some_and(|access| telegram::dm_policy(access, chat) == DmPolicy::Pairing)
}

/// `paired` holds the senders whom the operator approved on this account.
pub fn admit(access_rules: &AccessRules, account: telegram::Account, chat: &Chat, paired: &SenderList) -> Admittance {
    let name = canonical_channel(&chat.channel);
    let Some(channel) = access_rules.get(&name) else { return Ok(SenderRights::Vouched) };
    let access = match channel.accounts.get(&chat.account) {
        Some(access) => access,
        None if channel.accounts.is_empty() || chat.account == DEFAULT_ACCOUNT => &channel.base,
        None => {
            let source = &channel.base.source;
            return Err(format!("{source}.accounts has no such account; correct accountId, or add the account"));
        }
    };
    if let Some(switch) = &access.switched_off_by {
        return Err(format!("{} is not enabled ({switch}); enable it", access.source));
    }
    let unknown = if chat.is_direct() { &access.unknown_for_dms } else { &access.unknown_for_rooms };
    if let Some(unknown) = unknown {
        Err(unknown.refusal())
    } else if channels::named(&name).admission == Admission::Telegram {
        telegram::admit(access, account, chat, paired)
    } else if chat.is_direct() {
        admit_dm(access.dm_policy, &access.source, &access.allow_from, chat, paired)
    } else {
        rooms::admit(&name, access, chat)
    }
}

/// `source` is the block that the policy is to be changed in.
fn admit_dm(policy: DmPolicy, source: &str, listed: &SenderList, chat: &Chat, paired: &SenderList) -> Admittance {
    let list = &listed.source;
    let refusal = match policy {
        DmPolicy::Disabled => return Err(format!("{source}.dmPolicy is disabled; change it to accept DMs")),
        _ if listed.admits(chat) => return Ok(SenderRights::Listed),
        DmPolicy::Pairing if paired.admits(chat) => return Ok(SenderRights::Listed),
        DmPolicy::Pairing => {
            format!("the sender is not paired (dmPolicy is pairing); approve the pairing, or add the sender to {list}")
        }
        DmPolicy::Allowlist => format!("the sender is not in {list} (dmPolicy is allowlist); add the sender there"),
        DmPolicy::Open => format!("dmPolicy is open, but {list} has neither the sender nor \"*\"; add one of them"),
    };
    Err(listed.with_doubt(refusal))
}

/// Lets in only those on a list that the account keeps for all its rooms.
fn require_listed(list: &SenderList, chat: &Chat) -> Admittance {
    if list.admits(chat) {
        return Ok(SenderRights::Listed);
    }
    Err(list.with_doubt(format!("the sender is not in {}; add the sender there, and give sender.id", list.source)))
}

/// Lets in only those on a list that one room keeps.
fn require_member(list: &SenderList, chat: &Chat) -> Admittance {
    if list.admits(chat) {
        return Ok(SenderRights::Listed);
    }
    let source = &list.source;
    Err(list.with_doubt(format!(
        "the sender is not on the room's own list, {source}; add the sender there, and give sender.id"
    )))
}

/// Lets anyone in. The list says who may give commands.
fn open_to_guests(list: &SenderList, chat: &Chat) -> Admittance {
    Ok(if list.admits(chat) { SenderRights::Listed } else { SenderRights::Guest })
}

fn rooms_disabled(source: &str) -> String {
    format!("{source}.groupPolicy is disabled; change it to accept rooms")
}
