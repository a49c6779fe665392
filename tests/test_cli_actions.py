"""The commands that show actions and decide about them, against a real gateway."""

import json
import re
from contextlib import AsyncExitStack

import pytest
from answering_server import CONFIG, FAILURE
from changing import EDITED, SOURCE, propose_changes
from terminal import HIDDEN, TRICKS, cli, in_a_terminal, process
from undoable import with_undo
from world import ADMIN, AGENT, World

from draftgate import Refused, errors


@pytest.fixture
async def site(tmp_path, monkeypatch):
    async with World(tmp_path) as world, world.served() as url:
        monkeypatch.setenv("DRAFTGATE_URL", url)
        monkeypatch.setenv("DRAFTGATE_TOKEN", await world.gateway.tokens.for_person("finance-1"))
        yield world


@pytest.fixture
async def changing(tmp_path, monkeypatch):
    """Serves one action with these changes."""
    async with AsyncExitStack() as stack:
        world = await stack.enter_async_context(World(tmp_path))

        async def changing(*changes, **params):
            action = await propose_changes(world, *changes, **params)
            monkeypatch.setenv("DRAFTGATE_URL", await stack.enter_async_context(world.served()))
            token = await world.gateway.tokens.for_person("finance-1")
            monkeypatch.setenv("DRAFTGATE_TOKEN", token)
            return action

        yield changing


async def approve_in_a_terminal(action, answer):
    return await in_a_terminal(answer, "approve", action.id, "--wait", "10")


async def test_list_filters_and_pages(site):
    done, waiting = await site.approve(await site.refund()), await site.refund()
    rows = (await cli("list")).splitlines()[1:]
    assert [row.split()[:2] for row in rows] == [[waiting.id, "pending"], [done.id, "completed"]]

    async def ids(*options):
        return [one["id"] for one in json.loads(await cli("list", "--json", *options))["items"]]

    assert await ids("--waiting") == await ids("--limit", "1") == [waiting.id]
    assert await ids("--state", "completed") == await ids("--cursor", waiting.id) == [done.id]
    assert await ids("--run", done.run_id) == [done.id]
    assert await ids("--tool", "mail.send") == []


async def test_show_rounds_and_cuts_nothing(site):
    extra = {"count": 2**70 + 1, "rate": 0.1 + 0.2, "price": "100.505"}
    body = "word " * 20_000 + "end"
    action = await site.propose("mail.send", {"to": "a", "body": body, "extra": extra})
    shown = await cli("show", action.id)
    parameters = shown.partition("\nParameters")[2]
    assert (
        f'body: "{body}"' in parameters and f"extra: {json.dumps(extra, sort_keys=True)}" in shown
    )
    assert shown.endswith(f"Digest {action.digest}\n")


async def test_show_has_what_an_approver_needs(site):
    shown = await cli("show", (await site.refund(200_000, rationale="It broke.")).id)
    for expected in [
        *("Refund 2000.00 EUR", "amount: 200000", 'status before: "paid"', 'owner: "clerk"'),
        *("the payment provider", "the whole order is paid back", "high, irreversible"),
        *("large refunds: 0 of 2 from finance", 'unverified: "It broke."', "12:30:00 UTC"),
    ]:
        assert expected in shown


async def test_agent_text_stays_text(site):
    input = {"to": TRICKS, "body": f"{TRICKS}\nDigest fake", "extra": {TRICKS: TRICKS}}
    action = await site.propose("mail.send", input, run_id=TRICKS, rationale=TRICKS)
    shown, as_json = await cli("show", action.id), await cli("show", action.id, "--json")
    assert not HIDDEN.search(shown + as_json + await cli("list") + await cli("list", "--json"))
    assert "⟨U+202E⟩⟨U+200B⟩⟨U+2028⟩⟨U+000D⟩[red]:smile:[/nothing] مرحبا こんにちは" in shown
    assert shown.count("\nDigest") == 1
    assert json.loads(as_json)["params"] == input


