"""A log's tree as it is stored: the hashes of every eighth level, in tiles of 256.

So a proof reads a few tiles and hashes a few hundred times, however long the log is.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from hashlib import sha256

from draftgate.audit import merkle
from draftgate.audit.merkle import HASH_BYTES, Edge, Span, middle, node_hash, split

HEIGHT = 8
_WIDTH = 1 << HEIGHT


def place_of(height: int, index: int) -> tuple[str, int]:
    """The tile of a node at a stored height, and where in it the node's hash begins."""
    tile, offset = divmod(index, _WIDTH)
    return f"{height // HEIGHT}/{tile}", offset * HASH_BYTES


def grow(
    edge: Edge,
    leaves: Iterable[bytes],
    tiles: dict[str, bytearray],
    read_tile: Callable[[str], bytes | None],
) -> None:
    """Append leaves to the edge, and their hashes to `tiles`, each begun from its stored part."""
    for leaf in leaves:
        index = edge.size
        for level, node in enumerate(edge.append(merkle.leaf_hash(leaf))[::HEIGHT]):
            name, offset = place_of(level * HEIGHT, index >> level * HEIGHT)
            if name not in tiles:
                tiles[name] = bytearray((read_tile(name) or b"")[:offset].ljust(offset))
            tiles[name] += node


class Tree:
    def __init__(self, read_tile: Callable[[str], bytes | None]) -> None:
        """A tile only grows, so it may be read later than the head that the proofs are for."""
        self._read_tile = read_tile
        self._levels = lru_cache(maxsize=32)(self._expand)

    def hash_of(self, span: Span) -> bytes:
        """If a tile is damaged this is wrong, and the proof fails."""
        start, end = span
        if (count := end - start) & count - 1:
            at = middle(span)
            return node_hash(self.hash_of((start, at)), self.hash_of((at, end)))
        height = count.bit_length() - 1
        above = height % HEIGHT
        tile, offset = place_of(height - above, start >> height - above)
        level, index = self._levels(tile)[above], offset // HASH_BYTES >> above
        return level[index] if index < len(level) else bytes(HASH_BYTES)

    def is_sound(self, signed: Edge, indexes: Iterable[int]) -> bool:
        """Whether these leaves' proofs will hold. One proof rests on all the hashes of its tile."""
        root, size = signed.root, signed.size
        for first in {index - index % _WIDTH for index in indexes}:
            proof = merkle.inclusion_proof(self.hash_of, first, size)
            if not merkle.includes(root, size, first, self.hash_of((first, first + 1)), proof):
                return False
        return True

    def _expand(self, tile: str) -> list[list[bytes]]:
        levels = [[*split(self._read_tile(tile) or b"")]]
        while len(levels) < HEIGHT:
            levels.append([*map(node_hash, levels[-1][::2], levels[-1][1::2])])
        return levels


class TiledEdge(Edge):
    """It remembers, by a digest for each stored level, what its tiles should hold."""

    def __init__(self) -> None:
        super().__init__()
        self._levels = [sha256() for _ in range(0, 64, HEIGHT)]

    def append(self, leaf: bytes) -> list[bytes]:
        completed = Edge.append(self, leaf)
        self._levels[0].update(leaf)
        if len(completed) > HEIGHT:
            for level, node in zip(self._levels[1:], completed[HEIGHT::HEIGHT], strict=False):
                level.update(node)
        return completed

    def is_stored_in(self, read_tiles: Callable[[Iterable[str]], Iterable[bytes]]) -> bool:
        for height, expected in zip(range(0, 64, HEIGHT), self._levels, strict=True):
            count, found = self.size >> height, sha256()
            starts = range(0, count, _WIDTH)
            tiles = read_tiles([place_of(height, start)[0] for start in starts])
            for start, tile in zip(starts, tiles, strict=True):
                found.update(tile[: (count - start) * HASH_BYTES])  # it may have grown since
            if found.digest() != expected.digest():
                return False
        return True
