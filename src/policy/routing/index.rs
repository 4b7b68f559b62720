//! Finds the bindings and the identity link of a peer, without going through all of them for each message.

use std::collections::HashMap;

use super::{Binding, IdentityLink};
use crate::model::ids::fold;
use crate::policy::message::Chat;

/// It holds positions in the config's lists.
#[derive(Clone, Debug, Default)]
pub struct Index {
    bindings_by_peer: HashMap<String, Vec<usize>>,
    bindings_of_any_peer: Vec<usize>,
    /// Those whose peer includes a workspace.
    pub(super) bindings_by_workspace: Vec<usize>,
    /// The first link that lists each id, which is in lower case.
    link_by_id: HashMap<String, usize>,
    links_by_name: HashMap<String, Vec<usize>>,
}

impl Index {
    pub fn of(bindings: &[Binding], links: &[IdentityLink]) -> Self {
        let mut index = Self::default();
        for (position, binding) in bindings.iter().enumerate() {
            if binding.peer.as_ref().is_some_and(|peer| super::workspaces::split(&peer.id).is_some()) {
                index.bindings_by_workspace.push(position);
            }
            match binding.peer.as_ref().filter(|peer| peer.id != "*") {
                Some(peer) => index.bindings_by_peer.entry(peer.id.clone()).or_default().push(position),
                None => index.bindings_of_any_peer.push(position),
            }
        }
        for (position, link) in links.iter().enumerate() {
            index.links_by_name.entry(link.name.clone()).or_default().push(position);
            for id in &link.ids {
                index.link_by_id.entry(id.to_lowercase()).or_insert(position);
            }
        }
        index
    }

    /// Every binding that can match is among these, in no order.
    pub(super) fn bindings_for(&self, chat: &Chat) -> impl Iterator<Item = usize> {
        let peers = [chat.peer.as_ref(), chat.parent()].into_iter().flatten();
        let of_peers = peers.filter_map(|peer| self.bindings_by_peer.get(&peer.id)).flatten();
        of_peers.chain(&self.bindings_of_any_peer).copied()
    }

    pub(super) fn link_of(&self, channel: &str, peer: &str) -> Option<usize> {
        let peer = fold(peer);
        [format!("{channel}:{peer}"), peer].iter().filter_map(|id| self.link_by_id.get(id)).min().copied()
    }

    pub(super) fn links_named(&self, name: &str) -> &[usize] {
        self.links_by_name.get(name).map_or(&[], Vec::as_slice)
    }
}
