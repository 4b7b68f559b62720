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


def findings(host, key, *flags):
    found = host.worker.json("health", *flags, code=None)["findings"]
    return {finding["check"]: finding for finding in found if finding["key"] == key}


def test_a_hung_turn_is_stuck_and_the_fix_ends_it(host):
    host.telegram.say(181, "HOLD #t-hung")
    wait_for(lambda: host.model.asked("#t-hung"), "the turn")
    assert findings(host, dm(181)) == {}
    host.worker.shift_clock(hours=2)
    fix = findings(host, dm(181))["stuck"]["fix"]
    _, _, _, method, _, params = shlex.split(re.findall("`(.*?)`", fix)[0])
    host.rpc.call(method, **json.loads(params))
    wait_for(lambda: findings(host, dm(181)) == {}, "the mark to go")


def test_cron_turns_in_a_session_that_nobody_uses_are_burning(host):
    key = dm(182)
    host.chat(182, "hello")
    host.wait_until_idle(key)
    job = host.rpc.call(
        "cron.add",
        name="burning",
        schedule={"kind": "cron", "expr": "0 0 1 1 *"},
        sessionTarget=f"session:{key}",
        payload={"kind": "agentTurn", "message": "report #t-burning"},
        wakeMode="now",
        delivery={"mode": "none"},
    )
    for replies in (2, 3, 4):
        host.rpc.call("cron.run", id=job["id"], mode="force")
        wait_for(lambda n=replies: len(host.home.messages(key)) >= 2 * n, "the job's turn")
        host.wait_until_idle(key)
    host.rpc.call("cron.remove", id=job["id"])
    assert findings(host, key) == {}
    host.worker.shift_clock(days=4)
    problem = findings(host, key)["burning"]["problem"]
    assert "3 heartbeat or cron turns have since spent 39 tokens" in problem


def test_a_prompt_near_the_window_is_oversized(host):
    roomy, full = "agent:main:explicit:roomy", "agent:main:explicit:full"
    host.rpc.turn(roomy, "TOKENS:100000")
    host.rpc.turn(full, "TOKENS:110000")
    host.wait_until_idle(roomy, full)
    assert findings(host, roomy) == {}
    assert "(110000 of 128000 tokens)" in findings(host, full)["oversized"]["problem"]


def test_a_dm_is_orphaned_by_another_scope_or_a_link(host):
    host.chat(183, "hello")
    host.wait_until_idle(dm(183))
    # A session that is in use is no orphan.
    host.worker.shift_clock(days=8)
    copy = host.home.state / "changed.json"
    for session, target in [
        ({"identityLinks": {"bob": ["telegram:9183"]}}, None),
        ({"identityLinks": {"ann": ["telegram:183"]}}, "agent:main:telegram:direct:ann"),
        ({"dmScope": "per-peer"}, "agent:main:direct:183"),
    ]:
        copy.write_text(json.dumps(merged(host.home.config, {"session": session})))
        found = findings(host, dm(183), "--config", str(copy))
        assert f"go to {target}," in found["orphaned"]["problem"] if target else found == {}
    copy.unlink()
