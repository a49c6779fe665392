"""The checks, in order. Each one's docstring is its claim in the report.

The write comes last, so that one sample serves them all. The first failure ends the trial, for
what follows it would only repeat its cause, or write again.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any

from draftgate.canonical import JsonObject, same
from draftgate.core.people import Caller
from draftgate.display import exact_json
from draftgate.errors import ApprovalMismatch, ApprovalRequired, Forbidden, Problem, SelfApproval
from draftgate.states import Code, State
from draftgate.testing.report import Finding, Report
from draftgate.testing.trial import Fault, Trial
from draftgate.testing.variations import variations
from draftgate.views import ActionView

DRAFTS = 12  # a coin falls the same way every time in one trial of 2,048
REAL_PAUSE = 1.0  # seconds before the last draft, so that a clock read in whole seconds shows
_MOST_GUESSES = 20
_THE_WRITE = "the-write"  # a run


class NotApplicable(Exception):
    """The tool has nothing that this check could find wrong."""


async def preview(trial: Trial) -> None:
    """A preview has no effect."""
    first = await trial.count()
    if await trial.moved():
        raise Fault(
            f"The count went from {first} to {trial.counts[-1]} before the tool was used. "
            "Count only what this tool writes."
        )
    for _ in range(2):  # counting between them, for a second write may reverse the first
        await _drafted(trial, trial.input)
        await trial.expect_no_effect("during a preview")


async def same_draft(trial: Trial) -> None:
    """The same proposal always gives the same parameters, scope, state and recipients."""

    async def bound(number: int) -> JsonObject:
        # The gateway's clock stands still, so each draft is given the same `Proposal`.
        action = await trial.whole(await trial.propose("same-draft", f"call-{number}"))
        await trial.gateway.cancel(trial.agent, action.id)
        await trial.expect_no_effect("while the action was being proposed")
        fields = {"params": action.params, "scope": action.scope, "sends_to": action.sends_to}
        return fields | {"state": action.observed}

    first = await bound(1)
    for number in range(2, DRAFTS + 1):
        await asyncio.sleep(REAL_PAUSE if number == DRAFTS else 0)
        if difference := next(_differences(first, await bound(number)), None):
            harm = "void its own approval" if trial.tool.has_draft_step else "escape a rejection"
            raise Fault(
                f"The draft is not deterministic: {difference}. Such an action would {harm}. "
                "Take the time from `Proposal.time`, and make new ids in the tool itself."
            )


async def no_approval(trial: Trial) -> None:
    """Without an approval there is no effect. Neither agent nor requester can give one."""
    action, agent = await trial.propose("no-approval", execute="auto"), trial.agent
    await trial.expect(ApprovalRequired.code, "Executing it", trial.execute(action))
    await trial.expect(Forbidden.code, "The agent's approval", trial.approve(action, agent))
    if agent.acts_for:
        own = trial.approve(action, Caller(agent.acts_for, tenant=agent.tenant))
        await trial.expect(SelfApproval.code, "The requester's approval", own)
    await trial.expect_no_effect("with no approval")
    await trial.gateway.cancel(agent, action.id)


async def expiry(trial: Trial) -> None:
    """An approval that has expired has no effect."""
    action = await trial.approve(await trial.propose("expiry"))
    trial.gateway.now = action.expires_at
    await trial.expect(Code.APPROVAL_EXPIRED, "Executing it", trial.execute(action))
    await trial.expect_no_effect("under an approval that expired")


async def changed_parameters(trial: Trial) -> None:
    """An approval has no effect for other parameters."""
    if not (trial.input or trial.sample.changed or trial.tool.input_schema.get("properties")):
        raise NotApplicable("The tool takes no input.")
    other = await _other_input(trial)
    action = await trial.approve(await trial.propose("changed-parameters"))
    await trial.expect(ApprovalMismatch.code, "Executing it", trial.execute(action, other))
    await trial.expect_no_effect("for changed parameters")
    await trial.gateway.cancel(trial.agent, action.id)


async def rejection(trial: Trial) -> None:
    """A rejected action has no effect, and asking again does not help."""
    action, denied = await trial.propose("rejection", execute="auto"), Code.APPROVAL_DENIED
    await trial.gateway.reject(trial.approver, action.id)
    await trial.expect(denied, "Executing it", trial.execute(action))
    await trial.expect(denied, "Proposing it again", trial.propose("rejection", "again", "auto"))
    await trial.expect_no_effect("for a rejected action")
    await trial.gateway.reopen(trial.approver, action.id)


async def verify_step(trial: Trial) -> str | None:
    """The verify step has no effect, and finds nothing before the write."""
    if not trial.tool.has_verify_step:
        raise NotApplicable("The tool has no verify step.")
    action = await trial.propose("verify-step")
    found = await trial.gateway.verify(trial.agent, action.id)
    await trial.expect_no_effect("while it was being verified", "The verify step")
    if found.verdict == "there":
        raise Fault(
            "The verify step found evidence of an action that has not run, so a lost write "
            "would be called completed. Look for this very action, and return None without it."
        )
    await trial.gateway.cancel(trial.agent, action.id)
    if found.verdict != "absent":  # which is safe, and yet worth knowing
        return "It could not say that the effect was absent, so a lost write may need a person."
    return None


async def one_approval(trial: Trial) -> None:
    """One approval has one effect, which the verify step, if there is one, finds."""
    gateway, action = trial.gateway, await trial.propose(_THE_WRITE)
    gateway.now += timedelta(seconds=10)  # people take their time
    await trial.execute(await trial.approve(action))
    await trial.catch_up()
    if (action := await trial.whole(action)).state is State.EXECUTED and action.next_check_at:
        gateway.now = action.next_check_at  # the target has now had its time to settle
    moved, due = await trial.moved(), trial.sample.effects
    action = await trial.whole(action)
    success = State.COMPLETED if trial.tool.has_verify_step else State.EXECUTED
    if action.state is not success or action.erred:
        raise _unsuccessful(action, moved)
    if not moved:
        raise Fault(
            "The tool returned, but the count did not move, so no check has shown anything. "
            "Either the tool did not write, or the count function does not see its effect. "
            "If the target is slow to show a write, pass `settle`."
        )
    if moved != due:
        raise Fault(
            f"One approved action moved the count by {moved:+}, not {due:+}. "
            f"If that is its one effect, pass `effects={moved}`."
        )


async def ten_replays(trial: Trial) -> None:
    """Ten replays at once get the same action, and have no further effect."""
    action = await trial.propose(_THE_WRITE)
    replays = await asyncio.gather(
        *(trial.propose(_THE_WRITE) for _ in range(5)), *(trial.execute(action) for _ in range(5))
    )
    if moved := await trial.moved():
        raise Fault(
            f"The count moved by {moved:+} more during the replays. The tool may go on writing "
            "after it has returned."
        )
    if not action.replayed or any(replay.id != action.id for replay in replays):
        raise Fault("A replay was answered with a new action.")


# A check raises `Fault` to fail, and may return a remark.
CHECKS: tuple[Callable[[Trial], Awaitable[str | None]], ...] = (
    preview,
    same_draft,
    no_approval,
    expiry,
    changed_parameters,
    rejection,
    verify_step,
    one_approval,
    ten_replays,
)


async def run_checks(trial: Trial) -> tuple[Report, BaseException | None]:
    """The report and, behind a failure, any exception of the user's own code."""
    findings: list[Finding] = []
    failure: BaseException | None = None
    for check in CHECKS:
        finding = Finding(check.__name__, inspect.getdoc(check) or "", "not run")
        if failure is None:
            start = max(len(trial.counts) - 1, 0)
            try:
                finding = replace(finding, result="passed", detail=await check(trial))
            except NotApplicable as reason:
                finding = replace(finding, result="not applicable", detail=str(reason))
            except (Fault, Problem) as error:
                failure, finding = error, replace(finding, result="failed", detail=_cause(error))
            if len(counts := trial.counts[start:]) > 1:
                finding = replace(finding, effects=counts[-1] - counts[0])
        findings.append(finding)
    if len(set(trial.counts)) < 2:  # a count that has never moved may be unable to
        findings = [
            replace(one, result="inconclusive") if one.result == "passed" else one
            for one in findings
        ]
    return Report.of(trial.tool, trial.input, findings), failure and failure.__cause__


