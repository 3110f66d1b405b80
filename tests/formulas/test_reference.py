"""The published APM against the figures of its authors' code, and against another solver."""

import numpy as np
import pytest
from helpers.models import Twin, dense

import dask_apm

PAPER = {"variant": "paper", "penalty": 0.01, "progress": False}


@pytest.fixture(scope="module")
def start(data):
    return np.load(data / "classic3/start_weights.npy")


@pytest.mark.data
def test_first_phi_step_and_w_step(classic3, start, unfinished):
    corpus, counts = classic3
    model = dask_apm.fit(corpus, 3, init=start, max_iter=1, **PAPER)
    assert Twin(model, counts.toarray(), start).objective() == pytest.approx(167.43753, rel=1e-5)
    assert Twin(model, counts.toarray()).objective() == pytest.approx(164.59576, rel=1e-5)
    assert model.history.objective[0] == pytest.approx(164.59576, rel=1e-5)
    assert model.history.n_coefficients[0] == pytest.approx(4917, rel=0.01)


@pytest.mark.data
def test_whole_fit(classic3, start, unfinished):
    corpus, counts = classic3
    model = dask_apm.fit(corpus, 3, init=start, **PAPER)
    objective = model.history.objective.to_numpy()
    assert objective[-1] < 140.6
    assert np.all(np.diff(objective) <= 0)
    assert Twin(model, counts.toarray()).objective() == pytest.approx(objective[-1], rel=1e-10)


@pytest.fixture(scope="module")
def single(classic3):
    return dask_apm.fit(classic3[0], 1, tol=1e-8, **PAPER)


@pytest.mark.data
def test_every_word_is_optimal(single, classic3):
    twin = Twin(single, classic3[1].toarray())
    assert twin.coefficients.shape == (1, 1000, 1000)
    assert twin.violations().max() < 0.01
    assert abs(twin.node_gradient()).max() < 0.01 * 0.01


def assert_agrees_with_skglm(model, counts, word):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    others = np.asfortranarray(np.delete(counts, word, axis=1), float)
    solver = solvers.ProxNewton(tol=1e-9, max_iter=100, fit_intercept=True)
    other = GeneralizedLinearEstimator(datafits.Poisson(), penalties.L1(0.01), solver)
    other.fit(others, counts[:, word].astype(float))
    ours = np.delete(dense(model.dataset.coefficients)[0, word], word)
    np.testing.assert_allclose(ours, other.coef_, atol=1e-5)
    assert model.dataset.nodes.values[0, word] == pytest.approx(other.intercept_, abs=1e-5)
    return ours


@pytest.mark.parametrize("word", [0, 1, 17, 120, 431, 999])
@pytest.mark.data
def test_agrees_with_skglm(single, classic3, word):
    assert_agrees_with_skglm(single, classic3[1].toarray(), word)


@pytest.mark.slow  # skglm compiles its solver in every process.
def test_agrees_with_skglm_on_made_up_counts(corpus, counts):
    model = dask_apm.fit(corpus, 1, tol=1e-10, **PAPER)
    found = np.array([assert_agrees_with_skglm(model, counts, word) for word in range(40)])
    assert set(np.sign(found).flat) == {-1, 0, 1}


@pytest.mark.data
def test_default_topics_are_the_three_collections(classic3):
    model = dask_apm.fit(classic3[0], 3, progress=False)
    words, edges = model.top_words(10), model.top_edges(10)
    topic = dict(zip(words.word, words.topic, strict=True))
    assert len({topic["boundary"], topic["library"], topic["patients"]}) == 3
    flow = edges[edges.topic == topic["boundary"]]
    assert {"boundary", "layer"} in [
        set(pair) for pair in zip(flow.word, flow.neighbor, strict=True)
    ]
