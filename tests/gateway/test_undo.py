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


def furnish(site, key, **settings):
    site.rpc.call("sessions.create", key=key, **settings)
    site.rpc.turn(key, f"said in {key}")
    widget = {"kind": "html", "html": "<p>a widget</p>"}
    site.rpc.call("board.widget.put", sessionKey=key, name="chart", content=widget)
    site.rpc.call("progressCard.put", sessionKey=key, markdown="half done")


def rows(site, key):
    """By table, each row that names the key or its session."""
    names, found = {key, site.home.entries()[key]["sessionId"]}, {}
    for (table,) in site.home.query("SELECT name FROM sqlite_schema WHERE type = 'table'"):
        columns = [row[1] for row in site.home.query(f"PRAGMA table_info({table})")]
        if {"session_key", "session_id"} & set(columns) and not table.startswith(REBUILT):
            left_out = MOVED_ON | (ENCODING if table == "transcript_events" else set())
            listed = ", ".join(column for column in columns if column not in left_out)
            own = [
                row for row in site.home.query(f"SELECT {listed} FROM {table}") if names & {*row}
            ]
            found[table] = sorted(own, key=repr)
    return found | {"events": site.home.events(key)}


def card(site, key):
    sql = "SELECT markdown, steps_json, revision FROM session_progress_cards WHERE session_key = ?"
    return site.home.query(sql, key)


def repository(path):
    path.mkdir()
    git = ["git", "-C", path, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    return str(path)


def delete_by_rule(site, key):
    rule = {"key": key, "olderThan": "1ms", "action": "delete"}
    site.worker.configure(NO_GRACE | {"retention": {"rules": [rule]}})
    site.worker.run("--run-once", "--job", "retention")
    site.worker.configure(NO_GRACE)
    assert key not in site.home.entries()


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V9, V8])
def test_a_reset_and_a_restore_keep_what_the_gateway_keeps(new_site, release):
    site = new_site(release, plugin=True)
    folder = repository(site.home.path / "project")
    rpc, worker = site.start(), site.worker
    for key in (THEIRS, OURS):
        furnish(site, key, visibility="draft", cwd=folder, model="mock/m2")
        choices = {
            "toolOverrides": {"webSearch": False},
            "elevatedLevel": "off",
            "category": "work",
        }
        rpc.call("sessions.patch", key=key, boardFace="dashboard", sendPolicy="deny", **choices)
    for key in (LIVE, DIRECT):
        furnish(site, key)
    rpc.call("sessions.create", key=TREE, cwd=folder, worktree=True)
    tree = site.home.entries()[TREE]
    unsaved = Path(tree["spawnedCwd"]) / "unsaved.txt"
    unsaved.write_text("not committed")
    rpc.call("sessions.patch", key=TREE, archived=True, expectedSessionId=tree["sessionId"])
    site.wait_until_idle(THEIRS, OURS, LIVE, DIRECT)
    rpc.call("sessions.reset", key=THEIRS)
    before = {key: rows(site, key) for key in (LIVE, DIRECT)}
    assert all(before[LIVE][table] for table in ("board_widgets", "trajectory_runtime_events"))
    delete_by_rule(site, LIVE)
    site.gateway.stop()

    worker.run("reset", OURS)
    theirs, ours = (
        {
            field: value
            for field, value in site.home.entries()[key].items()
            if field not in OWN_FIELDS
        }
        for key in (THEIRS, OURS)
    )
    assert (theirs.pop("inputTokens"), theirs.pop("outputTokens")) == (0, 0)
    for entry in (theirs, ours):
        del entry["sessionDiffBaselineCapture"]["captureId"]
    assert ours == theirs and ours["visibility"] == "draft"
    if release == V9:
        assert card(site, OURS) == card(site, THEIRS) == [(None, None, 2)]
    delete_by_rule(site, DIRECT)
    for key in (LIVE, DIRECT):
        worker.run("restore", key)
        assert rows(site, key) == before[key]
    assert "worktree" in worker.run("restore", TREE, code=75).stderr

    rpc = site.start()
    rpc.call("sessions.patch", key=OURS, sendPolicy=None)
    rpc.turn(OURS, "after the reset")
    assert rpc.call("sessions.describe", key=OURS)["session"]["visibility"] == "draft"
    for key in (LIVE, DIRECT):
        assert [w["name"] for w in rpc.call("board.get", sessionKey=key)["widgets"]] == ["chart"]
        assert rpc.call("progressCard.get", sessionKey=key)["card"]["markdown"] == "half done"
        rpc.turn(key, f"back in {key}")
        assert f"said in {key}" in site.model.asked(f"back in {key}")[-1].text
    assert rpc.call("sessions.delete", key=LIVE)["deleted"]
    assert release == V8 or not unsaved.exists()
    worker.run("restore", TREE)
    assert unsaved.read_text() == "not committed"
