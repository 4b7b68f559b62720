//! The roster, bindings, scopes and identity links of `openclaw.json`.

use super::Node;
use crate::base::Result;
use crate::policy::RuleSet;
use crate::policy::ids::{self, MAIN_AGENT, fold};
use crate::policy::message::{Peer, PeerKind};
use crate::policy::routing::{Binding, IdentityLink, Routing};

pub fn read(root: &Node, rules: RuleSet) -> Result<Routing> {
    let session = root.get("session")?;
    let (agents, default_agent) = roster(&root.get("agents")?, rules)?;
    let mut routing = Routing {
        agents,
        default_agent,
        bindings: Vec::new(),
        global_scope: session.get("scope")?.parsed(is_global)?.unwrap_or(false),
        dm_scope: session.get("dmScope")?.word()?,
        group_scope: session.get("groupScope")?.word()?,
        identity_links: identity_links(&session.get("identityLinks")?)?,
    };
    for node in root.get("bindings")?.items()? {
        let Some(binding) = binding(&node)? else { continue };
        if !routing.agents.is_empty() && !routing.lists(&binding.agent) && binding.agent != MAIN_AGENT {
            return Err(node
                .get("agentId")?
                .error("names an agent that is not under agents; add the agent, or correct the id"));
        }
        routing.bindings.push(binding);
    }
    Ok(routing)
}

fn is_global(scope: &str) -> Result<bool, String> {
    match fold(scope).as_str() {
        "global" => Ok(true),
        "per-sender" => Ok(false),
        _ => Err("must be one of per-sender, global".into()),
    }
}

fn roster(block: &Node, rules: RuleSet) -> Result<(Vec<String>, Option<String>)> {
    let entries = block.get("entries")?;
    let mut listed: Vec<_> = entries.entries()?.into_iter().map(|(id, node)| (ids::agent_id(id), node)).collect();
    if listed.is_empty() {
        for node in block.get("list")?.items()? {
            let id = node.get("id")?;
            listed.push((ids::agent_id(&id.id()?.ok_or_else(|| id.error("is missing"))?), node));
        }
    }
    let marked = listed.iter().find(|(_, node)| node.raw()["default"] == true);
    let default = if block.get("ownership")?.id()?.as_deref() == Some("explicit") {
        let named = block.get("defaults.systemAgent.agentId")?.id()?.map(|id| ids::agent_id(&id));
        named.or_else(|| listed.first().filter(|_| listed.len() == 1).map(|(id, _)| id.clone()))
    } else if marked.is_none() && listed.len() > 1 && entries.is_set() && rules != RuleSet::V7 {
        return Err(entries.error(
            "has several agents and no default; mark one with default: true, or set agents.ownership to \"explicit\"",
        ));
    } else {
        Some(marked.or(listed.first()).map_or(MAIN_AGENT, |(id, _)| id).to_owned())
    };
    Ok((listed.into_iter().map(|(id, _)| id).collect(), default))
}

/// `None` for a binding that can route nothing.
fn binding(node: &Node) -> Result<Option<Binding>> {
    if node.get("type")?.id()?.as_deref() == Some("acp") {
        return Ok(None);
    }
    let (wanted, session) = (node.get("match")?, node.get("session")?);
    let peer = match wanted.get("peer")?.if_set() {
        None => None,
        Some(peer) => match (peer.get("kind")?.parsed(PeerKind::parse)?, peer.get("id")?.id()?) {
            (Some(kind), Some(id)) => Some(Peer { kind, id }),
            _ => return Ok(None),
        },
    };
    let (channel, account) = (wanted.get("channel")?, wanted.get("accountId")?.id()?.unwrap_or_default());
    Ok(Some(Binding {
        agent: ids::agent_id(&node.get("agentId")?.text()?.ok_or_else(|| node.error("needs an agentId"))?),
        channel: fold(&channel.text()?.ok_or_else(|| channel.error("is missing"))?),
        account: (account != "*").then(|| ids::account_id(&account)),
        peer,
        guild_id: wanted.get("guildId")?.id()?,
        team_id: wanted.get("teamId")?.id()?,
        roles: wanted.get("roles")?.ids()?,
        dm_scope: session.get("dmScope")?.word()?,
        group_scope: session.get("groupScope")?.word()?,
    }))
}

fn identity_links(block: &Node) -> Result<Vec<IdentityLink>> {
    let mut links = block.entries()?;
    // The first link that lists a peer wins, and JavaScript walks integer-like keys before the others.
    links.sort_by_key(|(name, _)| {
        name.parse::<u32>().ok().filter(|index| index.to_string() == *name).unwrap_or(u32::MAX)
    });
    links.retain(|(name, _)| ids::non_blank(name).is_some());
    links.into_iter().map(|(name, node)| Ok(IdentityLink { name: fold(name), ids: node.ids()? })).collect()
}
