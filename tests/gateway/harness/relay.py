"""A relay between the worker and its gateway, to see the worker's calls and to time things by them."""

import contextlib
import json
import threading
from collections.abc import Callable
from typing import Any, Self

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.connection import Connection
from websockets.sync.server import serve

Call = dict[str, Any]
Answer = dict[str, Any]


class Relay:
    """Set the worker's `gateway.url` to `url`.

    Each call goes through `on_call` on its way, and each answer to it through `on_answer`.
    """

    def __init__(self, port: int) -> None:
        self.calls: list[Call] = []
        self.on_call: Callable[[Call], None] = lambda call: None
        self.on_answer: Callable[[Call, Answer], None] = lambda call, answer: None
        self._port = port
        self._server = serve(self._serve, "127.0.0.1", 0, max_size=None, ping_interval=None)
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def methods(self, key: str) -> list[str]:
        """The methods that were called for a session, in order."""
        return [call["method"] for call in self.calls if call["params"].get("key") == key]

    def _serve(self, worker: Connection) -> None:
        url = f"ws://127.0.0.1:{self._port}"
        with (
            contextlib.suppress(ConnectionClosed, OSError),
            connect(url, proxy=None, max_size=None, ping_interval=None) as gateway,
        ):
            by_id: dict[str, Call] = {}
            back = (gateway, worker, by_id)
            threading.Thread(target=self._pass_back, args=back, daemon=True).start()
            for frame in worker:
                call = json.loads(frame)
                self.calls.append(call)
                by_id[call["id"]] = call
                self.on_call(call)
                gateway.send(json.dumps(call))

    def _pass_back(self, gateway: Connection, worker: Connection, by_id: dict[str, Call]) -> None:
        with contextlib.suppress(ConnectionClosed):
            for frame in gateway:
                answer = json.loads(frame)
                if answer["type"] == "res":
                    self.on_answer(by_id[answer["id"]], answer)
                worker.send(json.dumps(answer))
        worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
