"""Keeping a way in open for each person whose turn it is.

A sign-in link works once and soon expires, and a browser is signed in as one person at a time.
"""

from collections.abc import Iterable

from draftgate.gateway import Gateway


class Links:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._unused: dict[str, str] = {}

    def get(self, name: str) -> str | None:
        """The person's link, or None if they need none because they are signed in."""
        return self._unused.get(name)

    async def renew(self, names: Iterable[str]) -> bool:
        """Make a link for whoever of these has no way in, and say whether anyone needed one."""
        tokens = await self._gateway.tokens.all()  # newest first
        signed_in = next((token.name for token in tokens if token.kind == "session"), None)
        invited = {token.name for token in tokens if token.kind == "link"}
        self._unused = {name: link for name, link in self._unused.items() if name in invited}
        locked_out = [name for name in names if name != signed_in and name not in invited]
        for name in locked_out:
            secret = await self._gateway.tokens.link(name)
            self._unused[name] = f"{self._gateway.url}/signin/{secret}"
        return bool(locked_out)
