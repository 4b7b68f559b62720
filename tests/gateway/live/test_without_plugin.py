"""Where the plugin is not ready, scheduled work is left to the gateway, and the worker says so."""

import contextlib
import re

import pytest

from harness.chats import dm, message
from harness.releases import V7, V8, V9


def reload_plugin(host):
    """2026.8 has to be restarted for it."""
    if host.release == V9:
        host.rpc.call("plugins.reload", plugins=[{"pluginId": "sessionwarden"}])
    else:
        host.gateway.stop()
        host.start()


@contextlib.contextmanager
def edited_plugin(host, *edits):
    """Each edit is a file, a pattern and its replacement."""
    originals = {file: (host.plugin_folder() / file).read_text() for file, *_ in edits}
    try:
        for file, pattern, replacement in edits:
            edited, count = re.subn(pattern, replacement, originals[file])
            assert count
            (host.plugin_folder() / file).write_text(edited)
        reload_plugin(host)
        yield
    finally:
        for file, original in originals.items():
            (host.plugin_folder() / file).write_text(original)
        reload_plugin(host)


@contextlib.contextmanager
def disabled_plugin(host):
    def switch(enabled):
        if host.release == V9:
            host.rpc.call("plugins.setEnabled", pluginId="sessionwarden", enabled=enabled)
        else:
            host.gateway.stop()
            host.home.configure({"plugins": {"entries": {"sessionwarden": {"enabled": enabled}}}})
            host.start()

    switch(False)
    try:
        yield
    finally:
        switch(True)


def due_sessions(host, chat):
    """A DM that will be due for a reset, and notes that will be due for archiving."""
    keys = dm(chat), f"agent:main:explicit:notes-{chat}"
    for key in keys:
        host.rpc.turn(key, "the old secret")
    host.wait_until_idle(*keys)
    return keys


def assert_left_to_gateway(host, key, notes):
    before = host.home.entries()
    host.worker.shift_clock(hours=2)
    host.worker.run("--run-once")
    assert host.worker.json("explain", key)["sessions"][0]["reset"]["heldBy"] == "left-to-gateway"
    host.worker.shift_clock(days=31)
    host.worker.run("--run-once")
    explained = host.worker.json("explain", notes)["sessions"][0]["retention"]
    assert explained["reason"] == "left-to-gateway"
    assert all(host.home.entries()[own] == before[own] for own in (key, notes))
    assert (
        host.home.reset_hook_runs(key)
        == host.worker.actions(key)
        == host.worker.actions(notes)
        == []
    )
    del host.worker.env["SESSIONWARDEN_TEST_CLOCK"]


def assert_reported(host, state):
    """Returns the fixes that `status` offers for the plugin."""
    metrics = host.home.path / "sessionwarden.prom"
    host.worker.run("--run-once", "--metrics-file", str(metrics))
    raised = re.findall(r'sessionwarden_plugin\{state="(\w+)"\} 1', metrics.read_text())
    assert raised == [state]
    status = host.worker.json("status", code=None)
    assert status["plugin"]["state"] == state
    return [advice["fix"] for advice in status["attention"] if "plugin" in advice["problem"]]


@pytest.mark.thorough
@pytest.mark.parametrize("running", [V9, V8], indirect=True)
def test_a_plugin_that_is_broken_outdated_or_missing(host):
    key, notes = due_sessions(host, 401)
    assert assert_reported(host, "ready") == []

    # It stands for a gateway that has changed, so the plugin keeps the digest that it had.
    digest = host.rpc.call("sessionwarden.selfTest", agentId="main")["digest"]
    same_digest = ("own-code.js", r"orUnknown\(digestOfCode\)", f'"{digest}"')
    broken = ("internals.js", "assertCurrent: guard", "misnamed: guard")
    with edited_plugin(host, broken, same_digest):
        result = host.rpc.call("sessionwarden.selfTest", agentId="main")
        assert not result["ok"] and result["failed"]
        assert assert_reported(host, "unproven")
        assert_left_to_gateway(host, key, notes)

    with edited_plugin(host, ("package.json", r'"version": "[^"]+"', '"version": "0.0.1"')):
        assert "sessionwarden plugin install" in assert_reported(host, "outdated")[0]
        assert_left_to_gateway(host, key, notes)

    with disabled_plugin(host):
        assert "sessionwarden plugin install" in assert_reported(host, "missing")[0]
        assert_left_to_gateway(host, key, notes)
        host.worker.run("reset", key)
        assert "sessionwarden plugin install" in host.worker.run("restore", key, code=75).stderr
        host.worker.spool(message(401, "the new secret"), message(401, "/new #t-unaided"))
        host.worker.run("--run-once", "--job", "spool-ingest")
        assert host.home.reset_hook_runs(key) == ["reset", "new"]
        prompt = host.model.asked("#t-unaided")[0].text
        assert "old secret" not in prompt and "new secret" not in prompt

    assert assert_reported(host, "ready") == []


@pytest.mark.parametrize("running", [V7], indirect=True)
def test_on_2026_7_no_conversation_is_reset_or_deleted_on_a_schedule(host):
    assert_left_to_gateway(host, *due_sessions(host, 402))
