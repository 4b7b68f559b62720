"""A turn that loops on a real gateway: the daemon tells the owner, and the alert's commands stop it."""

import html
import re
import shlex
import time

import pytest

from harness.chats import dm
from harness.home import PRICED
from harness.releases import V9
from harness.waiting import wait_for

OWNER = 42
LOOP = "REPEAT:5000 TOKENS:10000"


def wait_for_alert(host, key):
    def about_key():
        sent = host.telegram.replies("sessionwarden</b>", chat=OWNER)
        return [part for it in sent for part in it.text.split("\n\n") if key in part]

    return html.unescape(wait_for(about_key, f"the alert about {key}", 150)[0])


def run_command(host, alert, number):
    command = re.findall("<code>openclaw (.*?)</code>", alert)[number]
    host.gateway.cli(*shlex.split(command))


def burning(host):
    found = host.worker.json("health", code=None)["findings"]
    return [finding["key"] for finding in found if finding["check"] == "burning"]


def assert_model_is_left_alone(host):
    calls = len(host.model.requests)
    time.sleep(3)
    assert len(host.model.requests) == calls


@pytest.mark.long
def test_a_loop_is_told_and_its_commands_stop_it(new_host):
    config = {
        "commands": {"ownerAllowFrom": [f"telegram:{OWNER}"]},
        "agents": {"defaults": {"model": {"primary": PRICED}}},
    }
    host = new_host(V9, config, telegram=True, plugin=True)
    host.start()
    host.worker.start()
    job = host.rpc.call(
        "cron.add",
        name="looping",
        schedule={"kind": "cron", "expr": "0 0 1 1 *"},
        sessionTarget="isolated",
        payload={"kind": "agentTurn", "message": f"{LOOP} SLOW:0.2"},
        wakeMode="now",
        delivery={"mode": "none"},
    )
    began = time.time()
    host.rpc.call("cron.run", id=job["id"], mode="force")
    host.telegram.say(7, f"{LOOP} SLOW:0.2 my secret")

    of_chat, of_job = wait_for_alert(host, dm(7)), wait_for_alert(host, job["id"])
    print(f"told {time.time() - began:.0f} s after the turns began:\n{of_chat}\n{of_job}")
    calls, cost = re.search(r"its (\d+) model calls spent .* \(\$([\d.]+)\)", of_chat).groups()
    assert float(cost) == pytest.approx(int(calls) * 0.10015, abs=0.01)
    assert "secret" not in of_chat
    assert len(burning(host)) == 2

    run_command(host, of_chat, 0)
    run_command(host, of_job, 0)
    host.wait_until_idle(dm(7))
    assert_model_is_left_alone(host)
    assert burning(host) == []

    run_command(host, of_chat, 1)
    time.sleep(3)
    host.rpc.call("chat.send", sessionKey="again", message=LOOP, idempotencyKey="again")
    earlier = len(host.model.requests)
    wait_for(lambda: len(host.model.requests) > earlier, "the next loop")
    host.wait_until_idle("agent:main:again")
    assert len(host.model.requests) - earlier < 50
