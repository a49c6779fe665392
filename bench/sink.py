"""A target on loopback, which takes any POST and keeps count."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

DOWN = "/down"
"""The path at which it answers 503."""


class Sink(NamedTuple):
    url: str
    requests: Counter[str]
    """By path."""


@contextmanager
def listening() -> Iterator[Sink]:
    requests, counting = Counter[str](), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            with counting:
                requests[self.path] += 1
            is_down = self.path == DOWN
            self.send_response_only(HTTPStatus.SERVICE_UNAVAILABLE if is_down else HTTPStatus.OK)
            self.send_header("Content-Length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield Sink(f"http://127.0.0.1:{server.server_port}", requests)
        finally:
            server.shutdown()
