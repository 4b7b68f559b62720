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


def delete_by_rule(site, key):
    rule = {"key": key, "olderThan": "1ms", "action": "delete"}
    site.worker.configure({"retention": {"rules": [rule]}})
    wait_for(
        lambda: site.worker.run("cleanup", code=None) and key not in site.home.entries(),
        "the delete",
    )
    site.worker.configure({})


def shown(site, key):
    return " ".join(text for _, text in site.rpc.history(key))


def prompt(site, key, tag):
    site.rpc.turn(key, tag)
    site.wait_until_idle(key)
    return site.model.asked(tag)[-1].text


def conversations(site, key):
    """By id, the text of each."""
    found = site.worker.json("transcript", key)["conversations"]
    return {each["id"]: str(each["events"]) for each in found}


def assert_current(site, key, word, other=None):
    """The list, history, search and the next prompt all have the conversation with `word`."""
    session_id = site.home.entries()[key]["sessionId"]
    assert site.rpc.sessions()[key]["sessionId"] == session_id
    hits = site.rpc.call("sessions.search", query=word, sessionKeys=[key])["results"]
    assert session_id in [hit["sessionId"] for hit in hits]
    for text in (shown(site, key), prompt(site, key, f"#t-after-{word}-{time.monotonic_ns()}")):
        assert word in text and (other is None or other not in text)


@pytest.mark.thorough
@with_plugin
def test_a_deleted_session_and_any_earlier_conversation_come_back(site):
    key, rpc, worker = "agent:main:hook:undo", site.rpc, site.worker
    rpc.call("sessions.create", key=key, visibility="draft", label="undo")
    prompt(site, key, "aardvark")
    rpc.call("progressCard.put", sessionKey=key, markdown="half done")
    before = site.home.entries()[key]
    delete_by_rule(site, key)
    assert "would bring back" in worker.run("restore", key, "--dry-run").stdout
    assert key not in site.home.entries()
    worker.run("restore", key)
    assert site.home.entries()[key]["sessionId"] == before["sessionId"]
    assert rpc.call("progressCard.get", sessionKey=key)["card"]["markdown"] == "half done"
    assert_current(site, key, "aardvark")

    worker.run("reset", key)
    assert "aardvark" not in shown(site, key)
    worker.run("restore", key)
    assert_current(site, key, "aardvark")

    rpc.call("sessions.reset", key=key)
    assert "aardvark" not in prompt(site, key, "buffalo")
    [first] = [name for name, text in conversations(site, key).items() if "aardvark" in text]
    assert f"--conversation {first}" in worker.run("restore", key, code=1).stderr
    worker.run("restore", key, "--conversation", first)
    assert_current(site, key, "aardvark", "buffalo")

    [displaced] = [name for name, text in conversations(site, key).items() if "buffalo" in text]
    worker.run("restore", key, "--conversation", displaced)
    assert_current(site, key, "buffalo", "aardvark")
    described = rpc.call("sessions.describe", key=key)["session"]
    assert (described["visibility"], described["label"]) == ("draft", "undo")
    assert rpc.call("sessions.delete", key=key)["deleted"]


@pytest.mark.long
@with_plugin
def test_a_chat_keeps_its_route_and_members_and_a_direct_restore_outlasts_a_restart(site):
    key, worker = dm(451), site.worker
    site.chat(451, "aardvark")
    site.wait_until_idle(key)
    [member, *_] = site.rpc.call("session.members.listEvidence", sessionKey=key)["identities"]
    site.rpc.call("session.members.add", sessionKey=key, identityId=member["id"])
    members = site.rpc.call("session.members.listEvidence", sessionKey=key)["members"]
    site.chat(451, "/new")
    site.wait_until_idle(key)
    worker.run("restore", key)
    assert site.rpc.call("session.members.listEvidence", sessionKey=key)["members"] == members != []
    assert "#t-routed" in site.chat(451, "#t-routed").text
    assert "aardvark" in site.model.asked("#t-routed")[0].text
    site.wait_until_idle(key)

    site.rpc.call("sessions.reset", key=key)
    prompt(site, key, "buffalo")
    [first] = [name for name, text in conversations(site, key).items() if "aardvark" in text]
    site.gateway.stop()
    worker.run("restore", key, "--conversation", first)
    site.start()
    assert_current(site, key, "aardvark", "buffalo")


