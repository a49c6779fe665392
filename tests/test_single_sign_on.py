"""Who a provider's word lets in. This provider says whatever a test wants, however wrong.

`outside/test_oidc.py` has a real one.
"""

from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

import pytest
from authenticator import Authenticator, enrolled
from controlled import at_rest, paid, refused
from fastapi import FastAPI
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey
from vetted import rule
from webauthn.helpers import bytes_to_base64url
from world import FINANCE_1, RULES

from draftgate import Caller, Config
from draftgate.errors import (
    AuthorityLost,
    ConfigError,
    InvalidInput,
    NotFound,
    RolesLapsed,
    SignInRefused,
)
from draftgate.vetting.doctor import examine

KEY, SECRET = ECKey.generate_key(), "a secret that is long enough to sign with"
FIRST = {"email": "First@example.com", "email_verified": True}


class Provider:
    def __init__(self, world):
        self.world, self.app, self.metadata, self.info = world, FastAPI(), {}, {}
        self.app.get("/.well-known/openid-configuration")(self._discover)
        self.app.get("/jwks_uri")(lambda: {"keys": [KEY.as_dict(private=False)]})
        self.app.get("/userinfo_endpoint")(lambda: {"sub": self._claims["sub"]} | self.info)
        self.app.post("/token_endpoint")(self._token)

    async def configure(self, more="", rules=RULES, groups='leads = ["finance", "lead"]'):
        await self.world.restart(
            f'{rules}\n[sign_in]\nissuer = "{self.issuer}"\nclient_id = "inbox"\n'
            f'client_secret = "${{OIDC_SECRET}}"\n{more}\n'
            f"[sign_in.groups]\n{groups}\n"
        )

    async def sign_in(self, sub="1", enrols=False, sign=None, wait=0, answer=(), **claims):
        single = self.world.gateway.single_sign_on
        departure = await single.begin("/", enrols=enrols)
        asked = dict(parse_qsl(urlsplit(departure.url).query))
        self.world.clock.advance(seconds=wait)
        now = int(self.world.clock().timestamp())
        usual = {"iss": self.issuer, "aud": "inbox", "iat": now, "exp": now + 60}
        self._claims = usual | {"sub": sub, "nonce": asked["nonce"]} | claims
        self._sign = sign or (lambda claims: jwt.encode({"alg": "ES256"}, claims, KEY))
        answer = {"state": asked["state"], "code": "c"} | dict(answer)
        return await single.finish(departure.ticket, answer)

    async def person(self, sub="1", **claims):
        gateway, arrival = self.world.gateway, await self.sign_in(sub, **claims)
        caller = await gateway.tokens.authenticate(arrival.session, "session")
        return (await gateway.identify(caller)).principal

    def _discover(self):
        names = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")
        endpoints = {name: f"{self.issuer}/{name}" for name in names}
        return {"issuer": self.issuer} | endpoints | self.metadata

    def _token(self):
        claims = {name: value for name, value in self._claims.items() if value is not None}
        return {"access_token": "a", "token_type": "Bearer", "id_token": self._sign(claims)}


@pytest.fixture
async def provider(world, monkeypatch):
    monkeypatch.setenv("OIDC_SECRET", SECRET)
    provider = Provider(world)
    async with world.served(provider.app) as provider.issuer:
        await provider.configure()
        await world.gateway.people.set_email("finance-1", "first@example.com")
        yield provider


def unsigned(claims):
    body = jwt.encode({"alg": "ES256"}, claims, KEY).split(".")[1]
    return ".".join([bytes_to_base64url(b'{"alg":"none"}'), body, ""])


async def test_a_token_that_is_not_ours_signs_nobody_in(world, provider, caplog):
    for fault in (
        {"iss": provider.issuer + "/"},
        {"aud": "another"},
        {"aud": ["inbox", "another"]},
        {"azp": "another"},
        {"nonce": "another"},
        {"nonce": None},
        {"exp": int(world.clock().timestamp()) - 61},
        {"sub": ""},
        {"sub": "a\0b"},
        {"sub": 1},
        {"sign": unsigned},
        {"sign": lambda claims: jwt.encode({"alg": "HS256"}, claims, OctKey.import_key(SECRET))},
        {"sign": lambda claims: jwt.encode({"alg": "ES256"}, claims, ECKey.generate_key())},
        {"sign": lambda claims: None},
        {"answer": {"iss": "http://localhost:1"}},
        {"answer": {"state": "é"}},
        {"answer": {"error": "access_denied"}},
        {"wait": 600},
    ):
        await refused(SignInRefused, provider.sign_in(**FIRST | fault))
    provider.info = FIRST | {"sub": "2"}
    await refused(SignInRefused, provider.sign_in())
    assert await world.gateway.tokens.all() == [] and SECRET not in caplog.text
    provider.info = {}
    assert (await provider.person(**FIRST)).name == "finance-1"


