"""A stored model as a lazy xarray.Dataset."""

import copy
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import sparse
import xarray as xr

from dask_apm.engine.lazy import stack_rows
from dask_apm.engine.runner import task
from dask_apm.topics.store import StoredModel


def model_dataset(model: StoredModel) -> xr.Dataset:
    manifest, n_topics, n_words = model.manifest, len(model.topics), model.words.size
    sizes = manifest["tile_sizes"]

    def by_word(name: str) -> da.Array:
        return stack_rows([task(model.by_word, name)], [n_topics], (n_words,), np.empty((0, 0)))

    def by_pair(name: str) -> da.Array:
        blocks = [task(read_graph, model, name, topic) for topic in model.topics]
        return stack_rows(blocks, [1] * n_topics, (n_words, n_words), sparse.zeros((0, 0, 0)))

    def by_document(name: str, meta: Any) -> da.Array:
        blocks = [task(model.by_document, name, tile) for tile in range(len(sizes))]
        return stack_rows(blocks, sizes, (n_topics,) * (meta.ndim - 1), meta)

    pairs = ("topic", "word", "neighbor")
    return xr.Dataset(
        {
            "nodes": (("topic", "word"), by_word("nodes")),
            "coefficients": (pairs, by_pair("coefficients")),
            "edges": (pairs, by_pair("edges")),
            "strength": (pairs, by_pair("strength")),
            "share": (("topic", "word"), by_word("share")),
            "weights": (("document", "topic"), by_document("weights", np.empty((0, 0)))),
            "mean_length": ("topic", [topic["mean_length"] for topic in manifest["topics"]]),
        },
        coords={
            "topic": np.arange(n_topics),
            "word": model.words,
            "neighbor": model.words,
            "document": pd.RangeIndex(sum(sizes)),
            "id": ("document", by_document("id", np.empty(0, object))),
        },
        attrs={
            name: copy.deepcopy(manifest[name])
            for name in ("model", "variant", "formula", "penalty", "corpus_mean_length", "options")
        },
    )


def read_graph(model: StoredModel, name: str, topic: int) -> sparse.COO:
    matrix = model.matrix(name, topic)
    matrix.sort_indices()
    entries = matrix.tocoo()
    coords = np.array([np.zeros_like(entries.row), entries.row, entries.col], np.intp)
    return sparse.COO(coords, entries.data, (1, *matrix.shape), has_duplicates=False, sorted=True)
