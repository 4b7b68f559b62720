"""What the worker makes of real stores and of the signs that real gateways give."""

import json
import shutil
import subprocess

import pytest

from harness import releases
from harness.chats import dm, message
from harness.releases import V8, V9, V9_EARLIER
from harness.waiting import wait_for

KEY, OTHER = "agent:main:hook:a", "agent:main:hook:b"


def runs(host):
    return host.worker.json("status", code=None)["gateway"]["running"]


def relabel(host, release):
    """Node does the writing, as its SQLite is safe beside a second writer."""
    script = """const db = new (require("node:sqlite").DatabaseSync)(process.argv[1]);
        db.exec("PRAGMA busy_timeout = 5000");
        db.prepare("UPDATE schema_meta SET app_version = ?").run(process.argv[2]);"""
    shared = host.home.state / "state/openclaw.sqlite"
    subprocess.run([releases.node(), "-e", script, shared, release], check=True)


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V9, pytest.param(V9_EARLIER, marks=pytest.mark.long), V8])
def test_every_table_has_a_class_and_the_store_is_written(new_host, release):
    host = new_host(release)
    host.start()
    host.rpc.turn(KEY, "first-words")
    host.rpc.turn(OTHER, "vanishing-word")
    host.wait_until_idle(KEY, OTHER)
    assert runs(host)

    # A killed gateway leaves its note and its lease behind.
    host.gateway.kill()
    status = host.worker.json("status", code=None)
    assert (status["gateway"]["running"], status["gateway"]["access"]) == (False, "direct")
    for command in ("delete", "restore"):
        host.worker.run(command, KEY)
    erased = host.worker.json("erase", OTHER, "--yes")
    assert [place for place in erased["remains"] if "does not know" in place["what"]] == []
    assert b"vanishing" not in host.home.store().read_bytes()

    host.start()
    host.rpc.turn(KEY, "second-words")
    assert "first-words" in host.model.asked("second-words")[-1].text
    assert OTHER not in host.rpc.sessions()


@pytest.mark.long
def test_a_copy_counts_as_stopped_only_while_its_gateway_can_be_checked(new_host, tmp_path):
    host = new_host(V9)
    host.start()
    host.rpc.turn(KEY, "first-words")
    host.wait_until_idle(KEY)

    copy = tmp_path / "copy"
    shutil.copytree(host.home.state, copy, symlinks=True)
    host.worker.run("--state-dir", str(copy), "delete", KEY)
    assert KEY in host.rpc.sessions()

    # As seen from outside its container: under another user id, and with no kernel in common.
    [locks] = copy.glob("tmp/openclaw-*")
    note = json.loads((locks / "gateway.state.lock").read_text()) | {"pid": 2**31 - 1}
    shutil.rmtree(locks)
    (copy / "tmp/openclaw-54321").mkdir()
    (copy / "tmp/openclaw-54321/gateway.state.lock").write_text(json.dumps(note))
    status = host.worker.json("--state-dir", str(copy), "status", code=None)
    assert status["gateway"]["running"]


@pytest.mark.long
def test_sessions_said_to_be_in_postgres_are_served_over_the_rpc(new_host):
    host = new_host(V9, telegram=True, plugin=True)
    host.start()
    host.rpc.turn(KEY, "first-words")
    worker, config = host.worker, host.home.state / "for-the-worker.json"
    config.write_text(json.dumps(host.home.config | {"database": {"engine": "postgres"}}))
    worker.env["OPENCLAW_CONFIG_PATH"] = str(config)

    worker.spool(message(42, "hello #t-spooled", id="1"))
    worker.run("--run-once", "--job", "spool-ingest")
    wait_for(lambda: host.telegram.replies(chat=42), "the answer")
    assert worker.spooled() == worker.spooled("failed") == []
    assert "mock reply" in worker.run("send", "--hook", "c", "--wait", "question").stdout
    assert {KEY, dm(42)} <= {row["key"] for row in worker.json("sessions")["sessions"]}

    host.wait_until_idle(KEY)
    worker.run("reset", KEY)
    host.rpc.turn(KEY, "second-words")
    assert "first-words" not in host.model.asked("second-words")[-1].text
    host.wait_until_idle(KEY)
    worker.run("delete", KEY)
    assert KEY not in host.rpc.sessions(archived="all")
    assert worker.actions(KEY) == ["reset", "delete"]
    assert "PostgreSQL" in worker.run("search", "words", code=None).stderr


def test_beside_a_later_release_erase_says_what_the_gateways_delete_left(new_host):
    host = new_host(V9)
    host.start()
    host.rpc.turn(KEY, "vanishing-word")
    host.wait_until_idle(KEY)
    relabel(host, "2026.11.10")

    erased = host.worker.json("erase", KEY, "--yes", code=3)
    [left] = erased["leftInDatabase"]
    assert {"table": "session_transcript_archives", "rows": 1} in left["tables"]
    assert KEY not in host.rpc.sessions() and erased["unfinished"] == []
    assert not list(host.home.legacy_index().parent.glob("*.deleted.*"))

    host.gateway.stop()
    assert host.worker.json("erase", KEY, "--yes")["leftInDatabase"] == []
    assert b"vanishing" not in host.home.store().read_bytes()
    assert host.home.query("SELECT 1 FROM session_transcript_archives") == []
