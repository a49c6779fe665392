"""What a changed config would have made of the stored actions, where that is something else."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from draftgate.canonical import JsonObject
from draftgate.config import Config, find
from draftgate.errors import ConfigError
from draftgate.gateway import Gateway
from draftgate.tools.catalog import Catalog
from draftgate.vetting.replay import Replay, Replayed
from draftgate.vetting.rulings import Ruling


class Difference(NamedTuple):
    replayed: Replayed
    was: Ruling
    changed: list[str]

    def as_json(self) -> JsonObject:
        """With none of the action's content."""
        action, at, ruling, _, has_other_tool = self.replayed
        terms = action.terms
        return {
            "id": action.id,
            "tenant": terms.tenant,
            "at": at,
            "tool": terms.tool,
            "requester": terms.requester,
            "agent": terms.agent,
            "state": action.state,
            "tool_changed": has_other_tool,
            "changed": self.changed,
            "was": self.was.as_json(),
            "would_be": ruling.as_json(),
        }


class Comparison:
    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._compared = self._different = 0
        self._changes: Counter[str] = Counter()

    def differences(
        self, tenants: Iterable[str], tool: str | None = None, since: datetime | None = None
    ) -> Iterator[Difference]:
        """What `tool` and `since` leave out still counts in the budgets."""
        for tenant in tenants:
            for replayed in self._replay.of(tenant):
                is_too_old = since is not None and replayed.at < since
                if is_too_old or tool not in (None, replayed.action.terms.tool):
                    continue
                self._compared += 1
                was, now = Ruling.of(replayed.action), replayed.ruling
                if changed := was.changes_to(now):
                    self._different += 1
                    is_turned = was.decision != now.decision
                    self._changes.update(
                        [f"{was.decision} -> {now.decision}"] if is_turned else changed
                    )
                    yield Difference(replayed, was, changed)

    def summary(self) -> JsonObject:
        return {
            "compared": self._compared,
            "different": self._different,
            "changes": dict(self._changes.most_common()),
            "skipped": dict(self._replay.skipped),
        }


async def in_place_of(current: Path | None, file: Path) -> tuple[Config, Catalog]:
    """A changed config, as if it stood where the current one does: by its tools and database."""
    changed = Config.load(file)
    try:
        home = find(current)
    except ConfigError:
        home = changed.path
    config = Config.parse("", home).model_copy(update=dict(changed))
    try:
        async with Gateway(config).inspected() as catalog:
            return config, catalog
    except ConfigError as error:
        error.args = (str(error).replace(f"{home}: ", f"{changed.path}: ", 1),)
        raise
