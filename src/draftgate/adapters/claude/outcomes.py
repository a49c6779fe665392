"""What Claude Code's later events say about a call that was let through."""

import json
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from draftgate.adapters.claude.tools import OURS, PATHS, SHELLS, Json
from draftgate.client import Report

Sleep = Callable[[float], Awaitable[None]]

INTERRUPTED = Report("raised", message="Claude Code did not say how it ended.")

_IN_THE_BACKGROUND = "It went on running in the background, so how it ended is not recorded."
# Outside auto mode no event says that Claude Code itself refused a call, so its words to the model
# must. Any other words leave the outcome unknown.
_REFUSAL = (
    r"Permission to use {tool} .*has been denied"
    r"|Claude requested permissions to use {tool}\b.* but you haven't granted it yet"
    r"|PreToolUse:{tool} hook error: "
    r"|PreToolUse hook for {tool} returned updatedInput that failed schema validation"
)
_REFUSAL_OF_A_PATH = (
    r"|Claude requested permissions to (?!use ).* but you haven't granted it yet"
    r"|Cannot write to .* while in plan mode"
)
_LONGEST_MESSAGE = 2000
_LOOKS, _LOOK_EVERY = 20, 0.1  # seconds. The transcript is written a moment after the event.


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


async def of_silence(use: Json, batch: Json, sleep: Sleep) -> Report | None:
    """For a call in PostToolBatch that none of those told of. None if this was its replay."""
    text = response if isinstance(response := use.get("tool_response"), str) else ""
    if re.match(rf"PreToolUse:\S+ hook error: {OURS}", text):
        return None
    # The words may be the tool's own, if the hook after it died. Only the transcript tells which.
    for _ in range(_LOOKS if _is_a_refusal(text, use["tool_name"]) else 0):
        if result := _result_in(batch.get("transcript_path") or "", use["tool_use_id"]):
            return _refused(text) if result.get("is_error") else INTERRUPTED
        await sleep(_LOOK_EVERY)
    return INTERRUPTED


def _is_a_refusal(text: str, tool: str) -> bool:
    of_a_path = _REFUSAL_OF_A_PATH if tool in (*PATHS, *SHELLS) else ""
    pattern = _REFUSAL.format(tool=re.escape(tool)) + of_a_path
    return bool(re.match(pattern, text, re.DOTALL))


def _result_in(transcript: str, call_id: str) -> Json | None:
    with suppress(OSError), Path(transcript).open("rb") as lines:
        for line in (one for one in lines if call_id.encode() in one):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for block in json.loads(line)["message"]["content"]:
                    if block.get("tool_use_id") == call_id:
                        return dict(block)
    return None


def _refused(why: str) -> Report:
    return Report("refused", message=f"Claude Code refused it: {why}"[:_LONGEST_MESSAGE])


def _as_text(response: Any) -> Any:
    """An MCP tool's answer, if it is nothing but text."""
    match response:
        case [{"type": "text", "text": str(text)}]:
            return text
    return response
