"""Finding out what became of a write, without a person. These are steps, as in `steps`.

1. Evidence completes it. The wrong effect is for a person.
2. If the tool returned, nothing but evidence settles it. After a while it is `unknown`.
3. An idempotent tool is sent again, if people and policy still stand behind it.
4. "Not there" fails it only if that was asked `settles_within` after every attempt had stopped.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from draftgate.core import commands
from draftgate.core.action import Action, Doubt, Event, Straggler
from draftgate.core.drafts import ToolSpec
from draftgate.core.recheck import objection_to_resending
from draftgate.core.steps import Stepped, begin_doubt, end, failure_of, intend
from draftgate.states import Code, State

MOST_RESENDS = 3
_LONGEST_PAUSE = timedelta(minutes=5)
_LONGEST_DOUBT = timedelta(days=1)
_CONFIRM_WITHIN = timedelta(seconds=30)  # for a tool that states no `settles_within`

_NOT_THERE = "The target does not show it, and the request can no longer land."
_RESTORED = "The database was restored from a backup, and this may have run since that was taken."


def check(action: Action, command: commands.Check, now: datetime) -> Stepped:
    """Putting the next check off is all the claim that this one needs, for it changes nothing."""
    doubt, first = action.doubt, action.terms.check_after
    if doubt is None or first is None:
        return action, []
    if command.stopped:
        left = tuple(one for one in action.stragglers if one not in command.stopped)
        action = replace(action, stragglers=left, finished_at=now)
    pause = min(first * 2 ** min(doubt.checks + 1, 20), _LONGEST_PAUSE)
    return replace(action, doubt=replace(doubt, checks=doubt.checks + 1, next_at=now + pause)), []


def conclude(action: Action, command: commands.Conclude, now: datetime) -> Stepped:
    doubt, found = action.doubt, command.found
    tool = command.policy.tool if command.policy else None
    if doubt is None:
        return action, []

    if found.verdict == "there":  # 1. A tool that is still running keeps its lease, and its scopes.
        done, events = end(
            action,
            State.COMPLETED,
            None,
            now,
            evidence=found.evidence,
            error=found.error,
            lease_until=action.lease_until,
        )
        return done, [Event("external_state_verified"), *events]
    if found.verdict == "wrong":
        return _unverified(action, found, now, None)

    if action.state is State.EXECUTED:  # 2
        if found.verdict == "unasked":
            return replace(action, doubt=None), []
        deadline = doubt.since + ((tool and tool.settles_within) or _CONFIRM_WITHIN)
        if command.asked_at >= deadline:
            return _unverified(action, found, now, doubt)
        return _no_later_than(action, doubt, deadline), []

    events = []
    may_be_absent = not (doubt.has_returned or action.has_happened or action.lease_until)
    if tool and may_be_absent and found.verdict != "unclear":
        if _may_resend(action, tool, now):  # 3
            if not command.may_send:
                return action, []
            if not (objection := objection_to_resending(action, command, now)):
                return _resend(action, command, now)
            action = replace(action, no_resend=True)
            events.append(Event("resend_refused", data={"code": objection[0]}))
        is_quiet = not action.stragglers and action.finished_at is not None
        if found.verdict == "absent" and tool.settles_within and is_quiet:  # 4
            settled_at = (action.finished_at or now) + tool.settles_within
            if command.asked_at >= settled_at:
                failed, ended = end(action, State.FAILED, failure_of(action), now, error=_NOT_THERE)
                return failed, [*events, Event("absence_verified"), *ended]
            return _no_later_than(action, doubt, settled_at), events

    can_learn = tool is None or tool.has_verify_step or _may_resend(action, tool, now)
    is_over = not can_learn or now >= doubt.since + _LONGEST_DOUBT
    return (replace(action, doubt=None) if is_over else action), events


def distrust(action: Action, command: commands.Distrust, now: datetime) -> Stepped:
    taken_at = command.taken_at or now
    could_not_run = action.state is State.FAILED and not action.may_be_retried(taken_at)
    if action.is_read or could_not_run or action.erased_at:
        return action, []
    is_checked = action.state is not State.UNKNOWN or action.doubt is not None
    doubted, events = end(
        action,
        State.UNKNOWN,
        action.code if action.state is State.UNKNOWN else Code.RESULT_UNKNOWN,
        now,
        error=_RESTORED,
        attempt=action.attempt + 1,
        no_resend=True,
        stragglers=tuple(Straggler(0, node, now) for node in command.nodes),
        sent_at=action.sent_at if action.state is State.UNKNOWN else now,
        finished_at=now,
        doubt=begin_doubt(action, now, bool(action.doubt and action.doubt.has_returned))
        if is_checked
        else None,
    )
    return doubted, [Event("restored"), *events]


def _may_resend(action: Action, tool: ToolSpec, now: datetime) -> bool:
    # The key must outlast the request, and not only its start.
    key_lapses = (action.first_sent_at or now) + tool.key_lasts - timedelta(seconds=tool.timeout)
    is_in_time = now < min(action.expires_at, key_lapses)
    return tool.may_resend and is_in_time and not action.no_resend and action.resends < MOST_RESENDS


def _resend(action: Action, command: commands.Conclude, now: datetime) -> Stepped:
    again = replace(
        action,
        attempt=action.attempt + 1,
        resends=action.resends + 1,
        node=command.node,
        code=None,
        unanswered=False,
    )
    sent, events = intend(again, command.lease_until, now)
    return sent, [Event("resent", data={"attempt": again.attempt}), *events]


def _unverified(
    action: Action, found: commands.Finding, now: datetime, doubt: Doubt | None
) -> Stepped:
    """The lease and the wait for an answer go on, if the tool is still running."""
    return end(
        action,
        State.UNKNOWN,
        Code.VERIFICATION_FAILED,
        now,
        evidence=found.evidence,
        error=found.error,
        diagnosis=found.diagnosis,
        doubt=doubt,
        lease_until=action.lease_until,
        unanswered=action.unanswered,
    )


def _no_later_than(action: Action, doubt: Doubt, time: datetime) -> Action:
    return action if doubt.next_at <= time else replace(action, doubt=replace(doubt, next_at=time))
