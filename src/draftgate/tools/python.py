"""A function marked with `@tool`, made into something the gateway can draft and run."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, Self

from pydantic import BaseModel

from draftgate.authoring import Call, Proposal, ToolDefinition
from draftgate.canonical import JsonObject, Spellings, plain, same
from draftgate.core.drafts import Drafted, ToolSpec
from draftgate.core.sensitivity import sensitive_names
from draftgate.errors import ConfigError, DraftRefused, InvalidInput
from draftgate.tools import version_from
from draftgate.tools.aside import aside_if_many
from draftgate.tools.drafts import NO_DRAFT, assemble, from_step
from draftgate.tools.line import Line
from draftgate.tools.modules import syntax
from draftgate.tools.options import Options
from draftgate.tools.signature import Signature
from draftgate.tools.waiting import see_out

_THREADS = 64


class PythonTool:
    def __init__(self, definition: ToolDefinition[..., Any], settings: Mapping[str, Any]) -> None:
        self._definition = definition
        # Each tool has threads of its own, so that one which hangs holds up no other.
        self._readers = ThreadPoolExecutor(_THREADS, "draftgate-read")
        # The executor bounds these, for no write may wait for a thread after its last check.
        self._writers = ThreadPoolExecutor(sys.maxsize, "draftgate-write")
        function, draft_step = definition.function, definition.draft_step
        assumed = {"name": function.__name__} | (
            {"effect": "reversible"} if definition.undo_tool else {}
        )
        options = Options.of({**assumed, **definition.options, **settings})
        self.stated_version = options.version
        self._params = Signature(function, Call)
        self._input = Signature(draft_step, Proposal) if draft_step else self._params
        self._check_steps()
        stated = {*options.sensitive, *Options.of({**assumed, **definition.options}).sensitive}
        self.spec = ToolSpec(
            **options.model_dump(exclude={"version", "sensitive"}),
            sensitive=sensitive_names(stated, self._input.schema, self._params.schema),
            may_resend=options.idempotent,
            description=inspect.getdoc(function) or "",
            version=options.version or self._fingerprint(),
            input_schema=self._input.schema,
            params_schema=self._params.schema_for_rules,
            has_draft_step=draft_step is not None,
            has_verify_step=definition.verify_step is not None,
            undoable=definition.undo_tool is not None,
        )

    @property
    def is_plain(self) -> bool:
        """Whether drafting runs none of its author's code, and so reads and waits for nothing."""
        return not (self.spec.has_draft_step or self._params.has_own_code)

    def given(self, input: JsonObject) -> Self:
        return self

    async def refresh(self) -> None:
        pass

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        if self._definition.draft_step is None:
            return await aside_if_many(input, self.restate, input)
        given = await aside_if_many(input, self._checked, input)
        step = partial(self._definition.draft_step, **self._input.arguments(given, proposal))
        return await from_step(self.spec.name, self._call(step), self._canonical)

    def restate(self, input: JsonObject) -> Drafted:
        """The draft of a tool that has no draft step."""
        return self._canonical(input, "input", NO_DRAFT)

    async def run(self, call: Call, line: Line | None) -> Any:
        arguments = self._params.arguments(self._params.validate(call.params, "params"), call)
        step = partial(self._definition.function, **arguments)
        return await self._call(step, is_write=self.spec.effect != "read")

    async def verify(self, call: Call) -> Any:
        step = self._definition.verify_step
        return await self._call(partial(step, call)) if step else None

    def _checked(self, input: JsonObject) -> BaseModel:
        given = self._input.validate(input, "input")
        plain(_dump(given, round_trip=False), "input")  # refuses "NaN", and times with no offset
        return given

    def _canonical(self, given: JsonObject, field: str, draft: dict[str, Any]) -> Drafted:
        """The one place where parameters are made, for preview, policy, approval and execution."""
        validated = self._params.validate(given, field)
        values = Spellings(_dump(validated), field)
        if not same(params := values.plain, given):
            values = Spellings(_dump(self._as_it_will_run(params, validated)), "params")
        return assemble(self.spec.name, params, values, draft, self.spec.summary)

    def _as_it_will_run(self, params: JsonObject, shown: BaseModel) -> BaseModel:
        """The tool is called with what `params` validates to, so that must be what is shown."""
        with suppress(InvalidInput):
            if vars(again := self._params.validate(params, "params")) == vars(shown):
                return again
        raise DraftRefused(
            f"{self.spec.name} would not be called with the values that are shown: its parameter "
            "types hide a value, or read it differently from how they write it."
        )

    async def _call(self, step: partial[Any], is_write: bool = False) -> Any:
        """A thread gets the context too, so that a step's own spans nest under the gateway's."""
        if inspect.iscoroutinefunction(step):
            result = step()
        elif is_write:  # cancelled or not, a thread cannot be stopped from writing
            result = await see_out(
                asyncio.wrap_future(self._writers.submit(copy_context().run, step))
            )
        else:
            result = await asyncio.wrap_future(self._readers.submit(copy_context().run, step))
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
            code = [syntax(step) for step in self._steps()]
            return version_from(self._input.schema, self._params.schema, code)
        raise ConfigError('its source cannot be read, so give it a version: @tool(version="1").')


def _dump(validated: BaseModel, round_trip: bool = True) -> Any:
    serializer = validated.__pydantic_serializer__
    return serializer.to_python(validated, by_alias=True, round_trip=round_trip)
