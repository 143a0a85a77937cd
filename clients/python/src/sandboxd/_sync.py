from __future__ import annotations

import base64
import contextlib
import math
import os
from collections.abc import Generator, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict
from urllib.parse import quote

from ._decode import build, event_of
from ._errors import NotFoundError, ServerConnectionError
from ._server import PrivateServer
from ._types import Approval, Change, Event, Granted, Output, Result, Undone
from ._wire import Wire

if TYPE_CHECKING:
    from typing_extensions import Unpack

Path = str | os.PathLike[str]
CommandLine = str | Sequence[str]
"""A string goes to the shell, and keeps its `cd` and `export` for the next. A list runs as it is."""

_LONG_POLL_SECONDS = 60


class Options(TypedDict, total=False):
    cwd: Path
    env: Mapping[str, str]
    stdin: str | bytes
    timeout: float
    """In seconds. It can only shorten the policy's limit."""
    tty: bool
    task: str
    run_id: str


def _bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else bytes(data)


def _base64(data: str | bytes) -> str:
    return base64.b64encode(_bytes(data)).decode()


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds * 1000)}ms"


def _quoted(text: Path) -> str:
    return quote(os.fsencode(text), safe="")


class Session:
    """A sandbox that lasts until it is closed. Its commands share their processes, listeners, HOME and TMPDIR.

    `policy` lists presets or files, and by default is what `sandboxd run` would use in the workdir.
    With `socket` or $SANDBOXD_SOCKET, that server is used, and `policy` names one of its policies.
    Otherwise the session starts a server of its own, from `binary`, $SANDBOXD_BIN or the PATH.
    """

    def __init__(
        self,
        policy: Path | Sequence[Path] = (),
        *,
        workdir: Path | None = None,
        socket: Path | None = None,
        binary: Path | None = None,
        task: str | None = None,
        agent: str | None = None,
    ) -> None:
        policies = [os.fspath(p) for p in ([policy] if isinstance(policy, str | os.PathLike) else policy)]
        socket = socket or os.environ.get("SANDBOXD_SOCKET")
        request = {"policy": "default", "task": task, "agent": agent}
        self._server: PrivateServer | None = None
        if not socket:
            program = os.fspath(binary or os.environ.get("SANDBOXD_BIN") or "sandboxd")
            self._server = PrivateServer(program, policies, os.path.abspath(workdir or "."))
            socket = self._server.socket
        elif len(policies) > 1:
            raise ValueError("a running server takes the name of one policy")
        else:
            request.update(policy=policies[0] if policies else "default", workdir=os.fspath(workdir) if workdir else None)
        self._wire = Wire(os.fspath(socket))
        try:
            opened = self._wire.json("POST /v1/sessions", request)
        except BaseException:
            self._stop_server()
            raise
        self.id: str = opened["id"]
        self.workdir: str = opened["workdir"]
        self._path = f"/v1/sessions/{self.id}"

    def run(self, command: CommandLine, **options: Unpack[Options]) -> Result:
        """Runs a command until it returns."""
        return build(Result, self._wire.json("POST /v1/runs", self._request(command, options)))

    def stream(self, command: CommandLine, **options: Unpack[Options]) -> Generator[Event, None, None]:
        """Gives output, violations and approvals as they come, and last the result. Closing it early kills the command."""
        with contextlib.closing(self._wire.lines("POST /v1/runs", {**self._request(command, options), "stream": True})) as lines:
            for line in lines:
                if event := event_of(line):
                    yield event

    def start(self, command: CommandLine, **options: Unpack[Options]) -> Command:
        """Leaves a command running in the background."""
        run_id = self._wire.json("POST /v1/runs", {**self._request(command, options), "background": True})["run_id"]
        return Command(self._wire, self._run_path(run_id), run_id)

    def read_file(self, path: Path) -> bytes:
        """A relative path starts at the workdir. The policy judges it as it would a tool's."""
        return self._wire.read(f"GET {self._path}/files?path={_quoted(path)}")

    def write_file(self, path: Path, data: str | bytes) -> str:
        """Makes the directories above the file too. Returns a run id, for `undo`."""
        return str(self._wire.json(f"PUT {self._path}/files?path={_quoted(path)}", _bytes(data))["run_id"])

    def changes(self, run_id: str) -> list[Change]:
        return [build(Change, each) for each in self._wire.json(f"GET {self._run_path(run_id)}/changes")["changes"]]

    def diff(self, run_id: str) -> bytes:
        """A patch that `git apply` takes."""
        return self._wire.read(f"GET {self._run_path(run_id)}/diff")

    def undo(self, run_id: str, *, since: bool = False, paths: Sequence[str] | None = None) -> Undone:
        """Takes back a run, or some paths of it. `since` takes back the session's later runs too."""
        return build(Undone, self._wire.json(f"POST {self._run_path(run_id)}/undo", {"since": since, "paths": paths}))

    def approvals(self) -> list[Approval]:
        """This session's requests that wait, or still hold."""
        listed = [build(Approval, each) for each in self._wire.json("GET /v1/approvals")["approvals"]]
        return [approval for approval in listed if approval.session == self.id]

    def approve(self, approval_id: str, *, lasting: str | None = None) -> Approval:
        """Allows it once, or lasting for the "session" or a time such as "1h"."""
        return self._answer(approval_id, {"decision": "approve", "for": lasting})

    def deny(self, approval_id: str, reason: str | None = None) -> Approval:
        """Refuses a request, or revokes an approval. The agent is told the reason."""
        return self._answer(approval_id, {"decision": "deny", "reason": reason})

    def propose(
        self,
        task: str,
        *,
        hosts: Sequence[str] = (),
        read: Sequence[str] = (),
        write: Sequence[str] = (),
        commands: Sequence[str] = (),
        lasting: str | None = None,
    ) -> Granted:
        """Asks for all that a task will need, and waits for the answer. The policy needs `on_violation: ask`."""
        plan = {"task": task, "hosts": hosts, "read": read, "write": write, "commands": commands, "for": lasting}
        return build(Granted, self._wire.json(f"POST {self._path}/plans", plan))

    def close(self) -> None:
        """Kills its processes, and stops its server if that is its own."""
        try:
            with contextlib.suppress(NotFoundError, ServerConnectionError):  # it has ended already
                self._wire.read(f"DELETE {self._path}")
        finally:
            self._stop_server()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _stop_server(self) -> None:
        if self._server:
            self._server.stop()

    def _answer(self, approval_id: str, answer: dict[str, str | None]) -> Approval:
        return build(Approval, self._wire.json(f"POST /v1/approvals/{_quoted(approval_id)}", answer))

    def _run_path(self, run_id: str) -> str:
        return f"{self._path}/runs/{_quoted(run_id)}"

    def _request(self, command: CommandLine, options: Options) -> dict[str, object]:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"there is no option {min(unknown)}")
        request: dict[str, object] = {**options, "session": self.id}
        request.update({"command": command} if isinstance(command, str) else {"argv": list(command)})
        if "stdin" in options:
            request.update(stdin=None, stdin_base64=_base64(options["stdin"]))
        if "timeout" in options:
            request["timeout"] = _duration(options["timeout"])
        if "cwd" in options:
            request["cwd"] = os.fspath(options["cwd"])
        if "env" in options:
            request["env"] = dict(options["env"])
        return request


