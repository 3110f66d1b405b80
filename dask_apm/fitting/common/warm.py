"""Starting from an earlier model, whose words may differ from those that are now fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.fitting.solver import working_set
from dask_apm.kernels.records import Array, WorkingSet
from dask_apm.topics.recognition import NONE_KNOWN, Known
from dask_apm.topics.store import StoredModel


@dataclass(frozen=True)
class WarmStart:
    """The model that a re-fit follows."""

    model: StoredModel
    #: Whether its coefficients mean in the new objective what they did in the old.
    has_graphs: bool
    mean_length: float | None  # L̄, or None to measure it
    known: Known = NONE_KNOWN  # of the corpus's documents

    def positions(self, words: Array) -> Array:
        """For each of the model's words, its place in `words`, or -1."""
        return pd.Index(words, object).get_indexer(pd.Index(self.model.words, object))


def as_regressions(nodes: Array, layers: Sequence[sp.csr_array]) -> WorkingSet:
    """`nodes` are by node and word."""
    graphs = sp.hstack(layers, "coo")
    features = graphs.col.astype(np.int64) + len(nodes)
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
