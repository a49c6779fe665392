"""What the log, metrics and spans add to an approval cycle, and what a scrape takes."""

import asyncio
import secrets

from bench import history, overheads, report, sink, site, target, timing
from bench.contestants import Setting
from bench.parts import Bench
from bench.roster import DATABASES
from bench.target import expect
from draftgate import Gateway

_TOKEN = secrets.token_hex(16)
_METRICS = f'monitoring.metrics_token = "{_TOKEN}"\n'
_CALLERS, _SCRAPES = 64, 9


def measure(bench: Bench) -> str:
    with sink.listening() as (url, requests):
        spans = f'monitoring.otlp_endpoint = "{url}"\nmonitoring.log_format = "json"\n'
        variants = {
            "Warnings only": 'monitoring.log_level = "warning"',
            "The default log": "",
            "With metrics": _METRICS,
            "With spans and JSON too": _METRICS + spans,
        }
        found = overheads.compare(bench, variants, [_CALLERS])
    expect(requests, "No span was exported.")
    pending, rows = bench.scaled(history.ACTIONS), []
    for (database, _), cells in found.items():
        with bench.empty(database) as setting:
            rows.append([DATABASES[database], *cells, asyncio.run(_scrape(setting, pending))])
    heads = ["Processor time of a cycle, in ms", *variants, f"A scrape with {pending:,} pending"]
    return report.table(heads, rows)


async def _scrape(setting: Setting, pending: int) -> str:
    config, orders = site.configure(setting, tools=site.__name__), map(str, range(pending))
    config.write_text(_METRICS + config.read_text())

    async def propose() -> None:
        for order in orders:
            input = {"order_id": order, "amount": target.AMOUNT}
            await gateway.propose(site.AGENT, "refund", input, run_id=order)

    async def scrape() -> None:
        gauge = f'state="pending",tenant="default"}} {pending}.0'.encode()
        expect(gauge in await gateway.monitor.scrape(_TOKEN), "A scrape miscounted.")

    async with Gateway(config) as gateway:
        await site.enrol(gateway)
        await asyncio.gather(*(propose() for _ in range(_CALLERS)))
        await gateway.seal()
        return await timing.typical(scrape() for _ in range(_SCRAPES))
