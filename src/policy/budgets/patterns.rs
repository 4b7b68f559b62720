//! A selector as patterns on keys, with which the plugin knows a session that did not exist when the pause was written.
//!
//! They see only a key. Where an entry says otherwise, as for a Discord thread, the pause names the session.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Account;
use crate::model::key::{self, Kind};
use crate::policy::rules::Selector;

/// What [`crate::policy::Session::kind`] makes of the rest of a key. The first that matches decides.
const KINDS: [(&str, Kind); 24] = [
    ("subagent:*", Kind::Subagent),
    ("acp:*", Kind::Acp),
    ("acp-bridge:*", Kind::Acp),
    ("hook:*", Kind::Hook),
    ("cron:*", Kind::Cron),
    ("heartbeat", Kind::Heartbeat),
    ("*:heartbeat", Kind::Heartbeat),
    ("*:heartbeat:*", Kind::Heartbeat),
    ("node:*", Kind::Other),
    ("explicit:model-run-????????-????-????-????-????????????", Kind::Probe),
    ("main", Kind::Direct),
    ("global", Kind::Direct),
    ("*:thread:?*", Kind::Thread),
    ("telegram:group:*:topic:?*", Kind::Thread),
    ("telegram:direct:*:topic:?*", Kind::Thread),
    ("telegram:dm:*:topic:?*", Kind::Thread),
    ("direct:?*", Kind::Direct),
    ("explicit:*", Kind::Other),
    ("dashboard:*", Kind::Other),
    ("*:direct:?*", Kind::Direct),
    ("*:dm:?*", Kind::Direct),
    ("*:group:?*", Kind::Group),
    ("*:channel:?*", Kind::Group),
    ("*", Kind::Other),
];
/// What follows the channel in a key that names one.
const AFTER_CHANNEL: [&str; 6] = ["direct", "dm", "group", "channel", "*:direct", "*:dm"];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Subject {
    Agent,
    Key,
    /// The key without `agent:<id>:`.
    Rest,
}

/// The first pattern that matches its subject gives the result. With none, the test fails.
type Test = Vec<(Subject, String, bool)>;

/// A session has to pass every test.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Patterns(Vec<Test>);

impl Patterns {
    pub fn of(selector: &Selector) -> Self {
        let Selector { kinds, agents, channels, keys } = selector;
        let by_agent = agents.iter().map(|agent| (Subject::Agent, agent.to_string(), true));
        let by_kind = KINDS.iter().filter(|_| !kinds.is_empty());
        let by_kind = by_kind.map(|(glob, kind)| (Subject::Rest, (*glob).to_owned(), kinds.contains(kind)));
        let by_channel = channels.iter().flat_map(|name| AFTER_CHANNEL.map(|then| format!("{name}:{then}:?*")));
        let by_channel = by_channel.map(|glob| (Subject::Rest, glob, true));
        let with_runs = keys.iter().flat_map(|glob| [glob.pattern(), format!("{}:run:*", glob.pattern())]);
        let by_key = with_runs.flat_map(|glob| [(Subject::Key, glob.clone(), true), (Subject::Rest, glob, true)]);
        let tests: [Test; 4] = [by_agent.collect(), by_kind.collect(), by_channel.collect(), by_key.collect()];
        Self(tests.into_iter().filter(|test| !test.is_empty()).collect())
    }

    /// The plugin's reading of them.
    pub fn matcher(&self) -> impl Fn(&Account) -> bool + use<> {
        let compile = |(subject, glob, result): &(Subject, String, bool)| {
            (*subject, WildMatch::new_case_insensitive(glob), *result)
        };
        let tests: Vec<Vec<_>> = self.0.iter().map(|test| test.iter().map(compile).collect()).collect();
        move |account: &Account| {
            let text = |subject: Subject| match subject {
                Subject::Agent => account.agent_id.as_str(),
                Subject::Key => account.key.as_str(),
                Subject::Rest => key::rest(&account.key),
            };
            tests.iter().all(|test| test.iter().find(|(of, glob, _)| glob.matches(text(*of))).is_some_and(|it| it.2))
        }
    }
}