async def test_a_provider_must_name_itself_exactly(provider, caplog):
    provider.metadata = {"issuer": provider.issuer + "/"}
    await refused(SignInRefused, provider.sign_in(**FIRST))
    assert "it calls itself" in caplog.text


async def test_only_a_verified_address_links_and_only_once(world, provider):
    for word in ("true", 1, False, None):
        await refused(SignInRefused, provider.sign_in(**FIRST | {"email_verified": word}))
    provider.info = {"email": "other@example.com", "email_verified": True}
    await refused(SignInRefused, provider.sign_in(email=FIRST["email"]))
    provider.info = FIRST
    assert (await provider.person(email=FIRST["email"])).name == "finance-1"

    problem = await refused(SignInRefused, provider.sign_in("2", **FIRST), "already in use")
    assert problem.extra["subject"] == "2"
    await world.gateway.people.set_email("admin", "admin@example.com")
    moved = await provider.person(email="admin@example.com", email_verified=True)
    assert (moved.name, moved.email) == ("finance-1", "first@example.com")
    assert len(world.sql("select 1 from events where type = 'sign_in_refused'")) == 6


async def test_a_shared_or_look_alike_address_and_a_disabled_person_link_nothing(world, provider):
    people = world.gateway.people
    await people.set_email("admin", "kim@example.com")
    kelvin = provider.sign_in(email="\u212aim@example.com", email_verified=True)
    await refused(SignInRefused, kelvin)
    await people.set_email("intern", "first@example.com")
    await refused(SignInRefused, provider.sign_in(**FIRST))
    await people.set_email("intern", None)
    await people.disable("finance-1")
    await refused(SignInRefused, provider.sign_in(**FIRST), "disabled")
    assert world.sql("select 1 from links") == []


async def test_newcomers_get_in_only_if_asked_for_and_take_no_name(world, provider):
    def newcomer(email, groups=("leads",)):
        return provider.person(email, email=email, email_verified=True, groups=groups)

    await refused(SignInRefused, newcomer("new@example.com"), "no access")
    await provider.configure("adds_people = true")
    await world.gateway.people.add_agent("bot@example.com")
    await world.gateway.people.add("Old@example.com")
    for email in ("bot@example.com", "old@example.com", "admin", "helpdesk"):
        await refused(SignInRefused, newcomer(email))
    await refused(SignInRefused, newcomer("new@example.com", ["everyone", "finance"]))
    added = await newcomer("new@example.com")
    assert (added.name, added.roles) == ("new@example.com", ("finance", "lead"))


@pytest.mark.parametrize("email", ["ÉLISE@a.test", "e\u0301lise@a.test", "éｌｉｓｅ@a.test"])
@pytest.mark.parametrize(("name", "known"), [("élise@a.test", None), ("lise", "élise@a.test")])
async def test_another_spelling_of_an_address_adds_nobody(world, provider, name, known, email):
    await provider.configure("adds_people = true")
    await world.gateway.people.add(name, email=known)
    before = await world.gateway.people.all()
    await refused(
        SignInRefused, provider.person(email=email, email_verified=True, groups=["leads"])
    )
    assert await world.gateway.people.all() == before


async def test_a_groups_roles_go_with_it_and_those_given_by_hand_stay(world, provider):
    by_hand = ("approver", "finance")
    for gone in (None, [], ["Leads"], {"leads": True}, [["leads"]]):
        assert (await provider.person(**FIRST, groups=["leads"])).roles == (*by_hand, "lead")
        assert (await provider.person(groups=gone)).roles == by_hand
    await provider.sign_in(groups="leads")
    await world.gateway.people.set_roles("finance-1", ["lead", "auditor"])
    assert (await provider.person()).roles == ("auditor",)

    await provider.configure('groups_claim = "realm.roles"')
    assert (await provider.person(groups=["leads"])).roles == ("auditor",)
    for claims in ({"realm": {"roles": ["leads"]}}, {"realm.roles": ["leads"]}):
        assert "lead" in (await provider.person(**claims)).roles


async def test_only_a_fresh_authentication_enrols_and_the_passkey_signs_nobody_in(world, provider):
    now = int(world.clock().timestamp())
    assert (await provider.sign_in(**FIRST, auth_time=now)).enrolment is None
    for earlier in (None, now - 61):
        await refused(SignInRefused, provider.sign_in(enrols=True, auth_time=earlier), "again")
    arrival = await provider.sign_in(enrols=True, auth_time=now)
    await Authenticator(world, FINANCE_1).enrol(arrival.enrolment)
    await refused(SignInRefused, (await enrolled(world, FINANCE_1)).sign_in(), "organisation")

    await provider.configure("enrols_passkeys = false")
    await refused(SignInRefused, provider.sign_in(enrols=True, auth_time=now))


async def test_an_address_is_checked(lone):
    for bad in ("", "first", "a b@example.com", "a@example.com\n", "a@b@c", "a@b, c@d", "A <a@b>"):
        await refused(InvalidInput, lone.gateway.people.add("new", email=bad), "mail address")
    await refused(InvalidInput, lone.gateway.people.set_email("helpdesk", "a@b.c"), "an agent")
    await lone.gateway.people.add("new", email="o'neil+x@例子.example")


