"""What can be drafted and run."""

import asyncio
from typing import Any, Protocol

from draftgate.authoring import Call, Proposal
from draftgate.canonical import JsonObject
from draftgate.core.drafts import Drafted, ToolSpec


class Tool(Protocol):
    """What the gateway needs of any kind of tool."""

    spec: ToolSpec
    capacity: asyncio.Semaphore | None
    """Taken before the last check, so that no write waits for its turn after it."""

    async def draft(self, input: JsonObject, proposal: Proposal) -> Drafted:
        """Raise `InvalidInput` or `DraftRefused` for what cannot be proposed."""

    async def run(self, call: Call) -> Any:
        """Raise `Refused` only if the target did nothing."""

    async def verify(self, call: Call) -> Any:
        """Return evidence, or None for "not there"; raise `Mismatch` for the wrong effect."""
