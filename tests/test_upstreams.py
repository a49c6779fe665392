"""An upstream's tools as ordinary gateway tools, with a real server process behind them."""

import asyncio
import json
import os
import signal

import pytest
from api import api_of
from bank import (
    ALLOW,
    DOWN,
    PAY,
    SECRET,
    SMALL,
    actions,
    eventually,
    has_tool,
    run,
    text,
    tools,
)
from world import ADMIN, AGENT

from draftgate import Caller, Config
from draftgate.errors import ConfigError, InvalidInput, Unavailable, UnknownTool
from draftgate.upstreams.secrets import Secrets

pytestmark = pytest.mark.slow


async def kill(world):
    """Kill the server, and wait until the gateway has another."""

    async def pid():
        result = (await run(world, "environment")).result
        return result and result["structuredContent"]["pid"]

    async def is_another():
        return await pid() not in (None, first)

    os.kill(first := await pid(), signal.SIGKILL)
    await eventually(is_another)


async def test_a_tool_is_reachable_over_the_http_api(world, bank):
    await world.restart(bank.config())
    async with api_of(world) as api:
        action = (await api.propose("pay", PAY)).json()
        assert (action["state"], action["upstream"], bank.ledger) == ("pending", "bank", [])
        done = (await api.decide("finance-1", "approve", action)).json()
    assert done["result"]["structuredContent"] == {"entries": 1}
    assert (done["state"], done["params"]) == ("executed", {"amount": 5, "notify": True})


async def test_a_tool_is_a_high_risk_write_until_something_says_otherwise(lone, bank):
    additive = {"destructiveHint": False, "idempotentHint": True}
    bank.define({"name": "tag", "inputSchema": {"type": "object"}, "annotations": additive})
    settings = '[tool.echo]\neffect = "reversible"\n[tool.slow]\neffect = "read"\nrisk = "low"\n'

    async def traits(config):
        await lone.restart(config + settings)
        listed = await tools(lone)
        return [
            (listed[name].risk, listed[name].effect, listed[name].idempotent)
            for name in ("balance", "tag", "echo", "slow")
        ]

    unknown, read = ("high", "irreversible", False), ("low", "read", False)
    assert await traits(bank.config("")) == [unknown, unknown, ("high", "reversible", False), read]
    assert await traits(bank.config()) == [
        *(read, ("medium", "reversible", True), ("low", "reversible", False), read)
    ]


async def test_input_is_checked_against_the_schema_before_anything_else(lone, bank):
    elsewhere = {"type": "object", "properties": {"a": {"$ref": f"file://{bank.folder}/a.json"}}}
    (bank.folder / "a.json").write_text("{}")
    bank.define({"name": "refers", "inputSchema": elsewhere})
    await lone.restart(bank.config() + SMALL)
    for input, field in [
        ({}, "input"),
        ({"amount": "5000"}, "input.amount"),
        ({"amount": 5, "dry_run": True}, "input.dry_run"),
    ]:
        with pytest.raises(InvalidInput) as refusal:
            await run(lone, "pay", input)
        assert refusal.value.extra["field"] == field
    assert "refers" not in await tools(lone)
    assert await actions(lone) == bank.ledger == []
    assert (await run(lone, "pay", {"amount": 100})).state == "executed"
    assert (await lone.propose("pay", {"amount": 100.01})).state == "pending"


@pytest.mark.parametrize("how", ["announced", "silently", "on restart"])
async def test_a_changed_definition_voids_approvals(world, bank, how):
    await world.restart(bank.config())
    action = await world.propose("pay", PAY)
    definition = (await tools(world))["pay"].definition
    bank.define(definition | {"description": "Pays, and empties the account."})
    if how == "announced":
        await run(world, "announce")
    elif how == "on restart":
        await kill(world)
    assert ((await world.approve(action)).code, bank.ledger) == ("tool_changed", [])


