"""Some or all topics of a model, read from its dataset, which a user may have cut or changed.

The functions check the dataset, and return tasks that build scorers and components from it.
"""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

import dask.array as da
import numpy as np
import scipy.sparse as sp
import sparse
import xarray as xr

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.engine import Delayed, task, tasks_over
from dask_apm.errors import InputError
from dask_apm.formulas.lookup import formula_named
from dask_apm.formulas.pieces.component import Component
from dask_apm.kernels.records import NO_TOPICS, Array
from dask_apm.options import FIXED_LENGTH_MODELS
from dask_apm.topics.inference import Scorer, by_neighbor, match_words
from dask_apm.topics.names import NAME_COORDINATE
from dask_apm.topics.splitter import splitter_of
from dask_apm.topics.store import COMPONENT_FACTS, PRIOR_TOPICS

#: Topics' numbers, each with a part of its matrix at full size.
_Placed: TypeAlias = list[tuple[int, sp.csr_array]]


class Block(NamedTuple):
    """Part of a [topic ×] word × neighbor variable, and where it starts along those three."""

    values: Any
    first_topic: int
    first_word: int
    first_neighbor: int

    @property
    def fill_value(self) -> float:
        """Of the cells that `matrices` does not store. Arithmetic on a sparse array moves it."""
        return float(self.values.fill_value) if isinstance(self.values, sparse.SparseArray) else 0.0

    def matrices(self) -> Iterator[tuple[int, Array | sp.csr_array]]:
        """Each topic's position and matrix. Indexing a pydata-sparse array would compile."""
        values, shape = self.values, self.values.shape[-2:]
        if not (sp.issparse(values) or isinstance(values, sparse.SparseArray)):
            yield from enumerate(np.reshape(values, (-1, *shape)), self.first_topic)
            return
        entries = values.asformat("coo")
        *topics, words, neighbors = entries.coords
        for topic in range(values.shape[0] if topics else 1):
            kept = topics[0] == topic if topics else slice(None)
            matrix = sp.csr_array((entries.data[kept], (words[kept], neighbors[kept])), shape)
            yield self.first_topic + topic, matrix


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


def topic_labels(labelled: xr.Dataset | xr.DataArray) -> Array:
    """The topics' numbers. ``sel(topic=2)`` leaves a number and no dimension."""
    if "topic" not in labelled.coords:
        return np.arange(labelled.sizes.get("topic", 1))
    return np.atleast_1d(labelled["topic"].values)


def topic_coordinates(labelled: xr.Dataset | xr.DataArray) -> dict[str, Any]:
    """For a result by topic: the topics' numbers, and their names if they have any."""
    found: dict[str, Any] = {"topic": topic_labels(labelled)}
    for name, values in labelled.coords.items():
        if str(name).rstrip("_") == NAME_COORDINATE and values.dims in ((), ("topic",)):
            found[NAME_COORDINATE] = "topic", np.broadcast_to(values, found["topic"].shape).copy()
    return found


def model_words(dataset: xr.Dataset) -> Array:
    if "word" not in dataset.dims:
        raise InputError("the dataset has no dimension 'word'; select topics only")
    return dataset["word"].values


def word_positions(dataset: xr.Dataset, corpus: StoredCorpus) -> Array:
    """For each word of the corpus, its place in the dataset, or -1."""
    return match_words(model_words(dataset), _attribute(dataset, "corpus"), corpus)


def kind_of(dataset: xr.Dataset) -> str:
    return str(_attribute(dataset, "model"))


def formula_of(dataset: xr.Dataset) -> Any:
    return formula_named(_attribute(dataset, "formula"), kind_of(dataset))


def whole(variable: xr.DataArray) -> Delayed:
    """A task for a small dense variable."""
    data = variable.data
    values = data.rechunk(-1).to_delayed().item() if variable.chunks else data
    return task(finite_values, values, variable.name)


def finite_values(values: Any, name: str) -> Array:
    array = np.array(values, float)
    if not np.isfinite(array).all():
        raise InputError(f"the dataset's {name!r} is not finite; `where` needs drop=True")
    return array


