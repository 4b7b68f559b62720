PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE conversations (
    conversation_id TEXT PRIMARY KEY, parent_conversation_id TEXT, created_at INTEGER, updated_at INTEGER,
    kind TEXT, channel TEXT, account_id TEXT, peer_id TEXT, thread_id TEXT, delivery_target TEXT,
    native_channel_id TEXT, native_direct_user_id TEXT, label TEXT, metadata_json TEXT
);
INSERT INTO "conversations" VALUES('conv_e5938af37360ff4eea9d8f33f57dbfc7',NULL,1798786801584,1798786801584,'direct','telegram','default','2',NULL,'telegram:2',NULL,NULL,NULL,NULL);
CREATE TABLE schema_meta (
    meta_key TEXT PRIMARY KEY, agent_id TEXT, role TEXT, schema_version INTEGER, app_version TEXT,
    created_at INTEGER, updated_at INTEGER
);
INSERT INTO "schema_meta" VALUES('primary','main','agent',1,NULL,1798786801601,1798786801601);
CREATE TABLE session_conversations (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, conversation_id TEXT, role TEXT,
    first_seen_at INTEGER, last_seen_at INTEGER, route_context_json TEXT,
    PRIMARY KEY (session_id, conversation_id, role)
);
INSERT INTO "session_conversations" VALUES('01a2d00c-5fc5-725c-9589-5f08a0dc3e3d','conv_e5938af37360ff4eea9d8f33f57dbfc7','primary',1798786801584,1798786801584,NULL);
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
, legacy_acp_migration_json TEXT);
INSERT INTO "session_nodes" VALUES('agent:main:telegram:direct:2','01a2d00c-5fc5-725c-9589-5f08a0dc3e3d',1,NULL,1798786801584,1798786801584,NULL,NULL,NULL,1798786801584,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"01a2d00c-5fc5-725c-9589-5f08a0dc3e3d","lifecycleRevision":"01a2d00c-5fc5-725c-9589-5f09474dbad1","updatedAt":1798786801584,"sessionStartedAt":1798786801584,"createdAt":1798786801584,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:2"}},"context":{"channel":"telegram","to":"telegram:2","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:2","accountId":"default","chatType":"direct"}},"lastInteractionAt":1798786801584,"chatType":"direct"}',NULL);
CREATE TABLE session_transcript_archives (
    session_key TEXT, session_id TEXT, generation TEXT, reason TEXT, created_at INTEGER,
    published_at INTEGER, publish_attempts INTEGER DEFAULT 0, last_publish_attempt_at INTEGER, last_publish_error TEXT,
    archive_name TEXT, archive_sha256 TEXT, encoding TEXT, archive_blob BLOB,
    PRIMARY KEY (session_id, generation)
);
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
INSERT INTO "session_windows" VALUES('01a2d00c-5fc5-725c-9589-5f08a0dc3e3d','agent:main:telegram:direct:2',NULL,NULL,NULL,NULL,'conversation',1,0,1798786801584,1798786801584,NULL,NULL,1798786801605,1798786801584,'telegram','default','direct','conv_e5938af37360ff4eea9d8f33f57dbfc7',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE transcript_event_identities (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER,
    event_id TEXT, event_type TEXT, parent_id TEXT, message_idempotency_key TEXT,
    PRIMARY KEY (session_id, event_id)
);
INSERT INTO "transcript_event_identities" VALUES('01a2d00c-5fc5-725c-9589-5f08a0dc3e3d',0,1798786801584,'01a2d00c-5fc5-725c-9589-5f08a0dc3e3d','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('01a2d00c-5fc5-725c-9589-5f08a0dc3e3d',1,1798786801584,'01a2d00c-5fc6-7543-9f80-31937ba7d797','message',NULL,'spool:68f3d1dae971f8300000000000000001');
CREATE TABLE transcript_events (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER, event_json TEXT,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO "transcript_events" VALUES('01a2d00c-5fc5-725c-9589-5f08a0dc3e3d',0,1798786801584,'{"type":"session","version":4,"id":"01a2d00c-5fc5-725c-9589-5f08a0dc3e3d","timestamp":"2027-01-01T07:00:01.584Z","cwd":"/workspace"}');
INSERT INTO "transcript_events" VALUES('01a2d00c-5fc5-725c-9589-5f08a0dc3e3d',1,1798786801584,'{"type":"message","id":"01a2d00c-5fc6-7543-9f80-31937ba7d797","parentId":null,"timestamp":"2027-01-01T07:00:01.584Z","message":{"role":"user","content":"stored","timestamp":1798786801584,"idempotencyKey":"spool:68f3d1dae971f8300000000000000001","__openclaw":{"senderIsOwner":false,"senderId":"2"}}}');
CREATE TABLE transcript_rewrite_watermarks (
    session_id TEXT PRIMARY KEY REFERENCES session_windows ON DELETE CASCADE, updated_at INTEGER, generation TEXT
);
INSERT INTO "transcript_rewrite_watermarks" VALUES('01a2d00c-5fc5-725c-9589-5f08a0dc3e3d',1798786801605,'cec921cd79e0bddf08228bfa2d399d50');
CREATE INDEX starter_nodes_by_current ON session_nodes (current_session_id);
CREATE INDEX starter_nodes_running ON session_nodes (status) WHERE status = 'running';
CREATE INDEX starter_windows_by_key ON session_windows (session_key);
CREATE INDEX starter_identities_by_message ON transcript_event_identities (session_id, message_idempotency_key)
    WHERE message_idempotency_key IS NOT NULL;
COMMIT;
