"""The three ways to install: the Debian package, the crate, and a git URL."""

import os
import re

import pytest

from conftest import (
    FULL,
    SOURCE,
    TARGET,
    assert_carries_the_plugin,
    assert_demo_runs,
    embedded_files,
    run,
)

needs_builds = pytest.mark.skipif(not FULL, reason="compiles; run packaging/check --full")


def test_the_debian_package_runs_the_demo(installed, tmp_path):
    assert run("dpkg", f"--root={installed}", "--verify", "sessionwarden") == ""
    assert_demo_runs(installed / "usr/bin/sessionwarden", tmp_path)
    assert_carries_the_plugin(installed / "usr/bin/sessionwarden", tmp_path)


def test_the_debian_package_has_manual_pages_and_completions(installed):
    share = installed / "usr/share"
    assert "--run-once" in run("man", "-M", share / "man", "sessionwarden")
    assert "--fix-dm-scope" in run("man", "-M", share / "man", "sessionwarden-cleanup")
    complete = """. "$1"; COMP_WORDS=(sessionwarden expl); COMP_CWORD=1
        _sessionwarden sessionwarden expl sessionwarden; echo "${COMPREPLY[@]}" """
    script = share / "bash-completion/completions/sessionwarden"
    assert run("bash", "-c", complete, "-", script) == "explain\n"
    assert (share / "zsh/vendor-completions/_sessionwarden").read_text().startswith("#compdef")
    assert "complete -c" in (share / "fish/vendor_completions.d/sessionwarden.fish").read_text()


@pytest.fixture(scope="module")
def crate(tmp_path_factory):
    """The crate, unpacked away from the checkout."""
    folder = tmp_path_factory.mktemp("crate")
    flags = ["--no-verify", "--allow-dirty", "--locked", "--target-dir", folder]
    run("cargo", "package", *flags, cwd=SOURCE)
    run("tar", "--extract", "--touch", "--file", *folder.glob("package/*.crate"), cwd=folder)
    return next(folder.glob("sessionwarden-*"))


def test_the_crate_holds_every_file_that_the_code_embeds(crate):
    embedded = embedded_files(crate)
    assert embedded
    assert [file for file in embedded if not file.exists()] == []
    assert (crate / "Cargo.lock").exists()


def cargo_install(root, *source):
    # The flags of packaging/build-static, whose dependencies are built already.
    [rustflags] = re.findall("RUSTFLAGS='(.*)'", (SOURCE / "packaging/build-static").read_text())
    environment = os.environ | {"RUSTFLAGS": rustflags}
    target = run("rustc", "--print", "host-tuple").strip()
    flags = ["--locked", "--root", root, "--target", target, "--target-dir", TARGET]
    run("cargo", "install", *flags, *source, cwd=root, env=environment)
    return root / "bin/sessionwarden"


@needs_builds
def test_an_install_from_the_crate_runs_the_demo(crate, tmp_path):
    binary = cargo_install(tmp_path, "--path", crate)
    assert_demo_runs(binary, tmp_path)
    assert_carries_the_plugin(binary, tmp_path)


@needs_builds
def test_an_install_from_a_git_url_runs_the_demo(tmp_path):
    run("git", "clone", "--bare", SOURCE, tmp_path / "source.git")
    binary = cargo_install(tmp_path, "--git", (tmp_path / "source.git").as_uri())
    assert_demo_runs(binary, tmp_path)
    assert_carries_the_plugin(binary, tmp_path)
