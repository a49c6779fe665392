"""A tool's compensating write, as a tool of its own that only the gateway proposes."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from draftgate.authoring import Call, Change, Draft, Proposal, ToolDefinition
from draftgate.canonical import JsonObject, copy, encode, plain
from draftgate.core.action import Terms
from draftgate.core.drafts import Drafted
from draftgate.errors import ConfigError
from draftgate.tools.drafts import from_step
from draftgate.tools.line import Line
from draftgate.tools.python import PythonTool


def undo_name(tool: str) -> str:
    return f"{tool}.undo"


def undo_input(original: Call, terms: Terms) -> JsonObject:
    """All that an undo knows of the original. It is stored with the undo, and under its digest."""
    shown = {
        name: getattr(terms, name) for name in ("summary", "scope", "facts", "changes", "sends_to")
    }
    if terms.sensitive:  # so that its secrets are masked in the undo as well
        shown["input"] = terms.input
    given: JsonObject = copy({"call": asdict(original), **shown})
    return given


def original_in(input: JsonObject) -> Call:
    fields = copy(input["call"])
    return Call(**fields | {"approvers": tuple(fields["approvers"])})


class UndoTool(PythonTool):
    """It has the original's parameters, so that a rule can be written for both."""

    def __init__(
        self,
        original: PythonTool,
        definition: ToolDefinition[..., Any],
        settings: Mapping[str, Any],
    ) -> None:
        self._draft_step, named = definition.draft_step, original.spec
        options = {"risk": named.risk, **definition.options, "name": undo_name(named.name)}
        bare = ToolDefinition(definition.function, options)  # type: ignore[arg-type]
        bare.verify_step = definition.verify_step
        if version := original.stated_version:
            bare.options.setdefault("version", version)
        super().__init__(bare, settings)
        self._own, self._params = self._params, original._params
        if stray := self._own.names - self._params.names:
            raise ConfigError(f"its undo takes {min(stray)}, which is not one of its parameters.")
        if self.spec.effect == "read" or named.effect == "read":
            raise ConfigError("a read has nothing to undo, and an undo is no read.")
        self.spec = replace(
            self.spec,
            undoes=named.name,
            params_schema=named.params_schema,
            has_draft_step=True,
            sensitive=(*named.sensitive, *self.spec.sensitive),
        )

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        original = original_in(input)
        step = partial(self._draft_step, original) if self._draft_step else partial(mirror, input)
        drafted = await from_step(self.spec.name, self._call(step), self._canonical)
        return one_undo_of(original, drafted, self.spec.name)

    async def run(self, call: Call, line: Line | None) -> Any:
        every = self._params.arguments(self._params.validate(call.params, "params"), call)
        step = partial(self._definition.function, **self._own.pick(every, call))
        return await self._call(step, is_write=True)


def one_undo_of(original: Call, drafted: Drafted, tool: str) -> Drafted:
    """Two equal refunds are two things to undo."""
    return replace(drafted, identity=encode([tool, original.action_id]))


async def mirror(input: JsonObject) -> Draft:
    return Draft(
        params=plain(input["call"]["params"], "params"),
        summary=f"Undo: {input['summary']}",
        scope=input["scope"],
        facts=input["facts"],
        changes=[Change(one["field"], one["after"], one["before"]) for one in input["changes"]],
        sends_to=input["sends_to"],
    )
