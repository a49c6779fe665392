"""From a gated function's arguments to a call, and from the answer to what it returns."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from draftgate.authoring import Call, Refused
from draftgate.canonical import JsonObject, encode, same
from draftgate.client.answers import Answer
from draftgate.client.decorating import GateOptions
from draftgate.client.passage import ToolCall
from draftgate.client.reasons import amended
from draftgate.client.showing import shown
from draftgate.errors import InvalidInput, NoResult
from draftgate.states import HAS_RUN

_UNREADABLE = (NameError, PydanticUserError, ValidationError)


class Gated:
    def __init__(self, function: Callable[..., Any], options: GateOptions) -> None:
        self._function, self._options = function, options
        self._name = options.get("name") or function.__name__
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{self._name} yields, so calling it does nothing. Use return.")
        self._signature = inspect.signature(function)
        every = self._signature.parameters
        self.calls = {name for name, one in every.items() if _is_a_call(one)}
        self.shown = self._signature.replace(
            parameters=[one for name, one in every.items() if name not in self.calls]
        )
        stated = options.get("context", ())
        stated = [stated] if isinstance(stated, str) else stated
        self._context = {*_receiver_of(function), *stated}
        given: dict[str, Any] = {**options}
        self._wanted = {name: _wanted_by(one) for name, one in given.items() if callable(one)}
        wanted = {name for names in self._wanted.values() for name in names}
        if stray := min({*stated, *wanted} - self.shown.parameters.keys(), default=None):
            raise TypeError(f"gate asks for {stray!r}, which is no parameter of {self._name}")

    def prepare(self, args: Any, kwargs: Any) -> tuple[ToolCall, Callable[[Call], Any]]:
        bound = self.shown.bind(*args, **kwargs)
        bound.apply_defaults()
        given = {name: one for name, one in bound.arguments.items() if name not in self._context}
        input = shown(given)
        # The caller's objects may change while people decide.
        arguments = bound.arguments | deepcopy(given)

        def ask(option: str) -> Any:
            stated: Any = self._options.get(option)
            if option not in self._wanted:
                return stated
            return stated(**{name: arguments[name] for name in self._wanted[option]})

        def run(call: Call) -> Any:
            changes = self._changes(arguments, input, call.params)
            approved = arguments | changes | dict.fromkeys(self.calls, call)
            whole = inspect.BoundArguments(self._signature, approved)
            return self._function(*whole.args, **whole.kwargs)

        ids = ask("run_id"), ask("call_id")
        return ToolCall(self._name, input, *ids, describe=lambda: ask("describe")), run

    def refuse(self, problem: InvalidInput) -> Any:
        return self.conclude(Answer(self._name, None, problem))

    def conclude(self, answer: Answer) -> Any:
        action = answer.action
        if self._options.get("for_model"):
            return answer.text if answer.is_error or answer.remarks else self._result(answer)
        if action and action.state in HAS_RUN and not (answer.has_result or action.erased_at):
            problem = NoResult(action_id=action.id)
            problem.action = action
            raise problem
        if action is None or answer.is_error:
            raise answer.why_not() from answer.raised
        if action.replaces and not self._options.get("accept_amended"):
            raise amended(action.replaces, action)
        return self._result(answer)

    def _changes(
        self, arguments: dict[str, Any], input: JsonObject, approved: JsonObject
    ) -> dict[str, Any]:
        """The values that a person has changed, as the types that the function declares."""
        if stray := min(input.keys() ^ approved.keys(), default=None):
            raise Refused(f"The approved parameters and {self._name}'s differ in {stray}.")
        changed = {}
        for name in (name for name in input if not same(input[name], approved[name])):
            try:
                adapter = self._adapter(name)
                value = _typed(adapter, approved[name])
            except _UNREADABLE:
                raise Refused(f"The approved {name} does not fit its type.") from None
            is_dumped = _is_dumped(adapter, arguments[name], input[name])
            changed[name] = adapter.dump_python(value) if is_dumped else value
        return changed

    def _result(self, answer: Answer) -> Any:
        if answer.call is None:  # a replay, which gets what was stored
            with suppress(*_UNREADABLE):
                return _typed(self._adapter("return"), answer.result)
        return answer.result

    def _adapter(self, name: str) -> TypeAdapter[Any]:
        # This hint alone, for a context's type may be imported only for a type checker.
        stated = getattr(self._function, "__annotations__", {}).get(name, Any)
        names = getattr(inspect.unwrap(self._function), "__globals__", {})
        alone = SimpleNamespace(__annotations__={name: stated})
        hint = get_type_hints(alone, names, include_extras=True)[name]
        match self._signature.parameters.get(name):
            case inspect.Parameter(kind=inspect.Parameter.VAR_POSITIONAL):
                hint = tuple[hint, ...]  # type: ignore[valid-type]
            case inspect.Parameter(kind=inspect.Parameter.VAR_KEYWORD):
                hint = dict[str, hint]  # type: ignore[valid-type]
        return TypeAdapter(hint)


def _typed(adapter: TypeAdapter[Any], value: Any) -> Any:
    # Strictly, or "5" would run as 5 after rules had seen a text.
    return adapter.validate_json(encode(value), strict=True)


def _is_dumped(adapter: TypeAdapter[Any], argument: Any, sent: Any) -> bool:
    """Whether the function is given dicts where it declares models, as it is by CrewAI."""
    with suppress(ValidationError):
        declared = _typed(adapter, sent)
        return bool(argument != declared and argument == adapter.dump_python(declared))
    return False


def _receiver_of(function: Callable[..., Any]) -> set[str]:
    """A method's `self` or `cls`. Anywhere else, those are names like any other."""
    owner = getattr(function, "__qualname__", "").rpartition(".")[0]
    is_unbound = owner and not owner.endswith("<locals>") and not inspect.ismethod(function)
    first = [*inspect.signature(function).parameters][:1] if is_unbound else []
    return {"self", "cls"}.intersection(first)


def _is_a_call(parameter: inspect.Parameter) -> bool:
    return parameter.annotation in (Call, "Call", "draftgate.Call")


def _wanted_by(step: Callable[..., Any]) -> list[str]:
    try:
        every = inspect.signature(step).parameters.values()
    except ValueError:  # a built-in, such as a context variable's `get`
        return []
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [one.name for one in every if one.kind in named and one.default is one.empty]
