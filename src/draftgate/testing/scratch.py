"""A real gateway for one tool, with a clock that is moved by hand and state that is thrown away."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from pydantic import PrivateAttr

from draftgate.authoring import ToolDefinition
from draftgate.canonical import JsonObject
from draftgate.config import Config, Execution, ToolSettings
from draftgate.contract.document import find_tool
from draftgate.core.commands import Finding
from draftgate.core.people import Caller
from draftgate.core.rules import Rule
from draftgate.gateway import Gateway
from draftgate.gateway.performing import look
from draftgate.tools import Tool
from draftgate.tools.catalog import Catalog, Definition

ROLE = "approver"

# The user's own rules might allow the sample, or deny it, and then there would be nothing to check.
# It expires soon, so that `Proposal.time` stays near the real time.
_ONE_APPROVER = Rule(
    name="one approver",
    tools=["*"],
    decision="review",
    approvers=[ROLE],
    expires_in=timedelta(minutes=1),
)


class _ScratchConfig(Config):
    """Finds code and credentials where the user's config does, and keeps its state elsewhere."""

    _folder: Path = PrivateAttr()
    _secrets_file: Path = PrivateAttr()

    @classmethod
    def of(cls, own: Config, tool: str, is_python: bool, tenant: str, folder: Path) -> Self:
        # An upstream that cannot have the tool is not started, and its tools' settings go with it.
        upstreams = {
            name: upstream
            for name, upstream in own.upstreams.items()
            if not is_python and tool.startswith(upstream.prefix)
        }
        gone = tuple(one.prefix for name, one in own.upstreams.items() if name not in upstreams)
        scratch = cls(
            tools=own.tools,
            agent_tools=own.agent_tools,
            http_apis=own.http_apis,
            http_tools=own.http_tools,
            limits=own.limits,
            execution=Execution(sweep_every=timedelta(days=1)),
            upstreams={
                name: upstream.model_copy(update={"tenants": [tenant]})
                for name, upstream in upstreams.items()
            },
            tool={
                name: ToolSettings(**own.tool.get(name, ToolSettings()).traits, tenants=[tenant])
                for name in (*own.tool, *([tool] if is_python else []))
                if name == tool or not name.startswith(gone)
            },
            rules=[_ONE_APPROVER],
        )
        scratch._path, scratch._environ = own.path, own.environ
        scratch._folder, scratch._secrets_file = folder, own.secrets_file
        return scratch

    @property
    def state_folder(self) -> Path:
        return self._folder

    @property
    def secrets_file(self) -> Path:
        return self._secrets_file

    @property
    def database_url(self) -> str:
        return f"sqlite:///{self._folder / 'draftgate.db'}"

    @property
    def key_file(self) -> Path:
        return self._folder / "key"


class ScratchGateway(Gateway):
    def __init__(self, config: Config, tools: list[Definition], name: str, now: datetime) -> None:
        super().__init__(config, tools=tools, clock=lambda: self.now)
        self.now, self._name = now, name

    def tool(self, input: JsonObject) -> Tool:
        """The tool as this input would use it."""
        return find_tool(self._catalog, self.config, self._name).given(input).tool

    async def verify(self, caller: Caller, action_id: str) -> Finding:
        """Ask the verify step, as if the tool's reply had been lost."""
        action = (await self._read(caller, action_id)).action
        return await look(self.tool(action.terms.input), action, None, self.config.limits)


@asynccontextmanager
async def scratch_gateway(
    tool: ToolDefinition[..., Any] | str,
    config: Config | str | Path | None,
    tenant: str,
    now: datetime,
) -> AsyncIterator[ScratchGateway]:
    if now.utcoffset() is None:
        raise ValueError("`now` needs a time zone.")
    if isinstance(tool, ToolDefinition):
        name, tools = tool.options.get("name", tool.function.__name__), [tool]
    elif not isinstance(tool, str):
        raise TypeError(f"{tool!r} is not a tool. Mark it with @tool, or give a tool's name.")
    elif config is None:  # the one that would be found may lead to a real target
        raise ValueError(f"Say which file has the tool {tool!r}: config='draftgate.toml'.")
    else:
        name, tools = tool, []
    own = config if isinstance(config, Config) else Config.load(config) if config else Config()
    is_python = Catalog(own, tools).version_of(name) is not None
    with TemporaryDirectory(prefix="draftgate-") as folder:
        scratch = _ScratchConfig.of(own, name, is_python, tenant, Path(folder))
        async with ScratchGateway(scratch, tools, name, now) as gateway:
            yield gateway
