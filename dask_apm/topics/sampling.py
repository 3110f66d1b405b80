"""Documents drawn from a fixed-length model."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.engine import Runner, row_ranges, stop_if_cancelled, task, tasks_over
from dask_apm.errors import InputError
from dask_apm.formulas.pieces.component import Component
from dask_apm.kernels.records import Array, as_csr
from dask_apm.kernels.sampling import alias_table, draw_tokens
from dask_apm.options import is_mixture, positive
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import prevalences

_LEAST_DOCUMENTS, _MOST_TASKS = 16, 256


class Draws(NamedTuple):
    length: int | None
    topic: int | None
    alpha: Array  # by topic
    n_sweeps: int
    seed: int


class _Population(NamedTuple):
    components: list[Component]
    chances: Array | None  # of the topics, where a document has just one
    mean_length: float


def read_alpha(alpha: Any, n_topics: int) -> Array:
    values = np.atleast_1d(np.asarray(alpha, object)).tolist()
    if len(values) not in (1, n_topics):
        raise InputError(f"alpha must be one number, or {n_topics}: one for each topic")
    return np.resize([positive("alpha", value) for value in values], n_topics)


def sample(model: StoredModel, n_documents: int, draws: Draws, runner: Runner) -> sp.csr_array:
    manifest = model.manifest
    if not model.is_fixed_length:
        raise InputError(
            f"the model is of the kind {manifest['model']!r}, which has no normaliser and so no "
            "distribution to sample from; fit model='lpmrf'"
        )
    if draws.topic is not None and draws.topic not in model.topics:
        raise InputError(f"topic is {draws.topic}; the model has 0 to {model.topics[-1]}")
    if draws.length is None and not manifest["corpus_mean_length"]:
        raise InputError("the model was given no mean_length, so sample needs a length")
    batches = row_ranges(n_documents, max(_LEAST_DOCUMENTS, -(-n_documents // _MOST_TASKS)))
    population = task(load_population, model, draws.topic)
    return sp.vstack(runner.compute(tasks_over(draw_documents, batches, population, draws)), "csr")


def load_population(model: StoredModel, topic: int | None) -> _Population:
    chances = None
    if topic is not None:
        chances = np.array(model.topics) == topic
    elif is_mixture(model.manifest["model"]):
        chances = prevalences(model)
    return _Population(model.components(), chances, model.manifest["corpus_mean_length"])


def draw_documents(rows: range, population: _Population, draws: Draws) -> sp.csr_array:
    """A document follows from the seed and its row alone."""
    topics = [
        (component, as_csr(component.edges, float), alias_table(np.exp(component.log_chances)))
        for component in population.components
    ]
    words, counts = [], []
    for row in rows:
        stop_if_cancelled()
        random = np.random.default_rng([draws.seed, row])
        lengths = _draw_lengths(random, population, draws)
        tokens, ends = np.empty(lengths.sum(), np.uint32), np.cumsum(lengths)
        for topic in np.flatnonzero(lengths):
            (component, edges, start), length = topics[topic], lengths[topic]
            edges = edges._replace(values=2 * component.weighting(length) * edges.values)
            stream = random.integers(2**64, dtype=np.uint64)
            part = tokens[ends[topic] - length : ends[topic]]
            draw_tokens(component.nodes, edges, start, stream, draws.n_sweeps, part)
        distinct, amounts = np.unique(tokens, return_counts=True)
        words.append(distinct)
        counts.append(amounts)
    layout = np.concatenate(counts), np.concatenate(words), np.cumsum([0, *map(len, words)])
    return sp.csr_array(layout, (len(rows), population.components[0].nodes.size))


def _draw_lengths(random: np.random.Generator, population: _Population, draws: Draws) -> Array:
    """Of one document's parts."""
    mean_length = population.mean_length
    if population.chances is None:
        weights = random.dirichlet(draws.alpha)
    else:
        chances = population.chances / population.chances.sum()
        topic = random.choice(chances.size, p=chances)
        weights = (np.arange(chances.size) == topic).astype(float)
        mean_length = population.components[topic].mean_length
    length = random.poisson(mean_length) if draws.length is None else draws.length
    return random.multinomial(length, weights)
