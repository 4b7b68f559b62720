//! What the gateway sends: an answer, a refusal or an event, each as one JSON text.

use std::fmt::{self, Display};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::text::{one_line, printable};
use crate::base::{Error, Result};

/// The gateway's answer, or its "no". An `Err` around it means that nobody knows what became of the request.
pub type Answer<T> = std::result::Result<T, Refusal>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    code: String,
    message: String,
    /// Its shape differs from call to call.
    details: Value,
}

impl Refusal {
    /// A guard failed: the session is no longer the one that the caller saw.
    pub fn is_session_changed(&self) -> bool {
        self.detail("reason") == Some("session-changed")
    }

    /// The gateway is starting, stopping or occupied.
    pub fn is_unavailable(&self) -> bool {
        self.code == "UNAVAILABLE"
    }

    pub fn is_invalid_request(&self) -> bool {
        self.code == "INVALID_REQUEST"
    }

    /// The request does not fit the gateway's schema, in this parameter. Only the text tells which.
    pub fn rejects(&self, parameter: &str) -> bool {
        self.is_invalid_request() && !self.is_session_changed() && self.message.contains(&format!("'{parameter}'"))
    }

    pub(super) fn detail(&self, name: &str) -> Option<&str> {
        self.details[name].as_str()
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", printable(&one_line(&self.message)), printable(&self.code))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Frame {
    /// That of the request, in an answer.
    pub id: String,
    pub event: String,
    ok: Option<bool>,
    payload: Value,
    error: Option<Refusal>,
}

impl Frame {
    /// JavaScript can cut a label or a reply inside a surrogate pair, which `Value` refuses. Nothing that is
    /// read here depends on such text, so in a frame that fails, every surrogate becomes U+FFFD.
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text).or_else(|_| {
            let mut mended = text.to_owned();
            for (at, _) in text.match_indices("\\ud") {
                if text.get(at + 3..at + 6).is_some_and(|rest| rest.is_ascii() && rest >= "800") {
                    mended.replace_range(at + 2..at + 6, "fffd");
                }
            }
            serde_json::from_str(&mended)
        })
    }

    pub fn into_answer<T: DeserializeOwned>(self, method: &str) -> Result<Answer<T>> {
        match (self.ok, self.error) {
            (Some(true), _) => read_payload(method, self.payload).map(Ok),
            (_, Some(refusal)) => Ok(Err(refusal)),
            (Some(false), None) => {
                // A run that failed can give its cause in the payload alone.
                let message = self.payload["summary"].as_str().unwrap_or("no reason given").to_owned();
                Ok(Err(Refusal { message, ..Refusal::default() }))
            }
            (None, None) => Err(unreadable(method)),
        }
    }

    pub fn into_event<T: DeserializeOwned>(self) -> Result<T> {
        read_payload(&self.event, self.payload)
    }
}

/// Serde's own message is left out, as it can quote a user's text.
fn read_payload<T: DeserializeOwned>(method: &str, payload: Value) -> Result<T> {
    serde_json::from_value(payload).map_err(|_| unreadable(method))
}

fn unreadable(method: &str) -> Error {
    Error::try_later(format!(
        "the gateway's answer to {method} lacks a field, or has one of another type; \
         if the gateway was upgraded, upgrade sessionwarden too"
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn half_a_surrogate_pair_does_not_cost_the_answer() {
        let frame = super::Frame::parse(r#"{"id":"7","ok":true,"payload":{"label":"cut \ud83d","key":"k"}}"#).unwrap();
        assert_eq!(frame.payload, serde_json::json!({"label": "cut \u{fffd}", "key": "k"}));
    }
}
