import pytest
from world import CLERK

from draftgate import Caller, errors


async def test_names_are_one_set_whatever_their_case(world):
    people, tokens = world.gateway.people, world.gateway.tokens
    for attempt in (
        people.add("Clerk"),
        people.add("clerk", ["admin"]),
        people.add("helpdesk"),
        tokens.for_agent("CLERK"),
    ):
        with pytest.raises(errors.InvalidInput, match="already exists"):
            await attempt
    assert (await people.add("intern")).name == "intern"
    assert (await people.add("Zoë.会計")).name == "Zoë.会計"
    assert await tokens.authenticate(await tokens.for_agent("HelpDesk", "ZOË.会計")) == Caller(
        "helpdesk", "Zoë.会計"
    )


@pytest.mark.parametrize(
    ("name", "roles", "tenant", "cause"),
    [
        ("two words", [], "default", "not a name"),
        ("a\u202eb", [], "default", "not a name"),
        ("new", ["Finance"], "default", "write 'finance'"),
        ("new", ["finance,legal"], "default", "not a name"),
        ("new", ["requester"], "default", "not a role to hold"),
        ("new", [], "Acme", "not a tenant"),
    ],
)
async def test_an_unfit_name_is_refused(world, name, roles, tenant, cause):
    with pytest.raises(errors.InvalidInput, match=cause):
        await world.gateway.people.add(name, roles, tenant=tenant)


async def test_an_agent_holds_no_role_and_no_persons_token(world):
    people, tokens = world.gateway.people, world.gateway.tokens
    for attempt in (
        people.set_roles("helpdesk", ["finance"]),
        tokens.for_person("helpdesk"),
        tokens.link("helpdesk"),
        tokens.for_agent("bot", "helpdesk"),
    ):
        with pytest.raises(errors.InvalidInput, match="is an agent"):
            await attempt


async def test_revoking_and_disabling_take_effect_at_once(world):
    tokens = world.gateway.tokens
    secret = await tokens.for_person("clerk")
    assert await tokens.authenticate(secret) == CLERK
    [token] = await tokens.all()
    await tokens.revoke(token.id)
    with pytest.raises(errors.Unauthenticated):
        await tokens.authenticate(secret)

    await world.gateway.people.disable("clerk")
    with pytest.raises(errors.Unauthenticated):
        await world.refund()
    assert world.shop.drafts == 0
    await world.gateway.people.enable("clerk")
    assert (await world.refund()).state == "pending"


async def test_a_link_signs_in_once_and_is_good_for_nothing_else(world):
    tokens = world.gateway.tokens
    link, stale = await tokens.link("clerk"), await tokens.link("clerk")
    session = await tokens.sign_in(link)
    assert await tokens.authenticate(session, "session") == CLERK
    for attempt in (tokens.sign_in(link), tokens.authenticate(stale), tokens.authenticate(session)):
        with pytest.raises(errors.Unauthenticated):
            await attempt

    world.clock.advance(minutes=15)
    with pytest.raises(errors.Unauthenticated):
        await tokens.sign_in(stale)
    world.clock.advance(hours=12)
    with pytest.raises(errors.Unauthenticated):
        await tokens.authenticate(session, "session")


async def test_spent_links_and_sessions_are_forgotten(world):
    tokens = world.gateway.tokens
    kept = await tokens.for_person("clerk")
    await tokens.sign_in(await tokens.link("clerk"))
    world.clock.advance(hours=12)
    session = await tokens.sign_in(await tokens.link("clerk"))
    await world.gateway._workers.tidy()
    assert world.sql("SELECT count(*) FROM tokens") == [(2,)]
    assert await tokens.authenticate(kept) == await tokens.authenticate(session, "session")


async def test_enabling_someone_brings_back_no_session_or_link(world):
    people, tokens = world.gateway.people, world.gateway.tokens
    session, link = await tokens.sign_in(await tokens.link("clerk")), await tokens.link("clerk")
    others = await tokens.sign_in(await tokens.link("intern"))
    token = await tokens.for_person("clerk")
    await people.disable("clerk")
    await people.enable("clerk")
    for attempt in (tokens.authenticate(session, "session"), tokens.sign_in(link)):
        with pytest.raises(errors.Unauthenticated):
            await attempt
    assert await tokens.authenticate(token) == CLERK
    assert await tokens.authenticate(others, "session") == Caller("intern")
