"""The whole of `draftgate.toml`, and reading it."""

import os
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, ValidationError, model_validator

from draftgate.canonical import digest, encode, text_of
from draftgate.config.auditing import Audit
from draftgate.config.explaining import explain
from draftgate.config.http import ApiSettings, HttpToolSettings
from draftgate.config.monitoring import Monitoring
from draftgate.config.notifying import AnyChannel, check_rules
from draftgate.config.sections import (
    AgentToolSettings,
    DatabaseSettings,
    Defaults,
    Execution,
    Limits,
    Mcp,
    Section,
    Server,
    ShortName,
    ToolName,
    ToolSettings,
    UpstreamSettings,
)
from draftgate.config.sign_in import SignIn
from draftgate.core.people import DEFAULT_TENANT
from draftgate.core.rules import Budget, Rule
from draftgate.errors import ConfigError
from draftgate.locating import FILE_NAME, find

_DECIDING = {"rules", "budgets", "defaults", "tool"}


class Config(Section):
    tools: list[str] = []
    """The modules that hold Python tools: installed ones, or else from this file's folder."""
    defaults: Defaults = Defaults()
    """What holds where no rule says otherwise."""
    limits: Limits = Limits()
    """The most that a caller may send, ask for or wait."""
    execution: Execution = Execution()
    """The timing of the workers."""
    server: Server = Server()
    """Where the gateway listens, and where people reach it."""
    database: DatabaseSettings = DatabaseSettings()
    """Which kind of database every node and command must be given."""
    mcp: Mcp = Mcp()
    """How MCP clients are served."""
    audit: Audit = Audit()
    """Sealing the log, keeping its checkpoints elsewhere, and erasing old content."""
    monitoring: Monitoring = Monitoring()
    """Logs, metrics and spans."""
    sign_in: SignIn | None = None
    """An OpenID Connect provider through which people sign in."""
    upstreams: dict[ShortName, UpstreamSettings] = {}
    """The MCP servers behind the gateway, by name, which need the `mcp` extra."""
    agent_tools: dict[ToolName, AgentToolSettings] = {}
    """The tools that agents run themselves once they are approved, by name."""
    http_apis: dict[ShortName, ApiSettings] = {}
    """The address and credentials that the requests to one API share, by name."""
    http_tools: dict[ToolName, HttpToolSettings] = {}
    """The tools that are HTTP requests, by name."""
    tool: dict[str, ToolSettings] = {}
    """Settings for a tool of any kind, by name, which replace its own."""
    channels: dict[ShortName, AnyChannel] = {}
    """Where notices go, by name."""
    rules: list[Rule] = []
    """What is allowed, reviewed or denied, where the strictest matching rule wins."""
    budgets: list[Budget] = []
    """Caps on what calls add up to within a window."""

    _path: Path = PrivateAttr(default_factory=lambda: Path.cwd() / FILE_NAME)
    _environ: Mapping[str, str] = PrivateAttr(default_factory=lambda: os.environ)

    @classmethod
    def load(cls, path: str | Path | None = None) -> Self:
        """Read the given file, or else the one that `find` finds."""
        file = find(path)
        try:
            text = text_of(file.read_bytes(), file)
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
            faults = (f"{path}: {explain(fault, document, cls)}" for fault in error.errors())
            raise ConfigError("\n".join(faults)) from None
        config._path, config._environ = Path(path).absolute(), environ
        return config

    @model_validator(mode="after")
    def _rules_are_told_apart(self) -> Self:
        for name, count in Counter(self._rule_names).items():
            if count > 1:
                kinds = "rules or budgets" if self.budgets else "rules"
                raise ValueError(f'{count} {kinds} are named "{name}". Give each its own name')
        check_rules(self.channels, self._rule_names)
        return self

    @property
    def _rule_names(self) -> list[str]:
        return [one.name for one in (*self.rules, *self.budgets)]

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
    def names_tools(self) -> bool:
        return bool(self.tools or self.upstreams or self.agent_tools or self.http_tools)

    @property
    def tenants(self) -> set[str]:
        """Every one that a tool may serve."""
        stated: list[ToolSettings | UpstreamSettings] = [
            *self.tool.values(),
            *self.upstreams.values(),
        ]
        return {DEFAULT_TENANT}.union(*(one.tenants or () for one in stated))

    @property
    def rules_digest(self) -> str:
        """Of all that decides whether a call may run."""
        return digest(
            encode(self.model_dump(mode="json", include=_DECIDING, exclude_defaults=True))
        )

    def with_rules_of(self, other: "Config") -> Self:
        """This config, with the part of the other that a running gateway can take on."""
        for name in sorted(self.tool.keys() | other.tool.keys()):
            before, after = (one.tool.get(name, ToolSettings()) for one in (self, other))
            if before.traits != after.traits:
                raise ConfigError(
                    f"{other.path}: in [tool.{name}], only mode and tenants change without a "
                    "restart."
                )
        try:
            check_rules(self.channels, other._rule_names)
        except ValueError as error:
            waits = f"{other.path}: channels change only on a restart. {error}"
            raise ConfigError(waits) from None
        return self.model_copy(update={name: getattr(other, name) for name in _DECIDING})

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
    def is_database_named(self) -> bool:
        """Otherwise it is the SQLite file beside the config."""
        return bool(self._environ.get("DRAFTGATE_DATABASE_URL"))

    @property
    def is_on_sqlite(self) -> bool:
        """And so has no node on another host."""
        return self.database_url.startswith("sqlite")

    @property
    def database_url(self) -> str:
        default = f"sqlite:///{self.state_folder / 'draftgate.db'}"
        return self._environ.get("DRAFTGATE_DATABASE_URL") or default

    @property
    def key_file(self) -> Path:
        return Path(self._environ.get("DRAFTGATE_KEY_FILE") or self.state_folder / "key")
