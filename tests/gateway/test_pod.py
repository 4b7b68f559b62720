"""Worker and gateway as two containers of a pod.

Each has its own processes, mounts and /tmp. They share the state directory and loopback.
"""

import os
import re
import shlex
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest

from harness import releases
from harness.home import free_port
from harness.releases import V9
from harness.waiting import wait_for

UNSHARE = ["unshare", "--pid", "--mount", "--mount-proc", "--kill-child"]
INIT_CONTAINER = Path(__file__).parents[2] / "packaging/kubernetes/sidecar/plugin.yaml"


def container(folder, *volumes):
    """A script that runs its arguments as process 1, with only `volumes` left in its /tmp."""
    stage, script = folder / "tmp", folder / "enter"
    stage.mkdir(parents=True)
    steps = [["mount", "-t", "tmpfs", "tmpfs", stage]]
    for volume in (volume for volume in volumes if volume.is_relative_to("/tmp")):
        place = stage / volume.relative_to("/tmp")
        steps += [["mkdir", "-p", place], ["mount", "--bind", volume, place]]
    steps.append(["mount", "--rbind", stage, "/tmp"])
    inside = " && ".join([*(shlex.join(map(str, step)) for step in steps), 'cd / && exec "$@"'])
    script.write_text(f'#!/bin/sh\nexec {shlex.join([*UNSHARE, "sh", "-c", inside, "-"])} "$@"\n')
    script.chmod(0o700)
    return script


@pytest.fixture
def host(new_host, tmp_path, monkeypatch):
    if subprocess.run([*UNSHARE, "true"], check=False).returncode != 0:
        pytest.skip("this user cannot make PID and mount namespaces")
    host = new_host(V9, telegram=True)
    state, binary = host.home.state, Path(host.worker.binary)

    enter = container(tmp_path / "gateway", state, releases.folder(V9).parent)
    command = releases.command
    monkeypatch.setattr(releases, "command", lambda *args: [str(enter), *command(*args)])

    enter_worker, wrapper = container(tmp_path / "worker", state, binary.parent), tmp_path / "run"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([str(enter_worker), str(binary)])} "$@"\n')
    wrapper.chmod(0o700)
    host.worker.binary = str(wrapper)
    return host


@pytest.mark.long
def test_a_sidecar_waits_for_its_gateway_then_works_through_it(host):
    address, key = f"127.0.0.1:{free_port()}", "agent:main:telegram:direct:42"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def metric(name):
        lines = direct.open(f"http://{address}/metrics").read().decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    [arguments] = re.findall(r"/args, value: \[(.*)\]", INIT_CONTAINER.read_text())
    host.worker.run(*arguments.split(", "))
    host.home.configure({"plugins": {"allow": ["telegram", "sessionwarden"]}})

    peer = {"kind": "direct", "id": "42"}
    host.worker.spool({"id": "1", "channel": "telegram", "peer": peer, "text": "early #t-early"})
    outside = host.worker.start("--offline", "wait", "--metrics-listen", address)
    wait_for(lambda: "they wait for the gateway" in host.worker.log, "the worker's first look")
    assert not (host.home.state / "agents").exists()
    assert metric("sessionwarden_gateway_reachable") == 0

    host.start()
    worker = int(Path(f"/proc/{outside.pid}/task/{outside.pid}/children").read_text())
    inside = Path(f"/proc/{worker}/root")
    assert [process.name for process in inside.glob("proc/[0-9]*")] == ["1"]
    assert not list(inside.glob("tmp/openclaw*")), "the gateway's locks in /tmp are out of sight"

    replies = wait_for(lambda: host.telegram.replies(chat=42), "the answer to the early message")
    assert [reply.text for reply in replies] == ["mock reply 1 #t-early"]
    wait_for(lambda: not host.worker.spooled(), "the spool to empty")
    wait_for(lambda: metric("sessionwarden_gateway_reachable") == 1, "a login")

    wait_for(lambda: not host.rpc.sessions()[key].get("hasActiveRun"), "the turn to end")
    assert host.worker.json("status")["gateway"]["access"] == "live"
    assert host.rpc.call("sessionwarden.selfTest", agentId="main")["ok"]
    host.worker.run("reset", key)
    host.chat(42, "later #t-later")
    assert "#t-early" not in host.model.asked("#t-later")[0].text

    host.gateway.kill()
    wait_for(lambda: metric("sessionwarden_gateway_running") == 0, "the lock to go")
    assert metric("sessionwarden_gateway_reachable") == 0
    os.kill(worker, signal.SIGTERM)
    assert outside.wait(60) == 0
