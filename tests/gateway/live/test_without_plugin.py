"""Where the plugin is not ready, scheduled work is left to the gateway, and the worker says so."""

import contextlib
import re

import pytest

from harness.chats import dm, message
from harness.releases import V7, V8, V9


def reload_plugin(site):
    """2026.8 has to be restarted for it."""
    if site.release == V9:
        site.rpc.call("plugins.reload", plugins=[{"pluginId": "sessionwarden"}])
    else:
        site.gateway.stop()
        site.start()


@contextlib.contextmanager
def edited_plugin(site, file, pattern, replacement):
    path = site.plugin_folder() / file
    original = path.read_text()
    edited, count = re.subn(pattern, replacement, original)
    assert count
    path.write_text(edited)
    try:
        reload_plugin(site)
        yield
    finally:
        path.write_text(original)
        reload_plugin(site)


@contextlib.contextmanager
def disabled_plugin(site):
    def switch(enabled):
        if site.release == V9:
            site.rpc.call("plugins.setEnabled", pluginId="sessionwarden", enabled=enabled)
        else:
            site.gateway.stop()
            site.home.configure({"plugins": {"entries": {"sessionwarden": {"enabled": enabled}}}})
            site.start()

    switch(False)
    try:
        yield
    finally:
        switch(True)


def due_sessions(site, chat):
    """A DM that will be due for a reset, and notes that will be due for archiving."""
    keys = dm(chat), f"agent:main:explicit:notes-{chat}"
    for key in keys:
        site.rpc.turn(key, "the old secret")
    site.wait_until_idle(*keys)
    return keys


def assert_left_to_gateway(site, key, notes):
    before = site.home.entries()
    site.worker.shift_clock(hours=2)
    site.worker.run("--run-once")
    assert site.worker.json("explain", key)["sessions"][0]["reset"]["heldBy"] == "left-to-gateway"
    site.worker.shift_clock(days=31)
    site.worker.run("--run-once")
    explained = site.worker.json("explain", notes)["sessions"][0]["retention"]
    assert explained["reason"] == "left-to-gateway"
    assert all(site.home.entries()[own] == before[own] for own in (key, notes))
    assert (
        site.home.reset_hook_runs(key)
        == site.worker.actions(key)
        == site.worker.actions(notes)
        == []
    )
    del site.worker.env["SESSIONWARDEN_TEST_CLOCK"]


def assert_reported(site, state):
    """Returns the fixes that `status` offers for the plugin."""
    metrics = site.home.path / "sessionwarden.prom"
    site.worker.run("--run-once", "--metrics-file", str(metrics))
    raised = re.findall(r'sessionwarden_plugin\{state="(\w+)"\} 1', metrics.read_text())
    assert raised == [state]
    status = site.worker.json("status", code=None)
    assert status["plugin"]["state"] == state
    return [advice["fix"] for advice in status["attention"] if "plugin" in advice["problem"]]


@pytest.mark.thorough
@pytest.mark.parametrize("running", [V9, V8], indirect=True)
def test_a_plugin_that_is_broken_outdated_or_missing(site):
    key, notes = due_sessions(site, 401)
    assert assert_reported(site, "ready") == []

    with edited_plugin(site, "internals.js", "assertCurrent: guard", "misnamed: guard"):
        result = site.rpc.call("sessionwarden.selfTest", agentId="main")
        assert not result["ok"] and result["failed"]
        assert assert_reported(site, "unproven")
        assert_left_to_gateway(site, key, notes)

    with edited_plugin(site, "package.json", r'"version": "[^"]+"', '"version": "0.0.1"'):
        assert "sessionwarden plugin install" in assert_reported(site, "outdated")[0]
        assert_left_to_gateway(site, key, notes)

    with disabled_plugin(site):
        assert "sessionwarden plugin install" in assert_reported(site, "missing")[0]
        assert_left_to_gateway(site, key, notes)
        site.worker.run("reset", key)
        assert "sessionwarden plugin install" in site.worker.run("restore", key, code=75).stderr
        site.worker.spool(message(401, "the new secret"), message(401, "/new #t-unaided"))
        site.worker.run("--run-once", "--job", "spool-ingest")
        assert site.home.reset_hook_runs(key) == ["reset", "new"]
        prompt = site.model.asked("#t-unaided")[0].text
        assert "old secret" not in prompt and "new secret" not in prompt

    assert assert_reported(site, "ready") == []


@pytest.mark.parametrize("running", [V7], indirect=True)
def test_on_2026_7_no_conversation_is_reset_or_deleted_on_a_schedule(site):
    assert_left_to_gateway(site, *due_sessions(site, 402))
