"""A direct reset is compared with the gateway's own, and the gateway judges what `restore` did."""

import subprocess
from pathlib import Path

import pytest

from harness.releases import V8, V9

THEIRS, OURS = "agent:main:dashboard:theirs", "agent:main:dashboard:ours"
LIVE, DIRECT = "agent:main:hook:live", "agent:main:hook:direct"
TREE = "agent:main:dashboard:tree"
NO_GRACE = {"gateway": {"grace": "0s"}}
# New at each reset, or different because ours gives the session a new id.
OWN_FIELDS = {
    *("sessionId", "lifecycleRevision", "updatedAt", "sessionStartedAt", "createdAt"),
    *("previousSessionId", "usageFamilyKey", "usageFamilySessionIds"),
}
# The gateway rebuilds these when it starts.
REBUILT = ("session_transcript_", "session_canonical_")
MOVED_ON = {"updated_at", "transcript_updated_at", "entry_json"}
# The gateway stores long events compressed, and the worker stores none so.
ENCODING = {"event_json", "event_zstd", "event_utf8_bytes", "navigation_json"}


def furnish(host, key, **settings):
    host.rpc.call("sessions.create", key=key, **settings)
    host.rpc.turn(key, f"said in {key}")
    widget = {"kind": "html", "html": "<p>a widget</p>"}
    host.rpc.call("board.widget.put", sessionKey=key, name="chart", content=widget)
    host.rpc.call("progressCard.put", sessionKey=key, markdown="half done")


def rows(host, key):
    """By table, each row that names the key or its session."""
    names, found = {key, host.home.entries()[key]["sessionId"]}, {}
    for (table,) in host.home.query("SELECT name FROM sqlite_schema WHERE type = 'table'"):
        columns = [row[1] for row in host.home.query(f"PRAGMA table_info({table})")]
        if {"session_key", "session_id"} & set(columns) and not table.startswith(REBUILT):
            left_out = MOVED_ON | (ENCODING if table == "transcript_events" else set())
            listed = ", ".join(column for column in columns if column not in left_out)
            own = [
                row for row in host.home.query(f"SELECT {listed} FROM {table}") if names & {*row}
            ]
            found[table] = sorted(own, key=repr)
    return found | {"events": host.home.events(key)}


def card(host, key):
    sql = "SELECT markdown, steps_json, revision FROM session_progress_cards WHERE session_key = ?"
    return host.home.query(sql, key)


def repository(path):
    path.mkdir()
    git = ["git", "-C", path, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    return str(path)


def delete_by_rule(host, key):
    rule = {"key": key, "olderThan": "1ms", "action": "delete"}
    host.worker.configure(NO_GRACE | {"retention": {"rules": [rule]}})
    host.worker.run("--run-once", "--job", "retention")
    host.worker.configure(NO_GRACE)
    assert key not in host.home.entries()


@pytest.mark.long
@pytest.mark.parametrize("release", [V9, V8])
def test_a_reset_and_a_restore_keep_what_the_gateway_keeps(new_host, release):
    host = new_host(release, plugin=True)
    folder = repository(host.home.path / "project")
    rpc, worker = host.start(), host.worker
    for key in (THEIRS, OURS):
        furnish(host, key, visibility="draft", cwd=folder, model="mock/m2")
        choices = {
            "toolOverrides": {"webSearch": False},
            "elevatedLevel": "off",
            "category": "work",
        }
        rpc.call("sessions.patch", key=key, boardFace="dashboard", sendPolicy="deny", **choices)
    for key in (LIVE, DIRECT):
        furnish(host, key)
    rpc.call("sessions.create", key=TREE, cwd=folder, worktree=True)
    tree = host.home.entries()[TREE]
    unsaved = Path(tree["spawnedCwd"]) / "unsaved.txt"
    unsaved.write_text("not committed")
    rpc.call("sessions.patch", key=TREE, archived=True, expectedSessionId=tree["sessionId"])
    host.wait_until_idle(THEIRS, OURS, LIVE, DIRECT)
    rpc.call("sessions.reset", key=THEIRS)
    before = {key: rows(host, key) for key in (LIVE, DIRECT)}
    assert all(before[LIVE][table] for table in ("board_widgets", "trajectory_runtime_events"))
    delete_by_rule(host, LIVE)
    host.gateway.stop()

    worker.run("reset", OURS)
    theirs, ours = (
        {
            field: value
            for field, value in host.home.entries()[key].items()
            if field not in OWN_FIELDS
        }
        for key in (THEIRS, OURS)
    )
    assert (theirs.pop("inputTokens"), theirs.pop("outputTokens")) == (0, 0)
    for entry in (theirs, ours):
        del entry["sessionDiffBaselineCapture"]["captureId"]
    assert ours == theirs and ours["visibility"] == "draft"
    if release == V9:
        assert card(host, OURS) == card(host, THEIRS) == [(None, None, 2)]
    delete_by_rule(host, DIRECT)
    for key in (LIVE, DIRECT):
        worker.run("restore", key)
        assert rows(host, key) == before[key]
    assert "worktree" in worker.run("restore", TREE, code=75).stderr

    rpc = host.start()
    rpc.call("sessions.patch", key=OURS, sendPolicy=None)
    rpc.turn(OURS, "after the reset")
    assert rpc.call("sessions.describe", key=OURS)["session"]["visibility"] == "draft"
    for key in (LIVE, DIRECT):
        assert [w["name"] for w in rpc.call("board.get", sessionKey=key)["widgets"]] == ["chart"]
        assert rpc.call("progressCard.get", sessionKey=key)["card"]["markdown"] == "half done"
        rpc.turn(key, f"back in {key}")
        assert f"said in {key}" in host.model.asked(f"back in {key}")[-1].text
    assert rpc.call("sessions.delete", key=LIVE)["deleted"]
    assert release == V8 or not unsaved.exists()
    worker.run("restore", TREE)
    assert unsaved.read_text() == "not committed"
