"""The worker imports a legacy store, or exports one; then a real gateway judges the result."""

import contextlib
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest

from harness import releases
from harness.gateway import GatewayExited
from harness.host import Host
from harness.releases import V7, V9, V9_EARLIER
from harness.waiting import wait_for

GENERATOR = Path(__file__).parent.parent / "bench/make_legacy_state.py"
CONFIG = {"session": {"reset": {"mode": "idle", "idleMinutes": 600}}}
ADA, GROUP = "agent:main:telegram:direct:42", "agent:main:telegram:group:-1001"
TORN, BRANCHED = "agent:main:telegram:direct:43", "agent:main:explicit:branched"


@pytest.fixture(scope="module")
def old_state(tmp_path_factory):
    """The state directory of a 2026.7.35 that has held two conversations and stopped."""
    with Host(tmp_path_factory.mktemp(V7), V7, CONFIG, telegram=True) as host:
        host.start()
        host.chat(42, "the safe code is aubergine")
        host.chat(7, "the group meets in Trieste", group=-1001)
        assert "gateway is running" in host.worker.run("import", "--upgrade", code=75).stderr
        host.worker.run("--run-once", "--job", "legacy-import")
        assert host.home.legacy_index().exists()
        host.gateway.stop()
    return host.home.state


def copy_sessions(old_state, host):
    folder = host.home.legacy_index().parent
    shutil.copytree(old_state / "agents/main/sessions", folder, dirs_exist_ok=True)


def search(host, word):
    return {hit["sessionKey"] for hit in host.rpc.call("sessions.search", query=word)["results"]}


def assert_resumes(host):
    """The conversations of `old_state` go on: history, search, route and the model's context."""
    session_id = host.home.entries()[ADA]["sessionId"]
    host.start()
    assert {ADA, GROUP} <= set(host.rpc.sessions())
    assert [role for role, _ in host.rpc.history(ADA)] == ["user", "assistant"]
    assert "aubergine" in host.rpc.history(ADA)[0][1]
    assert wait_for(lambda: search(host, "Trieste"), "the search to find the group") == {GROUP}

    # Nothing has come in yet, so only the imported route can tell where this reply goes.
    host.rpc.turn(GROUP, "announce #t-route", deliver=True)
    assert wait_for(lambda: host.telegram.replies("#t-route"), "the reply")[0].chat == -1001
    host.chat(42, "what was the code #t-again")
    assert "aubergine" in host.model.asked("#t-again")[0].text
    assert host.home.entries()[ADA]["sessionId"] == session_id
    assert host.worker.json("import", "--verify")["outcome"] == "done"


def assert_exits_78(host):
    with pytest.raises(GatewayExited, match="sessions.json") as refusal:
        host.gateway.start()
    assert refusal.value.code == 78
    host.gateway.kill()


def generate(state, *args):
    subprocess.run([sys.executable, GENERATOR, state, *args], check=True)


def run_doctor(host):
    if host.gateway.cli("doctor", "--fix", "--non-interactive", check=False).returncode:
        host.gateway.cli("doctor", "--fix", "--non-interactive")


def old_host(new_host, old_state, agent_database):
    host = new_host(V7, CONFIG, telegram=True)
    skipped = shutil.ignore_patterns("openclaw.json*", "sessionwarden")
    shutil.copytree(old_state, host.home.state, dirs_exist_ok=True, ignore=skipped)
    assert not host.home.store().exists()
    if agent_database == "present":
        save_key = releases.command(V7, "models", "auth", "paste-api-key", "--provider", "mock")
        subprocess.run(save_key, env=host.gateway.env, input=b"made-up", check=True)
        assert host.home.query("PRAGMA user_version") == [(1,)]
    return host


@pytest.mark.long
@pytest.mark.parametrize("agent_database", ["absent", "present"])
def test_an_upgrade_to_a_release_that_adopts_no_starter(new_host, old_state, agent_database):
    host = old_host(new_host, old_state, agent_database)
    host.switch_release(V9_EARLIER)
    host.put_openclaw_on_path()
    if agent_database == "present":
        assert "openclaw doctor --fix" in host.worker.run("import", "--upgrade", code=1).stderr
        folder, away = host.home.legacy_index().parent, host.home.path / "away"
        folder.rename(away)
        run_doctor(host)
        shutil.copytree(away, folder, dirs_exist_ok=True)
        host.worker.run("import")
    else:
        result = host.worker.json("import", "--upgrade")
        assert result["stores"][0]["importer"] == V9_EARLIER
        assert "openclaw doctor --fix" in result["notes"][0]
        run_doctor(host)
    assert_resumes(host)


