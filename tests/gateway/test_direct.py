"""The worker changes a stopped gateway's store; then the real gateway judges it."""

import json
import os
import time
import uuid

import pytest

from harness.chats import dm, message
from harness.releases import V8, V9
from harness.waiting import wait_for

DAY = 86_400_000
CONFIG = {
    "session": {
        "reset": {"mode": "idle", "idleMinutes": 600},
        "maintenance": {"pruneAfter": "30d"},
    }
}


def dm_message(peer, text, days_ago=0.0):
    written_at = int(time.time() * 1000 - days_ago * DAY)
    return message(peer, text, id=uuid.uuid4().hex, timestamp=written_at)


def history(host, session_key):
    return json.dumps(host.rpc.history(session_key))


def turn(host, session_key, text):
    """Completes a turn over RPC, and returns all that the model saw."""
    host.rpc.turn(session_key, text)
    return host.model.asked(text)[-1].text


def events(host, session_key):
    return host.worker.json("transcript", session_key)["conversations"]


def assert_sound(host):
    assert host.home.query("PRAGMA foreign_key_check") == []
    assert host.home.query("SELECT 1 FROM session_nodes WHERE entry_valid != 1") == []


def refuses_another_user(host):
    """Only root can give files away; `cargo test` covers the refusal for other users."""
    if os.geteuid() != 0:
        return
    files = {path: path.stat().st_mtime_ns for path in host.home.state.rglob("*")}
    for path in files:
        os.lchown(path, 65534, -1)
    assert "uid 65534" in host.worker.run("--run-once", code=2).stderr
    assert {path: path.stat().st_mtime_ns for path in host.home.state.rglob("*")} == files
    for path in files:
        os.lchown(path, 0, -1)


@pytest.mark.thorough
@pytest.mark.parametrize("made_by", [pytest.param("starter", marks=pytest.mark.long), V9, V8])
def test_the_gateway_carries_on_from_what_the_worker_wrote(new_host, made_by):
    host = new_host(V9 if made_by == "starter" else made_by, CONFIG, telegram=True)
    worker = host.worker
    restored, gone = "agent:main:hook:restored", "agent:main:hook:gone"
    # Long enough for 2026.9.6 to store it compressed.
    long_text = " ".join(["restore-me"] * 400)
    if made_by == "starter":
        hooks = [("restored", long_text), ("gone", "vanishing-word")]
        worker.spool(
            dm_message(1, "first-words"),
            dm_message(2, "before-manual-reset"),
            *({"kind": "hook", "hookId": hook, "text": text} for hook, text in hooks),
        )
        worker.run("--run-once")
    else:
        host.start()
        host.chat(1, "first-words")
        host.chat(2, "before-manual-reset")
        turn(host, restored, long_text)
        turn(host, gone, "vanishing-word")
        host.gateway.stop()
        refuses_another_user(host)
    before_delete = events(host, restored)

    group = {"channel": "telegram", "peer": {"kind": "group", "id": -1001}}
    worker.spool(
        {"kind": "system", "event": "exec", "sessionKey": dm(1), "text": "disk-is-full"},
        dm_message(1, "spooled-after-first"),
        dm_message(3, "before-idle-reset", days_ago=1),
        dm_message(4, "before-arrival-reset", days_ago=1),
        dm_message(4, "after-arrival-reset"),
        dm_message(5, "before-archive", days_ago=40),
        dm_message(6, "before-command"),
        dm_message(6, "/new mock/m2 after-command"),
        group | {"sender": {"id": 7, "name": "Ada"}, "text": "spooled-in-group"},
    )
    rules = [{"kind": "hook", "olderThan": "1ms"}, {"kind": "direct", "olderThan": "30d"}]
    worker.configure({"retention": {"rules": rules}})
    worker.run("--run-once")
    worker.configure({})
    worker.run("reset", dm(2))
    assert not {restored, gone} & set(host.home.entries())
    worker.run("restore", restored)
    assert events(host, restored) == before_delete
    assert_sound(host)

    # The worker dies half-way through removing a large transcript, and the gateway starts on that.
    worker.spool(*({"kind": "hook", "hookId": "large", "text": "bulk"} for _ in range(3001)))
    worker.configure({"retention": {"rules": [{"key": "hook:large", "olderThan": "1ms"}]}})
    worker.run_until_crash("after-step", "--run-once")

    host.start()
    active = {dm(peer) for peer in (1, 2, 3, 4, 6)} | {restored, "agent:main:telegram:group:-1001"}
    assert set(host.rpc.sessions()) == active
    assert set(host.rpc.sessions(archived=True)) == {dm(5)}
    assert "spooled-after-first" in history(host, dm(1))
    assert "spooled-in-group" in history(host, "agent:main:telegram:group:-1001")
    assert "after-arrival-reset" in history(host, dm(4))

    def model_sees(peer):
        """Writes through Telegram; the reply has to come back to the same chat."""
        host.chat(peer, f"question #t-{peer}")
        return host.model.asked(f"#t-{peer}")[-1]

    seen = model_sees(1).text
    assert all(text in seen for text in ("first-words", "disk-is-full", "spooled-after-first"))
    assert "before-manual-reset" not in model_sees(2).text
    assert "before-idle-reset" not in model_sees(3).text
    seen = model_sees(4).text
    assert "after-arrival-reset" in seen and "before-arrival-reset" not in seen
    request = model_sees(6)
    assert "after-command" in request.text and "before-command" not in request.text
    assert request.model == "m2"
    assert long_text in turn(host, restored, "are you back?")
    model_sees(5)
    assert dm(5) in host.rpc.sessions()

    # The gateway can delete what the worker rotated, and its search has forgotten what was deleted.
    assert host.rpc.call("sessions.delete", key=dm(3))["deleted"]
    host.gateway.stop()
    worker.run("--run-once", "--job", "reclaim")
    assert len(events(host, "hook:large")[0]["events"]) == 3002
    assert_sound(host)
    search = "SELECT count(*) FROM session_transcript_fts WHERE session_transcript_fts MATCH ?"
    assert host.home.query(search, '"vanishing-word"') == [(0,)]
    assert host.home.query(search, '"spooled-after-first"') == [(1,)]
    assert "vanishing-word" in worker.run("transcript", gone).stdout
    worker.run("restore", dm(3))
    assert "before-idle-reset" in worker.run("transcript", dm(3)).stdout

    if made_by == V9:
        starts_in_the_middle_of_an_ingest(host)


def starts_in_the_middle_of_an_ingest(host):
    """Shares the store above, since making another would cost a gateway start."""
    worker = host.worker
    # Most are repeats: the ingest lasts long, and leaves the gateway little to index.
    messages = [dm_message(100 + number % 5, f"bulk-{number}") for number in range(2000)]
    for each in messages:
        worker.spool(*[each] * 400)
    ingest = worker.start("--run-once", "--job", "spool-ingest")
    wait_for(lambda: dm(100) in host.home.entries(), "the ingest to begin")
    host.gateway.launch()
    assert ingest.wait(timeout=300) == 75, worker.log
    host.gateway.wait_until_ready()

    stored = []
    for peer in range(100, 105):
        assert dm(peer) in host.rpc.sessions()
        [conversation] = events(host, dm(peer))
        stored += [event["message"]["content"] for event in conversation["events"][1:]]
    spooled = {json.loads(path.open().readline())["text"] for path in worker.spooled()}
    assert stored and spooled, "the gateway did not start in the middle"
    assert len(stored) == len(set(stored))
    assert set(stored) | spooled == {each["text"] for each in messages}
