"""LangGraph, with two nodes so that the approval is checkpointed before the tool runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypedDict

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from psycopg_pool import AsyncConnectionPool

from bench.contestants import Cycle, Setting
from bench.target import AMOUNT, expect, refund


class State(TypedDict, total=False):
    order_id: str
    amount: int
    approved: bool
    result: str


@asynccontextmanager
async def start(setting: Setting) -> AsyncIterator[Cycle]:
    """With the interface and the pool size that were fastest in each setting."""
    alone = setting.callers == 1
    if setting.postgresql_url:
        async with AsyncConnectionPool(
            setting.postgresql_url,
            min_size=4 if alone else 16,
            kwargs={"autocommit": True, "prepare_threshold": 0},
            open=False,
        ) as pool:
            yield await _awaitable_cycle(AsyncPostgresSaver(pool))
    elif alone:
        with SqliteSaver.from_conn_string(str(setting.sqlite_file)) as saver:
            yield _blocking_cycle(saver)
    else:
        async with AsyncSqliteSaver.from_conn_string(str(setting.sqlite_file)) as saver:
            yield await _awaitable_cycle(saver)


def _blocking_cycle(saver: Any) -> Cycle:
    def cycle(order: str) -> str:
        thread = {"configurable": {"thread_id": order}}
        held = graph.invoke({"order_id": order, "amount": AMOUNT}, thread, durability="sync")
        _check_held(held)
        done = graph.invoke(Command(resume=True), thread, durability="sync")
        return str(done["result"])

    saver.setup()
    graph = _graph(_review, _act, saver)
    return cycle


async def _awaitable_cycle(saver: Any) -> Cycle:
    # Plain functions as nodes would each cost a hop to a thread.
    async def review(state: State) -> State:
        return _review(state)

    async def act(state: State) -> State:
        return _act(state)

    async def cycle(order: str) -> str:
        thread = {"configurable": {"thread_id": order}}
        held = await graph.ainvoke({"order_id": order, "amount": AMOUNT}, thread, durability="sync")
        _check_held(held)
        done = await graph.ainvoke(Command(resume=True), thread, durability="sync")
        return str(done["result"])

    await saver.setup()
    graph = _graph(review, act, saver)
    return cycle


def _check_held(state: dict[str, Any]) -> None:
    expect("__interrupt__" in state, "A refund ran before anyone approved it.")


def _graph(review: Any, act: Any, saver: Any) -> Any:
    builder = StateGraph(State).add_node("review", review).add_node("act", act)
    return builder.add_edge(START, "review").add_edge("review", "act").compile(checkpointer=saver)


def _review(state: State) -> State:
    return {"approved": interrupt({"order_id": state["order_id"], "amount": state["amount"]})}


def _act(state: State) -> State:
    return {"result": refund(state["order_id"], state["amount"]) if state["approved"] else "denied"}