@pytest.mark.long
@pytest.mark.parametrize("agent_database", ["absent", "present"])
def test_an_upgrade_from_a_file_backed_gateway(new_host, old_state, agent_database):
    host = old_host(new_host, old_state, agent_database)
    write_instructions(host, "workspace", "marker-of-main")

    assert "import --upgrade" in host.worker.run("import", code=2).stderr
    result = host.worker.json("import", "--upgrade")
    [store] = result["stores"]
    assert (store["sessions"], store["repairs"], result["needsDoctor"]) == (2, [], False)
    host.switch_release(V9)
    assert_resumes(host)
    assert "marker-of-main" in host.model.asked("#t-again")[0].text
    if agent_database == "absent":
        assert_the_old_release_lists_an_export(host, new_host(V7))


def write_instructions(host, workspace, text):
    (host.home.state / workspace).mkdir(exist_ok=True)
    (host.home.state / workspace / "AGENTS.md").write_text(text)


@pytest.mark.long
def test_an_upgrade_keeps_the_workspaces_of_two_agents(new_host, old_state):
    main, other = {"id": "main", "default": True}, {"id": "agent2", "agentDir": "~/elsewhere"}
    host = new_host(V9, CONFIG | {"agents": {"list": [main, other]}})
    skipped = shutil.ignore_patterns("openclaw.json*", "sessionwarden")
    shutil.copytree(old_state, host.home.state, dirs_exist_ok=True, ignore=skipped)
    index = host.home.legacy_index("agent2")
    index.parent.mkdir(parents=True)
    index.write_text("{}")
    entries = {"agent:agent2:main": {"sessionId": "theirs", "updatedAt": time.time()}}
    add_sessions(index.parent, entries, {"theirs": transcript("theirs")})
    write_instructions(host, "workspace", "marker-of-main")
    write_instructions(host, "workspace-agent2", "marker-of-agent2")

    advice = host.worker.run("import", "--upgrade", code=3).stderr
    [workspace] = re.findall(r'add workspace: "(.*?)"', advice)
    host.home.configure({"agents": {"list": [main | {"workspace": workspace}, other]}})
    host.worker.run("import")
    host.start()
    for agent, key, earlier in ("main", ADA, "aubergine"), ("agent2", *entries, "theirs1"):
        host.rpc.turn(key, f"hello #t-{agent}")
        prompt = host.model.asked(f"#t-{agent}")[0].text
        assert f"marker-of-{agent}" in prompt and earlier in prompt


def assert_the_old_release_lists_an_export(host, old):
    """The store is by now the gateway's own, with turns that it wrote, and the gateway runs."""
    host.worker.run("export", "backup")
    host.gateway.kill()
    shutil.copytree(host.home.path / "backup", old.home.state, dirs_exist_ok=True)
    listed = json.loads(old.gateway.cli("sessions", "--json").stdout)["sessions"]
    ids = {key: entry["sessionId"] for key, entry in host.home.entries().items()}
    assert {row["key"]: row["sessionId"] for row in listed} == ids
    assert old.home.entries()[GROUP]["lastTo"] == "telegram:-1001"
    old.worker.run("import", "--upgrade")
    assert "#t-again" in old.worker.run("transcript", ADA).stdout


