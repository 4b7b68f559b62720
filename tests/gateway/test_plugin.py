"""The plugin's methods, called directly. The tests of one release share a gateway, in order."""

import json
import shutil
import time
from unittest.mock import ANY

import pytest

from harness.model import MockModel
from harness.releases import V7, V8, V9
from harness.rpc import Rpc, RpcError
from harness.site import PLUGIN, PLUGIN_VERSION, Site
from harness.waiting import wait_for

DONE = {"done": True, "hasTurns": ANY}
COMPARED = ("sessionId", "updatedAt", "lastInteractionAt", "lifecycleRevision")
# Copies of the plugin with one fault each, loaded beside it: the file, the text, its replacement,
# and what the self-test must say.
BROKEN = {
    "blind": ("idle.js", "held.size > 0", "held.size > 1", "A running turn cannot be seen."),
    "unguarded": (
        "internals.js",
        "assertCurrent: guard",
        "assertIdle: guard",
        "The idle test cannot stop a reset.",
    ),
    "slow": (
        "session.js",
        "preserveActivity: true })",
        (
            "preserveActivity: true, update: (entry) => patch.update(entry).then("
            "(fields) => new Promise((resolve) => setImmediate(resolve, fields))) })"
        ),
        "A message can arrive between the idle test and an archiving.",
    ),
}


class SpawningModel(MockModel):
    """Answers `SPAWN` by starting a sub-agent in the second agent, which runs until `release`."""

    def respond(self, path, body):
        status, content_type, events = super().respond(path, body)
        if not body or "SPAWN" not in self.requests[-1].prompt:
            return status, content_type, events
        first, last = (json.loads(event[len("data: ") :]) for event in events.split("\n\n")[:2])
        task = {"task": "HOLD #t-child", "agentId": "second"}
        function = {"name": "sessions_spawn", "arguments": json.dumps(task)}
        call = {"index": 0, "id": "call1", "type": "function", "function": function}
        first["choices"][0]["delta"] = {"role": "assistant", "tool_calls": [call]}
        last["choices"][0]["finish_reason"] = "tool_calls"
        chunks = [json.dumps(first), json.dumps(last), "[DONE]"]
        return status, content_type, "".join(f"data: {chunk}\n\n" for chunk in chunks)


def broken_copy(folder, name):
    file, text, replacement, _ = BROKEN[name]
    shutil.copytree(PLUGIN, folder)
    source = (folder / file).read_text()
    assert source.count(text) == 1
    (folder / file).write_text(source.replace(text, replacement))
    for each in ("index.js", "package.json", "openclaw.plugin.json"):
        (folder / each).write_text((folder / each).read_text().replace("sessionwarden", name))


def open_site(path, release):
    site = Site(path, release, telegram=release != V7)
    site.model.close()
    site.model = SpawningModel()
    folders = {name: path / "plugins" / name for name in ("sessionwarden", *BROKEN)}
    shutil.copytree(PLUGIN, folders["sessionwarden"])
    for name in BROKEN:
        broken_copy(folders[name], name)
    site.home.configure(
        {
            "models": {"providers": {"mock": {"baseUrl": f"{site.model.url}/v1"}}},
            "hooks": {
                "internal": {"enabled": True, "entries": {"command-logger": {"enabled": True}}}
            },
            "plugins": {
                "allow": ["telegram", *folders],
                "load": {"paths": [str(folder) for folder in folders.values()]},
                "entries": {name: {"enabled": True} for name in folders},
            },
        }
    )
    if release != V7:
        agents = {"main": {"subagents": {"allowAgents": ["second"]}}, "second": {}, "unused": {}}
        site.home.configure(
            {
                "agents": {"ownership": "explicit", "entries": agents},
                "bindings": [{"agentId": "main", "match": {"channel": "telegram"}}],
            }
        )
    if release == V9:
        # Without this 2026.9 hides most tools behind a search.
        site.home.configure({"tools": {"toolSearch": False}})
    return site


