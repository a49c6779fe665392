"""How many messages of one kind a channel may still send this minute."""

from datetime import datetime, timedelta

Queue = tuple[str, str]  # a tenant, and a kind of notice

_WINDOW = timedelta(minutes=1)


class Bursts:
    """Each queue counts alone, so a flood of requests never holds back a broken glass.

    It is kept in memory, for a turn seldom changes hands, and that costs only a few messages.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._windows: dict[Queue, tuple[datetime, int]] = {}

    def room(self, queue: Queue, now: datetime) -> int | None:
        """None if there is no limit."""
        return self._window(queue, now)[1] if self._most and queue[1] != "changed" else None

    def spend(self, queue: Queue, now: datetime, count: int) -> None:
        ends_at, room = self._window(queue, now)
        self._windows[queue] = ends_at, max(0, room - count)

    def _window(self, queue: Queue, now: datetime) -> tuple[datetime, int]:
        ends_at, room = self._windows.get(queue, (now, 0))
        return (ends_at, room) if now < ends_at else (now + _WINDOW, self._most)