@pytest.mark.parametrize("running", [V7], indirect=True)
def test_a_file_backed_gateway_cannot_and_that_is_said_at_once(site):
    key = "agent:main:hook:undo"
    site.rpc.turn(key, "aardvark")
    site.rpc.call("sessions.delete", key=key)
    assert "import --upgrade" in site.worker.run("restore", key, code=75).stderr


def undo_due(site, key, kind):
    """Leaves a key with a conversation to bring back, and gives the arguments that do it."""
    site.rpc.turn(key, "aardvark")
    site.rpc.call("sessions.delete" if kind == "delete" else "sessions.reset", key=key)
    if kind != "conversation":
        return ("restore", key)
    [first, _] = conversations(site, key)
    site.rpc.turn(key, "buffalo")
    site.wait_until_idle(key)
    return ("restore", key, "--conversation", first)


@pytest.mark.long
@with_plugin
@pytest.mark.parametrize("kind", ["delete", "reset"])
def test_a_kill_at_any_step_leaves_it_as_it_was_or_restored(site, kind):
    before = ("before-staging", "after-staging", "before-live-call")
    for point in (*before, "after-live-call", "after-store-commit", "after-archives"):
        key = f"agent:main:hook:{kind}-{point}"
        command = undo_due(site, key, kind)
        site.worker.run_until_crash(point, *command)
        assert (key in site.rpc.sessions()) == (kind == "reset" or point not in before)
        assert ("aardvark" in shown(site, key)) == (point not in before)
        site.worker.run(*command, code=0 if point in before else 1)
        assert_current(site, key, "aardvark")
        assert site.worker.actions(key).count("restore") == 1
        assert sum("aardvark" in text for text in conversations(site, key).values()) == 1


def send(site, path, chat, text):
    """Returns what the sender was told in place of an answer."""
    try:
        if path == "telegram":
            site.telegram.say(chat, text)
        elif path == "bare":
            site.rpc.call("bare.say", chat=chat, text=text)
        else:
            site.rpc.call(path, sessionKey=dm(chat), message=text, idempotencyKey=text)
    except RpcError as error:
        # An adapter would only log it.
        return None if path == "bare" else error.error["message"]
    return None


@pytest.mark.long
@with_plugin
@pytest.mark.parametrize("kind", ["delete", "reset", "conversation"])
def test_messages_aimed_at_a_restore_are_not_lost(site, relay, kind):
    counts = collections.Counter()
    first_chat = 500_000 + 1000 * ["delete", "reset", "conversation"].index(kind)
    for number in range(50):
        chat, path = first_chat + number, ("telegram", "chat.send", "bare", "agent")[number % 4]
        aim = 2 * ((0.05 + number // 4 * GOLDEN_RATIO) % 1) - 1
        counts[aimed(site, relay, undo_due(site, dm(chat), kind), path, chat, aim)] += 1
    print(site.release, kind, dict(counts))
    assert {outcome for _, outcome in counts} <= {"answered", "told"}
    assert {winner for winner, _ in counts} == {"restore", "message"}


def aimed(site, relay, command, path, chat, aim):
    """From -1 to 0 the message goes before the plugin's call, and from 0 to 1 just after it."""
    key, tag, told = dm(chat), f"#t-aimed{chat}-", []
    sender = threading.Timer(max(aim, 0) * 0.02, lambda: told.append(send(site, path, chat, tag)))

    def on_call(call):
        if call["method"] == RESTORE:
            sender.start()
            time.sleep(min(aim, 0) ** 2 * 0.3)

    def was_told():
        # `chat.send` can accept a message, and then report its failure in an event.
        runs = [event.get("payload") or {} for event in site.rpc.events]
        return told[0] or any(r.get("runId") == tag and r.get("state") == "error" for r in runs)

    def answers():
        if path in ("telegram", "bare"):
            return len(site.telegram.replies(tag, chat=chat))
        return sum(role == "assistant" and tag in text for role, text in site.home.messages(key))

    relay.on_call = on_call
    done = site.worker.run(*command, code=None)
    assert done.returncode in (0, 75) and sender.ident, done.stderr
    sender.join()
    wait_for(lambda: answers() or was_told(), f"an answer to {path} at {aim}, {done}", 30)
    if answers():
        [request] = site.model.asked(tag)
        assert ("aardvark" in request.text) == (done.returncode == 0), (path, aim)
        assert tag in shown(site, key)
    assert sum("aardvark" in text for text in conversations(site, key).values()) == 1
    outcome = {0: "told", 1: "answered"}.get(answers(), "doubled")
    return "message" if done.returncode else "restore", outcome