class Command:
    """One command of a session, which may still be running. `Session.start` makes it."""

    def __init__(self, wire: Wire, path: str, run_id: str) -> None:
        self._wire = wire
        self._path = path
        self.run_id = run_id

    def read(self, offset: int = 0, wait: float = 0) -> Output:
        """What it has written to either stream, from an offset on. If that is nothing yet, waits up to `wait` seconds."""
        waiting = f"&wait={_duration(wait)}" if wait > 0 else ""
        return build(Output, self._wire.json(f"GET {self._path}/output?offset={offset}{waiting}"))

    def follow(self, offset: int = 0) -> Generator[Output, None, None]:
        """Its output until it ends. Closing this early leaves the command running."""
        while True:
            part = self.read(offset, _LONG_POLL_SECONDS)
            if part.data_bytes:
                yield part
            if part.ended:
                return
            offset = part.next_offset

    def wait(self) -> Result:
        while True:
            if result := self._wire.json(f"GET {self._path}?wait={_duration(_LONG_POLL_SECONDS)}").get("result"):
                return build(Result, result)

    def write(self, data: str | bytes) -> None:
        self._wire.read(f"POST {self._path}/input", {"data_base64": _base64(data)})

    def close_input(self) -> None:
        """On a terminal, this types Ctrl-D."""
        self._wire.read(f"POST {self._path}/input", {"close": True})

    def resize(self, rows: int, columns: int) -> None:
        self._wire.read(f"POST {self._path}/resize", {"rows": rows, "columns": columns})

    def signal(self, name: str) -> None:
        """Sends a signal, such as "INT", to each of its processes."""
        self._wire.read(f"POST {self._path}/signal", {"signal": name})

    def kill(self) -> None:
        """Returns once it, and all that it started, has ended."""
        self._wire.read(f"DELETE {self._path}")
