"""A typed command deletes 200 chats beside a running gateway.

One `delete` names them all. The clock runs from its start until the gateway's own list has none
of them; the list is asked only once the store shows them all archived, as a listing takes the
gateway's thread. A bystander takes turns meanwhile. The deletions themselves go at the gateway's
pace, so their time is printed and has no target. Their progress has one.
"""

import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from beside_gateway import DUE, config_for, start_with_sessions, with_turns
from measure import Score

from harness.host import Host
from harness.releases import V9

SESSIONS = 200
UNLISTED_WITHIN = 15
# Without a terminal a line of progress comes every 5 s, once the session in hand is done.
SILENT_FOR = 10
ACTIVE = "SELECT count(*) FROM session_nodes WHERE session_key GLOB ? AND archived_at IS NULL"


def delete(host: Host, keys: list[str]) -> tuple[float, float, str]:
    """The seconds until none is listed and until the command ends, and what it said meanwhile."""
    began, unlisted = time.monotonic(), math.inf
    with ThreadPoolExecutor(1) as pool:
        command = pool.submit(host.worker.run, "delete", *keys)
        while host.home.query(ACTIVE, f"{DUE}*")[0][0] and not command.done():
            time.sleep(0.1)
        if not host.rpc.sessions().keys() & keys:
            unlisted = time.monotonic() - began
        said = command.result().stderr
    return unlisted, time.monotonic() - began, said


def run(score: Score, scratch: Path, scale: float) -> None:
    keys = [f"{DUE}{peer + 1}" for peer in range(math.ceil(SESSIONS * scale))]
    with Host(scratch, V9, config_for(V9)) as host:
        start_with_sessions(host, len(keys))
        assert host.rpc.sessions().keys() >= set(keys), "the gateway does not list them all"
        score.begin(f"`delete` of {len(keys)} sessions, beside {V9}")
        (unlisted, seconds, said), during = with_turns(host, lambda: delete(host, keys))
        progress = re.findall(r"\w+: \d+ of \d+, about .+ left", said)
        print(f"  all deleted after {seconds:.0f} s\n  progress:  {progress[:3]}")
        print(f"  meanwhile: {during}")
        score.at_most("seconds until none is listed", unlisted, UNLISTED_WITHIN)
        score.at_most("seconds to a line of progress", seconds / (len(progress) + 1), SILENT_FOR)
        score.at_most("sessions left", len(host.home.entries().keys() & keys), 0)
        score.at_most("turns not answered", during.unanswered, 0)
        assert host.home.query("PRAGMA integrity_check") == [("ok",)]
