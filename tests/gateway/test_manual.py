"""The manual's commands run, its samples load and are true, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness.home import Home
from harness.worker import Worker
from manual_scenes import CHECKED_IN_RUST, DIAGRAM, SCENES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# A block that needs one of these cannot run here; its sessionwarden commands are still parsed.
OUTSIDE = re.compile(
    r"\b(cargo|sudo|systemctl|journalctl|loginctl|launchctl|docker|podman|kubectl|openclaw |curl)"
    r"|\b(packaging|tests)/|^sessionwarden( --(?!run-once)[\w-]+ \S+)* *(#.*)?$",
    re.MULTILINE,
)


def page_id(page):
    return page.name


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_the_samples_work(page, tmp_path):
    home = Home(tmp_path)
    home.configure({"session": {"dmScope": "per-channel-peer"}})
    worker = Worker(home)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sessionwarden").symlink_to(worker.binary)
    worker.env["PATH"] = f"{tmp_path / 'bin'}:{worker.env['PATH']}"
    worker.env["TMPDIR"] = str(tmp_path)
    worker.run("send", "--channel", "telegram", "--peer", "42", "an earlier message")
    worker.run("--run-once")

    def run(*command):
        done = subprocess.run(
            command, env=worker.env, cwd=tmp_path, capture_output=True, timeout=60, check=False
        )
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr.decode()}"

    for language, text in BLOCK.findall(page.read_text()):
        if language == "sh" and not OUTSIDE.search(text):
            run("bash", "-euo", "pipefail", "-c", text)
        elif language in ("sh", "console", "text"):
            for line in re.findall(r"^(?:\$ )?sessionwarden ([^|>#\n]*)", text, re.MULTILINE):
                worker.run(*shlex.split(line), "--help")
        elif language == "python":
            run(sys.executable, "-c", text)
        elif language == "jsonl":
            (worker.folder / "spool/new/sample.jsonl").write_text(text)
        elif language == "json5" and (named := re.match(r"// (\S+\.json5?)\n", text)):
            (home.state / named[1]).parent.mkdir(exist_ok=True)
            (home.state / named[1]).write_text(text)
            worker.run("status")
    worker.run("--run-once")
    assert worker.spooled() == worker.spooled("failed") == []


def printed_samples():
    """Page and text of each block that has more than commands."""
    return [
        (page.name, text)
        for page in PAGES
        for language, text in BLOCK.findall(page.read_text())
        if language in ("console", "text", "")
        and not all(line.startswith(("$ ", "sessionwarden ")) for line in text.splitlines())
        and not text.startswith(DIAGRAM)
    ]


CHECKED = [sample for sample in printed_samples() if not sample[1].startswith(CHECKED_IN_RUST)]


@pytest.mark.parametrize(("page", "sample"), CHECKED, ids=[page for page, _ in CHECKED])
def test_the_printed_output_is_true(page, sample, tmp_path):
    scenes = [scene for start, scene in SCENES.items() if sample.startswith(start)]
    assert scenes, f"manual_scenes.py has no scene for this sample in {page}:\n{sample}"
    worker = Worker(Home(tmp_path))
    try:
        output = scenes[0](worker)
        if output is None:
            commands = re.findall(r"^\$ sessionwarden (.*)", sample, re.MULTILINE)
            assert sample == "".join(
                f"$ sessionwarden {line}\n"
                + worker.run(*shlex.split(line, comments=True), code=None).stdout
                for line in commands
            )
        else:
            # An excerpt may be wrapped to fit the page.
            assert " ".join(sample.split()) in " ".join(output.split())
    finally:
        worker.kill()


@pytest.mark.parametrize("start", [*SCENES, *CHECKED_IN_RUST])
def test_each_scene_and_exemption_is_for_one_sample(start):
    assert len({text for _, text in printed_samples() if text.startswith(start)}) == 1


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_id)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = (page.parent / path) if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"
