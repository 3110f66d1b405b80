"""Exact probabilities over a few words, by listing every vector of counts."""

import math

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr
from scipy.special import gammaln, logsumexp

from dask_apm.engine import Runner, task, tasks_over
from dask_apm.errors import InputError
from dask_apm.formulas.pieces.component import Component
from dask_apm.kernels.records import Array
from dask_apm.options import FIXED_LENGTH_MODELS
from dask_apm.topics import selection

_MAX_WORDS = 20
_MAX_CELLS = 2 * 10**7  # outcomes, times words and topics


def exact_probabilities(
    dataset: xr.Dataset,
    words: Array | None,
    length: int | None,
    max_count: int | None,
    runner: Runner,
) -> xr.Dataset:
    kind, topics = selection.kind_of(dataset), selection.topic_labels(dataset)
    places = _places(dataset, words)
    if kind in FIXED_LENGTH_MODELS:
        if length is None or max_count is not None:
            raise InputError(f"a model of the kind {kind!r} needs length, and takes no max_count")
        _check_size(math.comb(length + places.size - 1, length), places.size + topics.size)
        counts = _of_length(length, places.size)
        components = selection.component_tasks(dataset)
        terms = runner.compute(tasks_over(cut_component, components, places, length))
    else:
        if not selection.formula_of(dataset).has_joint:
            raise InputError(
                "the robust variant's rates depend on the length, and make no joint distribution; "
                "fit with variant='paper', or fit model='lpmrf'"
            )
        if max_count is None or length is not None:
            raise InputError(f"a model of the kind {kind!r} needs max_count, and takes no length")
        _check_size((max_count + 1) ** places.size, places.size + topics.size)
        counts = np.indices((max_count + 1,) * places.size).reshape(places.size, -1).T
        terms = runner.compute([task(cut_graphs, selection.graphs_task(dataset), places)])[0]

    logs = np.array(
        [counts @ nodes + np.sum(counts @ phi * counts, axis=1) for nodes, phi in terms]
    )
    logs -= gammaln(counts + 1).sum(axis=1)
    totals = logsumexp(logs, axis=1)
    return xr.Dataset(
        {
            "counts": (("outcome", "word"), counts),
            "probability": (("topic", "outcome"), np.exp(logs - totals[:, None])),
            "log_partition": ("topic", totals),
        },
        coords={**selection.topic_coordinates(dataset), "word": dataset["word"].values[places]},
    )


def cut_component(component: Component, places: Array, length: int) -> tuple[Array, Array]:
    edges = component.edges[places][:, places].toarray()
    return component.nodes[places], component.weighting(length) * edges


def cut_graphs(
    graphs: tuple[Array, list[sp.csr_array]], places: Array
) -> list[tuple[Array, Array]]:
    """Φ is half of the edges, since xᵀΦx counts each pair twice."""
    return [
        (nodes[places], edges[places][:, places].toarray() / 2)
        for nodes, edges in zip(*graphs, strict=True)
    ]


def _places(dataset: xr.Dataset, words: Array | None) -> Array:
    known = pd.Index(selection.model_words(dataset))
    places: Array = np.arange(known.size) if words is None else known.get_indexer(pd.Index(words))
    if words is not None and (places < 0).any():
        raise InputError(f"the model does not have the word {words[places < 0][0]!r}")
    if not 0 < places.size <= _MAX_WORDS:
        raise InputError(
            f"exact probabilities are for 1 to {_MAX_WORDS} words, not {places.size:,}; "
            "name a few with the words option"
        )
    return places


def _check_size(n_outcomes: int, width: int) -> None:
    if n_outcomes * width > _MAX_CELLS:
        raise InputError(
            f"there would be about 1e{math.log10(n_outcomes):.0f} outcomes, and the limit for this "
            f"many words and topics is {_MAX_CELLS // width:,}; take fewer words or smaller counts"
        )


def _of_length(length: int, n_words: int) -> Array:
    """Each word in turn takes any part of what the earlier ones have left."""
    counts, left = np.empty((1, 0), np.int64), np.array([length])
    for _ in range(n_words - 1):
        rows = np.repeat(np.arange(left.size), left + 1)
        taken = np.arange(rows.size) - np.searchsorted(rows, rows)
        counts, left = np.column_stack([counts[rows], taken]), left[rows] - taken
    return np.column_stack([counts, left])