@pytest.mark.long
def test_a_leftover_index_that_stops_the_gateway(new_host, old_state):
    """First with no agent database, then with the one that this leaves."""
    host = new_host(V9, CONFIG, telegram=True)
    host.start()
    host.gateway.stop()
    assert not host.home.store().exists()
    copy_sessions(old_state, host)
    assert_exits_78(host)
    assert "openclaw doctor --fix" in host.worker.run("import", code=3).stderr
    host.gateway.cli("doctor", "--fix", "--non-interactive")
    host.worker.run("import")
    assert_resumes(host)
    host.gateway.stop()

    # The stale index is back, beside sessions that the database has never had.
    copy_sessions(old_state, host)
    add_awkward_sessions(host)
    assert_exits_78(host)
    result = host.worker.json("import")
    assert (result["stores"][0]["unchanged"], result["needsDoctor"]) == (2, False)
    derived = "SELECT * FROM session_transcript_index_state WHERE session_id IN ('torn', 'old')"
    filled = host.home.query(derived)

    host.start()
    assert set(host.rpc.sessions()) == {ADA, GROUP, TORN, BRANCHED, "agent:main:main"}
    assert set(host.rpc.sessions(archived=True)) == {"agent:main:recovered:unlisted"}
    assert "#t-again" in json.dumps(host.rpc.history(ADA))
    assert [text for _, text in host.rpc.history(TORN)] == ["torn1", "torn3", "torn4"]
    assert [text for _, text in host.rpc.history(BRANCHED)] == ["branched1", "branched4"]
    assert len(host.rpc.history("agent:main:main")) == 4
    assert [search(host, word) for word in ("torn3", "branched4")] == [{TORN}, {BRANCHED}]
    assert len(filled) == 2 and host.home.query(derived) == filled, "the gateway rebuilt our rows"
    host.rpc.turn(TORN, "go on #t-torn", deliver=True)
    assert wait_for(lambda: host.telegram.replies("#t-torn"), "the reply")[0].chat == 43
    assert "torn1" in host.model.asked("#t-torn")[0].text
    assert host.rpc.call("sessions.delete", key=BRANCHED)["deleted"]
    assert host.worker.json("import", "--verify")["imports"][1]["deletedSince"] == 1


def transcript(name, change=lambda events: None):
    """A header and four messages, as lines."""
    at = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())
    events = [{"type": "session", "version": 3, "id": name, "timestamp": at, "cwd": "/w"}]
    for n in range(1, 5):
        content = [{"type": "text", "text": f"{name}{n}"}]
        message = {"role": "user" if n % 2 else "assistant", "content": content}
        link = {"id": f"e{n}", "parentId": f"e{n - 1}" if n > 1 else None}
        events.append({"type": "message", **link, "timestamp": at, "message": message})
    change(events)
    return [json.dumps(event) + "\n" for event in events]


def add_sessions(folder, entries, transcripts):
    for name, lines in transcripts.items():
        (folder / f"{name}.jsonl").write_text("".join(lines))
    index = folder / "sessions.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | entries))


def add_awkward_sessions(host):
    def make_version_1(events):
        del events[0]["version"]
        for event in events[1:]:
            del event["id"], event["parentId"]

    torn = transcript("torn")
    torn[2] = torn[2][:60]
    transcripts = {
        "torn": torn,
        "old": transcript("old", make_version_1),
        "branched": transcript("branched", lambda events: events[4].update(parentId="e1")),
        "unlisted": transcript("unlisted"),
    }
    route = {"lastProvider": "telegram", "lastTo": "telegram:43"}
    entries = {
        TORN.upper(): {"sessionId": "torn", "updatedAt": time.time(), **route},
        "main": {"sessionId": "old"},
        BRANCHED: {"sessionId": "branched", "parentSessionKey": "Main", "label": "cut \ud83d"},
        "agent:main:cron:broken": {},
    }
    add_sessions(host.home.legacy_index().parent, entries, transcripts)


def add_old_forms(folder):
    """Fields and messages that both importers convert, which the generator does not make."""
    chat = {"channel": "slack", "to": "channel:C1", "accountId": "Work"}
    route = {"channel": "discord", "target": {"to": "channel:9", "chatType": "channel"}}
    forms = [
        {"lastChannel": "webchat"},
        {"lastChannel": "heartbeat", "lastThreadId": "7", "deliveryContext": chat},
        {"lastChannel": "Telegram", "lastTo": "telegram:1", "deliveryContext": chat},
        {"lastTo": "channel:C2", "channel": "slack", "origin": {"chatType": "channel"}},
        {"lastTo": "nowhere"},
        {"route": route | {"thread": {"id": "3", "kind": "thread"}}, "deliveryContext": chat},
        {"origin": {"provider": "signal", "to": "+1555", "from": "+1556", "chatType": "direct"}},
        {"memoryFlushAt": 1, "memoryFlushCompactionCount": 2, "memoryFlushFailureCount": 1},
        {"fallbackNoticeSelectedModel": "a/b", "fallbackNoticeActiveModel": "c/d"},
        {"pendingFinalDelivery": True, "pendingFinalDeliveryText": "unsent"},
        {"createdBy": {"id": "u1"}, "skillsSnapshot": {"prompt": "p", "resolvedSkills": []}},
    ]

    def make_old(events):
        events[1]["message"] |= {"MediaPaths": ["/a", "/b"], "MediaTypes": ["image/png", "audio"]}
        events[2]["message"] |= {"provider": "openai-codex", "api": "openai-codex-responses"}
        events[3]["message"] |= {"MediaPath": "/c", "MediaType": "image/png", "content": " bare "}
        events[4]["message"] |= {"content": "bare", "excludeFromContext": True}

    entries = {
        f"agent:main:explicit:form{n}": {"sessionId": f"form{n}", "updatedAt": 1_790_000_000_000}
        | form
        for n, form in enumerate(forms)
    }
    add_sessions(folder, entries, {"form0": transcript("form0", make_old)})


