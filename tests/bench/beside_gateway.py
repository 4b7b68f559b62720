"""Resets and a shrink beside a running gateway. docs/reference/performance.md has the method."""

import json
import math
import random
import statistics
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from make_legacy_state import prose
from measure import Score

import free_pages
from free_pages import MIB
from harness import later
from harness.home import Home
from harness.host import Host
from harness.rpc import RpcError

T = TypeVar("T")

SESSIONS = 1000
FREE_MEBIBYTES = 200
QUIET_TURNS = 10
WARM_UP_TURNS = 5
BETWEEN_TURNS = 0.25
# Seconds for the daemon's first pass over every job, before the boundary.
HEAD_START = 6
ALL_RESET_WITHIN = 180
ALL_MARKED_WITHIN = 60
TRIAL_WITHIN = 120
# The run goes on this long after the boundary, so that a near miss still gets its figure.
GIVE_UP_AFTER = 200
DUE = "agent:main:telegram:direct:"
BYSTANDER = "agent:main:explicit:bystander"


@dataclass
class Turns:
    seconds: list[float] = field(default_factory=list)
    unanswered: int = 0

    def take_one(self, host: Host) -> None:
        tag, began = f"#t-{uuid.uuid4().hex}", time.monotonic()
        try:
            answered = tag in json.dumps(host.rpc.turn(BYSTANDER, tag)["result"]["payloads"])
        except (RpcError, TimeoutError) as error:
            print(f"  a turn failed: {error}")
            answered = False
        self.seconds.append(time.monotonic() - began)
        self.unanswered += not answered
        time.sleep(BETWEEN_TURNS)

    def __str__(self) -> str:
        median, worst = statistics.median(self.seconds), max(self.seconds)
        return f"{len(self.seconds)} turns, median {median:.2f} s, worst {worst:.2f} s"


def quiet_turns(host: Host, count: int = QUIET_TURNS) -> list[float]:
    turns = Turns()
    for _ in range(count):
        turns.take_one(host)
    assert not turns.unanswered, f"the gateway does not answer:\n{host.gateway.log[-2000:]}"
    return turns.seconds


def with_turns(host: Host, work: Callable[[], T]) -> tuple[T, Turns]:
    turns = Turns()
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        turns.take_one(host)
        while not working.done():
            turns.take_one(host)
        return working.result(), turns


def judge_turns(score: Score, during: Turns, quiet: Turns) -> None:
    print(f"  quiet:     {quiet}\n  meanwhile: {during}")
    score.at_most("turns not answered", during.unanswered, 0)
    ratio = statistics.median(during.seconds) / statistics.median(quiet.seconds)
    score.at_most("times the quiet latency", ratio, 1.5)


def write_sessions(home: Home, keys: list[str]) -> None:
    """Last used an hour ago: past `reset.quiet`, and fresh until the next boundary."""
    folder, rng, used_at = home.legacy_index().parent, random.Random(1), time.time() - 3600
    millis, iso = int(used_at * 1000), datetime.fromtimestamp(used_at, UTC).isoformat()
    folder.mkdir(parents=True)
    index = {}
    for key in keys:
        session_id = str(uuid.UUID(int=rng.getrandbits(128), version=4))
        times = dict.fromkeys(("updatedAt", "sessionStartedAt", "lastInteractionAt"), millis)
        index[key] = {"sessionId": session_id, **times}
        if key.startswith(DUE):
            to = f"telegram:{key.removeprefix(DUE)}"
            index[key] |= {"chatType": "direct", "lastChannel": "telegram", "lastTo": to}
        events: list[dict[str, object]] = [
            {"type": "session", "version": 3, "id": session_id, "timestamp": iso, "cwd": "/w"}
        ]
        for number, role in enumerate(["user", "assistant"] * 2):
            link = {"id": f"e{number}", "parentId": f"e{number - 1}" if number else None}
            said = {"role": role, "content": [{"type": "text", "text": prose(rng, 3)}]}
            events.append({"type": "message", **link, "timestamp": iso, "message": said})
        lines = "".join(json.dumps(event) + "\n" for event in events)
        (folder / f"{session_id}.jsonl").write_text(lines)
    home.legacy_index().write_text(json.dumps(index))


def zone_with_boundary(at_hour: int, boundary: int) -> str:
    """A POSIX `TZ` in which it is `at_hour` o'clock at the epoch second `boundary`."""
    minutes, seconds = divmod((boundary - at_hour * 3600) % 86_400, 60)
    return f"BENCH{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def count_reset(home: Home, since: float) -> int:
    """By the gateway's store, and not by what the worker says."""
    sql = """SELECT count(*) FROM session_nodes
        WHERE session_key GLOB ? AND json_extract(entry_json, '$.sessionStartedAt') >= ?"""
    return int(home.query(sql, f"{DUE}*", since * 1000)[0][0])


@dataclass
class Resets:
    """The times are seconds after the boundary."""

    count: int = 0
    first: float = math.inf
    last: float = math.inf


