"""Calling the tool and then its verify step, and saying truthfully what came of it."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable
from typing import Any

import jiter
import msgspec
from msgspec.structs import replace
from pydantic_core import to_jsonable_python

from draftgate.authoring import Call, Mismatch, Refused
from draftgate.canonical import copy
from draftgate.config import Limits
from draftgate.core.action import Action
from draftgate.core.commands import Finding, Outcome
from draftgate.core.reports import TIMED_OUT, lost
from draftgate.states import Code, Ending, State
from draftgate.tools import ErrorAnswer, NoAnswer, Tool
from draftgate.tools.faults import FAULTS, printable, report
from draftgate.tools.line import Line
from draftgate.tools.undoing import original_in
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
        # A repeat is a new action, with a key that the target has not seen.
        may_repeat = tool.spec.idempotent and not tool.spec.may_resend
        return _erred(action, error.answer, may_repeat, limits)
    if isinstance(error, NoAnswer):
        return replace(lost(action, str(error)), diagnosis=error.diagnosis)
    if error is not None:
        sentence = report(action.terms.tool, error, action)
        return replace(lost(action, sentence), diagnosis=printable(error))

    result, loss = _as_json(returned, limits)
    outcome = Outcome(State.EXECUTED, returned=True, result=None if loss else result, error=loss)
    if not tool.spec.has_verify_step:
        return outcome
    found = await look(tool, action, result, limits)
    outcome = replace(outcome, evidence=found.evidence, diagnosis=found.diagnosis)
    if found.verdict == "there":
        return replace(outcome, state=State.COMPLETED, error=loss or found.error)
    if action.is_read:
        return lost(action, found.error or "")
    if found.verdict == "wrong":
        return replace(
            outcome, state=State.UNKNOWN, code=Code.VERIFICATION_FAILED, error=found.error
        )
    return replace(outcome, is_unconfirmed=True, error=found.error)


def reported(
    action: Action,
    ending: Ending,
    result: Any,
    message: str | None,
    may_repeat: bool,
    limits: Limits,
) -> Outcome:
    """What came of a tool that an agent ran, going by its word. Nothing verifies that."""
    if ending == "refused":
        return Outcome(State.FAILED, Code.EXECUTION_REFUSED, error=message or "It did not run.")
    if ending == "raised":
        return replace(lost(action, "The agent's tool raised an exception."), diagnosis=message)
    if ending == "erred":
        return _erred(action, result, may_repeat, limits)
    kept, loss = _as_json(result, limits)
    return Outcome(
        State.EXECUTED, returned=True, result=None if loss else kept, error=loss or message
    )


async def look(tool: Tool, action: Action, result: Any, limits: Limits) -> Finding:
    """Ask the verify step, which must not be able to change what is stored."""
    try:
        async with asyncio.timeout(tool.spec.timeout):
            evidence = await tool.verify(call_of(action, copy(result)))
        if not evidence:  # False, or an empty list of matches, is no more evidence than None
            return Finding("absent", error="The tool returned, but the target does not show it.")
    except Mismatch as mismatch:
        found, loss = _as_json(mismatch.evidence, limits)
        error = "The target shows another effect than the approved one."
        return Finding("wrong", None if loss else found, error)
    except FAULTS as error:
        sentence = report(f"The verify step of {action.terms.tool}", error, action)
        return Finding("unclear", error=sentence, diagnosis=printable(error))
    found, loss = _as_json(evidence, limits, "evidence")
    return Finding("there", None if loss else found, loss)


async def _run(tool: Tool, action: Action, line: Line | None) -> tuple[Any, BaseException | None]:
    try:
        return await tool.run(call_of(action), line), None
    except FAULTS as error:
        return None, error


def _erred(action: Action, answer: Any, may_repeat: bool, limits: Limits) -> Outcome:
    """Neither verified nor failed: an error may wrap a time-out, behind which the write landed."""
    is_write = not action.is_read
    result, loss = _as_json(answer, limits)
    caveat = " That does not show that it changed nothing." if is_write else ""
    return Outcome(
        State.EXECUTED,
        returned=True,
        result=None if loss else result,
        error=f"The tool answered with an error.{caveat} {loss or ''}".strip(),
        erred=True,
        may_double=is_write and not may_repeat,
    )


def call_of(action: Action, result: Any = None, evidence: Any = None) -> Call:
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
        result=result,
        evidence=evidence,
        undoes=original_in(terms.input) if terms.undoes else None,
    )


def _as_json(value: Any, limits: Limits, what: str = "result") -> tuple[Any, str | None]:
    """A value as JSON, and why it cannot be stored if it cannot."""
    try:
        holder = [to_jsonable_python(value)]
        depth = _spell_floats(holder)
        data = msgspec.json.encode(holder[0])  # pydantic is slow to write a long text
        as_json = jiter.from_json(data)
    except ValueError:
        return None, f"The {what} was not kept: it cannot be written as JSON."
    if len(data) > limits.result_bytes:
        return as_json, f"The {what} was not kept: it is over {limits.result_bytes} bytes."
    if depth > limits.nesting:
        return as_json, f"The {what} was not kept: it is nested too deeply."
    return as_json, None


def _spell_floats(holder: Any) -> int:
    """Put names in place of NaN and the infinities, and say how deeply the members nest."""
    depth = 0
    for place, member in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(member, dict | list):
            depth = max(depth, 1 + _spell_floats(member))
        elif isinstance(member, float) and not math.isfinite(member):
            holder[place] = json.dumps(member)
    return depth
