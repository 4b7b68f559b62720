"""What no index spares a command on one key, against the floor for it.

Another entry may name a transcript of the key, so `delete` passes over every entry. Its floor is
one SQL query that looks for an id in each. No index leads from a key to its archives either, so
some commands pass over the archives' rows and the names in the folder. Their floor is one query by
key and one listing. A row has the command's CPU in a store of 1,000 sessions, and in one from
which a rule has deleted 10,000 of 20,000.
"""

import contextlib
import json
import os
import sqlite3
import time
from pathlib import Path

import stores
from inputs import SESSIONS, STATE, STORE, fresh, ours
from measure import Cost, Score, median

RULE = {"key": stores.key(10_000)[:-4] + "*", "olderThan": "1s", "action": "delete"}
ENTRIES = "SELECT count(*) FROM session_nodes WHERE instr(entry_json, 'no-such-session-id')"
ARCHIVES = "SELECT count(*) FROM session_transcript_archives WHERE session_key = 'no-such-key'"
# In this order, each repeat on a session of its own.
COMMANDS = [
    "explain {key}",
    "transcript {key}",
    "history {key}",
    "reset {key}",
    "restore {key}",
    "delete {key}",
    "restore {key}",
    "move {key} {key}0",
]


def floor(home: Path, query: str, folder: str | None = None) -> Cost:
    def once() -> Cost:
        cpu, wall = time.process_time(), time.monotonic()
        with contextlib.closing(sqlite3.connect(home / STORE)) as db:
            db.execute(query).fetchall()
        if folder:
            os.listdir(home / folder)
        return Cost(time.process_time() - cpu, time.monotonic() - wall, 0, "")

    return median(once, 5)


def judge(score: Score, work: str, few: Cost, many: Cost, least: Cost) -> None:
    """Beyond twice its cost in a small store, it may take twice the floor."""
    score.begin(work, among_few=few, among_many=many, floor=least)
    score.at_most("times the CPU among few and the floor", many.cpu / (few.cpu + least.cpu), 2)


def measure_all(home: Path) -> list[Cost]:
    def repeated(command: str) -> Cost:
        lines = (command.format(key=stores.key(number)) for number in range(5))
        return median(lambda: ours(home, *next(lines).split()), 5)

    return [repeated(command) for command in COMMANDS]


def with_archives(home: Path) -> Path:
    config = home / STATE / "sessionwarden/config.json5"
    config.write_text(json.dumps({"retention": {"rules": [RULE]}}))
    time.sleep(1)
    ours(home, "cleanup", "--enforce")
    config.unlink()
    assert len(list((home / SESSIONS).iterdir())) == 20_000, "not two archives for each"
    return home


def run(score: Score, scratch: Path) -> None:
    for kind in stores.KINDS:
        empty = stores.empty(scratch / "empty", kind)
        small = measure_all(stores.fill(fresh(scratch / "home", empty), 1000))
        home = with_archives(stores.fill(fresh(scratch / "home", empty), 20_000))
        floors = {"delete": floor(home, ENTRIES)}
        of_archives = floor(home, ARCHIVES, SESSIONS)
        for command, few, many in zip(COMMANDS, small, measure_all(home), strict=True):
            work = f"{command}, beside 20,000 archives, in a {kind} store"
            judge(score, work, few, many, floors.get(command.split()[0], of_archives))
