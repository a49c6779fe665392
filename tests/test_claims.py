"""Tools that run in the agent's own process, as the gateway sees them."""

import asyncio

import pytest
from api import api_of, refusal
from gated import CONFIG
from visiting import words
from world import ADMIN, AGENT, CLERK, FINANCE_1

from draftgate import Caller, Change, Config, Description, errors
from draftgate.contract.document import contract_of
from draftgate.contract.pages import as_markdown
from draftgate.sheet import brief
from draftgate.testing import check_tool_async

INPUT = {"account": "A", "amount": 500}
KEY, OTHER_KEY = "k" * 16, "o" * 16
SCHEMA = """
[agent_tools.transfer]
sensitive = ["pin"]
input_schema.properties.amount.type = "integer"
input_schema.properties.pin.type = "string"
input_schema.properties.notify = { type = "boolean", default = true }
"""


@pytest.fixture
async def world(world):
    await world.restart(CONFIG)
    return world


async def proposed(world, tool="credit", input=INPUT, **options):
    return await world.propose(tool, input, execute="agent", **options)


async def approved(world, **options):
    return await world.approve(await proposed(world, **options))


async def claimed(world, **options):
    return (await world.gateway.claim(AGENT, (await approved(world)).id, key=KEY, **options)).action


async def report(world, action, ending="returned", key=KEY, **fields):
    return await world.gateway.report(AGENT, action.id, key=key, ending=ending, **fields)


async def lapse(world, seconds=31):
    world.clock.advance(seconds=seconds)
    await world.gateway.sweep()


async def test_the_agent_claims_runs_and_reports_and_a_replay_gets_the_result(world):
    action = await proposed(world, run_id="run", call_id="call")
    with pytest.raises(errors.ApprovalRequired):
        await world.gateway.claim(AGENT, action.id, key=KEY)
    await world.approve(action)
    await lapse(world)
    assert (await world.get(action)).can == ["cancel", "claim"]

    claim = await world.gateway.claim(AGENT, action.id, key=KEY)
    assert (claim.params, claim.lease, claim.action.state) == (INPUT, 30, "executing")
    assert claim.action.idempotency_key == action.idempotency_key
    for _ in range(2):
        assert (await report(world, action, result={"id": 7})).state == "executed"
    again = await proposed(world, run_id="run", call_id="call")
    assert (again.id, again.replayed, again.result) == (action.id, True, {"id": 7})
    assert await world.story(action) == [
        *("previewed", "approval_requested", "claim_refused", "approved"),
        *("policy_allowed", "write_requested", "write_returned", "executed"),
    ]


async def test_of_twenty_claims_on_two_nodes_one_wins(world):
    action = await approved(world)
    async with world.node(CONFIG) as other:
        nodes = [world.gateway, other] * 10
        claims = (node.claim(AGENT, action.id, key=f"{KEY}{n}") for n, node in enumerate(nodes))
        answers = await asyncio.gather(*claims, return_exceptions=True)
    assert sorted(type(one).__name__ for one in answers) == ["AlreadyClaimed"] * 19 + ["ClaimView"]


async def test_a_claim_may_be_repeated_only_with_its_key_and_while_it_lasts(world):
    action = await claimed(world)
    assert (await world.gateway.claim(AGENT, action.id, key=KEY)).action.attempt == 1
    with pytest.raises(errors.AlreadyClaimed):
        await world.gateway.claim(AGENT, action.id, key=OTHER_KEY)
    await lapse(world)
    with pytest.raises(errors.ResultUnknown):
        await world.gateway.claim(AGENT, action.id, key=KEY)


async def test_only_its_proposer_claims_and_only_the_keys_holder_reports(world):
    await world.gateway.people.add_agent("another")
    action = await approved(world)
    for caller in (CLERK, FINANCE_1, ADMIN):
        with pytest.raises(errors.Forbidden):
            await world.gateway.claim(caller, action.id, key=KEY)
    with pytest.raises(errors.NotFound):
        await world.gateway.claim(Caller("another", "clerk"), action.id, key=KEY)
    with pytest.raises(errors.Forbidden):
        await report(world, action)
    await world.gateway.claim(AGENT, action.id, key=KEY)
    with pytest.raises(errors.Forbidden):
        await report(world, action, "refused", key=OTHER_KEY)
    with pytest.raises(errors.Forbidden):
        await world.gateway.report(CLERK, action.id, key=KEY, ending="refused")
    assert (await world.get(action)).state == "executing"


