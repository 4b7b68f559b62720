"""`usage` against the gateway's first report of the same. docs/reference/performance.md has the method."""

import json
import math
import os
import random
import time
from collections.abc import Iterator
from pathlib import Path

from inputs import ours
from make_legacy_state import conversation, iso, new_uuid
from measure import Cost, Score, median

from harness.home import Home
from harness.host import Host
from harness.releases import V9

SESSIONS = 5000
EVENTS_EACH = 200
SPAN_MS = 5 * 86_400_000
# The gateway counts as idle once it takes less than this share of a core.
IDLE = 0.05


def message_texts(rng: random.Random) -> Iterator[tuple[str, str]]:
    """Each message's role, and its JSON without the closing brace."""
    for message in conversation(rng):
        if usage := message.get("usage"):
            usage["cost"]["total"] = usage["cost"]["input"] = usage["totalTokens"] * 3e-6
        yield message["role"], json.dumps(message, ensure_ascii=False, separators=(",", ":"))[:-1]


def write_sessions(home: Home, name: str, count: int) -> None:
    """For speed, the sessions share a few hundred conversations. Times and ids are their own."""
    rng, now, index = random.Random(name), int(time.time() * 1000), {}
    sources = [message_texts(rng) for _ in range(min(count, 200))]
    texts = [[next(source) for _ in range(EVENTS_EACH - 1)] for source in sources]
    home.legacy_index().parent.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        session_id, began = new_uuid(rng), now - 3_600_000 - rng.randrange(SPAN_MS)
        header = {"type": "session", "version": 3, "id": session_id, "timestamp": iso(began)}
        lines, parent, at = [json.dumps(header | {"cwd": "/w"})], "null", began
        for place, (role, text) in enumerate(texts[number % len(texts)]):
            at, event_id = at + 1000, f'"{session_id[:-4]}{place:04x}"'
            if role == "user":
                run_id = event_id
            about = f'"senderId":"{number}"' if role == "user" else f'"runId":{run_id}'
            lines.append(
                f'{{"type":"message","id":{event_id},"parentId":{parent},"timestamp":"{iso(at)}",'
                f'"message":{text},"timestamp":{at},"__openclaw":{{{about}}}}}}}'
            )
            parent = event_id
        home.legacy_index().with_name(f"{session_id}.jsonl").write_text("\n".join(lines) + "\n")
        key = f"agent:main:telegram:direct:{name}{number}"
        index[key] = {"sessionId": session_id, "updatedAt": at, "sessionStartedAt": began}
    home.legacy_index().write_text(json.dumps(index))


def cpu_seconds(pid: int) -> float:
    """With its threads, and its children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def cpu_once_idle(pid: int) -> float:
    while True:
        before = cpu_seconds(pid)
        time.sleep(3)
        if cpu_seconds(pid) - before < 3 * IDLE:
            return before


def first_report(host: Host) -> Cost:
    """The first call starts the work in the background. Asking again before its end would add to it."""
    (lock,) = host.home.state.glob("tmp/*/gateway.state.lock")
    pid = json.loads(lock.read_text())["pid"]
    cpu_before, began, calls = cpu_once_idle(pid), time.monotonic(), 1
    while (report := host.rpc.call("sessions.usage", range="7d"))["cacheStatus"][
        "status"
    ] != "fresh":
        cpu_once_idle(pid)
        calls += 1
    assert calls > 1, "the gateway had its report ready"
    peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
    cpu, wall = cpu_seconds(pid) - cpu_before, time.monotonic() - began
    return Cost(cpu, wall, int(peak) / 1024, json.dumps(report["totals"]))


def run(score: Score, scratch: Path, scale: float) -> None:
    count = max(2, math.ceil(SESSIONS * scale))
    with Host(scratch, V9, {"session": {"maintenance": {"mode": "warn"}}}) as host:
        # A store in schema 23 can only come from the gateway, whose import of all would take ten minutes.
        write_sessions(host.home, "1", 1)
        host.gateway.cli("doctor", "--session-sqlite", "import", "--session-sqlite-all-agents")
        write_sessions(host.home, "2", count - 1)
        ours(scratch, "import")
        worker = median(lambda: ours(scratch, "usage", "--json"))
        host.start()
        gateway = first_report(host)
    our_total, theirs = json.loads(worker.output)["total"], json.loads(gateway.output)
    assert our_total["tokens"] == theirs["totalTokens"] > 0, (our_total, theirs)
    assert math.isclose(our_total["cost"], theirs["totalCost"], rel_tol=1e-6), (our_total, theirs)
    score.begin(f"usage of {count * EVENTS_EACH:,} events", gateway=gateway, ours=worker)
    score.at_least("times less CPU", gateway.cpu / worker.cpu, 20)
    score.at_most("MiB", worker.mebibytes, 64)
