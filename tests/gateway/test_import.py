"""The worker imports a legacy store, or exports one; then a real gateway judges the result."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import releases
from harness.gateway import GatewayExited
from harness.releases import V7, V9
from harness.site import Site
from harness.waiting import wait_for

GENERATOR = Path(__file__).parent.parent / "bench/make_legacy_state.py"
CONFIG = {"session": {"reset": {"mode": "idle", "idleMinutes": 600}}}
ADA, GROUP = "agent:main:telegram:direct:42", "agent:main:telegram:group:-1001"


@pytest.fixture(scope="module")
def old_state(tmp_path_factory):
    """The state directory of a 2026.7.35 that has held two conversations and stopped."""
    with Site(tmp_path_factory.mktemp(V7), V7, CONFIG, telegram=True) as site:
        site.start()
        site.chat(42, "the safe code is aubergine")
        site.chat(7, "the group meets in Trieste", group=-1001)
        assert "gateway is running" in site.worker.run("import", "--upgrade", code=75).stderr
        site.worker.run("--run-once", "--job", "legacy-import")
        assert site.home.legacy_index().exists()
        site.gateway.stop()
    return site.home.state


def copy_sessions(old_state, site):
    folder = site.home.legacy_index().parent
    shutil.copytree(old_state / "agents/main/sessions", folder, dirs_exist_ok=True)


def search(site, word):
    return {hit["sessionKey"] for hit in site.rpc.call("sessions.search", query=word)["results"]}


def assert_resumes(site):
    """The conversations of `old_state` go on: history, search, route and the model's context."""
    session_id = site.home.entries()[ADA]["sessionId"]
    site.start()
    assert {ADA, GROUP} <= set(site.rpc.sessions())
    assert [role for role, _ in site.rpc.history(ADA)] == ["user", "assistant"]
    assert "aubergine" in site.rpc.history(ADA)[0][1]
    assert wait_for(lambda: search(site, "Trieste"), "the search to find the group") == {GROUP}

    # Nothing has come in yet, so only the imported route can tell where this reply goes.
    site.rpc.turn(GROUP, "announce #t-route", deliver=True)
    assert wait_for(lambda: site.telegram.replies("#t-route"), "the reply")[0].chat == -1001
    site.chat(42, "what was the code #t-again")
    assert "aubergine" in site.model.asked("#t-again")[0].text
    assert site.home.entries()[ADA]["sessionId"] == session_id
    assert site.worker.json("import", "--verify")["outcome"] == "done"


def assert_exits_78(site):
    with pytest.raises(GatewayExited) as refusal:
        site.gateway.start()
    assert refusal.value.code == 78
    site.gateway.kill()


@pytest.mark.parametrize("agent_database", ["absent", "present"])
def test_an_upgrade_from_a_file_backed_gateway(new_site, old_state, agent_database):
    site = new_site(V7, CONFIG, telegram=True)
    skipped = shutil.ignore_patterns("openclaw.json*", "sessionwarden")
    shutil.copytree(old_state, site.home.state, dirs_exist_ok=True, ignore=skipped)
    print("DB", site.home.store().exists())
    if agent_database == "present":
        key = "made-up-key"
        subprocess.run(
            releases.command(V7, "models", "auth", "paste-api-key", "--provider", "mock"),
            env=site.gateway.env, input=key, text=True, check=True,
        )
        assert site.home.query("PRAGMA user_version") == [(1,)]
    else:
        shutil.rmtree(site.home.store().parent, ignore_errors=True)

    assert "import --upgrade" in site.worker.run("import", code=2).stderr
    assert site.home.legacy_index().exists()
    [store] = site.worker.json("import", "--upgrade")["stores"]
    assert (store["sessions"], store["repairs"]) == (2, [])
    site.switch_release(V9)
    assert_resumes(site)


def test_a_leftover_index_without_an_agent_database(new_site, old_state):
    site = new_site(V9, CONFIG, telegram=True)
    site.start()
    site.gateway.stop()
    print("DB", site.home.store().exists())
    shutil.rmtree(site.home.store().parent, ignore_errors=True)
    copy_sessions(old_state, site)
    assert_exits_78(site)
    print(site.worker.run("import"))
    assert_resumes(site)
