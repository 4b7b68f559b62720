"""A rule that keeps a session holds against the gateway's own clean-up, and `explain` is true."""

import time

import pytest

from harness.releases import V8, V9
from harness.waiting import wait_for

HELD, LATE, LOOSE, THEIRS = (f"agent:main:hook:{name}" for name in ("held", "late", "loose", "own"))
NOTES, RUN, CHILD = "agent:main:explicit:notes", "agent:main:cron:j:run:1", "agent:main:subagent:a"


def retention(host, key):
    return host.worker.json("explain", key)["sessions"][0]["retention"]


def keep(host, *keys):
    rules = [{"key": list(keys), "keep": "forever"}, {"key": NOTES, "olderThan": "1d"}]
    host.worker.configure({"retention": {"rules": rules}, "gateway": {"grace": "0s"}})


@pytest.mark.long
@pytest.mark.parametrize("release", [V9, V8])
def test_holds_outlast_cleanup_and_a_restart(new_host, release):
    host = new_host(release, plugin=True)
    host.start()
    for key in (HELD, LATE, LOOSE, THEIRS, NOTES, RUN, CHILD):
        host.rpc.turn(key, "hello")
    host.rpc.call("sessions.patch", key=THEIRS, pinned=True)
    host.wait_until_idle(HELD, LATE, LOOSE, THEIRS, NOTES, CHILD)
    before, order = host.home.entries(), list(host.rpc.sessions())

    keep(host, HELD, THEIRS, RUN, CHILD)
    host.worker.run("--run-once")
    assert host.home.entries()[HELD] == before[HELD] | {"pinnedAt": 0}
    # 2026.8 would answer the very same query from its cache.
    listed = host.rpc.sessions(agentId="main")
    assert listed[HELD]["pinned"] and list(listed) == order

    host.gateway.stop()
    timers = {"cron": {"sessionRetention": "2s"}, "session": {"maintenance": {"pruneAfter": "4s"}}}
    host.home.configure(timers)
    keep(host, HELD, LATE, THEIRS, RUN, CHILD)
    host.worker.run("--run-once", "--job", "holds")
    assert host.home.entries()[LATE] == before[LATE] | {"pinnedAt": 0}
    assert retention(host, RUN)["gateway"]["setting"] == "cron.sessionRetention"
    assert "cron.sessionRetention false" in host.worker.run("audit", code=3).stdout
    doomed = {key for key in before if retention(host, key)["gateway"]}
    assert doomed == {LOOSE, RUN} | ({CHILD} if release == V9 else set())

    host.start()
    host.rpc.call("sessions.cleanup", enforce=True)
    assert set(host.home.entries()) == set(before) - doomed
    assert ("user", "hello") in [(role, text[-5:]) for role, text in host.rpc.history(HELD)]
    host.worker.run("--run-once")
    history = host.worker.json("history")["history"]
    assert sorted(row["key"] for row in history if row["action"] == "remove") == sorted(doomed)

    host.worker.shift_clock(days=2)
    host.worker.run("--run-once", "--job", "retention")
    assert NOTES in host.rpc.sessions(archived=True)
    assert "pinnedAt" not in host.home.entries()[NOTES]

    host.worker.configure({})
    host.worker.run("--run-once", "--job", "holds")
    time.sleep(2)
    assert HELD in host.home.entries(), "a pin or an unpin started the gateway's clean-up"
    host.rpc.call("sessions.cleanup", enforce=True)
    wait_for(lambda: not {HELD, LATE} & set(host.home.entries()), "the gateway to take them")
    assert host.home.entries()[THEIRS]["pinnedAt"] == before[THEIRS]["pinnedAt"]
