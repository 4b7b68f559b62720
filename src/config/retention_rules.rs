//! An entry of `retention.rules` in the worker's file.

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer};

use super::deserialize::{parsed, word};
use super::selector::{positive_span, written_rule};
use super::{ConfigValue, node};
use crate::base::Result;
use crate::model::Span;
use crate::model::ids;
use crate::model::key::Kind;
use crate::model::units::months_or_minutes;
use crate::policy::rules::{Disposal, Keep, Rule};

written_rule! {
    #[serde(deserialize_with = "age")]
    older_than: Option<Age>,
    #[serde(deserialize_with = "keep_last")]
    keep_last: Option<Keep>,
    #[serde(deserialize_with = "forever")]
    keep: Option<Keep>,
    #[serde(deserialize_with = "word")]
    action: Option<Disposal>,
}

pub(super) struct Age {
    span: Span,
    written: String,
}

impl Age {
    /// `rule` is the place of the rule that has it. `takes_chats` if that deletes or erases chats.
    pub(super) fn check(&self, rule: &ConfigValue, takes_chats: bool) -> Result<Span> {
        let place = rule.get("olderThan")?;
        self.require_plain(takes_chats).map(|()| self.span).map_err(|why| place.error(why))
    }

    fn require_plain(&self, takes_chats: bool) -> Result<(), String> {
        let Some(number) = months_or_minutes(&self.written).filter(|_| takes_chats) else {
            return node::duration(&self.written, None).map(drop);
        };
        let (days, seconds) = ((number * 30.0).round(), (number * 60.0).round());
        Err(format!(
            "{:?} is ambiguous in a rule that deletes or erases chats; \
             write \"{days}d\" if you mean months, or \"{seconds}s\" if you mean minutes",
            self.written
        ))
    }
}

impl WrittenRule {
    pub fn check(self, place: &ConfigValue) -> Result<Rule> {
        let keep = match [self.older_than.as_ref().map(|age| Keep::For(age.span)), self.keep_last, self.keep] {
            [Some(keep), None, None] | [None, Some(keep), None] | [None, None, Some(keep)] => keep,
            _ => return Err(place.error("needs exactly one of olderThan, keepLast and keep")),
        };
        let selector = self.selector(place)?;
        if matches!(keep, Keep::Last(_)) && selector.kinds.iter().any(|kind| *kind != Kind::Cron) {
            return Err(place.error("keepLast counts the runs of a cron job, so kind can only be cron"));
        }
        if let Some(age) = &self.older_than {
            let takes_chats =
                matches!(self.action, Some(Disposal::Delete | Disposal::Erase)) && selector.may_select_chats();
            age.check(place, takes_chats)?;
        }
        Ok(Rule { name: self.name(place), selector, keep, disposal: self.action })
    }
}

pub(super) fn age<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Age>, D::Error> {
    let written = String::deserialize(value)?;
    // What a capital M may mean is said once the rest of the rule is known.
    let span = positive_span(IntoDeserializer::<D::Error>::into_deserializer(written.to_lowercase()))?;
    Ok(span.map(|span| Age { span, written }))
}

fn keep_last<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Keep>, D::Error> {
    parsed(value, |text| node::whole_number(text, 1..=1 << 32).map(Keep::Last))
}

fn forever<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Keep>, D::Error> {
    parsed(value, |word| match ids::fold(word).as_str() {
        "forever" | "for ever" => Ok(Keep::Forever),
        _ => Err("must be \"forever\"; for an age, write olderThan".into()),
    })
}
