"""`setup` beside a running gateway."""

import pytest

from harness import package
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = [pytest.mark.long, pytest.mark.parametrize("release", [V9, V8])]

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


def states(report):
    return {step["name"]: step["state"] for step in report["steps"]}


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
