"""The HTTP side of the mocks."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockServer:
    """Serves `respond` on a free loopback port, from threads of this process."""

    def __init__(self) -> None:
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def log_message(self, format: str, *args: object) -> None:
                pass

            def do_POST(self) -> None:
                # A gateway that aborts a run, or is killed, hangs up at any point.
                with contextlib.suppress(OSError):
                    length = int(self.headers.get("Content-Length", 0))
                    request = self.rfile.read(length)
                    if len(request) < length:
                        return
                    status, content_type, body = mock.respond(self.path, request)
                    self.send_response(status)
                    self.send_header("Content-Type", content_type)
                    self.send_header("Content-Length", str(len(body.encode())))
                    self.end_headers()
                    self.wfile.write(body.encode())

            do_GET = do_POST

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        self._classes = Server, Handler
        self._listen(0)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def _listen(self, port: int) -> None:
        server, handler = self._classes
        self._server: ThreadingHTTPServer = server(("127.0.0.1", port), handler)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def respond(self, path: str, body: bytes) -> tuple[int, str, str]:
        """Returns status, content type and body."""
        raise NotImplementedError

    def reopen(self) -> None:
        """After `close`, on the same port."""
        self._listen(self._server.server_port)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
