//! The roster, bindings, scopes and identity links of `openclaw.json`.

use sha2::{Digest, Sha256};

use super::ConfigValue;
use crate::base::Result;
use crate::model::AgentId;
use crate::model::ids::{self, MAIN_AGENT, fold};
use crate::policy::Traits;
use crate::policy::admission::{AccessRules, ChannelAccounts};
use crate::policy::channels::{self, Naming, WHATSAPP, workspaces};
use crate::policy::message::{Peer, PeerKind};
use crate::policy::routing::{Adapter, Binding, Diversion, DivertedBy, IdentityLink, Index, Routing};

pub fn read_with_adapters(root: &ConfigValue, traits: &Traits, access_rules: &AccessRules) -> Result<Routing> {
    let routing = read(root, traits)?;
    Ok(Routing {
        adapters: access_rules.iter().map(|(name, accounts)| (name.clone(), adapter(accounts))).collect(),
        digest: digest(root, &routing)?,
        ..routing
    })
}

/// Enough to tell which agents there are.
pub fn read(root: &ConfigValue, traits: &Traits) -> Result<Routing> {
    let session = root.get("session")?;
    let Roster { agents, default_agent } = roster(&root.get("agents")?, traits)?;
    let is_explicit = root.get("agents.ownership")?.id()?.as_deref() == Some("explicit");
    // Under explicit ownership of several agents, no agent's binding makes an account the default one.
    let owner = if is_explicit && agents.len() != 1 { None } else { default_agent.as_ref() };
    // From 2026.8, `default: true` among several agents stands for a binding of each configured channel to that agent.
    let binds_every_channel = traits.needs_named_default_agent && !is_explicit && agents.len() > 1;
    let mut routing = Routing {
        default_telegram_account: super::channels::default_for_telegram(root, owner, traits)?,
        binds_every_telegram_account: binds_every_channel && root.get("channels.telegram")?.is_set(),
        diversions: diversions(root)?,
        agents,
        default_agent,
        global_scope: session.get("scope")?.parsed(is_global)?.unwrap_or(false),
        dm_scope: session.get("dmScope")?.word()?,
        group_scope: session.get("groupScope")?.word()?,
        identity_links: identity_links(&session.get("identityLinks")?)?,
        ..Routing::default()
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
    routing.index = Index::of(&routing.bindings, &routing.identity_links);
    Ok(routing)
}

fn adapter(channel: &ChannelAccounts) -> Adapter {
    Adapter {
        accounts: channel.accounts.keys().chain([&channel.unnamed_account]).cloned().collect(),
        has_session_per_dm_room: channel.accounts.values().chain([&channel.base]).any(|it| it.has_session_per_dm_room),
    }
}

fn digest(root: &ConfigValue, routing: &Routing) -> Result<String> {
    let session = root.get("session")?.raw();
    let scopes = ["scope", "dmScope", "groupScope", "identityLinks"].map(|name| &session[name]);
    let mut settings = serde_json::json!([scopes, root.get("bindings")?.raw(), routing.agents, routing.default_agent]);
    // The gateway may reorder keys when it saves the file.
    settings.sort_all_objects();
    Ok(hex::encode(&Sha256::digest(settings.to_string())[..8]))
}

/// ACP bindings and broadcast groups. They are the adapter's work, so they count only where it runs.
fn diversions(root: &ConfigValue) -> Result<Vec<Diversion>> {
    let mut found = Vec::new();
    for node in root.get("bindings")?.items()?.iter().filter(|node| node.raw()["type"] == "acp") {
        if let (Some(channel), Some(conversation)) =
            (node.get("match.channel")?.id()?, node.get("match.peer.id")?.id()?)
        {
            let account = node.get("match.accountId")?.id()?.unwrap_or_default();
            found.push(Diversion {
                channel: ids::canonical_channel(&channel),
                account: (account != "*").then(|| ids::account_id(&account)),
                conversation,
                by: DivertedBy::AcpBinding(node.place()),
            });
        }
    }
    for (key, node) in root.get("broadcast")?.entries()? {
        let agents = if node.raw().is_object() { &node.raw()["agents"] } else { node.raw() };
        if agents.as_array().is_some_and(|agents| !agents.is_empty()) {
            let (channel, conversation) = key.split_once(':').unwrap_or((WHATSAPP, key));
            found.push(Diversion {
                channel: ids::canonical_channel(channel),
                account: None,
                conversation: conversation.to_owned(),
                by: DivertedBy::Broadcast(node.place()),
            });
        }
    }
    let blocks = root.get("channels")?.raw();
    found.retain(|it| channels::named(&it.channel).starts_without_config || !blocks[&it.channel].is_null());
    Ok(found)
}

fn is_global(scope: &str) -> Result<bool, String> {
    match fold(scope).as_str() {
        "global" => Ok(true),
        "per-sender" => Ok(false),
        _ => Err("must be one of per-sender, global".into()),
    }
}

struct Roster {
    agents: Vec<AgentId>,
    default_agent: Option<AgentId>,
}

/// Each agent's id and entry, from either form of the roster in the `agents` block.
pub fn listed_agents<'a>(block: &ConfigValue<'a>) -> Result<Vec<(AgentId, ConfigValue<'a>)>> {
    let mut listed: Vec<_> =
        block.get("entries")?.entries()?.into_iter().map(|(id, node)| (ids::agent_id(id), node)).collect();
    if listed.is_empty() {
        for node in block.get("list")?.items()? {
            let id = node.get("id")?;
            listed.push((ids::agent_id(&id.id()?.ok_or_else(|| id.error("is missing"))?), node));
        }
    }
    Ok(listed)
}

