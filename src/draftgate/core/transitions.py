"""The one way that an action changes: `transition(action, command, now)`.

Before any command, it judges the action by the clock and by its record's integrity. Then:

- a caller's request needs the standing that `access` asks for, and a row in the table. A refused
  request changes nothing, and leaves an event;
- a worker's report needs the current attempt number, and a row in the table. Otherwise the action
  has moved on, and the report is dropped, unless it is word of a write;
- an erased action refuses most requests, and keeps no content that a step gives it.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from draftgate.core import (
    access,
    approving,
    authority,
    claims,
    controls,
    erasing,
    reconciling,
    reports,
    requests,
    steps,
)
from draftgate.core.action import Action, Event, Note, Terms
from draftgate.core.calls import mismatch
from draftgate.core.commands import (
    Amend,
    Approve,
    ApproveAlike,
    BreakGlass,
    Cancel,
    Check,
    Claim,
    CloseReview,
    Command,
    Conclude,
    Defer,
    Deliver,
    Distrust,
    Echo,
    Erase,
    Execute,
    Finish,
    Hold,
    Link,
    MarkDone,
    Postpone,
    Queue,
    Reject,
    Renew,
    Reopen,
    Report,
    Request,
    Resolve,
    Retry,
    Reveal,
    Start,
    Supersede,
    Sweep,
    Take,
    TimeOut,
    Undo,
    Vet,
    Veto,
    Withdraw,
)
from draftgate.core.outcomes import bound
from draftgate.core.people import Actor
from draftgate.core.policy import Verdict
from draftgate.errors import AlreadyDecided, ApprovalRequired, Erased, NotFinished, Problem
from draftgate.states import ATTEMPTED, OPEN, Code, State

Step = Callable[[Action, Any, datetime], steps.Stepped]

PENDING, APPROVED, EXECUTING = State.PENDING, State.APPROVED, State.EXECUTING
EXECUTED, COMPLETED, FAILED, UNKNOWN = State.EXECUTED, State.COMPLETED, State.FAILED, State.UNKNOWN
DENIED, CANCELLED, INVALIDATED = State.DENIED, State.CANCELLED, State.INVALIDATED

_CONTRADICT: tuple[Step, set[State]] = (reports.contradict, {EXECUTED})

# (state, command): (step, the other states that it may lead to)
TABLE: dict[tuple[State, type[Command]], tuple[Step, set[State]]] = {
    (PENDING, Approve): (approving.approve, {APPROVED}),
    (PENDING, ApproveAlike): (controls.grant, {APPROVED}),
    (PENDING, BreakGlass): (controls.break_glass, {APPROVED}),
    (PENDING, Amend): (controls.amend, {CANCELLED}),
    (PENDING, Withdraw): (controls.withdraw, set()),
    (PENDING, Reject): (requests.reject, {DENIED}),
    (PENDING, Cancel): (requests.cancel, {CANCELLED}),
    (PENDING, Supersede): (reports.supersede, {INVALIDATED}),
    (PENDING, Echo): (reports.echo, {DENIED}),
    (APPROVED, Amend): (controls.amend, {CANCELLED}),
    (APPROVED, Withdraw): (controls.withdraw, {PENDING}),
    (APPROVED, Veto): (requests.reject, {DENIED}),
    (APPROVED, Echo): (reports.echo, {DENIED}),
    (APPROVED, MarkDone): (controls.mark_done, {EXECUTED}),
    (APPROVED, Vet): (controls.vet, {INVALIDATED}),
    (APPROVED, Hold): (controls.hold, set()),
    (APPROVED, Execute): (requests.execute, set()),
    (APPROVED, Cancel): (requests.cancel, {CANCELLED}),
    (APPROVED, Supersede): (reports.supersede, {INVALIDATED}),
    (APPROVED, Queue): (reports.queue, set()),
    (APPROVED, Defer): (reports.defer, set()),
    (APPROVED, Sweep): (reports.leave_queue, set()),
    (APPROVED, Claim): (reports.claim, set()),
    (APPROVED, Renew): (reports.renew, set()),
    (APPROVED, Postpone): (reports.postpone, set()),
    (APPROVED, Start): (reports.start, {EXECUTING, DENIED, INVALIDATED}),
    (APPROVED, Finish): _CONTRADICT,
    (EXECUTING, Renew): (reports.renew, set()),
    (EXECUTING, Finish): (reports.finish, {COMPLETED, EXECUTED, FAILED, UNKNOWN}),
    (EXECUTING, TimeOut): (reports.time_out, {UNKNOWN, FAILED}),
    (EXECUTING, Sweep): (reports.reap, {UNKNOWN, FAILED}),
    (UNKNOWN, Resolve): (requests.resolve, {EXECUTED, FAILED}),
    (UNKNOWN, Renew): (reports.renew, set()),
    (UNKNOWN, Finish): (reports.finish_late, {COMPLETED, EXECUTED, FAILED}),
    (UNKNOWN, Check): (reconciling.check, set()),
    (UNKNOWN, Conclude): (reconciling.conclude, {COMPLETED, EXECUTING, FAILED}),
    (UNKNOWN, Sweep): (reports.reap, set()),
    (FAILED, Retry): (requests.retry, {APPROVED}),
    (FAILED, Cancel): (requests.cancel, {CANCELLED}),
    (FAILED, Finish): _CONTRADICT,
    (EXECUTED, Check): (reconciling.check, set()),
    (EXECUTED, Conclude): (reconciling.conclude, {COMPLETED, UNKNOWN}),
    (EXECUTED, Undo): (requests.undo, set()),
    (COMPLETED, Undo): (requests.undo, set()),
    (EXECUTED, Link): (reports.link, set()),
    (COMPLETED, Link): (reports.link, set()),
    (EXECUTED, Finish): _CONTRADICT,
    (COMPLETED, Finish): (reports.contradict, set()),
    (COMPLETED, Renew): (reports.renew, set()),
    (EXECUTED, Sweep): (reports.forget, set()),
    (COMPLETED, Sweep): (reports.forget, set()),
    (State.EXPIRED, MarkDone): (controls.mark_done, {EXECUTED}),
    (INVALIDATED, MarkDone): (controls.mark_done, {EXECUTED}),
    (DENIED, Reopen): (requests.reopen, set()),
    (EXECUTED, Deliver): (reports.deliver, set()),
    (COMPLETED, Deliver): (reports.deliver, set()),
    (FAILED, Deliver): (reports.deliver, set()),
    (INVALIDATED, Deliver): (reports.deliver, set()),
    # An action reaches these after an attempt only by way of "did not happen".
    (PENDING, Finish): _CONTRADICT,
    (DENIED, Finish): _CONTRADICT,
    (State.EXPIRED, Finish): _CONTRADICT,
    (CANCELLED, Finish): _CONTRADICT,
    (INVALIDATED, Finish): _CONTRADICT,
    **{(state, Reveal): (controls.reveal, set()) for state in (PENDING, APPROVED, FAILED, UNKNOWN)},
    **{(state, Take): (claims.take, set()) for state in (APPROVED, EXECUTING, EXECUTED)},
    **{(state, CloseReview): (controls.close_review, set()) for state in State},
    **{(one, Erase): (erasing.erase, set()) for one in State if one not in erasing.UNFINISHED},
    **{
        (state, Distrust): (reconciling.distrust, {UNKNOWN})
        for state in (PENDING, APPROVED, EXECUTING, FAILED, UNKNOWN)
    },
}


class Transition(Struct, frozen=True):
    action: Action
    events: Sequence[Event]
    refusal: Problem | None = None


def begin(
    terms: Terms,
    digest: str,
    verdict: Verdict,
    echo: Echo | None,
    now: datetime,
    notes: tuple[Note, ...] = (),
) -> Transition:
    """A new action."""
    is_requested = terms.execute == "auto" and not terms.by_hand
    action = Action(terms=terms, digest=digest, state=PENDING, requested=is_requested, notes=notes)
    proposer = terms.edits[-1].by if terms.edits else terms.agent or terms.requester
    drafted = {
        "digest": digest,
        "requester": terms.requester,
        "tool": terms.tool,
        "tool_version": terms.tool_version,
        "policy_version": terms.policy_version,
        "decision": verdict.decision,
        "rules": list(verdict.rules),
    }
    if terms.replaces:
        drafted["replaces"] = terms.replaces
    if terms.over_budget:
        drafted["over_budget"] = list(terms.over_budget)
    if verdict.decision == "deny":
        action, events = steps.end(action, DENIED, Code.POLICY_DENIED, now, error=verdict.error)
    elif echo:
        action, events = reports.echo(action, echo, now)
    elif terms.grant:
        used = Event("grant_used", proposer, {"id": terms.grant.id, "by": terms.grant.by})
        action, events = steps.authorize(action, now), [used]
    elif verdict.decision == "review":
        events = [Event("approval_requested", proposer)]
    else:
        # The rule's authorization is recorded as `policy_allowed`, with the intent to write.
        action, events = steps.authorize(action, now), []
    return Transition(action, [Event("previewed", proposer, drafted), *events])


def transition(action: Action, command: Command, now: datetime) -> Transition:
    # What has expired or been damaged since a backup may have run before that.
    action, judged = (action, []) if isinstance(command, Distrust) else _judge(action, now)
    if isinstance(command, Finish):
        action = reports.hear_from(action, command.attempt, now)
    try:
        action, events = _step(action, command, now)
    except Problem as problem:
        if not isinstance(command, Request):
            raise
        refused = Event(f"{command.verb}_refused", command.by.name, {"code": problem.code})
        return Transition(action, [*judged, refused], problem)
    return Transition(erasing.pared(action, now) if action.erased_at else action, judged + events)


def as_of(action: Action, now: datetime) -> Action:
    """The action as any command would find it now, whether or not the sweeper has been."""
    return _judge(action, now)[0]


# Requests that the table has a row for, and that would be in vain all the same.
_IN_VAIN: dict[type[Request], Callable[[Actor, Action, datetime], object]] = {
    Approve: lambda actor, action, _: actor.name in action.approvers,
    ApproveAlike: lambda actor, action, _: (
        not action.may_be_granted
        or actor.name in action.approvers
        or not authority.is_enough_alone(actor, action)
    ),
    Amend: lambda _, action, __: action.terms.undoes,
    Reveal: lambda _, action, __: not action.terms.sensitive,
    BreakGlass: lambda actor, action, _: action.glass or authority.unbreakable(actor, action),
    CloseReview: lambda _, action, __: action.under_review is None,
    Withdraw: lambda actor, action, _: actor.name not in action.approvers,
    MarkDone: lambda _, action, __: not (action.terms.by_hand and action.approved_at),
    Execute: lambda _, action, __: (
        action.requested or action.terms.by_hand or action.terms.by_agent
    ),
    Take: lambda _, action, __: (
        action.state is not APPROVED or action.terms.by_hand or not action.terms.by_agent
    ),
    Retry: lambda _, action, now: not action.may_be_retried(now),
    Reopen: lambda _, action, __: not action.answers_twins,
    Undo: lambda _, action, __: not action.terms.undoable or action.undo_id or action.holds_locks,
}
_SIGNED = {Approve: "approve", BreakGlass: "break_glass", Resolve: "did_not_happen"}
_REQUESTS = {state: [one for one in access.WHO_MAY if (state, one) in TABLE] for state in State}


def open_to(actor: Actor, action: Action, now: datetime) -> list[str]:
    """The requests that this actor can usefully make."""
    verbs, signed = [], []
    for request in _REQUESTS[action.state]:
        if not access.may(actor, request, action):
            continue
        if action.erased_at and request not in erasing.STILL_OPEN:
            continue
        if request not in _IN_VAIN or not _IN_VAIN[request](actor, action, now):
            verbs.append(request.verb)
            if request in _SIGNED and access.must_sign(actor, request, action):
                signed.append(f"sign_{_SIGNED[request]}")
    return verbs + signed


def _judge(action: Action, now: datetime) -> steps.Stepped:
    if action.altered and action.state in (PENDING, APPROVED, FAILED):
        return steps.end(action, INVALIDATED, Code.RECORD_ALTERED, now)
    if action.altered and action.state is EXECUTING:
        return steps.end(action, UNKNOWN, Code.RECORD_ALTERED, now)
    if action.state in OPEN and now >= action.expires_at:
        return steps.end(action, State.EXPIRED, Code.APPROVAL_EXPIRED, now)
    return action, []


def _step(action: Action, command: Command, now: datetime) -> steps.Stepped:
    if isinstance(command, Request) and (refusal := access.refusal(command, action)):
        raise refusal
    is_closed = action.erased_at and not isinstance(command, erasing.STILL_OPEN)
    if is_closed and isinstance(command, Request):
        raise Erased(action_id=action.id)
    if isinstance(command, Execute) and command.differences:
        raise mismatch(action, command.differences)
    row = TABLE.get((action.state, type(command)))
    if isinstance(command, Report) and command.attempt != action.attempt:
        # Of an earlier attempt, only word of its write still matters.
        row = _CONTRADICT if isinstance(command, Finish) else None

    if row:
        step, targets = row
        after, events = step(action, command, now)
        if after.state is not action.state and after.state not in targets:
            raise RuntimeError(f"{step.__name__} may not lead from {action.state} to {after.state}")
        return after, bound(action, after, events)
    if isinstance(command, Request) and not _is_repeat(action, command):
        raise _too_early_or_late(action, command)
    return action, []


def _is_repeat(action: Action, request: Request) -> bool:
    """Whether the request has already had its effect, so that sending it again is harmless."""
    stands = action.state is APPROVED or action.state in ATTEMPTED
    match request:
        case ApproveAlike() if not action.has_made_grant:
            return False
        case BreakGlass(by=by, digest=digest):
            is_theirs = action.glass is not None and action.glass.by == by.name
            return stands and is_theirs and digest == action.digest
        case MarkDone():
            return action.terms.by_hand and action.state is EXECUTED
        case Approve(by=by, digest=digest):
            return stands and by.name in action.approvers and digest == action.digest
        case Reject(by=by) | Veto(by=by):
            return access.is_rejecter(by, action)
        case Cancel():
            return action.code is Code.CANCELLED
        case Execute():
            return action.state in ATTEMPTED
        case Retry():
            return action.state in (APPROVED, EXECUTING) and action.attempt > 0
        case Resolve(outcome=outcome):
            resolved = EXECUTED if outcome == "happened" else FAILED
            return action.state is resolved and requests.has_said(action, request)
    return False


def _too_early_or_late(action: Action, request: Request) -> Problem:
    if isinstance(request, Undo) and action.in_progress:
        return NotFinished("It has not run, so there is nothing to undo. Cancel it instead.")
    if isinstance(request, Veto) and action.state is PENDING:
        return ApprovalRequired("It is not approved. Reject it instead.", action_id=action.id)
    if action.state is PENDING:
        return ApprovalRequired(action_id=action.id)
    is_vote = isinstance(request, Approve | Reject | Amend | BreakGlass | Withdraw | Veto)
    if is_vote and action.rejection:
        by = action.rejection.by
        return AlreadyDecided(f"{by} has rejected this action.", decided_by=[by])
    if action.code and not (is_vote and action.state in ATTEMPTED and not action.altered):
        error = action.terms.masks.value(action.error)
        return Problem.for_action(action.id, action.code, error, action.replaced_by)
    standing_in = action.glass or action.terms.grant
    deciders = list({**action.approvers, **({standing_in.by: ()} if standing_in else {})})
    who = f"{' and '.join(deciders)} approved" if deciders else "Policy allowed"
    return AlreadyDecided(f"{who} this action, and it is now {action.state}.", decided_by=deciders)
