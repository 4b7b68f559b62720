"""The steps after the gateway has started again."""

import contextlib
import time
from typing import Any

from websockets.exceptions import WebSocketException

from harness.chats import dm
from harness.host import WAY_IN_SECONDS
from harness.rpc import RpcError
from harness.waiting import wait_for
from release_scenario.user import ERASED_LIVE, PROBES, User
from release_scenario.verdicts import check, not_done, note, output_of


def restart(user: User) -> None:
    # The last step installs the plugin as a user does.
    entries = {"allow": ["telegram"], "load": None, "entries": {"sessionwarden": None}}
    user.host.home.configure({"plugins": entries})
    user.host.start()
    user.say(11, "after the restart")
    user.say(ERASED_LIVE, "after the restart")
    check(dm(11) in user.host.rpc.sessions(), "the listing lacks a session")
    check(user.host.home.query("PRAGMA integrity_check") == [("ok",)], "the store is damaged")
    check(not user.host.home.query("PRAGMA foreign_key_check"), "a foreign key is broken")


def stock_reset(user: User) -> None:
    user.talk(26, "secret-26")
    time.sleep(WAY_IN_SECONDS)
    user.change([dm(26)], "reset", dm(26))
    check("secret-26" not in user.say(26, "and now?"), "old text is in the next prompt")


def retention(user: User, told: dict[str, Any]) -> None:
    """Has the gateway clean up, and compares."""
    user.host.rpc.call("sessions.cleanup", enforce=True, agent="main")
    entries, wrong = user.host.home.entries(), []
    for name, key in PROBES.items():
        done = (
            "delete"
            if key not in entries
            else "archive"
            if "archivedAt" in entries[key]
            else "keep"
        )
        row = told[key]
        own = (
            row["action"]
            if row["action"] == "keep"
            else "archive"
            if "archive" in row["action"]
            else "delete"
        )
        foretold = (row["gateway"] or {}).get("action", "keep")
        note(f"{name}: gateway did {done}; worker would {own}, foretold {foretold}")
        harm = ("keep", "archive", "delete").index
        if harm(own) > harm(done):
            wrong.append(f"{name}: the worker would {own} what the gateway would {done}")
        if own == "keep" and foretold == "keep" and done != "keep":
            wrong.append(f"{name}: told as kept, and the gateway did {done} it")
        elif foretold != "keep" and ("archive" in foretold) != (done == "archive"):
            wrong.append(f"{name}: told that the gateway would {foretold}, and it did {done}")
    check(not wrong, "; ".join(wrong))


def is_plugin_ready(user: User) -> bool:
    time.sleep(2)
    return bool(user.host.worker.json("status", code=None)["plugin"]["state"] == "ready")


def install(user: User) -> None:
    host = user.host
    log_size = len(host.gateway.log)
    done = host.worker.run("plugin", "install", "--yes", code=None)
    said = output_of(done)
    if done.returncode == 75:
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: is_plugin_ready(user), "the plugin", 60)
            said += " Then it became ready by ituser."
    try:
        restarted = not host.rpc.call("sessions.list", limit=1)
    except (OSError, RpcError, WebSocketException):
        restarted = True
    lines = [line for line in host.gateway.log[log_size:].splitlines() if "restart" in line]
    note("\n".join(line[:200] for line in lines[:3]) or "no restart in the gateway's log")
    check(
        not (restarted and "with no restart" in said),
        f"it promised no restart, and there was one. {said}",
    )
    if done.returncode:
        raise not_done(done)
