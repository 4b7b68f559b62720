"""A reset with `carry`, as the model then sees it."""

import threading
import time

import pytest

from harness.chats import dm
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def talk(host, chat):
    for text in ("aardvark", "buffalo #t-carried"):
        host.chat(chat, text)
    host.wait_until_idle(dm(chat))


def reset_by_rule(host, chats, **more):
    rule = {"key": [dm(chat) for chat in chats], "tokensOver": 5, "carry": 2}
    host.worker.configure({"reset": {"rules": [rule]}} | more)
    host.worker.shift_clock(minutes=30)
    host.worker.run("--run-once", "--job", "rule-reset")


def assert_only_the_carried_messages(host, chat, tag):
    assert tag in host.chat(chat, tag).text
    [request] = host.model.asked(tag)
    [note] = [text for _, text in request.messages if "buffalo" in text]
    assert request.text.count("buffalo") == 1 and "aardvark" not in request.text
    assert '"buffalo #t-carried"' in note and 'assistant: "mock reply' in note
    assert "Queued user message" not in request.text
    host.wait_until_idle(dm(chat))


@pytest.mark.thorough
def test_the_carried_messages_are_in_every_later_prompt(host):
    talk(host, 461)
    [row] = host.worker.json("sessions", "--key", dm(461))["sessions"]
    listed = host.rpc.sessions()[dm(461)]
    assert row["tokens"] == listed["totalTokens"] > 0 and row["sizeBytes"] > 0
    assert row["contextShare"] == listed["totalTokens"] / listed["contextTokens"]
    reset_by_rule(host, [461])
    for tag in ("#t-first-after", "#t-second-after"):
        assert_only_the_carried_messages(host, 461, tag)


@pytest.mark.thorough
@pytest.mark.parametrize(("chat", "poison"), [(464, "POISON"), (465, "MUTE")])
def test_a_reset_on_command_mends_a_poisoned_chat_and_keeps_its_thread(host, chat, poison):
    talk(host, chat)
    assert "mock reply" not in host.chat(chat, poison).text
    host.wait_until_idle(dm(chat))
    entry = host.home.entries()[dm(chat)]
    dry = host.worker.json("reset", dm(chat), "--carry", "2", "--dry-run")
    assert dry["carried"] == 2 and host.worker.actions(dm(chat)) == []
    assert host.home.entries()[dm(chat)]["sessionStartedAt"] == entry["sessionStartedAt"]
    assert host.worker.json("reset", dm(chat), "--carry", "2") == dry | {"dryRun": False}
    assert_only_the_carried_messages(host, chat, f"#t-mended{chat}")


@pytest.mark.long
def test_a_message_that_waits_out_the_reset_is_answered_with_the_note(host, relay):
    resets = 0
    for chat in range(470, 476):
        talk(host, chat)

        def send(call, chat=chat):
            if call["method"] == "sessionwarden.resetIfIdle":
                bare = {"chat": chat, "text": f"#t-raced{chat}"}
                delay = 0.005 + (chat - 470) * 0.012
                threading.Timer(delay, host.rpc.call, ["bare.say"], bare).start()

        relay.on_call = send
        reset_by_rule(host, [chat], gateway={"url": relay.url})
        wait_for(lambda chat=chat: host.telegram.replies(f"#t-raced{chat}"), "the reply")
        [request] = host.model.asked(f"#t-raced{chat}")
        was_reset = host.worker.actions(dm(chat)) == ["reset"]
        resets += was_reset
        assert ("aardvark" in request.text) != was_reset and "buffalo" in request.text
        time.sleep(0.5)
    assert resets, "every message came first"


@pytest.mark.long
def test_the_note_outlasts_a_restart_live_and_direct(host):
    live, direct = 462, 463
    for chat in (live, direct):
        talk(host, chat)
    reset_by_rule(host, [live])
    host.gateway.stop()
    # Reset hooks would leave the reset to the gateway.
    hooks = host.home.config["hooks"]
    host.home.configure({"hooks": None})
    reset_by_rule(host, [direct], gateway={"grace": "0s"})
    host.home.configure({"hooks": hooks})
    host.start()
    for chat in (live, direct):
        assert host.worker.actions(dm(chat)) == ["reset"]
        assert_only_the_carried_messages(host, chat, f"#t-restarted{chat}")
