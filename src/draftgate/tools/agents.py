"""A tool that runs in an agent's own process. The gateway drafts it, and can do no more."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn, Self

from draftgate.authoring import Call, Proposal, Refused
from draftgate.canonical import JsonObject
from draftgate.config import AgentToolSettings
from draftgate.core.drafts import Drafted, ToolSpec
from draftgate.core.sensitivity import sensitive_names
from draftgate.errors import ConfigError
from draftgate.tools import version_from
from draftgate.tools.aside import aside_if_many
from draftgate.tools.drafts import NO_DRAFT, assemble
from draftgate.tools.line import Line
from draftgate.tools.options import Traits
from draftgate.tools.schemas import InputSchema


class AgentTool:
    def __init__(self, name: str, stated: AgentToolSettings, settings: Mapping[str, Any]) -> None:
        traits, schema = Traits.of({**stated.traits, **settings}), stated.input_schema
        try:
            self._schema = InputSchema(schema)
        except ValueError as error:
            raise ConfigError(f"input_schema: {str(error).splitlines()[0]}") from None
        sensitive = {*traits.sensitive, *(stated.sensitive or ())}
        self.spec = ToolSpec(
            **traits.model_dump(exclude={"sensitive"}),
            # Without a schema there is nothing to check these names by.
            sensitive=sensitive_names(sensitive, schema)
            if self._schema.fields
            else tuple(sorted(sensitive)),
            may_resend=False,
            name=name,
            description=stated.description,
            version=version_from("agent", schema),
            input_schema=schema,
            params_schema=schema,
            has_draft_step=False,
            has_verify_step=False,
            by_agent=True,
            open_ended=stated.open_ended,
        )

    def given(self, input: JsonObject) -> Self:
        return self

    async def refresh(self) -> None:
        pass

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        return await aside_if_many(input, self._canonical, input)

    async def run(self, call: Call, line: Line | None) -> NoReturn:
        raise Refused(f"Only its agent can run {self.spec.name}.")

    async def verify(self, call: Call) -> None:
        return None

    def _canonical(self, input: JsonObject) -> Drafted:
        params, spec = self._schema.complete(input, "input"), self.spec
        return assemble(spec.name, params, self._schema.typed(params), NO_DRAFT, spec.summary)


def described(draft: Drafted, description: JsonObject) -> Drafted:
    """With the agent's account of it, which reaches approvers and never a rule."""
    return replace(
        draft,
        summary=description.get("summary") or draft.summary,
        changes=description.get("changes", []),
        state=description["state"],
    )
