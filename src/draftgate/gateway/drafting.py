"""Running a draft step, with its time limit and without trusting it to behave."""

import asyncio
from contextlib import suppress
from typing import TypeGuard

from draftgate.authoring import Proposal
from draftgate.canonical import JsonObject
from draftgate.core.action import Terms
from draftgate.core.drafts import Drafted
from draftgate.core.masking import masks_of
from draftgate.errors import DraftRefused, InvalidInput, Unavailable
from draftgate.tools import NoAnswer, Tool
from draftgate.tools.agents import described
from draftgate.tools.aside import are_many
from draftgate.tools.faults import FAULTS, report
from draftgate.tools.python import PythonTool


async def draft(
    tool: Tool,
    input: JsonObject,
    proposal: Proposal,
    refresh: bool = False,
    description: JsonObject | None = None,
) -> Drafted:
    """Raises `InvalidInput` or `DraftRefused`, or `Unavailable` for what may pass."""
    masks = masks_of(names, input) if (names := tool.spec.sensitive) else None
    try:
        drafted = await _draft(tool, input, proposal, refresh)
    except (InvalidInput, DraftRefused) as problem:
        if masks is None:
            raise
        raise type(problem)(masks.text(problem.detail), **masks.members(problem.extra)) from None
    if description:
        drafted = described(drafted, description)
    if names:
        masks_of(names, input, drafted)
    return drafted


async def draft_again(tool: Tool, terms: Terms) -> Drafted | str:
    """The draft for the last check before a write, or why there is none."""
    # With no draft step the parameters are the input, defaults such as a new id included.
    input = terms.input if tool.spec.has_draft_step else terms.params
    try:
        # While people decided, the tool may have been redefined without a word.
        return await draft(tool, input, proposal_of(terms), refresh=bool(terms.required))
    except (DraftRefused, InvalidInput) as refusal:
        return f"Drafting again was refused ({refusal.detail})."


async def _draft(tool: Tool, input: JsonObject, proposal: Proposal, refresh: bool) -> Drafted:
    try:
        if refresh:
            await tool.refresh()
        if not tool.spec.has_draft_step:  # nothing to wait for, so spare the timer
            return await tool.draft(input, proposal)
        async with asyncio.timeout(tool.spec.timeout):
            return await tool.draft(input, proposal)
    except (InvalidInput, DraftRefused):
        raise
    except NoAnswer as error:
        raise Unavailable(f"{error} Nothing was written.", step="draft") from None
    except FAULTS as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise  # this is our own cancellation, not one that the step let escape
        step = f"The draft step of {tool.spec.name}"
        sentence = report(step, error, tenant=proposal.tenant, run_id=proposal.run_id)
        raise Unavailable(
            f"{sentence} Nothing was written. The gateway's log says where.", step="draft"
        ) from error


def is_plain(tool: Tool) -> TypeGuard[PythonTool]:
    return isinstance(tool, PythonTool) and tool.is_plain


def draft_in_place(tool: Tool, terms: Terms) -> Drafted | None:
    """Draft again within a transaction, if that is brief, calls nothing and succeeds."""
    if is_plain(tool) and not are_many(terms.params):
        with suppress(*FAULTS):  # `draft` meets it again, and says what it means
            return tool.restate(terms.params)
    return None


def proposal_of(terms: Terms) -> Proposal:
    return Proposal(terms.tenant, terms.requester, terms.agent, terms.run_id, terms.created_at)
