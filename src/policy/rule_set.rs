//! The series of releases whose defaults `--rules` can name.

/// What a series does is in [`super::Traits`].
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
