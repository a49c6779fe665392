"""What a person pastes into their MCP client."""

import json
import re
import shlex
from pathlib import Path

from draftgate.cli.mcp.owner import own_command, token_command
from draftgate.config import Config
from draftgate.tools.modules import users_code
from draftgate.upstreams.packs import module_of

_TEXT = """\
Claude Code:

  claude mcp add --scope user draftgate -- {command}

Claude Desktop, Cursor and others, in their mcpServers JSON:

{servers}

An agent with a shell in your account could approve for itself. Add these rules to Claude Code's
~/.claude/settings.json. They stop its ordinary tools, and not a script that it writes: the real
boundary is a gateway under an account of its own, as in docs/mcp-setup.md.

{rules}

To see and approve what waits:

  draftgate inbox --config {config}

Or, in a terminal from which you start no agent:

  {token}
  draftgate list --waiting --config {config}\
"""
FAREWELL = (
    "The gateway has no tools left. `draftgate inbox` still shows what happened. To take it out of "
    "your client, run `claude mcp remove --scope user draftgate`, or delete draftgate from its "
    "mcpServers JSON."
)


def instructions(config: Config) -> str:
    # Absolute, because a desktop client has neither this shell's PATH nor its working folder.
    program, *arguments = command = [*own_command(), "mcp", "--config", str(config.path)]
    return _TEXT.format(
        command=shlex.join(command),
        servers=_json({"mcpServers": {"draftgate": {"command": program, "args": arguments}}}),
        rules=_json({"permissions": {"deny": _deny_rules(config)}}),
        config=shlex.quote(str(config.path)),
        token=token_command(config.path),
    )


def _deny_rules(config: Config) -> list[str]:
    """Claude Code consults Read and Edit for every tool that touches files, and Write for none."""
    files = [f"{_pattern(config.state_folder)}/**", _pattern(config.path)]
    if config.key_file.parent != config.state_folder:
        files.append(_pattern(config.key_file.absolute()))
    packs = (module_of(one.pack) for one in config.upstreams.values() if one.pack)
    code = (place for _, place in users_code(config, [*config.tools, *packs]))
    return [
        "Bash(draftgate *)",
        "Bash(*/draftgate *)",
        "Bash(* -m draftgate*)",
        "Bash(*.draftgate*)",
        *(f"{tool}({file})" for file in files for tool in ("Read", "Edit")),
        *(f"Edit({_pattern(place)}{'/**' if place.is_dir() else ''})" for place in code),
    ]


def _pattern(path: Path) -> str:
    """As in .gitignore. It takes two slashes to start from the root."""
    return "/" + re.sub(r"([*?\[\]])", r"\\\1", path.as_posix())


def _json(value: object) -> str:
    return "\n".join(f"  {line}" for line in json.dumps(value, indent=2).splitlines())
