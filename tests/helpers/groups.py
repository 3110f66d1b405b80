"""Documents in two groups, with known edges, and corpora that keep columns beside them."""

import numpy as np
import pandas as pd

import dask_apm
from helpers.models import word_names

N_WORDS = 300
#: The word's rate rises where its neighbor occurs. The first pair is for a planted difference.
PAIRS = [(20 + 2 * number, 21 + 2 * number) for number in range(12)]


def grouped_counts(n_documents, differ_in=None, seed=0):
    """Three topics, of which every other pair belongs to one. Returns the groups too."""
    random = np.random.default_rng(seed)
    is_first = random.random(n_documents) < 0.5
    shares = random.gamma(1, 1, (3, N_WORDS)) / np.arange(20, 20 + N_WORDS)
    shares[:, np.ravel(PAIRS)] = 0.02
    weights, lengths = (
        random.dirichlet([0.3] * 3, n_documents),
        random.lognormal(3.7, 0.4, n_documents),
    )
    if differ_in == "topics":
        weights[is_first] = random.dirichlet([1, 0.15, 0.15], is_first.sum())
    rates = weights @ shares
    if differ_in == "frequencies":
        rates[is_first] *= random.lognormal(0, 0.6, N_WORDS)
    if differ_in == "lengths":
        lengths *= np.where(is_first, 2, 0.7)
    rates *= (lengths / rates.sum(axis=1))[:, None]
    counts = random.poisson(rates)
    for number, (word, neighbor) in enumerate(PAIRS):
        edge = 1.5 * weights[:, number % 3] if number % 2 else 1.0
        if differ_in == "an edge" and not number:
            edge = 1.2 * is_first
        lift = np.exp(edge * np.sqrt(40 * counts[:, neighbor] / lengths))
        counts[:, word] = random.poisson(rates[:, word] * lift)
    return counts, np.where(is_first, "first", "second")


def with_columns(counts, path, **columns):
    texts = [" ".join(np.repeat(word_names(counts.shape[1]), row)) for row in counts]
    table, options = pd.DataFrame(columns).assign(text=texts), {"id_column": False}
    return dask_apm.ingest(
        table, path, text_column="text", metadata_columns=list(columns), **options
    )
