"""What monitoring costs: `PYTHONPATH=. python tests/measure_monitoring.py cycles|scrape`.

After `cycles`, the `src` folder of another checkout adds that one to the comparison.
"""

import asyncio
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from draftgate import Caller, Config, Gateway, tool
from support.postgres import Postgres, find_binaries

ROUNDS, CYCLES, AT_ONCE = 30, 192, 32
FINISHED, PENDING = 1_000_000, 100_000
TOKEN = "dummy-metrics-token"
METRICS = f'monitoring.metrics_token = "{TOKEN}"\n'
# The gauges read only what finds a row, so these have no real terms, and are not due.
ROWS = f"""
    WITH RECURSIVE numbers(n) AS (
        SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {FINISHED + PENDING}
    )
    INSERT INTO actions (
        tenant, id, shelf, state, own_shelf, touches, requester, run_id, tool, approvers,
        expires_at, mac, progress, terms
    )
    SELECT 'default', 'act_' || (1000000000000000 + n),
        CASE WHEN n > {FINISHED} THEN 'pending\tpay' ELSE 'completed\tpay' END,
        CASE WHEN n > {FINISHED} THEN 'pending' ELSE 'completed' END,
        '', 0, 'clerk', 'run', 'pay', ',', 0, '', :filler, :filler
    FROM numbers
"""
REMINDERS = """
    INSERT INTO outbox (tenant, id, channel, kind, due_at, drop_at, document, mac)
    SELECT tenant, id, 'room', 'reminder', :later, :later, terms, '' FROM actions
    WHERE state = 'pending'
"""


@tool(version="1")
async def pay(number: int): ...


async def cycle(text):
    """When asked, print the CPU microseconds of one: with `serve`'s log, and without HTTP."""
    with TemporaryDirectory() as folder:
        text = f"limits.requests_per_hour = 1000000\n{text}"
        config = Config.parse(text, Path(folder, "draftgate.toml"), {})
        if hasattr(config, "monitoring"):
            from draftgate.monitoring import logs

            logs.configure(config.monitoring)
        async with Gateway(config, tools=[pay]) as gateway:
            await gateway.people.add("clerk")
            await gateway.people.add("boss", ["approver"])

            async def cycles(numbers):
                for number in numbers:
                    new = await gateway.propose(
                        Caller("clerk"), "pay", {"number": number}, run_id="r"
                    )
                    done = await gateway.approve(Caller("boss"), new.id, digest=new.digest, wait=60)
                    assert done.state == "executed"

            while asked := await asyncio.to_thread(sys.stdin.readline):
                numbers = iter(range(int(asked) * CYCLES, (int(asked) + 1) * CYCLES))
                used = time.process_time()
                await asyncio.gather(*(cycles(numbers) for _ in range(AT_ONCE)))
                await gateway.seal()
                if "otlp_endpoint" in text:
                    await asyncio.to_thread(gateway.monitor.exporting.force_flush)
                print((time.process_time() - used) / CYCLES * 1e6, flush=True)


async def compare(other=None):
    from monitored import collector

    async def start(text, *source):
        return await asyncio.create_subprocess_exec(
            *(sys.executable, __file__, "cycle", text),
            env=os.environ | {"PYTHONPATH": os.pathsep.join([*source, os.environ["PYTHONPATH"]])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    async with collector() as received:
        everything = METRICS + received.setting + 'monitoring.log_format = "json"'
        trials = {"the other checkout": await start("", other)} if other else {}
        quiet = 'monitoring.log_level = "warning"'
        texts = {"nothing": quiet, "defaults": "", "metrics": METRICS, "everything": everything}
        for name, text in texts.items():
            trials[name] = await start(text)
        found = {name: [] for name in trials}
        for number in range(ROUNDS + 1):  # in short turns, so that a busy moment harms all alike
            for name, process in random.sample([*trials.items()], len(trials)):
                process.stdin.write(b"%d\n" % number)
                figure = float(await process.stdout.readline())
                found[name] += [figure] if number else []  # the first warms up
        for process in trials.values():
            process.stdin.close()
            await process.wait()
    first, *_ = found.values()
    for name, figures in found.items():
        ratio = median(one / base for one, base in zip(figures, first, strict=True))
        spread = f"{min(figures):.0f} to {max(figures):.0f}"
        print(f"{name}: {median(figures):.0f} µs of CPU a cycle ({spread}), {ratio - 1:+.1%}")


async def scrape(environ):
    from sqlalchemy import text

    def fill(connection):
        connection.execute(text(ROWS), {"filler": bytes(300)})
        connection.execute(text(REMINDERS), {"later": 2**62})
        if environ:
            connection.execute(text("ANALYZE"))  # as autovacuum would have

    with TemporaryDirectory() as folder:
        config = Config.parse(METRICS, Path(folder, "draftgate.toml"), environ)
        async with Gateway(config, tools=[pay]) as gateway:
            await gateway.people.add("clerk")
            await gateway.store.query(fill)
            times = []
            for _ in range(9):
                began = time.perf_counter()
                told = await gateway.monitor.scrape(TOKEN)
                times.append(time.perf_counter() - began)
    assert f'state="pending",tenant="default"}} {PENDING}.0'.encode() in told
    return f"{median(times) * 1000:.0f} ms"


def main(what, *given):
    if what == "cycle":
        asyncio.run(cycle(*given))
    elif what == "cycles":
        asyncio.run(compare(*given))
    else:
        print("SQLite:", asyncio.run(scrape({})))
        with Postgres(find_binaries()) as postgres:
            environ = {"DRAFTGATE_DATABASE_URL": postgres.new_schema()}
            print("PostgreSQL:", asyncio.run(scrape(environ)))


if __name__ == "__main__":
    main(*sys.argv[1:])
