"""`prove`, on stand-ins for later releases. test_later_build.py has the daemon's own trial."""

import os
import signal
from pathlib import Path

import pytest

from harness import later, releases
from harness.chats import dm
from harness.waiting import wait_for

THROUGH_SDK = dict.fromkeys(("reset", "archive", "hold", "undoReset", "undelete"), "sdk")


@pytest.fixture
def later_host(new_host):
    def make(release, **options):
        host = new_host(
            release, {"session": {"reset": {"mode": "idle", "idleMinutes": 60}}}, **options
        )
        later.install(host)
        host.scratch = host.home.path / "temporary"
        host.scratch.mkdir()
        host.worker.env["TMPDIR"] = str(host.scratch)
        return host

    return make


def passed(proof):
    return {name: it["passed"] for name, it in proof["abilities"].items() if "passed" in it}


def trial_processes(host):
    """Those whose working directory is a scratch folder of this host."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            if str(link.readlink()).startswith(str(host.scratch)):
                found.append(link.parent)
        except OSError:
            continue
    return found


def stray_locks():
    return set(Path(f"/tmp/openclaw-state-locks-{os.geteuid()}").glob("*"))


@pytest.mark.long
def test_a_build_that_does_not_show_its_turns_fails_and_nothing_is_reset(later_host):
    host = later_host(later.BLIND, plugin=True)
    host.start()
    host.rpc.turn(dm(11), "a secret")
    host.wait_until_idle(dm(11))
    assert "sessionwarden prove" in str(host.worker.json("status", code=None)["attention"])

    proof = host.worker.json("prove", code=1)
    assert proof["abilities"]["reset"] == {
        "failed": "with a turn running, the change was made all the same"
    }
    assert not {"archive", "undoReset"} & passed(proof).keys()

    host.worker.shift_clock(hours=2)
    done = host.worker.run("--run-once", "--job", "idle-sweep")
    said = " ".join((done.stdout + done.stderr).split())
    assert "1 due but left undone" in said and "failed its trial of resets on time" in said
    assert "reset" not in [event["type"] for event in host.home.events(dm(11))]
    assert "resets on time" in str(host.worker.json("status", code=None)["attention"])


@pytest.mark.long
def test_the_asynchronous_calls_pass_and_the_trial_leaves_nothing(later_host):
    host = later_host(later.ASYNCHRONOUS)
    locks = stray_locks()
    assert passed(host.worker.json("prove")) == THROUGH_SDK
    assert not list(host.scratch.iterdir()) and not trial_processes(host)
    assert {path.name for path in host.home.state.iterdir()} == {"openclaw.json", "sessionwarden"}
    left = stray_locks() - locks
    assert not [lock for lock in left if "lifecycle" in lock.name or lock.stat().st_size]
    if left:
        pytest.xfail("an empty lock file is left, whose name the worker cannot know")


@pytest.mark.long
def test_a_build_that_has_the_internals_goes_on_using_them(later_host):
    by_internals = dict.fromkeys(("reset", "archive", "hold", "sendersTurns"), "internals")
    assert passed(later_host(later.RENAMED).worker.json("prove")) == THROUGH_SDK | by_internals


@pytest.mark.parametrize("victims", ["the worker", "every process of the worker"])
def test_a_killed_trial_leaves_nothing(later_host, victims):
    host = later_host(later.LATER)
    host.worker.start("prove")
    wait_for(
        lambda: list(host.scratch.glob("*/output.log")) and len(trial_processes(host)) > 1,
        "the scratch gateway",
    )
    own_network = Path("/proc/self/ns/net").readlink()
    assert all((process / "ns/net").readlink() != own_network for process in trial_processes(host))
    host.worker.kill()
    if victims != "the worker":
        for process in trial_processes(host):
            if b"--in-scratch" in (process / "cmdline").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
    wait_for(
        lambda: not list(host.scratch.iterdir()) and not trial_processes(host), "the clean-up", 20
    )


def test_a_script_that_chooses_its_own_state_directory_starts_no_gateway(later_host):
    host = later_host(later.LATER)
    script = host.home.path / "openclaw"
    program = " ".join(releases.command(host.release))
    script.write_text(f'#!/bin/sh\nexec env -i HOME={host.home.path} {program} "$@"\n')
    script.chmod(0o700)
    done = host.worker.run("prove", "--openclaw", str(script), code=1)
    assert "no gateway was started" in " ".join(done.stderr.split())
    assert not (host.home.state / "agents").exists()
