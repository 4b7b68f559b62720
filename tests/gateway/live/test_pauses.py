"""The plugin's side of a pause. ../test_budgets.py has a budget from its start to its end."""

import json
import uuid

import pytest

from harness import cli_backend, pauses
from harness.chats import dm, group
from harness.pauses import SAY
from harness.releases import V9
from harness.waiting import wait_for

pytestmark = pytest.mark.parametrize("running", [V9], indirect=True)

OWNER = 2600


@pytest.fixture
def pause(host):
    yield lambda *keys: pauses.write(host.worker.folder, keys, OWNER)
    (host.worker.folder / "pauses.json").unlink(missing_ok=True)


def sent_to(host, chat):
    return [sent.text for sent in host.telegram.replies(chat=chat)]


def write_in_vain(host, sender, text, room=None):
    key = group(room) if room else dm(sender)
    host.telegram.say(sender, text, room)
    wait_for(lambda: ("user", text) in host.home.messages(key), "the message to be stored", 30)
    host.wait_until_idle(key)


def test_a_paused_session_is_told_once_and_only_the_owner_reaches_the_model(host, pause):
    room = -2601
    pause(group(room))
    assert host.chat(2601, "#t-paused-first", room).text == SAY
    write_in_vain(host, 2601, "#t-paused-second", room)
    assert sent_to(host, room) == [SAY] and not host.model.asked("#t-paused-")
    assert host.home.entries()[group(room)]["status"] != "failed"
    assert "#t-in-charge" in host.chat(OWNER, "#t-in-charge", room).text


@pytest.mark.long
def test_messages_in_a_burst_are_kept_for_the_turn_after_the_pause(host, pause):
    tags = [f"#t-burst-{number}" for number in range(5)]
    pause(dm(2602))
    for tag in tags[:-1]:
        host.telegram.say(2602, tag)
    wait_for(lambda: sent_to(host, 2602), "the notice")
    write_in_vain(host, 2602, tags[-1])
    assert sent_to(host, 2602) == [SAY] and not host.model.asked("#t-burst")
    assert dm(2602) not in host.worker.run("health", code=None).stdout
    pause()
    host.chat(2602, "#t-after-burst")
    assert all(tag in host.model.asked("#t-after-burst")[0].text for tag in tags)


@pytest.mark.long
def test_a_program_is_refused_and_the_gateways_own_chat_is_not(host, pause):
    key, by_tool = "agent:main:explicit:paused", "agent:main:explicit:paused-cli"
    cli_backend.begin(host, by_tool)
    pause(key, by_tool)
    for each in (key, key, by_tool):
        assert host.rpc.turn(each, "#t-program")["result"]["payloads"][0]["text"] == SAY
    assert not host.model.asked("#t-program")
    host.rpc.call("chat.send", sessionKey=key, message="#t-web", idempotencyKey=uuid.uuid4().hex)
    wait_for(lambda: host.model.asked("#t-web"), "the turn from the gateway's own chat")
    host.wait_until_idle(key)


@pytest.mark.long
def test_the_owners_turn_is_stopped_only_if_it_loops(host, pause):
    pause(dm(OWNER))
    assert "mock reply" in host.chat(OWNER, "LOOP:30").text
    host.wait_until_idle(dm(OWNER))
    earlier = len(host.model.requests)
    assert "mock reply" not in host.chat(OWNER, "LOOP:200").text
    host.wait_until_idle(dm(OWNER))
    assert len(host.model.requests) - earlier == 100
    assert "mock reply" in host.chat(OWNER, "still there?").text


@pytest.mark.long
def test_a_lifted_sessions_new_sub_agent_is_answered_while_all_others_are_paused(host, pause):
    pause(dm(2690))
    file = host.worker.folder / "pauses.json"
    written = json.loads(file.read_text())
    (entry,) = written["pauses"]
    entry |= {"spared": entry["sessions"], "sessions": [], "others": []}
    file.write_text(json.dumps(written | {"lifts": {entry["id"]: {"sessions": entry["spared"]}}}))
    assert host.chat(2691, "#t-not-lifted").text == SAY
    host.chat(2690, "SPAWN:main")
    wait_for(lambda: host.model.asked("#t-child"), "the sub-agent's turn", 30)
    # Its report to the parent quotes the task, and is held too.
    wait_for(lambda: host.model.release() or host.telegram.replies("#t-child"), "its report", 60)
