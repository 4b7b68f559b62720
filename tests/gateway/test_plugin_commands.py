"""`plugin install`, `remove` and `write`, through the real installer beside a running gateway."""

from pathlib import Path
from unittest.mock import ANY

import pytest
from websockets.exceptions import WebSocketException

from harness.host import PLUGIN_VERSION
from harness.releases import V8, V9
from harness.rpc import Rpc, RpcError
from harness.waiting import wait_for

PASSED = {"version": PLUGIN_VERSION, "digest": ANY, "ok": True, "failed": []}


def self_test(host):
    """Its result, "missing", or None while the gateway is away. A restart ends `host.rpc`."""
    try:
        rpc = Rpc(host.gateway.port, host.gateway.auth)
    except (OSError, WebSocketException, RpcError):
        return None
    try:
        return rpc.call("sessionwarden.selfTest", agentId="main")
    except RpcError as refusal:
        return "missing" if refusal.error["code"] == "INVALID_REQUEST" else None
    finally:
        rpc.close()


@pytest.mark.long
@pytest.mark.parametrize("release", [V9, V8])
def test_install_and_remove_beside_a_running_gateway(new_host, release):
    # On 2026.9: no allow list, and the entry that an earlier `plugin remove` leaves there.
    earlier = {"plugins": {"allow": None, "entries": {"sessionwarden": {"enabled": False}}}}
    host = new_host(release, earlier if release == V9 else None, telegram=True)
    host.put_openclaw_on_path()
    host.start()
    before, folder = host.home.config["plugins"], host.worker.folder / "plugin"

    notice = host.worker.run("plugin", "install", "--dry-run").stdout
    assert str(host.home.config_file) in notice
    assert ("Restart the gateway" in notice) == (release == V8)
    assert ("plugins.allow" in notice) == (release == V8)
    assert host.home.config["plugins"] == before
    assert not folder.exists()

    assert host.worker.json("plugin", "install")["state"] == "ready"
    assert self_test(host) == PASSED
    expected = before | {
        "load": {"paths": [str(folder)]},
        "entries": {"sessionwarden": {"enabled": True}},
    }
    if release == V8:
        expected["allow"] = ["telegram", "sessionwarden"]
    assert host.home.config["plugins"] == expected
    assert host.chat(42, "with it #t-with").text.endswith("#t-with")

    again = host.worker.json("plugin", "install")
    assert (again["changes"], again["state"]) == ([], "ready")

    host.worker.run("plugin", "remove")
    assert host.home.config["plugins"] == before
    assert not folder.exists()
    wait_for(lambda: self_test(host) == "missing", "the gateway to drop the plugin")
    assert host.chat(42, "without it #t-without").text.endswith("#t-without")
    assert host.worker.json("plugin", "remove")["changes"] == []


def start_with_an_older_plugin(host):
    host.put_openclaw_on_path()
    written = host.worker.json("plugin", "write", str(host.worker.folder / "plugin"))
    package = Path(written["folder"]) / "package.json"
    package.write_text(package.read_text().replace(PLUGIN_VERSION, "0.9.0"))
    host.home.configure(written["config"])
    host.home.configure({"plugins": {"allow": ["telegram", "sessionwarden"]}})
    host.start()
    assert self_test(host)["version"] == "0.9.0"


@pytest.mark.long
@pytest.mark.parametrize("release", [V9, V8])
def test_install_makes_a_running_gateway_load_the_new_version(new_host, release):
    host = new_host(release)
    if release == V8:
        # This test stands in for systemd, which starts the gateway again when it exits.
        del host.gateway.env["OPENCLAW_NO_RESPAWN"]
        host.gateway.env["OPENCLAW_SUPERVISOR_MODE"] = "external"
    start_with_an_older_plugin(host)

    install = host.worker.start("plugin", "install")
    if release == V8:
        wait_for(lambda: not host.gateway.running, "the gateway to exit for its restart")
        host.gateway.kill()
        host.start()
    assert install.wait(120) == 0, host.worker.log
    assert self_test(host) == PASSED


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V8])
def test_install_says_so_when_only_a_new_process_loads_the_new_version(new_host, release):
    host = new_host(release)
    start_with_an_older_plugin(host)
    ended = host.worker.json("plugin", "install", code=75)
    assert ended["state"] == "outdated"
    assert "Stop the gateway's process and start it again" in ended["detail"]
    host.gateway.stop()
    host.start()
    assert self_test(host) == PASSED


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V8])
def test_the_commands_mend_a_config_whose_folder_has_vanished(new_host, release):
    host = new_host(release)
    host.put_openclaw_on_path()
    host.worker.run("plugin", "install")
    for command in ("install", "remove"):
        (host.worker.folder / "plugin").rename(host.home.path / command)
        assert host.gateway.cli("config", "validate", check=False).returncode != 0
        host.worker.run("plugin", command)
        host.gateway.cli("config", "validate")


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V8])
def test_a_written_plugin_loads_with_no_config_and_may_vanish(new_host, release):
    host = new_host(release, {"plugins": {"allow": None}})
    folder = Path(host.worker.json("plugin", "write")["folder"])
    host.start()
    assert self_test(host) == PASSED
    host.gateway.stop()
    folder.rename(host.home.path / "gone")
    host.home.configure({"plugins": {"allow": ["telegram", "sessionwarden"]}})
    host.start()
    assert self_test(host) == "missing"
