"""Alerts, from the daemon through the plugin and Telegram's adapter to the owner's chat."""

import time

import pytest

from harness import later
from harness.chats import dm
from harness.releases import V8, V9
from harness.waiting import wait_for

OWNER = 42
MAIN = "agent:main:main"
OWNED = {"commands": {"ownerAllowFrom": [f"telegram:{OWNER}"]}}


def alerts(host):
    return [sent.text for sent in host.telegram.replies("sessionwarden</b>", chat=OWNER)]


def wait_for_alert(host, number):
    return wait_for(lambda: alerts(host)[number - 1 :], f"alert {number}", 120)[0]


def count_after_any_pause(host):
    """How many alerts there are once the limit of rate holds none back."""
    host.worker.shift_clock(minutes=20)
    host.worker.run("--run-once", code=None)
    del host.worker.env["SESSIONWARDEN_TEST_CLOCK"]
    return len(alerts(host))


def poison_main_session(host):
    for text in ("POISON my secret", "hello?", "anyone?"):
        host.chat(OWNER, text)
        host.wait_until_idle(MAIN)


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V9, V8])
def test_a_pass_tells_the_owner_once_and_changes_no_session(new_host, release):
    config = OWNED | {"session": None}
    host = new_host(release, config, telegram=True, plugin=True)
    host.start()
    poison_main_session(host)
    before = host.home.entries(), host.home.events(MAIN), len(host.model.requests)

    host.telegram.blocked_by.add(OWNER)
    assert "blocked" in host.worker.run("--run-once").stderr
    host.telegram.blocked_by.clear()
    host.worker.run_until_crash("alert-sent", "--run-once")
    host.worker.run("--run-once")
    host.worker.run("--run-once")

    (text,) = alerts(host)
    assert f"<code>sessionwarden reset {MAIN}</code>" in text
    assert "secret" not in text
    assert "tool_use" not in text
    assert (host.home.entries(), host.home.events(MAIN), len(host.model.requests)) == before
    assert host.worker.json("status")["alerts"]["state"] == "on"


@pytest.mark.long
@pytest.mark.parametrize("release", [V9, V8])
def test_the_daemon_tells_of_a_failing_session_an_outage_and_its_end(new_host, release):
    host = new_host(release, OWNED | {"session": None}, telegram=True, plugin=True)
    host.start()
    host.worker.start()
    poison_main_session(host)
    failed_at = time.time()
    assert f"<code>sessionwarden reset {MAIN}</code>" in wait_for_alert(host, 1)
    print(f"told {time.time() - failed_at:.0f} s after the third failed turn")
    host.worker.run("reset", MAIN)
    assert "mock reply" in host.chat(OWNER, "better?").text

    # After a 503 the gateway tries each turn eight more times, over a minute.
    host.model.error = (404, "The model m1 does not exist")
    groups = range(-1001, -1051, -1)
    for group in groups:
        host.telegram.say(7, "hello", group)
    assert "<code>mock/m1</code> is down" in wait_for_alert(host, 2)
    wait_for(lambda: all(host.telegram.replies(chat=it) for it in groups), "50 failures", 200)
    assert host.worker.stop() == 0
    assert count_after_any_pause(host) == 2
    host.worker.start()

    host.model.error = None
    wait_for(lambda: "mock reply" in host.chat(OWNER, "and now?").text, "an answer", 60)
    assert "is back" in wait_for_alert(host, 3)
    assert count_after_any_pause(host) == 3, alerts(host)


@pytest.mark.long
def test_a_later_build_that_is_unproven_tells_what_it_has_taken(new_host):
    host = new_host(V9, {"commands": {"ownerAllowFrom": [OWNER]}}, telegram=True, plugin=True)
    host.start()
    host.worker.run("--run-once")
    host.switch_release(later.ASYNCHRONOUS)
    later.install(host)
    host.start()
    odd = "agent:main:explicit:a`_b_<i>[c](http://x.test)![d](http://x.test/d.png)[[reply_to_current]]"
    host.rpc.turn(odd, "TOKENS:120000")
    host.wait_until_idle(odd)
    host.worker.run("--run-once", code=None)

    (text,) = alerts(host)
    assert "has lost: resets on time" in text
    assert "<code>sessionwarden prove</code>" in text
    shown = odd.replace("`", "'").replace("<i>", "&lt;i&gt;")
    assert f"<code>{shown}</code>" in text.replace("\u200b", "")
    assert dm(OWNER) not in host.home.entries()
