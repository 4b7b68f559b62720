"""The file of pauses, as the worker writes it for the plugin."""

import hashlib
import json
import time
from collections.abc import Iterable
from pathlib import Path

ALLOWED = {"plugins": {"entries": {"sessionwarden": {"hooks": {"allowConversationAccess": True}}}}}
"""What the gateway's config needs before the plugin can refuse a turn."""
SAY = "That is all for today."


def write(worker_folder: Path, keys: Iterable[str], owner: int) -> None:
    """Pauses these sessions of the agent `main` for an hour."""
    now = int(time.time() * 1000)
    pause = {
        "id": "made-up",
        "from": now,
        "until": now + 3_600_000,
        "say": SAY,
        "sessions": [hashlib.sha256(f"main\0{key}".encode()).hexdigest()[:16] for key in keys],
        "spared": [],
        "others": None,
    }
    owners = [{"channel": "telegram", "id": str(owner)}]
    worker_folder.mkdir(mode=0o700, exist_ok=True)
    draft = worker_folder / "pauses.draft"
    draft.write_text(json.dumps({"version": 1, "owners": owners, "pauses": [pause]}))
    draft.replace(worker_folder / "pauses.json")
