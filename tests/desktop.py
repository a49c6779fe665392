"""One person's machine: a home of its own, the real command, and a server that keeps a ledger."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

import draftgate
from draftgate.cli import background
from draftgate.cli.commands import app
from draftgate.errors import ConfigError, DraftgateError
from support.postgres import free_port

OWNER = "clerk"
SERVER = """
import os, sys
from pathlib import Path
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server, ledger = MCPServer("ledger"), Path(sys.argv[1])

@server.tool()
def book(entry: str) -> str:
    with ledger.open("a") as file:
        print(entry, file=file)
    return "booked"

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def entries() -> str:
    return ledger.read_text() if ledger.exists() else "none"

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def key_length() -> int:
    return len(os.environ.get("LEDGER_KEY", ""))

server.run()
"""
# It only lists a tool, and starts in a hundredth of the time.
LISTER = """
import json, sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "ledger", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "book", "inputSchema": {"type": "object"}}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result, unknown = RESULTS.get(message["method"]), {"code": -32601, "message": "No"}
        answer = {"result": result} if result else {"error": unknown}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""


class Desktop:
    def __init__(self, folder, monkeypatch):
        self.project = folder / "my project"
        self.project.mkdir()
        (self.project / "ledger_server.py").write_text(SERVER)
        self.config = folder / "settings" / "draftgate" / "draftgate.toml"
        self.state = self.config.parent / ".draftgate"
        self.port = free_port()
        self.environ = {
            "HOME": str(folder),
            "XDG_CONFIG_HOME": str(folder / "settings"),
            "LOGNAME": OWNER,
            "BROWSER": "false",
        }
        for name, value in self.environ.items():
            monkeypatch.setenv(name, value)
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "TERM"):  # each would find a real browser
            monkeypatch.delenv(name, raising=False)
        monkeypatch.chdir(self.project)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ConfigError):
            background.stop(self.config, lambda: None)

    def configure(self, text='mcp.hold = "200ms"\n'):
        self.config.parent.mkdir(parents=True, exist_ok=True)
        self.config.write_text(f"server.port = {self.port}\n{text}")

    def run(self, *words, status=0, **environ):
        done = subprocess.run(
            ["draftgate", *map(str, words)],
            input="",
            capture_output=True,
            text=True,
            env={**os.environ, **environ},
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def add(self, name="ledger", *options, **how):
        command = ["python", "ledger_server.py", f"{name}.txt"]
        return self.run("mcp", "add", name, "--trust-annotations", *options, "--", *command, **how)

    def ledger(self, name="ledger"):
        file = self.project / f"{name}.txt"
        return file.read_text().splitlines() if file.exists() else []

    @property
    def gateway(self):
        return background.find(self.config)

    def window(self, *options, mode="auto", environ=(), **how):
        """A desktop client, which has a bare PATH and another working folder."""
        server = StdioServerParameters(
            command=str(Path(sys.executable).with_name("draftgate")),
            args=["mcp", "--config", str(self.config), *options],
            env={**self.environ, "PATH": "/nowhere", **dict(environ)},
            cwd="/",
        )
        return Client(server, mode=mode, cache=None, **how)

    def person(self, name=OWNER):
        return draftgate.Client(
            self.gateway.url, self.run("token", "create", "--user", name).stdout
        )

    def approve(self, action_id):
        with self.person() as person:
            return person.wait(person.approve(person.get(action_id)), timeout=30)


class QuickDesktop(Desktop):
    """For what commands say and save. They run in this process, and no tool can be called."""

    def __init__(self, folder, monkeypatch):
        super().__init__(folder, monkeypatch)
        (self.project / "ledger_server.py").write_text(LISTER)

    def run(self, *words, status=0, **environ):
        done = CliRunner().invoke(app, [*map(str, words)], env=environ)
        if not isinstance(done.exception, DraftgateError | SystemExit | None):
            raise done.exception
        refusal = done.exception if isinstance(done.exception, DraftgateError) else ""
        said = f"{done.stderr}{refusal}"
        assert done.exit_code == status, said
        return subprocess.CompletedProcess(words, status, done.stdout, said)


def printed_json(text):
    """The JSON objects among what `mcp add` printed, as one."""
    parts = [part for part in text.split("\n\n") if part.startswith("  {")]
    return {key: value for part in parts for key, value in json.loads(part).items()}


def action_of(result):
    return result.meta["dev.draftgate/action"]
