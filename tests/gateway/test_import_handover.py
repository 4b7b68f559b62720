"""Imports that go through the gateway's own importer; then that gateway judges the result."""

import contextlib
import json
import os
import shutil
import sqlite3

import pytest

from harness.chats import dm, message
from harness.releases import V9_EARLIER
from release_scenario.user import User

RELEASE = os.environ.get("HANDOVER_RELEASE", V9_EARLIER)
CONFIG = {"session": {"reset": {"mode": "idle", "idleMinutes": 600}}}


def add_earlier_transcript_and_tear(index, transcript):
    """Gives the only session an earlier transcript, and a torn line before its last event."""
    [(key, entry)] = json.loads(index.read_text()).items()
    text = transcript.read_text()
    earlier = text.replace(entry["sessionId"], "earlier").replace("secret", "bygone")
    index.with_name("earlier.jsonl").write_text(earlier)
    index.write_text(json.dumps({key: entry | {"usageFamilySessionIds": ["earlier"]}}))
    *start, last = text.splitlines()
    transcript.write_text("\n".join([*start, '{"type":"mess', last, ""]))


def assert_no_copy_is_left(user, word):
    holders = user.holders(word)
    assert holders
    assert [p for p in holders if "/imported/" not in p and "openclaw-agent.sqlite" not in p] == []


@pytest.mark.long
def test_damaged_files_and_a_starter_end_as_stores_that_the_gateway_uses(new_host):
    host = new_host(RELEASE, CONFIG, telegram=True)
    user = User(host)
    host.add_agent("old", [31])
    # No gateway is to be found yet, so `main` gets a starter.
    add_earlier_transcript_and_tear(*user.write_legacy("main", 11, "secret-starter"))
    host.worker.run("import")
    host.worker.spool(message(11, "secret-spooled"), message(12, "secret-deleted"))
    host.worker.run("--run-once", "--job", "spool-ingest")
    host.worker.run("delete", dm(12))
    entry, windows = host.home.entries()[dm(11)], "SELECT session_id FROM session_windows"
    transcripts = sorted(host.home.query(windows))
    add_earlier_transcript_and_tear(*user.write_legacy("old", 31, "secret-files"))

    host.put_openclaw_on_path()
    assert "sessionwarden import" in host.worker.run("status").stdout
    host.worker.run_until_crash("handover-after-round", "import")
    result = host.worker.json("import")
    assert (result["handedOver"], result["stores"][0]["importer"]) == (["main"], RELEASE)
    assert host.home.entries()[dm(11)].items() >= entry.items()
    assert sorted(host.home.query(windows)) == transcripts
    assert ("earlier",) in host.home.query(windows, agent="old")
    assert_no_copy_is_left(user, "secret-files")
    host.worker.run("import", "--verify")
    host.worker.run("restore", dm(12))

    host.start()
    assert user.remembers(31, "secret-files")
    assert user.remembers(11, "secret-starter")
    assert "secret-spooled" in user.say(11, "again")
    assert "secret-deleted" in user.say(12, "again")


@pytest.mark.long
def test_a_store_that_the_worker_does_not_write_is_filled_in_place(new_host):
    host = new_host(RELEASE, CONFIG, telegram=True)
    user = User(host)
    host.add_agent("old", [31, 32])
    host.put_openclaw_on_path()
    user.write_legacy("old", 31, "secret-first")
    host.worker.run("import")
    with contextlib.closing(sqlite3.connect(host.home.store("old"))) as store:
        store.execute("CREATE TABLE later (id REFERENCES session_windows ON DELETE RESTRICT)")
    shutil.rmtree(host.home.legacy_index("old").with_name("imported"))
    add_earlier_transcript_and_tear(*user.write_legacy("old", 32, "secret-second"))

    host.worker.run_until_crash("handover-after-round", "import")
    assert host.home.legacy_index("old").exists()
    assert host.worker.json("import")["stores"][0]["importer"] == RELEASE
    assert "archivedAt" in host.home.entries("old")["agent:old:recovered:earlier"]
    assert_no_copy_is_left(user, "secret-second")
    host.worker.run("import", "--verify")

    host.start()
    assert user.remembers(31, "secret-first")
    assert user.remembers(32, "secret-second")
