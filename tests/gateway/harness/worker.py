"""The sessionwarden binary, run as the user of a scratch home."""

import contextlib
import itertools
import json
import os
import sqlite3
import subprocess
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from harness.home import Home


class Worker:
    def __init__(self, home: Home) -> None:
        self.binary = os.environ["SESSIONWARDEN_BIN"]
        self.home = home
        self.folder = home.state / "sessionwarden"
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(home.path), "TZ": "UTC"}
        self.log_file = home.path / "worker.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._file_numbers = itertools.count()

    @property
    def log(self) -> str:
        """What the processes from `start` have printed."""
        return self.log_file.read_text() if self.log_file.exists() else ""

    def run(self, *args: str, code: int | None = 0) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end, and checks its exit code unless `code` is None."""
        done = subprocess.run(
            [self.binary, *args],
            env=self.env,
            cwd=self.home.path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert code in (None, done.returncode), (
            f"sessionwarden {args} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        return done

    def json(self, *args: str, code: int | None = 0) -> Any:
        return json.loads(self.run(*args, "--json", code=code).stdout)

    def run_until_crash(self, point: str, *args: str) -> None:
        """Runs a command that has to die at this crash point."""
        self.env["SESSIONWARDEN_TEST_CRASH"] = point
        try:
            self.run(*args, code=-9)
        finally:
            del self.env["SESSIONWARDEN_TEST_CRASH"]

    def actions(self, key: str) -> list[str]:
        """What the journal's history says was done to a session, oldest first."""
        with contextlib.closing(sqlite3.connect(self.folder / "journal.sqlite")) as journal:
            sql = "SELECT deed FROM history WHERE key = ? ORDER BY id"
            return [action for (action,) in journal.execute(sql, [key])]

    def start(self, *args: str) -> subprocess.Popen[bytes]:
        """Starts the daemon, or with `args` any command, in the background."""
        assert not self._process or self._process.poll() is not None, "already running"
        with self.log_file.open("ab") as log:
            self._process = subprocess.Popen(
                [self.binary, *args],
                env=self.env,
                cwd=self.home.path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self._process

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit code."""
        assert self._process, "not started"
        self._process.terminate()
        return self._process.wait(timeout=60)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def shift_clock(self, **offset: float) -> None:
        """Stops the worker's clock at the real time plus `timedelta(**offset)`."""
        self.set_clock(time.time() + timedelta(**offset).total_seconds())

    def set_clock(self, epoch_seconds: float) -> None:
        clock, draft = self.home.path / "clock", self.home.path / "clock.draft"
        draft.write_text(str(int(epoch_seconds * 1000)))
        draft.replace(clock)
        self.env["SESSIONWARDEN_TEST_CLOCK"] = str(clock)

    def configure(self, settings: dict[str, Any]) -> None:
        """Replaces the worker's own config file."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        draft = self.folder / "config.draft"
        draft.write_text(json.dumps(settings))
        draft.replace(self.folder / "config.json5")

    def spool(self, *messages: dict[str, Any]) -> None:
        """Drops one file with these messages into the spool, as a producer does."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        for name in ("tmp", "new"):
            (self.folder / "spool" / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self.folder / f"spool/tmp/{next(self._file_numbers):06}.jsonl"
        draft.write_text("".join(json.dumps(message) + "\n" for message in messages))
        draft.rename(self.folder / "spool/new" / draft.name)

    def spooled(self, folder: str = "new") -> list[Path]:
        """The files in `spool/new` or `spool/failed`."""
        return sorted((self.folder / "spool" / folder).glob("*"))
