"""The platforms on which the tests do not run: macOS, and Linux on ARM."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from conftest import FULL, SOURCE, TARGET, run

WORKFLOW = SOURCE / ".github/workflows/release.yml"
MAC, ARM = "aarch64-apple-darwin", "aarch64-unknown-linux-gnu"

needs_builds = pytest.mark.skipif(not FULL, reason="compiles; run packaging/check --full")


def cross_build(*args, **variables):
    """Zig compiles the C code. It is a package of this Python."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | variables | {"PATH": path, "CARGO_TARGET_DIR": TARGET / "cross"}
    run("cargo-zigbuild", *args, "--locked", cwd=SOURCE, env=environment)


def test_the_release_workflow_is_valid_and_builds_for_four_platforms():
    run("actionlint", WORKFLOW, cwd=SOURCE)
    rows = yaml.safe_load(WORKFLOW.read_text())["jobs"]["build"]["strategy"]["matrix"]["include"]
    platforms = ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64"]
    assert sorted(row["platform"] for row in rows) == platforms


@needs_builds
def test_the_crate_and_its_tests_type_check_for_macos():
    cross_build("check", "--all-targets", "--target", MAC, RUSTFLAGS="-D warnings")


@needs_builds
def test_the_demo_runs_on_arm(tmp_path):
    cross_build("zigbuild", "--target", ARM)
    binary = TARGET / "cross" / ARM / "debug/sessionwarden"
    qemu = [shutil.which("qemu-aarch64-static"), "-L", "/usr/aarch64-linux-gnu"]
    output = run(*qemu, binary, "demo", env={"HOME": tmp_path, "TMPDIR": tmp_path})
    assert "agent:main:telegram:direct:42" in output
