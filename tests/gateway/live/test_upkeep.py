"""Single passes and commands that reset, archive and delete through a running gateway."""

import time

import pytest

from harness.chats import dm, message
from harness.host import WAY_IN_SECONDS
from harness.releases import V7, V8, V9
from harness.waiting import wait_for


def test_a_reset_on_command_uses_the_plugin_where_there_is_one(host, relay):
    host.chat(11, "the old secret")
    host.wait_until_idle(dm(11))
    if host.release == V7:
        time.sleep(WAY_IN_SECONDS)
    host.worker.run("reset", dm(11))

    method = "sessions.reset" if host.release == V7 else "sessionwarden.resetIfIdle"
    assert relay.methods(dm(11)) == [method]
    assert "#t-afresh" in host.chat(11, "hello again #t-afresh").text
    [request] = host.model.asked("#t-afresh")
    assert "old secret" not in request.text and "mock reply" not in request.text
    assert host.home.reset_hook_runs(dm(11)) == host.worker.actions(dm(11)) == ["reset"]


@pytest.mark.parametrize("running", [V9], indirect=True)
def test_a_session_unused_for_over_a_week_is_left_to_the_gateway(host):
    host.rpc.turn(dm(12), "hello")
    host.worker.shift_clock(days=8)
    host.worker.run("--run-once", "--job", "idle-sweep")
    assert host.worker.json("explain", dm(12))["sessions"][0]["reset"]["heldBy"] == "long-unused"
    assert host.home.reset_hook_runs(dm(12)) == []


def test_a_session_in_a_slow_turn_is_left_alone_and_its_reply_arrives(host):
    hook = "agent:main:hook:slow"
    host.chat(21, "hello")
    host.telegram.say(21, "HOLD #t-slow")
    host.rpc.call("agent", sessionKey=hook, message="HOLD #t-hook", idempotencyKey="slow-hook")
    wait_for(lambda: host.model.asked("#t-slow") and host.model.asked("#t-hook"), "both turns")
    host.worker.configure({"retention": {"rules": [{"key": [dm(21), hook], "olderThan": "1h"}]}})
    host.worker.shift_clock(hours=2)

    host.worker.run("--run-once")
    host.worker.run("reset", dm(21), code=75)

    host.model.release()
    wait_for(lambda: host.telegram.replies("#t-slow", chat=21), "the reply")
    wait_for(
        lambda: any(r == "assistant" and "#t-hook" in t for r, t in host.rpc.history(hook)), "it"
    )
    assert {dm(21), hook} <= set(host.rpc.sessions())
    assert host.worker.actions(dm(21)) == host.worker.actions(hook) == []
    assert host.home.reset_hook_runs(dm(21)) == []


def test_after_retention_the_gateway_lists_what_the_dry_run_kept(host):
    old = [dm(31), "agent:main:explicit:notes", "agent:main:hook:old", "agent:main:subagent:a"]
    for key in old:
        host.rpc.turn(key, "hello")
    host.rpc.turn(dm(32), "hello")
    schedule = {"kind": "cron", "expr": "0 0 1 1 *"}
    job = {"name": "yearly", "schedule": schedule, "sessionTarget": f"session:{dm(31)}"}
    host.rpc.call("cron.add", **job, payload={"kind": "agentTurn", "message": "hi"}, wakeMode="now")
    host.wait_until_idle(*old)
    host.worker.configure({"retention": {"rules": [{"key": old, "olderThan": "1h"}]}})
    host.worker.shift_clock(hours=2)
    before, archived_before = host.rpc.sessions(), host.rpc.sessions(archived=True)

    plan = host.worker.json("cleanup", "--dry-run")["actions"]
    going = {key: action for key, action in plan.items() if action != "keep"}
    assert set(going) == set(old) and host.rpc.sessions().keys() == before.keys()
    assert host.worker.json("cleanup")["actions"] == plan

    archived = set() if host.release == V7 else set(old[:2])
    assert {key for key, action in going.items() if "archive" in action} == archived
    assert set(host.rpc.sessions()) == set(before) - set(old)
    assert set(host.rpc.sessions(archived=True)) == set(archived_before) | archived
    assert set(host.home.entries()) & set(old) == archived
    kept_transcripts = list(host.home.legacy_index().parent.glob("*.jsonl.deleted.*"))
    assert len(kept_transcripts) >= len(old) - len(archived)
    jobs = host.rpc.call("cron.list", includeDisabled=True)["jobs"]
    assert [job["enabled"] for job in jobs if job["name"] == "yearly"] == [True]

    host.worker.configure({})
    host.worker.spool(message(31, "I am back #t-return"))
    host.worker.run("--run-once", "--job", "spool-ingest")
    assert host.telegram.replies("#t-return", chat=31) and dm(31) in host.rpc.sessions()
    if archived:
        host.worker.run("restore", old[1])
        assert old[1] in host.rpc.sessions()


@pytest.mark.parametrize("running", [V9, V8], indirect=True)
def test_a_rule_archives_a_conversation_before_it_deletes_it(host, relay):
    gone, revived = dm(33), dm(34)
    for chat in (33, 34):
        host.chat(chat, "hello")
    host.wait_until_idle(gone, revived)
    time.sleep(WAY_IN_SECONDS)
    rule = {"key": [gone, revived], "olderThan": "1h", "action": "delete"}
    host.worker.configure({"gateway": {"url": relay.url}, "retention": {"rules": [rule]}})
    host.worker.shift_clock(hours=2)

    def write_between_the_calls(call):
        if call["method"] == "sessions.delete" and call["params"]["key"] == revived:
            host.telegram.say(34, "HOLD #t-between")
            wait_for(lambda: host.model.asked("#t-between"), "the turn")

    relay.on_call = write_between_the_calls
    host.worker.run("--run-once", "--job", "retention")
    host.model.release()

    for key in (gone, revived):
        assert relay.methods(key) == ["sessionwarden.archiveIfIdle", "sessions.delete"]
    assert all(c["params"]["archivedOnly"] for c in relay.calls if c["method"] == "sessions.delete")
    assert host.worker.actions(gone) == ["archive", "delete"] and gone not in host.home.entries()
    assert wait_for(lambda: host.telegram.replies("#t-between", chat=34), "the reply")
    assert host.worker.actions(revived) == ["archive"] and revived in host.rpc.sessions()
