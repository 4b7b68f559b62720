-- Live resets, archivings and deletions whose answer is not known yet. `state` is JSON.
CREATE TABLE calls (id TEXT PRIMARY KEY, agent TEXT NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL);

-- A watch that still has its record stands for such a call.
INSERT INTO calls
SELECT id, state ->> 'agent', state ->> 'key', json_object(
    'id', id, 'agent', state ->> 'agent', 'before', state -> 'before', 'real_activity', state -> 'real_activity',
    'record', state -> 'record', 'sent_at', state -> 'since')
FROM watches WHERE json_type(state, '$.record') = 'object' ORDER BY rowid;

-- A watch may hold the only copy of a message that its call cut off. It goes to the session as a notice, with its
-- text quoted on one line so that it cannot pass for the system's own words.
INSERT INTO notices (agent, key, at, text)
SELECT state ->> 'agent', state ->> 'key', state ->> 'since',
    'A message from ' || (turn.value ->> '$[1].origin') || '. Its text, as a JSON string: '
        || replace(replace(replace(turn.value -> '$[1].text', char(133), '\u0085'), char(8232), '\u2028'), char(8233), '\u2029')
FROM watches, json_each(state, '$.rescues') AS turn WHERE turn.type = 'array' ORDER BY watches.rowid, turn.key;

DROP TABLE watches;
