"""Random kills, a full or read-only disk, and the order of syncs. See docs/reference/reliability.md."""

import contextlib
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import time
from collections import Counter

import pytest

from foreign import ForeignWriter, iso
from harness.host import Host
from harness.ledger import Ledger
from harness.releases import V9
from harness.waiting import wait_for

KILLS = int(os.environ.get("KILLS", "50"))
SEED = int(os.environ.get("SEED", "1"))
HOUR = 3_600_000
KEEP_ARCHIVES = 48 * HOUR
JOBS = ("legacy-import", "spool-ingest", "retention", "daily-reset", "reclaim")
CRASH_POINTS = ("after-intent", "after-store-commit", "after-archives")
CONFIG = {
    "session": {
        "reset": {"mode": "daily", "atHour": 4},
        "maintenance": {"pruneAfter": "36h", "resetArchiveRetention": f"{KEEP_ARCHIVES}ms"},
    }
}


class Workload:
    """Each round is a day, with work for every job."""

    def __init__(self, host):
        self.host, self.ledger, self.random = host, Ledger(), random.Random(SEED)
        self.now = 1_780_000_000_000
        self.clock = host.home.path / "clock"
        host.worker.env["SESSIONWARDEN_TEST_CLOCK"] = str(self.clock)
        host.worker.configure({"journal": {"keep": "9999d"}})

    def next_day(self):
        self.now += 24 * HOUR
        self.clock.write_text(str(self.now))
        self.write_legacy_store()
        for size in [1] * 20 + [60, 120]:
            self.host.worker.spool(*(self.message() for _ in range(size)))

    def message(self):
        name = f"{self.now // (48 * HOUR)}-{self.random.randrange(25)}"
        if self.random.random() < 0.5:
            key = f"agent:main:irc:direct:{name}"
            message = {"channel": "irc", "peer": {"kind": "direct", "id": name}}
        else:
            key, message = f"agent:main:hook:{name}", {"kind": "hook", "hookId": name}
        message["text"] = self.ledger.issue(key, self.now) + " filler" * self.random.randrange(80)
        self.ledger.spooled += 1
        return message | ({"id": self.ledger.spooled} if self.random.random() < 0.7 else {})

    def write_legacy_store(self):
        index_file, index = self.host.home.legacy_index(), {}
        index_file.parent.mkdir(parents=True, exist_ok=True)
        at = self.now - 20 * HOUR
        stamp = iso(at)
        for number in range(20):
            session_id = f"legacy-{self.now}-{number}"
            key = f"agent:main:{'hook' if number % 2 else 'explicit'}:{session_id}"
            index[key] = {"sessionId": session_id, "updatedAt": at, "lastInteractionAt": at}
            events = [{"type": "session", "version": 3, "id": session_id, "timestamp": stamp}]
            for n in range(5):
                message = {"role": "user", "content": self.ledger.issue(key, at)}
                link = {"id": f"e{n}", "parentId": f"e{n - 1}" if n else None, "timestamp": stamp}
                events.append({"type": "message", **link, "message": message})
            lines = "".join(json.dumps(event) + "\n" for event in events)
            index_file.with_name(f"{session_id}.jsonl").write_text(lines)
        index_file.write_text(json.dumps(index))

    def faults(self):
        return self.ledger.faults(self.host.home, self.now - KEEP_ARCHIVES)


def kill_at_random(host):
    work, worker = Workload(host), host.worker
    kills, spans = Counter(), dict.fromkeys(JOBS, 0.05)
    foreign = ForeignWriter(host.home, work.ledger, work.random)

    def write_meanwhile(job):
        # An unfinished import would rightly bring back a session that was deleted under it.
        foreign.change_something(work.now, spare="legacy" if job == "legacy-import" else None)

    work.next_day()
    worker.run("--run-once")
    while min(kills[job] for job in JOBS) < KILLS / len(JOBS):
        work.next_day()
        for job in JOBS:
            # A kill by the clock seldom falls between the two commits, so half the runs begin with one that does.
            if work.random.random() < 0.5:
                worker.env["SESSIONWARDEN_TEST_CRASH"] = work.random.choice(CRASH_POINTS)
                assert worker.run("--run-once", "--job", job, code=None).returncode in (0, -9)
                del worker.env["SESSIONWARDEN_TEST_CRASH"]
                write_meanwhile(job)
            # Up to three kills in a row, so that recovery is killed too.
            for attempt in range(3):
                began = time.monotonic()
                process = worker.start("--run-once", "--job", job)
                try:
                    process.wait(timeout=work.random.uniform(0.1, 1.1) * spans[job])
                    spans[job] = spans[job] if attempt else time.monotonic() - began
                    break
                except subprocess.TimeoutExpired:
                    worker.kill()
                    kills[job] += process.returncode < 0
                    spans[job] *= 1.15
                    write_meanwhile(job)
            worker.run("--run-once", "--job", job)
        assert not worker.spooled() and not worker.spooled("failed")
        assert work.faults() == [], f"after {kills}"
    print(f"\n{kills.total()} kills {dict(kills)}; {len(work.ledger.sent)} messages")
    print(f"{foreign.aimed} foreign changes to sessions of an interrupted batch")
    assert foreign.aimed
    return work


