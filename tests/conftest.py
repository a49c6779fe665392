import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import httpx2
import pytest
from bank import Bank
from hypothesis import HealthCheck, settings
from visiting import Person
from world import World

from draftgate import create_app
from support.postgres import Postgres, find_binaries

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")

# Tests run the `draftgate` that is installed beside this Python, and never on the user's own data.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
for name in [name for name in os.environ if name.startswith("DRAFTGATE_")]:
    del os.environ[name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile draftgate anew


@pytest.fixture(scope="session")
def postgres():
    binaries = find_binaries()
    if binaries is None:
        pytest.skip("PostgreSQL was left out: initdb was not found")
    with Postgres(binaries) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, monkeypatch):
    """Runs the test once on each database. Child processes inherit the choice."""
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_schema()
        monkeypatch.setenv("DRAFTGATE_DATABASE_URL", url)
    return request.param


@pytest.fixture
async def world(database, tmp_path):
    async with World(tmp_path) as world:
        yield world


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


@pytest.fixture
async def serve(world):
    async with AsyncExitStack() as stack:

        async def serve(config, tools=None):
            await world.restart(config, tools)
            await stack.enter_async_context(world.served())

        yield serve


@pytest.fixture
async def lone(tmp_path):
    """A world on one database, for what the database has no part in."""
    async with World(tmp_path) as world:
        yield world


@pytest.fixture
async def visit(world):
    async with AsyncExitStack() as stack:

        async def visit(name=None):
            transport = httpx2.ASGITransport(create_app(world.gateway))
            http = httpx2.AsyncClient(
                transport=transport, base_url=world.gateway.url, follow_redirects=True
            )
            person = Person(world, await stack.enter_async_context(http))
            if name:
                await person.sign_in(name)
            return person

        yield visit
