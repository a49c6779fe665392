"""Who can enrol a passkey, and what one signs in."""

import subprocess
import sys

import pytest
from authenticator import PRESENT, Authenticator, enrolled
from controlled import refused
from world import ADMIN, FINANCE_1, FINANCE_2, INTERN, RULES

from draftgate import Caller
from draftgate.errors import (
    Forbidden,
    InvalidInput,
    PasskeyRefused,
    PasskeyRequired,
    SignInRefused,
    Unauthenticated,
)
from draftgate.identity import Change
from draftgate.identity.administration import AgentToken

PROVIDER = RULES + '[sign_in]\nissuer = "http://localhost:1"\nclient_id = "inbox"\n'


async def test_an_enrolment_works_once_not_for_long_and_nothing_else_stands_in(world):
    gateway, key = world.gateway, Authenticator(world, FINANCE_1)
    used, late = [await gateway.passkeys.link("finance-1") for _ in range(2)]
    await refused(Unauthenticated, gateway.tokens.sign_in(used))
    await key.enrol(used)
    link = await gateway.tokens.link("finance-1")
    session = await gateway.tokens.sign_in(await gateway.tokens.link("finance-1"))
    for secret in (used, link, session, await gateway.tokens.for_person("finance-1"), "nonsense"):
        await refused(Unauthenticated, Authenticator(world, FINANCE_1).enrol(secret))
    world.clock.advance(minutes=15)
    await refused(Unauthenticated, Authenticator(world, FINANCE_1).enrol(late))
    assert [one.id for one in await gateway.passkeys.all("finance-1")] == [key.id]
    await refused(InvalidInput, gateway.passkeys.link("helpdesk"), "an agent")
    await refused(InvalidInput, key.enrol(), "already been added")


async def test_a_bad_registration_leaves_the_link_usable(world):
    passkeys, key = world.gateway.passkeys, Authenticator(world, FINANCE_1)
    secret, other = await passkeys.link("finance-1"), await passkeys.link("finance-2")
    options = await passkeys.options_to_enrol(secret)
    for answer in (
        key.create(options, flags=PRESENT),
        key.create(options, origin="http://localhost:1"),
        key.create(await passkeys.options_to_enrol(other)),
        "",
    ):
        await refused(PasskeyRefused, passkeys.enrol(secret, answer))
    await refused(InvalidInput, passkeys.enrol(secret, key.create(options), "a\0b"))
    await key.enrol(secret)


async def test_a_passkey_vouches_for_another_once(world):
    passkeys, key = world.gateway.passkeys, await enrolled(world, FINANCE_1)
    await refused(PasskeyRequired, passkeys.options_to_add(FINANCE_2))
    for_signing_in = key.get(await passkeys.options_to_sign_in())
    await refused(PasskeyRefused, passkeys.link_to_add(FINANCE_1, for_signing_in))
    answer = key.get(await passkeys.options_to_add(FINANCE_1))
    await refused(PasskeyRefused, passkeys.link_to_add(FINANCE_2, answer))
    await Authenticator(world, FINANCE_1).enrol(await passkeys.link_to_add(FINANCE_1, answer))
    await refused(PasskeyRefused, passkeys.link_to_add(FINANCE_1, answer))
    assert len(await passkeys.all("finance-1")) == 2


@pytest.mark.parametrize("tenant", ["default", "t" * 63])
async def test_a_passkey_signs_its_person_in_while_both_stand(world, tenant):
    gateway, caller = world.gateway, Caller("Zoë", tenant=tenant)
    await gateway.people.add("Zoë", tenant=tenant)
    key = await enrolled(world, caller)
    answer = key.get(await gateway.passkeys.options_to_sign_in())
    session = await gateway.passkeys.sign_in(answer)
    assert await gateway.tokens.authenticate(session, "session") == caller
    await refused(PasskeyRefused, gateway.passkeys.sign_in(answer), "already been used")

    own, key.handle = key.handle, (await enrolled(world, ADMIN)).handle
    await refused(PasskeyRefused, key.sign_in(), "not known")
    key.handle = own
    await gateway.people.disable("Zoë", tenant=tenant)
    await refused(SignInRefused, key.sign_in(), "disabled")
    await gateway.people.enable("Zoë", tenant=tenant)
    await key.remove()
    await refused(PasskeyRefused, key.sign_in(), "removed")


