"""A model made from given parameters, with no corpus."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import sparse
import xarray as xr
from scipy.special import softmax

from dask_apm.engine import Runner
from dask_apm.errors import InputError, InputTypeError
from dask_apm.evaluate.annealing import constant_task
from dask_apm.fitting.common.context import Result, finish_model
from dask_apm.formulas.lookup import formula_for
from dask_apm.formulas.pieces.component import Component
from dask_apm.kernels.records import Array
from dask_apm.options import FIXED_LENGTH_MODELS, MAX_LENGTH, Annealing, Options, is_multinomial
from dask_apm.reading.labels import check_length, numbered
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Manifest
from dask_apm.topics import store
from dask_apm.topics.selection import Block

# Far past any chance that a float can hold, and far below an overflow at the longest length.
_LARGEST = 1e6
_ASYMMETRY = 1e-6  # of the largest edge, which rounding may leave


def without_labels(nodes: Any, edges: Any, words: Any) -> tuple[Any, Any, Any]:
    """Put DataArrays in order by their dimensions' names, and take the words from them."""
    found, order = [], ("topic", "word", "neighbor")
    arrays = [nodes, edges]
    for place, array in enumerate(arrays):
        if isinstance(array, xr.DataArray):
            if set(array.dims) <= set(order):
                array = array.transpose(*order, missing_dims="ignore")
            found += [array[name].values for name in order[1:] if name in array.indexes]
            arrays[place] = array.compute().data
    if not all(np.array_equal(other, found[0]) for other in found):
        raise InputError("nodes and edges must have the same words, in one order")
    return arrays[0], arrays[1], found[0] if found and words is None else words


def read_components(
    nodes: Any, edges: Any, kind: str, mean_length: Any, length_scale: float
) -> list[Component]:
    nodes = _numbers(nodes, "nodes")
    if nodes.ndim not in (1, 2) or not nodes.size:
        raise InputError(
            f"nodes must be by word, or by topic and word; got the shape {nodes.shape}"
        )
    nodes = np.atleast_2d(nodes)
    graphs = _read_graphs(edges, *nodes.shape)
    has_edges = any(graph.nnz for graph in graphs)
    if has_edges and is_multinomial(kind):
        raise InputError(f"a model of the kind {kind!r} has no edges; give None, or model='lpmrf'")

    lengths = np.zeros(1)
    if mean_length is not None:
        lengths = _numbers(mean_length, "mean_length")
        if lengths.shape not in ((), (1,), (len(nodes),)) or not np.all(lengths > 1 / MAX_LENGTH):
            raise InputError(
                f"mean_length must be a number above {1 / MAX_LENGTH:g}, or one for each topic; "
                f"got {mean_length!r}"
            )
    elif has_edges and kind in FIXED_LENGTH_MODELS:
        raise InputError("give mean_length: with length_scale, it sets how edges fade with length")
    parts = zip(nodes, graphs, np.resize(lengths, len(nodes)).tolist(), strict=True)
    return [Component(*part, length_scale) for part in parts]


def write_model(
    components: list[Component], words: Array | None, options: Options, data: Location
) -> Manifest:
    nodes = np.array([component.nodes for component in components])
    (n_topics, n_words), fixed = nodes.shape, options.model in FIXED_LENGTH_MODELS
    check_length(words, "words", n_words, "columns", "nodes")
    corpus = {"n_words": n_words, "generated_words": words is None}
    words, share = numbered(range(n_words)) if words is None else words, softmax(nodes, axis=1)
    if fixed:
        components = _with_constants(components, options)

    store.prepare(data)
    store.write_shared(data, sp.csr_array((n_words, n_words)))
    store.write_documents(data, 0, np.empty((0, n_topics)), np.empty(0, object), np.empty(0))
    for topic, (_, edges, *_) in enumerate(components):
        store.write_topic(data, topic, edges * (1 + fixed), edges if fixed else None)
        store.write_strength(data, topic, sp.triu(edges, format="csr"))
    more = {store.INTERCEPTS: nodes} if fixed else dict.fromkeys(store.SCALES, np.ones(n_words))
    facts = [{"prevalence": 1 / n_topics, **store.component_facts(topic)} for topic in components]
    topics = finish_model(data, store.WordArrays(words, nodes, share), facts, **more)
    mean_length = float(np.mean([component.mean_length for component in components]))
    scale = components[0].length_scale if fixed and not is_multinomial(options.model) else None
    result = Result(formula_for(options).name, mean_length, length_scale=scale, topics=topics)
    return result.manifest(options, corpus, n_words, [0])


def _with_constants(components: list[Component], options: Options) -> list[Component]:
    annealing = Annealing(formula_for(options).n_chains(options.n_topics), seed=options.seed)
    tasks = [constant_task(topic, topic.mean_length, annealing) for topic in components]
    pairs = zip(components, Runner().compute(tasks), strict=True)
    return [component._replace(constant=value) for component, value in pairs]


def _read_graphs(edges: Any, n_topics: int, n_words: int) -> list[sp.csr_array]:
    if edges is None:
        return [sp.csr_array((n_words, n_words))] * n_topics
    matrices = _matrices(edges)
    shapes = [matrix.shape for matrix in matrices]
    if shapes != [(n_words, n_words)] * n_topics:
        raise InputError(
            f"nodes is {n_topics} × {n_words:,} (topics × words), so edges must be {n_topics} of "
            f"{n_words:,} × {n_words:,}; got {len(shapes)} with the shapes {sorted(set(shapes))}"
        )
    return [_symmetric(matrix, topic) for topic, matrix in enumerate(matrices)]


def _matrices(edges: Any) -> list[Any]:
    if isinstance(edges, xr.DataArray):
        edges = edges.compute().data
    parts = edges if isinstance(edges, list | tuple) else ()
    if any(len(getattr(part, "shape", ())) > 1 for part in parts):
        return [matrix for part in parts for matrix in _matrices(part)]
    if not (sp.issparse(edges) or isinstance(edges, sparse.SparseArray)):
        edges = _numbers(edges, "edges")
    if edges.ndim not in (2, 3) or 0 in edges.shape:
        return [edges]
    block = Block(edges, 0, 0, 0)
    if block.fill_value != 0:
        raise InputError("edges must be zero where none is stored")
    return [matrix for _, matrix in block.matrices()]


def _symmetric(matrix: Any, topic: int) -> sp.csr_array:
    graph = sp.csr_array(matrix, copy=True)
    graph.data = _numbers(graph.data, "edges")
    if (looped := np.flatnonzero(graph.diagonal())).size:
        raise InputError(
            f"edges must have a zero diagonal; topic {topic} has {graph.diagonal()[looped[0]]:g} "
            f"at word {looped[0]}"
        )
    gaps = abs(graph - graph.T).tocoo()
    if gaps.nnz and gaps.max() > _ASYMMETRY * abs(graph).max():
        s, t = gaps.row[gaps.data.argmax()], gaps.col[gaps.data.argmax()]
        raise InputError(
            f"edges must be symmetric; topic {topic} has {graph[s, t]:g} at ({s}, {t}) and "
            f"{graph[t, s]:g} at ({t}, {s})"
        )
    return store.symmetrise(graph)


def _numbers(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values).astype(float, order="C", casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"{name} must be a rectangular array of real numbers") from error
    if not np.all(np.abs(array) <= _LARGEST):
        raise InputError(
            f"{name} must be finite, and at most {_LARGEST:,.0f} in size; -1000 serves for log 0"
        )
    return array
