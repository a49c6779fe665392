"""The client's controls, over HTTP on both databases, also when replies are lost."""

import asyncio
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest
from controlled import ON_CALL, amend, at_rest, paid, refund, refused, rules, swept
from losing import Proxy
from test_client import OnThread
from world import ADMIN, AGENT, FINANCE_1, FINANCE_2

from draftgate import AsyncClient, Client, errors

CONTROLS = 'may_lower = ["amount"]\nbreak_glass = ["sre"]\ngrants = true'
DELAYED = rules(f'{CONTROLS}\ndelay = "5m"')


@pytest.fixture
async def site(request, world):
    kind = getattr(request, "param", AsyncClient)
    await world.restart(rules(CONTROLS))
    await world.gateway.people.add(ON_CALL.name, ["sre"])
    world.proxy, tokens = Proxy(world), world.gateway.tokens
    secrets = {
        "agent": await tokens.for_agent(AGENT.name, AGENT.acts_for),
        "finance": await tokens.for_person(FINANCE_1.name),
        "on_call": await tokens.for_person(ON_CALL.name),
        "admin": await tokens.for_person(ADMIN.name),
    }
    async with world.served(world.proxy) as world.url, AsyncExitStack() as clients:
        for name, secret in secrets.items():
            setattr(world, name, client := kind(world.url, secret))
            clients.push_async_callback(client.close)
        yield world
    assert world.proxy.still_to_lose() == []


both_kinds = pytest.mark.parametrize("site", [AsyncClient, OnThread], indirect=True)


def lose_both(site, *verbs):
    for verb in verbs:
        site.proxy.lose_request(verb)
        site.proxy.lose_reply(verb)


@both_kinds
async def test_a_waiting_agent_follows_amendments_and_is_told(site):
    order = site.shop.order(500)
    first = await site.agent.propose("refund", order, run_id="run")
    waiting = asyncio.create_task(site.agent.wait(first))
    calling = asyncio.create_task(site.agent.call("refund", order, run_id="run"))
    lose_both(site, "amend")
    second = await site.finance.amend(first, order | {"amount": 400}, note="Shipping is kept.")
    third = await site.finance.amend(second, order | {"amount": 300})
    await site.finance.approve(third)

    done = await waiting
    assert (done.id, done.state, done.amendment.after) == (third.id, "completed", {"amount": 300})
    told = await refused(errors.Amended, calling, "finance-1 changed amount from 500 to 300")
    assert "has run" in told.detail and "Shipping is kept." in told.detail
    assert told.action.result == {"refund_id": 1}

    again = await site.agent.propose("refund", order, run_id="run")
    assert (again.id, again.replaced_by) == (first.id, second.id)
    assert (await site.agent.wait(first, follow=False)).code == "amended"
    assert (await site.agent.propose("refund", order, run_id="run", wait=1)).id == third.id
    assert (
        await site.agent.call("refund", order, run_id="run", accept_amended=True)
    ).id == third.id
    assert (len((await site.admin.actions()).items), paid(site)) == (3, [300])


async def test_a_replacement_that_does_not_run_still_tells_of_the_change(site):
    first = await refund(site, 500)
    new = await amend(site, first, amount=400)

    def call(**options):
        return site.agent.call("refund", first.input, run_id=first.run_id, **options)

    await refused(errors.ApprovalRequired, call(timeout=0), "from 500 to 400")
    await site.finance.reject(new, note="No.")
    told = await refused(errors.ApprovalDenied, call(), "from 500 to 400")
    assert (told.action.id, paid(site)) == (new.id, [])


async def test_a_proposal_amended_before_its_reply_came_is_not_asked_afresh(site):
    async def lower_it():
        await amend(site, (await site.gateway.actions(ADMIN)).items[0], amount=50)

    site.proxy.lose_reply("/actions", meanwhile=lower_it)
    await refused(errors.Amended, site.agent.call("refund", site.shop.order(500), run_id="run"))
    assert (len((await site.admin.actions()).items), paid(site)) == (2, [50])


async def test_a_manual_agent_runs_a_persons_values_only_if_it_accepts_them(site):
    first = await refund(site, 500, execute="manual")
    new = await amend(site, first, amount=400)

    def execute(**options):
        return site.agent.execute(first, first.input, run_id=first.run_id, wait=10, **options)

    await refused(errors.ApprovalRequired, execute(accept_amended=True), "from 500 to 400")
    await site.finance.approve(new)
    assert ((await refused(errors.Amended, execute())).action.id, paid(site)) == (new.id, [])
    assert ((await execute(accept_amended=True)).state, paid(site)) == ("completed", [400])


@both_kinds
async def test_glass_is_broken_and_reviewed_once(site):
    action = await refund(site, 500)
    await refused(
        errors.InvalidInput, site.on_call.break_glass(action.id, reason="Down."), "digest"
    )
    lose_both(site, "break-glass", "close-review")
    assert (await site.on_call.break_glass(action, reason="Down.", wait=10)).state == "completed"
    [open_one] = (await site.finance.actions(under_review=True)).items
    closed = await site.finance.close_review(open_one, note="It was.")
    assert (closed.break_glass.closed_by, len(closed.notes)) == ("finance-1", 1)
    assert ((await site.finance.actions(under_review=True)).items, paid(site)) == ([], [500])


@both_kinds
async def test_a_vote_is_withdrawn_and_an_action_vetoed_once(site):
    await site.restart(DELAYED)
    action = await site.finance.approve(await refund(site, 500))
    call = site.agent.call("refund", action.input, run_id=action.run_id, timeout=0)
    await refused(errors.NotFinished, call, "cooling-off period")
    lose_both(site, "withdraw", "veto")
    assert (await site.finance.withdraw(action)).state == "pending"
    await site.approve(action, FINANCE_2, wait=0)
    vetoed = await site.finance.veto(action.id, note="No.")
    assert [vote.decision for vote in vetoed.approvals] == [
        *("approve", "withdraw", "approve", "reject")
    ]
    site.clock.advance(minutes=5)
    assert ((await swept(site, action)).state, paid(site)) == ("denied", [])


