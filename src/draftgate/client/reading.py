"""Reading actions and waiting for them, on which every other operation is built."""

import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union

from draftgate.client import wire
from draftgate.client.channel import Channel
from draftgate.client.retries import Pacer
from draftgate.errors import InvalidInput, NotFound, Problem
from draftgate.states import State
from draftgate.views import ActionView, EventView, Page

if TYPE_CHECKING:
    from pydantic import BaseModel

T = TypeVar("T")
Input: TypeAlias = Union[Mapping[str, Any], "BaseModel"]
Look = Callable[[], Awaitable[ActionView | None]]
"""Finds what a request left behind when its reply was lost, or None if it is to be sent again."""

RECENT = 20  # how many of a run's actions are searched for one whose reply was lost
_LONGEST_HOLD = 25.0  # seconds; proxies often drop a request that is silent for 30
_HOLD_GRACE = 10.0  # how much longer than its hold a reply may take


class Reading:
    def __init__(self, channel: Channel, patience: float = math.inf) -> None:
        self._channel = channel
        self._retry_for = min(channel.retry_for, patience)
        self._longest_hold = _LONGEST_HOLD

    async def get(self, action: ActionView | str) -> ActionView:
        """The action as it stands now. A read's result is kept for ten minutes, by default."""
        return await self._ask(ActionView, path_of(action))

    async def wait(
        self, action: ActionView | str, *, timeout: float | None = None, follow: bool = True
    ) -> ActionView:
        """The action once it is no longer in progress or, after `timeout` seconds, as it stands.

        It waits through a restart or an outage, however long. If a person amends the action, it
        follows on to the replacement, whose `amendment` says what they changed. It raises
        `Unavailable` if the gateway is away at the timeout.
        """
        path, pacer = path_of(action), Pacer(self._channel, seconds_of(timeout, "timeout"))

        async def poll() -> ActionView:
            return await self._poll(ActionView, f"{path}?", pacer.left)

        try:
            while True:
                asked = time.monotonic()
                action = await pacer.persist(poll)
                if follow and action.replaced_by:
                    path = path_of(action.replaced_by)
                elif not action.in_progress or not pacer.left:
                    return action
                elif time.monotonic() - asked < self._longest_hold / 2:
                    await pacer.pause()  # a gateway that is stopping answers every wait at once
                else:
                    pacer.reset()
        except Problem as problem:
            problem.action = None if isinstance(action, str) else action
            raise

    async def actions(
        self,
        *,
        state: State | str | None = None,
        tool: str | None = None,
        run_id: str | None = None,
        search: str | None = None,
        waiting_for_me: bool = False,
        under_review: bool = False,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page[ActionView]:
        """The actions that this caller may see, newest first.

        `search` keeps those that show each of its words, for people only. `under_review` keeps
        those whose break-glass nobody has reviewed yet.
        """
        wanted = wire.query(state=state, tool=tool, run_id=run_id, waiting_for_me=waiting_for_me)
        page = wire.query(search=search, under_review=under_review, limit=limit, cursor=cursor)
        return await self._ask(Page[ActionView], f"actions?{wanted}&{page}")

    async def events(
        self,
        run_id: str,
        *,
        action_id: str | None = None,
        limit: int = 200,
        cursor: str | None = None,
    ) -> Page[EventView]:
        """The events of the run's actions that this caller may see, oldest first."""
        page = wire.query(action_id=action_id, limit=limit, cursor=cursor)
        return await self._ask(Page[EventView], f"runs/{wire.segment(run_id)}/events?{page}")

    async def receipt(self, action: ActionView | str) -> dict[str, Any]:
        """Saved as JSON, it is a file for `draftgate receipt verify`. People only."""
        return await self._ask(dict[str, Any], f"{path_of(action)}/receipt")

    async def receipts(self, about: str) -> dict[str, Any]:
        """One such file for every action that names this word. For an auditor or an admin."""
        return await self._ask(dict[str, Any], f"receipts?{wire.query(about=about)}")

    async def feed(
        self, *, cursor: str | None = None, limit: int = 200, wait: float = 0
    ) -> Page[EventView]:
        """The tenant's sealed events, oldest first. `next` is always set, to go on from.

        With `wait`, it holds its answer for up to that many seconds while there is nothing new.
        """
        path = f"events?{wire.query(cursor=cursor, limit=limit)}&"
        pacer = Pacer(self._channel, seconds_of(wait, "wait"))
        while True:
            asked, poll = time.monotonic(), partial(self._poll, Page[EventView], path, pacer.left)
            page = await Pacer(self._channel, self._retry_for).persist(poll)
            if page.items or not pacer.left:
                return page
            if time.monotonic() - asked < self._longest_hold / 2:
                await pacer.pause()  # as in `wait`

    async def _ask(
        self,
        view: type[T],
        path: str,
        body: bytes | None = None,
        arrived: Callable[[], Awaitable[T | None]] | None = None,
    ) -> T:
        async def attempt() -> T:
            return wire.decode(await self._channel.send(path, body), view)

        return await Pacer(self._channel, self._retry_for).persist(attempt, arrived)

    async def _request(
        self,
        action: ActionView | str,
        verb: str,
        wait: float = 0,
        arrived: Look | None = None,
        **body: Any,
    ) -> ActionView:
        seconds_of(wait, "wait")
        view = await self._ask(ActionView, f"{path_of(action)}/{verb}", wire.encode(body), arrived)
        if not (wait and view.in_progress):
            return view
        latest = await self.wait(view, timeout=wait, follow=False)  # it was about these values
        return replace(latest, replayed=view.replayed)

    async def _poll(self, view: type[T], path: str, seconds: float, body: bytes | None = None) -> T:
        """The path ends in `?` or `&`."""
        hold = min(seconds, self._longest_hold)
        grace = _HOLD_GRACE if body is None else self._channel.request_timeout
        reply = await self._channel.send(f"{path}wait={hold}", body, timeout=hold + grace)
        try:
            return wire.decode(reply, view)
        except InvalidInput as problem:
            if problem.extra.get("field") != "wait" or problem.extra.get("most", hold) >= hold:
                raise
            self._longest_hold = problem.extra["most"]
        return await self._poll(view, path, seconds, body)


async def watch(find: Look) -> Look:
    """A look that finds only what `find` does not find now."""
    earlier = await find()

    async def arrived() -> ActionView | None:
        found = await find()
        return None if found and earlier and found.id == earlier.id else found

    return arrived


def path_of(action: ActionView | str) -> str:
    action_id = action if isinstance(action, str) else action.id
    if not wire.is_id(action_id):
        raise NotFound
    return f"actions/{action_id}"


def seconds_of(seconds: float | None, field: str) -> float:
    """None is no limit."""
    if seconds is None:
        return math.inf
    if not seconds >= 0:  # NaN fails this too
        raise InvalidInput.at(field, "it must be 0 or more seconds")
    return seconds


def digest_of(action: ActionView | str, digest: str | None) -> str:
    """An id alone does not show that anybody has read the action."""
    if digest is not None:
        return digest
    if isinstance(action, str):
        raise InvalidInput.at("digest", "pass the action that was shown, or its digest")
    return action.digest