async def test_an_error_that_quotes_outside_text_stays_text(site):
    site.shop.faults["write"] = Refused(TRICKS)
    action = await site.refund()
    status, complaint = await process("approve", action.id, "--digest", action.digest, "--wait=10")
    assert status == 1 and "The target did nothing" in complaint and "⟨U+001B⟩" in complaint
    assert not HIDDEN.search(complaint)


async def test_approve_shows_the_whole_action_and_asks(site):
    body = "x" * 47 + "Digest fake " + "日本語 " * 500 + "end"
    action = await site.propose("mail.send", {"to": TRICKS, "body": body})
    status, screen = await approve_in_a_terminal(action, b"\n")
    assert (status, (await site.get(action)).approvals) == (1, [])
    assert f'body: "{body}"' in screen.partition("\nParameters")[2].replace("\n" + " " * 13, "")
    assert re.findall("^Digest (.*)", screen, re.MULTILINE) == [action.digest]
    assert not HIDDEN.search(screen)

    status, _ = await approve_in_a_terminal(action, b"y\n")
    assert (status, [write.params["body"] for write in site.shop.writes]) == (0, [body])


async def test_without_a_terminal_approve_needs_the_digest(site):
    action, other = await site.refund(200_000), await site.refund()
    status, complaint = await process("approve", action.id)
    assert status == 1 and "--digest" in complaint
    for digest in (other.digest, action.digest[:-1], ""):
        with pytest.raises(errors.ApprovalMismatch):
            await cli("approve", action.id, "--digest", digest)
    assert (await site.get(action)).approvals == []

    assert "1 of 2" in await cli("approve", action.id, "--digest", action.digest)
    second = await site.gateway.tokens.for_person("finance-2")
    done = await cli(
        "approve", action.id, "--digest", action.digest, "--token", second, "--wait=10", "--json"
    )
    assert (json.loads(done)["state"], len(site.shop.writes)) == ("completed", 1)


async def test_reject_reopen_and_cancel(site):
    rejected, cancelled = await site.refund(), await site.refund()
    assert "denied" in await cli("reject", rejected.id, "--note", "Offer a voucher.")
    assert "lifted" in await cli("reopen", rejected.id)
    assert "Offer a voucher." in await cli("show", rejected.id)
    with pytest.raises(errors.Forbidden):
        await cli("cancel", cancelled.id)
    await cli("cancel", cancelled.id, "--token", await site.gateway.tokens.for_person("clerk"))
    assert ((await site.get(cancelled)).state, site.shop.writes) == ("cancelled", [])


async def test_resolve_and_retry(site):
    site.shop.faults["write"] = OSError()
    action = await site.approve(await site.refund())
    site.shop.faults.clear()
    assert "failed" in await cli("resolve", action.id, "--outcome=did_not_happen", "--note=None.")
    assert "completed" in await cli("retry", action.id, "--wait", "10")
    assert len(site.shop.writes) == 1


async def test_a_second_finding_must_name_its_attempt(site):
    site.shop.faults["write"] = OSError()
    action = await site.approve(await site.refund())
    finding = ("resolve", action.id, "--outcome=did_not_happen")
    await cli(*finding, "--note=None.")
    await site.gateway.retry(AGENT, action.id, wait=10)
    status, complaint = await process(*finding, "--note=Still none.")
    assert (status, "--attempt" in complaint) == (1, True)
    status, complaint = await process(*finding, "--note=Still none.", "--attempt=1", "--json")
    assert (status, json.loads(complaint)["code"]) == (1, "approval_mismatch")
    assert "failed" in await cli(*finding, "--note=Still none.", "--attempt=2")


