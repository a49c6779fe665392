"""Writing an export from the database."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import sha256
from typing import Self

from draftgate.audit import merkle, reading
from draftgate.audit.exports import Closing, Opening, line_of
from draftgate.audit.formats import EXPORT, as_json
from draftgate.audit.leaves import PROPOSED
from draftgate.audit.merkle import Edge
from draftgate.audit.reports import Progress
from draftgate.audit.sealing import sealed_head, signer_of
from draftgate.config import Config
from draftgate.core.action import Action
from draftgate.errors import NotFound, RecordAltered, Unproven
from draftgate.store import entries
from draftgate.store.entries import Entry
from draftgate.store.history import History, open_history
from draftgate.store.selecting import Wanted

# In a server, those who read the whole log take turns, or they would fill the shared threads.
in_turn = ThreadPoolExecutor(1, "draftgate-exports").submit


class Export:
    """Of the log as it is sealed now. A damaged one is written as it is, and then `Unproven`."""

    def __init__(self, history: History, tenant: str, wanted: Wanted, progress: Progress) -> None:
        self._history, self._tenant, self._wanted = history, tenant, wanted
        self._progress = progress
        with history.batch(tenant) as batch:
            self.head = sealed_head(batch)
            self.signer = signer_of(batch, self.head)
        self.count = 0
        """Of the events or actions so far."""
        self._damage: str | None = None

    @classmethod
    @contextmanager
    def of_all(cls, config: Config, tenant: str) -> Iterator[Self]:
        """For a caller of the gateway, to whom damage is a refusal."""
        with open_history(config) as history:
            if history is None:
                raise NotFound("There is no log yet.")
            try:
                yield cls(history, tenant, Wanted(), lambda done, total: None)
            except Unproven as fault:
                raise RecordAltered(str(fault)) from None

    def lines(self) -> Iterator[bytes]:
        """Several at a time, with their ends. If no event is wanted there are none."""
        head, leaves = self.head, sha256()
        opening = Opening(EXPORT, self._wanted.stated, head.checkpoint)
        tree = reading.tree_of(self._history, self._tenant)
        prove = merkle.rising_proofs(tree.hash_of, head.size)
        for page in self._pages(self._wanted):
            if not tree.is_sound(Edge(head.size, head.peaks), (row.seq - 1 for row, _ in page)):
                self._damage = self._damage or "The stored hashes that give proofs are damaged"
            lines = []
            for row, leaf in page:
                leaves.update(merkle.leaf_hash(leaf))
                lines.append(line_of(leaf, prove(row.seq - 1)))
            if lines:
                yield (b"" if self.count else as_json(opening)) + b"\n".join([*lines, b""])
                self.count += len(lines)
        self._require_no_damage()
        if self.count:
            yield as_json(Closing(self.signer.vouch(EXPORT, opening.digest_with(leaves.digest()))))

    def actions(self) -> Iterator[Action]:
        """Those whose proposals are among the events that are wanted."""
        self.count = 0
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
        size, key = self.head.size, self._history.key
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
