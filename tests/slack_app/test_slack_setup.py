"""The Slack app in the config, and `draftgate slack`."""

import json
import re
import subprocess
import sys

import pytest
from chatting import member
from controlled import paid
from manual import blocks
from notified import channel
from terminal import cli
from world import ADMIN, RULES, SETTINGS

from draftgate import Config
from draftgate.errors import ConfigError, DraftgateError
from draftgate.identity import Accounts, Change
from support.slack import shown

NOWHERE = "http://127.0.0.1:9"
USUAL = {"team": "T0HOME", "channel": "C0HERE", "api_url": NOWHERE, "hooks_url": NOWHERE}


def app(**settings):
    given = USUAL | {"bot_token": "xoxb-dummy", "app_token": "xapp-dummy"} | settings
    return channel("slack_app", **{key: one for key, one in given.items() if one is not None})


@pytest.fixture
async def operator(world, chat, monkeypatch):
    await chat.open()
    (file := world.folder / "draftgate.toml").write_text(SETTINGS + chat.config)
    monkeypatch.setenv("DRAFTGATE_CONFIG", str(file))


async def accounts(name):
    return re.findall(r"slack +(\w+) +(\w+)", await cli("user", "account", name))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (app(channel="#approvals"), "channel must be the channel's id"),
        (app(team="example"), "team must be the workspace's id"),
        (app(app_token=None), "give either app_token"),
        (app(signing_secret="dummy"), "give either app_token"),
        (app(api_url="http://example.com/api/"), "must be https://"),
        (app(hooks_url="example.com"), "must be https://"),
    ],
)
def test_a_mistake_is_explained_at_load(text, said):
    with pytest.raises(ConfigError, match=said) as refusal:
        Config.parse(text)
    assert "dummy" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (app(bot_token="${NO_SUCH_VARIABLE}"), "NO_SUCH_VARIABLE is not set"),
        (app(bot_token="xapp-dummy"), "bot_token must start with xoxb-"),
        (app(app_token="xoxb-dummy"), "app_token must start with xapp-"),
        (app(app_token=None, signing_secret=" "), "signing_secret is empty"),
    ],
)
async def test_a_wrong_credential_stops_the_gateway_from_opening(lone, text, said):
    with pytest.raises(ConfigError, match=f"channels.out: {said}") as refusal:
        await lone.restart(RULES + text)
    assert "dummy" not in str(refusal.value) + repr(Config.parse(text))


WITHOUT_THE_EXTRA = """
import asyncio, sys
sys.modules.update(slack_sdk=None, aiohttp=None)
import draftgate.cli
from draftgate import Config, Gateway, create_app, slack

async def main():
    gateway = Gateway(Config.parse(sys.argv[1]))
    create_app(gateway)
    async with gateway, slack.listening(gateway):
        print("open")

asyncio.run(main())
"""


@pytest.mark.parametrize("text", ["", app(), app(app_token=None, signing_secret="dummy")])
def test_without_the_extra_a_gateway_runs_or_says_what_to_install(tmp_path, text):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, text]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "pip install 'draftgate[slack]'" in done.stderr if text else done.stdout == "open\n"


def test_the_documented_config_loads_and_the_manifest_asks_for_one_scope():
    assert {bool(Config.parse(text).channels) for text in blocks("slack", "toml")} == {True}
    [manifest] = map(json.loads, blocks("slack", "json"))
    assert manifest["oauth_config"]["scopes"] == {"bot": ["chat:write"]}


