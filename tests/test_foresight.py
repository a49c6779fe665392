"""People are warned before they approve what can no longer run, and told when it did not."""

import asyncio
from hashlib import sha256

from visiting import buttons, words
from world import ADMIN, AGENT, CLERK, FINANCE_1, FINANCE_2, RULES

from draftgate import Draft, tool
from draftgate.cli.review import print_action
from draftgate.gateway.foresight import MOST_LOOKS

OTHER_RULES = RULES.replace("100000", "200000")


async def test_other_rules_are_a_warning_until_they_are_rolled_back(world, visit, capsys):
    action = await world.refund()
    await world.restart(OTHER_RULES)
    person, shown = await visit("finance-1"), await world.get(action, FINANCE_1)
    assert (shown.state, shown.outdated) == ("pending", "policy_changed")
    assert (await world.get(action, AGENT)).outdated is None
    assert "Cannot run: its rules changed" in words(await person.get("/"))
    for page in (await person.open(action), await person.get(f"/several?id={action.id}")):
        assert "The rules changed after this was drafted. Unless that is undone" in words(page)
    print_action(shown)
    assert "Warning      The rules changed after this was drafted." in capsys.readouterr().out

    await world.restart()
    assert (await world.get(action, FINANCE_1)).outdated is None
    assert (await world.approve(action)).state == "completed"


async def test_another_tool_is_a_warning_unless_a_peer_still_has_the_old_one(world):
    action = await world.refund()
    async with world.node(tools=world.shop.tools("2")) as newer:
        assert (await newer.get(FINANCE_1, action.id)).outdated is None
    await world.restart(tools=world.shop.tools("2"))
    assert (await world.get(action, FINANCE_1)).outdated == "tool_changed"
    assert not await world.gateway.has_target_changed(FINANCE_1, action.id)
    assert (await world.approve(action)).code == "tool_changed"


async def test_the_target_is_looked_at_only_for_approvers_and_seldom(lone):
    action, shop, has_changed = await lone.refund(), lone.shop, lone.gateway.has_target_changed
    shop.orders["ORDER-1"].status, shop.drafts = "disputed", 0
    assert [await has_changed(one, action.id) for one in (AGENT, CLERK, ADMIN)] == [False] * 3
    assert shop.drafts == 0
    assert all(await asyncio.gather(*(has_changed(by, action.id) for by in (FINANCE_1, FINANCE_2))))
    assert (shop.drafts, (await lone.get(action)).state) == (1, "pending")

    shop.orders["ORDER-1"].status = "paid"
    lone.clock.advance(seconds=10)
    assert not await has_changed(FINANCE_1, action.id)
    others, shop.drafts = [await lone.refund() for _ in range(MOST_LOOKS + 2)], 0
    for other in others:
        await has_changed(FINANCE_1, other.id)
    assert shop.drafts == MOST_LOOKS - 1


async def test_a_draft_step_that_breaks_warns_of_nothing(lone):
    broken = await lone.refund()
    lone.shop.faults["draft"] = OSError()
    assert not await lone.gateway.has_target_changed(FINANCE_1, broken.id)


async def test_a_look_that_hangs_ends_with_the_gateway(lone):
    hung, gate = await lone.refund(), lone.shop.hold("draft")
    asking = asyncio.create_task(lone.gateway.has_target_changed(FINANCE_1, hung.id))
    await gate.reached.wait()
    await lone.restart()
    assert (await asyncio.wait([asking], timeout=30))[0]


async def test_a_changed_file_is_called_changed_and_its_approver_stays(world, visit, capsys):
    file = {"text": "milk"}

    @tool
    async def append(line: str):
        file["text"] += line

    @append.draft
    async def draft_append(line: str):
        texts = {"before": file["text"], "after": file["text"] + line}
        state = {side: sha256(text.encode()).hexdigest() for side, text in texts.items()}
        return Draft({"line": line}, scope=["file:todo.md"], state=state)

    await world.restart("", [append])
    action, _ = [await world.propose("append", {"line": line}) for line in ("bread", "eggs")]
    person, file["text"] = await visit("finance-1"), "mine"
    assert "The target changed" in (await person.open(action, "recheck")).text
    page = await person.decide(action, "approve", onward="on")
    assert (page.url, buttons(page), file["text"]) == (action.url, [], "mine")
    assert "Nothing was written, and it will not run." in words(page)
    assert "since it was drafted file:todo.md has changed. Parameters" in words(page)

    print_action(await world.get(action, FINANCE_1))
    printed = capsys.readouterr().out
    assert "Changed      file:todo.md" in printed and "Now instead" not in printed
    assert printed.index("before:") < printed.index("after:")
