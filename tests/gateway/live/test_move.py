"""`move`, `archive` and `delete`, and what a real gateway makes of the result."""

import random
import time

import pytest

from harness.chats import dm
from harness.host import WAY_IN_SECONDS
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def talk(host, chat, text):
    host.chat(chat, text)
    host.wait_until_idle(dm(chat))


def next_prompt(host, chat):
    tag = f"#t-next-{time.time_ns()}"
    assert tag in host.chat(chat, tag).text
    return host.model.asked(tag)[0].text


def assert_resumed(host, old, new, secret):
    listed = host.rpc.sessions()
    assert dm(new) in listed and dm(old) not in listed
    assert any(secret in text for _, text in host.rpc.history(dm(new)))
    assert secret in next_prompt(host, new)


@pytest.mark.thorough
def test_a_running_gateway_resumes_a_moved_session_under_its_new_key(host):
    talk(host, 701, "the moved secret")
    assert host.worker.json("move", dm(701), dm(702))["resumed"]
    assert_resumed(host, 701, 702, "the moved secret")
    next_prompt(host, 701)
    assert not any("the moved secret" in text for _, text in host.rpc.history(dm(701)))


@pytest.mark.long
def test_a_session_that_is_moved_onto_another_becomes_its_history(host):
    talk(host, 703, "before the reset")
    host.worker.run("reset", dm(703))
    host.worker.run("restore", dm(703))
    talk(host, 703, "the older secret")
    talk(host, 704, "the newer secret")
    host.worker.run("move", dm(703), dm(704), code=1)
    moved = host.worker.json("move", dm(703), dm(704), "--join")
    assert not moved["resumed"] and moved["transcripts"] == 2 and dm(703) not in host.rpc.sessions()
    prompt = next_prompt(host, 704)
    assert "newer secret" in prompt and "older secret" not in prompt
    kept = host.worker.run("transcript", dm(704)).stdout
    assert "older secret" in kept and "before the reset" in kept


@pytest.mark.long
def test_a_killed_move_is_finished_by_running_it_again(host):
    points = "before-live-call:2", "after-live-call:2", "after-move-in"
    for old, point in zip((711, 713, 715), points, strict=True):
        talk(host, old, f"secret of {old}")
        host.worker.run_until_crash(point, "move", dm(old), dm(old + 1))
        assert host.rpc.sessions()
        host.worker.run("move", dm(old), dm(old + 1))
        assert_resumed(host, old, old + 1, f"secret of {old}")


@pytest.mark.long
def test_messages_aimed_at_a_move_are_answered_and_nothing_is_lost(host):
    dice = random.Random(15)
    for trial in range(12):
        old, new, tag = 720 + 2 * trial, 721 + 2 * trial, f"#t-aimed-{trial}-"
        talk(host, old, f"secret of {old}")
        mover = host.worker.start("move", dm(old), dm(new), "--join")
        time.sleep(dice.uniform(0, 1))
        host.telegram.say((old, new)[trial % 2], tag)
        assert mover.wait(60) in (0, 75), host.worker.log
        wait_for(lambda tag=tag: host.telegram.replies(tag), f"the reply to {tag}")
        texts = [text for chat in (old, new) for _, text in host.home.messages(dm(chat))]
        assert sum(f"secret of {old}" in text for text in texts) == 1
        assert len(host.telegram.replies(tag)) == 1
    assert host.rpc.sessions() and not host.home.query("PRAGMA foreign_key_check")


@pytest.mark.long
def test_archive_and_delete_act_now_and_are_undone(host):
    for chat, command in ((705, "archive"), (706, "delete")):
        talk(host, chat, f"secret of {chat}")
        time.sleep(WAY_IN_SECONDS)
        host.worker.run(command, dm(chat))
        assert dm(chat) not in host.rpc.sessions()
        host.worker.run("restore", dm(chat))
        assert f"secret of {chat}" in next_prompt(host, chat)


@pytest.mark.long
def test_moves_made_while_it_is_stopped_are_resumed_in_either_agent(host):
    host.rpc.turn("agent:second:main", "so that it has a store")
    for chat in (707, 709):
        talk(host, chat, "before the reset")
    first_id = host.home.entries()[dm(707)]["sessionId"]
    host.gateway.stop()
    host.worker.run("reset", dm(707))
    host.start()
    for chat in (707, 709):
        talk(host, chat, f"secret of {chat}")
    host.gateway.stop()
    host.worker.run("move", dm(707), dm(708))
    host.worker.run("move", dm(709), dm(709, "second"))
    host.add_agent("second", [709], **host.home.config["agents"]["entries"]["second"])
    host.start()
    assert_resumed(host, 707, 708, "secret of 707")
    assert any("secret of 709" in text for _, text in host.rpc.history(dm(709, "second")))
    assert "secret of 709" in next_prompt(host, 709) and dm(709) not in host.home.entries()
    host.wait_until_idle(dm(708))
    host.worker.run("restore", dm(708), "--conversation", first_id)
    assert "secret of 707" not in next_prompt(host, 708)
    host.wait_until_idle(dm(709, "second"))
    assert host.rpc.call("sessions.delete", key=dm(709, "second"))["deleted"]


@pytest.mark.long
def test_a_deleted_session_that_was_moved_is_restored_and_answers(host):
    for chat in (761, 763):
        talk(host, chat, f"secret of {chat}")
    host.gateway.stop()
    for chat in (761, 763):
        host.worker.run("delete", dm(chat))
    host.worker.run("move", dm(761), dm(762))
    host.worker.run("restore", dm(762))
    host.start()
    host.worker.run("move", dm(763), dm(764))
    host.worker.run("restore", dm(764))
    for chat in (761, 763):
        assert_resumed(host, chat, chat + 1, f"secret of {chat}")


@pytest.mark.long
@pytest.mark.parametrize(
    ("chat", "point", "keeper"),
    [(771, "after-move-in", "main"), (773, "after-store-commit:2", "second")],
)
def test_a_killed_move_to_another_agent_is_settled_beside_a_gateway_that_has_started_since(
    host, chat, point, keeper
):
    host.rpc.turn("agent:second:main", "so that it has a store")
    talk(host, chat, f"secret of {chat}")
    host.gateway.stop()
    host.worker.run_until_crash(point, "move", dm(chat), dm(chat, "second"))
    host.start()
    talk(host, chat, "written in between")
    host.worker.run("--run-once", "--job", "spool-ingest")
    found = host.worker.json("search", f"secret of {chat}")["matches"]
    assert [match["key"] for match in found if match["role"] == "user"] == [dm(chat, keeper)]
    assert "written in between" in host.worker.run("transcript", dm(chat)).stdout
    tag = f"#t-settled-{chat}"
    host.rpc.turn(dm(chat, keeper), tag)
    assert f"secret of {chat}" in host.model.asked(tag)[0].text
    assert host.rpc.sessions() and not host.home.query("PRAGMA foreign_key_check")
