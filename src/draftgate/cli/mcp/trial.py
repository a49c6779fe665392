"""Loading a config as the gateway would, upstreams and all, without opening its database."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from mcp import MCPError

from draftgate.canonical import JsonObject
from draftgate.cli.mcp.entries import served_folders
from draftgate.config import Config
from draftgate.core.drafts import ToolSpec
from draftgate.core.people import DEFAULT_TENANT
from draftgate.errors import ConfigError
from draftgate.notify.routing import check_tools
from draftgate.tools import NoAnswer
from draftgate.tools.catalog import Catalog
from draftgate.upstreams import Upstreams, network
from draftgate.upstreams.link import Link

_LAST_WORDS = 2000  # characters


class Findings(NamedTuple):
    reports: list[str]
    writes: list[str]


class Tools(NamedTuple):
    names: list[str]
    awaited: tuple[str, ...]
    """The prefixes of the upstreams that did not start."""

    def may_match(self, pattern: str) -> bool:
        return (
            pattern == "*"
            or pattern.startswith(self.awaited)
            or bool(self.awaited and {*pattern} & {*"*?["})
            or any(fnmatchcase(name, pattern) for name in self.names)
        )


def run(text: str, path: Path, secrets: Mapping[str, str], names: list[str]) -> Findings:
    """What the named upstreams offer. Raises `ConfigError` unless each of them is served."""
    config = Config.parse(text, path, {**secrets, **os.environ})
    try:
        return asyncio.run(_run(config, names))
    except ConfigError as error:
        advice = " On this command, that is --prefix." if "Set a prefix" in str(error) else ""
        raise ConfigError(f"{error}{advice}\nNothing was changed.") from error.__cause__


def tools_of(config: Config) -> Tools:
    """Whether or not its rules fit them."""

    async def listing() -> Tools:
        catalog = Catalog(
            bare := config.model_copy(update={"rules": [], "budgets": [], "tool": {}})
        )
        async with _started(Upstreams(bare, catalog), []):
            unheard = (one for name, one in bare.upstreams.items() if catalog.is_unheard(name))
            return Tools([*catalog.versions()], tuple(one.prefix for one in unheard))

    return asyncio.run(listing())


@asynccontextmanager
async def _started(upstreams: Upstreams, needed: list[str]) -> AsyncIterator[None]:
    log = logging.getLogger(Link.__module__)
    log.setLevel(logging.ERROR)  # here, none is tried again
    try:
        await upstreams.start(needed=needed)  # a first run may be a long download
        yield
    finally:
        await upstreams.stop()
        log.setLevel(logging.NOTSET)


async def _run(config: Config, names: list[str]) -> Findings:
    catalog = Catalog(config)
    check_tools(config, catalog.versions())
    upstreams = Upstreams(config, catalog)
    links = [upstreams.links[name] for name in names]
    earlier = {link: len(_output(link)) for link in links}
    for link in links:
        _require_folders(link)
    async with _started(upstreams, names):
        specs = [served.tool.spec for served in catalog.serving(DEFAULT_TENANT)]
        reports = []
        for link in links:
            _require_tools(link, _output(link)[earlier[link] :])
            reports += await _report(link, specs)
        reports += [
            f"{name} did not start, so its tools were not checked against this change."
            for name in upstreams.links
            if catalog.is_unheard(name)
        ]
        writes = [spec.name for spec in specs if spec.upstream in names and spec.effect != "read"]
        return Findings(reports, writes)


def _require_folders(link: Link) -> None:
    """The filesystem server would start without them, and serve less than was meant."""
    folders = served_folders(link.secrets.filled.command or [])
    if folders is None or link.folder is None:
        return
    if not folders:
        raise ConfigError(f"{link.name} would serve no folder. Put one at the end of its command.")
    paths = {one: link.folder / os.path.expanduser(one) for one in folders}  # noqa: PTH111
    if missing := [one for one, path in paths.items() if not path.is_dir()]:
        raise ConfigError(
            f"{link.name} cannot serve {' or '.join(missing)}: there is no such folder. "
            "A path with a space in it needs quotes."
        )


def _require_tools(link: Link, output: str) -> None:
    if link.tools is None:
        said = link.secrets.hide(output)[-_LAST_WORDS:].strip()
        lines = [f"{link.name} did not start: {link.fault}.", said, *_proxy_advice(link)]
        raise ConfigError("\n".join(filter(None, lines)))


def _proxy_advice(link: Link) -> list[str]:
    return [
        f'It was not given {name}, which has your password. To give it: --env {name}="${name}"'
        for name in network.withheld(os.environ)
        if link.settings.command and name not in link.settings.env
    ]


async def _report(link: Link, specs: list[ToolSpec]) -> list[str]:
    own = [spec for spec in specs if spec.upstream == link.name]
    reads = [spec.name for spec in own if spec.effect == "read"]
    writes = [spec.name for spec in own if spec.effect != "read"]
    pack = link.settings.pack
    lines = [f"{link.name} has {len(own)} tools" + (f", under the {pack} pack." if pack else ".")]
    if pack == "filesystem":
        lines += [f"  Serves the folder {folder}" for folder in await _allowed_folders(link)]
    if reads:
        lines.append(f"  Reads, which run at once: {', '.join(reads)}")
    if writes:
        lines.append(f"  Writes, which wait for a person: {', '.join(writes)}")
    if writes and not reads:
        lines.append('  If one only reads, give it effect = "read" under [tool.NAME].')
    return lines


async def _allowed_folders(link: Link) -> list[str]:
    call: JsonObject = {"name": "list_allowed_directories", "arguments": {}}
    try:
        answer = await (await link.connected()).request("tools/call", call)
    except (MCPError, NoAnswer):
        raise ConfigError(f"{link.name} does not say which folders it serves.") from None
    text = "".join(part.get("text", "") for part in answer.get("content", ()))
    return text.splitlines()[1:]  # after a heading


def _output(link: Link) -> str:
    return link.output.read_text("utf-8", "replace") if link.output.exists() else ""
