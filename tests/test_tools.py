"""The tool API: from a Python function to parameters, and back to a call."""

import asyncio
import functools
import subprocess
import threading
import uuid
from datetime import date
from decimal import Decimal
from enum import StrEnum
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr
from world import ADMIN, AGENT

from draftgate import Call, Config, Draft, Mismatch, Proposal, tool
from draftgate.errors import ConfigError, DraftRefused, InvalidInput, Unavailable
from draftgate.tools.aside import MANY_VALUES
from draftgate.tools.catalog import Catalog

ALLOW_ALL = '[[rules]]\nname = "all"\ntools = ["*"]\ndecision = "allow"\n'


class Speed(StrEnum):
    FAST = "fast"


class Address(BaseModel):
    city: str
    floor: int = 0


def spec(definition):
    return Catalog(Config(), [definition]).serving("default")[0].tool.spec


async def run(world, definition, input=None, config=ALLOW_ALL):
    await world.restart(config, [definition])
    return await world.propose(spec(definition).name, input or {}, wait=10 if config else 0)


def test_a_bare_tool_assumes_the_worst():
    @tool
    def wipe(disk: str):
        """Wipe a disk."""
        return disk

    made = spec(wipe)
    assert (made.name, made.risk, made.effect, made.idempotent) == (
        "wipe",
        "high",
        "irreversible",
        False,
    )
    assert made.input_schema["additionalProperties"] is False
    assert wipe("a") == "a"


def test_the_version_follows_code_and_schema_but_not_comments():
    def variants():
        @tool
        def send(to: str):
            return to

        yield send

        @tool
        def send(to: str):
            # A comment, and a blank line.

            return to

        yield send

        @tool
        def send(to: str):
            return to.upper()

        yield send

    plain, commented, changed = tools = list(variants())
    versions = [spec(each).version for each in tools]
    assert versions[0] == versions[1] != versions[2]
    commented.verify(lambda call: None)
    assert spec(commented).version not in (spec(plain).version, spec(changed).version)

    def taking(kind):
        @tool
        def send(to: kind): ...

        return spec(send).version

    assert taking(str) == taking(str) != taking(int)


async def test_pydantic_types_reach_the_tool_as_they_were_shown(world):
    received = []

    @tool
    def ship(
        price: Decimal,
        day: date,
        to: Address,
        tags: set[str],
        json: Speed = "fast",
        n: int = None,  # noqa: RUF013
    ):
        received.append((price, day, to, tags, json, n))

    input = {"price": "10.50", "day": "2030-02-01", "to": {"city": "Oslo"}, "tags": ["b", "a", "b"]}
    action = await run(world, ship, input)
    assert action.params == {
        "price": "10.50",
        "day": "2030-02-01",
        "to": {"city": "Oslo", "floor": 0},
        "tags": ["a", "b"],
        "json": "fast",
        "n": None,
    }
    assert received == [
        (Decimal("10.50"), date(2030, 2, 1), Address(city="Oslo"), {"a", "b"}, Speed.FAST, None)
    ]
    with pytest.raises(InvalidInput, match=r"input\.to\.flor"):
        await world.propose("ship", input | {"to": {"city": "Oslo", "flor": 2}})


async def test_a_default_that_differs_each_time_is_fixed_once(world):
    @tool
    def create(id: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)]):
        return id

    action = await run(world, create, config="")
    assert (await world.approve(action)).result == action.params["id"]


@pytest.mark.parametrize("kind", [SecretStr, Annotated[str, AfterValidator(lambda text: text * 2)]])
async def test_a_type_that_would_run_other_values_than_are_shown_is_refused(world, kind):
    @tool
    def send(value: kind): ...

    with pytest.raises((DraftRefused, InvalidInput), match=r"values that are shown|hold a secret"):
        await run(world, send, {"value": "x"})


async def test_steps_learn_who_and_what_the_action_is_for(world):
    seen = []

    @tool
    async def send(at: str, call: Call):
        seen.append(call)
        call.params.clear()
        return {"id": 7}

    @send.draft
    def draft(proposal: Proposal):
        seen.append(proposal)
        return Draft({"at": proposal.time.isoformat()})

    @send.verify
    def verify(call):
        return {"params": call.params, "result": call.result}

    action = await run(world, send, config="")
    world.clock.advance(minutes=5)
    done = await world.approve(action)
    first, again, call = seen
    assert (
        first == again == Proposal("default", "clerk", "helpdesk", action.run_id, action.created_at)
    )
    assert (call.idempotency_key, call.approvers) == (action.idempotency_key, ("finance-1",))
    assert done.evidence == {"params": action.params, "result": {"id": 7}}


async def test_a_forgotten_await_is_not_taken_for_a_write(world):
    @tool
    async def send(call: Call):
        return world.shop.write(call)

    assert ((await run(world, send)).result, len(world.shop.writes)) == (1, 1)


async def test_an_async_tool_behind_a_plain_decorator_really_runs(world):
    def logged(function):
        return functools.wraps(function)(lambda **arguments: function(**arguments))

    @tool
    @logged
    async def send(to: str):
        return to

    assert (await run(world, send, {"to": "a"})).result == "a"


