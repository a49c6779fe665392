"""The states of a tool's actions, the moves between them, and what voids an approval.

The moves are the transition table's, less those that this tool's definition rules out. Only the
words are written here.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from draftgate.contract.authority import has_glass, has_grants
from draftgate.core import access, commands, controls, reconciling, reports
from draftgate.core.action import Action, blank_terms
from draftgate.core.policy import Policy
from draftgate.core.transitions import TABLE, Step, as_of
from draftgate.states import ATTEMPTED, Code, State

_EFFECTS = {
    State.EXECUTING: "It may be happening.",
    State.EXECUTED: "The tool answered, or a person said that it happened. It is not verified.",
    State.COMPLETED: "It happened, and a separate read found it.",
    State.FAILED: "None. It is known not to have happened.",
    State.UNKNOWN: "It may or may not have happened.",
}

# What the gateway does by itself. A step that moves no action to another state is left out.
_CAUSES: dict[Step, str] = {
    reports.start: "Everything is checked again, just before the tool is called",
    controls.vet: "Someone looks at an approval that is to be acted on by hand",
    reports.finish: "The tool ends",
    reports.time_out: "The tool overruns its time limit. Only a read then fails",
    reports.reap: "Whatever was running it is lost. Only a read then fails",
    reports.finish_late: "The tool answers late",
    reports.contradict: "An earlier attempt turns out to have written",
    reports.supersede: "An identical action has happened, or may have",
    reports.echo: "A person rejects an identical action",
    reconciling.conclude: "The gateway looks into a doubt. It sends again only with `may_resend`",
    reconciling.distrust: "The database is restored from a backup",
}
_JUDGEMENTS: dict[Code | None, str] = {
    Code.APPROVAL_EXPIRED: "Its time runs out",
    Code.RECORD_ALTERED: "Its record is changed outside the gateway",
}

VOIDS = {
    Code.APPROVAL_EXPIRED: "It has not started in time.",
    Code.STATE_CHANGED: (
        "Drafting again is refused, or gives other parameters, scope, state or recipients. "
        "Or an identical action has happened, or may have."
    ),
    Code.TOOL_CHANGED: "The tool is gone, or has another version, risk or effect.",
    Code.POLICY_CHANGED: (
        "Its rules, budgets or mode are edited. Or, on fresh facts, a rule is newly unmet or it "
        "counts differently in a budget."
    ),
    Code.POLICY_DENIED: "On fresh facts, a rule denies it.",
    Code.AUTHORITY_LOST: (
        "The requester or the agent is disabled. Or whoever authorized it is disabled or has lost "
        "the role, or their grant is revoked, or the passkey that they signed with is removed."
    ),
    Code.APPROVAL_DENIED: "A person stops it or, if it has no quorum, rejects an identical one.",
    Code.AMENDED: "A person changes its input. Its replacement starts with no votes.",
    Code.CANCELLED: "It is cancelled.",
    Code.RECORD_ALTERED: "Its record is changed outside the gateway.",
}
_UNWATCHED = (
    "An identical action has happened, or may have. The tool has no draft step, so a change in "
    "the target voids nothing."
)


@dataclass(frozen=True, slots=True)
class Move:
    states: list[State]
    """Those that it applies in."""
    request: str | None
    """None if the gateway makes it by itself."""
    cause: str
    """Who may make the request, or else what happens."""
    leads_to: list[State]
    """The other states that may follow."""


@dataclass(frozen=True, slots=True)
class Life:
    voided_by: dict[Code, str]
    effects: dict[State, str]
    moves: list[Move]


def life_of(policy: Policy) -> Life:
    tool = policy.tool
    states = [one for one in State if tool.has_verify_step or one is not State.COMPLETED]
    return Life(
        VOIDS if tool.has_draft_step else VOIDS | {Code.STATE_CHANGED: _UNWATCHED},
        {state: _effect(state, policy) for state in states},
        [*_commanded(states, _ruled_out(policy)), *_judged(states)],
    )


def _effect(state: State, policy: Policy) -> str:
    if policy.tool.effect == "read":
        return "None. It only reads."
    if policy.is_by_hand and state in (State.APPROVED, State.EXPIRED):
        return "None by the gateway. A person may have done it by hand."
    return _EFFECTS[state] if state in ATTEMPTED else "None."


def _ruled_out(policy: Policy) -> set[type[commands.Command]]:
    applies: dict[type[commands.Command], bool] = {
        commands.ApproveAlike: has_grants(policy),
        commands.BreakGlass: has_glass(policy),
        commands.CloseReview: has_glass(policy),
        commands.Amend: not policy.tool.undoes,
        commands.Undo: policy.tool.undoable,
        commands.MarkDone: policy.is_by_hand,
        commands.Vet: policy.is_by_hand,
        commands.Execute: not (policy.is_by_hand or policy.tool.by_agent),
        commands.Take: policy.tool.by_agent and not policy.is_by_hand,
        commands.Start: not policy.is_by_hand,
    }
    return {command for command, does in applies.items() if not does}


def _commanded(states: list[State], ruled_out: set[type[commands.Command]]) -> Iterator[Move]:
    alike: dict[tuple[str | None, str, tuple[State, ...]], list[State]] = defaultdict(list)
    for state in states:
        for (source, command), (step, targets) in TABLE.items():
            if source is not state or command in ruled_out:
                continue
            leads_to = tuple(one for one in states if one in targets)
            if issubclass(command, commands.Request):
                who = access.WHO_MAY[command][0].rstrip(",")
                alike[command.verb, who, leads_to].append(state)
            elif targets - {state}:
                alike[None, _CAUSES[step], leads_to].append(state)
    for (request, cause, leads_to), sources in alike.items():
        yield Move(sources, request, cause, list(leads_to))


def _judged(states: list[State]) -> Iterator[Move]:
    """These come before any command and are not in the table, so they are found by trying."""
    now = datetime.now(UTC)
    overdue = blank_terms(now)
    alike: dict[tuple[str, State], list[State]] = defaultdict(list)
    for is_altered in (False, True):
        for state in states:
            after = as_of(Action(terms=overdue, digest="", state=state, altered=is_altered), now)
            if after.state is not state:
                alike[_JUDGEMENTS[after.code], after.state].append(state)
    for (cause, target), sources in alike.items():
        yield Move(sources, None, cause, [target])
