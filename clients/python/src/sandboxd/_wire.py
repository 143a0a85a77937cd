"""HTTP on the server's Unix socket."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
from collections.abc import Generator, Iterator
from contextvars import ContextVar
from typing import Any

from ._decode import error_of
from ._errors import ServerConnectionError


class Canceller:
    """Lets one thread break off another's request. The server then ends the command."""

    def __init__(self) -> None:
        self.cancelled = False
        self.connection: socket.socket | None = None

    def cancel(self) -> None:
        self.cancelled = True
        if self.connection:
            with contextlib.suppress(OSError):  # it has closed already
                self.connection.shutdown(socket.SHUT_RDWR)


canceller: ContextVar[Canceller | None] = ContextVar("canceller", default=None)


class Wire:
    """Each request has a connection of its own, so threads can share this. A route is "METHOD PATH"."""

    def __init__(self, path: str) -> None:
        self._path = path

    def json(self, route: str, body: object = None) -> Any:
        return json.loads(self.read(route, body))

    def read(self, route: str, body: object = None) -> bytes:
        with self._open(route, body) as response:
            return response.read()

    def lines(self, route: str, body: object) -> Generator[bytes, None, None]:
        with self._open(route, body) as response:
            yield from response

    @contextlib.contextmanager
    def _open(self, route: str, body: object) -> Iterator[http.client.HTTPResponse]:
        method, path = route.split(" ")
        if isinstance(body, dict):
            body = json.dumps({name: value for name, value in body.items() if value is not None}).encode()
        try:
            with contextlib.closing(http.client.HTTPConnection("sandboxd")) as connection:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.connect(self._path)
                if watcher := canceller.get():
                    watcher.connection = connection.sock
                    if watcher.cancelled:
                        watcher.cancel()
                # The server may refuse a body before it has read it all. Its answer then says why.
                with contextlib.suppress(BrokenPipeError):
                    connection.request(method, path, body if isinstance(body, bytes) else None)
                with connection.getresponse() as response:
                    if response.status >= 300:
                        raise error_of(response.read())
                    yield response
        except (OSError, http.client.HTTPException) as cause:
            raise ServerConnectionError(f"sandboxd's server at {self._path} did not answer: {cause}") from cause
