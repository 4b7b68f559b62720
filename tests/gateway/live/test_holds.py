"""Pins through the plugin, and what the worker shows of the gateway's own doings."""

import pytest

from harness.chats import dm
from harness.releases import V8, V9

pytestmark = [pytest.mark.thorough, pytest.mark.parametrize("running", [V9, V8], indirect=True)]


def test_a_pin_moves_no_time_outlasts_a_turn_and_goes_with_its_rule(site):
    key = "agent:main:hook:held"
    site.rpc.turn(key, "hello")
    site.wait_until_idle(key)
    before, order = site.home.entries()[key], list(site.rpc.sessions(search="agent:main"))
    site.worker.configure({"retention": {"rules": [{"key": key, "keep": "forever"}]}})
    site.worker.run("--run-once", "--job", "holds")
    assert site.home.entries()[key] == before | {"pinnedAt": 0}
    # 2026.8 would answer the very same query from its cache.
    listed = site.rpc.sessions(agentId="main")
    assert listed[key]["pinned"] and list(listed) == order

    site.rpc.turn(key, "again")
    assert site.rpc.sessions()[key]["pinned"]
    site.wait_until_idle(key)
    site.worker.configure({})
    site.worker.run("--run-once", "--job", "holds")
    assert not site.rpc.sessions(search=key)[key]["pinned"]

    site.rpc.call("sessions.delete", key=key)
    history = site.worker.json("history", key)["history"]
    assert [row["action"] for row in history] == ["pin", "unpin", "remove"]


def test_a_live_reset_is_no_activity(site):
    site.rpc.turn(dm(171), "hello")
    site.wait_until_idle(dm(171))
    used_at = site.home.entries()[dm(171)]["updatedAt"]
    site.worker.run("reset", dm(171))
    rows = site.worker.json("sessions", "--limit", "all")["sessions"]
    [row] = [row for row in rows if row["key"] == dm(171)]
    assert row["lastActiveAt"] == used_at < row["updatedAt"]
