"""The Merkle tree of RFC 9162, and its proofs. There is no I/O here.

A span is the leaves `start` up to `end` that lie under one node. Every proof is the hashes of the
spans beside the path from one node up to another, so one walk makes and checks them all.
"""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

Span = tuple[int, int]
HashOf = Callable[[Span], bytes]

HASH_BYTES = 32
EMPTY_ROOT = sha256().digest()


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def middle(span: Span) -> int:
    """Where a span of several leaves splits: its left part is the largest power of two."""
    start, end = span
    return start + (1 << (end - start - 1).bit_length() - 1)


class Edge:
    """A tree's right edge, which is all that it takes to go on appending."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        self.size, self.peaks = size, list(peaks)

    def append(self, leaf: bytes) -> list[bytes]:
        """Returns the nodes that this leaf completes, by height."""
        completed, node, carries = [leaf], leaf, self.size
        while carries & 1:
            completed.append(node := node_hash(self.peaks.pop(), node))
            carries >>= 1
        self.peaks.append(node)
        self.size += 1
        return completed

    @property
    def root(self) -> bytes:
        *others, root = self.peaks or [EMPTY_ROOT]
        for peak in reversed(others):
            root = node_hash(peak, root)
        return root


def inclusion_proof(hash_of: HashOf, index: int, size: int) -> list[bytes]:
    return [*map(hash_of, _beside((index, index + 1), (0, size)))]


def includes(root: bytes, size: int, index: int, leaf: bytes, proof: Sequence[bytes]) -> bool:
    return 0 <= index < size and Checker(root, size).admits(index, leaf, proof)


def consistency_proof(hash_of: HashOf, old_size: int, size: int) -> list[bytes]:
    if old_size == size:
        return []
    peak = _last_peak(old_size)
    return [*map(hash_of, [peak] * (peak[0] > 0) + _beside(peak, (0, size)))]


def extends(root: bytes, size: int, old_root: bytes, old_size: int, proof: Sequence[bytes]) -> bool:
    """Whether the old tree is the beginning of this one. An empty one proves nothing."""
    if not 0 < old_size < size:
        return 0 < old_size == size and root == old_root and not proof
    peak = _last_peak(old_size)
    spans, hashes = _beside(peak, (0, size)), [old_root] * (peak[0] == 0) + [*proof]
    if not _fits(hashes, len(spans) + 1):
        return False
    path = [*zip(spans, hashes[1:], strict=True)]
    before = [step for step in path if step[0][0] < peak[0]]
    return _climb(peak, hashes[0], before) == old_root and _climb(peak, hashes[0], path) == root


def rising_proofs(hash_of: HashOf, size: int) -> Callable[[int], list[bytes]]:
    """For leaves in rising order, each proof only as far up as the earlier ones have not been.

    So a whole log takes one hash a leaf, and yet a reader can judge each leaf as it comes.
    """
    ahead = [(0, size)]

    def prove(index: int) -> list[bytes]:
        while (top := ahead.pop())[1] <= index:
            pass
        if not (spans := _beside((index, index + 1), top)):  # as for every other leaf
            return []
        ahead.extend(span for span in reversed(spans) if span[0] > index)
        return [*map(hash_of, spans)]

    return prove


class Checker:
    """Reads what `rising_proofs` gives. The first is an ordinary inclusion proof."""

    def __init__(self, root: bytes, size: int) -> None:
        self._ahead = [((0, size), root)]  # vouched for, and not yet entered

    def admits(self, index: int, leaf: bytes, proof: Sequence[bytes]) -> bool:
        ahead, node = self._ahead, (index, index + 1)
        while ahead and ahead[-1][0][1] <= index:
            ahead.pop()
        if not ahead or index < ahead[-1][0][0]:
            return False
        top, expected = ahead[-1]
        if top == node and not proof and leaf == expected and len(leaf) == HASH_BYTES:
            ahead.pop()  # the short way, for every other leaf
            return True
        spans = _beside(node, top)
        if not _fits([leaf, *proof], len(spans) + 1):
            return False
        path = [*zip(spans, proof, strict=True)]
        if _climb(node, leaf, path) != expected:
            return False
        ahead[-1:] = (step for step in reversed(path) if step[0][0] > index)
        return True


def _beside(node: Span, top: Span) -> list[Span]:
    """From the bottom up."""
    spans = []
    while top != node:
        start, split, end = top[0], middle(top), top[1]
        left, right = (start, split), (split, end)
        top, other = (left, right) if node[0] < split else (right, left)
        spans.append(other)
    return spans[::-1]


def _climb(node: Span, found: bytes, path: Sequence[tuple[Span, bytes]]) -> bytes:
    for (start, _), other in path:
        found = node_hash(other, found) if start < node[0] else node_hash(found, other)
    return found


def _fits(hashes: Sequence[bytes], count: int) -> bool:
    """With other lengths, bytes could move from one hash to its neighbour unnoticed."""
    return len(hashes) == count and all(len(one) == HASH_BYTES for one in hashes)


def _last_peak(size: int) -> Span:
    return size & size - 1, size


def split(hashes: bytes) -> Iterator[bytes]:
    return (hashes[at : at + HASH_BYTES] for at in range(0, len(hashes), HASH_BYTES))
