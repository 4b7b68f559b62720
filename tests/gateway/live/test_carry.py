"""A reset with `carry`, as the model then sees it."""

import threading
import time

import pytest

from harness.chats import dm
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def talk(site, chat):
    for text in ("aardvark", "buffalo #t-carried"):
        site.chat(chat, text)
    site.wait_until_idle(dm(chat))


def reset_by_rule(site, chats, **more):
    rule = {"key": [dm(chat) for chat in chats], "tokensOver": 5, "carry": 2}
    site.worker.configure({"reset": {"rules": [rule]}} | more)
    site.worker.shift_clock(minutes=30)
    site.worker.run("--run-once", "--job", "rule-reset")


def assert_only_the_carried_messages(site, chat, tag):
    assert tag in site.chat(chat, tag).text
    [request] = site.model.asked(tag)
    [note] = [text for _, text in request.messages if "buffalo" in text]
    assert request.text.count("buffalo") == 1 and "aardvark" not in request.text
    assert '"buffalo #t-carried"' in note and 'assistant: "mock reply' in note
    assert "Queued user message" not in request.text
    site.wait_until_idle(dm(chat))


@pytest.mark.thorough
def test_the_carried_messages_are_in_every_later_prompt(site):
    talk(site, 461)
    [row] = site.worker.json("sessions", "--key", dm(461))["sessions"]
    listed = site.rpc.sessions()[dm(461)]
    assert row["tokens"] == listed["totalTokens"] > 0 and row["sizeBytes"] > 0
    assert row["contextShare"] == listed["totalTokens"] / listed["contextTokens"]
    reset_by_rule(site, [461])
    for tag in ("#t-first-after", "#t-second-after"):
        assert_only_the_carried_messages(site, 461, tag)


@pytest.mark.long
def test_a_message_that_waits_out_the_reset_is_answered_with_the_note(site, relay):
    resets = 0
    for chat in range(470, 476):
        talk(site, chat)

        def send(call, chat=chat):
            if call["method"] == "sessionwarden.resetIfIdle":
                bare = {"chat": chat, "text": f"#t-raced{chat}"}
                delay = 0.005 + (chat - 470) * 0.012
                threading.Timer(delay, site.rpc.call, ["bare.say"], bare).start()

        relay.on_call = send
        reset_by_rule(site, [chat], gateway={"url": relay.url})
        wait_for(lambda chat=chat: site.telegram.replies(f"#t-raced{chat}"), "the reply")
        [request] = site.model.asked(f"#t-raced{chat}")
        was_reset = site.worker.actions(dm(chat)) == ["reset"]
        resets += was_reset
        assert ("aardvark" in request.text) != was_reset and "buffalo" in request.text
        time.sleep(0.5)
    assert resets, "every message came first"


@pytest.mark.long
def test_the_note_outlasts_a_restart_live_and_direct(site):
    live, direct = 462, 463
    for chat in (live, direct):
        talk(site, chat)
    reset_by_rule(site, [live])
    site.gateway.stop()
    # Reset hooks would leave the reset to the gateway.
    hooks = site.home.config["hooks"]
    site.home.configure({"hooks": None})
    reset_by_rule(site, [direct], gateway={"grace": "0s"})
    site.home.configure({"hooks": hooks})
    site.start()
    for chat in (live, direct):
        assert site.worker.actions(dm(chat)) == ["reset"]
        assert_only_the_carried_messages(site, chat, f"#t-restarted{chat}")
