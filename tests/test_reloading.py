"""Taking on new rules without a restart: by SIGHUP in real servers, and by `Gateway.reload`."""

import asyncio
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from bank import eventually, has_tool, mcp_client
from controlled import at_rest, refund, rules
from test_cli import cli, in_an_empty_folder, process, serving  # noqa: F401
from vetted import rule, write_site
from world import AGENT, RULES, SETTINGS

from draftgate import Client, Config, errors

pytestmark = pytest.mark.slow

NOTES = rule("notes", "review", tools=["note"])


def paying(most):
    return rule("small", "allow", f"params.amount <= {most}")


def hang_up(server):
    """What the log says, up to how the reload ended."""
    server.send_signal(signal.SIGHUP)
    said = ""
    while "reloaded from" not in said and "old rules stay" not in said:
        said += (line := server.stderr.readline())
        assert line, said
    return said


@pytest.fixture
def node(tmp_path):
    write_site(tmp_path, paying(100), NOTES)
    cli("user", "add", "lead", "--role", "approver")
    tokens = [cli("token", "create", who).strip() for who in ("--agent=bot", "--user=lead")]

    @contextmanager
    def node():
        with serving() as server, ExitStack() as clients:
            server.agent, server.lead = (
                clients.enter_context(Client(server.url, token, retry_for=0)) for token in tokens
            )
            yield server

    return node


def decision(server, amount):
    return server.agent.preview("pay", {"amount": amount}).decision


def approve(server, action):
    return server.lead.approve(action.id, digest=action.digest, wait=10)


def test_new_rules_take_effect_and_void_only_what_they_decide(database, node, tmp_path):
    with node() as server:
        agent = server.agent
        pending = agent.propose("note", {"text": "a"}, run_id="r")
        approved = agent.propose("note", {"text": "b"}, run_id="r", execute="manual")
        payment = agent.propose("pay", {"amount": 500}, run_id="r")
        assert (approve(server, approved).state, decision(server, 50)) == ("approved", "allow")

        write_site(tmp_path, NOTES.replace('"notes"', '"renamed"'), paying(10))
        assert "reloaded from" in hang_up(server)
        assert decision(server, 50) == "review"
        assert approve(server, pending).state == "executed"
        assert agent.execute(approved.id, approved.input, run_id="r", wait=10).state == "executed"
        assert approve(server, payment).code == "policy_changed"


def test_a_broken_file_keeps_the_old_rules_and_the_log_says_why(database, node, tmp_path):
    file = write_site(tmp_path, paying(10))
    good = file.read_text()
    faults = {
        good + "[[": "not valid TOML",
        good.replace("amount", "amonut"): "Did you mean 'amount'?",
        good.replace("allow", "alow"): "Did you mean 'allow'?",
        good + '[tool.pay]\nrisk = "low"': "in [tool.pay], only mode and tenants",
        good + "deep = " + "[" * 5000: "RecursionError",
        "": "only a restart stops serving tools_",
    }
    with node() as server:
        for text, why in faults.items():
            file.write_text(text)
            said = hang_up(server)
            assert "old rules stay" in said and why in said
            assert (decision(server, 10), decision(server, 11)) == ("allow", "review")
        file.unlink()
        assert "No such file" in hang_up(server)

        file.write_text(
            good.replace("<= 10", "<= 20") + "[limits]\nnesting = 9\n[server]\nport = 1"
        )
        assert "limits.nesting and server.port" in hang_up(server)
        assert decision(server, 11) == "allow"


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_two_nodes_change_over_and_back(database, node, tmp_path):
    with node() as first, node() as second:
        pending = second.agent.propose("note", {}, run_id="r")
        write_site(tmp_path, paying(10), NOTES)
        hang_up(first)
        with pytest.raises(errors.Unavailable, match="draftgate reload"):
            decision(second, 50)
        assert approve(second, pending).state == "executed"  # by the first

        # The second's own file is still the old one when something, such as logrotate, signals it.
        write_site(tmp_path, paying(100), NOTES)
        assert "have replaced this node's" in hang_up(second)
        assert decision(first, 50) == "review"

        write_site(tmp_path, paying(10), NOTES)
        assert "have replaced this node's" not in hang_up(second)
        assert decision(first, 50) == decision(second, 50) == "review"

        write_site(tmp_path, paying(100), NOTES)
        hang_up(first), hang_up(second)
        assert decision(first, 50) == decision(second, 50) == "allow"


