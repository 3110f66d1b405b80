"""Finding the documents that a model was fitted to in a corpus, wherever they now stand."""

from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import Span, read_ids, read_words, span_length
from dask_apm.engine import Runner, Sweep
from dask_apm.kernels.records import Array
from dask_apm.text.hashes import hash_rows, hash_texts
from dask_apm.topics.store import StoredModel

#: Documents of a corpus, and the row that each has in a model or -1. A range may stop short of
#: the last ones, which then have none.
Carried: TypeAlias = tuple[Span, range | Array]


class Known(NamedTuple):
    rows: range | Array  # in the model, of the documents whose stored weights still hold
    n_present: int  # of the fitted documents, corrected or not
    #: In another store, whose documents get no stored weights: which have a fitted one's counts.
    is_repeat: Array | None = None

    def by_tile(self, corpus: StoredCorpus) -> list[Carried]:
        return [(span, self.rows[rows.start : rows.stop]) for span, rows in corpus.numbered()]

    def old_by_tile(self, corpus: StoredCorpus) -> list[Array]:
        """Which documents the model has learnt from."""
        if self.is_repeat is None:
            return [old_rows(item) >= 0 for item in self.by_tile(corpus)]
        return [self.is_repeat[rows.start : rows.stop] for _, rows in corpus.numbered()]


NONE_KNOWN = Known(range(0), 0)


def old_rows(item: Carried) -> Array:
    """A row or -1 for every document."""
    span, known = item
    rows = np.full(span_length(span), -1)
    rows[: len(known)] = known
    return rows


def is_same_store(model: StoredModel, corpus: StoredCorpus) -> bool:
    """Whether `corpus` is some version of the store that was fitted, or of a copy."""
    return bool(model.manifest["corpus"].get("origin") == corpus.version.manifest["origin"])


def known_rows(model: StoredModel, corpus: StoredCorpus, positions: Array, runner: Runner) -> Known:
    """`positions` are the places of the corpus's words in the model.

    Weights are carried only within a store. There the documents keep their order, so a tile finds
    its own in few of the model's, and a number is never the id of two documents.
    """
    n_fitted = sum(model.manifest["tile_sizes"])
    if not n_fitted or _has_only_grown(model, corpus):
        return Known(range(n_fitted), n_fitted)
    tiles, by_counts = range(len(model.manifest["tile_sizes"])), model.has_hashes
    shared = positions, model.words.size, by_counts
    theirs = np.concatenate(runner.results(Sweep.of(mark_fitted, tiles, model)))
    ours = np.concatenate(runner.results(Sweep.of(mark_stored, corpus.tiles(), *shared)))
    has_id, has_counts = (pd.Index(theirs[:, n]).isin(ours[:, n]) for n in (0, 1))
    if not is_same_store(model, corpus):
        is_present = has_counts if by_counts else has_id | (not corpus.has_given_ids)
        is_repeat = pd.Index(ours[:, 1]).isin(theirs[:, 1]) if by_counts else None
        return Known(range(0), int(is_present.sum()), is_repeat)
    keys, firsts = np.unique(theirs.sum(axis=1), return_index=True)
    at = pd.Index(keys).get_indexer(ours.sum(axis=1))
    return Known(np.where(at < 0, -1, firsts[at]), int(has_id.sum()))


def _has_only_grown(model: StoredModel, corpus: StoredCorpus) -> bool:
    """Then the fitted documents are the first, and nothing need be read."""
    fitted, found = model.manifest["corpus"], corpus.version.manifest
    return (
        is_same_store(model, corpus)
        and found["data"][: len(fitted["data"])] == fitted["data"]
        and all(fitted[name] == found[name] for name in ("n_removed", "n_corrected"))
        and not (fitted.get("where") or found.get("where"))
    )


def mark_fitted(tile: int, model: StoredModel) -> Array:
    """For each document, a hash of its id and one of its counts, or else its length."""
    content = model.by_document("hash" if model.has_hashes else "length", tile)
    return np.column_stack([hash_texts(model.by_document("id", tile)), content.astype(np.uint64)])


def mark_stored(span: Span, positions: Array, n_words: int, by_counts: bool) -> Array:
    counts = read_words(span, positions, n_words)
    content = hash_rows(counts) if by_counts else counts.sum(axis=1).astype(np.uint64)
    return np.column_stack([hash_texts(read_ids(span)), content])
