-- What was done. `undo` is JSON: the entry before a reset or delete, and the archives made.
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

-- Batches whose store commit is not known yet. `effects` is JSON.
CREATE TABLE intents (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, effects TEXT NOT NULL);

-- Messages that have taken effect: a hash of source and id, and a hash of the text.
CREATE TABLE receipts (identity BLOB PRIMARY KEY, digest INTEGER NOT NULL) WITHOUT ROWID;

-- System events waiting for their session's next message.
CREATE TABLE notices (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, at INTEGER NOT NULL, text TEXT NOT NULL);
CREATE INDEX notices_by_session ON notices (agent, key);

-- A session's times from before a reset. They hold while its updatedAt equals `stamp`.
CREATE TABLE real_activity (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    stamp INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
) WITHOUT ROWID;

-- Who the spool has let into a session that two people could come to share.
CREATE TABLE correspondents (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    channel TEXT NOT NULL,
    account TEXT NOT NULL,
    peer TEXT NOT NULL,
    PRIMARY KEY (agent, key, channel, account, peer)
) WITHOUT ROWID;

-- Large transcripts whose rows are still being removed, a few at a time.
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

-- Running totals, which outlast the history.
CREATE TABLE tallies (deed TEXT NOT NULL, cause TEXT NOT NULL, count INTEGER NOT NULL, PRIMARY KEY (deed, cause)) WITHOUT ROWID;

-- Single times, such as when a gateway was last seen running.
CREATE TABLE marks (name TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;

-- Messages on their way into a running gateway. `state` is JSON.
CREATE TABLE dispatches (identity BLOB PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;

-- Live resets, archives and deletions that may have cut off a turn. `state` is JSON.
CREATE TABLE watches (id TEXT PRIMARY KEY, state TEXT NOT NULL);
