"""One release of the real gateway, run in a scratch home."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from websockets.exceptions import WebSocketException

from harness import releases
from harness.home import TOKEN, Home
from harness.rpc import Rpc, RpcError
from harness.waiting import wait_for


class GatewayExited(Exception):
    def __init__(self, code: int, log: str) -> None:
        super().__init__(f"the gateway exited with {code}:\n{log[-4000:]}")
        self.code = code


def _has_live_thread(group: int) -> bool:
    """A process keeps its locks and its port until its last thread has ended."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            # The first thread stays as a zombie until the process is reaped; the others just go.
            status = (process / "status").read_text(errors="replace")
            has_ended = "\nState:\tZ" in status and "\nThreads:\t1\n" in status
            if os.getpgid(int(process.name)) == group and not has_ended:
                return True
    return False


class Gateway:
    def __init__(self, release: str, home: Home) -> None:
        self.release = release
        self.home = home
        self.env = releases.environment(release, home.path)
        self.auth = {"token": TOKEN}
        self.log_file = home.path / "gateway.log"
        self._process: subprocess.Popen[bytes] | None = None
        self._rpc: Rpc | None = None

    @property
    def port(self) -> int:
        return int(self.home.config["gateway"]["port"])

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def rpc(self) -> Rpc:
        """An admin connection, open from `start` until `stop` or `kill`."""
        assert self._rpc, "the gateway has not been started"
        return self._rpc

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def cli(self, *args: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs `openclaw ARGS`."""
        done = subprocess.run(
            releases.command(self.release, *args),
            env=self.env,
            cwd=self.home.path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert not check or done.returncode == 0, f"openclaw {args}:\n{done.stdout}{done.stderr}"
        return done

    def launch(self) -> None:
        """Starts the process and returns at once; `wait_until_ready` completes the start."""
        assert not self.running, "the gateway is already running"
        with self.log_file.open("ab") as log:
            self._process = subprocess.Popen(
                releases.command(self.release, "gateway", "run"),
                env=self.env,
                cwd=self.home.path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_until_ready(self) -> Rpc:
        """Raises `GatewayExited` if the gateway gives up instead."""
        self._rpc = wait_for(self._try_connect, f"openclaw {self.release} to listen", 300)
        return self._rpc

    def start(self) -> Rpc:
        self.launch()
        return self.wait_until_ready()

    def _try_connect(self) -> Rpc | None:
        assert self._process
        if (code := self._process.poll()) is not None:
            raise GatewayExited(code, self.log)
        try:
            return Rpc(self.port, self.auth)
        except (OSError, WebSocketException):
            return None
        except RpcError as refusal:
            if refusal.error["code"] not in ("UNAVAILABLE", "CLOSED"):
                raise
            return None

    def stop(self) -> None:
        """A clean shutdown."""
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(timeout=120)
            finally:
                self.kill()

    def kill(self) -> None:
        """A crash: SIGKILL for the gateway and its children."""
        if self._process:
            group = self._process.pid
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
            self._process.wait()
            # That may be only a launcher, and the gateway its child.
            wait_for(lambda: not _has_live_thread(group), "the gateway to end")
        if self._rpc:
            self._rpc.close()
        self._process = self._rpc = None
