"""Pydantic AI with its `Conversation` in a file, and its `requires_approval`."""

from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from bench.frameworks import AMOUNT, Job, edit_text
from draftgate.adapters.pydantic_ai import Draftgate

TOOL = "refund"
_SAVED = TypeAdapter(Conversation)


def start(job: Job) -> None:
    result = _agent(job).run_sync("Refund my orders.", conversation_id=job.run_id)
    (job.state / "conversation.json").write_bytes(_SAVED.dump_json(result.conversation))


def resume(job: Job, approved: dict[str, bool]) -> dict[str, str]:
    conversation = _SAVED.validate_json((job.state / "conversation.json").read_bytes())
    results = DeferredToolResults(approvals={**approved})
    result = _agent(job).run_sync(conversation=conversation, deferred_tool_results=results)
    parts = (part for message in result.all_messages() for part in message.parts)
    return {one.tool_call_id: str(one.content) for one in parts if isinstance(one, ToolReturnPart)}


def edit(job: Job) -> None:
    edit_text(job.state / "conversation.json")


def _agent(job: Job) -> Agent[None, Any]:
    def refund(order_id: str, amount: int) -> str:
        """Refund an order."""
        return job.refund(order_id, amount)

    def respond(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
        calls = [ToolCallPart(TOOL, {"order_id": one, "amount": AMOUNT}, one) for one in job.orders]
        return ModelResponse(calls if len(messages) == 1 else [TextPart("Done.")])

    return Agent(
        FunctionModel(respond),
        tools=[Tool(refund, requires_approval=not job.gateway)],
        capabilities=[Draftgate(job.client, pause=True)] if job.gateway else [],
        output_type=[str, DeferredToolRequests],
    )
