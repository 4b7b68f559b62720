"""A scratch home directory and the gateway's config in it."""

import collections
import contextlib
import json
import socket
import sqlite3
from pathlib import Path
from typing import Any

import zstandard

from harness.model import text_of

TOKEN = "made-up-gateway-token"
PRICED = "mock/priced"
"""The other two models have no prices."""
PRICES = {"input": 10, "output": 50, "cacheRead": 1, "cacheWrite": 0}
"""In dollars for a million tokens."""


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Objects merge key by key, `None` removes a key, and anything else replaces it."""
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            old = result.get(key)
            result[key] = merged(old if isinstance(old, dict) else {}, value)
        else:
            result[key] = value
    return result


def base_config(model_url: str) -> dict[str, Any]:
    """A gateway that completes turns against the mock model, and does little else."""
    models = [
        {"id": name, "name": name, "contextWindow": 128_000, "maxTokens": 1024}
        | ({"cost": PRICES} if f"mock/{name}" == PRICED else {})
        for name in ("m1", "m2", "priced")
    ]
    provider = {"baseUrl": f"{model_url}/v1", "apiKey": "made-up", "api": "openai-completions"}
    return {
        "gateway": {
            "mode": "local",
            "bind": "loopback",
            "port": free_port(),
            "auth": {"mode": "token", "token": TOKEN},
            "controlUi": {"enabled": False},
        },
        "update": {"checkOnStart": False},
        "plugins": {"allow": ["telegram"], "slots": {"memory": "none"}},
        "models": {"providers": {"mock": provider | {"models": models}}},
        "agents": {
            "defaults": {
                "model": {"primary": "mock/m1"},
                "skipBootstrap": True,
                "heartbeat": {"every": "0m"},
            }
        },
        "session": {"dmScope": "per-channel-peer"},
    }


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / ".openclaw"
        self.config_file = self.state / "openclaw.json"
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._seen_ids: dict[str, dict[str, None]] = collections.defaultdict(dict)

    @property
    def config(self) -> dict[str, Any]:
        return dict(json.loads(self.config_file.read_text())) if self.config_file.exists() else {}

    def configure(self, changes: dict[str, Any]) -> None:
        """Merges `changes` into openclaw.json (see `merged`)."""
        draft = self.config_file.with_suffix(".draft")
        draft.write_text(json.dumps(merged(self.config, changes), indent=2))
        draft.chmod(0o600)
        draft.replace(self.config_file)

    def store(self, agent: str = "main") -> Path:
        if "store" in self.config.get("session", {}):
            # Outside the standard layout only the default agent gets the plain name.
            stem = "openclaw-agent" if agent == "main" else f"openclaw-agent.{agent}"
            return self.legacy_index(agent).with_name(f"{stem}.sqlite")
        return self.state / "agents" / agent / "agent/openclaw-agent.sqlite"

    def legacy_index(self, agent: str = "main") -> Path:
        """A custom `session.store` has to be absolute, and to end in `{agentId}/sessions.json`."""
        if custom := self.config.get("session", {}).get("store"):
            return Path(custom.format(agentId=agent))
        return self.state / "agents" / agent / "sessions/sessions.json"

    def query(self, sql: str, *params: object, agent: str = "main") -> list[Any]:
        """Reads the agent's SQLite store; safe beside a running gateway."""
        uri = f"{self.store(agent).as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as store:
            return store.execute(sql, params).fetchall()

    def entries(self, agent: str = "main") -> dict[str, dict[str, Any]]:
        """The stored session entries by key, from `sessions.json` if there is one."""
        if self.legacy_index(agent).exists():
            entries = dict(json.loads(self.legacy_index(agent).read_text()))
            for key, entry in entries.items():
                self._seen_ids[key][entry.get("sessionId")] = None
            return entries
        sql = "SELECT session_key, entry_json FROM session_nodes WHERE entry_valid = 1"
        return {key: json.loads(entry) for key, entry in self.query(sql, agent=agent)}

    def messages(self, key: str, agent: str = "main") -> list[tuple[str, str]]:
        """Role and text of the messages among `events`."""
        messages = filter(None, (event.get("message") for event in self.events(key, agent)))
        return [(message["role"], text_of(message)) for message in messages]

    def events(self, key: str, agent: str = "main") -> list[dict[str, Any]]:
        """Every stored transcript event of a key, from before its resets too.

        A file-backed gateway does not record whose an old transcript was, so there the
        transcripts are those that `entries` has seen the key hold.
        """
        if self.legacy_index(agent).exists():
            self.entries(agent)
            folder = self.legacy_index(agent).parent
            files = [f for name in self._seen_ids[key] for f in folder.glob(f"{name}.jsonl*")]
            events = [
                line for f in files if f.suffix != ".lock" for line in f.read_bytes().splitlines()
            ]
        else:
            columns = [
                row[1] for row in self.query("PRAGMA table_info(transcript_events)", agent=agent)
            ]
            sql = f"""SELECT event_json, {"event_zstd" if "event_zstd" in columns else "NULL"}
                FROM session_windows w JOIN transcript_events USING (session_id)
                WHERE session_key = ? ORDER BY w.created_at, w.rowid, seq"""
            rows = self.query(sql, key, agent=agent)
            events = [text or zstandard.decompress(frame, 1 << 24) for text, frame in rows]
        return [json.loads(event) for event in events]

    def reset_hook_runs(self, key: str) -> list[str]:
        """`new` or `reset` for each time that the `command-logger` hook saw the key reset."""
        log = self.state / "logs/commands.log"
        lines = log.read_text().splitlines() if log.exists() else []
        return [line["action"] for line in map(json.loads, lines) if line["sessionKey"] == key]
