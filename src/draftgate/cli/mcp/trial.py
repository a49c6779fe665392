"""Loading a config as the gateway would, upstreams and all, without opening its database."""

import asyncio
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from draftgate.config import Config
from draftgate.core.drafts import ToolSpec
from draftgate.core.people import DEFAULT_TENANT
from draftgate.errors import ConfigError
from draftgate.tools.catalog import Catalog
from draftgate.upstreams import Upstreams
from draftgate.upstreams.link import Link

_LAST_WORDS = 2000  # characters


class Findings(NamedTuple):
    reports: list[str]
    writes: list[str]


def run(text: str, path: Path, secrets: Mapping[str, str], names: list[str]) -> Findings:
    """What the named upstreams offer. Raises `ConfigError` unless each of them is served."""
    config = Config.parse(text, path, {**secrets, **os.environ})
    logging.getLogger(Link.__module__).setLevel(logging.ERROR)  # here, none is tried again
    try:
        return asyncio.run(_run(config, names))
    except ConfigError as error:
        advice = " On this command, that is --prefix." if "Set a prefix" in str(error) else ""
        raise ConfigError(f"{error}{advice}\nNothing was changed.") from error.__cause__


async def _run(config: Config, names: list[str]) -> Findings:
    catalog = Catalog(config)
    upstreams = Upstreams(config, catalog)
    earlier = {name: len(_output(upstreams.links[name])) for name in names}
    try:
        await upstreams.start()
        for name in names:
            link = upstreams.links[name]
            await link.tried.wait()  # longer than a gateway would: a first run may be a download
            _require(link, catalog, _output(link)[earlier[name] :])
        specs = [served.tool.spec for served in catalog.serving(DEFAULT_TENANT)]
        reports = [line for name in names for line in _report(name, specs, config)]
        reports += [
            f"{name} did not start, so its tools were not checked against this change."
            for name in upstreams.links
            if catalog.is_unheard(name)
        ]
        writes = [spec.name for spec in specs if spec.upstream in names and spec.effect != "read"]
        return Findings(reports, writes)
    finally:
        await upstreams.stop()


def _require(link: Link, catalog: Catalog, output: str) -> None:
    if link.tools is None:
        said = link.secrets.hide(output)[-_LAST_WORDS:]
        program = f" ({link.settings.command[0]})" if link.settings.command else ""
        raise ConfigError(f"{link.name}{program} did not start: {link.fault}.\n{said}".strip())
    if catalog.is_unheard(link.name):
        raise ConfigError(f"The tools of {link.name} do not fit, for the reason above.")


def _report(name: str, specs: list[ToolSpec], config: Config) -> list[str]:
    own = [spec for spec in specs if spec.upstream == name]
    reads = [spec.name for spec in own if spec.effect == "read"]
    writes = [spec.name for spec in own if spec.effect != "read"]
    pack = config.upstreams[name].pack
    lines = [f"{name} has {len(own)} tools" + (f", under the {pack} pack." if pack else ".")]
    if reads:
        lines.append(f"  Reads, which run at once: {', '.join(reads)}")
    if writes:
        lines.append(f"  Writes, which wait for a person: {', '.join(writes)}")
    if writes and not reads:
        lines.append('  If one only reads, give it effect = "read" under [tool.NAME].')
    return lines


def _output(link: Link) -> str:
    return link.output.read_text("utf-8", "replace") if link.output.exists() else ""
