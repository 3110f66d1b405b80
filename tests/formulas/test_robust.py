"""The default formula: its start, its nodes, and its prior on the weights, also in a re-fit."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import slow
from helpers.models import Twin, assert_same_model, few_prior_weights, released_stores, word_names
from helpers.subjects import blended_corpus, matched_correlations

import dask_apm
from dask_apm.fitting.common.warm import as_regressions
from dask_apm.formulas.pieces import consensus
from dask_apm.formulas.pieces.layers import Phi
from dask_apm.formulas.pieces.settled import SettledLayers, Usage
from dask_apm.formulas.poisson.robust_3 import EFFORT

COUNTS, TRUTH = blended_corpus(4)
WORDS = word_names(COUNTS.shape[1])


def fit(counts, n_topics=4, **options):
    return dask_apm.fit(counts, n_topics, **{"penalty": 0.05, "progress": False, **options})


def weights(model):
    return model.dataset.weights.values


def test_the_directions_are_the_singular_vectors():
    rows = consensus.tf_idf(sp.csr_array(COUNTS))
    expected = np.sqrt(COUNTS) * np.log((len(COUNTS) + 1) / np.count_nonzero(COUNTS, axis=0))
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(rows.toarray(), expected)
    found = consensus.leading_directions(rows, 4, seed=0)
    np.testing.assert_allclose(abs(np.linalg.svd(expected)[2][:4] @ found), np.eye(4), atol=1e-6)
    assert consensus.leading_directions(rows[[0, 0, 1]], 4, seed=0).shape == (len(WORDS), 2)


@pytest.mark.parametrize("shape", [(6000, 200), slow((200, 6000))])
def test_the_memory_that_is_planned_for_the_start_is_enough(shape):
    counts = sp.random_array(shape, density=0.02, rng=0, format="csr") + sp.eye_array(*shape)
    counts = counts[np.flatnonzero(np.diff(counts.indptr))]
    consensus.embed(counts[:20], 2, 0, (), EFFORT)  # Compiling takes memory too.
    tracemalloc.start()
    consensus.embed(counts, 20, 0, (), EFFORT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    planned = EFFORT.n_bytes(20, *counts.shape) + 56 * counts.nnz
    assert 0.5 * planned < peak < planned


def test_any_seed_finds_the_subjects_and_numbers_them_alike():
    first, second = (weights(fit(COUNTS, seed=seed)) for seed in (0, 1))
    assert matched_correlations(first, TRUTH).min() > 0.97
    np.testing.assert_allclose(first, second, atol=0.02)


@pytest.mark.filterwarnings("ignore:.*near copies")
@pytest.mark.slow
def test_the_order_of_the_words_does_not_matter():
    order = np.random.default_rng(0).permutation(len(WORDS))
    plain, shuffled = fit(COUNTS, 6, tol=0.01), fit(COUNTS[:, order], 6, tol=0.01)
    np.testing.assert_allclose(plain.dataset.prior_topics[:, order], shuffled.dataset.prior_topics)
    np.testing.assert_allclose(weights(plain), weights(shuffled), atol=1e-3)


@pytest.mark.parametrize("penalty", [0.005, slow(0.02), slow(0.2)])
@pytest.mark.filterwarnings("ignore:the model has no edges")
def test_subjects_with_no_word_in_common_stay_apart(penalty):
    random, subjects = np.random.default_rng(0), np.arange(80) % 2
    counts = random.multinomial(8, np.repeat(np.eye(2), 6, axis=1)[subjects] / 6)
    counts[:, :2] += random.integers(3, size=(80, 1)) * (subjects[:, None] == 0)
    found = weights(fit(counts, 2, penalty=penalty))
    errors = np.abs(found[:, found[1].argmax()] - subjects)
    assert errors.max() < 1 / 3
    assert errors.mean() < 0.05


def test_transform_and_every_form_of_the_model_follow_the_prior(tmp_path):
    model = fit(COUNTS, words=WORDS, tol=1e-7)
    model.save(tmp_path / "copy")
    copy = dask_apm.open_model(tmp_path / "copy")
    np.testing.assert_allclose(copy.transform(COUNTS, words=WORDS), weights(model), atol=1e-4)
    scores = [
        dask_apm.pseudo_likelihood(form, COUNTS, words=WORDS).per_token.item()
        for form in (model, model.dataset.sel(topic=[3, 1, 0, 2]), model.dataset.sel(topic=[0, 1]))
    ]
    assert scores[0] == pytest.approx(scores[1])
    assert scores[2] < scores[0]


@pytest.mark.parametrize(
    "counts",
    [np.ones((20, 6), int), np.eye(3, dtype=int), np.arange(1, 21)[:, None]],
    ids=["identical documents", "a document for each topic", "one word"],
)
@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
def test_corpora_with_nothing_to_cluster(counts):
    model = fit(counts, 3, min_df=1)
    np.testing.assert_allclose(weights(model).sum(axis=1), 1)
    np.testing.assert_allclose(model.dataset.prior_topics.sum("word"), 1)


@pytest.mark.parametrize("is_same_store", [True, slow(False)])
def test_refits_without_news_leave_the_prior_as_it_is(is_same_store, tmp_path):
    corpus = dask_apm.ingest(COUNTS, tmp_path / "corpus")
    before = fit(corpus, out=tmp_path / "model").dataset.prior_topics.values
    given = corpus if is_same_store else COUNTS[::-1]
    after = dask_apm.refit(given, tmp_path / "model", penalty=0.06, progress=False)
    np.testing.assert_allclose(after.dataset.prior_topics, before)


def test_a_refit_teaches_the_prior_new_documents_and_words(tmp_path):
    early = COUNTS[:300].copy()
    early[:, :3] = 0  # Three words of subject 0 arrive later.
    dask_apm.ingest(early, tmp_path / "corpus", words=WORDS)
    old = fit(tmp_path / "corpus", out=tmp_path / "model")
    topic = old.dataset.share.sel(word=WORDS[3:20]).sum("word").values.argmax()
    corpus = dask_apm.ingest(COUNTS[300:], tmp_path / "corpus", words=WORDS, append=True)
    with pytest.warns(dask_apm.FitWarning, match="unlike the old"):
        new = dask_apm.refit(corpus, tmp_path / "model", progress=False).dataset.prior_topics
    assert list(new.sel(word=WORDS[:3]).values.argmax(axis=0)) == [topic] * 3

    anew = fit(corpus).dataset.prior_topics
    old = old.dataset.prior_topics.reindex(word=new.word, fill_value=0)

    def distance(topics):
        return np.abs(topics.values[:, None] - anew.values).sum(axis=2).min(axis=1).mean()

    assert distance(new) < 0.7 * distance(old)


@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
def test_the_earlier_formula_is_refitted_as_the_release_did_and_starts_no_fit(corpus, tmp_path):
    with pytest.raises(dask_apm.Error, match="variant must be one of"):
        fit(corpus, 3, variant="robust-1")
    stores = released_stores(2, tmp_path)
    model = dask_apm.refit(stores / "edited", stores / "robust-1", progress=False)
    assert model.dataset.attrs["formula"] == model.dataset.attrs["variant"] == "robust-1"
    assert "prior_topics" not in model.dataset
    assert model.history.objective.iloc[-1] == pytest.approx(0.490744738, rel=1e-7)

    def refitted(**overrides):
        return dask_apm.refit(stores / "edited", model, progress=False, **overrides).dataset

    assert refitted(penalty="auto", variant="robust-1").attrs["formula"] == "robust-1"
    assert refitted(penalty=0.04).attrs["formula"] == "robust-1"
    assert "prior_topics" in refitted(variant="robust")


def test_the_default_can_be_pinned_by_name(corpus, model):
    assert_same_model(fit(corpus, 3, variant="robust-3", penalty=0.03), model, 0)


def test_the_released_default_still_gives_the_model_that_its_release_gave(corpus):
    model = fit(corpus, 3, variant="robust-2", penalty=0.03)
    assert model.dataset.attrs["formula"] == "robust-2"
    assert model.history.objective.iloc[-1] == pytest.approx(28.9334, abs=1e-3)


MANY, MANY_TRUTH = blended_corpus(16, n_documents=1500)


@pytest.fixture(scope="module")
def many():
    return fit(MANY, 16, penalty=0.02)


def test_a_default_fit_makes_one_alternation_and_a_tol_makes_it_go_on(many):
    further = fit(MANY, 16, penalty=0.02, tol=1e-4).history.objective
    assert (len(many.history), many.dataset.attrs["options"]["tol"]) == (1, "auto")
    assert len(further) > 1
    assert further.iloc[-1] < many.history.objective[0]


def test_the_nodes_and_the_own_edges_follow_from_the_prior_s_weights(many):
    twin = Twin(many, MANY)
    np.testing.assert_array_equal(abs(twin.shifts[:-1]) > 1e-9, twin.has_node)
    assert twin.layers[:-1].any()
    assert not (twin.layers * (1 - twin.may_link)).any()
    assert many.history.objective[0] == pytest.approx(twin.objective(), rel=1e-12)
    assert matched_correlations(weights(many), MANY_TRUTH).min() > 0.85


def test_a_document_has_twelve_topics_at_most(many):
    blends = np.random.default_rng(0).poisson(20 * MANY.mean(axis=0), (20, MANY.shape[1]))
    found = many.transform(np.vstack([blends, np.zeros_like(blends[0])])).values
    expected = few_prior_weights(blends, many.dataset.prior_topics.values)
    assert set(np.count_nonzero(expected, axis=1)) == {12}
    assert not found[:-1][expected == 0].any()
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(found[-1], 1 / 16)


def test_a_refit_keeps_own_edges_with_their_topics(many):
    stored, twin = many._stored, Twin(many, MANY)
    layers = SettledLayers(16).settled(Usage.of(sp.csr_array(twin.x), twin.prior_weights))
    phi = Phi(stored.by_word("nodes"), [stored.added(j) for j in range(16)], stored.shared())
    carried = as_regressions(*layers.from_topics(phi, None))
    nodes, by_topic, shared = layers.to_topics(carried)
    np.testing.assert_allclose(nodes, phi.nodes)
    assert not any(
        (a != b).nnz for a, b in zip([*by_topic, shared], [*phi[1], phi[2]], strict=True)
    )
