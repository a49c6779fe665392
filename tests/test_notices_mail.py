"""Mail, against a real SMTP server."""

import asyncio
import re

import httpx2
import pytest
from notified import deliver, failures, give_addresses, rows
from receivers import PASSWORD, smtp_server
from test_db_backups import stop
from visiting import link
from world import FINANCE_1, RULES

from draftgate import Draft, create_app, tool
from draftgate.core.people import Principal
from draftgate.notify import channel, notifier

APPROVERS = ["finance-1@example.com", "finance-2@example.com"]


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD)


@pytest.fixture
async def mailbox(world):
    async with smtp_server(world.folder) as mailbox:
        await world.restart(RULES + mailbox.config)
        await give_addresses(world)
        yield mailbox


async def test_whose_roles_have_lapsed_is_told_to_sign_in_and_nothing_else(world, mailbox):
    left = Principal("finance-1", "person", ("finance",), True, APPROVERS[0], ("finance",))
    await world.gateway.store.write("default", lambda it: it.principals.put(left.name, left))
    action = await world.refund()
    await deliver(world)
    letter = mailbox.letters[0]
    assert mailbox.recipients == APPROVERS and "Sign in again" in letter["Subject"]
    assert "ORDER-1" not in str(letter) and action.id not in str(letter)


async def test_each_approver_gets_a_letter_and_the_requester_the_outcome(world, mailbox):
    action = await world.refund()
    await deliver(world)
    assert mailbox.recipients == APPROVERS == [letter["To"] for letter in mailbox.letters]
    letter = mailbox.letters[0]
    assert letter["Subject"] == "Approval needed: Refund 50.00 EUR for ORDER-1"
    assert (letter["From"], letter.get_content_type()) == (
        "Approvals <gate@example.com>",
        "text/plain",
    )
    assert "amount: 5000" in letter.get_content()

    await world.approve(action)
    await deliver(world)
    assert mailbox.recipients[2:] == ["clerk@example.com"]
    assert mailbox.letters[2]["Subject"].startswith("Done and verified")


async def test_a_scanner_that_follows_every_link_decides_nothing_and_uses_up_none(
    world, mailbox, visit
):
    action = await world.refund()
    await deliver(world)
    links = re.findall(r"https?://\S+", mailbox.letters[0].get_content())
    assert links == [action.url]
    sign_in = await link(world, "finance-1")  # which an admin may send by mail too
    transport = httpx2.ASGITransport(create_app(world.gateway))
    async with httpx2.AsyncClient(transport=transport, follow_redirects=True) as scanner:
        for method in ("GET", "HEAD") * 2:
            for url in (sign_in, action.url):
                assert "ORDER-1" not in (await scanner.request(method, url)).text
    assert await world.story(action) == ["previewed", "approval_requested"]
    person = await visit()
    await person.http.post(sign_in)
    assert "ORDER-1" in (await person.open(action)).text


async def test_a_server_has_ten_minutes_to_accept_a_letter(world, mailbox, monkeypatch):
    monkeypatch.setattr(channel, "TIMEOUT", 0)
    mailbox.opened.clear()
    await world.refund()
    sending = asyncio.create_task(deliver(world))
    await asyncio.wait_for(mailbox.reached.wait(), 20)
    assert world.gateway.notifier.channels["mail"]._server.sock.gettimeout() == 600
    mailbox.opened.set()
    await sending
    assert mailbox.recipients == APPROVERS and await failures(world) == []


async def test_stopping_does_not_leave_a_thread_waiting_for_the_server(world, mailbox, monkeypatch):
    monkeypatch.setattr(notifier, "_GRACE", 0)
    mailbox.opened.clear()
    await world.refund()
    mail, sending = world.gateway.notifier.channels["mail"], asyncio.create_task(deliver(world))
    await mailbox.reached.wait()
    await stop(world)
    await asyncio.wait([sending])
    try:
        await asyncio.wait_for(asyncio.to_thread(mail._thread.shutdown), 20)
    finally:
        mailbox.opened.set()


