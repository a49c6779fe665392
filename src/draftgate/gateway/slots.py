"""How much of this node each tool may take, so that one which hangs starves no other."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from draftgate.core.action import Action
from draftgate.core.drafts import ToolSpec
from draftgate.errors import Unavailable
from draftgate.store.batch import Batch


class Slots:
    """Changed on the event loop alone. The writer's thread only asks `has_room`."""

    def __init__(self, backlog: int, call_next: Callable[[str, str], None]) -> None:
        self._backlog, self._call_next = backlog, call_next
        self._taken: Counter[str] = Counter()
        self._arriving: Counter[str] = Counter()
        self._waiting: dict[str, dict[str, str]] = defaultdict(dict)  # by tool: id and tenant

    def has_room(self, tool: ToolSpec, batch: Batch | None = None) -> bool:
        claimed = batch.claims[tool.name] if batch else 0
        return self._taken[tool.name] + claimed < tool.concurrency

    def take(self, tool: str) -> None:
        self._taken[tool] += 1

    def give_back(self, tool: str) -> None:
        self._taken[tool] -= 1
        self.pass_on(tool)

    def wait(self, action: Action) -> None:
        self._waiting[action.terms.tool][action.id] = action.terms.tenant

    def pass_on(self, tool: str) -> None:
        if waiting := self._waiting.get(tool):
            action_id = next(iter(waiting))
            self._call_next(waiting.pop(action_id), action_id)

    @contextmanager
    def arrival(self, tool: str) -> Iterator[None]:
        """Count a new call while it is drafted, or refuse it."""
        if self._arriving[tool] + len(self._waiting.get(tool, ())) >= self._backlog:
            raise Unavailable(
                f"{tool} has {self._backlog} calls waiting. Nothing was stored. Try again soon."
            )
        self._arriving[tool] += 1
        try:
            yield
        finally:
            self._arriving[tool] -= 1
