"""A separate look at the API, and what it shows. Whatever no condition accounts for is unclear."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cel_expr_python import cel

from draftgate.authoring import Mismatch
from draftgate.canonical import JsonObject, plain
from draftgate.config.http import VerifySettings
from draftgate.core.conditions import ConditionError, Expression, compile_errors, environment
from draftgate.errors import ConfigError, InvalidInput
from draftgate.tools import NoAnswer
from draftgate.tools.http.names import ANSWER, ROOTS, Names, at, having
from draftgate.tools.http.requests import Request, Setting
from draftgate.tools.http.sending import Answer
from draftgate.tools.http.templates import Field, Unfit, compiled, defined, filled, path_of

_ENVIRONMENT = environment(dict.fromkeys(ROOTS, cel.Type.DYN))
_TEXT_OR_PATH = re.compile(
    rf"""  "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
    | (?<![\w.]) ((?:{"|".join(ROOTS)})\b(?:\.\w+\b(?!\s*\()|\[\d+\])*)""",
    re.VERBOSE,
)
_CONDITIONS = ("absent_when", "done_when", "wrong_when")  # in the order in which they are asked


class Unclear(NoAnswer):
    """The look shows neither that the write is there nor that it is not."""


class _Condition(Expression):
    """CEL as in rules, over the names of a template."""

    def __init__(self, source: str, names: Names) -> None:
        try:
            super().__init__(source)
            _ENVIRONMENT.compile(source)
        except ConditionError as error:
            raise ConfigError(f"{error}.") from None
        except RuntimeError as error:  # of the rest, some are not faults: see `Expression`
            for message in compile_errors(error):
                if unknown := re.match(r"undeclared reference to '(\w+)", message):
                    known = ", ".join(ROOTS)
                    raise ConfigError(
                        f"{unknown[1]!r} is no function, nor one of {known}."
                    ) from None
        self._program = _ENVIRONMENT.compile(source, disable_check=True)
        self.paths = [path_of(written) for written in _TEXT_OR_PATH.findall(source) if written]
        for path in self.paths:
            names.check(path)
        if not any(path[0] == "answer" for path in self.paths):
            raise ConfigError("it says nothing of `answer`, so it cannot tell.")


class Verifier:
    def __init__(self, stated: VerifySettings, setting: Setting, names: Names) -> None:
        self.request = Request(stated, setting, names)
        names, self._find = names.plus(answer=ANSWER), None
        if stated.find is not None:
            with at("find"):
                self._find = _Condition(stated.find, names)
            names = names.plus(answer=having([*ANSWER["properties"], "found"]))
        self._conditions: dict[str, _Condition] = {}
        for key in _CONDITIONS:
            if (source := getattr(stated, key)) is not None:
                with at(key):
                    self._conditions[key] = _Condition(source, names)
        with at("evidence"):
            self._evidence = compiled(stated.evidence, names)
        asked = stated.model_dump(include={"find", *_CONDITIONS})
        self.definition = [self.request.definition, asked, defined(self._evidence)]

    async def verify(self, values: Mapping[str, Any], timeout: float) -> JsonObject | None:
        try:
            answer = await self.request.send(values, timeout)
        except Unfit as unfit:
            raise Unclear(f"The API could not be asked. {unfit}") from None
        if not (answer.is_success or answer.is_absent):
            raise Unclear(answer.sentence)
        self._check_comparable(values, answer)
        try:
            # CEL would cut a text short at U+0000, which this refuses.
            values = plain({**values, "answer": answer.named}, "values")
        except InvalidInput:
            raise Unclear("The API's answer holds a value that cannot be compared.") from None
        match self._verdict(values, answer.is_success, answer.sentence):
            case "absent_when":
                return None
            case "wrong_when":
                raise Mismatch(self._evidence_in(values, answer))
        return self._evidence_in(values, answer)

    def _check_comparable(self, values: Mapping[str, Any], answer: Answer) -> None:
        """Neither what was hidden nor what was not kept may pass for a difference."""
        why = answer.is_success and answer.content.get("not_kept")
        for condition in filter(None, [self._find, *self._conditions.values()]):
            for path in condition.paths:
                if why and path[0] == "answer" and path[1:2] not in (("status",), ("headers",)):
                    raise Unclear(f"{answer.sentence} {why}")
                try:
                    Field(path, is_optional=True).value(values)
                except Unfit as unfit:
                    raise Unclear(f"The answer cannot be compared with {unfit}") from None

    def _verdict(self, values: JsonObject, is_success: bool, sentence: str) -> str:
        key = "find"
        try:
            if self._find and is_success:
                values["answer"]["found"] = self._find.key(_ENVIRONMENT.Activation(values))
            bound = _ENVIRONMENT.Activation(values)
            for key, condition in self._conditions.items():
                if condition.holds(bound):
                    return key
        except ConditionError as error:
            raise Unclear(f"{sentence} {key} failed on it: {error}.") from None
        raise Unclear(f"{sentence} No condition of the verify step holds.")

    def _evidence_in(self, values: JsonObject, answer: Answer) -> JsonObject:
        """A piece that is missing does not take back what was found."""
        shown = {key: answer.hide(one) for key, one in values["answer"].items()}
        evidence: JsonObject = {}
        for key, member in self._evidence.items():
            with suppress(Unfit):
                evidence |= filled({key: member}, values | {"answer": shown})
        return evidence or {"status": answer.status}
