"""What can be drafted and run."""

from typing import Any, Protocol

from draftgate.authoring import Call, Proposal
from draftgate.canonical import JsonObject, digest, encode
from draftgate.core.drafts import Drafted, ToolSpec
from draftgate.tools.line import Line


def version_from(*definition: Any) -> str:
    """A tool's version, where its author states none."""
    return digest(encode(definition)).removeprefix("sha256:")[:16]


class ErrorAnswer(Exception):
    """The tool answered, with an error. It may have had its effect all the same."""

    def __init__(self, answer: Any) -> None:
        self.answer = answer


class NoAnswer(Exception):
    """The target was not heard from. The message is the gateway's own, and safe to show."""

    def __init__(self, message: str, diagnosis: str | None = None) -> None:
        super().__init__(message)
        self.diagnosis = diagnosis


class Tool(Protocol):
    """What the gateway needs of any kind of tool."""

    spec: ToolSpec

    def given(self, input: JsonObject) -> "Tool":
        """The tool as this input would use it: itself or, for a dry run, a read."""

    async def refresh(self) -> None:
        """Bring the catalog up to date with the tool's definition, if that is kept elsewhere."""

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        """Raise `InvalidInput` or `DraftRefused` for what cannot be proposed."""

    async def run(self, call: Call, line: Line | None) -> Any:
        """Raise `Refused` only if the target did nothing."""

    async def verify(self, call: Call) -> Any:
        """Return evidence, or None for "not there"; raise `Mismatch` for the wrong effect."""
