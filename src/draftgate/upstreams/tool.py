"""One of an upstream's tools, made into something the gateway can draft and run."""

from collections.abc import Mapping
from copy import copy as shallow_copy
from dataclasses import replace
from typing import Any, Self

from mcp import MCPError

from draftgate.authoring import Call, Proposal, Refused
from draftgate.canonical import JsonObject, copy, same
from draftgate.core.drafts import Drafted, ToolSpec
from draftgate.core.sensitivity import sensitive_names
from draftgate.errors import DraftRefused
from draftgate.packing import PackedTool, Upstream
from draftgate.tools import ErrorAnswer, version_from
from draftgate.tools.drafts import NO_DRAFT, assemble, from_step
from draftgate.tools.line import Line
from draftgate.tools.options import Traits
from draftgate.tools.schemas import InputSchema
from draftgate.upstreams.answers import ask
from draftgate.upstreams.connection import NotSent
from draftgate.upstreams.link import Link
from draftgate.upstreams.packs import LoadedPack

IDEMPOTENCY_KEY = "dev.draftgate/idempotency-key"
_UNPACKED = PackedTool({}, {})


class UpstreamTool:
    def __init__(
        self,
        link: Link,
        definition: JsonObject,
        pack: LoadedPack | None,
        reader: Upstream,
        settings: Mapping[str, Any],
    ) -> None:
        self._link, self._definition, self._reader = link, definition, reader
        self._packed = packed = (pack and pack.tools.get(definition["name"])) or _UNPACKED
        # A server checks its own formats, and may take more, such as a time with no offset.
        self._schema = InputSchema(
            definition["inputSchema"], link.secrets.hide, checks_formats=False
        )
        upstream = link.settings
        hinted = _hinted(definition) if upstream.trust_annotations else {}
        timeout = {"timeout": upstream.timeout.total_seconds()}
        shown = link.secrets.hide(definition)
        traits = Traits.of({**timeout, **hinted, **packed.traits, **settings})
        stated = {*traits.sensitive, *Traits.of(packed.traits).sensitive}
        self.spec = ToolSpec(
            **traits.model_dump(exclude={"sensitive"}),
            sensitive=sensitive_names(stated, definition["inputSchema"]),
            # To a hint or a pack, idempotent means that the same arguments have the same effect.
            # Such a repeat could still land on a changed target, or after a later write.
            may_resend=settings.get("idempotent", False),
            name=upstream.prefix + definition["name"],
            description=shown.get("description", ""),
            # The same definition at another address, or under other steps, is another tool.
            version=version_from(definition, link.address, pack and pack.version),
            input_schema=shown["inputSchema"],
            params_schema=definition["inputSchema"],
            has_draft_step=packed.draft_step is not None,
            has_verify_step=packed.verify_step is not None,
            upstream=link.name,
            definition=shown,
        )
        self._is_dry = False

    def given(self, input: JsonObject) -> Self:
        if not self._is_dry_run(input):
            return self
        dry = shallow_copy(self)
        dry.spec = replace(self.spec, effect="read", risk="low", has_verify_step=False)
        dry._is_dry = True
        return dry

    async def refresh(self) -> None:
        await self._link.list_tools()

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        if (step := self._packed.draft_step) is None:
            return self._canonical(input, "input", NO_DRAFT)
        given = copy(self._schema.complete(input, "input"))
        return await from_step(self.spec.name, step(given, self._reader), self._canonical)

    async def run(self, call: Call, line: Line | None) -> Any:
        params = {
            "name": self._definition["name"],
            "arguments": call.params,
            "_meta": {IDEMPOTENCY_KEY: call.idempotency_key},
        }
        try:
            answer = await self._send(params, line)
        except NotSent as error:
            raise Refused(f"{error} Nothing was sent.") from None
        except MCPError as error:
            raise ErrorAnswer({"error": error.error.model_dump(exclude_none=True)}) from None
        if answer.get("isError"):
            raise ErrorAnswer(answer)
        return answer

    async def verify(self, call: Call) -> Any:
        step = self._packed.verify_step
        return self._link.secrets.hide(await step(call, self._reader)) if step else None

    async def _send(self, params: JsonObject, line: Line | None, again: bool = True) -> JsonObject:
        connection = await self._link.connected()
        if self._definition not in (self._link.tools or ()):
            raise NotSent(f"Upstream {self._link.name} has just changed this tool.")
        # A late answer settles an unknown outcome, but one that never comes must not bar a person.
        patience = 2 * self.spec.timeout
        try:
            return await ask(connection, self._link.secrets, "tools/call", params, line, patience)
        except NotSent:
            if not (again and connection.ended.is_set()):
                raise
        return await self._send(params, line, again=False)  # an idle session had lapsed

    def _is_dry_run(self, values: JsonObject) -> bool:
        marks = self._packed.reads_with
        # A server that does not know the mark might ignore it, and write.
        is_known = marks.keys() <= self._schema.fields.keys()
        return bool(marks) and is_known and same({name: values.get(name) for name in marks}, marks)

    def _canonical(self, given: JsonObject, field: str, parts: dict[str, Any]) -> Drafted:
        params = self._schema.complete(given, field)
        if self._is_dry and not self._is_dry_run(params):
            raise DraftRefused(f"The draft step of {self.spec.name} made a dry run into a write.")
        summary = f"{self._definition['name']} on {self._link.name}"
        return assemble(self.spec.name, params, self._schema.typed(params), parts, summary)


def _hinted(definition: JsonObject) -> dict[str, Any]:
    hints = definition.get("annotations", {})
    if hints.get("readOnlyHint"):
        return {"effect": "read", "risk": "low"}
    additive = {"effect": "reversible", "risk": "medium"}
    idempotent = {"idempotent": hints.get("idempotentHint", False)}
    return idempotent if hints.get("destructiveHint", True) else additive | idempotent
