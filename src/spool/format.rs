//! A message's JSON. Errors name the field and the fix, and never quote the message's text.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::MAX_ID_BYTES;
use crate::base::json5::{MAX_DEPTH, is_too_deep};
use crate::policy::entry::text_of;
use crate::policy::ids::{self, fold, non_blank};
use crate::policy::message::{Chat, Message, Peer, PeerKind, Source, SystemEvent};
use crate::policy::time::{self, Zone};
use crate::policy::{Worded, worded_enum};

const FIELDS: [&str; 18] = [
    "id",
    "kind",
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
];

worded_enum! {
    pub enum Kind {
        Message = "message",
        Cron = "cron",
        Hook = "hook",
        System = "system",
    }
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

    fn word<T: Worded>(&self, name: &str) -> Result<Option<T>, String> {
        self.id(name)?.map(|word| T::from_word(&word).map_err(|choices| format!("{name} {choices}"))).transpose()
    }

    fn peer(&self, name: &str) -> Result<Option<Peer>, String> {
        let Some(raw) = self.raw(name)? else { return Ok(None) };
        let peer = Object::parse(name, raw.get())?;
        let within = |problem| format!("{name}.{problem}");
        let kind = PeerKind::parse(&peer.required("kind").map_err(within)?)
            .map_err(|choices| format!("{name}.kind {choices}"))?;
        Ok(Some(Peer { kind, id: peer.required("id").map_err(within)? }))
    }

    fn unknown(&self) -> impl Iterator<Item = &(Cow<'a, str>, &'a RawValue)> {
        self.0.iter().filter(|(name, _)| !FIELDS.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    fn chat(&self) -> Result<Chat, String> {
        let names_session = self.raw("sessionKey")?.is_some();
        let peer = self.peer("peer")?;
        // With no peer a message goes to the main session, where a misspelt `peer` must not send a stranger.
        if let Some((name, _)) = self.unknown().next().filter(|_| peer.is_none() && !names_session) {
            let name: String = name.chars().take(40).collect();
            return Err(format!(
                "there is no peer, and {name:?} is not a known field; write \"peer\":{{\"kind\":\"direct\",\"id\":\"42\"}}"
            ));
        }
        let channel = if names_session && self.raw("channel")?.is_none() && peer.is_none() {
            String::new()
        } else {
            fold(&self.required("channel")?)
        };
        // The channel is one segment of a session key, so it must not be able to pose as several.
        if channel.contains([':', '/']) {
            return Err("channel must be a plain name such as telegram, with no colon or slash".into());
        }
        let (sender_id, sender_name) = match self.raw("sender")? {
            Some(raw) if raw.get().starts_with('{') => {
                let sender = Object::parse("sender", raw.get())?;
                (sender.id("sender.id")?, sender.id("sender.name")?)
            }
            _ => (self.id("sender")?, None),
        };
        let roles = self
            .raw("memberRoleIds")?
            .map(|raw| serde_json::from_str::<Vec<&RawValue>>(raw.get()).unwrap_or_else(|_| vec![raw]));
        Ok(Chat {
            channel,
            account: ids::account_id(&self.id("accountId")?.unwrap_or_default()),
            peer,
            parent_peer: self.peer("parentPeer")?,
            thread_id: self.id("threadId")?,
            guild_id: self.id("guildId")?,
            team_id: self.id("teamId")?,
            role_ids: roles
                .into_iter()
                .flatten()
                .filter_map(|raw| id_of("memberRoleIds", raw).transpose())
                .collect::<Result<_, _>>()?,
            sender_id,
            sender_name,
            to: self.id("to")?,
        })
    }
}

/// `zone` is for a timestamp with no offset. The text may be empty here: routing does not need one.
pub fn parse_message(json: &str, zone: &Zone) -> Result<Message, String> {
    let object = Object::parse("a message", json)?;
    if object.unknown().any(|(_, value)| is_too_deep(value.get())) {
        return Err(format!("nested more than {MAX_DEPTH} deep; leave out the nested field"));
    }
    let source = match object.word("kind")?.unwrap_or(Kind::Message) {
        Kind::Message => Source::Chat(Box::new(object.chat()?)),
        Kind::Cron => Source::Cron { job: object.required("jobId")? },
        Kind::Hook => Source::Hook { hook: object.required("hookId")? },
        Kind::System => Source::System { event: object.word("event")?.unwrap_or(SystemEvent::Heartbeat) },
    };
    let text = match object.raw("text")? {
        None => String::new(),
        Some(raw) if raw.get().parse::<f64>().is_ok() => raw.get().to_owned(),
        Some(raw) => text_of(raw).filter(|_| raw.get().starts_with('"')).ok_or("text must be a string")?,
    };
    let spelled = object.raw("timestamp")?.map(|raw| text_of(raw).unwrap_or_else(|| raw.get().to_owned()));
    let timestamp = spelled.as_deref().and_then(non_blank).map(|text| {
        time::parse(text, zone)
            .ok_or("timestamp must be ISO 8601, such as 2026-12-31T08:00:00Z, or epoch seconds or milliseconds")
    });
    Ok(Message {
        id: object.id("id")?,
        source,
        agent_id: object.id("agentId")?,
        session_key: object
            .raw("sessionKey")?
            .map(|raw| id_of("sessionKey", raw))
            .transpose()?
            .map(Option::unwrap_or_default),
        text,
        timestamp: timestamp.transpose()?,
    })
}
