"""A log's tree as it is stored: the hashes of every eighth level, in tiles of 256.

So a proof reads a few tiles and hashes a few hundred times, however long the log is.
"""

from collections.abc import Callable
from functools import lru_cache

from draftgate.audit.merkle import HASH_BYTES, Span, middle, node_hash, split

HEIGHT = 8
WIDTH = 1 << HEIGHT


def place_of(height: int, index: int) -> tuple[str, int]:
    """The tile of a node at a stored height, and where in it the node's hash begins."""
    tile, offset = divmod(index, WIDTH)
    return f"{height // HEIGHT}/{tile}", offset * HASH_BYTES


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

    def _expand(self, tile: str) -> list[list[bytes]]:
        levels = [[*split(self._read_tile(tile) or b"")]]
        while len(levels) < HEIGHT:
            levels.append([*map(node_hash, levels[-1][::2], levels[-1][1::2])])
        return levels
