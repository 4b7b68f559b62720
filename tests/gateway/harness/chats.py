"""Keys and spool messages for Telegram chats. A group's id is negative."""

from typing import Any


def dm(chat: int, agent: str = "main") -> str:
    return f"agent:{agent}:telegram:direct:{chat}"


def group(chat: int, agent: str = "main") -> str:
    return f"agent:{agent}:telegram:group:{chat}"


def message(chat: int, text: str, **fields: Any) -> dict[str, Any]:
    peer = {"kind": "direct" if chat > 0 else "group", "id": chat}
    return {"channel": "telegram", "peer": peer, "text": text} | fields
