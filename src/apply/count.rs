//! What a report counts.

use crate::base::text::count;
use crate::model::units::show_size;

/// Each name is a key of `counts` in the JSON output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(into = "&str")]
pub enum Count {
    // Of any job.
    Waiting,
    Failed,
    LeftUndone,
    /// The session changed after the plan was made.
    #[strum(serialize = "moved")]
    LeftAlone,

    // Resets, retention and holds.
    Reset,
    WentBadAgain,
    Active,
    Archived,
    Deleted,
    Pinned,
    Unpinned,

    // Erasure.
    Erased,
    Spared,
    /// Those that came after an erasure began.
    LaterMessagesKept,
    DueConversations,
    ErasedConversations,
    SparedConversations,

    // The spool.
    Delivered,
    Duplicate,
    SetAside,
    TurnFailed,

    // The import.
    Imported,
    Recovered,
    Events,
    Repairs,
    #[strum(serialize = "handed over")]
    HandedOver,

    // Budgets.
    Paused,
    Lifted,

    // Space.
    Destroyed,
    Compressed,
    BytesFreed,
    HistoryTrimmed,
}

impl Count {
    /// Its part of a report's one line.
    pub fn show(self, number: usize) -> String {
        match self {
            Self::LeftUndone => format!("{number} due but left undone"),
            Self::LeftAlone => format!("{number} left alone (changed after the plan was made)"),
            Self::WentBadAgain => format!("{number} went bad again (soon after a reset, so not reset)"),
            Self::LaterMessagesKept => format!("{} kept", count(number, "later message")),
            Self::DueConversations => format!("{} fell due", count(number, "conversation")),
            Self::ErasedConversations => format!("{} erased", count(number, "conversation")),
            Self::SparedConversations => format!("{} spared", count(number, "conversation")),
            Self::Duplicate => format!("{number} duplicate (delivered before)"),
            Self::SetAside => format!("{number} set aside"),
            Self::TurnFailed => format!("{number} delivered but not answered"),
            Self::Events => count(number, "event"),
            Self::Repairs => count(number, "repair"),
            Self::BytesFreed => format!("{} freed", show_size(number as u64)),
            Self::HistoryTrimmed => format!("{} dropped from `history`", count(number, "old row")),
            _ => format!("{number} {}", <&str>::from(self)),
        }
    }
}
