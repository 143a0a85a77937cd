"""Turns the server's JSON into our types."""

from __future__ import annotations

import base64
import json
from typing import Any, TypeVar

from ._errors import BusyError, ConflictError, DeniedError, NotFoundError, SandboxdError
from ._types import ApprovalEvent, Change, Chunk, Event, Result, Violation

T = TypeVar("T")


def build(kind: type[T], sent: dict[str, Any]) -> T:
    """Leaves out the fields that a later server has added."""
    known = vars(kind)["__dataclass_fields__"]
    values = {("renamed_from" if name == "from" else name): value for name, value in sent.items() if value is not None}
    for name in ("data", "stdout", "stderr"):
        # The server adds the exact bytes wherever its text could not hold them.
        exact = values.get(f"{name}_base64")
        values[f"{name}_bytes"] = base64.b64decode(exact) if exact else values.get(name, "").encode()
    for name, item in (("violations", Violation), ("background_violations", Violation), ("changes", Change)):
        values[name] = [build(item, each) for each in values.get(name, [])]
    return kind(**{name: value for name, value in values.items() if name in known})


def event_of(line: bytes) -> Event | None:
    sent = json.loads(line)
    match sent["type"]:
        case "stdout" | "stderr":
            return build(Chunk, sent)
        case "violation":
            return build(Violation, sent)
        case "approval":
            return build(ApprovalEvent, sent)
        case "result":
            return build(Result, sent["result"])
    return None


def error_of(body: bytes) -> SandboxdError:
    sent = json.loads(body)
    message, code = sent["error"], sent["code"]
    if "violation" in sent:
        return DeniedError(message, build(Violation, sent["violation"]))
    if code == "conflict":
        return ConflictError(message, {each["path"]: each["reason"] for each in sent.get("conflicts", [])})
    return {"not_found": NotFoundError, "busy": BusyError}.get(code, SandboxdError)(message, code)
