//! The one decision on a message that has been routed and admitted, whoever carries it out.

use super::times::{self, Use};
use crate::model::key;
use crate::model::{SessionKey, Timestamp};
use crate::policy::commands::{self, Command, Model, ResetHook};
use crate::policy::delivery::Address;
use crate::policy::message::{Chat, Message, Source, SystemEvent};
use crate::policy::reset::{self, ResetScope};
use crate::policy::ties::Tie;
use crate::policy::{Capabilities, Session, Settings};

#[derive(Clone, Debug)]
pub struct Arrival<'a> {
    pub key: &'a SessionKey,
    pub message: &'a Message,
    /// No later than now.
    pub written_at: Timestamp,
    /// Set only if the sender may give it.
    pub command: Option<&'a Command>,
    /// Marks the message in a transcript. One with no id is new each time that it arrives, and has none.
    pub idempotency_key: Option<String>,
}

impl<'a> Arrival<'a> {
    /// What the model is to see. A bare `/new` leaves nothing.
    pub fn text(&self) -> &'a str {
        match self.command {
            Some(Command::Reset { prompt, .. }) => prompt,
            _ => &self.message.text,
        }
    }
}

/// The session that a message is for.
#[derive(Clone, Copy)]
pub struct Recipient<'a> {
    pub session: &'a Session,
    /// Its conversation has a header at most.
    pub is_empty: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision<'a> {
    Deliver(Delivery<'a>),
    /// Queue the text for the session's next message.
    Notice(SystemEvent),
    /// Send the session's replies there.
    Dock(Address),
    /// What it asks for is so already.
    Nothing,
    /// It stays in the spool, for this reason.
    Wait(String),
    /// It is set aside, for this reason.
    Refuse(String),
}

/// The changes that come with a message, in the order in which they are made.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery<'a> {
    pub revives: bool,
    pub renewal: Option<Renewal>,
    pub model: Option<&'a Model>,
    /// The time that the session goes by.
    pub at: Timestamp,
    pub counts_as: Use,
    /// The conversation has moved on since, so its replies keep their route.
    pub is_late: bool,
}

/// How a message comes to start a new conversation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Renewal {
    Asked(ResetHook),
    /// A running gateway does this by itself, as the turn starts.
    Stale(reset::Reason),
    /// It is stale, but nothing has been said since the last reset, so only its clocks start again.
    StillEmpty,
}

pub fn decide<'a>(
    arrival: &Arrival<'a>,
    recipient: Option<Recipient>,
    settings: &Settings,
    capabilities: Capabilities,
    now: Timestamp,
) -> Decision<'a> {
    let session = recipient.map(|recipient| recipient.session);
    if !capabilities.is_live() && session.is_some_and(|session| session.cold) {
        return Decision::Wait("its transcript is in the gateway's cold storage; start the gateway".into());
    }
    if let Source::System { event } = arrival.message.source {
        return Decision::Notice(event);
    }
    if let (Some(Command::Dock { channel }), Some(chat)) = (arrival.command, arrival.message.chat()) {
        return dock(chat, channel, session, settings, capabilities);
    }
    if !capabilities.is_live() && arrival.message.failed_turn.is_some() {
        return Decision::Wait("its session has it already, and only the gateway can answer it; start that".into());
    }
    // A gateway knows only when the turn starts.
    let at = if capabilities.is_live() { now } else { arrival.written_at };
    let delivery = delivery(arrival, recipient, settings, at, now);
    session.and_then(|session| objection(&delivery, session, capabilities)).unwrap_or(Decision::Deliver(delivery))
}

fn dock(
    chat: &Chat,
    channel: &str,
    session: Option<&Session>,
    settings: &Settings,
    capabilities: Capabilities,
) -> Decision<'static> {
    match commands::dock(&settings.routing, chat, channel) {
        Err(reason) => Decision::Refuse(reason),
        Ok(None) => Decision::Nothing,
        Ok(Some(_)) if session.is_none() => {
            Decision::Refuse("cannot dock: the session does not exist yet; send a message first".into())
        }
        Ok(Some(_)) if capabilities.is_live() && session.is_some_and(|session| session.facts.is_archived()) => {
            Decision::Refuse("cannot dock: the session is archived; send a message first".into())
        }
        Ok(Some(address)) => Decision::Dock(address),
    }
}

fn delivery<'a>(
    arrival: &Arrival<'a>,
    recipient: Option<Recipient>,
    settings: &Settings,
    at: Timestamp,
    now: Timestamp,
) -> Delivery<'a> {
    let chat = arrival.message.chat();
    let is_own = chat.is_some() || key::automation(arrival.key).is_some();
    let counts_as = if is_own { Use::Interaction } else { Use::Activity };
    let mut delivery = Delivery { revives: false, renewal: None, model: None, at, counts_as, is_late: false };
    // A reset is made before the first turn, and not again for a retry.
    if let (Some(Command::Reset { hook, model, .. }), None) = (arrival.command, &arrival.message.failed_turn) {
        delivery.renewal = Some(Renewal::Asked(*hook));
        delivery.model = model.as_ref();
    }
    let Some(Recipient { session, is_empty }) = recipient else { return delivery };
    delivery.revives = session.facts.is_archived();
    delivery.is_late = times::is_late(session, at, now);
    if delivery.renewal.is_none()
        && is_own
        && !session.is_running(now)
        && let Some(reason) =
            times::staleness(session, chat.map(ResetScope::of_chat).unwrap_or_default(), settings, at, now)
    {
        let follows_reset = !session.facts.other_windows.is_empty();
        delivery.renewal = Some(if is_empty && follows_reset { Renewal::StillEmpty } else { Renewal::Stale(reason) });
    }
    delivery
}

/// What in the session stands in the way of a delivery.
fn objection(delivery: &Delivery, session: &Session, capabilities: Capabilities) -> Option<Decision<'static>> {
    let asks_for_reset = matches!(delivery.renewal, Some(Renewal::Asked(_)));
    if asks_for_reset && session.facts.model_locked {
        return Some(Decision::Refuse("the session's model is locked, so it cannot be reset".into()));
    }
    if capabilities.is_live() {
        // The gateway's own channels do not revive such a session either.
        if delivery.revives && session.facts.has_tombstone && !asks_for_reset {
            let tie = Tie::Tombstone.describe();
            return Some(Decision::Refuse(format!("its session is archived, and {tie}; restore it, or name another")));
        }
        return None;
    }
    let wait = |change: &str, tie: Tie| {
        Decision::Wait(format!("only the gateway can {change} it, as {}; start the gateway", tie.describe()))
    };
    if delivery.revives
        && let Some(tie) = session.needs_gateway()
    {
        return Some(wait("revive", tie));
    }
    let resets = matches!(delivery.renewal, Some(Renewal::Asked(_) | Renewal::Stale(_)));
    if resets && let Some(tie) = session.reset_needs_gateway() {
        return Some(wait("reset", tie));
    }
    None
}
