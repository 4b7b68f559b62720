"""`health` on what a real gateway writes."""

import json
import re
import shlex

import pytest

from harness.chats import dm
from harness.home import merged
from harness.releases import V8, V9
from harness.waiting import wait_for

pytestmark = [pytest.mark.thorough, pytest.mark.parametrize("running", [V9, V8], indirect=True)]


def findings(site, key, *flags):
    found = site.worker.json("health", *flags, code=None)["findings"]
    return {finding["check"]: finding for finding in found if finding["key"] == key}


def test_a_hung_turn_is_stuck_and_the_fix_ends_it(site):
    site.telegram.say(181, "HOLD #t-hung")
    wait_for(lambda: site.model.asked("#t-hung"), "the turn")
    assert findings(site, dm(181)) == {}
    site.worker.shift_clock(hours=2)
    fix = findings(site, dm(181))["stuck"]["fix"]
    _, _, _, method, _, params = shlex.split(re.findall("`(.*?)`", fix)[0])
    site.rpc.call(method, **json.loads(params))
    wait_for(lambda: findings(site, dm(181)) == {}, "the mark to go")


def test_cron_turns_in_a_session_that_nobody_uses_are_burning(site):
    key = dm(182)
    site.chat(182, "hello")
    site.wait_until_idle(key)
    job = site.rpc.call(
        "cron.add",
        name="burning",
        schedule={"kind": "cron", "expr": "0 0 1 1 *"},
        sessionTarget=f"session:{key}",
        payload={"kind": "agentTurn", "message": "report #t-burning"},
        wakeMode="now",
        delivery={"mode": "none"},
    )
    for replies in (2, 3, 4):
        site.rpc.call("cron.run", id=job["id"], mode="force")
        wait_for(lambda n=replies: len(site.home.messages(key)) >= 2 * n, "the job's turn")
        site.wait_until_idle(key)
    site.rpc.call("cron.remove", id=job["id"])
    assert findings(site, key) == {}
    site.worker.shift_clock(days=4)
    problem = findings(site, key)["burning"]["problem"]
    assert "3 heartbeat or cron turns have since spent 39 tokens" in problem


def test_a_prompt_near_the_window_is_oversized(site):
    roomy, full = "agent:main:explicit:roomy", "agent:main:explicit:full"
    site.rpc.turn(roomy, "TOKENS:100000")
    site.rpc.turn(full, "TOKENS:110000")
    site.wait_until_idle(roomy, full)
    assert findings(site, roomy) == {}
    assert "(110000 of 128000 tokens)" in findings(site, full)["oversized"]["problem"]


def test_a_dm_is_orphaned_by_another_scope_or_a_link(site):
    site.chat(183, "hello")
    site.wait_until_idle(dm(183))
    copy = site.home.state / "changed.json"
    for session, target in [
        ({"identityLinks": {"bob": ["telegram:9183"]}}, None),
        ({"identityLinks": {"ann": ["telegram:183"]}}, "agent:main:telegram:direct:ann"),
        ({"dmScope": "per-peer"}, "agent:main:direct:183"),
    ]:
        copy.write_text(json.dumps(merged(site.home.config, {"session": session})))
        found = findings(site, dm(183), "--config", str(copy))
        assert f"go to {target}," in found["orphaned"]["problem"] if target else found == {}
    copy.unlink()
