//! Keeps two people out of one DM session, unless the operator chose to have them share it.

use super::Settings;
use super::admission::{self, comparable};
use super::channels::{self, Comparison};
use super::message::Chat;
use super::routing::DmRouting;
use crate::model::ids::fold;

/// Someone who has written to a session.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Correspondent {
    pub channel: String,
    pub account: String,
    pub peer: String,
}

impl Correspondent {
    pub fn of(chat: &Chat) -> Option<Self> {
        let peer = chat.peer.as_ref()?.id.clone();
        Some(Self { channel: chat.channel.clone(), account: chat.account.clone(), peer })
    }

    fn is_same_person(&self, other: &Self, settings: &Settings) -> bool {
        let name = |who: &Self| settings.routing.linked_name(&who.channel, &who.peer);
        let same_id = self.channel == other.channel
            && comparable(&self.channel, &self.peer) == comparable(&other.channel, &other.peer);
        same_id || name(self).is_some_and(|ours| name(other) == Some(ours))
    }
}

/// Whether [`check`] needs to know who has written to the session before.
pub fn depends_on_correspondents(chat: &Chat, dm: DmRouting) -> bool {
    dm == DmRouting::SharedByDefault
        || (dm == DmRouting::Isolated && channels::named(&chat.channel).ids.comparison == Comparison::Exact)
}

/// The error is the reason for setting the message aside, with its fix.
pub fn check(settings: &Settings, chat: &Chat, dm: DmRouting, known: &[Correspondent]) -> Result<(), String> {
    const ISOLATE: &str = "set session.dmScope to \"per-channel-peer\" to keep them apart, link the ids in \
        session.identityLinks if they are one person, or set session.dmScope to \"main\" to share on purpose";
    let Some(sender) = Correspondent::of(chat) else { return Ok(()) };
    let is_linked = settings.routing.linked_name(&sender.channel, &sender.peer).is_some();
    let mut strangers =
        known.iter().filter(|other| other.channel == sender.channel && !other.is_same_person(&sender, settings));
    match dm {
        DmRouting::SharedByDefault if !is_linked && admission::access(&settings.access_rules, chat).is_some_and(|access| access.is_open_to_everyone()) => {
            Err(format!("the channel is open to everyone and session.dmScope is not set, so strangers would share the main session; {ISOLATE}"))
        }
        DmRouting::SharedByDefault if strangers.clone().any(|other| other.account == sender.account) => {
            Err(format!("session.dmScope is not set, so this sender would share the main session with another person; {ISOLATE}"))
        }
        DmRouting::Isolated if !is_linked && settings.routing.is_linked_name(&fold(&sender.peer)) => {
            Err("the sender's id is also a name in session.identityLinks, so it would share that person's session; \
                 rename the link, or list this sender in it".to_owned())
        }
        DmRouting::Isolated if strangers.any(|other| fold(&other.peer) == fold(&sender.peer)) => {
            Err("another Matrix id differs from the sender's only by case, and session keys are lower case; \
                 give the message a sessionKey of its own, or link both ids in session.identityLinks if they are one person".to_owned())
        }
        _ => Ok(()),
    }
}
