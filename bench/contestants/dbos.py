"""DBOS, with `recv` and `send`. The approval is sent as soon as the workflow's row is committed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from dbos import DBOS

from bench.contestants import Cycle, Setting
from bench.target import AMOUNT, refund

_PATIENCE = 60  # seconds that a workflow waits for its approval


@dataclass(frozen=True)
class Tuning:
    poll_seconds: float
    pool: int = 16
    blocking: bool = False


def _fastest(setting: Setting) -> Tuning:
    alone = setting.callers == 1
    if setting.postgresql_url:
        return Tuning(0.001) if alone else Tuning(0.01)
    return Tuning(0.001, blocking=True) if alone else Tuning(0.05, pool=4)


@asynccontextmanager
async def start(setting: Setting) -> AsyncIterator[Cycle]:
    tuning = _fastest(setting)
    cycle = _blocking_cycle(tuning) if tuning.blocking else _awaitable_cycle(tuning)
    DBOS(
        config={
            "name": "bench",
            "system_database_url": setting.database_url,
            "sys_db_pool_size": tuning.pool,
            "db_engine_kwargs": {"pool_pre_ping": False},
            "notification_listener_polling_interval_sec": tuning.poll_seconds,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    try:
        yield cycle
    finally:
        await asyncio.to_thread(DBOS.destroy)


def _blocking_cycle(tuning: Tuning) -> Cycle:
    step = DBOS.step()(refund)

    @DBOS.workflow()
    def workflow(order: str, amount: int) -> str:
        approved = DBOS.recv(timeout_seconds=_PATIENCE)
        return step(order, amount) if approved else "denied"

    def cycle(order: str) -> str:
        handle = DBOS.start_workflow(workflow, order, AMOUNT)
        DBOS.send(handle.workflow_id, True)
        return str(handle.get_result(polling_interval_sec=tuning.poll_seconds))

    return cycle


def _awaitable_cycle(tuning: Tuning) -> Cycle:
    @DBOS.step()
    async def step(order: str, amount: int) -> str:
        return refund(order, amount)

    @DBOS.workflow()
    async def workflow(order: str, amount: int) -> str:
        approved = await DBOS.recv_async(timeout_seconds=_PATIENCE)
        return await step(order, amount) if approved else "denied"

    async def cycle(order: str) -> str:
        handle = await DBOS.start_workflow_async(workflow, order, AMOUNT)
        await DBOS.send_async(handle.workflow_id, True)
        return str(await handle.get_result(polling_interval_sec=tuning.poll_seconds))

    return cycle
