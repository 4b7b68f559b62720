//! `--fix-dm-scope`: which per-person DM sessions nothing can reach since `dmScope` went back to `main`.

use super::Session;
use super::channels::{self, Naming, OwnDmScope};
use super::message::PeerKind;
use super::routing::{Binding, DmScope, Routing, keys_are_known};
use crate::model::AgentId;
use crate::model::ids::{DEFAULT_ACCOUNT, fold};
use crate::model::key::{self, DirectKey};

/// By the routing alone, which [`super::routing::is_in_use`] outranks.
pub fn is_stranded(routing: &Routing, agent: &AgentId, session: &Session) -> bool {
    let key = &session.key;
    let own = key::split(key).is_some_and(|(owner, _)| agent == owner);
    let plain_dm = key::rest(key).split(':').take(3).any(|segment| segment == "direct")
        && key::automation(key).is_none()
        && !key::is_room(key)
        && !key::has_thread(key)
        && !key::is_telegram_topic(key, &["direct"]);
    routing.dm_scope.is_none_or(|scope| scope == DmScope::Main)
        && own
        && plain_dm
        && keys_are_known(session)
        && key::direct(key).is_some_and(|dm| !can_be_routed_to(routing, agent, &dm))
}

fn can_be_routed_to(routing: &Routing, agent: &AgentId, dm: &DirectKey) -> bool {
    // Which account is the default one can depend on the gateway's environment, so a named one is always spared.
    let may_be_isolated = |id| id != DEFAULT_ACCOUNT || id != routing.default_telegram_account;
    let channel = channels::named(dm.channel.unwrap_or_default());
    let has_own_scope = match channel.dm_scope {
        OwnDmScope::Nowhere => false,
        OwnDmScope::PerAccountFor(start) => dm.account.is_some() && dm.peer.starts_with(start),
        OwnDmScope::NeverMain => dm.account.is_none(),
    };
    has_own_scope
        || (channel.isolates_unbound_accounts && dm.account.is_some_and(may_be_isolated))
        || routing.bindings.iter().any(|binding| binding.agent == *agent && produces(routing, binding, dm))
}

fn produces(routing: &Routing, binding: &Binding, dm: &DirectKey) -> bool {
    let scope = match (dm.channel, dm.account) {
        (None, _) => DmScope::PerPeer,
        (Some(_), None) => DmScope::PerChannelPeer,
        (Some(_), Some(_)) => DmScope::PerAccountChannelPeer,
    };
    binding.dm_scope == Some(scope)
        && dm.channel.is_none_or(|channel| channel == binding.channel)
        && dm.account.zip(binding.account.as_deref()).is_none_or(|(ours, bound)| ours == bound)
        && binding.peer.as_ref().is_none_or(|peer| {
            let linked = routing.linked_name(&binding.channel, &peer.id);
            match peer.kind {
                PeerKind::Direct => peer.id == "*" || fold(&peer.id) == dm.peer || linked == Some(dm.peer),
                // The key does not say which room the DM lies in.
                _ => channels::named(&binding.channel).naming == Naming::DmsInRooms,
            }
        })
}
