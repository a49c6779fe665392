"""Writing an export from the database."""

from collections.abc import Iterator
from hashlib import sha256

from draftgate.audit import merkle, reading
from draftgate.audit.exports import Closing, Opening, line_of
from draftgate.audit.formats import EXPORT
from draftgate.audit.leaves import PROPOSED
from draftgate.audit.merkle import Edge
from draftgate.audit.reports import Progress
from draftgate.audit.sealing import sealed_head, signer_of
from draftgate.canonical import encode
from draftgate.core.action import Action
from draftgate.errors import Unproven
from draftgate.store import entries
from draftgate.store.entries import Entry
from draftgate.store.history import History
from draftgate.store.selecting import Wanted


class Export:
    """Of the log as it is sealed now. A damaged one is written as it is, and then `Unproven`."""

    def __init__(self, history: History, tenant: str, wanted: Wanted, progress: Progress) -> None:
        self._history, self._tenant, self._wanted = history, tenant, wanted
        self._progress = progress
        with history.batch(tenant) as batch:
            self._head = sealed_head(batch)
            self._signer = signer_of(batch, self._head)
        self.count = 0
        """Of the events or actions so far."""
        self._damage: str | None = None

    def lines(self) -> Iterator[bytes]:
        """Several at a time, with their ends."""
        head, leaves = self._head, sha256()
        opening = Opening(EXPORT, self._wanted.stated, head.checkpoint)
        yield encode(opening) + b"\n"
        tree = reading.tree_of(self._history, self._tenant)
        prove = merkle.rising_proofs(tree.hash_of, head.size)
        for page in self._pages(self._wanted):
            if not tree.is_sound(Edge(head.size, head.peaks), (row.seq - 1 for row, _ in page)):
                self._damage = self._damage or "The stored hashes that give proofs are damaged"
            lines = []
            for row, leaf in page:
                leaves.update(merkle.leaf_hash(leaf))
                lines.append(line_of(leaf, prove(row.seq - 1)))
            self.count += len(lines)
            yield b"\n".join([*lines, b""])
        self._require_no_damage()
        yield encode(Closing(self._signer.vouch(EXPORT, opening.digest_with(leaves.digest()))))
        yield b"\n"

    def actions(self) -> Iterator[Action]:
        """Those whose proposals are among the events that are wanted."""
        for page in self._pages(self._wanted._replace(type=PROPOSED)):
            ids = [row.action_id for row, leaf in page if leaf and row.action_id]
            for action_id, action in reading.actions(self._history, self._tenant, ids):
                if action is None or action.altered:
                    self._damage = self._damage or f"Action {action_id} is missing or was changed"
                else:
                    self.count += 1
                    yield action
        self._require_no_damage()

    def _pages(self, wanted: Wanted) -> Iterator[list[tuple[Entry, bytes]]]:
        size, key = self._head.size, self._history.key
        for numbers, rows, chosen in reading.pages(self._history, self._tenant, wanted, size):
            self._progress(numbers.start, size)
            page = [(row, row.leaf()) for row in rows]
            if changed := [row for row, leaf in page if not entries.is_ours(key, row, leaf)]:
                self._damage = self._damage or f"Event {changed[0].seq} was changed"
            if len(rows) < len(numbers):
                self._damage = self._damage or "Events are missing from the log"
            yield [(row, leaf) for row, leaf in page if row.seq in chosen]

    def _require_no_damage(self) -> None:
        if self._damage:
            raise Unproven(
                f"{self._damage}, so this export cannot be relied on. Run `draftgate audit verify`."
            )
