"""The Claude Agent SDK's real loop, with a scripted model, against a served gateway."""

import asyncio
import os
import shutil
import sys

import pytest
from claude_agent_sdk import (
    ClaudeAgentOptions,
    ClaudeSDKClient,
    ResultMessage,
    create_sdk_mcp_server,
    query,
    tool,
)
from gated import TROUBLES, gated, troubled
from manual import blocks
from world import RULES

from draftgate.adapters.claude import Draftgate, no_prompt
from support.scripted_model import ScriptedModel, Use

CREDIT = "mcp__shop__credit"
CONFIG = f"[agent_tools.{CREDIT}]\n[agent_tools.Bash]\n{RULES}"


def credit(customer):
    return Use(CREDIT, {"customer": customer})


class Agent:
    """Each run has a new `Draftgate`, as it would in a new process."""

    def __init__(self, home, client):
        self.home, self.client, self.credited, self.session = home, client, [], None

    def options(self, model, **settings):
        @tool("credit", "Credit a customer.", {"customer": str})
        async def credit(input):
            self.credited.append(input["customer"])
            return {"content": [{"type": "text", "text": f"Credited {input['customer']}"}]}

        self.gate = Draftgate(self.client, **settings)
        return ClaudeAgentOptions(
            cwd=self.home,
            env=model.environment(self.home),
            allowed_tools=["Bash", CREDIT],
            hooks=self.gate.hooks,
            mcp_servers={"shop": create_sdk_mcp_server("shop", tools=[credit])}
            | self.gate.mcp_servers,
            resume=self.session,
        )

    async def run(self, *replies, prompt="Go ahead.", **settings):
        """Returns what the model was last told of each call."""
        left, self.turn = iter(replies), None

        def script(turn):
            self.turn = turn
            return next(left, "Done.")

        with ScriptedModel(script) as model:
            async for message in query(prompt=prompt, options=self.options(model, **settings)):
                if isinstance(message, ResultMessage):
                    self.result, self.session = message, message.session_id
        return [self.turn.results[use.id].text for use in self.turn.uses] if self.turn else []

    async def resume(self, *replies, **settings):
        return await self.run(*replies, prompt=no_prompt(), pause=True, **settings)

    def save(self):
        shutil.copytree(self.home / ".claude", self.home / "saved")

    def restore(self):
        shutil.rmtree(self.home / ".claude")
        shutil.copytree(self.home / "saved", self.home / ".claude")


@pytest.fixture
async def gateway(lone):
    async with gated(lone, CONFIG) as gateway:
        yield gateway


@pytest.fixture
def agent(gateway, tmp_path_factory):
    return Agent(tmp_path_factory.mktemp("home"), gateway.client)


async def states(gateway):
    return [action.state for action in await gateway.actions()]


async def test_a_rejected_call_and_a_free_one_each_get_an_answer(gateway, agent):
    uses = [Use("Bash", {"command": "touch made"}), credit("C-1")]
    running = asyncio.create_task(agent.run(uses, free=["mcp__shop__*"]))
    await gateway.reject(*await gateway.pending(), note="Not there")
    rejected, free = await running
    assert "Not there" in rejected and free == "Credited C-1"
    assert not (agent.home / "made").exists()
    assert await states(gateway) == ["denied"]


async def test_a_replayed_resume_gets_its_result_and_no_later_approval(gateway, agent):
    await agent.run([credit("C-1")], pause=True)
    agent.save()
    await gateway.approve(*await gateway.pending())
    await agent.resume([credit("C-1")])
    assert await states(gateway) == ["executed", "pending"]

    await agent.resume()
    assert agent.result.deferred_tool_use and agent.credited == ["C-1"]

    await gateway.approve(*await gateway.pending())
    agent.restore()
    [told] = await agent.resume()
    assert "ALREADY DONE" in told and "Credited C-1" in told
    assert agent.credited == ["C-1"]


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("pause", [False, True])
async def test_a_gateway_in_trouble_blocks(tmp_path, trouble, pause):
    async with troubled(trouble) as client:
        agent = Agent(tmp_path, client)
        [told] = await agent.run([credit("C-1")], pause=pause)
    assert "cannot be reached" in told and agent.credited == []


async def test_a_hook_that_raises_blocks(agent, monkeypatch):
    monkeypatch.setattr("draftgate.adapters.claude.pausing.call_of", None)
    assert len(await agent.run([credit("C-1")])) == 1
    assert agent.credited == []


async def test_calls_of_one_turn_are_decided_together_and_none_is_orphaned(gateway, agent):
    await agent.run([credit(name) for name in ("yes", "no", "amended", "forgotten")], pause=True)
    yes, no, amended, forgotten = waiting = await gateway.pending(4)
    assert [one["url"] for one in await agent.gate.waiting(agent.result)] == [
        one.url for one in waiting
    ]
    for action in (yes, forgotten):
        await gateway.approve(action)
    await gateway.reject(no, note="Not them")
    await gateway.amend(amended, customer="other")

    told = await agent.resume([credit("no"), credit("amended")])
    assert all("same call again" in one for one in told[1:4])
    assert "Not them" in told[4] and "AMENDED" in agent.turn.text
    assert agent.credited == ["yes", "other"]
    assert await states(gateway) == ["executed", "denied", "cancelled", "cancelled", "executed"]


