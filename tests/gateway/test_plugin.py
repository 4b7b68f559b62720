"""The plugin's methods, called directly. The tests of one release share a gateway, in order."""

import json
import shutil
import time
from unittest.mock import ANY

import pytest

from harness.host import PLUGIN, PLUGIN_VERSION, Host
from harness.releases import V7, V8, V9
from harness.rpc import Rpc, RpcError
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
    "privileged": (
        "internals.js",
        "  const frames = shared(",
        "  if (work) return work();\n  const frames = shared(",
        "A sender's turn would have the worker's rights.",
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


def broken_copy(folder, name):
    file, text, replacement, _ = BROKEN[name]
    shutil.copytree(PLUGIN, folder)
    source = (folder / file).read_text()
    assert source.count(text) == 1
    (folder / file).write_text(source.replace(text, replacement))
    for each in ("index.js", "package.json", "openclaw.plugin.json"):
        (folder / each).write_text((folder / each).read_text().replace("sessionwarden", name))


def open_host(path, release):
    host = Host(path, release, telegram=release != V7)
    folders = {name: path / "plugins" / name for name in ("sessionwarden", *BROKEN)}
    shutil.copytree(PLUGIN, folders["sessionwarden"])
    for name in BROKEN:
        broken_copy(folders[name], name)
    host.home.configure(
        {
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
        host.home.configure(
            {
                "agents": {"ownership": "explicit", "entries": agents},
                "bindings": [{"agentId": "main", "match": {"channel": "telegram"}}],
            }
        )
    if release == V9:
        # Without this 2026.9 hides most tools behind a search.
        host.home.configure({"tools": {"toolSearch": False}})
    return host


@pytest.fixture(scope="module", params=[V9, V8])
def running(request, tmp_path_factory):
    with open_host(tmp_path_factory.mktemp(request.param), request.param) as host:
        host.start()
        yield host


@pytest.fixture
def host(running):
    yield running
    running.model.release()


def self_test(host, agent="main", plugin="sessionwarden"):
    return host.rpc.call(f"{plugin}.selfTest", agentId=agent)


def target(host, key, agent="main", **differences):
    entry = host.home.entries(agent).get(key, {})
    expect = {name: entry.get(name) for name in COMPARED}
    return {"agentId": agent, "key": key, "expect": expect | differences}


def reset(host, params, plugin="sessionwarden"):
    return host.rpc.call(f"{plugin}.resetIfIdle", reason="new", **params)


def archive(host, params, plugin="sessionwarden"):
    return host.rpc.call(f"{plugin}.archiveIfIdle", archiveReason="age-retention", **params)


def refused(reason):
    return {"done": False, "reason": reason}


def both(host, params, plugin="sessionwarden"):
    """The reason for which both methods refuse."""
    answer = reset(host, params, plugin)
    assert archive(host, params, plugin) == answer
    return answer["reason"]


def once_idle(change, host, key, agent="main"):
    """A turn goes on for a moment after its reply. Returns the parameters that were accepted."""

    def attempt():
        params = target(host, key, agent)
        answer = change(host, params)
        assert answer in (DONE, refused("busy"), refused("changed"))
        return answer == DONE and params

    return wait_for(attempt, f"{key} to be idle", 30)


def created(host, name):
    key = f"agent:main:{name}"
    host.rpc.call("sessions.create", key=key, agentId="main")
    return key


def hook_log(host):
    log = host.home.state / "logs/commands.log"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def probe_rows(host):
    tables = ("session_nodes", "session_windows")
    sql = "SELECT session_key FROM {} WHERE session_key LIKE '%probe%'"
    return [row for table in tables for row in host.home.query(sql.format(table))]


def test_the_self_test_passes_before_any_message_and_creates_no_store(host):
    stores = set(host.home.state.rglob("openclaw-agent.sqlite"))
    for agent in ("unused", "main", "unconfigured"):
        passed = {"version": PLUGIN_VERSION, "digest": ANY, "ok": True, "failed": []}
        assert self_test(host, agent) == passed
    assert set(host.home.state.rglob("openclaw-agent.sqlite")) == stores
    assert {agent.name for agent in host.home.state.glob("agents/*")} <= {
        *host.home.config["agents"]["entries"]
    }


def test_the_self_test_leaves_no_row_and_fires_no_hook(host):
    created(host, "makes-the-store")
    assert self_test(host)["ok"]
    assert probe_rows(host) == []
    assert hook_log(host) == []


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_plugin_fails_its_self_test_and_changes_nothing(host, name):
    key = created(host, name)
    before, hooks = host.home.entries()[key], hook_log(host)
    result = self_test(host, plugin=name)
    assert not result["ok"]
    assert BROKEN[name][-1] in result["failed"]
    assert both(host, target(host, key), name) == "unsupported"
    assert (host.home.entries()[key], hook_log(host), probe_rows(host)) == (before, hooks, [])


def test_bad_parameters_and_callers_below_admin_are_refused(host):
    params = target(host, created(host, "bad-parameters"))
    for change in (reset, archive):
        for fault in ({"agentId": "second"}, {"expect": {}}, {"force": True}):
            with pytest.raises(RpcError) as refusal:
                change(host, params | fault)
            assert refusal.value.error["code"] == "INVALID_REQUEST"
    writer = Rpc(host.gateway.port, host.gateway.auth, ["operator.write"])
    with pytest.raises(RpcError, match="operator.admin"):
        writer.call("sessionwarden.resetIfIdle", reason="new", **params)
    writer.close()


def test_a_missing_session_is_not_created(host):
    params = target(host, "agent:main:nobody")
    assert both(host, params) == "missing"
    assert params["key"] not in host.home.entries()


def test_a_session_that_differs_in_any_field_is_left(host):
    key = created(host, "differs")
    before = host.home.entries()[key]
    for name, value in zip(COMPARED, ("other", 1, 1, "other"), strict=True):
        assert both(host, target(host, key, **{name: value})) == "changed"
    assert both(host, target(host, key, updatedAt=None)) == "changed"
    assert host.home.entries()[key] == before
    assert archive(host, target(host, key, updatedAt=before["updatedAt"] + 0.5)) == DONE
    assert both(host, target(host, key)) == "changed"


def test_main_and_pinned_sessions_are_reset_but_not_archived(host):
    pinned = created(host, "pinned")
    host.rpc.call("sessions.patch", key=pinned, pinned=True)
    created(host, "main")
    for key in ("agent:main:main", pinned):
        assert archive(host, target(host, key)) == refused("protected")
        once_idle(reset, host, key)


@pytest.mark.parametrize("agent", ["main", "second"])
def test_a_reset_fires_its_hook_and_empties_the_prompt(host, agent):
    key = f"agent:{agent}:to-reset"
    host.rpc.turn(key, f"#t-old-{agent}")
    params = once_idle(reset, host, key, agent)
    assert reset(host, params) == refused("changed")
    assert [line["action"] for line in hook_log(host) if line["sessionKey"] == key] == ["new"]
    host.rpc.turn(key, f"#t-new-{agent}")
    assert f"#t-old-{agent}" not in host.model.asked(f"#t-new-{agent}")[0].text


def test_archiving_keeps_the_times_and_a_dm_revives_the_session(host):
    key = "agent:main:telegram:direct:501"
    host.chat(501, "#t-before")
    params = once_idle(archive, host, key)
    assert target(host, key) == params
    assert host.home.entries()[key]["archiveReason"] == "age-retention"
    assert key in host.rpc.sessions(archived=True, agentId="main")
    assert "#t-after" in host.chat(501, "#t-after").text
    assert "archivedAt" not in host.home.entries()[key]
    assert "#t-before" in host.model.asked("#t-after")[0].text


def test_a_running_turn_is_busy_and_is_answered(host):
    host.telegram.say(502, "HOLD #t-running")
    wait_for(lambda: host.model.asked("#t-running"), "the turn")
    assert both(host, target(host, "agent:main:telegram:direct:502")) == "busy"
    host.model.release()
    wait_for(lambda: host.telegram.replies("#t-running"), "the reply")


def test_a_live_sub_agent_in_another_agent_keeps_its_parent_busy(host):
    key = "agent:main:parent"
    host.rpc.turn(key, "SPAWN:second")
    wait_for(lambda: host.model.asked("#t-child"), "the sub-agent's turn", 30)
    wait_for(lambda: not host.rpc.sessions(agentId="main")[key]["hasActiveRun"], "the turn's end")
    for _ in range(10):
        assert both(host, target(host, key)) == "busy"
        time.sleep(0.1)
    host.model.stop_holding()  # The report to the parent quotes the task, `HOLD` included.
    once_idle(reset, host, key)


def test_the_global_session_is_reset_for_the_named_agent_only(host):
    for agent in ("main", "second"):
        host.rpc.call("sessions.reset", key="global", agentId=agent)
    untouched = target(host, "global")
    before = once_idle(reset, host, "global", "second")
    assert target(host, "global", "second") != before
    assert target(host, "global") == untouched
    assert archive(host, untouched) == refused("protected")


def test_the_self_test_fails_on_2026_7(tmp_path):
    with open_host(tmp_path, V7) as host:
        host.start()
        result = self_test(host)
        assert not result["ok"]
        assert "A turn that is waiting to start cannot be seen." in result["failed"]
        key = created(host, "kept")
        before = host.home.entries()
        assert both(host, target(host, key)) == "unsupported"
        assert host.home.entries() == before
        assert not [key for key in before if "probe" in key]
