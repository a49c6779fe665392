"""Time one caller's work through each client, against a real `draftgate serve`."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from bench import desk, report, site
from bench.desk import Desk
from bench.parts import Bench
from bench.roster import DATABASES
from bench.target import expect
from draftgate import AsyncClient, Client
from draftgate.views import ActionView

Way = Callable[[str, str], object]
"""Does one piece of work with a tool and a text, and gives the tool's result."""

_WORKS = {
    "post": "a cycle",
    "publish": "a cycle with draft and verify steps",
    "note": "an allowed write",
    "search": "a read",
}
_REVIEWED = ("post", "publish")
_IN_THE_AGENT = ("post", "note", "search")  # such a tool has no steps
_SHARE = 0.05  # of a run's seconds, for each of the many figures


def measure(bench: Bench) -> str:
    sizes = {"100 B": 100, "1 MB": bench.scaled(1_000_000)}
    columns = [_times(bench, one, [*sizes.values()]) for one in bench.databases]
    heads = [f"{DATABASES[one]}, {size}" for one in bench.databases for size in sizes]
    rows = (
        [title, *(f"{taken:,.1f}" for one in columns for taken in one[title])]
        for title in columns[0]
    )
    return report.table(["One caller, in ms", *heads], rows)


def _times(bench: Bench, database: str, sizes: list[int]) -> dict[str, list[float]]:
    def once(way: Way, tool: str, size: int) -> None:
        line = f'{secrets.token_hex(8)} Grüße, "and" a line of text.\n'
        text = (line * (size // len(line) + 1))[:size]
        expect(way(tool, text) == size, f"{tool} gave a wrong result.")

    with (
        bench.empty(database) as setting,
        desk.served(desk.configure(setting)) as (at, url),
        _ways(at, url) as ways,
    ):
        return {
            f"{title}: {_WORKS[tool]}": [
                desk.milliseconds(
                    partial(once, way, tool, size), bench.runs, _SHARE * bench.seconds
                )
                for size in sizes
            ]
            for title, way, tools in ways
            for tool in tools
        }


@contextmanager
def _ways(at: Desk, url: str) -> Iterator[list[tuple[str, Way, tuple[str, ...]]]]:
    with (
        Client(url, at.agent) as agent,
        Client(url, at.approver) as approver,
        asyncio.Runner() as loop,
        ThreadPoolExecutor(1) as beside,
    ):
        async_agent, async_approver = AsyncClient(url, at.agent), AsyncClient(url, at.approver)

        def blocking(tool: str, text: str) -> object:
            if tool not in _REVIEWED:
                return agent.call(tool, {"text": text}, **_ids()).result
            action = _held(agent.propose(tool, {"text": text}, **_ids()))
            return approver.approve(action, wait=site.WAIT).result

        async def awaiting(tool: str, text: str) -> object:
            if tool not in _REVIEWED:
                return (await async_agent.call(tool, {"text": text}, **_ids())).result
            action = _held(await async_agent.propose(tool, {"text": text}, **_ids()))
            return (await async_approver.approve(action, wait=site.WAIT)).result

        def command(tool: str, text: str) -> object:
            action = _held(agent.propose(tool, {"text": text}, **_ids()))
            at.run("approve", action.id, f"--digest={action.digest}", f"--wait={site.WAIT}")
            return agent.get(action).result

        def approve_next() -> None:
            deadline = time.monotonic() + site.WAIT
            while not (waiting := approver.actions(waiting_for_me=True).items):
                expect(time.monotonic() < deadline, "Nothing was proposed.")
                time.sleep(0.001)
            approver.approve(waiting[0])

        def approved(way: Way) -> Way:
            """For a caller that waits in place: someone else finds its action, and approves."""

            def with_approver(tool: str, text: str) -> object:
                if tool not in _REVIEWED:
                    return way(tool, text)
                approval = beside.submit(approve_next)
                result = way(tool, text)
                approval.result()
                return result

            return with_approver

        def hook(tool: str, text: str) -> object:
            use = "Monitor" if tool in _REVIEWED else "Bash", secrets.token_hex(8), text
            expect(at.hook("PreToolUse", *use) == "allow", "The hook did not let it through.")
            at.hook("PostToolUse", *use)
            at.hook("PostToolBatch", *use)
            return len(text)

        gated = {one: _gate(agent, one)(_length) for one in _IN_THE_AGENT}
        async_gated = {one: _gate(async_agent, one)(_async_length) for one in _IN_THE_AGENT}
        yield [
            ("`Client`", blocking, (*_WORKS,)),
            ("`AsyncClient`", lambda tool, text: loop.run(awaiting(tool, text)), (*_WORKS,)),
            ("Gated function", approved(lambda tool, text: gated[tool](text)), _IN_THE_AGENT),
            (
                "Gated async function",
                approved(lambda tool, text: loop.run(async_gated[tool](text))),
                _IN_THE_AGENT,
            ),
            ("The hook's three processes", approved(hook), ("post", "note")),
            ("`draftgate approve`", command, ("post",)),
        ]
        # The hook's later processes say nothing, so only the gateway can tell that they worked.
        for tool in ("Monitor", "Bash"):
            results = {action.result for action in agent.actions(tool=tool).items}
            expect(results == {"ok"}, "The hook reported no outcome.")


def _gate(client: Client | AsyncClient, tool: str) -> Callable[[Any], Any]:
    return client.gate(name=f"own_{tool}", run_id="run", call_id=lambda: secrets.token_hex(8))


def _length(text: str) -> int:
    return len(text)


async def _async_length(text: str) -> int:
    return len(text)


def _ids() -> dict[str, Any]:
    return {"run_id": "run", "call_id": secrets.token_hex(8)}


def _held(action: ActionView) -> ActionView:
    site.check_held(action.state)
    return action
