"""The state directory in which a sequence is played, with its clock and its processes."""

import contextlib
import itertools
import json
import os
import shutil
import sqlite3
import subprocess
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.host import Host
from sequences.cast import DAY, OF_SECOND_AGENT, RULE_AGE_DAYS, agent_of, home_key
from sequences.fault import Fault, require
from sequences.steps import Legacy, Setup

KILLED = -9
EXIT_CODES = (0, 1, 2, 3, 75, KILLED)
TWO_AGENTS = {
    "agents": {"entries": {"main": {}, "ops": {}}},
    "bindings": [
        {"agentId": "main", "match": {"channel": "telegram", "accountId": "*"}},
        {
            "agentId": "ops",
            "match": {
                "channel": "telegram",
                "peer": {"kind": "direct", "id": f"{OF_SECOND_AGENT}"},
            },
        },
    ],
}


@dataclass(frozen=True)
class Result:
    code: int
    out: Any
    err: str


@dataclass(frozen=True)
class Operation:
    """A row of the journal's table of unfinished work."""

    id: int
    kind: str
    keys: frozenset[str]
    has_begun: bool


def query(database: Path, sql: str) -> list[Any]:
    uri = f"{database.as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=30)) as db:
        return db.execute(sql).fetchall()


def put(path: Path, text: str, draft: Path) -> None:
    draft.write_text(text)
    draft.replace(path)


