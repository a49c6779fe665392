"""The inbox over HTTP: sessions, forms and refusals. `test_inbox_browser` has what people see."""

import re
from contextlib import AsyncExitStack
from html import unescape

import httpx2
import pytest
from answering_server import CONFIG, FAILURE
from changing import EDITED, SOURCE, propose_changes
from undoable import look_again, with_undo
from world import ADMIN, FINANCE_1, FINANCE_2

from draftgate import Refused, create_app


class Person:
    """Keeps cookies and submits a page's hidden fields, as a browser does."""

    def __init__(self, world, http):
        self.world, self.http, self.get = world, http, http.get

    async def sign_in(self, name):
        return await self.http.post(await link(self.world, name))

    async def open(self, action):
        return await self.get(f"/actions/{action.id}")

    async def press(self, page, verb, headers=None, **fields):
        fields = hidden(page) | {"verb": verb} | fields
        return await self.http.post(page.url, data=fields, headers=headers)

    async def decide(self, action, verb, **fields):
        return await self.press(await self.open(action), verb, **fields)


@pytest.fixture
async def visit(world):
    async with AsyncExitStack() as stack:

        async def visit(name=None):
            transport = httpx2.ASGITransport(create_app(world.gateway))
            http = httpx2.AsyncClient(
                transport=transport, base_url=world.gateway.url, follow_redirects=True
            )
            person = Person(world, await stack.enter_async_context(http))
            if name:
                await person.sign_in(name)
            return person

        yield visit


async def link(world, name):
    return f"{world.gateway.url}/signin/{await world.gateway.tokens.link(name)}"


def hidden(page):
    return dict(re.findall(r'<input type="hidden" name="(\w+)" value="(.*?)">', page.text))


def words(page):
    body = page.text.partition("<body>")[2]
    return " ".join(unescape(re.sub(r"<[^>]*>", "", body)).split())


def buttons(page):
    return re.findall(r'<button name="verb" value="(\w+)"', page.text)


def listed(page, section=None):
    html = (
        page.text.partition(f'id="{section}"')[2].split("</section>")[0] if section else page.text
    )
    return re.findall(r'href="/actions/(\w+)"', html)


# Sessions


async def test_a_mail_scanner_decides_nothing_and_uses_up_no_link(world, visit):
    action, url = await world.refund(), await link(world, "finance-1")
    scanner, signed_in = await visit(), await visit("finance-2")
    events = world.sql("select count(*) from events")
    vote = f"{action.url}?verb=approve&digest={action.digest}"
    for method in ("GET", "HEAD") * 2:
        for person in (scanner, signed_in):
            for target in (url, action.url, vote, "/"):
                answer = await person.http.request(method, target)
                assert answer.status_code in (200, 401)
                assert "set-cookie" not in answer.headers
    assert (await signed_in.get("/signout")).status_code == 405
    assert world.sql("select count(*) from events") == events
    assert "Signed in as finance-1" in words(await scanner.http.post(url))


async def test_a_link_works_once_and_not_for_long(world, visit):
    used, late = await link(world, "finance-1"), await link(world, "finance-1")
    await (await visit()).http.post(used)
    person = await visit()
    assert "used or has expired" in words(await person.http.post(used))
    world.clock.advance(minutes=15)
    assert "used or has expired" in words(await person.get(late))
    assert "used or has expired" in words(await person.http.post(late))
    assert not person.http.cookies


async def test_a_stranger_is_told_how_to_get_in_and_nothing_else(world, visit):
    page = await (await visit()).open(await world.refund())
    assert page.status_code == 401
    assert "draftgate user link" in words(page)
    assert "ORDER-1" not in page.text


