PRAGMA journal_mode = WAL;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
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
INSERT INTO history VALUES(1,1781524800000,'spool-ingest','main','agent:main:telegram:direct:42','notice','a system event (exec), queued for the next message','497668a5-8c16-461b-9877-5169d0f4b5ef',NULL);
INSERT INTO history VALUES(2,1781524800000,'spool-ingest','main','agent:main:telegram:direct:42','create','1 message from the spool','497668a5-8c16-461b-9877-5169d0f4b5ef',NULL);
INSERT INTO history VALUES(3,1781524800000,'retention','main','agent:main:explicit:notes','archive','it is older than session.maintenance.pruneAfter (30d)','4e121545-5607-4134-8041-76ac0426fd9a',NULL);
CREATE TABLE intents (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, effects TEXT NOT NULL);
CREATE TABLE receipts (identity BLOB PRIMARY KEY, digest INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO receipts VALUES(X'a28a2543c297dfdfdc20b2dc32540395',7656979710353168207);
CREATE TABLE notices (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, at INTEGER NOT NULL, text TEXT NOT NULL);
INSERT INTO notices VALUES(1,'main','agent:main:telegram:direct:42',1781524800000,'Disk is 91% full');
CREATE TABLE real_activity (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    stamp INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) WITHOUT ROWID;
CREATE TABLE correspondents (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    peer TEXT NOT NULL,
    PRIMARY KEY (agent, key, channel, account, peer)
) WITHOUT ROWID;
CREATE TABLE purges (agent TEXT NOT NULL, key TEXT NOT NULL, session_id TEXT NOT NULL, PRIMARY KEY (agent, session_id)) WITHOUT ROWID;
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
INSERT INTO job_runs VALUES('retention',1781524800000,0,'done','1 active, 1 archived, 0 deleted',1781524800000,1,0);
INSERT INTO job_runs VALUES('spool-ingest',1781524800000,0,'done','2 delivered',1781524800000,1,0);
CREATE TABLE tallies (deed TEXT NOT NULL, cause TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (deed, cause)) WITHOUT ROWID;
INSERT INTO tallies VALUES('archive','archive-age',1);
INSERT INTO tallies VALUES('create','spool',1);
INSERT INTO tallies VALUES('notice','exec',1);
CREATE TABLE marks (name TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO marks VALUES('gateway-seen',1781524800000);
CREATE TABLE dispatches (identity BLOB PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE calls (id TEXT PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL);
INSERT INTO calls VALUES('5708d027-f61d-490a-9542-00d48f6d5a32','main','agent:main:telegram:direct:42','{"id":"5708d027-f61d-490a-9542-00d48f6d5a32","agent":"main","before":{"session_id":"497668a5-8c16-461b-9877-5169d0f4b5ef","revision":"10e40c59-55ad-451f-bac2-81359ffaa062"},"real_activity":{"updated_at":1781524800000,"active_at":1781524800000},"record":{"at":1781524800000,"job":"reset","key":"agent:main:telegram:direct:42","deed":"reset","cause":"manual","reason":"the operator asked for it","session_id":"497668a5-8c16-461b-9877-5169d0f4b5ef","undo":null},"sent_at":1798756006001}');
CREATE INDEX notices_by_session ON notices (agent, key);
COMMIT;
