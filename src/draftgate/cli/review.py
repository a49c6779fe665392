"""A whole action, laid out for the person who decides. Nothing is rounded or left out.

Only labels start at the margin, so an agent's text cannot pose as another field. What will run
comes last, where no length of other text can push it away from the question.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rich.cells import chop_cells
from rich.console import Console
from rich.text import Text

from draftgate.cli.output import moment
from draftgate.display import visible
from draftgate.views import ActionView, RequirementView

_MARGIN = 13


def print_action(action: ActionView, *, stderr: bool = False) -> None:
    console = Console(stderr=stderr, soft_wrap=True)
    room = max(console.width - _MARGIN, 10)
    for label, lines in _fields(action).items():
        for line in map(visible, filter(None, lines)):
            # Left to the terminal, a long line would wrap to the margin.
            for piece in chop_cells(line, room) if console.is_terminal else [line]:
                console.print(Text.assemble((label.ljust(_MARGIN), "bold"), piece))
                label = ""
    console.print(Text.assemble(("Digest ", "bold"), visible(action.digest)))  # in one piece


def standing(action: ActionView) -> str:
    return f"{action.state} ({action.code})" if action.code else action.state


def needs(need: RequirementView) -> str:
    others = ", not counted for another rule" if need.distinct else ""
    votes = f" ({', '.join(need.votes)})" if need.votes else ""
    return (
        f"{need.rule}: {len(need.votes)} of {need.quorum} "
        f"from {' or '.join(need.roles)}{others}{votes}"
    )


def _fields(action: ActionView) -> dict[str, Iterable[str | None]]:
    return {
        "Action": [action.id],
        "Inbox": [action.url],
        "State": [standing(action), "The rejection was lifted." if action.reopened else None],
        "Error": [action.error, action.diagnosis],
        "Attempt": [str(action.attempt) if action.attempt else None],
        "Blocked by": [action.blocked_by],
        "Tenant": [action.tenant],
        "Run": [action.run_id],
        "Call": [action.call_id],
        "Proposed": [moment(action.created_at)],
        "Expires": [moment(action.expires_at)],
        "Execution": [f"{action.execute}, {action.maximum_uses} use, key {action.idempotency_key}"],
        "Policy": [action.policy_version],
        "Rules": action.rules,
        "Needs": map(needs, action.required),
        "Votes": (
            f"{vote.by}: {vote.decision}, {moment(vote.at)}"
            + (f": {vote.note}" if vote.note else "")
            for vote in action.approvals
        ),
        "Notes": (
            f"{note.by}: {note.verb}, {moment(note.at)}: {note.text}" for note in action.notes
        ),
        "Agent says": _value("unverified", action.rationale) if action.rationale else (),
        "Input": _members(action.input),
        "Facts": _members(action.facts),
        "Must hold": _members(action.observed),
        "Changes": _changes(action.changes or ()),
        "Requester": [action.requester],
        "Agent": [action.agent],
        "Tool": [f"{action.tool}, version {action.tool_version}"],
        "Risk": [f"{action.risk}, {action.effect}"],
        "Affected": [action.affected],
        "Worst case": [action.worst_case],
        "Never": action.never,
        "Scope": action.scope or (),
        "Sends to": action.sends_to or (),
        "Summary": [action.summary],
        "Parameters": _members(action.params),
        "Result": [None if action.result is None else _json(action.result)],
        "Evidence": [None if action.evidence is None else _json(action.evidence)],
    }


def _changes(changes: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    for change in changes:
        yield from _value(f"{_key(change['field'])} before", change["before"])
        yield from _value(f"{_key(change['field'])} after", change["after"])


def _members(members: Mapping[str, Any] | None) -> Iterator[str]:
    for name, value in (members or {}).items():
        yield from _value(_key(name), value)


def _key(name: str) -> str:
    return name if name.isidentifier() else _json(name)


def _value(name: str, value: Any) -> Iterator[str]:
    """As JSON, so that "5000" is not 5000, except that a text of several lines is quoted."""
    if isinstance(value, str) and "\n" in value:
        yield f"{name}:"
        yield from (f"  > {line}" for line in value.split("\n"))
    else:
        yield f"{name}: {_json(value)}"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
