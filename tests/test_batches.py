"""What makes a cycle quick must change no answer."""

import asyncio
import gc
import json
import tracemalloc
from collections import deque
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Annotated

import msgspec
import pytest
from pydantic import AfterValidator, BaseModel, Field, FutureDatetime
from sqlalchemy.exc import IntegrityError
from world import AGENT, FINANCE_1

from draftgate import Call, Caller, Config, errors, tool
from draftgate.core.action import Event, Terms
from draftgate.store import Store, entries, schema, searches
from draftgate.store.batch import ACTIVE
from draftgate.store.seals import Head
from draftgate.store.statements import insert_all
from draftgate.tools.python import PythonTool
from draftgate.tools.signature import Signature

pytestmark = pytest.mark.both_databases


def commits_of(gateway):
    """A list that gains each action's state, for every commit that changes one."""
    states, announce = [], gateway.store.writer.after_commit

    def note(batch):
        states.extend(action.state for action in batch.changed.values())
        announce(batch)

    gateway.store.writer.after_commit = note
    return states


def paying(writes, kind=int):
    @tool(version="1")
    async def pay(amount: kind) -> None:
        writes.append(amount)

    return [pay]


@pytest.mark.parametrize(
    ("kind", "states"),
    [
        (int, ["pending", "executing", "executed"]),
        (Annotated[int, AfterValidator(abs)], ["pending", "approved", "executing", "executed"]),
    ],
)
async def test_only_drafting_that_runs_no_authors_code_shares_the_votes_commit(world, kind, states):
    await world.restart("", paying(writes := [], kind))
    commits = commits_of(world.gateway)
    await world.approve(await world.propose("pay", {"amount": 5}))
    assert (commits, writes) == (states, [5])


class Currency(Enum):
    EUR = "eur"


class AnyCase(Enum):
    EUR = "eur"

    @classmethod
    def _missing_(cls, value):
        return cls.__members__.get(value.upper())


class Account(str):
    """A class may look anything up as it is made."""


class Tagged(BaseModel):
    type: str
    metadata: Annotated[int, AfterValidator(abs)]


class Transfer(BaseModel):
    to: str = Field(default_factory=Account)


class Order(BaseModel):
    type: Currency
    metadata: list[str] = Field(default_factory=list)


@pytest.mark.parametrize(
    "kind", [AnyCase, Annotated[str, AfterValidator(Account)], Tagged, Transfer, Currency, Order]
)
def test_an_authors_code_is_noticed_wherever_a_type_has_it(kind):
    def pay(value: kind) -> None: ...

    assert Signature(pay, Call).has_own_code is (kind not in (Currency, Order))


async def test_a_fault_in_drafting_again_does_not_lose_the_vote(world, monkeypatch):
    await world.restart("", paying(writes := []))
    action = await world.propose("pay", {"amount": 5})
    monkeypatch.setattr(PythonTool, "restate", lambda *_: 1 / 0)
    voted = await world.approve(action, wait=0)
    assert (voted.state, len(voted.approvals), writes) == ("approved", 1, [])


async def test_a_plain_tool_is_still_drafted_again(world):
    await world.restart("", paying(writes := []))
    action = await world.propose("pay", {"amount": 5})
    await world.restart("", paying(writes, FutureDatetime))  # under the same version
    assert ((await world.approve(action)).code, writes) == ("state_changed", [])


async def test_a_replay_gets_its_action_even_if_its_input_would_now_be_refused(world):
    await world.restart("", paying([]))
    action = await world.propose("pay", {"amount": 5}, run_id="run")
    await world.restart("", paying([], list[str]))
    again = await world.propose("pay", {"amount": 5}, run_id="run")
    assert (again.id, again.replayed) == (action.id, True)


@pytest.mark.parametrize("amount", [5, "not a number"])
@pytest.mark.parametrize(
    ("name", "refusal"), [("nobody", errors.Unauthenticated), ("logs", errors.Forbidden)]
)
async def test_whoever_may_not_propose_learns_nothing_of_a_plain_tool(world, name, refusal, amount):
    await world.restart("", paying([]))
    await world.gateway.people.add("logs", ["collector"])
    with pytest.raises(refusal):
        await world.propose("pay", {"amount": amount}, by=Caller(name))
    assert world.sql("SELECT id FROM actions") == []


async def test_a_rejection_answers_a_proposal_later_in_its_own_batch(world):
    await world.restart("", paying([]))
    first = await world.propose("pay", {"amount": 5})
    _, _, again = await asyncio.gather(
        world.propose("pay", {"amount": 6}),  # which loads what the last one will look up
        world.gateway.reject(FINANCE_1, first.id),
        world.propose("pay", {"amount": 5}),
    )
    assert (again.id, again.state) == (first.id, "denied")


