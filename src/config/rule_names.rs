//! A rule that names a misspelt agent or channel matches nothing, so it would not do what it should.

use super::{Document, Layout};
use crate::base::Result;
use crate::model::AgentId;
use crate::model::ids::{canonical_channel, named_agent};
use crate::policy::{Settings, channels};

pub fn check_rule_names(worker: &Document, gateway: &Document, layout: &Layout, settings: &Settings) -> Result<()> {
    let root = worker.root();
    let lists = ["retention.rules", "retention.text", "reset.rules", "budgets"].map(|list| root.get(list)?.items());
    for rule in lists.into_iter().collect::<Result<Vec<_>>>()?.concat() {
        let node = rule.get("agent")?;
        for name in node.ids()? {
            let agents = layout.agents()?;
            if !named_agent(&name).is_some_and(|agent| agents.contains(&agent)) {
                let known: Vec<_> = agents.iter().take(10).map(AgentId::as_str).collect();
                return Err(node.error(format!("there is no agent {name:?}; try {}", known.join(", "))));
            }
        }
        let node = rule.get("channel")?;
        for name in node.ids()? {
            let channel = canonical_channel(&name);
            if !is_channel(&channel, gateway, settings)? {
                return Err(node.error(format!(
                    "{name:?} is no channel that OpenClaw has or openclaw.json names; correct it or, for a channel \
                     that only the spool uses, write key: {:?}",
                    format!("{channel}:*")
                )));
            }
        }
    }
    Ok(())
}

fn is_channel(channel: &str, gateway: &Document, settings: &Settings) -> Result<bool> {
    let configured = gateway.root().get("channels")?;
    Ok(channels::is_known(channel)
        || configured.entries()?.into_iter().any(|(name, _)| canonical_channel(name) == channel)
        || settings.routing.bindings.iter().any(|binding| canonical_channel(&binding.channel) == channel)
        || settings.reset.by_channel.contains_key(channel))
}