def pair_blocks(variable: xr.DataArray) -> list[Delayed]:
    """A task for each `Block` of a variable whose dimensions are in the usual order."""
    data = variable.data
    if not isinstance(data, da.Array):
        return [task(Block, data, 0, 0, 0)]
    starts = [np.cumsum([0, *sizes]).tolist() for sizes in data.chunks]
    return [
        task(Block, block, *[0] * (3 - data.ndim), *map(list.__getitem__, starts, place))
        for place, block in np.ndenumerate(data.to_delayed())
    ]


def scorer_task(dataset: xr.Dataset, positions: Array) -> Delayed:
    if kind_of(dataset) in FIXED_LENGTH_MODELS:
        return task(splitter_of, kind_of(dataset), positions, *component_tasks(dataset))
    nodes = variable(dataset, "nodes", "word")
    coefficients = variable(dataset, "coefficients", "word", "neighbor")
    n_words = _count_all_words(dataset)
    shared = []
    # Only a shortcut, which is lost where `concat` or `where` has given it a topic dimension.
    if "shared_coefficients" in dataset and dataset["shared_coefficients"].ndim == 2:
        shared = pair_blocks(variable(dataset, "shared_coefficients", "word", "neighbor"))
    common = task(join_shared, n_words, *tasks_over(place_block, shared, None, n_words))
    parts = tasks_over(place_block, pair_blocks(coefficients), common, n_words)
    facts = kind_of(dataset), formula_of(dataset), _attribute(dataset, "corpus_mean_length")
    has_prior = formula_of(dataset).prior and topic_labels(dataset).size > 1
    prior = whole(variable(dataset, PRIOR_TOPICS, "word")) if has_prior else NO_TOPICS
    return task(build_scorer, facts, positions, whole(nodes), prior, common, *parts)


def join_shared(n_words: int, *parts: _Placed) -> sp.csr_array:
    return _join(parts, 1, n_words)[0]


def build_scorer(
    facts: tuple[Any, Any, Any],
    positions: Array,
    nodes: Array,
    prior: Array,
    shared: Any,
    *parts: _Placed,
) -> Scorer:
    nodes = np.atleast_2d(nodes)
    return Scorer(*facts, by_neighbor(nodes, _join(parts, *nodes.shape), shared, prior), positions)


def component_tasks(dataset: xr.Dataset) -> list[Delayed]:
    """A task for each topic of a fixed-length model."""
    formula_of(dataset)  # It refuses a later one.
    facts = [whole(variable(dataset, name)) for name in COMPONENT_FACTS]
    graphs = graphs_task(dataset)
    return tasks_over(build_component, range(topic_labels(dataset).size), graphs, *facts)


def graphs_task(dataset: xr.Dataset) -> Delayed:
    """The nodes, and each topic's edges."""
    nodes = variable(dataset, "nodes", "word")
    edges = variable(dataset, "edges", "word", "neighbor")
    parts = tasks_over(place_block, pair_blocks(edges), None, _count_all_words(dataset))
    return task(join_graphs, whole(nodes), *parts)


def join_graphs(nodes: Array, *parts: _Placed) -> tuple[Array, list[sp.csr_array]]:
    nodes = np.atleast_2d(nodes)
    graphs = _join(parts, *nodes.shape)
    if any((graph != graph.T).nnz or graph.diagonal().any() for graph in graphs):
        raise InputError("the dataset's edges must be symmetric, with a zero diagonal")
    return nodes, graphs


def build_component(
    topic: int, graphs: tuple[Array, list[sp.csr_array]], *facts: Array
) -> Component:
    return Component(graphs[0][topic], graphs[1][topic], *(values.item(topic) for values in facts))


def place_block(block: Block, shared: sp.csr_array | None, n_words: int) -> _Placed:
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


def _count_all_words(dataset: xr.Dataset) -> int:
    words, n_words = dataset["word"].values, _attribute(dataset, "n_words")
    if words.size != n_words or not np.array_equal(words, dataset["neighbor"].values):
        raise InputError(
            f"scoring documents needs all {n_words:,} words of the model, in one order along "
            "'word' and 'neighbor'; select topics only"
        )
    return int(n_words)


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
