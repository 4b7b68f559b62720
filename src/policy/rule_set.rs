//! One gateway release's defaults.

use crate::model::Span;

/// Gateway releases differ in their defaults. The differences are data for one engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[serde(into = "&str")]
pub enum RuleSet {
    #[strum(serialize = "2026.7")]
    V7,
    #[strum(serialize = "2026.8")]
    V8,
    #[strum(serialize = "2026.9")]
    V9,
}

impl RuleSet {
    pub fn resets_daily_by_default(self) -> bool {
        self == Self::V7
    }

    pub fn default_max_entries(self) -> usize {
        if self == Self::V9 { 5000 } else { 500 }
    }

    pub fn keeps_direct_messages(self) -> bool {
        self == Self::V9
    }

    pub fn default_dashboard_age(self) -> Option<Span> {
        (self != Self::V7).then_some(Span::days(7))
    }
}
