"""`draftgate policy explain` agrees with the gateway, and shows its working."""

import pytest
from controlled import amend, budget, refund, rules
from vetted import everything_stored, rule
from world import AGENT, FINANCE_1

from draftgate import Caller, Sensitive, errors, tool
from draftgate.vetting.explain import explain_action, explain_call
from draftgate.vetting.pages import explanation_page

CONFIG = rules(more=budget(200))


async def explained(world, input, config=CONFIG, name="refund", by=AGENT):
    return await explain_call(world.node(config), by, bool(by.acts_for), name, input)


def page(found):
    return "\n".join(explanation_page(found))


async def test_a_call_is_explained_as_it_would_be_decided_and_nothing_is_stored(world):
    await world.restart(CONFIG)
    await refund(world, 90)
    order, before = world.shop.order(5000), everything_stored(world)
    found = await explained(world, order)
    assert (everything_stored(world), len(world.shop.writes)) == (before, 1)
    assert found["ruling"]["rules"] == tuple(
        (await world.gateway.preview(AGENT, "refund", order)).rules
    )
    assert page(found) == (
        """\
refund (high risk, irreversible) for clerk through helpdesk, in tenant default
Decision: review by "finance" and "large"
  "finance" needs 1 of finance: finance-1 and finance-2 can approve
  "large" needs 2 of finance: finance-1 and finance-2 can approve
  expires_in: 30m

Rule "small" (allow): does not match
  when params.amount <= 100
    params.amount = 5000

Rule "finance" (review): matches, and decides
  when params.amount > 100
    params.amount = 5000

Rule "large" (review): matches, and decides
  when params.amount > 1000
    params.amount = 5000

Budget "daily" (review): exceeded: 90 taken, and this call is 5000
  sum of params.amount per facts.owner, at most 200 in 1d
    params.amount = 5000
    facts.owner = "clerk"\
"""
    )


async def test_a_rule_that_errors_and_those_after_it_are_shown(world):
    when = "facts.limit < params.amount && now > timestamp('2020-01-01T00:00:00Z')"
    found = await explained(
        world, world.shop.order(50), rule("limit", "deny", when, ["refund"]) + CONFIG
    )
    assert [(one["matched"], one["decided"]) for one in found["rules"]] == [
        (None, True),
        (True, False),
        (False, False),
        (False, False),
    ]
    assert found["rules"][0]["values"]["now"].startswith("2030-01-01T12:00:00")
    for said in ("facts.limit is absent", "not consulted", "The gateway last took on others"):
        assert said in page(found)


async def test_a_stored_action_is_explained_as_of_its_time(world):
    await world.restart(CONFIG)
    *_, third = [await refund(world, 90) for _ in range(3)]
    await world.approve(third)
    world.clock.advance(days=3)
    drafts = world.shop.drafts
    found = await explain_action(world.node(CONFIG), "default", third.id)
    assert (found["budgets"][0]["taken"], found["action"]["changed"]) == (180, [])
    assert f"{third.id} is completed, approved by finance-1." in page(found)

    changed = page(await explain_action(world.node(rules()), "default", third.id))
    assert 'Then and now: review -> allow by "small"' in changed and "have changed since" in changed
    assert world.shop.drafts == drafts


async def test_an_editor_is_not_listed_as_able_to_approve(world):
    await world.restart(rules())
    raised = await amend(world, await refund(world, 500), amount=5000)
    found = await explain_action(world.node(rules()), "default", raised.id)
    assert found["ruling"]["required"][1]["eligible"] == ["finance-2"]
    assert "cannot meet this" in page(found)


async def test_what_has_a_say_besides_the_rules_is_noted(world):
    config = rules("grants = true")
    await world.restart(config)
    rejected = await refund(world, 500)
    await world.gateway.reject(FINANCE_1, rejected.id)
    assert rejected.id in page(await explained(world, rejected.input, config))

    granted = await refund(world, 600)
    await world.gateway.grant(
        FINANCE_1, granted.id, digest=granted.digest, uses=2, lasts="1h", vary=["order_id"]
    )
    await world.gateway.drain()
    said = page(await explained(world, world.shop.order(600), config))
    assert "covers it, so nobody would be asked" in said and "grants: yes" in said

    world.shop.faults["reply"] = ConnectionError()
    lost = await world.propose("mail.send", {"to": "a"})
    assert (await world.approve(lost)).state == "unknown"
    said = page(await explained(world, lost.input, config, "mail.send"))
    assert "outcome is unknown" in said and "goes to the default approvers" in said


async def test_sensitive_values_are_masked(lone):
    @tool(version="1")
    def unlock(pin: Sensitive[int], card: Sensitive[dict[str, str]], memo: str): ...

    config = rule("r", "review", "params.card.cvc != params.memo && size(params) > 0", ["unlock"])
    config += '[[budgets]]\ntools = ["unlock"]\nsum = "params.pin + 1"\nmax = 1\nwindow = "1d"'
    await lone.restart(config, [unlock])
    input = {"pin": 987654, "card": {"cvc": "hush"}, "memo": "is hush"}
    action = await lone.propose("unlock", input)
    for found in (
        await explain_call(lone.node(config, [unlock]), AGENT, True, "unlock", input),
        await explain_action(lone.node(config, [unlock]), "default", action.id),
    ):
        assert 'params.memo = "is ••••••"' in page(found)
        assert "hush" not in str(found) and "98765" not in str(found)


async def test_what_cannot_be_explained_says_why(world):
    order = world.shop.order()
    with pytest.raises(errors.UnknownTool, match="Did you mean 'refund'"):
        await explained(world, order, name="refnud")
    with pytest.raises(errors.NotFound, match="named nobody"):
        await explained(world, order, by=Caller("helpdesk", "nobody"))
    with pytest.raises(errors.InvalidInput, match="order_id"):
        await explained(world, {})
    with pytest.raises(errors.ToolDisabled):
        await explained(world, order, '[tool.refund]\nmode = "disabled"')
    with pytest.raises(errors.NotFound, match="Tenant acme"):
        await explain_action(world.node(), "acme", (await world.refund()).id)
