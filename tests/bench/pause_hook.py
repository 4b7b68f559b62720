"""What the plugin's hook adds to a turn."""

import json
import os
import subprocess
from pathlib import Path

from measure import Score

from harness import pauses
from harness.chats import dm

TIMER = Path(__file__).with_suffix(".mjs")
FIRST_PAUSED = 1000


def run(score: Score, scratch: Path) -> None:
    for count in (0, 100, 100_000):
        if count:
            paused = map(dm, range(FIRST_PAUSED, FIRST_PAUSED + count))
            pauses.write(scratch / "sessionwarden", paused, owner=1)
        command = [os.environ["OPENCLAW_PEER_NODE"], str(TIMER), str(scratch)]
        timed = subprocess.run([*command, dm(2), dm(FIRST_PAUSED)], capture_output=True, check=True)
        free, listed = json.loads(timed.stdout)
        assert (free["isRefused"], listed["isRefused"]) == (False, count > 0)
        score.begin(f"The hook, with {count:,} paused sessions")
        print(f"  the first turn, which reads the file: {free['first']:.1f} ms")
        print(f"  median: {free['median']:.3f} ms, and {listed['median']:.3f} ms if it is listed")
        score.at_most("ms at p99", max(free["p99"], listed["p99"]), 1)
