"""Some or all topics of a model, read from its dataset."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import scipy.sparse as sp
import xarray as xr
from dask.delayed import Delayed

from dask_apm.corpus.store import StoredCorpus
from dask_apm.engine.runner import task, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.topics.blocks import Block, pair_blocks, whole
from dask_apm.topics.formula import formula_named
from dask_apm.topics.inference import Scorer, by_neighbor, match_words


def topic_labels(labelled: xr.Dataset | xr.DataArray) -> Array:
    """The topics' numbers. ``sel(topic=2)`` leaves a number and no dimension."""
    if "topic" not in labelled.coords:
        return np.arange(labelled.sizes.get("topic", 1))
    return np.atleast_1d(labelled["topic"].values)


def variable(dataset: xr.Dataset, name: str, *dimensions: Hashable) -> xr.DataArray:
    """With `dimensions` in order, after the topic if it has one."""
    if name not in dataset:
        raise InputError(f"the dataset has no {name!r}; pass a model, or topics of its dataset")
    if dataset.sizes.get("topic") == 0:
        raise InputError("the selection has no topics")
    found = dataset[name]
    order = ("topic",) * ("topic" in found.dims) + dimensions
    if set(found.dims) != set(order):
        raise InputError(f"{name!r} must have the dimensions {order}, and has {found.dims}")
    return found if found.dims == order else found.transpose(*order)


def word_positions(dataset: xr.Dataset, corpus: StoredCorpus) -> Array:
    """For each word of the corpus, its place in the dataset, or -1."""
    if "word" not in dataset.dims:
        raise InputError("the dataset has no dimension 'word'; select topics only")
    return match_words(dataset["word"].values, _attribute(dataset, "corpus"), corpus)


def scorer_task(dataset: xr.Dataset, positions: Array) -> Delayed:
    nodes = variable(dataset, "nodes", "word")
    coefficients = variable(dataset, "coefficients", "word", "neighbor")
    words, n_words = dataset["word"].values, _attribute(dataset, "n_words")
    if words.size != n_words or not np.array_equal(words, dataset["neighbor"].values):
        raise InputError(
            f"scoring documents needs all {n_words:,} words of the model, in one order along "
            "'word' and 'neighbor'; select topics only"
        )
    shared = []
    # Only a shortcut, which is lost where `concat` or `where` has given it a topic dimension.
    if "shared_coefficients" in dataset and dataset["shared_coefficients"].ndim == 2:
        shared = pair_blocks(variable(dataset, "shared_coefficients", "word", "neighbor"))
    common = task(join_shared, n_words, *tasks_over(place_block, shared, None, n_words))
    parts = tasks_over(place_block, pair_blocks(coefficients), common, n_words)
    formula = formula_named(_attribute(dataset, "formula"))
    facts = _attribute(dataset, "model"), formula, _attribute(dataset, "corpus_mean_length")
    return task(build_scorer, facts, positions, whole(nodes), common, *parts)


def place_block(
    block: Block, shared: sp.csr_array | None, n_words: int
) -> list[tuple[int, sp.csr_array]]:
    """Its topics' matrices at full size, less what they share: scoring adds that only once."""
    placed = []
    for topic, matrix in block.matrices():
        part = sp.csr_array(matrix, dtype=float)
        if block.fill_value != 0 or not np.isfinite(part.data).all():
            raise InputError("the coefficients must be finite, and zero where none is stored")
        _, _, top, left = block
        if shared is not None:
            part = part - shared[top : top + part.shape[0], left : left + part.shape[1]]
        entries = part.tocoo()
        places = (entries.row + top, entries.col + left)
        placed.append((topic, sp.csr_array((entries.data, places), (n_words, n_words))))
    return placed


def join_shared(n_words: int, *parts: list[tuple[int, sp.csr_array]]) -> sp.csr_array:
    return _join(parts, 1, n_words)[0]


def build_scorer(
    facts: tuple[Any, Any, Any],
    positions: Array,
    nodes: Array,
    shared: sp.csr_array,
    *parts: list[tuple[int, sp.csr_array]],
) -> Scorer:
    nodes = np.atleast_2d(nodes)
    return Scorer(*facts, by_neighbor(nodes, _join(parts, *nodes.shape), shared), positions)


def _join(parts: Any, n_topics: int, n_words: int) -> list[sp.csr_array]:
    graphs = [sp.csr_array((n_words, n_words))] * n_topics
    for part in parts:
        for topic, matrix in part:
            graphs[topic] = graphs[topic] + matrix
    return graphs


def _attribute(dataset: xr.Dataset, name: str) -> Any:
    if name not in dataset.attrs:
        raise InputError(
            f"the dataset has no attribute {name!r}; pass a model, or topics of its dataset"
        )
    return dataset.attrs[name]
