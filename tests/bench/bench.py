"""The benchmark. Start it with tests/bench/run; docs/reference/performance.md has the method."""

import argparse
import contextlib
import functools
import json
import os
import random
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import beside_gateway
import busy
import commands
import daemon_start
import deleting
import erasing
import growth
import inputs
import one_key
import pause_hook
import search
import stores
import undo
import usage
from growth import INGEST
from inputs import GATEWAY_IMPORT, SESSIONS, SPOOL, STATE, STORE, fresh, ours, row_counts, theirs
from measure import Cost, Score, measure, median

from harness import releases


def on_copies(source: Path, home: Path, args: Sequence[str], times: int = 3) -> Cost:
    return median(lambda: ours(fresh(home, source), *args), times)


def floor_on_copies(source: Path, home: Path, mode: str, argument: Path) -> Cost:
    """The floor, on a store that the gateway made."""
    command: list[str | Path] = [os.environ["FLOOR_BIN"], mode, home / STORE, argument]
    return median(lambda: measure(command, inputs.worker_env(fresh(home, source))))


def compare_with_floor(
    score: Score, work: str, gateway: Cost, worker: Cost, floor: Cost, target: float
) -> None:
    """For work where the floor is the target, as SQLite's own writes are most of the cost."""
    ratios = f"{gateway.cpu / worker.cpu:.1f}; the floor: {gateway.cpu / floor.cpu:.1f}"
    print(f"         times less CPU than the gateway, {work}: {ratios}")
    score.at_most(f"times the floor's CPU, {work}", worker.cpu / floor.cpu, target)


def against_the_gateway(score: Score, scratch: Path) -> None:
    source, home = inputs.legacy(scratch / "source", 5000, 20), scratch / "home"
    # This also warms the gateway's compile cache.
    stores.empty(home, "gateway's")
    subprocess.run(["cp", "-a", source / SESSIONS, home / SESSIONS], check=True)
    with_schema = fresh(scratch / "with-schema", home)

    into_starter = on_copies(source, home, ["import"])
    into_schema = on_copies(with_schema, home, ["import"])
    imported_rows = row_counts(home / STORE)
    floor = floor_on_copies(with_schema, home, "import-23", home / SESSIONS)
    assert row_counts(home / STORE) == imported_rows, "they wrote different rows"
    gateway = theirs(fresh(home, source), *GATEWAY_IMPORT)
    score.begin(
        "Import, 5,000 sessions of 20 events",
        gateway=gateway,
        starter=into_starter,
        schema_23=into_schema,
        floor_23=floor,
    )
    score.at_least("times less CPU, into a starter", gateway.cpu / into_starter.cpu, 20)
    compare_with_floor(score, "into schema 23", gateway, into_schema, floor, 1)
    score.at_most("MiB", max(into_starter.mebibytes, into_schema.mebibytes), 64)

    store = fresh(scratch / "store", home)
    for args, target in (
        (("sessions", "--json"), 100),
        (("sessions", "cleanup", "--dry-run", "--json"), 100),
        (("sessions", "cleanup", "--enforce", "--json"), 36),
    ):
        our_args = args[1:] if "cleanup" in args else args
        gateway = theirs(fresh(home, store), *args)
        worker = on_copies(store, home, our_args, 5)
        for count in ("totalCount", "afterCount", "pruned", "capped", "modelRunPruned"):
            both = [json.loads(cost.output).get(count) for cost in (gateway, worker)]
            assert both[0] == both[1], f"they did different work: {count} is {both}"
        score.begin(f"{' '.join(our_args)}, on the gateway's import", gateway=gateway, ours=worker)
        score.at_least("times less CPU", gateway.cpu / worker.cpu, target)
        score.at_most("MiB", worker.mebibytes, 64)

    # `gateway`, `worker` and `home` are now those of `cleanup --enforce`.
    cleaned_rows, plan = row_counts(home / STORE), scratch / "plan.json"
    plan.write_text(ours(fresh(home, store), "cleanup", "--dry-run", "--json").output)
    floor = floor_on_copies(store, home, "cleanup", plan)
    assert row_counts(home / STORE) == cleaned_rows, "they left different rows"
    score.begin("cleanup --enforce, against bare SQLite", floor=floor, ours=worker)
    compare_with_floor(score, "in a cleanup", gateway, worker, floor, 1.25)


