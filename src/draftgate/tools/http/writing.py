"""The request that people approve, and what each answer to it means."""

from collections.abc import Mapping
from typing import Any

from draftgate.authoring import Refused
from draftgate.canonical import JsonObject
from draftgate.config.http import WriteSettings
from draftgate.errors import ConfigError
from draftgate.tools import NoAnswer
from draftgate.tools.http.names import RESULT, Names, at
from draftgate.tools.http.requests import Request, Setting
from draftgate.tools.http.sending import NotSent
from draftgate.tools.http.templates import Unfit
from draftgate.tools.http.verifying import Verifier
from draftgate.tools.options import Traits


class Write:
    def __init__(
        self, stated: WriteSettings, setting: Setting, names: Names, state: JsonObject
    ) -> None:
        """`state` is the schema of the draft's. It may go in a header, such as If-Match."""
        self.request = Request(stated, setting, names, in_headers=names.with_call(state=state))
        shared = vars(self.request.api) | stated.model_dump(exclude_none=True)
        self._refused_on = sorted(shared["refused_on"])
        if header := shared["idempotency_header"]:
            with at("idempotency_header"):
                self.request.carry_key_in(header)
        self.verifier: Verifier | None = None
        if stated.verify:
            with at("verify"):
                after = names.with_call(state=state, result=RESULT)
                self.verifier = Verifier(stated.verify, setting, after)

    @property
    def requests(self) -> list[Request]:
        return [self.request, self.verifier.request] if self.verifier else [self.request]

    @property
    def definition(self) -> list[Any]:
        verify = self.verifier and self.verifier.definition
        return [self.request.definition, self._refused_on, verify]

    def check(self, traits: Traits) -> None:
        """Refuse what the config says of it, if the request shows that it cannot be so."""
        method = self.request.method
        if traits.effect == "read" and method not in ("GET", "POST"):
            raise ConfigError(f"a {method} is no read. Remove its effect.")
        is_repeatable = traits.effect == "read" or method in ("PUT", "DELETE")
        has_key = {("call", "idempotency_key"), ("call", "action_id")} & self.request.paths
        if traits.idempotent and not (is_repeatable or has_key):
            raise ConfigError(
                f"it is said to be idempotent, but the API could not tell a repeated {method} "
                "from a new one. Set idempotency_header."
            )

    async def run(self, values: Mapping[str, Any], timeout: float) -> JsonObject:
        try:
            answer = (await self.request.send(values, timeout)).hidden
        except (NotSent, Unfit) as error:
            raise Refused(f"{error} Nothing was sent.") from None
        if answer.is_success:
            return answer.result
        if answer.status in self._refused_on:
            raise Refused(answer.quoted)
        raise NoAnswer(answer.sentence, answer.quoted)
