"""Shorthands for the tests of `draftgate policy`."""

import json
from pathlib import Path

from draftgate.store.history import open_history
from draftgate.vetting.differences import Comparison
from draftgate.vetting.replay import Replay

TOOLS = '''
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from draftgate import tool

class Speed(StrEnum):
    SLOW = "slow"
    FAST = "fast"

@tool(version="1")
def pay(
    amount: Annotated[int, Field(ge=1)],
    to: str = "",
    rate: Decimal = Decimal(1),
    speed: Speed = Speed.SLOW,
    currency: Literal["EUR", "USD"] | None = None,
    urgent: bool = False,
    tags: list[str] = [],
):
    """Pay someone."""

@tool(version="1", risk="low")
def note(text: str = ""):
    """Keep a note."""
'''


def rule(name, decision, when=None, tools=("pay",), **more):
    keys = {"name": name, "tools": tools, "decision": decision, "when": when, **more}
    stated = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None)
    return "[[rules]]\n" + "".join(stated)


def write_site(folder, *clauses, name="draftgate.toml"):
    """A config for the tools above. Its module's name is the folder's own, for Python keeps it."""
    module = f"tools_{abs(hash(str(folder)))}"
    Path(folder, f"{module}.py").write_text(TOOLS)
    (file := Path(folder, name)).write_text(f'tools = ["{module}"]\n' + "\n".join(clauses))
    return file


async def replayed(world, config, **filters):
    """The differences by action id, and the summary."""
    gateway = world.node(config)
    async with gateway.inspected() as catalog:
        with open_history(gateway.config) as history:
            comparison = Comparison(Replay(catalog, history))
            found = [one.as_json() for one in comparison.differences(history.tenants(), **filters)]
    return {one["id"]: one for one in found}, comparison.summary()


def everything_stored(world):
    tables = ("actions", "events", "ledgers", "principals", "nodes", "rules", "settings", "calls")
    return {table: sorted(map(repr, world.sql(f"SELECT * FROM {table}"))) for table in tables}
