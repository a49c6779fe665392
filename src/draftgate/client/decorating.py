"""`@client.gate`: a function that runs, where it stands, only once the gateway lets it."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, NotRequired, ParamSpec, TypedDict, TypeVar, Unpack

from draftgate.client.gate import AsyncGate, Connected, Gate
from draftgate.errors import InvalidInput

P = ParamSpec("P")
R = TypeVar("R")


class GateOptions(TypedDict):
    """A function given here is called with those of the call's arguments that it names."""

    run_id: str | Callable[..., str]
    call_id: NotRequired[Callable[..., str | None]]
    """Without one, the same arguments again within a run are a replay."""
    name: NotRequired[str]
    describe: NotRequired[Callable[..., Any]]
    context: NotRequired[Collection[str]]
    """Parameters, such as a framework's context, that are no part of the action."""
    wait: NotRequired[float | None]
    accept_amended: NotRequired[bool]
    for_model: NotRequired[bool]
    """Return words for a model in place of raising."""


def decorator(
    client: Connected, **options: Unpack[GateOptions]
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Gate a sync or async function that the config names under `agent_tools`."""
    from draftgate.client.binding import Gated  # and so pydantic, which a bare client can spare

    if unknown := options.keys() - GateOptions.__annotations__:
        raise TypeError(f"gate has no option {min(unknown)!r}")
    if "run_id" not in options:
        raise TypeError("gate needs run_id: the conversation or job, or a function that gives it")
    # A model that is told "not yet" calls again under a new id, and never comes back to this one.
    manner: dict[str, Any] = {"wait": options.get("wait"), "withdraws": options.get("for_model")}

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        gated = Gated(function, options)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            try:
                call, run = gated.prepare(args, kwargs)
            except InvalidInput as problem:
                return gated.refuse(problem)
            return gated.conclude(await AsyncGate(client, **manner).run(call, run))

        def blocking(*args: Any, **kwargs: Any) -> Any:
            try:
                call, run = gated.prepare(args, kwargs)
            except InvalidInput as problem:
                return gated.refuse(problem)
            return gated.conclude(Gate(client, **manner).run(call, run))

        is_async = inspect.iscoroutinefunction(function)
        wrapper: Any = wraps(function)(awaited if is_async else blocking)
        # Frameworks make a tool's schema from these, and must not ask a model for the `Call`.
        wrapper.__signature__ = gated.shown
        wrapper.__annotations__ = {
            name: hint for name, hint in wrapper.__annotations__.items() if name not in gated.calls
        }
        return wrapper  # type: ignore[no-any-return]

    return decorate
