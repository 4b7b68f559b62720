"""Every command among 1,000 and 100,000 sessions, on a starter and on a gateway's store.

`import`, `prove` and the daemon have parts of their own, and `demo` uses no store of the user's.
"""

import json
import shlex
import shutil
from pathlib import Path

import one_key
import stores
from inputs import fresh, ours
from measure import Cost, Score, median

CODES = (0, 3)
"""With 3, a command has findings."""
MEBIBYTES = {"status": 64}
OTHERS_MEBIBYTES = 128
MESSAGE = {"channel": "telegram", "peer": {"kind": "direct", "id": "42"}, "text": "hello"}

DELETE = "delete {key}"
"""It has to pass over every entry, so it has a floor. See `one_key`."""
# In this order, each repeat on a session of its own. Among 100 times the sessions they may cost twice.
OF_ONE_SESSION = [
    "explain {key}",
    "transcript {key}",
    "history {key}",
    "reset {key}",
    "restore {key}",
    "archive {key}",
    "restore {key}",
    DELETE,
    "restore {key}",
    "move {key} {key}0",
    "route {message}",
    "send --channel telegram --peer 42 hello",
    "spool list",
    "generate completions bash",
    "plugin write {folder}",
]
# These look at every session, or write the store anew. They may cost 120 times as much.
OF_THE_STORE = [
    "status",
    "health",
    "audit",
    "sessions",
    "sessions --limit all",
    "sessions --limit all --json",
    "explain --json",
    "history --limit all --json",
    "usage",
    "search zanzibar",
    "cleanup --dry-run --json",
    "cleanup",
    "--run-once --dry-run",
    "--run-once --offline store",
    "move --orphaned --dry-run",
    "restore --since 1d --job delete --dry-run",
    "setup --dry-run --skip chat --skip plugin --skip proof --skip worker --skip alerts",
    "uninstall --dry-run",
    "export {folder} --key {key}0",
    "export {folder} --person telegram:{peer} --format markdown",
    "export {folder}",
    "erase {key}0 --yes",
]


def measure_all(home: Path) -> list[Cost]:
    (message := home / "message.json").write_text(json.dumps(MESSAGE))

    def run(command: str, number: int) -> Cost:
        shutil.rmtree(folder := home / "written", ignore_errors=True)
        peer = stores.FIRST_PEER + 500 + number
        line = command.format(key=stores.key(number), peer=peer, message=message, folder=folder)
        return ours(home, *shlex.split(line), codes=CODES)

    def repeated(command: str, times: int) -> Cost:
        numbers = iter(range(times))
        return median(lambda: run(command, next(numbers)), times)

    return [repeated(command, 5) for command in OF_ONE_SESSION] + [
        repeated(command, 1) for command in OF_THE_STORE
    ]


def judge(score: Score, kind: str, small: list[Cost], large: list[Cost], floor: Cost) -> None:
    for command, few, many in zip(OF_ONE_SESSION + OF_THE_STORE, small, large, strict=True):
        work = f"{command}, in a {kind} store"
        if command == DELETE:
            one_key.judge(score, work, few, many, floor)
        else:
            score.begin(work, among_few=few, among_many=many)
            target = 2 if command in OF_ONE_SESSION else 120
            score.at_most("times the CPU", many.cpu / few.cpu, target)
        score.at_most("MiB", many.mebibytes, MEBIBYTES.get(command, OTHERS_MEBIBYTES))


def run(score: Score, scratch: Path, scale: float) -> None:
    for kind in stores.KINDS:
        empty = stores.empty(scratch / "empty", kind)
        small, large = (
            measure_all(stores.fill(fresh(scratch / "home", empty), sessions))
            for sessions in (1000, int(100_000 * scale))
        )
        judge(score, kind, small, large, one_key.floor(scratch / "home", one_key.ENTRIES))
