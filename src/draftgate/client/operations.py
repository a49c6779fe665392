"""What a client can do, written once for both kinds.

A reply can be lost after its request has had its effect. So:

- a request that changes something returns with the action at once or, if a proposal, within a
  moment. Waiting is done by reading that action, which is harmless however often it is repeated;
- most requests are simply sent again, because the gateway takes a repeat as the same request;
- a proposal without a `call_id`, a vote and its withdrawal, a retry, a resolution, an undo and a
  resumption can mean something new by the time that they are repeated. Each notes how things stood,
  and looks again before it is sent again.
"""

from copy import copy
from typing import Self

from draftgate.client.claiming import Claiming
from draftgate.client.controls import Controls
from draftgate.client.deciding import Deciding
from draftgate.client.proposing import Proposing


class Operations(Proposing, Claiming, Deciding, Controls):
    """Each raises a `Problem` when the gateway refuses.

    With `wait`, it holds its answer for up to that many seconds while the action is in progress.
    """

    def on_behalf_of(self, person: str) -> Self:
        """A client that acts for this person, over the same connections. For a delegating token."""
        theirs = copy(self)
        theirs._channel = self._channel.on_behalf_of(person)
        return theirs

    async def close(self) -> None:
        """Close its connections. A client from `on_behalf_of` leaves them to its host."""
        await self._channel.close()
