"""Standing grants cover what the approver said, and nothing else."""

import asyncio

import pytest
from controlled import amend, at_rest, budget, paid, refund, refused, rules
from world import ADMIN, AGENT, AUDITOR, CLERK, FINANCE_1, FINANCE_2, INTERN

from draftgate import Call, Caller, Config, errors, tool

GRANTS = "grants = true"
ANY = f'[[rules]]\nname = "any"\ntools = ["*"]\ndecision = "review"\n{GRANTS}\n'
DENY = '[[rules]]\nname = "x"\ntools = ["refund"]\nwhen = "params.amount == 502"\ndecision = "deny"'
STAGING = {"service": "web", "stage": "staging"}


def restart_tool(world, version="1"):
    @tool(version=version)
    async def restart(service: str, stage: str, call: Call):
        await world.shop.write(call)

    return [restart]


async def grant(world, action, by=FINANCE_1, **options):
    options = {"uses": 5, "lasts": "1h", "digest": action.digest} | options
    made = await world.gateway.grant(by, action.id, **options)
    await world.gateway.drain()
    return made


async def ask(world, input=STAGING, name="restart", **options):
    return await at_rest(world, await world.propose(name, input, **options))


@pytest.fixture
async def granted(world):
    await world.restart(ANY, restart_tool(world))
    return await grant(world, await ask(world))


@pytest.fixture
async def any_order(world):
    await world.restart(rules(GRANTS))
    return await grant(world, await refund(world, 500), vary=["order_id", "amount"])


async def test_it_approves_the_action_and_covers_so_many_like_it(world, granted):
    assert (granted.pinned, granted.agent, granted.requester) == (STAGING, "helpdesk", "clerk")
    assert (await world.gateway.preview(AGENT, "restart", STAGING)).grant_id == granted.id
    actions = [await ask(world) for _ in range(6)]
    assert [one.state for one in actions] == ["executed"] * 5 + ["pending"]
    assert len(world.shop.writes) == 1 + 5
    assert (actions[0].grant_id, actions[0].granted_by) == (granted.id, "finance-1")
    events = (await world.gateway.events(ADMIN, actions[0].run_id)).items
    assert [one.type for one in events[:3]] == ["previewed", "grant_used", "policy_allowed"]
    assert events[2].data["grant"] == granted.id
    [listed] = await world.gateway.grants(CLERK)
    assert (listed.used, listed.status) == (5, "used_up")


async def test_another_stage_agent_requester_or_hour_is_reviewed(world, granted):
    await world.gateway.people.add_agent("other")
    others = [
        await ask(world, STAGING | {"stage": "production"}),
        await ask(world, by=Caller("other", acts_for="clerk")),
        await ask(world, by=Caller("helpdesk", acts_for="intern")),
        await ask(world, by=CLERK),
    ]
    world.clock.advance(hours=2)
    assert {one.state for one in (*others, await ask(world))} == {"pending"}
    assert (len(world.shop.writes), await world.gateway.grants(ADMIN)) == (1, [])


async def test_another_version_or_policy_is_reviewed(world, granted):
    await world.restart(ANY, restart_tool(world, "2"))
    assert (await ask(world)).state == "pending"
    await world.restart(ANY + 'expires_in = "5m"', restart_tool(world))
    assert (await ask(world)).state == "pending"


@pytest.mark.slow
async def test_a_tool_of_the_same_name_on_another_upstream_is_reviewed(world, bank):
    await world.restart(ANY + bank.config())
    await grant(world, await ask(world, {"amount": 5}, "pay"))
    assert (await ask(world, {"amount": 5}, "pay")).state == "executed"
    await world.restart(ANY + bank.config().replace("[upstreams.bank", "[upstreams.other"))
    assert (await ask(world, {"amount": 5}, "pay")).state == "pending"
    assert len(bank.ledger) == 2


async def test_a_request_that_was_already_waiting_is_not_covered(world):
    await world.restart(ANY, restart_tool(world))
    first, second = await ask(world), await ask(world)
    await grant(world, first)
    assert (await at_rest(world, second)).state == "pending"
    covered = await ask(world, execute="manual")
    await world.gateway.reject(FINANCE_1, second.id)
    # And the rejection outranks the grant, for what it covered and for what comes.
    assert {(await world.get(one)).state for one in (second, covered, await ask(world))} == {
        "denied"
    }
    assert len(world.shop.writes) == 1


async def test_it_never_covers_a_quorum_above_one(world, any_order):
    assert [(await refund(world, amount)).state for amount in (900, 1001)] == [
        "completed",
        "pending",
    ]
    large = await refund(world, 5000)
    assert "grant" not in (await world.get(large, FINANCE_1)).can
    await refused(errors.Forbidden, grant(world, large))
    with pytest.raises(errors.ConfigError, match="never covers a quorum"):
        Config.parse(rules(large=GRANTS))

    await world.restart(ANY + ANY.replace('"any"', '"too"') + "distinct = true")
    needs_two = await refund(world, 5)
    assert "grant" not in (await world.get(needs_two, FINANCE_1)).can
    await refused(errors.Forbidden, grant(world, needs_two), "anyone besides you")


@pytest.mark.parametrize(
    ("more", "state"),
    [(budget(1200), "pending"), (budget(1200, "deny"), "denied"), (DENY, "denied")],
)
async def test_it_loses_to_a_budget_and_to_a_deny(world, more, state):
    await world.restart(rules(GRANTS, more=more))
    await grant(world, await refund(world, 500), vary=["order_id", "amount"])
    assert [(await refund(world, amount)).state for amount in (501, 502)] == ["completed", state]
    assert (await world.gateway.grants(ADMIN))[0].used == 1


