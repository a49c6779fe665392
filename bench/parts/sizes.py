"""What a large action costs at each interface, and how long other callers wait beside it."""

import asyncio
import ctypes
import gc
import io
import multiprocessing
import os
import re
import shutil
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import (
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    redirect_stdout,
)
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple
from unittest.mock import patch

import httpx2
import msgspec
from playwright.async_api import async_playwright

from bench import large, report, site, target
from bench.contestants import Setting
from bench.large import SHAPES, Large
from bench.parts import Bench
from bench.roster import DATABASES
from bench.target import expect
from draftgate import Gateway
from draftgate.cli.review import print_action
from draftgate.diffs import diff_changes
from draftgate.notify import wording
from draftgate.server import create_app

SIZES = {"40 kB": 40_000, "400 kB": 400_000, "4 MB": 4_000_000}
STEPS = ("Propose", "Notice", "Approve and run", "API answer", "Page", "Terminal", "Diff")
_BESIDE = ("One text", "Many records", "A file, all new")
_LOADED = "(([one]) => one.domComplete - one.responseStart)(performance.getEntries())"
_QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-quic"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_NOTICE = 40_000  # characters

Figures = dict[str, list[float]]
Meter = Callable[[str], AbstractContextManager[None]]


class Keys(NamedTuple):
    agent: str
    approver: str
    link: str


class _Held(msgspec.Struct):
    """Little of an answer is read, so that the time is the gateway's."""

    id: str
    digest: str
    state: str


class Callers:
    """An agent and an approver, over HTTP."""

    def __init__(self, http: httpx2.AsyncClient, keys: Keys) -> None:
        self._http, self._keys = http, keys

    async def propose(self, tool: str, input: bytes) -> _Held:
        body = {"tool": tool, "input": msgspec.Raw(input), "run_id": str(uuid.uuid4())}
        return await self._ask(self._keys.agent, "actions", body, "pending")

    async def approve(self, held: _Held) -> None:
        path = f"actions/{held.id}/approve?wait={site.WAIT}"
        await self._ask(self._keys.approver, path, {"digest": held.digest}, "executed")

    async def get(self, held: _Held) -> None:
        await self._ask(self._keys.approver, f"actions/{held.id}", None, "executed")

    @property
    def cookie(self) -> str:
        return "; ".join(f"{name}={value}" for name, value in self._http.cookies.items())

    def address_of(self, held: _Held) -> str:
        return str(self._http.base_url.join(f"/actions/{held.id}"))

    async def open_page(self, held: _Held) -> None:
        page = (await self._http.get(self.address_of(held))).raise_for_status()
        expect(b'id="parameters"' in page.content, "A page did not show its action.")

    async def cycle(self, tool: str, input: bytes) -> None:
        await self.approve(await self.propose(tool, input))

    async def _ask(self, token: str, path: str, body: Any, state: str) -> _Held:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        method, content = ("POST", msgspec.json.encode(body)) if body else ("GET", None)
        answer = await self._http.request(method, f"/v1/{path}", content=content, headers=headers)
        held = msgspec.json.decode(answer.raise_for_status().content, type=_Held)
        expect(held.state == state, f"An action was {held.state}, not {state}.")
        return held


def measure(bench: Bench) -> str:
    times, peaks = [_times(bench, shape) for shape in SHAPES], _peaks(bench)
    heads = f"{' / '.join(SIZES)}, {DATABASES[bench.databases[0]]}"
    waits = [row for one in bench.databases for row in asyncio.run(_waits(bench, one))]
    tables = [
        report.table([f"Processor time in ms at {heads}", *STEPS], times),
        report.table([f"Growth of resident memory in MB at {heads}", *STEPS], peaks),
        report.table(["A small cycle over HTTP, in ms, beside", "Median", "p99", "Cycles"], waits),
    ]
    if chromium := shutil.which("chromium"):
        loads = asyncio.run(_loads(bench, chromium))
        tables.append(report.table(["The largest page in Chromium", "To load, ms"], loads))
    return "\n\n".join(tables)


def _times(bench: Bench, shape: str) -> list[str]:
    with bench.empty(bench.databases[0]) as setting:
        return _costs(setting, shape, _sizes(bench), bench.runs, _timed)


def _peaks(bench: Bench) -> list[list[str]]:
    """In other processes, on the C library's allocator, which can give back all that is freed."""
    spawning = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, PYTHONMALLOC="malloc"))
        settings = [stack.enter_context(bench.empty(bench.databases[0])) for _ in SHAPES]
        pool = stack.enter_context(ProcessPoolExecutor(2, spawning, _set_imports_aside))
        weigh = partial(_costs, sizes=_sizes(bench), runs=1, meter=_weighed)
        return list(pool.map(weigh, settings, SHAPES))


def _set_imports_aside() -> None:
    """So that collecting garbage before each step is quick."""
    gc.freeze()


def _costs(
    setting: Setting,
    shape: str,
    sizes: list[int],
    runs: int,
    meter: Callable[[Figures, str], AbstractContextManager[None]],
) -> list[str]:
    """The largest size runs once."""
    medians: Figures = {step: [] for step in STEPS}

    async def follow_each() -> None:
        async with _embedded(setting) as (gateway, callers):
            follow = partial(_follow, gateway, callers)
            await follow(SHAPES[shape](1000, setting.folder / "file"), partial(_timed, {}))
            for size in sizes:
                call, found = SHAPES[shape](size, setting.folder / "file"), Figures()
                for _ in range(1 if size == sizes[-1] else runs):
                    await follow(call, partial(meter, found))
                for step, figures in found.items():
                    medians[step].append(median(figures))

    asyncio.run(follow_each())
    return [shape, *(" / ".join(map(_figure, medians[step])) for step in STEPS)]


