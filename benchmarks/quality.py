"""dask_apm with default options beside LDA and plain statistics. Prints Markdown tables."""

import argparse
import functools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from helpers import corpora, lda, pairs
from helpers.measure import DATA
from sklearn.metrics import normalized_mutual_info_score

import dask_apm
from dask_apm.evaluate.ratings import read_ratings

N_TOPICS = 5
LDA_TOPICS = {"classic3": (5, 20, 50, 100), "wikipedia": (5, 20, 50, 100), "bbc": (5,)}
FORMATS = {
    **dict.fromkeys(["recall@10", "MRR", "NPMI", "NMI"], ".3f"),
    "CPU time, auto / fixed penalty": ".2f",
    "Largest correlation with log length": ".2f",
}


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


def topic_scores(dataset, weights, split):
    scores = {
        "NPMI": dask_apm.coherence(dataset, split.train, words=split.words).npmi.mean().item()
    }
    if split.classes is not None:
        scores["NMI"] = normalized_mutual_info_score(split.classes, weights.argmax(axis=1))
    return scores


def masked_scores(recall, mrr, perplexity):
    return {"recall@10": float(recall), "MRR": float(mrr), "Masked perplexity": float(perplexity)}


def timed_fit(split, **options):
    began = time.process_time()
    model = dask_apm.fit(split.train, N_TOPICS, words=split.words, progress=False, **options)
    return model, time.process_time() - began


def fit_facts(model, split, seconds, seed):
    place = {word: column for column, word in enumerate(split.words)}
    edges, present = model.top_edges(10), (split.train > 0).tocsc()
    both = present[:, edges.word.map(place)] * present[:, edges.neighbor.map(place)]
    lengths = np.log(split.train.sum(axis=1))
    correlations = np.corrcoef(lengths, model.dataset.weights.values.T)[0, 1:]
    facts = {
        "Coefficients": model.history.n_coefficients.iloc[-1],
        "CPU seconds": seconds,
        "Fewest documents behind a top-10 edge": both.sum(axis=0).min(),
        "Largest correlation with log length": abs(correlations).max(),
    }
    if seed == 0:
        _, fixed = timed_fit(split, penalty=model.dataset.attrs["penalty"])
        facts["CPU time, auto / fixed penalty"] = seconds / fixed
    return facts


def run(name, split, seed, cache):
    """Yield the table, the row and some of its scores."""
    model, seconds = timed_fit(split, seed=seed)
    row, dataset = f"dask_apm, k={N_TOPICS}", model.dataset
    if split.test is not None:
        result = dask_apm.word_prediction(model, split.test, words=split.words)
        yield name, row, masked_scores(result.recall, result.mrr, result.masked_perplexity)
    yield name, row, topic_scores(dataset, dataset.weights.values, split)
    yield "default fits", name, fit_facts(model, split, seconds, seed)

    baselines = {}
    for k in LDA_TOPICS[name]:
        peer = baselines[k] = lda.train_once(split.train, k, seed, cache / f"{name}-{k}-{seed}.npz")
        if split.test is not None:
            yield name, f"LDA, k={k}", masked_scores(*lda.word_prediction(peer, split.test))
        shares = {"share": (("topic", "word"), peer.topics)}
        topics = xr.Dataset(shares, {"word": split.words}, dataset.attrs)
        yield name, f"LDA, k={k}", topic_scores(topics, peer.weights, split)

    if name == "wikipedia":
        yield "evocation", row, evocation(model)
        yield "evocation", f"{row}, by edges", evocation(model, by="edges")
        rated = np.flatnonzero(pd.Index(split.words).isin([*ratings().word, *ratings().neighbor]))
        for label, matrix in pair_baselines(split.train, rated, baselines):
            yield "evocation", label, evocation(matrix, words=np.array(split.words)[rated])


def pair_baselines(counts, columns, peers):
    yield "Correlation of sqrt(x/L)", pairs.correlation(counts, columns)
    yield "NPMI", pairs.document_npmi(counts, columns)
    for k, peer in peers.items():
        yield f"LDA, k={k}", pairs.topic_products(peer, columns)
    for k, peer in peers.items():
        yield f"LDA, k={k}, NPMI in each topic", pairs.topic_npmi(peer, counts, columns).persist()
    yield "Random order", np.zeros((columns.size,) * 2)


def cell(column, values):
    """The mean, and the range over the seeds."""
    mean, low, high = (format(f(values), FORMATS.get(column, ",.0f")) for f in (np.mean, min, max))
    return mean if low == high else f"{mean} ({low}–{high})"


def print_table(title, rows):
    columns = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for row, scores in rows.items():
        print(f"| {row} | {' | '.join(cell(column, scores[column]) for column in columns)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", nargs="+", choices=LDA_TOPICS, default=list(LDA_TOPICS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="keep the LDA models in this folder")
    options, tables = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        dask_apm.fit(corpora.classic3().train[:500], 2, progress=False)  # Compile first.
        for name in options.corpora:
            split = getattr(corpora, name)()
            for seed in range(options.seeds):
                for table, row, scores in run(name, split, seed, cache):
                    print(name, seed, row, scores, file=sys.stderr)
                    for column, value in scores.items():
                        cells = tables.setdefault(table, {}).setdefault(row, {})
                        cells.setdefault(column, []).append(value)
    for title, rows in tables.items():
        print_table(title, rows)


if __name__ == "__main__":
    main()
