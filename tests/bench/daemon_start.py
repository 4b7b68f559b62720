"""The daemon's peak memory among 100,000 sessions, from its start with metrics.

The store is a starter, as `stores.fill` makes it. The peak is the process's high-water mark once
every job, the metrics and the alerts have been through the store. The second start comes two days
later, when every session is due for its reset, and lasts until all are made.
"""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import inputs
import stores
from measure import Score

MEBIBYTES = 64
# The keys of the due sessions and a writer's cache come on top of the start.
MEBIBYTES_WITH_RESETS = 96
PATIENCE = 600
DAY = 86_400


def peak_mebibytes(home: Path, env: dict[str, str], is_through: Callable[[str], bool]) -> float:
    """`is_through` is given the daemon's log, followed by its metrics."""
    log, metrics = home / "daemon.log", home / "metrics.prom"
    metrics.write_text("")
    command: list[str | Path] = [os.environ["SESSIONWARDEN_BIN"], "-v", "--metrics-file", metrics]
    with log.open("w") as sink:
        process = subprocess.Popen(command, env=inputs.worker_env(home) | env, stderr=sink)
    try:
        deadline = time.monotonic() + PATIENCE
        while not is_through(log.read_text() + metrics.read_text()):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
            time.sleep(0.2)
        assert "ERROR" not in log.read_text(), log.read_text()
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024
    finally:
        process.terminate()
        process.wait()


def measure_starts(score: Score, home: Path, sessions: int) -> None:
    def has_looked(said: str) -> bool:
        jobs = ("probe-prune", "retention", "daily-reset", "idle-sweep", "reclaim")
        signs = [f'job{{job={job}}}:agent{{agent="main"}}: close' for job in jobs]
        signs += ["examined the store for alerts", f'kind="direct",state="active"}} {sessions}']
        return all(sign in said for sign in signs)

    def has_reset(said: str) -> bool:
        made = [line for line in said.splitlines() if 'action="reset"' in line]
        return has_looked(said) and sum(float(line.split()[-1]) for line in made) == 2 * sessions

    score.begin(f"The daemon's start with metrics, among {sessions:,} sessions")
    score.at_most("MiB", peak_mebibytes(home, {}, has_looked), MEBIBYTES)
    (clock := home / "clock").write_text(str(int((time.time() + 2 * DAY) * 1000)))
    later = {"SESSIONWARDEN_TEST_CLOCK": str(clock)}
    with_resets = peak_mebibytes(home, later, has_reset)
    score.at_most("MiB, with every reset due", with_resets, MEBIBYTES_WITH_RESETS)


def run(score: Score, scratch: Path, scale: float) -> None:
    sessions = int(100_000 * scale)
    measure_starts(
        score, stores.fill(stores.empty(scratch / "home", "starter"), sessions), sessions
    )
