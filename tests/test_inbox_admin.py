"""The admins' pages over HTTP."""

import json
import re

from authenticator import enrolled
from controlled import refused, rules
from notified import Channels, deliver
from visiting import form_with, hidden, listed, words
from world import ADMIN, FINANCE_1

from draftgate import Caller, errors


def audit(world, kind):
    """Who did it, and to whom."""
    rows = world.sql("select actor, data from events where type = :kind order by seq", kind=kind)
    return [(actor, json.loads(data)["name"]) for actor, data in rows if actor]


async def find(world, name):
    return next((one for one in await world.gateway.people.all() if one.name == name), None)


async def signed(person, page, key):
    options = await person.http.post("/confirm/options", data=hidden(page))
    return hidden(page) | {"passkey": key.get(options.json())}


async def test_an_admin_adds_a_person_whose_roles_then_count(world, visit):
    admin, action = await visit("admin"), await world.refund()
    typed = {"Name": "finance-3", "Roles": "finance, no/good"}
    page = await admin.submit(await admin.get("/people"), "add", typed)
    assert "Check the roles" in words(page) and await find(world, "finance-3") is None
    page = await admin.submit(page, "add", {"Roles": ""})
    await refused(errors.NotFound, world.approve(action, Caller("finance-3")))

    page = await admin.submit(page, "roles", {"Roles": "finance, auditor"})
    page = await admin.submit(page, "email", {"Mail address (optional)": "f3@example.com"})
    await world.approve(action, Caller("finance-3"))
    person = await visit("finance-3")
    page = await admin.submit(page, "disable")
    assert (await person.get("/")).status_code == 401
    await admin.submit(page, "enable")
    assert len(world.shop.writes) == 1
    for kind in ("person_added", "roles_changed", "email_changed", "person_disabled"):
        assert audit(world, kind) == [("admin", "finance-3")]
    assert (await admin.get("/people?name=nobody")).status_code == 404


async def test_a_stale_form_gives_back_no_role(world, visit):
    admin = await visit("admin")
    stale = await admin.get("/people?name=finance-1")
    await world.gateway.people.set_roles("finance-1", ["approver"])
    page = await admin.submit(stale, "roles", {"Roles": "finance, auditor"})
    assert page.status_code == 409 and form_with(page, "roles")["Roles"] == "approver"
    assert (await find(world, "finance-1")).roles == ("approver",)
    for _ in range(2):  # as after a double click
        assert "Saved" in words(await admin.submit(page, "roles", {"Roles": "approver、auditor"}))
    assert (await find(world, "finance-1")).roles == ("approver", "auditor")


async def test_an_admin_keeps_their_own_admin_role(world, visit):
    admin = await visit("admin")
    page = await admin.submit(await admin.get("/people?name=admin"), "roles", {"Roles": "finance"})
    assert "You cannot remove your own admin role" in words(page)
    assert (await find(world, "admin")).roles == ("admin",)


async def test_the_tabs_keep_their_counts(world, visit):
    await world.gateway.people.set_roles("admin", ["admin", "finance"])
    await world.refund()
    admin = await visit("admin")
    for path in ("/grants", "/pauses", "/people", "/people?name=clerk", "/tokens", "/notices"):
        assert 'id="count-waiting">1<' in (await admin.get(path)).text


async def test_a_token_is_shown_once_works_and_is_revoked(world, visit):
    admin, tokens = await visit("admin"), world.gateway.tokens
    form = await admin.get("/tokens")
    for_a_person = await admin.submit(form, "create", {"Agent": "finance-1"})
    assert for_a_person.status_code == 422 and "dg_" not in for_a_person.text

    typed = {"Agent": "reports", "Acts for": "clerk", "Only these tools": "order.*"}
    (secret,) = re.findall(r"dg_\w+", (await admin.submit(form, "create", typed)).text)
    assert await tokens.authenticate(secret) == Caller("reports", "clerk", tools=("order.*",))
    page = await admin.get("/tokens")
    assert secret not in page.text and "90 days left" in words(page)
    assert "Revoked" in words(await admin.submit(page, "revoke"))
    await refused(errors.Unauthenticated, tokens.authenticate(secret))
    for kind in ("agent_added", "token_created", "token_revoked"):
        assert audit(world, kind) == [("admin", "reports")]


