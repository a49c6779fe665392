"""What a channel adds to an approval cycle: `PYTHONPATH=. python tests/measure_notices.py`."""

import asyncio
import logging
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

from notified import channel
from receivers import SIGNING, http_receiver

from draftgate import Caller, Config, Gateway, tool
from support.postgres import Postgres, find_binaries, free_port

ROUNDS, CYCLES = 5, {1: 150, 32: 800}  # by how many run at once


@tool(version="1")
async def pay(number: int): ...


async def measure(text, environ, at_once):
    """The median wait for a cycle, and the CPU time of one with its notices, in milliseconds."""
    with tempfile.TemporaryDirectory() as folder:
        text = f"limits.requests_per_hour = 1000000\n{text}"
        config = Config.parse(text, Path(folder, "draftgate.toml"), environ)
        async with Gateway(config, tools=[pay]) as gateway:
            await gateway.people.add("clerk")
            await gateway.people.add("boss", ["approver"])
            numbers, waits = iter(range(CYCLES[at_once])), []

            async def cycles():
                for number in numbers:
                    start = time.perf_counter()
                    new = await gateway.propose(
                        Caller("clerk"), "pay", {"number": number}, run_id="r"
                    )
                    await gateway.approve(Caller("boss"), new.id, digest=new.digest, wait=60)
                    waits.append(time.perf_counter() - start)

            used = time.process_time()
            await asyncio.gather(*(cycles() for _ in range(at_once)))
            await gateway.notifier.deliver()
            return statistics.median(waits) * 1000, (time.process_time() - used) / len(waits) * 1000


def receive(urls):
    async def serve():
        async with http_receiver() as receiver:
            urls.put(receiver.url)
            await asyncio.Event().wait()

    asyncio.run(serve())


def main():
    logging.disable()
    urls = multiprocessing.Queue()
    multiprocessing.Process(target=receive, args=[urls], daemon=True).start()
    url = urls.get()
    configs = {
        "none": "",
        "Slack webhook": channel("slack_webhook", url=url),
        "dead channel": channel("slack_webhook", url=f"http://127.0.0.1:{free_port()}"),
        "signed webhook": channel("webhook", url=url, secret=SIGNING),
    }
    with Postgres(find_binaries()) as postgres:
        databases = {
            "SQLite": dict,
            "PostgreSQL": lambda: {"DRAFTGATE_DATABASE_URL": postgres.new_schema()},
        }
        for database, environ in databases.items():
            for at_once in CYCLES:
                found = {name: [] for name in configs}
                for _ in range(ROUNDS):  # in turn, so that a busy moment harms all alike
                    for name, text in configs.items():
                        found[name].append(asyncio.run(measure(text, environ(), at_once)))
                for name, figures in found.items():
                    wait, cpu = map(statistics.median, zip(*figures, strict=True))
                    print(
                        f"{database}, {at_once} at once, {name}: {wait:.2f} ms, CPU {cpu:.2f} ms",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
