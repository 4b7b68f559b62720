"""The steps that only read, beside the running gateway."""

import contextlib
import json

from harness.chats import dm
from harness.rpc import RpcError
from release_scenario.user import User
from release_scenario.verdicts import Failed, Refused, check, note


def chat(user: User) -> str:
    user.talk(11, "aardvark")
    user.talk(11, "buffalo")
    [(version,)] = user.host.home.query("PRAGMA user_version")
    return f"agent schema {version}"


def status(user: User) -> str:
    test = user.host.rpc.call("sessionwarden.selfTest", agentId="main")
    status = user.host.worker.json("status", code=None)
    note(user.host.worker.run("status", code=None).stdout.replace(str(user.host.home.path), "~"))
    check(
        status["gateway"]["running"] and status["gateway"]["release"] == user.host.release,
        status["gateway"],
    )
    if errors := [store["error"] for store in status["stores"] if store["error"]]:
        raise Failed(f"{errors}; plugin {status['plugin']}")
    if status["plugin"]["state"] != "ready":
        raise Refused(f"{status['plugin']}; the self-test says {test}")
    check(test["ok"], test)
    return f"rules {status['rules']['set']}"


def sessions(user: User) -> None:
    rows = {row["key"]: row for row in user.look("sessions")["sessions"]}
    listed = user.host.rpc.sessions(agentId="main")
    check(rows.keys() == listed.keys(), f"{list(rows)} against the gateway's {list(listed)}")
    check(rows[dm(11)]["tokens"] == listed[dm(11)]["totalTokens"], rows[dm(11)])


def explain(user: User) -> str:
    [row] = user.look("explain", dm(11))["sessions"]
    check(row["reset"]["mode"] == "idle" and row["reset"]["fresh"], row)
    return str(row["retention"]["detail"])


def health(user: User) -> str:
    check(not user.look("health")["findings"], "findings on a sound store")
    for _ in range(3):
        with contextlib.suppress(RpcError):
            user.host.rpc.turn("agent:main:explicit:broken", "POISON")
    user.host.wait_until_idle("agent:main:explicit:broken")
    findings = user.look("health")["findings"]
    check(
        [f["key"] for f in findings] == ["agent:main:explicit:broken"],
        f"after 3 failed turns: {findings}",
    )
    return str(findings[0]["problem"])


def search(user: User) -> None:
    matches = user.look("search", "aardvark")["matches"]
    check([m["key"] for m in matches] == [dm(11)], matches)


def transcript(user: User) -> None:
    text = user.host.worker.run("transcript", dm(11)).stdout
    check(all(word in text for word in ("aardvark", "buffalo", "mock reply")), text)


def export(user: User) -> None:
    folder = user.host.home.path / "export"
    user.host.worker.run("export", str(folder))
    name = f"agents/main/sessions/{user.host.home.entries()[dm(11)]['sessionId']}.jsonl"
    lines = (folder / name).read_text().splitlines()
    # The header's version is lowered on purpose, for 2026.7.
    check(
        list(map(json.loads, lines[1:])) == user.host.home.events(dm(11))[1:], "the events differ"
    )
