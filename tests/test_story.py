"""A run's story, in a terminal and in the inbox."""

import asyncio
import json
import re
from contextlib import suppress
from html import unescape
from pathlib import Path

import pytest
from controlled import ON_CALL
from overseen import eventful, furnish, run_page
from showcase import SECRET
from terminal import HIDDEN, TRICKS, cli, process
from visiting import words
from world import AGENT, AUDITOR, CLERK, FINANCE_1, FINANCE_2

import draftgate
from draftgate import Caller, errors
from draftgate.canonical import digest
from draftgate.core.access import WHO_MAY
from draftgate.gateway.erasing import Erasure
from draftgate.sheet.events import WORDS
from draftgate.states import State


@pytest.fixture(autouse=True)
def in_a_folder_with_a_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "draftgate.toml").touch()


@pytest.fixture
async def actions(world):
    await furnish(world)
    return await eventful(world)


async def told(run_id="chat-81"):
    return " ".join((await cli("audit", "show", "--", run_id)).split())


def chapters(page):
    return re.findall(r'<article class="card chapter"(?: id="(\w+)")?', page.text)


def link(page, text):
    found = re.search(rf'href="([^"]*)">{text}<', page.text)
    return found and unescape(found[1])


async def test_the_command_and_the_page_answer_the_auditor_in_order(world, actions, visit):
    first, second, undo, *_ = actions
    [paid, charged] = (write for write in world.shop.writes if "amount" in write.params)
    expected = [
        *("A proposal was refused", "by the agent helpdesk for clerk", "invalid_input"),
        *(first.summary, "amount: 250000", first.digest, "It has not run.", "Values changed"),
        *(second.summary, "by the agent helpdesk for clerk", "refunds, large refunds"),
        *(second.policy_version, "amount: 125000", "amount before: 250000", second.digest),
        *("finance-2 approved", "holding finance", "Matches the bank statement."),
        *("finance-1 approved", "refund, version 1", paid.idempotency_key),
        *("Target held", "refund_id: 1", "An approval was not counted", "self_approval"),
        *("3 times", "Approved, with more to come", "Sent to the target", "An undo was requested"),
        *(undo.summary, "Undoes", "by clerk", charged.idempotency_key, "charged: true"),
        *('password: "••••••"', "The gateway has not checked the target.", "Nobody has decided."),
        "params.amount > 100000",
    ]
    [(size,)] = world.sql("SELECT size FROM heads")
    for text in (await told(), words(await (await visit("auditor")).get(run_page("chat-81")))):
        rest = text
        for part in expected:
            assert part in rest
            rest = rest.partition(part)[2]
        assert SECRET not in text and "covers every event here" in text
        assert int(re.search(r"sealed up to event (\d+)", text)[1]) >= size


async def test_the_json_holds_every_event_of_the_run_and_each_policys_text(world, actions):
    printed = await cli("audit", "show", "chat-81", "--json")
    story = json.loads(printed)
    assert [one["action_id"] for one in story["chapters"]] == [None, *(one.id for one in actions)]
    steps = [step for chapter in story["chapters"] for step in chapter["steps"]]
    [(count, last)] = world.sql("SELECT count(*), max(seq) FROM events WHERE run_id = 'chat-81'")
    assert sum(step["times"] for step in steps) == count and story["sealed"] >= last
    versions = {one.policy_version for one in actions}
    assert {digest(text.encode()) for text in story["policies"].values()} == versions
    assert SECRET not in printed


async def test_each_reader_gets_only_what_is_theirs(world, actions, visit):
    ids = [one.id for one in actions]
    with suppress(errors.UnknownTool):
        await world.propose("nothing", {}, FINANCE_2, run_id="chat-81")
    for name, expected in {
        "auditor": ["", *ids, ""],
        "clerk": ["", *ids],  # who is an approver of the intern's mail
        "finance-2": [*ids[:3], ""],
        "intern": ids[4:],
    }.items():
        page = await (await visit(name)).get(run_page("chat-81"))
        assert chapters(page) == expected
        assert ("params.amount" in page.text) is (name == "auditor")
    await world.gateway.people.add("outsider")
    await world.gateway.people.add("auditor", ["auditor"], tenant="other")
    outsider = await visit("outsider")
    hidden, absent = [await outsider.get(run_page(run)) for run in ("chat-81", "chat-82")]
    assert (hidden.status_code, words(hidden)) == (404, words(absent))
    assert (await (await visit()).get(run_page("chat-81"))).status_code == 401

    async def seen(caller):
        return (await world.gateway.story(caller, "chat-81")).chapters

    assert await seen(Caller("auditor", tenant="other")) == []
    agents = await seen(AGENT)
    assert [one.action_id for one in agents] == [None, *ids[:2], ids[3]]
    assert [one.action.facts for one in agents[1:]] == [None] * 3
    for name, acts_for in (("helpdesk", "clerk"), ("auditor", None)):
        limited = await seen(Caller(name, acts_for, tools=("set_*",)))
        assert [one.action_id for one in limited] == [ids[3]]


async def test_grants_break_glass_and_rules_are_named_as_what_authorized(lone):
    await furnish(lone)
    broken, granted = [await lone.refund(run_id="run") for _ in range(2)]
    gateway, reason = lone.gateway, "Down.\nfinance-1 approved"
    await gateway.break_glass(ON_CALL, broken.id, digest=broken.digest, reason=reason, wait=10)
    grant = await gateway.grant(
        FINANCE_2, granted.id, digest=granted.digest, uses=1, lasts="1h", vary=["order_id"]
    )
    for amount in (5000, 100):
        await lone.refund(amount, run_id="run", wait=10)
    text = await told("run")
    assert re.search("Break-glass by on-call · .{23} > Down. > finance-1 approved", text)
    assert f"Allowed by the standing grant {grant.id}, which finance-2 made" in text
    assert text.count("Nobody was asked.") == 1


