"""However a name is spelled, and through whichever door, it is one person with one vote."""

from urllib.parse import quote

import pytest
from api import api_of, refusal
from controlled import refused
from terminal import cli
from visiting import words

from draftgate import Caller, Config, errors
from draftgate.canonical import fold
from draftgate.core.lint import suggest
from draftgate.core.people import Account, check_name
from draftgate.gateway.slack_links import set_account
from draftgate.identity.links import linked
from draftgate.states import ON_BEHALF_OF

ZOE, DECOMPOSED = "Zoë", "Zoe\u0308"
OTHERS = ["zoë", "ZOË", "zoe\u0308", "\uff3a\uff4fë"]


@pytest.fixture
def database():
    """Names are folded before any database sees them."""


@pytest.fixture
async def zoe(world):
    return await world.gateway.people.add(ZOE, ["finance"])


async def zoes(world):
    return [one.name for one in await world.gateway.people.all() if fold(one.name) == "zoë"]


async def test_the_command_line_adds_her_once_and_she_votes_once(world, zoe, monkeypatch):
    monkeypatch.chdir(world.folder)
    (world.folder / "draftgate.toml").touch()
    action = await world.refund(200_000)
    await cli("user", "add", DECOMPOSED, "--role", "finance")
    for name in OTHERS:
        await refused(errors.InvalidInput, cli("user", "add", name), "Zoë already exists")
        token = await cli("token", "create", "--user", name)
        assert await world.gateway.tokens.authenticate(token.strip()) == Caller(ZOE)
        action = await world.approve(action, Caller(name), wait=0)
    assert (action.state, [vote.by for vote in action.approvals]) == ("pending", [ZOE])


async def test_the_admins_page_adds_her_once(world, zoe, visit):
    admin = await visit("admin")
    for name in OTHERS:
        page = await admin.submit(await admin.get("/people"), "add", {"Name": name})
        assert page.status_code == 422, words(page)
    assert await zoes(world) == [ZOE]


async def test_slack_accounts_under_any_spelling_are_hers(world, zoe):
    store = world.gateway.store
    accounts = [Account("slack", "T1", f"U{number}") for number in range(len(OTHERS))]
    for name, account in zip(OTHERS, accounts, strict=True):
        await set_account(store, "default", name, account)
    holders = await store.read("default", lambda batch: [linked(batch, one) for one in accounts])
    assert holders == [None, None, None, zoe]


async def test_she_cannot_approve_what_was_asked_for_her_in_another_spelling(world, zoe):
    async with api_of(world) as api:
        api.tokens["host"] = await world.gateway.tokens.for_agent("host", delegate=True)
        api.tokens[ZOE] = await world.gateway.tokens.for_person(ZOE)
        for name in OTHERS:
            order = world.shop.order(5000, owner=ZOE)
            body = {"tool": "refund", "input": order, "run_id": "run"}
            headers = {ON_BEHALF_OF: quote(name)}
            action = (await api.send("host", "POST", "/v1/actions", headers, json=body)).json()
            assert (action["requester"], action["state"]) == (ZOE, "pending")
            assert refusal(await api.decide(ZOE, "approve", action)) == (403, "self_approval")


@pytest.mark.parametrize("name", ["प्रिया", "สมศักดิ์", "Ọ̀ṣun", "Straße", "Παΐσιος"])
def test_a_name_in_any_script_is_the_same_in_capitals(name):
    assert check_name(name) == name and fold(check_name(name.upper())) == fold(name)


@pytest.mark.parametrize("name", ["alice\u3164", "ali\u034fce", "alice\ufe0f", "\u0301alice"])
def test_what_cannot_be_seen_makes_no_new_name(name):
    with pytest.raises(ValueError, match="is not a name"):
        check_name(name)


async def test_a_role_is_the_same_however_its_accents_were_typed(world):
    config = Config.parse('defaults.approvers = ["tre\u0301sor"]')
    person = await world.gateway.people.add("new", ["tre\u0301sor", "trésor"])
    assert config.defaults.approvers == list(person.roles) == ["trésor"]
    assert "accents" in suggest("tre\u0301sor", person.roles)
