"""`restore` beside a running gateway, which judges the result."""

import collections
import threading
import time

import pytest

from harness.chats import dm
from harness.releases import V7, V8, V9
from harness.rpc import RpcError
from harness.trial import GOLDEN_RATIO
from harness.waiting import wait_for

RESTORE = "sessionwarden.restoreIfIdle"
with_plugin = pytest.mark.parametrize("running", [V9, V8], indirect=True)


def delete_by_rule(host, key):
    rule = {"key": key, "olderThan": "1ms", "action": "delete"}
    host.worker.configure({"retention": {"rules": [rule]}})
    wait_for(
        lambda: host.worker.run("cleanup", code=None) and key not in host.home.entries(),
        "the delete",
    )
    host.worker.configure({})


def shown(host, key):
    return " ".join(text for _, text in host.rpc.history(key))


def prompt(host, key, tag):
    host.rpc.turn(key, tag)
    host.wait_until_idle(key)
    return host.model.asked(tag)[-1].text


def conversations(host, key):
    """By id, the text of each."""
    found = host.worker.json("transcript", key)["conversations"]
    return {each["id"]: str(each["events"]) for each in found}


def assert_current(host, key, word, other=None):
    """The list, history, search and the next prompt all have the conversation with `word`."""
    session_id = host.home.entries()[key]["sessionId"]
    assert host.rpc.sessions()[key]["sessionId"] == session_id
    hits = host.rpc.call("sessions.search", query=word, sessionKeys=[key])["results"]
    assert session_id in [hit["sessionId"] for hit in hits]
    for text in (shown(host, key), prompt(host, key, f"#t-after-{word}-{time.monotonic_ns()}")):
        assert word in text and (other is None or other not in text)


@pytest.mark.thorough
@with_plugin
def test_a_deleted_session_and_any_earlier_conversation_come_back(host):
    key, rpc, worker = "agent:main:hook:undo", host.rpc, host.worker
    rpc.call("sessions.create", key=key, visibility="draft", label="undo")
    prompt(host, key, "aardvark")
    rpc.call("progressCard.put", sessionKey=key, markdown="half done")
    before = host.home.entries()[key]
    delete_by_rule(host, key)
    assert "would bring back" in worker.run("restore", key, "--dry-run").stdout
    assert key not in host.home.entries()
    worker.run("restore", key)
    assert host.home.entries()[key]["sessionId"] == before["sessionId"]
    assert rpc.call("progressCard.get", sessionKey=key)["card"]["markdown"] == "half done"
    assert_current(host, key, "aardvark")

    worker.run("reset", key)
    assert "aardvark" not in shown(host, key)
    worker.run("restore", key)
    assert_current(host, key, "aardvark")

    rpc.call("sessions.reset", key=key)
    assert "aardvark" not in prompt(host, key, "buffalo")
    [first] = [name for name, text in conversations(host, key).items() if "aardvark" in text]
    assert f"--conversation {first}" in worker.run("restore", key, code=1).stderr
    worker.run("restore", key, "--conversation", first)
    assert_current(host, key, "aardvark", "buffalo")

    [displaced] = [name for name, text in conversations(host, key).items() if "buffalo" in text]
    worker.run("restore", key, "--conversation", displaced)
    assert_current(host, key, "buffalo", "aardvark")
    described = rpc.call("sessions.describe", key=key)["session"]
    assert (described["visibility"], described["label"]) == ("draft", "undo")
    assert rpc.call("sessions.delete", key=key)["deleted"]


@pytest.mark.long
@with_plugin
def test_a_chat_keeps_its_route_and_members_and_a_direct_restore_outlasts_a_restart(host):
    key, worker = dm(451), host.worker
    host.chat(451, "aardvark")
    host.wait_until_idle(key)
    [member, *_] = host.rpc.call("session.members.listEvidence", sessionKey=key)["identities"]
    host.rpc.call("session.members.add", sessionKey=key, identityId=member["id"])
    members = host.rpc.call("session.members.listEvidence", sessionKey=key)["members"]
    host.chat(451, "/new")
    host.wait_until_idle(key)
    worker.run("restore", key)
    assert host.rpc.call("session.members.listEvidence", sessionKey=key)["members"] == members != []
    assert "#t-routed" in host.chat(451, "#t-routed").text
    assert "aardvark" in host.model.asked("#t-routed")[0].text
    host.wait_until_idle(key)

    host.rpc.call("sessions.reset", key=key)
    prompt(host, key, "buffalo")
    [first] = [name for name, text in conversations(host, key).items() if "aardvark" in text]
    host.gateway.stop()
    worker.run("restore", key, "--conversation", first)
    host.start()
    assert_current(host, key, "aardvark", "buffalo")


