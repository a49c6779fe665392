"""A receipt proves one action offline, and nothing in it can be changed or left out."""

import json

import pytest
from audited import head, keys, record, run, saved
from authenticator import enrolled
from msgspec.structs import replace
from terminal import HIDDEN, TRICKS
from world import ADMIN, AGENT, AUDITOR, CLERK, FINANCE_1, FINANCE_2, INTERN, RULES

from draftgate import AsyncClient, Caller, errors, tool
from draftgate.audit.answers import answer
from draftgate.audit.assertions import verify_again
from draftgate.audit.bundles import read_receipts
from draftgate.audit.formats import RECEIPT
from draftgate.audit.receipts import Checklist
from draftgate.audit.sealing import signer_of
from draftgate.core.passkeys import Signature

SIGNED = RULES + "passkey = true\n"


async def receipt_of(world, action, by=AUDITOR):
    return read_receipts(await world.gateway.receipt(by, action.id))


def failing_step(receipt, keys):
    *_, last = Checklist(receipt, keys).steps()
    return None if last.holds else last.number


async def proven(world, action):
    checklist = Checklist(await receipt_of(world, action), await keys(world))
    assert all(step.holds for step in checklist.steps())
    return answer(checklist)


async def signed_refund(world):
    await world.restart(SIGNED)
    action = await world.refund(200_000)
    for person in (FINANCE_1, FINANCE_2):
        action = await (await enrolled(world, person)).approve(action)
    return action


async def test_it_answers_the_auditors_question_also_after_a_rotation(world):
    action = await signed_refund(world)
    old = await saved(world, "old", "receipt", "create", action.id)
    await run(world, "audit", "rotate")
    await record(world, 600)
    new = await saved(world, "new", "receipt", "create", action.id)
    key = await saved(world, "key", "audit", "key")
    for file in (old, new):
        file.write_text(json.dumps(json.loads(file.read_text()), sort_keys=True), "utf-16")
        done = await run(world, "receipt", "verify", file, "--key", key, "--json")
        proves = json.loads(done.stdout)["files"][0]["receipts"][0]["proves"]
        names = "requester agent tenant run_id tool tool_version params scope policy_version digest"
        for name in (*names.split(), "maximum_uses", "idempotency_key", "state", "evidence"):
            assert proves[name] == getattr(action, name)
        assert "params.amount > 100000" in proves["policy"]
        signers = [(one["by"], one["site"]) for one in proves["approvals"]]
        assert signers == [("finance-1", world.gateway.url), ("finance-2", world.gateway.url)]

    older_key = key.read_text().split()[0]
    refused = await run(world, "receipt", "verify", new, "--key", older_key)
    assert refused.exit_code == 1 and "finance-1" not in refused.stdout
    assert (await run(world, "receipt", "verify", new)).exit_code == 2


