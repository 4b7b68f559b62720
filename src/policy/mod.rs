//! Every decision, as pure functions of facts, settings and `now`. No I/O and no clock.

pub mod admission;
pub mod arrival;
pub mod audit;
pub mod budget;
pub mod capabilities;
pub mod channels;
pub mod commands;
pub mod delivery;
pub mod dm_scope;
pub mod entry;
pub mod facts;
pub mod ids;
pub mod key;
pub mod live;
mod maintenance;
pub mod message;
pub mod plan;
pub mod privacy;
pub mod reset;
mod reset_rules;
pub mod retention;
pub mod routing;
mod rule_set;
pub mod rules;
pub mod schedule;
pub mod session;
pub mod settings;
pub mod step;
pub mod ties;
pub mod time;
pub mod turn;
pub mod units;

pub use capabilities::{Capabilities, GatewayState};
pub use entry::Entry;
pub use facts::Facts;
pub use rule_set::RuleSet;
pub use session::Session;
pub use settings::Settings;
pub use time::Millis;

/// Declares an enum whose variants each have one spelling in configs, the journal and output.
macro_rules! worded_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$note:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$note])* #[serde(rename = $word)] $variant,)+ }

        impl $crate::policy::Worded for $name {
            const ALL: &'static [Self] = &[$(Self::$variant,)+];

            fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($crate::policy::Worded::word(*self))
            }
        }
    };
}
pub(crate) use worded_enum;

pub trait Worded: Copy + 'static {
    const ALL: &'static [Self];

    fn word(self) -> &'static str;

    /// Ignores letter case and outer spaces. The error lists the choices.
    fn from_word(text: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|choice| choice.word().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            let choices: Vec<_> = Self::ALL.iter().map(|choice| choice.word()).collect();
            format!("must be one of {}", choices.join(", "))
        })
    }
}
