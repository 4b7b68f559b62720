//! `/warden` and `/resume`: what was typed, who may ask for it, and where the answer may be shown.

use super::Settings;
use super::admission::{SenderList, SenderRights, comparable};
use super::audit::DmReach;
use super::message::{Chat, Peer, PeerKind};
use super::person::{Author, Person};
use super::routing::GroupScope;
use crate::model::ids::{fold, non_blank};
use crate::model::{SessionKey, key};

/// The commands that the plugin registers.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Name {
    Warden,
    Resume,
}

/// A key of `None` stands for the chat's own session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wish<'a> {
    Status,
    Reset(Option<&'a str>),
    Restore(Option<&'a str>),
    /// A key, or a budget's name.
    Lift(Option<&'a str>),
    /// A page of the earlier conversations, from 1.
    List(usize),
    /// By its number in that list.
    Resume(usize),
    Help,
}

impl<'a> Wish<'a> {
    /// A phone may have capitalised the verb, and a pasted key may bring its backticks along.
    pub fn parse(name: Name, args: &'a str) -> Self {
        let args = args.trim();
        let (verb, rest) = args.split_once(char::is_whitespace).unwrap_or((args, ""));
        let rest = non_blank(rest.trim().trim_matches('`'));
        let number = |text: &str| text.trim_start_matches('#').trim_end_matches('.').parse().ok();
        match (name, fold(verb).as_str(), rest) {
            (Name::Warden, "" | "status" | "health", None) => Self::Status,
            (Name::Warden, "reset", key) => Self::Reset(key),
            (Name::Warden, "restore", key) => Self::Restore(key),
            (Name::Warden, "lift", target) => Self::Lift(target),
            (Name::Resume, "", None) => Self::List(1),
            (Name::Resume, "page", Some(page)) => number(page).filter(|page| *page > 0).map_or(Self::Help, Self::List),
            (Name::Resume, chosen, None) => number(chosen).map_or(Self::Help, Self::Resume),
            _ => Self::Help,
        }
    }
}

/// Who gave a command, and where.
pub struct Asker<'a> {
    pub person: Person<'a>,
    pub account: String,
    /// The chat, as its channel names it.
    pub from: &'a str,
    /// The chat's session.
    pub key: &'a SessionKey,
    pub is_owner: bool,
    /// The gateway lets them give any command.
    pub is_authorised: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    NotAllowed,
    OnlyOwner,
    SharedSession,
    /// The answer would show something of other chats to those who read this one.
    OnlyInPrivate,
}

impl Asker<'_> {
    /// Nobody else reads the chat. One that we cannot place counts as a room.
    pub fn is_in_private(&self) -> bool {
        let Person { channel, id, .. } = &self.person;
        let is_room = key::is_room(self.key) || self.from.split(':').any(|part| matches!(part, "group" | "channel"));
        !is_room && (comparable(channel, self.from) == comparable(channel, id) || self.person.is_named_by(self.key))
    }

    /// An answer may name any session, and quote errors, which can hold paths and keys.
    pub fn may_see_all(&self) -> bool {
        self.is_owner && self.is_in_private()
    }

    /// All who read the chat have a part in its session. Not so in a room that `groupScope` sends to the main session.
    pub fn may_see_own_session(&self) -> bool {
        self.is_in_private() || key::is_room(self.key)
    }

    /// Once it has owners, the gateway authorises nobody else for a command that arrives as plain text. Yet it lets
    /// them start a new conversation, so they may go back to an old one. `commands.allowFrom` has the last word.
    fn may_command(&self, settings: &Settings, paired: &SenderList) -> bool {
        let Person { channel, id, .. } = &self.person;
        let lists = &settings.commands.allow_from;
        if self.is_authorised || lists.contains_key(channel) || lists.contains_key("*") {
            return self.is_authorised;
        }
        let peer = Some(Peer { kind: PeerKind::Direct, id: id.clone() });
        let dm = Chat { channel: channel.clone(), account: self.account.clone(), peer, ..Chat::default() };
        self.is_owner || settings.admit(&dm, paired) == Ok(SenderRights::Listed)
    }

    /// `paired` holds the approved senders of their account. `is_own_session` reads transcripts, so it is asked last.
    pub fn refusal(
        &self,
        (name, wish): (Name, Wish),
        settings: &Settings,
        paired: &SenderList,
        is_own_session: impl FnOnce() -> bool,
    ) -> Option<Refusal> {
        let names_a_key = matches!(wish, Wish::Reset(Some(_)) | Wish::Restore(Some(_)) | Wish::Lift(Some(_)));
        let shows_conversations = matches!(wish, Wish::List(_) | Wish::Resume(_));
        if !self.may_command(settings, paired) {
            Some(Refusal::NotAllowed)
        } else if self.is_owner {
            let would_leak =
                (names_a_key && !self.is_in_private()) || (shows_conversations && !self.may_see_own_session());
            would_leak.then_some(Refusal::OnlyInPrivate)
        } else if name == Name::Warden {
            Some(Refusal::OnlyOwner)
        } else {
            (!self.is_in_private() || !is_own_session()).then_some(Refusal::SharedSession)
        }
    }

    /// Whether the config lets anyone else's messages into the chat's session.
    pub fn is_open_to_others(&self, settings: &Settings, reach: &DmReach) -> bool {
        if self.person.is_named_by(self.key) {
            return false;
        }
        // A thread of the main session is open to the same people.
        let is_reached = |key: &SessionKey| {
            self.key.strip_prefix(key.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with(':'))
        };
        let routing = &settings.routing;
        let mut scopes = routing.bindings.iter().map(|binding| binding.group_scope).chain([routing.group_scope]);
        let admitted: Vec<_> =
            reach.admitted.iter().filter(|(key, _)| is_reached(key)).flat_map(|(_, who)| who).collect();
        // Where the config does not show how they came in, it does not show who else can.
        admitted.is_empty()
            || admitted.iter().any(|who| !self.person.is(&Author::known(&who.channel, &who.peer)))
            || reach.open.iter().any(|(_, key)| is_reached(key))
            || scopes.any(|scope| scope == Some(GroupScope::Main))
    }
}
