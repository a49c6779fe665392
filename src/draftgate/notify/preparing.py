"""From rows to messages. These jobs only read, and run on a thread beside the writer's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from draftgate.canonical import fold
from draftgate.config.notifying import ChannelSettings
from draftgate.core.action import Action
from draftgate.core.people import Actor, Principal
from draftgate.core.transitions import as_of
from draftgate.languages import speaking
from draftgate.notify import wording
from draftgate.notify.audience import ROOM, concerned, may_be_told, still_holds
from draftgate.notify.channel import Channel, Message
from draftgate.notify.errands import OVER, Errand, Stop
from draftgate.notify.routing import sole_id
from draftgate.store.batch import Batch
from draftgate.store.outbox import Notice
from draftgate.views import ActionView

Present = Callable[[Action, Actor, datetime, str], ActionView]
Worded = list[tuple[ActionView, wording.Words]]
"""What the earlier readers of one notice were shown, and the words for it."""

NOBODY = "Nobody who may act on it has an address in this channel."
_AT_ONCE = 32  # actions in memory. Each can hold megabytes.


@dataclass(frozen=True, slots=True)
class Preparer:
    name: str
    settings: ChannelSettings
    channel: Channel
    present: Present
    url: Callable[[], str]

    def errands(self, batch: Batch, kind: str, limit: int) -> tuple[list[Errand], list[str]]:
        """What is due, and the ids of rows that cannot be trusted."""
        due = batch.outbox.due(self.name, kind, batch.now, limit)
        notices = [notice for notice in due.values() if notice]
        altered = [key for key, notice in due.items() if notice is None]
        people = list(batch.principals.all().values()) if self.channel.is_personal else []
        if kind == "changed":
            return self._updates(batch, notices, people), altered
        errands = []
        for start in range(0, len(notices), _AT_ONCE):
            some = notices[start : start + _AT_ONCE]
            part = Batch(batch.connection, batch.key, batch.tenant, batch.now)
            part.actions.expect(notice.action_id for notice in some)
            errands += [self._errand(part, notice, people) for notice in some]
        return errands, altered

    def message(
        self, batch: Batch, notices: Sequence[Notice], person: Principal, worded: Worded
    ) -> Message | None:
        """One notice, or a summary of several. None if there is nothing to say any more."""
        first, listed = notices[0], notices[: wording.LISTED]
        batch.actions.expect(notice.action_id for notice in listed)
        actions = [one for one in map(partial(self._current, batch), listed) if one]
        known = person if person is ROOM else batch.principals.get(fold(person.name))
        reader = known and known.at(batch.now)
        views = [
            self.present(action, Actor(reader, reader), batch.now, self.url())
            for action in actions
            if reader and may_be_told(reader, action)
        ]
        has_lapsed = not views and any(may_be_told(known, action) for action in actions)
        is_summary = len(notices) > 1 or has_lapsed
        if not (views or has_lapsed) and len(notices) == len(listed):
            return None
        with speaking(self.settings.language):
            if has_lapsed:
                title, sections = wording.lapsed(batch.tenant)
            elif is_summary:
                title, sections = wording.summary(first.kind, batch.tenant, len(notices), views)
            else:
                title, sections = self._about(first.kind, views[0], worded)
        ids = (notice.id for notice in notices)
        return Message(
            id=f"msg_{batch.key.tag('message', person.name, *ids)}",
            kind=first.kind,
            tenant=batch.tenant,
            at=first.at,
            to=None if person is ROOM else reader,
            title=title,
            sections=sections,
            url=f"{self.url()}/" if is_summary else views[0].url,
            action=None if is_summary else views[0],
            action_ids=tuple(notice.action_id for notice in notices) if is_summary else (),
        )

    def _about(self, kind: str, view: ActionView, worded: Worded) -> wording.Words:
        """Readers who see the same share the work, which for a large diff takes seconds."""
        words = next((words for seen, words in worded if seen == view), None)
        if words is None:
            worded.append((view, words := wording.about(kind, view, self.channel.limit)))
        return words

    def _current(self, batch: Batch, notice: Notice) -> Action | None:
        """Its action, if the notice still holds."""
        if batch.tenant not in self.settings.tenants:  # any more
            return None
        if (action := batch.actions.get(notice.action_id)) is None:
            return None
        action = as_of(action, batch.now) if action.lease_until is None else action
        return action if still_holds(notice, action) else None

    def _errand(self, batch: Batch, notice: Notice, people: list[Principal]) -> Errand:
        if (action := self._current(batch, notice)) is None:
            return Errand(notice, is_moot=True)
        found = [ROOM]
        if self.channel.is_personal:
            found = [*filter(self.channel.reaches, concerned(notice, action, people))]
        stops = [Stop(person) for person in found if person.name not in notice.reached]
        is_missed = not (found or notice.reached) and notice.kind not in ("outcome", "reminder")
        return Errand(notice, stops, loss=NOBODY if is_missed else None)

    def _updates(
        self, batch: Batch, notices: list[Notice], people: list[Principal]
    ) -> list[Errand]:
        """Of several changes to one action, the last does for all."""
        readers = {person.name: person for person in (ROOM, *people)}
        in_order = sorted(
            notices, key=lambda notice: (notice.state in OVER, notice.at, -notice.tries)
        )
        last = {notice.action_id: notice for notice in in_order}
        batch.outbox.expect(sole_id(action_id, self.name, "posted") for action_id in last)
        errands = []
        for notice in notices:
            posted = batch.outbox.get(sole_id(notice.action_id, self.name, "posted"))
            if posted is None or last[notice.action_id] is not notice:
                errands.append(Errand(notice, is_moot=True))
                continue
            stops = [Stop(readers[to], handle) for to, handle in posted.handles if to in readers]
            errands.append(Errand(notice, [one for one in stops if one.key not in notice.reached]))
        return errands
