"""What the checks share. Run them with packaging/check.

Without $SESSIONWARDEN_BIN, the binary is built as the Containerfile builds it.
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
PACKAGING = SOURCE / "packaging"
CONTAINERFILE = PACKAGING / "container/Containerfile"
FULL = "SESSIONWARDEN_BIN" not in os.environ
# All three release builds share it, so the dependencies compile once.
TARGET = SOURCE / os.environ.get("CARGO_TARGET_DIR", "target") / "packaging"


def run(*command, code=0, **options):
    """Returns standard output. With `code=None`, the command must fail."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    went_as_expected = done.returncode != 0 if code is None else done.returncode == code
    assert went_as_expected, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def wait_until(ready, what):
    deadline = time.monotonic() + 60
    while not ready():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


@contextlib.contextmanager
def background(command, log, **options):
    with log.open("ab") as stderr, subprocess.Popen(command, stderr=stderr, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def assert_demo_runs(binary, tmp_path):
    empty, home = tmp_path / "empty", tmp_path / "home"
    empty.mkdir()
    home.mkdir()
    output = run(binary, "demo", cwd=empty, env={"HOME": home, "TMPDIR": home})
    assert "agent:main:telegram:direct:42" in output
    assert list(home.glob("sessionwarden-demo-*/agents/main/agent/openclaw-agent.sqlite"))


def assert_carries_the_plugin(binary, tmp_path):
    def files(folder):
        return {file.name: file.read_bytes() for file in folder.glob("[!.]*")}

    run(binary, "plugin", "write", tmp_path / "plugin", cwd=tmp_path, env={"HOME": tmp_path})
    assert files(tmp_path / "plugin") == files(SOURCE / "plugin")


@pytest.fixture(scope="session")
def binary(tmp_path_factory):
    if not FULL:
        return Path(os.environ["SESSIONWARDEN_BIN"])
    stage = tmp_path_factory.mktemp("stage")
    for line in CONTAINERFILE.read_text().split("FROM scratch")[0].splitlines():
        match shlex.split(line, comments=True):
            case ["COPY", *sources, destination]:
                # Fresh file times, or cargo would take an earlier build for this one.
                run("cp", "-r", *sources, stage / destination, cwd=SOURCE)
            case ["RUN", script, output]:
                environment = os.environ | {"CARGO_TARGET_DIR": TARGET}
                run(script, f".{output}", cwd=stage, env=environment)
    return stage / "sessionwarden"


@pytest.fixture(scope="session")
def installed(binary, tmp_path_factory):
    """A root into which dpkg has installed the package."""
    root = tmp_path_factory.mktemp("debian")
    package = run(PACKAGING / "debian/build", binary, tmp_path_factory.mktemp("deb")).strip()
    (root / "var/lib/dpkg").mkdir(parents=True)
    run("dpkg", f"--root={root}", f"--log={root}/log", "--force-depends", "--install", package)
    yield root
    shutil.rmtree(root)


def embedded_files(root):
    """Those that the code under `root` builds in: by path, or through the build script."""
    found = []
    for file in root.glob("src/**/*.rs"):
        code = file.read_text()
        paths = re.findall(r'include_(?:str|bytes)!\("([^"]+)"\)', code)
        found += [(file.parent / path).resolve() for path in paths]
    listed = [SOURCE / "build.rs", *SOURCE.glob("plugin/[!.]*"), *SOURCE.glob("plugin-trial/[!.]*")]
    return found + [root / file.relative_to(SOURCE) for file in listed]
