"""Signing in to the inbox, and the requests that it refuses."""

from visiting import buttons, hidden, link, words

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


async def test_every_answer_forbids_outside_content_frames_and_caches(world, visit):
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