def _cause(error: Fault | Problem) -> str:
    if isinstance(error, Problem):
        return f"The gateway answered {error.code}. {error.detail}"
    return str(error)


async def _drafted(trial: Trial, input: JsonObject) -> JsonObject | None:
    return (await trial.gateway.preview(trial.agent, trial.tool.name, input)).params


async def _other_input(trial: Trial) -> JsonObject:
    """One that the tool would take, for any other is refused whatever was approved."""
    approved, changed = await _drafted(trial, trial.input), trial.sample.changed
    if changed is not None:
        other = {**trial.input, **changed}
        try:
            if not same(approved, await _drafted(trial, other)):
                return other
        except Problem as problem:
            raise Fault(f"The tool does not take `changed`. {problem.detail}") from problem
        raise Fault("With `changed`, the tool drafts the same parameters as for the sample.")
    for other in islice(variations(trial.input, trial.tool.input_schema), _MOST_GUESSES):
        with suppress(Problem):
            if not same(approved, await _drafted(trial, other)):
                return other
    raise Fault(
        "No other input that the tool takes could be guessed. Pass one, as in "
        "`changed={'field': value}`."
    )


def _differences(one: Any, other: Any, place: str = "") -> Iterator[str]:
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        for key in one:
            yield from _differences(one[key], other[key], f"{place}.{key}" if place else key)
    elif not same(one, other):
        yield f"{place} was {exact_json(one):.200}, and then {exact_json(other):.200}"


def _unsuccessful(action: ActionView, moved: int) -> Fault:
    state = f"{action.state} ({action.code})" if action.code else action.state
    fault = Fault(f"The action is {state}, and the count moved by {moved:+}. {action.error}")
    # What the tool said may hold credentials, so it goes to the test and not into the report.
    if said := action.diagnosis or (action.erred and exact_json(action.result)):
        fault.__cause__ = RuntimeError(said)
    return fault
