"""Run an agent's commands in sandboxd: every denial explained, every change shown, any run undone."""

from ._async import AsyncCommand, AsyncSession
from ._errors import BusyError, ConflictError, DeniedError, NotFoundError, SandboxdError, ServerConnectionError
from ._sync import Command, Session
from ._types import Approval, ApprovalEvent, Change, Chunk, Event, Granted, Output, Result, Undone, Violation

__all__ = [
    "Approval",
    "ApprovalEvent",
    "AsyncCommand",
    "AsyncSession",
    "BusyError",
    "Change",
    "Chunk",
    "Command",
    "ConflictError",
    "DeniedError",
    "Event",
    "Granted",
    "NotFoundError",
    "Output",
    "Result",
    "SandboxdError",
    "ServerConnectionError",
    "Session",
    "Undone",
    "Violation",
]
