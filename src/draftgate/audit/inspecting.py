"""Verifying the database. Beyond what an export shows, this covers what is not sealed.

It only reads, so it changes no evidence, and a server may go on meanwhile.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain

from draftgate.audit import merkle, reading
from draftgate.audit.checkpoints import PublicKey, read_checkpoint
from draftgate.audit.kept import of_tenant
from draftgate.audit.leaves import Leaf, Story, read_leaf
from draftgate.audit.matching import differences
from draftgate.audit.reports import Fault, FaultCode, Progress, Report, Trust, counted
from draftgate.audit.tree import WIDTH
from draftgate.audit.verifying import Broken, Verifier
from draftgate.canonical import digest
from draftgate.display import moment
from draftgate.store import entries, schema, seals
from draftgate.store.batch import ACTIVE, NO_TENANT
from draftgate.store.entries import Entry
from draftgate.store.history import History
from draftgate.store.seals import Head

PATIENCE = timedelta(minutes=1)
"""How much longer than `seal_every` an event may wait to be sealed."""

_MOST_NAMED = 10
_BAD_HASHES = "Every event is as it was sealed, but the stored hashes that give proofs are damaged."


def tenants(history: History, trust: Trust) -> list[str]:
    """Also any of which only a kept checkpoint is left."""
    with history.batch(NO_TENANT) as batch:
        stored = {*seals.sizes(batch.connection), *seals.unsealed(batch.connection)}
    kept = {one.checkpoint.tenant for one in trust.kept}
    return sorted(map(str, {*stored, *kept, *history.tenants()}))


class Inspection:
    def __init__(self, history: History, tenant: str, trust: Trust, progress: Progress) -> None:
        self._history, self._tenant, self._trust = history, tenant, trust
        self._progress, self._report = progress, Report(tenant=tenant)
        self._records = _Records(history, tenant)

    def run(self, seal_every: timedelta) -> Report:
        report = self._report
        try:
            head, now = self._head()
            overdue = now - seal_every - PATIENCE
            if head is None:
                self._require_no_past()
                self._check_unsealed(self._rows(), 0, overdue)
            else:
                self._check_unsealed(self._check_sealed(head), head.size, overdue)
            self._records.finish(report)
        except Broken as broken:
            report.faults.append(broken.fault)
        if not self._trust.keys:
            report.does_not_show.append(
                "Anything against whoever holds the gateway's key: the public key was taken from "
                "this same database. Give one that was kept elsewhere."
            )
        return report

    def _rows(self) -> Iterator[Entry]:
        return chain.from_iterable(reading.every_row(self._history, self._tenant))

    def _head(self) -> tuple[Head | None, datetime]:
        with self._history.batch(self._tenant) as batch:
            head, size = batch.heads.get(ACTIVE), seals.sizes(batch.connection).get(self._tenant)
            has_tree = batch.tiles.get("0/0") is not None
        if size != (head.size if head else None):
            raise Broken("bad_head", "The head of the log was changed outside the gateway.")
        if head is None and has_tree:
            raise Broken("bad_head", "The log was sealed, but its head is missing.")
        return head, batch.now

    def _require_no_past(self) -> None:
        kept = of_tenant(self._trust.kept, self._tenant)
        if size := max((one.checkpoint.size for one in kept), default=0):
            detail = f"A kept checkpoint has {counted(size, 'event')}, but this log has no head."
            raise Broken("truncated", detail, 1)
        self._report.shows.append("Nothing has been sealed yet.")

    def _check_sealed(self, head: Head) -> Iterator[Entry]:
        """Returns the rows that follow."""
        trust = self._trust._replace(keys=self._trust.keys or [*map(PublicKey.parse, head.keys)])
        verifier = Verifier(head.checkpoint, trust, self._report, self._progress)
        hash_of = reading.tree_of(self._history, self._tenant).hash_of
        prove, key, rows = merkle.rising_proofs(hash_of, head.size), self._history.key, self._rows()
        _, size, root = verifier.checkpoint
        for index, row in zip(range(size), rows, strict=False):
            leaf = row.leaf()
            if row.seq != index + 1 or not entries.is_ours(key, row, leaf):
                raise self._misfit(row, index + 1)
            try:
                self._records.add(verifier.take(leaf, prove(index)))
            except Broken as broken:
                raise self._cause(head) or broken from None
            if index % WIDTH == 1:  # rising proofs never need the first hash of a tile
                proof = merkle.inclusion_proof(hash_of, index, size)
                if not merkle.includes(root, size, index, merkle.leaf_hash(leaf), proof):
                    raise self._cause(head) or Broken("bad_hashes", _BAD_HASHES)
        verifier.finish()
        return rows

    def _cause(self, head: Head) -> Broken | None:
        """Why a proof failed for a row with a true MAC, if the stored hashes are to blame."""
        edge = merkle.Edge()
        for seq, row in zip(range(1, head.size + 1), self._rows(), strict=False):
            leaf = row.leaf()
            if row.seq != seq or not entries.is_ours(self._history.key, row, leaf):
                return self._misfit(row, seq)
            edge.append(merkle.leaf_hash(leaf))
        is_whole = edge.root == read_checkpoint(head.checkpoint).root
        return Broken("bad_hashes", _BAD_HASHES) if is_whole else None

    def _misfit(self, row: Entry, seq: int) -> Broken:
        if row.seq == seq:
            return Broken(
                "bad_event", f"Event {seq} was changed or forged outside the gateway.", seq
            )
        detail = f"Event {seq} is due, but the next row is numbered {row.seq}."
        return Broken("bad_event", detail, seq)

    def _check_unsealed(self, rows: Iterator[Entry], size: int, overdue: datetime) -> None:
        count = 0
        for count, row in enumerate(rows, 1):
            leaf = row.leaf()
            if row.seq != size + count or not entries.is_ours(self._history.key, row, leaf):
                raise self._misfit(row, size + count)
            if count == 1 and (at := schema.from_column(row.at)) < overdue:
                detail = (
                    f"Sealing has stopped: event {row.seq} has waited since {moment(at)}. Start "
                    "the gateway, or run `draftgate audit checkpoint`."
                )
                self._report.faults.append(Fault("sealing_stopped", detail, row.seq))
            if event := read_leaf(leaf):
                self._records.add(event)
        if count:
            self._report.does_not_show.append(
                f"More than a true MAC for {counted(count, 'event')} not yet sealed."
            )


class _Records:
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
        self._versions: set[str] = set()
        self._count = 0

    def add(self, event: Leaf) -> None:
        if event.action_id:
            self._stories[event.action_id].add(event)
        if not event.seq % entries.PAGE:
            self._compare()

    def finish(self, report: Report) -> None:
        self._compare()
        found = [*filter(None, map(self._judge, sorted(self._doubted | self._suspect)))]
        with self._history.batch(self._tenant) as batch:
            batch.policies.expect(self._versions)
            texts = {one: batch.policies.get(one) or "" for one in sorted(self._versions)}
        lost = [
            f"The text of policy {version} is missing or was changed."
            for version, text in texts.items()
            if digest(text.encode()) != version
        ]
        report.faults += [*_first_of("bad_action", found), *_first_of("bad_policy", lost)]
        if self._count and not (found or lost):
            report.shows.append(
                f"What is stored of its {counted(self._count, 'action')} matches it."
            )

    def _compare(self) -> None:
        stories, self._stories = self._stories, defaultdict(Story)
        for action_id, action in reading.actions(self._history, self._tenant, stories):
            story = stories[action_id]
            if story.proposal:
                self._count += 1
                self._versions.add(story.proposal.data["policy_version"])
            if next(differences(action, story), None) is None:
                if story.phase:
                    self._doubted.discard(action_id)
            else:
                story.phase = None
                is_only_ahead = next(differences(action, story), None) is None
                (self._doubted if is_only_ahead else self._suspect).add(action_id)

    def _judge(self, action_id: str) -> str | None:
        with self._history.batch(self._tenant) as batch:
            action = batch.actions.get(action_id)
            rows = entries.of_action(batch.connection, self._tenant, action_id)
        story = Story(filter(None, (read_leaf(row.leaf()) for row in rows)))
        difference = next(differences(action, story), None)
        return difference and f"The stored action {action_id} {difference}."


def _first_of(code: FaultCode, details: list[str]) -> list[Fault]:
    if more := details[_MOST_NAMED:]:
        details = [*details[:_MOST_NAMED], f"There are {len(more):,} more like these."]
    return [Fault(code, detail) for detail in details]