async def test_a_form_never_votes_as_whoever_signed_in_next(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    page, old_cookies = await person.open(action), dict(person.http.cookies)
    await person.sign_in("finance-2")

    refused = await person.press(page, "approve", note="mine")
    assert refused.status_code == 403
    assert "you are now finance-2" in words(refused)
    assert (await world.get(action)).approvals == []

    old = await visit()
    old.http.cookies.update(old_cookies)
    assert (await old.get("/")).status_code == 401


async def test_signing_out_ends_the_session_itself(world, visit):
    person, copy = await visit("finance-1"), await visit()
    copy.http.cookies.update(dict(person.http.cookies))
    assert (await person.http.post("/signout")).status_code == 403
    page = await copy.get("/")
    assert page.status_code == 200
    assert "signed out" in words(await person.http.post("/signout", data=hidden(page)))
    assert (await copy.get("/")).status_code == 401


async def test_someone_disabled_meanwhile_is_signed_out_and_keeps_their_note(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    page = await person.open(action)
    await world.gateway.people.disable("finance-1")
    refused = await person.press(page, "approve", note="rang the bank")
    assert refused.status_code == 401
    assert "rang the bank" in words(refused)
    assert world.shop.writes == []


async def test_each_gateway_has_its_own_cookie_and_https_makes_it_secure(world, visit):
    cookies = []
    for url in ("http://localhost:8750", "http://localhost:8751", "https://localhost"):
        world.gateway.url = url
        signed_in = await (await visit()).sign_in("finance-1")
        assert signed_in.status_code == 200
        cookies.append(signed_in.history[0].headers["set-cookie"])
    assert len({cookie.partition("=")[0] for cookie in cookies}) == 3
    assert all("HttpOnly" in cookie and "SameSite=lax" in cookie for cookie in cookies)
    assert ["Secure" in cookie for cookie in cookies] == [False, False, True]
    assert cookies[2].startswith("__Host-")


async def test_behind_a_proxy_that_strips_a_prefix_links_follow_the_public_url(world, visit):
    person, secret = await visit(), await world.gateway.tokens.link("finance-1")
    world.gateway.url = "https://localhost/approvals"
    signed_in = await person.http.post(
        f"/signin/{secret}", headers={"Origin": "https://localhost"}, follow_redirects=False
    )
    assert signed_in.headers["location"] == "/approvals/"
    cookie, *attributes = signed_in.headers["set-cookie"].split("; ")
    assert {"Path=/approvals", "Secure"} <= set(attributes)
    action = await world.refund()
    queue = await person.get("/", headers={"Cookie": cookie})
    assert f'href="/approvals/actions/{action.id}"' in queue.text


# Guards


async def test_every_answer_forbids_scripts_frames_and_caches(world, visit):
    person, url = await visit(), await link(world, "finance-1")
    answers = [await person.get("/"), await person.get(url), await person.http.post(url)]
    answers += [*answers[-1].history, await person.get("/actions/none")]
    assert [answer.status_code for answer in answers] == [401, 200, 200, 303, 404]
    for answer in answers:
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert answer.headers["cache-control"] == "no-store"


async def test_forms_from_elsewhere_or_out_of_bounds_do_nothing(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    page, url = await person.open(action), await link(world, "admin")
    for headers in (
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
    ):
        assert (await person.press(page, "approve", headers)).status_code == 403
        assert (await person.http.post(url, headers=headers)).status_code == 403
    for verb, fields, status in [
        ("approve", {"token": ""}, 403),
        ("approve", {"token": "é"}, 403),
        ("approve", {"digest": ""}, 409),
        ("approve", {"note": "\0"}, 422),
        ("approve", {"note": "x" * 200_000}, 413),
        ("execute", {}, 422),
    ]:
        assert (await person.press(page, verb, **fields)).status_code == status
    assert (await world.get(action)).state == "pending"

    await person.press(page, "reject", note="💶" * 10_000)
    assert (await world.get(action)).approvals[0].note == "💶" * 10_000


async def test_people_get_only_the_pages_and_buttons_that_are_theirs(world, visit):
    action = await world.refund()
    assert (await (await visit("intern")).open(action)).status_code == 404
    for name, offered in [
        ("auditor", []),
        ("clerk", ["cancel"]),
        ("admin", ["cancel", "reject"]),
        ("finance-1", ["reject", "approve"]),
    ]:
        assert buttons(await (await visit(name)).open(action)) == offered
    refused = await (await visit("clerk")).decide(action, "approve")
    assert "someone else must approve" in words(refused)
    assert (refused.status_code, world.shop.writes) == (403, [])


# Deciding


async def test_expired_stale_and_decided_each_read_differently_and_keep_the_note(world, visit):
    person = await visit("finance-1")
    stale, decided, expired = [await person.open(await world.refund()) for _ in range(3)]
    await world.gateway.reject(FINANCE_2, decided.url.path.rpartition("/")[2])
    note = "rang </textarea> the bank"

    answer = await person.press(stale, "approve", digest="sha256:other", note=note)
    assert "Your page was out of date" in words(answer)
    assert unescape(re.search(r"<textarea.*>\n(.*?)</textarea>", answer.text)[1]) == note

    answer = await person.press(decided, "approve", note=note)
    assert "Already decided finance-2 has rejected" in words(answer)
    assert note in words(answer)

    world.clock.advance(minutes=30)
    answer = await person.press(expired, "approve", note=note)
    assert "this has expired" in words(answer)
    assert note in words(answer)
    assert (buttons(answer), world.shop.writes) == ([], [])


async def test_a_double_click_refunds_once(world, visit):
    person = await visit("finance-1")
    page = await person.open(await world.refund())
    for _ in range(2):
        assert "the target system confirms it" in words(await person.press(page, "approve"))
    assert len(world.shop.writes) == 1


async def test_a_target_that_changed_is_explained(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    world.shop.orders["ORDER-1"].status = "disputed"
    assert "The target changed" in words(await person.decide(action, "approve"))
    assert world.shop.writes == []


async def test_a_rejection_carries_its_note_and_can_be_lifted(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    page = await person.decide(action, "reject", note="Not ours.\r\nAsk billing.")
    assert "finance-1 rejected it" in words(page)
    assert (await world.get(action)).approvals[0].note == "Not ours.\nAsk billing."
    assert "may now be requested again" in words(await person.press(page, "reopen"))
    assert (await world.propose("refund", action.input)).state == "pending"


async def test_the_requester_cancels(world, visit):
    action = await world.refund()
    page = await (await visit("clerk")).decide(action, "cancel", note="wrong order")
    assert "wrong order" in words(page)
    assert (await world.get(action)).state == "cancelled"


async def test_an_unknown_outcome_is_resolved_and_then_retried(world, visit):
    action, person = await world.refund(), await visit("finance-1")
    world.shop.faults["write"] = OSError("password=dummy")
    page = await person.decide(action, "approve")
    assert buttons(page) == ["did_not_happen", "happened"]
    assert listed(await person.get("/"), "attention") == [action.id]
    assert "password=dummy" not in page.text
    assert "password=dummy" in (await (await visit(ADMIN.name)).open(action)).text

    assert "Say what you found" in words(await person.press(page, "did_not_happen"))
    page = await person.press(page, "did_not_happen", note="No refund in the ledger.")
    world.shop.faults.clear()
    assert "the target system confirms it" in words(await person.press(page, "retry"))
    assert len(world.shop.writes) == 1


async def test_a_refusal_by_the_target_is_shown_as_text(world, visit):
    world.shop.faults["write"] = Refused("<b>card\u202e closed")
    page = await (await visit("finance-1")).decide(await world.refund(), "approve")
    assert "Failed It did not happen. <b>card⟨U+202E⟩ closed" in words(page)


# Reading


async def test_the_queue_pages_through_what_waits_for_me(world, visit):
    done, voted = await world.refund(), await world.refund(200_000)
    await world.approve(done)
    await world.approve(voted, FINANCE_1, wait=0)
    person = await visit("finance-1")
    queue = await person.get("/")
    assert "Nothing is waiting for you" in words(queue)
    assert set(listed(queue, "recent")) == {done.id, voted.id}

    waiting = [(await world.refund()).id for _ in range(27)]
    queue = await person.get("/")
    assert "for ORDER-29 High risk for clerk 30 min left" in words(queue)
    older = await person.get(re.search(r'rel="next" href="(.*?)"', queue.text)[1])
    assert sorted(listed(queue, "waiting") + listed(older)) == sorted(waiting)
    assert (await person.get("/lists/history?cursor=nonsense")).status_code == 422


async def test_the_page_shows_the_whole_action(world, visit):
    world.shop.order(200_000)
    await world.refund(run_id="shared")
    action = await world.propose(
        "refund", {"order_id": "order-1"}, rationale="Charged twice.", run_id="shared"
    )
    await world.gateway.approve(FINANCE_2, action.id, digest=action.digest, note="Looks right.")
    shown = words(await (await visit("finance-1")).open(action))
    for part in [
        "High risk Cannot be undone 30 min left Refund 2000.00 EUR for ORDER-1",
        "200000 set by the tool",
        '"ORDER-1" The agent sent "order-1"',
        'Before"paid" After"refunded"',
        "order:ORDER-1",
        "the payment provider",
        "the whole order is paid back",
        "not verified Charged twice.",
        "large refunds 1 of 2 Needs 2 people with the role finance.",
        "Looks right.",
        action.digest,
    ]:
        assert part in shown
    assert shown.count("Approval requested") == 1


async def test_nothing_is_cut_or_rounded_and_the_buttons_come_last(world, visit):
    await world.restart("limits.values = 1_000_000")
    body = "&" * 2_000_000 + "the end"
    extra = {"amount": 2**70 + 1, "rows": list(range(200_000)), "zz": "last@example.com"}
    action = await world.propose("mail.send", {"to": "a@example.com", "body": body, "extra": extra})
    page = await (await visit("finance-1")).open(action)
    readable = unescape(page.text.partition('id="exact"')[0])
    for part in (body, str(2**70 + 1), "199999]", "last@example.com"):
        assert part in readable
    assert readable.index("a@example.com") < readable.index(body)
    assert page.text.index('value="approve"') > page.text.rindex("last@example.com")


@pytest.mark.parametrize("start", ["pay ", ""])
async def test_a_right_to_left_name_cannot_reorder_the_numbers_after_it(world, visit, start):
    action = await world.propose("mail.send", {"to": "a", "body": f"{start}أحمد 100 200"})
    page = await (await visit("finance-1")).open(action)
    assert page.text.count(f"{start}<bdi>أحمد</bdi> 100 200") == 2  # readable, and in the JSON


async def test_a_million_blank_lines_do_not_make_a_page_too_tall_to_draw(world, visit):
    action = await world.propose("mail.send", {"to": "a", "body": "\n" * 1_000_000 + "the end"})
    page = await (await visit("finance-1")).open(action)
    assert page.text.count("\n") < 1000
    assert page.text.count(r"\n" * 1_000_000 + "the end") == 2


# Changes


async def test_a_diff_comes_first_and_the_whole_text_is_folded(world, visit):
    changes = ("limits.py", SOURCE, EDITED), ("mode", "644", "755")
    action = await propose_changes(world, *changes, content=EDITED)
    page = await (await visit("finance-1")).open(action)
    in_the_open = re.sub("</summary>.*?</details>", "", page.text, flags=re.DOTALL)
    assert in_the_open.count("limit_") == 8
    assert in_the_open.index("1<ins>9</ins>000") < in_the_open.index('id="parameters"')
    assert EDITED in page.text and 'Before"644" After"755"' in words(page)
    assert "approve" in buttons(page)


async def test_a_parameter_that_is_not_quite_the_new_text_stays_in_the_open(world, visit):
    action = await propose_changes(world, ("limits.py", SOURCE, EDITED), content=EDITED + " ")
    page = await (await visit("finance-1")).open(action)
    assert EDITED in page.text.partition("<details")[0]


async def test_content_cannot_pass_for_a_part_of_the_diff(world, visit):
    forged = '</code></div><div class="removed"><del>x</del><p>9 unchanged lines</p>\n'
    action = await propose_changes(world, (forged, "a\n", f"a\n{forged}"))
    page = await (await visit("finance-1")).open(action)
    assert re.findall('<div class="(same|added|removed)">', page.text) == ["same", "added"]
    assert "<del>" not in page.text and words(page).count(forged.strip()) == 2


async def test_nested_texts_read_as_text_however_long_or_deep(world, visit):
    edits = [{"oldText": SOURCE, "newText": EDITED}, {"a": {"b": {"c": "deep\ndown"}}}]
    action = await propose_changes(world, edits=edits)
    page = await (await visit("finance-1")).open(action)
    in_the_open = page.text.partition("<details")[0]
    assert SOURCE in in_the_open and EDITED in in_the_open and "deep\ndown" in in_the_open


@pytest.mark.parametrize("before", [None, {"bytes": 5}])
async def test_a_change_too_tall_to_draw_cannot_be_approved_from_its_page(world, visit, before):
    action = await propose_changes(world, ("tall", before, "\n" * 600_000), ("small", "a\n", "b\n"))
    page = await (await visit("finance-1")).open(action)
    assert buttons(page) == ["reject"]
    assert f"draftgate approve {action.id}" in words(page)
    assert "<code>b</code>" in page.text


async def test_a_row_says_where_an_edit_begins(world, visit):
    await propose_changes(world, ("limits.py", SOURCE.replace("\n", "\r\n"), EDITED))
    assert "at line 1000" in words(await (await visit("finance-1")).get("/"))


async def test_reads_are_just_done_and_do_not_crowd_out_writes(world, visit):
    write, person = await world.approve(await world.refund()), await visit("admin")
    for _ in range(30):
        read = await world.get(await world.propose("order.get", write.input), wait=10)
    assert listed(await person.get("/"), "recent") == [write.id]
    page = words(await person.open(read))
    assert "Done" in page and "not verified" not in page


# Upstreams


async def test_an_upstreams_answer_is_shown_block_by_block(world, visit):
    await world.restart(CONFIG)
    blocks = [
        {"type": "text", "text": "one\n<b>two"},
        {"type": "image", "mimeType": "image/png", "data": "QUJD" * 1000 + "QQ=="},
        {"type": "resource", "resource": {"uri": "file:///a", "blob": "QUJD"}},
        {"type": "resource_link", "uri": "file:///b", "name": "b"},
    ]
    action = await world.propose("answer", {"content": blocks, "structuredContent": {"rows": 2}})
    await world.approve(action)
    page = await (await visit("finance-1")).open(action)
    outcome = words(page).partition("Outcome")[2].partition("Parameters")[0]
    assert outcome.strip() == (
        "Textone <b>two Imageimage/png, 3,001 bytes Resourcefile:///a, 3 bytes "
        "Linkfile:///b Structuredrows2"
    )
    assert "of the MCP server books" in words(page) and "Done, not verified" in words(page)


@pytest.mark.parametrize(
    "answer, settings, shown",
    [
        (FAILURE, "", "Timed out. <b>⟨U+001B⟩"),
        ({"error": {"code": -32603, "message": "No disk"}}, "", "No disk (code -32603)"),
        (FAILURE, "limits.result_bytes = 10", "was not kept"),
    ],
)
async def test_an_error_answer_never_looks_done_and_a_repeat_warns(
    world, visit, answer, settings, shown
):
    await world.restart(CONFIG + settings)
    first = await world.approve(await world.propose("answer", answer))
    again, person = await world.propose("answer", answer), await visit("finance-1")
    queue, page = await person.get("/"), await person.open(first)
    for seen in (words(queue), words(page)):
        assert "Answered with an error" in seen and "Done" not in seen
    assert shown in words(page) and "Likely duplicate" in words(queue)

    page = await person.open(again)
    assert "may do the same thing twice" in words(page) and "approve" in buttons(page)
    assert listed(page, "repeats") == [first.id]


# Recovery


async def test_a_page_says_before_approval_whether_there_is_an_undo(world, visit):
    await with_undo(world)
    person, refund = await visit("finance-1"), await world.refund()
    page = await person.open(refund)
    assert "Can be undone" in words(page) and "undo" not in buttons(page)
    mail = await world.propose("mail.send", {"to": "a"})
    assert "Cannot be undone" in words(await person.open(mail))


async def test_a_double_click_on_undo_leads_to_one_action_that_no_agent_sent(world, visit):
    await with_undo(world)
    person, refund = await visit("clerk"), await world.approve(await world.refund())
    page = await person.open(refund)
    first, second = [await person.press(page, "undo", note="Wrong order.") for _ in range(2)]
    undo_id = (await world.get(refund)).undo_id
    assert first.url.path == second.url.path == f"/actions/{undo_id}"
    assert listed(first, "undoes") == [refund.id] and "Wrong order." in words(first)
    assert "the agent" not in words(first).lower() and "as recorded" in words(first)
    assert listed(await person.open(refund), "undo")[0] == undo_id
    assert len(world.shop.writes) == 1


async def test_doubts_stand_first_and_say_who_will_settle_them(world, visit):
    world.shop.faults["reply"] = OSError()
    mail = await world.approve(await world.propose("mail.send", {"to": "a"}))
    refund = await world.approve(await world.refund())
    person, waiting = await visit("finance-1"), await world.refund()
    queue = await person.get("/")
    assert listed(queue) == [mail.id, refund.id, waiting.id]
    assert re.findall("Needs you|Still checking", words(queue)) == ["Needs you", "Still checking"]
    assert "Needs someone else" in words(await (await visit("auditor")).get("/"))
    assert "A person must look" in words(await person.open(mail))
    assert "still checking by itself" in words(await person.open(refund))

    await look_again(world, refund)
    assert listed(await person.get("/"), "attention") == [mail.id]
    world.shop.orders["ORDER-1"].status = "paid"
    page = await person.open(await world.propose("refund", refund.input))
    assert "Likely duplicate" in words(page) and listed(page, "repeats") == [refund.id]


async def test_a_write_that_is_not_confirmed_yet_does_not_look_done(world, visit):
    world.shop.faults["verify"] = OSError()
    page = await (await visit("finance-1")).decide(await world.refund(), "approve")
    assert "Sent, still checking" in words(page) and "Done" not in words(page)


async def test_a_page_that_is_unavailable_says_when_to_come_back(world, visit):
    await with_undo(world)
    person, refund = await visit("clerk"), await world.approve(await world.refund())
    world.shop.faults["draft undo"] = OSError()
    page = await person.decide(refund, "undo", note="Keep me.")
    assert (page.status_code, page.headers["Retry-After"]) == (503, "1")
    assert "Keep me." in page.text
