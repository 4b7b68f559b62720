"""The add-on: its tarball, installed by the gateway's own installer, and `openclaw warden`."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import releases
from harness.host import Host
from harness.releases import V8

SOURCE = Path(__file__).parents[3]


def tarball(folder: Path, *flags: str, source: Path = SOURCE) -> Path:
    """Packs the binary under test into `folder`, without its symbols."""
    folder.mkdir(parents=True, exist_ok=True)
    stripped = folder / "sessionwarden"
    subprocess.run(["strip", "-o", stripped, os.environ["SESSIONWARDEN_BIN"]], check=True)
    command = [releases.node(), source / "packaging/npm/build", stripped, folder]
    printed = subprocess.check_output([*map(str, command), "--fast", *flags], text=True)
    stripped.unlink()
    return Path(printed.strip())


def earlier_tarball(folder: Path) -> Path:
    """As `tarball`, but the plugin has other code, so that the worker finds it outdated."""
    source = folder / "source"
    for part in ("plugin", "packaging/npm"):
        shutil.copytree(SOURCE / part, source / part)
    shutil.copy(SOURCE / "README.md", source)
    with (source / "plugin/index.js").open("a") as code:
        code.write("// An earlier build.\n")
    return tarball(folder, source=source)


def run_installer(host: Host, package: Path | str) -> None:
    host.gateway.cli("plugins", "install", str(package), "--force", "--accept-capabilities")


def install(host: Host, package: Path | str) -> None:
    """A running 2026.8 loads a new plugin only at a restart, which this then makes."""
    run_installer(host, package)
    if host.gateway.running and host.release == V8:
        host.gateway.stop()
        host.start()


def binary(host: Host) -> Path:
    """Where the tarball's install has it."""
    return host.home.state / "extensions/sessionwarden/bin/sessionwarden"


def warden(host: Host, *args: str, code: int | None = 0) -> subprocess.CompletedProcess[str]:
    """Runs `openclaw warden ARGS`, and checks its exit code unless `code` is None."""
    done = host.gateway.cli("warden", *args, check=False)
    assert code in (None, done.returncode), (
        f"openclaw warden {args} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    )
    return done
