"""`draftgate.toml`: finding it, reading it, and saying what is wrong with it."""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_config_path
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from draftgate.canonical import DEEPEST, digest, encode
from draftgate.core.durations import Duration, parse_duration
from draftgate.core.lint import suggest
from draftgate.core.people import DEFAULT_TENANT, check_tenant
from draftgate.core.rules import Budget, Roles, Rule
from draftgate.errors import ConfigError
from draftgate.states import DEFAULT_PORT, Effect, Mode, Risk

FILE_NAME = "draftgate.toml"
MIB = 1024 * 1024
DECIDING = {"rules", "budgets", "defaults", "tool"}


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


Tenants = list[Annotated[str, AfterValidator(check_tenant)]]


class ToolSettings(Section):
    tenants: Tenants | None = None
    mode: Mode | None = None
    risk: Risk | None = None
    effect: Effect | None = None
    idempotent: bool | None = None
    timeout: Duration | None = None
    settles_within: Duration | None = None
    key_lasts: Duration | None = None
    concurrency: int | None = Field(default=None, ge=1)
    sensitive: list[str] | None = None

    @property
    def traits(self) -> dict[str, Any]:
        return self.model_dump(exclude={"tenants", "mode"}, exclude_none=True)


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


class Config(Section):
    tools: list[str] = []
    defaults: Defaults = Defaults()
    limits: Limits = Limits()
    execution: Execution = Execution()
    server: Server = Server()
    mcp: Mcp = Mcp()
    upstreams: dict[UpstreamName, UpstreamSettings] = {}
    tool: dict[str, ToolSettings] = {}
    rules: list[Rule] = []
    budgets: list[Budget] = []

    _path: Path = PrivateAttr(default_factory=lambda: Path.cwd() / FILE_NAME)
    _environ: Mapping[str, str] = PrivateAttr(default_factory=lambda: os.environ)

    @classmethod
    def load(cls, path: str | Path | None = None) -> Self:
        """Read the given file, or else the one that `find` finds."""
        file = find(path)
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError(f"{file}: this is not UTF-8. Save it as UTF-8.") from None
        except OSError as error:
            raise ConfigError(f"{file}: {error.strerror}.") from None
        return cls.parse(text, file)

    @classmethod
    def parse(
        cls, text: str, path: str | Path = FILE_NAME, environ: Mapping[str, str] = os.environ
    ) -> Self:
        """Read TOML text as if it were the file at `path`, beside which state is kept.

        `environ` may name another database or key, as the environment does by default.
        """
        try:
            document = tomllib.loads(text)
            config = cls.model_validate(document)
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(f"{path}: not valid TOML: {error}") from None
        except ValidationError as error:
            faults = (f"{path}: {_explain(fault, document)}" for fault in error.errors())
            raise ConfigError("\n".join(faults)) from None
        config._path, config._environ = Path(path).absolute(), environ
        return config

    @model_validator(mode="after")
    def _rules_are_told_apart(self) -> Self:
        for name, count in Counter(one.name for one in (*self.rules, *self.budgets)).items():
            if count > 1:
                kinds = "rules or budgets" if self.budgets else "rules"
                raise ValueError(f'{count} {kinds} are named "{name}". Give each its own name')
        return self

    @contextmanager
    def blamed(self, place: str = "") -> Iterator[None]:
        """Name this file, and a place in it, in any `ConfigError`."""
        try:
            yield
        except ConfigError as error:
            error.args = (f"{self.path}: {place}{error}",)
            raise

    @property
    def path(self) -> Path:
        return self._path

    @property
    def rules_digest(self) -> str:
        """Of all that decides whether a call may run."""
        return digest(encode(self.model_dump(mode="json", include=DECIDING, exclude_defaults=True)))

    def with_rules_of(self, other: "Config") -> Self:
        """This config, with the part of the other that a running gateway can take on."""
        for name in sorted(self.tool.keys() | other.tool.keys()):
            before, after = (one.tool.get(name, ToolSettings()) for one in (self, other))
            if before.traits != after.traits:
                raise ConfigError(
                    f"{other.path}: in [tool.{name}], only mode and tenants change without a "
                    "restart."
                )
        return self.model_copy(update={name: getattr(other, name) for name in DECIDING})

    @property
    def state_folder(self) -> Path:
        return self._path.parent / ".draftgate"

    @property
    def secrets_file(self) -> Path:
        """Holds `NAME = "value"` for each `${NAME}` that is not in the environment."""
        return self.state_folder / "secrets.toml"

    @property
    def environ(self) -> Mapping[str, str]:
        return self._environ

    @property
    def database_url(self) -> str:
        default = f"sqlite:///{self.state_folder / 'draftgate.db'}"
        return self._environ.get("DRAFTGATE_DATABASE_URL") or default

    @property
    def key_file(self) -> Path:
        return Path(self._environ.get("DRAFTGATE_KEY_FILE") or self.state_folder / "key")


