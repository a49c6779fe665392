"""LangChain's `create_agent` on a SQLite checkpointer, and its `HumanInTheLoopMiddleware`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Self

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from bench.frameworks import AMOUNT, EDITED_AMOUNT, Job
from draftgate.adapters.langchain import Draftgate

TOOL = "refund"


class _Model(BaseChatModel):
    orders: tuple[str, ...]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        calls = [
            {"name": TOOL, "args": {"order_id": order, "amount": AMOUNT}, "id": order}
            for order in self.orders
        ]
        reply = AIMessage("", tool_calls=calls) if len(messages) == 1 else AIMessage("Done.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def start(job: Job) -> None:
    with _agent(job) as agent:
        agent.invoke({"messages": [("user", "Refund my orders.")]})


def resume(job: Job, approved: dict[str, bool]) -> dict[str, str]:
    decisions = [{"type": "approve" if approved[one] else "reject"} for one in job.orders]
    with _agent(job) as agent:
        # As an app would: answer what is still asked, and otherwise go on from the checkpoint.
        asked = agent.get_state(agent.config).interrupts
        answers = {one.id: {"decisions": decisions} for one in asked}
        messages = agent.invoke(Command(resume=answers) if answers else None)["messages"]
    return {one.tool_call_id: one.text for one in messages if isinstance(one, ToolMessage)}


def edit(job: Job) -> None:
    before, after = (b"\xa6amount\xcd" + one.to_bytes(2) for one in (AMOUNT, EDITED_AMOUNT))
    with closing(_connect(job)) as database, database:
        database.create_function("edited", 1, lambda packed: packed.replace(before, after))
        for table, column in ("checkpoints", "checkpoint"), ("writes", "value"):  # in MessagePack
            change = f"{column} = edited({column})"
            database.execute(f"UPDATE {table} SET {change} WHERE instr({column}, ?)", [before])
        if not database.total_changes:
            raise LookupError("The amount is not in the checkpoints.")


@contextmanager
def _agent(job: Job) -> Iterator[Any]:
    def refund(order_id: str, amount: int) -> str:
        """Refund an order."""
        return job.refund(order_id, amount)

    approval: Any = (
        Draftgate(job.client, pause=True) if job.gateway else HumanInTheLoopMiddleware({TOOL: True})
    )
    with closing(_connect(job)) as database:
        model, saver = _Model(orders=job.orders), SqliteSaver(database)
        agent = create_agent(model, [refund], middleware=[approval], checkpointer=saver)
        yield agent.with_config({"configurable": {"thread_id": job.run_id}})


def _connect(job: Job) -> sqlite3.Connection:
    return sqlite3.connect(job.state / "checkpoints.db", timeout=60, check_same_thread=False)
