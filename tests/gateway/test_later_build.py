"""The main job beside a build that the worker has never seen, with no command but the daemon.

The tests share one gateway, and the first waits for the daemon's trial of it.
"""

import contextlib
import json
import sqlite3
import time
import uuid

import pytest

from harness import cli_backend, later
from harness.chats import dm, message
from harness.host import Host
from harness.relay import Relay
from harness.waiting import wait_for

CONFIG = {
    "session": {"reset": {"mode": "idle", "idleMinutes": 60}},
    "tools": {"deny": ["*"]},
    "hooks": {"internal": {"enabled": True, "entries": {"command-logger": {"enabled": True}}}},
}
DUE, OLD, HELD, COMPACTED = dm(11), dm(12), "agent:main:hook:held", dm(13)
RULES = [{"key": OLD, "olderThan": "2h", "action": "delete"}, {"key": HELD, "keep": "forever"}]
WITH_HARNESS = dm(14)


def said(role, text):
    return {
        "type": "message",
        "message": {"role": role, "content": [{"type": "text", "text": text}]},
    }


def write_legacy(host):
    summary = {
        "type": "compaction",
        "summary": "the-summary",
        "firstKeptEntryId": "e2",
        "tokensBefore": 9,
    }
    sessions = {
        DUE: (1.5, [said("user", "due-secret"), said("assistant", "noted")], {}),
        OLD: (3, [said("user", "old-secret"), said("assistant", "noted")], {}),
        HELD: (0, [said("user", "hello"), said("assistant", "noted")], {}),
        WITH_HARNESS: (
            1.5,
            [said("user", "hello"), said("assistant", "noted")],
            {"agentHarnessId": "codex"},
        ),
        COMPACTED: (
            0,
            [
                said("user", "summed-up"),
                said("assistant", "noted"),
                said("user", "kept-text"),
                said("assistant", "noted"),
                summary,
            ],
            {},
        ),
    }
    index, entries = host.home.legacy_index(), {}
    index.parent.mkdir(parents=True)
    for key, (hours, events, more) in sessions.items():
        session_id, at = str(uuid.uuid4()), time.time() - hours * 3600
        stamp = {"timestamp": time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(at))}
        lines = [{"type": "session", "version": 3, "id": session_id, "cwd": str(host.home.path)}]
        for number, event in enumerate(events):
            lines.append(
                event | {"id": f"e{number}", "parentId": f"e{number - 1}" if number else None}
            )
        index.with_name(f"{session_id}.jsonl").write_text(
            "".join(json.dumps(line | stamp) + "\n" for line in lines)
        )
        times = dict.fromkeys(
            ("updatedAt", "sessionStartedAt", "lastInteractionAt"), int(at * 1000)
        )
        entries[key] = {"sessionId": session_id} | times | more
    index.write_text(json.dumps(entries))


@pytest.fixture(
    scope="module", params=[later.LATER, pytest.param(later.ASYNCHRONOUS, marks=pytest.mark.long)]
)
def host(request, tmp_path_factory):
    with Host(
        tmp_path_factory.mktemp("later"), request.param, CONFIG, telegram=True, plugin=True
    ) as host:
        later.install(host)
        cli_backend.install(host)
        write_legacy(host)
        # As where the gateway has been upgraded, and is waiting for its files to be imported.
        host.home.configure({"meta": {"lastTouchedVersion": host.release}})
        host.worker.configure({})
        for job in ("idle-sweep", "retention", "holds"):
            switch(host, job, enabled=False)
        host.worker.start()
        wait_for(
            lambda: not host.home.legacy_index().exists() and host.home.store().exists(),
            "the import",
            180,
        )
        host.start()
        host.started_at = time.monotonic()
        host.worker.configure({"retention": {"rules": RULES}})
        for job in ("idle-sweep", "retention", "holds"):
            switch(host, job, enabled=True)
        yield host