def edits(value):
    """Each way to change, add or remove one thing in it."""
    if isinstance(value, dict | list):
        places = [*value] if isinstance(value, dict) else range(len(value))
        for place in places:
            for edited in edits(value[place]):
                (changed := value.copy())[place] = edited
                yield changed
            del (without := value.copy())[place]
            yield without
        yield value | {"x": "x"} if isinstance(value, dict) else [*value, value[-1]]
    elif value is None:
        yield from ("erased", "x")
    else:
        yield from (None, 1, value + " ")
        for at in range(0, len(value), len(value) // 12 + 1):
            yield f"{value[:at]}{'1' if value[at] == '0' else '0'}{value[at + 1 :]}"


async def test_no_field_can_be_edited_added_or_left_out(world):
    action = await signed_refund(world)
    file = await world.gateway.receipt(AUDITOR, action.id)
    trusted, count = await keys(world), 0
    assert failing_step(read_receipts(file), trusted) is None
    for edited in edits(json.loads(file)):
        try:
            assert failing_step(read_receipts(json.dumps(edited).encode()), trusted), edited
            count += 1
        except errors.Unproven:
            pass
    assert count > 400
    with pytest.raises(errors.Unproven, match="duplicate"):
        read_receipts(file.replace(b"{", b'{"result": "1",', 1))


async def test_what_is_true_of_another_action_is_refused_even_if_the_gateway_signs_it(world):
    action = await signed_refund(world)
    other = await world.refund(300_000)
    for person in (FINANCE_1, FINANCE_2):
        await (await enrolled(world, person)).approve(other)
    ours, theirs = await receipt_of(world, action), await receipt_of(world, other)
    sealed, trusted = await head(world), await keys(world)
    signer = await world.gateway.store.read("default", lambda batch: signer_of(batch, sealed))

    def step(**changes):
        forged = replace(ours, **changes)
        return failing_step(
            replace(forged, statement=signer.vouch(RECEIPT, forged.digest)), trusted
        )

    assert step() is None
    for at, (mine, true) in enumerate(zip(ours.events, theirs.events, strict=True)):
        before, after = ours.events[:at], ours.events[at + 1 :]
        assert step(events=[*before, replace(mine, proof=true.proof), *after]) == 2
        assert step(events=[*before, true, *after]) == 3
    assert step(events=theirs.events) == step(action_id=other.id) == 3
    assert step(terms=theirs.terms) == 4
    assert step(policy='"enabled"') == 5
    assert step(signatures=theirs.signatures) == step(signatures=ours.signatures[::-1]) == 6
    assert step(result=theirs.result) == step(evidence=theirs.evidence) == 7

    signed = Signature(**ours.signatures[0])
    said = ["approve", "default", "finance-1", action.digest]
    assert verify_again(signed, signed.passkey, said) == world.gateway.url
    assert verify_again(signed, "key_0", said) is None
    assert verify_again(signed, signed.passkey, [*said[:3], other.digest]) is None
    false = replace(signed, signature=theirs.signatures[0]["signature"])
    assert verify_again(false, signed.passkey, said) is None


async def test_a_withdrawn_vote_cannot_be_left_out(world):
    await world.approve(action := await world.refund(execute="manual"), wait=0)
    await world.gateway.withdraw(FINANCE_1, action.id)
    proves = await proven(world, action)
    assert (proves["approvals"], proves["withdrawn_by"]) == ([], ["finance-1"])
    receipt = await receipt_of(world, action)
    assert failing_step(replace(receipt, events=receipt.events[:-1]), await keys(world)) == 8
    world.sql("DELETE FROM events WHERE type = 'vote_withdrawn'")
    with pytest.raises(errors.RecordAltered):
        await receipt_of(world, action)


async def test_each_way_that_an_action_ends(world):
    allowed, denied = await world.refund(100, wait=10), await world.refund(100, by=FINANCE_1)
    rejected = await world.gateway.reject(FINANCE_2, (await world.refund()).id)
    read = await world.propose("order.get", {"order_id": "ORDER-1"}, wait=10)
    world.shop.faults["reply"] = world.shop.faults["verify"] = OSError()
    doubted = await world.approve(await world.refund())
    assert (await proven(world, doubted))["state"] == "unknown"
    expired = await world.refund()
    world.shop.faults.clear()
    world.clock.advance(hours=1)
    assert (await proven(world, expired))["state"] == "expired"
    assert (await proven(world, read))["result"] == {"status": "refunded"}
    await world.gateway.sweep()
    await world.gateway.drain()

    expected = {
        allowed.id: {
            "outcome": "confirmed",
            "decision": "allow",
            "approvals": [],
            "writes_requested": 1,
        },
        denied.id: {
            "outcome": "denied",
            "code": "policy_denied",
            "rejection": None,
            "writes_requested": 0,
        },
        rejected.id: {"outcome": "rejected", "state": "denied", "state_set_by": "finance-2"},
        read.id: {"outcome": "read only", "state": "executed", "result": None},
        doubted.id: {"outcome": "confirmed", "state": "completed", "evidence": {"refund_id": 2}},
    }
    for action in (allowed, denied, rejected, read, doubted):
        proves = await proven(world, action)
        assert proves == proves | expected[action.id]
    assert (await run(world, "audit", "verify")).exit_code == 0


async def test_only_a_person_who_may_see_the_action_gets_one(world):
    action = await world.approve(await world.refund(run_id=TRICKS))
    await world.gateway.people.add("auditor", ["auditor"], tenant="other")
    for stranger in (INTERN, Caller("auditor", tenant="other")):
        with pytest.raises(errors.NotFound):
            await receipt_of(world, action, stranger)
    assert len({(await receipt_of(world, action, by)).digest for by in (CLERK, ADMIN)}) == 1

    tokens, file = world.gateway.tokens, world.folder / "receipt"
    async with world.served() as url:
        async with AsyncClient(url, await tokens.for_agent(AGENT.name, acts_for="clerk")) as agent:
            with pytest.raises(errors.Forbidden):
                await agent.receipt(action)
        token = await tokens.for_person("clerk")
        await run(world, "receipt", "fetch", action.id, "--url", url, "--token", token, "-o", file)
    done = await run(world, "receipt", "verify", file, "--key", (await head(world)).keys[0])
    assert done.exit_code == 0 and not HIDDEN.search(done.stdout + file.read_text())


async def test_sensitive_values_are_withheld_unless_the_operator_reveals_them(world):
    @tool(sensitive=["password"])
    def reset(password: str):
        return f"set to {password}"

    await world.restart("", [reset])
    action = await world.approve(await world.propose("reset", {"password": "dummy-secret"}))
    local = await saved(world, "receipt", "receipt", "create", action.id)
    for file in (local.read_bytes(), await world.gateway.receipt(FINANCE_1, action.id)):
        assert b"dummy-secret" not in file and b"salt" not in file
    proves = await proven(world, action)
    assert (proves["withheld"], proves["approvals"][0]["by"]) == ("sensitive", "finance-1")
    assert "revealed" not in await world.story(action)

    whole = await saved(world, "whole", "receipt", "create", action.id, "--reveal")
    done = await run(world, "receipt", "verify", whole, "--key", (await head(world)).keys[0])
    assert "set to dummy-secret" in done.stdout and (await world.story(action))[-1] == "revealed"


async def test_an_erased_action_still_proves_who_approved_which_digest(world):
    action = await signed_refund(world)
    assert (await run(world, "erase", "--action", action.id, "--yes")).exit_code == 0
    assert b"ORDER-1" not in await world.gateway.receipt(AUDITOR, action.id)
    proves = await proven(world, action)
    assert proves == proves | {"withheld": "erased", "digest": action.digest, "params": None}
    assert [one["by"] for one in proves["approvals"] if one["site"]] == ["finance-1", "finance-2"]
    assert (await run(world, "audit", "verify")).exit_code == 0
    assert "ORDER-1" not in (await run(world, "audit", "export", "--format", "csv")).stdout


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE actions SET tool = 'other'",
        "UPDATE events SET actor = 'admin' WHERE type = 'approved'",
        "DELETE FROM events WHERE type = 'approved'",
        "DELETE FROM events WHERE type = 'write_requested'",
        "DELETE FROM events WHERE type = 'completed'",
    ],
)
async def test_the_gateway_vouches_for_no_damaged_record(world, statement):
    action = await world.approve(await world.refund())
    await world.gateway.seal()
    world.sql(statement)
    with pytest.raises(errors.RecordAltered):
        await receipt_of(world, action)


async def test_nor_for_one_whose_broken_glass_was_deleted(lone):
    await lone.restart(RULES.replace('"review"', '"review"\nbreak_glass = ["admin"]'))
    action = await lone.refund(execute="manual")
    await lone.gateway.break_glass(ADMIN, action.id, digest=action.digest, reason="An outage.")
    assert (await proven(lone, action))["break_glass"]["by"] == "admin"
    lone.sql("DELETE FROM events WHERE type = 'glass_broken'")
    with pytest.raises(errors.RecordAltered):
        await receipt_of(lone, action)
