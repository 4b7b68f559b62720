//! A file-backed gateway records the reply route in up to five overlapping places; its successors in one.

use serde::Serialize;
use serde_json::value::RawValue;

use super::fields::{id_of, word};
use crate::model::{Entry, ids};
use crate::policy::channels::WEBCHAT;

const OLD_FIELDS: [&str; 8] =
    ["route", "deliveryContext", "origin", "channel", "lastChannel", "lastTo", "lastAccountId", "lastThreadId"];

/// Sources of a turn that no reply can be sent to.
const INTERNAL_CHANNELS: [&str; 6] = [WEBCHAT, "heartbeat", "cron", "webhook", "voice", "sessions_send"];

/// What one of the places says. Serialised, it is a `context`.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct DeliveryPlace {
    #[serde(skip_serializing_if = "Option::is_none")]
    channel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    account_id: Option<String>,
    /// A string or a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    thread_id: Option<Box<RawValue>>,
}

fn channel(holder: &Entry, field: &str) -> Option<String> {
    word(holder, field).map(|name| ids::canonical_channel(&name))
}

fn thread(holder: &Entry, field: &str) -> Option<Box<RawValue>> {
    holder.raw(field).filter(|raw| id_of(raw.get()).is_some()).map(RawValue::to_owned)
}

impl DeliveryPlace {
    fn read(holder: &Entry, [channel_field, to, account, thread_field]: [&str; 4]) -> Self {
        Self {
            channel: channel(holder, channel_field),
            to: holder.raw(to).map(RawValue::get).and_then(id_of),
            account_id: holder.raw(account).map(RawValue::get).and_then(id_of).map(|account| ids::account_id(&account)),
            thread_id: thread(holder, thread_field),
        }
    }

    fn has_address(&self) -> bool {
        self.to.is_some() || self.account_id.is_some() || self.thread_id.is_some()
    }

    fn is_internal(&self) -> bool {
        self.channel.as_deref().is_some_and(|channel| INTERNAL_CHANNELS.contains(&channel))
    }

    fn is_reachable(&self) -> bool {
        self.channel.is_some() && self.to.is_some() && !self.is_internal()
    }

    /// Fills the gaps from a weaker source, unless that speaks of another channel or account:
    /// a mixture of the two would send replies to a stranger.
    fn or(self, weaker: Self) -> Self {
        let differ = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
        if differ(&self.channel, &weaker.channel) || differ(&self.account_id, &weaker.account_id) {
            return self;
        }
        Self {
            channel: self.channel.or(weaker.channel),
            to: self.to.or(weaker.to),
            account_id: self.account_id.or(weaker.account_id),
            thread_id: self.thread_id.or(weaker.thread_id),
        }
    }
}

fn part(holder: &Entry, field: &str) -> Entry {
    holder.get(field).unwrap_or_default()
}

fn set_if(holder: &mut Entry, field: &str, value: Option<impl Serialize>) {
    if let Some(value) = value {
        holder.set(field, value);
    }
}

/// The route that the old fields agree on, and the `route` whose details go with it.
fn settle(entry: &Entry, origin: &Entry) -> (DeliveryPlace, Entry) {
    let route = part(entry, "route");
    let routed = DeliveryPlace {
        to: part(&route, "target").raw("to").map(RawValue::get).and_then(id_of),
        thread_id: thread(&part(&route, "thread"), "id"),
        ..DeliveryPlace::read(&route, ["channel", "", "accountId", ""])
    };
    let context = DeliveryPlace::read(&part(entry, "deliveryContext"), ["channel", "to", "accountId", "threadId"]);
    let began = DeliveryPlace::read(origin, ["provider", "to", "accountId", "threadId"]);
    let named = DeliveryPlace { channel: channel(entry, "channel"), ..DeliveryPlace::default() };
    let mut last = DeliveryPlace::read(entry, ["lastChannel", "lastTo", "lastAccountId", "lastThreadId"]);
    if last.channel.is_none() && last.has_address() {
        last.channel = named.channel.clone().or(began.channel.clone());
        let agrees = last.channel.is_some() && last.channel == context.channel;
        if !(agrees || last.is_internal() || last.is_reachable()) {
            last = DeliveryPlace::default();
        }
    }
    // A heartbeat or the web page may have spoken last, but replies still belong in the chat.
    let internal = [&routed, &last, &named].into_iter().find(|place| place.is_internal()).cloned();
    match internal {
        Some(internal) if context.is_reachable() => {
            let details = internal.or(last);
            let thread_id = context.thread_id.clone().or(details.thread_id);
            let account_id = context.account_id.clone().or(details.account_id);
            (DeliveryPlace { thread_id, account_id, ..context }.or(began), Entry::default())
        }
        _ => (routed.or(last.or(context.or(named.or(began.clone())))).or(began), route),
    }
}

