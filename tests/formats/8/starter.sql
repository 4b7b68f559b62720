PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE conversations (
    conversation_id TEXT PRIMARY KEY, parent_conversation_id TEXT, created_at INTEGER, updated_at INTEGER,
    kind TEXT, channel TEXT, account_id TEXT, peer_id TEXT, thread_id TEXT, delivery_target TEXT,
    native_channel_id TEXT, native_direct_user_id TEXT, label TEXT, metadata_json TEXT
);
INSERT INTO "conversations" VALUES('conv_48fac957408f235d547cc5d7baab05a9',NULL,1780660800000,1780660800000,'direct','telegram','default','1',NULL,'telegram:1',NULL,NULL,NULL,NULL);
INSERT INTO "conversations" VALUES('conv_e5938af37360ff4eea9d8f33f57dbfc7',NULL,1780660800000,1780660800000,'direct','telegram','default','2',NULL,'telegram:2',NULL,NULL,NULL,NULL);
CREATE TABLE schema_meta (
    meta_key TEXT PRIMARY KEY, agent_id TEXT, role TEXT, schema_version INTEGER, app_version TEXT,
    created_at INTEGER, updated_at INTEGER
);
INSERT INTO "schema_meta" VALUES('primary','main','agent',1,NULL,1780660800000,1780660800000);
CREATE TABLE session_conversations (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, conversation_id TEXT, role TEXT,
    first_seen_at INTEGER, last_seen_at INTEGER, route_context_json TEXT,
    PRIMARY KEY (session_id, conversation_id, role)
);
INSERT INTO "session_conversations" VALUES('01a2d595-3a94-77fb-a6b5-f3816a0eaa26','conv_48fac957408f235d547cc5d7baab05a9','primary',1780660800000,1780660800000,NULL);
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
INSERT INTO "session_nodes" VALUES('agent:main:telegram:direct:1','01a2d595-3a94-77fb-a6b5-f3816a0eaa26',1,NULL,1780660800000,1780660800000,NULL,NULL,NULL,1780660800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"01a2d595-3a94-77fb-a6b5-f3816a0eaa26","lifecycleRevision":"01a2d595-3a94-77fb-a6b5-f382a9054e99","updatedAt":1780660800000,"sessionStartedAt":1780660800000,"createdAt":1780660800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:1"}},"context":{"channel":"telegram","to":"telegram:1","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:1","accountId":"default","chatType":"direct"}},"lastInteractionAt":1780660800000,"chatType":"direct"}',NULL);
CREATE TABLE session_transcript_archives (
    session_key TEXT, session_id TEXT, generation TEXT, reason TEXT, created_at INTEGER,
    published_at INTEGER, publish_attempts INTEGER DEFAULT 0, last_publish_attempt_at INTEGER, last_publish_error TEXT,
    archive_name TEXT, archive_sha256 TEXT, encoding TEXT, archive_blob BLOB,
    PRIMARY KEY (session_id, generation)
);
INSERT INTO "session_transcript_archives" VALUES('agent:main:telegram:direct:2','01a2d595-3a95-72a8-afd9-79618d18663c','18ecb490461544ea47f9ed31748f281c','deleted',1781524800000,1781524800000,1,1781524800000,NULL,'01a2d595-3a95-72a8-afd9-79618d18663c.jsonl.deleted.2026-06-15T12-00-00.000Z.18ecb490461544ea47f9ed31748f281c.zst','030b8cd58a3cb2f8e1b863db6a3eef12b42b44442501f43b07b3d0a001176fcf','zstd',X'28B52FFD044875080076943D21404BAC037118E4073C690566264472D9F84B48EFE589B60132693DE28CA2839D08330033003400FCCC6694E7E948E1DC5BF02D7718EA8009ABC7CC50EDE042B5A341C64BBF87CAD3611FA5329D6E787A94CA9C3DBFEF06F13C11ED70F3748638C68E820F6F39756009AC0A6E86726F059EB31980E890C0F710429E7EA0AA01AAABBA6C1934554E9563CABE6F988B94CDFC1ED1040824F6231BA6A1F2A4AAAA4F9DD3672CA69C5E7098F9FE89FD44893CDDE9C9F07D2FD27962978521EEE1C013030051149D7D0F53CF8593BDD3112A98034EC3D8F3893DC40B12BB9108084F77496B8D13DE43165BAE598B972CE368860B16C9731B06006C0E11977DF970BC200806153A52EC018589023240CD51');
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
INSERT INTO "session_windows" VALUES('01a2d595-3a94-77fb-a6b5-f3816a0eaa26','agent:main:telegram:direct:1',NULL,NULL,NULL,NULL,'conversation',1,0,1780660800000,1780660800000,NULL,NULL,1780660800001,1780660800000,'telegram','default','direct','conv_48fac957408f235d547cc5d7baab05a9',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE transcript_event_identities (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER,
    event_id TEXT, event_type TEXT, parent_id TEXT, message_idempotency_key TEXT,
    PRIMARY KEY (session_id, event_id)
);
INSERT INTO "transcript_event_identities" VALUES('01a2d595-3a94-77fb-a6b5-f3816a0eaa26',0,1780660800000,'01a2d595-3a94-77fb-a6b5-f3816a0eaa26','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('01a2d595-3a94-77fb-a6b5-f3816a0eaa26',1,1780660800000,'01a2d595-3a95-72a8-afd9-796096d223c6','message',NULL,'spool:5e7426eadfd73c0aae6121c88ba555f6');
CREATE TABLE transcript_events (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER, event_json TEXT,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO "transcript_events" VALUES('01a2d595-3a94-77fb-a6b5-f3816a0eaa26',0,1780660800000,'{"type":"session","version":4,"id":"01a2d595-3a94-77fb-a6b5-f3816a0eaa26","timestamp":"2026-06-05T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('01a2d595-3a94-77fb-a6b5-f3816a0eaa26',1,1780660800000,'{"type":"message","id":"01a2d595-3a95-72a8-afd9-796096d223c6","parentId":null,"timestamp":"2026-06-05T12:00:00.000Z","message":{"role":"user","content":"marker-1","timestamp":1780660800000,"idempotencyKey":"spool:5e7426eadfd73c0aae6121c88ba555f6","__openclaw":{"senderIsOwner":false,"senderId":"1"}}}');
CREATE TABLE transcript_rewrite_watermarks (
    session_id TEXT PRIMARY KEY REFERENCES session_windows ON DELETE CASCADE, updated_at INTEGER, generation TEXT
);
INSERT INTO "transcript_rewrite_watermarks" VALUES('01a2d595-3a94-77fb-a6b5-f3816a0eaa26',1780660800000,'55781a153951fd5f66e25ec90e408bc3');
CREATE INDEX starter_nodes_by_current ON session_nodes (current_session_id);
CREATE INDEX starter_nodes_running ON session_nodes (status) WHERE status = 'running';
CREATE INDEX starter_windows_by_key ON session_windows (session_key);
CREATE INDEX starter_identities_by_message ON transcript_event_identities (session_id, message_idempotency_key)
    WHERE message_idempotency_key IS NOT NULL;
COMMIT;
