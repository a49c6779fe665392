"""`draftgate init`."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from draftgate.cli.options import ConfigPath
from draftgate.errors import ConfigError
from draftgate.states import DEFAULT_PORT

_STARTER = Path(__file__).with_name("starter")
_CONFIG, _TOOLS = "draftgate.toml", "gated_tools.py"

_NEXT = """\
Wrote {config} and {tools}. Next:

  # Add a person who may approve and settle what is in doubt, and start the gateway.
{export}\
  draftgate user add reviewer --role approver --role admin
  draftgate serve &

  # Propose a write, as an agent would.
  DRAFTGATE_URL=http://localhost:{port} \\
  DRAFTGATE_TOKEN=$(draftgate token create --agent assistant) \\
  {python} -c 'import draftgate; print(draftgate.Client().propose(
      "save_note", {{"name": "hello", "text": "Hello!"}}, run_id="first").state)'

  # Open this link and approve. Only then does notes/hello.txt appear.
  draftgate user link reviewer\
"""


def init(
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The port to serve on.")
    ] = DEFAULT_PORT,
    config: ConfigPath = None,
) -> None:
    """Write a config and a first tool to start from. Nothing is overwritten."""
    file = Path(config or os.environ.get("DRAFTGATE_CONFIG") or _CONFIG).expanduser()
    tools = file.parent / _TOOLS
    texts = {file: _template(_CONFIG).replace("{port}", str(port)), tools: _template(_TOOLS)}
    if taken := [path for path in texts if os.path.lexists(path)]:
        raise ConfigError(f"{taken[0]} already exists, so nothing was written. Use another folder.")
    file.parent.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        with path.open("x", encoding="utf-8") as new:
            new.write(text)

    export = f"  export DRAFTGATE_CONFIG={shlex.quote(str(file.absolute()))}\n" if config else ""
    python = shlex.quote(sys.executable)  # under pipx, `python` has no draftgate
    typer.echo(_NEXT.format(config=file, tools=tools, export=export, port=port, python=python))


def _template(name: str) -> str:
    return (_STARTER / f"{name}.template").read_text(encoding="utf-8")
