"""What approvers and rules are told of a call: from its parameters, and a look at the API."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Any

from draftgate.authoring import Change, Draft, Refused
from draftgate.config.http import HttpToolSettings
from draftgate.tools import NoAnswer
from draftgate.tools.drafts import MOST_SCOPES
from draftgate.tools.http.names import ANSWER, Names, at
from draftgate.tools.http.pairs import LONGEST
from draftgate.tools.http.requests import Request, Setting
from draftgate.tools.http.sending import Answer
from draftgate.tools.http.templates import (
    ABSENT,
    Template,
    Unfit,
    as_text,
    compiled,
    defined,
    filled,
    templates_in,
)

_BAD_VALUE = (400, 422)


class Drafter:
    def __init__(self, stated: HttpToolSettings, setting: Setting, names: Names) -> None:
        self.request: Request | None = None
        self._found: dict[str, Any] = {}
        self._may_be_absent = bool(stated.draft and stated.draft.may_be_absent)
        if look := stated.draft:
            with at("draft"):
                self.request = Request(look, setting, names)
                names = names.plus(answer=ANSWER)
                self._found = compiled(
                    look.model_dump(include={"state", "facts", "changes"}), names
                )
        self._shown = compiled(stated.model_dump(include={"summary", "scope", "sends_to"}), names)

    @property
    def definition(self) -> list[Any]:
        look = self.request and self.request.definition
        return [look, self._may_be_absent, defined(self._found), defined(self._shown)]

    async def draft(self, values: Mapping[str, Any], timeout: float) -> Draft:
        if self.request:
            answer = await self._look(self.request, values, timeout)
            true, values = ({**values, "answer": one.named} for one in (answer, answer.hidden))
            self._check_for_rules(true, values)
        found = filled(self._found, values)
        return Draft(
            params={},  # they stay as they were given, and need not be walked again
            summary=summary_of(self._shown["summary"], values),
            scope=[*_texts(self._shown["scope"], values)],
            sends_to=[*_texts(self._shown["sends_to"], values)],
            state=found.get("state", {}),
            facts=found.get("facts", {}),
            changes=[
                Change(field, change.get("before"), change["after"])
                for field, change in found.get("changes", {}).items()
                if "after" in change  # a parameter that is left out changes nothing
            ],
        )

    def _check_for_rules(self, true: Mapping[str, Any], shown: Mapping[str, Any]) -> None:
        """A rule that denies a value would let it pass once it was hidden."""
        judged = [self._found["facts"], self._shown["scope"]]
        for field in (field for template in templates_in(judged) for field in template.fields):
            if field.path[0] == "answer" and field.value(true) != field.value(shown):
                raise Unfit(
                    field.path, "a variable's value is hidden in it, so no rule can judge it"
                )

    async def _look(self, request: Request, values: Mapping[str, Any], timeout: float) -> Answer:
        answer = await request.send(values, timeout)
        if answer.is_success and (why := answer.content.get("not_kept")):
            raise NoAnswer(f"The API's answer to the draft's request is of no use. {why}")
        if answer.is_success or (answer.is_absent and self._may_be_absent):
            return answer
        # Its own words are left out, for agents are not told what a draft reads.
        if answer.is_absent:
            raise Refused(f"There is no such thing to act on. {answer.sentence}")
        if answer.status in _BAD_VALUE:
            raise Refused(f"It could not be looked up with these values. {answer.sentence}")
        raise NoAnswer(answer.sentence)


def summary_of(template: Template, values: Mapping[str, Any]) -> str:
    return template.text(
        lambda field: "(none)" if (value := field.value(values)) is ABSENT else as_text(value)
    )


def _texts(templates: list[Template], values: Mapping[str, Any]) -> Iterator[str]:
    """One for each item of a field that is a list, and none for a field that is absent."""
    for template in templates:
        found = {field: field.value(values) for field in template.fields}
        if any(value is ABSENT or value is None for value in found.values()):
            continue
        choices = [value if isinstance(value, list) else [value] for value in found.values()]
        if prod(map(len, choices)) > MOST_SCOPES:
            raise Unfit(template.fields[0].path, f"it names over {MOST_SCOPES} things")
        for choice in product(*choices):
            text = template.text(dict(zip(found, map(as_text, choice), strict=True)).__getitem__)
            if len(text) > LONGEST and found:
                raise Unfit(
                    template.fields[0].path, f"it makes a name of over {LONGEST} characters"
                )
            yield text
