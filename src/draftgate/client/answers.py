"""What came of a gated call, for a program and for a model."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from draftgate import telling
from draftgate.authoring import Call
from draftgate.client.holding import Hold
from draftgate.client.reasons import reason
from draftgate.errors import ApprovalMismatch, Problem, RecordAltered, Unauthenticated, Unavailable
from draftgate.states import HAS_RUN, OPEN, State
from draftgate.views import ActionView


@dataclass(frozen=True, slots=True)
class Answer:
    tool: str
    action: ActionView | None
    """As it last stood. After an amendment it is the replacement."""
    problem: Problem | None = None
    """Why the call could not be taken further."""
    call: Call | None = None
    """Set if this caller claimed it. Then `result` is the very object that its tool returned."""
    hold: Hold | None = None
    result: Any = None
    raised: Exception | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether it has yet to start, so that the same call should be made again later."""
        return self.problem is None and self.action is not None and self.action.state in OPEN

    @property
    def is_held(self) -> bool:
        """Whether it waits for anything but its agent's claim."""
        return self.is_waiting and self.action is not None and not is_ready(self.action)

    @property
    def has_result(self) -> bool:
        """Whether its tool has answered, just now or earlier, and if so perhaps with an error."""
        action = self.action
        if action is None or self.problem or action.state not in HAS_RUN:
            return False
        return self.call is not None or not telling.has_lost_result(action)

    @property
    def is_error(self) -> bool:
        return not self.has_result or (self.action is not None and self.action.erred)

    @property
    def remarks(self) -> list[str]:
        """What a model must be told beside the result."""
        if (action := self.action) is None:
            return []
        changed = [telling.amended(action, action.amendment)] if action.amendment else []
        return changed + (telling.remarks(action) if action.state in HAS_RUN else [])

    @property
    def text(self) -> str:
        """The whole answer, in words that a model can act on."""
        return "\n".join([*self.remarks, self._outcome()])

    def why_not(self) -> Problem:
        """The exception for a call that has no result."""
        return self.problem or (reason(self.action) if self.action else Problem())

    def _outcome(self) -> str:
        if self.problem or self.action is None:
            return _stopped(self.tool, self.why_not(), is_proposed=self.action is not None)
        if self.has_result:
            result = f"{self.tool} has run." if self.result is None else self.result
            return result if isinstance(result, str) else _as_text(result)
        if self.action.state in (*OPEN, State.EXECUTING):
            return (
                f"PENDING: {self.tool} has not run, and has not failed. Do not call it again, and "
                f"do not do it another way.\nStatus: {telling.status(self.action)}"
            )
        return telling.ended(self.action)


def is_ready(action: ActionView) -> bool:
    """Whether it is approved, and nothing is known to hold it up."""
    is_cooling_off = action.runs_at and action.runs_at > datetime.now(UTC)
    is_held = action.by_hand or action.paused or action.blocked_by or is_cooling_off
    return action.state is State.APPROVED and not is_held


def _as_text(result: Any) -> str:
    from pydantic_core import to_json

    return to_json(result, fallback=str).decode()


def _stopped(tool: str, problem: Problem, is_proposed: bool) -> str:
    if isinstance(problem, ApprovalMismatch):
        return (
            f"NOT RUN (approval_mismatch): this {tool} call was changed after it was proposed. "
            f"Action {problem.extra.get('action_id')} stands with its first values, and may have "
            "run. Do not call it again. Tell the user."
        )
    if isinstance(problem, Unavailable) and problem.extra.get("step") != "draft":
        why = "cannot be reached"
    elif is_proposed or isinstance(problem, Unauthenticated | RecordAltered):
        why = f"refused to go on ({problem.code}: {problem.detail.rstrip('.')})"
    else:
        return f"NOT RUN ({problem.code}): {problem.detail}"
    # The gateway may have got the call, or this may be a replay of one that has run.
    return (
        f"BLOCKED: the approval gateway {why}, so this process has not run {tool}, and cannot "
        "learn whether it has run elsewhere. Do not repeat it, and do not do it another way. "
        "Tell the user."
    )
