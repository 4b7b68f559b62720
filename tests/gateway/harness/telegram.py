"""A stand-in for the Telegram Bot API, for the gateway's real Telegram adapter."""

import itertools
import json
import threading
import time
from dataclasses import dataclass
from typing import Any

from harness.server import MockServer

BOT = {"id": 123456, "is_bot": True, "first_name": "Mock", "username": "mock_bot"}


@dataclass(frozen=True)
class Sent:
    """A message that the bot sent."""

    at: float
    chat: int
    topic: int | None
    text: str


class MockTelegram(MockServer):
    def __init__(self) -> None:
        self.sent: list[Sent] = []
        self.polled_at = 0.0
        self.blocked_by: set[int] = set()
        """Chats that take no message from the bot."""
        self.profiles: dict[int, dict[str, str]] = {}
        """A person's `first_name`, `last_name` or `username`, by their id."""
        self._updates: list[dict[str, Any]] = []
        self._arrival = threading.Condition()
        # A gateway remembers the last update that it took, so a later mock must count on from it.
        self._ids = itertools.count(int(time.time() * 10) % 2_000_000_000)
        super().__init__()

    def config(self) -> dict[str, Any]:
        """The `channels.telegram` block that attaches a gateway to this mock, open to everyone."""
        return {
            "enabled": True,
            "botToken": f"{BOT['id']}:made-up",
            "apiRoot": self.url,
            "dmPolicy": "open",
            "allowFrom": ["*"],
            "groupPolicy": "open",
            "groups": {"*": {"requireMention": False}},
            "streaming": {"mode": "off"},
        }

    def say(self, sender: int, text: str, group: int | None = None, marked: bool = False) -> None:
        """A person writes to the bot, or in a group (whose id is negative).

        With `marked`, the first word is a `bot_command`, as Telegram's apps send it. The gateway
        takes such a command by another path than one in plain text.
        """
        person = {"id": sender, "first_name": f"User{sender}"} | self.profiles.get(sender, {})
        chat = person | {"type": "private"}
        if group is not None:
            chat = {"id": group, "type": "supergroup", "title": f"Group{group}"}
        with self._arrival:
            number = next(self._ids)
            message = {"message_id": number, "date": int(time.time()), "chat": chat, "text": text}
            message["from"] = person | {"is_bot": False}
            if marked:
                command = {"type": "bot_command", "offset": 0, "length": len(text.split()[0])}
                message["entities"] = [command]
            self._updates.append({"update_id": number, "message": message})
            self._arrival.notify_all()

    def replies(self, text: str = "", chat: int | None = None) -> list[Sent]:
        """What the bot has sent that contains `text`, to one chat or to any."""
        return [sent for sent in self.sent if text in sent.text and chat in (None, sent.chat)]

    def respond(self, path: str, body: bytes) -> tuple[int, str, str]:
        method = path.split("?")[0].rsplit("/", 1)[-1]
        params = json.loads(body) if body.startswith(b"{") else {}
        if method == "sendMessage" and int(params["chat_id"]) in self.blocked_by:
            description = "Forbidden: bot was blocked by the user"
            refusal = {"ok": False, "error_code": 403, "description": description}
            return 403, "application/json", json.dumps(refusal)
        result = self._call(method, params)
        return 200, "application/json", json.dumps({"ok": True, "result": result})

    def _call(self, method: str, params: dict[str, Any]) -> object:
        match method:
            case "getMe":
                return BOT | {"can_join_groups": True, "can_read_all_group_messages": True}
            case "getWebhookInfo":
                return {"url": "", "pending_update_count": 0}
            case "getChat":
                chat = int(params["chat_id"])
                return {"id": chat, "type": "private" if chat > 0 else "supergroup"}
            case "getUpdates":
                return self._take_updates(params.get("offset", 0), params.get("timeout", 0))
            case "sendMessage":
                chat, text = int(params["chat_id"]), params["text"]
                topic = params.get("message_thread_id")
                self.sent.append(Sent(time.time(), chat, topic, text))
                where = {"id": chat, "type": "private" if chat > 0 else "supergroup"}
                sent = {"message_id": next(self._ids), "date": int(time.time()), "chat": where}
                return sent | ({"message_thread_id": topic} if topic else {})
        return True

    def _take_updates(self, offset: int, timeout: float) -> list[dict[str, Any]]:
        self.polled_at = time.time()
        with self._arrival:
            self._updates = [u for u in self._updates if u["update_id"] >= offset]
            # A short poll lets a gateway shut down without waiting for it.
            self._arrival.wait_for(lambda: self._updates, min(timeout, 2))
            return self._updates[:100]