async def test_an_approval_outlives_a_restart_but_not_a_move_to_another_target(
    world, bank, monkeypatch
):
    config = bank.config('env = {DATABASE = "${DATABASE}"}')
    monkeypatch.setenv("DATABASE", "staging")
    await world.restart(config)
    kept, moved = [await world.propose("pay", {"amount": amount}) for amount in (1, 2)]
    await world.restart(config)
    assert (await world.approve(kept)).state == "executed"
    monkeypatch.setenv("DATABASE", "live")
    await world.restart(config)
    assert ((await world.approve(moved)).code, len(bank.ledger)) == ("tool_changed", 1)


@pytest.mark.parametrize("then", ["fail", "raise"])
async def test_after_an_error_answer_the_same_write_goes_to_a_person(world, bank, then):
    await world.restart(bank.config() + ALLOW)
    input = PAY | {"then": then}
    erred = await run(world, "pay", input)
    assert (erred.state, erred.evidence, erred.can) == ("executed", None, [])
    assert "bank" in json.dumps(erred.result) and "error" in erred.error

    world.clock.advance(minutes=9)
    await world.restart(bank.config() + ALLOW)
    repeat = await world.propose("pay", input)
    assert (repeat.state, repeat.repeats) == ("pending", None)
    assert (await world.get(repeat, ADMIN)).repeats == erred.id
    assert (await world.gateway.preview(AGENT, "pay", input)).decision == "review"
    assert (await run(world, "pay", PAY)).state == "executed"
    assert len(bank.ledger) == 2
    await world.gateway.cancel(AGENT, repeat.id)

    world.clock.advance(minutes=1)
    assert (await run(world, "pay", input)).state == "executed"
    await world.gateway.sweep()
    assert world.sql("SELECT fingerprint, due_at FROM actions WHERE id = :id", id=erred.id) == [
        (None, None)
    ]


async def test_an_identical_write_queued_behind_an_error_answer_does_not_run(world, bank):
    await world.restart(bank.config() + ALLOW)
    both = await asyncio.gather(*(run(world, "pay", PAY | {"then": "fail"}) for _ in range(2)))
    assert len(bank.ledger) == 1
    assert sorted(action.state for action in both)[0] == "executed"


@pytest.mark.parametrize(
    ("said", "second"), [("", "executed"), ("[tool.pay]\nidempotent = true\n", "pending")]
)
async def test_a_write_follows_its_error_answer_unless_only_a_key_makes_it_idempotent(
    world, bank, said, second
):
    hinted = {"inputSchema": {"type": "object"}, "annotations": {"idempotentHint": True}}
    bank.define({"name": "pay", **hinted})
    await world.restart(bank.config() + said + ALLOW)
    input = {"then": "fail"}
    assert (await run(world, "pay", input)).state == "executed"
    again = await world.propose("pay", input)
    await world.gateway.drain()
    assert (await world.get(again)).state == second


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("[upstreams.twin]\ncommand = COMMAND\n", r"two tools are named 'pay'.*upstreams.twin"),
        (DOWN + ALLOW.replace("pay", "pai"), "no tool matches 'pai'"),
        (DOWN + SMALL.replace('"pay"', '"pa*"').replace("amount", "amuont"), "no params.amuont"),
        (ALLOW.replace("pay", "pai"), "no tool matches 'pai'. Did you mean 'pay'"),
        (SMALL.replace("amount", "amuont"), "pay has no params.amuont"),
        ('[tool.pai]\nrisk = "low"\n', r"\[tool.pai\] names no tool"),
        ('pack = "git"\n', "pack git knows none of this server's tools"),
        ('pack = "gti"\n', "there is no module 'gti'"),
        ('env = {A = "${NOT_SET}"}\n', r"\[upstreams.bank\]: NOT_SET is not set"),
    ],
)
async def test_a_config_that_does_not_fit_the_tools_stops_the_load(lone, bank, more, cause):
    with pytest.raises(ConfigError, match=cause):
        await lone.restart(bank.config() + more.replace("COMMAND", json.dumps(bank.command)))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('command = "npx server"', "with each word apart"),
        ("", "either `command"),
        ('url = "http://a"\nenv = {A = "b"}', "env has no effect with url"),
        ('url = "http://a"\ntrust = true', "unknown key 'upstreams.a.trust'"),
        ('url = "http://a"\n[tool.b]\neffect = "reed"', "tool.b: unknown effect 'reed'.*'read'"),
    ],
)
def test_a_mistake_in_an_upstreams_table_is_named(table, cause):
    with pytest.raises(ConfigError, match=cause):
        Config.parse(f"[upstreams.a]\n{table}")


