"""Everything that one test needs: a home, the mocks, a gateway and a worker."""

import time
from pathlib import Path
from typing import Any, Self

from harness.gateway import Gateway
from harness.home import Home, base_config
from harness.model import MockModel
from harness.rpc import Rpc
from harness.telegram import MockTelegram, Sent
from harness.waiting import wait_for
from harness.worker import Worker


class Site:
    """Nothing runs at first, and the home holds only openclaw.json.

    `config` is merged into the base config. With `telegram`, the gateway's real adapter is
    attached to the mock Bot API. Leaving the `with` block ends every process.
    """

    def __init__(
        self, path: Path, release: str, config: dict[str, Any] | None = None, telegram: bool = False
    ) -> None:
        self.home = Home(path)
        self.model = MockModel()
        self.telegram = MockTelegram()
        self.gateway = Gateway(release, self.home)
        self.worker = Worker(self.home)
        self.home.configure(base_config(self.model.url))
        if telegram:
            self.home.configure({"channels": {"telegram": self.telegram.config()}})
        self.home.configure(config or {})

    @property
    def release(self) -> str:
        return self.gateway.release

    @property
    def rpc(self) -> Rpc:
        return self.gateway.rpc

    def start(self) -> Rpc:
        """Starts the gateway and waits until it, and Telegram if attached, take messages."""
        launched_at = time.time()
        rpc = self.gateway.start()
        if "telegram" in self.home.config.get("channels", {}):
            wait_for(lambda: self.telegram.polled_at > launched_at, "the Telegram adapter")
        return rpc

    def switch_release(self, release: str) -> None:
        """Stops the gateway; the next start runs `release` in the same home."""
        self.gateway.stop()
        self.gateway = Gateway(release, self.home)

    def chat(self, sender: int, text: str, group: int | None = None) -> Sent:
        """Writes through Telegram and returns the next message that the bot sends there."""
        chat = group or sender
        earlier = len(self.telegram.replies(chat=chat))
        self.telegram.say(sender, text, group)
        replies = wait_for(lambda: self.telegram.replies(chat=chat)[earlier:], f"a reply to {text}")
        return replies[0]

    def close(self) -> None:
        self.worker.kill()
        self.gateway.kill()
        self.model.release()
        self.model.close()
        self.telegram.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