def watch_resets(home: Home, sessions: int, boundary: int) -> Resets:
    seen = Resets()
    while seen.count < sessions and time.time() < boundary + GIVE_UP_AFTER:
        time.sleep(0.5 if seen.count else 0.1)
        seen.count = count_reset(home, boundary)
        if seen.count:
            seen.first = min(seen.first, time.time() - boundary)
    if seen.count == sessions:
        seen.last = time.time() - boundary
    return seen


def shrink(score: Score, host: Host, mebibytes: int) -> list[float]:
    """Returns the quiet turns that followed."""
    # The turns before the shrink use a few free pages again.
    free_pages.make(host.home, mebibytes + 1)
    quiet_before = quiet_turns(host)
    free, size = free_pages.free_bytes(host.home), free_pages.bytes_on_disk(host.home)

    def reclaim() -> float:
        began = time.monotonic()
        host.worker.run("--run-once", "--job", "reclaim")
        seconds = time.monotonic() - began
        freed = (size - free_pages.bytes_on_disk(host.home)) / MIB
        print(f"  {freed:.0f} MiB went back in {seconds:.1f} s")
        return freed / seconds

    score.begin(f"Shrink beside {host.release}, {free / MIB:.0f} MiB of free pages")
    speed, during = with_turns(host, reclaim)
    score.at_least("MiB/s", speed, 5)
    score.at_most("MiB left free", free_pages.free_bytes(host.home) / MIB, 1)
    quiet_after = quiet_turns(host)
    judge_turns(score, during, Turns(quiet_before + quiet_after))
    return quiet_after


def reset(score: Score, host: Host, sessions: int, quiet_before: list[float], within: int) -> None:
    score.begin(f"Daily reset beside {host.release}, {sessions:,} sessions due at one boundary")
    boundary = int(time.time()) + HEAD_START
    at_hour = host.home.config["session"]["reset"]["atHour"]
    host.worker.env["TZ"] = zone_with_boundary(at_hour, boundary)
    host.worker.start()
    time.sleep(boundary - time.time() - 0.2)
    assert not count_reset(host.home, boundary - 600), "sessions were reset before the boundary"
    time.sleep(max(0, boundary - time.time()))
    seen, during = with_turns(host, lambda: watch_resets(host.home, sessions, boundary))
    assert host.worker.stop() == 0, host.worker.log[-2000:]
    if seen.count < sessions:
        print(f"  only {seen.count} were reset; the worker's log ends:\n{host.worker.log[-2000:]}")
    score.at_most("seconds to the first", seen.first, 2)
    score.at_most("seconds to the last", seen.last, within)
    judge_turns(score, during, Turns(quiet_before + quiet_turns(host)))


def config_for(release: str) -> dict[str, Any]:
    plugin = Path(__file__).resolve().parents[2] / "plugin"
    return {
        # This has the import make its starter for the release.
        "meta": {"lastTouchedVersion": release},
        "plugins": {
            "allow": ["sessionwarden"],
            "load": {"paths": [str(plugin)]},
            "entries": {"sessionwarden": {"enabled": True}},
        },
        "session": {
            # The gateway stays on UTC, where this hour is far off. It resets only on a message.
            "reset": {"mode": "daily", "atHour": (datetime.now(UTC).hour + 12) % 24},
            "maintenance": {"maxEntries": 100_000},
        },
    }


def start_with_sessions(host: Host, sessions: int) -> None:
    write_sessions(host.home, [f"{DUE}{peer}" for peer in range(1, sessions + 1)])
    host.worker.run("import")
    host.start()
    quiet_turns(host, WARM_UP_TURNS)


def run(score: Score, scratch: Path, release: str, scale: float) -> None:
    sessions = math.ceil(SESSIONS * scale)
    with Host(scratch, release, config_for(release)) as host:
        start_with_sessions(host, sessions)
        # The shrink comes first, or the daemon would start on the free pages by itself.
        quiet = shrink(score, host, math.ceil(FREE_MEBIBYTES * scale))
        reset(score, host, sessions, quiet, ALL_RESET_WITHIN)
        assert host.home.query("PRAGMA integrity_check") == [("ok",)]


def run_on_later(score: Score, scratch: Path, scale: float) -> None:
    """A trial of a build that lacks the internals, and then resets by marks."""
    sessions = math.ceil(SESSIONS * scale)
    with Host(scratch, later.LATER, config_for(later.LATER)) as host:
        later.install(host)
        start_with_sessions(host, sessions)
        score.begin(f"`prove` beside {host.release}, a stand-in for a later release")
        began = time.monotonic()
        host.worker.run("prove")
        score.at_most("seconds", time.monotonic() - began, TRIAL_WITHIN)
        reset(score, host, sessions, quiet_turns(host), ALL_MARKED_WITHIN)
        assert host.home.query("PRAGMA integrity_check") == [("ok",)]
