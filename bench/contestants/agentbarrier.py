"""AgentBarrier, which blocks. The caller repeats its call once the action is approved."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from agentbarrier import Decision, runtime
from agentbarrier.errors import ApprovalRequired

from bench.contestants import Cycle, Setting
from bench.target import AMOUNT, Miscount, refund


@asynccontextmanager
async def start(setting: Setting) -> AsyncIterator[Cycle]:
    def cycle(order: str) -> str:
        try:
            guarded(order, AMOUNT)
        except ApprovalRequired as held:
            store.decide(held.action.action_id, Decision.APPROVE, decided_by="finance")
        else:
            raise Miscount("A refund ran before anyone approved it.")
        return str(guarded(order, AMOUNT))

    store = (
        runtime.PostgresRuntimeStore(setting.postgresql_url, create_schema=True, migrate=True)
        if setting.postgresql_url
        else runtime.SQLiteRuntimeStore(setting.sqlite_file)
    )
    rule = runtime.PolicyRule("review", runtime.PolicyEffect.REQUIRE_APPROVAL, tool="refund")
    policy = runtime.RuntimePolicy(version="1", rules=(rule,))
    barrier = runtime.RuntimeBarrier(policy=policy, store=store)
    guarded = barrier.protect(refund, tool_name="refund", idempotency_key="order_id")
    with closing(store):
        yield cycle
