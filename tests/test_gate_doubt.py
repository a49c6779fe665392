"""What the client's core runs and says when the gateway's word is late, missing or behind."""

from types import SimpleNamespace

import pytest
from gated import gated
from world import ADMIN, AGENT

from draftgate import errors
from draftgate.client import AsyncGate, ToolCall, passage

NOTE = ToolCall("note", {"text": "Hello"}, "run", "1")


@pytest.fixture
async def site(lone):
    async with gated(lone) as site:
        yield site


async def give_up_for_lost(site):
    """The claim lapses, and a person finds that nothing happened and has it tried again."""
    site.world.clock.advance(seconds=31)
    await site.gateway.sweep()
    [action] = await site.actions()
    await site.gateway.resolve(ADMIN, action.id, outcome="did_not_happen", note="Not there")
    return await site.gateway.retry(AGENT, action.id)


async def test_a_claim_that_arrives_after_its_lease_is_not_run(site, monkeypatch):
    gate, claim, writes = AsyncGate(site.client), site.gateway.claim, []
    clock = SimpleNamespace(monotonic=lambda: site.world.clock.now.timestamp())
    monkeypatch.setattr(passage, "time", clock)

    def note(call):
        writes.append(call)
        return "Noted"

    async def overtaken(*args, **kwargs):
        monkeypatch.setattr(site.gateway, "claim", claim)
        claimed = await claim(*args, **kwargs)
        await give_up_for_lost(site)
        await gate.run(NOTE, note)
        return claimed

    monkeypatch.setattr(site.gateway, "claim", overtaken)
    answer = await gate.run(NOTE, note)
    assert (len(writes), answer.text) == (1, "Noted")


async def test_a_caller_whose_tool_has_returned_is_never_told_that_it_has_not_run(site):
    async def overtaken(call):
        action = await give_up_for_lost(site)
        await site.gateway.claim(AGENT, action.id, key="k" * 16)
        return "Noted"

    assert (await AsyncGate(site.client).run(NOTE, overtaken)).text == "Noted"


async def test_a_replay_with_a_dead_token_is_not_told_that_it_has_not_run(site):
    gate = AsyncGate(site.client)
    await gate.run(NOTE, lambda call: "Noted")
    await site.gateway.people.disable(AGENT.acts_for)
    answer = await gate.run(NOTE, lambda call: "Noted")
    assert isinstance(answer.problem, errors.Unauthenticated)
    assert answer.text.startswith("BLOCKED") and "Do not repeat it" in answer.text


async def test_a_changed_replay_is_not_invited_to_call_afresh(site):
    gate = AsyncGate(site.client)
    await gate.run(NOTE, lambda call: "Noted")
    answer = await gate.ask(ToolCall("note", {"text": "Hello!"}, "run", "1"))
    assert "may have run. Do not call it again." in answer.text
