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
INSERT INTO "conversations" VALUES('conv_d854d46245cccfa5081afda84eda1cdd',NULL,1780660800000,1780660800000,'direct','telegram','default','3',NULL,'telegram:3',NULL,NULL,NULL,NULL);
INSERT INTO "conversations" VALUES('conv_a2a45ff77d37977e01fb9fab5bc73351',NULL,1780660800000,1780660800000,'direct','telegram','default','4',NULL,'telegram:4',NULL,NULL,NULL,NULL);
INSERT INTO "conversations" VALUES('conv_3340af5ca0afa30b43c49808be2ce905',NULL,1780660800000,1780660800000,'direct','telegram','default','5',NULL,'telegram:5',NULL,NULL,NULL,NULL);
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
INSERT INTO "session_conversations" VALUES('01a2d595-393e-75db-b6f1-e05232c47ef3','conv_48fac957408f235d547cc5d7baab05a9','primary',1780660800000,1780660800000,NULL);
INSERT INTO "session_conversations" VALUES('01a2d595-393f-77c2-a6f5-822af3183545','conv_3340af5ca0afa30b43c49808be2ce905','primary',1780660800000,1780660800000,NULL);
INSERT INTO "session_conversations" VALUES('01a2d595-393f-77c2-a6f5-8224ee28e156','conv_d854d46245cccfa5081afda84eda1cdd','primary',1780660800000,1780660800000,NULL);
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
INSERT INTO "session_nodes" VALUES('agent:main:telegram:direct:1','01a2d595-393e-75db-b6f1-e05232c47ef3',1,NULL,1780660800000,1780660800000,NULL,NULL,NULL,1780660800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"01a2d595-393e-75db-b6f1-e05232c47ef3","lifecycleRevision":"01a2d595-393e-75db-b6f1-e053c56e29b7","updatedAt":1780660800000,"sessionStartedAt":1780660800000,"createdAt":1780660800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:1"}},"context":{"channel":"telegram","to":"telegram:1","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:1","accountId":"default","chatType":"direct"}},"lastInteractionAt":1780660800000,"chatType":"direct"}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:telegram:direct:3','01a2d595-393f-77c2-a6f5-8224ee28e156',1,NULL,1780660800000,1781524800000,NULL,NULL,NULL,1780660800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"01a2d595-393f-77c2-a6f5-8224ee28e156","lifecycleRevision":"01a2d595-393f-77c2-a6f5-82259cd28d57","updatedAt":1781524800000,"sessionStartedAt":1780660800000,"createdAt":1780660800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:3"}},"context":{"channel":"telegram","to":"telegram:3","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:3","accountId":"default","chatType":"direct"}},"lastInteractionAt":1780660800000,"chatType":"direct"}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:direct:five','01a2d595-393f-77c2-a6f5-822af3183545',1,NULL,1780660800000,1780660800000,NULL,NULL,NULL,1780660800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"01a2d595-393f-77c2-a6f5-822af3183545","lifecycleRevision":"01a2d595-393f-77c2-a6f5-822b94a09b37","updatedAt":1780660800000,"sessionStartedAt":1780660800000,"createdAt":1780660800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:5"}},"context":{"channel":"telegram","to":"telegram:5","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:5","accountId":"default","chatType":"direct"}},"lastInteractionAt":1780660800000,"chatType":"direct"}',NULL);
CREATE TABLE session_transcript_archives (
    session_key TEXT, session_id TEXT, generation TEXT, reason TEXT, created_at INTEGER,
    published_at INTEGER, publish_attempts INTEGER DEFAULT 0, last_publish_attempt_at INTEGER, last_publish_error TEXT,
    archive_name TEXT, archive_sha256 TEXT, encoding TEXT, archive_blob BLOB,
    PRIMARY KEY (session_id, generation)
);
INSERT INTO "session_transcript_archives" VALUES('agent:main:telegram:direct:2','01a2d595-393f-77c2-a6f5-8221726aefa2','d1d1eb07838903ea7c582688ddf62e89','deleted',1781524800000,1781524800000,1,1781524800000,NULL,'01a2d595-393f-77c2-a6f5-8221726aefa2.jsonl.deleted.2026-06-15T12-00-00.000Z.d1d1eb07838903ea7c582688ddf62e89.zst','9220f88e6e5f0bf23bc5215189e89436a03840a20b2d117fd71df13c1ca31c51','zstd',X'28B52FFD04482D080076533B224069AC03518D15D806D7CC70508A4AB203A4FC0670A2C0BE82AC6CC3752ACA4FD7043100300031000E033D9DF16B6E2C598C290A798D155B9244BDE37028E48038C64BBF77CC93610F233365273C1D4666CE9EDFF7B380CE0870EF10106CC9CFD3DD61586F61C3F13EE039DB29341E057CEFA2E5E905AA0AA0BAAACB1601A2AAA96A4CD9F78FC3D0EC4F69DBC4F8CCEF172DB0586043F171DA314FAAAAAA686BAA244BC94690EC7C0FC186605C9E2E7B2ABEEF26CA33B66914018546A371F6BD4B3D1B7E7BD9301A9808D90EF63C631F71B3C07E6222F1F4F6100461034559165BAD590FE5ADE4D0EC963B0206006C0E1195FDFE7010400483061D2EF680C244015BB25D9B');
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
INSERT INTO "session_windows" VALUES('01a2d595-393e-75db-b6f1-e05232c47ef3','agent:main:telegram:direct:1',NULL,NULL,NULL,NULL,'conversation',1,0,1780660800000,1780660800000,NULL,NULL,1780660800001,1780660800000,'telegram','default','direct','conv_48fac957408f235d547cc5d7baab05a9',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('01a2d595-393f-77c2-a6f5-822af3183545','agent:main:direct:five',NULL,NULL,NULL,NULL,'conversation',1,0,1780660800000,1780660800000,NULL,NULL,1780660800001,1780660800001,'telegram','default','direct','conv_3340af5ca0afa30b43c49808be2ce905',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('01a2d595-393f-77c2-a6f5-8224ee28e156','agent:main:telegram:direct:3',NULL,NULL,NULL,NULL,'conversation',1,0,1780660800000,1780660800000,NULL,NULL,1781524800000,1780660800000,'telegram','default','direct','conv_d854d46245cccfa5081afda84eda1cdd',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE transcript_event_identities (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER,
    event_id TEXT, event_type TEXT, parent_id TEXT, message_idempotency_key TEXT,
    PRIMARY KEY (session_id, event_id)
);
INSERT INTO "transcript_event_identities" VALUES('01a2d595-393e-75db-b6f1-e05232c47ef3',0,1780660800000,'01a2d595-393e-75db-b6f1-e05232c47ef3','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('01a2d595-393e-75db-b6f1-e05232c47ef3',1,1780660800000,'01a2d595-393e-75db-b6f1-e054eb1e6046','message',NULL,'spool:5e7426eadfd73c0aae6121c88ba555f6');
INSERT INTO "transcript_event_identities" VALUES('01a2d595-393f-77c2-a6f5-822af3183545',0,1780660800000,'01a2d595-393f-77c2-a6f5-822af3183545','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('01a2d595-393f-77c2-a6f5-822af3183545',1,1780660800000,'01a2d595-393f-77c2-a6f5-822c1caa0754','message',NULL,'spool:335c6a818665657fae6121c88ba555f6');
INSERT INTO "transcript_event_identities" VALUES('01a2d595-393f-77c2-a6f5-8224ee28e156',0,1780660800000,'01a2d595-393f-77c2-a6f5-8224ee28e156','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('01a2d595-393f-77c2-a6f5-8224ee28e156',1,1780660800000,'01a2d595-393f-77c2-a6f5-8226117e06d5','message',NULL,'spool:de74bc3508f922eaae6121c88ba555f6');
CREATE TABLE transcript_events (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER, event_json TEXT,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO "transcript_events" VALUES('01a2d595-393e-75db-b6f1-e05232c47ef3',0,1780660800000,'{"type":"session","version":4,"id":"01a2d595-393e-75db-b6f1-e05232c47ef3","timestamp":"2026-06-05T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('01a2d595-393e-75db-b6f1-e05232c47ef3',1,1780660800000,'{"type":"message","id":"01a2d595-393e-75db-b6f1-e054eb1e6046","parentId":null,"timestamp":"2026-06-05T12:00:00.000Z","message":{"role":"user","content":"marker-1","timestamp":1780660800000,"idempotencyKey":"spool:5e7426eadfd73c0aae6121c88ba555f6","__openclaw":{"senderIsOwner":false,"senderId":"1"}}}');
INSERT INTO "transcript_events" VALUES('01a2d595-393f-77c2-a6f5-822af3183545',0,1780660800000,'{"type":"session","version":4,"id":"01a2d595-393f-77c2-a6f5-822af3183545","timestamp":"2026-06-05T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('01a2d595-393f-77c2-a6f5-822af3183545',1,1780660800000,'{"type":"message","id":"01a2d595-393f-77c2-a6f5-822c1caa0754","parentId":null,"timestamp":"2026-06-05T12:00:00.000Z","message":{"role":"user","content":"marker-5","timestamp":1780660800000,"idempotencyKey":"spool:335c6a818665657fae6121c88ba555f6","__openclaw":{"senderIsOwner":false,"senderId":"5"}}}');
INSERT INTO "transcript_events" VALUES('01a2d595-393f-77c2-a6f5-8224ee28e156',0,1780660800000,'{"type":"session","version":4,"id":"01a2d595-393f-77c2-a6f5-8224ee28e156","timestamp":"2026-06-05T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('01a2d595-393f-77c2-a6f5-8224ee28e156',1,1780660800000,'{"type":"message","id":"01a2d595-393f-77c2-a6f5-8226117e06d5","parentId":null,"timestamp":"2026-06-05T12:00:00.000Z","message":{"role":"user","content":"marker-3","timestamp":1780660800000,"idempotencyKey":"spool:de74bc3508f922eaae6121c88ba555f6","__openclaw":{"senderIsOwner":false,"senderId":"3"}}}');
CREATE TABLE transcript_rewrite_watermarks (
    session_id TEXT PRIMARY KEY REFERENCES session_windows ON DELETE CASCADE, updated_at INTEGER, generation TEXT
);
INSERT INTO "transcript_rewrite_watermarks" VALUES('01a2d595-393e-75db-b6f1-e05232c47ef3',1780660800000,'c15df651a225b796820cf137c75c3d30');
INSERT INTO "transcript_rewrite_watermarks" VALUES('01a2d595-393f-77c2-a6f5-822af3183545',1780660800000,'2d59b1078216203ab3c87ceaa4589959');
INSERT INTO "transcript_rewrite_watermarks" VALUES('01a2d595-393f-77c2-a6f5-8224ee28e156',1780660800000,'ea546442b3b999957de7066b12120564');
CREATE INDEX starter_nodes_by_current ON session_nodes (current_session_id);
CREATE INDEX starter_nodes_running ON session_nodes (status) WHERE status = 'running';
CREATE INDEX starter_windows_by_key ON session_windows (session_key);
CREATE INDEX starter_identities_by_message ON transcript_event_identities (session_id, message_idempotency_key)
    WHERE message_idempotency_key IS NOT NULL;
COMMIT;
