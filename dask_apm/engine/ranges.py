"""The fixed order in which the statistics of tiles are added.

The tiles are halved again and again. Within a last half they are added one by one, and then the
halves are added in pairs. One task can do all of it, or a task can take each last half, and the
sums are the same to the last bit.
"""

from typing import NamedTuple, Self

_MOST_HALVINGS = 6
# A range has sums of its own to clear, send and add, whose size grows with the words.
_LEAST_ENTRIES, _ENTRIES_PER_WORD = 10**6, 250


class Ranges(NamedTuple):
    tiles: range
    depth: int  # the halvings that are left

    @classmethod
    def of(cls, n_tiles: int, n_entries: int, n_words: int) -> Self:
        """They follow from the data alone."""
        most = min(n_tiles, n_entries // max(_LEAST_ENTRIES, _ENTRIES_PER_WORD * n_words))
        return cls(range(n_tiles), min(max(1, int(most)).bit_length() - 1, _MOST_HALVINGS))

    @property
    def n_ranges(self) -> int:
        return 1 << self.depth

    def halves(self) -> tuple["Ranges", "Ranges"]:
        tiles, middle = self.tiles, len(self.tiles) // 2
        return Ranges(tiles[:middle], self.depth - 1), Ranges(tiles[middle:], self.depth - 1)

    def all_tiles(self) -> list[range]:
        """Those of each last half."""
        if not self.depth:
            return [self.tiles]
        return [tiles for half in self.halves() for tiles in half.all_tiles()]
