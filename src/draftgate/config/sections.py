"""The tables of `draftgate.toml`."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    model_validator,
)

from draftgate.authoring import Traits
from draftgate.canonical import DEEPEST
from draftgate.core.durations import Duration, parse_duration
from draftgate.core.people import DEFAULT_TENANT, check_tenant
from draftgate.core.rules import Roles
from draftgate.names import TOOL_NAME
from draftgate.states import DEFAULT_PORT, Effect, Mode, Risk

MIB = 1024 * 1024


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Defaults(Section):
    approvers: Roles = ["approver"]
    review_within: Duration = parse_duration("24h")


class Limits(Section):
    requests_per_hour: int = Field(default=600, ge=1)
    body_bytes: int = Field(default=4 * MIB, ge=1)
    result_bytes: int = Field(default=4 * MIB, ge=1)
    nesting: int = Field(default=64, ge=1, le=DEEPEST)
    values: int = Field(default=200_000, ge=1)
    backlog: int = Field(default=1000, ge=1)
    wait: Duration = parse_duration("300s")
    grant_uses: int = Field(default=1000, ge=1)
    grant_lasts: Duration = parse_duration("7d")


class Execution(Section):
    lease: Duration = parse_duration("30s")
    sweep_every: Duration = parse_duration("500ms")
    check_after: Duration = parse_duration("1s")
    keep_read_results: Duration = parse_duration("10m")


class Server(Section):
    host: str = "127.0.0.1"
    port: int = Field(default=DEFAULT_PORT, ge=0, le=65535)
    public_url: str | None = Field(default=None, pattern=r"^https?://[^\s?#]+$")

    @property
    def url(self) -> str:
        return self.url_on(self.port)

    def url_on(self, port: int) -> str:
        """Where people reach a server that listens on this port."""
        return (self.public_url or f"http://localhost:{port}").rstrip("/")


class Mcp(Section):
    hold: Duration = parse_duration("25s")


def check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("type", "object") != "object":
        raise ValueError('its type must be "object", with the parameters as its properties')
    return {"type": "object", **schema}


_TRAITS = {*Traits.__annotations__}
ToolName = Annotated[str, Field(pattern=TOOL_NAME)]
Tenants = list[Annotated[str, AfterValidator(check_tenant)]]


class Stated(Section):
    """What the config may say of any kind of tool."""

    risk: Risk | None = None
    effect: Effect | None = None
    idempotent: bool | None = None
    timeout: Duration | None = None
    sensitive: list[str] | None = None

    @property
    def traits(self) -> dict[str, Any]:
        return self.model_dump(include=_TRAITS, exclude_none=True)


class ToolSettings(Stated):
    tenants: Tenants | None = None
    mode: Mode | None = None
    settles_within: Duration | None = None
    key_lasts: Duration | None = None
    concurrency: int | None = Field(default=None, ge=1)


class Declared(Stated):
    """A tool that has no code in the gateway, so that the config says all there is."""

    description: str = ""
    input_schema: Annotated[dict[str, JsonValue], AfterValidator(check_schema)] = {"type": "object"}
    affected: str | None = None
    worst_case: str | None = None
    never: list[str] | None = None


class AgentToolSettings(Declared):
    """A tool that runs in an agent's own process."""

    open_ended: bool = False


class UpstreamSettings(Section):
    """An MCP server. `${NAME}` in `command`, `env`, `url` and `headers` is filled in on opening."""

    command: Annotated[list[str], Field(min_length=1)] | None = None
    env: dict[str, str] = {}
    cwd: str = "."
    url: str | None = None
    headers: dict[str, str] = {}
    prefix: str = Field(default="", pattern=r"^(\w[\w.-]{0,31})?$")
    pack: str | None = None
    trust_annotations: bool = False
    tenants: Tenants = [DEFAULT_TENANT]
    timeout: Duration = parse_duration("120s")
    handshake: bool = False
    elicitation: bool = True
    only_tools: bool = False

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command = [...]` or `url`")
        way, others = ("command", {"headers"}) if self.command else ("url", {"env", "cwd"})
        if stray := others & self.model_fields_set:
            raise ValueError(f"{min(stray)} has no effect with {way}. Remove it")
        return self


UpstreamName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
