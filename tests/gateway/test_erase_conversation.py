"""`erase ID` beside a running gateway, wherever the gateway has put the conversation."""

import contextlib
import sqlite3
import threading

import pytest

from harness.releases import V9
from harness.waiting import wait_for
from live.test_erase import holders
from test_catalog import import_an_old_session, move_it_to_cold_storage

MAIN, GONE, PERSON = "agent:main:main", "agent:main:explicit:gone", 7001
CONFIG = {
    "session": {
        "dmScope": "main",
        "reset": {"mode": "idle", "idleMinutes": 600},
        "maintenance": {"coldStorage": {"enabled": True, "afterDays": 1}},
    },
    "hooks": {"internal": {"enabled": True, "entries": {"session-memory": {"enabled": True}}}},
}


def erase(host, word):
    """Afterwards only the gateway's shared database and its backup of the store have the word."""
    # The gateway's earlier resets made these. The erasure's own reset must copy no text there.
    for note in host.home.state.rglob("memory/*.md"):
        note.unlink()
    [conversation] = {
        match["conversation"] for match in host.worker.json("search", word)["matches"]
    }
    result = host.worker.json("erase", conversation, "--yes")
    assert [erased["id"] for erased in result["conversations"]] == [conversation]
    backups = [left["path"] for left in result["remains"] if left["path"].endswith(".bak")]
    shared = (str(host.home.state / "state"), *backups)
    assert [path for path in holders(host, word) if not path.startswith(shared)] == []


def prompt_for(host, text):
    assert text.split()[-1] in host.chat(PERSON, text).text
    host.wait_until_idle(MAIN)
    return host.model.asked(text)[-1].text


def let_it_go_idle(host):
    sql = """UPDATE session_nodes SET entry_json = json_set(entry_json,
        '$.lastInteractionAt', entry_json ->> 'lastInteractionAt' - 86400000,
        '$.sessionStartedAt', entry_json ->> 'sessionStartedAt' - 86400000) WHERE session_key = ?"""
    with contextlib.closing(sqlite3.connect(host.home.store())) as store, store:
        store.execute(sql, [MAIN])
        store.execute("UPDATE session_nodes SET entry_valid = 1 WHERE session_key = ?", [MAIN])


def an_earlier_one_goes_during_a_turn(host):
    prompt_for(host, "zanzibarquokka #t-one")
    let_it_go_idle(host)
    # The gateway's own reset keeps the last messages in the model's sight.
    assert "zanzibarquokka" in prompt_for(host, "timbuktuwombat #t-two")
    host.telegram.say(PERSON, "HOLD #t-held")
    wait_for(lambda: host.model.asked("#t-held"), "the turn to start")
    threading.Timer(4, host.model.release).start()
    erase(host, "zanzibarquokka")
    wait_for(lambda: host.telegram.replies("#t-held"), "the turn's reply")
    host.wait_until_idle(MAIN)
    prompt = prompt_for(host, "#t-three")
    assert "zanzibarquokka" not in prompt and "timbuktuwombat" in prompt and "#t-held" in prompt
    assert "zanzibarquokka" not in str(host.rpc.history(MAIN))
    assert all(text for _, text in host.rpc.history(MAIN)), host.rpc.history(MAIN)
    for word, hits in ("zanzibarquokka", False), ("timbuktuwombat", True):
        found = host.rpc.call("sessions.search", query=word, sessionKeys=[MAIN])["results"]
        assert bool(found) == hits
    sql = "SELECT event_json ->> 'type' FROM trajectory_runtime_events WHERE instr(event_json, ?)"
    assert host.home.query(sql, "zanzibarquokka") == []


def the_current_one_goes(host):
    erase(host, "timbuktuwombat")
    prompt_for(host, "#t-four")
    prompt = prompt_for(host, "#t-five")
    assert "timbuktuwombat" not in prompt and "zanzibarquokka" not in prompt and "#t-four" in prompt
    assert "timbuktuwombat" not in str(host.rpc.sessions(includeDerivedTitles=True))


def one_goes_from_an_archive(host):
    host.rpc.turn(GONE, "kathmandulemur " + "long enough to be compressed " * 100)
    host.rpc.call("sessions.reset", key=GONE)
    host.rpc.turn(GONE, "#t-kept")
    host.wait_until_idle(GONE)
    host.rpc.call("sessions.delete", key=GONE)
    erase(host, "kathmandulemur")
    host.worker.run("restore", GONE)
    host.rpc.turn(GONE, "#t-back")
    assert "#t-kept" in host.model.asked("#t-back")[-1].text


def one_goes_from_cold_storage(host):
    move_it_to_cold_storage(host)
    erase(host, "t-frozen")
    # For its reset, the gateway has read the blanked file back.
    assert host.home.query("SELECT 1 FROM session_transcript_cold_archives") == []
    host.worker.run("import", "--verify")


@pytest.mark.long
def test_a_conversation_goes_wherever_it_lies(new_host):
    host = new_host(V9, CONFIG, telegram=True, plugin=True)
    import_an_old_session(host)
    host.start()
    an_earlier_one_goes_during_a_turn(host)
    the_current_one_goes(host)
    one_goes_from_an_archive(host)
    one_goes_from_cold_storage(host)
    assert host.home.query("PRAGMA integrity_check") == [("ok",)]
