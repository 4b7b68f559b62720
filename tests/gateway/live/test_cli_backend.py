"""Resets and undo where a command-line tool keeps the conversation, as its model then sees it."""

import pytest

from harness.chats import dm
from harness.cli_backend import ask, begin
from harness.releases import V9

pytestmark = pytest.mark.parametrize("running", [V9], indirect=True)


def told(host, chat, word):
    begin(host, dm(chat))
    ask(host, dm(chat), word)
    return dm(chat)


def restore(host, key, *args):
    return host.worker.json("restore", key, *args)["warning"]


def test_a_restore_takes_the_tool_back_to_its_session(host):
    key = told(host, 7301, "aardvark")
    host.worker.run("reset", key)
    assert "aardvark" not in ask(host, key, "buffalo")
    first, second = (it["id"] for it in host.worker.json("transcript", key)["conversations"])
    for wanted, word, other in (first, "aardvark", "buffalo"), (second, "buffalo", "aardvark"):
        assert restore(host, key, "--conversation", wanted) is None
        known = ask(host, key)
        assert word in known and other not in known


def test_what_the_model_will_not_remember_is_said(host):
    key = told(host, 7302, "aardvark")
    host.rpc.call("sessions.reset", key=key)
    assert "will not remember" in restore(host, key)
    assert "aardvark" not in ask(host, key, "buffalo")

    host.worker.configure({"reset": {"rules": [{"key": key, "olderThan": "10m", "carry": 6}]}})
    host.worker.shift_clock(minutes=30)
    host.worker.run("--run-once", "--job", "rule-reset")
    assert "nothing is carried over" in host.worker.run("history", key).stdout
    assert "buffalo" not in ask(host, key)


@pytest.mark.long
def test_direct_changes_reach_the_tool(host):
    reset, undone, live, deleted = (told(host, chat, "aardvark") for chat in range(7303, 7307))
    host.worker.run("reset", live)
    host.gateway.stop()
    try:
        for key in reset, undone:
            host.worker.run("reset", key)
        host.worker.run("delete", deleted)
        assert [restore(host, key) for key in (undone, live, deleted)] == [None] * 3
    finally:
        host.start()
    remembers = ["aardvark" in ask(host, key) for key in (reset, undone, live, deleted)]
    assert remembers == [False, True, True, True]
