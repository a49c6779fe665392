"""Calling the tool and then its verify step, and saying truthfully what came of it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import jiter
from pydantic_core import to_json

from draftgate.authoring import Call, Mismatch, Refused
from draftgate.canonical import copy
from draftgate.config import Limits
from draftgate.core.action import Action
from draftgate.core.commands import Outcome
from draftgate.core.steps import TIMED_OUT, lost
from draftgate.states import Code, State
from draftgate.tools import ErrorAnswer, NoAnswer, Tool
from draftgate.tools.faults import FAULTS, printable, report
from draftgate.tools.line import Line
from draftgate.tools.waiting import see_out


async def perform(
    tool: Tool,
    action: Action,
    line: Line | None,
    limits: Limits,
    on_overrun: Callable[[], Awaitable[Any]] | None = None,
) -> Outcome:
    """Call the tool exactly once. `on_overrun` is awaited if a write runs on past its time limit.

    A write is never cancelled. That would not stop a thread or a request that it has started. It
    would only lose the answer, and let a person retry a write that is still on its way.
    """
    running = asyncio.create_task(_run(tool, action, line))
    try:
        await asyncio.wait([running], timeout=tool.spec.timeout)
        if not running.done() and not action.is_read and on_overrun:
            await on_overrun()
    except asyncio.CancelledError:
        pass  # the gateway is closing, and keeps the lease until this returns
    if action.is_read and running.cancel():
        return lost(action, TIMED_OUT)
    returned, error = await see_out(running)
    if isinstance(error, Refused):
        return Outcome(State.FAILED, Code.EXECUTION_REFUSED, error=printable(error))
    if isinstance(error, ErrorAnswer):
        return _erred(tool, error.answer, limits)
    if isinstance(error, NoAnswer):
        return lost(action, str(error))
    if error is not None:
        sentence = report(action.terms.tool, error, action.id)
        return replace(lost(action, sentence), diagnosis=printable(error))

    result, loss = _as_json(returned, limits)
    outcome = Outcome(State.EXECUTED, returned=True, result=None if loss else result, error=loss)
    if not tool.spec.has_verify_step:
        return outcome
    # The verify step must not be able to change what is stored.
    call = replace(_call(action), result=result if loss else copy(result))
    verified = await _verify(tool, action, call, outcome, limits)
    return lost(action, verified.error or "") if action.is_read and verified.code else verified


async def _run(tool: Tool, action: Action, line: Line | None) -> tuple[Any, BaseException | None]:
    try:
        return await tool.run(_call(action), line), None
    except FAULTS as error:
        return None, error


async def still_shows(tool: Tool, action: Action, limits: Limits) -> bool:
    """Ask the verify step again, about an action that it has confirmed. Nothing is recorded."""
    call = replace(_call(action), result=copy(action.result))
    return (await _verify(tool, action, call, Outcome(action.state), limits)).code is None


def _erred(tool: Tool, answer: Any, limits: Limits) -> Outcome:
    """Neither verified nor failed: an error may wrap a time-out, behind which the write landed."""
    is_write = tool.spec.effect != "read"
    result, loss = _as_json(answer, limits)
    caveat = " That does not show that it changed nothing." if is_write else ""
    return Outcome(
        State.EXECUTED,
        returned=True,
        result=None if loss else result,
        error=f"The tool answered with an error.{caveat} {loss or ''}".strip(),
        erred=True,
        may_double=is_write and not tool.spec.idempotent,
    )


async def _verify(
    tool: Tool, action: Action, call: Call, executed: Outcome, limits: Limits
) -> Outcome:
    doubted = replace(executed, state=State.UNKNOWN, code=Code.VERIFICATION_FAILED)
    try:
        async with asyncio.timeout(tool.spec.timeout):
            evidence = await tool.verify(call)
        # False or an empty list of matches is no more evidence than None.
        if not evidence:
            return replace(doubted, error="The tool returned, but the target does not show it.")
    except Mismatch as mismatch:
        error = "The target shows another effect than the approved one."
        found, loss = _as_json(mismatch.evidence, limits)
        return replace(doubted, error=error, evidence=None if loss else found)
    except FAULTS as error:
        sentence = report(f"The verify step of {action.terms.tool}", error, action.id)
        return replace(doubted, error=sentence, diagnosis=printable(error))
    found, loss = _as_json(evidence, limits, "evidence")
    kept = None if loss else found
    return replace(executed, state=State.COMPLETED, evidence=kept, error=executed.error or loss)


def _call(action: Action) -> Call:
    terms = action.terms
    return Call(
        action_id=terms.id,
        idempotency_key=terms.idempotency_key,
        tool=terms.tool,
        params=copy(terms.params),
        tenant=terms.tenant,
        requester=terms.requester,
        agent=terms.agent,
        run_id=terms.run_id,
        call_id=terms.call_id,
        approvers=tuple(action.approvers),
        state=copy(terms.observed),
    )


def _as_json(value: Any, limits: Limits, what: str = "result") -> tuple[Any, str | None]:
    """A value as JSON, and why it cannot be stored if it cannot."""
    try:
        data = to_json(value, inf_nan_mode="strings")
        as_json = jiter.from_json(data)
    except ValueError:
        return None, f"The {what} was not kept: it cannot be written as JSON."
    if len(data) > limits.result_bytes:
        return as_json, f"The {what} was not kept: it is over {limits.result_bytes} bytes."
    if _is_deeper(as_json, limits.nesting):
        return as_json, f"The {what} was not kept: it is nested too deeply."
    return as_json, None


def _is_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    members = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(member, depth - 1) for member in members)
