PRAGMA journal_mode = WAL;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE correspondents (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    peer TEXT NOT NULL,
    PRIMARY KEY (agent, key, channel, account, peer)
) WITHOUT ROWID;
CREATE TABLE dispatches (identity BLOB PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE history (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    job TEXT NOT NULL,
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    deed TEXT NOT NULL,
    reason TEXT NOT NULL,
    session_id TEXT,
    undo TEXT
);
INSERT INTO "history" VALUES(1,1781524800000,'spool-ingest','main','agent:main:telegram:direct:42','create','1 message from the spool','f222a041-5545-4ee6-a507-29cca0b4674e',NULL);
INSERT INTO "history" VALUES(2,1781524800000,'spool-ingest','main','agent:main:slack:channel:c1:thread:17.2','notice','a system event (exec), queued for the next message','e7c411f2-1edc-41ca-804b-3e5de436223e',NULL);
INSERT INTO "history" VALUES(3,1781524800000,'spool-ingest','main','agent:main:slack:channel:c1:thread:17.2','create','1 message from the spool','e7c411f2-1edc-41ca-804b-3e5de436223e',NULL);
INSERT INTO "history" VALUES(4,1781524800000,'spool-ingest','main','agent:main:hook:deploy','create','1 message from the spool','3cd7bcd0-7c1a-4c2a-8e22-3323a4c389e9',NULL);
INSERT INTO "history" VALUES(5,1781524800000,'spool-ingest','main','agent:main:cron:digest:run:r1','create','1 message from the spool','ce1763d4-03ec-496a-89e9-488f1e25c453',NULL);
INSERT INTO "history" VALUES(6,1781524800000,'retention','main','agent:main:hook:deploy','delete','it is older than session.maintenance.pruneAfter (30d)','3cd7bcd0-7c1a-4c2a-8e22-3323a4c389e9','{"entry":{"sessionId":"3cd7bcd0-7c1a-4c2a-8e22-3323a4c389e9","lifecycleRevision":"261b1f81-ea49-4599-a614-66f38312910c","updatedAt":1777593600000,"sessionStartedAt":1777593600000,"createdAt":1777593600000,"createdVia":"run","delivery":{"kind":"none"},"lastInteractionAt":1777593600000},"archives":["3cd7bcd0-7c1a-4c2a-8e22-3323a4c389e9.jsonl.deleted.2026-06-15T12-00-00.000Z.e0fe5215b4449097d4f67d353061a2bd.zst"]}');
INSERT INTO "history" VALUES(7,1781524800000,'idle-sweep','main','agent:main:telegram:direct:42','reset','it has been idle for over 1h (session.reset)','f222a041-5545-4ee6-a507-29cca0b4674e','{"entry":{"sessionId":"f222a041-5545-4ee6-a507-29cca0b4674e","lifecycleRevision":"50b59f58-c934-43c8-9892-37e66a5e4299","updatedAt":1781514000000,"sessionStartedAt":1781514000000,"createdAt":1781514000000,"createdVia":"channel","delivery":{"kind":"external","route":{"channel":"telegram","accountId":"default","target":{"to":"telegram:42"}},"context":{"channel":"telegram","to":"telegram:42","accountId":"default"},"origin":{"provider":"telegram","to":"telegram:42","accountId":"default","chatType":"direct"}},"lastInteractionAt":1781514000000,"chatType":"direct"},"archives":[]}');
CREATE TABLE intents (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, effects TEXT NOT NULL);
INSERT INTO "intents" VALUES(1,'main','{"witnesses":[{"Event":{"session_id":"543ee745-3c53-4be8-8345-7a50b4adf351","event_id":"01a2cbc1-abb7-7591-ae68-d88f981ff1e2"}}],"records":[{"at":1781524800000,"job":"spool-ingest","key":"agent:main:telegram:direct:43","deed":"create","cause":"spool","reason":"1 message from the spool","session_id":"543ee745-3c53-4be8-8345-7a50b4adf351","undo":null}],"receipts":[[[14825788520536037941,1],-5145638030926582187]],"cleared_notices":[],"notices":[],"real_activity":[],"deleted":[],"destroyed":[],"purges":[]}');
CREATE TABLE job_runs (
    job TEXT PRIMARY KEY,
    started_at INTEGER NOT NULL,
    duration_ms INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    summary TEXT NOT NULL,
    last_success_at INTEGER,
    runs INTEGER NOT NULL,
    failures INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "job_runs" VALUES('daily-reset',1781524800000,0,'done','nothing to do',1781524800000,1,0);
INSERT INTO "job_runs" VALUES('idle-sweep',1781524800000,0,'done','1 reset',1781524800000,1,0);
INSERT INTO "job_runs" VALUES('legacy-import',1781524800000,0,'done','nothing to do',1781524800000,1,0);
INSERT INTO "job_runs" VALUES('probe-prune',1781524800000,0,'done','nothing to do',1781524800000,1,0);
INSERT INTO "job_runs" VALUES('reclaim',1781524800000,0,'done','nothing to do',1781524800000,1,0);
INSERT INTO "job_runs" VALUES('retention',1781524800000,0,'done','3 active, 0 archived, 1 deleted',1781524800000,1,0);
INSERT INTO "job_runs" VALUES('spool-ingest',1781524800000,0,'done','5 delivered',1781524800000,1,0);
CREATE TABLE marks (name TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE notices (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, at INTEGER NOT NULL, text TEXT NOT NULL);
INSERT INTO "notices" VALUES(1,'main','agent:main:slack:channel:c1:thread:17.2',1781524800000,'Disk is 91% full');
CREATE TABLE purges (agent TEXT NOT NULL, key TEXT NOT NULL, session_id TEXT NOT NULL, PRIMARY KEY (agent, session_id)) WITHOUT ROWID;
CREATE TABLE real_activity (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    stamp INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) WITHOUT ROWID;
INSERT INTO "real_activity" VALUES('main','agent:main:telegram:direct:42',1781524800000,1781514000000,1781514000000);
CREATE TABLE receipts (identity BLOB PRIMARY KEY, digest INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "receipts" VALUES(X'73FD2B847F107F299F26E2437E036C4B',7227349200520157019);
INSERT INTO "receipts" VALUES(X'77B33F127AD8E16CE65663149DDA0D21',3963190151581307360);
INSERT INTO "receipts" VALUES(X'9889F32F4D690D23B48BDD60793D4EED',764107051683954772);
INSERT INTO "receipts" VALUES(X'A28A2543C297DFDF00000000000003E9',7656979710353168207);
INSERT INTO "receipts" VALUES(X'AE85951809A13C30AD7F17B7EB3BFE6C',3374896549418809496);
CREATE TABLE tallies (deed TEXT NOT NULL, cause TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (deed, cause)) WITHOUT ROWID;
INSERT INTO "tallies" VALUES('create','spool',4);
INSERT INTO "tallies" VALUES('delete','prune-stale',1);
INSERT INTO "tallies" VALUES('notice','exec',1);
INSERT INTO "tallies" VALUES('reset','idle',1);
CREATE TABLE watches (id TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE INDEX notices_by_session ON notices (agent, key);
INSERT INTO "dispatches" VALUES(X'00000000000000010000000000000002','{"first_sent_at":1781524800000,"sent_at":1781524801000,"session_ids":["s1"],"failures":1,"last_failure":"refused","retry_at":1781524801000,"ends":{"session_id":"s0","revision":"r0"}}');
INSERT INTO "watches" VALUES('w1','{"id":"w1","agent":"main","key":"agent:main:telegram:direct:42","before":{"session_id":"s0","revision":null},"real_activity":{"updated_at":1781514000000,"active_at":1781514000000},"record":null,"since":1781524800000,"until":1781524800100,"rescues":[[[1,2],{"origin":"an unnamed sender","text":"cut off","reply_to":{"channel":"telegram","account":"default","to":"telegram:42","thread_id":null,"kind":"direct","from":null}}]]}');
COMMIT;