class Stage:
    """In `root`: a new state directory, or a copy of `store`. With `host`, that gateway's."""

    def __init__(self, root: Path, setup: Setup, store: Path | None, host: Host | None) -> None:
        self.root, self.setup, self.host = root, setup, host
        self.state = host.home.state if host else root / "state"
        self.spool = self.state / "sessionwarden/spool"
        self.journal = self.state / "sessionwarden/journal.sqlite"
        self.now = int(time.time()) * 1000 + 60_000
        self.usual_seconds = 0.02
        """How long the last command took that ran by itself."""
        self._env = {"PATH": "/usr/bin:/bin", "HOME": str(root), "TZ": "UTC"}
        self._daemon: subprocess.Popen[str] | None = None
        self._file_numbers = itertools.count()
        if host:
            self._env = host.worker.env
        else:
            self._env["SESSIONWARDEN_TEST_CLOCK"] = str(root / "clock")
        if store:
            shutil.copytree(store, self.state, symlinks=True)
        self.tick(0)
        self.configure()

    @property
    def has_daemon(self) -> bool:
        return self._daemon is not None

    @property
    def is_still(self) -> bool:
        """Nothing changes between two commands."""
        return not self._daemon and not self.host

    def configure(self) -> None:
        for name in ("tmp", "new"):
            (self.spool / name).mkdir(parents=True, exist_ok=True)
        own: dict[str, Any] = {"reset": {"carry": self.setup.carry, "rules": [{"olderThan": "2d"}]}}
        own["retention"] = {}
        if self.setup.text_rule:
            own["retention"]["text"] = [{"olderThan": f"{RULE_AGE_DAYS}d"}]
        if self.setup.rule:
            rule = {"kind": ["direct", "hook"], "olderThan": f"{RULE_AGE_DAYS}d"}
            own["retention"]["rules"] = [rule | {"action": self.setup.rule}]
        if not self.host:
            own |= {"gateway": {"grace": "0s"}, "spool": {"offline": "store"}}
            path = self.state / "openclaw.json"
            config = json.loads(path.read_text()) if path.exists() else TWO_AGENTS
            session = {"dmScope": "per-channel-peer", "reset": {"mode": "daily", "atHour": 4}}
            path.write_text(json.dumps(config | {"session": session}))
        (self.state / "sessionwarden/config.json5").write_text(json.dumps(own))

    def tick(self, milliseconds: int) -> None:
        self.now = int(time.time() * 1000) if self.host else self.now + milliseconds
        put(self.root / "clock", str(self.now), self.root / "draft")

    def _launch(self, args: list[str], output: int, env: dict[str, str]) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [os.environ["SESSIONWARDEN_BIN"], "--state-dir", str(self.state), *args],
            env=self._env | env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def start(self, args: list[str], crash_point: int | None = None) -> subprocess.Popen[str]:
        env = {"SESSIONWARDEN_TEST_CRASH": f"any:{crash_point}"} if crash_point else {}
        return self._launch(["--json", *args], subprocess.PIPE, env)

    def wait(self, process: subprocess.Popen[str]) -> Result:
        try:
            out, err = process.communicate(timeout=180)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise Fault("hang", process.args) from None
        require("panicked" not in err and process.returncode in EXIT_CODES, "crash", err)
        lines = [line for line in err.splitlines() if "TEST_CLOCK" not in line]
        err = " ".join(line.split('"message":', 1)[-1] for line in lines)
        try:
            return Result(process.returncode, json.loads(out), err)
        except ValueError:
            return Result(process.returncode, None, err)

    def run(self, *args: str) -> Result:
        return self.wait(self.start(list(args)))

    def start_daemon(self) -> None:
        if self.setup.daemon:
            self._daemon = self._launch([], subprocess.DEVNULL, {})

    def stop_daemon(self) -> None:
        if daemon := self._daemon:
            early_exit = daemon.poll()
            daemon.terminate()
            daemon.wait(60)
            self._daemon = None
            require(early_exit is None, "daemon-died", early_exit)

    def close(self) -> None:
        if self._daemon:
            self._daemon.kill()
            self._daemon.wait()

    def operations(self) -> list[Operation]:
        made = "SELECT 1 FROM sqlite_schema WHERE name = 'operations'"
        if not self.journal.exists() or not query(self.journal, made):
            return []
        rows = query(self.journal, "SELECT id, work, claims, not_before IS NULL FROM operations")
        return [
            Operation(
                number,
                next(iter(json.loads(work))),
                frozenset(key for _, key in json.loads(claims)),
                bool(has_begun),
            )
            for number, work, claims, has_begun in rows
        ]

    def add_to_spool(self, messages: list[dict[str, object]]) -> None:
        name = f"{next(self._file_numbers):05}.jsonl"
        lines = "".join(json.dumps(message) + "\n" for message in messages)
        put(self.spool / "new" / name, lines, self.spool / "tmp" / name)
        give_up_at = time.time() + (30 if self.host else 2)
        while self._daemon and any((self.spool / "new").iterdir()) and time.time() < give_up_at:
            time.sleep(0.02)

    def write_legacy_files(self, legacy: Legacy) -> bool:
        """False if an index still waits there."""
        key, at = home_key(legacy.person), self.now - legacy.age_days * DAY
        folder = self.state / "agents" / agent_of(key) / "sessions"
        if (folder / "sessions.json").exists():
            return False
        folder.mkdir(parents=True, exist_ok=True)
        timestamp = datetime.fromtimestamp(at / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        ids = [str(uuid.uuid5(uuid.NAMESPACE_OID, mark)) for mark in legacy.marks]
        for mark, session_id in zip(legacy.marks, ids, strict=True):
            message = {
                "role": "user",
                "content": [{"type": "text", "text": f"hello {mark}"}],
                "__openclaw": {"senderId": str(legacy.person)},
            }
            events: list[dict[str, object]] = [
                {"type": "session", "version": 3, "id": session_id},
                {"type": "message", "id": session_id[:8], "parentId": None, "message": message},
            ]
            lines = [json.dumps(event | {"timestamp": timestamp}) + "\n" for event in events]
            (folder / f"{session_id}.jsonl").write_text("".join(lines))
        entry = {
            "sessionId": ids[-1],
            "updatedAt": at,
            "chatType": "direct",
            "lastChannel": "telegram",
            "lastTo": f"telegram:{legacy.person}",
            "usageFamilySessionIds": ids,
        }
        put(folder / "sessions.json", json.dumps({key: entry}), self.root / "draft")
        return True
