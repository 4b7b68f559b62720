"""On generated stores, `maxDiskBytes` destroys nothing that the gateway's own cleanup keeps."""

import base64
import contextlib
import json
import os
import random
import re
import shutil
import sqlite3
import string
import time

import pytest
import zstandard

from harness.releases import V8, V9

SEED = int(os.environ.get("SEED", "1"))
DAY = 86_400_000
KIB = 1024
NOW = int(time.time() * 1000)
MAX_BYTES, HIGH_WATER = 4096 * KIB, 4036 * KIB
# How far each agent's store is over the budget. They end in different tiers, and the last in none.
KIB_OVER = {"main": 20, "a1": 200, "a2": 360, "a3": 3000}
MARK = re.compile(r"<([a-z-]+) ([a-z]{24})>")
CAPPED = {"archiveReason": "active-session-cap"}
# Each of these has an earlier transcript that its entry does not name.
PROTECTED = {
    "main": {},
    "explicit:kept": {},
    "explicit:pinned": {"pinnedAt": NOW - DAY},
    "explicit:recent": {"updatedAt": NOW},
    "explicit:by-hand": {"archiveReason": "manual"},
    "explicit:by-age": {"archiveReason": "age-retention"},
    "telegram:direct:capped": CAPPED,
}


class Store:
    """Writes one agent's sessions as a legacy folder. Each transcript has a mark: `<TIER WORD>`."""

    def __init__(self, home, agent):
        self.home, self.agent, self.random = home, agent, random.Random(f"{SEED} {agent}")
        self.folder = home.legacy_index(agent).parent
        self.folder.mkdir(parents=True)
        self.index, self.earlier = {}, {}
        for number in range(3):
            self.session(f"hook:{number}", "archive", 30)
            self.session(f"explicit:capped-{number}", "capped", 70, **CAPPED)
            self.session(f"telegram:direct:{number}", "protected", 0)
            self.earlier_transcript(f"telegram:direct:{number}", "earlier", 70)
        for key, fields in PROTECTED.items():
            self.session(key, "protected", 1, **fields)
            self.earlier_transcript(key, "protected", 2)
        named = self.earlier_transcript("explicit:rotated", "protected", 2)
        self.session("explicit:rotated", "protected", 0, previousSessionId=named)
        home.legacy_index(agent).write_text(json.dumps(self.index))
        for _ in range(2):
            self.transcript("file", 20, ".deleted.2026-01-01T00-00-00.000Z")

    def some_time(self):
        return NOW - self.random.randrange(2 * DAY, 20 * DAY)

    def transcript(self, tier, kibibytes, suffix=""):
        word = "".join(self.random.choices(string.ascii_lowercase, k=24))
        session_id = self.random.randbytes(8).hex()
        # The bulk is not searchable, as the gateway's removals make its search index grow.
        bulk = self.random.randbytes(int(kibibytes * KIB * self.random.uniform(0.5, 1)))
        stamp = {"timestamp": "2026-01-01T00:00:00.000Z"}
        message = {
            "role": "user",
            "content": f"<{tier} {word}>",
            "bulk": base64.b64encode(bulk).decode(),
        }
        events = [
            {"type": "session", "version": 3, "id": session_id, **stamp},
            {"type": "message", "id": "m", "parentId": None, **stamp, "message": message},
        ]
        path = self.folder / f"{session_id}.jsonl{suffix}"
        path.write_text("".join(json.dumps(event) + "\n" for event in events))
        os.utime(path, (self.some_time() / 1000,) * 2)
        return session_id

    def session(self, rest, tier, kibibytes, **fields):
        entry = {"sessionId": self.transcript(tier, kibibytes), "updatedAt": self.some_time()}
        if "archiveReason" in fields:
            entry["archivedAt"] = self.some_time()
        self.index[f"agent:{self.agent}:{rest}"] = entry | fields
        return entry["sessionId"]

    def earlier_transcript(self, owner, tier, kibibytes):
        """A session of its own, until `hand_over`."""
        rest = f"explicit:earlier-{len(self.earlier)}"
        self.earlier[f"agent:{self.agent}:{rest}"] = f"agent:{self.agent}:{owner}"
        return self.session(rest, tier, kibibytes)

    def connect(self):
        return contextlib.closing(
            sqlite3.connect(self.home.store(self.agent), isolation_level=None)
        )

    def hand_over(self):
        with self.connect() as db:
            for key, owner in self.earlier.items():
                sql = "UPDATE session_windows SET session_key = ? WHERE session_key = ?"
                db.execute(sql, [owner, key])
                db.execute("DELETE FROM session_nodes WHERE session_key = ?", [key])

    def size(self):
        files = [self.home.store(self.agent), *self.folder.glob("*.jsonl.*")]
        return sum(file.stat().st_size for file in files)

    def fill_to(self, size):
        with self.connect() as db:
            db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
            assert self.size() < size
            db.execute("CREATE TABLE ballast AS SELECT zeroblob(?)", [size - self.size()])

    def marks(self):
        """Those that can still be read, from the database or from an archive."""
        texts = [file.read_bytes() for file in self.folder.glob("*.jsonl.*")]
        with self.connect() as db:
            texts += [
                value for row in db.execute("SELECT * FROM transcript_events") for value in row
            ]
        return {mark for text in texts for mark in MARK.findall(plain(text))}


