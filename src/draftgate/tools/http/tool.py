"""A request of the config, made into something the gateway can draft and run. So is its undo."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from draftgate.authoring import Call, Proposal
from draftgate.canonical import JsonObject
from draftgate.config.http import HttpToolSettings, WriteSettings
from draftgate.core.drafts import Drafted, ToolSpec
from draftgate.core.sensitivity import sensitive_names
from draftgate.errors import ConfigError, DraftRefused, InvalidInput
from draftgate.tools import version_from
from draftgate.tools.drafts import assemble, from_step
from draftgate.tools.http.drafting import Drafter, summary_of
from draftgate.tools.http.names import CALL, RESULT, WHO, Names, at, having, spell
from draftgate.tools.http.requests import Request, Setting
from draftgate.tools.http.schemas import schema_of
from draftgate.tools.http.templates import LATER, Template, Unfit, defined
from draftgate.tools.http.writing import Write
from draftgate.tools.line import Line
from draftgate.tools.options import Traits
from draftgate.tools.schemas import InputSchema
from draftgate.tools.undoing import mirror, one_undo_of, original_in, undo_name

_NOT_YET = dict.fromkeys([*CALL, "state", "result", "undoes"], LATER)


class _Sending:
    """What a tool and its undo have in common."""

    spec: ToolSpec
    write: Write
    schema: InputSchema

    def given(self, input: JsonObject) -> Self:
        return self

    async def refresh(self) -> None:
        pass

    async def run(self, call: Call, line: Line | None) -> JsonObject:
        return await self.write.run(_values_of(call), self.spec.timeout)

    async def verify(self, call: Call) -> JsonObject | None:
        verifier = self.write.verifier
        return await verifier.verify(_values_of(call), self.spec.timeout) if verifier else None

    def _canonical(self, params: JsonObject, field: str, parts: dict[str, Any]) -> Drafted:
        return assemble(self.spec.name, params, self.schema.typed(params), parts, self.spec.summary)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Unfit as unfit:
            if unfit.path[0] == "params" and not self.spec.undoes:
                raise InvalidInput.at(spell(("input", *unfit.path[1:])), unfit.why) from None
            raise DraftRefused(f"{self.spec.name} cannot use {unfit}") from None


class HttpTool(_Sending):
    def __init__(
        self,
        name: str,
        stated: HttpToolSettings,
        setting: Setting,
        folder: Path,
        settings: Mapping[str, Any],
        undo_settings: Mapping[str, Any],
    ) -> None:
        schema, self.schema = schema_of(stated, folder)
        names, state = (
            Names(schema, call=having(**CALL)),
            stated.draft.state if stated.draft else (),
        )
        self.write = Write(stated, setting, names, having(state))
        self.write.request.send_every_parameter()
        self._drafter = Drafter(stated, setting, names.before_drafting())
        assumed = {"effect": "reversible"} if stated.undo else {}
        traits = Traits.of({**assumed, **stated.traits, **settings})
        self.write.check(traits)
        self.spec = ToolSpec(
            **traits.model_dump(exclude={"sensitive"}),
            sensitive=_sensitive({*traits.sensitive, *(stated.sensitive or ())}, stated, schema),
            may_resend=traits.idempotent,
            name=name,
            description=stated.description,
            version=version_from(
                "http",
                schema,
                [sorted(stated.slashes_in), sorted(stated.colons_in)],
                self.write.definition,
                self._drafter.definition,
            ),
            input_schema=schema,
            params_schema=schema,
            has_draft_step=stated.draft is not None,
            has_verify_step=stated.verify is not None,
            undoable=stated.undo is not None,
        )
        self.undo: HttpUndo | None = None
        if stated.undo:
            evidence = having(stated.verify.evidence or ["status"] if stated.verify else ())
            original = having(**CALL, state=having(state), result=RESULT, evidence=evidence)
            with at("undo"):
                undo = _inheriting(stated.undo, stated)
                names = names.with_call(undoes=original)
                self.undo = HttpUndo(self, undo, setting, names, undo_settings)
        self._later = [*self.write.requests, *(self.undo.write.requests if self.undo else ())]

    @property
    def requests(self) -> list[Request]:
        return [*filter(None, [self._drafter.request]), *self._later]

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        params, call = self.schema.complete(input, "input"), _foreseen(proposal)
        values = {"params": params, "call": call}
        with self._refusing():
            for request in self._later:  # nobody should approve what cannot be verified or undone
                request.try_out(values)
            step = self._drafter.draft(values, self.spec.timeout)
            drafted = await from_step(
                self.spec.name, step, lambda _, field, parts: self._canonical(params, field, parts)
            )
            if self.spec.has_draft_step:
                for request in self.write.requests:
                    request.try_out(values | {"call": call | {"state": drafted.state}})
        return drafted


class HttpUndo(_Sending):
    """It has the original's parameters, so that a rule can be written for both."""

    def __init__(
        self,
        original: HttpTool,
        stated: WriteSettings,
        setting: Setting,
        names: Names,
        settings: Mapping[str, Any],
    ) -> None:
        named, self.schema = original.spec, original.schema
        setting = replace(setting, api=stated.api or setting.api)  # for its verify step too
        self.write = Write(stated, setting, names, having())
        with at("summary"):
            self._summary = Template.read(stated.summary, names.before_drafting())
        assumed = {"risk": named.risk, "timeout": named.timeout}
        traits = Traits.of({**assumed, **stated.traits, **settings})
        if "read" in (traits.effect, named.effect):
            raise ConfigError("a read has nothing to undo, and an undo is no read.")
        self.write.check(traits)
        self.spec = replace(
            named,
            **traits.model_dump(exclude={"sensitive"}),
            sensitive=(*named.sensitive, *sensitive_names(traits.sensitive, named.input_schema)),
            may_resend=traits.idempotent,
            name=undo_name(named.name),
            description=f"Undo {named.name}.",
            version=version_from(
                "http", named.version, self.write.definition, defined(self._summary)
            ),
            has_draft_step=True,
            has_verify_step=stated.verify is not None,
            undoable=False,
            undoes=named.name,
        )

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        original = original_in(input)
        call = _foreseen(proposal) | {"undoes": _named(original)}
        values = {"params": original.params, "call": call}
        with self._refusing():
            for request in self.write.requests:
                request.try_out(values)
            summary = summary_of(self._summary, values)
        drafted = await from_step(self.spec.name, mirror(input), self._canonical)
        drafted = replace(drafted, summary=summary or drafted.summary)
        return one_undo_of(original, drafted, self.spec.name)


def _inheriting(undo: WriteSettings, tool: HttpToolSettings) -> WriteSettings:
    """What the tool says of its API holds for an undo that goes to the same one."""
    if undo.api not in (None, tool.api):
        return undo
    keys = {"encoding", "idempotency_header", "refused_on"} - undo.model_fields_set
    return undo.model_copy(update=tool.model_dump(include=keys))


def _sensitive(names: set[str], stated: HttpToolSettings, schema: JsonObject) -> tuple[str, ...]:
    look = stated.draft
    found = having([*look.state, *look.facts, *look.changes] if look else ())
    return sensitive_names(names, schema, found)


def _foreseen(proposal: Proposal) -> JsonObject:
    return _NOT_YET | {name: getattr(proposal, name) for name in WHO}


def _values_of(call: Call) -> JsonObject:
    undoes = {"undoes": _named(call.undoes)} if call.undoes else {}
    return {"params": call.params, "call": _named(call) | undoes}


def _named(call: Call) -> JsonObject:
    members = {name: getattr(call, name) for name in (*CALL, "state", "result", "evidence")}
    return {name: member for name, member in members.items() if member is not None}
