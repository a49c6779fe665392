"""Tools and actions in MCP's form."""

from typing import Any

from mcp import MCPError
from pydantic_core import to_json, to_jsonable_python

from draftgate import telling
from draftgate.canonical import JsonObject, encode
from draftgate.mcp import wording
from draftgate.mcp.deliveries import LARGEST_EVENT
from draftgate.names import portable
from draftgate.states import HAS_RUN, State
from draftgate.views import ActionView, ToolView

ACTION_KEY = "dev.draftgate/action"

_FACTS = ("id", "state", "url", "code", "next_check_at", "undo_id", "replaces")


def definition(tool: ToolView, is_modern: bool) -> JsonObject:
    own = {"description": tool.description, "inputSchema": tool.input_schema}
    listed = {**(tool.definition or own), "name": portable(tool.name)}
    listed.pop("execution", None)  # tasks are not offered
    if not is_modern and listed.get("outputSchema", {}).get("type") != "object":
        listed.pop("outputSchema", None)  # the handshake revisions have no other kind
    believed = {"destructiveHint": tool.effect == "irreversible", "idempotentHint": tool.idempotent}
    # Clients skip their own questions for a read, so this one hint is never the upstream's word.
    is_read = {"readOnlyHint": tool.effect == "read"}
    return listed | {"annotations": believed | listed.get("annotations", {}) | is_read}


def text(said: str, is_error: bool = False) -> JsonObject:
    return {"content": [{"type": "text", "text": said}], "isError": is_error}


def value(result: Any) -> JsonObject:
    written = text(result if isinstance(result, str) else to_json(result).decode())
    return written | {"structuredContent": result} if isinstance(result, dict) else written


def outcome(action: ActionView) -> JsonObject | MCPError:
    """How the action stands.

    All but the tool's own result is marked as an error, for a client holds any other answer against
    the tool's output schema.
    """
    then_wait = wording.how_to_wait(action)
    if action.in_progress:
        result = text(wording.in_progress(action), is_error=True)
    elif action.state not in HAS_RUN or telling.has_lost_result(action):
        result = text(telling.ended(action, then_wait), is_error=True)
    elif not action.upstream:
        result = text(f"{action.tool} has run.") if action.result is None else value(action.result)
    elif "content" not in action.result and "error" in action.result:
        if not action.amendment:
            return MCPError(**action.result["error"])
        result = text(to_json(action.result).decode(), is_error=True)
    else:
        result = action.result
    if action.state in HAS_RUN:
        result = _noted(result, telling.remarks(action, then_wait))
    return about(action, _as_amended(action, result))


def already_done(action: ActionView, would_mislead: bool) -> JsonObject | None:
    """In place of a result that would mislead without a note, or that may not arrive at all.

    Some clients show a model only `structuredContent`, where no note can go.
    """
    has_result = action.state in HAS_RUN and not action.erased_at
    if has_result and (would_mislead or len(encode(action.result)) > LARGEST_EVENT // 3):
        return about(action, text(wording.already_done(action), is_error=True))
    return None


def joined(action: ActionView) -> JsonObject | MCPError:
    """The outcome for a call that did not itself begin the action, and cannot know that."""
    told = outcome(action)
    if isinstance(told, MCPError) or action.erred or "content" not in told:
        return told
    if action.state in (State.DENIED, State.UNKNOWN):  # calling again would change nothing
        return told
    return _noted(told, [wording.joined(action)])


def _as_amended(action: ActionView, result: JsonObject) -> JsonObject:
    """The note comes first, and no `structuredContent` is left for a client to show instead."""
    if not action.amendment:
        return result
    said = text(telling.amended(action, action.amendment))["content"]
    told = {**result, "content": [*said, *result.get("content", ())]}
    if "structuredContent" in told:
        structured = value(told.pop("structuredContent"))["content"]
        told |= {"content": [*said, *(result.get("content") or structured)], "isError": True}
    return told


def _noted(result: JsonObject, notes: list[str]) -> JsonObject:
    if not notes or "content" not in result:
        return result
    return result | {
        "content": [*result["content"], *({"type": "text", "text": note} for note in notes)]
    }


def about(action: ActionView, result: JsonObject) -> JsonObject:
    facts = {name: to_jsonable_python(fact) for name in _FACTS if (fact := getattr(action, name))}
    return result | {"_meta": {**result.get("_meta", {}), ACTION_KEY: facts}}


def for_the_wire(result: JsonObject, is_modern: bool) -> JsonObject:
    if is_modern:
        return {"resultType": "complete"} | result
    if not isinstance(result.get("structuredContent", {}), dict):
        return {key: member for key, member in result.items() if key != "structuredContent"}
    return result
