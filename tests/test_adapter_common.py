"""What holds for every framework, in its real agent loop."""

import ast
import asyncio
from dataclasses import replace
from decimal import Decimal
from typing import Annotated
from uuid import uuid4

import pytest
from erasable import erase
from gated import CONFIG, TROUBLES, gated, troubled
from manual import blocks
from pydantic import AfterValidator, BaseModel, Field
from rigs import RIGS, Books, LangChain, OpenAIAgents, PydanticAI, ScriptedChat, asks
from world import ADMIN

from draftgate import AsyncClient, Client, Refused
from draftgate.adapters.common import current_call
from draftgate.errors import ConfigError

each_rig = pytest.mark.parametrize("rig", RIGS)
each_framework = pytest.mark.parametrize("rig", [LangChain, OpenAIAgents, PydanticAI])
hears_a_no = pytest.mark.parametrize("rig", [OpenAIAgents, PydanticAI])


@pytest.fixture
async def site(lone):
    async with gated(lone) as site:
        yield site


@pytest.fixture
def books():
    return Books()


def credit(account="A", amount=50, id=None):
    return asks("credit", id, account=account, amount=amount)


async def offer(site):
    return await asyncio.to_thread(site.client.tools)


@each_rig
@pytest.mark.parametrize("entry", ["async", "sync", "stream"])
async def test_parallel_calls_pause_and_each_gets_its_own_answer(site, books, rig, entry):
    calls = [credit(name) for name in "ABC"]
    agent = rig(site.client, books.tools, calls, pause=True, entry=entry)
    paused = await agent.start()
    a, b, c = actions = sorted(await site.pending(3), key=lambda one: one.params["account"])
    assert sorted([*one.values()] for one in paused.waiting) == sorted(
        [one.id, one.url, "credit"] for one in actions
    )
    assert a.params == {"account": "A", "amount": 50, "notify": True}

    await site.approve(a)
    await site.reject(b, note="Wrong account")
    paused = await agent.resume(paused)
    assert [one["action_id"] for one in paused.waiting] == [c.id]
    assert (books.writes, books.keys) == ([("A", 50, True)], [a.idempotency_key])

    await site.amend(c, amount=5)
    ended = await agent.resume(paused)
    amended, credited, rejected = sorted(ended.told)
    assert (ended.waiting, credited) == ([], "Credited 50 to A")
    assert rejected.startswith("REJECTED") and "Wrong account" in rejected
    assert amended.startswith("AMENDED") and amended.endswith("Credited 5 to C")
    assert books.writes == [("A", 50, True), ("C", 5, True)]


@each_rig
@pytest.mark.parametrize("entry", ["async", "sync"])
async def test_a_rejected_call_and_a_free_one_are_both_answered(site, books, rig, entry):
    turn = [credit(), asks("balance", account="A")]
    agent = rig(site.client, books.tools, turn, free=["balance"], entry=entry)
    running = asyncio.create_task(agent.start())
    await site.reject(*await site.pending())
    rejected, balance = (await running).told
    assert rejected.startswith("REJECTED") and balance == "A has 0"
    assert (books.writes, len(await site.actions())) == ([], 1)


@each_rig
@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_a_call_waits_in_place_with_a_client_from_its_context(site, books, rig, kind):
    client, contexts = kind(site.url, site.token), []
    agent = rig(lambda context: contexts.append(context) or client, books.tools, [credit()])
    running = asyncio.create_task(agent.start())
    await site.approve(*await site.pending())
    assert (await running).told == ["Credited 50 to A"]
    assert type(contexts[0]).__name__ in ("ToolRuntime", "ToolContext", "RunContext")


@each_framework
async def test_a_call_that_outlasts_its_wait_is_withdrawn(site, books, rig):
    [told] = (await rig(site.client, books.tools, [credit()], wait=0).start()).told
    assert told.startswith("CANCELLED")
    assert [one.state for one in await site.actions()] == ["cancelled"]


