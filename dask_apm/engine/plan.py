"""How the Φ step spends its memory and threads. A plan changes its speed, never its result."""

import heapq
from typing import NamedTuple, Self

import numpy as np

from dask_apm.engine.memory import Resources
from dask_apm.kernels.records import Array
from dask_apm.kernels.vectors import WORD_LANES

_MOST_HALVINGS = 6
# A range has sums of its own to clear, send and add, whose size grows with the words.
_LEAST_ENTRIES, _ENTRIES_PER_WORD = 10**6, 250

# While the tiles stay decoded a pass costs no reading, and larger batches gain nothing.
_AMPLE_BATCH = 32 << 20
_LARGEST_BATCH = 1 << 30
_KEPT_SHARE = 0.6
# More tasks than threads let a free thread take over from a slow one.
_BLOCKS_PER_THREAD = 4
# Decoding a tile costs about as much as fitting a third of this many words to it.
_WORDS_PER_PROCESS = 256
# Beside the tile itself: its counts, and the arrays that it is made from.
_DECODING_BYTES = 36  # per count
# Sums that move between processes: one on its way out, one on its way in, and a writable copy of
# one that has arrived.
_IN_TRANSIT = 3


class Ranges(NamedTuple):
    """The order of a sum over tiles, which are halved again and again.

    Within a last half they are added one by one, and then the halves are added in pairs. One task
    can do all of it, or a task can take each last half, and the sums are the same to the last bit.
    """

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


class Load(NamedTuple):
    """What a Φ step has to hold."""

    ranges: Ranges
    n_words: int
    n_layers: int
    all_tiles: int  # bytes, decoded
    largest_tile: int
    largest_entries: int

    @property
    def n_panels(self) -> int:
        return -(-self.n_words // WORD_LANES)

    @property
    def panel_bytes(self) -> int:
        """The gradient of the fewest words that are fitted together."""
        return 4 * self.n_layers * self.n_words * WORD_LANES

    @property
    def decoding_bytes(self) -> int:
        return self.largest_tile + _DECODING_BYTES * self.largest_entries

    @property
    def least_bytes(self) -> int:
        """For one thread."""
        return self.decoding_bytes + (_copies(self.ranges, 1) + 1) * self.panel_bytes


class Plan(NamedTuple):
    ranges: Ranges
    keeps_tiles: bool  # decoded: all of them in each process or, by range, the ranges that it has
    by_range: bool  # of documents: then each pass is a graph, and the driver runs the rounds
    batch_bytes: int  # for the statistics of the words that share one read of the tiles
    n_blocks: int  # at least


def plan_step(resources: Resources, load: Load) -> Plan:
    """Give each task a block of words while that keeps all threads busy and reads little."""
    memory, threads, ranges = resources.memory, resources.threads, load.ranges
    most_processes = max(2, load.n_words // _WORDS_PER_PROCESS)
    has_blocks = threads <= load.n_panels and resources.processes <= most_processes
    by_range = ranges.depth > 0 and not (has_blocks and _can_keep(load.all_tiles, resources, load))
    if by_range:
        # Each block decodes all the tiles, so there are no more than the threads call for.
        n_blocks = min(-(-threads // ranges.n_ranges), load.n_panels)
        n_held = min(-(-n_blocks * ranges.n_ranges // resources.processes), ranges.n_ranges)
        kept = load.all_tiles * n_held // ranges.n_ranges
    else:
        n_blocks, kept = threads, load.all_tiles
    keeps_tiles = _can_keep(kept, resources, load)
    if keeps_tiles and not by_range:
        n_blocks *= _BLOCKS_PER_THREAD

    room = (memory - keeps_tiles * kept) // resources.threads_per_process
    room -= load.decoding_bytes + load.panel_bytes
    copies = _copies(ranges, threads) + _IN_TRANSIT * (resources.processes > 1)
    batch_bytes = room // (copies if by_range else ranges.depth + 1)
    batch_bytes = min(batch_bytes, _AMPLE_BATCH if keeps_tiles else _LARGEST_BATCH)
    n_blocks = min(n_blocks, load.n_panels)
    return Plan(ranges, keeps_tiles, by_range, max(batch_bytes, load.panel_bytes), n_blocks)


def _can_keep(n_bytes: int, resources: Resources, load: Load) -> bool:
    """Whether a process has room for this much of decoded tiles."""
    least = resources.threads_per_process * load.least_bytes
    return n_bytes <= min(_KEPT_SHARE * resources.memory, resources.memory - least)


def _copies(ranges: Ranges, threads: int) -> int:
    """Of a batch, for each thread: two that are added, their sum, and those that wait.

    Each thread works through a branch of the tree of sums, and one waits at each level of that.
    """
    n_levels = max(1, ranges.depth - (threads.bit_length() - 1))
    return 3 + n_levels if ranges.depth else 1


def deal_blocks(cost: Array, n_blocks: int) -> list[Array]:
    """Each item goes to the cheapest block. Both are taken from the most expensive down."""
    totals = [(0.0, block) for block in range(min(n_blocks, cost.size))]
    owners, order = np.empty(cost.size, int), np.argsort(-cost, kind="stable")
    for item, item_cost in zip(order.tolist(), cost[order].tolist(), strict=True):
        total, owners[item] = totals[0]
        heapq.heapreplace(totals, (total + item_cost, totals[0][1]))
    blocks = (np.flatnonzero(owners == block) for _, block in sorted(totals, reverse=True))
    return [block for block in blocks if block.size]
