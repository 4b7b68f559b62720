"""A rule that keeps a session holds against the gateway's own clean-up, and `explain` is true."""

import time

import pytest

from harness.releases import V8, V9
from harness.waiting import wait_for

HELD, LATE, LOOSE, THEIRS = (f"agent:main:hook:{name}" for name in ("held", "late", "loose", "own"))
NOTES, RUN, CHILD = "agent:main:explicit:notes", "agent:main:cron:j:run:1", "agent:main:subagent:a"


def retention(site, key):
    return site.worker.json("explain", key)["sessions"][0]["retention"]


def keep(site, *keys):
    rules = [{"key": list(keys), "keep": "forever"}, {"key": NOTES, "olderThan": "1d"}]
    site.worker.configure({"retention": {"rules": rules}, "gateway": {"grace": "0s"}})


@pytest.mark.long
@pytest.mark.parametrize("release", [V9, V8])
def test_holds_outlast_cleanup_and_a_restart(new_site, release):
    site = new_site(release, plugin=True)
    site.start()
    for key in (HELD, LATE, LOOSE, THEIRS, NOTES, RUN, CHILD):
        site.rpc.turn(key, "hello")
    site.rpc.call("sessions.patch", key=THEIRS, pinned=True)
    site.wait_until_idle(HELD, LATE, LOOSE, THEIRS, NOTES, CHILD)
    before, order = site.home.entries(), list(site.rpc.sessions())

    keep(site, HELD, THEIRS, RUN, CHILD)
    site.worker.run("--run-once")
    assert site.home.entries()[HELD] == before[HELD] | {"pinnedAt": 0}
    # 2026.8 would answer the very same query from its cache.
    listed = site.rpc.sessions(agentId="main")
    assert listed[HELD]["pinned"] and list(listed) == order

    site.gateway.stop()
    timers = {"cron": {"sessionRetention": "2s"}, "session": {"maintenance": {"pruneAfter": "4s"}}}
    site.home.configure(timers)
    keep(site, HELD, LATE, THEIRS, RUN, CHILD)
    site.worker.run("--run-once", "--job", "holds")
    assert site.home.entries()[LATE] == before[LATE] | {"pinnedAt": 0}
    assert retention(site, RUN)["gateway"]["setting"] == "cron.sessionRetention"
    assert "cron.sessionRetention false" in site.worker.run("audit", code=3).stdout
    doomed = {key for key in before if retention(site, key)["gateway"]}
    assert doomed == {LOOSE, RUN} | ({CHILD} if release == V9 else set())

    site.start()
    site.rpc.call("sessions.cleanup", enforce=True)
    assert set(site.home.entries()) == set(before) - doomed
    assert ("user", "hello") in [(role, text[-5:]) for role, text in site.rpc.history(HELD)]
    site.worker.run("--run-once")
    history = site.worker.json("history")["history"]
    assert sorted(row["key"] for row in history if row["action"] == "remove") == sorted(doomed)

    site.worker.shift_clock(days=2)
    site.worker.run("--run-once", "--job", "retention")
    assert NOTES in site.rpc.sessions(archived=True)
    assert "pinnedAt" not in site.home.entries()[NOTES]

    site.worker.configure({})
    site.worker.run("--run-once", "--job", "holds")
    time.sleep(2)
    assert HELD in site.home.entries(), "a pin or an unpin started the gateway's clean-up"
    site.rpc.call("sessions.cleanup", enforce=True)
    wait_for(lambda: not {HELD, LATE} & set(site.home.entries()), "the gateway to take them")
    assert site.home.entries()[THEIRS]["pinnedAt"] == before[THEIRS]["pinnedAt"]