def against_the_floor(score: Score, scratch: Path) -> None:
    home, source = scratch / "home", scratch / "source"

    def compare(work: str, mode: str, folder: str, *args: str) -> None:
        command: list[str | Path] = [
            os.environ["FLOOR_BIN"],
            mode,
            home / "floor.sqlite",
            home / folder,
        ]
        floor = median(lambda: measure(command, inputs.worker_env(fresh(home, source))))
        rows = row_counts(home / "floor.sqlite")
        worker = on_copies(source, home, args)
        assert row_counts(home / STORE) == rows, "they wrote different rows"
        score.begin(work, floor=floor, ours=worker)
        score.at_most("times the floor's CPU", worker.cpu / floor.cpu, 2)

    inputs.legacy(source, 5000, 20)
    compare("Import, 5,000 sessions of 20 events", "import", SESSIONS, "import")
    inputs.backlog(source, 100, 1000)
    compare("Ingest, 100,000 messages in 100 files", "ingest", f"{SPOOL}/new", *INGEST)
    inputs.backlog(source, 20_000, 1)
    compare("Ingest, 20,000 files of one message", "ingest", f"{SPOOL}/new", *INGEST)


@contextlib.contextmanager
def daemon(home: Path) -> Iterator[tuple[int, Path]]:
    """Its process id and its log. It may open 1,024 files."""
    log = home / "daemon.log"
    with log.open("w") as sink:
        process = subprocess.Popen(
            [os.environ["SESSIONWARDEN_BIN"]], env=inputs.worker_env(home), stderr=sink
        )
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
    try:
        yield process.pid, log
        assert "ERROR" not in log.read_text(), log.read_text()
    finally:
        process.terminate()
        process.wait()


def latency(score: Score, scratch: Path) -> None:
    home, rng = inputs.imported(inputs.legacy(scratch / "home", 20_000, 20)), random.Random(1)
    override = home / STATE / "sessionwarden/jobs/retention.json5"
    override.parent.mkdir(exist_ok=True)
    for job in ("retention", "probe-prune", "daily-reset", "reclaim"):
        override.with_stem(job).write_text("{enabled: false}")
    numbers = iter(range(10**6))

    def one_message() -> float:
        """Until its file is gone, which is after the commit."""
        time.sleep(rng.uniform(0.01, 0.05))
        number = next(numbers)
        draft, queued = (home / SPOOL / folder / f"{number}.json" for folder in ("tmp", "new"))
        draft.write_text(inputs.message(number, rng))
        began = time.monotonic()
        draft.rename(queued)
        while queued.exists():
            time.sleep(0.0005)
        return (time.monotonic() - began) * 1000

    with daemon(home) as (pid, log):
        time.sleep(5)
        idle = [one_message() for _ in range(300)]
        override.write_text("{enabled: true}")
        os.kill(pid, signal.SIGHUP)
        busy = []
        while "job=retention" not in log.read_text():
            busy.append(one_message())
    p99 = [statistics.quantiles(sample, n=100, method="inclusive")[98] for sample in (idle, busy)]
    score.begin("One message, from rename to commit, beside retention of 20,000 sessions")
    for name, sample, high in zip(("idle", "retention"), (idle, busy), p99, strict=True):
        middle, worst = statistics.median(sample), max(sample)
        print(
            f"  {name:<14}{len(sample)} messages: median {middle:.1f}, p99 {high:.1f}, worst {worst:.1f} ms"
        )
    score.at_most("p99 in ms", p99[1], max(100, 5 * p99[0]))


def at_rest(score: Score, scratch: Path) -> None:
    def cpu_seconds(pid: int) -> float:
        tasks = Path(f"/proc/{pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    homes = {
        agents: inputs.imported(inputs.legacy(scratch / f"rest-{agents}", 20 * agents, 4, agents))
        for agents in (1, 1000)
    }
    with contextlib.ExitStack() as running:
        for home in homes.values():
            ours(home, "--run-once")
        time.sleep(3)
        pids = {agents: running.enter_context(daemon(home))[0] for agents, home in homes.items()}
        time.sleep(30)
        before = {agents: cpu_seconds(pid) for agents, pid in pids.items()}
        time.sleep(120)
        for (agents, pid), mebibytes in zip(pids.items(), (20, 32), strict=True):
            status = dict(
                line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines()
            )
            score.begin(f"Daemon at rest for two minutes, agents: {agents}")
            score.at_most("MiB at its peak", int(status["VmHWM"].split()[0]) / 1024, mebibytes)
            score.at_most("threads", int(status["Threads"]), 16)
            score.at_most("% of a core", (cpu_seconds(pid) - before[agents]) / 120 * 100, 0.5)
            score.at_most("open files", len(list(Path(f"/proc/{pid}/fd").iterdir())), 1024)


