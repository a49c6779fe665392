"""From Claude Code's use of a tool to the call that people approve, and back."""

import shlex
from functools import partial
from pathlib import Path

from draftgate.adapters.claude import edits
from draftgate.adapters.claude.tools import PATHS, SHELLS, Json
from draftgate.authoring import Description, Refused
from draftgate.client import ToolCall

_LONGEST_RATIONALE = 2000
_FITS_A_LINE = 100


def call_of(event: Json) -> ToolCall:
    tool, input, folder = event["tool_name"], dict(event["tool_input"]), event["cwd"]
    rationale, describe = None, None
    if tool in SHELLS:
        # The model's account of a command is no part of it. Reworded, it would dodge a rejection.
        rationale = input.pop("description", "")[:_LONGEST_RATIONALE]
        input["cwd"] = folder
        describe = partial(_describe_command, input.get("command", ""))
    elif tool in PATHS:
        describe = partial(edits.describe, tool, input, folder)
    ids = event["session_id"], event["tool_use_id"]
    return ToolCall(tool, input, *ids, describe=describe, rationale=rationale)


def input_of(event: Json, params: Json) -> Json:
    """What the tool is to run with, given the approved parameters."""
    if event["tool_name"] not in SHELLS:
        return params
    input = dict(params)
    if (folder := str(input.pop("cwd", ""))) != event["cwd"]:  # resumed, or amended
        if event["tool_name"] != "Bash" or not Path(folder).is_absolute():
            raise Refused("A hook cannot change to that folder. Put `cd` in the command instead.")
        input["command"] = f"cd {shlex.quote(folder)} || exit\n{input.get('command', '')}"
    return input | {key: one for key, one in event["tool_input"].items() if key == "description"}


def _describe_command(command: str) -> Description:
    """A summary never holds part of a command, which might pass for the whole."""
    if 0 < len(command) <= _FITS_A_LINE and command.isprintable():
        return Description(f"Run: {command}")
    lines = command.strip().count("\n") + 1
    size = f"{lines:,} lines" if lines > 1 else f"{len(command):,} characters"
    return Description(f"Run a command of {size}" if command else "")