async def test_a_row_that_is_refused_with_the_commit_fails_its_own_job_alone(world):
    def job(*keys):
        def run(batch):
            batch.record([Event("probe")])
            insert_all(batch.connection, schema.locks, [("default", key, "act") for key in keys])

        return world.gateway.store.write("default", run)

    results = await asyncio.gather(job("a"), job("b", "b"), job("c"), return_exceptions=True)
    assert [*map(type, results)] == [type(None), IntegrityError, type(None)]
    assert world.sql("SELECT key FROM locks ORDER BY key") == [("a",), ("c",)]
    assert world.sql("SELECT count(*) FROM events WHERE type = 'probe'") == [(2,)]


@pytest.fixture
async def store(database, tmp_path):
    store = Store(Config.parse("", tmp_path / "draftgate.toml"))
    yield store
    await asyncio.wait_for(store.close(), 30)


@pytest.mark.parametrize("fault", [StopIteration, SystemExit, BaseException])
async def test_no_fault_of_a_job_stops_its_lane(store, fault):
    def job(batch):
        raise fault

    both = store.write("default", job), store.write("default", lambda batch: "kept")
    broken, kept = await asyncio.wait_for(asyncio.gather(*both, return_exceptions=True), 30)
    assert (type(broken), type(broken.__cause__), kept) == (RuntimeError, fault, "kept")


async def test_a_number_that_its_own_batch_seals_is_not_given_out(store):
    """The events that were sealed may have been removed since the sealer read them."""

    def job(batch):
        batch.heads.put(
            ACTIVE, Head(origin="", salt="", keys=(), size=5, checkpoint="", sealed_at=batch.now)
        )
        batch.record([Event("probe")])

    await store.write("default", job)
    [probe] = await store.query(lambda link: entries.following(link, "default", None))
    assert probe.seq == 6


@pytest.mark.parametrize("count", [1, 2, 31, 32, 33, 100])
async def test_any_number_of_rows_is_added_changed_and_removed(world, count):
    keys = [f"{number:03}" for number in range(count)]
    for value in ("first", "second", None):

        def job(batch, value=value):
            batch.locks.expect(keys)
            for key in keys:
                batch.locks.put(key, value and value + key)

        await world.gateway.store.write("default", job)
        stored = world.sql("SELECT key, action_id FROM locks ORDER BY key")
        assert stored == [(key, value + key) for key in keys if value]


async def caught_up(world):
    """The gateway's waiters, once a poll has looked at each of them."""
    waiters = world.gateway._waiters
    await asyncio.sleep(0)
    while waiters._unchecked:
        await waiters.poll()
    return waiters


async def test_a_poll_reads_only_the_actions_that_another_node_has_changed(world, monkeypatch):
    actions = [await world.refund() for _ in range(20)]
    waits = [asyncio.create_task(world.get(action, wait=60)) for action in actions]
    await caught_up(world)
    compared, states = [], searches.states
    monkeypatch.setattr(
        searches, "states", lambda batch, ids: compared.extend(ids) or states(batch, ids)
    )
    async with world.node() as other:
        await other.cancel(AGENT, actions[7].id)
        assert (await waits[7]).state == "cancelled"
    assert ({*compared}, sum(wait.done() for wait in waits)) == ({actions[7].id}, 1)
    world.gateway.release_waiters()
    await asyncio.gather(*waits)


async def test_a_waiter_is_woken_though_the_log_has_grown_shorter(world):
    action, *_ = [await world.refund() for _ in range(3)]
    waiting = asyncio.create_task(world.get(action, wait=60))
    (await caught_up(world))._ends["default"] += 1000  # as if a failover had lost that many
    async with world.node() as other:
        await other.cancel(AGENT, action.id)
        assert (await waiting).state == "cancelled"


async def test_a_finished_action_is_freed_without_the_garbage_collector(lone):
    """A server seldom collects, and large actions would pile up until it did."""

    async def cycle():
        action = await lone.propose("pay", {"amount": "x" * 1_000_000})
        await lone.approve(action)
        await lone.gateway.actions(AGENT, limit=1)

    await lone.restart("", paying(deque(maxlen=0), str))
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(10):
            await cycle()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert kept < 8_000_000


def test_a_member_that_the_stored_terms_leave_out_reads_as_nothing():
    """These defaults are a stored format."""
    now = datetime.now(UTC)
    given = dict.fromkeys(("id", "tenant", "requester", "run_id", "tool", "summary"), "x") | {
        "risk": "low",
        "effect": "read",
        "decision": "allow",
        "execute": "auto",
        "agent": None,
        "params": {},
        "scope": [],
        "fingerprint": "",
        "maximum_uses": 1,
        "locks": [],
        "required": [],
        "created_at": now,
        "expires_at": now + timedelta(1),
    }
    terms = msgspec.json.decode(json.dumps(given, default=str), type=Terms)
    assumed = {name for name, value in msgspec.structs.asdict(terms).items() if value}
    assert assumed - given.keys() == {"names_run"}
