"""Time the same work in a small database and in a full one, and weigh what a cycle stores."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing
from functools import partial
from statistics import median
from typing import Any

import httpx2
import psycopg

from bench import crowd, report, site
from bench.contestants import Setting
from bench.crowd import ADMIN, COUNSEL, OLD_RUN, RARE, SELDOM, Size
from bench.parts import Bench
from bench.roster import DATABASES
from bench.site import AGENT, APPROVER
from bench.target import expect
from draftgate import Caller, Gateway
from draftgate.server import create_app
from draftgate.store import backlogs

FULL = Size(finished=1_000_000, pending=100_000)
_WEIGHED = 5_000  # cycles
_PAGE, _WARM_UP = 50, 3

Work = Callable[[], Awaitable[None]]


def measure(bench: Bench) -> str:
    size = Size(*map(bench.scaled, FULL))
    columns = [asyncio.run(_column(bench, database, size)) for database in bench.databases]
    names = [DATABASES[one] for one in bench.databases]
    title = f"In ms: with 1,000 actions, and with {sum(size):,} more"
    times = ([work, *(column[work] for column in columns)] for work in columns[0])
    stored = (f"{_bytes_of_a_cycle(bench, one):,.0f}" for one in bench.databases)
    weights = report.table(["In bytes", *names], [["What a cycle stores", *stored]])
    return f"{report.table([title, *names], times)}\n\n{weights}"


async def _column(bench: Bench, database: str, size: Size) -> dict[str, str]:
    with ExitStack() as stack:
        settings = [stack.enter_context(bench.empty(database)) for _ in range(2)]
        for setting, copies in zip(settings, (Size(0, 0), size), strict=True):
            await crowd.fill(crowd.configure(setting), copies)
            if setting.postgresql_url:  # or that would be done while the work is timed
                with psycopg.connect(setting.postgresql_url, autocommit=True) as connection:
                    connection.execute("VACUUM ANALYZE")
                    connection.execute("CHECKPOINT")
        return await compare(settings, bench.runs * bench.seconds / 20)


async def compare(settings: list[Setting], seconds: float) -> dict[str, str]:
    async with AsyncExitStack() as stack:
        small, full = [await stack.enter_async_context(_works(one)) for one in settings]
        return {name: await _time(small[name], full[name], seconds) for name in small}


async def _time(small: Work, full: Work, seconds: float) -> str:
    """They take turns, so that a slow moment falls on both."""
    times: dict[Work, list[float]] = {small: [], full: []}
    deadline = time.monotonic() + seconds
    while len(times[full]) < 3 * _WARM_UP or time.monotonic() < deadline:
        for work, taken in times.items():
            began = time.perf_counter()
            await work()
            taken.append(1000 * (time.perf_counter() - began))
    before, after = (median(taken[_WARM_UP:]) for taken in times.values())
    return f"{before:.1f}, {after:.1f} ({after / before:.1f}x)"


@asynccontextmanager
async def _works(setting: Setting) -> AsyncIterator[dict[str, Work]]:
    async with AsyncExitStack() as stack:
        gateway = await stack.enter_async_context(Gateway(crowd.configure(setting)))
        app, browsers = httpx2.ASGITransport(create_app(gateway)), {}
        for person in (COUNSEL, APPROVER, ADMIN):
            http = httpx2.AsyncClient(transport=app, base_url=gateway.url)
            browsers[person.name] = await stack.enter_async_context(http)
            await http.post(f"/signin/{await gateway.tokens.link(person.name)}")
        yield await _pages(gateway, browsers) | _lists(gateway) | _others(gateway)


async def _pages(gateway: Gateway, browsers: dict[str, httpx2.AsyncClient]) -> dict[str, Work]:
    async def page(person: Caller, path: str, rows: int) -> None:
        html = (await browsers[person.name].get(path)).raise_for_status().text
        shown = {one.partition('"')[0] for one in html.split('href="/actions/')[1:]}
        expect(len(shown) >= rows and "outside the gateway" not in html, f"{path} is wrong.")

    [new] = (await gateway.actions(APPROVER, waiting_for_me=True, limit=1)).items
    action = f"/actions/{new.id}"
    return {
        "Inbox, for an approver who sees most": partial(page, APPROVER, "/", _PAGE),
        "Inbox, for one who sees a few old actions": partial(page, COUNSEL, "/", RARE),
        "Inbox, for an admin": partial(page, ADMIN, "/", 0),
        "History, for an approver who sees most": partial(page, APPROVER, "/lists/history", _PAGE),
        "History, for one who sees a few": partial(page, COUNSEL, "/lists/history", RARE),
        "An action's page, with similar history": partial(page, APPROVER, action, 5),
        "What that page polls": partial(page, APPROVER, f"{action}/progress", 0),
    }


def _lists(gateway: Gateway) -> dict[str, Work]:
    async def listed(caller: Caller, rows: int, **wanted: Any) -> None:
        found = (await gateway.actions(caller, **wanted)).items
        is_real = not any("outside the gateway" in str(one.summary) for one in found)
        expect(len(found) == rows and is_real, f"The list of {wanted} is wrong.")

    return {
        "A common state": partial(listed, APPROVER, _PAGE, state="executed"),
        "A rare state": partial(listed, APPROVER, RARE, state="denied"),
        "Expired, of which there are none": partial(listed, ADMIN, 0, state="expired"),
        "A common tool": partial(listed, APPROVER, _PAGE, tool="pay"),
        "A rare tool": partial(listed, ADMIN, RARE, tool="sign"),
        "A common tool, for one who sees none": partial(listed, COUNSEL, 0, tool="pay"),
        "A common requester": partial(listed, APPROVER, _PAGE, requester="clerk"),
        "A rare requester": partial(listed, ADMIN, RARE, requester="temp"),
        "A common risk": partial(listed, APPROVER, _PAGE, risk="high"),
        "A rare risk": partial(listed, ADMIN, RARE, risk="low"),
        "An old run": partial(listed, COUNSEL, RARE, run_id=OLD_RUN),
        "A busy agent's actions": partial(listed, AGENT, _PAGE),
        "A busy agent's, of a rare tool": partial(listed, AGENT, 1, tool="credit"),
        "A quiet agent's actions": partial(listed, SELDOM, RARE),
        "A search that fills a page": partial(listed, APPROVER, _PAGE, search="waiting-"),
        "A search that finds nothing (no target)": partial(listed, APPROVER, 0, search="needle"),
    }


def _others(gateway: Gateway) -> dict[str, Work]:
    async def events(caller: Caller) -> None:
        found = await gateway.events(caller, OLD_RUN)
        expect(len(found.items) == 2 * RARE, "A run's events are wrong.")

    async def story() -> None:
        found = await gateway.story(ADMIN, OLD_RUN)
        expect(len(found.chapters) == RARE, "A run's story is wrong.")

    async def budget() -> None:
        found = await gateway.preview(AGENT, "credit", {"order_id": "budgeted", "amount": 999_999})
        expect(found.decision == "deny", "A budget forgot what was spent.")

    async def cycle() -> None:
        done = await crowd.cycle(gateway, f"timed-{time.time_ns()}")
        expect(done.result == "paid 4200", "A cycle gave no result.")

    async def gauges() -> None:
        found = await gateway.store.query(backlogs.actions)
        expect(found["default", "pending"].size >= 100, "The gauges miss actions.")

    return {
        "A run's events, for its approver": partial(events, COUNSEL),
        "A run's events, for its agent": partial(events, SELDOM),
        "A run's story": story,
        "A budget check": budget,
        "A cycle": cycle,
        "Counting actions for /metrics (no target)": gauges,
    }


def _bytes_of_a_cycle(bench: Bench, database: str) -> float:
    async def size_after(setting: Setting, cycles: int) -> int:
        async with Gateway(crowd.configure(setting)) as gateway:
            await (crowd.cycles(gateway, "order", cycles) if cycles else site.enrol(gateway))
        if not setting.postgresql_url:
            return setting.sqlite_file.stat().st_size
        with closing(psycopg.connect(setting.postgresql_url)) as connection:
            [(size,)] = connection.execute("SELECT pg_database_size(current_database())")
        return int(size)

    cycles = max(bench.scaled(_WEIGHED), 200)
    with bench.empty(database) as setting:
        empty, full = (asyncio.run(size_after(setting, one)) for one in (0, cycles))
    return (full - empty) / cycles
