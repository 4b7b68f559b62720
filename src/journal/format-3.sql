-- The store's rows that a deletion or a reset took besides the entry and the events, for `restore`.
-- `session_id` is that of the history's record. `transcript_id` is NULL for the rows of the key itself, whose `events`
-- counts the current transcript. `rows` is compressed JSON lines.
CREATE TABLE kept_rows (
    agent TEXT NOT NULL,
    key TEXT NOT NULL,
    session_id TEXT NOT NULL,
    transcript_id TEXT,
    events INTEGER NOT NULL,
    rows BLOB NOT NULL
);
CREATE INDEX kept_rows_by_session ON kept_rows (agent, session_id);

-- JSON, for a transcript that a limit destroys: how it stood then. Any other is purged only while an archive holds it.
ALTER TABLE purges ADD COLUMN doomed TEXT;
