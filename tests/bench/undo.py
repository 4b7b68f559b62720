"""One command undoes a wrong rule beside a running gateway."""

import math
import re
import time
from pathlib import Path

from beside_gateway import (
    DUE,
    WARM_UP_TURNS,
    Turns,
    config_for,
    quiet_turns,
    with_turns,
    write_sessions,
)
from measure import Score

from harness.host import Host
from harness.releases import V9

SESSIONS = 200
UNDONE_WITHIN = 60
# Without a terminal a line of progress comes every 5 s, once the session in hand is done.
SILENT_FOR = 10
# For each action of a wrong rule, the digit with which its customers' ids begin.
ACTIONS = {"delete": 1, "archive": 2}


def undo(score: Score, host: Host, action: str, updated_at: dict[str, int], quiet: Turns) -> None:
    score.begin(f"Undo of a rule that had {action}d {len(updated_at)} sessions, beside {V9}")
    assert not updated_at.keys() & host.rpc.sessions().keys(), "the rule left some"

    def restore() -> tuple[float, str]:
        began = time.monotonic()
        done = host.worker.run("restore", "--since", "1h", "--rule", action, "--yes")
        return time.monotonic() - began, done.stderr

    (seconds, errors), during = with_turns(host, restore)
    progress = re.findall(r"Restoring: \d+ of \d+, about .+ left", errors)
    print(f"  progress:  {progress}\n  quiet:     {quiet}\n  meanwhile: {during}")
    listed = {key: row["updatedAt"] for key, row in host.rpc.sessions().items()}
    score.at_most("seconds", seconds, UNDONE_WITHIN)
    score.at_most("seconds to a line of progress", seconds / (len(progress) + 1), SILENT_FOR)
    score.at_most("not listed with their own time", len(updated_at.items() - listed.items()), 0)
    score.at_most("turns not answered", during.unanswered, 0)
    assert all(len(host.rpc.history(key)) == 4 for key in list(updated_at)[::20])


def run(score: Score, scratch: Path, scale: float) -> None:
    peers = range(math.ceil(SESSIONS * scale))
    keys = {action: [f"{DUE}{n}{peer:05}" for peer in peers] for action, n in ACTIONS.items()}
    with Host(scratch, V9, config_for(V9)) as host:
        write_sessions(host.home, [key for taken in keys.values() for key in taken])
        host.worker.run("import")
        entries = host.home.entries()
        rules = [
            {"name": action, "key": f"{DUE}{n}*", "olderThan": "60s", "action": action}
            for action, n in ACTIONS.items()
        ]
        host.worker.configure({"retention": {"rules": rules}})
        host.worker.run("--run-once", "--job", "retention")
        host.worker.configure({})
        host.start()
        quiet = Turns(quiet_turns(host, WARM_UP_TURNS))
        for action, taken in keys.items():
            undo(score, host, action, {key: entries[key]["updatedAt"] for key in taken}, quiet)
        assert host.home.query("PRAGMA integrity_check") == [("ok",)]
