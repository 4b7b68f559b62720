//! What a session key says about its session.

use super::{SessionKey, ids};

pub const GLOBAL: &str = "global";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Kind {
    Direct,
    Group,
    Thread,
    Cron,
    Hook,
    Heartbeat,
    Subagent,
    Acp,
    Probe,
    Other,
}

/// The agent and the rest of `agent:<id>:<rest>`.
pub fn split(key: &str) -> Option<(&str, &str)> {
    let (prefix, tail) = key.split_once(':')?;
    let (agent, rest) = tail.split_once(':')?;
    (prefix.eq_ignore_ascii_case("agent") && !agent.is_empty() && !rest.is_empty()).then_some((agent, rest))
}

/// The key without its agent.
pub fn rest(key: &str) -> &str {
    split(key).map_or(key, |(_, rest)| rest)
}

pub fn main_of(agent: &str) -> SessionKey {
    SessionKey::new(format!("agent:{agent}:main"))
}

pub fn is_main(key: &str) -> bool {
    key == GLOBAL || split(key).is_some_and(|(_, rest)| rest == "main")
}

fn after_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(head, _)| head.eq_ignore_ascii_case(prefix)).map(|(_, tail)| tail)
}

/// Lower case, except for the ids in which case matters: Signal groups, and Matrix rooms with their threads.
pub fn normalise_case(key: &str) -> SessionKey {
    let key = ids::trim(key);
    let rest = rest(key);
    let kept = if let Some(tail) = after_prefix(rest, "signal:group:") {
        (tail, tail.find(':').unwrap_or(tail.len()))
    } else if let Some(tail) = after_prefix(rest, "matrix:channel:").or_else(|| after_prefix(rest, "matrix:group:")) {
        (tail, tail.len())
    } else {
        return SessionKey::new(key.to_lowercase());
    };
    let (tail, length) = kept;
    let mut opaque = tail[..length].to_owned();
    if let Some(marker) = opaque.to_ascii_lowercase().rfind(":thread:") {
        opaque[marker..marker + ":thread:".len()].make_ascii_lowercase();
    }
    SessionKey::new(key[..key.len() - tail.len()].to_lowercase() + &opaque + &tail[length..].to_lowercase())
}

/// The stored form of a key that a caller supplied while acting for `agent`, unless `session.scope` is global.
pub fn canonical(agent: &str, supplied: &str) -> SessionKey {
    let key = normalise_case(supplied);
    match key.as_str() {
        "" | "main" | "agent:main:main" => main_of(agent),
        _ if key.starts_with("agent:") => key,
        _ => SessionKey::new(format!("agent:{agent}:{key}")),
    }
}

/// A session made to test a model: `explicit:model-run-<uuid>`.
pub fn is_probe(key: &str) -> bool {
    split(key)
        .and_then(|(_, rest)| after_prefix(rest, "explicit:model-run-"))
        .is_some_and(|id| id.len() == 36 && uuid::Uuid::try_parse(id).is_ok())
}

/// The kind of automation that owns the key, or `None` for a conversation.
pub fn automation(key: &str) -> Option<Kind> {
    let rest = rest(key);
    match rest.split_once(':').map(|(head, _)| head) {
        Some("subagent") => Some(Kind::Subagent),
        Some("acp" | "acp-bridge") => Some(Kind::Acp),
        Some("hook") => Some(Kind::Hook),
        Some("cron") if split(key).is_some() => Some(Kind::Cron),
        _ if rest.split(':').any(|segment| segment == "heartbeat") && !rest.starts_with("heartbeat:") => {
            Some(Kind::Heartbeat)
        }
        Some("node") => Some(Kind::Other),
        _ => is_probe(key).then_some(Kind::Probe),
    }
}

pub fn has_thread(key: &str) -> bool {
    key.rsplit_once(":thread:").is_some_and(|(_, id)| ids::non_blank(id).is_some())
}

/// A forum topic, in a group (`group`) or in a DM (`direct`, `dm`).
pub fn is_telegram_topic(key: &str, chats: &[&str]) -> bool {
    let Some((chat, topic)) = rest(key).strip_prefix("telegram:").and_then(|tail| tail.rsplit_once(":topic:")) else {
        return false;
    };
    !topic.is_empty()
        && topic.bytes().all(|byte| byte.is_ascii_digit())
        && chat.split_once(':').is_some_and(|(kind, _)| chats.contains(&kind))
}

pub fn is_room(key: &str) -> bool {
    let mut segments = rest(key).splitn(3, ':').skip(1);
    matches!(segments.next(), Some("group" | "channel")) && segments.next().is_some_and(|id| !id.is_empty())
}

pub fn is_dashboard(key: &str) -> bool {
    split(key).is_some_and(|(_, rest)| rest.starts_with("dashboard:"))
}

/// The parts of a key that isolates one person's DMs.
#[derive(Debug, PartialEq)]
pub struct DirectKey<'a> {
    pub channel: Option<&'a str>,
    pub account: Option<&'a str>,
    pub peer: &'a str,
}

pub fn direct(key: &str) -> Option<DirectKey<'_>> {
    let mut before = [None; 2];
    let mut left = rest(key);
    for depth in 0..=2 {
        let (segment, tail) = left.split_once(':')?;
        if segment == "direct" || (segment == "dm" && depth > 0) {
            return (!tail.is_empty()).then_some(DirectKey { channel: before[0], account: before[1], peer: tail });
        }
        *before.get_mut(depth)? = Some(segment);
        left = tail;
    }
    None
}

/// The job of `cron:<job>:run:<id>`.
pub fn cron_run_job(key: &str) -> Option<&str> {
    split(key)?.1.strip_prefix("cron:")?.split_once(":run:").map(|(job, _)| job)
}

/// A cron run's key without its `:run:ID`, and any other as it is.
pub fn without_run(key: &str) -> &str {
    cron_run_job(key).and(key.split_once(":run:")).map_or(key, |(job, _)| job)
}

/// The channel, where the key names one.
pub fn channel(key: &str) -> Option<&str> {
    if is_room(key) { rest(key).split(':').next() } else { direct(key)?.channel }
}
