"""A day of budgets beside a real gateway: the daemon counts, and the plugin refuses."""

import math
import time

import pytest

from harness.chats import dm, message
from harness.pauses import SAY
from harness.phone import Phone
from harness.releases import V9
from harness.waiting import wait_for
from live.test_pauses import sent_to
from live.test_replies import causes

OWNER, SPENDER, OTHER, LOOPER = 1, 2, 3, 4
DAY = 86_400
PAUSED_WITHIN = 60
OVER_THE_LIMIT = "TOKENS:60000"
LIMIT = {"tokens": 50_000, "per": "day", "action": "pause"}
SETTINGS = {
    "chat": {"commands": True},
    "budgets": [
        {"name": "people", "kind": "direct", "say": SAY} | LIMIT,
        {"name": "jobs", "kind": "cron", "together": True} | LIMIT,
    ],
}


def put_midnight_in(host, seconds):
    """Gives the worker such a zone from its next start, and returns the time."""
    midnight = math.ceil(time.time() + seconds)
    minutes, second = divmod(midnight % DAY, 60)
    host.worker.env["TZ"] = f"TEST{minutes // 60}:{minutes % 60:02}:{second:02}"
    return midnight


def is_answered(host, sender, text="hello"):
    """Also that only an answered message reaches the model."""
    tag = f"#t-{time.monotonic_ns()}"
    host.telegram.say(sender, f"{text} {tag}")
    wait_for(lambda: tag in str(host.home.messages(dm(sender))), "the message to be stored")
    host.wait_until_idle(dm(sender))
    if not host.model.asked(tag):
        return False
    return bool(wait_for(lambda: host.telegram.replies(tag, sender), "the answer"))


def overspend(host, sender):
    assert is_answered(host, sender, OVER_THE_LIMIT)
    spent_at = time.monotonic()
    wait_for(lambda: not is_answered(host, sender), "the pause", PAUSED_WITHIN)
    print(f"refused {time.monotonic() - spent_at:.0f} s after it passed its budget")


def run_job(host, text):
    """Runs a new cron job to its end, and gives the gateway's verdict."""
    job = host.rpc.call(
        "cron.add",
        name=text,
        schedule={"kind": "cron", "expr": "0 0 1 1 *"},
        sessionTarget="isolated",
        payload={"kind": "agentTurn", "message": text},
        wakeMode="now",
        delivery={"mode": "announce", "channel": "telegram", "to": str(OTHER)},
    )
    host.rpc.call("cron.run", id=job["id"], mode="force")
    [run] = wait_for(lambda: host.rpc.call("cron.runs", id=job["id"])["entries"], "the job's run")
    return run["status"]


def allow_pauses(host):
    host.chat(OTHER, "hello")
    host.wait_until_idle(dm(OTHER))
    setting = "allowConversationAccess"
    assert setting in host.worker.run("audit", code=None).stdout
    assert setting not in host.gateway.log
    host.worker.run("setup", "--yes", "--skip", "chat,plugin,proof,worker,reset,alerts", code=None)
    wait_for(lambda: "hot reload applied" in host.gateway.log, "the reload", 30)
    assert host.rpc.call("sessionwarden.describePauses")["isActive"]
    assert setting not in host.worker.run("audit", code=None).stdout


def pause_a_person(host):
    overspend(host, SPENDER)
    assert not is_answered(host, SPENDER) and is_answered(host, OTHER)
    assert [text for text in sent_to(host, SPENDER) if "mock reply" not in text] == [SAY]
    wait_for(lambda: host.telegram.replies(dm(SPENDER), OWNER), "the owner's alert")
    assert Phone(host, SPENDER, marked=True).command("/resume") != SAY
    host.worker.run("reset", dm(SPENDER))
    assert not is_answered(host, SPENDER)


def stop_a_loop_and_the_jobs(host):
    assert is_answered(host, OWNER, OVER_THE_LIMIT)
    assert run_job(host, f"#t-first-job {OVER_THE_LIMIT}") == "ok"
    host.telegram.say(LOOPER, "#t-loop LOOP:1000 TOKENS:20000 SLOW:0.5")
    wait_for(lambda: len(host.model.asked("#t-loop")) >= 3, "the loop to pass its budget")
    wait_for(
        lambda: host.home.entries()[dm(LOOPER)]["status"] != "running", "its end", PAUSED_WITHIN
    )
    calls = len(host.model.asked("#t-loop"))
    print(f"the loop was stopped after {calls} calls")

    # The look that found the loop has also seen what was spent before it.
    told = sent_to(host, OTHER)
    assert run_job(host, "#t-second-job") == "ok" and not host.model.asked("#t-second-job")
    [owners] = host.worker.json("explain", dm(OWNER))["sessions"][0]["budgets"]
    assert owners["paused"] and is_answered(host, OWNER)
    assert (len(host.model.asked("#t-loop")), sent_to(host, OTHER)) == (calls, told)


def spool_and_lift(host):
    host.worker.spool(message(LOOPER, "#t-spooled"))
    [failed] = wait_for(lambda: host.worker.json("spool", "list")["failed"], "it to be set aside")
    assert "budget" in failed["reason"] and not host.model.asked("#t-spooled")
    host.telegram.say(OWNER, f"/warden lift {dm(LOOPER)}", marked=True)
    wait_for(lambda: host.telegram.replies("Done: ", OWNER), "the lift")
    host.worker.run("spool", "retry", failed["shortName"])
    wait_for(lambda: "answered" in causes(host, dm(LOOPER)), "the retry's answer")
    assert any("#t-spooled" in request.text for request in host.model.requests)


def restart_both(host):
    told = sent_to(host, SPENDER)
    host.worker.kill()
    host.gateway.stop()
    host.start()
    assert not is_answered(host, SPENDER)
    host.worker.start()
    assert is_answered(host, OTHER) and is_answered(host, LOOPER)
    assert not is_answered(host, SPENDER) and sent_to(host, SPENDER) == told
    findings = host.worker.json("health", code=None)["findings"]
    assert "failing" not in [finding["check"] for finding in findings]
    assert host.worker.stop() == 0


def begin_the_next_day(host):
    # The file would keep the day of the earlier zone.
    (host.worker.folder / "pauses.json").unlink()
    midnight = put_midnight_in(host, 12)
    host.worker.run("--run-once", code=None)
    assert not is_answered(host, SPENDER)
    time.sleep(max(0, midnight - time.time()))
    assert is_answered(host, SPENDER)
    host.worker.run("--run-once", code=None)
    assert is_answered(host, SPENDER)


@pytest.mark.long
def test_a_session_past_its_budget_is_paused_until_the_next_day(new_host):
    config = {"commands": {"ownerAllowFrom": [f"telegram:{OWNER}"]}}
    host = new_host(V9, config, telegram=True, plugin=True)
    host.put_openclaw_on_path()
    put_midnight_in(host, DAY / 2)
    host.worker.configure(SETTINGS)
    (host.worker.folder / "binary-path").write_text(host.worker.binary)
    host.start()
    allow_pauses(host)
    host.worker.start()
    pause_a_person(host)
    stop_a_loop_and_the_jobs(host)
    spool_and_lift(host)
    restart_both(host)
    begin_the_next_day(host)
