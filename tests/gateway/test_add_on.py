"""The package, as the gateway installs it. No PATH here has Rust, `sessionwarden` or `openclaw`."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import pytest

from harness import package
from harness.chats import dm
from harness.phone import Phone
from harness.releases import V8, V9
from harness.waiting import wait_for

CONFIG = {
    "session": {"reset": {"mode": "idle", "idleMinutes": 1}},
    "hooks": {"internal": {"enabled": True, "entries": {"command-logger": {"enabled": True}}}},
}


@pytest.fixture
def host(new_host, request):
    host = new_host(request.param, CONFIG, telegram=True)
    # By default a reset holds back for ten minutes after a message.
    host.worker.configure({"reset": {"quiet": "1s"}})
    return host


def children(host):
    """The workers that this host's gateway has started."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            args = (process / "cmdline").read_text(errors="replace").split("\0")
            if "--child-of-gateway" in args and str(host.home.state) in args:
                found.append(int(process.name))
    return found


def wait_for_status(host, run_by, plugin):
    def is_so():
        time.sleep(0.5)
        status = json.loads(host.worker.run("status", "--json", code=None).stdout or "null")
        return status and (status["daemonRunBy"], status["plugin"]["state"]) == (run_by, plugin)

    wait_for(is_so, f"a daemon run by {run_by} and a plugin that is {plugin}", 60)


def assert_worker_ends_with_a_killed_gateway(host):
    [child] = children(host)
    gateway = int(Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(gateway, signal.SIGKILL)
    wait_for(lambda: not children(host), "the worker to end", 20)


@pytest.mark.parametrize("host", [V9], indirect=True)
def test_the_gateway_keeps_the_packages_worker_running(host, tmp_path):
    package.install(host, package.tarball(tmp_path))
    from_the_phone = {"chat": {"commands": True}, "owner": ["telegram:42"]}
    host.worker.configure({"reset": {"quiet": "1s"}} | from_the_phone)
    host.worker.shift_clock()
    host.gateway.env["SESSIONWARDEN_TEST_CLOCK"] = host.worker.env["SESSIONWARDEN_TEST_CLOCK"]
    host.start()
    wait_for_status(host, "gateway", "ready")
    host.rpc.turn(dm(42), "the old secret")
    host.wait_until_idle(dm(42))

    [child] = children(host)
    os.kill(child, signal.SIGKILL)
    host.worker.shift_clock(minutes=2)
    wait_for(lambda: host.worker.actions(dm(42)) == ["reset"], "the next worker's reset")
    assert (
        "sessionwarden: the worker starts again in 1 s; it ended with SIGKILL" in host.gateway.log
    )
    owner = Phone(host, 42, True)
    assert "the worker is running" in owner.command("/warden")
    owner.change("/warden restore")
    assert "restore" in host.worker.actions(dm(42))
    assert_worker_ends_with_a_killed_gateway(host)


@pytest.mark.long
@pytest.mark.parametrize("host", [V9, V8], indirect=True)
def test_the_install_alone_gives_a_reset_on_time(host, tmp_path):
    host.start()
    host.chat(42, "the old secret")
    due = host.home.entries()[dm(42)]["lastInteractionAt"] / 1000 + 60
    package.install(host, package.tarball(tmp_path))
    wait_for_status(host, "gateway", "ready")
    up = time.time()
    assert "sessionwarden: started" in host.gateway.log

    status = json.loads(package.warden(host, "--json").stdout)
    assert (status["daemonRunBy"], status["stateDir"]) == ("gateway", str(host.home.state))
    assert "--no-such-flag" in package.warden(host, "reset", "--no-such-flag", code=2).stderr

    wait_for(lambda: host.worker.actions(dm(42)) == ["reset"], "the reset")
    [reset] = host.worker.json("history", dm(42))["history"]
    assert due <= reset["at"] / 1000 < max(due, up) + 10
    host.chat(42, "and now #t-after")
    assert "old secret" not in host.model.asked("#t-after")[0].text

    host.worker.start()
    wait_for_status(host, "user", "ready")
    wait_for(lambda: "stands by" in host.gateway.log, "the gateway's worker to stand by")
    assert host.worker.stop() == 0
    wait_for_status(host, "gateway", "ready")
    assert "starts again" not in host.gateway.log
    assert_worker_ends_with_a_killed_gateway(host)


@pytest.mark.long
@pytest.mark.parametrize("host", [V9, V8], indirect=True)
def test_an_update_swaps_plugin_and_worker(host, tmp_path):
    package.install(host, package.earlier_tarball(tmp_path / "earlier"))
    host.start()
    wait_for_status(host, "gateway", "outdated")
    [earlier] = children(host)

    package.run_installer(host, package.tarball(tmp_path))
    if host.release == V8:
        # As its installer asks. With no service manager, the gateway restarts within its process.
        host.gateway.cli("gateway", "restart", "--safe")
    wait_for_status(host, "gateway", "ready")
    [child] = children(host)
    assert child != earlier
    assert not os.readlink(f"/proc/{child}/exe").endswith("(deleted)")
    assert host.chat(42, "still there? #t-updated").text.endswith("#t-updated")

    host.gateway.stop()
    assert host.gateway.log.count("sessionwarden: stopped") == 2
