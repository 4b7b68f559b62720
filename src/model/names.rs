//! What names an agent, a session, a transcript and a conversation. Each reads as a `&str`, but none passes for another.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Box<str>);

        impl $name {
            /// For text that is in its stored form already.
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into().into_boxed_str())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<std::ffi::OsStr> for $name {
            fn as_ref(&self) -> &std::ffi::OsStr {
                self.as_str().as_ref()
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, other: &str) -> bool {
                *self.0 == *other
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, other: &&str) -> bool {
                *self.0 == **other
            }
        }

        impl From<$name> for String {
            fn from(name: $name) -> Self {
                name.0.into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

name! {
    /// Normalised as the gateway does it, by [`super::ids::agent_id`], and so safe in a file name.
    AgentId
}

impl AgentId {
    pub fn main() -> Self {
        Self::new(super::ids::MAIN_AGENT)
    }
}

name! {
    /// A session's stored key, such as `agent:main:telegram:direct:42`. [`super::key`] reads its parts.
    SessionKey
}

name! {
    /// Names one transcript. A key gets a new one at each direct reset.
    SessionId
}

name! {
    /// Names one conversation: its transcript's id, a colon, and its place in that transcript, counted from 1.
    ConversationId
}

impl ConversationId {
    /// What was typed names a transcript, and with `:N` one of its conversations.
    pub fn read(typed: &str) -> (SessionId, Option<Self>) {
        match typed.rsplit_once(':').filter(|(_, number)| number.parse::<u32>().is_ok()) {
            Some((session_id, _)) => (SessionId::new(session_id), Some(Self::new(typed))),
            None => (SessionId::new(typed), None),
        }
    }
}
