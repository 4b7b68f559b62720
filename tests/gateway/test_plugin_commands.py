"""`plugin install`, `remove` and `write`, through the real installer beside a running gateway."""

from pathlib import Path

import pytest
from websockets.exceptions import WebSocketException

from harness import releases
from harness.releases import V8, V9
from harness.rpc import Rpc, RpcError
from harness.site import PLUGIN_VERSION
from harness.waiting import wait_for

PASSED = {"version": PLUGIN_VERSION, "ok": True, "failed": []}


def put_openclaw_on_path(site):
    folder = site.home.path / "bin"
    folder.mkdir()
    (folder / "openclaw").symlink_to(releases.entry_point(site.release))
    site.worker.env |= site.gateway.env | {"PATH": f"{folder}:{site.gateway.env['PATH']}"}


def self_test(site):
    """Its result, "missing", or None while the gateway is away. A restart ends `site.rpc`."""
    try:
        rpc = Rpc(site.gateway.port, site.gateway.auth)
    except (OSError, WebSocketException, RpcError):
        return None
    try:
        return rpc.call("sessionwarden.selfTest", agentId="main")
    except RpcError as refusal:
        return "missing" if refusal.error["code"] == "INVALID_REQUEST" else None
    finally:
        rpc.close()


@pytest.mark.parametrize("release", [V9, V8])
def test_install_and_remove_beside_a_running_gateway(new_site, release):
    # On 2026.9: no allow list, and the entry that an earlier `plugin remove` leaves there.
    earlier = {"plugins": {"allow": None, "entries": {"sessionwarden": {"enabled": False}}}}
    site = new_site(release, earlier if release == V9 else None, telegram=True)
    put_openclaw_on_path(site)
    site.start()
    before, folder = site.home.config["plugins"], site.worker.folder / "plugin"

    notice = site.worker.run("plugin", "install", "--dry-run").stdout
    assert str(site.home.config_file) in notice
    assert ("Restart the gateway" in notice) == (release == V8)
    assert ("plugins.allow" in notice) == (release == V8)
    assert site.home.config["plugins"] == before
    assert not folder.exists()

    assert site.worker.json("plugin", "install")["state"] == "ready"
    assert self_test(site) == PASSED
    expected = before | {
        "load": {"paths": [str(folder)]},
        "entries": {"sessionwarden": {"enabled": True}},
    }
    if release == V8:
        expected["allow"] = ["telegram", "sessionwarden"]
    assert site.home.config["plugins"] == expected
    assert site.chat(42, "with it #t-with").text.endswith("#t-with")

    again = site.worker.json("plugin", "install")
    assert (again["changes"], again["state"]) == ([], "ready")

    site.worker.run("plugin", "remove")
    assert site.home.config["plugins"] == before
    assert not folder.exists()
    wait_for(lambda: self_test(site) == "missing", "the gateway to drop the plugin")
    assert site.chat(42, "without it #t-without").text.endswith("#t-without")
    assert site.worker.json("plugin", "remove")["changes"] == []


def start_with_an_older_plugin(site):
    put_openclaw_on_path(site)
    written = site.worker.json("plugin", "write", str(site.worker.folder / "plugin"))
    package = Path(written["folder"]) / "package.json"
    package.write_text(package.read_text().replace(PLUGIN_VERSION, "0.9.0"))
    site.home.configure(written["config"])
    site.home.configure({"plugins": {"allow": ["telegram", "sessionwarden"]}})
    site.start()
    assert self_test(site)["version"] == "0.9.0"


@pytest.mark.long
@pytest.mark.parametrize("release", [V9, V8])
def test_install_makes_a_running_gateway_load_the_new_version(new_site, release):
    site = new_site(release)
    if release == V8:
        # This test stands in for systemd, which starts the gateway again when it exits.
        del site.gateway.env["OPENCLAW_NO_RESPAWN"]
        site.gateway.env["OPENCLAW_SUPERVISOR_MODE"] = "external"
    start_with_an_older_plugin(site)

    install = site.worker.start("plugin", "install")
    if release == V8:
        wait_for(lambda: not site.gateway.running, "the gateway to exit for its restart")
        site.gateway.kill()
        site.start()
    assert install.wait(120) == 0, site.worker.log
    assert self_test(site) == PASSED


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V8])
def test_install_says_so_when_only_a_new_process_loads_the_new_version(new_site, release):
    site = new_site(release)
    start_with_an_older_plugin(site)
    ended = site.worker.json("plugin", "install", code=75)
    assert ended["state"] == "outdated"
    assert "Stop the gateway's process and start it again" in ended["detail"]
    site.gateway.stop()
    site.start()
    assert self_test(site) == PASSED


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V8])
def test_the_commands_mend_a_config_whose_folder_has_vanished(new_site, release):
    site = new_site(release)
    put_openclaw_on_path(site)
    site.worker.run("plugin", "install")
    for command in ("install", "remove"):
        (site.worker.folder / "plugin").rename(site.home.path / command)
        assert site.gateway.cli("config", "validate", check=False).returncode != 0
        site.worker.run("plugin", command)
        site.gateway.cli("config", "validate")


@pytest.mark.thorough
@pytest.mark.parametrize("release", [V8])
def test_a_written_plugin_loads_with_no_config_and_may_vanish(new_site, release):
    site = new_site(release, {"plugins": {"allow": None}})
    folder = Path(site.worker.json("plugin", "write")["folder"])
    site.start()
    assert self_test(site) == PASSED
    site.gateway.stop()
    folder.rename(site.home.path / "gone")
    site.home.configure({"plugins": {"allow": ["telegram", "sessionwarden"]}})
    site.start()
    assert self_test(site) == "missing"
