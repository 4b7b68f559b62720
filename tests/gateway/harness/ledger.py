"""Checks a state directory against what was put into it, with none of the worker's own code."""

import contextlib
import hashlib
import json
import re
import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import zstandard

from harness.home import Home

TOKEN = re.compile(r"<m(\d+)>")
FOREIGN_TOKEN = re.compile(r"<f(\d+)>")


@dataclass
class Ledger:
    """Each message carries a token `<mN>`, and N rises within a session."""

    sent: dict[int, tuple[str, int]] = field(default_factory=dict)
    """By number: the session key, and when the message was written."""
    spooled: int = 0
    seen: set[int] = field(default_factory=set)
    foreign_messages: list[int] = field(default_factory=list)
    """When another writer added the message with the token `<fN>`. These keep to no order."""
    foreign_actions: list[tuple[str, str]] = field(default_factory=list)
    """That writer's resets and deletions, each with its session id."""

    def issue_foreign(self, at: int) -> str:
        self.foreign_messages.append(at)
        return f"<f{len(self.foreign_messages) - 1}>"

    def issue(self, key: str, at: int) -> str:
        self.sent[len(self.sent)] = (key, at)
        return f"<m{len(self.sent) - 1}>"

    def faults(self, home: Home, destroyable_before: int) -> list[str]:
        """A message older than `destroyable_before` may be gone, if it was seen here earlier."""
        found: list[str] = []
        transcripts = read_transcripts(home, found)
        counts: Counter[int] = Counter()
        runs = defaultdict(list)
        for key, text in transcripts.values():
            numbers = [int(number) for number in TOKEN.findall(text)]
            counts.update(numbers)
            found += [f"misrouted: {n} in {key}" for n in numbers if self.sent[n][0] != key]
            runs[key].append(numbers)
        for key, parts in runs.items():
            joined = [number for part in sorted(parts) for number in part]
            if joined != sorted(joined):
                found.append(f"out of order: {key}")
        for number, (_, at) in self.sent.items():
            if counts[number] > 1:
                found.append(f"duplicate: {number}")
            elif not counts[number] and not (at < destroyable_before and number in self.seen):
                found.append(f"lost: {number}")
        self.seen.update(counts)
        foreign = Counter(FOREIGN_TOKEN.findall("".join(text for _, text in transcripts.values())))
        for number, at in enumerate(self.foreign_messages):
            if foreign[str(number)] != 1 and (foreign[str(number)] or at >= destroyable_before):
                found.append(f"foreign message {number}: {foreign[str(number)]} copies")
        return found + journal_faults(home, transcripts, self) + sqlite_faults(home)


def read_transcripts(home: Home, found: list[str]) -> dict[str, tuple[str, str]]:
    """By session id: the key and all the text, from the live rows and the archives."""
    sql = """SELECT session_id, session_key, (SELECT group_concat(event_json, char(10)) FROM
        (SELECT event_json FROM transcript_events e WHERE e.session_id = w.session_id ORDER BY seq))
        FROM session_windows w"""
    transcripts = {session_id: (key, text or "") for session_id, key, text in home.query(sql)}
    folder = home.legacy_index().parent
    files = {path.name for path in folder.glob("*")} - {"imported"}
    sql = """SELECT session_id, session_key, archive_name, archive_blob, archive_sha256
        FROM session_transcript_archives"""
    for session_id, key, name, blob, checksum in home.query(sql):
        if name not in files or (folder / name).read_bytes() != blob:
            found.append(f"no archive file, or not the row's: {name}")
        if hashlib.sha256(blob).hexdigest() != checksum or session_id in transcripts:
            found.append(f"bad archive: {name}")
        files.discard(name)
        text = zstandard.ZstdDecompressor().decompressobj().decompress(blob).decode()
        if json.loads(text.splitlines()[0])["id"] != session_id:
            found.append(f"archive of another session: {name}")
        transcripts[session_id] = (key, text)
    found += [f"stray file: {name}" for name in files]
    return transcripts


def journal_faults(
    home: Home, transcripts: dict[str, tuple[str, str]], ledger: Ledger
) -> list[str]:
    spooled = ledger.spooled
    uri = (home.state / "sessionwarden/journal.sqlite").as_uri() + "?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as journal:
        history: list[Any] = journal.execute(
            "SELECT deed, session_id, reason FROM history"
        ).fetchall()
        unsettled = journal.execute("SELECT 1 FROM intents UNION SELECT 1 FROM purges").fetchall()
        sound = journal.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    done: dict[str, Counter[str]] = defaultdict(Counter)
    # An action that the worker wrongly takes for its own then counts twice.
    for action, session_id, *_ in history + ledger.foreign_actions:
        done[action][session_id] += 1
    windows = dict(home.query("SELECT session_id, previous_session_id FROM session_windows"))
    entries = home.entries().values()
    archived = {entry["sessionId"] for entry in entries if "archivedAt" in entry}
    current = {entry["sessionId"] for entry in entries}
    stored = sum(
        int(why.split()[0]) for action, _, why in history if action in ("create", "append")
    )
    deleted_keys = {
        key for session_id, (key, _) in transcripts.items() if session_id not in windows
    }
    recorded_keys = {transcripts[gone][0] for gone in done["delete"] if gone in transcripts}
    agreements = {
        "settled and sound": sound and not unsettled,
        f"records {spooled} messages, not {stored}": stored == spooled,
        "has each reset and deletion once": set((done["reset"] | done["delete"]).values()) <= {1},
        "has each reset": set(windows.values()) - {None} <= set(done["reset"]),
        "has no reset that did not happen": not current & set(done["reset"]),
        "has each archiving": archived <= set(done["archive"]),
        "has each deletion": deleted_keys <= recorded_keys,
        "has no deletion that did not happen": not set(windows) & set(done["delete"]),
        "has an archive for each deletion": set(done["delete"]) <= {*transcripts, *done["destroy"]},
    }
    return [f"journal: not true: {claim}" for claim, holds in agreements.items() if not holds]


def sqlite_faults(home: Home) -> list[str]:
    checks = (
        "SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok'",
        "PRAGMA foreign_key_check",
        "SELECT session_key FROM session_nodes WHERE entry_valid != 1",
    )
    return [f"sqlite: {row}" for sql in checks for row in home.query(sql)]
