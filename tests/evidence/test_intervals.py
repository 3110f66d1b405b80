"""Intervals for small groups: beside clubSandwich, and under random groupings."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

from dask_apm.engine.runner import CallersThread
from dask_apm.evidence.effects.regression import LeastSquares


def regress(weights, clusters, *columns, combinations=None):
    model = SimpleNamespace(topics=range(weights.shape[1]), weights=weights.__getitem__)
    design = sp.csr_array(np.column_stack([np.ones(len(weights)), *columns]))
    problem = LeastSquares(model, np.arange(len(weights)), design, clusters, CallersThread())
    combinations = np.eye(design.shape[1]) if combinations is None else combinations
    return problem.estimate("abcd"[: design.shape[1]], combinations)


def test_they_are_those_of_clubsandwich():
    """Its release 0.5.8, by conf_int(lm(y ~ g + x), "CR2", cluster=cl, test="Satterthwaite")."""
    i = np.arange(120)
    cl = np.sqrt(3 * i).astype(int)
    is_b, y = np.isin(cl, [3, 11]), 0.5 + 0.25 * np.sin(i * i) + 0.2 * np.sin(cl * cl)
    found = regress(y[:, None], np.unique(cl, return_inverse=True)[1], is_b, cl % 3 == 1, np.cos(i))
    estimate, error, margin, p_value = (values[:, 0] for values in found)
    np.testing.assert_allclose(error, [0.04486015761, 0.07425715175, 0.04757733325, 0.03571087903])
    # For the third term, the least width is the larger.
    high = np.array([0.5629963285, 0.7681193280, 0.0082696755, 0.0927021105])
    np.testing.assert_allclose(margin[[0, 1, 3]], (high - estimate)[[0, 1, 3]], rtol=1e-3)
    np.testing.assert_allclose(p_value[[1, 3]], [0.1687592003, 0.6714648829], rtol=1e-3)
    assert 1 < margin[2] / (high - estimate)[2] < 1.3


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 3, 5, 10, 30])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_they_cover_in_random_groupings(size, is_clustered):
    """Most documents have no weight on most topics, so a small group often has none at all."""
    random = np.random.default_rng(size)
    clusters = np.repeat(np.arange(200), random.integers(1, 9, 200) if is_clustered else 1)
    leanings = random.dirichlet(np.full(8, 0.1), 200)[clusters]
    weights = random.multinomial(3, leanings) / 3
    covers = []
    for _ in range(200):
        found = regress(weights, clusters, np.isin(clusters, random.choice(200, size, False)))
        covers.append(abs(found.estimate[1]) <= found.margin[1])
    assert np.mean(covers, axis=0).min() >= 0.9


def test_a_real_difference_of_a_small_group_is_found():
    random, is_inside = np.random.default_rng(0), np.arange(300) < 5
    weights = random.dirichlet([1, 9], 300)
    weights[is_inside] = random.dirichlet([12, 8], 5)
    assert (regress(weights, np.arange(300), is_inside).p_value[1] < 0.01).all()


def test_batches_of_documents_and_of_combinations_change_nothing():
    """So many topics cut the documents into batches, and so many combinations are cut too."""
    random, n = np.random.default_rng(0), 4500
    weights, clusters = random.random((n, 500)), random.permutation(np.arange(n) // 30)
    columns = clusters % 2, random.normal(size=n)
    whole = np.array(regress(weights[:, :2], clusters, *columns))
    design = np.column_stack([np.ones(n), *columns])
    np.testing.assert_allclose(whole[0], np.linalg.lstsq(design, weights[:, :2])[0])
    np.testing.assert_allclose(np.array(regress(weights, clusters, *columns))[..., :2], whole, 1e-8)
    repeated = regress(
        weights[:, :2], clusters, *columns, combinations=np.tile(np.eye(3), (160, 1))
    )
    np.testing.assert_allclose(np.array(repeated)[:, -3:], whole, 1e-8)
