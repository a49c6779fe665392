"""A missing extra gives the command that installs it."""

import json
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx2
import pytest

from draftgate import create_app

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
LIBRARIES = (
    *("agents", "aiohttp", "apprise", "claude_agent_sdk", "langchain", "mcp", "opentelemetry.sdk"),
    *("psycopg", "pydantic_ai", "slack_sdk", "websockets"),
)
ADAPTERS = {
    "claude": "from draftgate.adapters.claude import Draftgate",
    "langchain": "import draftgate.adapters.langchain",
    "openai-agents": "import draftgate.adapters.openai_agents",
    "pydantic-ai": "import draftgate.adapters.pydantic_ai",
}
CHECKS = {
    "apprise": "channel out",
    "mcp": "tools",
    "otel": "monitoring.otlp_endpoint",
    "postgres": "database",
    "slack": "channel room",
}
CONFIG = """
monitoring.otlp_endpoint = "http://127.0.0.1:9"
upstreams.far.url = "http://127.0.0.1:9/mcp"
channels.out = { type = "apprise", url = "json://127.0.0.1:9" }

[channels.room]
type = "slack_app"
team = "T0HOME"
channel = "C0ROOM"
api_url = "http://127.0.0.1:9/"
bot_token = "xoxb-dummy"
signing_secret = "dummy"
"""


def without_extras(code, *words):
    hide = f"import sys; sys.modules.update(dict.fromkeys({LIBRARIES}))\n"
    command = [sys.executable, "-c", hide + code, *words]
    return subprocess.run(command, capture_output=True, text=True)


def command_for(extra):
    return shlex.join([sys.executable, "-m", "pip", "install", f"draftgate[{extra}]"])


def test_every_extra_is_tried_here():
    assert {*ADAPTERS, *CHECKS, "dev"} == {*PROJECT["optional-dependencies"]}


@pytest.mark.parametrize("extra", ADAPTERS)
def test_importing_an_adapter_raises_an_import_error_with_it(extra):
    done = without_extras(f"try: {ADAPTERS[extra]}\nexcept ImportError as error: print(error)")
    assert done.stdout.endswith(f"Run: {command_for(extra)}\n")


def test_doctor_names_each_and_serve_the_first(tmp_path, monkeypatch):
    monkeypatch.setenv("DRAFTGATE_DATABASE_URL", "postgresql://nobody@127.0.0.1:9/none")
    (file := tmp_path / "draftgate.toml").write_text(CONFIG)
    draftgate = ("from draftgate.cli import main; main()", "--config", file)
    checks = json.loads(without_extras(*draftgate, "doctor", "--json").stdout)["checks"]
    advice = {one["subject"]: one["detail"].partition("Run: ")[2] for one in checks}
    assert {extra: advice[subject] for extra, subject in CHECKS.items()} == {
        extra: command_for(extra) for extra in CHECKS
    }
    [line] = without_extras(*draftgate, "serve", "--port", "0").stderr.splitlines()
    assert line.endswith(command_for("mcp"))


async def test_the_mcp_door_keeps_the_hosts_paths_for_its_log(lone, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "draftgate.mcp.door", None)
    transport = httpx2.ASGITransport(create_app(lone.gateway))
    async with httpx2.AsyncClient(transport=transport) as http:
        answer = await http.post("http://localhost/mcp")
    assert answer.status_code == 501 and sys.executable not in answer.text
    assert command_for("mcp") in caplog.text
