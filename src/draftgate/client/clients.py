"""The two clients: the same operations, over a channel that blocks or one that does not."""

from collections.abc import Callable, Coroutine
from copy import copy
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from draftgate.client.channel import AsyncChannel, BlockingChannel, Channel, Options, run_blocking
from draftgate.client.decorating import decorator
from draftgate.client.operations import Operations

P = ParamSpec("P")
T = TypeVar("T")


class AsyncClient(Operations):
    """A gateway, for async code. Use it as `async with AsyncClient() as client`.

    `url` and `token` default to DRAFTGATE_URL and DRAFTGATE_TOKEN.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(AsyncChannel(url, token, **options))
        self.url = self._channel.url

    def __repr__(self) -> str:
        return f"AsyncClient({self.url!r})"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    gate = decorator


def _blocking(
    operation: Callable[Concatenate[Operations, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(operation)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(operation(client._operations, *args, **kwargs))

    return method


class Client:
    """A gateway, for blocking code. Use it as `with Client() as client`. Threads may share it.

    `url` and `token` default to DRAFTGATE_URL and DRAFTGATE_TOKEN.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, **options: Unpack[Options]
    ) -> None:
        channel = BlockingChannel(url, token, **options)
        self._operations = Operations(channel)
        self.url = channel.url

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def on_behalf_of(self, person: str) -> Self:
        """A client that acts for this person, over the same connections. For a delegating token."""
        theirs = copy(self)
        theirs._operations = self._operations.on_behalf_of(person)
        return theirs

    @property
    def _channel(self) -> Channel:
        return self._operations._channel

    gate = decorator
    close = _blocking(Operations.close)
    tools = _blocking(Operations.tools)
    preview = _blocking(Operations.preview)
    propose = _blocking(Operations.propose)
    call = _blocking(Operations.call)
    execute = _blocking(Operations.execute)
    claim = _blocking(Operations.claim)
    renew = _blocking(Operations.renew)
    report = _blocking(Operations.report)
    approve = _blocking(Operations.approve)
    withdraw = _blocking(Operations.withdraw)
    amend = _blocking(Operations.amend)
    break_glass = _blocking(Operations.break_glass)
    close_review = _blocking(Operations.close_review)
    reject = _blocking(Operations.reject)
    veto = _blocking(Operations.veto)
    cancel = _blocking(Operations.cancel)
    reopen = _blocking(Operations.reopen)
    retry = _blocking(Operations.retry)
    resolve = _blocking(Operations.resolve)
    mark_done = _blocking(Operations.mark_done)
    undo = _blocking(Operations.undo)
    grant = _blocking(Operations.grant)
    grants = _blocking(Operations.grants)
    revoke_grant = _blocking(Operations.revoke_grant)
    pause = _blocking(Operations.pause)
    resume = _blocking(Operations.resume)
    pauses = _blocking(Operations.pauses)
    get = _blocking(Operations.get)
    wait = _blocking(Operations.wait)
    actions = _blocking(Operations.actions)
    events = _blocking(Operations.events)
    feed = _blocking(Operations.feed)
    receipt = _blocking(Operations.receipt)
    receipts = _blocking(Operations.receipts)