def switch(host, job, *, enabled):
    """The sessions are due from the start, and are to be changed beside the running gateway."""
    folder = host.worker.folder / "jobs"
    folder.mkdir(exist_ok=True)
    (folder / f"{job}.json5").write_text(json.dumps({"enabled": enabled}))


def ask(host, chat, text="and now?"):
    """The prompt of a turn, without what Telegram's adapter quotes by itself."""
    tag = f"#t-{uuid.uuid4().hex[:8]}"
    host.rpc.turn(dm(chat), f"{text} {tag}")
    host.wait_until_idle(dm(chat))
    return host.model.asked(tag)[0].text


def test_the_daemon_tries_the_build_and_does_what_is_due(host):
    def is_done():
        wanted = {DUE: "reset", OLD: "delete", HELD: "pin"}
        return all(action in host.worker.actions(key) for key, action in wanted.items())

    before = host.home.entries()
    wait_for(is_done, "the due changes", 300 - (time.monotonic() - host.started_at))

    entries = host.home.entries()
    assert entries[DUE]["sessionId"] == before[DUE]["sessionId"]
    assert host.home.reset_hook_runs(DUE) == ["reset"]
    assert OLD not in host.rpc.sessions()
    assert (
        entries[HELD]["pinnedAt"] == 0 and entries[HELD]["updatedAt"] == before[HELD]["updatedAt"]
    )
    log = host.worker.log
    assert f"the gateway runs OpenClaw {host.release}" in log
    assert "not possible beside the running gateway: resets on time" in log
    assert "gained beside the running gateway: resets on time, archiving, holds, undoing" in log
    assert host.worker.json("status", code=None)["plugin"]["abilities"]["reset"] == {
        "passed": "sdk"
    }


def test_a_session_with_a_harness_is_left_to_the_gateway(host):
    assert "reset" not in host.worker.actions(WITH_HARNESS)
    assert "harness such as Codex" in " ".join(
        host.worker.run("explain", WITH_HARNESS).stdout.split()
    )


def test_restore_takes_the_mark_away_and_leaves_no_copy(host):
    host.worker.run("restore", DUE)
    assert "reset" not in [event["type"] for event in host.home.events(DUE)]
    assert ask(host, 11).count("due-secret") == 1
    assert host.worker.actions(DUE)[-2:] == ["reset", "restore"]


def test_the_prompt_after_a_mark_has_no_old_text(host):
    host.worker.run("reset", DUE)
    assert "due-secret" not in ask(host, 11, "second-secret")


@pytest.mark.long
def test_restore_takes_a_command_line_tool_back_to_its_session(host):
    key = dm(15)
    cli_backend.begin(host, key)
    cli_backend.ask(host, key, "aardvark")
    host.worker.run("reset", key)
    host.worker.run("restore", key)
    assert "aardvark" in cli_backend.ask(host, key)

    host.worker.run("reset", key)
    assert "aardvark" not in cli_backend.ask(host, key, "buffalo")
    first = host.worker.json("transcript", key)["conversations"][0]["id"]
    host.worker.run("restore", key, "--conversation", first)
    known = cli_backend.ask(host, key)
    assert "aardvark" in known and "buffalo" not in known


def test_restore_brings_back_a_deleted_session_as_often_as_it_is_deleted(host):
    for word in ("first-return", "second-return"):
        host.worker.run("restore", OLD)
        assert OLD in host.rpc.sessions()
        prompt = ask(host, 12, word)
        assert "old-secret" in prompt and "first-return" in prompt
        assert host.worker.run("transcript", OLD).stdout.count("old-secret") == 1
        host.worker.run("delete", OLD)


def test_an_earlier_conversation_is_copied_with_its_summary(host):
    host.worker.run("reset", COMPACTED)
    ask(host, 13, "displaced-text")
    earlier = host.worker.json("transcript", COMPACTED)["conversations"][0]["id"]
    host.worker.run("restore", COMPACTED, "--conversation", earlier)

    prompt = ask(host, 13)
    words = ("the-summary", "kept-text", "summed-up", "displaced-text")
    assert [word in prompt for word in words] == [True, True, False, False]
    assert "displaced-text" in host.worker.run("transcript", COMPACTED).stdout


