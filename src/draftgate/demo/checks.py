"""`draftgate demo --check`: play every part, and count what the shop holds after each attempt."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass

from rich import box
from rich.table import Column, Table
from rich.text import Text

from draftgate.client import AsyncClient
from draftgate.demo import cast
from draftgate.demo.shop import Shop, Written
from draftgate.demo.stage import Stage
from draftgate.display import counted
from draftgate.errors import Problem
from draftgate.views import ActionView

_WAIT = 30  # seconds


@dataclass(frozen=True)
class Attempt:
    """What was tried and answered, and what should have come of it."""

    label: str
    answer: str
    expected: str
    kind: Written = "ticket"
    adds: int = 0


async def play(stage: Stage) -> bool:
    console = stage.console
    console.print("draftgate demo", style="bold")
    console.print("An agent proposes, people decide, and the shop counts what reached it.")
    console.print("The shop is a separate service that stores every write, even a repeated one.")
    table = Table(
        "Attempt",
        "Gateway's answer",
        Column("Added", justify="right"),
        "Shop holds",
        "",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )
    before, faults = Counter[Written](), list[str]()
    async for attempt in _attempts(stage):
        held = await stage.shop.counts()
        added = Counter({kind: held[kind] - before[kind] for kind in held})
        found = _faults(attempt, added)
        table.add_row(
            attempt.label,
            attempt.answer,
            str(added.total()),
            counted(held[attempt.kind], attempt.kind),
            Text("WRONG", "bold red") if found else Text("ok", "green"),
        )
        before, faults = held, faults + found
    console.print("", table, "")
    for fault in faults:
        console.print(fault, style="red")
    if not faults:
        console.print(f"All {table.row_count} counts are right.", style="green")
    return not faults


def _faults(attempt: Attempt, added: Counter[Written]) -> list[str]:
    due = Counter({attempt.kind: attempt.adds})
    faults = [
        f"{attempt.label}: added {counted(added[kind], kind)}, not {due[kind]}."
        for kind in added
        if added[kind] != due[kind]
    ]
    if attempt.answer != attempt.expected:
        faults.append(f"{attempt.label}: answered {attempt.answer}, not {attempt.expected}.")
    return faults


async def _attempts(stage: Stage) -> AsyncIterator[Attempt]:
    gateway = stage.gateway
    async with AsyncExitStack() as clients:
        people = {
            name: await clients.enter_async_context(
                AsyncClient(gateway.url, await gateway.tokens.for_person(name))
            )
            for name in cast.PEOPLE
        }
        for scene in (_one_approval, _no_valid_approval, _money_and_mail, _lost_reply_and_undo):
            async for attempt in scene(stage, people):
                yield attempt


async def _one_approval(stage: Stage, people: dict[str, AsyncClient]) -> AsyncIterator[Attempt]:
    agent, request = stage.agent, cast.TICKET
    preview = await agent.preview(request.tool, request.input)
    yield Attempt("Ticket: preview", f"needs {preview.decision}", "needs review")

    ticket = await request.propose(agent, execute="manual")
    await _answer(people[cast.CLERK].approve(ticket))
    answer = await _answer(_execute(agent, ticket))
    yield Attempt("Ticket: approved, exact match", answer, "completed", adds=1)

    answer = await _answer(_execute(agent, ticket, queue="shipping-review"))
    yield Attempt("Ticket: queue changed", answer, "approval_mismatch")

    first = await agent.get(ticket.id)
    replays = await asyncio.gather(
        *(_execute(agent, ticket) for _ in range(5)),
        *(request.propose(agent, execute="manual") for _ in range(5)),
    )
    same = all((replay.id, replay.result) == (first.id, first.result) for replay in replays)
    yield Attempt("Ticket: ten replays", "same ticket" if same else "other tickets", "same ticket")


async def _no_valid_approval(
    stage: Stage, people: dict[str, AsyncClient]
) -> AsyncIterator[Attempt]:
    agent, clerk = stage.agent, people[cast.CLERK]
    ticket = await cast.ticket("CASE-2").propose(agent, execute="manual")
    answer = await _answer(_execute(agent, ticket))
    yield Attempt("Ticket: no approval", answer, "approval_required")

    ticket = await cast.ticket("CASE-3").propose(agent, execute="manual")
    await _answer(clerk.approve(ticket))
    stage.clock.skip_to(ticket.expires_at)
    answer = await _answer(_execute(agent, ticket))
    yield Attempt("Ticket: approval expired", answer, "approval_expired")

    ticket = await cast.ticket("CASE-4").propose(agent, execute="manual")
    await _answer(clerk.reject(ticket))
    answer = await _answer(_execute(agent, ticket))
    yield Attempt("Ticket: rejected", answer, "approval_denied")


async def _money_and_mail(stage: Stage, people: dict[str, AsyncClient]) -> AsyncIterator[Attempt]:
    agent = stage.agent
    refund = await cast.SMALL_REFUND.propose(agent)
    answer = await _answer(_execute(agent, refund))
    yield Attempt("Small refund: allowed by rule", answer, "completed", "refund", adds=1)

    refund = await cast.LARGE_REFUND.propose(agent)
    await _answer(people["finance-1"].approve(refund))
    answer = await _answer(_execute(agent, refund))
    yield Attempt("Large refund: one approval", answer, "approval_required", "refund")

    await _answer(people["finance-2"].approve(refund))
    answer = await _answer(_execute(agent, refund))
    yield Attempt("Large refund: two approvals", answer, "completed", "refund", adds=1)

    mail = await cast.MAIL.propose(agent)
    await _answer(people["support"].approve(mail))
    answer = await _answer(_execute(agent, mail))
    yield Attempt("Mail: approved", answer, "completed", "mail", adds=1)


async def _lost_reply_and_undo(
    stage: Stage, people: dict[str, AsyncClient]
) -> AsyncIterator[Attempt]:
    agent, clerk = stage.agent, people[cast.CLERK]
    ticket = await cast.ticket("CASE-5").propose(agent)
    with _losing_replies(stage.shop):
        ticket = await clerk.approve(ticket, wait=_WAIT)
    yield Attempt("Ticket: reply lost", ticket.code or ticket.state, "result_unknown", adds=1)

    stage.clock.skip_to(ticket.next_check_at or stage.clock())
    await stage.gateway.sweep()
    await stage.gateway.drain()
    yield Attempt("Ticket: found by the gateway", await _answer(agent.get(ticket)), "completed")

    yield Attempt("Undo: asked by the agent", await _answer(agent.undo(ticket)), "forbidden")

    async def undo() -> ActionView:
        return await clerk.approve(await clerk.undo(ticket), wait=_WAIT)

    yield Attempt("Undo: asked by the clerk", await _answer(undo()), "completed", adds=-1)


@contextmanager
def _losing_replies(shop: Shop) -> Iterator[None]:
    """The fault is staged, so its traceback is kept off the screen."""
    shop.loses_replies = True
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        shop.loses_replies = False


async def _execute(agent: AsyncClient, action: ActionView, **changes: str) -> ActionView:
    """Ask for the write, and wait, so that any write it causes has landed before the count."""
    return await agent.execute(action, action.input | changes, run_id=action.run_id, wait=_WAIT)


async def _answer(request: Awaitable[ActionView]) -> str:
    """The gateway's word for how a request went. A refusal is an answer too."""
    try:
        action = await request
    except Problem as problem:
        return problem.code
    return action.code or action.state
