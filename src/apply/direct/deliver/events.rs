//! The transcript events in which messages and notices are stored.

use serde::Serialize;

use crate::base::Result;
use crate::model::Timestamp;
use crate::model::time::iso;
use crate::policy::arrival::{Addition, notices};
use crate::policy::message::Chat;
use crate::store::{Cursor, EventHead, Writer, new_event_id};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct EventLine<'a, Body> {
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
    timestamp: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<&'a str>,
    #[serde(rename = "__openclaw")]
    sender: SenderFields<'a>,
}

/// Kept apart from the text, which therefore cannot pose as another sender's.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SenderFields<'a> {
    sender_is_owner: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender_username: Option<&'a str>,
}

pub fn append(writer: &Writer, cursor: &mut Cursor, addition: &Addition) -> Result<()> {
    let (id, parent) = (new_event_id(), cursor.leaf.take());
    let mut idempotency_key = None;
    let (kind, at, body) = match addition {
        Addition::Message(arrival) => {
            idempotency_key = arrival.idempotency_key.as_deref();
            let chat = arrival.message.chat();
            let sender = SenderFields {
                sender_is_owner: false,
                sender_id: chat.and_then(Chat::writer),
                sender_name: chat.and_then(|chat| chat.sender_name.as_deref()),
                sender_username: chat.and_then(|chat| chat.sender_username.as_deref()),
            };
            let message = UserMessage {
                role: "user",
                content: arrival.text(),
                timestamp: arrival.written_at,
                idempotency_key,
                sender,
            };
            ("message", arrival.written_at, Body::Message { message })
        }
        Addition::Notices { notices: queued, at } => {
            let content = notices::show(queued);
            ("custom_message", *at, Body::Notices { custom_type: "sessionwarden.notices", content, display: true })
        }
    };
    let json = serde_json::to_string(&EventLine {
        r#type: kind,
        id: &id,
        parent_id: parent.as_deref(),
        timestamp: iso(at),
        body,
    })?;
    let head = EventHead {
        id: Some(id.into()),
        kind: Some(kind.into()),
        parent_id: parent.map(Into::into),
        idempotency_key: idempotency_key.map(Into::into),
        at: Some(at),
    };
    writer.append(cursor, &head, &json, at)
}
