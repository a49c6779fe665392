"""From what a draft step returned to the canonical draft, for every kind of tool."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from draftgate.authoring import Change, Draft, Refused
from draftgate.canonical import JsonObject, Spellings, by_meaning, encode, plain
from draftgate.core.drafts import Drafted
from draftgate.core.numbers import ForRules
from draftgate.errors import DraftRefused, InvalidInput
from draftgate.tools.aside import aside_if_many
from draftgate.tools.faults import first_fault, printable

MOST_SCOPES = 1000
NO_DRAFT = vars(Draft({}))

# Given parameters, the field to blame for them, and the other parts of a draft.
Canonical = Callable[[JsonObject, str, dict[str, Any]], Drafted]


class _CheckedDraft(BaseModel):
    """A `Draft` with the right types in it: a scope of "order:1" is not seven scopes."""

    params: dict[str, Any] = Field(exclude=True)
    summary: str
    scope: list[str] = Field(max_length=MOST_SCOPES)
    state: dict[str, Any]
    facts: dict[str, Any]
    changes: list[Change]
    sends_to: list[str]


async def from_step(tool: str, step: Awaitable[Any], canonical: Canonical) -> Drafted:
    try:
        draft = await step
    except Refused as refusal:
        raise DraftRefused(printable(refusal)) from None
    if not isinstance(draft, Draft):
        raise DraftRefused(f"The draft step of {tool} must return a Draft.")
    try:
        checked = _CheckedDraft.__pydantic_validator__.validate_python(vars(draft))
        # Models in these parts go by their field names, and keep their computed fields.
        parts = _CheckedDraft.__pydantic_serializer__.to_python(checked)
        params = plain(checked.params, "params")  # a copy, before the step's own code runs again
        return await aside_if_many(params, canonical, params, "params", parts)
    except (ValidationError, InvalidInput) as error:
        cause = first_fault(error) if isinstance(error, ValidationError) else error.detail
        cause = re.sub(r"^(facts|state|changes)\..*?: ", r"\1: ", cause)  # keys are content too
        raise DraftRefused(f"{tool} cannot use its own draft: {cause}") from None


def assemble(
    tool: str, params: JsonObject, values: Spellings, parts: dict[str, Any], summary: str
) -> Drafted:
    """`values` are the parameters with their types, and `summary` is for a draft that has none."""
    for_rules = ForRules()
    return Drafted(
        params=params,
        typed_params=values.under(for_rules),
        identity=encode([tool, values.under(by_meaning)]),
        summary=plain(parts["summary"], "summary") or summary,
        scope=plain(set(parts["scope"]), "scope"),
        sends_to=plain(set(parts["sends_to"]), "sends_to"),
        state=plain(parts["state"], "state"),
        facts=(facts := Spellings(parts["facts"], "facts")).plain,
        typed_facts=facts.under(for_rules),
        changes=plain(parts["changes"], "changes"),
    )
