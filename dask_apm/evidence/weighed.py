"""A temporary copy of a corpus, with its documents' weights and each cluster in one place.

Every later pass then reads small pieces, and infers no weights again. For a fixed-length model the
copy holds each document's parts, from which its counts and weights follow.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.clusters import whole_clusters
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import read_segment, span_length, write_counts
from dask_apm.engine import Runner, Sweep, row_ranges
from dask_apm.engine.workspace import require_shared, temporary_place
from dask_apm.kernels.records import Array, Csr, as_csr
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location
from dask_apm.topics import inference
from dask_apm.topics.recognition import Carried, is_same_store
from dask_apm.topics.splitter import Splitter, part_weights, whole_documents
from dask_apm.topics.store import StoredModel

#: The most that a pass holds as dense arrays at once: documents × words, and documents.
BATCH_CELLS, BATCH_DOCUMENTS = 2 << 20, 512


class Weighed(NamedTuple):
    """Documents in a model's words. Those of one cluster stand together."""

    counts: sp.csr_array
    weights: Array  # by document and topic
    clusters: Array | None = None


#: Gives a piece of the documents, by its number.
Read: TypeAlias = Callable[[int], Weighed]


class Pieces(NamedTuple):
    read: Read
    runs: Sequence[range]  # of pieces. No cluster lies in two of them.
    n_documents: int
    scratch: Location  # for temporary files


def layout_of(counts: sp.csr_array) -> tuple[Array, Array]:
    """Where each document starts, and its words, in the one type that the kernels are built for."""
    return counts.indptr.astype(np.int64), counts.indices.astype(np.int64)


def exposures_of(weights: Array, sizes: Array) -> Csr:
    return as_csr(sp.csr_array(weights * sizes[:, None]), np.float32)


class WeighedCopy(NamedTuple):
    location: Location
    model: StoredModel
    is_clustered: bool

    def weighed(self, piece: int) -> Weighed:
        n_topics, n_words = len(self.model.topics), self.model.manifest["n_words"]
        place = self.location / piece
        clusters = self.labels(piece, "cluster") if self.is_clustered else None
        if not self.model.is_fixed_length:
            return Weighed(read_segment(place, n_words), read_array(place / "weights"), clusters)
        parts = read_segment(place, n_topics * n_words)
        return Weighed(whole_documents(parts, n_words), part_weights(parts, n_topics), clusters)

    def labels(self, piece: int, name: str) -> Array:
        return read_array(self.location / piece / name)


@contextlib.contextmanager
def weighed_copy(
    model: StoredModel,
    corpus: StoredCorpus,
    clusters: Array | None,
    runner: Runner,
    work_dir: Location | None,
    **labels: Array,
) -> Iterator[tuple[WeighedCopy, list[range]]]:
    """The copy, and its runs of pieces. The `clusters` and `labels` have a number for each row."""
    require_shared(model.data, runner)
    scorer, known = inference.scorer_for(model, corpus), np.full(corpus.n_documents, -1)
    if is_same_store(model, corpus) and not model.is_fixed_length:
        rows = inference.recognise(model, corpus, runner).rows[: known.size]
        known[: len(rows)] = rows
    labels["cluster"] = np.arange(known.size) if clusters is None else clusters
    pieces, runs = _pieces(labels["cluster"], max(1, span_length(corpus.tiles()[0])))
    items = [
        (number, (corpus.span_of(rows), known[rows]), {k: v[rows] for k, v in labels.items()})
        for number, rows in enumerate(pieces)
    ]
    place = temporary_place(runner, work_dir, corpus.version.root)
    try:
        copy = WeighedCopy(place, model, clusters is not None)
        runner.results(Sweep.of(copy_piece, items, copy, scorer))
        yield copy, runs
    finally:
        place.remove()


def _pieces(clusters: Array, size: int) -> tuple[list[Array], list[range]]:
    """The rows of each piece, and runs of pieces that hold whole clusters."""
    pieces, runs = list[Array](), []
    for rows in whole_clusters(clusters, size):
        first = len(pieces)
        pieces += [np.sort(rows[part.start : part.stop]) for part in row_ranges(rows.size, size)]
        runs.append(range(first, len(pieces)))
    return pieces, runs


def joined(runs: Sequence[range], groups: Sequence[range]) -> list[range]:
    """One run for each group of consecutive `runs`."""
    return [range(runs[group[0]].start, runs[group[-1]].stop) for group in groups]


def copy_piece(
    item: tuple[int, Carried, dict[str, Array]], copy: WeighedCopy, scorer: inference.AnyScorer
) -> None:
    number, carried, labels = item
    counts, order = scorer.counts(carried[0]), np.argsort(labels["cluster"], kind="stable")
    if isinstance(scorer, Splitter):
        counts = scorer.split(counts).parts
    else:
        labels = labels | {"weights": inference.carry_weights(carried, copy.model, scorer)}
    write_counts(copy.location / number, counts[order], **{k: v[order] for k, v in labels.items()})
