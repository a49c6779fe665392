"""Verifying the database. Beyond what an export shows, this covers what is not sealed.

It only reads, so it changes no evidence, and a server may go on meanwhile.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, islice

from draftgate.audit import merkle, reading
from draftgate.audit.checkpoints import PublicKey
from draftgate.audit.kept import of_tenant
from draftgate.audit.leaves import read_leaf
from draftgate.audit.records import Records
from draftgate.audit.reports import Fault, Progress, Report, Trust
from draftgate.audit.verifying import Broken, OtherRoot, Verifier
from draftgate.display import counted, moment
from draftgate.store import entries, seals
from draftgate.store.batch import ACTIVE, NO_TENANT
from draftgate.store.entries import Entry
from draftgate.store.history import History
from draftgate.store.seals import Head

PATIENCE = timedelta(minutes=1)
"""How much longer than `seal_every` an event may wait to be sealed."""

_BAD_HASHES = (
    "Every event is as it was sealed, but the stored hashes that give proofs are damaged. "
    "`draftgate audit repair` makes them anew."
)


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
        self._records = Records(history, tenant)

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
            self._records.finish(report, self._trust)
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
            has_tree = batch.tiles.exist()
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
        """Returns the rows that follow. Proofs take time, so they are only for naming a culprit."""
        history, tenant, rows = self._history, self._tenant, self._rows()
        verifier = self._verifier(head)
        for leaf in self._leaves(islice(rows, head.size), 0):
            self._records.add(verifier.take(leaf, None))
        try:
            verifier.finish()
        except OtherRoot:
            verifier = self._verifier(head)
            prove = merkle.rising_proofs(reading.tree_of(history, tenant).hash_of, head.size)
            for index, leaf in enumerate(self._leaves(islice(self._rows(), head.size), 0)):
                verifier.take(leaf, prove(index))
            raise Broken("bad_event", "The events changed while they were being read.") from None
        if not verifier.edge.is_stored_in(partial(reading.tiles, history, tenant)):
            self._report.faults.append(Fault("bad_hashes", _BAD_HASHES))
        return rows

    def _verifier(self, head: Head) -> Verifier:
        trust = self._trust._replace(keys=self._trust.keys or [*map(PublicKey.parse, head.keys)])
        return Verifier(head.checkpoint, trust, self._report, self._progress)

    def _leaves(self, rows: Iterator[Entry], after: int) -> Iterator[bytes]:
        key = self._history.key
        for seq, row in enumerate(rows, after + 1):
            if row.seq != seq:
                detail = f"Event {seq} is due, but the next row is numbered {row.seq}."
                raise Broken("bad_event", detail, seq)
            if row.mac != entries.mac_of(key, leaf := row.leaf()):
                raise Broken("bad_event", f"Event {seq} was changed outside the gateway.", seq)
            yield leaf

    def _check_unsealed(self, rows: Iterator[Entry], size: int, overdue: datetime) -> None:
        count = 0
        for count, event in enumerate(filter(None, map(read_leaf, self._leaves(rows, size))), 1):
            self._records.add(event)
            if count == 1 and (at := datetime.fromisoformat(event.at)) < overdue:
                detail = (
                    f"Sealing has stopped: event {event.seq} has waited since {moment(at)}. Start "
                    "the gateway, or run `draftgate audit checkpoint`."
                )
                self._report.faults.append(Fault("sealing_stopped", detail, event.seq))
        if count:
            self._report.does_not_show.append(
                f"More than a true MAC for {counted(count, 'event')} not yet sealed."
            )