@pytest.mark.parametrize("running", [V7], indirect=True)
def test_a_file_backed_gateway_cannot_and_that_is_said_at_once(host):
    key = "agent:main:hook:undo"
    host.rpc.turn(key, "aardvark")
    host.rpc.call("sessions.delete", key=key)
    assert "import --upgrade" in host.worker.run("restore", key, code=75).stderr


def undo_due(host, key, kind):
    """Leaves a key with a conversation to bring back, and gives the arguments that do it."""
    host.rpc.turn(key, "aardvark")
    host.rpc.call("sessions.delete" if kind == "delete" else "sessions.reset", key=key)
    if kind != "conversation":
        return ("restore", key)
    [first, _] = conversations(host, key)
    host.rpc.turn(key, "buffalo")
    host.wait_until_idle(key)
    return ("restore", key, "--conversation", first)


@pytest.mark.long
@with_plugin
@pytest.mark.parametrize("kind", ["delete", "reset"])
def test_a_kill_at_any_step_leaves_it_as_it_was_or_restored(host, kind):
    before = ("before-staging", "after-staging", "before-live-call")
    for point in (*before, "after-live-call", "after-store-commit", "after-archives"):
        key = f"agent:main:hook:{kind}-{point}"
        command = undo_due(host, key, kind)
        host.worker.run_until_crash(point, *command)
        assert (key in host.rpc.sessions()) == (kind == "reset" or point not in before)
        assert ("aardvark" in shown(host, key)) == (point not in before)
        host.worker.run(*command, code=0 if point in before else 1)
        assert_current(host, key, "aardvark")
        assert host.worker.actions(key).count("restore") == 1
        assert sum("aardvark" in text for text in conversations(host, key).values()) == 1


def send(host, path, chat, text):
    """Returns what the sender was told in place of an answer."""
    try:
        if path == "telegram":
            host.telegram.say(chat, text)
        elif path == "bare":
            host.rpc.call("bare.say", chat=chat, text=text)
        else:
            host.rpc.call(path, sessionKey=dm(chat), message=text, idempotencyKey=text)
    except RpcError as error:
        # An adapter would only log it.
        return None if path == "bare" else error.error["message"]
    return None


@pytest.mark.long
@with_plugin
@pytest.mark.parametrize("kind", ["delete", "reset", "conversation"])
def test_messages_aimed_at_a_restore_are_not_lost(host, relay, kind):
    counts = collections.Counter()
    first_chat = 500_000 + 1000 * ["delete", "reset", "conversation"].index(kind)
    for number in range(50):
        chat, path = first_chat + number, ("telegram", "chat.send", "bare", "agent")[number % 4]
        aim = 2 * ((0.05 + number // 4 * GOLDEN_RATIO) % 1) - 1
        counts[aimed(host, relay, undo_due(host, dm(chat), kind), path, chat, aim)] += 1
    print(host.release, kind, dict(counts))
    assert {outcome for _, outcome in counts} <= {"answered", "told"}
    assert {winner for winner, _ in counts} == {"restore", "message"}


def aimed(host, relay, command, path, chat, aim):
    """From -1 to 0 the message goes before the plugin's call, and from 0 to 1 just after it."""
    key, tag, told = dm(chat), f"#t-aimed{chat}-", []
    sender = threading.Timer(max(aim, 0) * 0.02, lambda: told.append(send(host, path, chat, tag)))

    def on_call(call):
        if call["method"] == RESTORE:
            sender.start()
            time.sleep(min(aim, 0) ** 2 * 0.3)

    def was_told():
        # `chat.send` can accept a message, and then report its failure in an event.
        runs = [event.get("payload") or {} for event in host.rpc.events]
        return told[0] or any(r.get("runId") == tag and r.get("state") == "error" for r in runs)

    def answers():
        if path in ("telegram", "bare"):
            return len(host.telegram.replies(tag, chat=chat))
        return sum(role == "assistant" and tag in text for role, text in host.home.messages(key))

    relay.on_call = on_call
    done = host.worker.run(*command, code=None)
    assert done.returncode in (0, 75) and sender.ident, done.stderr
    sender.join()
    wait_for(lambda: answers() or was_told(), f"an answer to {path} at {aim}, {done}", 30)
    if answers():
        [request] = host.model.asked(tag)
        assert ("aardvark" in request.text) == (done.returncode == 0), (path, aim)
        assert tag in shown(host, key)
    assert sum("aardvark" in text for text in conversations(host, key).values()) == 1
    outcome = {0: "told", 1: "answered"}.get(answers(), "doubled")
    return "message" if done.returncode else "restore", outcome
