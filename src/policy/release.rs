//! The name of an OpenClaw release.

use super::RuleSet;

/// Year, month and patch. A patch of 0 means that only the month is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release(pub u32, pub u32, pub u32);

impl Release {
    /// The latest that the tests run.
    pub const NEWEST_KNOWN: Self = Self(2026, 9, 6);

    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim().trim_start_matches('v').split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?, numbers.next().and_then(Result::ok).unwrap_or(0)))
    }

    /// Whether the project's tests have run this very release with a SQLite store.
    pub fn is_tested(self) -> bool {
        matches!(self, Self(2026, 8, 1..=2) | Self(2026, 9, 1..=6))
    }

    pub fn rules(self) -> RuleSet {
        match (self.0, self.1) {
            (..2026, _) | (2026, ..8) => RuleSet::V7,
            (2026, 8) => RuleSet::V8,
            _ => RuleSet::V9,
        }
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self(year, month, 0) => write!(f, "{year}.{month}"),
            Self(year, month, patch) => write!(f, "{year}.{month}.{patch}"),
        }
    }
}
