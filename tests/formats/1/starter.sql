PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE conversations (
    conversation_id TEXT PRIMARY KEY, parent_conversation_id TEXT, created_at INTEGER, updated_at INTEGER,
    kind TEXT, channel TEXT, account_id TEXT, peer_id TEXT, thread_id TEXT, delivery_target TEXT,
    native_channel_id TEXT, native_direct_user_id TEXT, label TEXT, metadata_json TEXT
);
INSERT INTO "conversations" VALUES('conv_56e1ee132fa57e8fcfbbc792fe0dfc5e',NULL,1781514000000,1781514000000,'direct','telegram','default','42',NULL,'telegram:42',NULL,NULL,NULL,NULL);
INSERT INTO "conversations" VALUES('conv_3dc76504cd18dc4d89b64d925517ff5b',NULL,1781524800000,1781524800000,'channel','slack','default','C1','17.2','channel:C1',NULL,NULL,NULL,NULL);
INSERT INTO "conversations" VALUES('conv_61f7f44ddb2119ff86d51b79557dbcda',NULL,1781524800000,1781524800000,'direct','telegram','default','43',NULL,'telegram:43',NULL,NULL,NULL,NULL);
CREATE TABLE schema_meta (
    meta_key TEXT PRIMARY KEY, agent_id TEXT, role TEXT, schema_version INTEGER, app_version TEXT,
    created_at INTEGER, updated_at INTEGER
);
INSERT INTO "schema_meta" VALUES('primary','main','agent',1,NULL,1781524800000,1781524800000);
CREATE TABLE session_conversations (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, conversation_id TEXT, role TEXT,
    first_seen_at INTEGER, last_seen_at INTEGER, route_context_json TEXT,
    PRIMARY KEY (session_id, conversation_id, role)
);
INSERT INTO "session_conversations" VALUES('f222a041-5545-4ee6-a507-29cca0b4674e','conv_56e1ee132fa57e8fcfbbc792fe0dfc5e','primary',1781514000000,1781514000000,NULL);
INSERT INTO "session_conversations" VALUES('e7c411f2-1edc-41ca-804b-3e5de436223e','conv_3dc76504cd18dc4d89b64d925517ff5b','primary',1781524800000,1781524800000,NULL);
INSERT INTO "session_conversations" VALUES('569de0c9-ba23-47da-91bd-594c4452c09b','conv_56e1ee132fa57e8fcfbbc792fe0dfc5e','primary',1781524800000,1781524800000,NULL);
INSERT INTO "session_conversations" VALUES('543ee745-3c53-4be8-8345-7a50b4adf351','conv_61f7f44ddb2119ff86d51b79557dbcda','primary',1781524800000,1781524800000,NULL);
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
INSERT INTO "session_nodes" VALUES('agent:main:telegram:direct:42','569de0c9-ba23-47da-91bd-594c4452c09b',1,NULL,1781514000000,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"569de0c9-ba23-47da-91bd-594c4452c09b","lifecycleRevision":"67fb6179-1960-40d9-93e8-38663b2861f6","updatedAt":1781524800000,"sessionStartedAt":1781524800000,"delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:42"}},"context":{"channel":"telegram","to":"telegram:42","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:42","accountId":"default","chatType":"direct"}},"chatType":"direct","createdAt":1781514000000,"createdVia":"channel","usageFamilySessionIds":["f222a041-5545-4ee6-a507-29cca0b4674e","569de0c9-ba23-47da-91bd-594c4452c09b"],"usageFamilyKey":"agent:main:telegram:direct:42","previousSessionId":"f222a041-5545-4ee6-a507-29cca0b4674e","systemSent":false,"abortedLastRun":false,"compactionCount":0,"totalTokens":0,"totalTokensFresh":true,"totalTokensVersion":1}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:slack:channel:c1:thread:17.2','e7c411f2-1edc-41ca-804b-3e5de436223e',1,NULL,1781524800000,1781524800000,NULL,NULL,NULL,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"e7c411f2-1edc-41ca-804b-3e5de436223e","lifecycleRevision":"79b80011-ec16-4b0c-a414-97226ff2c668","updatedAt":1781524800000,"sessionStartedAt":1781524800000,"createdAt":1781524800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"slack","accountId":"default","target":{"to":"channel:C1"},"thread":{"id":"17.2"}},"context":{"channel":"slack","to":"channel:C1","accountId":"default","threadId":"17.2"},"origin":{"provider":"slack","to":"channel:C1","accountId":"default","chatType":"channel","threadId":"17.2"}},"lastInteractionAt":1781524800000,"chatType":"channel","groupId":"C1"}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:cron:digest:run:r1','ce1763d4-03ec-496a-89e9-488f1e25c453',1,NULL,1781524800000,1781524800000,NULL,NULL,NULL,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'cron',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"ce1763d4-03ec-496a-89e9-488f1e25c453","lifecycleRevision":"56ef376f-575f-4753-97ad-44b68ed289bd","updatedAt":1781524800000,"sessionStartedAt":1781524800000,"createdAt":1781524800000,"createdVia":"cron","delivery":{"kind":"none"},"lastInteractionAt":1781524800000}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:telegram:direct:43','543ee745-3c53-4be8-8345-7a50b4adf351',1,NULL,1781524800000,1781524800000,NULL,NULL,NULL,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"543ee745-3c53-4be8-8345-7a50b4adf351","lifecycleRevision":"f2fa316f-e449-4f3b-acbd-6c73b8b5d963","updatedAt":1781524800000,"sessionStartedAt":1781524800000,"createdAt":1781524800000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:43"}},"context":{"channel":"telegram","to":"telegram:43","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:43","accountId":"default","chatType":"direct"}},"lastInteractionAt":1781524800000,"chatType":"direct"}',NULL);
CREATE TABLE session_transcript_archives (
    session_key TEXT, session_id TEXT, generation TEXT, reason TEXT, created_at INTEGER,
    published_at INTEGER, publish_attempts INTEGER DEFAULT 0, last_publish_attempt_at INTEGER, last_publish_error TEXT,
    archive_name TEXT, archive_sha256 TEXT, encoding TEXT, archive_blob BLOB,
    PRIMARY KEY (session_id, generation)
);
INSERT INTO "session_transcript_archives" VALUES('agent:main:hook:deploy','3cd7bcd0-7c1a-4c2a-8e22-3323a4c389e9','e0fe5215b4449097d4f67d353061a2bd','deleted',1781524800000,1781524800000,1,1781524800000,NULL,'3cd7bcd0-7c1a-4c2a-8e22-3323a4c389e9.jsonl.deleted.2026-06-15T12-00-00.000Z.e0fe5215b4449097d4f67d353061a2bd.zst','6cb05bb1bf82cdb91c1adab2a6ebfe8d577839f7118f21eae4ee7d561e0a5ebc','zstd',X'28B52FFD04584D090006164321304BAC039A0295F09B0DF9F3D79AC33D4BDB2A45BB5AF0DDD5DBCF028341244A0537003A0038009C90C5EBEF9681CE6D66718EEEDA1D583C205B8CA5B5FA90E08A47822AB6C432264D46F677B91C1DAFE986A3D3BADCDBF7EF6D13CE15014EC104656B899104261593B8A0E2F702BCB71980C53B427B199AFA180F9C91B6AD02464FCBC06B3C86651CE3EFF289474F606681C78CA0380D0447CCCC8C3037D05A53B2E7029500750890734110FCDDA1EDD01A8FDEF445FCBD676DAE787322E8BB2C706837D01E5D35B36A8A5DA2B8C402008BC5A2EF84CA7BD3F439B8054D4BDAF78A770585A3274744187763C76A6429CE2DA5B152DA71489654587BB3567BFF9E688344A4ED54CBB45C0208004BC612517F9305C76BCBC8209C58E6F231058AEE8EB6450C340EC6C5');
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
INSERT INTO "session_windows" VALUES('f222a041-5545-4ee6-a507-29cca0b4674e','agent:main:telegram:direct:42',NULL,NULL,NULL,NULL,'conversation',1,0,1781514000000,1781514000000,NULL,NULL,1781524800000,1781514000000,'telegram','default','direct','conv_56e1ee132fa57e8fcfbbc792fe0dfc5e',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('e7c411f2-1edc-41ca-804b-3e5de436223e','agent:main:slack:channel:c1:thread:17.2',NULL,NULL,NULL,'C1','channel',1,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800000,'slack','default','channel','conv_3dc76504cd18dc4d89b64d925517ff5b',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('ce1763d4-03ec-496a-89e9-488f1e25c453','agent:main:cron:digest:run:r1',NULL,NULL,NULL,NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('569de0c9-ba23-47da-91bd-594c4452c09b','agent:main:telegram:direct:42','f222a041-5545-4ee6-a507-29cca0b4674e',NULL,NULL,NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800000,'telegram','default','direct','conv_56e1ee132fa57e8fcfbbc792fe0dfc5e',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('543ee745-3c53-4be8-8345-7a50b4adf351','agent:main:telegram:direct:43',NULL,NULL,NULL,NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800000,'telegram','default','direct','conv_61f7f44ddb2119ff86d51b79557dbcda',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE transcript_event_identities (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER,
    event_id TEXT, event_type TEXT, parent_id TEXT, message_idempotency_key TEXT,
    PRIMARY KEY (session_id, event_id)
);
INSERT INTO "transcript_event_identities" VALUES('f222a041-5545-4ee6-a507-29cca0b4674e',0,1781514000000,'f222a041-5545-4ee6-a507-29cca0b4674e','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('f222a041-5545-4ee6-a507-29cca0b4674e',1,1781514000000,'01a2cbc1-ab5f-7230-900d-f38cc360f2c0','message',NULL,'spool:a28a2543c297dfdf00000000000003e9');
INSERT INTO "transcript_event_identities" VALUES('e7c411f2-1edc-41ca-804b-3e5de436223e',0,1781524800000,'e7c411f2-1edc-41ca-804b-3e5de436223e','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('e7c411f2-1edc-41ca-804b-3e5de436223e',1,1781524800000,'01a2cbc1-ab60-77da-a193-9fb87d2576dd','message',NULL,'spool:9889f32f4d690d23b48bdd60793d4eed');
INSERT INTO "transcript_event_identities" VALUES('ce1763d4-03ec-496a-89e9-488f1e25c453',0,1781524800000,'ce1763d4-03ec-496a-89e9-488f1e25c453','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('ce1763d4-03ec-496a-89e9-488f1e25c453',1,1781524800000,'01a2cbc1-ab61-76dd-9ead-6d3a1f90e347','message',NULL,'spool:77b33f127ad8e16ce65663149dda0d21');
INSERT INTO "transcript_event_identities" VALUES('569de0c9-ba23-47da-91bd-594c4452c09b',0,1781524800000,'569de0c9-ba23-47da-91bd-594c4452c09b','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('543ee745-3c53-4be8-8345-7a50b4adf351',0,1781524800000,'543ee745-3c53-4be8-8345-7a50b4adf351','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('543ee745-3c53-4be8-8345-7a50b4adf351',1,1781524800000,'01a2cbc1-abb7-7591-ae68-d88f981ff1e2','message',NULL,'spool:cdbfc81be99d5a350000000000000001');
CREATE TABLE transcript_events (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER, event_json TEXT,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO "transcript_events" VALUES('f222a041-5545-4ee6-a507-29cca0b4674e',0,1781514000000,'{"type":"session","version":4,"id":"f222a041-5545-4ee6-a507-29cca0b4674e","timestamp":"2026-06-15T09:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('f222a041-5545-4ee6-a507-29cca0b4674e',1,1781514000000,'{"type":"message","id":"01a2cbc1-ab5f-7230-900d-f38cc360f2c0","parentId":null,"timestamp":"2026-06-15T09:00:00.000Z","message":{"role":"user","content":"before the reset","timestamp":1781514000000,"idempotencyKey":"spool:a28a2543c297dfdf00000000000003e9","__openclaw":{"senderIsOwner":false,"senderId":"42"}}}');
INSERT INTO "transcript_events" VALUES('e7c411f2-1edc-41ca-804b-3e5de436223e',0,1781524800000,'{"type":"session","version":4,"id":"e7c411f2-1edc-41ca-804b-3e5de436223e","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('e7c411f2-1edc-41ca-804b-3e5de436223e',1,1781524800000,'{"type":"message","id":"01a2cbc1-ab60-77da-a193-9fb87d2576dd","parentId":null,"timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"in a thread","timestamp":1781524800000,"idempotencyKey":"spool:9889f32f4d690d23b48bdd60793d4eed","__openclaw":{"senderIsOwner":false,"senderId":"U7","senderName":"Ada"}}}');
INSERT INTO "transcript_events" VALUES('ce1763d4-03ec-496a-89e9-488f1e25c453',0,1781524800000,'{"type":"session","version":4,"id":"ce1763d4-03ec-496a-89e9-488f1e25c453","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('ce1763d4-03ec-496a-89e9-488f1e25c453',1,1781524800000,'{"type":"message","id":"01a2cbc1-ab61-76dd-9ead-6d3a1f90e347","parentId":null,"timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"Write the digest","timestamp":1781524800000,"idempotencyKey":"spool:77b33f127ad8e16ce65663149dda0d21","__openclaw":{"senderIsOwner":false}}}');
INSERT INTO "transcript_events" VALUES('569de0c9-ba23-47da-91bd-594c4452c09b',0,1781524800000,'{"type":"session","version":4,"id":"569de0c9-ba23-47da-91bd-594c4452c09b","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('543ee745-3c53-4be8-8345-7a50b4adf351',0,1781524800000,'{"type":"session","version":4,"id":"543ee745-3c53-4be8-8345-7a50b4adf351","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('543ee745-3c53-4be8-8345-7a50b4adf351',1,1781524800000,'{"type":"message","id":"01a2cbc1-abb7-7591-ae68-d88f981ff1e2","parentId":null,"timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"interrupted","timestamp":1781524800000,"idempotencyKey":"spool:cdbfc81be99d5a350000000000000001","__openclaw":{"senderIsOwner":false,"senderId":"43"}}}');
CREATE TABLE transcript_rewrite_watermarks (
    session_id TEXT PRIMARY KEY REFERENCES session_windows ON DELETE CASCADE, updated_at INTEGER, generation TEXT
);
INSERT INTO "transcript_rewrite_watermarks" VALUES('f222a041-5545-4ee6-a507-29cca0b4674e',1781524800000,'ee9568f088e0928e0aa54595de0a5d76');
INSERT INTO "transcript_rewrite_watermarks" VALUES('e7c411f2-1edc-41ca-804b-3e5de436223e',1781524800000,'6cacf76cf685aea555f674aa2be3b9ff');
INSERT INTO "transcript_rewrite_watermarks" VALUES('ce1763d4-03ec-496a-89e9-488f1e25c453',1781524800000,'b6159bcc116fc106a8b77ffd3994f799');
INSERT INTO "transcript_rewrite_watermarks" VALUES('569de0c9-ba23-47da-91bd-594c4452c09b',1781524800000,'967b697ae0c441272021a94b91737fe1');
INSERT INTO "transcript_rewrite_watermarks" VALUES('543ee745-3c53-4be8-8345-7a50b4adf351',1781524800000,'8ed006ad01ae6256f1e880ed318ab658');
CREATE INDEX starter_nodes_by_current ON session_nodes (current_session_id);
CREATE INDEX starter_windows_by_key ON session_windows (session_key);
CREATE INDEX starter_identities_by_message ON transcript_event_identities (session_id, message_idempotency_key)
    WHERE message_idempotency_key IS NOT NULL;
COMMIT;
