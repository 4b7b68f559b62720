"""What the daemon does with no config of its own, to be checked in several layouts."""

import time
from datetime import UTC, datetime, timedelta

from harness.chats import dm, group
from harness.site import Site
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


def add_second_agent(site: Site) -> None:
    site.add_agent("second", list(CHATS["second"]))


def check_resets(site: Site) -> None:
    """DMs are reset after the idle time and groups at `atHour`, with no message arriving."""
    chats = DMS | GROUPS
    began = time.time()
    for chat in chats.values():
        site.chat(abs(chat), f"old-secret{chat}", chat if chat < 0 else None)
    site.wait_until_idle(*chats)
    traffic = len(site.model.requests), len(site.telegram.sent)

    idle = IDLE_MINUTES * 60
    _reset_between(site, began + idle - 1, time.time() + idle, list(DMS))
    _reset_between(site, BOUNDARY.timestamp() - 1, BOUNDARY.timestamp() + 1, list(GROUPS))
    site.worker.shift_clock(hours=40)
    site.worker.run("--run-once", "--job", "daily-reset,idle-sweep")
    assert (len(site.model.requests), len(site.telegram.sent)) == traffic

    for key, chat in chats.items():
        secret, tag = f"old-secret{chat}", f"#t-fresh{chat}"
        assert site.home.reset_hook_runs(key) == site.worker.actions(key) == ["reset"]
        assert secret in _memory_note(site, key)
        # This call names no channel, so only the route from before the reset can carry its reply.
        site.rpc.turn(key, f"announce {tag}", deliver=True)
        assert _chats_told(site, tag) == [chat]
        [request] = site.model.asked(tag)
        conversation = [text for role, text in request.messages if role != "system"]
        assert secret not in request.text and "mock reply" not in " ".join(conversation)


def check_retention(site: Site, *, days: int, ages_out: list[str]) -> None:
    """The gateway's `pruneAfter` of `days` archives `ages_out` and the notes; a rule, the rest."""
    notes = [f"agent:{agent}:explicit:story" for agent in CHATS]
    for key in notes:
        site.rpc.turn(key, "hello")
    watched = [*notes, *DMS, *GROUPS]
    site.wait_until_idle(*watched)
    site.worker.shift_clock(days=days - 1)
    site.worker.run("--run-once", "--job", "retention")
    assert not _archived(site, watched)

    site.worker.shift_clock(days=days + 1)
    _archive_by_daemon(site, watched, [*notes, *ages_out])
    site.worker.configure({"retention": {"rules": [{"key": [*DMS, *GROUPS], "olderThan": "1h"}]}})
    _archive_by_daemon(site, watched, watched)

    for key, chat in DMS.items():
        assert key in site.rpc.sessions(archived=True)
        assert f"#t-back{chat}" in site.chat(chat, f"I am back #t-back{chat}").text
        assert key in site.rpc.sessions() and not _archived(site, [key])
        assert site.worker.actions(key).count("archive") == 1


def _reset_between(site: Site, before: float, after: float, keys: list[str]) -> None:
    """Nothing but the passing of time wakes the daemon."""
    site.worker.set_clock(before)
    # Whatever other tests have left due goes first.
    site.worker.run("--run-once", "--job", "daily-reset,idle-sweep")
    site.worker.start()
    time.sleep(1.5)
    assert not any(map(site.home.reset_hook_runs, keys))
    site.worker.set_clock(after)
    wait_for(lambda: all(map(site.worker.actions, keys)), f"the daemon to reset {keys}")
    assert site.worker.stop() == 0


def _archive_by_daemon(site: Site, watched: list[str], expected: list[str]) -> None:
    site.worker.start()
    wait_for(lambda: _archived(site, expected) == set(expected), f"{expected} to be archived")
    assert site.worker.stop() == 0
    assert _archived(site, watched) == set(expected)


def _archived(site: Site, keys: list[str]) -> set[str]:
    return {key for key in keys if "archivedAt" in site.home.entries(key.split(":")[1])[key]}


def _memory_note(site: Site, key: str) -> str:
    def find() -> str | None:
        notes = (note.read_text() for note in site.home.state.glob("workspace*/**/memory/*.md"))
        return next((note for note in notes if key in note), None)

    return wait_for(find, f"the session-memory note of {key}", 20)


def _chats_told(site: Site, tag: str) -> list[int]:
    return [sent.chat for sent in wait_for(lambda: site.telegram.replies(tag), "the reply")]
