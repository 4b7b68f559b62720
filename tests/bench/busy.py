"""How soon new work starts beside a busy gateway. docs/reference/performance.md has the method."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from beside_gateway import DUE, write_sessions, zone_with_boundary
from measure import Score

from harness.host import Host
from harness.relay import Call, Relay
from harness.rpc import RpcError
from harness.waiting import wait_for

SLOW_AGENTS = [f"slow{number}" for number in range(6)]
BACKLOG = 400
HOOK = "agent:main:hook:"
TRIES = 3
# Seconds for the six turns to begin and for the tries, before the daily boundary.
HEAD_START = 25
RESET = "sessionwarden.resetIfIdle"


@dataclass
class Arrival:
    at: float
    method: str
    key: str


class Calls:
    """The worker's calls, as they reach the gateway."""

    def __init__(self) -> None:
        self.arrivals: list[Arrival] = []

    def note(self, call: Call) -> None:
        key = call["params"].get("key") or call["params"].get("sessionKey", "")
        self.arrivals.append(Arrival(time.time(), call["method"], key))

    def count(self, method: str) -> int:
        return sum(arrival.method == method for arrival in self.arrivals)

    def first(self, method: str, key: str) -> float:
        def times() -> list[float]:
            return [a.at for a in self.arrivals if (a.method, a.key) == (method, key)]

        return wait_for(times, f"{method} for {key}")[0]


def spool(host: Host, agent: str, name: str, text: str) -> str:
    key = f"agent:{agent}:explicit:{name}"
    host.worker.spool({"agentId": agent, "sessionKey": key, "text": text})
    return key


def warm_up(host: Host, agent: str) -> None:
    """An agent's first turn loads its code, and can fail while the gateway opens its store."""

    def is_answered() -> bool:
        try:
            host.rpc.turn(f"agent:{agent}:main", "warming up")
        except RpcError as error:
            print(f"  {agent}'s first turn failed: {error}")
            time.sleep(2)
            return False
        return True

    wait_for(is_answered, f"a first turn of {agent}", 30)


def time_command(host: Host, calls: Calls, number: int) -> float:
    key, began = f"{DUE}{number}", time.time()
    host.worker.run("reset", key)
    print(f"  a command ended after {time.time() - began:.2f} s")
    return calls.first(RESET, key) - began


def time_message(host: Host, calls: Calls, number: int) -> float:
    tag, began = f"#t-seventh{number}", time.time()
    key = spool(host, "seventh", str(number), tag)
    asked_at = wait_for(lambda: host.model.asked(tag), "the turn")[0].at
    print(f"  a message reached the model after {asked_at - began:.2f} s")
    return calls.first("agent", key) - began


def measure(score: Score, host: Host, calls: Calls) -> None:
    boundary = int(time.time()) + HEAD_START
    at_hour = host.home.config["session"]["reset"]["atHour"]
    host.worker.env["TZ"] = zone_with_boundary(at_hour, boundary)
    for agent in SLOW_AGENTS:
        spool(host, agent, "slow", "HOLD #t-slow")
    host.worker.start()
    wait_for(lambda: len(host.model.asked("#t-slow")) >= len(SLOW_AGENTS), "the slow turns")
    wait_for(lambda: calls.count("sessions.delete"), "the first delete")

    def slowest(timed: Callable[[Host, Calls, int], float]) -> float:
        return max(timed(host, calls, number) for number in range(1, TRIES + 1))

    score.at_most("seconds until a command's call", slowest(time_command), 1)
    score.at_most("seconds until a seventh agent's message", slowest(time_message), 1)
    # The commands have reset the others, and nothing was said in them since.
    due = calls.first(RESET, f"{DUE}{TRIES + 1}") - boundary
    score.at_most("seconds until a due reset", due, 1)
    deletes = calls.count("sessions.delete")
    print(f"  {deletes} of {BACKLOG} deletes were made meanwhile")
    wait_for(lambda: calls.count("sessions.delete") > deletes, "the deletes to go on", 30)
    assert due >= 0 and deletes < BACKLOG, "the gateway was not busy throughout"
    host.model.release()
    assert host.worker.stop() == 0, host.worker.log[-2000:]


def run(score: Score, scratch: Path, release: str) -> None:
    agents = ["main", "seventh", *SLOW_AGENTS]
    config = {
        # This has the import make its starter for the release.
        "meta": {"lastTouchedVersion": release},
        "agents": {
            "ownership": "explicit",
            "defaults": {"systemAgent": {"agentId": "main"}},
            "entries": {agent: {} for agent in agents},
        },
        # The gateway stays on UTC, where this hour is far off.
        "session": {"reset": {"mode": "daily", "atHour": (datetime.now(UTC).hour + 12) % 24}},
    }
    with Host(scratch, release, config, plugin=True) as host:
        dms = [f"{DUE}{peer}" for peer in range(1, TRIES + 2)]
        write_sessions(host.home, dms + [f"{HOOK}{number}" for number in range(BACKLOG)])
        host.worker.run("import")
        host.start()
        for agent in agents:
            warm_up(host, agent)
        score.begin(f"Beside {release}, with six agents in slow turns and a backlog of deletes")
        with Relay(host.gateway.port) as relay:
            calls = Calls()
            relay.on_call = calls.note
            rules = [{"key": f"{HOOK}*", "olderThan": "30m", "action": "delete"}]
            host.worker.configure({"gateway": {"url": relay.url}, "retention": {"rules": rules}})
            measure(score, host, calls)
