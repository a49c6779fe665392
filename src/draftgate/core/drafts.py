"""What the core knows of a tool and of its drafts, whatever kind of tool it is."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from draftgate.canonical import JsonObject
from draftgate.states import Effect, Risk


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolSpec:
    name: str
    description: str
    version: str
    risk: Risk
    effect: Effect
    idempotent: bool
    may_resend: bool
    """Whether a request whose fate is unknown may be sent again, unseen, with its key."""
    timeout: float
    """Seconds for each step."""
    settles_within: timedelta | None
    """How long after an attempt has stopped its request may still take effect and show."""
    key_lasts: timedelta
    concurrency: int
    affected: str | None
    worst_case: str | None
    never: tuple[str, ...]
    sensitive: tuple[str, ...]
    """The names of the fields that are masked."""
    input_schema: JsonObject
    params_schema: JsonObject
    """The parameters as rules see them."""
    has_draft_step: bool
    has_verify_step: bool
    by_agent: bool = False
    """Whether it runs in the agent's own process."""
    open_ended: bool = False
    """Whether, like a shell, it does unrelated things, and an error is a usual answer."""
    undoable: bool = False
    undoes: str | None = None
    """The tool whose undo it is."""
    upstream: str | None = None
    definition: JsonObject | None = None
    """As the upstream lists it."""

    @property
    def summary(self) -> str:
        """For a draft that has none."""
        return self.description.partition("\n")[0] or self.name


@dataclass(frozen=True, slots=True, kw_only=True)
class Drafted:
    """A draft in canonical form."""

    params: JsonObject
    summary: str
    scope: list[str]
    state: JsonObject
    facts: JsonObject
    changes: list[JsonObject]
    sends_to: list[str]
    identity: bytes
    """Equal for two drafts of one tool whose parameters mean the same."""
    typed_params: JsonObject
    typed_facts: JsonObject
    """The same values for rules, with every number as a number."""


class Subject(NamedTuple):
    """The part of a draft that rules see."""

    typed_params: JsonObject
    typed_facts: JsonObject
    scope: list[str]
