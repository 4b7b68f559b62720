//! The config's reset blocks, and how they merge into one session's policy.

use indexmap::IndexMap;

use super::RuleSet;
use crate::model::Span;
use crate::model::ids::canonical_channel;

const DEFAULT_HOUR: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Mode {
    Daily,
    Idle,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum ResetType {
    Direct,
    Group,
    Thread,
}

/// One reset block of the config.
#[derive(Clone, Debug, Default)]
pub struct ResetBlock {
    /// Its place in the config, such as `session.resetByType.group`.
    pub source: String,
    pub mode: Option<Mode>,
    pub at_hour: Option<u8>,
    pub idle_minutes: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct ResetBlocks {
    pub base: Option<ResetBlock>,
    /// `Some` even for an empty block, which changes what `session.idleMinutes` means.
    pub by_type: Option<IndexMap<ResetType, ResetBlock>>,
    pub by_channel: IndexMap<String, ResetBlock>,
    pub legacy_idle_minutes: Option<u32>,
}

/// The rules that apply to one session, merged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy<'a> {
    pub mode: Mode,
    pub at_hour: u8,
    pub idle_minutes: Option<u32>,
    /// The most specific config key that applies; `None` for the rule set's default.
    pub source: Option<&'a str>,
}

impl Policy<'_> {
    pub fn idle_limit(&self) -> Option<Span> {
        self.idle_minutes.filter(|minutes| *minutes > 0).map(|minutes| Span::minutes(minutes.into()))
    }
}

impl ResetBlocks {
    /// Whether the config says nothing about resets.
    pub fn is_empty(&self) -> bool {
        self.base.is_none()
            && self.by_type.as_ref().is_none_or(IndexMap::is_empty)
            && self.by_channel.is_empty()
            && self.legacy_idle_minutes.is_none()
    }

    pub fn policy(&self, rules: RuleSet, reset_type: ResetType, channel: Option<&str>) -> Policy<'_> {
        let for_channel =
            channel.filter(|_| !self.by_channel.is_empty()).and_then(|id| self.by_channel.get(&canonical_channel(id)));
        let (specific, base, legacy) = match for_channel {
            Some(rule) => (Some(rule), None, None),
            None => (
                self.by_type.as_ref().and_then(|rules| rules.get(&reset_type)),
                self.base.as_ref(),
                self.legacy_idle_minutes,
            ),
        };
        let layers = || specific.into_iter().chain(base);
        let source = layers().map(|rule| rule.source.as_str()).next().or(legacy.map(|_| "session.idleMinutes"));
        // A type rule asks for resets, so it does not inherit `none`.
        let inherited = base.and_then(|rule| rule.mode).filter(|mode| specific.is_none() || *mode != Mode::None);
        let mode = specific.and_then(|rule| rule.mode).or(inherited).unwrap_or(
            if legacy.is_some() && self.base.is_none() && self.by_type.is_none() {
                Mode::Idle
            } else if source.is_some() || rules.traits().resets_daily {
                Mode::Daily
            } else {
                Mode::None
            },
        );
        Policy {
            mode,
            at_hour: layers().find_map(|rule| rule.at_hour).unwrap_or(DEFAULT_HOUR),
            idle_minutes: layers().find_map(|rule| rule.idle_minutes).or(legacy).or((mode == Mode::Idle).then_some(0)),
            source,
        }
    }
}