def plain(value):
    if isinstance(value, bytes) and value.startswith(zstandard.FRAME_HEADER):
        value = zstandard.ZstdDecompressor().decompressobj().decompress(value)
    return str(value)


@contextlib.contextmanager
def on_a_copy(folder):
    original = folder.rename(folder.parent.parent / "original")
    shutil.copytree(original, folder)
    yield
    shutil.rmtree(folder)
    original.rename(folder)


@pytest.mark.long
@pytest.mark.parametrize("release", [V9, V8])
def test_the_budget_destroys_a_subset_of_what_the_gateways_cleanup_does(new_host, release):
    host = new_host(release)
    home, worker = host.home, host.worker
    roster = {"ownership": "explicit", "defaults": {"systemAgent": {"agentId": "main"}}}
    home.configure({"agents": roster | {"entries": {agent: {} for agent in KIB_OVER}}})
    stores = [Store(home, agent) for agent in KIB_OVER]
    worker.configure({"retention": {"rules": [{"kind": "hook", "olderThan": "1ms"}]}})
    worker.run("import")
    worker.run("cleanup", "--all-agents")
    for store in stores:
        store.hand_over()
        if release == V8:
            with store.connect() as db:
                db.execute("ALTER TABLE session_nodes DROP COLUMN legacy_acp_migration_json")
    host.start()
    host.gateway.stop()
    for store in stores:
        store.fill_to(MAX_BYTES + KIB_OVER[store.agent] * KIB)
    limits = {"maxDiskBytes": MAX_BYTES, "highWaterBytes": HIGH_WATER, "preserveRecent": "1d"}
    home.configure({"session": {"maintenance": limits}})
    worker.configure({"retention": {"rules": [{"key": "explicit:kept", "keep": "forever"}]}})
    before = {store: store.marks() for store in stores}

    with on_a_copy(home.state / "agents"):
        host.gateway.cli("sessions", "cleanup", "--enforce", "--all-agents")
        theirs = {store: before[store] - store.marks() for store in stores}
    worker.run("--run-once", "--job", "reclaim")
    ours = {store: before[store] - store.marks() for store in stores}

    for store in stores:
        print(
            store.agent, "destroyed by the gateway:", len(theirs[store]), "by us:", len(ours[store])
        )
        assert ours[store] <= theirs[store], store.agent
        assert not ours[store] or store.size() <= MAX_BYTES, store.agent
        content = home.store(store.agent).read_bytes()
        # The search index stores a word without the letters that it shares with the one before.
        assert not [word for _, word in ours[store] if word[4:].encode() in content]
        assert home.query("PRAGMA integrity_check", agent=store.agent) == [("ok",)]
    tiers = {"archive", "file", "earlier"} | ({"capped"} if release == V9 else set())
    assert {tier for store in stores for tier, _ in ours[store]} == tiers
    assert len({len(marks) for marks in theirs.values()}) > 2, "the gateway stops where it can"
    assert theirs[stores[-1]] and not ours[stores[-1]], "a budget that cannot be met"
    listed = json.loads(host.gateway.cli("sessions", "--all-agents", "--json").stdout)["sessions"]
    assert {f"agent:{agent}:main" for agent in KIB_OVER} <= {row["key"] for row in listed}