fn external(place: &DeliveryPlace, old_route: &Entry, mut origin: Entry) -> Entry {
    let mut route = Entry::default();
    set_if(&mut route, "channel", place.channel.as_ref());
    set_if(&mut route, "accountId", place.account_id.as_ref());
    let (mut target, mut thread) = (part(old_route, "target"), part(old_route, "thread"));
    if let Some(to) = &place.to {
        target.set("to", to);
        route.set("target", &target);
    }
    if let Some(id) = &place.thread_id {
        thread.set("id", id);
        route.set("thread", thread);
    }
    let mut implied = Entry::default();
    set_if(&mut implied, "provider", place.channel.as_ref());
    set_if(&mut implied, "to", place.to.as_ref());
    set_if(&mut implied, "accountId", place.account_id.as_ref());
    set_if(&mut implied, "threadId", place.thread_id.as_ref());
    set_if(&mut implied, "chatType", target.raw("chatType"));
    for (field, value) in implied.fields() {
        if origin.raw(field).is_none_or(|known| known.get() == "null") {
            origin.set(field, value);
        }
    }
    let mut delivery = of_kind("external");
    delivery.set("route", route);
    delivery.set("context", place);
    delivery.set("origin", origin);
    delivery
}

fn of_kind(kind: &str) -> Entry {
    let mut delivery = Entry::default();
    delivery.set("kind", kind);
    delivery
}

/// How much a `delivery` knows; `None` if the gateway would not accept it.
fn rank(delivery: &Entry) -> Option<u8> {
    match delivery.text("kind")?.as_str() {
        "none" => Some(0),
        "internal" => Some(1),
        "external" => {
            ["route", "context", "origin"].iter().all(|part| delivery.get::<Entry>(part).is_some()).then_some(2)
        }
        _ => None,
    }
}

/// Replaces the old fields with one `delivery`.
pub(super) fn gather(entry: &mut Entry) {
    let origin = part(entry, "origin");
    let chat_type = origin.text("chatType").filter(|kind| matches!(kind.as_str(), "direct" | "group" | "channel"));
    if entry.text("chatType").is_none() {
        set_if(entry, "chatType", chat_type);
    }
    let (place, route) = settle(entry, &origin);
    let (gathered_rank, gathered) = match &place {
        DeliveryPlace { channel: None, .. } if !place.has_address() => (0, of_kind("none")),
        _ if place.is_internal() => (1, of_kind("internal")),
        _ => (2, external(&place, &route, origin)),
    };
    if rank(&part(entry, "delivery")) < Some(gathered_rank) {
        entry.set("delivery", gathered);
    }
    OLD_FIELDS.iter().for_each(|field| drop(entry.remove(field)));
}

/// Replaces `delivery` with the old fields. Left beside them it would go stale, and win at the next import.
pub(super) fn scatter(entry: &mut Entry) {
    let delivery = part(entry, "delivery");
    entry.remove("delivery");
    if delivery.text("kind").as_deref() == Some("internal") {
        entry.set("lastChannel", INTERNAL_CHANNELS[0]);
    }
    for (new, old) in [("route", "route"), ("context", "deliveryContext"), ("origin", "origin")] {
        set_if(entry, old, delivery.raw(new));
    }
    let context = part(&delivery, "context");
    for (new, old) in [
        ("channel", "channel"),
        ("channel", "lastChannel"),
        ("to", "lastTo"),
        ("accountId", "lastAccountId"),
        ("threadId", "lastThreadId"),
    ] {
        set_if(entry, old, context.raw(new));
    }
}