async def test_the_secret_must_be_set_before_the_gateway_opens(lone):
    config = '[sign_in]\nissuer = "http://localhost:1"\nclient_id = "a"\nclient_secret = "${UNSET}"'
    await refused(ConfigError, lone.restart(config), "client_secret: UNSET is not set")


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ('issuer = "http://login.test"', "https://"),
        ('issuer = "https://login.test/.well-known/openid-configuration"', "issuer alone"),
        ('client_secret = "plain"', "keep it out of this file"),
        ('groups = {a = ["requester"]}', "not a role to hold"),
        ("adds_people = true", "Name a group"),
        ("add_people = true", "adds_people"),
    ],
)
def test_a_mistake_in_the_config_is_explained(keys, why):
    issuer = "" if "issuer" in keys else 'issuer = "https://login.test"'
    with pytest.raises(ConfigError, match=why):
        Config.parse(f'[sign_in]\nclient_id = "a"\n{issuer}\n{keys}')


async def test_a_linked_person_needs_no_user_info_for_an_address(world, provider):
    await provider.person(**FIRST, groups=["leads"])
    provider.metadata = {"userinfo_endpoint": f"{provider.issuer}/gone"}
    world.clock.advance(minutes=11)
    assert (await provider.person(groups=["leads"])).name == "finance-1"


LEAD = {"sub": "7", "email": "lead@example.com", "email_verified": True}


async def test_roles_from_groups_lapse_unless_a_sign_in_renews_them(world, provider):
    await provider.configure("adds_people = true")
    gateway, lead = world.gateway, Caller((await provider.person(**LEAD, groups=["leads"])).name)
    world.clock.advance(days=6)
    await provider.sign_in(**LEAD, groups=["leads"])
    world.clock.advance(days=6)
    assert "approve" in (await gateway.get(lead, (await world.refund()).id)).can

    world.clock.advance(days=1)
    action = await world.refund()
    await refused(RolesLapsed, gateway.get(lead, action.id))
    await refused(RolesLapsed, gateway.approve(lead, action.id, digest=action.digest))
    await provider.sign_in(**LEAD, groups=[])
    await refused(NotFound, gateway.approve(lead, action.id, digest=action.digest))
    await provider.sign_in(**LEAD, groups=["leads"])
    await gateway.approve(lead, action.id, digest=action.digest, wait=10)
    assert paid(world) == [5000]


async def test_a_role_that_lapses_after_the_vote_stops_the_write(world, provider):
    await provider.configure('adds_people = true\nroles_last = "5m"')
    lead = Caller((await provider.person(**LEAD, groups=["leads"])).name)
    action = await world.refund(execute="manual")
    await world.gateway.approve(lead, action.id, digest=action.digest)
    world.clock.advance(minutes=5)
    with suppress(AuthorityLost):
        await world.execute(action)
    ended = await at_rest(world, action)
    assert ended.code == "authority_lost" and "sign in again" in ended.error and paid(world) == []


async def test_a_role_that_was_given_by_hand_does_not_lapse(world, provider):
    await provider.sign_in(**FIRST, groups=["leads"])
    world.clock.advance(days=8)
    assert (await world.gateway.identify(FINANCE_1)).roles == ("approver", "finance")


@pytest.mark.parametrize("decision", ["allow", "deny"])
async def test_a_requester_gains_nothing_by_a_lapsed_role(world, provider, decision):
    rules = rule("leads", decision, "'lead' in requester.roles", tools=["mail.send"])
    await provider.configure(rules=rules)
    await provider.sign_in(**FIRST, groups=["leads"])
    world.clock.advance(days=8)
    action = await world.gateway.propose(FINANCE_1, "mail.send", {"to": "sales"}, run_id="run")
    assert action.code == "policy_denied" and "sign in again" in action.error


async def test_doctor_finds_the_provider_and_compares_the_issuer(world, provider):
    async def checked(issuer):
        file = world.folder / "draftgate.toml"
        file.write_text(f'[sign_in]\nissuer = "{issuer}"\nclient_id = "inbox"')
        return next(one for one in await examine(file) if one.subject == "sign_in")

    right, wrong = await checked(provider.issuer), await checked(provider.issuer + "/")
    assert right.status == "ok" and right.detail.endswith("/signin/oidc/callback")
    assert wrong.status == "error" and "calls itself" in wrong.detail


async def test_an_admin_whose_role_has_lapsed_is_told_so(world, provider):
    await provider.configure(groups='leads = ["admin"]')
    await provider.sign_in(**FIRST, groups=["leads"])
    gateway, action = world.gateway, await world.refund(100, wait=10)  # which no approver sees
    world.clock.advance(days=7)
    for ask in (gateway.pause, gateway.feed, gateway.export, gateway.failed_notices):
        await refused(RolesLapsed, ask(FINANCE_1))
    await refused(RolesLapsed, gateway.receipt(FINANCE_1, action.id))
