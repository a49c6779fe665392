"""What Claude Code's later events say about a call that was let through."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from draftgate.adapters.claude.tools import OURS, PATHS, Json
from draftgate.client import Report

INTERRUPTED = Report("raised", message="Claude Code did not say how it ended.")

_IN_THE_BACKGROUND = "It went on running in the background, so how it ended is not recorded."
# Outside auto mode no event says that Claude Code itself refused a call, so its words to the model
# must. Any other words leave the outcome unknown.
_REFUSAL = re.compile(
    r"Permission to use \S+ .*has been denied"
    r"|Claude requested permissions to .* but you haven't granted it yet"
    r"|Cannot write to .* while in plan mode"
    r"|PreToolUse:\S+ hook error: "
    r"|PreToolUse hook for \S+ returned updatedInput that failed schema validation",
    re.DOTALL,
)
_LONGEST_MESSAGE = 2000


def of_use(event: Json) -> Report:
    """For PostToolUse, PostToolUseFailure and PermissionDenied."""
    if event["hook_event_name"] == "PermissionDenied":
        return _refused(event.get("reason", ""))
    if event["hook_event_name"] == "PostToolUseFailure":
        return INTERRUPTED if event.get("is_interrupt") else Report("erred", event["error"])
    response = event["tool_response"]
    if event["tool_name"] in PATHS:  # the response holds the whole file
        error = response.get("error") if isinstance(response, dict) else None
        return Report("erred", error) if error else Report("returned", "The file was written.")
    match response:
        case {"interrupted": True}:
            return INTERRUPTED
        case {"backgroundTaskId": str()} | {"taskId": str()} | {"isAsync": True}:
            return Report("returned", _IN_THE_BACKGROUND)
        case {"stdout": str(output), "stderr": str(errors)}:
            return Report("returned", "\n".join(filter(None, (output, errors))))
    return Report("returned", _as_text(response))


def of_silence(use: Json, batch: Json) -> Report | None:
    """For a call in PostToolBatch that none of those told of. None if this was its replay."""
    text = response if isinstance(response := use.get("tool_response"), str) else ""
    if re.match(rf"PreToolUse:\S+ hook error: {OURS}", text):
        return None
    if _REFUSAL.match(text) and not _has_answered(use["tool_use_id"], batch):
        return _refused(text)
    return INTERRUPTED


def _has_answered(call_id: str, batch: Json) -> bool:
    """Whether the transcript has those words as the tool's own, as when the hook after it died."""
    with suppress(OSError), Path(batch.get("transcript_path") or "").open("rb") as transcript:
        for line in (one for one in transcript if call_id.encode() in one):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for block in json.loads(line)["message"]["content"]:
                    if block.get("tool_use_id") == call_id and not block.get("is_error"):
                        return True
    return False


def _refused(why: str) -> Report:
    return Report("refused", message=f"Claude Code refused it: {why}"[:_LONGEST_MESSAGE])


def _as_text(response: Any) -> Any:
    """An MCP tool's answer, if it is nothing but text."""
    match response:
        case [{"type": "text", "text": str(text)}]:
            return text
    return response
