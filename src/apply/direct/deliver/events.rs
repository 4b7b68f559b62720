//! The transcript events in which messages and notices are stored.

use serde::Serialize;

use crate::apply::Parcel;
use crate::base::Result;
use crate::policy::Millis;
use crate::policy::arrival::notices::{self, Notice};
use crate::policy::message::Chat;
use crate::policy::time::iso;
use crate::store::{Cursor, EventHead, Writer, new_event_id};

pub enum Event<'a> {
    Notices(Vec<Notice>, Millis),
    Message(&'a Parcel, &'a str),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a, Body> {
    r#type: &'a str,
    id: &'a str,
    parent_id: Option<&'a str>,
    timestamp: String,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", untagged, rename_all_fields = "camelCase")]
enum Body<'a> {
    Message { message: UserMessage<'a> },
    Notices { custom_type: &'a str, content: String, display: bool },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct UserMessage<'a> {
    role: &'a str,
    content: &'a str,
    timestamp: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<&'a str>,
    #[serde(rename = "__openclaw")]
    sender: Sender<'a>,
}

/// Kept apart from the text, which therefore cannot pose as another sender's.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sender<'a> {
    sender_is_owner: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender_name: Option<&'a str>,
}

pub fn append(writer: &Writer, cursor: &mut Cursor, event: &Event) -> Result<()> {
    let (id, parent) = (new_event_id(), cursor.leaf.take());
    // A message with no id is new each time it arrives, so it gets no key that a later one could collide with.
    let idempotency_key = match event {
        Event::Message(parcel, _) if parcel.message.id.is_some() => Some(parcel.idempotency_key()),
        _ => None,
    };
    let (kind, at, body) = match event {
        Event::Message(parcel, text) => {
            let chat = parcel.message.chat();
            let sender = Sender {
                sender_is_owner: false,
                sender_id: chat.and_then(Chat::writer),
                sender_name: chat.and_then(|chat| chat.sender_name.as_deref()),
            };
            let message = UserMessage {
                role: "user",
                content: text,
                timestamp: parcel.at,
                idempotency_key: idempotency_key.as_deref(),
                sender,
            };
            ("message", parcel.at, Body::Message { message })
        }
        Event::Notices(queued, at) => {
            let content = notices::show(queued);
            ("custom_message", *at, Body::Notices { custom_type: "sessionwarden.notices", content, display: true })
        }
    };
    let json =
        serde_json::to_string(&Line { r#type: kind, id: &id, parent_id: parent.as_deref(), timestamp: iso(at), body })?;
    let head = EventHead {
        id: Some(id.into()),
        kind: Some(kind.into()),
        parent_id: parent.map(Into::into),
        idempotency_key: idempotency_key.map(Into::into),
        at: Some(at),
    };
    writer.append(cursor, &head, &json, at)
}
