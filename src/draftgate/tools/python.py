"""A function marked with `@tool`, made into something the gateway can draft and run."""

import ast
import asyncio
import inspect
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from draftgate.authoring import Call, Change, Draft, Proposal, Refused, ToolDefinition
from draftgate.canonical import (
    JsonObject,
    by_meaning,
    digest,
    encode,
    plain,
    same,
)
from draftgate.core.drafts import Drafted, ToolSpec
from draftgate.core.numbers import ForRules
from draftgate.errors import ConfigError, DraftRefused, InvalidInput
from draftgate.states import Effect, Risk
from draftgate.tools.faults import printable
from draftgate.tools.signature import Signature
from draftgate.tools.waiting import see_out

MOST_SCOPES = 1000
_THREADS = 64


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^\w[\w.-]{0,127}$")
    version: str | None = None
    risk: Risk = "high"
    effect: Effect = "irreversible"
    idempotent: bool = False
    timeout: float = Field(default=120, gt=0)
    affected: str | None = None
    worst_case: str | None = None
    never: str | tuple[str, ...] = ()


class _CheckedDraft(BaseModel):
    """A `Draft` with the right types in it: a scope of "order:1" is not seven scopes."""

    params: dict[str, Any]
    summary: str
    scope: list[str] = Field(max_length=MOST_SCOPES)
    state: dict[str, Any]
    facts: dict[str, Any]
    changes: list[Change]
    sends_to: list[str]


_NO_DRAFT = vars(Draft({}))


