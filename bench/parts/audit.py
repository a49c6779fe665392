"""What verifying, exporting, a receipt and sealing cost.

Both verifications are given a key and a kept checkpoint. Receipts are for actions from all over the
log. The events whose wait for a seal is timed come at different moments between two seals.
"""

import asyncio

from bench import history, timing
from bench.contestants import Setting
from bench.parts import Bench
from bench.target import Miscount
from draftgate import Gateway
from draftgate.core.action import Event
from draftgate.core.people import DEFAULT_TENANT
from draftgate.store.batch import ACTIVE
from draftgate.store.seals import Head

_RECEIPTS, _SEALS = 50, 5  # for each run


def measure(bench: Bench) -> str:
    return timing.by_database(bench, f"With {bench.scaled(history.ACTIONS):,} actions", _figures)


async def _figures(bench: Bench, setting: Setting) -> timing.Figures:
    past = await history.make(setting, bench.scaled(history.ACTIONS))
    async with Gateway(past.config) as gateway:
        ids = past.ids[:: max(1, len(past.ids) // (_RECEIPTS * bench.runs))]
        receipt = await timing.typical(gateway.receipt(history.AUDITOR, one) for one in ids)
        await gateway.seal()
        seals, period = _SEALS * bench.runs, gateway.config.audit.seal_every.total_seconds()
        waits = [await _until_sealed(gateway, period * one / seals) for one in range(seals)]
        head = await _head(gateway)
    (setting.folder / "key").write_text(head.keys[-1])
    (setting.folder / "kept").write_text(head.checkpoint)
    trust, export = ("--key", "key", "--checkpoint", "kept"), setting.folder / "export.jsonl"
    return {
        "Events": f"{head.size:,}",
        "Verifying the database, actions included": past.run("audit", "verify", *trust).cost,
        "Exporting": past.run("audit", "export", "--output", str(export)).cost,
        "The export, for each event": f"{export.stat().st_size / head.size:.0f} bytes",
        "Verifying the export": past.run("audit", "verify", str(export), *trust).cost,
        "A receipt": receipt,
        "From commit to seal": timing.spread(waits),
    }


async def _until_sealed(gateway: Gateway, pause: float) -> float:
    await asyncio.sleep(pause)
    before = await _head(gateway)
    await gateway.store.write(DEFAULT_TENANT, lambda batch: batch.record([Event("probe")]))

    async def sealed() -> None:
        while (await _head(gateway)).size == before.size:
            await asyncio.sleep(0.005)

    return await timing.seconds_of(sealed())


async def _head(gateway: Gateway) -> Head:
    head = await gateway.store.read(DEFAULT_TENANT, lambda batch: batch.heads.get(ACTIVE))
    if head is None:
        raise Miscount("Nothing was sealed.")
    return head
