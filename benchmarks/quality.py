"""Masked words and evocation, beside LDA and plain statistics. Prints Markdown tables."""

import argparse
import functools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import corpora, lda, masks, pairs
from helpers.measure import DATA
from helpers.tables import Tables

import dask_apm
from dask_apm.evaluate.evocation import read_ratings

CORPORA = ("classic3", "wikipedia")
FITS = {
    "dask_apm, k=5": {"n_topics": 5},
    "dask_apm, k=1": {"n_topics": 1},
}
LDA_RUNS = [
    (5, "learnt"),
    (20, "learnt"),
    (50, "learnt"),
    (100, "learnt"),
    (5, "fixed"),
    (100, "fixed"),
]


@functools.cache
def ratings():
    return read_ratings(DATA / "evocation")


def evocation(source, **options):
    result = dask_apm.evocation(source, ratings(), m=200, **options)
    return {
        "Evoc-2, m=200": result.evoc2.item(),
        "Evoc-1, m=200": result.evoc1.item(),
        "Evoc-2, m=50": dask_apm.evocation(source, ratings(), **options).evoc2.item(),
    }


def masked_scores(*values):
    return dict(zip(["recall@10", "MRR", "Masked perplexity"], map(float, values), strict=False))


def fit_facts(model, split):
    place = {word: column for column, word in enumerate(split.words)}
    edges, present = model.top_edges(10, min_z=0), (split.train > 0).tocsc()
    both = present[:, edges.word.map(place)] * present[:, edges.neighbor.map(place)]
    lengths = np.log(split.train.sum(axis=1))
    correlations = np.corrcoef(lengths, model.dataset.weights.values.T)[0, 1:]
    return {
        "Coefficients": model.history.n_coefficients.iloc[-1],
        "Fewest documents behind a top-10 edge": both.sum(axis=0).min(),
        "Largest correlation with log length": abs(correlations).max(),
    }


def run(name, split, seed, cache):
    """Yield the table, the row and some of its scores."""
    is_rated = name == "wikipedia"
    for row, options in FITS.items():
        model = dask_apm.fit(split.train, words=split.words, seed=seed, progress=False, **options)
        result = dask_apm.word_prediction(model, split.test, words=split.words)
        yield name, row, masked_scores(result.recall, result.mrr, result.masked_perplexity)
        if is_rated:
            yield "evocation", row, evocation(model)
        if row == next(iter(FITS)):
            yield "default fits", name, fit_facts(model, split)
            if is_rated:
                yield "evocation", f"{row}, by edges", evocation(model, by="edges")
    if seed == 0:
        yield name, "Ridge regression", masked_scores(*masks.ridge_scores(split.train, split.test))

    peers = {}
    for k, priors in LDA_RUNS:
        peer = lda.train_once(
            split.train, k, seed, cache / f"{name}-{k}-{seed}-{priors}.npz", priors
        )
        yield (
            name,
            f"LDA, k={k}, {priors} priors",
            masked_scores(*lda.word_prediction(peer, split.test)),
        )
        if priors == "learnt":
            peers[k] = peer
    if is_rated:
        rated = np.flatnonzero(pd.Index(split.words).isin([*ratings().word, *ratings().neighbor]))
        for label, matrix in pair_baselines(split.train, rated, peers):
            yield "evocation", label, evocation(matrix, words=np.array(split.words)[rated])


def pair_baselines(counts, columns, peers):
    yield "Correlation of sqrt(x/L)", pairs.correlation(counts, columns)
    yield "NPMI", pairs.document_npmi(counts, columns)
    for k, peer in peers.items():
        yield f"LDA, k={k}", pairs.topic_products(peer, columns)
    for k, peer in peers.items():
        yield f"LDA, k={k}, NPMI in each topic", pairs.topic_npmi(peer, counts, columns).persist()
    yield "Random order", np.zeros((columns.size,) * 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=CORPORA)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="keep the LDA models in this folder")
    options = parser.parse_args()
    formats = {"recall@10": ".3f", "MRR": ".3f", "Largest correlation with log length": ".2f"}
    tables = Tables(formats, ",.0f")
    with tempfile.TemporaryDirectory() as scratch:
        (cache := options.cache or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in options.corpora:
            split = getattr(corpora, name)()
            for seed in range(options.seeds):
                for scores in run(name, split, seed, cache):
                    tables.add(*scores)
    tables.print()


if __name__ == "__main__":
    main()
