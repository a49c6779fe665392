"""A database with a past: a few old actions, any number of copies, and a thousand new actions.

The old and the new are made by a gateway. The copies are made in SQL and have no valid MAC, so
whoever is shown one is told that it was altered. Each has only its first event, numbered below
zero, where it fills the table and its indexes but is no part of the log.
"""

import asyncio
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, Table, text

from bench import site
from bench.contestants import Setting
from bench.site import AGENT, APPROVER
from draftgate import Caller, Gateway, tool
from draftgate.store import schema
from draftgate.store.database import Database
from draftgate.views import ActionView

COUNSEL, ADMIN = Caller("counsel"), Caller("admin")
SELDOM = Caller("archivist", acts_for="temp")
RARE = 5  # of each kind of old action
OLD_RUN = "old"

_CONFIG = """
tools = ["bench.crowd"]
limits.requests_per_hour = 100_000_000

[[rules]]
name = "payments"
tools = ["pay", "credit"]
decision = "review"
approvers = ["finance"]
expires_in = "1d"

[[rules]]
name = "contracts"
tools = ["sign"]
decision = "review"
approvers = ["legal"]
expires_in = "1d"

[[budgets]]
name = "for each customer"
tools = ["credit"]
sum = "params.amount"
per = "params.order_id"
max = 1_000_000
window = "1d"
exceeded = "deny"
"""


@tool(version="1")
async def pay(order_id: str, amount: int) -> str:
    """What nearly all actions are."""
    return f"paid {amount}"


@tool(version="1")
async def credit(order_id: str, amount: int) -> str:
    """A write with a budget."""
    return f"credited {amount}"


@tool(version="1", risk="low")
async def sign(order_id: str, amount: int) -> str:
    """A rare write, for other approvers."""
    return "signed"


class Size(NamedTuple):
    finished: int
    pending: int


def configure(setting: Setting) -> Path:
    config = site.configure(setting, tools="bench.crowd")
    config.write_text(_CONFIG)
    return config


async def propose(
    gateway: Gateway, order: str, tool: str = "pay", by: Caller = AGENT, run_id: str | None = None
) -> ActionView:
    input = {"order_id": order, "amount": 4200}
    held = await gateway.propose(by, tool, input, run_id=run_id or order)
    site.check_held(held.state)
    return held


async def cycle(gateway: Gateway, order: str, tool: str = "pay") -> ActionView:
    held = await propose(gateway, order, tool)
    return await gateway.approve(APPROVER, held.id, digest=held.digest, wait=site.WAIT)


async def cycles(gateway: Gateway, name: str, count: int) -> None:
    for start in range(0, count, 64):
        numbers = range(start, min(start + 64, count))
        await asyncio.gather(*(cycle(gateway, f"{name}-{number}") for number in numbers))


async def fill(config: Path, copies: Size) -> None:
    async with Gateway(config) as gateway:
        await site.enrol(gateway)
        for name, roles in (("temp", []), (COUNSEL.name, ["legal"]), (ADMIN.name, ["admin"])):
            await gateway.people.add(name, roles)
        await gateway.people.add_agent(SELDOM.name)
        for number in range(RARE):
            await propose(gateway, f"contract-{number}", "sign", SELDOM, OLD_RUN)
            await gateway.reject(APPROVER, (await propose(gateway, f"wrong-{number}")).id)
        done, held = await cycle(gateway, "done"), await propose(gateway, "held")
        await cycle(gateway, "budgeted", "credit")
        prefix = f"act_{gateway.store.new_id_time():016x}"
    with closing(Database(gateway.config)) as database, database.connect() as connection:
        _copy_all(connection, prefix, done.id, held.id, copies)
    async with Gateway(config) as gateway:
        await asyncio.gather(*(propose(gateway, f"waiting-{number}") for number in range(100)))
        await cycles(gateway, "new", 900)


def _copy_all(connection: Connection, prefix: str, done: str, held: str, copies: Size) -> None:
    is_sqlite = connection.dialect.name == "sqlite"
    for setting in _HASTY_SQLITE if is_sqlite else _HASTY_POSTGRESQL:
        connection.exec_driver_sql(setting)
    total = sum(copies)
    # The pending ones are spread evenly among the others.
    numbers = f"""
        WITH RECURSIVE numbers(n) AS (
            SELECT CAST(1 AS bigint) WHERE {total} > 0
            UNION ALL SELECT n + 1 FROM numbers WHERE n < {total}
        )
        SELECT n, '{prefix}' || (1000000000000000 + n) AS copy,
            n * 2654435761 % 4294967296 AS scattered,
            CASE WHEN n * {copies.pending} % {total or 1} < {copies.pending}
                THEN '{held}' ELSE '{done}' END AS model
        FROM numbers
    """
    run, key = "'run-' || scattered", "scattered || substr({}, 11)".format
    action = {"id": "copy", "run_id": run, "fingerprint": key("fingerprint")}
    event = {"action_id": "copy", "run_id": run, "seq": f"n - {total + 1}"}
    ledger = {"key": key("key")}
    for table, of_model, changed in (
        (schema.actions, "id = model", action),
        (schema.events, "action_id = model AND type = 'previewed'", event),
        (schema.calls, "action_id = model", {"action_id": "copy", "key": key("key")}),
        (schema.ledgers, "n % 10 = 0", ledger),
    ):
        _copy(connection, table, numbers, of_model, changed)
    if is_sqlite:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")


_HASTY_SQLITE = (
    *("PRAGMA journal_mode = OFF", "PRAGMA synchronous = OFF", "PRAGMA secure_delete = OFF"),
    "PRAGMA cache_size = -500000",
)
_HASTY_POSTGRESQL = ("SET maintenance_work_mem = '500MB'", "SET work_mem = '200MB'")


def _copy(
    connection: Connection, table: Table, numbers: str, of_model: str, changed: dict[str, str]
) -> None:
    values = ", ".join(changed.get(name, f'"{name}"') for name in table.columns.keys())  # noqa: SIM118
    connection.execute(text(f"CREATE TEMPORARY TABLE models AS SELECT * FROM {table.name}"))
    for index in table.indexes:  # they are quicker to build than to keep up
        index.drop(connection)
    copied = f"SELECT {values} FROM ({numbers}) AS copies CROSS JOIN models WHERE {of_model}"
    connection.execute(text(f"INSERT INTO {table.name} {copied}"))
    for index in table.indexes:
        index.create(connection)
    connection.execute(text("DROP TABLE models"))
