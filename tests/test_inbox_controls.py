"""Break-glass, grants, second thoughts, budgets, writes by hand and pauses, over HTTP."""

import pytest
from controlled import ON_CALL, at_rest, budget, paid, refund, rules, swept
from visiting import buttons, form_with, listed, offers, words
from world import ADMIN

from draftgate import Change, Draft, tool

GLASS, GRANTS = 'break_glass = ["sre"]', "grants = true"
USES = "How many more, after this one"


@pytest.fixture(autouse=True)
async def on_call(world):
    await world.gateway.people.add(ON_CALL.name, ["sre"])


async def break_glass(person, action, **fields):
    return await person.submit(await person.open(action, "break-glass"), "break_glass", **fields)


# Break-glass


async def test_break_glass_takes_a_reason_and_alerts_until_it_is_reviewed(world, visit):
    await world.restart(rules(GLASS))
    action, on_call = await refund(world, 500), await visit("on-call")
    assert "You can break glass" in words(await on_call.get("/"))
    assert offers(await on_call.open(action)) == ["break-glass"]
    assert "Give a reason" in words(await break_glass(on_call, action, note=" "))
    for fields, status in (({"token": ""}, 403), ({"digest": ""}, 409)):
        page = await break_glass(on_call, action, note="Down.", **fields)
        assert (page.status_code, form_with(page, "break_glass").values["note"]) == (
            status,
            "Down.",
        )
    assert paid(world) == []

    page = await break_glass(on_call, action, note="<b>Down.")
    assert "on-call broke the glass, and skipped the approvers <b>Down." in words(page)
    assert "finance Skipped" in words(page) and (buttons(page), paid(world)) == ([], [500])

    reviewer = await visit("finance-1")
    assert listed(await reviewer.get("/"), "reviews") == [action.id]
    page = await reviewer.decide(action, "close_review")
    assert "Say what you found" in words(page)
    page = await reviewer.submit(page, "close_review", note="Justified.")
    assert "finance-1 has reviewed this" in words(page) and "Justified." in words(page)
    assert 'id="reviews"' not in (await reviewer.get("/")).text


async def test_an_overdue_review_shows_and_is_named_in_the_refusal(world, visit):
    await world.restart(rules(GLASS))
    first = await refund(world, 500)
    await break_glass(await visit("on-call"), first, note="Down.")
    world.clock.advance(days=30)
    on_call = await visit("on-call")
    page = await break_glass(on_call, await refund(world, 600), note="Again.")
    assert "review is overdue" in words(page) and first.id in listed(page)
    assert "Review overdue" in words(await on_call.get("/")) and paid(world) == [500]


async def test_a_page_that_is_cut_short_authorizes_in_no_way(world, visit):
    @tool
    async def write(): ...

    @write.draft
    async def draft():
        return Draft({}, "Write", changes=[Change("tall", None, "\n" * 600_000)])

    rule = f'name = "any"\ntools = ["*"]\ndecision = "review"\n{GLASS}\n{GRANTS}'
    await world.restart(f"[[rules]]\n{rule}", [write])
    action = await world.propose("write", {})
    await world.gateway.people.set_roles(ON_CALL.name, ["sre", "approver"])
    person = await visit("on-call")
    assert offers(await person.open(action)) == ["amend"]
    assert buttons(await person.open(action, "break-glass")) == []
    scope = await person.submit(await person.open(action, "grant"), "review")
    assert "Too long for a browser" in words(scope) and buttons(scope) == []


# Grants


async def test_a_grant_is_stated_then_made_used_and_revoked(world, visit):
    await world.restart(rules(GRANTS))
    action, person = await refund(world, 500), await visit("finance-1")
    assert offers(await person.open(action)) == ["amend", "grant"]
    limits = {"Any value of order_id": "on", USES: "2", "For how long": "900s"}
    scope = await person.submit(await person.open(action, "grant"), "review", limits, note="Fine.")
    stated = (
        "Tool refund, version 1 Requested by The agent helpdesk for clerk Any value of order_id "
        "Only with amount500 Under rulefinance"
    )
    assert f"{stated} How manyUp to 2 more How long15 min from" in words(scope)
    kept = form_with(await person.submit(scope, "change"), "review")
    assert {label: kept[label] for label in limits} == limits
    assert (await world.gateway.grants(ADMIN), paid(world)) == ([], [])

    for _ in range(2):
        page = await person.submit(scope, "grant")
        assert "finance-1 made a standing grant" in words(page) and "Fine." in words(page)
    alike, other = await refund(world, 500), await refund(world, 501)
    assert (other.state, paid(world)) == ("pending", [500, 500])
    page = await person.open(alike)
    assert "standing grant that finance-1 made" in words(page)
    assert listed(page, "granted")[0] == action.id

    grants = await person.get("/grants")
    assert "Active 1 of 2 used 15 min left" in words(grants) and stated in words(grants)
    assert buttons(await (await visit("auditor")).get("/grants")) == []
    assert "no grants" in words(await (await visit("intern")).get("/grants"))
    assert (await person.submit(grants, "revoke", token="")).status_code == 403
    assert "Revoked byfinance-1" in words(await person.submit(grants, "revoke"))
    assert ((await refund(world, 500)).state, paid(world)) == ("pending", [500, 500])


