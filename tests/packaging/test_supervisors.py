"""The systemd units and the launchd agent. Neither manager runs here."""

import os
import plistlib
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from conftest import PACKAGING, background, run, wait_until

SERVICES = ["sessionwarden.service", "sessionwarden-once.service"]


def test_systemd_accepts_the_units(installed, tmp_path):
    def verify(folder, code):
        # The command has to exist, so in a mount namespace the package's is put on the search path.
        script = """mount --bind "$1/usr/bin" /usr/local/bin &&
            exec systemd-analyze verify --user --recursive-errors=no "$2"/*"""
        environment = {"XDG_RUNTIME_DIR": tmp_path, "MANPATH": installed / "usr/share/man"}
        command = ["unshare", "--mount", "sh", "-c", script, "-", installed, folder]
        run(*command, code=code, env=os.environ | environment | {"HOME": tmp_path})

    units = shutil.copytree(installed / "usr/lib/systemd/user", tmp_path / "units")
    assert len(list(units.iterdir())) == 3
    verify(units, 0)
    service = units / SERVICES[0]
    service.write_text(service.read_text().replace("WatchdogSec", "WatchdogSecs"))
    verify(units, None)


def system_calls(group):
    names = run("systemd-analyze", "syscall-filter", group).splitlines()[1:]
    names = [name.strip() for name in names if name.strip() and "#" not in name]
    return {call for name in names for call in (system_calls(name) if "@" in name else [name])}


@pytest.mark.parametrize("service", SERVICES)
def test_the_sandbox_allows_what_the_worker_does(service, binary, tmp_path):
    lines = (PACKAGING / "systemd" / service).read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if re.match(r"\w+=", line))
    environment, trace = {"HOME": tmp_path, "PATH": os.environ["PATH"]}, tmp_path / "trace"
    run(binary, "send", "--channel", "telegram", "--peer", "1", "hi", env=environment)
    arguments = [*unit["ExecStart"].split()[1:], "--metrics-file", tmp_path / "m.prom"]
    command = ["strace", "--follow-forks", "--output", trace, binary, *arguments]
    with background(
        command, tmp_path / "log", env=environment, stdout=subprocess.DEVNULL
    ) as strace:
        if unit["Type"] == "notify":
            spool = tmp_path / ".openclaw/sessionwarden/spool/new"
            wait_until(lambda: not any(spool.iterdir()), "the delivery")
            worker = Path(f"/proc/{strace.pid}/task/{strace.pid}/children").read_text()
            os.kill(int(worker), signal.SIGTERM)
        assert strace.wait(60) == 0

    text = trace.read_text()
    used = set(re.findall(r"^\d+ +(\w+)\(", text, re.MULTILINE))
    assert "fsync" in used
    assert used - system_calls(unit["SystemCallFilter"]) == set()
    assert set(re.findall(r"\((AF_\w+)", text)) <= set(unit["RestrictAddressFamilies"].split())
    assert "PROT_WRITE|PROT_EXEC" not in text


def test_the_launchd_agent_parses_and_its_command_starts_the_daemon(binary, tmp_path):
    agent = plistlib.loads((PACKAGING / "launchd/sessionwarden.plist").read_bytes())
    assert agent["Label"] == "sessionwarden"
    for folder in (".cargo/bin", "Library/Logs"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / ".cargo/bin/sessionwarden").symlink_to(binary)
    log = tmp_path / "Library/Logs/sessionwarden.log"
    with background(agent["ProgramArguments"], tmp_path / "err", env={"HOME": tmp_path}) as daemon:
        wait_until(lambda: log.exists() and "started" in log.read_text(), "the daemon")
        daemon.terminate()
        assert daemon.wait(60) == 0
