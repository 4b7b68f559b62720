"""A host as one test needs it: a home, the mocks, a gateway and a worker."""

import json
import shutil
import time
from pathlib import Path
from typing import Any, Self

from harness import releases
from harness.gateway import Gateway
from harness.home import Home, base_config
from harness.model import MockModel
from harness.rpc import Rpc
from harness.telegram import MockTelegram, Sent
from harness.waiting import wait_for
from harness.worker import Worker

PLUGIN = Path(__file__).parents[3] / "plugin"
PLUGIN_VERSION = json.loads((PLUGIN / "package.json").read_text())["version"]
EXTENSIONS = Path(__file__).parents[1] / "extensions"
"""Plugins and hooks that only tests use."""
LAST_WRITES_SECONDS = 0.5
"""The gateway still writes to an entry just after its turn has ended."""
WAY_IN_SECONDS = 3
"""For so long after a channel message, the worker makes no stock call on its session."""


class Host:
    """Nothing runs at first, and the home holds only openclaw.json.

    `config` is merged into the base config. With `telegram`, the gateway's real adapter is
    attached to the mock Bot API. With `plugin`, the gateway loads a copy of sessionwarden's
    plugin. Leaving the `with` block ends every process.
    """

    def __init__(
        self,
        path: Path,
        release: str,
        config: dict[str, Any] | None = None,
        telegram: bool = False,
        plugin: bool = False,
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
        if plugin:
            self.add_plugin("sessionwarden", PLUGIN)

    @property
    def release(self) -> str:
        return self.gateway.release

    @property
    def rpc(self) -> Rpc:
        return self.gateway.rpc

    def plugin_folder(self, name: str = "sessionwarden") -> Path:
        return self.home.path / "plugins" / name

    def add_plugin(self, name: str, source: Path) -> None:
        """Copies a plugin into the home, and names it in the config for the next start."""
        folder, plugins = self.plugin_folder(name), self.home.config["plugins"]
        shutil.copytree(source, folder, ignore=shutil.ignore_patterns("node_modules"))
        added = {
            "allow": [*plugins["allow"], name],
            "load": {"paths": [*plugins.get("load", {}).get("paths", []), str(folder)]},
            "entries": {name: {"enabled": True}},
        }
        self.home.configure({"plugins": added})

    def add_agent(self, name: str, chats: list[int], **settings: Any) -> None:
        """An agent beside `main`, for these Telegram chats. Not for 2026.7."""
        the_rest = {"agentId": "main", "match": {"channel": "telegram", "accountId": "*"}}
        bindings = self.home.config.get("bindings", [the_rest])
        for chat in chats:
            peer = {"kind": "direct" if chat > 0 else "group", "id": str(chat)}
            bindings.append({"agentId": name, "match": {"channel": "telegram", "peer": peer}})
        agents = {
            "ownership": "explicit",
            "defaults": {"systemAgent": {"agentId": "main"}},
            "entries": {"main": {}, name: settings},
        }
        self.home.configure({"agents": agents, "bindings": bindings})

    def add_hook(self, name: str) -> None:
        """Installs and enables a hook from `EXTENSIONS`, for the next start."""
        shutil.copytree(EXTENSIONS / name, self.home.state / "hooks" / name)
        self.home.configure({"hooks": {"internal": {"entries": {name: {"enabled": True}}}}})

    def put_openclaw_on_path(self) -> None:
        """Lets the worker find the gateway's program, as on a host where it is installed."""
        folder = self.home.path / "bin"
        folder.mkdir(exist_ok=True)
        (folder / "openclaw").unlink(missing_ok=True)
        (folder / "openclaw").symlink_to(releases.entry_point(self.release))
        self.worker.env |= self.gateway.env | {"PATH": f"{folder}:{self.gateway.env['PATH']}"}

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

    def wait_until_idle(self, *keys: str) -> None:
        """Until these sessions' turns have ended, which is a moment after their replies."""

        def is_idle(key: str) -> bool:
            agent = key.split(":")[1]
            entry = self.home.entries(agent)[key]
            rows = self.rpc.sessions(agentId=agent, search=entry["sessionId"]).values()
            return entry.get("status") != "running" and not any(r.get("hasActiveRun") for r in rows)

        wait_for(lambda: all(map(is_idle, keys)), "the turns to end")
        time.sleep(LAST_WRITES_SECONDS)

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