async def _follow(gateway: Gateway, callers: Callers, call: Large, meter: Meter) -> None:
    input = msgspec.json.encode(call.input)
    with meter("Propose"):
        held = await callers.propose(call.tool, input)
    view = await gateway.get(site.APPROVER, held.id)
    with meter("Notice"):
        words = wording.about("requested", view, _NOTICE)
        notice = wording.plain(words.sections, view.url, _NOTICE)
    with meter("Approve and run"):
        await callers.approve(held)
    with meter("API answer"):
        await callers.get(held)
    with meter("Page"):
        await callers.open_page(held)
    view = await gateway.get(site.APPROVER, held.id)
    with meter("Terminal"), redirect_stdout(io.StringIO()) as terminal:
        print_action(view)
    expect(view.result is not None, "A result was not kept.")
    expect(held.id in notice and held.digest in terminal.getvalue(), "An action was not shown.")
    if view.changes:
        with meter("Diff"):
            (diff,) = diff_changes(view.changes)
        expect(diff is not None, "Two files were not compared.")


@contextmanager
def _timed(figures: Figures, step: str) -> Iterator[None]:
    began = time.process_time()
    yield
    figures.setdefault(step, []).append(1000 * (time.process_time() - began))


@contextmanager
def _weighed(figures: Figures, step: str) -> Iterator[None]:
    """To its peak, on Linux. Tracing Python's own memory would take five times as long."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the step would grow into what earlier ones have freed
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = _peak()
    yield
    figures.setdefault(step, []).append(_peak() - before)


def _peak() -> float:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def _figure(number: float) -> str:
    return f"{number:.1f}" if number < 10 else f"{number:,.0f}"


async def _waits(bench: Bench, database: str) -> list[list[str]]:
    """In a real server. One caller sends small cycles, and another large work without a pause."""
    async with _served(bench, database) as (callers, file):
        beside = partial(_beside, callers, bench.seconds / 2)
        figures = {"nothing": await beside(partial(asyncio.sleep, 0.05))}
        for shape in _BESIDE:
            tool, input = SHAPES[shape](_sizes(bench)[-1], file)
            sent, name = msgspec.json.encode(input), shape.lower()
            figures[f"cycles of {name}"] = await beside(partial(callers.cycle, tool, sent))
            held = await callers.propose(tool, sent)
            figures[f"pages of {name}"] = await beside(partial(callers.open_page, held))
    return [[f"{DATABASES[database]}, {name}", *cells] for name, cells in figures.items()]


async def _beside(
    callers: Callers, seconds: float, work: Callable[[], Awaitable[None]]
) -> list[str]:
    async def stream() -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            await work()

    streaming, times = asyncio.create_task(stream()), list[float]()
    while not streaming.done() or len(times) < 2:
        input = {"order_id": str(uuid.uuid4()), "amount": target.AMOUNT}
        began = time.perf_counter()
        await callers.cycle("refund", msgspec.json.encode(input))
        times.append(1000 * (time.perf_counter() - began))
    await streaming
    p99 = quantiles(times, n=100, method="inclusive")[-1]
    return [_figure(median(times)), _figure(p99), f"{len(times):,}"]


async def _loads(bench: Bench, chromium: str) -> list[list[str]]:
    """On a phone's screen, from the first byte."""
    rows = []
    async with _served(bench, bench.databases[0]) as (callers, file), async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=chromium, args=_QUIET)
        page = await browser.new_page(viewport={"width": 390, "height": 844})
        await page.set_extra_http_headers({"Cookie": callers.cookie})
        for shape in ("A file, one edit", "A file, many edits"):
            tool, input = SHAPES[shape](_sizes(bench)[-1], file)
            held = await callers.propose(tool, msgspec.json.encode(input))
            await page.goto(callers.address_of(held), timeout=120_000)
            expect(await page.locator("#changes").count() == 1, "A page showed no changes.")
            rows.append([shape, _figure(await page.evaluate(_LOADED))])
        await browser.close()
    return rows


def _sizes(bench: Bench) -> list[int]:
    return [max(1000, bench.scaled(size)) for size in SIZES.values()]


@asynccontextmanager
async def _served(bench: Bench, database: str) -> AsyncIterator[tuple[Callers, Path]]:
    """With a file for the shapes to use."""
    with bench.empty(database) as setting:
        async with Gateway(config := _configure(setting)) as gateway:
            keys = await _enrol(gateway)
        with site.served(config) as url:
            async with _signed_in(url, keys) as callers:
                yield callers, setting.folder / "file"


@asynccontextmanager
async def _embedded(setting: Setting) -> AsyncIterator[tuple[Gateway, Callers]]:
    async with Gateway(_configure(setting)) as gateway:
        transport = httpx2.ASGITransport(create_app(gateway))
        async with _signed_in(gateway.url, await _enrol(gateway), transport) as callers:
            yield gateway, callers


@asynccontextmanager
async def _signed_in(
    url: str, keys: Keys, transport: httpx2.ASGITransport | None = None
) -> AsyncIterator[Callers]:
    async with httpx2.AsyncClient(base_url=url, transport=transport, timeout=120) as http:
        await http.post(f"/signin/{keys.link}")
        yield Callers(http, keys)


def _configure(setting: Setting) -> Path:
    file = site.configure(setting, tools=large.__name__)
    file.write_text(file.read_text() + large.RULE)
    return file


async def _enrol(gateway: Gateway) -> Keys:
    await site.enrol(gateway)
    return Keys(
        await gateway.tokens.for_agent(site.AGENT.name, site.AGENT.acts_for),
        await gateway.tokens.for_person(site.APPROVER.name),
        await gateway.tokens.link(site.APPROVER.name),
    )
