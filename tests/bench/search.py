"""`search` for a rare word, for a common one, and in compressed events.

A rare word is sought in 5,000 sessions of 200 events: by the worker in a starter, and by ripgrep,
on one thread and in any letter case, in the JSONL files that were imported. Both must find every
message that was given the word. The floor has SQLite step through the same rows and look at none.
That alone takes about twice the CPU of ripgrep, so the target is set by the floor.

A common word is in most of 100,000 sessions. The time runs from the start of the process until
the first match has come through a pipe.

The compressed events are in a gateway's store of 1,000 sessions of 200 events. Each event of 1 KiB
or more is packed as 2026.9.6 packs it, and the same search is measured before and after.
"""

import contextlib
import json
import os
import shutil
import sqlite3
import statistics
import subprocess
import time
from pathlib import Path

import inputs
import stores
import zstandard
from inputs import SESSIONS, STORE, ours
from measure import Cost, Score, measure, median

RARE, COMMON = "zanzibar", "the"
EVENTS_EACH = 200
ONE_MARKED_IN = 128
SMALLEST_PACKED = 1024
# The least that the schema accepts beside a compressed event.
OUTLINE = {"version": 1, "report": {"kind": "canonical"}, "reset": {}, "model": {}} | dict.fromkeys(
    ("modelBytes", "modelWithoutCheckpointBytes", "withoutCustomDataBytes"), 0
)


def add_rare_word(home: Path) -> int:
    """Ends some transcripts with a long message that has it. Returns how many."""
    files = sorted((home / SESSIONS).glob("*.jsonl"))[::ONE_MARKED_IN]
    for file in files:
        last = json.loads(file.read_bytes().splitlines()[-1])
        said = {"role": "user", "content": f"Where is the {RARE.title()} ledger? " * 40}
        event = last | {"id": "marked", "parentId": last["id"], "message": said}
        with file.open("a") as lines:
            lines.write(json.dumps(event) + "\n")
    return len(files)


def search_rare(home: Path, marked: int) -> Cost:
    cost = median(lambda: ours(home, "search", RARE, "--json"), 5)
    assert len(json.loads(cost.output)["matches"]) == marked > 0
    return cost


def rare_word(score: Score, home: Path, sessions: int) -> None:
    marked = add_rare_word(inputs.legacy(home, sessions, EVENTS_EACH))
    env = inputs.worker_env(inputs.imported(home))
    flags = ["--threads=1", "--no-ignore", "--ignore-case", "--fixed-strings"]
    command: list[str | Path] = [shutil.which("rg") or "rg", *flags, RARE, home / SESSIONS]
    ripgrep = median(lambda: measure(command, env), 5)
    assert ripgrep.output.count("\n") == marked
    command = [os.environ["FLOOR_BIN"], "read", home / STORE, "event_json"]
    floor, worker = median(lambda: measure(command, env), 5), search_rare(home, marked)
    work = f"search for a rare word in {sessions * EVENTS_EACH:,} events, with {marked} matches"
    score.begin(work, ripgrep=ripgrep, floor=floor, ours=worker)
    ours_over, floor_over = (cost.cpu / ripgrep.cpu for cost in (worker, floor))
    print(f"  times the CPU of ripgrep: {ours_over:.2f} (the floor: {floor_over:.2f})")
    score.at_most("times the floor's CPU", worker.cpu / floor.cpu, 1.5)
    score.at_most("MiB", worker.mebibytes, 64)


def first_match_ms(home: Path) -> float:
    command, began = [os.environ["SESSIONWARDEN_BIN"], "search", COMMON], time.monotonic()
    with subprocess.Popen(command, env=inputs.worker_env(home), stdout=subprocess.PIPE) as process:
        assert process.stdout
        heading, first = process.stdout.readline(), process.stdout.readline()
        took = time.monotonic() - began
        process.kill()
    assert heading.startswith(b"== "), heading
    assert COMMON.encode() in first.lower(), first
    return took * 1000


def common_word(score: Score, home: Path, sessions: int) -> None:
    stores.fill(stores.empty(home, "starter"), sessions)
    whole = ours(home, "search", COMMON)
    score.begin(f"search for a common word among {sessions:,} sessions", all_matches=whole)
    first = statistics.median(first_match_ms(home) for _ in range(5))
    score.at_most("ms to the first match", first, 100)
    score.at_most("MiB", whole.mebibytes, 128)


def pack_large_events(store: Path) -> int:
    """Returns how many."""
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as db:
        db.create_function("packed", 1, lambda text: compressor.compress(text.encode()))
        # The schema's checks use it, and SQLite has it only since 3.43.
        db.create_function("octet_length", 1, lambda text: len(text.encode()), deterministic=True)
        packed = db.execute(
            """UPDATE transcript_events SET event_json = NULL, event_zstd = packed(event_json),
            navigation_json = json_set(?, '$.navigation.message.role', event_json ->> '$.message.role')
            WHERE event_utf8_bytes >= ?""",
            [json.dumps(OUTLINE), SMALLEST_PACKED],
        ).rowcount
        db.execute("VACUUM")
    return packed


def compressed_events(score: Score, scratch: Path, home: Path, sessions: int) -> None:
    source = inputs.legacy(scratch / "source", sessions, EVENTS_EACH)
    marked = add_rare_word(source)
    (source / SESSIONS).rename(home / SESSIONS)
    plain = search_rare(inputs.imported(home), marked)
    packed = pack_large_events(home / STORE)
    compressed = search_rare(home, marked)
    work = f"search for a rare word in {sessions * EVENTS_EACH:,} events, {packed:,} compressed"
    score.begin(work, plain=plain, compressed=compressed)
    score.at_most("times the CPU of the same events in plain", compressed.cpu / plain.cpu, 1.5)
    score.at_most("MiB", compressed.mebibytes, 64)


def run(score: Score, scratch: Path, scale: float) -> None:
    rare_word(score, scratch / "rare", int(5000 * scale))
    common_word(score, scratch / "common", int(100_000 * scale))
    gateways = stores.empty(scratch / "compressed", "gateway's")
    compressed_events(score, scratch, gateways, int(1000 * scale))
