"""The manual's commands run, its samples load, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness.home import Home
from harness.worker import Worker

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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
    worker.env["PATH"] = f"{os.path.dirname(worker.binary)}:{worker.env['PATH']}"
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
        elif language in ("sh", "console"):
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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_id)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = (page.parent / path) if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"