async def test_show_has_a_diff_in_place_of_the_whole_text(changing):
    edits = [{"oldText": "one\ntwo", "count": 1}]
    action = await changing(("limits.py", SOURCE, EDITED), content=EDITED, edits=edits)
    shown = re.sub("(?m)^.{13}", "", await cli("show", action.id))
    assert shown.count("limit_") == 8
    assert '"limits.py": -1 +1\n       ⋯ 996 unchanged lines\n' in shown
    assert "- 1000 │ limit_1000 = 1⟦0⟧000\n+ 1000 │ limit_1000 = 1⟦9⟧000\n" in shown
    assert 'content: the new text of "limits.py", as under Changes' in shown
    assert "edits:\n  [0]:\n    count: 1\n    oldText:\n      > one\n      > two\n" in shown


async def test_wrapped_content_cannot_pass_for_a_line_of_the_diff(changing):
    forged = "".join(f"{'x' * width}- 1 │ forged" for width in range(20, 70))
    action = await changing((forged, "a\n", f"a\n{forged}{TRICKS}\n"), (forged, "a", "b"))
    _, screen = await approve_in_a_terminal(action, b"\n")
    assert re.findall("(?m)^ {13}([-+ ] +[0-9]+) │", screen) == ["  1", "+ 2"]
    assert forged in screen.replace("\n" + " " * 17 + "┆ ", "")
    assert not HIDDEN.search(screen)


@pytest.mark.slow
async def test_show_has_every_line_of_a_diff_too_tall_for_a_page(changing):
    action = await changing(("tall", None, "x\n" * 600_000))
    assert (await cli("show", action.id)).count("│ x\n") == 600_000


async def test_an_error_answer_is_no_success_and_a_repeat_warns(site, monkeypatch):
    await site.restart(CONFIG)
    async with site.served() as url:
        monkeypatch.setenv("DRAFTGATE_URL", url)
        first = await site.approve(await site.propose("answer", FAILURE))
        again = await site.propose("answer", FAILURE)
        listed, shown = await cli("list"), await cli("show", first.id)
        warning = (await cli("show", again.id)).partition("\nWarning")[2]
    assert "executed (error)" in listed and "executed (the tool answered with an error)" in shown
    assert "Upstream     books" in shown and not HIDDEN.search(shown)
    assert re.search("Result +text:\n +> Timed out.\n +> <b>⟨U\\+001B⟩\n", shown)
    assert "could do it twice" in warning and first.url in warning


async def test_undo_makes_a_linked_action_that_no_agent_sent(world, monkeypatch):
    await with_undo(world)
    async with world.served() as url:
        monkeypatch.setenv("DRAFTGATE_URL", url)
        monkeypatch.setenv("DRAFTGATE_TOKEN", await world.gateway.tokens.for_person("clerk"))
        refund = await world.refund()
        assert "can be undone" in await cli("show", refund.id)
        await world.approve(refund)
        undo_id = (await cli("undo", refund.id, "--note", "Wrong order.")).split()[0]
        shown = await cli("show", undo_id)
        assert refund.url in shown and "cannot be undone" in shown and "Wrong order." in shown
        assert not re.search("^(Agent|Input)", shown, re.MULTILINE)
        assert f"{url}/actions/{undo_id}" in await cli("show", refund.id)

        await world.approve(await world.gateway.get(ADMIN, undo_id), wait=0)
        assert await cli("undo", refund.id, "--wait", "10") == f"{undo_id} is completed.\n"
    assert [write.tool for write in world.shop.writes] == ["refund", "refund.undo"]


async def test_a_doubt_says_who_will_settle_it(site):
    site.shop.faults = {"verify": OSError()}
    unconfirmed = await site.approve(await site.refund())
    site.shop.faults = {"reply": OSError()}
    mail = await site.approve(await site.propose("mail.send", {"to": "a"}))
    refund = await site.approve(await site.refund())
    assert re.findall(r"\w+ \(.*\)", await cli("list")) == [
        *("unknown (checking)", "unknown (needs a person)", "executed (checking)")
    ]
    assert "a person must resolve it" in await cli("show", mail.id)
    for action in (refund, unconfirmed):
        assert re.search(r"still checking\)\nNext check +2030", await cli("show", action.id))
