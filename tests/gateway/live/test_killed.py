"""A worker that dies around a call leaves nothing held, and its next run records what happened."""

import time

import pytest

from harness.chats import dm
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def test_killed_while_the_gateway_is_inside_the_reset(host):
    paused = host.home.path / "reset-paused"
    host.chat(301, "the old secret")
    host.wait_until_idle(dm(301))
    (host.home.path / "pause-reset").touch()
    try:
        host.worker.start("reset", dm(301))
        wait_for(paused.exists, "the gateway to be inside the reset")
        host.telegram.say(301, "#t-waiting")
        host.worker.kill()
        time.sleep(1)
        # As under a service manager, the next run comes at once: here, before the reset has ended.
        host.worker.run("--run-once", code=None)
        assert not host.model.asked("#t-waiting")
    finally:
        (host.home.path / "pause-reset").unlink(missing_ok=True)
        paused.unlink(missing_ok=True)

    wait_for(lambda: host.telegram.replies("#t-waiting", chat=301), "the reply")
    for _ in range(2):
        host.worker.run("--run-once")
    [request] = host.model.asked("#t-waiting")
    assert "old secret" not in request.text and len(host.telegram.replies("#t-waiting")) == 1
    assert host.home.reset_hook_runs(dm(301)) == host.worker.actions(dm(301)) == ["reset"]


def test_killed_just_before_the_call_and_just_after_it(host):
    unsent, made = 302, 303
    for chat in (unsent, made):
        host.chat(chat, "the old secret")
    host.wait_until_idle(dm(unsent), dm(made))

    for chat, point, resets in (
        (unsent, "before-live-call", []),
        (made, "after-live-call", ["reset"]),
    ):
        host.worker.run_until_crash(point, "reset", dm(chat))
        assert host.worker.actions(dm(chat)) == []
        assert f"#t-{point}" in host.chat(chat, f"#t-{point}").text
        assert ("old secret" in host.model.asked(f"#t-{point}")[0].text) == (chat == unsent)
        for _ in range(2):
            host.worker.run("--run-once")
        assert host.home.reset_hook_runs(dm(chat)) == host.worker.actions(dm(chat)) == resets


def test_a_reset_that_was_never_sent_is_made_by_the_next_run_and_recorded_once(host):
    host.rpc.turn(dm(304), "hello")
    host.wait_until_idle(dm(304))
    host.worker.run_until_crash("before-live-call", "reset", dm(304))
    host.worker.run("reset", dm(304))
    host.worker.run("--run-once")
    assert host.home.reset_hook_runs(dm(304)) == host.worker.actions(dm(304)) == ["reset"]
