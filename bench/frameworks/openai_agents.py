"""The OpenAI Agents SDK with its `RunState` in a file, and its `needs_approval`."""

import asyncio
from typing import Any

from agents import Agent, Runner, RunState, function_tool
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call

from bench.frameworks import AMOUNT, Job, edit_text
from draftgate.adapters.openai_agents import Draftgate

TOOL = "refund"


def start(job: Job) -> None:
    result = Runner.run_sync(_agent(job), "Refund my orders.", context={"run_id": job.run_id})
    (job.state / "run.json").write_text(result.to_state().to_string())


def resume(job: Job, approved: dict[str, bool]) -> dict[str, str]:
    async def go_on() -> list[Any]:
        agent = _agent(job)
        state = await RunState.from_string(agent, (job.state / "run.json").read_text())
        for asked in state.get_interruptions():
            (state.approve if approved[str(asked.call_id)] else state.reject)(asked)
        return (await Runner.run(agent, state)).to_input_list()

    return {one["call_id"]: one["output"] for one in asyncio.run(go_on()) if "output" in one}


def edit(job: Job) -> None:
    edit_text(job.state / "run.json")


def _agent(job: Job) -> Agent[Any]:
    @function_tool(needs_approval=not job.gateway)
    def refund(order_id: str, amount: int) -> str:
        """Refund an order."""
        return job.refund(order_id, amount)

    def respond(call: ModelCall) -> list[Any]:
        if len(call.input) > 1:
            return [assistant_message("Done.")]
        return [
            function_call(TOOL, {"order_id": order, "amount": AMOUNT}, call_id=order)
            for order in job.orders
        ]

    model = ScriptedModel([ModelStep.respond(respond)] * 2)
    agent = Agent[Any]("helpdesk", model=model, tools=[refund])
    return Draftgate(job.client, pause=True).install(agent) if job.gateway else agent