@pytest.mark.usefixtures("operator")
class TestCommands:
    async def test_a_test_notice_is_posted(self, chat):
        await cli("channel", "test", "chat")
        assert "test notice" in shown(chat.slack.messages[0])

    async def test_a_test_finds_the_wrong_workspace(self, world, chat):
        (world.folder / "draftgate.toml").write_text(chat.config.replace('"T0HOME"', '"T0WRONG"'))
        with pytest.raises(DraftgateError, match="T0WRONG, but bot_token belongs to workspace T0H"):
            await cli("channel", "test", "chat")

    async def test_a_test_finds_a_wrong_app_token(self, world, chat, monkeypatch):
        text = chat.config.replace("signing_secret", "app_token")
        (world.folder / "draftgate.toml").write_text(text)
        await cli("channel", "test", "chat")
        monkeypatch.setenv("T0HOME_app_token", "xapp-wrong")
        with pytest.raises(DraftgateError, match="Check app_token"):
            await cli("channel", "test", "chat")

    async def test_everyone_whom_the_provider_added_is_linked_at_once(self, world, chat):
        for name in ("clerk-2@example.com", "typed@example.com"):
            await world.gateway.people.add(name, email=name)
        await Accounts(world.gateway.store).set("clerk-2@example.com", "https://example.com", "1")
        with pytest.raises(DraftgateError, match="Did you mean clerk-2@example"):
            await cli("slack", "link", "clerk-2", "U0CLERK2")
        chat.slack.add_member("U0CLERK2", "clerk-2@example.com")
        chat.slack.add_member("U0TYPED", "typed@example.com")
        await cli("slack", "link-all")
        assert await accounts("clerk-2@example.com") == [("T0HOME", "U0CLERK2")]
        assert await accounts("typed@example.com") == []

    async def test_a_link_replaces_the_earlier_one_and_can_be_removed(self, world, chat):
        await cli("slack", "link", "finance-1", "U0NEW")
        await cli("slack", "link", "finance-1", "U0AWAY", "--team", "T0GUESTS")
        assert sorted(await accounts("finance-1")) == [("T0GUESTS", "U0AWAY"), ("T0HOME", "U0NEW")]
        await world.refund()
        message = await chat.message()
        assert "not linked" in await chat.click(message, "approve", "finance-1")
        assert await chat.click(message, "approve", "new") is None and paid(world) == [5000]
        await cli("slack", "unlink", "finance-1")
        assert await accounts("finance-1") == [] and await accounts("finance-2")

    async def test_a_wrong_link_is_refused(self):
        for words, said in [
            (("intern", member("finance-1")), "linked to finance-1"),
            (("helpdesk", "U0NEW"), "is an agent"),
            (("nobody", "U0NEW"), "Nobody"),
            (("intern", "@intern"), "give a member id"),
            (("intern", "U0NEW", "--team", "home"), "workspace's id"),
            (("intern", "U0NEW", "--tenant", "acme"), "no slack_app channel"),
            (("intern", "a@example.com", "--team", "T0GUESTS"), "no slack_app channel"),
            (("intern", "a@example.com"), "No active account"),
        ]:
            with pytest.raises(DraftgateError, match=said):
                await cli("slack", "link", *words)
        assert await accounts("intern") == [("T0HOME", member("intern"))]

    async def test_an_address_finds_only_a_confirmed_full_member(self, chat):
        for number, traits in enumerate(
            [
                {"is_email_confirmed": False},
                {"is_email_confirmed": None},
                {"is_restricted": True},
                {"is_bot": True},
                {"team_id": "T0GUESTS"},
            ]
        ):
            chat.slack.add_member("U0DOUBTFUL", email := f"{number}@example.com", **traits)
            with pytest.raises(DraftgateError, match="link it by its member id"):
                await cli("slack", "link", "finance-1", email)
        chat.slack.add_member("U0FOUND", "finance@example.com")
        await cli("slack", "link", "finance-1", "Finance@example.com")
        assert await accounts("finance-1") == [("T0HOME", "U0FOUND")]

    async def test_an_address_that_an_admin_sets_links_nobody(self, world, chat):
        await cli("slack", "unlink", "finance-1")
        chat.slack.add_member(member("thief"), "thief@example.com")
        change = Change("finance-1", email="thief@example.com")
        await world.gateway.administration.change(ADMIN, change)
        await world.refund()
        assert "not linked" in await chat.click(await chat.message(), "approve", "thief")
        assert paid(world) == []
