//! Settings that let people read each other's DMs, or that cannot do what they seem to.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::Settings;
use super::admission::{DmPolicy, Door, SenderList, comparable};
use super::ids::{DEFAULT_ACCOUNT, canonical_channel, fold};
use super::message::{Chat, Peer, PeerKind};
use super::privacy::Correspondent;
use super::reset::{Mode, ResetRule, ResetType};
use super::routing::{DmScope, GroupScope};

const ISOLATE: &str = "set session.dmScope to \"per-channel-peer\" (with several accounts, \"per-account-channel-peer\"); \
    if the ids are one person, list them together in session.identityLinks";

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub problem: String,
    pub fix: String,
}

impl Finding {
    pub fn new(check: &'static str, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { check, problem: problem.into(), fix: fix.into() }
    }
}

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

/// `paired` gives the approved senders of a channel and account.
pub fn shared_by_config(settings: &Settings, mut paired: impl FnMut(&str, &str) -> SenderList) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut by_session: BTreeMap<String, Vec<Correspondent>> = BTreeMap::new();
    for (channel, doors) in settings.doors.iter().collect::<BTreeMap<_, _>>() {
        let mut accounts: BTreeMap<&str, &Door> = doors.accounts.iter().map(|(id, door)| (id.as_str(), door)).collect();
        if accounts.is_empty() {
            accounts.insert(DEFAULT_ACCOUNT, &doors.base);
        }
        for (account, door) in
            accounts.into_iter().filter(|(_, door)| door.enabled && door.dm_policy != DmPolicy::Disabled)
        {
            let session_of = |peer: &str| {
                let peer = Some(Peer { kind: PeerKind::Direct, id: peer.to_owned() });
                let chat = Chat { channel: channel.clone(), account: account.to_owned(), peer, ..Chat::default() };
                settings.routing.route_chat(&chat, None).ok().map(|route| route.key)
            };
            if let Some(key) = session_of("a stranger")
                .filter(|key| door.is_open_to_everyone() && Some(key) == session_of("another").as_ref())
            {
                findings.push(Finding::new(
                    "dm-open-and-shared",
                    format!("{} is open to everyone, and everyone's DMs go to {key}", door.source),
                    ISOLATE,
                ));
            }
            let approved = if door.dm_policy == DmPolicy::Pairing { paired(channel, account).0 } else { Vec::new() };
            for id in
                door.allow_from.0.iter().chain(&approved).filter(|id| *id != "*" && !id.starts_with("accessGroup:"))
            {
                let peer = super::delivery::bare_id(channel, id).to_owned();
                if let Some(key) = session_of(&peer) {
                    by_session.entry(key).or_default().push(Correspondent {
                        channel: channel.clone(),
                        account: account.to_owned(),
                        peer,
                    });
                }
            }
        }
    }
    for (key, people) in by_session {
        if let count @ 2.. = crowd(settings, &people) {
            findings.push(Finding::new(
                "dm-shared-by-config",
                format!("{count} admitted senders on one channel would share {key}"),
                ISOLATE,
            ));
        }
    }
    if settings.routing.group_scope == Some(GroupScope::Main) {
        let problem = "session.groupScope is \"main\", so every room shares the main session";
        findings.push(Finding::new("rooms-share-main", problem, "set session.groupScope to \"per-group\""));
    }
    findings
}

/// `correspondents` pairs each key with someone whose DMs have reached it.
pub fn shared_in_store(settings: &Settings, correspondents: Vec<(String, Correspondent)>) -> Vec<Finding> {
    let mut by_session: BTreeMap<String, Vec<Correspondent>> = BTreeMap::new();
    correspondents.into_iter().for_each(|(key, who)| by_session.entry(key).or_default().push(who));
    let finding = |(key, people): (String, Vec<Correspondent>)| {
        let count = Some(crowd(settings, &people)).filter(|count| *count > 1)?;
        let fix = format!("{ISOLATE}; then `sessionwarden reset {key}` clears the shared context");
        Some(Finding::new(
            "dm-shared-in-store",
            format!("{count} different senders on one channel have written to {key}"),
            fix,
        ))
    };
    by_session.into_iter().filter_map(finding).collect()
}

