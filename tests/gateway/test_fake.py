"""The real gateway answers as the Rust tests' fake one does: both play one script.

A step makes a `call` with `params`. What comes back must have the fields of `answer` or `error`,
and of the watched fields of the entry, just those in `changes` may differ afterwards. `$key` is
the session's key, and any other `$name` is that field of its entry before the call. A step with
`turn` waits until the held turn `runs`, or lets it go so that it `ends`.
"""

import json
from pathlib import Path

from harness.releases import V9
from harness.rpc import RpcError
from harness.waiting import wait_for

SCRIPT = Path(__file__).parents[1] / "suite/fake_gateway/script.json"
KEY = "agent:main:explicit:notes"
WATCHED = ["archivedAt", "lastInteractionAt", "lifecycleRevision", "sessionId", "updatedAt"]


def fill(template, entry):
    if isinstance(template, dict):
        return {name: fill(value, entry) for name, value in template.items()}
    if isinstance(template, list):
        return [fill(item, entry) for item in template]
    if isinstance(template, str) and template.startswith("$"):
        return KEY if template == "$key" else entry.get(template[1:])
    return template


def has(actual, expected):
    if isinstance(actual, dict) and isinstance(expected, dict):
        return all(has(actual.get(name), value) for name, value in expected.items())
    if isinstance(actual, list) and isinstance(expected, list):
        return len(actual) == len(expected) and all(map(has, actual, expected))
    return actual == expected


def entry_of(host):
    return host.home.entries().get(KEY, {}) if host.home.store().exists() else {}


def differences(host, step):
    before = entry_of(host)
    try:
        got = {"answer": host.rpc.call(step["call"], **fill(step["params"], before))}
    except RpcError as refusal:
        got = {"error": refusal.error}
    after = entry_of(host)
    got["changes"] = [field for field in WATCHED if before.get(field) != after.get(field)]
    expected = {name: step[name] for name in ("answer", "error", "changes") if name in step}
    return [] if has(got, fill(expected, before)) else [f"{step}\n  got {got}"]


def test_the_real_gateway_answers_as_the_script_says(new_host):
    host = new_host(V9, plugin=True)
    host.start()
    found = []
    for step in json.loads(SCRIPT.read_text()):
        if "call" in step:
            found += differences(host, step)
        elif step["turn"] == "runs":
            wait_for(lambda: host.model.asked("#t-script"), "the turn")
        else:
            host.model.release()
            host.wait_until_idle(KEY)
    assert not found, "\n".join(found)
    assert not entry_of(host)
