//! What is known of each table of a store, from OpenClaw 2026.8.1 to 2026.9.6 and the source of later releases.

use Class::*;

/// What a table has to do with sessions, and so what removing one does to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Its rows go with their key or transcript, by cascading foreign keys. The store itself tells which these are.
    Tied,
    /// It names sessions with no foreign key. An erasure removes the rows that this condition picks, in which `keys`
    /// and `ids` are the erased keys and transcripts.
    Untied(&'static str),
    /// A statement of its own removes a session's rows: the search index, deliveries and reply addresses.
    Swept,
    /// The agent's memory and standing intents. They can hold a session's words, but only the gateway changes them.
    Memory,
    /// It holds nothing of any session.
    Unrelated,
    Unknown,
}

impl Class {
    /// Whether any change of ours can reach it.
    pub(super) fn is_written(self) -> bool {
        matches!(self, Tied | Untied(_) | Swept)
    }
}

pub(super) const NODES: &str = "session_nodes";
pub(super) const WINDOWS: &str = "session_windows";
pub(super) const EVENTS: &str = "transcript_events";
pub(super) const SEARCH: &str = "session_transcript_fts";
pub(super) const SEARCH_IDS: &str = "session_transcript_fts_rows";
pub(super) const COLD: &str = "session_transcript_cold_archives";
pub(super) const COLD_CHUNKS: &str = "session_transcript_cold_archive_chunks";
pub(super) const SNAPSHOTS: &str = "session_entry_snapshots";
/// The one table of the file that stands in for a PostgreSQL database.
pub(super) const POSTGRES_ANCHOR: &str = "openclaw_engine_anchor";

/// The tables that no foreign key ties to a session. A virtual table's own tables have its class.
const CLASSES: &[(&str, Class)] = &[
    ("session_transcript_archives", Untied("session_id IN ids")),
    ("context_engine_turn_outbox", Untied("session_id IN ids")),
    ("session_goal_operations", Untied("session_id IN ids OR session_key IN keys")),
    ("message_tool_run_outcomes", Untied("session_key IN keys")),
    (
        "session_canonical_validation_pending",
        Untied("session_key IN keys AND session_key NOT IN (SELECT session_key FROM session_nodes)"),
    ),
    (SEARCH, Swept),
    (SEARCH_IDS, Swept),
    ("conversations", Swept),
    ("conversation_deliveries", Swept),
    ("cache_entries", Swept),
    ("memory_embedding_cache", Memory),
    ("memory_entry_origins", Memory),
    ("memory_index_chunk_provenance", Memory),
    ("memory_index_chunk_recall_metadata", Memory),
    ("memory_index_chunks", Memory),
    ("memory_index_chunks_fts", Memory),
    ("memory_index_chunks_vec", Memory),
    ("memory_index_meta", Memory),
    ("memory_index_paths_fts", Memory),
    ("memory_index_sources", Memory),
    ("memory_index_state", Memory),
    ("memory_session_tombstones", Memory),
    ("standing_intents", Memory),
    ("standing_intents_fts", Memory),
    ("auth_profile_state", Unrelated),
    ("auth_profile_store", Unrelated),
    ("schema_meta", Unrelated),
    ("session_key_contract", Unrelated),
];

pub(super) fn listed_class(table: &str) -> Option<Class> {
    CLASSES.iter().find(|(name, _)| *name == table).map(|(_, class)| *class)
}

/// A table to which the worker adds rows of its own making.
pub(super) struct Filled {
    pub name: &'static str,
    /// The columns that each such row has a value for. Any other must take NULL, or have a default.
    pub columns: &'static [&'static str],
    /// The tables to which those values may refer.
    pub parents: &'static [&'static str],
}

pub(super) const FILLED: &[Filled] = &[
    Filled { name: NODES, columns: &["session_key", "current_session_id", "entry_json", "updated_at"], parents: &[] },
    Filled {
        name: WINDOWS,
        columns: &["session_id", "session_key", "created_at", "updated_at"],
        parents: &[NODES, "conversations"],
    },
    Filled { name: EVENTS, columns: &["session_id", "seq", "event_json", "created_at"], parents: &[WINDOWS] },
    Filled {
        name: "transcript_event_identities",
        columns: &["session_id", "event_id", "seq", "created_at"],
        parents: &[WINDOWS, EVENTS],
    },
    Filled {
        name: "transcript_rewrite_watermarks",
        columns: &["session_id", "generation", "updated_at"],
        parents: &[WINDOWS],
    },
    Filled {
        name: "session_transcript_archives",
        columns: &[
            "session_id",
            "generation",
            "session_key",
            "reason",
            "encoding",
            "archive_blob",
            "archive_sha256",
            "archive_name",
            "created_at",
        ],
        parents: &[],
    },
    Filled {
        name: "conversations",
        columns: &[
            "conversation_id",
            "channel",
            "account_id",
            "kind",
            "peer_id",
            "delivery_target",
            "created_at",
            "updated_at",
        ],
        parents: &[],
    },
    Filled {
        name: "session_conversations",
        columns: &["session_id", "conversation_id", "first_seen_at", "last_seen_at"],
        parents: &[WINDOWS, "conversations"],
    },
    Filled {
        name: "session_transcript_index_state",
        columns: &["session_id", "indexed_seq", "updated_at"],
        parents: &[WINDOWS],
    },
    Filled {
        name: "session_transcript_active_events",
        columns: &["session_id", "active_position", "event_seq"],
        parents: &[EVENTS],
    },
    Filled { name: SEARCH_IDS, columns: &["id", "session_id", "message_id"], parents: &[] },
];

/// The triggers on written tables that our statements allow for.
pub(super) const TRIGGERS: &[&str] = &[
    "session_conversations_route_context_invalidate_after_update",
    "session_nodes_entry_valid_after_entry_update",
    "session_nodes_entry_valid_after_identity_update",
    "session_nodes_entry_valid_after_insert",
    // From 2026.9.5.
    "session_nodes_canonical_pending_after_delete",
    "session_nodes_canonical_pending_after_insert",
    "session_nodes_canonical_pending_after_update",
    "session_windows_canonical_pending_after_delete",
    "session_windows_canonical_pending_after_insert",
    "session_windows_canonical_pending_after_update",
    // From 2026.9.6.
    "session_transcript_fts_rows_after_delete",
];

/// From the next number on, a writer has duties that no structure shows, such as validating what it wrote.
pub(super) const LAST_WRITTEN_VERSION: i64 = 23;

/// Tables, each with one of its columns, that only those later stores have.
pub(super) const LATER_SIGNS: &[(&str, &str)] = &[
    (SNAPSHOTS, "session_key"),
    (COLD_CHUNKS, "session_id"),
    ("session_transcript_active_event_facts", "session_id"),
    (NODES, "snapshot_revision"),
    (NODES, "session_started_at"),
    (WINDOWS, "row_transcript_json"),
    (EVENTS, "message_role"),
];
