-- Without these, work on one key reads the whole history. They are no part of the format: every query gives the same
-- answer without them, and SQLite keeps them up for a worker that does not know them.
CREATE INDEX IF NOT EXISTS history_by_key ON history (key);
CREATE INDEX IF NOT EXISTS history_with_undo ON history (session_id) WHERE undo IS NOT NULL;
CREATE INDEX IF NOT EXISTS history_of_moves ON history (id) WHERE to_key IS NOT NULL;
CREATE INDEX IF NOT EXISTS history_of_restores ON history (key) WHERE deed = 'restore';
CREATE INDEX IF NOT EXISTS kept_rows_of_earlier_transcripts ON kept_rows (transcript_id) WHERE transcript_id != session_id;
