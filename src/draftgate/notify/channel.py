"""What a channel is given, and what it must do.

To add one, give it settings in `config/notifying.py` and a case in `channels.open_channel`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar, Literal, TypeVar

from draftgate.core.people import Principal
from draftgate.errors import DraftgateError
from draftgate.hushing import hushed
from draftgate.languages import Language, speaking
from draftgate.sheet import Section
from draftgate.store.outbox import Kind
from draftgate.tools.faults import report
from draftgate.views import ActionView

T = TypeVar("T")

TIMEOUT = 20  # seconds for one message


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    """Its words are in the channel's language, and safe to show as plain text."""

    id: str
    """The same on every try."""
    kind: Kind | Literal["test"]
    tenant: str
    at: datetime
    to: Principal | None
    """Set for a personal channel."""
    title: str
    sections: list[Section]
    url: str
    """The action's page or, for a summary or a test, the inbox."""
    action: ActionView | None = None
    """As it stands now, masked. A summary or a test has none."""
    action_ids: tuple[str, ...] = ()
    """All that a summary stands for."""


class Undelivered(DraftgateError):
    """Admins and logs get its text, which must hold no credential and no content."""

    def __init__(
        self,
        reason: str,
        *,
        is_final: bool = False,
        is_outage: bool = False,
        retry_after: timedelta | None = None,
    ) -> None:
        super().__init__(reason)
        self.is_final = is_final
        """Whether trying again is of no use."""
        self.is_outage = is_outage or retry_after is not None
        """Whether other messages would fail too, so that the whole channel rests."""
        self.retry_after = retry_after


class Channel(ABC):
    """It is given one message at a time. A message that was sent may come again after a crash."""

    is_personal: ClassVar[bool] = False
    """Whether each person concerned gets a message of their own."""
    limit: int = 100_000
    """The most characters that it may show. A longer section is not written out to its end."""
    patience: ClassVar[int] = 0
    """Seconds that a message may take beyond `TIMEOUT`."""

    def reaches(self, person: Principal) -> bool:
        return True

    async def check(self) -> None:
        """For `channel test`: raise `Undelivered` for a mistake that sending would not show."""
        return

    @abstractmethod
    async def send(self, message: Message) -> str | None:
        """Deliver it, or raise `Undelivered`.

        If the channel's settings have `edits`, return a handle, and `update` will be given it.
        """

    async def update(self, handle: str, message: Message) -> None:
        """Make an earlier message show this one. It may be asked to when nothing has changed."""
        raise NotImplementedError

    async def close(self) -> None:
        return


async def guarded(call: Callable[[], Awaitable[T]], language: Language, patience: int = 0) -> T:
    """Call a channel: in its language, for a limited time, and raising only `Undelivered`."""
    seconds = TIMEOUT + patience
    try:
        with speaking(language), hushed():
            async with asyncio.timeout(seconds):
                return await call()
    except Undelivered:
        raise
    except TimeoutError:
        raise Undelivered(f"There was no answer in {seconds} seconds.", is_outage=True) from None
    except Exception as error:
        raise Undelivered(report("The channel", error)) from None
