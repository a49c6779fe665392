"""What each entry point must not load. How long it takes is in the benchmark."""

import subprocess
import sys

import pytest

SERVER = "fastapi sqlalchemy uvicorn cel_expr_python draftgate.core draftgate.config"
CLIENT = "httpcore2 msgspec pydantic"
MONITORING = "opentelemetry prometheus_client"


def loaded(code):
    code = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {code}"
    return {*subprocess.check_output([sys.executable, "-c", code], text=True).split()}


@pytest.mark.parametrize(
    ("code", "spared"),
    [
        ("import draftgate", f"{SERVER} {CLIENT} {MONITORING} dataclasses httpx2"),
        ("from draftgate import tool", f"{SERVER} {CLIENT} draftgate.views"),
        (
            "from draftgate import Client; Client('http://localhost', 't')",
            f"{SERVER} asyncio httpx2",
        ),
        (
            "from draftgate.cli import main; sys.argv[1:] = ['--help']; main()",
            f"{SERVER} {CLIENT} asyncio rich",
        ),
        (
            "from draftgate.cli import main; sys.argv[1:] = ['list', '--help']; main()",
            "draftgate.cli.policy draftgate.cli.users",
        ),
        ("import draftgate.cli.hook.running", f"{SERVER} {CLIENT} typer draftgate.views"),
        ("import draftgate.adapters.claude.hooks", f"{SERVER} asyncio httpx2 typer"),
        ("import draftgate.server", "alembic authlib webauthn mcp slack_sdk rich httpx2"),
    ],
)
def test_an_entry_point_loads_only_what_it_needs(code, spared):
    assert not loaded(code) & {*spared.split()}
