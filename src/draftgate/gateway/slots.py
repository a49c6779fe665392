"""How much of this node each tool may take, so that one which hangs starves no other."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

from draftgate.core.action import Action
from draftgate.core.drafts import ToolSpec
from draftgate.errors import Unavailable
from draftgate.store.batch import Batch


class _Waiting(NamedTuple):
    tenant: str
    until: datetime


class Slots:
    """Changed on the event loop alone. The writer's thread only asks `has_room`."""

    def __init__(self, backlog: int, call_next: Callable[[str, str], None]) -> None:
        self._backlog, self._call_next = backlog, call_next
        self._taken: Counter[str] = Counter()
        self._arriving: Counter[str] = Counter()
        self._waiting: dict[str, dict[str, _Waiting]] = defaultdict(dict)  # by tool, then id

    def has_room(self, tool: ToolSpec, batch: Batch | None = None) -> bool:
        claimed = batch.claims[tool.name] if batch else 0
        return self._taken[tool.name] + claimed < tool.concurrency

    def take(self, tool: str) -> None:
        self._taken[tool] += 1

    def give_back(self, tool: str) -> None:
        self._taken[tool] -= 1
        self.pass_on(tool)

    def wait(self, action: Action, until: datetime) -> None:
        """It counts until then, by when it has been deferred again unless it has moved on."""
        self._waiting[action.terms.tool][action.id] = _Waiting(action.terms.tenant, until)

    def pass_on(self, tool: str) -> None:
        if waiting := self._waiting.get(tool):
            action_id = next(iter(waiting))
            self._call_next(waiting.pop(action_id).tenant, action_id)

    @contextmanager
    def arrival(self, tool: str, now: datetime) -> Iterator[None]:
        """Count a new call while it is drafted, or refuse it."""
        if self._is_full(tool):
            waiting = self._waiting[tool].items()
            self._waiting[tool] = {key: one for key, one in waiting if one.until > now}
        if self._is_full(tool):
            raise Unavailable(
                f"{tool} has {self._backlog} calls waiting. Nothing was stored. Try again soon."
            )
        self._arriving[tool] += 1
        try:
            yield
        finally:
            self._arriving[tool] -= 1

    def _is_full(self, tool: str) -> bool:
        return self._arriving[tool] + len(self._waiting[tool]) >= self._backlog
