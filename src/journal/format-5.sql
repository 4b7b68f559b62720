-- Work of several steps that is not finished. `claims` is a JSON list of [agent, key], and `work` is JSON whose one
-- field names the kind. An operation with a `not_before` has not begun, and can still be called off.
CREATE TABLE operations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    asked_at INTEGER NOT NULL,
    not_before INTEGER,
    claims TEXT NOT NULL,
    work TEXT NOT NULL
);
CREATE INDEX operations_by_time ON operations (not_before);

-- Where a move took the session, in its last record under the old key.
ALTER TABLE history ADD COLUMN to_agent TEXT;
ALTER TABLE history ADD COLUMN to_key TEXT;

-- Earlier formats have the new key only at the end of the reason. A key without an agent stayed in its own.
UPDATE history SET to_key = substr(reason, 26) WHERE deed = 'move' AND reason GLOB 'the operator moved it to *';
UPDATE history SET to_agent = iif(to_key GLOB 'agent:*:*', substr(to_key, 7, instr(substr(to_key, 7), ':') - 1), agent)
WHERE to_key IS NOT NULL;
UPDATE intents SET effects = json_set(effects, '$.records', json((
    SELECT json_group_array(json(iif(to_key IS NULL, record, json_set(record, '$.moved_to', json_array(
        iif(to_key GLOB 'agent:*:*', substr(to_key, 7, instr(substr(to_key, 7), ':') - 1), agent), to_key)))))
    FROM (SELECT value AS record,
        iif(value ->> 'reason' GLOB 'the operator moved it to *', substr(value ->> 'reason', 26), NULL) AS to_key
        FROM json_each(effects, '$.records')))))
WHERE instr(effects, '"the operator moved it to ');

-- An erasure that had begun was a mark, with its JSON in the name.
INSERT INTO operations (asked_at, claims, work)
SELECT at, (SELECT json_group_array(json_array(erasure ->> 'agent', value)) FROM json_each(erasure, '$.keys')),
    json_object('erase', json(erasure))
FROM (SELECT at, substr(name, 9) AS erasure FROM marks WHERE name GLOB 'erasure:*') ORDER BY at;
DELETE FROM marks WHERE name GLOB 'erasure:*';

-- A rule's deletion stood for the erasure that was to follow at once, so it has no grace to wait for. Its age was
-- judged by times that are gone, so it counts as old.
INSERT INTO operations (asked_at, not_before, claims, work)
SELECT at, 0, json_array(json_array(agent, key)), json_object('erase', json_object(
    'agent', agent, 'keys', json_array(key), 'is_by_rule', json('true'), 'reason', reason,
    'deleted', json_object(
        'record', id,
        'noted', json_array(
            CAST(coalesce(undo ->> '$.entry.updatedAt', 0) AS INTEGER), json_object('updated_at', 1, 'active_at', 1)),
        'entry', coalesce(undo -> 'entry', json_object('sessionId', session_id)) -> '$')))
FROM history AS deletion
WHERE deed = 'delete' AND cause = 'erase'
    AND (agent, key) NOT IN (
        SELECT claim.value ->> 0, claim.value ->> 1 FROM operations, json_each(claims) AS claim WHERE not_before IS NULL)
    AND id NOT IN (
        SELECT earlier.id FROM history AS restore JOIN history AS earlier USING (agent, key)
        WHERE restore.deed = 'restore' AND earlier.deed = 'delete' AND earlier.id < restore.id)
ORDER BY id;
