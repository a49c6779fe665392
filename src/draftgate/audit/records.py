"""Whether the stored actions, policies, people and budgets are those that the log tells of.

A row's MAC shows that the gateway wrote it, but not that it is the latest that the gateway wrote.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256

from sqlalchemy import func, select

from draftgate.audit import reading
from draftgate.audit.leaves import UNFINISHED, Leaf, Story, may_follow, phase_of, read_leaf
from draftgate.audit.reports import Fault, FaultCode, Report, Trust
from draftgate.audit.spending import Spending
from draftgate.audit.standing import Standing
from draftgate.canonical import digest
from draftgate.core.action import Action
from draftgate.core.outcomes import digest_of
from draftgate.display import counted
from draftgate.store import entries, schema
from draftgate.store.history import History

_MOST_NAMED = 10


def differences(action: Action | None, story: Story) -> Iterator[str]:
    """Each is a predicate of "the stored action". The story may be a part of the whole."""
    if action is None:
        yield "is missing"
        return
    if action.altered:
        yield "was changed outside the gateway"
        return
    if story.proposal and story.proposal.data.get("digest") != action.digest:
        yield "has other terms than the log's"
    if story.phase not in (None, phase_of(action.state)):
        yield f"is {action.state}, but {story.phase} in the log"
    if story.votes:
        approvers = action.approvers
        if any((name in approvers) is (vote is None) for name, vote in story.votes.items()):
            yield "has other approvers than the log's"
    if story.is_erased and not action.erased_at:
        yield "has been put back since it was erased"
    may_be_dropped = action.is_read or action.erased_at
    for part, logged in story.digests.items():
        found = digest_of(getattr(action, part), action.terms.salt)
        if found != logged and not (found is None and may_be_dropped):
            yield f"has another {part} than the log's"


class Records:
    """Compares actions and policies with the events, a page at a time.

    An action that differs may only have events still to come. It is judged at the end, if it is
    then still in doubt, against all its events at one moment.
    """

    def __init__(self, history: History, tenant: str) -> None:
        self._history, self._tenant = history, tenant
        self._stories: dict[str, Story] = defaultdict(Story)
        self._doubted: set[str] = set()
        self._suspect: set[str] = set()
        """Those that no later event can clear."""
        self._phases: dict[str, str] = {}
        """Of the actions that earlier pages left unfinished."""
        self._missteps: list[Leaf] = []
        self._versions: set[str] = set()
        self._count = 0
        with history.batch(tenant) as batch:  # before any event is read, so each has its proposal
            query = select(func.count()).where(schema.actions.c.tenant == tenant)
            self._stored: int = batch.connection.execute(query).scalar_one()
            self._standing, self._spending = Standing(batch), Spending(history, tenant, batch.now)
            self._last_at = batch.now.isoformat()

    def add(self, event: Leaf) -> None:
        if event.action_id:
            self._stories[event.action_id].add(event)
        self._standing.add(event)
        self._last_at = event.at
        if not event.seq % entries.PAGE:
            self._compare()

    def finish(self, report: Report, trust: Trust) -> None:
        self._compare()
        found = [*filter(None, map(self._judge, sorted(self._doubted | self._suspect)))]
        if (strays := self._stored - self._count) > 0:
            found.append(f"The log has no proposal for {counted(strays, 'stored action')}.")
        with self._history.batch(self._tenant) as batch:
            batch.policies.expect(self._versions)
            texts = {one: batch.policies.get(one) or "" for one in sorted(self._versions)}
        lost = [
            f"The text of policy {version} is missing or was changed."
            for version, text in texts.items()
            if digest(text.encode()) != version
        ]
        report.faults += [*_first_of("bad_action", found), *_first_of("bad_policy", lost)]
        report.faults += _first_of("bad_access", self._standing.differences())
        short = self._spending.differences(datetime.fromisoformat(self._last_at))
        report.faults += _first_of("bad_budget", [*short])
        if self._missteps:
            report.add(_put_back(self._missteps), trust)
        if self._count and not (found or lost):
            report.shows.append(
                f"What is stored of its {counted(self._count, 'action')} matches it."
            )

    def _compare(self) -> None:
        stories, self._stories = self._stories, defaultdict(Story)
        for action_id, action in reading.actions(self._history, self._tenant, stories):
            self._follow(action_id, story := stories[action_id])
            if story.proposal:
                self._count += 1
                self._versions.add(story.proposal.data["policy_version"])
                if action:
                    self._spending.add(action)
            if next(differences(action, story), None) is None:
                if story.phase:
                    self._doubted.discard(action_id)
            else:
                story.phase = None
                is_only_ahead = next(differences(action, story), None) is None
                (self._doubted if is_only_ahead else self._suspect).add(action_id)

    def _follow(self, action_id: str, story: Story) -> None:
        """One that goes on after it had come to rest is rare, so its phase is not kept for that."""
        if not (story.opening and story.phase):
            return
        before = self._phases.pop(action_id, None)
        if story.misstep or not (story.proposal or may_follow(before, story.opening)):
            self._suspect.add(action_id)
        if story.phase in UNFINISHED:
            self._phases[action_id] = story.phase

    def _judge(self, action_id: str) -> str | None:
        with self._history.batch(self._tenant) as batch:
            action = batch.actions.get(action_id)
            rows = entries.of_action(batch.connection, self._tenant, action_id)
        story = Story(filter(None, (read_leaf(row.leaf()) for row in rows)))
        if story.misstep:
            self._missteps.append(story.misstep)
        difference = next(differences(action, story), None)
        return difference and f"The stored action {action_id} {difference}."


def _put_back(missteps: list[Leaf]) -> Fault:
    first = min(missteps, key=lambda event: event.seq)
    detail = (
        f"Event {first.seq} ({first.type}) cannot follow what action {first.action_id} had come "
        "to. The gateway acted on an older row that was put back, or an event was lost."
    )
    if more := len(missteps) - 1:
        detail += f" The same goes for {counted(more, 'other action')}."
    incident = sha256(str([one.seq for one in missteps]).encode()).hexdigest()[:16]
    return Fault("put_back", detail, first.seq, incident)


def _first_of(code: FaultCode, details: list[str]) -> list[Fault]:
    if more := details[_MOST_NAMED:]:
        details = [*details[:_MOST_NAMED], f"There are {len(more):,} more like these."]
    return [Fault(code, detail) for detail in details]
