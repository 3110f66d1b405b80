"""The eager route of `transform`: a few documents, weighed at once in the calling thread.

They are counted, and then weighed with coefficients that stay loaded. The result has the form of
the lazy route's, so that a program need not tell the two apart.
"""

import functools
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.advice import unsplit
from dask_apm.corpus_store.ingesting.ingest import warn
from dask_apm.corpus_store.segments import read_words, renumbered
from dask_apm.engine.rows import computed_rows
from dask_apm.kernels.records import Array
from dask_apm.reading.iterables import plain_documents
from dask_apm.reading.labels import numbered
from dask_apm.reading.request import Request
from dask_apm.text.cleaning.forms import KnownWords
from dask_apm.text.rules import TextRules
from dask_apm.topics import inference
from dask_apm.topics.names import shown_names, with_typicality
from dask_apm.topics.store import StoredModel
from dask_apm.topics.typicality import Reference, span_typicality, typicality


class FewDocuments(NamedTuple):
    tiles: list[sp.csr_array]  # their counts, by the model's words
    labels: xr.DataArray  # the result, but for its values and attributes
    attributes: dict[str, int]
    typicality: Array


class _Rules(NamedTuple):
    rules: TextRules
    vocabulary: KnownWords | None
    notes: list[str]


class Server:
    """Keeps what every call needs. Nothing of a call stays, and threads may share it."""

    def __init__(self, model: StoredModel) -> None:
        self._model = model
        self._last_rules: _Rules | None = None

    @cached_property
    def scorer(self) -> inference.AnyScorer:
        """For counts by the model's own words."""
        return inference.load_scorer(self._model, np.arange(self._model.words.size))

    @cached_property
    def _reference(self) -> Reference | None:
        return Reference.of(self._model)

    @cached_property
    def names(self) -> list[str] | None:
        return shown_names(self._model)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {word: position for position, word in enumerate(self._model.words)}

    def weigh(self, documents: FewDocuments) -> xr.DataArray:
        blocks = [computed_rows(self.scorer.infer(counts)) for counts in documents.tiles]
        weights = blocks[0] if len(blocks) == 1 else da.concatenate(blocks)
        result = documents.labels.copy(deep=False, data=weights)
        result.attrs = documents.attributes
        return with_typicality(result, computed_rows(documents.typicality))

    def count_corpus(self, corpus: StoredCorpus) -> FewDocuments:
        """Of a corpus that is in memory. Its lazy result gives the labels, and is not computed."""
        model, lazy = self._model, inference.lazy_weights(self._model, corpus)
        positions = inference.match_new_words(model, corpus)
        tiles = [read_words(span, positions, model.words.size) for span in corpus.tiles()]
        typical = [span_typicality(span, positions, self._reference) for span in corpus.tiles()]
        return FewDocuments(tiles, lazy, lazy.attrs, np.concatenate(typical))

    def count_texts(self, source: Any, options: Mapping[str, Any]) -> FewDocuments | None:
        """None unless `source` is a short list of texts or of tokens, with nothing else to read.

        Ingesting one text, even into memory, would take many times as long as weighing it.
        """
        fitted = self._model.manifest["corpus"]
        others = options.keys() - {"words", "tokenizer", "storage_options"}
        if fitted["generated_words"] or others or options.get("words") is not None:
            return None
        if (documents := plain_documents(source)) is None:
            return None
        rules, vocabulary, notes = self._rules(options.get("tokenizer"))
        counts, found = rules.count_as(vocabulary, documents, "document {}".format)
        words = found.to_numpy(zero_copy_only=False)
        warn(notes + unsplit(words, rules, is_text=isinstance(documents[0], str)))

        positions = np.array([self._positions.get(word, -1) for word in words], np.int64)
        known = np.flatnonzero(positions >= 0)
        fitted_counts = renumbered(counts[:, known], positions[known], len(self._positions))
        tokens = np.bincount(counts.indices, counts.data, words.size)
        labels = _numbered_labels(len(documents), len(self._model.topics))
        unknown = inference.unknown_counts(tokens, positions)
        typical = typicality(counts, positions, self._reference)
        return FewDocuments([fitted_counts], labels, unknown, typical)

    def _rules(self, tokenizer: Any) -> _Rules:
        """They take long to prepare, so the last ones are kept."""
        if (last := self._last_rules) is None or last.rules.function is not tokenizer:
            notes: list[str] = []
            request = Request(tokenizer=tokenizer, earlier=self._model.manifest["corpus"])
            rules = request.text_rules(notes)
            last = _Rules(rules, rules.vocabulary(self._model.words.tolist), notes)
            self._last_rules = last
        return last


@functools.lru_cache(maxsize=16)
def _numbered_labels(n_documents: int, n_topics: int) -> xr.DataArray:
    """xarray takes longer to index the coordinates than the model takes to weigh a text."""
    coordinates = {
        "document": pd.RangeIndex(n_documents),
        "id": ("document", computed_rows(numbered(range(n_documents)))),
        "topic": np.arange(n_topics),
    }
    nothing = np.broadcast_to(0.0, (n_documents, n_topics))
    dimensions = "document", "topic"
    return xr.DataArray(nothing, name="weights", dims=dimensions).assign_coords(coordinates)
