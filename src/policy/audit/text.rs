//! Rules that erase, and leave more text than they seem to.

use wildmatch::WildMatch;

use super::Finding;
use crate::model::key::{self, Kind};
use crate::model::units::show_duration;
use crate::policy::reset::{Mode, ResetType};
use crate::policy::rule_resets::Limit;
use crate::policy::rules::{Disposal, Keep, Selector, matches_key};
use crate::policy::{Session, Settings, retention};

const CHATS: [(Kind, ResetType, &str); 3] = [
    (Kind::Direct, ResetType::Direct, "DMs"),
    (Kind::Group, ResetType::Group, "groups"),
    (Kind::Thread, ResetType::Thread, "threads"),
];
const ADD_RESET: &str = "add a rule with the same selectors and olderThan: \"7d\" to reset.rules, or have these \
    sessions reset daily";

pub fn text_left(settings: &Settings) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (position, rule) in settings.text_rules.iter().enumerate() {
        let unbounded = unbounded_chats(settings, &rule.selector);
        if let Some(first) =
            settings.text_rules[..position].iter().find(|first| covers(&first.selector, &rule.selector))
        {
            findings.push(never_applies(&rule.name, &first.name));
        } else if !unbounded.is_empty() {
            let problem = format!(
                "{} erases a conversation only whole, and no reset bounds how long one runs in {}; whoever keeps \
                 writing keeps all their text",
                rule.name,
                unbounded.join(" and ")
            );
            findings.push(Finding::new("conversation-unbounded", problem, ADD_RESET));
        }
    }
    let rules = &settings.retention_rules;
    let mut erasing = settings.text_rules.first().map(|rule| &rule.name);
    for (position, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.disposal == Some(Disposal::Erase)) {
        erasing.get_or_insert(&rule.name);
        let mut earlier = rules[..position].iter().filter(|first| !matches!(first.keep, Keep::Last(_)));
        let has_text_rule = settings.text_rules.iter().any(|text| covers(&text.selector, &rule.selector));
        if let Some(first) = earlier.find(|first| covers(&first.selector, &rule.selector)) {
            findings.push(never_applies(&rule.name, &first.name));
        } else if let Keep::For(age) = rule.keep
            && rule.selector.may_select_chats()
            && !has_text_rule
        {
            let age = show_duration(age);
            let problem = format!(
                "{} erases only sessions that were unused for {age}; one in use keeps text of any age, and so do the \
                 main session and those that were deleted before",
                rule.name
            );
            let mut fix = format!("add a rule with the same selectors and olderThan: \"{age}\" to retention.text");
            if !unbounded_chats(settings, &rule.selector).is_empty() {
                fix += &format!("; and {ADD_RESET}");
            }
            findings.push(Finding::new("erase-leaves-text", problem, fix));
        }
    }
    if let Some(name) = erasing.filter(|_| settings.maintenance.mode == retention::Mode::Warn) {
        let problem = format!("{name} erases nothing while session.maintenance.mode is \"warn\"");
        findings.push(Finding::new("erase-leaves-text", problem, "set session.maintenance.mode to \"enforce\""));
    }
    findings
}

fn never_applies(rule: &str, first: &str) -> Finding {
    let problem = format!("{rule} never applies, because {first} comes first and selects all that it does");
    Finding::new("erase-leaves-text", problem, format!("move it above {first}, or remove it"))
}

/// Whether `wide` selects every session that `narrow` does.
fn covers(wide: &Selector, narrow: &Selector) -> bool {
    fn has_all<T>(wide: &[T], narrow: &[T], has: impl Fn(&T, &T) -> bool) -> bool {
        wide.is_empty() || (!narrow.is_empty() && narrow.iter().all(|one| wide.iter().any(|any| has(any, one))))
    }
    has_all(&wide.kinds, &kinds(narrow), Kind::eq)
        && has_all(&wide.agents, &narrow.agents, PartialEq::eq)
        && has_all(&wide.channels, &narrow.channels, String::eq)
        && has_all(&wide.keys, &narrow.keys, |any, one| matches_key(any, &one.pattern()))
}

/// Those that it names, or else those that its keys show. Empty if it may select any.
fn kinds(selector: &Selector) -> Vec<Kind> {
    let of_pattern = |glob: &WildMatch| {
        let key = key::canonical("any", key::rest(&glob.pattern()));
        Some(Session { key, ..Session::default() }.kind()).filter(|kind| *kind != Kind::Other)
    };
    match selector.kinds.is_empty() {
        true => selector.keys.iter().map(of_pattern).collect::<Option<_>>().unwrap_or_default(),
        false => selector.kinds.clone(),
    }
}

/// The kinds of chat among these in which a conversation can go on for ever. An idle limit does not end a busy one.
fn unbounded_chats(settings: &Settings, selector: &Selector) -> Vec<&'static str> {
    let channels: Vec<Option<&String>> = match selector.channels.is_empty() {
        true => settings.reset.by_channel.keys().map(Some).chain([None]).collect(),
        false => selector.channels.iter().map(Some).collect(),
    };
    let is_bounded = |kind: Kind, reset_type: ResetType, channel: Option<&String>| {
        let these = Selector { kinds: vec![kind], channels: Vec::from_iter(channel.cloned()), ..selector.clone() };
        let mut by_age = settings.reset_rules.iter().filter(|rule| matches!(rule.limit, Limit::Age(_)));
        settings.reset.policy(settings.rules, reset_type, channel.map(String::as_str)).mode == Mode::Daily
            || by_age.any(|rule| covers(&rule.selector, &these))
    };
    let selected = kinds(selector);
    let chats = CHATS.into_iter().filter(|(kind, ..)| selected.is_empty() || selected.contains(kind));
    let unbounded =
        chats.filter(|(kind, reset_type, _)| !channels.iter().all(|on| is_bounded(*kind, *reset_type, *on)));
    unbounded.map(|(.., name)| name).collect()
}
