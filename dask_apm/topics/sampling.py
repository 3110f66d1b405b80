"""Documents drawn from a fixed-length model."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine.lazy import row_ranges
from dask_apm.engine.runner import Runner
from dask_apm.engine.tasks import stop_if_cancelled, task, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.draws import alias_table
from dask_apm.kernels.gibbs import draw_tokens
from dask_apm.kernels.records import Array
from dask_apm.options import is_mixture, positive
from dask_apm.topics.component import Component, as_csr
from dask_apm.topics.store import StoredModel

_LEAST_DOCUMENTS, _MOST_TASKS = 16, 256


class Recipe(NamedTuple):
    length: int | None
    topic: int | None
    alpha: Array  # by topic
    n_sweeps: int
    seed: int


class _Source(NamedTuple):
    components: list[Component]
    chances: Array | None  # of the topics, where a document has just one
    mean_length: float


def read_alpha(alpha: Any, n_topics: int) -> Array:
    values = np.atleast_1d(np.asarray(alpha, object)).tolist()
    if len(values) not in (1, n_topics):
        raise InputError(f"alpha must be one number, or {n_topics}: one for each topic")
    return np.resize([positive("alpha", value) for value in values], n_topics)


def sample(model: StoredModel, n_documents: int, recipe: Recipe, runner: Runner) -> sp.csr_array:
    manifest = model.manifest
    if not model.is_fixed_length:
        raise InputError(
            f"the model is of the kind {manifest['model']!r}, which has no normaliser and so no "
            "distribution to sample from; fit model='lpmrf'"
        )
    if recipe.topic is not None and recipe.topic not in model.topics:
        raise InputError(f"topic is {recipe.topic}; the model has 0 to {model.topics[-1]}")
    if recipe.length is None and not manifest["corpus_mean_length"]:
        raise InputError("the model was given no mean_length, so sample needs a length")
    batches = row_ranges(n_documents, max(_LEAST_DOCUMENTS, -(-n_documents // _MOST_TASKS)))
    source = task(load_source, model, recipe.topic)
    return sp.vstack(runner.compute(tasks_over(draw_documents, batches, source, recipe)), "csr")


def load_source(model: StoredModel, topic: int | None) -> _Source:
    chances = None
    if topic is not None:
        chances = np.array(model.topics) == topic
    elif is_mixture(model.manifest["model"]):
        chances = np.array([own["prevalence"] for own in model.manifest["topics"]])
    return _Source(model.components(), chances, model.manifest["corpus_mean_length"])


def draw_documents(rows: range, source: _Source, recipe: Recipe) -> sp.csr_array:
    """A document follows from the seed and its row alone."""
    topics = [
        (own, as_csr(own.edges, float), alias_table(np.exp(own.log_chances)))
        for own in source.components
    ]
    words, counts = [], []
    for row in rows:
        stop_if_cancelled()
        random = np.random.default_rng([recipe.seed, row])
        lengths = _draw_lengths(random, source, recipe)
        tokens, ends = np.empty(lengths.sum(), np.uint32), np.cumsum(lengths)
        for topic in np.flatnonzero(lengths):
            (own, edges, start), length = topics[topic], lengths[topic]
            edges = edges._replace(values=2 * own.weighting(length) * edges.values)
            stream = random.integers(2**64, dtype=np.uint64)
            part = tokens[ends[topic] - length : ends[topic]]
            draw_tokens(own.nodes, edges, start, stream, recipe.n_sweeps, part)
        distinct, amounts = np.unique(tokens, return_counts=True)
        words.append(distinct)
        counts.append(amounts)
    layout = np.concatenate(counts), np.concatenate(words), np.cumsum([0, *map(len, words)])
    return sp.csr_array(layout, (len(rows), source.components[0].nodes.size))


def _draw_lengths(random: np.random.Generator, source: _Source, recipe: Recipe) -> Array:
    """Of one document's parts."""
    mean_length = source.mean_length
    if source.chances is None:
        weights = random.dirichlet(recipe.alpha)
    else:
        topic = random.choice(source.chances.size, p=source.chances / source.chances.sum())
        weights = (np.arange(source.chances.size) == topic).astype(float)
        mean_length = source.components[topic].mean_length
    length = random.poisson(mean_length) if recipe.length is None else recipe.length
    return random.multinomial(length, weights)
