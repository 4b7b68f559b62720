//! An entry of `retention.text` in the worker's file.

use serde::de::IgnoredAny;

use super::ConfigValue;
use super::retention_rules::{Age, age};
use super::selector::written_rule;
use crate::base::Result;
use crate::policy::rules::TextRule;

written_rule! {
    #[serde(deserialize_with = "age")]
    older_than: Option<Age>,
    // These two are a retention rule's, and easily copied from one.
    keep: Option<IgnoredAny>,
    action: Option<IgnoredAny>,
}

impl WrittenRule {
    pub fn check(self, place: &ConfigValue) -> Result<TextRule> {
        if self.keep.is_some() {
            return Err(place.error("keep belongs in retention.rules, where \"forever\" outranks every text rule"));
        }
        if self.action.is_some() {
            return Err(place.error("a text rule always erases, so it takes no action; remove that"));
        }
        let age = self.older_than.as_ref().ok_or_else(|| place.error("needs olderThan, such as \"90d\""))?;
        let selector = self.selector(place)?;
        let older_than = age.check(place, selector.may_select_chats())?;
        Ok(TextRule { name: self.name(place), selector, older_than })
    }
}
