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
    tools: list[str] = Field(min_length=1)
    approvers: Roles | None = None
    quorum: int = Field(default=1, ge=1)
    distinct: bool = False
    passkey: bool = False
    may_lower: list[str] = []
    may_edit: list[str] = []
    break_glass: list[Annotated[str, AfterValidator(check_role)]] = []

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
    decision: Decision
    expires_in: Duration | None = None
    grants: bool = False
    delay: Duration | None = None
    use_within: Duration | None = None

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
    per: str | None = None
    max: Annotated[int | float, PlainValidator(_check_amount)]
    window: Duration
    exceeded: Literal["review", "deny"] = "review"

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
