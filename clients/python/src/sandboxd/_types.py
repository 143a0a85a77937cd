"""What the server sends. Fields keep its names, so that docs/records.md describes these too."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

_MOST_SHOWN = 5


@dataclass(frozen=True)
class Violation:
    decision: Literal["deny", "warn"]
    kind: str
    operation: str
    target: str
    reason: str
    binary: str = ""
    run_id: str = ""
    policies: list[str] = field(default_factory=list)
    fix: str = ""
    """A policy file that would allow it, where that is safe to offer."""


@dataclass(frozen=True)
class Change:
    path: str
    change: Literal["created", "modified", "deleted", "renamed", "metadata"]
    renamed_from: str = ""


@dataclass(frozen=True)
class Result:
    """How a command ended. One that fails, or is refused, is a result too."""

    run_id: str
    exit_code: int
    reason: str
    error: str = ""
    stdout: str = ""
    stderr: str = ""
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    violations: list[Violation] = field(default_factory=list)
    background_violations: list[Violation] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    undo_complete: bool = False
    warnings: list[str] = field(default_factory=list)
    left_running: bool = False

    def explain(self) -> str:
        """Says what was blocked, in words for a model. It is empty if nothing was."""
        blocked = [v for v in self.violations + self.background_violations if v.decision == "deny"]
        lines = [f"blocked {v.operation} {v.target}: {v.reason}" for v in blocked[:_MOST_SHOWN]]
        if len(blocked) > _MOST_SHOWN:
            lines.append(f"and {len(blocked) - _MOST_SHOWN} more")
        if blocked:
            lines.append("Trying again will not help. Do without it, or ask the user to allow it.")
        elif self.error:
            lines.append(self.error)
        return "\n".join(f"sandboxd: {_one_line(line)}" for line in lines)


def _one_line(text: str) -> str:
    """A tool chooses the names in a violation, and must not be able to add a line of ours."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@dataclass(frozen=True)
class Chunk:
    """A piece of a streamed command's output."""

    type: Literal["stdout", "stderr"]
    data: str
    data_bytes: bytes


@dataclass(frozen=True)
class ApprovalEvent:
    id: str
    outcome: str
    shown: str = ""
    """The request, laid out for a person."""


Event = Chunk | Violation | ApprovalEvent | Result


@dataclass(frozen=True)
class Output:
    """A piece of a background command's output."""

    data: str
    data_bytes: bytes
    next_offset: int
    ended: bool


@dataclass(frozen=True)
class Approval:
    id: str
    state: str
    summary: str = ""
    detail: str = ""
    reason: str = ""
    task: str = ""
    session: str = ""
    expires: str = ""


@dataclass(frozen=True)
class Granted:
    approved: bool
    widens: str = ""
    id: str = ""
    reason: str = ""
    until: str = ""


@dataclass(frozen=True)
class Undone:
    changes: list[Change] = field(default_factory=list)
    run_id: str = ""
    """Undo this run to take the undo back."""
