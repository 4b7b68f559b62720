"""Stores of many sessions, each reset once: a starter, or one that the gateway made."""

import contextlib
import json
import random
import shutil
import sqlite3
from pathlib import Path

import inputs
from growth import INGEST, RESET, TWO_DAYS_AGO, dm, in_files
from inputs import GATEWAY_IMPORT, SESSIONS, SPOOL, STATE, STORE, fresh, ours, theirs

KINDS = ("starter", "gateway's")
CONFIG = {
    "session": {
        "dmScope": "per-channel-peer",
        "reset": {"mode": "daily"},
        "maintenance": {"maxEntries": 1_000_000},
    }
}
FIRST_PEER = 5_000_000


def key(number: int) -> str:
    return f"agent:main:telegram:direct:{FIRST_PEER + number}"


def empty(home: Path, kind: str) -> Path:
    """A store in schema 23 can only come from the gateway."""
    if kind == "starter":
        (fresh(home) / STATE).mkdir()
        return home
    theirs(inputs.legacy(home, 1, 0), *GATEWAY_IMPORT)
    with contextlib.closing(sqlite3.connect(home / STORE)) as seeded:
        seeded.executescript("PRAGMA foreign_keys = ON; DELETE FROM session_nodes")
    shutil.rmtree(home / SESSIONS)
    return home


def fill(home: Path, sessions: int) -> Path:
    """Each session has a message from two days ago, then a daily reset, then one from now."""
    rng, folder = random.Random(1), home / SPOOL / "new"
    (home / STATE / "openclaw.json").write_text(json.dumps(CONFIG))
    folder.mkdir(parents=True, exist_ok=True)

    def ingest(**fields: str) -> None:
        messages = [dm(FIRST_PEER + number, rng, **fields) for number in range(sessions)]
        for number, content in enumerate(in_files(messages)):
            (folder / f"{fields['id']}-{number:07}.jsonl").write_text(content)
        ours(home, *INGEST, "--offline", "store")

    ingest(id="1", timestamp=TWO_DAYS_AGO)
    ours(home, *RESET)
    ingest(id="2")
    return home
