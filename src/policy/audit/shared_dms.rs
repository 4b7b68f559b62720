//! Sessions that several people's DMs reach.

use std::collections::{BTreeMap, HashSet};

use super::Finding;
use crate::model::SessionKey;
use crate::model::ids::DEFAULT_ACCOUNT;
use crate::model::shell::for_shell;
use crate::policy::Settings;
use crate::policy::admission::{ChannelAccess, DmPolicy, SenderList, comparable};
use crate::policy::message::{Chat, Peer, PeerKind};
use crate::policy::privacy::Correspondent;
use crate::policy::routing::{DmScope, GroupScope};

/// How to give each person a session of their own.
fn isolate(settings: &Settings) -> String {
    let has_own_scope = settings.routing.bindings.iter().any(|binding| binding.dm_scope == Some(DmScope::Main));
    let in_bindings = if has_own_scope { ", and take dmScope \"main\" out of the bindings" } else { "" };
    format!(
        "set session.dmScope to \"per-channel-peer\" (with several accounts, \"per-account-channel-peer\"){in_bindings}"
    )
}

const OR_LINK: &str = "if the ids are one person, list them together in session.identityLinks instead";

/// How many different people there are on the channel that has the most. One person on each of several
/// channels is how an owner uses `main`.
fn crowd(settings: &Settings, people: &[Correspondent]) -> usize {
    let mut by_channel: BTreeMap<&str, HashSet<String>> = BTreeMap::new();
    for who in people {
        let name = settings.routing.linked_name(&who.channel, &who.peer).map(|name| format!("linked {name}"));
        by_channel.entry(&who.channel).or_default().insert(name.unwrap_or_else(|| comparable(&who.channel, &who.peer)));
    }
    by_channel.values().map(HashSet::len).max().unwrap_or(0)
}

/// Whose DMs the config lets into which session.
#[derive(Default)]
pub struct DmReach {
    /// The place in the config of each account that sends everyone's DMs to one session.
    pub open: Vec<(String, SessionKey)>,
    /// A peer may be `*` or an access group.
    pub admitted: BTreeMap<SessionKey, Vec<Correspondent>>,
}

/// `paired` gives the approved senders of a channel and account.
pub fn dm_reach(settings: &Settings, mut paired: impl FnMut(&str, &str) -> SenderList) -> DmReach {
    let mut reach = DmReach::default();
    for (channel, configured) in settings.access_rules.iter().collect::<BTreeMap<_, _>>() {
        let mut accounts: BTreeMap<&str, &ChannelAccess> =
            configured.accounts.iter().map(|(id, access)| (id.as_str(), access)).collect();
        if accounts.is_empty() {
            accounts.insert(DEFAULT_ACCOUNT, &configured.base);
        }
        for (account, access) in accounts.into_iter().filter(|(_, access)| access.takes_dms()) {
            let session_of = |peer: &str| {
                let peer = Some(Peer { kind: PeerKind::Direct, id: peer.to_owned() });
                let chat = Chat { channel: channel.clone(), account: account.to_owned(), peer, ..Chat::default() };
                settings.routing.route_chat(&chat, None).ok().map(|route| route.key)
            };
            if let Some(key) = session_of("a stranger")
                .filter(|key| access.is_open_to_everyone() && Some(key) == session_of("another").as_ref())
            {
                reach.open.push((access.source.clone(), key));
            }
            let approved =
                if access.dm_policy == DmPolicy::Pairing { paired(channel, account).entries } else { Vec::new() };
            for id in access.allow_from.entries.iter().chain(&approved) {
                let peer = crate::policy::delivery::bare_id(channel, id).to_owned();
                if let Some(key) = session_of(&peer) {
                    let who = Correspondent { channel: channel.clone(), account: account.to_owned(), peer };
                    reach.admitted.entry(key).or_default().push(who);
                }
            }
        }
    }
    reach
}

/// `paired` is as for [`dm_reach`].
pub fn shared_by_config(settings: &Settings, paired: impl FnMut(&str, &str) -> SenderList) -> Vec<Finding> {
    let DmReach { open, admitted } = dm_reach(settings, paired);
    let mut findings = Vec::new();
    for (source, key) in open {
        let problem = format!("{source} is open to everyone, and everyone's DMs go to {key}");
        findings.push(Finding::new("dm-open-and-shared", problem, isolate(settings)));
    }
    for (key, mut people) in admitted {
        people.retain(|who| who.peer != "*" && !who.peer.starts_with("accessGroup:"));
        if let count @ 2.. = crowd(settings, &people) {
            findings.push(Finding::new(
                "dm-shared-by-config",
                format!("{count} admitted senders on one channel would share {key}"),
                format!("{}; {OR_LINK}", isolate(settings)),
            ));
        }
    }
    if settings.routing.group_scope == Some(GroupScope::Main) {
        let problem = "session.groupScope is \"main\", so every room shares the main session";
        findings.push(Finding::new("rooms-share-main", problem, "set session.groupScope to \"per-group\""));
    }
    findings
}

/// `correspondents` pairs each key with someone whose DMs are in its current conversation.
pub fn shared_in_store(settings: &Settings, correspondents: Vec<(SessionKey, Correspondent)>) -> Vec<Finding> {
    let mut by_session: BTreeMap<SessionKey, Vec<Correspondent>> = BTreeMap::new();
    correspondents.into_iter().for_each(|(key, who)| by_session.entry(key).or_default().push(who));
    let finding = |(key, people): (SessionKey, Vec<Correspondent>)| {
        let count = Some(crowd(settings, &people)).filter(|count| *count > 1)?;
        let fix = format!(
            "{}, then run `sessionwarden reset {}` to clear the shared context; {OR_LINK}",
            isolate(settings),
            for_shell(&key)
        );
        Some(Finding::new(
            "dm-shared-in-store",
            format!("{count} different senders on one channel have written to {key}"),
            fix,
        ))
    };
    by_session.into_iter().filter_map(finding).collect()
}
