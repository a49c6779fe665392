"""Verifying a log's events one by one, whether they come from the database or from an export.

1. The checkpoint is signed by a trusted key.
2. Each event is the next, or in a filtered export a later one.
3. Its proof leads to the checkpoint's root. So the first that fails is the first that is bad.
   Events that can be read again may come without proofs, and must then give that root together.
4. The log begins with the tree of each checkpoint that was kept elsewhere.
5. The log records no event that was damaged before it could be sealed.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

from draftgate.audit import merkle
from draftgate.audit.checkpoints import PublicKey, UnknownSigner, open_checkpoint
from draftgate.audit.kept import Kept, of_tenant
from draftgate.audit.leaves import DAMAGED, RESTORED, Leaf, read_leaf
from draftgate.audit.reports import Fault, FaultCode, Progress, Report, Trust
from draftgate.audit.tree import TiledEdge
from draftgate.display import counted
from draftgate.errors import Unproven

_TELL_EVERY = 4096


class Broken(Exception):
    """Nothing after this can be judged."""

    def __init__(self, code: FaultCode, detail: str, seq: int | None = None) -> None:
        self.fault = Fault(code, detail, seq)


class OtherRoot(Exception):
    """Some event is bad. It takes their proofs to say which."""


class Verifier:
    def __init__(
        self, note: str, trust: Trust, report: Report, progress: Progress, is_whole: bool = True
    ) -> None:
        try:
            self.checkpoint = origin, size, root = open_checkpoint(note, trust.keys)  # 1
        except Unproven as error:
            raise Broken("bad_checkpoint", str(error)) from None
        report.tenant, report.origin, report.size = self.checkpoint.tenant, origin, size
        self._trust, self._report, self._progress = trust, report, progress
        self._is_whole, self._size, self._admits = is_whole, size, merkle.Checker(root, size).admits
        self.last = self._taken = 0
        self.leaves = sha256()
        """Of the hashes of the leaves that have been proven."""

        self._kept = of_tenant(trust.kept, report.tenant)
        self.edge = TiledEdge()
        self._roots = {one.checkpoint.size: merkle.EMPTY_ROOT for one in self._kept}
        self._restores: list[Leaf] = []
        self._damaged, self._first_damaged, self._damage = 0, 0, sha256()

    def take(self, leaf: bytes, proof: Sequence[bytes] | None) -> Leaf:
        event, due = read_leaf(leaf), self.last + 1
        if event is None:
            raise self.bad("is not an event")
        seq = event.seq
        if seq != due and (self._is_whole or seq < due):  # 2
            raise self.bad(f"is missing, and one numbered {seq} stands in its place")
        hashed = merkle.leaf_hash(leaf)
        if proof is not None and not self._admits(seq - 1, hashed, proof):  # 3
            if seq > self._size:
                raise Broken("bad_event", f"Event {seq} was never sealed.", seq)
            causes = "it or its proof was changed"
            causes += "" if self._is_whole else ", or the line before it was removed"
            raise Broken("bad_event", f"Event {seq} is not as it was sealed: {causes}.", seq)

        self.last = seq
        self._taken += 1
        if proof is not None:
            self.leaves.update(hashed)
            self._report.verified += 1
        if proof is None or self._roots:
            self.edge.append(hashed)
            if seq in self._roots:
                self._roots[seq] = self.edge.root
        if event.type == DAMAGED:
            self._damaged, self._first_damaged = self._damaged + 1, self._first_damaged or seq
            self._damage.update(hashed)
        elif event.type == RESTORED:
            self._restores.append(event)
        if not self._taken % _TELL_EVERY:
            self._progress(seq, self._size)
        return event

    def bad(self, what: str) -> Broken:
        """Of whatever comes next."""
        due = self.last + 1
        if self._is_whole and due <= self._size:
            return Broken("bad_event", f"Event {due} {what}.", due)
        where = f"What follows event {self.last}" if self.last else "The first entry"
        return Broken("bad_event", f"{where} does not belong there.", due)

    def finish(self) -> None:
        report, size = self._report, self._size
        if not self._is_whole:
            report.shows.append(
                f"It has {counted(report.verified, 'event')}, each as it was sealed."
            )
        elif self.last < size:
            raise self.bad(f"is missing: the checkpoint covers {counted(size, 'event')}")
        elif report.verified < size and self.edge.root != self.checkpoint.root:
            raise OtherRoot
        else:
            report.verified = size
            report.shows.append(f"The log has {counted(size, 'event')}, all as they were sealed.")
            self._compare_kept()
        if self._damaged:  # 5
            detail = (
                f"The log records that {counted(self._damaged, 'event')} had been changed, removed "
                f"or forged before being sealed, the first being event {self._first_damaged}. "
                "The loss of the log's head counts as one."
            )
            incident = self._damage.hexdigest()[:16]
            report.add(Fault("entry_damaged", detail, self._first_damaged, incident), self._trust)

    def _compare_kept(self) -> None:  # 4
        report, agreed = self._report, list[int]()
        differing: dict[tuple[FaultCode, int], list[Kept]] = defaultdict(list)
        for one in self._kept:
            _, size, root = one.checkpoint
            if self._is_false(one):
                differing["bad_checkpoint", 0].append(one)
            elif size <= self._size and self._roots[size] == root:
                agreed.append(size)
            elif restore := self._restore_of(one):
                differing["restored", restore.seq].append(one)
            else:
                differing["truncated" if size > self._size else "forked", 0].append(one)
        for (code, _), kept in differing.items():
            report.add(self._disagreement(code, kept, agreed), self._trust)

        if newest := max(agreed, default=0):
            report.shows.append(
                f"It agrees with {counted(len(agreed), 'kept checkpoint')}, so nothing up to event "
                f"{newest:,} has been removed or rewritten since."
            )
            report.does_not_show.append(
                "That no event was rewritten before you got a checkpoint that covers it. One that "
                "came with this log shows only that the two agree."
            )
        if newest < self._size:
            report.does_not_show.append(
                f"That events{f' after {newest:,}' if newest else ''} were not cut off the end, or "
                "rewritten with the gateway's key. That takes a checkpoint that was kept elsewhere."
            )

    def _is_false(self, kept: Kept) -> bool:
        """A signer may be unknown, as after a restore. The copy is trusted for having been kept."""
        try:
            with suppress(UnknownSigner):
                open_checkpoint(kept.note, self._trust.keys)
        except Unproven:
            return True
        return False

    def _restore_of(self, kept: Kept) -> Leaf | None:
        """The one that ended its log, or else the latest that can have."""
        origin, size, _ = kept.checkpoint
        if origin == self.checkpoint.origin:
            return None
        before = [one for one in self._restores if one.seq <= size]
        ending = (one for one in before if PublicKey.parse(one.data["previous"]).name == origin)
        return next(ending, before[-1] if before else None)

    def _disagreement(self, code: FaultCode, kept: list[Kept], agreed: list[int]) -> Fault:
        sizes = [one.checkpoint.size for one in kept]
        least, most = min(sizes), max(sizes)
        if code == "bad_checkpoint":
            return Fault(code, f"The kept checkpoint of {least:,} events is not truly signed.")
        if code == "restored" and (restore := self._restore_of(kept[0])):
            detail = (
                f"The database was restored from a backup at {restore.at}. A kept checkpoint shows "
                f"that events {restore.seq:,} to {most:,} of the log before it were lost."
            )
            incident = sha256(restore.data["key"].encode()).hexdigest()[:16]
            return Fault(code, detail, restore.seq, incident)
        if code == "truncated":
            first = self._size + 1
            detail = (
                f"A kept checkpoint has {most:,} events, and this log only {self._size:,}. It was "
                "cut short, or this copy is older than that checkpoint."
            )
        else:
            first = max((size for size in agreed if size < least), default=0) + 1
            detail = (
                f"The log has been rewritten: one of events {first:,} to {least:,} is not what a "
                "kept checkpoint says."
            )
        if (origin := kept[0].checkpoint.origin) != self.checkpoint.origin:
            detail += f" That checkpoint is of {origin}, which may be another gateway's log."
        return Fault(code, detail, first)
