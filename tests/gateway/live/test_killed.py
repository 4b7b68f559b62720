"""A worker that dies around a call leaves nothing held, and its next run records what happened."""

import time

import pytest

from harness.chats import dm
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def test_killed_while_the_gateway_is_inside_the_reset(site):
    paused = site.home.path / "reset-paused"
    site.chat(301, "the old secret")
    site.wait_until_idle(dm(301))
    (site.home.path / "pause-reset").touch()
    try:
        site.worker.start("reset", dm(301))
        wait_for(paused.exists, "the gateway to be inside the reset")
        site.telegram.say(301, "#t-waiting")
        site.worker.kill()
        time.sleep(1)
        # As under a service manager, the next run comes at once: here, before the reset has ended.
        site.worker.run("--run-once", code=None)
        assert not site.model.asked("#t-waiting")
    finally:
        (site.home.path / "pause-reset").unlink(missing_ok=True)
        paused.unlink(missing_ok=True)

    wait_for(lambda: site.telegram.replies("#t-waiting", chat=301), "the reply")
    for _ in range(2):
        site.worker.run("--run-once")
    [request] = site.model.asked("#t-waiting")
    assert "old secret" not in request.text and len(site.telegram.replies("#t-waiting")) == 1
    assert site.home.reset_hook_runs(dm(301)) == site.worker.actions(dm(301)) == ["reset"]


def test_killed_just_before_the_call_and_just_after_it(site):
    unsent, made = 302, 303
    for chat in (unsent, made):
        site.chat(chat, "the old secret")
    site.wait_until_idle(dm(unsent), dm(made))

    for chat, point, resets in (
        (unsent, "before-live-call", []),
        (made, "after-live-call", ["reset"]),
    ):
        site.worker.run_until_crash(point, "reset", dm(chat))
        assert site.worker.actions(dm(chat)) == []
        assert f"#t-{point}" in site.chat(chat, f"#t-{point}").text
        assert ("old secret" in site.model.asked(f"#t-{point}")[0].text) == (chat == unsent)
        for _ in range(2):
            site.worker.run("--run-once")
        assert site.home.reset_hook_runs(dm(chat)) == site.worker.actions(dm(chat)) == resets


def test_a_reset_that_was_never_sent_is_made_by_the_next_run_and_recorded_once(site):
    site.rpc.turn(dm(304), "hello")
    site.wait_until_idle(dm(304))
    site.worker.run_until_crash("before-live-call", "reset", dm(304))
    site.worker.run("reset", dm(304))
    site.worker.run("--run-once")
    assert site.home.reset_hook_runs(dm(304)) == site.worker.actions(dm(304)) == ["reset"]