class PythonTool:
    def __init__(self, definition: ToolDefinition[..., Any]) -> None:
        self._definition = definition
        # Each tool has threads of its own, so that one which hangs holds up no other.
        self._readers = ThreadPoolExecutor(_THREADS, "draftgate-read")
        self._writers = ThreadPoolExecutor(_THREADS, "draftgate-write")
        function, draft_step = definition.function, definition.draft_step
        try:
            options = _Options.model_validate({"name": function.__name__, **definition.options})
        except ValidationError as error:
            raise ConfigError(_first_fault(error)) from None
        self._params = Signature(function, Call)
        self._input = Signature(draft_step, Proposal) if draft_step else self._params
        self._check_steps()
        self.spec = ToolSpec(
            **options.model_dump(exclude={"version", "never"}),
            description=inspect.getdoc(function) or "",
            version=options.version or self._fingerprint(),
            never=(options.never,) if isinstance(options.never, str) else options.never,
            input_schema=self._input.schema,
            params_schema=self._params.schema_for_rules,
            has_draft_step=draft_step is not None,
            has_verify_step=definition.verify_step is not None,
        )
        uses_writers = options.effect != "read" and not inspect.iscoroutinefunction(function)
        self.capacity = asyncio.Semaphore(_THREADS) if uses_writers else None

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        if self._definition.draft_step is None:
            return self._canonical(input, "input", _NO_DRAFT)
        given = self._input.validate(input, "input")
        plain(given.model_dump(by_alias=True), "input")  # refuses "NaN", and times with no offset
        step = partial(self._definition.draft_step, **self._input.arguments(given, proposal))
        try:
            draft = await self._call(step)
        except Refused as refusal:
            raise DraftRefused(printable(refusal)) from None
        if not isinstance(draft, Draft):
            raise DraftRefused(f"The draft step of {self.spec.name} must return a Draft.")
        try:
            checked = _CheckedDraft.model_validate(vars(draft))
            # Models in these parts go by their field names, and keep their computed fields.
            parts = checked.model_dump(exclude={"params"})
            return self._canonical(plain(checked.params, "params"), "params", parts)
        except (ValidationError, InvalidInput) as error:
            cause = _first_fault(error) if isinstance(error, ValidationError) else error.detail
            cause = re.sub(r"^(facts|state|changes)\..*?: ", r"\1: ", cause)  # keys are content too
            raise DraftRefused(f"{self.spec.name} cannot use its own draft: {cause}") from None

    async def run(self, call: Call) -> Any:
        arguments = self._params.arguments(self._params.validate(call.params, "params"), call)
        step = partial(self._definition.function, **arguments)
        return await self._call(step, is_write=self.spec.effect != "read")

    async def verify(self, call: Call) -> Any:
        step = self._definition.verify_step
        return await self._call(partial(step, call)) if step else None

    def _canonical(self, given: JsonObject, field: str, draft: dict[str, Any]) -> Drafted:
        """The one place where parameters are made, for preview, policy, approval and execution."""
        validated = self._params.validate(given, field)
        values = _dump(validated)
        params = plain(values, field)
        if not same(params, given):
            values = _dump(self._as_it_will_run(params, validated))
        for_rules = ForRules()
        return Drafted(
            params=params,
            typed_params=plain(values, field, spell=for_rules),
            identity=encode([self.spec.name, plain(values, field, spell=by_meaning)]),
            summary=plain(draft["summary"], "summary") or self._default_summary(),
            scope=plain(set(draft["scope"]), "scope"),
            sends_to=plain(set(draft["sends_to"]), "sends_to"),
            state=plain(draft["state"], "state"),
            facts=plain(draft["facts"], "facts"),
            typed_facts=plain(draft["facts"], "facts", spell=for_rules),
            changes=plain(draft["changes"], "changes"),
        )

    def _as_it_will_run(self, params: JsonObject, shown: BaseModel) -> BaseModel:
        """The tool is called with what `params` validates to, so that must be what is shown."""
        with suppress(InvalidInput):
            if vars(again := self._params.validate(params, "params")) == vars(shown):
                return again
        raise DraftRefused(
            f"{self.spec.name} would not be called with the values that are shown: its parameter "
            "types hide a value, or read it differently from how they write it."
        )

    def _default_summary(self) -> str:
        return self.spec.description.partition("\n")[0] or self.spec.name

    async def _call(self, step: partial[Any], is_write: bool = False) -> Any:
        if inspect.iscoroutinefunction(step):
            result = step()
        elif is_write:  # cancelled or not, a thread cannot be stopped from writing
            result = await see_out(asyncio.wrap_future(self._writers.submit(step)))
        else:
            result = await asyncio.wrap_future(self._readers.submit(step))
        # A forgotten `await`, or a plain decorator, hands back work that has not been done yet.
        while inspect.isawaitable(result):
            result = await result
        return result

    def _steps(self) -> list[Callable[..., Any]]:
        declared = self._definition
        return list(filter(None, (declared.function, declared.draft_step, declared.verify_step)))

    def _check_steps(self) -> None:
        for step in self._steps():
            if inspect.isgeneratorfunction(step) or inspect.isasyncgenfunction(step):
                raise ConfigError(
                    f"{step.__name__} yields, so calling it does nothing. Use return."
                )
        if verify := self._definition.verify_step:
            try:
                inspect.signature(verify).bind(None)
            except TypeError:
                raise ConfigError(f"{verify.__name__} must take one argument, the Call.") from None

    def _fingerprint(self) -> str:
        """Changes with the schema or the code, but not with comments or formatting."""
        with suppress(OSError):
            code = [_syntax(step) for step in self._steps()]
            return digest(encode([self._input.schema, self._params.schema, code]))[7:23]
        raise ConfigError('its source cannot be read, so give it a version: @tool(version="1").')


def _dump(validated: BaseModel) -> dict[str, Any]:
    return validated.model_dump(by_alias=True, round_trip=True)


def _syntax(function: Callable[..., Any]) -> str:
    source = inspect.getsource(function)
    # An indented definition parses only inside a block. `unparse` is stabler than `dump` across
    # Python versions.
    return ast.unparse(ast.parse(f"if True:\n{source}" if source[0].isspace() else source))


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}."