@pytest.fixture(scope="module", params=[V9, V8])
def running(request, tmp_path_factory):
    with open_site(tmp_path_factory.mktemp(request.param), request.param) as site:
        site.start()
        yield site


@pytest.fixture
def site(running):
    yield running
    running.model.release()


def self_test(site, agent="main", plugin="sessionwarden"):
    return site.rpc.call(f"{plugin}.selfTest", agentId=agent)


def target(site, key, agent="main", **differences):
    entry = site.home.entries(agent).get(key, {})
    expect = {name: entry.get(name) for name in COMPARED}
    return {"agentId": agent, "key": key, "expect": expect | differences}


def reset(site, params, plugin="sessionwarden"):
    return site.rpc.call(f"{plugin}.resetIfIdle", reason="new", **params)


def archive(site, params, plugin="sessionwarden"):
    return site.rpc.call(f"{plugin}.archiveIfIdle", archiveReason="age-retention", **params)


def refused(reason):
    return {"done": False, "reason": reason}


def both(site, params, plugin="sessionwarden"):
    """The reason for which both methods refuse."""
    answer = reset(site, params, plugin)
    assert archive(site, params, plugin) == answer
    return answer["reason"]


def once_idle(change, site, key, agent="main"):
    """A turn goes on for a moment after its reply. Returns the parameters that were accepted."""

    def attempt():
        params = target(site, key, agent)
        answer = change(site, params)
        assert answer in (DONE, refused("busy"), refused("changed"))
        return answer == DONE and params

    return wait_for(attempt, f"{key} to be idle", 30)


def created(site, name):
    key = f"agent:main:{name}"
    site.rpc.call("sessions.create", key=key, agentId="main")
    return key


def hook_log(site):
    log = site.home.state / "logs/commands.log"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def probe_rows(site):
    tables = ("session_nodes", "session_windows")
    sql = "SELECT session_key FROM {} WHERE session_key LIKE '%probe%'"
    return [row for table in tables for row in site.home.query(sql.format(table))]


def test_the_self_test_passes_before_any_message_and_creates_no_store(site):
    stores = set(site.home.state.rglob("openclaw-agent.sqlite"))
    for agent in ("unused", "main", "unconfigured"):
        assert self_test(site, agent) == {"version": PLUGIN_VERSION, "ok": True, "failed": []}
    assert set(site.home.state.rglob("openclaw-agent.sqlite")) == stores
    assert {agent.name for agent in site.home.state.glob("agents/*")} <= {
        *site.home.config["agents"]["entries"]
    }


def test_the_self_test_leaves_no_row_and_fires_no_hook(site):
    created(site, "makes-the-store")
    assert self_test(site)["ok"]
    assert probe_rows(site) == []
    assert hook_log(site) == []


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_plugin_fails_its_self_test_and_changes_nothing(site, name):
    key = created(site, name)
    before, hooks = site.home.entries()[key], hook_log(site)
    result = self_test(site, plugin=name)
    assert not result["ok"]
    assert BROKEN[name][-1] in result["failed"]
    assert both(site, target(site, key), name) == "unsupported"
    assert (site.home.entries()[key], hook_log(site), probe_rows(site)) == (before, hooks, [])


def test_bad_parameters_and_callers_below_admin_are_refused(site):
    params = target(site, created(site, "bad-parameters"))
    for change in (reset, archive):
        for fault in ({"agentId": "second"}, {"expect": {}}, {"force": True}):
            with pytest.raises(RpcError) as refusal:
                change(site, params | fault)
            assert refusal.value.error["code"] == "INVALID_REQUEST"
    writer = Rpc(site.gateway.port, site.gateway.auth, ["operator.write"])
    with pytest.raises(RpcError, match="operator.admin"):
        writer.call("sessionwarden.resetIfIdle", reason="new", **params)
    writer.close()


def test_a_missing_session_is_not_created(site):
    params = target(site, "agent:main:nobody")
    assert both(site, params) == "missing"
    assert params["key"] not in site.home.entries()


