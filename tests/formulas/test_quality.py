"""Default fits of real corpora. benchmarks/quality.py has more seeds, and measures LDA."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from helpers.subjects import matched_correlations
from sklearn.metrics import normalized_mutual_info_score

import dask_apm

pytestmark = pytest.mark.data

# The best of any k in docs/evaluation.md: recall@10, masked perplexity and Evoc-2.
LDA_CLASSIC3 = 0.159, 438
LDA_WIKIPEDIA = 0.163, 469, 2173


def assert_predicts_better(result, recall, perplexity):
    assert result.recall >= 1.2 * recall
    assert result.masked_perplexity < perplexity


def assert_top_edges_are_well_founded(model, corpus):
    edges, present = model.top_edges(10), (corpus.to_scipy() > 0).tocsc()
    place = {word: column for column, word in enumerate(corpus.words)}
    both = present[:, edges.word.map(place)] * present[:, edges.neighbor.map(place)]
    assert len(edges) == 50
    assert both.sum(axis=0).min() >= 5
    assert len(edges.drop_duplicates(["word", "neighbor"])) >= 40, "topics repeat each other"


def test_classic3(data, classic3, tmp_path):
    corpus, words = classic3[0], data / "classic3/words.txt"
    model = dask_apm.fit(corpus, 5)
    held_out = dask_apm.ingest(data / "classic3/test.mtx.gz", tmp_path / "test", words=words)
    assert_predicts_better(dask_apm.word_prediction(model, held_out), *LDA_CLASSIC3)
    assert_top_edges_are_well_founded(model, corpus)


def test_classic3_has_three_topics(classic3):
    table = dask_apm.choose_topics(classic3[0], [2, 3, 4, 6], penalty=0.1)
    assert table.n_topics[table.agreement.idxmax()] == 3
    assert table.n_topics[table.recommended].item() == 6, "each collection has subjects of its own"


def test_the_speeches_give_the_same_topics_again_and_take_a_seed(data, tmp_path):
    reading = {"split": "paragraph", "clean": True, "encoding": "cp1252"}
    corpus = dask_apm.ingest(data / "state_union", tmp_path / "corpus", **reading)
    fit = partial(dask_apm.fit, corpus, 8, penalty=0.05, max_words=2000)
    free = [fit(seed=seed) for seed in (0, 1)]
    assert matched_correlations(*(model.dataset.weights.values for model in free)).mean() > 0.85

    seeded = fit(seed_words={"Energy": ["oil", "gas", "energy"]})
    assert {"energy", "oil"} <= set(seeded.top_words(10, by="relevance").word[:10])
    npmi = [dask_apm.coherence(model, corpus, by="relevance").npmi for model in (free[0], seeded)]
    assert npmi[1][1:].median() > npmi[0].median() - 0.02
    weights = [model.dataset.weights.values for model in (free[0], seeded)]
    assert np.sum(matched_correlations(*weights) > 0.7) >= 7


def test_bbc_classes(data, tmp_path):
    corpus = dask_apm.ingest(data / "bbc/bbc.mtx.gz", tmp_path / "c", words=data / "bbc/bbc.terms")
    classes = np.loadtxt(data / "bbc/bbc.classes", comments="%", dtype=int)[:, 1]
    model = dask_apm.fit(corpus, 5)
    assert normalized_mutual_info_score(classes, model.dataset.weights.values.argmax(1)) >= 0.86
    assert_top_edges_are_well_founded(model, corpus)


@pytest.fixture(scope="module")
def wikipedia(data, tmp_path_factory):
    store, words = tmp_path_factory.mktemp("wikipedia") / "store", data / "wikipedia/words.txt"
    return dask_apm.ingest(data / "wikipedia/train.npz", store, words=words)


@pytest.fixture(scope="module")
def baselines(data, wikipedia):
    """Evoc-2 of NPMI and of the correlation, at m = 50 and 200."""
    counts = wikipedia.to_scipy().toarray()
    present = (counts > 0).astype(float)
    both = present.T @ present / len(counts)
    with np.errstate(divide="ignore", invalid="ignore"):
        npmi = np.log(both / np.outer(*[both.diagonal()] * 2)) / -np.log(both)
    matrices = np.where(both, npmi, -1), np.corrcoef(np.sqrt(counts.T / counts.sum(axis=1)))
    return [
        dask_apm.evocation(matrix, data / "evocation", m=m, words=wikipedia.words).evoc2.item()
        for matrix in matrices
        for m in (50, 200)
    ]


def test_evocation_of_plain_statistics_matches_an_independent_implementation(baselines):
    assert baselines == pytest.approx([728, 2491, 1246, 3260], abs=1)


def test_wikipedia(data, wikipedia, baselines):
    model = dask_apm.fit(wikipedia, 5, penalty=0.0414)  # As "auto" chooses, in half the time.
    counts, words = wikipedia.to_scipy(), wikipedia.words
    held_out = sp.csr_array(sp.load_npz(data / "wikipedia/test.npz"))
    result = dask_apm.word_prediction(model, held_out, words=words)
    assert_predicts_better(result, *LDA_WIKIPEDIA[:2])
    evoc2 = dask_apm.evocation(model, data / "evocation", m=200).evoc2
    assert evoc2 > max(1.3 * LDA_WIKIPEDIA[2], baselines[1])

    assert_top_edges_are_well_founded(model, wikipedia)
    lengths = counts.sum(axis=1)
    assert abs(np.corrcoef(np.log(lengths), model.dataset.weights.values.T)[0, 1:]).max() < 0.5
    long = np.array([10 * counts[[lengths.argmax()]].toarray()[0], held_out.sum(axis=0)])
    assert long.sum(axis=1).min() >= 10 * lengths.max()
    for evaluate in (dask_apm.word_prediction, dask_apm.pseudo_likelihood):
        assert all(np.isfinite(v).all() for v in evaluate(model, long, words=words).values())
