"""`passkey = true`: only a signature over the action's digest authorizes it."""

import asyncio
import re
from pathlib import Path

import pytest
from authenticator import PRESENT, enrolled
from controlled import ON_CALL, amend, at_rest, budget, paid, refund, refused, rules, swept
from world import ADMIN, AGENT, CLERK, FINANCE_1, FINANCE_2

from draftgate import AsyncClient, Caller, Config
from draftgate.contract.document import contract_of
from draftgate.contract.pages import as_markdown
from draftgate.errors import (
    ApprovalMismatch,
    ConfigError,
    Forbidden,
    PasskeyRefused,
    PasskeyRequired,
    SelfApproval,
)

SIGNED = "passkey = true\n"
LAWYER = Caller("lawyer")


def legal(more="", when="true"):
    return f"""
[[rules]]
name = "legal"
tools = ["refund"]
when = "{when}"
decision = "review"
approvers = ["legal"]
{more}
"""


async def events(world, action, type):
    page = await world.gateway.events(ADMIN, action.run_id, action_id=action.id)
    return [event.data for event in page.items if event.type == type]


async def test_only_a_signature_approves_and_the_documented_check_verifies_it_later(world):
    await world.restart(rules(SIGNED))
    key, action = await enrolled(world, FINANCE_1), await refund(world, 500)
    seen = await world.get(action, FINANCE_1)
    assert seen.required[0].passkey and {"approve", "sign_approve"} <= {*seen.can}

    await refused(PasskeyRequired, world.approve(action))
    grant = world.gateway.grant(FINANCE_1, action.id, digest=action.digest, uses=5, lasts="1h")
    await refused(PasskeyRequired, grant)
    for type in ("approve_refused", "grant_refused"):
        assert await events(world, action, type) == [{"code": "passkey_required"}]
    assert paid(world) == []

    answer = await key.sign(action)
    for _ in range(2):  # a form that is sent twice
        done = await key.approve(action, answer)
    assert (done.state, paid(world)) == ("completed", [500])
    assert [one["passkey"] for one in await events(world, action, "approved")] == [key.id]

    manual = (Path(__file__).parent.parent / "docs/sign-in.md").read_text()
    check = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    check = check.replace("https://approvals.example.com", world.gateway.url)
    check = check.replace("approvals.example.com", "localhost")
    exec(check, {"action": done})
    done.digest = (await refund(world, 501)).digest
    with pytest.raises(AssertionError):
        exec(check, {"action": done})


async def test_a_signature_stands_for_one_person_verb_action_site_and_moment(world):
    await world.restart(rules(SIGNED))
    key, colleague = await enrolled(world, FINANCE_1), await enrolled(world, FINANCE_2)
    action, other = await refund(world, 500), await refund(world, 600)
    late = await key.sign(action)
    world.clock.advance(minutes=5)
    passkeys = world.gateway.passkeys
    mine = await passkeys.options_to_decide(FINANCE_1, "approve", action.digest)
    answers = [
        late,
        await key.sign(other),
        await key.sign(action, "break_glass"),
        await key.sign(action, flags=PRESENT),
        await key.sign(action, origin="http://localhost:1"),
        await key.sign(action, crossOrigin=True),
        await colleague.sign(action),
        colleague.get(mine),
        key.get(await passkeys.options_to_sign_in()),
        key.get(mine | {"challenge": "AAAAAAAAAAAAAAAAAAAAAA"}),
        *("{}", "[", "null", '{"id": 1}', "\0", "[" * 30_000),
    ]
    for answer in answers:
        await refused(PasskeyRefused, key.approve(action, answer))
    refusals = await events(world, action, "approve_refused")
    assert refusals == [{"code": "passkey_refused"}] * len(answers)

    swapped = world.gateway.approve(
        FINANCE_1, action.id, digest=other.digest, passkey=await key.sign(other)
    )
    await refused(ApprovalMismatch, swapped)
    assert paid(world) == []


