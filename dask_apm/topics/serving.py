"""The weights of a few new texts, as a service asks for them: with no store and no scheduler."""

import functools
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.advice import unsplit
from dask_apm.corpus_store.ingesting.first import warn
from dask_apm.corpus_store.lazy import by_document
from dask_apm.corpus_store.segments import read_words, renumbered
from dask_apm.engine import once
from dask_apm.engine.rows import computed_rows
from dask_apm.kernels.records import Array
from dask_apm.reading.iterables import plain_documents
from dask_apm.reading.labels import numbered
from dask_apm.reading.request import Request
from dask_apm.text.rules import TextRules
from dask_apm.topics.inference import (
    AnyScorer,
    load_scorer,
    match_new_words,
    unknown_counts,
    unknown_words,
)
from dask_apm.topics.names import shown_names
from dask_apm.topics.store import StoredModel


class Server:
    """Keeps what every call needs. Nothing of a call stays, and threads may share it."""

    def __init__(self, model: StoredModel) -> None:
        self._model = model
        self._last_rules: tuple[TextRules, list[str]] | None = None

    @cached_property
    def scorer(self) -> AnyScorer:
        """For counts by the model's own words."""
        return load_scorer(self._model, np.arange(self._model.words.size))

    @cached_property
    def names(self) -> list[str] | None:
        return shown_names(self._model)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {word: position for position, word in enumerate(self._model.words)}

    def transform(self, source: Any, options: Mapping[str, Any]) -> xr.DataArray | None:
        """None unless `source` is a short list of texts or of tokens, with nothing else to read."""
        fitted = self._model.manifest["corpus"]
        others = options.keys() - {"words", "tokenizer", "storage_options"}
        if fitted["generated_words"] or others or options.get("words") is not None:
            return None
        if (documents := plain_documents(source)) is None:
            return None
        rules, notes = self._rules(options.get("tokenizer"))
        counts, found = rules.count(documents, "document {}".format, rules.new_tally())
        words = found.to_numpy(zero_copy_only=False)
        is_built_in = rules.function is None and isinstance(documents[0], str)
        warn(notes + unsplit(words, is_built_in=is_built_in))

        positions = np.array([self._positions.get(word, -1) for word in words], np.int64)
        known = np.flatnonzero(positions >= 0)
        fitted_counts = renumbered(counts[:, known], positions[known], len(self._positions))
        weights = self.scorer.infer(fitted_counts)
        tokens = np.bincount(counts.indices, counts.data, words.size)
        return _labelled(weights, unknown_counts(tokens, positions))

    def transform_held(self, corpus: StoredCorpus) -> xr.DataArray:
        """Of a corpus that is small enough to be in memory."""
        model, spans = self._model, corpus.tiles()
        positions = match_new_words(model, corpus)
        counts = (read_words(span, positions, model.words.size) for span in spans)
        blocks, topics = [once(self.scorer.infer(own)) for own in counts], np.array(model.topics)
        weights = by_document(spans, corpus.metadata, blocks, ("topic", topics), np.empty((0, 0)))
        return weights.rename("weights").assign_attrs(unknown_words(corpus, positions))

    def _rules(self, tokenizer: Any) -> tuple[TextRules, list[str]]:
        """And what to say of them. They take long to prepare, so the last ones are kept."""
        if (last := self._last_rules) is None or last[0].function is not tokenizer:
            notes: list[str] = []
            request = Request(tokenizer=tokenizer, earlier=self._model.manifest["corpus"])
            last = self._last_rules = request.text_rules(notes), notes
        return last


def _labelled(weights: Array, attributes: dict[str, int]) -> xr.DataArray:
    """As the lazy result for a corpus is, so that a program need not tell the two apart."""
    result = _template(*weights.shape).copy(deep=False, data=computed_rows(weights))
    result.attrs = attributes
    return result


@functools.lru_cache(maxsize=16)
def _template(n_documents: int, n_topics: int) -> xr.DataArray:
    """xarray takes longer to index the coordinates than the model takes to weigh a text."""
    coordinates = {
        "document": pd.RangeIndex(n_documents),
        "id": ("document", computed_rows(numbered(range(n_documents)))),
        "topic": np.arange(n_topics),
    }
    nothing = np.broadcast_to(0.0, (n_documents, n_topics))
    dimensions = "document", "topic"
    return xr.DataArray(nothing, name="weights", dims=dimensions).assign_coords(coordinates)
