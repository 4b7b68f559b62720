"""The tests' own client for the gateway's WebSocket RPC, independent of the worker's."""

import contextlib
import json
import queue
import threading
import time
import uuid
from collections.abc import Sequence
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from harness.model import text_of

ANSWER_SECONDS = 180


class RpcError(Exception):
    """The gateway refused a call. `error` is its answer."""

    def __init__(self, method: str, error: dict[str, Any]) -> None:
        super().__init__(f"{method}: {error}")
        self.error = error


class Rpc:
    """One connection. Calls may come from several threads."""

    def __init__(
        self, port: int, token: str | dict[str, str], scopes: Sequence[str] = ("operator.admin",)
    ) -> None:
        """`token` may also be a whole `auth` object."""
        self.events: list[dict[str, Any]] = []
        """Every event so far, with its arrival time as `at`."""
        self._answers: dict[str, queue.SimpleQueue[dict[str, Any]]] = {}
        self._open = contextlib.ExitStack()
        self._socket = self._open.enter_context(
            connect(f"ws://127.0.0.1:{port}", proxy=None, max_size=None, ping_interval=None)
        )
        try:
            self._socket.recv(timeout=30)  # The challenge, which only a device has to sign.
            threading.Thread(target=self._read, daemon=True).start()
            self.call(
                "connect",
                minProtocol=4,
                maxProtocol=4,
                client={"id": "cli", "mode": "cli", "version": "0", "platform": "linux"},
                role="operator",
                scopes=list(scopes),
                auth={"token": token} if isinstance(token, str) else token,
            )
        except BaseException:
            self.close()
            raise

    def _read(self) -> None:
        with contextlib.suppress(ConnectionClosed):
            for text in self._socket:
                frame = json.loads(text)
                if frame["type"] == "event":
                    self.events.append(frame | {"at": time.time()})
                elif answers := self._answers.get(frame["id"]):
                    answers.put(frame)
        for answers in list(self._answers.values()):
            answers.put({"ok": False, "error": {"code": "CLOSED"}})

    def _request(self, method: str, params: dict[str, Any], answer_count: int) -> Any:
        request_id = uuid.uuid4().hex
        answers = self._answers[request_id] = queue.SimpleQueue()
        request = {"type": "req", "id": request_id, "method": method, "params": params}
        try:
            self._socket.send(json.dumps(request))
            for _ in range(answer_count):
                answer = answers.get(timeout=ANSWER_SECONDS)
                if not answer["ok"]:
                    raise RpcError(method, answer.get("error", answer))
            return answer.get("payload")
        except queue.Empty:
            raise TimeoutError(f"no answer to {method} in {ANSWER_SECONDS} s") from None
        finally:
            del self._answers[request_id]

    def call(self, method: str, /, **params: Any) -> Any:
        return self._request(method, params, 1)

    def turn(self, key: str, text: str, **params: Any) -> Any:
        """Runs a whole model turn in a session, as the owner, and returns the run's result."""
        turn = {"sessionKey": key, "message": text, "idempotencyKey": uuid.uuid4().hex}
        return self._request("agent", turn | params, 2)

    def sessions(self, **params: Any) -> dict[str, dict[str, Any]]:
        """`sessions.list`, by key. Pass `archived=True` for the archived rows."""
        rows = self.call("sessions.list", limit=100_000, **params)["sessions"]
        return {row["key"]: row for row in rows}

    def history(self, key: str) -> list[tuple[str, str]]:
        """`chat.history`, as role and text."""
        messages = self.call("chat.history", sessionKey=key, limit=1000)["messages"]
        return [(message["role"], text_of(message)) for message in messages]

    def close(self) -> None:
        self._open.close()
