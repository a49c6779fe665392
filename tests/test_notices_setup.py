"""Channels in the config, and `draftgate channel`."""

import json

import pytest
from notified import channel, deliver, give_addresses
from receivers import PASSWORD, SIGNING, smtp_server
from terminal import cli, process
from world import RULES, SETTINGS

from draftgate import Config
from draftgate.errors import ConfigError
from support.slack import Slack, shown

URL = "http://127.0.0.1:9/dummyToken"
MAIL = {"host": "localhost", "sender": "gate@example.com"}


def slack(**settings):
    return channel("slack_webhook", **{"url": URL} | settings)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[channels.out]\nurl = 'x'", "channels.out.type is missing. Choose from: apprise, mail"),
        (channel("slak_webhook"), "channels.out: unknown type 'slak_webhook'. Did you mean"),
        (channel("webhook", url=URL), "channels.out.secret is missing"),
        (slack(rule=["refunds"]), "unknown key 'channels.out.rule'. Did you mean 'rules'?"),
        (slack(rules=["refund"]), "no rule or budget is named \"refund\". Did you mean 'refunds'?"),
        (slack(url="http://example.com/dummyToken"), "url must start with https://"),
        (channel("webhook", url="HTTP://10.0.0.1", secret=SIGNING), "set allow_http = true"),
        (slack(rules="refunds"), "channels.out.rules must be a list"),
        (slack(notices=["outcomes"]), "channels.out: unknown notices 'outcomes'. Did you mean"),
        (slack(language="zh"), "channels.out: unknown language 'zh'. Choose from: en, zh-Hans"),
        (slack(tenants=["Acme"]), "'Acme' is not a tenant"),
        ("[[channels]]\ntype = 'mail'", "write each channel under [channels.NAME]"),
        (channel("mail", **MAIL | {"host": "example.com"}, security="none"), "channels.out: secur"),
        (channel("mail", **MAIL, password="dummyToken"), "both username and password"),
        (channel("mail", **MAIL | {"host": "${HOST}"}), "only in credentials. Write host out"),
        (channel("mail", **MAIL | {"sender": "${WHO}@example.com"}), "Write sender out"),
        (channel("mail", **MAIL, ca_file="${FOLDER}/ca.pem"), "Write ca_file out"),
        (channel("mail", **MAIL | {"host": "localhost:587"}), "write host alone"),
        (channel("mail", **MAIL | {"host": "smtp://localhost"}), "write host alone"),
        (channel("mail", **MAIL, port=465), 'port 465 needs security = "tls"'),
    ],
)
def test_a_mistake_is_explained_at_load(text, said):
    with pytest.raises(ConfigError) as refusal:
        Config.parse(RULES + text)
    assert said in str(refusal.value) and "dummyToken" not in str(refusal.value)
    assert "?." not in str(refusal.value)


def test_plain_http_may_be_allowed():
    config = Config.parse(RULES + slack(url="http://example.com", allow_http=True))
    assert config.channels["out"].url == "http://example.com"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (slack(url="${NO_SUCH_VARIABLE}"), "NO_SUCH_VARIABLE is not set"),
        (slack(url="${NO_SUCH_VARIABLE:-http://hooks.invalid/dummyToken}"), "url must start with"),
        (slack(url="hooks/dummyToken"), "url must be a URL"),
        (slack(tools=["refnud"]), "no tool matches 'refnud'. Did you mean 'refund'?"),
        (channel("webhook", url=URL, secret="dummyToken"), "secret must be whsec_"),
        (channel("webhook", url=URL, secret=f"{SIGNING} whsec_dummyToken"), "secret must be"),
        (channel("apprise", url="nosuch://dummyToken"), "url is not one that Apprise knows"),
        (channel("mail", **MAIL | {"sender": "nobody"}), "sender must be an address"),
        (channel("mail", **MAIL, ca_file="missing.pem"), "ca_file: "),
        (channel("mail", **MAIL, username="${NO_ONE}", password="x"), "NO_ONE is not set"),
    ],
)
async def test_a_mistake_stops_the_gateway_from_opening(lone, text, said, caplog):
    with pytest.raises(ConfigError) as refusal:
        await lone.restart(RULES + text)
    assert f"channels.out: {said}" in str(refusal.value)
    assert "dummyToken" not in f"{refusal.value}{caplog.text}"


@pytest.mark.parametrize("host", ["smtp-1.example.com", "127.0.0.1", "::1"])
def test_a_mail_host_is_a_name_or_an_address(host):
    assert Config.parse(channel("mail", **MAIL | {"host": host}, port=465, security="tls")).channels


async def test_a_reload_cannot_take_away_a_rule_that_a_channel_goes_by(lone):
    config = RULES + slack(rules=["large refunds"])
    await lone.restart(config)
    with pytest.raises(ConfigError, match="channels change only on a restart"):
        await lone.gateway.reload(Config.parse(SETTINGS + config.replace("large", "big")))


@pytest.mark.slow
async def test_the_commands_send_a_test_notice_and_list_failures(world, monkeypatch):
    monkeypatch.chdir(world.folder)
    async with Slack() as server, smtp_server(world.folder) as mailbox:
        config = RULES + slack(url=server.hook_url) + mailbox.config
        (world.folder / "draftgate.toml").write_text(config)
        (world.folder / ".draftgate" / "secrets.toml").write_text(f'SMTP_PASSWORD = "{PASSWORD}"')
        await world.restart(config)
        await give_addresses(world)

        await cli("channel", "test", "out")
        await cli("channel", "test", "mail", "--to", "admin")
        assert "test notice" in shown(server.posted[0])
        assert mailbox.recipients == ["admin@example.com"]
        server.fail(410, "channel_is_archived")
        assert await process("channel", "test", "out") == (
            1,
            "Error: The answer was HTTP 410 (channel_is_archived).\n",
        )
        assert "--to" in (await process("channel", "test", "mail"))[1]

        server.fail(500, "rollup_error")
        action = await world.refund()
        await deliver(world)
    assert action.id in await cli("channel", "failures")
    [failed] = json.loads(await cli("channel", "failures", "--json"))["items"]
    assert failed["error"] == "The answer was HTTP 500 (rollup_error)."
    assert await cli("channel", "failures", "--tenant", "acme") == ""
