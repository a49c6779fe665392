"""The requests of a caller that runs an approved action itself. `gate` puts them together."""

from typing import Any

from draftgate.client import wire
from draftgate.client.reading import Input, Reading, path_of
from draftgate.states import Ending
from draftgate.views import ActionView, ClaimView


class Claiming(Reading):
    async def claim(
        self, action: ActionView | str, *, key: str, state: Input | None = None, renews: bool = True
    ) -> ClaimView:
        """Take an approved action, to run it here. `key` is a new random secret for this claim."""
        body = wire.encode({"key": key, "state": state, "renews": renews})
        return await self._ask(ClaimView, f"{path_of(action)}/claim", body)

    async def renew(self, action: ActionView | str, *, key: str) -> ActionView:
        """Say that its tool is still running, well before the lease ends."""
        return await self._request(action, "renew", key=key)

    async def report(
        self,
        action: ActionView | str,
        *,
        key: str,
        ending: Ending,
        result: Any = None,
        message: str | None = None,
    ) -> ActionView:
        """Say how its tool ended."""
        return await self._request(
            action, "report", key=key, ending=ending, result=result, message=message
        )
