from __future__ import annotations

from ._types import Violation


class SandboxdError(Exception):
    """The server refused a request. `code` is one of those in docs/serve.md."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class ServerConnectionError(SandboxdError):
    """The server could not be started or reached, or broke off its answer."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "connection")


class NotFoundError(SandboxdError):
    """There is no such file, run, session, policy or request."""


class BusyError(SandboxdError):
    """A limit of the server's has been reached. Try again later."""


class DeniedError(SandboxdError):
    """The policy refused a file."""

    def __init__(self, message: str, violation: Violation) -> None:
        super().__init__(message, "forbidden")
        self.violation = violation


class ConflictError(SandboxdError):
    """Nothing was changed. For an undo, `conflicts` says why, by path."""

    def __init__(self, message: str, conflicts: dict[str, str]) -> None:
        super().__init__(message, "conflict")
        self.conflicts = conflicts
