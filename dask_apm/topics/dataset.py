"""A stored model as a lazy xarray.Dataset."""

import copy
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
import sparse
import xarray as xr

from dask_apm.corpus_store.lazy import column_coordinates
from dask_apm.engine import stack_rows, task, tasks_over
from dask_apm.topics.names import free_label, shown_names, with_name_coordinate, with_typicality
from dask_apm.topics.store import COMPONENT_FACTS, PRIOR_TOPICS, EdgeEvidence, StoredModel

_ATTRIBUTES = (
    *("model", "variant", "formula", "penalty", "length_scale", "options"),
    *("n_words", "corpus_mean_length", "corpus"),
)


def model_dataset(model: StoredModel) -> xr.Dataset:
    manifest, n_topics, n_words = model.manifest, len(model.topics), model.words.size
    sizes = manifest["tile_sizes"]

    def by_word(name: str) -> da.Array:
        return stack_rows([task(model.by_word, name)], [n_topics], (n_words,), np.empty((0, 0)))

    def by_pair(name: str) -> da.Array:
        blocks = [task(as_block, task(model.matrix, name, topic), 1) for topic in model.topics]
        return stack_rows(blocks, [1] * n_topics, (n_words, n_words), sparse.zeros((0, 0, 0)))

    def by_document(name: str, meta: Any) -> da.Array:
        blocks = [task(model.by_document, name, tile) for tile in range(len(sizes))]
        return stack_rows(blocks, sizes, (n_topics,) * (meta.ndim - 1), meta)

    common = task(as_block, task(model.shared), 0)
    shared = stack_rows([common], [n_words], (n_words,), sparse.zeros((0, 0)))
    facts = COMPONENT_FACTS if model.is_fixed_length else ["mean_length"]
    shares = ["share", PRIOR_TOPICS] if model.has_prior else ["share"]
    pairs = ("topic", "word", "neighbor")
    dataset = xr.Dataset(
        {
            "nodes": (("topic", "word"), by_word("nodes")),
            "coefficients": (pairs, by_pair("coefficients")),
            "shared_coefficients": (pairs[1:], shared),
            "edges": (pairs, by_pair("edges")),
            "strength": (pairs, by_pair("strength")),
            **{name: (("topic", "word"), by_word(name)) for name in shares},
            "weights": (("document", "topic"), by_document("weights", np.empty((0, 0)))),
            **{name: ("topic", [topic[name] for topic in manifest["topics"]]) for name in facts},
        },
        coords={
            "topic": np.arange(n_topics),
            "word": model.words,
            "neighbor": model.words,
            "document": pd.RangeIndex(sum(sizes)),
            "id": ("document", by_document("id", np.empty(0, object))),
            **column_coordinates(manifest["metadata"], model.by_document, sizes),
        },
        attrs={name: copy.deepcopy(manifest[name]) for name in _ATTRIBUTES},
    )
    for name in EdgeEvidence._fields if model.has_evidence else ():
        dataset[free_label(name, dataset.coords)] = pairs, by_pair(name)  # Kept columns came first.
    typical = stack_rows(tasks_over(model.typicality, range(len(sizes))), sizes, (), np.empty(0))
    return with_name_coordinate(with_typicality(dataset, typical), shown_names(model))


def as_block(matrix: sp.csr_array, n_new_axes: int) -> sparse.COO:
    matrix.sort_indices()
    entries, shape = matrix.tocoo(), (1,) * n_new_axes + matrix.shape
    coords = np.array([np.zeros_like(entries.row)] * n_new_axes + list(entries.coords), np.intp)
    return sparse.COO(coords, entries.data, shape, has_duplicates=False, sorted=True)
