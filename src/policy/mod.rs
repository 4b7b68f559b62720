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

/// An enum whose variants each have one spelling in configs, the journal and output. It derives strum's
/// `IntoStaticStr` and `VariantArray`.
pub trait Worded: Copy + Into<&'static str> + strum::VariantArray {
    fn word(self) -> &'static str {
        self.into()
    }

    /// Ignores letter case and outer spaces. The error lists the choices.
    fn from_word(text: &str) -> Result<Self, String> {
        if let Some(choice) = Self::VARIANTS.iter().find(|choice| choice.word().eq_ignore_ascii_case(text.trim())) {
            return Ok(*choice);
        }
        let choices: Vec<_> = Self::VARIANTS.iter().map(|choice| choice.word()).collect();
        Err(format!("must be one of {}", choices.join(", ")))
    }
}

impl<T: Copy + Into<&'static str> + strum::VariantArray> Worded for T {}
