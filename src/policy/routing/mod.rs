//! Which agent and session a message belongs to.

mod diversion;
mod evidence;
mod index;

use std::collections::{BTreeSet, HashMap};

pub use diversion::{Diversion, DivertedBy, refuse_diverted};
pub use evidence::{is_in_use, keys_are_known};
pub use index::Index;

use super::channels::{self, OwnDmScope, workspaces};
use super::message::{Chat, Message, Peer, PeerKind, Source};
use crate::model::ids::{self, DEFAULT_ACCOUNT, fold};
use crate::model::key;
use crate::model::{AgentId, SessionKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum DmScope {
    Main,
    PerPeer,
    PerChannelPeer,
    PerAccountChannelPeer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum GroupScope {
    PerGroup,
    Main,
}

/// In order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum MatchedBy {
    Request,
    /// A Telegram topic that names its own agent.
    Topic,
    #[strum(serialize = "binding.peer")]
    Peer,
    #[strum(serialize = "binding.peer.parent")]
    ParentPeer,
    #[strum(serialize = "binding.peer.wildcard")]
    AnyPeer,
    #[strum(serialize = "binding.guild+roles")]
    GuildAndRoles,
    #[strum(serialize = "binding.guild")]
    Guild,
    #[strum(serialize = "binding.team")]
    Team,
    #[strum(serialize = "binding.account")]
    Account,
    #[strum(serialize = "binding.channel")]
    Channel,
    Default,
}

#[derive(Clone, Debug, Default)]
pub struct Routing {
    /// The roster; empty if the config has none.
    pub agents: Vec<AgentId>,
    /// `None` where ownership is explicit and nobody is named.
    pub default_agent: Option<AgentId>,
    pub bindings: Vec<Binding>,
    pub global_scope: bool,
    /// `None` routes like `main`, but the operator has not chosen to share.
    pub dm_scope: Option<DmScope>,
    pub group_scope: Option<GroupScope>,
    pub identity_links: Vec<IdentityLink>,
    /// The one account on which Telegram needs no binding.
    pub default_telegram_account: String,
    /// The gateway adds a binding for all of Telegram's accounts to the config as it loads it.
    pub binds_every_telegram_account: bool,
    /// Those that the config makes.
    pub diversions: Vec<Diversion>,
    /// Of `bindings` and `identity_links`.
    pub index: Index,
    /// The channels in the config, by canonical name.
    pub adapters: HashMap<String, Adapter>,
    /// Of the settings that can send a chat's messages to another session. The journal stores it.
    pub digest: String,
}

#[derive(Clone, Debug)]
pub struct Adapter {
    pub accounts: BTreeSet<String>,
    /// On one of its accounts.
    pub has_session_per_dm_room: bool,
}

#[derive(Clone, Debug)]
pub struct IdentityLink {
    /// Folded.
    pub name: String,
    /// `<peer>` or `<channel>:<peer>`, trimmed but in the case given.
    pub ids: Vec<String>,
}

impl IdentityLink {
    pub fn lists(&self, channel: &str, peer: &str) -> bool {
        let peer = fold(peer);
        self.ids.iter().map(|id| id.to_lowercase()).any(|id| {
            id == peer || id.strip_prefix(channel).and_then(|tail| tail.strip_prefix(':')) == Some(peer.as_str())
        })
    }
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub agent: AgentId,
    pub channel: String,
    /// `None` is any account.
    pub account: Option<String>,
    pub peer: Option<Peer>,
    pub guild_id: Option<String>,
    pub team_id: Option<String>,
    pub roles: Vec<String>,
    pub dm_scope: Option<DmScope>,
    pub group_scope: Option<GroupScope>,
}

impl Binding {
    fn is_for_account_of(&self, chat: &Chat) -> bool {
        self.channel == chat.channel && self.account.as_ref().is_none_or(|account| *account == chat.account)
    }

    fn matches(&self, chat: &Chat) -> Option<MatchedBy> {
        let agrees = |wanted: &Option<String>, given: &Option<String>| wanted.is_none() || wanted == given;
        let applies = self.is_for_account_of(chat)
            && agrees(&self.guild_id, &chat.guild_id)
            && agrees(&self.team_id, &chat.team_id)
            && (self.roles.is_empty() || self.roles.iter().any(|role| chat.role_ids.contains(role)));
        if !applies {
            return None;
        }
        if let Some(wanted) = &self.peer {
            let same_kind = |peer: &Peer| (peer.kind == PeerKind::Direct) == (wanted.kind == PeerKind::Direct);
            let is = |peer: Option<&Peer>| peer.is_some_and(|peer| same_kind(peer) && peer.id == wanted.id);
            return match wanted.id.as_str() {
                "*" => chat.peer.as_ref().is_some_and(same_kind).then_some(MatchedBy::AnyPeer),
                _ if is(chat.peer.as_ref()) => Some(MatchedBy::Peer),
                _ => is(chat.parent()).then_some(MatchedBy::ParentPeer),
            };
        }
        Some(match (&self.guild_id, &self.team_id, &self.account) {
            (Some(_), ..) if !self.roles.is_empty() => MatchedBy::GuildAndRoles,
            (Some(_), ..) => MatchedBy::Guild,
            (_, Some(_), _) => MatchedBy::Team,
            (.., Some(_)) => MatchedBy::Account,
            _ => MatchedBy::Channel,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub agent: AgentId,
    pub key: SessionKey,
    pub matched_by: MatchedBy,
    /// How a DM's key was chosen; `None` for anything else.
    pub dm: Option<DmRouting>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DmRouting {
    /// It shares `main` only because no `dmScope` is set.
    SharedByDefault,
    SharedByChoice,
    Isolated,
}

/// Why a message or a key leads to no session. Its text has the fix.
#[derive(Clone, Debug, PartialEq)]
pub enum Unroutable {
    /// There are several agents, and nothing names one.
    AgentSelectionRequired,
    Other(String),
}

impl Unroutable {
    /// The gateway's own name for it, if it has one.
    pub fn code(&self) -> Option<&'static str> {
        (*self == Self::AgentSelectionRequired).then_some("agent-selection-required")
    }

    pub fn advice(&self) -> &str {
        match self {
            Self::AgentSelectionRequired => "name an agent, add a binding, or set agents.defaults.systemAgent.agentId",
            Self::Other(reason) => reason,
        }
    }
}

impl std::fmt::Display for Unroutable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.code() {
            Some(code) => write!(f, "{code}: {}", self.advice()),
            None => f.write_str(self.advice()),
        }
    }
}

impl From<String> for Unroutable {
    fn from(reason: String) -> Self {
        Self::Other(reason)
    }
}

impl From<Unroutable> for String {
    fn from(refusal: Unroutable) -> Self {
        refusal.to_string()
    }
}

impl Routing {
    /// By the bindings alone; `Settings::route` adds what the adapters do.
    pub fn route(&self, message: &Message, run_id: impl FnOnce() -> String) -> Result<Route, Unroutable> {
        let requested = message.agent_id.as_deref().map(ids::agent_id);
        let supplied = match (&message.session_key, &message.source) {
            (Some(key), _) => key.clone(),
            (None, Source::Chat(chat)) => return self.route_chat(chat, requested),
            (None, Source::Cron { job }) => format!("cron:{job}:run:{}", message.id.clone().unwrap_or_else(run_id)),
            (None, Source::Hook { hook }) => format!("hook:{hook}"),
            (None, Source::System { .. }) => String::new(),
        };
        let (agent, key) = self.resolve_key(&supplied, requested.as_ref())?;
        let named = message.session_key.is_some() || requested.is_some();
        Ok(Route { agent, key, matched_by: if named { MatchedBy::Request } else { MatchedBy::Default }, dm: None })
    }

    /// The agent and stored key for a key that a person or a producer typed.
    pub fn resolve_key(&self, supplied: &str, agent: Option<&AgentId>) -> Result<(AgentId, SessionKey), Unroutable> {
        let in_key = key::split(ids::trim(supplied)).map(|(agent, _)| agent.to_lowercase());
        let main = AgentId::main();
        let is_alias = key::main_of(&main) == *fold(supplied) && !self.agents.is_empty() && !self.lists(&main);
        let acting = match (agent, in_key) {
            (Some(agent), _) => agent.clone(),
            (None, Some(agent)) if !is_alias => ids::agent_id(&agent),
            (None, _) => self.require_default_agent()?.clone(),
        };
        let is_global = fold(supplied) == key::GLOBAL;
        let key = if is_global { SessionKey::new(key::GLOBAL) } else { self.stored_key(&acting, supplied) };
        match key::split(&key) {
            Some((owner, _)) if ids::agent_id(owner) == owner => Ok((AgentId::new(owner), key)),
            None if key == key::GLOBAL => Ok((acting, key)),
            _ => Err("the session key must be agent:<agent id>:<rest>, or the rest alone".to_owned().into()),
        }
    }

    /// The stored form of a key that a caller supplied while acting for `agent`.
    pub fn stored_key(&self, agent: &AgentId, supplied: &str) -> SessionKey {
        let key = key::canonical(agent, supplied);
        if self.global_scope && key == key::main_of(agent) { SessionKey::new(key::GLOBAL) } else { key }
    }

    pub fn lists(&self, agent: &AgentId) -> bool {
        self.agents.contains(agent)
    }

    pub fn require_default_agent(&self) -> Result<&AgentId, Unroutable> {
        self.default_agent.as_ref().ok_or(Unroutable::AgentSelectionRequired)
    }

    /// The name under which `identityLinks` knows a peer.
    pub fn linked_name(&self, channel: &str, peer: &str) -> Option<&str> {
        self.index.link_of(channel, peer).map(|position| self.identity_links[position].name.as_str())
    }

    /// Names that differ only by case are one.
    pub fn links_named(&self, name: &str) -> impl Iterator<Item = &IdentityLink> {
        self.index.links_named(name).iter().map(|&position| &self.identity_links[position])
    }

    pub fn is_linked_name(&self, name: &str) -> bool {
        !self.index.links_named(name).is_empty()
    }

    /// The first in the config, of those in the best tier.
    fn best_binding(&self, chat: &Chat) -> Option<(MatchedBy, &Binding)> {
        let matching = self.index.bindings_for(chat).filter_map(|at| Some((self.bindings[at].matches(chat)?, at)));
        matching.min().map(|(tier, position)| (tier, &self.bindings[position]))
    }

    pub fn binds_peers_by_workspace(&self, chat: &Chat) -> bool {
        self.index.bindings_by_workspace.iter().any(|&position| self.bindings[position].is_for_account_of(chat))
    }

    /// The adapter isolates such an account's DMs, whatever the scope, and drops its groups.
    pub fn is_unbound_account(&self, chat: &Chat) -> bool {
        channels::named(&chat.channel).isolates_unbound_accounts
            && chat.account != self.default_telegram_account
            && !self.binds_every_telegram_account
            && self.best_binding(chat).is_none()
    }

    fn dm_scope_for(&self, chat: &Chat, binding: Option<&Binding>) -> Option<DmScope> {
        let configured = binding.and_then(|binding| binding.dm_scope).or(self.dm_scope);
        match channels::named(&chat.channel).dm_scope {
            OwnDmScope::PerAccountFor(start) if chat.peer.as_ref().is_some_and(|peer| peer.id.starts_with(start)) => {
                Some(DmScope::PerAccountChannelPeer)
            }
            OwnDmScope::NeverMain => {
                self.dm_scope.filter(|scope| *scope != DmScope::Main).or(Some(DmScope::PerChannelPeer))
            }
            _ if self.is_unbound_account(chat) => Some(DmScope::PerAccountChannelPeer),
            _ => configured,
        }
    }

    /// The part of the key after the agent, for a room with a session of its own.
    fn room_in_key(&self, chat: &Chat, room: &Peer) -> String {
        let (name, channel) = (&chat.channel, channels::named(&chat.channel));
        if !channel.starts_without_config && !self.adapters.contains_key(name) {
            return format!("{name}:{}:{}", room.kind, room.id);
        }
        let kind = channel.room_kind.unwrap_or(room.kind);
        match channel.account_thread.filter(|_| kind == PeerKind::Group && chat.account != DEFAULT_ACCOUNT) {
            Some(thread) => format!("{name}:{kind}:{}:thread:{thread}{}", room.id, chat.account),
            None => format!("{name}:{kind}:{}", room.id),
        }
    }

    pub fn route_chat(&self, chat: &Chat, requested: Option<AgentId>) -> Result<Route, Unroutable> {
        let winner = self.best_binding(chat);
        let (agent, matched_by) = match (requested, winner) {
            (Some(agent), _) => (agent, MatchedBy::Request),
            (None, Some((tier, binding))) => (binding.agent.clone(), tier),
            (None, None) => (self.require_default_agent()?.clone(), MatchedBy::Default),
        };
        let binding = winner.map(|(_, binding)| binding);
        let (channel, account) = (&chat.channel, &chat.account);
        let dm_scope = self.dm_scope_for(chat, binding);
        let rooms_share =
            binding.and_then(|binding| binding.group_scope).or(self.group_scope) == Some(GroupScope::Main);
        let main = || "main".to_owned();
        let (mut rest, dm) = match &chat.peer {
            None => (main(), None),
            Some(Peer { kind: PeerKind::Direct, id }) => {
                let person = || self.linked_name(channel, id).map_or_else(|| fold(id), str::to_owned);
                let isolated = Some(DmRouting::Isolated);
                let shared = || match workspaces::split(id) {
                    Some((team, _)) => format!("main:account:{account}:team:{team}"),
                    None => main(),
                };
                match dm_scope {
                    None => (shared(), Some(DmRouting::SharedByDefault)),
                    Some(DmScope::Main) => (shared(), Some(DmRouting::SharedByChoice)),
                    Some(DmScope::PerPeer) => (format!("direct:{}", person()), isolated),
                    Some(DmScope::PerChannelPeer) => (format!("{channel}:direct:{}", person()), isolated),
                    Some(DmScope::PerAccountChannelPeer) => {
                        (format!("{channel}:{account}:direct:{}", person()), isolated)
                    }
                }
            }
            Some(_) if rooms_share => (main(), None),
            Some(room) => (self.room_in_key(chat, room), None),
        };
        if let Some(thread) = &chat.thread_id {
            rest = format!("{rest}:thread:{thread}");
        }
        let key = if rest == "main" && self.global_scope {
            SessionKey::new(key::GLOBAL)
        } else {
            key::normalise_case(&format!("agent:{agent}:{rest}"))
        };
        Ok(Route { agent, key, matched_by, dm })
    }
}
