"""What the daemon does with no config of its own, to be checked in several layouts."""

import time
from datetime import UTC, datetime, timedelta

from harness.chats import dm, group
from harness.host import Host
from harness.waiting import wait_for

# Half a day away, so that the gateway's own clock passes no boundary during a test.
BOUNDARY = (datetime.now(UTC) + timedelta(hours=12)).replace(minute=0, second=0, microsecond=0)
IDLE_MINUTES = 60
HOOKS = {name: {"enabled": True} for name in ("command-logger", "session-memory")}
CONFIG = {
    "session": {
        "resetByType": {
            "direct": {"mode": "idle", "idleMinutes": IDLE_MINUTES},
            "group": {"mode": "daily", "atHour": BOUNDARY.hour},
        }
    },
    "hooks": {"internal": {"enabled": True, "entries": HOOKS}},
}

CHATS = {"main": (201, -201), "second": (202, -202)}
"""A DM and a group for each agent."""
DMS = {dm(chat, agent): chat for agent, (chat, _) in CHATS.items()}
GROUPS = {group(chat, agent): chat for agent, (_, chat) in CHATS.items()}


def add_second_agent(host: Host) -> None:
    host.add_agent("second", list(CHATS["second"]))


def check_resets(host: Host) -> None:
    """DMs are reset after the idle time and groups at `atHour`, with no message arriving."""
    chats = DMS | GROUPS
    began = time.time()
    for chat in chats.values():
        host.chat(abs(chat), f"old-secret{chat}", chat if chat < 0 else None)
    host.wait_until_idle(*chats)
    traffic = len(host.model.requests), len(host.telegram.sent)

    idle = IDLE_MINUTES * 60
    _reset_between(host, began + idle - 1, time.time() + idle, list(DMS))
    _reset_between(host, BOUNDARY.timestamp() - 1, BOUNDARY.timestamp() + 1, list(GROUPS))
    host.worker.shift_clock(hours=40)
    host.worker.run("--run-once", "--job", "daily-reset,idle-sweep")
    assert (len(host.model.requests), len(host.telegram.sent)) == traffic

    for key, chat in chats.items():
        secret, tag = f"old-secret{chat}", f"#t-fresh{chat}"
        assert host.home.reset_hook_runs(key) == host.worker.actions(key) == ["reset"]
        assert secret in _memory_note(host, key)
        # This call names no channel, so only the route from before the reset can carry its reply.
        host.rpc.turn(key, f"announce {tag}", deliver=True)
        assert _chats_told(host, tag) == [chat]
        [request] = host.model.asked(tag)
        conversation = [text for role, text in request.messages if role != "system"]
        assert secret not in request.text and "mock reply" not in " ".join(conversation)


def check_retention(host: Host, *, days: int, ages_out: list[str]) -> None:
    """The gateway's `pruneAfter` of `days` archives `ages_out` and the notes; a rule, the rest."""
    notes = [f"agent:{agent}:explicit:story" for agent in CHATS]
    for key in notes:
        host.rpc.turn(key, "hello")
    watched = [*notes, *DMS, *GROUPS]
    host.wait_until_idle(*watched)
    host.worker.shift_clock(days=days - 1)
    host.worker.run("--run-once", "--job", "retention")
    assert not _archived(host, watched)

    host.worker.shift_clock(days=days + 1)
    _archive_by_daemon(host, watched, [*notes, *ages_out])
    host.worker.configure({"retention": {"rules": [{"key": [*DMS, *GROUPS], "olderThan": "1h"}]}})
    _archive_by_daemon(host, watched, watched)

    for key, chat in DMS.items():
        assert key in host.rpc.sessions(archived=True)
        assert f"#t-back{chat}" in host.chat(chat, f"I am back #t-back{chat}").text
        assert key in host.rpc.sessions() and not _archived(host, [key])
        assert host.worker.actions(key).count("archive") == 1


def _reset_between(host: Host, before: float, after: float, keys: list[str]) -> None:
    """Nothing but the passing of time wakes the daemon."""
    host.worker.set_clock(before)
    # Whatever other tests have left due goes first.
    host.worker.run("--run-once", "--job", "daily-reset,idle-sweep")
    host.worker.start()
    time.sleep(1.5)
    assert not any(map(host.home.reset_hook_runs, keys))
    host.worker.set_clock(after)
    wait_for(lambda: all(map(host.worker.actions, keys)), f"the daemon to reset {keys}")
    assert host.worker.stop() == 0


def _archive_by_daemon(host: Host, watched: list[str], expected: list[str]) -> None:
    host.worker.start()
    wait_for(lambda: _archived(host, expected) == set(expected), f"{expected} to be archived")
    assert host.worker.stop() == 0
    assert _archived(host, watched) == set(expected)


def _archived(host: Host, keys: list[str]) -> set[str]:
    return {key for key in keys if "archivedAt" in host.home.entries(key.split(":")[1])[key]}


def _memory_note(host: Host, key: str) -> str:
    def find() -> str | None:
        notes = (note.read_text() for note in host.home.state.glob("workspace*/**/memory/*.md"))
        return next((note for note in notes if key in note), None)

    return wait_for(find, f"the session-memory note of {key}", 20)


def _chats_told(host: Host, tag: str) -> list[int]:
    return [sent.chat for sent in wait_for(lambda: host.telegram.replies(tag), "the reply")]