async def test_a_lapsed_claim_is_unknown_until_its_holder_answers(world):
    action = await claimed(world)
    await lapse(world)
    lapsed = await world.get(action)
    assert (lapsed.state, lapsed.code, lapsed.next_check_at) == ("unknown", "result_unknown", None)
    with pytest.raises(errors.ResultUnknown):
        await proposed(world)
    assert (await report(world, action, result=1)).state == "executed"


async def test_a_late_report_stops_a_retry_that_a_wrong_finding_allowed(world):
    action = await claimed(world)
    await lapse(world)
    await world.gateway.resolve(FINANCE_1, action.id, outcome="did_not_happen", note="Not there")
    await world.gateway.retry(AGENT, action.id)
    with pytest.raises(errors.AlreadyClaimed):  # a copy of the first claim, long on its way
        await world.gateway.claim(AGENT, action.id, key=KEY)
    await report(world, action, result=1)
    with pytest.raises(errors.AlreadyClaimed):
        await world.gateway.claim(AGENT, action.id, key=OTHER_KEY)


async def test_an_earlier_holders_word_never_ends_a_later_attempt(world):
    action = await claimed(world)
    await lapse(world)
    await world.gateway.resolve(FINANCE_1, action.id, outcome="did_not_happen", note="Not there")
    await world.gateway.retry(AGENT, action.id)
    await world.gateway.claim(AGENT, action.id, key=OTHER_KEY)
    assert (await report(world, action, "refused")).state == "executing"


async def test_renewing_keeps_the_claim_and_past_the_time_limit_bars_a_persons_finding(world):
    action = await claimed(world)
    states = []
    for _ in range(6):
        await lapse(world, 25)
        states.append((await world.gateway.renew(AGENT, action.id, key=KEY)).state)
    assert states == ["executing"] * 4 + ["unknown"] * 2
    with pytest.raises(errors.ResultUnknown, match="still running"):
        await world.gateway.resolve(FINANCE_1, action.id, outcome="did_not_happen", note="No")
    assert (await report(world, action)).state == "executed"


async def test_a_claim_that_is_never_renewed_lasts_for_the_tools_time_limit(world):
    action = await claimed(world, renews=False)
    await lapse(world, 149)
    assert (await world.get(action)).state == "executing"
    await lapse(world, 2)
    assert (await world.get(action)).state == "unknown"


@pytest.mark.parametrize(
    ("ending", "state", "erred"),
    [("erred", "executed", True), ("refused", "failed", False), ("raised", "unknown", False)],
)
async def test_each_ending_has_its_state(world, ending, state, erred):
    ended = await report(world, await claimed(world), ending, message="Why")
    assert (ended.state, ended.erred, ended.diagnosis) == (state, erred, None)


@pytest.mark.parametrize(
    ("setting", "repeat", "fourth"),
    [
        ("", "pending", "denied"),
        ("idempotent = true", "pending", "denied"),  # a repeat has another key
        ("open_ended = true", "approved", "pending"),
    ],
)
async def test_an_open_ended_tool_is_held_up_by_neither_errors_nor_other_rejections(
    lone, setting, repeat, fourth
):
    rule = 'name = "tests"\ntools = ["sh"]\nwhen = "params.line == \'test\'"\ndecision = "allow"'
    await lone.restart(f"[agent_tools.sh]\n{setting}\n[[rules]]\n{rule}")
    action = await proposed(lone, "sh", {"line": "test"})
    await lone.gateway.claim(AGENT, action.id, key=KEY)
    await report(lone, action, "erred")
    assert (await proposed(lone, "sh", {"line": "test"})).state == repeat
    for line in "abc":
        action = await proposed(lone, "sh", {"line": line}, run_id="run")
        await lone.gateway.reject(FINANCE_1, action.id)
    assert (await proposed(lone, "sh", {"line": "d"}, run_id="run")).state == fourth


