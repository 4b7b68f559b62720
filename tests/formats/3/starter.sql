PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE schema_meta (
    meta_key TEXT PRIMARY KEY, agent_id TEXT, role TEXT, schema_version INTEGER, app_version TEXT,
    created_at INTEGER, updated_at INTEGER
);
INSERT INTO schema_meta VALUES('primary','main','agent',1,NULL,1781524800000,1781524800000);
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
INSERT INTO session_nodes VALUES('agent:main:irc:direct:7','540671ea-cdbb-42a0-b91a-fd7492f71c65',1,NULL,1780000000000,1780000000000,NULL,1781524800000,NULL,1780000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,'ada',NULL,NULL,NULL,'{"sessionId":"540671ea-cdbb-42a0-b91a-fd7492f71c65","lifecycleRevision":"b797d951-cc76-4ee9-ad28-103bd4138911","updatedAt":1780000000000,"sessionStartedAt":1780000000000,"createdAt":1780000000000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"irc","accountId":"default","target":{"to":"7"}},"context":{"channel":"irc","to":"7","accountId":"default"},"origin":{"provider":"irc","to":"7","accountId":"default","chatType":"direct"}},"lastInteractionAt":1780000000000,"chatType":"direct","archivedAt":1781524800000,"archiveReason":"age-retention"}',NULL);
INSERT INTO session_nodes VALUES('agent:main:telegram:direct:42','36515f61-72e1-4828-b123-bda16c00c6b4',1,NULL,1781524800000,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,'ada',NULL,NULL,NULL,'{"sessionId":"36515f61-72e1-4828-b123-bda16c00c6b4","lifecycleRevision":"01de70ed-de4e-46e3-8c7c-42e351c1d8f3","updatedAt":1781524800000,"sessionStartedAt":1781524800000,"delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:42"}},"context":{"channel":"telegram","to":"telegram:42","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:42","accountId":"default","chatType":"direct"}},"chatType":"direct","createdAt":1781524800000,"createdVia":"channel","usageFamilySessionIds":["039744d0-ee55-48c4-b5e4-104df141c9c7","36515f61-72e1-4828-b123-bda16c00c6b4"],"usageFamilyKey":"agent:main:telegram:direct:42","previousSessionId":"039744d0-ee55-48c4-b5e4-104df141c9c7","systemSent":false,"abortedLastRun":false,"compactionCount":0,"totalTokens":0,"totalTokensFresh":true,"totalTokensVersion":1}',NULL);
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
INSERT INTO session_windows VALUES('540671ea-cdbb-42a0-b91a-fd7492f71c65','agent:main:irc:direct:7',NULL,NULL,NULL,NULL,'conversation',1,0,1780000000000,1780000000000,NULL,NULL,1781524800000,1780000000000,'irc','default','direct','conv_2483dee3b023b2d78993456e4a40c930',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO session_windows VALUES('039744d0-ee55-48c4-b5e4-104df141c9c7','agent:main:telegram:direct:42',NULL,NULL,NULL,NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800000,'telegram','default','direct','conv_56e1ee132fa57e8fcfbbc792fe0dfc5e',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO session_windows VALUES('36515f61-72e1-4828-b123-bda16c00c6b4','agent:main:telegram:direct:42','039744d0-ee55-48c4-b5e4-104df141c9c7',NULL,NULL,NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800000,'telegram','default','direct','conv_56e1ee132fa57e8fcfbbc792fe0dfc5e',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE transcript_events (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER, event_json TEXT,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO transcript_events VALUES('540671ea-cdbb-42a0-b91a-fd7492f71c65',0,1780000000000,'{"type":"session","version":4,"id":"540671ea-cdbb-42a0-b91a-fd7492f71c65","timestamp":"2026-05-28T20:26:40.000Z","cwd":"/w"}');
INSERT INTO transcript_events VALUES('540671ea-cdbb-42a0-b91a-fd7492f71c65',1,1780000000000,'{"type":"message","id":"01a2ce69-cbb7-711b-ae02-e1032728fa03","parentId":null,"timestamp":"2026-05-28T20:26:40.000Z","message":{"role":"user","content":"said","timestamp":1780000000000,"__openclaw":{"senderIsOwner":false,"senderId":"7"}}}');
INSERT INTO transcript_events VALUES('039744d0-ee55-48c4-b5e4-104df141c9c7',0,1781524800000,'{"type":"session","version":4,"id":"039744d0-ee55-48c4-b5e4-104df141c9c7","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
INSERT INTO transcript_events VALUES('039744d0-ee55-48c4-b5e4-104df141c9c7',1,1781524800000,'{"type":"message","id":"01a2ce69-cbbb-73bb-85e5-406b2af7e621","parentId":null,"timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"said","timestamp":1781524800000,"__openclaw":{"senderIsOwner":false,"senderId":"42"}}}');
INSERT INTO transcript_events VALUES('36515f61-72e1-4828-b123-bda16c00c6b4',0,1781524800000,'{"type":"session","version":4,"id":"36515f61-72e1-4828-b123-bda16c00c6b4","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
CREATE TABLE transcript_event_identities (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER,
    event_id TEXT, event_type TEXT, parent_id TEXT, message_idempotency_key TEXT,
    PRIMARY KEY (session_id, event_id)
);
INSERT INTO transcript_event_identities VALUES('540671ea-cdbb-42a0-b91a-fd7492f71c65',0,1780000000000,'540671ea-cdbb-42a0-b91a-fd7492f71c65','session',NULL,NULL);
INSERT INTO transcript_event_identities VALUES('540671ea-cdbb-42a0-b91a-fd7492f71c65',1,1780000000000,'01a2ce69-cbb7-711b-ae02-e1032728fa03','message',NULL,NULL);
INSERT INTO transcript_event_identities VALUES('039744d0-ee55-48c4-b5e4-104df141c9c7',0,1781524800000,'039744d0-ee55-48c4-b5e4-104df141c9c7','session',NULL,NULL);
INSERT INTO transcript_event_identities VALUES('039744d0-ee55-48c4-b5e4-104df141c9c7',1,1781524800000,'01a2ce69-cbbb-73bb-85e5-406b2af7e621','message',NULL,NULL);
INSERT INTO transcript_event_identities VALUES('36515f61-72e1-4828-b123-bda16c00c6b4',0,1781524800000,'36515f61-72e1-4828-b123-bda16c00c6b4','session',NULL,NULL);
CREATE TABLE transcript_rewrite_watermarks (
    session_id TEXT PRIMARY KEY REFERENCES session_windows ON DELETE CASCADE, updated_at INTEGER, generation TEXT
);
INSERT INTO transcript_rewrite_watermarks VALUES('540671ea-cdbb-42a0-b91a-fd7492f71c65',1781524800000,'13233dca57e2e05b59b28e14ca86fa32');
INSERT INTO transcript_rewrite_watermarks VALUES('039744d0-ee55-48c4-b5e4-104df141c9c7',1781524800000,'cc62159a9aa1de7c88a1c3cafbf0e803');
INSERT INTO transcript_rewrite_watermarks VALUES('36515f61-72e1-4828-b123-bda16c00c6b4',1781524800000,'d459288d1b64e05613a59e6913c0d04b');
CREATE TABLE session_transcript_archives (
    session_key TEXT, session_id TEXT, generation TEXT, reason TEXT, created_at INTEGER,
    published_at INTEGER, publish_attempts INTEGER DEFAULT 0, last_publish_attempt_at INTEGER, last_publish_error TEXT,
    archive_name TEXT, archive_sha256 TEXT, encoding TEXT, archive_blob BLOB,
    PRIMARY KEY (session_id, generation)
);
INSERT INTO session_transcript_archives VALUES('agent:main:hook:first','4aca4180-402c-4f7d-b06d-60592fafce7f','fb7ec45167a6f660f067041f25b1d115','deleted',1781524800000,1781524800000,1,1781524800000,NULL,'4aca4180-402c-4f7d-b06d-60592fafce7f.jsonl.deleted.2026-06-15T12-00-00.000Z.fb7ec45167a6f660f067041f25b1d115.zst','8d35a7d7154b0d049549049d2ef1cbd3d373d1cb1f3c009f7de1316f9d77e5d3','zstd',X'28b52ffd0448fd07003652392230895807d832dca9582378dc9b9090477e10513c046504113b6282dda1888c60a1602e0030003000675a3f8699a540aca2a0b28b828d61eaad656a1309e3c7eceeb07962ee116ae8ec83a747a8a1b4e9dd5b22d43b022fb6840c4884602404b006002a06f954443e15b93b8cded30776d7b0cc29eb0ecb604bb155cada7577f970a5fd34f529ee7051634f964f870bd38725c1095624eab5b52886ac29c4b23ca550fa2d4ef64dc094f65378bc1f4b5a30a10889d80985c7e3d1d461c67d768c04e862368c4def706f349eb6b596c086e9dd6bec1aa1f7f4d9d4e0eeed40f30ee738063107005443084ee8f5261d8e1794944198b1cc45a5c24801c337f551');
INSERT INTO session_transcript_archives VALUES('agent:main:hook:second','5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c','b07481548024aa64709fe1a996e460c5','deleted',1781524800000,1781524800000,1,1781524800000,NULL,'5aef2c9c-a694-40e5-ab6e-ccf74bd92e5c.jsonl.deleted.2026-06-15T12-00-00.000Z.b07481548024aa64709fe1a996e460c5.zst','715c951aec0f2fe35dc1129b0d6adbea616603587f2540ed13e09bac0216c5da','zstd',X'28b52ffd0448e50700269238224069ac0308ab719bad2d14b0aa9010401d50c7f87a1053706995105d2163d8758c092d0030002f007f4833052e2d61bca7da2dac905e4d35c5b17aca638c66e47bc83cb57d7c183afbe0e9f161286dfa7d4b84fa462fb67c0c07842812021a03009d413af5904e3dbe87d07bfac05acbb0da3ab68b29104c214b39b6d8f7d2e14adb61ea537b98a8b127cba72fec7a1d14c4e212a714f658b9b612e596e529c5f5637c586f02a6b49d42f47e2c69c17ca003e22685288a9a36ccd8cf8e90004dcc86b1e91bfbc5e26921920364987e5f63d7f8bca7cfa606df77f3cc37b6690c6207005443085e90f5261d8e1794944198b1cc45a5c2480102cfa04b');
CREATE TABLE conversations (
    conversation_id TEXT PRIMARY KEY, parent_conversation_id TEXT, created_at INTEGER, updated_at INTEGER,
    kind TEXT, channel TEXT, account_id TEXT, peer_id TEXT, thread_id TEXT, delivery_target TEXT,
    native_channel_id TEXT, native_direct_user_id TEXT, label TEXT, metadata_json TEXT
);
INSERT INTO conversations VALUES('conv_2483dee3b023b2d78993456e4a40c930',NULL,1780000000000,1780000000000,'direct','irc','default','7',NULL,'7',NULL,NULL,NULL,NULL);
INSERT INTO conversations VALUES('conv_56e1ee132fa57e8fcfbbc792fe0dfc5e',NULL,1781524800000,1781524800000,'direct','telegram','default','42',NULL,'telegram:42',NULL,NULL,NULL,NULL);
CREATE TABLE session_conversations (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, conversation_id TEXT, role TEXT,
    first_seen_at INTEGER, last_seen_at INTEGER, route_context_json TEXT,
    PRIMARY KEY (session_id, conversation_id, role)
);
INSERT INTO session_conversations VALUES('540671ea-cdbb-42a0-b91a-fd7492f71c65','conv_2483dee3b023b2d78993456e4a40c930','primary',1780000000000,1780000000000,NULL);
INSERT INTO session_conversations VALUES('039744d0-ee55-48c4-b5e4-104df141c9c7','conv_56e1ee132fa57e8fcfbbc792fe0dfc5e','primary',1781524800000,1781524800000,NULL);
INSERT INTO session_conversations VALUES('36515f61-72e1-4828-b123-bda16c00c6b4','conv_56e1ee132fa57e8fcfbbc792fe0dfc5e','primary',1781524800000,1781524800000,NULL);
CREATE TABLE widgets (session_key REFERENCES session_nodes ON DELETE CASCADE, html, ratio, title);
INSERT INTO widgets VALUES('agent:main:irc:direct:7',X'00ff',0.5,CAST(x'eda0bd' AS TEXT));
INSERT INTO widgets VALUES('agent:main:telegram:direct:42',X'00ff',0.5,CAST(x'eda0bd' AS TEXT));
CREATE TABLE session_progress_cards (session_key PRIMARY KEY REFERENCES session_nodes ON DELETE CASCADE, markdown, steps_json, revision, updated_at);
INSERT INTO session_progress_cards VALUES('agent:main:irc:direct:7','half done',NULL,1,0);
INSERT INTO session_progress_cards VALUES('agent:main:telegram:direct:42',NULL,NULL,2,1781524800000);
CREATE INDEX starter_nodes_by_current ON session_nodes (current_session_id);
CREATE INDEX starter_windows_by_key ON session_windows (session_key);
CREATE INDEX starter_identities_by_message ON transcript_event_identities (session_id, message_idempotency_key)
    WHERE message_idempotency_key IS NOT NULL;
COMMIT;
