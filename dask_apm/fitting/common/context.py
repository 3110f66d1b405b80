"""What the driver of any kind of fit is given, with its `init` or the model that it follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.working import Moments
from dask_apm.engine import Delayed, Runner, tasks_over
from dask_apm.errors import InputError, InputTypeError
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.solver import working_set
from dask_apm.formulas.formula import Formula
from dask_apm.formulas.pieces.problem import Problem
from dask_apm.formulas.pieces.starts import random_start
from dask_apm.kernels.records import Array, WorkingSet
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.storage.location import Location
from dask_apm.topics.inference import carry_weights, scorer_for
from dask_apm.topics.recognition import NONE_KNOWN, Known
from dask_apm.topics.store import StoredModel


@dataclass(frozen=True)
class Warm:
    model: StoredModel
    #: Whether its coefficients mean in the new objective what they did in the old.
    has_graphs: bool
    mean_length: float | None  # L̄, or None to measure it
    known: Known = NONE_KNOWN  # of the corpus's documents

    def positions(self, words: Array) -> Array:
        """For each of the model's words, its place in `words`, or -1."""
        return pd.Index(words, object).get_indexer(pd.Index(self.model.words, object))


Init: TypeAlias = StoredModel | Warm | Array | None


def check_init(init: Any, n_documents: int, n_topics: int) -> Init:
    if init is None or isinstance(init, Warm):
        return init
    if isinstance(init, StoredModel):
        if len(init.topics) != n_topics:
            raise InputError(f"init has {len(init.topics)} topics, and n_topics is {n_topics}")
        return init
    try:
        weights = np.asarray(init, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"init must be a model or an array of weights: {error}") from error
    if weights.shape != (n_documents, n_topics):
        raise InputError(
            f"init must have shape {(n_documents, n_topics)} (documents × n_topics), "
            f"got {weights.shape}"
        )
    sums = weights.sum(axis=1)
    bad = np.flatnonzero(~((weights >= 0).all(axis=1) & (sums > 0) & np.isfinite(sums)))
    if bad.size:
        raise InputError(
            f"row {bad[0]} of init is {weights[bad[0]]}: weights must be finite, at least 0, "
            "and not all 0"
        )
    return weights


def carry_regressions(nodes: Array, layers: Sequence[sp.csr_array], positions: Array) -> WorkingSet:
    """`nodes` are by layer and new word, and `layers` by the old words."""
    graphs = sp.hstack([carry_graph(own, positions, nodes.shape[1]) for own in layers], "coo")
    features = graphs.col.astype(np.int64) + len(layers)
    return working_set.extend(working_set.without_edges(nodes), graphs.row, features, graphs.data)


def carry_values(old: Array, positions: Array, new: Array) -> Array:
    """Overwrite `new`, whose last axis is by word, wherever `old` has a value."""
    new[..., positions[positions >= 0]] = old[..., positions >= 0]
    return new


def carry_graph(graph: Any, positions: Array, n_words: int) -> sp.csr_array:
    """Without the edges of words that leave."""
    entries = graph.tocoo()
    rows, columns = positions[entries.row], positions[entries.col]
    kept = (rows >= 0) & (columns >= 0)
    return sp.csr_array((entries.data[kept], (rows[kept], columns[kept])), (n_words, n_words))


@dataclass(frozen=True, kw_only=True)
class Workbench:
    """The counts and the means to work on them, which is all that a trial fit needs."""

    problem: Problem
    formula: Formula
    moments: Moments
    runner: Runner
    progress: Progress
    work: Location


@dataclass(frozen=True, kw_only=True)
class Context(Workbench):
    corpus: StoredCorpus
    init: Init
    words: Array  # those that are fitted
    data: Location  # for the model's arrays
    checkpoint: Checkpoint

    @property
    def warm(self) -> Warm | None:
        """The earlier model, if the fit can begin with its graphs."""
        return self.init if isinstance(self.init, Warm) and self.init.has_graphs else None

    def start(self) -> list[Delayed]:
        """For each tile, a task that gives its weights, up to a factor per row."""
        init, tiles = self.init, self.corpus.numbered()
        if init is None:  # With one topic there is nothing to find.
            start = self.formula.start if self.problem.options.n_topics > 1 else random_start
            return start(self.problem, self.runner)
        if isinstance(init, np.ndarray):
            return tasks_over(np.array, (init[rows.start : rows.stop] for _, rows in tiles))
        model = init.model if isinstance(init, Warm) else init
        carried = (init.known if isinstance(init, Warm) else NONE_KNOWN).by_tile(self.corpus)
        return tasks_over(carry_weights, carried, model, scorer_for(model, self.corpus))
