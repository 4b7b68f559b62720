"""The state behind each sample of printed output in the manual."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from harness.chats import dm
from harness.home import free_port
from harness.waiting import wait_for
from harness.worker import Worker

NOW = datetime.fromisoformat("2027-01-01T03:52:14Z")
Message = dict[str, Any]
JOB = "agent:main:cron:0a1b"
JOB_PROMPT = {"role": "user", "content": "[cron:0a1b nightly] Write the report"}


def user(text: str, name: str = "Ada") -> Message:
    return {"role": "user", "content": text, "__openclaw": {"senderId": "42", "senderName": name}}


def assistant(text: str) -> Message:
    model = {"provider": "openai", "model": "gpt-5"}
    return {"role": "assistant", "content": text, "stopReason": "stop", **model}


def paid_turn(prompt: Message, tokens: int) -> list[Message]:
    """Two thirds of the tokens are cached, and a million cost $5."""
    parts = {"input": tokens // 3, "cacheRead": tokens - tokens // 3}
    usage = {**parts, "totalTokens": tokens, "cost": {"total": tokens / 200_000}}
    return [prompt, assistant("Done.") | {"usage": usage}]


def failed_turns(count: int, error: str) -> list[Message]:
    return [user("Hello?"), assistant("") | {"stopReason": "error", "errorMessage": error}] * count


def store(worker: Worker, sessions: dict[str, list[Message]], *, ago: timedelta) -> None:
    """Imports sessions that end `ago` before NOW.

    Their messages are a second apart, but for those that have a `timestamp` of their own.
    """
    worker.set_clock(NOW.timestamp())
    worker.home.configure(
        {"meta": {"lastTouchedVersion": "2026.9.6"}, "session": {"dmScope": "per-channel-peer"}}
    )
    index = worker.home.legacy_index()
    index.parent.mkdir(parents=True)
    entries = {}
    for number, (key, messages) in enumerate(sessions.items()):
        session_id = f"5c0f7d1e-6c1d-4f0e-9a53-2f6c8d1e{0x93B2 + number:x}"
        times = [
            message.get("timestamp", NOW - ago - timedelta(seconds=len(messages) - 1 - place))
            for place, message in enumerate(messages)
        ]
        began = times[0]
        events: list[dict[str, Any]] = [
            {"type": "session", "version": 3, "id": session_id, "timestamp": began.isoformat()}
        ]
        for place, (message, at) in enumerate(zip(messages, times, strict=True)):
            events.append(
                {
                    "type": "message",
                    "id": f"m{place}",
                    "parentId": f"m{place - 1}" if place else None,
                    "timestamp": at.isoformat(),
                    "message": message | {"timestamp": milliseconds(at)},
                }
            )
        lines = "".join(json.dumps(event) + "\n" for event in events)
        index.with_name(f"{session_id}.jsonl").write_text(lines)
        entries[key] = {
            "sessionId": session_id,
            "sessionStartedAt": milliseconds(began),
            "updatedAt": milliseconds(NOW - ago),
            "lastInteractionAt": milliseconds(NOW - ago),
        }
    index.write_text(json.dumps(entries))
    worker.run("import")


def milliseconds(time: datetime) -> int:
    return int(time.timestamp() * 1000)


def a_daemon_with_a_daily_reset(worker: Worker) -> None:
    store(worker, {dm(42): [user("Hello"), assistant("Hello.")]}, ago=timedelta(seconds=11))
    reset = {"mode": "daily", "atHour": 4}
    worker.home.configure({"gateway": {"port": free_port()}, "session": {"reset": reset}})
    worker.start()
    wait_for(lambda: "No worker" not in worker.run("explain", dm(42)).stdout, "the daemon")


def an_earlier_conversation(worker: Worker) -> None:
    said = [user("When is the boiler repair?", "Ann"), assistant("On Friday at ten.")]
    store(worker, {dm(42): said}, ago=timedelta(days=9, hours=18, minutes=38))
    worker.run("reset", dm(42))


def a_failing_session(worker: Worker) -> None:
    error = "400 prompt is too long: 213000 tokens > 200000 maximum"
    store(worker, {dm(42): failed_turns(3, error)}, ago=timedelta(minutes=5))


def an_outage(worker: Worker) -> str:
    error = "429 You exceeded your current quota"
    sessions = {dm(chat): failed_turns(turns, error) for chat, turns in enumerate([2, 2, 1, 1, 1])}
    store(worker, sessions, ago=timedelta(minutes=5))
    return worker.run("health").stdout


def a_fast_burn(worker: Worker) -> str:
    ago = timedelta(seconds=40)
    nightly = [NOW - timedelta(days=days, hours=1) for days in (3, 2, 1)]
    each_minute = [NOW - ago - timedelta(minutes=minutes) for minutes in range(12, -1, -1)]
    said = [
        message | {"timestamp": at}
        for at in nightly + each_minute
        for message in paid_turn(JOB_PROMPT, 150_000)
    ]
    store(worker, {JOB: said}, ago=ago)
    return worker.run("health", code=3).stdout


def a_week_of_spend(worker: Worker) -> None:
    heartbeat = {"role": "user", "content": "[OpenClaw heartbeat poll]"}
    chat = paid_turn(user("Hello"), 60_000) * 30 + paid_turn(heartbeat, 60_000) * 10
    job = paid_turn(JOB_PROMPT, 150_000) * 7
    store(worker, {dm(42): chat, JOB: job}, ago=timedelta(hours=2))


def a_carried_note(worker: Worker) -> str:
    said = [user("Book the room for Friday"), assistant("Booked for 10:00.")]
    store(worker, {dm(42): said}, ago=timedelta(hours=2))
    worker.run("reset", dm(42), "--carry", "2")
    return worker.home.messages(dm(42))[-1][1]


SCENES: dict[str, Callable[[Worker], str | None]] = {
    "$ sessionwarden explain": a_daemon_with_a_daily_reset,
    "$ sessionwarden search": an_earlier_conversation,
    "$ sessionwarden health": a_failing_session,
    "$ sessionwarden usage": a_week_of_spend,
    "burning:": a_fast_burn,
    "outage:": an_outage,
    "This conversation has just been reset.": a_carried_note,
}
"""By how the sample begins. For a sample that shows no command, the scene returns the output."""

CHECKED_IN_RUST = (
    "[sessionwarden 5d41",  # src/policy/turn.rs
    "sessionwarden\n\nSession",  # tests/suite/alerts.rs
)
"""How the samples begin that go to a gateway, and that no command prints."""

DIAGRAM = " tick, new file,"
"""How the code map's diagram begins."""