fn roster(block: &ConfigValue, traits: &Traits) -> Result<Roster> {
    let (entries, listed) = (block.get("entries")?, listed_agents(block)?);
    let marked = listed.iter().find(|(_, node)| node.raw()["default"] == true);
    let default_agent = if block.get("ownership")?.id()?.as_deref() == Some("explicit") {
        match (block.get("defaults.systemAgent.agentId")?.id()?, &listed[..]) {
            (Some(named), _) => Some(ids::agent_id(&named)),
            (None, [(only, _)]) => Some(only.clone()),
            (None, _) => None,
        }
    } else if marked.is_none() && listed.len() > 1 && entries.is_set() && traits.needs_named_default_agent {
        return Err(entries.error(
            "has several agents and no default; mark one with default: true, or set agents.ownership to \"explicit\"",
        ));
    } else {
        Some(marked.or(listed.first()).map_or_else(AgentId::main, |(id, _)| id.clone()))
    };
    Ok(Roster { agents: listed.into_iter().map(|(id, _)| id).collect(), default_agent })
}

/// `None` for a binding that can route nothing.
fn binding(node: &ConfigValue) -> Result<Option<Binding>> {
    if node.get("type")?.id()?.as_deref() == Some("acp") {
        return Ok(None);
    }
    let (wanted, session) = (node.get("match")?, node.get("session")?);
    let mut peer = match wanted.get("peer")?.if_set() {
        None => None,
        Some(peer) => match (peer.get("kind")?.parsed(PeerKind::parse)?, peer.get("id")?.id()?) {
            (Some(kind), Some(id)) => Some(Peer { kind, id }),
            _ => return Ok(None),
        },
    };
    let (channel, account) = (wanted.get("channel")?, wanted.get("accountId")?.id()?.unwrap_or_default());
    let channel = fold(&channel.text()?.ok_or_else(|| channel.error("is missing"))?);
    if let Some(peer) = peer.as_mut().filter(|_| channels::named(&channel).naming == Naming::Workspaces) {
        peer.id = workspaces::routed_id(peer);
    }
    Ok(Some(Binding {
        agent: ids::agent_id(&node.get("agentId")?.text()?.ok_or_else(|| node.error("needs an agentId"))?),
        channel,
        account: (account != "*").then(|| ids::account_id(&account)),
        peer,
        guild_id: wanted.get("guildId")?.id()?,
        team_id: wanted.get("teamId")?.id()?,
        roles: wanted.get("roles")?.ids()?,
        dm_scope: session.get("dmScope")?.word()?,
        group_scope: session.get("groupScope")?.word()?,
    }))
}

fn identity_links(block: &ConfigValue) -> Result<Vec<IdentityLink>> {
    let mut links = block.entries()?;
    // The first link that lists a peer wins, and JavaScript walks integer-like keys before the others.
    links.sort_by_key(|(name, _)| {
        name.parse::<u32>().ok().filter(|index| index.to_string() == *name).unwrap_or(u32::MAX)
    });
    links.retain(|(name, _)| ids::non_blank(name).is_some());
    links.into_iter().map(|(name, node)| Ok(IdentityLink { name: fold(name), ids: node.ids()? })).collect()
}
