"""The decorator in real crews, with the code of docs/crewai.md."""

import pytest
from gated import TROUBLES, gated, troubled
from hosted import IMPATIENT, KILLED, credit, hosted, lapse
from manual import blocks
from world import AGENT

CREW, NO_CACHE = blocks("crewai", "python")
ALLOWED = (
    '[agent_tools.credit]\n[[rules]]\nname = "credits"\ntools = ["credit"]\ndecision = "allow"'
)
AWAITED = {"def credit": "async def credit"}
WITH_THE_CALL = {"import Client": "import Call, Client", "amount: int": "amount: int, call: Call"}
TYPED = """
from pydantic import BaseModel
from crewai.tools import BaseTool

class Money(BaseModel):
    cents: int

class Credit(BaseTool):
    name: str = "credit"
    description: str = "Credit an account."

    @Client().gate(run_id=ticket.get, name="credit", for_model=True)
    def _run(self, account: str, amount: Money) -> Money:
        ledger.credit(account, amount["cents"])  # CrewAI hands a model over as a dict
        return Money(**amount)

credit = Credit()
"""


@pytest.fixture
async def crew(tmp_path):
    async with hosted("crewai", "run_crewai.py", tmp_path) as host:
        host.write(CREW)
        yield host


@pytest.fixture
async def site(lone):
    async with gated(lone) as site:
        yield site


@pytest.fixture
async def lenient(lone):
    async with gated(lone, ALLOWED) as site:
        yield site


@pytest.mark.parametrize("edits", [{}, AWAITED | WITH_THE_CALL], ids=["sync", "async"])
async def test_each_call_of_a_turn_gets_its_own_answer(site, crew, edits):
    crew.write(CREW, edits)
    turn = [credit(account) for account in ("A", "B", "C", "silent")]
    process = await crew.start(site.url, site.token, turns=[turn, [credit("silent")]])
    asked = {action.params["account"]: action for action in await site.pending(4)}
    assert (asked["A"].run_id, asked["A"].params) == ("ticket-1", credit("A")["args"])
    assert crew.writes == []
    await site.approve(asked["A"])
    await site.reject(asked["B"], note="Offer a voucher")
    await site.amend(asked["C"], amount=50)
    await site.approve(asked["silent"])

    found = await crew.finish(process)
    [offered] = found["offered"]
    assert [*offered["function"]["parameters"]["properties"]] == ["account", "amount"]
    assert offered["function"]["description"] == "Credit an account, in cents."
    approved, rejected, amended, unknown, repeated = found["told"]
    assert "'credited': 500" in approved
    assert rejected.startswith("REJECTED") and "Offer a voucher" in rejected
    assert amended.startswith("AMENDED") and '"credited":50,' in amended
    assert unknown.startswith("UNKNOWN") and "Do not repeat" in unknown
    assert repeated.startswith(unknown)
    assert sorted(crew.writes) == [("A", 500), ("C", 50), ("silent", 500)]


async def test_a_tool_class_with_models_gets_amended_values_in_the_usual_form(site, crew):
    crew.write(CREW + TYPED)
    process = await crew.start(site.url, site.token, turns=[[credit("A", {"cents": 500})]])
    await site.amend(*await site.pending(), amount={"cents": 50})
    [told] = (await crew.finish(process))["told"]
    assert told.startswith("AMENDED") and told.endswith('{"cents":50}')
    assert crew.writes == [("A", 50)]


async def test_a_retried_task_and_a_rerun_get_the_stored_result_and_a_new_call_waits(site, crew):
    turns = [[credit("A")], "fail", [credit("A")]]
    process = await crew.start(site.url, site.token, turns=turns)
    await site.approve(*await site.pending())
    first, retried = (await crew.finish(process))["told"]

    rerun = await crew.start(site.url, site.token, turns=[[credit("A")], [credit("B")]])
    [second] = await site.pending()
    assert crew.writes == [("A", 500)]
    await site.approve(second)
    replayed, _ = (await crew.finish(rerun))["told"]
    assert [f"'by_process': {process.pid}" in one for one in (first, retried, replayed)] == [
        True
    ] * 3
    assert crew.writes == [("A", 500), ("B", 500)]


async def test_the_text_protocols_retries_of_a_tool_that_raises_write_once(lenient, crew):
    crew.write(CREW, WITH_THE_CALL | {", for_model=True": ""})
    turns = [[credit("silent")], [credit("A")]]
    found = await crew.run(lenient.url, lenient.token, turns=turns, protocol="text")
    assert '"amount"' in found["offered"] and '"call"' not in found["offered"]
    unknown, result = found["told"]
    assert "Do not repeat" in unknown and "'credited': 500" in result
    assert crew.writes == [("silent", 500), ("A", 500)]


@pytest.mark.parametrize(
    ("code", "edits"),
    [(CREW, {}), (CREW + NO_CACHE, {"tasks=[task]": "tasks=[task], cache=True"})],
    ids=["by default", "exempt from the cache"],
)
async def test_a_call_that_was_withdrawn_is_not_answered_from_memory(site, crew, code, edits):
    crew.write(code, edits)
    process = await crew.start(site.url, site.token, turns=[[credit("A")], [credit("A")]])
    [first] = await site.pending()
    await site.gateway.cancel(AGENT, first.id)
    await site.approve(*await site.pending())
    cancelled, result = (await crew.finish(process))["told"]
    assert cancelled.startswith("CANCELLED") and "'credited': 500" in result
    assert crew.writes == [("A", 500)]


async def test_a_crew_killed_just_after_the_write_does_not_write_again(lenient, crew):
    turns = [[credit("fatal")]]
    assert await (await crew.start(lenient.url, lenient.token, turns=turns)).wait() == KILLED
    await lapse(lenient)
    [told] = (await crew.run(lenient.url, lenient.token, turns=turns))["told"]
    assert told.startswith("UNKNOWN")
    assert crew.writes == [("fatal", 500)]


async def test_an_async_client_outlives_the_event_loop_that_each_call_gets(lenient, crew):
    crew.write(CREW, AWAITED | {"Client": "AsyncClient"})
    found = await crew.run(lenient.url, lenient.token, turns=[[credit(one)] for one in "ABC"])
    assert ["'credited': 500" in told for told in found["told"]] == [True] * 3
    assert crew.writes == [(one, 500) for one in "ABC"]


@pytest.mark.parametrize("trouble", TROUBLES)
async def test_a_gateway_in_trouble_blocks_the_write(crew, trouble):
    crew.write(CREW, IMPATIENT)
    async with troubled(trouble) as client:
        [told] = (await crew.run(client.url, "token", turns=[[credit("A")]]))["told"]
    assert told.startswith("BLOCKED")
    assert crew.writes == []
