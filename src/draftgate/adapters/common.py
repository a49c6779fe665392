"""What the adapters for LangChain, OpenAI Agents and Pydantic AI share: options and ids."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from hashlib import sha256
from typing import Any, TypedDict, TypeVar

from pydantic import ValidationError

from draftgate.adapters.wording import told
from draftgate.authoring import Call, Refused
from draftgate.canonical import JsonObject, encode, same
from draftgate.client import Answer, AsyncGate, Client, Gate, ToolCall
from draftgate.client.gate import Connected
from draftgate.client.reading import seconds_of
from draftgate.client.showing import shown
from draftgate.errors import ConfigError, InvalidInput, Problem
from draftgate.names import portable
from draftgate.states import ATTEMPTED, OPEN, State
from draftgate.views import ActionView, ToolView

G = TypeVar("G", Gate, AsyncGate)
Read = Callable[[JsonObject], JsonObject]
"""From a model's arguments to those that its tool would get, or `ValueError`."""

# A UUID, or a long run of letters and digits such as the large providers make.
_RANDOM = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}|(?=[A-Za-z]*\d)[A-Za-z0-9]{20}")
_NUMBERED = re.compile(r":\d+$")  # as in `functions.NAME:0`, whose name may look random
_MAY_HAVE_RUN = (
    "DECLINED: this call will not run now. Part of this conversation's record has been erased, so "
    "it may have run earlier. Do not repeat it. Tell the user."
)
_running: ContextVar[Call] = ContextVar("draftgate_call")


class Waiting(TypedDict):
    """An action that a paused run waits for."""

    action_id: str
    url: str
    tool: str


class Adapter:
    """`client` and `run_id` may be functions, which are given the framework's context.

    Every tool is gated but those named in `free`. `offer` takes `client.tools()`, or some of them.
    A call waits in place for up to `wait` seconds, and is then withdrawn. With `pause` the run
    pauses instead, by default at once.
    """

    _RUN_ID_HINT: str

    def __init__(
        self,
        client: Connected | Callable[[Any], Connected] | None = None,
        *,
        free: Collection[str] = (),
        offer: Iterable[ToolView] = (),
        wait: float | None = None,
        pause: bool = False,
        run_id: str | Callable[[Any], str] | None = None,
    ) -> None:
        seconds_of(wait, "wait")
        self._client = Client() if client is None else client
        self._free = {free} if isinstance(free, str) else {*free}
        self._wait, self._pause, self._run_id = wait, pause, run_id
        self._offered = by_portable_name(offer)

    def _default_run_id(self, context: Any) -> object:
        raise NotImplementedError

    def _run_of(self, context: Any) -> str:
        stated = self._run_id or self._default_run_id
        found = stated(context) if callable(stated) else stated
        if found is None or found == "":
            raise ConfigError(
                f"draftgate needs an id for this conversation. {self._RUN_ID_HINT}, or give "
                "Draftgate a run_id function."
            )
        return str(found)

    def _client_of(self, context: Any) -> Connected:
        return self._client(context) if callable(self._client) else self._client

    def _is_gated(self, name: str) -> bool:
        return name in self._offered or name not in self._free

    def _require_free(self, name: str, why: str) -> None:
        if name not in self._free:
            raise ConfigError(
                f"draftgate cannot gate {name}, because {why}. Remove it, or name it in "
                f"free=[{name!r}] to let it run with no approval from the gateway."
            )

    def _pauses(self, name: str) -> bool:
        # The gateway answers a read afresh each time, so a resume would ask people again.
        is_read = name in self._offered and self._offered[name].effect == "read"
        return self._pause and not is_read

    def _gate(self, kind: type[G], context: Any, pauses: bool) -> G:
        wait = (self._wait or 0) if pauses else self._wait
        return kind(self._client_of(context), wait=wait, withdraws=not pauses)

    def _tool_call(self, context: Any, name: str, call_id: str, input: JsonObject) -> ToolCall:
        offered = self._offered.get(name)
        tool = offered.name if offered else name
        return ToolCall(tool, input, self._run_of(context), call_id, by_agent=offered is None)

    async def _decline(self, context: Any, call_id: str) -> str | None:
        """Withdraw a call that a resume says no to. If that "no" is untrue, say what is true."""
        gate = AsyncGate(self._client_of(context))
        try:
            actions = await gate.actions(self._run_of(context))
        except Problem as problem:
            return told(Answer("this call", None, problem))
        if (action := next((one for one in actions if one.call_id == call_id), None)) is None:
            # An erased action has lost its call's id.
            return _MAY_HAVE_RUN if any(one.erased_at for one in actions) else None
        answer = await gate.give_up(action, "Its agent's app declined it.")
        if answer.problem or answer.action is None:
            return told(answer)
        if answer.action.state not in {*OPEN, *ATTEMPTED} - {State.FAILED}:
            return None
        return f"TOO LATE: this call was declined after it had gone ahead.\n{told(answer)}"


def current_call() -> Call:
    """Inside a gated tool, the approved action, with its `idempotency_key`."""
    if call := _running.get(None):
        return call
    raise LookupError("current_call() works only while a gated tool runs")


@contextmanager
def running(call: Call) -> Iterator[None]:
    token = _running.set(call)
    try:
        yield
    finally:
        _running.reset(token)


def call_id_of(id: str, turn: Callable[[], object]) -> str:
    """Some models number their calls afresh in each turn, so such an id needs its turn too.

    The arguments are no part of it, or changed ones would pass for a new call.
    """
    is_random = _RANDOM.search(id) and not _NUMBERED.search(id)
    return id if is_random else f"{id}@{sha256(encode(turn())).hexdigest()[:16]}"


def without_turn(call_id: str) -> str:
    return re.sub(r"@[0-9a-f]{16}$", "", call_id)


def proposed(read: Read, given: JsonObject) -> JsonObject:
    """The arguments as the tool would get them, or `InvalidInput`."""
    try:
        first, second = shown(read(given)), shown(read(given))
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidInput.at(".".join(["input", *map(str, fault["loc"])]), fault["msg"]) from None
    except ValueError as error:
        raise InvalidInput.at("input", str(error)) from None
    # A default that is made anew each time, such as a UUID, would make a replay another call.
    return {key: one for key, one in first.items() if key in given or same(one, second[key])}


def approved(call: Call, read: Read, given: JsonObject) -> JsonObject:
    """Arguments from which the tool would get exactly what was approved, or `Refused`."""
    # The model's own come second, for a tool whose validation changes a value each time.
    for arguments in (call.params, given):
        with suppress(InvalidInput):
            if same(proposed(read, arguments), call.params):
                return arguments
    raise Refused(f"The approved values do not fit the parameters of {call.tool}.")


def waiting_for(action: ActionView) -> Waiting:
    return Waiting(action_id=action.id, url=action.url, tool=action.tool)


def by_portable_name(offer: Iterable[ToolView]) -> dict[str, ToolView]:
    """Those that the gateway runs, as a model is to know them."""
    named: dict[str, ToolView] = {}
    for tool in (one for one in offer if not one.by_agent):
        if named.setdefault(name := portable(tool.name), tool) is not tool:
            raise clash(name)
    return named


def clash(name: str) -> ConfigError:
    return ConfigError(f"Two tools are named {name}. Rename one, or leave it out of `offer`.")
