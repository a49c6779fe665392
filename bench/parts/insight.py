"""What the insight page, a run's story and the feed take, in a server that has just started."""

import asyncio

import httpx2

from bench import history, site, timing
from bench.contestants import Setting
from bench.parts import Bench
from bench.target import expect
from draftgate import Gateway

_SAMPLES = 9


def measure(bench: Bench) -> str:
    return timing.by_database(bench, f"With {bench.scaled(history.ACTIONS):,} actions", _figures)


async def _figures(bench: Bench, setting: Setting) -> timing.Figures:
    past = await history.make(setting, bench.scaled(history.ACTIONS))
    async with Gateway(past.config) as gateway:
        link = await gateway.tokens.link(history.AUDITOR.name)
        bearer = f"Bearer {await gateway.tokens.for_person(history.AUDITOR.name)}"
    with site.served(past.config) as url:
        async with (
            httpx2.AsyncClient(base_url=url, timeout=600) as inbox,
            httpx2.AsyncClient(base_url=url, timeout=600, headers={"Authorization": bearer}) as api,
        ):
            await inbox.post(f"/signin/{link}")
            figures = await _requests(inbox, api, past)
    output, cost = past.run("audit", "show", history.LONG_RUN)
    expect(past.ids[0] in output, "A run was not shown.")
    return figures | {"`audit show` of that run": cost}


async def _requests(
    inbox: httpx2.AsyncClient, api: httpx2.AsyncClient, past: history.History
) -> timing.Figures:
    async def show(path: str, wanted: str) -> None:
        """As a browser would, until the page no longer asks to be fetched again."""
        while "Refresh" in (page := await inbox.get(path)).headers:
            pass
        expect(wanted in page.raise_for_status().text, f"{path} did not show {wanted}.")

    async def another() -> None:
        (await api.get(f"/v1/actions/{past.ids[0]}")).raise_for_status()

    total, story = f"{len(past.ids):,}", f"/runs?id={history.LONG_RUN}"
    alone, beside = [await timing.seconds_of(another()) for _ in range(2 * _SAMPLES)], []
    first = asyncio.create_task(timing.seconds_of(show("/insight", total)))
    while not first.done():
        beside.append(await timing.seconds_of(another()))
        await asyncio.sleep(0.02)
    figures = {
        "Insight, the first time": timing.duration(await first),
        "Another request before": timing.spread(alone[_SAMPLES:]),
        "Another request meanwhile": timing.spread(beside),
        "Insight, afterwards": await timing.typical(
            show("/insight", total) for _ in range(_SAMPLES)
        ),
    }
    with timing.timed(figures, "The whole feed"):
        events = await _follow(api)
    expect(events > len(past.ids), "The feed ended early.")
    figures["Its events"] = f"{events:,}"
    pages = (show(story, past.ids[0]) for _ in range(_SAMPLES))
    return figures | {"A page of a run with a tenth of the actions": await timing.typical(pages)}


async def _follow(api: httpx2.AsyncClient) -> int:
    cursor, events = "", 0
    while (page := (await api.get(f"/v1/events?limit=1000&cursor={cursor}")).json())["items"]:
        cursor, events = page["next"], events + len(page["items"])
    return events
