"""Claude Code's tools. One that is not known to be free is gated."""

import re
from collections.abc import Collection
from typing import Any

from draftgate.errors import ConfigError

Json = dict[str, Any]

OURS = "draftgate: "
"""Starts each reason that a hook gives."""
SERVER = "draftgate"
"""The MCP server whose tools the gateway gates by itself."""
SHELLS = ("Bash", "PowerShell", "Monitor")
PATHS = {"Edit": "file_path", "Write": "file_path", "NotebookEdit": "notebook_path"}

OF_ONE_USE = ("PostToolUse", "PostToolUseFailure", "PermissionDenied")
AFTER_USE = (*OF_ONE_USE, "PostToolBatch")
"""The events that may tell how a call has ended."""

# They read, or change nothing but the conversation.
_FREE = (
    *("Read", "Glob", "Grep", "WebFetch", "WebSearch", "ToolSearch", "ListAgents", "CronList"),
    *("ListMcpResourcesTool", "ReadMcpResourceTool", "AskUserQuestion", "EnterPlanMode"),
    *("ExitPlanMode", "TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
    *("TaskOutput", "ReportFindings", "ScheduleWakeup", "StructuredOutput"),
    "ReadMcpResourceDirTool",
)
# With a further `__` it could be a tool of another server, such as one named `draftgate__old`.
_SURELY_THE_GATEWAYS = f"mcp__{SERVER}__(?!_|.*__).*"
# One that a file defines may make a worktree, or load skills that run commands, past any hook.
_PLAIN_SUBAGENTS = (None, "general-purpose", "claude", "fork", "Explore", "Plan")

# After ten minutes at most, Claude Code moves a command to the background.
_SHELL = {"timeout": "11m", "open_ended": True}
_EDIT = {"risk": "medium", "open_ended": True}
DECLARED: dict[str, Json] = {
    "Bash": {"description": "Run a shell command", **_SHELL},
    "PowerShell": {"description": "Run a PowerShell command", **_SHELL},
    "Monitor": {"description": "Run a command in the background, and watch it"},
    "Edit": {"description": "Edit a file", **_EDIT},
    "Write": {"description": "Write a whole file", **_EDIT},
    "NotebookEdit": {"description": "Edit a notebook's cell", **_EDIT},
    "Agent": {"description": "Start a custom subagent, or one that works apart", "timeout": "1h"},
    "Skill": {"description": "Load a skill, which may run commands of its own"},
    "Workflow": {"description": "Run a script that directs subagents"},
    "EnterWorktree": {"description": "Make or enter a git worktree"},
    "ExitWorktree": {"description": "Leave a git worktree, and perhaps remove it"},
    "CronCreate": {"description": "Schedule a prompt"},
    "CronDelete": {"description": "Remove a scheduled prompt"},
    "SendMessage": {"description": "Send a message to another agent"},
    "TaskStop": {"description": "Stop a background task"},
}
"""The `[agent_tools.NAME]` of each built-in tool that is gated."""


class Free:
    """The tools that go ungated: the usual ones and those named, with `*` as a wildcard."""

    def __init__(self, names: Collection[str] = ()) -> None:
        names = [names] if isinstance(names, str) else names
        if unfit := [name for name in names if not re.fullmatch(r"[\w*-]+", name, re.ASCII)]:
            raise ConfigError(
                f"{unfit[0]!r} is not a tool's name. Write it like Edit or mcp__github__get_*. To "
                "let some of a tool's calls through, write a rule that allows them."
            )
        patterns = (name.replace("*", ".*") for name in (*_FREE, *names))
        self._pattern = "|".join([_SURELY_THE_GATEWAYS, *patterns])

    @property
    def matcher(self) -> str:
        """For Claude Code, which then starts no hook for most calls that are free."""
        return f"^(?!(?:{self._pattern})$)"

    def __contains__(self, tool: str) -> bool:
        return re.fullmatch(self._pattern, tool) is not None

    def covers(self, event: Json) -> bool:
        tool, input = event["tool_name"], event["tool_input"]
        if tool in self or event.get("mcp_server", {}).get("name") == SERVER:
            return True
        # A plain subagent's calls pass through the same hooks, one by one.
        is_plain = input.get("subagent_type") in _PLAIN_SUBAGENTS and not input.get("isolation")
        return tool == "Agent" and is_plain