@pytest.mark.parametrize("loss", ["revoked", "role", "disabled"])
async def test_it_ends_with_its_granters_authority(world, any_order, loss):
    covered = await refund(world, 600, execute="manual")
    assert covered.state == "approved"
    match loss:
        case "revoked":
            await world.gateway.revoke_grant(FINANCE_2, any_order.id)
        case "role":
            await world.gateway.people.set_roles("finance-1", [])
        case "disabled":
            await world.gateway.people.disable("finance-1")
    await refused(errors.AuthorityLost, world.execute(covered), "grant no longer stands")
    assert ((await refund(world, 700)).state, paid(world)) == ("pending", [500])
    [listed] = await world.gateway.grants(AUDITOR)
    assert listed.status == ("revoked" if loss == "revoked" else "authority_lost")


async def test_what_it_authorized_must_start_while_it_lasts(world, any_order):
    world.clock.advance(minutes=59)
    covered = await refund(world, 600, execute="manual")
    world.clock.advance(minutes=1)
    await refused(errors.ApprovalExpired, world.execute(covered))


async def test_it_covers_neither_an_amendment_nor_a_likely_duplicate(world, any_order):
    assert (await amend(world, await refund(world, 5000), FINANCE_2, amount=900)).state == "pending"
    world.shop.faults = {"write": OSError()}
    lost = await refund(world, 600)
    world.shop.faults = {}
    await world.gateway.resolve(ADMIN, lost.id, outcome="happened", note="Seen.")
    again = await world.propose("refund", lost.input)
    assert (again.state, again.grant_id) == ("pending", None)


async def test_who_may_make_see_and_revoke_one(world, any_order):
    action = await refund(world, 500, by=Caller("helpdesk", acts_for="finance-2"))
    await refused(errors.SelfApproval, grant(world, action, FINANCE_2))
    await refused(errors.Forbidden, grant(world, action, Caller("helpdesk", acts_for="finance-2")))
    await refused(errors.Forbidden, world.gateway.grants(AGENT))
    assert await world.gateway.grants(INTERN) == []
    await refused(errors.NotFound, world.gateway.revoke_grant(INTERN, any_order.id))
    await refused(errors.NotFound, world.gateway.revoke_grant(ADMIN, any_order.action_id))
    for by in (AGENT, AUDITOR):
        await refused(errors.Forbidden, world.gateway.revoke_grant(by, any_order.id))
    assert (await world.gateway.revoke_grant(CLERK, any_order.id)).revoked_by == "clerk"

    await world.restart(rules())
    await refused(errors.Forbidden, grant(world, await refund(world, 500)), "no standing grant")


async def test_a_bad_or_dry_request_neither_approves_nor_grants(world):
    await world.restart(rules(GRANTS))
    action = await refund(world, 500)
    for field, value in [
        ("uses", 0),
        ("uses", 1001),
        ("lasts", "8d"),
        ("lasts", "long"),
        ("vary", ["x"]),
    ]:
        problem = await refused(errors.InvalidInput, grant(world, action, **{field: value}))
        assert problem.extra["field"] == field
    await refused(errors.ApprovalMismatch, grant(world, action, digest="sha256:0"))
    foreseen = await grant(world, action, vary=["order_id"], dry_run=True)
    assert (foreseen.pinned, foreseen.vary) == ({"amount": 500}, ["order_id"])
    assert (paid(world), await world.gateway.grants(ADMIN)) == ([], [])

    assert await grant(world, action, vary=["order_id"]) == foreseen
    await refund(world, 500)
    assert (await grant(world, action, vary=["order_id"])).used == 1  # sent again, it adds nothing
    await refused(errors.AlreadyDecided, grant(world, action, uses=100))


async def test_taking_back_the_vote_that_made_it_revokes_it(world):
    await world.restart(rules(GRANTS))
    action = await refund(world, 500, execute="manual")
    await grant(world, action, vary=["order_id"])
    await world.gateway.withdraw(FINANCE_1, action.id)
    assert (await refund(world, 500)).state == "pending"

    action = await refund(world, 500, execute="manual")
    await grant(world, action, vary=["order_id"])
    await world.gateway.veto(FINANCE_2, action.id)
    assert ((await refund(world, 500)).state, paid(world)) == ("pending", [])


async def test_it_is_forgotten_once_it_has_expired(world, any_order):
    for days, rows in [(0, 1), (8, 0)]:
        world.clock.advance(days=days)
        await world.gateway._workers.tidy()
        assert world.sql("SELECT count(*) FROM grants") == [(rows,)]


async def test_200_simultaneous_proposals_on_two_nodes_never_exceed_its_uses(world):
    await world.restart(rules(GRANTS))
    await grant(world, await refund(world, 500), vary=["order_id"], uses=37)
    async with world.node(rules(GRANTS)) as other:
        proposals = (
            node.propose(AGENT, "refund", world.shop.order(500), run_id="run")
            for node in [world.gateway, other] * 100
        )
        actions = await asyncio.gather(*proposals)
        await other.drain()
    await world.gateway.drain()
    assert len(world.shop.writes) == 1 + 37
    assert sum(action.state == "pending" for action in actions) == 200 - 37