def rows_of(home):
    """What an importer decides, by table."""
    queries = {
        "nodes": "SELECT session_key, current_session_id, updated_at, entry_valid, label,"
        " parent_session_key, spawned_by, created_actor_id, archived_at FROM session_nodes",
        "identities": "SELECT * FROM transcript_event_identities",
        "path": "SELECT * FROM session_transcript_active_events",
        "state": "SELECT session_id, indexed_seq, leaf_event_id, needs_rebuild,"
        " active_event_count, active_message_count FROM session_transcript_index_state",
        "search": "SELECT f.*, r.session_id, r.message_id FROM session_transcript_fts f"
        " JOIN session_transcript_fts_rows r ON r.id = f.rowid",
        "windows": "SELECT session_id, session_key, session_scope, chat_type, channel,"
        " model, display_name, primary_conversation_id FROM session_windows",
        "addresses": "SELECT session_id, role, conversation_id, delivery_target"
        " FROM session_conversations JOIN conversations USING (conversation_id)",
    }
    return {name: sorted(home.query(query), key=repr) for name, query in queries.items()}


def exported_events(host):
    """Through `export`, which unpacks the events that the gateway compresses."""
    host.worker.run("export", "out")
    files = (host.home.path / "out/agents/main/sessions").glob("*.jsonl")
    return {path.name: list(map(json.loads, path.read_bytes().splitlines())) for path in files}


def test_the_result_equals_the_real_importers(new_host, tmp_path):
    generate(tmp_path / "state", "--sessions", "120", "--events", "10")
    add_old_forms(tmp_path / "state/agents/main/sessions")
    theirs, ours = new_host(V9), new_host(V9)
    for host in theirs, ours:
        shutil.copytree(tmp_path / "state/agents", host.home.state / "agents")
    source = ours.home.entries()
    theirs.gateway.cli("doctor", "--session-sqlite", "import", "--session-sqlite-all-agents")

    # Ours goes into an emptied copy of their schema 23.
    ours.home.store().parent.mkdir()
    with (
        contextlib.closing(sqlite3.connect(theirs.home.store())) as original,
        contextlib.closing(sqlite3.connect(ours.home.store())) as copy,
    ):
        original.backup(copy)
        tables = ("session_transcript_fts_rows", "session_nodes", "conversations")
        copy.executescript(
            "PRAGMA foreign_keys = ON;" + "".join(f"DELETE FROM {t};" for t in tables)
        )
    assert not any(rows_of(ours.home).values())
    ours.worker.run("import")

    events = exported_events(theirs)
    assert len(events) == 121 and exported_events(ours) == events
    our_rows = rows_of(ours.home)
    for name, rows in rows_of(theirs.home).items():
        assert rows and our_rows[name] == rows, name
    expected = theirs.home.entries()
    for key, entry in expected.items():
        # The one difference in a clean entry: we fill in these two times.
        if header := events.get(f"{entry['sessionId']}.jsonl", [None])[0]:
            began = datetime.fromisoformat(header["timestamp"]).timestamp()
            entry.setdefault("sessionStartedAt", round(began * 1000))
            entry.setdefault("lastInteractionAt", entry["sessionStartedAt"])
        assert ours.home.entries()[key] == entry
    assert expected.keys() == source.keys() == ours.home.entries().keys()
