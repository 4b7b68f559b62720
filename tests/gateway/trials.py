"""Counts what becomes of messages that arrive just as the worker resets or retires their session.

    tests/gateway/run --python trials.py [--release R]... [--action A]... [--trials N]

`silently` counts the unanswered ones whose sender got no error.
Exits with 1 if any was left unanswered, answered twice or answered on another route.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness.gap import CONFIG, PATHS, Action, Gap
from harness.releases import RELEASES
from harness.site import Site

SESSIONS_SIDE_BY_SIDE = 40
FAULTS = ("unanswered", "twice", "astray")
COLUMNS = ("trials", "rescued", *FAULTS, "silently")


def measure(release: str, action: Action, trials: int, seed: int) -> Gap:
    with (
        tempfile.TemporaryDirectory() as home,
        Site(Path(home), release, CONFIG, telegram=True) as site,
    ):
        site.start()
        gap = Gap(site, action, SESSIONS_SIDE_BY_SIDE, seed)
        while (done := len(gap.trials)) < trials:
            gap.play_round()
            assert len(gap.trials) > done, "the worker made no call"
        return gap


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", action="append", choices=RELEASES)
    parser.add_argument("--action", action="append", choices=["reset", "retire"])
    parser.add_argument("--trials", type=int, default=200, help="at least this many of each")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    faults = 0
    for release in options.release or RELEASES:
        for action in options.action or ["reset", "retire"]:
            gap = measure(release, action, options.trials, options.seed)
            print(f"{release} {action}".ljust(18), *(name.rjust(10) for name in COLUMNS))
            for path in PATHS:
                print(path.ljust(18), *(f"{gap.counts[path][name]:10}" for name in COLUMNS))
            print("all".ljust(18), *(f"{gap.total(name):10}" for name in COLUMNS), flush=True)
            faults += sum(map(gap.total, FAULTS))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
