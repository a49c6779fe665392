"""Time an HTTP tool that a rule allows, from the agent's request to its result, in a real server.

Beside it are the same request sent straight to the target, and a Python tool that does nothing.
They take turns, so that a slow moment falls on all of them.
"""

import secrets
import time
from statistics import median

import httpx2
import msgspec

from bench import large, sink, site, timing
from bench.contestants import Setting
from bench.parts import Bench
from bench.target import expect
from draftgate import Gateway

SIZES = {"100 bytes": 100, "1 MB": 1_000_000}
_WARM_UP = 3
_CONFIG = """
tools = ["{tools}"]
rules = [{{name = "all", tools = ["*"], decision = "allow"}}]
http_apis.shop.url = "{url}"

[http_tools.post]
api = "shop"
method = "POST"
url = "/orders"
input_schema = {{required = ["body"], properties = {{body = {{type = "string"}}}}}}
"""


def measure(bench: Bench) -> str:
    return timing.by_database(bench, "A call", _figures)


async def _figures(bench: Bench, setting: Setting) -> timing.Figures:
    with sink.listening() as target:
        config = site.configure(setting, tools=large.__name__)
        config.write_text(_CONFIG.format(tools=large.__name__, url=target.url))
        async with Gateway(config) as gateway:
            token = await gateway.tokens.for_agent(site.AGENT.name)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        with site.served(config) as url:
            async with httpx2.AsyncClient(base_url=url, headers=headers, timeout=60) as http:
                return await _compare(bench, http, target)


async def _compare(bench: Bench, http: httpx2.AsyncClient, target: sink.Sink) -> timing.Figures:
    async def call(tool: str | None, body: str) -> None:
        if tool is None:
            await http.post(f"{target.url}/direct", content=msgspec.json.encode({"body": body}))
            return
        proposal = msgspec.json.encode({"tool": tool, "input": {"body": body}, "run_id": "run"})
        answer = await http.post(f"/v1/actions?wait={site.WAIT}", content=proposal)
        expect(msgspec.json.decode(answer.content)["state"] == "executed", "A call did not run.")

    ways = {"straight to the target": None, "a Python tool": "send", "an HTTP tool": "post"}
    figures = {}
    for size, length in SIZES.items():
        deadline = time.monotonic() + bench.runs * bench.seconds / 3
        turns: list[list[float]] = []
        while len(turns) < 2 * _WARM_UP or time.monotonic() < deadline:
            body = secrets.token_hex(length // 2)
            turns.append([await timing.seconds_of(call(tool, body)) for tool in ways.values()])
        for way, times in zip(ways, zip(*turns[_WARM_UP:], strict=True), strict=True):
            figures[f"{size}, {way}"] = timing.duration(median(times))
    expect(target.requests["/orders"] == target.requests["/direct"], "Not each call came once.")
    return figures
