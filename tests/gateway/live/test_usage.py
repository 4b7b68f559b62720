"""`usage` agrees with the gateway's own `sessions.usage`, but for the cases in docs/usage.md."""

import pytest

from harness.chats import dm
from harness.home import PRICED
from harness.releases import V9
from harness.waiting import wait_for

FIGURES = {
    "tokens": "totalTokens",
    "inputTokens": "input",
    "outputTokens": "output",
    "cacheReadTokens": "cacheRead",
    "cost": "totalCost",
}
CHAT, GONE = dm(26), "agent:main:explicit:gone"


def gateways_totals(host, limit):
    """The gateway keeps a report for a while, so each has to ask for another `limit`."""

    def fresh():
        report = host.rpc.call("sessions.usage", agentScope="all", range="7d", limit=limit)
        return report["cacheStatus"]["status"] == "fresh" and report["totals"]

    totals = wait_for(fresh, "the gateway's report")
    return {ours: pytest.approx(totals[theirs]) for ours, theirs in FIGURES.items()}


def our_totals(host):
    total = host.worker.json("usage")["total"]
    return {name: total[name] for name in FIGURES}


def wait_until_counted(host):
    def is_counted():
        return host.worker.json("usage")["total"]["calls"] == len(host.model.requests)

    wait_for(is_counted, "every call to be in a transcript", 20)


def run_job(host, tag, **job):
    schedule = {"kind": "cron", "expr": "0 0 1 1 *"}
    added = host.rpc.call("cron.add", schedule=schedule, wakeMode="now", **job)
    for runs in (1, 2):
        host.rpc.call("cron.run", id=added["id"], mode="force")
        wait_for(
            lambda n=runs: len(host.rpc.call("cron.runs", id=added["id"])["entries"]) == n, tag
        )
    wait_until_counted(host)


@pytest.mark.long
def test_totals_equal_the_gateways(new_host):
    defaults = {"model": {"primary": PRICED}, "heartbeat": {"every": "24h", "target": "none"}}
    host = new_host(V9, {"agents": {"defaults": defaults}}, telegram=True)
    host.start()
    host.chat(26, "TOKENS:20000 CACHED:15000")
    host.wait_until_idle(CHAT)
    host.rpc.call("sessions.reset", key=CHAT)
    # A prompt of this length is stored compressed.
    host.chat(26, "TOKENS:1000 LOOP:2 #t-loop " + "and so on " * 300)
    assert [request.steps for request in host.model.asked("#t-loop")] == [0, 1, 2]
    host.rpc.turn(GONE, "TOKENS:3000")
    host.wait_until_idle(CHAT, GONE)
    host.rpc.call("sessions.delete", key=GONE)
    payload = {"kind": "agentTurn", "message": "TOKENS:500"}
    job = {"sessionTarget": "isolated", "payload": payload, "delivery": {"mode": "none"}}
    run_job(host, "the job's run", name="Morning digest", **job)
    asked = len(host.model.requests)
    host.rpc.call("wake", mode="now", text="look around")
    wait_for(lambda: len(host.model.requests) > asked, "a heartbeat", 30)
    wait_until_counted(host)

    assert host.home.query("SELECT 1 FROM transcript_events WHERE event_zstd NOT NULL")
    assert our_totals(host) == gateways_totals(host, limit=50)
    report = host.worker.json("usage")
    print(host.worker.run("usage").stdout)
    rows = {row.get("jobName", row["key"]): row for row in report["usage"]}
    assert (rows[CHAT]["cost"], rows[CHAT]["cacheReadTokens"]) == (0.0956, 15000)
    assert (rows[GONE]["tokens"], rows["Morning digest"]["cron"]["tokens"]) == (3003, 1006)
    parts = [report["total"][part]["tokens"] for part in ("people", "heartbeat", "cron", "other")]
    assert parts == [26015, 13, 1006, 0]
    (listed,) = host.worker.json("sessions", "--key", CHAT)["sessions"]
    assert listed["cost"] == 0.03045

    # A fork copies the answers before its message, and a rewind takes back those behind it.
    before = our_totals(host)
    *_, last = (e for e in host.home.events(CHAT) if e.get("message", {}).get("role") == "user")
    host.rpc.call("sessions.fork", sessionKey=CHAT, entryId=last["id"])
    assert gateways_totals(host, limit=51)["tokens"] == before["tokens"] + 20003
    host.rpc.call("sessions.rewind", sessionKey=CHAT, entryId=last["id"])
    assert gateways_totals(host, limit=52)["tokens"] == before["tokens"] + 2 * 20003
    assert host.worker.json("usage")["usage"] == report["usage"]