def test_a_session_that_differs_in_any_field_is_left(site):
    key = created(site, "differs")
    before = site.home.entries()[key]
    for name, value in zip(COMPARED, ("other", 1, 1, "other"), strict=True):
        assert both(site, target(site, key, **{name: value})) == "changed"
    assert both(site, target(site, key, updatedAt=None)) == "changed"
    assert site.home.entries()[key] == before
    assert archive(site, target(site, key, updatedAt=before["updatedAt"] + 0.5)) == DONE
    assert both(site, target(site, key)) == "changed"


def test_main_and_pinned_sessions_are_reset_but_not_archived(site):
    pinned = created(site, "pinned")
    site.rpc.call("sessions.patch", key=pinned, pinned=True)
    created(site, "main")
    for key in ("agent:main:main", pinned):
        assert archive(site, target(site, key)) == refused("protected")
        once_idle(reset, site, key)


@pytest.mark.parametrize("agent", ["main", "second"])
def test_a_reset_fires_its_hook_and_empties_the_prompt(site, agent):
    key = f"agent:{agent}:to-reset"
    site.rpc.turn(key, f"#t-old-{agent}")
    params = once_idle(reset, site, key, agent)
    assert reset(site, params) == refused("changed")
    assert [line["action"] for line in hook_log(site) if line["sessionKey"] == key] == ["new"]
    site.rpc.turn(key, f"#t-new-{agent}")
    assert f"#t-old-{agent}" not in site.model.asked(f"#t-new-{agent}")[0].text


def test_archiving_keeps_the_times_and_a_dm_revives_the_session(site):
    key = "agent:main:telegram:direct:501"
    site.chat(501, "#t-before")
    params = once_idle(archive, site, key)
    assert target(site, key) == params
    assert site.home.entries()[key]["archiveReason"] == "age-retention"
    assert key in site.rpc.sessions(archived=True, agentId="main")
    assert "#t-after" in site.chat(501, "#t-after").text
    assert "archivedAt" not in site.home.entries()[key]
    assert "#t-before" in site.model.asked("#t-after")[0].text


def test_a_running_turn_is_busy_and_is_answered(site):
    site.telegram.say(502, "HOLD #t-running")
    wait_for(lambda: site.model.asked("#t-running"), "the turn")
    assert both(site, target(site, "agent:main:telegram:direct:502")) == "busy"
    site.model.release()
    wait_for(lambda: site.telegram.replies("#t-running"), "the reply")


def test_a_live_sub_agent_in_another_agent_keeps_its_parent_busy(site):
    key = "agent:main:parent"
    site.rpc.turn(key, "SPAWN")
    wait_for(lambda: site.model.asked("#t-child"), "the sub-agent's turn", 30)
    wait_for(lambda: not site.rpc.sessions(agentId="main")[key]["hasActiveRun"], "the turn's end")
    for _ in range(10):
        assert both(site, target(site, key)) == "busy"
        time.sleep(0.1)
    site.model.stop_holding()  # The report to the parent quotes the task, `HOLD` included.
    once_idle(reset, site, key)


def test_the_global_session_is_reset_for_the_named_agent_only(site):
    for agent in ("main", "second"):
        site.rpc.call("sessions.reset", key="global", agentId=agent)
    untouched = target(site, "global")
    before = once_idle(reset, site, "global", "second")
    assert target(site, "global", "second") != before
    assert target(site, "global") == untouched
    assert archive(site, untouched) == refused("protected")


def test_the_self_test_fails_on_2026_7(tmp_path):
    with open_site(tmp_path, V7) as site:
        site.start()
        result = self_test(site)
        assert not result["ok"]
        assert "A turn that is waiting to start cannot be seen." in result["failed"]
        key = created(site, "kept")
        before = site.home.entries()
        assert both(site, target(site, key)) == "unsupported"
        assert site.home.entries() == before
        assert not [key for key in before if "probe" in key]
