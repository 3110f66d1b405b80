"""Finding the documents that are near copies of earlier ones, by MinHash.

Each document is compared with the first that has the same four bytes in some *band* of its
signature. The signatures wait on disk, and a task holds no more of them than its memory allows.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.engine import Delayed, stop_if_cancelled, task, tasks_over
from dask_apm.engine.memory import Resources
from dask_apm.engine.sweeps import even_runs, flatten
from dask_apm.evidence.weighed import Pieces, Read, exposures_of, layout_of
from dask_apm.kernels.evidence import sign_documents
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array, write_arrays
from dask_apm.storage.location import Location

_PLACES = 32  # of a signature, each of one byte
# Near copies share this part of their words' information, given their topics or given the whole
# corpus. The second is needed because a text that is copied very often becomes a topic, which then
# predicts all its words.
_SHARED = {"given_topics": 0.6, "given_corpus": 0.84}
#: What a document takes on disk.
SIGNATURE_BYTES = _PLACES * len(_SHARED)
_BYTES = 400  # of working memory for each document that is compared: twice the most that it takes
_LEAST_MEMORY = 2**23  # Even a worker with no working memory has this, as it has for a tile.


class _BandPart(NamedTuple):
    """Among the documents whose four bytes in the band leave this remainder."""

    view: str
    band: int
    remainder: int
    divisor: int


def copies_task(documents: Pieces, read: Delayed, rates: Delayed, resources: Resources) -> Delayed:
    """For each piece, which of its documents are near copies. `read` is that of the pieces."""
    _, runs, size, scratch = documents
    signed = tasks_over(sign_pieces, runs, read, rates, size, scratch)
    sizes, places = task(flatten, *signed), [scratch / run.start for run in runs]
    divisor = -(-_BYTES * size // max(resources.memory, _LEAST_MEMORY))
    choices = itertools.product(_SHARED, range(_PLACES // 4), range(divisor))
    searches = [_BandPart(*choice, divisor) for choice in choices]
    # There are no more tasks than processes, since each is sized for a process's memory.
    shares = (searches[r.start : r.stop] for r in even_runs(len(searches), resources.processes))
    return task(join_copies, sizes, *tasks_over(find_copies, shares, places, sizes))


def sign_pieces(
    pieces: range, read: Read, rates: Array, n_documents: int, scratch: Location
) -> list[int]:
    """Store two signatures of each document, and return the size of each piece."""
    draws = np.random.default_rng(0).standard_exponential((rates.shape[1], _PLACES), np.float32)
    found, overall = [], rates.mean(axis=0, keepdims=True)
    for counts, weights, _ in map(read, pieces):
        views = (weights, rates), (np.ones((len(weights), 1)), overall)
        pairs = zip(views, _SHARED.values(), strict=True)
        found.append([_sign(counts, *view, draws, shared, n_documents) for view, shared in pairs])
    by_view = map(np.concatenate, zip(*found, strict=True))
    write_arrays(scratch / pieces.start, dict(zip(_SHARED, by_view, strict=True)))
    return [len(signatures) for signatures, _ in found]


def _sign(
    counts: sp.csr_array, weights: Array, rates: Array, draws: Array, shared: float, size: int
) -> Array:
    """A document that is too short to be told apart gets zeros.

    Among so many pairs of documents, two short ones may well be alike by chance.
    """
    exposures = exposures_of(weights, counts.sum(axis=1))
    signatures, information = sign_documents(*layout_of(counts), exposures, rates, draws)
    return signatures * (shared * information > 2 * np.log(size))[:, None]


def find_copies(searches: list[_BandPart], places: Sequence[Location], sizes: list[int]) -> Array:
    """A bit for each document, which is set if one of the `searches` shows it to be a near copy."""
    is_copy = np.zeros(sum(sizes), bool)
    for search in searches:
        rows, signatures = np.zeros(0, int), np.zeros((0, _PLACES), np.uint8)
        found = _read_signatures(search, places)
        # All copies of one text are in one search, so they are compared and let go run by run.
        for run in even_runs(len(places), search.divisor):
            parts = zip((rows, signatures), *itertools.islice(found, len(run)), strict=True)
            rows, signatures = map(np.concatenate, parts)
            buckets, _ = pd.factorize(signatures.view(np.uint32)[:, search.band])
            # The buckets are numbered in the order of their first documents.
            is_first = np.diff(np.maximum.accumulate(buckets), prepend=-1) > 0
            later, signatures = signatures[~is_first], signatures[is_first]
            n_alike = np.count_nonzero(later == signatures[buckets[~is_first]], axis=1)
            is_copy[rows[~is_first]] |= n_alike / _PLACES >= _SHARED[search.view]
            rows = rows[is_first]
    return np.packbits(is_copy)


def _read_signatures(
    search: _BandPart, places: Sequence[Location]
) -> Iterator[tuple[Array, Array]]:
    """For each place, the documents that a search is among, and their signatures."""
    first = 0
    for place in places:
        stop_if_cancelled()
        signatures = read_array(place / search.view)
        is_chosen = signatures.view(np.uint32)[:, search.band] % search.divisor == search.remainder
        chosen = np.flatnonzero(is_chosen & signatures.view(np.uint64).any(axis=1))
        yield first + chosen, signatures[chosen]
        first += len(signatures)


def join_copies(sizes: list[int], *found: Array) -> list[Array]:
    is_copy = np.unpackbits(np.bitwise_or.reduce(found), count=sum(sizes)).astype(bool)
    return np.split(is_copy, np.cumsum(sizes)[:-1])