async def test_a_vote_that_was_taken_back_cannot_be_replayed_on_any_node(world):
    config = rules(SIGNED + 'delay = "1m"')
    await world.restart(config)
    key, action = await enrolled(world, FINANCE_1), await refund(world, 500)
    answer = await key.sign(action)
    async with world.node(config) as other:
        nodes = (world.gateway, other) * 3

        def send():
            return (
                node.approve(FINANCE_1, action.id, digest=action.digest, passkey=answer)
                for node in nodes
            )

        await asyncio.gather(*send())
        assert len((await world.gateway.withdraw(FINANCE_1, action.id)).approvals) == 2
        for replay in send():
            await refused(PasskeyRefused, replay, "already been used")
    world.clock.advance(minutes=1)
    assert ((await swept(world, action)).state, paid(world)) == ("pending", [])


async def test_a_token_is_refused_over_http_and_the_client_reads_the_signature(world, serve):
    await serve(rules(SIGNED))
    action, token = await refund(world, 500), await world.gateway.tokens.for_person("finance-1")
    async with AsyncClient(world.gateway.url, token) as client:
        await refused(PasskeyRequired, client.approve(action.id, digest=action.digest))
        assert paid(world) == []
        done = await (await enrolled(world, FINANCE_1)).approve(action)
        assert (await client.get(action.id)).approvals == done.approvals


async def test_a_signature_gives_no_standing(world):
    await world.restart(rules(SIGNED))
    action = await refund(world, 500)
    await refused(SelfApproval, (await enrolled(world, CLERK)).approve(action))
    await refused(Forbidden, world.gateway.passkeys.options_to_decide(AGENT, "approve", ""))
    assert paid(world) == []


async def test_each_rule_asks_for_its_own_signatures_also_when_distinct(world):
    await world.restart(rules(more=legal(SIGNED + "distinct = true")))
    await world.gateway.people.add("lawyer", ["legal", "finance"])
    key, action = await enrolled(world, LAWYER), await refund(world, 500)
    assert "sign_approve" not in (await world.get(action, FINANCE_1)).can
    await refused(PasskeyRequired, world.approve(action, LAWYER))
    assert ((await key.approve(action)).state, paid(world)) == ("pending", [])
    done = await world.approve(action, FINANCE_1)
    assert [need.votes for need in done.required] == [["finance-1"], ["lawyer"]]
    assert paid(world) == [500]


async def test_an_unsigned_vote_does_not_count_for_a_role_gained_later(world):
    await world.restart(rules(more=legal(SIGNED + 'delay = "1m"')))
    people = world.gateway.people
    await people.add("lawyer", ["legal"])
    action = await refund(world, 500)
    await world.approve(action, wait=0)
    await (await enrolled(world, LAWYER)).approve(action)
    await people.set_roles("finance-1", ["finance", "legal"])
    await people.set_roles("lawyer", [])
    world.clock.advance(minutes=1)
    assert ((await swept(world, action)).code, paid(world)) == ("authority_lost", [])


async def test_a_passkey_rule_that_applies_only_by_the_time_of_the_write_is_unmet(world):
    later = legal(SIGNED, "now > timestamp('2030-01-01T12:00:30Z')")
    await world.restart(rules('delay = "1m"', more=later))
    await world.gateway.people.set_roles("finance-1", ["finance", "legal"])
    action = await refund(world, 500)
    await world.approve(action, wait=0)
    world.clock.advance(minutes=1)
    assert ((await swept(world, action)).code, paid(world)) == ("policy_changed", [])


@pytest.mark.parametrize("is_removed", [True, False])
async def test_what_a_removed_passkey_signed_does_not_run(world, is_removed):
    await world.restart(rules(SIGNED + 'delay = "1m"'))
    key, spare = await enrolled(world, FINANCE_1), await enrolled(world, FINANCE_1)
    action = await key.approve(await refund(world, 500))
    await (key if is_removed else spare).remove()
    world.clock.advance(minutes=1)
    after = await swept(world, action)
    assert (after.code, paid(world)) == (("authority_lost", []) if is_removed else (None, [500]))