def scale(score: Score, scratch: Path) -> None:
    source, home = scratch / "source", scratch / "home"

    def tenfold(
        work: str,
        make: Callable[[int], Path],
        *steps: tuple[str, ...],
        flat: bool,
        target: float = growth.MOST_GROWTH,
    ) -> None:
        costs: dict[tuple[str, ...], list[Cost]] = {step: [] for step in steps}
        for factor in (1, 10):
            make(factor)
            for step in steps:
                costs[step].append(on_copies(source, home, step, 3 if factor == 1 else 1))
                fresh(source, home)
        for step, (small, large) in costs.items():
            score.begin(f"Ten times the {work}: {' '.join(step)}", once=small, ten_times=large)
            score.at_most("times the CPU", large.cpu / small.cpu, target)
            if flat:
                score.at_most("more MiB", large.mebibytes - small.mebibytes, 4)

    pass_ = (("import",), ("--run-once",))
    tenfold("sessions (5,000)", lambda n: inputs.legacy(source, 5000 * n, 4), *pass_, flat=False)
    tenfold(
        "events (200 in each of 200 sessions)",
        lambda n: inputs.legacy(source, 200, 200 * n),
        *pass_,
        flat=True,
    )

    def backlog(factor: int) -> Path:
        return inputs.backlog(source, 100 * factor, 1000)

    by_floor = growth.target_by_floor(score, "backlog", backlog)
    tenfold("backlog (100,000)", backlog, INGEST, flat=True, target=by_floor)
    tenfold(
        "agents (100)", lambda n: inputs.legacy(source, 2000 * n, 4, 100 * n), *pass_, flat=False
    )


def large_transcript(score: Score, scratch: Path) -> None:
    source, home = inputs.legacy(scratch / "source", 4800, 20), scratch / "home"
    whole = on_copies(inputs.with_large_transcript(source, 444_000_000), home, ["import"], 1)
    expected, env = inputs.content_digest(home / STORE), inputs.worker_env(fresh(home, source))
    for _ in range(3):
        process = subprocess.Popen([os.environ["SESSIONWARDEN_BIN"], "import"], env=env)
        time.sleep(whole.wall / 4)
        process.kill()
        assert process.wait() < 0, "the import ended before it was killed"
    resumed = ours(home, "import")
    assert inputs.content_digest(home / STORE) == expected, "the resumed import differs"
    score.begin(
        "Import, 4,800 sessions and a 444 MB transcript", whole=whole, after_3_kills=resumed
    )
    score.at_most("MiB", max(whole.mebibytes, resumed.mebibytes), 64)


def health(score: Score, scratch: Path) -> None:
    """On the gateway's own import, whose larger events are compressed."""
    home = inputs.legacy(scratch / "home", 5000, 20)
    theirs(home, *GATEWAY_IMPORT)
    explain = median(lambda: ours(home, "explain", "--json"), 9)
    checked = median(lambda: ours(home, "health", "--json", codes=(0, 3)), 9)
    score.begin("health, 5,000 sessions of 20 events", explain=explain, health=checked)
    score.at_most("times the CPU of explain", checked.cpu / explain.cpu, 3)


PARTS: dict[str, Callable[[Score, Path], None]] = {
    "gateway": against_the_gateway,
    "floor": against_the_floor,
    "latency": latency,
    "rest": at_rest,
    "scale": scale,
    "large": large_transcript,
    "health": health,
    "hook": pause_hook.run,
    "one-key": one_key.run,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/bench/run")
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument(
        "--release", choices=(releases.V9, releases.V8), default=releases.V9, help="`live`, `busy`"
    )
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="the size of the input, for the parts that take one",
    )
    args = parser.parse_args()
    parts = PARTS | {
        "live": functools.partial(beside_gateway.run, release=args.release, scale=args.scale),
        "later": functools.partial(beside_gateway.run_on_later, scale=args.scale),
        "growth": functools.partial(growth.tenfold, scale=args.scale),
        "erasing": functools.partial(erasing.run, scale=args.scale),
        "commands": functools.partial(commands.run, scale=args.scale),
        "deleting": functools.partial(deleting.run, scale=args.scale),
        "start": functools.partial(daemon_start.run, scale=args.scale),
        "search": functools.partial(search.run, scale=args.scale),
        "undo": functools.partial(undo.run, scale=args.scale),
        "usage": functools.partial(usage.run, scale=args.scale),
        "busy": functools.partial(busy.run, release=args.release),
    }
    chosen, score = (
        args.parts or [*PARTS, "search", "growth", "erasing", "commands", "start"],
        Score(),
    )
    if not set(chosen) <= set(parts):
        parser.error(f"the parts are: {', '.join(parts)}")
    for name in chosen:
        with tempfile.TemporaryDirectory(prefix="sessionwarden-bench-") as scratch:
            parts[name](score, Path(scratch))
    print(
        "\n" + "\n".join(f"MISSED {miss}" for miss in score.missed)
        if score.missed
        else "\nEvery target is met."
    )
    return 1 if score.missed else 0


if __name__ == "__main__":
    sys.exit(main())
