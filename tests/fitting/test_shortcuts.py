"""The default formula's shortcuts, against the same formula without them."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from helpers.models import assert_same_model, changed_formula, dense
from helpers.subjects import blended_corpus, matched_correlations

import dask_apm
from dask_apm.engine.plan import plan_step
from dask_apm.evaluate.prediction import score_masks
from dask_apm.fitting.poisson import alternation
from dask_apm.formulas.poisson import robust_3

K = 7


def fit_plainly(*arguments, **options):
    """One alternation, which is exact."""
    with changed_formula(robust_3, takes_shortcuts=False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the fit stopped at max_iter")
        return dask_apm.fit(*arguments, tol=1e-6, max_iter=1, **options)


@pytest.fixture(scope="module")
def echoed():
    """Blended subjects and many rare words. Every fourth word often brings the next."""
    random = np.random.default_rng(1)
    counts = np.hstack([blended_corpus(K, n_documents=3000)[0], random.poisson(0.008, (3000, 240))])
    counts[:, 1::4] += random.binomial(counts[:, ::4], 0.4)
    return counts


@pytest.fixture(scope="module")
def plain(echoed):
    return fit_plainly(echoed, K, penalty=0.03)


@pytest.fixture(scope="module")
def default(echoed):
    return dask_apm.fit(echoed, K, penalty=0.03)


def test_a_rough_search_and_an_early_stop_lose_nothing_that_matters(default, plain):
    excess = default.history.objective[0] - plain.history.objective[0]
    assert excess < 1e-3 * 30  # for each of a document's tokens
    weights = (fitted.dataset.weights.values for fitted in (default, plain))
    assert matched_correlations(*weights).min() > 0.999
    found, expected = (dense(fitted.dataset.edges) for fitted in (default, plain))
    assert np.count_nonzero(expected) > 100 * K
    assert np.abs(found - expected).sum() < 0.1 * np.abs(expected).sum()


def test_single_newton_steps_leave_the_weights_near_their_optimum(echoed, default):
    gaps = np.abs(default.dataset.weights.values - default.transform(echoed).values)
    assert gaps.mean() < 1e-4
    assert gaps.max() < 0.02


def test_one_topic_finds_words_that_keep_the_same_company_and_never_meet():
    random = np.random.default_rng(0)
    in_company, is_first = random.random((2, 6000)) < [[0.1], [0.5]]
    company = in_company[:, None] * random.poisson(1.5, (6000, 10))
    rivals = in_company & is_first, in_company & ~is_first
    counts = np.column_stack([*rivals, company, random.poisson(0.3, (6000, 100))])
    found, expected = (
        dense(fit(counts, 1, penalty=0.05).dataset.edges) for fit in (dask_apm.fit, fit_plainly)
    )
    assert expected[0, 0, 1] < -0.1
    assert found[0, 0, 1] < -0.1


@pytest.mark.slow
def test_a_pair_that_attracts_in_one_topic_and_repels_in_another_is_found():
    """Its gradients cancel in their sum, which is all that the shared layer sees."""
    random = np.random.default_rng(0)
    subjects = np.arange(2100) % K
    rates = 0.05 + 1.5 * (np.arange(10 * K) // 10 == subjects[:, None])
    first = random.random(subjects.size) < 0.5
    second = np.select([subjects == 0, subjects == 1], [first, ~first], random.random(2100) < 0.5)
    counts = np.column_stack([first, second, random.poisson(rates)])
    edges = dense(dask_apm.fit(counts, K, penalty=0.015).dataset.edges)[:, 0, 1]
    assert edges.min() < -0.1 < 0.1 < edges.max()
    assert np.count_nonzero(abs(edges) > 0.1) == 2


@pytest.mark.slow
def test_the_search_does_not_depend_on_the_plan(echoed, monkeypatch):
    options = {"penalty": 0.03, "max_words": 48}
    expected = dask_apm.fit(echoed[:1000], K, **options)
    narrow = {"batch_bytes": 1, "n_blocks": 1}
    monkeypatch.setattr(alternation, "plan_step", lambda *a: plan_step(*a)._replace(**narrow))
    assert_same_model(dask_apm.fit(echoed[:1000], K, **options), expected, 0)


@pytest.mark.slow
def test_a_path_on_some_words_estimates_that_on_all(echoed):
    def path(n_words):
        with changed_formula(robust_3, path_words=n_words):
            return dask_apm.fit(echoed, K).penalty_path

    whole, sampled = path(1000), path(50)
    assert not sampled.masked_perplexity.equals(whole.masked_perplexity)
    chosen, expected = (steps[steps.chosen].iloc[0] for steps in (sampled, whole))
    assert chosen.penalty == pytest.approx(expected.penalty)
    assert sampled.penalty[0] != whole.penalty[0]
    assert chosen.masked_perplexity == pytest.approx(expected.masked_perplexity, rel=0.1)


def test_scores_on_a_sample_of_the_words_are_scaled_up_to_all():
    """With equal rates, the perplexity is the number of words that a document lacks."""
    counts, sample = sp.csr_array(np.arange(400)[None] < 40), np.arange(0, 400, 4)

    def equal_rates(rest):
        return np.zeros((rest.shape[0], sample.size))

    scores = score_masks(counts.astype(int), equal_rates, np.zeros(1), 3, 10, sample)
    assert np.exp(scores.surprisal) == pytest.approx(4 * 91)
    assert scores.recall == pytest.approx(10 / (4 * 91))