async def test_an_erased_action_keeps_its_place_and_its_people(world, actions, visit):
    second, erasure = actions[1], Erasure(world.gateway.store)
    await erasure.erase(await erasure.plan("action", [second.id]))
    for text in (await told(), words(await (await visit("auditor")).get(run_page("chat-81")))):
        assert [gone for gone in ("125000", "bank statement", "refund_id") if gone in text] == []
        for kept in ("are gone.", "finance-2 approved", second.digest, second.idempotency_key):
            assert kept in text


async def test_what_was_changed_behind_the_gateway_is_said_and_not_believed(world, actions, visit):
    first, second, undo, *_ = actions
    world.sql("UPDATE events SET actor = 'forged' WHERE type IN ('approved', 'proposal_refused')")
    world.sql("DELETE FROM events WHERE type = 'previewed' AND action_id = :id", id=undo.id)
    world.sql("DELETE FROM actions WHERE id = :id", id=first.id)
    world.sql("UPDATE actions SET tool = 'other' WHERE id = :id", id=second.id)
    for text in (await told(), words(await (await visit("auditor")).get(run_page("chat-81")))):
        assert "forged" not in text and undo.summary in text
        assert "An event was changed outside the gateway" in text
        assert "The record of this action was removed" in text
        assert "This record was changed outside the gateway." in text
        assert "Nobody has decided." not in text.partition(undo.summary)[0]


async def test_it_says_what_is_not_sealed(lone):
    await lone.restart('audit.seal_every = "1d"\n')
    await lone.refund(run_id="run")
    before, after = await told("run"), await told("run")  # the command seals as it leaves
    assert before.count("not sealed yet") == 2 and "Some here are later." in before
    assert "not sealed yet" not in after


async def test_an_action_leads_to_its_run_whatever_that_is_called_and_to_its_receipt(world, visit):
    person = await visit("finance-1")
    for run_id in ("..", "a/../b/", "%2F?x=1&id=2#y +", "<i>שלום</i> 12", TRICKS, "--json", " "):
        action = await world.refund(run_id=run_id)
        page = await person.get(link(own := await person.open(action), "The whole run"))
        assert chapters(page) == [action.id] and "<i>ש" not in page.text
        printed = await cli("audit", "show", "--", run_id)
        assert action.id in printed and not HIDDEN.search(page.text + printed)
    receipt = await person.get(address := link(own, "Download the receipt"))
    assert "attachment" in receipt.headers["Content-Disposition"] and action.digest in receipt.text
    assert (await (await visit("intern")).get(address)).status_code == 404


async def test_a_long_run_comes_in_parts(world, visit):
    made = await asyncio.gather(*(world.refund(run_id="long") for _ in range(210)))
    rows = world.sql("SELECT action_id FROM events WHERE type = 'previewed' ORDER BY seq")
    ids, person = [action_id for (action_id,) in rows], await visit("auditor")
    pages = [await person.get(run_page("long"))]
    while later := link(pages[-1], "Later"):
        pages.append(await person.get(later))
    assert [one for page in pages for one in chapters(page)] == ids and len(pages) == 9
    assert link(pages[0], "Earlier") is None
    for index in (1, 8):
        earlier = await person.get(link(pages[index], "Earlier"))
        assert chapters(earlier) == chapters(pages[index - 1])
    for action in (made[3], made[150]):
        near = await person.get(link(await person.open(action), "The whole run"))
        assert action.id in chapters(near)
    story = json.loads(await cli("audit", "show", "long", "--json"))
    assert [one["action_id"] for one in story["chapters"]] == ids
    assert re.findall(r"Action (act_\w+)", await told("long")) == ids


async def test_large_values_are_whole_in_the_terminal_and_cut_on_the_page(world, visit):
    for number in range(3):
        input = {"to": f"{number}", "body": "x" * 900_000 + "the end"}
        await world.propose("mail.send", input, run_id="run")
    page = await (await visit("auditor")).get(run_page("run"))
    assert len(chapters(page)) == 2 and len(page.text) < 20_000 and link(page, "Later")
    assert "The rest is on the action's page" in words(page)
    assert (await told("run")).count("the end") == 3


async def test_a_flood_of_refusals_is_one_step_and_keeps_its_place(lone):
    action = await lone.refund(run_id="run")

    async def flood(count):
        attempts = (lone.approve(action, by, 0) for by in (CLERK, AGENT) for _ in range(count))
        await asyncio.gather(*attempts, return_exceptions=True)

    await flood(300)
    await lone.gateway.reject(FINANCE_1, action.id)
    await flood(2)
    [chapter] = (await lone.gateway.story(AUDITOR, "run")).chapters
    assert [step.times for step in chapter.steps] == [1, 1, 300, 300, 1, 2, 2]


async def test_bad_input_is_refused(world, visit):
    person = await visit("auditor")
    for query in ("", "id=run&cursor=x", "id=" + "x" * 257, "id=a%00b"):
        assert (await person.get(f"/runs?{query}")).status_code == 422
    status, complaint = await process("audit", "show", "no-such-run")
    assert status == 1 and "has no run or action with that id" in complaint


def test_every_type_of_event_has_words():
    source = "".join(file.read_text() for file in Path(draftgate.__file__).parent.rglob("*.py"))
    named = re.findall(r'(?:\bEvent\(|audited\(batch, |_save\(batch, after, )"(\w+)"', source)
    ends = {*State} - {State.PENDING, State.EXECUTING}
    assert len(named) > 40
    assert {*named, *ends, *(f"{request.verb}_refused" for request in WHO_MAY)} <= WORDS.keys()