async def test_only_their_person_or_an_admin_lists_and_removes_them(world):
    passkeys, key = world.gateway.passkeys, await enrolled(world, FINANCE_1)
    await refused(Forbidden, passkeys.all("finance-1", by=FINANCE_2))
    await refused(Forbidden, passkeys.remove("finance-1", key.id, by=FINANCE_2))
    await passkeys.remove("finance-1", key.id, by=ADMIN)
    assert await passkeys.all("finance-1", by=FINANCE_1) == []


async def test_a_keyring_copied_in_the_database_is_nobodys(world):
    thief = await enrolled(world, INTERN)
    [(document, mac)] = world.sql("select document, mac from keyrings")
    thief.handle = (await enrolled(world, FINANCE_1)).handle
    world.sql("update keyrings set document = :document, mac = :mac", document=document, mac=mac)
    assert await world.gateway.passkeys.all("finance-1") == []
    await refused(SignInRefused, thief.sign_in())


async def test_the_site_follows_the_public_url(lone):
    for url in ("http://127.0.0.1:8750", "http://approvals.test", "https://[::1]"):
        lone.gateway.url = url
        await refused(PasskeyRefused, lone.gateway.passkeys.options_to_sign_in(), "public_url")
    lone.gateway.url = "https://Approvals.test:443/inbox"
    passkeys, key = lone.gateway.passkeys, Authenticator(lone, FINANCE_1)
    secret = await passkeys.link("finance-1")
    options = await passkeys.options_to_enrol(secret)
    await passkeys.enrol(secret, key.create(options, origin="https://approvals.test"))


# Admins


async def test_an_admins_session_alone_makes_no_approver_who_can_sign(world):
    await world.restart(PROVIDER)
    people, admin = world.gateway.people, world.gateway.administration
    await people.set_email("auditor", "auditor@example.com")
    for person in (INTERN, FINANCE_2):
        await enrolled(world, person)
    await people.disable("finance-2")
    before = await people.all()
    for change in (
        Change("new", is_new=True, roles=["finance"], email="thief@example.com"),
        Change("finance-1", email="thief@example.com"),
        Change("intern", roles=["finance"]),
        Change("auditor", roles=["finance"]),
        Change("admin", email="thief@example.com"),
        Change("finance-2", active=True),
        Change("auditor", email=""),
        Change("auditor", roles=[]),
    ):
        await refused(PasskeyRequired, admin.change(ADMIN, change))
    await refused(Forbidden, admin.change(FINANCE_1, Change("intern", active=False)))
    assert await people.all() == before
    assert len(world.sql("select 1 from events where type = 'change_refused'")) == 9

    await admin.change(ADMIN, Change("auditor", active=False))


async def test_removing_a_passkey_ends_what_it_began_and_lifts_no_guard(world):
    gateway, lost = world.gateway, await enrolled(world, INTERN)
    session = await lost.sign_in()
    answer = lost.get(await gateway.passkeys.options_to_add(INTERN))
    enrolment = await gateway.passkeys.link_to_add(INTERN, answer)
    await gateway.passkeys.remove("intern", lost.id, by=ADMIN)
    await refused(Unauthenticated, gateway.tokens.authenticate(session, "session"))
    await refused(Unauthenticated, Authenticator(world, INTERN).enrol(enrolment))
    widening = Change("intern", roles=["finance"])
    await refused(PasskeyRequired, gateway.administration.change(ADMIN, widening))

    own = await enrolled(world, ADMIN)
    await gateway.passkeys.remove("admin", own.id, by=ADMIN)
    await refused(PasskeyRequired, gateway.administration.create_token(ADMIN, AgentToken("new")))


async def test_an_admins_passkey_confirms_just_the_change_that_it_signed(world):
    admin, key = world.gateway.administration, await enrolled(world, ADMIN)
    await enrolled(world, INTERN)
    change = Change("intern", roles=["auditor"])
    answer = key.get(await admin.options_to_confirm(ADMIN, change))
    await refused(PasskeyRefused, admin.change(ADMIN, Change("intern", roles=["finance"]), answer))
    await refused(PasskeyRefused, admin.create_token(ADMIN, AgentToken("intern"), answer))
    assert (await admin.change(ADMIN, change, answer)).roles == ("auditor",)
    assert world.sql("select actor from events where type = 'roles_changed'") == [("admin",)]


def test_a_gateway_that_uses_neither_loads_neither_library(tmp_path):
    script = """
import asyncio, sys
from draftgate import Config, Gateway, create_app

async def main():
    async with Gateway(Config.parse("")) as gateway:
        create_app(gateway)

asyncio.run(main())
print(*{"authlib", "joserfc", "webauthn"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"\n"
