"""Runs a command and takes its CPU time, wall time and peak memory; and keeps the score."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    mebibytes: float
    output: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.cpu:8.3f} s CPU {self.wall:8.3f} s wall {self.mebibytes:7.1f} MiB"


def measure(
    command: Sequence[str | Path], env: dict[str, str], codes: Sequence[int] = (0,)
) -> Cost:
    """GNU time takes the memory: a child of this process would start with its high-water mark."""
    os.sync()
    with (
        tempfile.NamedTemporaryFile("r") as peak,
        tempfile.TemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as errors,
    ):
        began = time.monotonic()
        timed: list[str | Path] = ["/usr/bin/time", "-f", "%M", "-o", peak.name, *command]
        process = subprocess.Popen(
            timed, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - began
        output.seek(0)
        if os.waitstatus_to_exitcode(status) not in codes:
            errors.seek(0)
            raise RuntimeError(f"{command} failed:\n{(output.read() + errors.read())[-2000:]}")
        kibibytes = int(peak.read().split()[-1])  # After a note on the exit code, if there is one.
        return Cost(usage.ru_utime + usage.ru_stime, wall, kibibytes / 1024, output.read())


def median(run: Callable[[], Cost], times: int = 3) -> Cost:
    costs = [run() for _ in range(times)]
    middle = statistics.median_low(cost.cpu for cost in costs)
    return next(cost for cost in costs if cost.cpu == middle)


@dataclass
class Score:
    missed: list[str] = field(default_factory=list)
    work: str = ""

    def begin(self, work: str, **costs: Cost) -> None:
        self.work = work
        print(f"\n{work}")
        for name, cost in costs.items():
            print(f"  {name:<14}{cost}")

    def at_most(self, what: str, value: float, target: float) -> None:
        self._judge(f"{what}: {value:.2f} (target: at most {target:g})", value <= target)

    def at_least(self, what: str, value: float, target: float) -> None:
        self._judge(f"{what}: {value:.1f} (target: at least {target:g})", value >= target)

    def _judge(self, line: str, met: bool) -> None:
        print(f"  {'met   ' if met else 'MISSED'} {line}", flush=True)
        if not met:
            self.missed.append(f"{self.work}: {line}")