@each_rig
async def test_a_replayed_resume_leaves_a_second_call_to_its_own_approval(world, books, rig):
    async with gated(world) as site:
        agent = rig(site.client, books.tools, [credit()], [credit()], pause=True)
        paused = await agent.start()
        await site.approve(*await site.pending())
        for _ in range(2):
            again = await agent.resume(paused, says="yes")
            [second] = await site.pending()
            assert [one["action_id"] for one in again.waiting] == [second.id]
            assert (again.told, len(books.writes)) == (["Credited 50 to A"], 1)


@each_framework
@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("pause", [False, True])
async def test_a_gateway_in_trouble_blocks_the_write(books, rig, trouble, pause):
    async with troubled(trouble) as client:
        [told] = (await rig(client, books.tools, [credit()], pause=pause).start()).told
    assert told.startswith("BLOCKED") and books.writes == []


@each_rig
async def test_a_resume_that_says_yes_is_no_approval(site, books, rig):
    agent = rig(site.client, books.tools, [credit()], pause=True, wait=0.1)
    paused = await agent.start()
    if rig is OpenAIAgents:  # which cannot pause again, and so waits
        assert (await agent.resume(paused, says="yes")).told[0].startswith("CANCELLED")
    else:
        twice = await agent.resume(await agent.resume(paused, says="yes"), says="yes")
        assert twice.waiting == paused.waiting != []
    assert books.writes == []


@pytest.mark.parametrize("rig", [LangChain, PydanticAI])
async def test_values_in_a_resume_never_run(site, books, rig):
    agent = rig(site.client, books.tools, [credit()], pause=True)
    paused = await agent.start()
    await site.approve(*await site.pending())
    [told] = (await agent.resume(paused, says={"account": "A", "amount": 9999})).told
    assert told.startswith("NOT RUN (approval_mismatch)" if rig is PydanticAI else "Credited 50")
    await agent.resume(paused)
    assert (books.writes, len(await site.actions())) == ([("A", 50, True)], 1)


@hears_a_no
@pytest.mark.parametrize("entry", ["async", "stream"])
async def test_a_no_withdraws_a_call_or_tells_the_model_that_it_is_too_late(site, rig, entry):
    shop = site.world.shop
    turn = [asks("refund", f"call_{number}", **shop.order()) for number in range(2)]
    agent = rig(site.client, [], turn, offer=await offer(site), pause=True, entry=entry)
    paused = await agent.start()
    await site.world.approve((await site.pending(2))[0])
    told = (await agent.resume(paused, says="no")).told
    [late] = [one for one in told if one.startswith("TOO LATE")]
    assert len(told) == 2 and late.endswith('{"refund_id":1}')
    assert [one.state for one in await site.actions()] == ["completed", "cancelled"]

    await erase(site.world, *await site.actions())
    told = (await agent.resume(paused, says="no")).told
    assert ["it may have run earlier" in one for one in told] == [True, True]


@each_rig
async def test_a_model_that_numbers_its_calls_afresh_gets_a_new_action_each_time(site, books, rig):
    script = [credit(id="call_0")], None, [credit(id="call_0")], None, [credit("B", id="call_0")]
    agent, ran = rig(site.client, books.tools, *script, pause=True), None
    for count in range(3):
        paused = await agent.start(after=ran)
        assert len(books.writes) == count
        await site.approve(*await site.pending())
        ran = await agent.resume(paused)
    assert [account for account, *_ in books.writes] == ["A", "A", "B"]


@each_framework
async def test_two_conversations_never_share_an_action(site, books, rig):
    agent = rig(site.client, books.tools, [credit()], pause=True)
    assert (await agent.start("one")).waiting != (await agent.start("two")).waiting
    assert [one.run_id for one in await site.actions()] == ["one", "two"]


@each_framework
async def test_a_run_with_no_id_is_refused(site, books, rig):
    options = {"run_id": lambda _: None} if rig is PydanticAI else {}  # which makes one up
    with pytest.raises(Exception, match="draftgate needs an id for this conversation"):
        await rig(site.client, books.tools, [credit()], **options).start(run=None)
    assert books.writes == []