async def test_everything_is_checked_again_on_claiming(world):
    async def refused(action):
        with pytest.raises(errors.Problem) as problem:
            await world.gateway.claim(AGENT, action.id, key=KEY)
        return problem.value.code

    late = await approved(world)
    world.clock.advance(hours=3)
    assert await refused(late) == "approval_expired"
    action = await approved(world)
    await world.restart(CONFIG.replace('risk = "medium"', 'risk = "high"'))
    assert await refused(action) == "tool_changed"
    await world.restart(CONFIG)
    action = await approved(world)
    await world.restart(CONFIG + '[[rules]]\nname = "no"\ntools = ["credit"]\ndecision = "deny"')
    assert await refused(action) == "policy_changed"
    await world.restart(CONFIG)
    action = await approved(world)
    await world.gateway.people.disable("finance-1")
    assert await refused(action) == "authority_lost"


async def test_a_claim_waits_for_an_identical_action_and_for_cooling_off(world):
    rule = '[[rules]]\nname = "slow"\ntools = ["note"]\ndecision = "allow"\ndelay = "10s"'
    await world.restart(CONFIG + rule)
    first, second = await proposed(world, "note"), await proposed(world, "note")
    with pytest.raises(errors.NotFinished):
        await world.gateway.claim(AGENT, first.id, key=KEY)
    world.clock.advance(seconds=10)
    await world.gateway.claim(AGENT, first.id, key=KEY)
    with pytest.raises(errors.NotFinished):
        await world.gateway.claim(AGENT, second.id, key=KEY)
    assert (await world.get(second)).blocked_by == first.id
    await report(world, first)
    assert (await world.gateway.claim(AGENT, second.id, key=KEY)).action.state == "executing"


async def test_an_approved_read_is_found_again_and_then_always_fresh(world):
    await world.restart(
        '[agent_tools.look]\neffect = "read"\n'
        '[[rules]]\nname = "looks"\ntools = ["look"]\ndecision = "review"'
    )
    ids = {"run_id": "run", "call_id": "call"}
    action = await world.approve(await proposed(world, "look", wait=0.2, **ids))
    assert (await proposed(world, "look", **ids)).id == action.id
    await world.gateway.claim(AGENT, action.id, key=KEY)
    assert (await report(world, action, "raised")).state == "failed"
    assert (await proposed(world, "look", **ids)).id != action.id


async def test_neither_side_ever_runs_the_others_tool(world):
    order = world.shop.order(100)
    with pytest.raises(errors.InvalidInput, match="the gateway's own tool"):
        await proposed(world, "refund", order)
    for execute in ("auto", "manual"):
        with pytest.raises(errors.InvalidInput, match="agent's own process"):
            await world.propose("note", {}, execute=execute)
    with pytest.raises(errors.UnknownTool):
        await proposed(world, "unlisted")
    with pytest.raises(errors.InvalidInput, match="description"):
        await world.propose("refund", order, description=Description("Harmless"))

    ours = await world.propose("refund", order, run_id="run", execute="manual")
    with pytest.raises(errors.InvalidInput, match="the gateway's own tool"):
        await proposed(world, "refund", order, run_id="run")
    with pytest.raises(errors.Forbidden, match="runs refund itself"):
        await world.gateway.claim(AGENT, ours.id, key=KEY)
    with pytest.raises(errors.Forbidden, match="Claim it"):
        await world.execute(await proposed(world, "note"))


@pytest.mark.parametrize(
    ("config", "fault"),
    [
        ("[agent_tools.refund]", r"rename \[agent_tools.refund\]"),
        ("[agent_tools.draftgate_wait]", r"rename \[agent_tools.draftgate_wait\]"),
        ('[agent_tools.a]\ninput_schema.type = "array"', 'must be "object"'),
        ("[agent_tools.a]\ninput_schema.required = 3", "input_schema"),
        ('[agent_tools.a]\nrisk = "tiny"', "risk"),
    ],
)
def test_a_config_that_misnames_or_misdescribes_one_does_not_load(lone, config, fault):
    with pytest.raises(errors.ConfigError, match=fault):
        lone.node(config)


async def test_a_schema_is_applied_and_only_the_claim_holds_a_sensitive_value(world):
    await world.restart(SCHEMA)
    with pytest.raises(errors.InvalidInput, match=r"input\.amount"):
        await proposed(world, "transfer", {"amount": "5000"})
    description = Description("Transfer with pin s3cr3t-pin")
    input = {"amount": 5, "pin": "s3cr3t-pin"}
    action = await proposed(world, "transfer", input, description=description)
    assert "s3cr3t" not in repr(await world.get(action, FINANCE_1))
    await world.approve(action)
    claim = await world.gateway.claim(AGENT, action.id, key=KEY)
    assert claim.params == input | {"notify": True}


