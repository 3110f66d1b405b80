"""What the default fit's shortcuts cost in quality, for the table in docs/evaluation.md.

Each fit is set beside one of the same formula that takes none: it chooses its penalty with all the
words, searches all pairs in every topic, has no samples or extrapolations, and starts exactly.
"""

import contextlib
import dataclasses
import tempfile
from unittest import mock

import dask
import numpy as np
from helpers import workloads
from helpers.measure import Bench, arguments, clocks, compile_kernels, side_by_side
from helpers.page import table
from sklearn.metrics import normalized_mutual_info_score

import dask_apm
from dask_apm.fitting.jobs.choice import agreement
from dask_apm.formulas.pieces.penalty_rules import LadderRule
from dask_apm.formulas.poisson import robust_2

PLAIN = dataclasses.replace(
    robust_2.FORMULA, is_accelerated=False, takes_shortcuts=False, penalty_rule=LadderRule
)


def fit_and_score(store, options, is_plain):
    """A tenth of the documents is held out, up to 2,000."""
    compile_kernels()
    corpus = dask_apm.open_corpus(store)
    counts, order = corpus.to_scipy(), np.random.default_rng(0).permutation(corpus.n_documents)
    test, train = map(np.sort, np.split(order, [min(2000, order.size // 10)]))
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(num_workers=1))
        if is_plain:
            stack.enter_context(mock.patch("dask_apm.api.fit.formula_for", return_value=PLAIN))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        fitted = dask_apm.ingest(counts[train], folder, words=corpus.words, progress=False)
        began = clocks()
        model = dask_apm.fit(fitted, progress=False, **options)
        seconds, weights = (clocks() - began)[0], model.dataset.weights.values
    scores = dask_apm.word_prediction(model, counts[test], words=corpus.words)
    nmi = ""
    if "group" in corpus.counts.coords:
        classes = corpus.counts["group"].values[train].astype(str)
        nmi = f"{normalized_mutual_info_score(classes, weights.argmax(axis=1)):.3f}"
    penalty, perplexity = model.dataset.attrs["penalty"], float(scores.masked_perplexity)
    return weights, (f"{seconds:,.0f}", f"{penalty:.4f}", f"{perplexity:,.1f}", nmi)


def compare(bench, work):
    store, options = work.sized(bench)
    calls = [(fit_and_score, store, options, is_plain) for is_plain in (False, True)]
    weights, cells = zip(*side_by_side(calls), strict=True)
    name = work.corpus if isinstance(work.corpus, str) else f"{work.corpus:,} made-up documents"
    pairs = (" / ".join(filter(None, pair)) for pair in zip(*cells, strict=True))
    return name, f"{options['max_words']:,}", work.n_topics, *pairs, f"{agreement(weights):.3f}"


def newsgroups():
    return workloads.BESIDE_LDA[2:]


def reviews():
    return workloads.VOCABULARIES


def imdb():
    return workloads.BESIDE_LDA[1:2]


def many_topics():
    return workloads.BESIDE_LDA[:1]


def made_up():
    """Without the million documents, whose plain fit would outlast all the others together."""
    return workloads.SIZES[:1]


if __name__ == "__main__":
    known = [newsgroups, reviews, imdb, many_topics, made_up]
    heading = "Corpus", "Words", "k", "CPU seconds", "λ", "Masked perplexity", "NMI", "Agreement"
    with arguments(__doc__, known, has_quick_form=True) as (chosen, folder, is_quick):
        print(table(heading, []))
        for work in (work for works in chosen for work in works()):
            print(f"| {' | '.join(map(str, compare(Bench(folder, is_quick), work)))} |", flush=True)
