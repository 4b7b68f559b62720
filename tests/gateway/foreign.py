"""Changes a store between a worker's death and its recovery, as a gateway that ran meanwhile could."""

import contextlib
import hashlib
import json
import random
import sqlite3
import uuid
from datetime import UTC, datetime

import zstandard

from harness.home import Home
from harness.ledger import Ledger


class ForeignWriter:
    def __init__(self, home: Home, ledger: Ledger, chance: random.Random) -> None:
        self.home, self.ledger, self.random = home, ledger, chance
        self.aimed = 0
        """How many changes hit a session of an interrupted batch."""

    def interrupted_keys(self) -> set[str]:
        sql = "SELECT value ->> 'key' FROM intents, json_each(effects, '$.records')"
        with contextlib.closing(
            sqlite3.connect(self.home.state / "sessionwarden/journal.sqlite")
        ) as db:
            return {key for (key,) in db.execute(sql)}

    def change_something(self, now: int, spare: str | None = None) -> None:
        """Prefers the sessions of an interrupted batch. Keys that contain `spare` are left alone."""
        interrupted = self.interrupted_keys()
        with contextlib.closing(sqlite3.connect(self.home.store())) as store, store:
            store.execute("PRAGMA foreign_keys = ON")
            sessions = store.execute(
                "SELECT session_key, current_session_id FROM session_nodes"
            ).fetchall()
            sessions = [row for row in sessions if not (spare and spare in row[0])]
            targets = [row for row in sessions if row[0] in interrupted] or sessions
            for key, session_id in self.random.sample(targets, min(3, len(targets))):
                self.aimed += key in interrupted
                self.append(store, key, session_id, now)
                for change in self.random.choice([[], [self.reset], [self.delete]]):
                    change(store, key, session_id, now)

    def append(self, store: sqlite3.Connection, key: str, session_id: str, now: int) -> None:
        message = {"role": "user", "content": self.ledger.issue_foreign(now)}
        event = {"type": "message", "id": uuid.uuid4().hex, "parentId": None, "message": message}
        sql = """INSERT INTO transcript_events (session_id, seq, created_at, event_json)
            SELECT ?1, max(seq) + 1, ?2, ?3 FROM transcript_events WHERE session_id = ?1"""
        store.execute(sql, [session_id, now, json.dumps(event | {"timestamp": iso(now)})])

    def reset(self, store: sqlite3.Connection, key: str, session_id: str, now: int) -> None:
        new_id = str(uuid.uuid4())
        entry = {"sessionId": new_id, "previousSessionId": session_id, "updatedAt": now}
        store.execute(
            """UPDATE session_nodes SET current_session_id = ?, entry_json = ?, updated_at = ?,
            archived_at = NULL WHERE session_key = ?""",
            [new_id, json.dumps(entry), now, key],
        )
        store.execute(
            """INSERT INTO session_windows (session_id, session_key, previous_session_id, created_at,
            updated_at) VALUES (?1, ?2, ?3, ?4, ?4)""",
            [new_id, key, session_id, now],
        )
        header = {"type": "session", "version": 4, "id": new_id, "timestamp": iso(now)}
        store.execute(
            "INSERT INTO transcript_events VALUES (?, 0, ?, ?)", [new_id, now, json.dumps(header)]
        )
        self.ledger.foreign_actions.append(("reset", session_id))

    def delete(self, store: sqlite3.Connection, key: str, session_id: str, now: int) -> None:
        windows = "SELECT session_id FROM session_windows WHERE session_key = ?"
        for (window,) in store.execute(windows, [key]).fetchall():
            events = "SELECT event_json FROM transcript_events WHERE session_id = ? ORDER BY seq"
            text = "".join(f"{event}\n" for (event,) in store.execute(events, [window]))
            blob, generation = zstandard.compress(text.encode()), uuid.uuid4().hex
            name = f"{window}.jsonl.deleted.{iso(now).replace(':', '-')}.{generation}.zst"
            self.home.legacy_index().with_name(name).write_bytes(blob)
            store.execute(
                """INSERT INTO session_transcript_archives (session_key, session_id, generation,
                reason, created_at, published_at, archive_name, archive_sha256, encoding, archive_blob)
                VALUES (?1, ?2, ?3, 'deleted', ?4, ?4, ?5, ?6, 'zstd', ?7)""",
                [key, window, generation, now, name, hashlib.sha256(blob).hexdigest(), blob],
            )
        store.execute("DELETE FROM session_nodes WHERE session_key = ?", [key])
        self.ledger.foreign_actions.append(("delete", session_id))


def iso(at: int) -> str:
    moment = datetime.fromtimestamp(at / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
