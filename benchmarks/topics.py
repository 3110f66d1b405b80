"""Whether topics come back, read well and match known classes, beside LDA, k-means and NMF.

It prints Markdown tables. With --choice it measures choose_topics instead.
"""

import argparse
import itertools
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from helpers import corpora, lda
from helpers.measure import compile_kernels
from helpers.tables import Tables
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, normalize

import dask_apm
from dask_apm.fitting.jobs.choice import diversity, matched

N_TOPICS = {"speeches": 8, "newsgroups": 10, "vital": 20, "classic3": 3, "wikipedia": 5, "bbc": 5}
HALVED = ("speeches", "newsgroups", "vital")
CHOICES = {"classic3": [2, 3, 4, 6, 8], "bbc": [2, 3, 5, 8, 12], "newsgroups": [5, 8, 10, 15, 20]}


class Fitted(NamedTuple):
    share: np.ndarray  # topic × word
    weights: np.ndarray  # document × topic
    transform: Any = None


def fit_apm(counts, n_topics, seed, _path):
    model = dask_apm.fit(counts, n_topics, min_df=1, seed=seed, progress=False)
    share = np.zeros((n_topics, counts.shape[1]))
    share[:, model.dataset.word.values.astype(int)] = model.dataset.share.values
    return Fitted(
        share, model.dataset.weights.values, lambda documents: model.transform(documents).values
    )


def fit_lda(priors, counts, n_topics, seed, path):
    peer = lda.train_once(counts, n_topics, seed, f"{path}-{priors}.npz", priors)
    return Fitted(peer.topics, peer.weights, partial(lda.fold_in, peer))


def fit_k_means(counts, n_topics, seed, _path):
    """As scikit-learn's example of clustering text does it, with 100 directions."""
    pipeline = make_pipeline(
        TfidfTransformer(sublinear_tf=True),
        TruncatedSVD(100, random_state=seed),
        Normalizer(),
        KMeans(n_topics, n_init=10, random_state=seed),
    ).fit(counts)

    def transform(documents):
        return np.eye(n_topics)[pipeline.predict(documents)]

    tokens = (counts.T @ (weights := transform(counts))).T
    return Fitted(tokens / tokens.sum(axis=1, keepdims=True), weights, transform)


def fit_nmf(counts, n_topics, seed, _path):
    """A document's weights are the parts of its TF-IDF that each topic explains."""
    pipeline = make_pipeline(
        TfidfTransformer(sublinear_tf=True), NMF(n_topics, max_iter=1000, random_state=seed)
    ).fit(counts)
    sizes = pipeline[-1].components_.sum(axis=1)

    def transform(documents):
        return normalize(pipeline.transform(documents) * sizes, "l1")

    return Fitted(pipeline[-1].components_ / sizes[:, None], transform(counts), transform)


MODELS = {
    "dask_apm": fit_apm,
    **{f"LDA, {priors} priors": partial(fit_lda, priors) for priors in lda.PRIORS},
    "k-means on LSA": fit_k_means,
    "NMF": fit_nmf,
}


def topic_scores(fitted, split):
    facts = {"corpus": {"generated_words": False}}
    topics = xr.Dataset({"share": (("topic", "word"), fitted.share)}, {"word": split.words}, facts)
    npmi = dask_apm.coherence(topics, split.train, words=split.words, by="relevance").npmi
    scores = {"NPMI": npmi.mean().item(), "Diversity": diversity(fitted.share)}
    if split.classes is not None:
        scores["NMI"] = normalized_mutual_info_score(split.classes, fitted.weights.argmax(axis=1))
    return scores


def between_halves(fit, counts, n_topics, seed, path):
    order = np.random.default_rng(seed).permutation(counts.shape[0])
    halves = (counts[np.sort(order[side::2])] for side in (0, 1))
    fits = (fit(half, n_topics, seed + n, f"{path}-half-{n}") for n, half in enumerate(halves))
    return matched(*(fitted.transform(counts) for fitted in fits)).mean()


def compare(name, models, n_seeds, cache, tables):
    split, n_topics = getattr(corpora, name)(), N_TOPICS[name]
    paths = [cache / f"{name}-{n_topics}-{seed}" for seed in range(n_seeds)]
    for label in models:
        fit, add = MODELS[label], partial(tables.add, f"{name}, k={n_topics}", label)
        fits = [fit(split.train, n_topics, seed, path) for seed, path in enumerate(paths)]
        for pair in itertools.combinations(fits, 2):
            add({"Seeds agree": matched(*(fitted.weights for fitted in pair)).mean()})
        for seed, path in enumerate(paths if name in HALVED else ()):
            add({"Halves agree": between_halves(fit, split.train, n_topics, seed, path)})
        for fitted in fits:
            add(topic_scores(fitted, split))


def choice(n_seeds, tables):
    compile_kernels()
    for (name, numbers), seed in itertools.product(CHOICES.items(), range(n_seeds)):
        counts, began = getattr(corpora, name)().train, time.process_time()
        table = dask_apm.choose_topics(counts, numbers, seed=2 * seed, progress=False)
        best, middle = table.n_topics[table.recommended].item(), time.process_time()
        dask_apm.fit(counts, best, seed=seed, progress=False)
        cost = (middle - began) / (time.process_time() - middle)
        tables.add("choose_topics", f"{name}, {numbers}", {"Recommended": best, "In fits": cost})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpora", nargs="+", choices=N_TOPICS, default=list(N_TOPICS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="keep the LDA models in this folder")
    parser.add_argument("--choice", action="store_true", help="measure choose_topics")
    options = parser.parse_args()
    tables = Tables({"Diversity": ".2f", "Recommended": ".0f", "In fits": ".1f"}, ".3f")
    warnings.simplefilter("ignore", dask_apm.IngestWarning)
    if options.choice:
        choice(options.seeds, tables)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            (cache := options.cache or Path(scratch)).mkdir(parents=True, exist_ok=True)
            for name in options.corpora:
                compare(name, options.models, options.seeds, cache, tables)
    tables.print()


if __name__ == "__main__":
    main()