def find(path: str | Path | None = None) -> Path:
    """The config file: the one named, `DRAFTGATE_CONFIG`, the working folder's, or the user's."""
    if named := path or os.environ.get("DRAFTGATE_CONFIG"):
        return Path(named).expanduser().absolute()
    candidates = [Path.cwd() / FILE_NAME, user_config_path("draftgate") / FILE_NAME]
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise ConfigError(
        f"There is no {FILE_NAME} in {candidates[0].parent} or {candidates[1].parent}. "
        "Run `draftgate init`, or name one with --config."
    )


_SECTIONS: dict[Any, type[BaseModel]] = {
    "defaults": Defaults,
    "limits": Limits,
    "execution": Execution,
    "server": Server,
    "mcp": Mcp,
    "upstreams": UpstreamSettings,
    "tool": ToolSettings,
    "rules": Rule,
    "budgets": Budget,
}


def _explain(fault: ErrorDetails, document: dict[str, Any]) -> str:
    """One of pydantic's errors as the place, the cause and the likely fix."""
    path = list(fault["loc"])
    section = _SECTIONS[path[0]] if len(path) > 1 and path[0] in _SECTIONS else Config
    place = ""
    if section in (Rule, Budget) and isinstance(index := path[1], int):
        clause, kind = document[str(path[0])][index], section.__name__.lower()
        name = clause.get("name") if isinstance(clause, dict) else None
        place, path = f'{kind} "{name}": ' if name else f"{kind} {index + 1}: ", path[2:]
    key = ".".join(part for part in path if isinstance(part, str))

    match fault["type"]:
        case "extra_forbidden" if section is ToolSettings and isinstance(fault["input"], dict):
            return f'a name with a dot needs quotes: write [tool."{key.removeprefix("tool.")}"].'
        case "extra_forbidden" if section is not Config and path[-1] == "tools":
            return "move `tools = [...]` to the top, above the first [table]."
        case "extra_forbidden":
            return f"{place}unknown key {key!r}. {suggest(str(path[-1]), section.model_fields)}"
        case "missing":
            return f"{place}{key} is missing. Add it."
        case "literal_error":
            word, choices = str(fault["input"]), re.findall(r"'(\w+)'", fault["msg"])
            place = place or f"{key.rpartition('.')[0]}: "
            return f"{place}unknown {path[-1]} {word!r}. {suggest(word, choices)}"
        case "string_pattern_mismatch" if path[-1] in ("[key]", "prefix"):
            return f"{key.removesuffix('.[key]')}: use a few letters, digits, _ and -."
        case "list_type" if path[-1] == "command":
            return f'{key} must be a list, with each word apart: ["npx", "-y", "a-server"].'
        case "list_type" if key in ("rules", "budgets"):
            return f"write each {key[:-1]} under [[{key}]], with two brackets."
        case "list_type":
            return f"{place}{key} must be a list, as in [{fault['input']!r}]."
    cause = fault["msg"].removeprefix("Value error, ")
    return f"{place}{key}: {cause}." if key else f"{place}{cause}."
