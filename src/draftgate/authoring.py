"""What the author of a tool writes against. It records declarations for the gateway to read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    ParamSpec,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from draftgate.states import Effect, Risk

P = ParamSpec("P")
R = TypeVar("R")
Step = TypeVar("Step", bound=Callable[..., Any])
Seconds = float | str | timedelta
"""A number of seconds, or a duration such as "30s"."""


if TYPE_CHECKING:
    Sensitive = Annotated[R, ...]
else:

    class Sensitive:
        """As in `pin: Sensitive[str]`: the tool gets the value, and whoever reads about it a mask.

        It works in `Annotated[str, Sensitive]` too, where an alias would silently mark nothing.
        """

        def __class_getitem__(cls, kind):
            return Annotated[kind, cls]

        @classmethod
        def __get_pydantic_json_schema__(cls, schema, handler):
            return handler(schema) | {"x-sensitive": True}


class Refused(Exception):
    """From a draft step: this cannot be proposed. From a tool: the target did nothing.

    The agent sees the message.
    """


class Mismatch(Exception):
    """From a verify step: the target holds an effect, but not the approved one."""

    def __init__(self, evidence: Any = None) -> None:
        super().__init__("the target holds another effect than the approved one")
        self.evidence = evidence


@dataclass(frozen=True)
class Change:
    """A field, or a whole text, before and after the action."""

    field: str
    """What changes, such as a column's name or a file's path."""
    before: Any
    """None if it is new."""
    after: Any
    """None if it is deleted. Long texts are shown as a diff."""


@dataclass(frozen=True)
class Draft:
    """The exact action that a tool would perform."""

    params: Mapping[str, Any]
    """The tool's arguments."""
    summary: str = ""
    """One line for the approver."""
    scope: Collection[str] = ()
    """What it touches. Two actions that share a scope never execute at once."""
    state: Mapping[str, Any] = field(default_factory=dict)
    """What must still hold at execution."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """What rules need to know. They are read again at execution."""
    changes: Sequence[Change] = ()
    """What the approver sees as before and after. They are not compared at execution."""
    sends_to: Collection[str] = ()
    """Who receives the data."""


@dataclass(frozen=True)
class Description:
    """An agent's own account of a tool that it runs. Approvers see it as that, and rules never."""

    summary: str = ""
    """One line for the approver."""
    changes: Sequence[Change] = ()
    """What the approver sees as before and after."""
    state: Mapping[str, Any] = field(default_factory=dict)
    """What must still hold when the action is claimed."""


@dataclass(frozen=True, slots=True)
class Proposal:
    """Who is asking, for a draft step that wants to know."""

    tenant: str
    requester: str
    """The person whom it is for, or else its agent."""
    agent: str | None
    """None if a person proposes it."""
    run_id: str | None
    """None in a preview."""
    time: datetime
    """When it was proposed. It stays the same when the step drafts again."""


@dataclass(frozen=True, slots=True)
class Call:
    """The approved action, for a tool or its verify step."""

    action_id: str
    idempotency_key: str
    """Unique to the action, and the same on every attempt."""
    tool: str
    params: dict[str, Any]
    """The approved parameters, as plain JSON."""
    tenant: str
    requester: str
    """The person whom it is for, or else its agent."""
    agent: str | None
    """None if a person proposed it."""
    run_id: str
    """The conversation or job that it belongs to."""
    call_id: str | None
    """The caller's own id for this call, if it gave one."""
    approvers: tuple[str, ...]
    """The names of those who approved it. Empty if a rule allowed it."""
    state: dict[str, Any] = field(default_factory=dict)
    """The draft's `state`, which still held just before the write."""
    result: Any = None
    """In a verify step, what the tool returned, as plain JSON. None if it was not heard from."""
    evidence: Any = None
    """What its verify step found, in `undoes`."""
    undoes: "Call | None" = None
    """In an undo, the original call. It has no result if its reply was lost."""


class Traits(TypedDict, total=False):
    risk: Risk
    effect: Effect
    idempotent: bool
    timeout: Seconds
    settles_within: Seconds
    key_lasts: Seconds
    concurrency: int
    affected: str
    worst_case: str
    never: str | Sequence[str]
    sensitive: str | Sequence[str]


class ToolOptions(Traits, total=False):
    name: str
    version: str


class ToolDefinition(Generic[P, R]):
    """A function with its options and steps. Calling it calls the function, ungated."""

    def __init__(self, function: Callable[P, R], options: ToolOptions) -> None:
        self.function = function
        self.options = options
        self.draft_step: Callable[..., Any] | None = None
        self.verify_step: Callable[..., Any] | None = None
        self.undo_tool: ToolDefinition[..., Any] | None = None
        self.__doc__ = function.__doc__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def draft(self, step: Step) -> Step:
        """Declare the step that turns the agent's input into a `Draft`. It must change nothing."""
        self.draft_step = step
        return step

    def verify(self, step: Step) -> Step:
        """Declare the step that reads the target and returns evidence, or None for "not there"."""
        self.verify_step = step
        return step

    @overload
    def undo(self, function: Callable[..., Any], /) -> "ToolDefinition[..., Any]": ...
    @overload
    def undo(
        self, /, **options: Unpack[ToolOptions]
    ) -> Callable[[Callable[..., Any]], "ToolDefinition[..., Any]"]: ...
    def undo(
        self, function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]
    ) -> Any:
        """Declare the write that compensates for this one. It may have steps of its own."""

        def declare(decorated: Callable[..., Any]) -> ToolDefinition[..., Any]:
            self.undo_tool = ToolDefinition(decorated, options)
            return self.undo_tool

        return declare if function is None else declare(function)


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> ToolDefinition[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], ToolDefinition[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function, sync or async, a tool that agents can propose.

    Unless the options say otherwise it is high risk, irreversible and not idempotent, each of its
    steps has 120 seconds, and its version is a fingerprint of its schema and code.
    """
    if function is None:
        return lambda decorated: ToolDefinition(decorated, options)
    if not callable(function):
        raise TypeError(f"@tool takes its options by keyword: write @tool(name={function!r})")
    return ToolDefinition(function, options)
