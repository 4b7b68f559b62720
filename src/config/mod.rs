//! `openclaw.json` and the worker's own files, turned into settings.

mod budgets;
mod channels;
pub mod credentials;
mod deserialize;
mod document;
mod edit;
pub mod jobs;
pub mod layout;
mod node;
mod owner;
mod paths;
mod reset_rules;
mod retention_rules;
mod routing;
mod rule_names;
mod selector;
mod sender_limits;
mod session;
mod text_rules;
mod worker;
mod zone;

pub use document::Document;
pub use edit::set_worker_setting;
pub use layout::{Layout, StorePaths};
pub use node::ConfigValue;
pub use owner::owners;
pub use paths::{Locations, Paths, expand};
pub use rule_names::check_rule_names;
pub use worker::{Offline, WorkerConfig};
pub use zone::{default_zone, named_zone};

use crate::base::Result;
use crate::policy::{Release, RuleSet, Settings, Traits};
use session::UnknownKeys;

pub fn settings(
    gateway: &Document,
    worker: &WorkerConfig,
    rules: RuleSet,
    release: Option<Release>,
) -> Result<Settings> {
    let is_known = release <= Some(Release::NEWEST_KNOWN);
    let unknown_keys = if is_known { UnknownKeys::Refuse } else { UnknownKeys::Allow };
    let root = gateway.root();
    let session = root.get("session")?;
    let traits = Traits::in_force(rules, release);
    let reader = session::SessionReader { traits, unknown_keys };
    reader.check_keys(&session)?;
    let access_rules = channels::access_rules(&root)?;
    Ok(Settings {
        rules,
        traits,
        zone: worker.timezone.clone().map_or_else(zone::default_zone, Ok)?,
        routing: routing::read_with_adapters(&root, &traits, &access_rules)?,
        reset: reader.resets(&session)?,
        reset_rules: worker.reset_rules.clone(),
        reset_carry: worker.reset_carry,
        quiet: worker.quiet,
        reset_hooks: session::has_reset_hooks(&root)?,
        live: worker.live,
        maintenance: reader.maintenance(&session.get("maintenance")?)?,
        gateway_timers: session::gateway_timers(&root, &traits),
        erase_grace: worker.erase_grace,
        retention_rules: worker.retention_rules.clone(),
        text_rules: worker.text_rules.clone(),
        budgets: worker.budgets.clone(),
        access_rules,
        commands: channels::commands(&root)?,
        sender_limits: sender_limits::read(root.raw()),
    })
}
