"""Pausing writes, and tokens that are limited or delegate, from the command line."""

import json
import re
from datetime import UTC, datetime

import pytest
from controlled import paid, refund, refused, rules, swept
from desktop import OWNER, Desktop, action_of
from terminal import HIDDEN, TRICKS, cli, process
from test_mcp_stdio import HELLO, line, pipes
from world import CLERK

from draftgate import AsyncClient, Caller, Config, errors

ELSEWHERE = Caller("helpdesk", tenant="other")
CONFIG = f'{rules()}\n[tool.refund]\ntenants = ["default", "other"]'


@pytest.fixture
async def site(world, serve, monkeypatch):
    """The commands open its database, and go by the real time."""
    world.clock.now = datetime.now(UTC)
    await serve(CONFIG)
    await world.gateway.people.add_agent(ELSEWHERE.name, tenant=ELSEWHERE.tenant)
    (world.folder / "draftgate.toml").write_text(CONFIG)
    monkeypatch.chdir(world.folder)
    return world


async def pauses():
    found = json.loads(await cli("pauses", "--json"))["items"]
    return [(one["tenant"], one["tool"], one["agent"]) for one in found]


async def propose(site, amount, by):
    await site.propose("refund", site.shop.order(amount), by)
    await site.gateway.drain()


async def let_time_pass(site):
    site.clock.advance(minutes=5)  # past the real time, at which a resumed action falls due
    await site.gateway.sweep()
    await site.gateway.drain()


async def test_a_bare_pause_stops_every_tenant(site):
    assert (await process("pause", "--note", TRICKS))[0] == 0
    assert await pauses() == [(tenant, None, None) for tenant in ("(new)", "default", "other")]
    assert not HIDDEN.search(listed := await cli("pauses")) and "⟨U+202E⟩" in listed
    held = await refund(site, 1)
    await propose(site, 2, ELSEWHERE)
    assert ((await swept(site, held)).paused, paid(site)) == (True, [])
    person = ("--url", site.gateway.url, "--token", await site.gateway.tokens.for_person("clerk"))
    assert "approved (writes are paused)" in await cli("show", held.id, *person)
    assert "approved (paused)" in await cli("list", *person)

    await cli("resume", "--tenant", "other")
    await let_time_pass(site)
    assert paid(site) == [2]
    assert await process("resume") == (0, "Resumed.\n")
    await let_time_pass(site)
    assert (paid(site), await pauses()) == ([2, 1], [])


async def test_a_pause_holds_for_a_tenant_that_has_nobody_yet(site):
    (site.folder / "draftgate.toml").write_text(config := CONFIG.replace('"other"', '"new"'))
    await site.gateway.reload(Config.parse(config, site.gateway.config.path))
    await cli("pause")
    await site.gateway.people.add_agent("helpdesk", tenant="new")
    await propose(site, 1, Caller("helpdesk", tenant="new"))
    assert paid(site) == []
    await cli("resume")
    await let_time_pass(site)
    assert paid(site) == [1]


async def test_the_pause_for_new_tenants_is_lifted_by_the_name_that_is_listed(site):
    await cli("pause")
    await cli("resume", "--tenant", "(new)")
    assert await pauses() == [("default", None, None), ("other", None, None)]


async def test_a_narrow_pause_outlasts_a_bare_resume_which_says_so(site):
    await cli("pause", "--agent", "helpdesk")
    await refund(site, 1)
    await propose(site, 2, CLERK)
    await propose(site, 3, ELSEWHERE)
    await cli("pause", "--tool", "refund")
    await propose(site, 4, ELSEWHERE)
    status, said = await process("resume")
    assert (status, "No pause was made" in said, "still stand" in said) == (0, True, True)
    await let_time_pass(site)
    assert (paid(site), len(await pauses())) == ([2, 3], 4)

    assert "helpdesk" in await cli("resume", "--tool", "refund")
    await let_time_pass(site)
    assert paid(site) == [2, 3, 4]
    await cli("resume", "--agent", "HELPDESK")
    await let_time_pass(site)
    assert paid(site) == [2, 3, 4, 1]


async def test_a_misspelt_pause_is_refused(site):
    for option in ("--tool=refnud", "--agent=helpdsk", "--agent=clerk", "--tenant=othr", "--tool="):
        await refused(errors.Problem, cli("pause", option))
    assert await pauses() == []


async def test_a_token_is_limited_to_tools_and_a_time(site):
    limits = ("--tool", "order.*", "--tool", "mail.send", "--expires-in", "1h")
    token = await cli("token", "create", "--agent", "bot", "--for", "clerk", *limits)
    await cli("token", "create", "--agent", "host", "--delegate")
    await cli("token", "create", "--agent", "brief", "--expires-in", "1ms")
    listed = await cli("token", "list")
    assert re.search(r"bot for clerk +order\.\*, mail\.send .* UTC .* UTC +active", listed)
    assert re.search(r"host \(delegate\) +all .* never +active", listed)
    assert re.search("brief .* expired", listed)

    async with AsyncClient(site.gateway.url, token) as bot:
        assert {tool.name for tool in await bot.tools()} == {"order.get", "mail.send"}
        await refused(errors.Forbidden, bot.call("refund", site.shop.order(50), run_id="run"))
        site.clock.advance(hours=2)
        await refused(errors.Unauthenticated, bot.tools())
    assert paid(site) == []


@pytest.mark.slow
async def test_a_host_names_the_person_for_the_bridge(tmp_path, monkeypatch):
    with Desktop(tmp_path, monkeypatch) as desktop:
        desktop.configure()
        for name in ("出纳", OWNER):  # first, for someone alone may confirm their own requests
            desktop.run("user", "add", name, "--role", "approver")
        desktop.add()
        token = desktop.run("token", "create", "--agent", "host", "--delegate").stdout.strip()
        host = {"DRAFTGATE_TOKEN": token}
        async with desktop.window("--on-behalf-of", "出纳", environ=host) as window:
            pending = action_of(await window.call_tool("book", {"entry": "rent"}))
        with desktop.person("出纳") as person, pytest.raises(errors.SelfApproval):
            person.approve(person.get(pending["id"]))
        assert desktop.ledger() == []
        done = desktop.approve(pending["id"])
        assert (done.agent, done.requester, desktop.ledger()) == ("host", "出纳", ["rent"])

        for environ, advice in [
            (host, "needs --on-behalf-of"),
            (host | {"DRAFTGATE_ON_BEHALF_OF": "nobody"}, "unknown or disabled"),
            (host | {"DRAFTGATE_ON_BEHALF_OF": "a\nb"}, "a person's name"),
            ({"DRAFTGATE_ON_BEHALF_OF": "出纳"}, "--delegate"),
        ]:
            with pipes(**environ) as bridge:
                assert advice in bridge.ask(line("initialize", HELLO, id=1))["error"]["message"]
