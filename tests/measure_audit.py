"""What verifying, exporting, a receipt and sealing cost: python tests/measure_audit.py 1000 1000000

A real gateway approves and verifies one refund, which takes eight events. That action and its
events are then stored again under new ids, and sealed as usual, until the log has each size.
It uses SQLite, or the empty database at DRAFTGATE_DATABASE_URL.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from audited import head
from measure_replay import COMMAND
from msgspec.structs import replace
from world import AUDITOR, World

from draftgate.audit.leaves import read_leaf
from draftgate.core.action import Event
from draftgate.core.outcomes import PARTS
from draftgate.store import entries
from draftgate.store.batch import ACTIVE

AT_ONCE, SAMPLES = 1000, 50


def copy(batch, original, numbers):
    action = batch.actions.get(original)
    rows = entries.of_action(batch.connection, batch.tenant, original)
    events = [read_leaf(row.leaf()) for row in rows]
    assert all(part in events[-1].data for part in PARTS)
    for number in numbers:
        terms = replace(action.terms, id=f"act_{number:032x}", run_id=f"copy-{number}")
        new = replace(action, terms=terms, digest=batch.actions.seal(terms))
        batch.actions.add(new.id, new)
        for one in events:
            data = one.data | ({"digest": new.digest} if "digest" in one.data else {})
            batch.record([Event(one.type, one.actor, data)], new)


def command(folder, title, *words):
    started = time.perf_counter()
    run = partial(subprocess.run, cwd=folder, text=True, check=True, capture_output=True)
    used = run([sys.executable, "-c", COMMAND, "audit", *words]).stdout.splitlines()[-1]
    print(f"  {title}: {time.perf_counter() - started:.1f} s, {used}", flush=True)


async def timed(title, samples):
    seconds = [await sample() for sample in samples]
    median, most = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"  {title}: median {median:.1f} ms, at most {most:.1f} ms", flush=True)


async def measure(world, sizes):
    folder, store, made = world.folder, world.gateway.store, 0
    original = (await world.approve(await world.refund())).id
    (folder / "draftgate.toml").write_text("")
    (folder / "key").write_text((await head(world)).keys[-1])

    async def receipt(number):
        started = time.perf_counter()
        await world.gateway.receipt(AUDITOR, f"act_{number:032x}")
        return time.perf_counter() - started

    async def seal(pause):
        await asyncio.sleep(pause)
        await store.write("default", lambda batch: batch.record([Event("probe")]))
        started = time.perf_counter()
        last = await store.query(lambda connection: entries.last_seq(connection, "default"))
        while (await store.read("default", lambda batch: batch.heads.get(ACTIVE))).size < last:
            await asyncio.sleep(0.005)
        return time.perf_counter() - started

    for size in sizes:
        while (lacking := size - (await head(world)).size) > 0:
            numbers = range(made, made := made + min(AT_ONCE, lacking // 8 + 1))
            await store.write("default", partial(copy, original=original, numbers=numbers))
        (folder / "kept").write_text((sealed := await head(world)).checkpoint)
        print(f"{sealed.size:,} events, {made + 1:,} actions, load {os.getloadavg()[0]:.1f}")
        trust, export = ("--key", "key", "--checkpoint", "kept"), f"{size}.jsonl"
        command(folder, "verify the database", "verify", *trust)
        command(folder, "export", "export", "--output", export)
        print(f"  the export: {(folder / export).stat().st_size / sealed.size:.0f} bytes an event")
        command(folder, "verify the export", "verify", export, *trust)
        spread = range(SAMPLES)
        await timed("a receipt", (partial(receipt, made * one // SAMPLES) for one in spread))
        await timed("commit to seal", (partial(seal, one / SAMPLES / 4) for one in spread))


async def main(folder):
    async with World(folder) as world:
        await measure(world, map(int, sys.argv[1:]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
