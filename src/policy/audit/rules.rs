//! Rules whose `key` selects no session, as a misspelt one does.

use wildmatch::WildMatch;

use super::Finding;
use crate::model::SessionKey;
use crate::policy::Settings;
use crate::policy::rules::matches_key;

/// The patterns that no key has matched so far, each with its rule's name.
pub struct UnmatchedKeys<'a> {
    patterns: Vec<(&'a str, &'a WildMatch)>,
    has_seen_a_key: bool,
}

impl<'a> UnmatchedKeys<'a> {
    pub fn of(settings: &'a Settings) -> Self {
        let retention = settings.retention_rules.iter().map(|rule| (&rule.name, &rule.selector));
        let resets = settings.reset_rules.iter().map(|rule| (&rule.name, &rule.selector));
        let text = settings.text_rules.iter().map(|rule| (&rule.name, &rule.selector));
        let budgets = settings.budgets.iter().map(|budget| (&budget.name, &budget.selector));
        let patterns = retention
            .chain(text)
            .chain(resets)
            .chain(budgets)
            .flat_map(|(name, rule)| rule.keys.iter().map(|key| (name.as_str(), key)));
        Self { patterns: patterns.collect(), has_seen_a_key: false }
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub fn see(&mut self, key: &SessionKey) {
        self.has_seen_a_key = true;
        self.patterns.retain(|(_, pattern)| !matches_key(pattern, key));
    }

    /// None before the first session, when no rule could match.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.patterns.iter().filter(|_| self.has_seen_a_key).map(|(rule, pattern)| {
            Finding::new(
                "rule-matches-nothing",
                format!("{rule} has the key {:?}, which matches no session", pattern.pattern()),
                "compare it with the keys in `sessionwarden sessions --all-agents`: it must match a whole key, with or \
                 without agent:<id>:, and * stands for any text",
            )
        })
    }
}