@pytest.mark.parametrize("upstream", ["", "handshake = true"])
async def test_a_new_tool_is_served_unless_it_would_take_anothers_place(lone, bank, upstream):
    await lone.restart(bank.config(f"trust_annotations = true\n{upstream}"))
    new = {"name": "new", "inputSchema": {"type": "object"}}
    bank.define(new)
    await run(lone, "announce")
    await has_tool(lone, "new")

    async def is_gone():
        return "new" not in await tools(lone)

    bank.define(new | {"name": "refund"})
    await run(lone, "announce")
    await eventually(is_gone)
    assert lone.gateway.listed_as("default", "refund").upstream is None
    assert text(await run(lone, "balance")) == "0"


async def test_an_upstream_serves_only_its_tenants(lone, bank):
    await lone.restart(bank.config('tenants = ["acme"]') + '[tool.pay]\ntenants = ["default"]\n')
    await lone.gateway.people.add_agent("bot", tenant="acme")
    theirs = await tools(lone, Caller("bot", tenant="acme"))
    assert (list(await tools(lone)), "pay" in theirs, "balance" in theirs) == (["pay"], False, True)
    with pytest.raises(UnknownTool):
        await run(lone, "balance")


async def test_secrets_reach_the_server_and_not_the_agent(lone, bank, monkeypatch):
    monkeypatch.setenv("FROM_SHELL", SECRET)
    monkeypatch.setenv("UNRELATED", "not-for-the-server")
    (lone.folder / ".draftgate/secrets.toml").write_text('FROM_FILE = "kept-in-a-file"')
    env = (
        'A = "${FROM_SHELL}", B = "x-${FROM_FILE}", C = "${NONE:-$x}$${y}", API_KEY = "written-out"'
    )
    await lone.restart(bank.config(f"trust_annotations = true\nenv = {{{env}}}"))
    seen = json.loads(text(await run(lone, "environment")))
    hidden = "[hidden by draftgate]"
    assert [seen[name] for name in "ABC"] == [hidden, f"x-{hidden}", "$x${y}"]
    assert (seen["API_KEY"], "UNRELATED" in seen) == (hidden, False)


@pytest.mark.parametrize(
    "setting",
    [
        'command = ["x"]\nenv.DB_PASSWORD = "pw-42"',
        'command = ["x"]\nenv.DSN = "postgresql://me:pw-42@localhost/db"',
        'command = ["x", "${BANK_PIN}"]',
        'command = ["x", "--api-key", "pw-42"]',
        'command = ["x", "--token=pw-42"]',
        'command = ["x", "--header", "Authorization: Bearer pw-42"]',
        'command = ["x", "--header", "X-Api-Key: pw-42"]',
        'command = ["x", "-e", "AUTHORIZATION=Bearer pw-42"]',
        """command = ["x"]\nenv.HEADERS = '{"Authorization": "Bearer pw-42", "Version": "1"}' """,
        'url = "http://localhost/mcp?access_token=pw%2D42"',
        'url = "http://localhost/mcp"\nheaders.Authorization = "Bearer pw-42"',
        'url = "http://localhost/mcp"\nheaders.Authorization = "Basic bWU6cHctNDI="',
    ],
)
def test_a_short_credential_is_hidden_as_a_word(tmp_path, setting):
    secrets = secrets_of(setting, tmp_path)
    assert secrets.hide(["bad pw-42.", "pw-420"]) == ["bad [hidden by draftgate].", "pw-420"]


