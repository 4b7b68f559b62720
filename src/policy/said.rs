//! What a transcript holds, as far as it bears on a turn.

use crate::model::event::{Block, Event, EventKind, Failure};

#[derive(Clone, Debug, PartialEq)]
pub enum Said {
    User(String),
    /// The model's last word in a turn.
    Reply(String),
    ToolCall,
    Error(String),
    Aborted,
    /// A reset, a compaction or the start of a transcript: the model is not shown what came before.
    Break,
}

impl Said {
    pub fn in_event(event: &Event) -> Option<Self> {
        if matches!(event.kind(), EventKind::Reset | EventKind::Summary) {
            return Some(Self::Break);
        }
        let message = event.message()?;
        let is_tool_call = |block: &Block| matches!(block, Block::Other { kind, .. } if kind == "toolCall");
        match (&*message.role()?, message.failure()) {
            ("user", _) => Some(Self::User(message.content().text())),
            ("assistant", _) if message.is_gateways_own() => None,
            ("assistant", Some(Failure::Aborted)) => Some(Self::Aborted),
            ("assistant", Some(Failure::Error(error))) => {
                Some(Self::Error(error.as_deref().unwrap_or("no reason given").to_owned()))
            }
            ("assistant", None) if message.content().blocks().iter().any(is_tool_call) => Some(Self::ToolCall),
            ("assistant", None) => Some(Self::Reply(message.content().text())),
            _ => None,
        }
    }
}
