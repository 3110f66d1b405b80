"""How the Φ step spends its memory. A plan changes the speed of a fit, never its result."""

from typing import NamedTuple

import numpy as np
from dask.utils import parse_bytes

from dask_apm.engine.runner import Resources
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.kernels.vectors import WORD_LANES

# Of a process's limit. The rest is for the libraries, and for the tile that each thread decodes.
_DEFAULT_SHARE = 0.4
# While the tiles stay decoded a pass costs no reading, and larger batches gain nothing.
_AMPLE_BATCH = 128 << 20
# Below this a pass would read the corpus for a handful of words.
_LEAST_BATCH = 1 << 20
_LEAST_MEMORY = 10**6
# More blocks than threads let a free thread take over from a slow one.
_BLOCKS_PER_THREAD = 2


class Plan(NamedTuple):
    kept_tiles: int  # the first tiles stay decoded, shared by the threads of a process
    batch_bytes: int  # per thread, for the statistics of one pass
    n_blocks: int


def plan_memory(resources: Resources, memory: int | None, tile_bytes: Array, n_words: int) -> Plan:
    """Keep every tile if half the memory holds them; otherwise spend that half on batches."""
    memory = memory or int(_DEFAULT_SHARE * resources.memory_limit)
    kept_tiles = int(np.searchsorted(np.cumsum(tile_bytes), memory // 2, side="right"))
    batch_bytes = max(_LEAST_BATCH, memory // 2 // resources.threads_per_process)
    n_blocks = resources.threads
    if kept_tiles == tile_bytes.size:
        batch_bytes = min(batch_bytes, _AMPLE_BATCH)
        n_blocks *= _BLOCKS_PER_THREAD
    return Plan(kept_tiles, batch_bytes, min(n_blocks, -(-n_words // WORD_LANES)))


def deal_blocks(cost: Array, n_blocks: int) -> list[Array]:
    """Deal the words out like cards, dearest first, so that the blocks cost about the same."""
    order = np.argsort(-cost, kind="stable")
    return [np.sort(order[first::n_blocks]) for first in range(n_blocks)]


def parse_memory(memory: int | str | None) -> int | None:
    if memory is None:
        return None
    try:
        size = parse_bytes(memory)
    except (AttributeError, OverflowError, TypeError, ValueError):
        size = 0
    if size < _LEAST_MEMORY:
        raise InputError(f"memory must be a size of at least 1MB, such as '2GB'; got {memory!r}")
    return size
