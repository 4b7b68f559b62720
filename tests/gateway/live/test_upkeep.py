"""Single passes and commands that reset, archive and delete through a running gateway."""

import time

import pytest

from harness.chats import dm, message
from harness.releases import V7, V8, V9
from harness.site import WAY_IN_SECONDS
from harness.waiting import wait_for


def test_a_reset_on_command_uses_the_plugin_where_there_is_one(site, relay):
    site.chat(11, "the old secret")
    site.wait_until_idle(dm(11))
    if site.release == V7:
        time.sleep(WAY_IN_SECONDS)
    site.worker.run("reset", dm(11))

    method = "sessions.reset" if site.release == V7 else "sessionwarden.resetIfIdle"
    assert relay.methods(dm(11)) == [method]
    assert "#t-afresh" in site.chat(11, "hello again #t-afresh").text
    [request] = site.model.asked("#t-afresh")
    assert "old secret" not in request.text and "mock reply" not in request.text
    assert site.home.reset_hook_runs(dm(11)) == site.worker.actions(dm(11)) == ["reset"]


@pytest.mark.parametrize("running", [V9], indirect=True)
def test_a_session_unused_for_over_a_week_is_left_to_the_gateway(site):
    site.rpc.turn(dm(12), "hello")
    site.worker.shift_clock(days=8)
    site.worker.run("--run-once", "--job", "idle-sweep")
    assert site.worker.json("explain", dm(12))["sessions"][0]["reset"]["heldBy"] == "long-unused"
    assert site.home.reset_hook_runs(dm(12)) == []


def test_a_session_in_a_slow_turn_is_left_alone_and_its_reply_arrives(site):
    hook = "agent:main:hook:slow"
    site.chat(21, "hello")
    site.telegram.say(21, "HOLD #t-slow")
    site.rpc.call("agent", sessionKey=hook, message="HOLD #t-hook", idempotencyKey="slow-hook")
    wait_for(lambda: site.model.asked("#t-slow") and site.model.asked("#t-hook"), "both turns")
    site.worker.configure({"retention": {"rules": [{"key": [dm(21), hook], "olderThan": "1h"}]}})
    site.worker.shift_clock(hours=2)

    site.worker.run("--run-once")
    site.worker.run("reset", dm(21), code=75)

    site.model.release()
    wait_for(lambda: site.telegram.replies("#t-slow", chat=21), "the reply")
    wait_for(
        lambda: any(r == "assistant" and "#t-hook" in t for r, t in site.rpc.history(hook)), "it"
    )
    assert {dm(21), hook} <= set(site.rpc.sessions())
    assert site.worker.actions(dm(21)) == site.worker.actions(hook) == []
    assert site.home.reset_hook_runs(dm(21)) == []


def test_after_retention_the_gateway_lists_what_the_dry_run_kept(site):
    old = [dm(31), "agent:main:explicit:notes", "agent:main:hook:old", "agent:main:subagent:a"]
    for key in old:
        site.rpc.turn(key, "hello")
    site.rpc.turn(dm(32), "hello")
    schedule = {"kind": "cron", "expr": "0 0 1 1 *"}
    job = {"name": "yearly", "schedule": schedule, "sessionTarget": f"session:{dm(31)}"}
    site.rpc.call("cron.add", **job, payload={"kind": "agentTurn", "message": "hi"}, wakeMode="now")
    site.wait_until_idle(*old)
    site.worker.configure({"retention": {"rules": [{"key": old, "olderThan": "1h"}]}})
    site.worker.shift_clock(hours=2)
    before, archived_before = site.rpc.sessions(), site.rpc.sessions(archived=True)

    plan = site.worker.json("cleanup", "--dry-run")["actions"]
    going = {key: action for key, action in plan.items() if action != "keep"}
    assert set(going) == set(old) and site.rpc.sessions().keys() == before.keys()
    assert site.worker.json("cleanup")["actions"] == plan

    archived = set() if site.release == V7 else set(old[:2])
    assert {key for key, action in going.items() if "archive" in action} == archived
    assert set(site.rpc.sessions()) == set(before) - set(old)
    assert set(site.rpc.sessions(archived=True)) == set(archived_before) | archived
    assert set(site.home.entries()) & set(old) == archived
    kept_transcripts = list(site.home.legacy_index().parent.glob("*.jsonl.deleted.*"))
    assert len(kept_transcripts) >= len(old) - len(archived)
    jobs = site.rpc.call("cron.list", includeDisabled=True)["jobs"]
    assert [job["enabled"] for job in jobs if job["name"] == "yearly"] == [True]

    site.worker.configure({})
    site.worker.spool(message(31, "I am back #t-return"))
    site.worker.run("--run-once", "--job", "spool-ingest")
    assert site.telegram.replies("#t-return", chat=31) and dm(31) in site.rpc.sessions()
    if archived:
        site.worker.run("restore", old[1])
        assert old[1] in site.rpc.sessions()


@pytest.mark.parametrize("running", [V9, V8], indirect=True)
def test_a_rule_archives_a_conversation_before_it_deletes_it(site, relay):
    gone, revived = dm(33), dm(34)
    for chat in (33, 34):
        site.chat(chat, "hello")
    site.wait_until_idle(gone, revived)
    time.sleep(WAY_IN_SECONDS)
    rule = {"key": [gone, revived], "olderThan": "1h", "action": "delete"}
    site.worker.configure({"gateway": {"url": relay.url}, "retention": {"rules": [rule]}})
    site.worker.shift_clock(hours=2)

    def write_between_the_calls(call):
        if call["method"] == "sessions.delete" and call["params"]["key"] == revived:
            site.telegram.say(34, "HOLD #t-between")
            wait_for(lambda: site.model.asked("#t-between"), "the turn")

    relay.on_call = write_between_the_calls
    site.worker.run("--run-once", "--job", "retention")
    site.model.release()

    for key in (gone, revived):
        assert relay.methods(key) == ["sessionwarden.archiveIfIdle", "sessions.delete"]
    assert all(c["params"]["archivedOnly"] for c in relay.calls if c["method"] == "sessions.delete")
    assert site.worker.actions(gone) == ["archive", "delete"] and gone not in site.home.entries()
    assert wait_for(lambda: site.telegram.replies("#t-between", chat=34), "the reply")
    assert site.worker.actions(revived) == ["archive"] and revived in site.rpc.sessions()
