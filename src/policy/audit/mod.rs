//! Settings that let people read each other's DMs, or that cannot do what they seem to.
//! A finding's fix has to clear it, and must not bring up another.

mod budgets;
mod links;
mod resets;
mod rules;
mod shared_dms;
mod text;

use serde::Serialize;

pub use budgets::{BudgetNeeds, idle_budgets};
pub use links::identity_links;
pub use resets::dead_reset_rules;
pub use rules::UnmatchedKeys;
pub use shared_dms::{DmReach, dm_reach, shared_by_config, shared_in_store};
pub use text::text_left;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub problem: String,
    pub fix: String,
}

impl Finding {
    pub fn new(check: &'static str, problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { check, problem: problem.into(), fix: fix.into() }
    }
}
