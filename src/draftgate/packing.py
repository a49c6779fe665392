"""What the author of a pack writes against: draft and verify steps for an upstream's tools."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar, Unpack

from draftgate.authoring import Call, Draft, Traits


@dataclass(frozen=True, slots=True)
class Reply:
    """What an upstream's tool answered."""

    content: list[dict[str, Any]]
    """MCP's content blocks, as JSON."""
    structured: Any
    """MCP's `structuredContent`, or None."""
    is_error: bool
    """Whether the tool reported an error, which raises nothing."""

    @property
    def text(self) -> str:
        """Its text blocks, joined by newlines."""
        return "\n".join(block["text"] for block in self.content if block["type"] == "text")


@dataclass(frozen=True, slots=True)
class Protected:
    """The gateway's own files and folders, resolved. Some may not exist."""

    secret: tuple[Path, ...]
    """The state folder, the key and the database."""
    source: tuple[Path, ...]
    """The config, and the code of draftgate, the tools and the packs."""
    installed: tuple[Path, ...]
    """The gateway's Python and its libraries."""
    import_folders: tuple[Path, ...]
    """Where a new module would be found."""


class Upstream(Protocol):
    """The MCP server whose tool a step belongs to."""

    @property
    def name(self) -> str:
        """As in `[upstreams.NAME]`."""

    @property
    def folder(self) -> Path | None:
        """The working folder of its process. None if it is reached by URL."""

    @property
    def protected(self) -> Protected:
        """What a draft step should keep the server away from."""

    async def read(self, tool: str, /, **arguments: Any) -> Reply:
        """Call one of its tools. Any call that may have an effect raises `PermissionError`."""


DraftStep = Callable[[dict[str, Any], Upstream], Awaitable[Draft]]
VerifyStep = Callable[[Call, Upstream], Awaitable[Any]]
D = TypeVar("D", bound=DraftStep)
V = TypeVar("V", bound=VerifyStep)


@dataclass
class PackedTool:
    """What a pack knows of one tool."""

    traits: Traits
    reads_with: Mapping[str, Any]
    draft_step: DraftStep | None = None
    verify_step: VerifyStep | None = None

    def draft(self, step: D) -> D:
        """Declare the step that turns valid input into a `Draft`. It must change nothing."""
        self.draft_step = step
        return step

    def verify(self, step: V) -> V:
        """Declare the step that reads the target and returns evidence, or None for "not there"."""
        self.verify_step = step
        return step


class Pack:
    """Name the module that holds one as an upstream's `pack`."""

    def __init__(self) -> None:
        self.tools: dict[str, PackedTool] = {}
        """Those described so far, by the upstream's own names."""

    def tool(
        self, name: str, *, reads_with: Mapping[str, Any] | None = None, **traits: Unpack[Traits]
    ) -> PackedTool:
        """Describe a tool, by the upstream's own name for it.

        A call with all the arguments in `reads_with`, such as a dry run, is a read.
        """
        self.tools[name] = PackedTool(traits, reads_with or {})
        return self.tools[name]