@pytest.mark.parametrize(
    ("draft", "cause"),
    [
        (lambda: {"to": "a"}, "must return a Draft"),
        (lambda: Draft({"to": "a"}, scope="order:1"), "scope: Input should be a valid list"),
        (lambda: Draft({"too": "a"}), "params.too"),
        (lambda: Draft({"to": "a"}, state={"private": object()}), "draft: state: the type object"),
    ],
)
async def test_a_draft_that_does_not_fit_names_the_cause(world, draft, cause):
    @tool(version="1")
    def send(to: str): ...

    send.draft(draft)
    with pytest.raises(DraftRefused, match=cause):
        await run(world, send)


async def test_a_draft_step_that_breaks_stores_nothing(world):
    world.shop.faults["draft"] = ConnectionError("key=hunter2")
    with pytest.raises(Unavailable, match="raised ConnectionError") as caught:
        await world.refund()
    assert "hunter2" not in caught.value.detail
    assert (await world.gateway.actions(ADMIN)).items == []


@pytest.mark.parametrize(
    "answer", [None, False, [], Mismatch({"amount": 1}), OSError(), asyncio.CancelledError()]
)
async def test_only_evidence_completes_an_action(world, answer):
    @tool
    def send():
        return "sent"

    @send.verify
    async def verify(call):
        if isinstance(answer, BaseException):
            raise answer
        return answer

    action = await run(world, send)
    assert action.state == ("unknown" if isinstance(answer, Mismatch) else "executed")
    world.clock.advance(seconds=30)
    await world.gateway.sweep()
    await world.gateway.drain()
    action = await world.get(action)
    assert (action.state, action.code, action.result) == ("unknown", "verification_failed", "sent")
    assert action.evidence == getattr(answer, "evidence", None)


def deep(levels):
    return functools.reduce(lambda inner, _: [inner], range(levels), [])


@pytest.mark.parametrize(
    "result", ["x" * 2000, object(), "\ud800", deep(70), deep(3000)], ids=range(5)
)
async def test_a_result_that_cannot_be_kept_never_hides_the_write(world, result):
    @tool
    def send():
        return result

    await run(world, send, config="limits.result_bytes = 1000\n" + ALLOW_ALL)
    [action] = (await world.gateway.actions(AGENT)).items
    assert (action.state, action.result) == ("executed", None)
    assert "The result was not kept" in action.error


async def test_a_results_numbers_that_json_lacks_are_kept_by_name(world):
    @tool
    def send():
        return {"ratio": float("nan"), "range": (float("-inf"), 0.5, float("inf"))}

    await run(world, send, config=ALLOW_ALL)
    [action] = (await world.gateway.actions(AGENT)).items
    assert action.result == {"ratio": "NaN", "range": ["-Infinity", 0.5, "Infinity"]}


def spread(*values): ...
def yields():
    yield


def unresolved(value: "Missing"): ...  # noqa: F821
def confused(who: Proposal): ...
def opaque(value: subprocess.Popen): ...


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        (tool(lambda call: None, name="send"), "call: Call"),
        (tool(confused), "can take a Call, but not who"),
        (tool(spread), "Name each one"),
        (tool(yields), "Use return"),
        (tool(unresolved), "'Missing' is not defined"),
        (tool(opaque), "Popen"),
        (tool(deep, risk="severe"), "risk: Input should be 'low', 'medium' or 'high'"),
        (tool(deep, efect="read"), "efect"),
        (tool(deep, name="two words"), "name"),
    ],
)
def test_a_tool_that_cannot_work_stops_the_load(definition, cause):
    with pytest.raises(ConfigError, match=cause):
        spec(definition)


def test_two_tools_cannot_share_a_name():
    with pytest.raises(ConfigError, match="two tools are named 'deep'"):
        Catalog(Config(), [tool(deep), tool(deep)])


async def test_a_write_on_a_thread_is_not_called_over_while_the_thread_runs():
    started, go_on = threading.Event(), threading.Event()

    @tool
    def send():
        started.set()
        go_on.wait()
        return "sent"

    [served] = Catalog(Config(), [send]).serving("default")
    call = Call("act", "key", "send", {}, "default", "clerk", None, "run", None, ())
    running = asyncio.create_task(served.tool.run(call, None))
    await asyncio.to_thread(started.wait)
    running.cancel()  # as an event loop that is shutting down does to every task
    await asyncio.sleep(0)
    go_on.set()
    assert await running == "sent"


@pytest.mark.parametrize("has_draft_step", [False, True])
async def test_very_many_values_are_checked_off_the_event_loop(world, has_draft_step):
    threads = set()

    def noted(amounts):
        threads.add(threading.current_thread())
        return amounts

    @tool
    async def pay(amounts: Annotated[list[int], AfterValidator(noted)]): ...

    async def draft(amounts: Annotated[list[int], AfterValidator(noted)]):
        return Draft({"amounts": amounts})

    if has_draft_step:
        pay.draft(draft)
    amounts = [*range(MANY_VALUES)]

    assert (await run(world, pay, {"amounts": amounts}, config="")).params == {"amounts": amounts}
    assert threads
    assert threading.current_thread() not in threads
    with pytest.raises(InvalidInput, match=rf"input.amounts.{MANY_VALUES}"):
        await world.propose("pay", {"amounts": [*amounts, "x"]})