@pytest.mark.parametrize("is_removed", [True, False])
async def test_breaking_the_glass_is_signed_too(world, is_removed):
    await world.restart(rules(SIGNED + 'break_glass = ["on-call"]\ndelay = "1m"'))
    await world.gateway.people.add("on-call", ["on-call"])
    key, action = await enrolled(world, ON_CALL), await refund(world, 500)
    assert (await world.get(action, ON_CALL)).can == ["break_glass", "sign_break_glass"]

    def smash(answer):
        return world.gateway.break_glass(
            ON_CALL, action.id, digest=action.digest, reason="outage", passkey=answer
        )

    await refused(PasskeyRequired, smash(None))
    await refused(PasskeyRefused, smash(await key.sign(action, "approve")))
    broken = await smash(await key.sign(action, "break_glass"))
    assert broken.break_glass.signature.passkey == key.id
    if is_removed:
        await key.remove()
    world.clock.advance(minutes=1)
    await swept(world, action)
    assert paid(world) == ([] if is_removed else [500])


@pytest.mark.parametrize("amounts", [[500], [50], [500, 50], [50, 40]])
async def test_amending_never_sheds_the_passkey(world, amounts):
    lower = 'may_lower = ["amount"]\n'
    await world.restart(rules(lower + "grants = true", lower + SIGNED))
    action = await refund(world, 5000)
    for amount in amounts:
        action = await amend(world, action, amount=amount)
    await refused(PasskeyRequired, world.approve(action))
    assert "grant" not in (await world.get(action, FINANCE_1)).can and paid(world) == []
    for person in (FINANCE_1, FINANCE_2)[: action.required[0].quorum]:
        await (await enrolled(world, person)).approve(action)
    assert paid(world) == amounts[-1:]


async def test_a_budget_can_ask_for_one(world):
    await world.restart(rules(more=budget(100, more=SIGNED)))
    await refund(world, 90)
    action = await refund(world, 80)
    await refused(PasskeyRequired, world.approve(action))
    await (await enrolled(world, FINANCE_1)).approve(action)
    assert paid(world) == [90, 80]


async def test_asking_for_one_voids_unsigned_approvals_and_shows_in_the_contract(world):
    await world.restart(rules('delay = "1m"'))
    action = await at_rest(world, await world.approve(await refund(world, 500), wait=0))
    await world.restart(rules('delay = "1m"\n' + SIGNED))
    world.clock.advance(minutes=1)
    assert ((await swept(world, action)).code, paid(world)) == ("policy_changed", [])
    assert "WebAuthn signature" in as_markdown(await contract_of(world.gateway, "refund"))


@pytest.mark.parametrize(
    ("config", "why"),
    [
        (rules(SIGNED + "grants = true"), "never stands in for a passkey"),
        (budget(exceeded="deny", more=SIGNED), "passkey has no effect"),
    ],
)
def test_a_passkey_that_could_not_hold_is_a_config_error(config, why):
    with pytest.raises(ConfigError, match=why):
        Config.parse(config)


async def test_only_a_signature_lets_an_unknown_write_run_again(world):
    await world.restart(rules(SIGNED))
    key, action = await enrolled(world, FINANCE_1), await refund(world, 500)
    world.shop.faults = {"write": OSError()}
    unknown = await key.approve(action)
    assert (unknown.state, "sign_did_not_happen" in unknown.can) == ("unknown", True)

    def resolve(by, passkey=None):
        finding = {"outcome": "did_not_happen", "note": "Not there.", "passkey": passkey}
        return world.gateway.resolve(by, action.id, **finding)

    for caller in (FINANCE_1, ADMIN):
        await refused(PasskeyRequired, resolve(caller))
    other = await refund(world, 600)
    for answer in (await key.sign(action), await key.sign(other, "did_not_happen")):
        await refused(PasskeyRefused, resolve(FINANCE_1, answer))
    answer = await key.sign(action, "did_not_happen")
    for _ in range(2):  # a form that is sent twice
        assert (await resolve(FINANCE_1, answer)).state == "failed"
    [found] = await events(world, action, "resolved")
    assert found == {"outcome": "did_not_happen", "passkey": key.id}

    assert (await world.gateway.retry(FINANCE_1, action.id, wait=10)).state == "unknown"
    replayed = {"outcome": "did_not_happen", "note": "Again.", "passkey": answer}
    await refused(PasskeyRefused, world.gateway.resolve(FINANCE_1, action.id, **replayed))
    done = await world.gateway.resolve(FINANCE_1, action.id, outcome="happened", note="Found.")
    assert done.state == "executed" and await world.gateway.receipt(ADMIN, action.id)