def test_a_rule_carries_the_last_messages_over_a_mark(host):
    ask(host, 15, "first-text")
    ask(host, 15, "last-text")
    host.worker.stop()
    host.worker.configure(
        {"reset": {"quiet": "1s", "rules": [{"key": dm(15), "tokensOver": 5, "carry": 2}]}}
    )
    time.sleep(1)
    host.worker.run("--run-once", "--job", "rule-reset")
    host.worker.configure({})
    prompt = ask(host, 15)
    assert "first-text" not in prompt and prompt.count("last-text") == 1


def test_a_store_of_unknown_structure_needs_no_direct_write(host):
    ask(host, 16, "unfamiliar-secret")
    with contextlib.closing(sqlite3.connect(host.home.store(), isolation_level=None)) as store:
        store.execute("CREATE TABLE claims (session_key REFERENCES session_nodes)")
        try:
            assert host.worker.json("status", code=None)["gateway"]["access"] == "live"
            for command in ("reset", "restore", "delete", "restore"):
                host.worker.run(command, dm(16))
            refusal = host.worker.run("move", dm(16), dm(17), code=75).stderr
        finally:
            store.execute("DROP TABLE claims")
    assert "foreign key from claims" in refusal and "stop" not in refusal
    assert "unfamiliar-secret" in ask(host, 16)


def test_a_running_turn_is_not_reset(host):
    host.telegram.say(15, "HOLD #t-held")
    wait_for(lambda: host.model.asked("#t-held"), "the turn")
    host.worker.run("reset", dm(15), code=75)
    host.model.release()
    wait_for(lambda: host.telegram.replies("#t-held", chat=15), "the reply")


def test_a_spooled_message_is_answered(host):
    host.worker.spool(message(18, "from a program #t-spooled", sender={"id": "18"}))
    host.worker.run("--run-once", "--job", "spool-ingest")
    wait_for(lambda: host.telegram.replies("#t-spooled", chat=18), "the reply")


@pytest.mark.parametrize("point", ["before-live-call", "after-live-call"])
def test_a_worker_that_is_killed_at_a_call_records_what_happened(host, point):
    chat = 21 if point == "before-live-call" else 22
    ask(host, chat, "killed-secret")
    for command in ("reset", "restore", "delete", "restore"):
        host.worker.run_until_crash(point, command, dm(chat))
        # The first call of a deletion is the one that archives.
        if point == "before-live-call" or command == "delete":
            host.worker.run(command, dm(chat))
        host.worker.run("--run-once", "--job", "holds")
    assert "killed-secret" in ask(host, chat)
    done = [action for action in host.worker.actions(dm(chat)) if action != "archive"]
    assert done == ["reset", "restore", "delete", "restore"]


@pytest.mark.long
def test_a_replay_that_is_cut_short_by_a_kill_of_both_programs_loses_nothing(host):
    ask(host, 23, "replayed-secret")
    host.worker.run("delete", dm(23))

    def keep_only_a_part(call):
        if call["method"].endswith("sdk.upload"):
            call["params"]["events"] = call["params"]["events"][:1]

    with Relay(host.gateway.port) as relay:
        relay.on_call = keep_only_a_part
        host.worker.configure({"gateway": {"url": relay.url}})
        host.worker.run_until_crash("after-live-call", "restore", dm(23))
    host.worker.configure({})
    host.gateway.kill()
    host.start()

    conversations = host.worker.json("transcript", dm(23))["conversations"]
    [whole] = [each["id"] for each in conversations if "mock reply" in json.dumps(each)]
    host.worker.run("restore", dm(23), "--conversation", whole)
    assert "replayed-secret" in ask(host, 23)