pub fn identity_links(settings: &Settings) -> Vec<Finding> {
    let routing = &settings.routing;
    let joins_channels = routing.dm_scope == Some(DmScope::PerPeer)
        || routing.bindings.iter().any(|binding| binding.dm_scope == Some(DmScope::PerPeer));
    let scope = routing.dm_scope.unwrap_or(DmScope::Main);
    let mut findings = Vec::new();
    let mut owners: BTreeMap<String, &str> = BTreeMap::new();
    for link in &routing.identity_links {
        let place = format!("session.identityLinks.{}", link.name);
        let channels: HashSet<_> = link.ids.iter().filter_map(|id| Some(fold(id.split_once(':')?.0))).collect();
        if scope == DmScope::Main
            && routing.bindings.iter().all(|binding| binding.dm_scope.is_none_or(|scope| scope == DmScope::Main))
        {
            let problem =
                format!("{place} does not affect routing: under dmScope \"main\" every DM goes to the main session");
            findings.push(Finding::new(
                "link-unused",
                problem,
                "set session.dmScope to \"per-peer\" to give each person one session across channels",
            ));
        } else if channels.len() > 1 && !joins_channels {
            let problem = format!(
                "{place} spans {} channels, but under dmScope \"{scope}\" each channel keeps its own session",
                channels.len()
            );
            findings.push(Finding::new(
                "link-cannot-join",
                problem,
                "set session.dmScope to \"per-peer\", the only scope that joins channels",
            ));
        }
        for id in &link.ids {
            if let Some(first) = Some(*owners.entry(fold(id)).or_insert(&link.name)).filter(|first| *first != link.name)
            {
                findings.push(Finding::new(
                    "link-shadowed",
                    format!("{place} lists {id}, but so does {first}, which wins"),
                    "list each id under one name",
                ));
            }
        }
    }
    findings
}

pub fn dead_reset_rules(settings: &Settings) -> Vec<Finding> {
    let rules = &settings.reset;
    let mut findings = Vec::new();
    let mut check = |rule: &ResetRule, mode: Mode, idle_minutes: Option<u32>| {
        let source = &rule.source;
        let (problem, fix) = match (mode, idle_minutes.unwrap_or(0)) {
            (Mode::Idle, 0) => {
                (format!("{source} has mode \"idle\" but no idleMinutes, so it never resets"), "add idleMinutes")
            }
            (Mode::Idle, _) if rule.at_hour.is_some() && rule.mode.is_some() => (
                format!("{source}.atHour never fires under mode \"idle\""),
                "remove atHour, or set mode to \"daily\", which also honours idleMinutes",
            ),
            (Mode::None, _) if rule.idle_minutes.is_some() || rule.at_hour.is_some() => (
                format!("{source} has mode \"none\", so its idleMinutes and atHour never fire"),
                "set mode to \"idle\" or \"daily\"",
            ),
            // The longest day, at the end of summer time, has 25 hours.
            (Mode::Daily, 1500..) => {
                (format!("{source} resets daily, so an idle limit of over a day never fires"), "set mode to \"idle\"")
            }
            _ => return,
        };
        findings.push(Finding::new("reset-never-fires", problem, fix));
    };
    if let Some(base) = &rules.base {
        check(base, base.mode.unwrap_or(Mode::Daily), base.idle_minutes.or(rules.legacy_idle_minutes));
    }
    for (reset_type, rule) in rules.by_type.iter().flatten() {
        let policy = rules.policy(settings.rules, *reset_type, None);
        check(rule, policy.mode, policy.idle_minutes);
    }
    let (reachable, misspelt): (Vec<_>, Vec<_>) =
        rules.by_channel.iter().partition(|(name, _)| canonical_channel(name) == **name);
    for (name, rule) in reachable {
        let policy = rules.policy(settings.rules, ResetType::Direct, Some(name));
        check(rule, policy.mode, policy.idle_minutes);
    }
    for (name, rule) in misspelt {
        let problem = format!(
            "{} never matches, because a message's channel is looked up by its lower-case, canonical name",
            rule.source
        );
        findings.push(Finding::new("reset-never-fires", problem, format!("rename it to {}", canonical_channel(name))));
    }
    findings
}
