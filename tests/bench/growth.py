"""Ten times the input, for work that could grow faster."""

import functools
import json
import os
import random
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import inputs
from inputs import SPOOL, STATE, fresh, ours
from make_legacy_state import prose
from measure import Cost, Score, measure, median

INGEST = ("--run-once", "--job", "spool-ingest")
RESET = ("--run-once", "--job", "daily-reset")
AUDIT = ("audit", "--json")
FINDINGS = (0, 3)
"""The exit codes of a command that may have some."""
MOST_GROWTH = 12
"""How many times the CPU ten times the input may take."""
TWO_DAYS_AGO = (datetime.now(UTC) - timedelta(days=2)).isoformat()


def dm(peer: int, rng: random.Random, **fields: Any) -> str:
    message = {"channel": "telegram", "peer": {"kind": "direct", "id": str(peer)}, "id": "1"}
    return json.dumps(message | {"text": prose(rng, 3)} | fields) + "\n"


def spooled(home: Path, files: Sequence[str], config: dict[str, Any]) -> Path:
    folder = fresh(home) / SPOOL / "new"
    folder.mkdir(parents=True)
    session = inputs.UNCAPPED["session"] | config.pop("session", {})
    (home / STATE / "openclaw.json").write_text(json.dumps(config | {"session": session}))
    for number, content in enumerate(files):
        (folder / f"{number:07}.jsonl").write_text(content)
    return home


def in_files(messages: Sequence[str]) -> list[str]:
    return ["".join(messages[start : start + 1000]) for start in range(0, len(messages), 1000)]


def new_sessions(home: Path, count: int) -> Path:
    rng = random.Random(1)
    return spooled(
        home, in_files([dm(peer, rng, timestamp=TWO_DAYS_AGO) for peer in range(count)]), {}
    )


def small_files(home: Path, count: int) -> Path:
    return inputs.backlog(home, count, 1)


def uuid_ids(home: Path, count: int) -> Path:
    rng = random.Random(1)
    ids = (str(uuid.UUID(int=rng.getrandbits(128), version=4)) for _ in range(count))
    return spooled(home, in_files([dm(rng.randrange(inputs.PEERS), rng, id=i) for i in ids]), {})


def links(home: Path, count: int) -> Path:
    rng = random.Random(1)
    linked = {f"person{n}": [f"telegram:{n}", f"discord:{n}"] for n in range(count)}
    config = {"session": {"dmScope": "per-peer", "identityLinks": linked}}
    return spooled(home, in_files([dm(peer, rng) for peer in range(count)]), config)


def bindings(home: Path, count: int) -> Path:
    rng, peers = random.Random(1), [str(peer) for peer in range(count)]
    matches = [{"channel": "telegram", "peer": {"kind": "direct", "id": peer}} for peer in peers]
    config = {
        "bindings": [{"agentId": "main", "match": match} for match in matches],
        "channels": {"telegram": {"dmPolicy": "allowlist", "allowFrom": peers}},
    }
    return spooled(home, in_files([dm(peer, rng) for peer in range(count)]), config)


ROWS: list[tuple[str, Callable[[Path, int], Path], int, list[tuple[str, ...]]]] = [
    ("new sessions", new_sessions, 10_000, [INGEST, RESET, AUDIT]),
    ("files of one message", small_files, 10_000, [INGEST]),
    ("identity links, with a message each", links, 1000, [INGEST, AUDIT]),
    ("bindings and allowFrom entries, with a message each", bindings, 1000, [INGEST, AUDIT]),
]


def measure_steps(home: Path, steps: Sequence[tuple[str, ...]]) -> list[Cost]:
    """Each works on what the one before has left. An audit is brief, so it is repeated."""
    return [
        median(functools.partial(ours, home, *step, codes=FINDINGS), 5)
        if step == AUDIT
        else ours(home, *step)
        for step in steps
    ]


def target_by_floor(score: Score, name: str, make: Callable[[int], Path]) -> float:
    """Ingest may grow as fast as bare SQLite does on the same spool. `make` is given the factor.

    In a larger store, fewer of a batch's rows share a page of the indexes.
    """

    def ingest(home: Path) -> Cost:
        arguments: list[str | Path] = ["ingest", home / "floor.sqlite", home / SPOOL / "new"]
        return measure([os.environ["FLOOR_BIN"], *arguments], inputs.worker_env(home))

    once, ten_times = ingest(make(1)), ingest(make(10))
    score.begin(f"Ten times the {name}: bare SQLite", once=once, ten_times=ten_times)
    growth = round(ten_times.cpu / once.cpu, 2)
    print(f"  times the CPU: {growth}")
    return max(MOST_GROWTH, growth)


def tenfold(score: Score, scratch: Path, scale: float) -> None:
    home = scratch / "home"

    def row(
        name: str,
        make: Callable[[Path, int], Path],
        size: int,
        steps: Sequence[tuple[str, ...]],
        target: float,
    ) -> None:
        small, large = (measure_steps(make(home, n), steps) for n in (size, 10 * size))
        for step, once, ten_times in zip(steps, small, large, strict=True):
            work = f"Ten times {size:,} {name}: {' '.join(step)}"
            score.begin(work, once=once, ten_times=ten_times)
            score.at_most("times the CPU", ten_times.cpu / once.cpu, target)

    for name, make, count, steps in ROWS:
        row(name, make, int(count * scale), steps, MOST_GROWTH)
    messages = int(100_000 * scale)
    by_floor = target_by_floor(score, "UUID ids", lambda n: uuid_ids(home, messages * n))
    row("messages with UUID ids", uuid_ids, messages, [INGEST], by_floor)
