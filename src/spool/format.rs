//! A message's JSON. Errors name the field and the fix, and never quote the message's text.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::MAX_ID_BYTES;
use crate::base::json5::{MAX_DEPTH, is_too_deep};
use crate::model::ids::{self, fold, non_blank};
use crate::model::json::text_of;
use crate::model::time::{self, Zone};
use crate::model::{Timestamp, Worded};
use crate::policy::message::{Chat, FailedTurn, Message, Peer, PeerKind, Source, SystemEvent};

const FIELDS: [&str; 20] = [
    "id",
    "kind",
    "event",
    "text",
    "timestamp",
    "agentId",
    "sessionKey",
    "channel",
    "accountId",
    "peer",
    "parentPeer",
    "threadId",
    "guildId",
    "teamId",
    "memberRoleIds",
    "sender",
    "to",
    "jobId",
    "hookId",
    "failedTurn",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[derive(serde::Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Kind {
    Message,
    Cron,
    Hook,
    System,
}

/// An object's fields. A name matches in any case, with or without `_` and `-`; `null` counts as absent.
struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<'de>, A::Error> {
                let mut fields = Vec::with_capacity(8);
                while let Some((Name(name), value)) = map.next_entry::<Name, &RawValue>()? {
                    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric());
                    let name = if is_plain { name } else { name.replace(['_', '-', ' '], "").into() };
                    fields.extend((value.get() != "null").then_some((name, value)));
                }
                Ok(Object(fields))
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

/// A string, or a whole number digit for digit. Blank counts as absent.
fn id_of(name: &str, raw: &RawValue) -> Result<Option<String>, String> {
    let digits = raw.get().strip_suffix(".0").unwrap_or(raw.get());
    let is_whole = digits.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    let text = match raw.get().as_bytes().first() {
        Some(b'"') => text_of(raw).unwrap_or_default(),
        _ if is_whole => digits.to_owned(),
        // A Slack thread such as 1700000000.000100 loses digits as a number.
        _ => return Err(format!("{name} must be a string or a whole number; put it in quotes")),
    };
    if text.len() > MAX_ID_BYTES || text.contains('\0') {
        return Err(format!("{name} must be at most {MAX_ID_BYTES} bytes, with no NUL"));
    }
    Ok(non_blank(&text).map(str::to_owned))
}

impl<'a> Object<'a> {
    fn parse(what: &str, json: &'a str) -> Result<Self, String> {
        if !json.trim_start().starts_with('{') {
            return Err(format!("{what} must be a JSON object, in braces"));
        }
        serde_json::from_str(json).map_err(|error| format!("not valid JSON: {error}"))
    }

    fn raw(&self, name: &str) -> Result<Option<&'a RawValue>, String> {
        let name = name.rsplit('.').next().unwrap_or(name);
        let mut found = self.0.iter().filter(|(field, _)| field.eq_ignore_ascii_case(name));
        match (found.next(), found.next()) {
            (_, Some(_)) => Err(format!("{name} is given twice; keep one")),
            (first, None) => Ok(first.map(|(_, value)| *value)),
        }
    }

    fn id(&self, name: &str) -> Result<Option<String>, String> {
        self.raw(name)?.map_or(Ok(None), |raw| id_of(name, raw))
    }

    fn required(&self, name: &str) -> Result<String, String> {
        self.id(name)?.ok_or_else(|| format!("{name} is missing or blank; give one"))
    }

    /// An id that becomes part of a session key.
    fn key_part(&self, name: &str) -> Result<Option<String>, String> {
        match self.id(name)? {
            Some(id) if ids::is_placeholder(&id) => Err(format!(
                "{name} has a blank part or a word such as \"undefined\", as when a variable is not set; give the whole id"
            )),
            id => Ok(id),
        }
    }

    fn required_key_part(&self, name: &str) -> Result<String, String> {
        self.key_part(name)?.ok_or_else(|| format!("{name} is missing or blank; give one"))
    }

    fn word<T: Worded>(&self, name: &str) -> Result<Option<T>, String> {
        self.id(name)?.map(|word| T::from_word(&word).map_err(|choices| format!("{name} {choices}"))).transpose()
    }

    fn peer(&self, name: &str) -> Result<Option<Peer>, String> {
        let Some(raw) = self.raw(name)? else { return Ok(None) };
        let peer = Object::parse(name, raw.get())?;
        let within = |problem| format!("{name}.{problem}");
        let kind = PeerKind::parse(&peer.required("kind").map_err(within)?)
            .map_err(|choices| format!("{name}.kind {choices}"))?;
        Ok(Some(Peer { kind, id: peer.required_key_part("id").map_err(within)? }))
    }

    fn unknown(&self) -> impl Iterator<Item = &(Cow<'a, str>, &'a RawValue)> {
        self.0.iter().filter(|(name, _)| !FIELDS.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// A blank agent, or one with no letter or digit, would be normalised to `main`.
    fn agent(&self) -> Result<Option<String>, String> {
        let agent = self.id("agentId")?;
        if self.raw("agentId")?.is_some() && agent.as_deref().and_then(ids::named_agent).is_none() {
            return Err("agentId is blank or names no agent; give an agent's id, or leave it out".into());
        }
        Ok(agent)
    }

    /// With no `sessionKey` a notice is for the main session, so there must be no sign that it was meant for another.
    fn require_notice_for_main(&self) -> Result<(), String> {
        let is_sign = |name: &str| {
            let name = name.to_ascii_lowercase();
            name.starts_with("ses")
                || ["key", "peer", "peerid", "parentpeer", "threadid", "to"].contains(&name.as_str())
        };
        match self.0.iter().find(|(name, _)| is_sign(name)) {
            None => Ok(()),
            Some((name, _)) if name.eq_ignore_ascii_case("sessionKey") => {
                Err("sessionKey is blank; give the session's key, or \"main\" for the main session".into())
            }
            Some((name, _)) => Err(format!(
                "only sessionKey says which session a system event is for, and {:?} does not; give one",
                shortened(name)
            )),
        }
    }

    fn timestamp(&self, zone: &Zone) -> Result<Option<Timestamp>, String> {
        let spelled = self.raw("timestamp")?.map(|raw| text_of(raw).unwrap_or_else(|| raw.get().to_owned()));
        let Some(text) = spelled.as_deref().and_then(non_blank) else { return Ok(None) };
        if let Some(at) = time::parse(text, zone) {
            return Ok(Some(at));
        }
        let year = text.trim_start_matches('+').split_once('-').and_then(|(year, _)| year.parse::<u32>().ok());
        let cause = match text.parse::<f64>() {
            Ok(number) if number >= 1e14 => "; this looks like microseconds or nanoseconds",
            Ok(number) if number <= 0.0 => "; this looks like a variable that was not set",
            Ok(number) if number < 1e8 => "; this number is too small for either",
            _ if year.is_some_and(|year| year > 9999) => "; this looks like milliseconds that were taken for seconds",
            _ => "",
        };
        Err(format!(
            "timestamp must be ISO 8601, such as 2026-12-31T08:00:00Z, or epoch seconds or milliseconds{cause}"
        ))
    }

    fn chat(&self, names_session: bool) -> Result<Chat, String> {
        let peer = self.peer("peer")?;
        if let Some((name, _)) = self.unknown().next().filter(|_| peer.is_none() && !names_session) {
            return Err(format!(
                "there is no peer, and {:?} is not a known field; write \"peer\":{{\"kind\":\"direct\",\"id\":\"42\"}}",
                shortened(name)
            ));
        }
        if peer.is_none() && !names_session && self.raw("sessionKey")?.is_some() {
            return Err("sessionKey is blank, and there is no peer; give one of them".into());
        }
        let channel = if names_session && self.raw("channel")?.is_none() && peer.is_none() {
            String::new()
        } else {
            fold(&self.required_key_part("channel")?)
        };
        // The channel is one segment of a session key, so it must not be able to pose as several.
        if channel.contains([':', '/']) {
            return Err("channel must be a plain name such as telegram, with no colon or slash".into());
        }
        let (sender_id, sender_name, sender_username) = match self.raw("sender")? {
            Some(raw) if raw.get().starts_with('{') => {
                let sender = Object::parse("sender", raw.get())?;
                (sender.id("sender.id")?, sender.id("sender.name")?, sender.id("sender.username")?)
            }
            _ => (self.id("sender")?, None, None),
        };
        let roles = self
            .raw("memberRoleIds")?
            .map(|raw| serde_json::from_str::<Vec<&RawValue>>(raw.get()).unwrap_or_else(|_| vec![raw]));
        Ok(Chat {
            channel,
            account: ids::account_id(&self.id("accountId")?.unwrap_or_default()),
            peer,
            parent_peer: self.peer("parentPeer")?,
            thread_id: self.key_part("threadId")?,
            reply_thread: None,
            dm_parent: None,
            guild_id: self.id("guildId")?,
            team_id: self.id("teamId")?,
            role_ids: roles
                .into_iter()
                .flatten()
                .filter_map(|raw| id_of("memberRoleIds", raw).transpose())
                .collect::<Result<_, _>>()?,
            sender_id,
            sender_name,
            sender_username,
            to: self.id("to")?,
        })
    }

    /// Of a hook or cron message. A `channel` alone is no address.
    fn reply_to(&self) -> Result<Option<Box<Chat>>, String> {
        if self.id("to")?.is_none() && self.raw("peer")?.is_none() {
            return Ok(None);
        } else if self.id("channel")?.is_none() {
            return Err("there is a reply address but no channel; give one, or leave out to and peer".into());
        }
        self.chat(true).map(|chat| Some(Box::new(chat)))
    }

    fn failed_turn(&self) -> Result<Option<FailedTurn>, String> {
        let Some(raw) = self.raw("failedTurn")? else { return Ok(None) };
        let is_marker = |text: &str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        match serde_json::from_str::<FailedTurn>(raw.get()) {
            Ok(turn) if is_marker(&turn.marker) => Ok(Some(turn)),
            _ => Err("failedTurn is not as sessionwarden wrote it; leave it out".into()),
        }
    }
}

fn shortened(name: &str) -> String {
    name.chars().take(40).collect()
}

/// `zone` is for a timestamp with no offset. The text may be empty here: routing does not need one.
pub fn parse_message(json: &str, zone: &Zone) -> Result<Message, String> {
    message_of(&Object::parse("a message", json)?, zone)
}

/// A faulty message without the fields that do not say where it is bound. `None` if the fault is in the others.
pub fn parse_address(json: &str) -> Option<Message> {
    const NO_PART_OF_ADDRESS: [&str; 5] = ["id", "event", "text", "timestamp", "failedTurn"];
    let mut object = Object::parse("a message", json.trim_start_matches('\u{feff}')).ok()?;
    object.0.retain(|(name, _)| !NO_PART_OF_ADDRESS.iter().any(|field| field.eq_ignore_ascii_case(name)));
    // With no text, routing would take a message that has no peer for the main session's.
    Some(Message { text: "unread".into(), ..message_of(&object, &Zone::utc()).ok()? })
}

fn message_of(object: &Object, zone: &Zone) -> Result<Message, String> {
    if object.unknown().any(|(_, value)| is_too_deep(value.get())) {
        return Err(format!("nested more than {MAX_DEPTH} deep; leave out the nested field"));
    }
    let session_key = object.key_part("sessionKey")?;
    let source = match object.word("kind")?.unwrap_or(Kind::Message) {
        Kind::Message => Source::Chat(Box::new(object.chat(session_key.is_some())?)),
        Kind::Cron => Source::Cron { job: object.required("jobId")? },
        Kind::Hook if session_key.is_some() => Source::Hook { hook: object.required("hookId")? },
        Kind::Hook => Source::Hook { hook: object.required_key_part("hookId")? },
        Kind::System => Source::System { event: object.word("event")?.unwrap_or(SystemEvent::Heartbeat) },
    };
    if session_key.is_none() && matches!(source, Source::System { .. }) {
        object.require_notice_for_main()?;
    }
    let text = match object.raw("text")? {
        None => String::new(),
        Some(raw) if raw.get().parse::<f64>().is_ok() => raw.get().to_owned(),
        Some(raw) => text_of(raw).filter(|_| raw.get().starts_with('"')).ok_or("text must be a string")?,
    };
    let is_automation = matches!(source, Source::Cron { .. } | Source::Hook { .. });
    Ok(Message {
        id: object.id("id")?,
        reply_to: if is_automation { object.reply_to()? } else { None },
        failed_turn: object.failed_turn()?,
        source,
        agent_id: object.agent()?,
        session_key,
        text,
        timestamp: object.timestamp(zone)?,
    })
}
