"""Counts what becomes of messages that arrive just as the worker resets or archives their session.

    tests/gateway/run --python trials.py [--release R]... [--messages N] [--stock N]

changed     the worker's change is in the store; the others were postponed
recorded    the worker's history has it. A message can revive a session before its archiving is seen
raced       changed, and the message was sent before the call returned
answered    exactly once
error       not answered, and the sender was told
lost        not answered, and the sender was not told
overrun     answered, but the change was made after the message had been stored

On the stand-ins for later releases (harness/later.py), the changes go through the SDK, and
`restore` of a reset and of a deletion is tried too.

Exits with 1 if under the plugin any was lost, doubled, misrouted or overrun, or nothing was
changed, or if a control lost none.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from harness import later, trial
from harness.gap import Gap
from harness.host import Host
from harness.releases import V8, V9
from harness.trial import ACTIONS, FAULTS, UNDONE, Action

CONFIG = {
    "session": {
        "reset": {"mode": "idle", "idleMinutes": 60},
        "maintenance": {"maxEntries": 100_000},
    }
}
QUIET_SECONDS = 10
STAND_INS = (later.LATER, later.ASYNCHRONOUS)


def report(gap: Gap, action: Action, *, stock: bool) -> bool:
    """Prints one table, and says whether it is as it should be."""
    print(gap.table(action, stock=stock), flush=True)
    total = gap.counts(action, stock=stock)["all"]
    if stock:
        return total["lost"] > 0
    return total["raced"] > 0 and not any(total[fault] for fault in FAULTS)


def measure(release: str, messages: int, controls: int) -> bool:
    is_later = release in STAND_INS
    actions = (*ACTIONS, *UNDONE) if is_later else ACTIONS
    began, trials = time.monotonic(), trial.plan(messages, controls, actions)
    with (
        tempfile.TemporaryDirectory() as home,
        Host(Path(home), release, CONFIG, telegram=True, plugin=True) as host,
    ):
        if is_later:
            later.install(host)
        trial.prepare(host, trials)
        host.start()
        if is_later:
            host.worker.run("prove")
        gap = Gap(host, trials)
        gap.play(QUIET_SECONDS)
        kinds = dict.fromkeys((each.action, each.stock) for each in trials)
        results = [report(gap, action, stock=stock) for action, stock in kinds]
    print(f"{release} took {time.monotonic() - began:.0f} s\n", flush=True)
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--release", action="append", choices=[V9, V8, *STAND_INS])
    parser.add_argument("--messages", type=int, default=200, help="for each kind of change")
    parser.add_argument(
        "--stock", type=int, default=25, help="as many more, with the gateway's own call"
    )
    options = parser.parse_args()
    results = [
        measure(release, options.messages, options.stock) for release in options.release or (V9, V8)
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
