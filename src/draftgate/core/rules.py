"""Rules and budgets, as a config file states them."""

import math
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, model_validator

from draftgate.core.durations import Duration
from draftgate.core.people import REQUESTER, check_role
from draftgate.states import Decision

Roles = Annotated[list[Annotated[str, AfterValidator(check_role)]], Field(min_length=1)]


class Clause(BaseModel):
    """What rules and budgets share: the tools that they name, and whom they ask."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    name: str = Field(min_length=1)
    """A name of its own, which approvers and agents see."""
    tools: list[str] = Field(min_length=1)
    """The tools that it covers, as names or globs."""
    approvers: Roles | None = None
    """The roles that approve, by default `defaults.approvers`, where the word `requester` lets the
    requester confirm."""
    quorum: int = Field(default=1, ge=1)
    """How many different people must approve, each with any of the roles."""
    distinct: bool = False
    """Whether those who count for it count for no other rule."""
    passkey: bool = False
    """Whether each approval must be signed with a passkey."""
    may_lower: list[str] = []
    """The parameters that an approver may lower, and still approve."""
    may_edit: list[str] = []
    """The parameters that an approver may change, and still approve."""
    break_glass: list[Annotated[str, AfterValidator(check_role)]] = []
    """The roles that may skip its approvers in an emergency, with a reason."""

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def review_keys(self) -> set[str]:
        """Those that are set, of the keys that matter only when people are asked."""
        return self.model_fields_set & ({*Clause.model_fields, "grants"} - {"name", "tools"})

    def names(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.tools)

    def _check_review(self, key: str, decision: str) -> None:
        if self.review_keys and decision != "review":
            raise ValueError(
                f'{min(self.review_keys)} has no effect. Remove it, or set {key} = "review"'
            )
        if self.approvers == [REQUESTER] and self.quorum > 1:
            raise ValueError("the requester alone can never be a quorum above 1. Add a role")
        if REQUESTER in self.break_glass:
            raise ValueError(f"break_glass takes roles, and {REQUESTER!r} is none")


class Rule(Clause):
    when: str | None = None
    """A CEL condition, without which the rule always matches."""
    decision: Decision
    """Whether a matching call runs unasked, is put to people, or is refused."""
    expires_in: Duration | None = None
    """How long an action stays open, in place of the time that goes by its risk."""
    grants: bool = False
    """Whether an approver may allow like actions in advance."""
    delay: Duration | None = None
    """How long an authorized action waits before it starts, and can still be stopped."""
    use_within: Duration | None = None
    """How long after the decision an action may still start, or be retried."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        self._check_review("decision", self.decision)
        if self.grants and self.quorum > 1:
            raise ValueError("a grant never covers a quorum above 1. Remove grants")
        if self.grants and self.passkey:
            raise ValueError("a grant never stands in for a passkey. Remove grants")
        if self.decision == "deny" and (self.delay or self.use_within):
            raise ValueError("delay and use_within have no effect on a denial. Remove them")
        if self.delay and self.use_within and self.use_within <= self.delay:
            raise ValueError("a decision would lapse during its delay. Make use_within longer")
        return self


def _check_amount(value: Any) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError("it must be a number, zero or more, without quotes")
    return value


class Budget(Clause):
    sum: str = "1"
    """A CEL number: how much one call takes."""
    per: str | None = None
    """A CEL value, each with a budget of its own, without which a tenant has one."""
    max: Annotated[int | float, PlainValidator(_check_amount)]
    """The most that calls may take within the window."""
    window: Duration
    """How far back calls count."""
    exceeded: Literal["review", "deny"] = "review"
    """Whether a call beyond `max` is put to people, or refused."""

    @model_validator(mode="before")
    @classmethod
    def _is_named(cls, given: Any) -> Any:
        """What it has counted goes by its name, so this one leaves `max` out."""
        if not isinstance(given, dict) or "name" in given:
            return given
        tools = given.get("tools")
        of = ", ".join(map(str, tools)) if isinstance(tools, list) else tools
        per = f" per {given['per']}" if "per" in given else ""
        what = f"{given.get('sum', 'count')} of {of}{per} in {given.get('window')}"
        return {**given, "name": f"{given.get('exceeded', 'review')} budget: {what}"}

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        self._check_review("exceeded", self.exceeded)
        return self
