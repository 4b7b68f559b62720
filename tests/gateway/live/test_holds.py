"""Pins through the plugin, and what the worker shows of the gateway's own doings."""

import pytest

from harness.chats import dm
from harness.releases import V8, V9

pytestmark = [pytest.mark.thorough, pytest.mark.parametrize("running", [V9, V8], indirect=True)]


def test_a_pin_moves_no_time_outlasts_a_turn_and_goes_with_its_rule(host):
    key = "agent:main:hook:held"
    host.rpc.turn(key, "hello")
    host.wait_until_idle(key)
    before, order = host.home.entries()[key], list(host.rpc.sessions(search="agent:main"))
    host.worker.configure({"retention": {"rules": [{"key": key, "keep": "forever"}]}})
    host.worker.run("--run-once", "--job", "holds")
    assert host.home.entries()[key] == before | {"pinnedAt": 0}
    # 2026.8 would answer the very same query from its cache.
    listed = host.rpc.sessions(agentId="main")
    assert listed[key]["pinned"] and list(listed) == order

    host.rpc.turn(key, "again")
    assert host.rpc.sessions()[key]["pinned"]
    host.wait_until_idle(key)
    host.worker.configure({})
    host.worker.run("--run-once", "--job", "holds")
    assert not host.rpc.sessions(search=key)[key]["pinned"]

    host.rpc.call("sessions.delete", key=key)
    history = host.worker.json("history", key)["history"]
    assert [row["action"] for row in history] == ["pin", "unpin", "remove"]


def test_a_live_reset_is_no_activity(host):
    host.rpc.turn(dm(171), "hello")
    host.wait_until_idle(dm(171))
    used_at = host.home.entries()[dm(171)]["updatedAt"]
    host.worker.run("reset", dm(171))
    rows = host.worker.json("sessions", "--limit", "all")["sessions"]
    [row] = [row for row in rows if row["key"] == dm(171)]
    assert row["lastActiveAt"] == used_at < row["updatedAt"]
