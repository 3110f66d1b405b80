"""A temporary copy of a corpus as a model sees it: weighed, and with each cluster in one place.

Every later pass then reads small pieces, and infers no weights again.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus.store.clusters import whole_clusters
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.segments import read_segment, span_length, write_counts
from dask_apm.engine import Runner, row_ranges, tasks_over
from dask_apm.engine.workspace import require_shared, temporary_place
from dask_apm.evidence.conditionals import Conditionals, Documents
from dask_apm.kernels.records import Array
from dask_apm.storage.arrays import read_array
from dask_apm.storage.location import Location
from dask_apm.topics import inference
from dask_apm.topics.recognition import Carried, is_same_store
from dask_apm.topics.splitter import Splitter, part_weights, whole_documents
from dask_apm.topics.store import StoredModel


class Weighed(NamedTuple):
    """Documents in a model's words. Those of one cluster stand together."""

    counts: sp.csr_array
    weights: Array  # by document and topic
    clusters: Array | None = None


#: Gives a piece of the documents, by its number.
Read: TypeAlias = Callable[[int], Weighed]


def csr_layout(counts: sp.csr_array) -> tuple[Array, Array]:
    """Where each document starts, and its words, in the one type that the kernels are built for."""
    return counts.indptr.astype(np.int64), counts.indices.astype(np.int64)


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

    def documents(self, piece: int) -> Documents:
        """As the model's conditionals see them."""
        manifest, place = self.model.manifest, self.location / piece
        if self.model.is_fixed_length:
            reach = np.array(
                [own["length_scale"] * own["mean_length"] or 1.0 for own in manifest["topics"]]
            )
            found = Documents.of_parts(read_segment(place, reach.size * manifest["n_words"]), reach)
        else:
            counts = read_segment(place, manifest["n_words"])
            tile = self.model.formula.tile(counts, manifest["corpus_mean_length"])
            found = Documents.whole(tile, read_array(place / "weights"))
        if self.is_clustered:
            found = found._replace(clusters=self.labels(piece, "cluster")[found.rows])
        return found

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
        runner.compute(tasks_over(copy_piece, items, copy, scorer))
        yield copy, runs
    finally:
        place.remove()


def _pieces(clusters: Array, size: int) -> tuple[list[Array], list[range]]:
    """The rows of each piece, and runs of pieces that hold whole clusters."""
    pieces, runs = list[Array](), []
    for own in whole_clusters(clusters, size):
        first = len(pieces)
        pieces += [np.sort(own[part.start : part.stop]) for part in row_ranges(own.size, size)]
        runs.append(range(first, len(pieces)))
    return pieces, runs


def joined(runs: Sequence[range], groups: Sequence[range]) -> list[range]:
    """One run for each group of consecutive `runs`."""
    return [range(runs[own[0]].start, runs[own[-1]].stop) for own in groups]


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


def load_conditionals(model: StoredModel) -> Conditionals:
    if model.is_fixed_length:
        return Conditionals.of_components(*model.components())
    return Conditionals(inference.load_parameters(model))
