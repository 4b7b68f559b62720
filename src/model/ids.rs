//! Ids normalised as the gateway does it, so that both arrive at the same keys.

use super::AgentId;

pub const MAIN_AGENT: &str = "main";
pub const DEFAULT_ACCOUNT: &str = "default";

/// JavaScript's `trim`: unlike Rust's it removes U+FEFF and keeps U+0085.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c == '\u{feff}' || (c.is_whitespace() && c != '\u{85}'))
}

pub fn fold(text: &str) -> String {
    trim(text).to_lowercase()
}

pub fn non_blank(text: &str) -> Option<&str> {
    Some(trim(text)).filter(|text| !text.is_empty())
}

/// Whether an id or a key is what a program writes when the variable for it, or for a part of it, is not set.
/// All the messages with such an id would meet in one session.
pub fn is_placeholder(text: &str) -> bool {
    const UNSET: [&str; 6] = ["undefined", "null", "None", "<nil>", "NaN", "[object Object]"];
    let is_invisible =
        |c: char| c.is_whitespace() || c.is_control() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}');
    // An IPv6 host in a Matrix id has empty parts of its own.
    let may_have_gaps = text.contains('[');
    text.split(':').any(|part| UNSET.contains(&trim(part)) || (!may_have_gaps && part.chars().all(is_invisible)))
}

fn slug(text: &str) -> String {
    let allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-');
    let text = fold(text);
    if text.len() <= 64 && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(allowed) {
        return text;
    }
    let words: Vec<_> = text.split(|c| !allowed(c)).filter(|word| !word.is_empty()).collect();
    words.join("-").trim_matches('-').chars().take(64).collect()
}

/// `None` for text with no letter or digit, which [`agent_id`] would take for the main agent.
pub fn named_agent(text: &str) -> Option<AgentId> {
    Some(slug(text)).filter(|id| !id.is_empty()).map(AgentId::new)
}

/// Always safe as a folder name.
pub fn agent_id(text: &str) -> AgentId {
    named_agent(text).unwrap_or_else(AgentId::main)
}

pub fn account_id(text: &str) -> String {
    Some(slug(text))
        .filter(|id| !matches!(id.as_str(), "" | "__proto__" | "prototype" | "constructor"))
        .unwrap_or_else(|| DEFAULT_ACCOUNT.to_owned())
}

/// The name under which a channel's settings are kept. Keys use the channel as given, folded.
pub fn canonical_channel(text: &str) -> String {
    let channel = fold(text);
    match channel.as_str() {
        "imsg" => "imessage".into(),
        "gchat" | "google-chat" => "googlechat".into(),
        "teams" => "msteams".into(),
        "lark" => "feishu".into(),
        "nc" | "nc-talk" => "nextcloud-talk".into(),
        "internet-relay-chat" => "irc".into(),
        _ => channel,
    }
}

/// The session ids that the start of a file's name may mean: `<id>`, `<id>-topic-<n>`, `<id>.trajectory`,
/// `<id>.checkpoint.<uuid>` or `<time>_<id>`.
pub fn ids_in_name(stem: &str) -> impl Iterator<Item = &str> {
    [Some(stem), stem.split("-topic-").next(), stem.split('.').next(), stem.rsplit('_').next()].into_iter().flatten()
}

/// Whether the gateway accepts this as a session id, which also makes it safe in a file name.
pub fn is_safe_session_id(id: &str) -> bool {
    id.len() <= 128
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-'))
}

/// Of an archive's file name: that of its transcript without `.jsonl`, and all from the time on.
pub fn split_archive_name(name: &str) -> Option<(&str, &str)> {
    name.split_once(".jsonl.deleted.").or_else(|| name.split_once(".jsonl.reset."))
}