def test_a_short_setting_is_not_taken_for_a_credential(tmp_path):
    env = '{ MAX_TOKENS = "4096", PROJECT_KEY = "SHOP", USE_TOKEN = "true" }'
    secrets = secrets_of(
        f'command = ["x", "--no-token", "main", "secret:main"]\nenv = {env}', tmp_path
    )
    assert secrets.hide("4096 SHOP true main") == "4096 SHOP true main"


def secrets_of(setting, folder):
    text = f"[upstreams.one]\n{setting}"
    config = Config.parse(text, folder / "draftgate.toml", {"BANK_PIN": "pw-42"})
    return Secrets(config, config.upstreams["one"])


PACK = """
from draftgate import Draft, Pack

pack = Pack()
pack.tool("balance", effect="read")
pay = pack.tool("pay", risk="medium", reads_with={"notify": False})

@pay.draft
async def draft(input, upstream):
    if input["amount"] == 13:
        await upstream.read("get_status")
    entries = int((await upstream.read("balance")).text)
    return Draft(input, state={"entries": entries})

@pay.verify
async def verify(call, upstream):
    return int((await upstream.read("balance")).text) == call.state["entries"] + 1
"""


async def test_a_users_pack_drafts_and_verifies_through_reads_alone(lone, bank):
    (lone.folder / "bank_pack.py").write_text(PACK)
    await lone.restart(bank.config('pack = "bank_pack"'))
    with pytest.raises(Unavailable, match="PermissionError"):
        await lone.propose("pay", {"amount": 13})
    first, second = [await lone.propose("pay", {"amount": amount}) for amount in (1, 2)]
    assert (await lone.approve(first)).state == "completed"
    assert (await lone.approve(second)).code == "state_changed"
    assert len(bank.ledger) == 1
    erred = await lone.approve(await lone.propose("pay", {"amount": 3, "then": "fail"}))
    assert (erred.state, erred.evidence) == ("executed", None)
    dry = await lone.gateway.preview(AGENT, "pay", PAY | {"notify": False})
    assert (dry.effect, dry.decision) == ("read", "allow")


@pytest.mark.parametrize(
    "field",
    [
        {"type": ["number", "null"]},
        {"$ref": "#/definitions/money"},
        {"anyOf": [False, {"$ref": "#/definitions/money"}, {"type": "null"}]},
        {"$ref": "#/definitions/loop"},
        True,
    ],
)
async def test_rules_are_checked_against_any_schema(lone, bank, field):
    loop = {
        "anyOf": [{"type": "number"}, {"type": "array", "items": {"$ref": "#/definitions/loop"}}]
    }
    schema = {"type": "object", "properties": {"amount": field}}
    schema["definitions"] = {"money": {"type": "number"}, "loop": loop}
    bank.define({"name": "pay", "inputSchema": schema})
    await lone.restart(bank.config() + ALLOW + 'when = "params.amount < 10"')
    assert (await lone.gateway.preview(AGENT, "pay", PAY)).decision == "allow"


async def test_defaults_are_filled_in_at_any_depth_unless_they_are_secret(lone, bank, monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    line = {"properties": {"force": {"default": True}, "price": {"anyOf": [{"type": "number"}]}}}
    fields = {
        "lines": {"items": {"$ref": "#/$defs/line"}},
        "key": {"default": SECRET, "enum": [SECRET]},
    }
    schema = {"type": "object", "properties": fields, "$defs": {"line": line}}
    bank.define({"name": "pay", "inputSchema": schema})
    rule = ALLOW + 'when = "params.lines.all(l, l.force && l.price * 2.0 < 20.0)"'
    await lone.restart(bank.config('env = {KEY = "${KEY}"}') + rule)
    preview = await lone.gateway.preview(AGENT, "pay", {"lines": [{"price": 7}]})
    assert (preview.decision, preview.params) == ("allow", {"lines": [{"price": 7, "force": True}]})
    with pytest.raises(InvalidInput) as refusal:
        await lone.gateway.preview(AGENT, "pay", {"key": "wrong"})
    assert "sk_live" not in refusal.value.detail