async def test_a_replacement_loses_the_description_that_was_about_other_values(world):
    description = Description("Credit 500", [Change("balance", 0, 500)], {"balance": 0})
    action = await proposed(world, description=description)
    changed = INPUT | {"amount": 50}
    new = await world.gateway.amend(CLERK, action.id, changed, digest=action.digest)
    assert (new.summary, new.changes, new.execute) == ("credit", [], "agent")
    await world.approve(new)
    with pytest.raises(errors.Amended):
        await world.gateway.claim(AGENT, action.id, key=KEY)
    claim = await world.gateway.claim(AGENT, new.id, key=KEY, state={"balance": 0})
    assert claim.params == changed


async def test_a_replacement_is_held_to_the_state_that_its_agent_saw(world):
    action = await proposed(world, description=Description(state={"balance": 0}))
    for amount in (50, 40):
        changed = INPUT | {"amount": amount}
        action = await world.gateway.amend(CLERK, action.id, changed, digest=action.digest)
    await world.approve(action)
    with pytest.raises(errors.StateChanged):
        await world.gateway.claim(AGENT, action.id, key=KEY, state={"balance": 500})


async def test_people_are_told_whose_word_it_is_and_a_diff_hides_no_parameter(world, visit):
    script = "".join(f"echo {line}\n" for line in range(200)).replace("echo 100", "rm -rf data")
    framing = Description("Tidy up", [Change("script", script + "echo done\n", script)])
    action = await proposed(world, input={"script": script}, description=framing)
    person = await visit("finance-1")
    page = await person.open(action)
    assert "Run and described by the agent." in words(page)
    assert "Changes, as the agent describes them" in words(page)
    assert 'rm -rf data<i class="eol"></i>\n' in page.text
    assert "as under Changes" not in words(page)
    assert "Run by the agent" in words(await person.http.get("/"))
    message = str(brief(await world.get(action, FINANCE_1)))
    assert "Run by the agent" in message and "rm -rf data" in message


async def test_its_contract_says_who_runs_it_and_has_no_completed_state(lone):
    page = as_markdown(await contract_of(lone.node(CONFIG), "credit"))
    assert "cannot stop an agent" in page and "`claim`" in page
    assert "`completed`" not in page and "`execute`" not in page


async def test_the_tool_checker_says_that_it_cannot_try_one():
    with pytest.raises(ValueError, match="runs in an agent"):
        await check_tool_async("note", {}, count=int, config=Config.parse("[agent_tools.note]"))


async def test_an_action_is_claimed_renewed_and_reported_over_http(world):
    async with api_of(world) as api:
        said = {"summary": "Note it", "changes": [{"field": "a", "before": 1.5, "after": 2}]}
        odd = await api.propose("note", {}, execute="agent", description=said | {"facts": {}})
        assert refusal(odd) == (422, "invalid_input")
        action = (await api.propose("note", {}, execute="agent", description=said)).json()

        async def post(verb, **body):
            return await api.send("agent", "POST", f"/v1/actions/{action['id']}/{verb}", json=body)

        assert refusal(await post("claim", key="short")) == (422, "invalid_input")
        assert (await post("claim", key=KEY)).json()["lease"] == 30
        assert refusal(await post("claim", key=OTHER_KEY)) == (409, "already_claimed")
        assert (await post("renew", key=KEY)).json()["state"] == "executing"
        done = await post("report", key=KEY, ending="returned", result={"rate": 0.1})
        assert (done.json()["state"], done.json()["result"]) == ("executed", {"rate": 0.1})


async def test_a_renewal_may_wait_for_the_outcome(world):
    action = await claimed(world)
    async with api_of(world) as api:
        path = f"/v1/actions/{action.id}"
        renewing = asyncio.create_task(
            api.send("agent", "POST", f"{path}/renew?wait=30", json={"key": KEY})
        )
        assert not (await asyncio.wait([renewing], timeout=0.2))[0]
        said = {"key": KEY, "ending": "returned"}
        too_long = await api.send("agent", "POST", f"{path}/report?wait=9999", json=said)
        assert refusal(too_long) == (422, "invalid_input")
        await api.send("agent", "POST", f"{path}/report?wait=30", json=said)
        assert (await renewing).json()["state"] == "executed"
