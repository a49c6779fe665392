"""A notice on its way: whom it must still reach, and what its row becomes afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace

from draftgate.core.people import Principal
from draftgate.notify.channel import Undelivered
from draftgate.notify.routing import KEPT_FOR, sole_id
from draftgate.states import State
from draftgate.store.batch import Batch
from draftgate.store.outbox import Notice

GIVE_UP_AFTER = timedelta(days=3)
_FIRST_WAIT, _LONGEST_WAIT = timedelta(seconds=5), timedelta(minutes=15)
OVER = (State.COMPLETED, State.DENIED, State.EXPIRED, State.CANCELLED, State.INVALIDATED)


@dataclass(frozen=True, slots=True)
class Stop:
    """One message: to a person or the room, and with a handle if it updates an earlier one."""

    person: Principal
    handle: str | None = None

    @property
    def key(self) -> str:
        return self.handle or self.person.name


@dataclass(slots=True)
class Errand:
    notice: Notice
    stops: list[Stop] = field(default_factory=list)
    """Those that are left."""
    is_moot: bool = False
    """Whether events have overtaken it."""
    reached: list[str] = field(default_factory=list)
    handles: list[tuple[str, str]] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)
    failure: Undelivered | None = None
    loss: str | None = None
    """Why someone will never get it."""

    def place_of(self, stop: Stop) -> int:
        """Whoever failed last goes last, or they could keep it from all who follow them."""
        missed = self.notice.missed
        return missed.index(stop.key) if stop.key in missed else -1

    def done(self, stop: Stop, handle: str | None = None) -> None:
        self.stops.remove(stop)
        self.reached.append(stop.key)
        if handle:
            self.handles.append((stop.person.name, handle))

    def failed(self, stop: Stop, failure: Undelivered) -> None:
        if failure.is_final:
            self.done(stop)
            self.loss = str(failure)
        else:
            self.failure = failure
            self.missed.append(stop.key)


def back_off(tries: int, longest: timedelta = _LONGEST_WAIT) -> timedelta:
    return min(_FIRST_WAIT * (1 << min(tries - 1, 20)), longest)


def settle(batch: Batch, errands: Sequence[Errand]) -> None:
    batch.outbox.expect(errand.notice.id for errand in errands)
    for errand in errands:
        notice = errand.notice
        if errand.handles:
            _keep_handles(batch, errand)
        if errand.loss:  # a row of its own, which outlives the others' success
            key = sole_id(notice.action_id, notice.channel, notice.kind) + "_lost"
            batch.outbox.put(key, _failed(replace(notice, id=key), errand.loss, batch.now, None))
        if batch.outbox.get(notice.id) == notice:  # a reminder goes when its action is decided
            batch.outbox.add(notice.id, _next(errand, batch.now))
        if notice.kind == "changed" and notice.state in OVER and _is_finished(errand):
            batch.outbox.discard(sole_id(notice.action_id, notice.channel, "posted"))


def _is_finished(errand: Errand) -> bool:
    return not (errand.stops or errand.is_moot)


def _next(errand: Errand, now: datetime) -> Notice | None:
    notice = errand.notice
    if errand.is_moot and notice.error and notice.kind != "changed":
        return replace(notice, due_at=None)  # people missed it, which an admin should know
    if not errand.stops:
        return None
    missed = (*(key for key in notice.missed if key not in errand.missed), *errand.missed)
    notice = replace(notice, reached=(*notice.reached, *errand.reached), missed=missed)
    if (failure := errand.failure) is None:
        return notice
    due_at = now + max(back_off(notice.tries + 1), failure.retry_after or timedelta())
    return _failed(
        notice, str(failure), now, due_at if due_at < notice.at + GIVE_UP_AFTER else None
    )


def _failed(notice: Notice, error: str, now: datetime, due_at: datetime | None) -> Notice:
    tries, drop_at = notice.tries + 1, now + KEPT_FOR
    return replace(notice, tries=tries, error=error, failed_at=now, due_at=due_at, drop_at=drop_at)


def _keep_handles(batch: Batch, errand: Errand) -> None:
    notice = errand.notice
    key = sole_id(notice.action_id, notice.channel, "posted")
    earlier, action = batch.outbox.get(key), batch.actions.get(notice.action_id)
    posted = Notice(
        id=key,
        channel=notice.channel,
        kind="posted",
        action_id=notice.action_id,
        state=notice.state,
        at=batch.now,
        due_at=None,
        drop_at=max(batch.now, action.expires_at if action else batch.now) + KEPT_FOR,
        handles=(*(earlier.handles if earlier else ()), *errand.handles),
    )
    batch.outbox.put(key, posted)
