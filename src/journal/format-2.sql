-- Messages on their way into a running gateway. `state` is JSON.
CREATE TABLE dispatches (identity BLOB PRIMARY KEY, state TEXT NOT NULL) WITHOUT ROWID;

-- Live resets, archives and deletions that may have cut off a turn. `state` is JSON.
CREATE TABLE watches (id TEXT PRIMARY KEY, state TEXT NOT NULL);
