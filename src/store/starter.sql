-- The starter store. A gateway's first start rebuilds these tables by column name, so each must have
-- exactly its names. Adoption fails on STRICT, WITHOUT ROWID, or an index on transcript_events.

CREATE TABLE IF NOT EXISTS schema_meta (
    meta_key TEXT PRIMARY KEY, agent_id TEXT, role TEXT, schema_version INTEGER, app_version TEXT,
    created_at INTEGER, updated_at INTEGER
);

-- A row for each key. entry_json is the record; the other columns copy parts of it.
CREATE TABLE session_nodes (
    session_key TEXT PRIMARY KEY, current_session_id TEXT, entry_valid INTEGER DEFAULT 0, status TEXT,
    created_at INTEGER, updated_at INTEGER, pinned_at INTEGER, archived_at INTEGER,
    last_read_at INTEGER, last_interaction_at INTEGER, last_activity_at INTEGER,
    label TEXT, display_name TEXT, category TEXT, icon TEXT, project_id TEXT,
    parent_session_key TEXT, spawned_by TEXT,
    fork_source_session_key TEXT, fork_source_session_id TEXT, fork_source_entry_id TEXT,
    created_via TEXT, created_actor_type TEXT, created_actor_id TEXT,
    owner_actor_type TEXT, owner_actor_id TEXT,
    owner_assigned_by_type TEXT, owner_assigned_by_id TEXT, owner_assigned_at INTEGER,
    entry_json TEXT
);
CREATE INDEX starter_nodes_by_current ON session_nodes (current_session_id);
-- Each batch of resets asks for these.
CREATE INDEX starter_nodes_running ON session_nodes (status) WHERE status = 'running';

-- A row for each transcript that a key has had.
CREATE TABLE session_windows (
    session_id TEXT PRIMARY KEY, session_key TEXT REFERENCES session_nodes ON DELETE CASCADE,
    previous_session_id TEXT, reason TEXT, status TEXT, display_name TEXT,
    session_scope TEXT DEFAULT 'conversation', session_entry_provenance INTEGER DEFAULT 0, acp_owned INTEGER DEFAULT 0,
    created_at INTEGER, updated_at INTEGER, started_at INTEGER, ended_at INTEGER,
    transcript_updated_at INTEGER, transcript_observed_at INTEGER,
    channel TEXT, account_id TEXT, chat_type TEXT, primary_conversation_id TEXT,
    model_provider TEXT, model TEXT, agent_harness_id TEXT, plugin_owner_id TEXT,
    parent_session_key TEXT, spawned_by TEXT, hook_external_content_source TEXT
);
CREATE INDEX starter_windows_by_key ON session_windows (session_key);

CREATE TABLE transcript_events (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER, event_json TEXT,
    PRIMARY KEY (session_id, seq)
);

CREATE TABLE transcript_event_identities (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER,
    event_id TEXT, event_type TEXT, parent_id TEXT, message_idempotency_key TEXT,
    PRIMARY KEY (session_id, event_id)
);
CREATE INDEX starter_identities_by_message ON transcript_event_identities (session_id, message_idempotency_key)
    WHERE message_idempotency_key IS NOT NULL;

CREATE TABLE transcript_rewrite_watermarks (
    session_id TEXT PRIMARY KEY REFERENCES session_windows ON DELETE CASCADE, updated_at INTEGER, generation TEXT
);

-- The compressed transcripts of deleted sessions.
CREATE TABLE session_transcript_archives (
    session_key TEXT, session_id TEXT, generation TEXT, reason TEXT, created_at INTEGER,
    published_at INTEGER, publish_attempts INTEGER DEFAULT 0, last_publish_attempt_at INTEGER, last_publish_error TEXT,
    archive_name TEXT, archive_sha256 TEXT, encoding TEXT, archive_blob BLOB,
    PRIMARY KEY (session_id, generation)
);

-- Reply addresses, and the transcripts that used them.
CREATE TABLE conversations (
    conversation_id TEXT PRIMARY KEY, parent_conversation_id TEXT, created_at INTEGER, updated_at INTEGER,
    kind TEXT, channel TEXT, account_id TEXT, peer_id TEXT, thread_id TEXT, delivery_target TEXT,
    native_channel_id TEXT, native_direct_user_id TEXT, label TEXT, metadata_json TEXT
);

CREATE TABLE session_conversations (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, conversation_id TEXT, role TEXT,
    first_seen_at INTEGER, last_seen_at INTEGER, route_context_json TEXT,
    PRIMARY KEY (session_id, conversation_id, role)
);