async def test_a_grant_beyond_the_limits_or_from_a_stale_form_is_not_made(world, visit):
    await world.restart(f'limits.grant_lasts = "30m"\n{rules(GRANTS)}')
    action, person = await refund(world, 500), await visit("finance-1")
    form = await person.open(action, "grant")
    assert form_with(form, "review")["For how long"] == "1800s"
    scope = await person.submit(form, "review")
    for fields, said in [
        ({"uses": "many"}, "Check the number of uses"),
        ({"lasts": "1h"}, "Check how long it lasts"),
        ({"token": ""}, "another sign-in"),
        ({"digest": ""}, "out of date"),
    ]:
        assert said in words(await person.submit(scope, "grant", **fields))
    assert (await world.gateway.grants(ADMIN), paid(world)) == ([], [])


# Second thoughts


async def test_a_vote_is_taken_back_and_given_again(world, visit):
    action, person = await world.refund(200_000), await visit("finance-1")
    page = await person.submit(await person.decide(action, "approve"), "withdraw", note="Misread.")
    assert "finance-1 took back their approval" in words(page) and "Misread." in words(page)
    await (await visit("finance-2")).decide(action, "approve")
    assert paid(world) == []
    await person.submit(page, "approve")
    assert paid(world) == [200_000]


async def test_an_action_that_cools_off_says_so_and_can_be_stopped(world, visit):
    await world.restart(rules('delay = "10m"'))
    stopped, left = await refund(world, 500), await refund(world, 600)
    person, other = await visit("finance-1"), await visit("finance-2")
    for action in (stopped, left):
        page = await person.decide(action, "approve")
    assert "can start in 10 min" in words(page) and "ends 1 Jan 2030, 12:10:00 UTC" in words(page)
    assert {*listed(await other.get("/"), "approved")} == {stopped.id, left.id}
    assert "refresh" not in (await (await visit("auditor")).open(left)).headers

    assert "finance-2 rejected it" in words(await other.submit(await other.open(stopped), "veto"))
    world.clock.advance(minutes=10)
    await swept(world, left)
    assert "Already decided" in words(await person.submit(page, "veto"))
    assert paid(world) == [600]


# Budgets and narrowing


@pytest.mark.parametrize(
    ("exceeded", "said"),
    [("review", "exceeded the budget daily."), ("deny", 'Denied by budget "daily"')],
)
async def test_an_exceeded_budget_is_named(world, visit, exceeded, said):
    await world.restart(rules(more=budget(100, exceeded)))
    within, over = await refund(world, 90), await refund(world, 90)
    person = await visit("auditor")
    assert said in words(await person.open(over))
    assert "budget" not in words(await person.open(within)) and paid(world) == [90]


async def test_a_preview_only_action_is_approved_and_marked_done_but_never_run(world, visit):
    await world.restart(f'{rules()}\n[tool.refund]\nmode = "preview_only"')
    action, person = await refund(world, 500), await visit("finance-1")
    assert "Approving does not run this" in words(await person.open(action))
    page = await person.decide(action, "approve")
    assert "To do by hand" in words(page) and "To do by hand" in words(await person.get("/"))
    page = await person.submit(page, "mark_done", note="At the till.")
    assert "Done by hand" in words(page) and "At the till." in words(page)
    assert ((await at_rest(world, action)).state, paid(world)) == ("executed", [])


async def test_an_admin_pauses_and_resumes_and_everyone_sees_it(world, visit):
    admin, person = await visit("admin"), await visit("finance-1")
    form = await admin.get("/pauses")
    typo = await admin.submit(form, "pause", {"Agent": "clerk", "Tool": "refund"})
    assert "Check the agent" in words(typo) and form_with(typo, "pause")["Tool"] == "refund"
    assert (await admin.submit(form, "pause", token="")).status_code == 403
    assert (await person.press(await person.get("/pauses"), "pause")).status_code == 403
    assert 'id="paused"' not in (await person.get("/")).text

    paused = await admin.submit(form, "pause", {"Tool": "refund"}, note="Looking into it.")
    action = await world.refund()
    await world.approve(action, wait=0)
    await swept(world, action)
    for path in ("/", "/grants", action.url):
        assert "Writes with refund are paused" in words(await person.get(path))
    assert "runs when writes are resumed" in words(await person.open(action))
    seen = await person.get("/pauses")
    assert "Looking into it." in words(seen) and (buttons(seen), paid(world)) == ([], [])

    assert "Nothing is paused" in words(await admin.submit(paused, "resume"))
    await swept(world, action)
    assert paid(world) == [5000]


async def test_opening_any_page_changes_nothing(world, visit):
    await world.restart(rules(f"{GLASS}\n{GRANTS}"))
    await world.gateway.people.set_roles(ON_CALL.name, ["sre", "finance", "admin"])
    action, person = await refund(world, 500), await visit("on-call")
    events = world.sql("select count(*) from events")
    pages = [f"{action.url}/{page}" for page in ("amend", "break-glass", "grant")]
    for path in (*pages, "/grants", "/pauses", "/lists/reviews", "/lists/approved"):
        for method in ("GET", "HEAD"):
            answer = await person.http.request(method, f"{path}?verb=pause")
            assert (answer.status_code, answer.history) == (200, [])
            assert (await (await visit()).http.request(method, path)).status_code == 401
    assert world.sql("select count(*) from events") == events