async def test_after_a_451_only_that_letter_is_sent_again(world, mailbox):
    mailbox.refusals[APPROVERS[0]] = ["451 4.3.0 Try again later"]
    await world.refund()
    await deliver(world)
    [failed] = await failures(world)
    assert failed.error == "The mail server answered 451 to the letter for finance-1."
    await deliver(world, seconds=4)
    assert mailbox.recipients == APPROVERS[1:]
    await deliver(world, seconds=1)
    assert mailbox.recipients == APPROVERS[::-1] and await failures(world) == []


async def test_a_550_is_given_up_and_stays_in_view_when_the_others_arrive(world, mailbox):
    mailbox.refusals = {APPROVERS[0]: ["550 No such user"], APPROVERS[1]: ["451 Later"]}
    await world.refund()
    await deliver(world)
    await deliver(world, minutes=1)
    [failed] = await failures(world)
    assert ("550" in failed.error, failed.next_try_at) == (True, None)
    assert mailbox.recipients == APPROVERS[1:]


async def test_a_request_that_can_reach_nobody_is_a_failure(world, mailbox):
    for name in ("finance-1", "finance-2"):
        await world.gateway.people.set_email(name, None)
    await world.refund()
    await deliver(world)
    assert mailbox.raw == [] and "Nobody" in (await failures(world))[0].error


@pytest.mark.parametrize(
    "summary",
    [
        "Pay\r\nBcc: other@example.com\r\n\r\nbody",
        "=?utf-8?q?Pay=0D=0ABcc:_other@example.com?=",
        "Pay\u2028Bcc: other@example.com\x85\r\n.\r\nRCPT TO:<other@example.com>",
        "付款 " * 200,
    ],
    ids=["line breaks", "an encoded word", "other breaks", "long"],
)
async def test_a_summary_cannot_add_a_header(lone, summary):
    @tool
    def pay(): ...

    pay.draft(lambda: Draft({}, summary=summary))
    async with smtp_server(lone.folder) as mailbox:
        await lone.restart(mailbox.config, [pay])
        await give_addresses(lone)
        await lone.propose("pay", {})
        await deliver(lone)
    [letter] = mailbox.letters
    assert mailbox.recipients == APPROVERS[:1] and "Bcc" not in letter
    assert letter["Subject"].isprintable() and letter["Auto-Submitted"] and mailbox.raw[0].isascii()


@pytest.mark.parametrize(
    "address", ["a@example.com, b@example.com", "a@example.com\r\nBcc: b", "a@", "a@例.example"]
)
async def test_an_address_is_exactly_one_address(lone, address):
    async with smtp_server(lone.folder) as mailbox:
        await lone.restart(RULES + mailbox.config)
        person = Principal(FINANCE_1.name, "person", ("finance",), email=address)
        await lone.gateway.store.write("default", lambda it: it.principals.put(person.name, person))
        await lone.refund()
        await deliver(lone)
    assert mailbox.raw == [] and "cannot be used" in (await failures(lone))[0].error


@pytest.mark.parametrize(
    ("server", "old", "new", "error"),
    [
        ({"security": "tls"}, "", "", None),
        ({"security": "none"}, "", "", None),
        ({}, 'ca_file = "ca.pem"', "", "not trusted"),
        ({"security": "tls"}, 'ca_file = "ca.pem"', "", "not trusted"),
        ({"certified": "127.0.0.2"}, "", "", "not trusted"),
        ({"security": "none"}, '"none"', '"starttls"', "does not offer"),
        ({}, "${SMTP_PASSWORD}", "wrong", "refused the username or password"),
    ],
)
async def test_the_server_must_prove_itself_and_take_the_login(lone, server, old, new, error):
    async with smtp_server(lone.folder, **server) as mailbox:
        await lone.restart(RULES + mailbox.config.replace(old, new))
        await give_addresses(lone)
        await lone.refund()
        await deliver(lone)
    if error:
        assert mailbox.raw == [] and error in (await failures(lone))[0].error
    else:
        assert mailbox.recipients == APPROVERS and rows(lone) == ["reminder"]
