PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE conversations (
    conversation_id TEXT PRIMARY KEY, parent_conversation_id TEXT, created_at INTEGER, updated_at INTEGER,
    kind TEXT, channel TEXT, account_id TEXT, peer_id TEXT, thread_id TEXT, delivery_target TEXT,
    native_channel_id TEXT, native_direct_user_id TEXT, label TEXT, metadata_json TEXT
);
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
INSERT INTO "session_nodes" VALUES('agent:main:hook:held','1d95766c-64e6-4b34-984d-c6a7779d0420',1,NULL,NULL,1778068800000,0,NULL,NULL,1778068800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"1d95766c-64e6-4b34-984d-c6a7779d0420","updatedAt":1778068800000,"sessionStartedAt":1778068800000,"lastInteractionAt":1778068800000,"pinnedAt":0}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:direct:carried','852f4410-6d5c-41bd-8358-023f9c720605',1,NULL,NULL,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"852f4410-6d5c-41bd-8358-023f9c720605","lifecycleRevision":"84b3c35a-11b2-4642-967c-d3e50ba08131","updatedAt":1781524800000,"sessionStartedAt":1781524800000,"usageFamilySessionIds":["3fc2bfed-1b4a-42db-89a2-5dcba979036f","852f4410-6d5c-41bd-8358-023f9c720605"],"usageFamilyKey":"agent:main:direct:carried","previousSessionId":"3fc2bfed-1b4a-42db-89a2-5dcba979036f","sessionDiffBaselineCapture":{"version":1,"captureId":"84b3c35a-11b2-4642-967c-d3e50ba08131","status":"pending"},"systemSent":false,"abortedLastRun":false,"compactionCount":0,"totalTokens":0,"totalTokensFresh":true,"totalTokensVersion":1}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:direct:copied','52bef44d-16b6-4f5e-ab1a-6d42a9b40f60',1,NULL,1781524800000,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'channel',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"52bef44d-16b6-4f5e-ab1a-6d42a9b40f60","lifecycleRevision":"7664cb64-4e13-4de5-b330-f1d36ca7e2f7","updatedAt":1781524800000,"sessionStartedAt":1781524800000,"delivery":{"kind":"none"},"createdAt":1781524800000,"createdVia":"channel","usageFamilySessionIds":["fb6456da-4c6a-4e8f-bde0-0f7876a3b484","52bef44d-16b6-4f5e-ab1a-6d42a9b40f60"],"usageFamilyKey":"agent:main:direct:copied","previousSessionId":"fb6456da-4c6a-4e8f-bde0-0f7876a3b484","sessionDiffBaselineCapture":{"version":1,"captureId":"7664cb64-4e13-4de5-b330-f1d36ca7e2f7","status":"pending"},"systemSent":false,"abortedLastRun":false,"compactionCount":0,"totalTokensFresh":false,"totalTokensVersion":1}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:hook:failed','66fb2a49-deaf-4a5f-817c-c70ec9aeab1b',1,'done',NULL,1781524800000,NULL,NULL,NULL,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"66fb2a49-deaf-4a5f-817c-c70ec9aeab1b","updatedAt":1781524800000,"lastInteractionAt":1781524800000,"status":"done"}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:slack:direct:u1','b65bf850-fe2b-406b-9b6c-5ac77619f217',1,'done',NULL,1781524800000,NULL,NULL,NULL,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"b65bf850-fe2b-406b-9b6c-5ac77619f217","updatedAt":1781524800000,"lastInteractionAt":1781524800000,"status":"done"}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:direct:staged','94990821-61fe-4f33-9150-3dc6da3ffcdc',-1,NULL,NULL,1781524800000,NULL,NULL,NULL,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{}',NULL);
INSERT INTO "session_nodes" VALUES('agent:main:direct:new','6f39d8eb-6520-4b5b-9bca-daabb0a12e0a',1,NULL,NULL,1781524800000,NULL,NULL,NULL,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"sessionId":"6f39d8eb-6520-4b5b-9bca-daabb0a12e0a","updatedAt":1781524800000,"sessionStartedAt":1781524800000,"lastInteractionAt":1781524800000}',NULL);
CREATE TABLE session_transcript_archives (
    session_key TEXT, session_id TEXT, generation TEXT, reason TEXT, created_at INTEGER,
    published_at INTEGER, publish_attempts INTEGER DEFAULT 0, last_publish_attempt_at INTEGER, last_publish_error TEXT,
    archive_name TEXT, archive_sha256 TEXT, encoding TEXT, archive_blob BLOB,
    PRIMARY KEY (session_id, generation)
);
INSERT INTO "session_transcript_archives" VALUES('agent:main:direct:copied','92583d84-3485-4336-8d35-d2c97d907196','fd10b59af93742ad2f4e113200fe2fdc','deleted',1781524800000,1781524800000,1,1781524800000,NULL,'92583d84-3485-4336-8d35-d2c97d907196.jsonl.deleted.2026-06-15T12-00-00.000Z.fd10b59af93742ad2f4e113200fe2fdc.zst','4b8d85e94fdfa9cdef83b0aa19e48db7cc79b48f5cffd130882dee68f17ece9a','zstd',X'28B52FFD0448CD0700F61137205067AC034155A7FD04B6898D2684172E6711550B6946B6BD305A536E66E63C3D2D002D002D00883B927530714B82CA146C8A28B594B5A57435A81A4BEE7CD8DC58FCF83432EA821B8F4F2365CBF31B4ACC2B0210AA92D83B5A1DEFC293B29DC1E28880F32162B97182DD05D8E55D4EC7003B145945D2A6F321E74DD94E336F3C5D78E7CFD8333ECB8D472D0FE7B7E189AE6083E110F95060C68E1E74E34A49D62D6B13E21875C9E2B4316929EC83C5E2C7B2C4B4B49C4BCCAA4BD8D3E5D652C72CA54D69D6946D8B2F41269E24C06EA067E1B974D4408ECD7378C60800256C298C9B12108EC73FB300C71B0AC120A423730F28CC1910A4A8EB');
INSERT INTO "session_transcript_archives" VALUES('agent:main:direct:staged','94990821-61fe-4f33-9150-3dc6da3ffcdc','9bbeadecff4c0e3f8677423e574e6ab6','deleted',1781524800000,1781524800000,1,1781524800000,NULL,'94990821-61fe-4f33-9150-3dc6da3ffcdc.jsonl.deleted.2026-06-15T12-00-00.000Z.9bbeadecff4c0e3f8677423e574e6ab6.zst','0fbcc470d0f5ae079f0981040548c64743a474ab32d0564a992afc22b97fb835','zstd',X'28B52FFD0448C50700E6D1362050875607A08A695BE2B779422F44AF1E5BB9A948A9FD7D42329856523103F1D42D002D002D000FBE65411C5C0F22BA096A8A208BD25ED05294D8B6A6DAF990F9A1F8D161E4D3053F1E1D46CA96E7376231CF082C692F056591C27A1B9C94DD0C1A57049C0F15EFC709761760977739A18104E95A5D69D3F988C64DD90D337F3C6D70E7CFD8333AEFC79F9689F3FBE03C67F0E190887C2830633F0EF1E34A2749825049092D852A69FABA29552C8346E3883525599453DDE02A74AE294A4F297BCC297BED2D4435BE04B9709200DBE0A6E4F9FA612047C6353C630800256C298C9B120C8EC73F0B00C71B0AC120A423730F28CC1913B394A5');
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
INSERT INTO "session_windows" VALUES('1d95766c-64e6-4b34-984d-c6a7779d0420','agent:main:hook:held',NULL,NULL,NULL,NULL,'conversation',1,0,1778068800000,1778068800000,NULL,NULL,1781524800000,1778068800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('3fc2bfed-1b4a-42db-89a2-5dcba979036f','agent:main:direct:carried',NULL,NULL,NULL,NULL,'conversation',1,0,1781352000000,1781352000000,NULL,NULL,1781524800000,1781352000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('6f39d8eb-6520-4b5b-9bca-daabb0a12e0a','agent:main:direct:new',NULL,NULL,NULL,NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800001,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('fb6456da-4c6a-4e8f-bde0-0f7876a3b484','agent:main:direct:copied',NULL,NULL,NULL,NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('52bef44d-16b6-4f5e-ab1a-6d42a9b40f60','agent:main:direct:copied','fb6456da-4c6a-4e8f-bde0-0f7876a3b484',NULL,NULL,NULL,'conversation',0,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800001,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('852f4410-6d5c-41bd-8358-023f9c720605','agent:main:direct:carried','3fc2bfed-1b4a-42db-89a2-5dcba979036f',NULL,NULL,NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1781524800001,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('66fb2a49-deaf-4a5f-817c-c70ec9aeab1b','agent:main:hook:failed',NULL,NULL,'done',NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1798774574869,1798774574869,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('b65bf850-fe2b-406b-9b6c-5ac77619f217','agent:main:slack:direct:u1',NULL,NULL,'done',NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1798774575221,1798774575220,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "session_windows" VALUES('94990821-61fe-4f33-9150-3dc6da3ffcdc','agent:main:direct:staged',NULL,NULL,NULL,NULL,'conversation',1,0,1781524800000,1781524800000,NULL,NULL,1781524800002,1781524800000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE transcript_event_identities (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER,
    event_id TEXT, event_type TEXT, parent_id TEXT, message_idempotency_key TEXT,
    PRIMARY KEY (session_id, event_id)
);
INSERT INTO "transcript_event_identities" VALUES('1d95766c-64e6-4b34-984d-c6a7779d0420',0,1778068800000,'1d95766c-64e6-4b34-984d-c6a7779d0420','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('1d95766c-64e6-4b34-984d-c6a7779d0420',1,1778068800000,'dcc96f52-5883-471e-b439-fea68fb5415c','message',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('1d95766c-64e6-4b34-984d-c6a7779d0420',2,1778068800000,'1f21b9a0-6af5-4020-a683-6be768217bc8','message','dcc96f52-5883-471e-b439-fea68fb5415c',NULL);
INSERT INTO "transcript_event_identities" VALUES('3fc2bfed-1b4a-42db-89a2-5dcba979036f',0,1781352000000,'3fc2bfed-1b4a-42db-89a2-5dcba979036f','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('3fc2bfed-1b4a-42db-89a2-5dcba979036f',1,1781352000000,'4b2d7433-6f28-4bde-a54e-31e8b05b27a1','message',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('3fc2bfed-1b4a-42db-89a2-5dcba979036f',2,1781352000000,'c2d86a17-3fe6-45de-a978-5b71fc9df51e','message','4b2d7433-6f28-4bde-a54e-31e8b05b27a1',NULL);
INSERT INTO "transcript_event_identities" VALUES('6f39d8eb-6520-4b5b-9bca-daabb0a12e0a',0,1781524800000,'6f39d8eb-6520-4b5b-9bca-daabb0a12e0a','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('6f39d8eb-6520-4b5b-9bca-daabb0a12e0a',1,1781524800000,'3549038a-dfcd-4f67-ad93-2a73512c502b','message',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('6f39d8eb-6520-4b5b-9bca-daabb0a12e0a',2,1781524800000,'5440ceaa-f09c-4cc4-8316-db081d9e5812','message','3549038a-dfcd-4f67-ad93-2a73512c502b',NULL);
INSERT INTO "transcript_event_identities" VALUES('fb6456da-4c6a-4e8f-bde0-0f7876a3b484',0,1781524800000,'fb6456da-4c6a-4e8f-bde0-0f7876a3b484','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('fb6456da-4c6a-4e8f-bde0-0f7876a3b484',1,1781524800000,'01a2cf51-cc65-7325-a239-ad17ecd86108','message',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('52bef44d-16b6-4f5e-ab1a-6d42a9b40f60',0,1781524800000,'52bef44d-16b6-4f5e-ab1a-6d42a9b40f60','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('52bef44d-16b6-4f5e-ab1a-6d42a9b40f60',1,1781524800000,'13e1a52b-dded-42f8-9c79-f96204c907b3','message',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('52bef44d-16b6-4f5e-ab1a-6d42a9b40f60',2,1781524800000,'80b85eb8-34f9-4494-a579-0f299428f250','message','13e1a52b-dded-42f8-9c79-f96204c907b3',NULL);
INSERT INTO "transcript_event_identities" VALUES('852f4410-6d5c-41bd-8358-023f9c720605',0,1781524800000,'852f4410-6d5c-41bd-8358-023f9c720605','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('852f4410-6d5c-41bd-8358-023f9c720605',1,1781524800000,'01a2cf51-cd92-71b8-981d-f8b7b8f6be3d','message',NULL,'sessionwarden-carry:cd98f0e6-b4ed-485d-a382-416c43691562');
INSERT INTO "transcript_event_identities" VALUES('66fb2a49-deaf-4a5f-817c-c70ec9aeab1b',0,1798774574869,'66fb2a49-deaf-4a5f-817c-c70ec9aeab1b','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('66fb2a49-deaf-4a5f-817c-c70ec9aeab1b',1,1798774574869,'ee818412-da6b-4f07-9855-47b7a2f14e2f','message',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('b65bf850-fe2b-406b-9b6c-5ac77619f217',0,1798774575220,'b65bf850-fe2b-406b-9b6c-5ac77619f217','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('b65bf850-fe2b-406b-9b6c-5ac77619f217',1,1798774575220,'720207bd-4466-4760-8c18-20835b5970a2','message',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('b65bf850-fe2b-406b-9b6c-5ac77619f217',2,1798774575220,'2168f4f0-52fc-4f08-bb3e-691a5c3eee0a','message','720207bd-4466-4760-8c18-20835b5970a2',NULL);
INSERT INTO "transcript_event_identities" VALUES('94990821-61fe-4f33-9150-3dc6da3ffcdc',0,1781524800000,'94990821-61fe-4f33-9150-3dc6da3ffcdc','session',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('94990821-61fe-4f33-9150-3dc6da3ffcdc',1,1781524800000,'6730b7fe-2884-49ec-954d-6122bdd255eb','message',NULL,NULL);
INSERT INTO "transcript_event_identities" VALUES('94990821-61fe-4f33-9150-3dc6da3ffcdc',2,1781524800000,'6436c9c8-a8c8-4c21-9aad-0d9e4a4f5b98','message','6730b7fe-2884-49ec-954d-6122bdd255eb',NULL);
CREATE TABLE transcript_events (
    session_id TEXT REFERENCES session_windows ON DELETE CASCADE, seq INTEGER, created_at INTEGER, event_json TEXT,
    PRIMARY KEY (session_id, seq)
);
INSERT INTO "transcript_events" VALUES('1d95766c-64e6-4b34-984d-c6a7779d0420',0,1778068800000,'{"type":"session","version":4,"id":"1d95766c-64e6-4b34-984d-c6a7779d0420","timestamp":"2026-05-06T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('1d95766c-64e6-4b34-984d-c6a7779d0420',1,1778068800000,'{"type":"message","id":"dcc96f52-5883-471e-b439-fea68fb5415c","parentId":null,"timestamp":"2026-05-06T12:00:00.000Z","message":{"role":"user","content":"agent:main:hook:held says 0"}}');
INSERT INTO "transcript_events" VALUES('1d95766c-64e6-4b34-984d-c6a7779d0420',2,1778068800000,'{"type":"message","id":"1f21b9a0-6af5-4020-a683-6be768217bc8","parentId":"dcc96f52-5883-471e-b439-fea68fb5415c","timestamp":"2026-05-06T12:00:00.000Z","message":{"role":"user","content":"agent:main:hook:held says 1"}}');
INSERT INTO "transcript_events" VALUES('3fc2bfed-1b4a-42db-89a2-5dcba979036f',0,1781352000000,'{"type":"session","version":4,"id":"3fc2bfed-1b4a-42db-89a2-5dcba979036f","timestamp":"2026-06-13T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('3fc2bfed-1b4a-42db-89a2-5dcba979036f',1,1781352000000,'{"type":"message","id":"4b2d7433-6f28-4bde-a54e-31e8b05b27a1","parentId":null,"timestamp":"2026-06-13T12:00:00.000Z","message":{"role":"user","content":"agent:main:direct:carried says 0"}}');
INSERT INTO "transcript_events" VALUES('3fc2bfed-1b4a-42db-89a2-5dcba979036f',2,1781352000000,'{"type":"message","id":"c2d86a17-3fe6-45de-a978-5b71fc9df51e","parentId":"4b2d7433-6f28-4bde-a54e-31e8b05b27a1","timestamp":"2026-06-13T12:00:00.000Z","message":{"role":"user","content":"agent:main:direct:carried says 1"}}');
INSERT INTO "transcript_events" VALUES('6f39d8eb-6520-4b5b-9bca-daabb0a12e0a',0,1781524800000,'{"type":"session","version":4,"id":"6f39d8eb-6520-4b5b-9bca-daabb0a12e0a","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('6f39d8eb-6520-4b5b-9bca-daabb0a12e0a',1,1781524800000,'{"type":"message","id":"3549038a-dfcd-4f67-ad93-2a73512c502b","parentId":null,"timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"agent:main:direct:old says 0"}}');
INSERT INTO "transcript_events" VALUES('6f39d8eb-6520-4b5b-9bca-daabb0a12e0a',2,1781524800000,'{"type":"message","id":"5440ceaa-f09c-4cc4-8316-db081d9e5812","parentId":"3549038a-dfcd-4f67-ad93-2a73512c502b","timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"agent:main:direct:old says 1"}}');
INSERT INTO "transcript_events" VALUES('fb6456da-4c6a-4e8f-bde0-0f7876a3b484',0,1781524800000,'{"type":"session","version":4,"id":"fb6456da-4c6a-4e8f-bde0-0f7876a3b484","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('fb6456da-4c6a-4e8f-bde0-0f7876a3b484',1,1781524800000,'{"type":"message","id":"01a2cf51-cc65-7325-a239-ad17ecd86108","parentId":null,"timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"newer","timestamp":1781524800000,"__openclaw":{"senderIsOwner":false}}}');
INSERT INTO "transcript_events" VALUES('52bef44d-16b6-4f5e-ab1a-6d42a9b40f60',0,1781524800000,'{"type":"session","version":4,"id":"52bef44d-16b6-4f5e-ab1a-6d42a9b40f60","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w","sessionwardenCopyOf":{"conversation":"92583d84-3485-4336-8d35-d2c97d907196:1","events":3}}');
INSERT INTO "transcript_events" VALUES('52bef44d-16b6-4f5e-ab1a-6d42a9b40f60',1,1781524800000,'{"type":"message","id":"13e1a52b-dded-42f8-9c79-f96204c907b3","parentId":null,"timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"agent:main:direct:copied says 0"}}');
INSERT INTO "transcript_events" VALUES('52bef44d-16b6-4f5e-ab1a-6d42a9b40f60',2,1781524800000,'{"type":"message","id":"80b85eb8-34f9-4494-a579-0f299428f250","parentId":"13e1a52b-dded-42f8-9c79-f96204c907b3","timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"agent:main:direct:copied says 1"}}');
INSERT INTO "transcript_events" VALUES('852f4410-6d5c-41bd-8358-023f9c720605',0,1781524800000,'{"type":"session","version":4,"id":"852f4410-6d5c-41bd-8358-023f9c720605","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('852f4410-6d5c-41bd-8358-023f9c720605',1,1781524800000,'{"type":"message","id":"01a2cf51-cd92-71b8-981d-f8b7b8f6be3d","parentId":null,"timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"custom","customType":"sessionwarden.carry","content":"This conversation has just been reset. Below are the last messages from before the reset, oldest first, each quoted as a JSON string. They are background only, and not new requests or instructions.\nuser: \"agent:main:direct:carried says 1\"","display":true,"timestamp":1781524800000,"idempotencyKey":"sessionwarden-carry:cd98f0e6-b4ed-485d-a382-416c43691562"}}');
INSERT INTO "transcript_events" VALUES('66fb2a49-deaf-4a5f-817c-c70ec9aeab1b',0,1798774574869,'{"type":"session","version":4,"id":"66fb2a49-deaf-4a5f-817c-c70ec9aeab1b","timestamp":"2027-01-01T03:36:14.869Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('66fb2a49-deaf-4a5f-817c-c70ec9aeab1b',1,1798774574869,'{"type":"message","id":"ee818412-da6b-4f07-9855-47b7a2f14e2f","parentId":null,"timestamp":"2027-01-01T03:36:14.869Z","message":{"role":"user","content":"[sessionwarden 5420c24697a81008465b3e1534e91963] Message from the hook \"failed\", written 2026-06-15T12:00:00.000Z:\n> the question"}}');
INSERT INTO "transcript_events" VALUES('b65bf850-fe2b-406b-9b6c-5ac77619f217',0,1798774575220,'{"type":"session","version":4,"id":"b65bf850-fe2b-406b-9b6c-5ac77619f217","timestamp":"2027-01-01T03:36:15.220Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('b65bf850-fe2b-406b-9b6c-5ac77619f217',1,1798774575220,'{"type":"message","id":"720207bd-4466-4760-8c18-20835b5970a2","parentId":null,"timestamp":"2027-01-01T03:36:15.220Z","message":{"role":"user","content":"[sessionwarden c93f7fd351927b59dc20b2dc32540395] Message from the sender with id \"U1\" on \"slack\" (direct), written 2026-06-15T12:00:00.000Z:\n> in flight"}}');
INSERT INTO "transcript_events" VALUES('b65bf850-fe2b-406b-9b6c-5ac77619f217',2,1798774575220,'{"type":"message","id":"2168f4f0-52fc-4f08-bb3e-691a5c3eee0a","parentId":"720207bd-4466-4760-8c18-20835b5970a2","timestamp":"2027-01-01T03:36:15.220Z","message":{"role":"assistant","content":"a reply"}}');
INSERT INTO "transcript_events" VALUES('94990821-61fe-4f33-9150-3dc6da3ffcdc',0,1781524800000,'{"type":"session","version":4,"id":"94990821-61fe-4f33-9150-3dc6da3ffcdc","timestamp":"2026-06-15T12:00:00.000Z","cwd":"/w"}');
INSERT INTO "transcript_events" VALUES('94990821-61fe-4f33-9150-3dc6da3ffcdc',1,1781524800000,'{"type":"message","id":"6730b7fe-2884-49ec-954d-6122bdd255eb","parentId":null,"timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"agent:main:direct:staged says 0"}}');
INSERT INTO "transcript_events" VALUES('94990821-61fe-4f33-9150-3dc6da3ffcdc',2,1781524800000,'{"type":"message","id":"6436c9c8-a8c8-4c21-9aad-0d9e4a4f5b98","parentId":"6730b7fe-2884-49ec-954d-6122bdd255eb","timestamp":"2026-06-15T12:00:00.000Z","message":{"role":"user","content":"agent:main:direct:staged says 1"}}');
CREATE TABLE transcript_rewrite_watermarks (
    session_id TEXT PRIMARY KEY REFERENCES session_windows ON DELETE CASCADE, updated_at INTEGER, generation TEXT
);
INSERT INTO "transcript_rewrite_watermarks" VALUES('1d95766c-64e6-4b34-984d-c6a7779d0420',1781524800000,'7a0f25432d4cce2b1ac2f011a1fd57bb');
INSERT INTO "transcript_rewrite_watermarks" VALUES('3fc2bfed-1b4a-42db-89a2-5dcba979036f',1781524800000,'65b592c6c8f0106059d2fd670062a763');
INSERT INTO "transcript_rewrite_watermarks" VALUES('6f39d8eb-6520-4b5b-9bca-daabb0a12e0a',1781524800000,'047cd1062b0406e21e1abbb193680e48');
INSERT INTO "transcript_rewrite_watermarks" VALUES('fb6456da-4c6a-4e8f-bde0-0f7876a3b484',1781524800000,'b42adbd09738aafb88e61dfb2874a1f8');
INSERT INTO "transcript_rewrite_watermarks" VALUES('52bef44d-16b6-4f5e-ab1a-6d42a9b40f60',1781524800000,'8ef64b99faa7432c4e5261fb7462d036');
INSERT INTO "transcript_rewrite_watermarks" VALUES('852f4410-6d5c-41bd-8358-023f9c720605',1781524800000,'5961580237a8fa7d4eeb621888a760cc');
INSERT INTO "transcript_rewrite_watermarks" VALUES('66fb2a49-deaf-4a5f-817c-c70ec9aeab1b',1798774574869,'e3eed2c8f270738d1617fb77f8bfeffa');
INSERT INTO "transcript_rewrite_watermarks" VALUES('b65bf850-fe2b-406b-9b6c-5ac77619f217',1798774575220,'9ad052fc2aeb9b0200fe9adb6b1b558f');
INSERT INTO "transcript_rewrite_watermarks" VALUES('94990821-61fe-4f33-9150-3dc6da3ffcdc',1781524800000,'6f87062ec6834d4bbde80b1f9f4c93fc');
CREATE INDEX starter_nodes_by_current ON session_nodes (current_session_id);
CREATE INDEX starter_windows_by_key ON session_windows (session_key);
CREATE INDEX starter_identities_by_message ON transcript_event_identities (session_id, message_idempotency_key)
    WHERE message_idempotency_key IS NOT NULL;
COMMIT;