def test_the_command_checks_and_reports_and_a_stale_gateway_is_pointed_out(
    database, node, tmp_path
):
    def is_pointed_out():
        doctor, check = cli("doctor", "--json"), cli("policy", "check")
        assert ("draftgate reload" in doctor) is ("rules_not_active" in check)
        return "rules_not_active" in check

    with node() as server:
        file = write_site(tmp_path, paying(10), NOTES)
        good = file.read_text()
        assert is_pointed_out()
        for text, why in {
            good.replace("amount", "amonut"): "Nothing was reloaded",
            good + '[tool.pay]\nrisk = "low"': "The old rules stay",
        }.items():
            file.write_text(text)
            done = process("reload")
            assert done.returncode == 1 and why in done.stderr and decision(server, 50) == "allow"

        file.write_text(good + "[limits]\nnesting = 9")
        done = process("reload")
        assert done.returncode == 0 and "limits.nesting waits for a restart" in done.stderr
        assert decision(server, 50) == "review" and not is_pointed_out()
    done = process("reload")
    expected = (0, "No gateway is running") if database == "sqlite" else (1, "no node")
    assert done.returncode == expected[0] and expected[1] in done.stderr


async def test_the_command_fails_while_an_embedded_gateway_keeps_other_rules(lone):
    (config := lone.folder / "draftgate.toml").write_text("")
    done = await asyncio.to_thread(process, "--config", str(config), "reload")
    assert done.returncode == 1 and "gateway.reload()" in done.stderr


def test_a_gateway_with_no_tools_serves_its_history(node, tmp_path):
    with node() as server:
        action = server.agent.propose("note", {"text": "a"}, run_id="r")
    (tmp_path / "draftgate.toml").write_text("")
    with node() as server:
        assert server.lead.get(action.id).state == "pending"
        assert approve(server, action).code == "tool_changed"


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_node_that_takes_over_is_announced_on_both_sides(database, node, tmp_path):
    with node() as first:
        assert f":{first.url.rpartition(':')[2]}, with the database" in first.said
        write_site(tmp_path, paying(10), NOTES)
        with node() as second:
            assert "have replaced those of node_" in second.said
            assert "have replaced this node's" in first.stderr.readline()
        assert "No live node has the active rules" in cli("doctor", "--json")


def test_a_hangup_while_the_tools_load_is_not_lost(tmp_path):
    os.mkfifo("importing")
    Path("slow.py").write_text(
        "open('importing').read()\nfrom draftgate import tool\n@tool\ndef f(): ..."
    )
    Path("draftgate.toml").write_text('tools = ["slow"]')
    command = ["draftgate", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            with Path("importing").open("w"):
                server.send_signal(signal.SIGHUP)
            assert any("reloaded from" in line for line in server.stderr)
        finally:
            server.kill()


def config(world, text):
    return Config.parse(SETTINGS + text, world.folder / "draftgate.toml")


@pytest.mark.parametrize("drafts_before", [0, 1])
async def test_a_call_in_flight_does_not_run_under_the_old_rules(world, drafts_before):
    await world.restart(rules())
    gates = [world.shop.hold("drafted") for _ in range(drafts_before + 1)]
    for gate in gates[:-1]:
        gate.opened.set()
    proposing = asyncio.create_task(world.refund(50))
    await gates[-1].reached.wait()
    await world.gateway.reload(config(world, rules().replace('100"', '10"')))
    gates[-1].opened.set()
    assert (await at_rest(world, await proposing)).code == "policy_changed"
    assert world.shop.writes == []


async def test_without_the_database_the_old_rules_stay(world):
    world.sql("ALTER TABLE rules RENAME TO lost")
    with pytest.raises(errors.Unavailable):
        await world.gateway.reload(config(world, ""))
    world.sql("ALTER TABLE lost RENAME TO rules")
    assert (await refund(world, 100)).state == "completed"


async def test_rules_are_not_dropped_from_an_upstream_that_is_still_served(lone, bank):
    await lone.restart(bank.config() + rule("private", "deny", tools=["balance"]))
    with pytest.raises(errors.ConfigError, match="stops serving upstream bank"):
        await lone.gateway.reload(config(lone, ""))
    assert (await lone.gateway.preview(AGENT, "balance", {})).decision == "deny"


async def test_mcp_clients_hear_that_a_tool_was_switched_off(lone):
    async with (
        lone.served(),
        mcp_client(lone) as client,
        client.listen(tools_list_changed=True) as changes,
    ):
        await lone.gateway.reload(config(lone, RULES + '[tool.refund]\nmode = "disabled"'))
        assert type(await anext(aiter(changes))).__name__ == "ToolsListChanged"
        assert "refund" not in [tool.name for tool in (await client.list_tools()).tools]


async def test_mending_a_rule_that_proved_broken_later_lifts_the_bar(lone, bank):
    (bank.folder / "broken").touch()
    await lone.restart(bank.config() + rule("no", "deny", tools=["pya"]))
    (bank.folder / "broken").unlink()

    async def is_denied():
        return (await lone.gateway.preview(AGENT, "refund", lone.shop.order())).decision == "deny"

    await eventually(is_denied)
    with pytest.raises(errors.ConfigError, match="no tool matches 'pyy'"):
        await lone.gateway.reload(config(lone, bank.config() + rule("no", "deny", tools=["pyy"])))
    assert await is_denied()
    await lone.gateway.reload(config(lone, bank.config() + rule("no", "deny")))
    assert not await is_denied()
    await has_tool(lone, "pay")
