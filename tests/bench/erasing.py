"""Erasing at scale: by rules, many keys at once, and beside a large spool file.

A rule is timed over both of its passes, the one that begins the grace and the one that erases, on
a test clock. Meanwhile another connection asks for the store's write lock every millisecond, and
its longest wait counts. Writing the store anew is a job of its own, which is timed apart.

One key and 50 are erased from the same store, after a first erasure has written it anew.
"""

import contextlib
import json
import os
import random
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import inputs
import stores
from growth import dm
from inputs import SPOOL, STATE, STORE, fresh, ours
from measure import Cost, Score, measure

DAY_MS = 86_400_000
DUE = {"kind": "direct", "olderThan": "10d"}
RULES: dict[str, dict[str, Any]] = {
    "An erase rule": {"rules": [DUE | {"action": "erase"}]},
    "A text rule": {"text": [DUE]},
}
SPOOL_BYTES = 159 << 20
MEBIBYTES = 64


def longest_wait(store: Path, done: threading.Event) -> float:
    """In seconds."""
    longest = 0.0
    with contextlib.closing(sqlite3.connect(store, timeout=0, isolation_level=None)) as db:
        asked = time.monotonic()
        while not done.wait(0.001):
            with contextlib.suppress(sqlite3.OperationalError):
                db.executescript("BEGIN IMMEDIATE; ROLLBACK")
                longest, asked = max(longest, time.monotonic() - asked), time.monotonic()
    return longest


def run_job(home: Path, job: str, days_on: int) -> Cost:
    (clock := home / "clock").write_text(str(int(time.time() * 1000) + days_on * DAY_MS))
    env = inputs.worker_env(home) | {"SESSIONWARDEN_TEST_CLOCK": str(clock)}
    return measure([os.environ["SESSIONWARDEN_BIN"], "--run-once", "--job", job], env)


def by_rule(home: Path, retention: dict[str, Any]) -> tuple[Cost, float]:
    """What both passes cost, and how long another writer had to wait."""
    (home / STATE / "sessionwarden/config.json5").write_text(json.dumps({"retention": retention}))
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        waited = pool.submit(longest_wait, home / STORE, done)
        try:
            first, last = run_job(home, "retention", 11), run_job(home, "retention", 13)
        finally:
            done.set()
    with contextlib.closing(sqlite3.connect(home / STORE)) as db:
        left = """SELECT 1 FROM transcript_events WHERE event_json ->> '$.message.role' = 'user'
            UNION ALL SELECT 1 FROM session_transcript_archives"""
        assert not db.execute(left).fetchone(), last.output
    peak = max(first.mebibytes, last.mebibytes)
    return Cost(first.cpu + last.cpu, first.wall + last.wall, peak, ""), waited.result()


def rules(score: Score, scratch: Path, empty: Path, kind: str, sessions: int) -> None:
    filled = [
        stores.fill(fresh(scratch / name, empty), count)
        for name, count in (("few", sessions), ("many", 10 * sessions))
    ]
    for name, retention in RULES.items():
        (once, _), (ten_times, waited) = (
            by_rule(fresh(scratch / "home", like), retention) for like in filled
        )
        rewrite = run_job(scratch / "home", "reclaim", 13)
        work = f"{name}, on ten times {sessions:,} sessions of a {kind} store"
        score.begin(work, once=once, ten_times=ten_times, rewrite=rewrite)
        score.at_most("times the CPU", ten_times.cpu / once.cpu, 12)
        score.at_most("ms that another writer waits", waited * 1000, 200)


def erase(home: Path, numbers: range) -> Cost:
    cost = ours(home, "erase", *map(stores.key, numbers), "--yes", "--json")
    assert len(json.loads(cost.output)["sessions"]) == len(numbers)
    return cost


def many_keys(score: Score, home: Path, sessions: int) -> None:
    erase(stores.fill(home, sessions), range(1))
    one, fifty = erase(home, range(1, 2)), erase(home, range(2, sessions, sessions // 50))
    score.begin(f"erase among {sessions:,} sessions of a gateway's store", one=one, fifty=fifty)
    score.at_most("times the CPU of one key", fifty.cpu / one.cpu, 1.2)
    score.at_most("MiB", max(one.mebibytes, fifty.mebibytes), MEBIBYTES)


def as_array(lines: str) -> bytes:
    return ("[" + ",".join(lines.splitlines()) + "]").encode()


def spool_files(size: int) -> Iterator[tuple[str, str, bytes]]:
    """Each with what it is and its name. All its messages are for the key of its number."""
    formats: list[tuple[str, str, int, Callable[[str], bytes]]] = [
        ("lines", "backlog.jsonl", size, str.encode),
        ("lines in UTF-16", "backlog.jsonl", size // 2, lambda lines: lines.encode("utf-16")),
        ("an array on one line", "backlog.json", size, as_array),
    ]
    for number, (what, name, length, encode) in enumerate(formats):
        line = dm(stores.FIRST_PEER + number, random.Random(1), text="0" * 1000)
        yield what, name, encode(line * (length // len(line)))


def beside_backlog(score: Score, home: Path, size: int) -> None:
    stores.fill(home, 1000)
    for number, (what, name, content) in enumerate(spool_files(size)):
        (path := home / SPOOL / "new" / name).write_bytes(content)
        others = erase(home, range(500 + number, 501 + number))
        assert path.read_bytes() == content
        theirs = erase(home, range(number, number + 1))
        assert not path.exists() or b"0000" not in path.read_bytes()
        path.unlink(missing_ok=True)
        work = f"erase beside a spool file of {size >> 20} MiB, as {what}"
        score.begin(work, all_others=others, all_theirs=theirs)
        score.at_most("MiB", max(others.mebibytes, theirs.mebibytes), MEBIBYTES)


def run(score: Score, scratch: Path, scale: float) -> None:
    empty = {kind: stores.empty(scratch / kind, kind) for kind in stores.KINDS}
    for kind in stores.KINDS:
        rules(score, scratch, empty[kind], kind, int(1000 * scale))
    many_keys(score, fresh(scratch / "home", empty["gateway's"]), int(100_000 * scale))
    beside_backlog(score, fresh(scratch / "home", empty["starter"]), int(SPOOL_BYTES * scale))