async def test_a_call_made_again_takes_up_its_action_through_a_second_pause(gateway, agent):
    await agent.run([credit("C-1"), credit("C-2")], pause=True)
    first, second = await gateway.pending(2)
    await gateway.approve(first)
    await agent.resume([credit("C-2")])
    assert agent.result.deferred_tool_use
    await gateway.approve(second)
    assert (await agent.resume())[-1] == "Credited C-2"
    assert await states(gateway) == ["executed", "executed"]


async def test_a_prompt_during_a_pause_does_not_lose_the_call(gateway, agent):
    await agent.run([credit("C-1")], pause=True)
    await agent.run([credit("C-1")], prompt="Any news?", pause=True)
    assert "It has not run" in agent.turn.text
    await gateway.approve(*await gateway.pending())
    await agent.resume()
    assert (agent.credited, await states(gateway)) == (["C-1"], ["executed"])


async def test_a_subagent_waits_in_place(gateway, agent):
    task = Use("Agent", {"description": "Help", "prompt": "Help.", "run_in_background": False})
    running = asyncio.create_task(agent.run([task], [credit("C-1")], pause=True))
    await gateway.approve(*await gateway.pending())
    await running
    assert (agent.credited, await states(gateway)) == (["C-1"], ["executed"])


async def test_a_call_that_outlasts_its_wait_is_withdrawn(gateway, agent):
    [told] = await agent.run([credit("C-1")], wait=0)
    assert "CANCELLED" in told
    assert (agent.credited, await states(gateway)) == ([], ["cancelled"])


async def test_an_undeclared_tool_is_refused_with_the_remedy(gateway, agent):
    [told] = await agent.run([Use("Write", {"file_path": f"{agent.home}/made", "content": ""})])
    assert "[agent_tools.Write]" in told and not (agent.home / "made").exists()


@pytest.mark.parametrize(("is_approved", "state"), [(False, "cancelled"), (True, "unknown")])
async def test_an_interruption_is_recorded(gateway, agent, is_approved, state):
    command = Use("Bash", {"command": "touch begun; tail -f begun"})
    replies = iter([[command], [Use("Bash", command.arguments)]])
    with ScriptedModel(lambda turn: next(replies, "Done.")) as model:
        async with ClaudeSDKClient(agent.options(model)) as claude, asyncio.timeout(30):
            await claude.query("Go ahead.")
            [action] = await gateway.pending()
            if is_approved:
                await gateway.approve(action)
            while is_approved and not (agent.home / "begun").exists():
                await asyncio.sleep(0.02)
            await claude.interrupt()
            if is_approved:  # no event tells of that before the next turn's
                await claude.query("Once more.")
            while await states(gateway) != [state]:
                await asyncio.sleep(0.02)


async def test_an_offered_tool_pauses_and_runs_once_in_the_gateway(gateway, agent):
    offer = await asyncio.to_thread(gateway.client.tools)
    refund = Use("mcp__draftgate__refund", gateway.world.shop.order(5000))
    await agent.run([refund], offer=offer, pause=True)
    agent.save()
    await gateway.world.approve(*await gateway.pending())
    for _ in range(2):
        agent.restore()
        [told] = await agent.resume(offer=offer)
        assert not agent.turn.results[agent.turn.uses[0].id].is_error, told
    assert await states(gateway) == ["completed"]


async def test_the_documented_example_runs(gateway, agent):
    (agent.home / "example.py").write_text(blocks("claude-code", "python")[0])
    command = Use("Bash", {"command": "echo one >> ledger"})
    with ScriptedModel(lambda turn: "Done." if turn.uses else [command]) as model:
        reaching = {"DRAFTGATE_URL": gateway.url, "DRAFTGATE_TOKEN": gateway.token}
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "example.py"),
            cwd=agent.home,
            env={"PATH": os.environ["PATH"], **reaching, **model.environment(agent.home)},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        printed = await process.stdout.readline()
        [action] = await gateway.pending()
        assert printed.decode() == f"Decide at {action.url}\n"
        await gateway.approve(action)
        await process.communicate(b"\n")
    assert (process.returncode, (agent.home / "ledger").read_text()) == (0, "one\n")


async def test_a_command_paused_after_a_cd_runs_where_it_was_approved(gateway, agent):
    (inner := agent.home / "it's here").mkdir()
    await agent.run([Use("Bash", {"command": "cd it*"})], pause=True)
    await gateway.approve(*await gateway.pending())
    await agent.resume([Use("Bash", {"command": "touch made"})])
    [action] = await gateway.pending()
    assert action.params["cwd"] == str(inner)
    await gateway.approve(action)
    told = await agent.resume()
    assert [*agent.home.rglob("made")] == [inner / "made"], told
    assert await states(gateway) == ["executed", "executed"]