async def test_nobody_else_sees_or_changes_any_of_it(world, visit):
    await world.gateway.tokens.for_agent("helpdesk")
    key, token = await enrolled(world, FINANCE_1), (await world.gateway.tokens.all())[0]
    auditor, admin = await visit("auditor"), await visit("admin")
    changes = "select count(*) from events where type != 'change_refused'"
    before, own = world.sql(changes), hidden(await auditor.get("/"))
    for path in ("/people", "/people?name=clerk", "/tokens", "/notices"):
        assert (await auditor.get(path)).status_code == 403
        assert (await (await visit()).get(path)).status_code == 401
    verbs = ("add", "roles", "email", "disable", "enable", "create")
    forms = [{"verb": verb, "name": "auditor", "roles": "admin"} for verb in verbs]
    forms += [
        {"verb": "revoke", "id": token.id},
        {"verb": "remove_passkey", "name": "finance-1", "id": key.id},
    ]
    for form in forms:
        for path in ("/people", "/tokens"):
            assert (await auditor.http.post(path, data=own | form)).status_code == 403
            assert (await admin.http.post(path, data=form)).is_client_error  # no form token
    assert world.sql(changes) == before


async def test_an_admins_cookie_does_not_get_round_a_passkey_rule(world, visit):
    await world.restart(rules("passkey = true"))
    await enrolled(world, Caller("intern"))
    thief, action = await visit("admin"), await world.refund(500)
    intern, own = await thief.get("/people?name=intern"), await thief.get("/people?name=admin")
    for page in (
        await thief.submit(intern, "roles", {"Roles": "finance"}),
        await thief.submit(own, "roles", {"Roles": "admin, finance"}),
        await thief.submit(await thief.get("/tokens"), "create", {"Agent": "helpdesk"}),
    ):
        assert page.status_code == 403 and "You have no passkey" in words(page)
        assert "dg_" not in page.text
    assert (await find(world, "intern")).roles == ()

    await refused(errors.Forbidden, world.approve(action, Caller("admin")))
    assert world.shop.writes == []


async def test_an_admins_passkey_confirms_that_very_change(world, visit):
    key, admin = await enrolled(world, ADMIN), await visit("admin")
    await enrolled(world, Caller("intern"))
    intern = await admin.get("/people?name=intern")
    page = await admin.submit(intern, "roles", {"Roles": "finance"})
    assert "Confirm with your passkey" in words(page)
    widened = await signed(admin, page, key) | {"roles": "admin"}
    assert "That was not signed" in words(await admin.http.post("/people", data=widened))
    await admin.http.post("/people", data=await signed(admin, page, key))
    assert (await find(world, "intern")).roles == ("finance",)

    page = await admin.submit(await admin.get("/tokens"), "create", {"Agent": "reports"})
    assert "dg_" in (await admin.http.post("/tokens", data=await signed(admin, page, key))).text

    await admin.submit(intern, "remove_passkey")
    assert audit(world, "passkey_removed") == [("admin", "intern")]


async def test_a_failed_notification_is_listed_with_its_action(world, visit, monkeypatch):
    channel = await Channels(world, monkeypatch).open(team="")
    admin = await visit("admin")
    assert "No notification has failed" in words(await admin.get("/notices"))
    channel.faults += [OSError()] * 10
    action = await world.refund()
    await deliver(world)
    page = await admin.get("/notices")
    assert listed(page) == [action.id]
    assert "team · Approval needed" in words(page) and "Retrying" in words(page)
