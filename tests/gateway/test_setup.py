"""`setup` and `uninstall` beside a running gateway, for the add-on and for a plain binary."""

import json
import shlex
import time

import pytest

from harness import package
from harness.releases import V8, V9
from harness.rpc import Rpc, RpcError
from harness.waiting import wait_for

pytestmark = [pytest.mark.long, pytest.mark.parametrize("release", [V9, V8])]

DEFAULTS = {"plugins": {"allow": None}, "session": None}
HELD = "agent:main:hook:audit"
MAIN = "agent:main:main"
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


def install_the_add_on(host, tmp_path):
    package.install(host, package.tarball(tmp_path))
    package.warden(host, "setup", "--yes", "--owner", "telegram:42")


def install_the_service(host, _):
    host.worker.run("setup", "--yes", "--owner", "telegram:42")
    unit = (host.home.path / ".config/systemd/user/sessionwarden.service").read_text()
    [command] = [line for line in unit.splitlines() if line.startswith("ExecStart=")]
    # What systemd would do.
    host.worker.binary, *args = shlex.split(command.removeprefix("ExecStart="))
    host.worker.start(*args)


@pytest.mark.parametrize("install", [install_the_add_on, install_the_service])
def test_getting_started_leads_to_a_reset_on_time_and_an_alert(
    new_host, release, install, tmp_path
):
    host = new_host(release, DEFAULTS, telegram=True)
    prepare(host)
    host.start()
    install(host, tmp_path)

    host.chat(42, "the old secret")
    due = host.home.entries()[MAIN]["sessionStartedAt"] / 1000 + 120
    settings = json.loads((host.worker.folder / "config.json5").read_text())
    rule = {"reset": {"quiet": "1m", "rules": [{"key": MAIN, "olderThan": "2m"}]}}
    host.worker.configure(settings | rule)
    wait_for(lambda: host.worker.actions(MAIN) == ["reset"], "the reset", 180)
    [reset] = host.worker.json("history", MAIN)["history"]
    print(f"reset {reset['at'] / 1000 - due:.1f} s after it was due")
    assert due <= reset["at"] / 1000 < due + 10
    assert "the old secret" in host.worker.run("transcript", MAIN).stdout

    host.worker.configure(settings)
    host.chat(42, "and now #t-after")
    assert "old secret" not in host.model.asked("#t-after")[0].text
    for text in ("POISON", "hello?", "anyone?"):
        host.chat(42, text)
        host.wait_until_idle(MAIN)
    failed_at = time.time()
    [alert] = wait_for(lambda: host.telegram.replies("is failing", chat=42), "the alert", 120)
    print(f"told {time.time() - failed_at:.0f} s after the third failed turn")
    assert f"reset {MAIN}" in alert.text
