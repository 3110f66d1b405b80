"""What a re-fit takes over from the model that it follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from dask.delayed import Delayed

from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.corpus.store.segments import Span, span_rows
from dask_apm.engine.tasks import task, tasks_over
from dask_apm.fitting.penalty import Penalty
from dask_apm.fitting.solver import working_set
from dask_apm.kernels.records import Array, WorkingSet
from dask_apm.options import Options
from dask_apm.topics import inference
from dask_apm.topics.formula import VARIANTS, Formula
from dask_apm.topics.store import StoredModel


@dataclass(frozen=True)
class Warm:
    model: StoredModel
    #: Whether its coefficients mean in the new objective what they did in the old.
    has_graphs: bool
    mean_length: float | None  # L̄, or None to measure it

    def formula(self, options: Options) -> Formula:
        """The model's own, though its variant may since have come to mean another."""
        is_own = self.has_graphs and not self.model.is_fixed_length
        formula = self.model.formula if is_own else VARIANTS[options.variant]
        return replace(formula, fixed_mean_length=self.mean_length)

    def positions(self, words: Array) -> Array:
        """For each of the model's words, its place in `words`, or -1."""
        return pd.Index(words, object).get_indexer(pd.Index(self.model.words, object))

    def weight_tasks(self, corpus: StoredCorpus) -> list[Delayed]:
        model, spans = self.model, corpus.tiles()
        positions = inference.match_words(model.words, model.manifest["corpus"], corpus)
        scorer, items = (
            task(inference.load_scorer, model, positions),
            zip(spans, span_rows(spans), strict=True),
        )
        return tasks_over(carry_weights, items, model.n_known(corpus), model, scorer)


def carry_weights(
    item: tuple[Span, range], n_known: int, model: StoredModel, scorer: inference.AnyScorer
) -> Array:
    """The stored weights of the documents that have them, and those of `transform` for the rest."""
    span, rows = item
    known = range(rows.start, min(rows.stop, n_known))
    parts = [model.weights(known)] if known else []
    if len(known) < len(rows):
        parts.append(scorer.infer(scorer.counts(span)[len(known) :]))
    return np.concatenate(parts)


def carry_layers(warm: Warm, words: Array, penalty: Penalty) -> WorkingSet:
    """The regressions of Poisson MRFs. A word that enters has its corpus rate and no edges."""
    model, positions = warm.model, warm.positions(words)
    rates = np.tile(penalty.log_rates, (len(model.topics), 1))
    nodes = penalty.layer_nodes(carry_values(model.by_word("nodes"), positions, rates))
    layers = [model.own(topic) for topic in model.topics] + [model.shared()] * penalty.shared
    return carry_regressions(nodes, layers, positions)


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