def test_random_kills_lose_nothing(new_host):
    host = new_host(V9, CONFIG)
    work = kill_at_random(host)
    entries = host.home.entries()
    host.start()
    active = {key for key, entry in entries.items() if "archivedAt" not in entry}
    assert set(host.rpc.sessions()) >= {key for key in active if ":direct:" in key}
    latest = [
        key for key, _ in reversed(work.ledger.sent.values()) if ":direct:" in key and key in active
    ]
    assert any("<m" in text for key in latest for _, text in host.rpc.history(key))


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("UPDATE transcript_events SET event_json = '{}' WHERE rowid = @last", "lost"),
        (
            (
                "INSERT INTO transcript_events SELECT session_id, 999, 0, event_json"
                " FROM transcript_events WHERE rowid = @last"
            ),
            "duplicate",
        ),
        ("UPDATE transcript_events SET seq = -1 WHERE rowid = @last", "out of order"),
        ("UPDATE session_transcript_archives SET archive_sha256 = ''", "bad archive"),
        ("UPDATE session_windows SET previous_session_id = 'unrecorded'", "journal"),
    ],
)
def test_the_checker_catches_planted_faults(new_host, damage, fault):
    work = Workload(new_host(V9, CONFIG))
    for _ in range(2):
        work.next_day()
        work.host.worker.run("--run-once")
    assert work.faults() == []
    last = "(SELECT max(rowid) FROM transcript_events WHERE seq > 2)"
    with contextlib.closing(sqlite3.connect(work.host.home.store())) as store, store:
        store.execute(damage.replace("@last", last))
    assert any(found.startswith(fault) for found in work.faults())


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_spool_file_goes_only_after_the_commits_are_synced(new_host):
    host = new_host(V9, CONFIG)
    work, trace = Workload(host), host.home.path / "trace"
    host.worker.spool(work.message())
    host.worker.run("--run-once")
    host.worker.spool(work.message())
    calls = "trace=pwrite64,fsync,fdatasync,unlink,unlinkat,rename,renameat,renameat2"
    command = ["strace", "-fy", "-o", trace, "-e", calls, host.worker.binary]
    subprocess.run(
        [*command, "--run-once", "--job", "spool-ingest"], env=host.worker.env, check=True
    )

    steps = []
    for line in trace.read_text().splitlines():
        if re.search(r"(unlink|rename).*spool/new/", line):
            break
        if found := re.search(
            r"(pwrite|sync)\w*\(\d+<.*/(journal|openclaw-agent)\.sqlite-wal>", line
        ):
            steps.append(f"{found[1]} {found[2]}")
    else:
        pytest.fail("the file was not removed")
    # A new WAL has its header synced first. What counts is how each commit ends.
    ends = [
        step for step, then in zip(steps, [*steps[1:], ""], strict=True) if step[-5:] != then[-5:]
    ]
    assert ends == ["sync journal", "sync openclaw-agent", "sync journal"]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_transcript_goes_only_after_its_archive_is_synced(new_host):
    host = new_host(V9, CONFIG)
    trace, old = host.home.path / "trace", {"kind": "hook", "text": "old", "timestamp": 1.7e9}
    host.worker.spool(*(old | {"hookId": name} for name in "abc"))
    host.worker.run("--run-once", "--job", "spool-ingest")
    command = ["strace", "-fy", "-o", trace, "-e", "trace=pwrite64,fsync,fdatasync"]
    subprocess.run([*command, host.worker.binary, "cleanup"], env=host.worker.env, check=True)

    before_commit = re.split(r"pwrite64\(\d+<\S*agent\.sqlite-wal>", trace.read_text())[0]
    synced = re.findall(r"sync\(\d+<\S*(\.zst|/\.sessionwarden-main)>", before_commit)
    assert synced == [".zst"] * 3 + ["/.sessionwarden-main"] and not host.home.entries()


@pytest.fixture
def host_on_its_own_disk(tmp_path):
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=24m", "none", tmp_path]):
        pytest.skip("cannot mount a tmpfs here")
    try:
        with Host(tmp_path, V9, CONFIG) as host:
            yield host
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_loses_nothing(host_on_its_own_disk):
    host = host_on_its_own_disk
    work, ballast, complaints = Workload(host), host.home.path / "ballast", 0
    for _ in range(4):
        work.next_day()
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(ballast).free)
        # The room grows a little at a time, so that the writes fail at many different places.
        while (done := host.worker.run("--run-once", code=None)).returncode:
            assert done.returncode in (1, 3, 75), done.stderr
            assert re.search("free some space|disk has room", done.stderr), done.stderr
            complaints += 1
            os.truncate(ballast, ballast.stat().st_size - 128 * 1024)
        ballast.unlink()
        assert work.faults() == []
    assert complaints > 10


def test_the_daemon_outlasts_a_read_only_folder(host_on_its_own_disk, tmp_path_factory):
    host = host_on_its_own_disk
    work, worker = Workload(host), host.worker
    worker.log_file = tmp_path_factory.mktemp("log") / "worker.log"
    work.next_day()
    worker.run("--run-once")
    work.next_day()
    (worker.folder / "jobs").mkdir()
    for job in JOBS:
        (worker.folder / f"jobs/{job}.json5").write_text('{schedule: "* * * * * *"}')

    subprocess.run(["mount", "-o", "remount,ro", host.home.path], check=True)
    assert "Read-only file system" in worker.run("--run-once", code=1).stderr
    assert worker.json("sessions")["count"] > 0
    subprocess.run(["mount", "-o", "remount,rw", host.home.path], check=True)

    agents = host.home.state / "agents"
    subprocess.run(["mount", "--bind", "-o", "ro", agents, agents], check=True)
    worker.start()
    wait_for(lambda: "ERROR" in worker.log, "the daemon to complain")
    assert len(worker.spooled()) == 22
    subprocess.run(["umount", "--lazy", agents], check=True)
    wait_for(lambda: not worker.spooled(), "the daemon to recover")
    assert worker.stop() == 0
    worker.run("--run-once")
    assert work.faults() == []
