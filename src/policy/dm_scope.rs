//! `--fix-dm-scope`: which per-person DM sessions nothing can reach since `dmScope` went back to `main`.

use super::message::PeerKind;
use super::routing::{Binding, DmScope, Routing};
use crate::model::ids::{DEFAULT_ACCOUNT, fold};
use crate::model::key::{self, DirectKey};
use crate::model::{AgentId, SessionKey};

pub fn is_stranded(routing: &Routing, agent: &AgentId, key: &SessionKey) -> bool {
    let own = key::split(key).is_some_and(|(owner, _)| agent == owner);
    let plain_dm = key::rest(key).split(':').take(3).any(|segment| segment == "direct")
        && key::automation(key).is_none()
        && !key::is_room(key)
        && !key::has_thread(key)
        && !key::is_telegram_topic(key, &["direct"]);
    routing.dm_scope.is_none_or(|scope| scope == DmScope::Main)
        && own
        && plain_dm
        && key::direct(key).is_some_and(|dm| !can_be_routed_to(routing, agent, &dm))
}

fn can_be_routed_to(routing: &Routing, agent: &AgentId, dm: &DirectKey) -> bool {
    // Which account is the default one can depend on the gateway's environment, so a named one is always spared.
    let may_be_isolated = |id| id != DEFAULT_ACCOUNT || id != routing.default_telegram_account;
    let named_telegram_account = dm.channel == Some("telegram") && dm.account.is_some_and(may_be_isolated);
    named_telegram_account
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
            peer.kind == PeerKind::Direct && (peer.id == "*" || fold(&peer.id) == dm.peer || linked == Some(dm.peer))
        })
}