@each_rig
@pytest.mark.parametrize(
    ("fault", "state"), [(OSError("password=hunter2"), "unknown"), (Refused("Closed"), "failed")]
)
async def test_an_exception_is_unknown_and_only_refused_is_failed(site, books, rig, fault, state):
    books.fault = fault
    agent = rig(site.client, books.tools, [credit()], pause=True)
    paused = await agent.start()
    await site.approve(*await site.pending())
    for _ in range(2):
        [told] = (await agent.resume(paused)).told
        assert told.startswith(state.upper()) and "hunter2" not in told
    assert ([one.state for one in await site.actions()], len(books.writes)) == ([state], 1)


@each_framework
async def test_a_tool_that_the_config_does_not_name_is_blocked_with_the_remedy(site, books, rig):
    [told] = (await rig(site.client, books.tools, [asks("balance", account="A")]).start()).told
    assert "[agent_tools.balance]" in told and "`free`" in told


@each_framework
async def test_arguments_that_do_not_fit_are_answered_and_never_proposed(site, books, rig):
    [told] = (await rig(site.client, books.tools, [credit(amount="lots")], pause=True).start()).told
    assert "amount" in str(told)
    assert (books.writes, await site.actions()) == ([], [])


@each_framework
@pytest.mark.parametrize("changes", [{"amount": "5"}, {"notify": "maybe"}, {"dry_run": True}])
async def test_amended_values_that_do_not_fit_fail_unrun(site, books, rig, changes):
    running = asyncio.create_task(rig(site.client, books.tools, [credit()]).start())
    replacement = await site.amend(*await site.pending(), **changes)
    assert "FAILED, with no effect" in (await running).told[0]
    assert (books.writes, (await site.world.get(replacement)).state) == ([], "failed")


class Line(BaseModel):
    price: Decimal
    count: int = 1


@each_framework
async def test_what_is_proposed_is_what_the_tool_gets(site, rig):
    got = []

    async def credit(
        line: Line,
        urgent: bool,
        cents: Annotated[int, AfterValidator(lambda euros: euros * 100)],
        reference: Annotated[str, Field(default_factory=lambda: uuid4().hex)],
    ) -> str:
        """Credit a line."""
        got.append((line, urgent, cents))
        return "Credited"

    call = asks("credit", line={"price": "5.10"}, urgent="true", cents=2)
    agent = rig(site.client, [credit], [call], pause=True)
    paused = await agent.start()
    [action] = await site.pending()
    assert action.params == {"line": {"price": "5.10", "count": 1}, "urgent": True, "cents": 200}
    await site.approve(action)
    assert (await agent.resume(paused)).told == ["Credited"]
    assert got == [(Line(price=Decimal("5.10")), True, 200)]


@each_rig
async def test_the_gateways_tools_are_offered_and_run_once_by_the_gateway(site, books, rig):
    order = site.world.shop.order()
    script = [asks("refund", **order)], [asks("order_get", **order)]
    agent = rig(site.client, books.tools, *script, offer=await offer(site), pause=True)
    paused = await agent.start()
    assert {"refund", "order_get", "credit"} <= {*agent.offered} and "note" not in agent.offered
    await site.approve(*await site.pending())
    refunded, status = (await agent.resume(paused)).told
    assert "refund_id" in str(refunded) and "refunded" in str(status)
    assert len(site.world.shop.writes) == 1
    assert [one.execute for one in await site.actions() if one.tool == "refund"] == ["auto"]


@each_framework
async def test_a_read_of_the_gateways_that_needs_a_person_waits_in_place(lone, rig):
    rule = '[[rules]]\nname = "reads"\ntools = ["order.get"]\ndecision = "review"\n'
    async with gated(lone, f'{CONFIG}{rule}approvers = ["finance"]') as site:
        turn = [asks("order_get", **lone.shop.order())]
        agent = rig(site.client, [], turn, offer=await offer(site), pause=True)
        running = asyncio.create_task(agent.start())
        await site.approve(*await site.pending())
        assert "paid" in str((await running).told)