async def test_a_lost_reply_does_not_overrule_a_change_of_mind(site):
    await site.restart(DELAYED)
    action = await refund(site, 500)
    site.proxy.lose_reply("approve", lambda: site.gateway.withdraw(FINANCE_1, action.id))
    told = await refused(errors.ApprovalMismatch, site.finance.approve(action), "taken back")
    assert told.action.state == "pending"

    await site.finance.approve(told.action)
    site.proxy.lose_reply("withdraw", lambda: site.approve(action, wait=0))
    await refused(errors.ApprovalMismatch, site.finance.withdraw(action.id))
    assert (await site.get(action)).state == "approved"


@both_kinds
async def test_a_write_by_hand_is_marked_done_once(site):
    await site.restart(f'{rules()}\n[tool.refund]\nmode = "preview_only"')
    action = await site.finance.approve(await refund(site, 500))
    call = site.agent.call("refund", action.input, run_id=action.run_id, timeout=0)
    await refused(errors.NotFinished, call, "a person does the write")
    lose_both(site, "mark-done")
    done = await site.finance.mark_done(action, note="At the till.")
    assert (done.state, len(done.notes), paid(site)) == ("executed", 1, [])


@both_kinds
async def test_a_grant_is_tried_made_once_used_and_revoked(site):
    action = await refund(site, 500)
    scope = {"uses": 2, "lasts": timedelta(hours=1), "vary": ["order_id"]}
    offer = await site.finance.grant(action, **scope, dry_run=True)
    assert (offer.pinned, await site.finance.grants(), paid(site)) == ({"amount": 500}, [], [])

    lose_both(site, "grant", "revoke")
    grant = await site.finance.grant(action, **scope)
    assert [grant] == [offer] == await site.finance.grants()
    assert (await refund(site, 500)).grant_id == grant.id
    assert (await site.finance.revoke_grant(grant)).status == "revoked"
    assert ((await refund(site, 500)).state, paid(site)) == ("pending", [500, 500])
    await refused(errors.NotFound, site.finance.revoke_grant("../actions"))


async def test_a_grant_taken_back_before_its_reply_came_stays_so(site):
    await site.restart(DELAYED)
    action = await refund(site, 500)
    site.proxy.lose_reply("grant", lambda: site.gateway.withdraw(FINANCE_1, action.id))
    assert (await site.finance.grant(action, uses=2, lasts="1h")).status == "revoked"
    assert (await site.get(action)).state == "pending"


async def test_another_persons_grant_does_not_answer_a_lost_request(site):
    action = await refund(site, 500)
    await site.gateway.grant(FINANCE_2, action.id, digest=action.digest, uses=2, lasts="8h")
    site.proxy.lose_request("grant")
    await refused(errors.AlreadyDecided, site.finance.grant(action, uses=2, lasts="1h"))


@both_kinds
async def test_a_pause_holds_a_call_until_it_is_lifted(site):
    lose_both(site, "pause", "resume")
    [pause] = await site.admin.pause(tool="refund", note="Looking.")
    assert ([pause], pause.by) == (await site.finance.pauses(), "admin")
    action = await refund(site, 50)
    call = site.agent.call("refund", action.input, run_id=action.run_id, timeout=0)
    await refused(errors.NotFinished, call, "paused")
    assert (paid(site), await site.admin.resume(tool="refund")) == ([], [])
    assert ((await swept(site, action)).state, paid(site)) == ("completed", [50])


async def test_a_lost_reply_does_not_lift_a_later_pause(site):
    await site.admin.pause(agent="helpdesk")
    site.proxy.lose_reply("resume", lambda: site.gateway.pause(ADMIN, agent="helpdesk", note="No."))
    assert [one.note for one in await site.admin.resume(agent="HelpDesk")] == ["No."]
    assert ((await refund(site, 50)).paused, paid(site)) == (True, [])


@pytest.mark.parametrize("kind", [AsyncClient, Client])
async def test_one_host_acts_for_many_people_at_once(site, kind):
    async def run(method, *args, **options):
        if kind is Client:
            return await asyncio.to_thread(method, *args, **options)
        return await method(*args, **options)

    async def pay(client, name):
        order = site.shop.order(50, owner=name)
        action = await run(client.call, "refund", order, run_id="run")
        await run(client.close)  # which must not close the host's connections
        return action

    names = ["clerk", "出纳", "a.b+c@d"]
    for name in names[1:]:
        await site.gateway.people.add(name)
    host = kind(site.url, await site.gateway.tokens.for_agent("host", delegate=True))
    actions = await asyncio.gather(*(pay(host.on_behalf_of(name), name) for name in names))
    assert [(one.agent, one.requester) for one in actions] == [("host", name) for name in names]
    await at_rest(site, actions[0])
    assert sorted(write.requester for write in site.shop.writes) == sorted(names)

    await refused(errors.Forbidden, run(host.tools), "Name the person")
    await refused(errors.NotFound, run(host.on_behalf_of("出纳").get, actions[0]))
    await refused(errors.InvalidInput, run(host.on_behalf_of("clerk\r\nX: y").tools))
    await refused(errors.Forbidden, site.agent.on_behalf_of("clerk").tools())
    for nobody in ("", None):
        with pytest.raises(errors.InvalidInput):
            host.on_behalf_of(nobody)
    await run(host.close)
