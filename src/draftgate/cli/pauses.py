"""`draftgate pause`, `resume` and `pauses`, which work on the database directly."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from draftgate.cli.local import with_store
from draftgate.cli.options import AsJson, ConfigPath, OnlyTenant
from draftgate.cli.output import print_items, print_table, say
from draftgate.display import moment
from draftgate.errors import NotFound
from draftgate.views import PauseView

if TYPE_CHECKING:
    from draftgate.gateway.pauses import Pauses
    from draftgate.store import Store

Tool = Annotated[str | None, typer.Option(help="Only this tool's writes.")]
Agent = Annotated[str | None, typer.Option(help="Only this agent's writes.")]
OneTenant = Annotated[
    str | None,
    typer.Option(help="Only in this tenant. Otherwise in all, or for an agent in `default`."),
]


def pause(
    tool: Tool = None,
    agent: Agent = None,
    note: Annotated[str | None, typer.Option(help="Why, for whoever lists the pauses.")] = None,
    as_json: AsJson = False,
    tenant: OneTenant = None,
    config: ConfigPath = None,
) -> None:
    """Start no more writes, on any node. Reads, proposals and votes go on."""
    standing = _in_tenants(
        config,
        _tenant_of(agent, tenant),
        lambda pauses, each: pauses.pause(tool=tool, agent=agent, note=note, tenant=each),
    )
    if not as_json:
        say("Paused. A write that has already started goes on.")
    _print(standing, as_json)


def resume(
    tool: Tool = None,
    agent: Agent = None,
    as_json: AsJson = False,
    tenant: OneTenant = None,
    config: ConfigPath = None,
) -> None:
    """Lift the pause that was made with just these options. What it held then runs."""
    lifted: list[PauseView] = []

    async def lift(pauses: "Pauses", each: str) -> list[PauseView]:
        before = await pauses.all(tenant=each)
        left = await pauses.resume(tool=tool, agent=agent, tenant=each)
        lifted.extend(one for one in before if one not in left)
        return left

    standing = _in_tenants(config, _tenant_of(agent, tenant), lift)
    if not as_json:
        said = "Resumed." if lifted else "No pause was made with just these options."
        say(f"{said} These still stand:" if standing else said)
    if standing or as_json:
        _print(standing, as_json)


def list_pauses(
    as_json: AsJson = False,
    tenant: OnlyTenant = None,
    config: ConfigPath = None,
) -> None:
    """List the pauses that stand."""
    _print(_in_tenants(config, tenant, lambda pauses, each: pauses.all(tenant=each)), as_json)


def _tenant_of(agent: str | None, tenant: str | None) -> str | None:
    """In another tenant, the same name is another agent."""
    from draftgate.core.people import DEFAULT_TENANT

    return DEFAULT_TENANT if tenant is None and agent is not None else tenant


def _in_tenants(
    config: Path | None,
    only: str | None,
    work: Callable[["Pauses", str], Awaitable[list[PauseView]]],
) -> list[PauseView]:
    import asyncio

    from draftgate.config import Config
    from draftgate.gateway.pauses import NEW_TENANTS, Pauses

    loaded = Config.load(config)

    async def run(store: "Store") -> list[PauseView]:
        pauses = Pauses(store)
        # First, so that a tenant which is added meanwhile either inherits it or is listed.
        standing = await work(pauses, NEW_TENANTS) if only in (None, NEW_TENANTS) else []
        tenants = sorted({*loaded.tenants, *await pauses.tenants()})
        if only not in (None, NEW_TENANTS, *tenants):  # a misspelt name would stop nothing
            raise NotFound(f"There is no tenant {only!r}. The tenants are {', '.join(tenants)}.")
        each = (work(pauses, tenant) for tenant in tenants if only in (None, tenant))
        # A fault in one tenant must not leave the others writing.
        for outcome in await asyncio.gather(*each, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            standing += outcome
        return standing

    return with_store(loaded, run)


def _print(pauses: list[PauseView], as_json: bool) -> None:
    if as_json:
        print_items(pauses)
        return
    rows = (
        (
            one.tenant,
            one.tool or "(all)",
            one.agent or "(all)",
            one.by or "(operator)",
            moment(one.at),
            one.note or "",
        )
        for one in pauses
    )
    headings = ("Tenant", "Tool", "Agent", "By", "Since", "Note")
    print_table(headings, rows, empty="Nothing is paused.")
