"""Holding a claim: keeping its lease alive, and getting word of the outcome to the gateway.

Whatever goes wrong here, the lease lapses and the action is `unknown`, which is never a lie.
"""

import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from draftgate.client.channel import Channel, run_blocking
from draftgate.client.claiming import Claiming
from draftgate.errors import InvalidInput, Problem, TooLarge, Unavailable
from draftgate.states import Ending
from draftgate.views import ActionView

log = logging.getLogger("draftgate.client")

_INSIST_FOR = 3600  # seconds
_LOST = "The result was not kept: it is too large, or cannot be written as JSON."


class Hold(NamedTuple):
    """All that it takes to report on a claim, also from another process. `key` is a secret."""

    action_id: str
    key: str


class Report(NamedTuple):
    ending: Ending
    result: Any = None
    message: str | None = None


@contextmanager
def renewing(channel: Channel, hold: Hold, lease: float) -> Iterator[None]:
    """On a thread, so that a tool which blocks its event loop keeps its lease."""
    ended = threading.Event()

    async def renew(requests: Claiming) -> None:
        while not ended.wait(lease / 3):
            with suppress(Unavailable):
                await requests.renew(hold.action_id, key=hold.key)

    _in_the_background(channel, renew, retry_for=lease)
    try:
        yield
    finally:
        ended.set()


async def tell(channel: Channel, hold: Hold, report: Report) -> ActionView | None:
    """Never raises a `Problem`, for that would hide from the caller that its tool has run."""
    report = _as_json(report)
    try:
        return await _send(Claiming(channel), hold, report)
    except Problem as problem:
        log.warning("The outcome of %s is not recorded (%s).", hold.action_id, problem.code)
        if isinstance(problem, Unavailable):
            tell_later(channel, hold, report)
        return None
    except BaseException:
        tell_later(channel, hold, report)
        raise


def tell_later(channel: Channel, hold: Hold, report: Report) -> None:
    _in_the_background(channel, lambda requests: _send(requests, hold, report), _INSIST_FOR)


async def _send(requests: Claiming, hold: Hold, report: Report) -> ActionView:
    try:
        return await requests.report(hold.action_id, key=hold.key, **report._asdict())
    except (InvalidInput, TooLarge):
        bare = Report(report.ending, None, _LOST if report.result is not None else None)
        return await requests.report(hold.action_id, key=hold.key, **bare._asdict())


def _as_json(report: Report) -> Report:
    if isinstance(report.result, str | None):
        return report

    from pydantic_core import to_jsonable_python

    if not isinstance(report.result, Iterator):  # which reading would take from its caller
        with suppress(Exception):
            return report._replace(result=to_jsonable_python(report.result, inf_nan_mode="strings"))
    return Report(report.ending, None, _LOST)


def _in_the_background(
    channel: Channel, work: Callable[[Claiming], Awaitable[object]], retry_for: float
) -> None:
    async def on_its_own() -> None:
        with channel.apart() as own:
            own.retry_for = retry_for
            with suppress(Problem):
                await work(Claiming(own))

    threading.Thread(target=lambda: run_blocking(on_its_own()), daemon=True).start()
