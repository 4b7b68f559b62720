"""`move`, `archive` and `delete`, and what a real gateway makes of the result."""

import random
import time

import pytest

from harness.chats import dm
from harness.releases import V8, V9
from harness.site import WAY_IN_SECONDS
from harness.waiting import wait_for

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def talk(site, chat, text):
    site.chat(chat, text)
    site.wait_until_idle(dm(chat))


def next_prompt(site, chat):
    tag = f"#t-next-{time.time_ns()}"
    assert tag in site.chat(chat, tag).text
    return site.model.asked(tag)[0].text


def assert_resumed(site, old, new, secret):
    listed = site.rpc.sessions()
    assert dm(new) in listed and dm(old) not in listed
    assert any(secret in text for _, text in site.rpc.history(dm(new)))
    assert secret in next_prompt(site, new)


@pytest.mark.thorough
def test_a_running_gateway_resumes_a_moved_session_under_its_new_key(site):
    talk(site, 701, "the moved secret")
    assert site.worker.json("move", dm(701), dm(702))["resumed"]
    assert_resumed(site, 701, 702, "the moved secret")
    next_prompt(site, 701)
    assert not any("the moved secret" in text for _, text in site.rpc.history(dm(701)))


@pytest.mark.long
def test_a_session_that_is_moved_onto_another_becomes_its_history(site):
    talk(site, 703, "before the reset")
    site.worker.run("reset", dm(703))
    site.worker.run("restore", dm(703))
    talk(site, 703, "the older secret")
    talk(site, 704, "the newer secret")
    site.worker.run("move", dm(703), dm(704), code=1)
    moved = site.worker.json("move", dm(703), dm(704), "--join")
    assert not moved["resumed"] and moved["transcripts"] == 2 and dm(703) not in site.rpc.sessions()
    prompt = next_prompt(site, 704)
    assert "newer secret" in prompt and "older secret" not in prompt
    kept = site.worker.run("transcript", dm(704)).stdout
    assert "older secret" in kept and "before the reset" in kept


@pytest.mark.long
def test_a_killed_move_is_finished_by_running_it_again(site):
    points = "before-live-call:2", "after-live-call:2", "after-move-in"
    for old, point in zip((711, 713, 715), points, strict=True):
        talk(site, old, f"secret of {old}")
        site.worker.run_until_crash(point, "move", dm(old), dm(old + 1))
        assert site.rpc.sessions()
        site.worker.run("move", dm(old), dm(old + 1))
        if point == points[0]:
            site.worker.run("restore", dm(old + 1))
        assert_resumed(site, old, old + 1, f"secret of {old}")


@pytest.mark.long
def test_messages_aimed_at_a_move_are_answered_and_nothing_is_lost(site):
    dice = random.Random(15)
    for trial in range(12):
        old, new, tag = 720 + 2 * trial, 721 + 2 * trial, f"#t-aimed-{trial}-"
        talk(site, old, f"secret of {old}")
        mover = site.worker.start("move", dm(old), dm(new), "--join")
        time.sleep(dice.uniform(0, 1))
        site.telegram.say((old, new)[trial % 2], tag)
        assert mover.wait(60) in (0, 75), site.worker.log
        wait_for(lambda tag=tag: site.telegram.replies(tag), f"the reply to {tag}")
        texts = [text for chat in (old, new) for _, text in site.home.messages(dm(chat))]
        assert sum(f"secret of {old}" in text for text in texts) == 1
        assert len(site.telegram.replies(tag)) == 1
    assert site.rpc.sessions() and not site.home.query("PRAGMA foreign_key_check")


@pytest.mark.long
def test_archive_and_delete_act_now_and_are_undone(site):
    for chat, command in ((705, "archive"), (706, "delete")):
        talk(site, chat, f"secret of {chat}")
        time.sleep(WAY_IN_SECONDS)
        site.worker.run(command, dm(chat))
        assert dm(chat) not in site.rpc.sessions()
        site.worker.run("restore", dm(chat))
        assert f"secret of {chat}" in next_prompt(site, chat)


@pytest.mark.long
def test_moves_made_while_it_is_stopped_are_resumed_in_either_agent(site):
    site.rpc.turn("agent:second:main", "so that it has a store")
    for chat in (707, 709):
        talk(site, chat, "before the reset")
    first_id = site.home.entries()[dm(707)]["sessionId"]
    site.gateway.stop()
    site.worker.run("reset", dm(707))
    site.start()
    for chat in (707, 709):
        talk(site, chat, f"secret of {chat}")
    site.gateway.stop()
    site.worker.run("move", dm(707), dm(708))
    site.worker.run("move", dm(709), dm(709, "second"))
    site.add_agent("second", [709], **site.home.config["agents"]["entries"]["second"])
    site.start()
    assert_resumed(site, 707, 708, "secret of 707")
    assert any("secret of 709" in text for _, text in site.rpc.history(dm(709, "second")))
    assert "secret of 709" in next_prompt(site, 709) and dm(709) not in site.home.entries()
    site.wait_until_idle(dm(708))
    site.worker.run("restore", dm(708), "--conversation", first_id)
    assert "secret of 707" not in next_prompt(site, 708)
    site.wait_until_idle(dm(709, "second"))
    assert site.rpc.call("sessions.delete", key=dm(709, "second"))["deleted"]
