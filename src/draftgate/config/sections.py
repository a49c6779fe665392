"""The tables of `draftgate.toml`."""

from typing import Annotated, Any, Literal, Self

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
    """The roles that approve a write which no rule matches, or whose rule names none."""
    review_within: Duration = parse_duration("24h")
    """How long the review of a break-glass may stay open before it is overdue."""


class Limits(Section):
    requests_per_hour: int = Field(default=600, ge=1)
    """How many of one requester's proposals may ask a person in an hour."""
    body_bytes: int = Field(default=4 * MIB, ge=1)
    """The largest request body."""
    result_bytes: int = Field(default=4 * MIB, ge=1)
    """The largest result that is stored."""
    nesting: int = Field(default=64, ge=1, le=DEEPEST)
    """How deep an input's lists and objects may nest."""
    values: int = Field(default=200_000, ge=1)
    """How many strings, numbers, lists and objects one input may hold."""
    backlog: int = Field(default=1000, ge=1)
    """How many calls of one tool may wait for a draft or for a turn."""
    wait: Duration = parse_duration("300s")
    """The longest that one request waits for its action."""
    grant_uses: int = Field(default=1000, ge=1)
    """The most uses that one standing grant may give."""
    grant_lasts: Duration = parse_duration("7d")
    """The longest that one standing grant may last."""


class Execution(Section):
    lease: Duration = parse_duration("30s")
    """How long after its last renewal a dead node's work is recovered."""
    sweep_every: Duration = parse_duration("500ms")
    """How often expiries and lapsed leases are recorded, and owed notices looked for."""
    check_after: Duration = parse_duration("1s")
    """When an unknown outcome is first looked into, with each later wait twice as long."""
    keep_read_results: Duration = parse_duration("10m")
    """How long the result of a read is kept."""


class Server(Section):
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(default=DEFAULT_PORT, ge=0, le=65535)
    """The port to listen on, or 0 for a free one."""
    public_url: str | None = Field(default=None, pattern=r"^https?://[^\s?#]+$")
    """Where people reach the gateway, as behind a proxy, by default `localhost` on its port."""

    @property
    def url(self) -> str:
        return self.url_on(self.port)

    def url_on(self, port: int) -> str:
        """Where people reach a server that listens on this port."""
        return (self.public_url or f"http://localhost:{port}").rstrip("/")


class DatabaseSettings(Section):
    type: Literal["postgresql"] | None = None
    """Refuses to run without a PostgreSQL `DRAFTGATE_DATABASE_URL`, so that a node which lacks
    that cannot become a gateway of its own, on SQLite."""


class Mcp(Section):
    hold: Duration = parse_duration("25s")
    """How long a call waits for its action before it answers that it is pending."""


def check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("type", "object") != "object":
        raise ValueError('its type must be "object", with the parameters as its properties')
    return {"type": "object", **schema}


_TRAITS = {*Traits.__annotations__}
ShortName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
ToolName = Annotated[str, Field(pattern=TOOL_NAME)]
Tenants = list[Annotated[str, AfterValidator(check_tenant)]]


class Stated(Section):
    """What the config may say of any kind of tool."""

    risk: Risk | None = None
    """How much is at stake, which sets when an action expires, and is `high` if nothing says."""
    effect: Effect | None = None
    """What a call does to its target, which is `irreversible` if nothing says."""
    idempotent: bool | None = None
    """Vouches that the target ignores a repeated key, so that a write whose reply was lost may be
    sent again."""
    timeout: Duration | None = None
    """How long each step may take, which is two minutes if nothing says."""
    sensitive: list[str] | None = None
    """The names of fields to mask, besides those that the tool names itself."""

    @property
    def traits(self) -> dict[str, Any]:
        return self.model_dump(include=_TRAITS, exclude_none=True)


class ToolSettings(Stated):
    tenants: Tenants | None = None
    """The tenants that it serves, by default its upstream's or else only `default`."""
    mode: Mode | None = None
    """Whether it runs, as by default, is only drafted and then done by hand, or is switched off."""
    settles_within: Duration | None = None
    """How long a request may still take effect after the tool has stopped, without which a write
    that is not found never becomes `failed`."""
    key_lasts: Duration | None = None
    """How long the target remembers an idempotency key, by default an hour."""
    concurrency: int | None = Field(default=None, ge=1)
    """How many of its actions one node runs at once, by default 100."""


class Declared(Stated):
    """A tool that has no code in the gateway, so that the config says all there is."""

    description: str = ""
    """What it does, for agents and approvers."""
    input_schema: Annotated[dict[str, JsonValue], AfterValidator(check_schema)] = {"type": "object"}
    """The JSON Schema of its input."""
    affected: str | None = None
    """Who is affected, for approvers and its contract."""
    worst_case: str | None = None
    """The worst that it can do, for approvers and its contract."""
    never: list[str] | None = None
    """What it never does, for approvers and its contract."""


class AgentToolSettings(Declared):
    """A tool that runs in an agent's own process."""

    open_ended: bool = False
    """Marks a tool such as a shell, so that neither three rejections nor an answer that is an error
    holds back its later calls."""


class UpstreamSettings(Section):
    """An MCP server. `${NAME}` in `command`, `env`, `url` and `headers` is filled in on opening."""

    command: Annotated[list[str], Field(min_length=1)] | None = None
    """The program to start and its arguments, with no shell, in place of `url`."""
    env: dict[str, str] = {}
    """The program's variables, besides a few such as `HOME` and `PATH`, and CA and proxy ones."""
    cwd: str = "."
    """The program's working folder, relative to the config's."""
    url: str | None = None
    """The server to reach by streamable HTTP, in place of `command`."""
    headers: dict[str, str] = {}
    """The headers to send to `url`."""
    prefix: str = Field(default="", pattern=r"^(\w[\w.-]{0,31})?$")
    """Goes in front of its tools' and prompts' names."""
    pack: str | None = None
    """Draft and verify steps for its tools: `filesystem`, `git`, or a module of yours."""
    trust_annotations: bool = False
    """Whether to believe what the server says of its tools, such as that one only reads."""
    tenants: Tenants = [DEFAULT_TENANT]
    """The tenants that it serves."""
    timeout: Duration = parse_duration("120s")
    """How long each request may take."""
    handshake: bool = False
    """Skips the 2026-07-28 revision of MCP, for a server that breaks when asked for it."""
    elicitation: bool = True
    """Whether a handshake server is told that it may ask questions."""
    only_tools: bool = False
    """Keeps its resources and prompts from agents."""

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command = [...]` or `url`")
        way, others = ("command", {"headers"}) if self.command else ("url", {"env", "cwd"})
        if stray := others & self.model_fields_set:
            raise ValueError(f"{min(stray)} has no effect with {way}. Remove it")
        return self
