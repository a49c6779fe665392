"""A sealed log to tamper with, and the commands that check it."""

import asyncio
import json
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import create_engine, make_url, text
from typer.testing import CliRunner
from world import FINANCE_2, RULES, SETTINGS

from draftgate.audit.checkpoints import PublicKey
from draftgate.audit.inspecting import Inspection
from draftgate.audit.reports import Trust
from draftgate.cli.commands import app
from draftgate.core.action import Event
from draftgate.store.batch import ACTIVE
from draftgate.store.history import open_history

BY_HAND = 'audit.seal_every = "1d"\naudit.send_every = "1d"\n'


def quietly(done, total):
    pass


async def head(world, tenant="default"):
    await world.gateway.seal()
    return await world.gateway.store.read(tenant, lambda batch: batch.heads.get(ACTIVE))


async def keys(world):
    return [*map(PublicKey.parse, (await head(world)).keys)]


async def record(world, count, type="probe"):
    await world.gateway.store.write("default", lambda batch: batch.record([Event(type)] * count))


async def hundred_events(world):
    await world.restart(BY_HAND + RULES)
    for _ in range(8):
        await world.approve(await world.refund())
    await world.gateway.reject(FINANCE_2, (await world.refund()).id)
    await world.refund()
    await world.gateway.drain()
    await record(world, 100 - (await head(world)).size)
    assert (await head(world)).size == 100


@contextmanager
def inspector(world):
    """Verifies the database, as often as it is called."""
    with open_history(world.gateway.config) as history:
        yield lambda trust=None: Inspection(history, "default", trust or Trust(), quietly).run(
            timedelta()
        )


@contextmanager
def editor(world):
    """Like `world.sql`, over one connection."""
    url = make_url(world.gateway.config.database_url)
    url = url.set(drivername=url.drivername.replace("postgresql", "postgresql+psycopg"))
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        is_file = url.drivername == "sqlite"
        connection.exec_driver_sql(
            "PRAGMA synchronous = OFF" if is_file else "SET synchronous_commit = off"
        )
        yield lambda statement, values=None: connection.execute(text(statement), values)
    engine.dispose()


async def run(world, *words):
    """`draftgate`, in this process and on the world's database. Problems are raised."""
    (config := world.folder / "draftgate.toml").write_text(SETTINGS + RULES)
    arguments = ["--config", str(config), *map(str, words)]
    return await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)


async def saved(world, name, *words):
    done = await run(world, *words)
    assert done.exit_code == 0, done.output
    (file := world.folder / name).write_bytes(done.stdout_bytes)
    return file


async def verify(world, *words):
    """The exit code, and each fault's code and event."""
    done = await run(world, "audit", "verify", "--json", *words)
    logs = json.loads(done.stdout)["logs"] if done.stdout else []
    return done.exit_code, [(one["code"], one["seq"]) for log in logs for one in log["faults"]]