@each_rig
async def test_tools_of_one_name_are_refused(site, books, rig):
    [refund] = [one for one in await offer(site) if one.name == "refund"]
    with pytest.raises(ConfigError, match="Two tools are named credit"):
        await rig(site.client, books.tools, offer=[replace(refund, name="credit")]).start()
    with pytest.raises(ConfigError, match="Two tools are named a_b"):
        rig(site.client, [], offer=[replace(refund, name=name) for name in ("a.b", "a_b")])


@pytest.mark.parametrize("rig", [LangChain, PydanticAI])
async def test_a_run_pauses_while_writes_are_paused(site, books, rig):
    agent = rig(site.client, books.tools, [credit()], pause=True)
    paused = await agent.start()
    await site.gateway.pause(ADMIN)
    await site.approve(*await site.pending())
    assert (await agent.resume(paused)).waiting == paused.waiting
    await site.gateway.resume(ADMIN)
    assert (await agent.resume(paused)).told == ["Credited 50 to A"]


@pytest.mark.parametrize(
    ("page", "model_of"),
    [
        ("langchain", lambda: ScriptedChat(rig=LangChain(None, [], [credit()]))),
        ("openai-agents", lambda: OpenAIAgents(None, [], [credit()]).model()),
        ("pydantic-ai", lambda: PydanticAI(None, [], [credit()]).build().model),
    ],
)
async def test_the_code_on_each_page_runs(site, page, model_of, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("DRAFTGATE_URL", site.url)
    monkeypatch.setenv("DRAFTGATE_TOKEN", site.token)
    monkeypatch.chdir(tmp_path)
    names = {"model": model_of()}

    def run(block):
        code = compile(block, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if awaited := eval(code, names):
            asyncio.run(awaited)

    def has_credited(action):
        told = names["result"]
        told = told.all_messages() if page == "pydantic-ai" else getattr(told, "new_items", told)
        return f"Credited 50 to A as {action.idempotency_key}" in str(told)

    waits, pauses, resumes, *others = blocks(page, "python")
    for block in waits, *others:
        running = asyncio.create_task(asyncio.to_thread(run, block))
        await site.approve(action := (await site.pending())[0])
        await running
        assert has_credited(action)
    await asyncio.to_thread(run, pauses)
    [action] = await site.pending()
    assert f"{action.id} {action.url}\n" in capsys.readouterr().out
    await site.approve(action)
    await asyncio.to_thread(run, resumes)
    assert has_credited(action)


def test_there_is_no_current_call_outside_a_gated_tool():
    with pytest.raises(LookupError, match="only while a gated tool runs"):
        current_call()


@each_framework
async def test_a_field_that_its_model_leaves_out_never_runs_unseen(site, rig):
    class Payee(BaseModel):
        iban: str = Field(exclude=True)

    def note(payee: Payee, text: str) -> str:
        """Note a payee."""
        return payee.iban

    call = asks("note", payee={"iban": "X"}, text="")
    [told] = (await rig(site.client, [note], [call]).start()).told
    assert told.startswith("NOT RUN (invalid_input): input.payee.iban")


@each_framework
async def test_a_long_tool_name_in_a_numbered_id_does_not_pass_for_a_random_one(site, rig):
    def note() -> str:
        """Take a note."""
        return current_call().action_id

    call = asks("note", "functions.createInvoiceForCustomerV2:0")
    agent = rig(site.client, [note], [call], None, [call])
    await agent.start(after=await agent.start())
    assert len(await site.actions()) == 2


@each_framework
async def test_an_async_client_serves_runs_that_each_have_an_event_loop(site, books, rig):
    client = AsyncClient(site.url, site.token)
    for run in "one", "two":
        agent = rig(client, books.tools, [credit()], pause=True)
        assert (await asyncio.to_thread(asyncio.run, agent.start(run))).waiting
