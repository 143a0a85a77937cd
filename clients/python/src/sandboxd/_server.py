from __future__ import annotations

import os
import subprocess
import tempfile
import threading
import uuid
from typing import IO, cast

from ._errors import ServerConnectionError


class PrivateServer:
    """A server that ends when its stdin does, so that it cannot outlive this process."""

    def __init__(self, binary: str, policies: list[str], workdir: str) -> None:
        self.socket = os.path.join(tempfile.gettempdir(), f"sandboxd-{uuid.uuid4()}.sock")
        argv = [binary, "serve", "--private", "--socket", self.socket, "--root", workdir, *(f"--policy={p}" for p in policies)]
        try:
            # In a session of its own, so that Ctrl-C is for our caller to act on.
            self._process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
            )
        except OSError as cause:
            raise ServerConnectionError(f"{binary} could not be started; put it on the PATH, or set SANDBOXD_BIN") from cause
        stderr = cast(IO[bytes], self._process.stderr)
        said = b""
        for line in stderr:
            if b"listening on" in line:
                threading.Thread(target=_discard, args=[stderr], daemon=True).start()
                return
            said += line
        stderr.close()
        self.stop()
        raise ServerConnectionError(said.decode(errors="replace").strip() or f"{binary} ended without a word")

    def stop(self) -> None:
        cast(IO[bytes], self._process.stdin).close()
        self._process.wait()


def _discard(stream: IO[bytes]) -> None:
    """Keeps a full pipe from holding up the server."""
    with stream:
        for _ in stream:
            pass
