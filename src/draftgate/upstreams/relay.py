"""The resources, prompts and completions of several upstreams, as if they were one server's."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from mcp import MCPError, types
from pydantic import TypeAdapter, ValidationError

from draftgate.canonical import JsonObject, encode
from draftgate.tools import NoAnswer
from draftgate.tools.line import Line
from draftgate.upstreams.answers import ask
from draftgate.upstreams.shares import LISTS, Share

_CURSORS = TypeAdapter(dict[str, str])
_NO_COMPLETION: JsonObject = {"completion": {"values": []}}


class Relay:
    def __init__(self, shares: Sequence[Share]) -> None:
        self._shares = shares

    def instructions(self) -> list[str]:
        links = (share.link for share in self._shares)
        said = ((link, link.connection and link.connection.client.instructions) for link in links)
        return [f"About {link.name}: {link.secrets.hide(text)}" for link, text in said if text]

    async def list(self, method: str, cursor: str | None) -> JsonObject:
        """A page of each upstream's, so that a client that never pages misses no upstream."""
        capability, items, _ = LISTS[method]
        try:
            cursors = None if cursor is None else _CURSORS.validate_json(cursor)
        except ValidationError:
            raise MCPError(types.INVALID_PARAMS, "That is not a cursor of this list.") from None
        shares = [
            share
            for share in self._offering(capability)
            if cursors is None or share.link.name in cursors
        ]
        pages = await asyncio.gather(*(_page(share, method, cursors or {}) for share in shares))
        found = [item for page in pages for item in page.get(items, ())]
        more = {
            share.link.name: page["nextCursor"]
            for share, page in zip(shares, pages, strict=True)
            if page.get("nextCursor")
        }
        return {items: found} | ({"nextCursor": encode(more).decode()} if more else {})

    async def read(self, uri: str, line: Line) -> JsonObject:
        asked = [(share, {"uri": uri}) for share in await self._holders(uri)]
        missing = MCPError(types.INVALID_PARAMS, "Resource not found", {"uri": uri})
        return await _first(asked, "resources/read", line, missing)

    async def prompt(self, name: str, arguments: dict[str, str] | None, line: Line) -> JsonObject:
        given = {} if arguments is None else {"arguments": arguments}
        asked = [(share, {"name": own, **given}) for share, own in await self._authors(name)]
        missing = MCPError(types.INVALID_PARAMS, f"There is no prompt named {name!r}.")
        return await _first(asked, "prompts/get", line, missing)

    async def complete(self, params: JsonObject) -> JsonObject:
        ref = params["ref"]
        if ref["type"] == "ref/prompt":
            refs = [(share, ref | {"name": own}) for share, own in await self._authors(ref["name"])]
        else:
            refs = [(share, ref) for share in await self._holders(ref["uri"])]
        asked = [(one, params | {"ref": own}) for one, own in refs if one.offering("completions")]
        return await _first(asked, "completion/complete") if asked else _NO_COMPLETION

    @asynccontextmanager
    async def following(self, uris: Sequence[str]) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for uri in uris:
                for share in await self._holders(uri):
                    await stack.enter_async_context(share.following(uri))
            yield

    def _offering(self, capability: str) -> Sequence[Share]:
        return [share for share in self._shares if share.offering(capability)]

    async def _holders(self, uri: str) -> Sequence[Share]:
        """The upstream that claims a resource. A tool may link to one that none lists."""
        shares = self._offering("resources")
        for claims in (Share.lists_resource, Share.has_template_for) if len(shares) > 1 else ():
            for share in shares:
                if await claims(share, uri):
                    return [share]
        return shares

    async def _authors(self, name: str) -> Sequence[tuple[Share, str]]:
        """The upstreams that may have a prompt, each with its own name for it."""
        found = [
            (share, name.removeprefix(share.link.settings.prefix))
            for share in self._offering("prompts")
            if name.startswith(share.link.settings.prefix)
        ]
        for share, own in found if len(found) > 1 else ():
            if await share.lists_prompt(own):
                return [(share, own)]
        return found


async def _page(share: Share, method: str, cursors: dict[str, str]) -> JsonObject:
    link = share.link
    params = {"cursor": cursors[link.name]} if link.name in cursors else {}
    try:
        page = await ask(await link.connected(), link.secrets, method, params, None)
    except (MCPError, NoAnswer):
        if params:
            raise
        return {}  # one upstream's trouble must not hide the others
    for prompt in page.get("prompts", ()):
        prompt["name"] = link.settings.prefix + prompt["name"]
    return page


async def _first(
    asked: Sequence[tuple[Share, JsonObject]],
    method: str,
    line: Line | None = None,
    missing: MCPError | None = None,
) -> JsonObject:
    faults: list[Exception] = []
    for share, params in asked:
        try:
            return await ask(await share.link.connected(), share.link.secrets, method, params, line)
        except (MCPError, NoAnswer) as fault:
            faults.append(fault)
    raise faults[0] if faults else missing or LookupError(method)
