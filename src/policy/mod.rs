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
pub mod facts;
pub mod holds;
pub mod live;
mod maintenance;
pub mod message;
pub mod plan;
pub mod privacy;
pub mod reset;
mod reset_rules;
pub mod retention;
mod rotation;
pub mod routing;
mod rule_set;
pub mod rules;
pub mod schedule;
pub mod session;
pub mod settings;
pub mod step;
pub mod ties;
pub mod turn;

pub use capabilities::{Capabilities, GatewayState};
pub use facts::Facts;
pub use rule_set::RuleSet;
pub use session::Session;
pub use settings::Settings;
