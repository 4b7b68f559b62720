"""`setup` and `uninstall` beside a running gateway, for the add-on and for a plain binary."""

import json
import time

import pytest

from harness import package
from harness.releases import V8, V9
from harness.rpc import Rpc, RpcError
from harness.waiting import wait_for

pytestmark = [pytest.mark.long, pytest.mark.parametrize("release", [V9, V8])]

DEFAULTS = {"plugins": {"allow": None}, "session": None}
HELD = "agent:main:hook:audit"
SYSTEMCTL = """#!/bin/sh
cd "$HOME"
case "$2 $3$4" in
  "show-environment "*|"daemon-reload "*|"enable "*) ;;
  is-*" sessionwarden.service") [ -e started ] ;;
  "restart sessionwarden.service") touch started ;;
  "disable --nowsessionwarden.service") rm started ;;
  *) exit 1 ;;
esac
"""


def prepare(host):
    """Neither the worker nor the gateway's commands can reach a real systemd."""
    host.put_openclaw_on_path()
    systemctl = host.home.path / "bin/systemctl"
    systemctl.write_text(SYSTEMCTL)
    systemctl.chmod(0o700)
    host.gateway.env["PATH"] = host.worker.env["PATH"]


def ask(host, method, **params):
    """On a new connection, as a restart ends `host.rpc`."""
    rpc = Rpc(host.gateway.port, host.gateway.auth)
    try:
        return rpc.call(method, **params)
    finally:
        rpc.close()


def our_devices(host):
    listed = ask(host, "device.pair.list")
    names = [device.get("displayName", "") for device in listed["paired"] + listed["pending"]]
    return sorted(name for name in names if "sessionwarden" in name)


def states(report):
    return {step["name"]: step["state"] for step in report["steps"]}


def assert_nothing_of_ours(host):
    assert our_devices(host) == []
    assert "sessionwarden" not in host.home.config_file.read_text()
    assert not (host.home.state / "extensions/sessionwarden").exists()
    assert not (host.worker.folder / "plugin").exists()
    with pytest.raises(RpcError, match="unknown method"):
        ask(host, "sessionwarden.selfTest", agentId="main")
    assert host.chat(42, "still there? #t-after").text.endswith("#t-after")
    assert all(entry.get("pinnedAt") is None for entry in host.home.entries().values())
    assert set(states(host.worker.json("uninstall", "--yes")).values()) == {"ok"}
    if host.release == V8:
        # It has unloaded the plugin, but lists those that were installed when it started.
        host.gateway.stop()
        host.start()
    assert "sessionwarden" not in [plugin["id"] for plugin in ask(host, "plugins.list")["plugins"]]


def test_from_the_tarball_to_a_working_set_up_and_back(new_host, release, tmp_path):
    host = new_host(release, DEFAULTS, telegram=True)
    prepare(host)
    tarball = package.tarball(tmp_path)
    host.start()
    host.rpc.turn(HELD, "keep this")

    began = time.monotonic()
    package.install(host, tarball)
    installed = time.monotonic()
    done = package.warden(host, "setup", "--yes", "--json", "--owner", "telegram:42")
    print(f"install {installed - began:.0f} s, setup {time.monotonic() - installed:.0f} s")
    steps = states(json.loads(done.stdout))
    assert (steps["proof"], steps["worker"]) == ("ok", "ok")
    assert (steps["chat"], steps["reset"], steps["alerts"]) == ("changed",) * 3
    assert host.home.config["session"] == {"reset": {"mode": "daily", "atHour": 4}}
    assert len(host.telegram.replies(chat=42)) == 1
    assert "load" not in host.home.config["plugins"]
    assert ask(host, "sessionwarden.describeChat")["hasBinary"]

    config = host.home.config_file.read_text()
    assert set(states(host.worker.json("setup", "--yes")).values()) == {"ok"}
    assert host.worker.json("plugin", "install")["changes"] == []
    assert host.home.config_file.read_text() == config
    assert len(host.telegram.replies(chat=42)) == 1

    settings = json.loads((host.worker.folder / "config.json5").read_text())
    host.worker.configure(settings | {"retention": {"rules": [{"keep": "forever"}]}})
    host.worker.run("send", "--channel", "webchat", "--peer", "7", "pairs the second device")
    wait_for(lambda: host.home.entries()[HELD].get("pinnedAt") == 0, "the hold")
    wait_for(lambda: len(our_devices(host)) == 2, "both devices")

    done = package.warden(host, "uninstall", "--yes", "--json")
    assert list(states(json.loads(done.stdout)).values()) == ["changed"] * 4 + ["ok"]
    assert (host.worker.folder / "journal.sqlite").exists()
    assert_nothing_of_ours(host)


def test_a_plain_binary_is_set_up_and_uninstalled(new_host, release):
    host = new_host(release, telegram=True)
    prepare(host)
    host.start()
    unit = host.home.path / ".config/systemd/user/sessionwarden.service"

    steps = states(host.worker.json("setup", "--yes", "--owner", "telegram:42"))
    assert steps == dict.fromkeys(steps, "changed") | {"proof": "ok"}
    assert unit.exists()
    assert ask(host, "sessionwarden.describeChat")["hasBinary"]
    assert set(states(host.worker.json("setup", "--yes")).values()) == {"ok"}

    host.worker.run("uninstall", "--yes", "--delete-data")
    assert not unit.exists()
    assert not host.worker.folder.exists()
    assert host.home.config["plugins"]["allow"] == ["telegram"]
    assert_nothing_of_ours(host)


def test_setup_mends_an_add_on_that_is_hidden_and_switched_off(new_host, release, tmp_path):
    host = new_host(release)
    prepare(host)
    package.run_installer(host, package.tarball(tmp_path))
    older = host.worker.json("plugin", "write", str(host.worker.folder / "plugin"))
    host.home.configure(older["config"])
    host.home.configure({"plugins": {"entries": {"sessionwarden": {"enabled": False}}}})
    host.start()

    host.worker.binary = str(package.binary(host))
    steps = states(host.worker.json("setup", "--yes", "--skip", "chat,reset"))
    assert steps["plugin"] == "changed"
    assert "paths" not in host.home.config["plugins"].get("load", {})
    wait_for(lambda: host.worker.json("status").get("daemonRunBy") == "gateway", "the worker")
