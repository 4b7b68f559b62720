"""Someone who chats with the gateway and runs the worker, and the sessions that steps share."""

import contextlib
import json
import re
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import zstandard

from harness.chats import dm, group
from harness.host import Host
from harness.waiting import wait_for
from release_scenario.verdicts import Refused, check, not_done, output_of

HELD, DUE = "agent:main:hook:held", "agent:main:hook:due"
HOLD_RULE = {"key": [HELD, dm(43)], "keep": "forever"}
PROBES = {
    "DM": dm(41),
    "DM that a rule keeps for ever": dm(43),
    "group": group(-42),
    "chat without a channel": "agent:main:explicit:notes",
    "hook": "agent:main:hook:old",
    "held hook": HELD,
}
ERASED_LIVE, ERASED_STOPPED = 7_700_114_455, 7_700_225_566


class User:
    def __init__(self, host: Host) -> None:
        self.host = host

    def snapshot(self, keys: list[str]) -> dict[str, Any]:
        entries = self.host.home.entries()
        fields = ("sessionId", "archivedAt", "pinnedAt")
        return {
            key: ([entries.get(key, {}).get(f) for f in fields], self.host.home.messages(key))
            for key in keys
        }

    def change(self, keys: list[str], *args: str) -> str:
        """Runs a command. One that does not succeed must leave these sessions as they were."""
        before = self.snapshot(keys)
        done = self.host.worker.run(*args, code=None)
        if done.returncode == 75 and re.search(
            "busy|in a turn|timed out", done.stdout + done.stderr
        ):
            time.sleep(5)
            done = self.host.worker.run(*args, code=None)
        said = output_of(done)
        if done.returncode:
            check(self.snapshot(keys) == before, f"half done, {said}")
            raise not_done(done)
        return said

    def job(self, key: str, jobs: str, deed: str) -> None:
        """A pass exits with 0 when it leaves work to the gateway, so its history tells."""
        said = self.change([key], "--run-once", "--job", jobs)
        if deed not in self.host.worker.actions(key):
            check(re.search("plugin|gateway", said), f"not done and no reason given, {said}")
            raise Refused(said)

    def look(self, *args: str) -> Any:
        """What a command that only reads prints with --json."""
        done = self.host.worker.run(*args, "--json", code=None)
        if done.returncode not in (0, 3):
            raise not_done(done)
        return json.loads(done.stdout)

    def say(self, chat: int, text: str) -> str:
        """The whole prompt of the turn that answered."""
        host, tag = self.host, f"#t-{uuid.uuid4().hex[:8]}"
        earlier = len(host.telegram.replies(chat=chat))
        host.telegram.say(abs(chat), f"{text} {tag}", chat if chat < 0 else None)
        replies = wait_for(
            lambda: host.telegram.replies(chat=chat)[earlier:], f"a reply in {chat}", 180
        )
        check(tag in replies[0].text, f"the gateway answered {replies[0].text!r}")
        return host.model.asked(tag)[0].text

    def talk(self, chat: int, text: str) -> None:
        self.say(chat, text)
        self.host.wait_until_idle(dm(chat) if chat > 0 else group(chat))

    def remembers(self, chat: int, secret: str) -> bool:
        """Telegram's adapter quotes earlier messages itself, so the reply to them counts."""
        prompt = self.say(chat, "and now?")
        request = next(r for r in reversed(self.host.model.requests) if r.text == prompt)
        return secret in prompt and any(role == "assistant" for role, _ in request.messages)

    def holders(self, word: str) -> list[str]:
        found = []
        for path in self.host.home.state.rglob("*"):
            with contextlib.suppress(FileNotFoundError):
                if path.is_file():
                    content = path.read_bytes()
                    if path.suffix == ".zst":
                        content = zstandard.ZstdDecompressor().stream_reader(content).read()
                    if word.encode() in content:
                        found.append(str(path))
        return found

    def write_legacy(self, agent: str, chat: int, text: str) -> tuple[Path, Path]:
        index = self.host.home.legacy_index(agent)
        index.parent.mkdir(parents=True, exist_ok=True)
        session_id, now = str(uuid.uuid4()), int(time.time())
        stamp = {"timestamp": datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")}
        events: list[dict[str, Any]] = [
            {"type": "session", "version": 3, "id": session_id, "cwd": str(self.host.home.path)}
        ]
        for own, parent, role in (
            ("0000000a", None, "user"),
            ("0000000b", "0000000a", "assistant"),
        ):
            body = {
                "role": role,
                "content": [{"type": "text", "text": text}],
                "timestamp": now * 1000,
            }
            events.append({"type": "message", "id": own, "parentId": parent, "message": body})
        transcript = index.with_name(f"{session_id}.jsonl")
        transcript.write_text("".join(json.dumps(event | stamp) + "\n" for event in events))
        entry: dict[str, Any] = dict.fromkeys(
            ("updatedAt", "sessionStartedAt", "lastInteractionAt"), now * 1000
        )
        route = {"channel": "telegram", "to": f"telegram:{chat}", "accountId": "default"}
        entry |= {"sessionId": session_id, "chatType": "direct", "deliveryContext": route}
        index.write_text(json.dumps({dm(chat, agent): entry}))
        return index, transcript
