"""Each kernel against plain numpy or another solver, with no Dask and no store."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from helpers import models

from dask_apm.fitting.solver.search import Screened, SearchRows
from dask_apm.fitting.solver.working_set import without_edges
from dask_apm.formulas.pieces.documents import plain_tile, tile_given_length
from dask_apm.formulas.pieces.layers import Layers, SharedLayers
from dask_apm.kernels import weights as w_step
from dask_apm.kernels.candidates import (
    add_block_gradient,
    add_meetings,
    screen_pairs,
    worst_violations,
)
from dask_apm.kernels.clusters import move_to_nearest, sparse_product
from dask_apm.kernels.design import (
    build_design,
    build_owned_design,
    design_bytes,
    owned_design_bytes,
)
from dask_apm.kernels.newton import (
    add_losses,
    add_statistics,
    as_statistics,
    newton_targets,
    statistics_size,
)
from dask_apm.kernels.plsa import em_pass, log_likelihood, topic_counts
from dask_apm.kernels.records import Penalties, WorkingSet
from dask_apm.kernels.vectors import EXP_LIMIT, WORD_LANES, exp_in_place, row_products
from dask_apm.kernels.weights import row_width, weighted_products, weighted_sums
from dask_apm.topics.inference import by_neighbor

N, P = 203, 37  # Neither fills a whole number of vectors.


def zero_statistics(working):
    return as_statistics(working, np.zeros(statistics_size(working)))


class Case:
    """A random tile with random parameters, and the dense matrices that they stand for."""

    def __init__(self, k):
        random = np.random.default_rng(k)
        self.k, self.x = k, random.poisson(0.3, (N, P))
        self.x[:, 3] += 1  # A column that lists every document.
        self.tile = tile_given_length(sp.csr_array(self.x), 12.0)
        relative = self.x.sum(axis=1, keepdims=True) / 12
        self.z, self.offsets = np.sqrt(self.x / relative), np.log(relative)

        # The first topics are in most documents, and the last in few.
        w = random.random((N, k)) * (random.random((N, k)) < np.geomspace(0.9, 0.05, k))
        w[w.sum(axis=1) == 0, 0] = 1
        self.w = w / w.sum(axis=1, keepdims=True)
        self.features = np.hstack([self.w, *(self.w[:, [j]] * self.z for j in range(k))])

        self.nodes = random.normal(-1, 0.5, (k, P))
        self.graphs = random.normal(0, 0.2, (k, P, P)) * (random.random((k, P, P)) < 0.15)
        self.graphs[:, np.arange(P), np.arange(P)] = self.graphs[:, 5] = 0
        rows = sp.csr_array(np.hstack([self.nodes.T, *self.graphs]))
        self.working = WorkingSet(
            np.arange(P), rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data
        )
        self.eta = self.offsets + self.features @ rows.T
        self.design = build_design(self.tile, self.w, P)
        shared = self.graphs[0] * (k % 2)  # Any part may be called shared.
        by_topic = [sp.csr_array(graph - shared) for graph in self.graphs]
        self.parameters = by_neighbor(self.nodes, by_topic, sp.csr_array(shared))

    def document_loss(self, i, w):
        eta = self.offsets[i] + w @ (self.nodes + self.graphs @ self.z[i])
        return np.sum(np.exp(eta) - self.x[i] * eta)

    def row(self, word):
        return slice(*self.working.indptr[word : word + 2])

    def hessian(self, word):
        features = self.features[:, self.working.features[self.row(word)]]
        return features.T * np.exp(self.eta[:, word]) @ features


@pytest.fixture(scope="module", params=[1, 3, 5, 19])
def case(request):
    return Case(request.param)


def test_exp_matches_numpy():
    x = np.concatenate([np.linspace(-299.9, 300, 100_001), np.linspace(-1, 1, 10_001)])
    values = x.copy()
    exp_in_place(values)
    np.testing.assert_allclose(values, np.exp(x), rtol=1e-15)


def test_exp_neither_overflows_nor_goes_subnormal():
    values = np.array([-np.inf, -1e300, -720, 0, 720, np.inf])
    exp_in_place(values)
    np.testing.assert_allclose(values, [0, 0, 0, 1, *[np.exp(EXP_LIMIT)] * 2], rtol=1e-15)


def searched(working, share):
    """Candidates that are that share of all pairs, as a table and by panel."""
    table = np.random.default_rng(0).random((P, P)) < share
    screened = Screened(np.arange(P), np.packbits(table, axis=1), table.sum(axis=1))
    search = SearchRows(working) if table.all() else screened.search(working)
    return table, search.listed(P)


def by_panel(by_word, candidates):
    """From word × topic × neighbor to the layout of the kernels."""
    padded = np.pad(by_word, [(0, -P % WORD_LANES), (0, 0), (0, 0)])
    panels = np.moveaxis(padded.reshape(-1, WORD_LANES, *by_word.shape[1:]), 1, -1)
    neighbors = np.split(candidates.neighbors, candidates.indptr[1:-1])
    return np.hstack([panel[:, t].ravel() for panel, t in zip(panels, neighbors, strict=True)])


@pytest.mark.parametrize("share", [0.05, 1])
def test_block_gradient(case, share):
    _, candidates = searched(case.working, share)
    expected = ((np.exp(case.eta) - case.x).T @ case.features[:, case.k :]).reshape(P, case.k, P)
    is_word = by_panel(np.ones(expected.shape, bool), candidates)
    gradient = np.zeros(is_word.size, np.float32)
    for _ in range(2):
        add_block_gradient(case.design, case.working, candidates, case.k, gradient)
    expected = 2 * by_panel(expected, candidates)
    np.testing.assert_allclose(gradient[is_word], expected[is_word], rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize("shared", [False, True])
def test_worst_violations(case, shared, share):
    random, n_layers = np.random.default_rng(0), case.k + shared
    by_word = random.normal(size=(P, case.k, P)).astype(np.float32)
    scales, bounds = random.uniform(0.5, 2, P).astype(np.float32), random.uniform(0, 4, P)
    is_held = np.hstack([np.ones((P, n_layers)), random.random((P, n_layers * P)) < 0.2])
    held, room = sp.csr_array(is_held), random.integers(0, 12, P)
    working = WorkingSet(
        np.arange(P), held.indptr.astype(np.int64), held.indices.astype(np.uint32), held.data
    )
    places, (table, candidates) = np.cumsum([0, *room]), searched(working, share)
    spans = (SharedLayers if shared else Layers)(case.k).spans
    gradient = by_panel(by_word, candidates)
    features, sizes = worst_violations(
        gradient, working, candidates, n_layers, spans, scales, bounds, places
    )

    layers = np.hstack([by_word, *[by_word.sum(axis=1, keepdims=True)] * shared])
    all_sizes = (abs(layers) / scales * (table * (1 - np.eye(P)))[:, None]).reshape(P, -1)
    for word, row in enumerate(all_sizes * (1 - is_held[:, n_layers:])):
        worst = [at for at in np.argsort(-row)[: room[word]] if row[at] > bounds[word]]
        found = slice(*places[word : word + 2])
        chosen = np.setdiff1d(features[found], 0) - n_layers
        np.testing.assert_array_equal(np.sort(row[chosen]), np.sort(row[worst]))
        assert sizes[found].sum() == pytest.approx(row[worst].sum(), rel=1e-5)


@pytest.mark.slow
def test_worst_violations_stay_within_a_last_panel_that_is_not_full():
    search = SearchRows(without_edges(np.zeros((1, P))))
    candidates, ones = search.listed(P), np.ones(P, np.float32)
    gradient = np.ones(candidates.neighbors.size * WORD_LANES, np.float32)
    given = search.working, candidates, 1, Layers(1).spans, ones, np.zeros(P), np.arange(P + 1)
    features, _ = numba.njit(boundscheck=True)(worst_violations.py_func)(gradient, *given)
    assert features.tolist() == [2] + [1] * (P - 1)


@pytest.mark.parametrize("is_thorough", [True, False])
def test_a_design_with_fixed_nodes_and_owned_neighbors(case, is_thorough):
    random, n_owners = np.random.default_rng(0), min(case.k, 2)
    owners = np.argsort(random.random((case.k, P)), axis=0)[:n_owners].copy()
    fixed = case.nodes.T.copy()
    design = build_owned_design(case.tile, case.w, fixed, owners, is_thorough=is_thorough)

    def features(weights):
        return np.hstack([np.ones((N, 1)), case.z, *(weights[:, row] * case.z for row in owners)])

    values = random.normal(0, 0.2, (P, 1 + (1 + n_owners) * P))
    values[:, 1:] *= random.random(values[:, 1:].shape) < 0.1
    rows = sp.csr_array(values)
    layout = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data
    working = WorkingSet(np.arange(P), *layout)
    eta = case.offsets + case.w @ case.nodes + features(case.w) @ values.T
    sums = zero_statistics(working)
    add_statistics(design, working, 1, sums)
    np.testing.assert_allclose(sums.loss, np.sum(np.exp(eta) - case.x * eta, axis=0))
    gradient = (np.exp(eta) - case.x).T @ features(case.w)
    np.testing.assert_allclose(sums.gradient, gradient[values != 0], atol=1e-11)
    held = features(case.w)[:, values[0] != 0]
    hessian = (held.T * np.exp(eta[:, 0]) @ held)[np.tril_indices(held.shape[1])]
    np.testing.assert_allclose(sums.hessian[: hessian.size], hessian, atol=1e-11)

    seen = case.w * (is_thorough | (case.w == case.w.max(axis=1, keepdims=True)))
    expected = ((np.exp(eta) - case.x).T @ features(seen)[:, 1:]).reshape(P, -1, P)
    _, candidates = searched(working, 0.3)
    is_word = by_panel(np.ones(expected.shape, bool), candidates)
    found = np.zeros(is_word.size, np.float32)
    add_block_gradient(design, working, candidates, 1 + n_owners, found)
    np.testing.assert_allclose(found[is_word], by_panel(expected, candidates)[is_word], atol=1e-3)

    arrays = [array for part in design for array in (part if isinstance(part, tuple) else [part])]
    size = sum(np.asarray(array).nbytes for array in arrays) - fixed.nbytes
    used = (case.w > 0).sum(axis=1).mean()
    assert 0.9 < owned_design_bytes(case.tile.words.size, N, used, P, n_owners) / size < 2


def test_meetings(case):
    words, sums = np.array([7, 3, 30]), np.zeros((4, P), np.float32)
    add_meetings(case.design, words, sums)
    expected = np.hstack([case.x[:, words], np.exp(case.offsets)]).T @ case.z
    np.testing.assert_allclose(sums, expected, rtol=1e-5)

    factors, bounds = np.float32([0.1, 0.5, 0.2]), np.float32([30, 150, 40])
    scales = np.linspace(0.5, 2, P, dtype=np.float32)
    pays = expected[:-1] + np.outer(factors, expected[-1]) > np.outer(bounds, scales)
    assert 0.1 < pays.mean() < 0.9
    np.testing.assert_array_equal(screen_pairs(sums, factors, bounds, scales), pays)


def test_statistics_add_up(case):
    sums, losses = zero_statistics(case.working), np.zeros(P)
    for part in (slice(0, 60), slice(60, N)):
        tile = tile_given_length(sp.csr_array(case.x[part]), 12.0)
        design = build_design(tile, case.w[part], P)
        add_statistics(design, case.working, case.k, sums)
        add_losses(design, case.working, losses)

    np.testing.assert_allclose(sums.loss, np.sum(np.exp(case.eta) - case.x * case.eta, axis=0))
    np.testing.assert_array_equal(losses, sums.loss)
    gradient = (np.exp(case.eta) - case.x).T @ case.features
    for word in range(P):
        row, hessian = case.row(word), case.hessian(word)
        expected = gradient[word, case.working.features[row]]
        np.testing.assert_allclose(sums.gradient[row], expected, atol=1e-11)
        packed = sums.hessian[slice(*sums.hessian_start[word : word + 2])]
        np.testing.assert_allclose(packed, hessian[np.tril_indices(len(hessian))], atol=1e-11)


def test_newton_targets_minimise_the_quadratic(case):
    working, sums = case.working, zero_statistics(case.working)
    add_statistics(case.design, working, case.k, sums)
    lasso, ones = 2.0 * (working.features >= case.k), np.ones(working.values.size)
    targets, promised = newton_targets(working, case.k, sums, Penalties(lasso, ones, -ones))
    for word in range(P):
        row = case.row(word)
        old, new = working.values[row], targets[row]
        gradient = sums.gradient[row] + old + 1
        slope = gradient + (case.hessian(word) + np.eye(old.size)) @ (new - old)
        off = np.where(new, abs(slope + lasso[row] * np.sign(new)), abs(slope) - lasso[row])
        assert off.max() < 0.01 * abs(gradient).max()
        change = gradient @ (new - old) + lasso[row] @ (abs(new) - abs(old))
        assert promised[word] == pytest.approx(-change)


def test_log_rates(case):
    np.testing.assert_allclose(w_step.log_rates(case.tile, case.parameters, case.w), case.eta)


def test_document_losses(case):
    expected = [case.document_loss(i, weights) for i, weights in enumerate(case.w)]
    np.testing.assert_allclose(w_step.document_losses(case.tile, case.parameters, case.w), expected)


@pytest.mark.parametrize("pull", [0.0, 0.7])
def test_weights_are_as_good_as_slsqp(case, pull):
    weights, prior = case.w.copy(), case.w[::-1].copy()

    def objective(i, w):
        return case.document_loss(i, w) + pull * case.x[i].sum() * np.sum((w - prior[i]) ** 2) / 2

    tile = case.tile._replace(prior_weights=prior, pull=pull)
    loss = w_step.improve_weights(tile, case.parameters, weights, 1e-10)
    assert loss == pytest.approx(sum(objective(i, weights[i]) for i in range(N)))
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1, rtol=1e-12)
    for i in range(0, N, 50):
        other = scipy.optimize.minimize(
            lambda w, i=i: objective(i, w),
            np.full(case.k, 1 / case.k),
            method="SLSQP",
            bounds=[(0, 1)] * case.k,
            constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
            tol=1e-12,
        )
        assert objective(i, weights[i]) == pytest.approx(other.fun, abs=1e-7)


@numba.njit
def sums_and_products(rows, chosen, rates):
    return weighted_sums(rows, chosen, rates), weighted_products(rows, chosen, rates)


@pytest.mark.parametrize("n_chosen", range(1, 10))
def test_weighted_sums_and_products(n_chosen):
    """Any number of rows, whether or not they fill the registers, over several stretches."""
    random = np.random.default_rng(n_chosen)
    rows = random.normal(size=(11, row_width(600)))
    chosen, rates = np.sort(random.choice(11, n_chosen, replace=False)), random.random(len(rows.T))
    sums, products = sums_and_products(rows, chosen, rates)
    np.testing.assert_allclose(sums, rows[chosen] @ rates)
    np.testing.assert_allclose(products, rows[chosen] * rates @ rows[chosen].T)


def test_weights_recover_from_a_start_that_overflows():
    tile = plain_tile(sp.csr_array([[2000, 1]]), 1.0)
    graphs = [sp.csr_array([[0, 0], [1.0, 0]]), sp.csr_array((2, 2))]
    weights = np.array([[0.5, 0.5]])
    parameters = by_neighbor(np.array([[0, -2.0]] * 2), graphs, sp.csr_array((2, 2)))
    w_step.improve_weights(tile, parameters, weights, 1e-12)
    np.testing.assert_allclose(weights, [[0.001, 0.999]], rtol=1e-4)  # −2 + 2000·w = log 1


def test_assignment_is_the_best_corner(case):
    weights, corners = case.w.copy(), np.eye(case.k)
    loss = w_step.assign_topics(case.tile, case.parameters, weights)
    losses = np.array([[case.document_loss(i, corner) for corner in corners] for i in range(N)])
    np.testing.assert_array_equal(weights, corners[losses.argmin(axis=1)])
    assert loss == pytest.approx(losses.min(axis=1).sum())


def test_confined_weights_are_those_of_a_model_with_only_the_prior_s_topics(case):
    prior = case.w[::-1].copy()
    tile, weights = (
        case.tile._replace(prior_weights=prior, pull=0.7, is_confined=True),
        prior.copy(),
    )
    w_step.improve_weights(tile, case.parameters, weights, 1e-10)
    corners = prior.copy()
    w_step.assign_topics(tile, case.parameters, corners)
    assert not (weights + corners)[prior == 0].any()
    for i in range(0, N, 20):
        kept = np.flatnonzero(prior[i])
        graphs = [sp.csr_array(graph) for graph in case.graphs[kept]]
        fewer = by_neighbor(case.nodes[kept], graphs, sp.csr_array((P, P)))
        expected = prior[i, kept][None].copy()
        alone = tile_given_length(sp.csr_array(case.x[[i]]), 12.0)
        alone = alone._replace(prior_weights=expected.copy(), pull=0.7)
        w_step.improve_weights(alone, fewer, expected, 1e-10)
        np.testing.assert_allclose(weights[i, kept], expected[0], atol=1e-7)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_products(case, dtype, error):
    nodes = case.nodes.astype(dtype)
    np.testing.assert_allclose(row_products(nodes, case.eta), case.nodes @ case.eta.T, error, error)
    found = sparse_product(sp.csr_array(case.x), nodes.T)
    np.testing.assert_allclose(found, case.x @ case.nodes.T, error, error)
    assert found.dtype == row_products(nodes, case.eta).dtype == dtype


def test_points_move_to_their_nearest_centers(case):
    clusters, sums = np.full(N, -1), np.zeros((case.k, P))
    for centers in (case.nodes, case.nodes[::-1], case.nodes[::-1]):
        nearness, before = centers @ case.z.T, clusters.copy()
        n_moved = move_to_nearest(case.z, nearness, clusters, sums)
        np.testing.assert_array_equal(clusters, nearness.argmax(axis=0))
        np.testing.assert_allclose(sums, np.eye(case.k)[clusters].T @ case.z, atol=1e-11)
        assert n_moved == np.count_nonzero(before != clusters)


def test_topic_counts(case):
    topics = np.random.default_rng(0).dirichlet(np.ones(P), case.k)
    found = topic_counts(case.tile, topics.T.copy(), 0.2, 0.01)
    np.testing.assert_allclose(found, models.topic_counts(case.x, topics, 0.2, 0.01))
    np.testing.assert_allclose(found.sum(axis=1), case.x.sum(axis=1))


@pytest.mark.parametrize("discount", [0.0, 2.0])
def test_em_pass(case, discount):
    by_word = np.random.default_rng(0).dirichlet(np.ones(P), case.k).T.copy()
    chances = case.w @ by_word.T
    likelihood = log_likelihood(case.tile, by_word, case.w)
    assert likelihood == pytest.approx(np.sum(case.x * np.log(chances)))

    weights, expected = case.w.copy(), np.zeros((P, case.k))
    em_pass(case.tile, by_word, weights, expected, discount)
    parts = (case.x / chances)[:, :, None] * case.w[:, None] * by_word
    np.testing.assert_allclose(expected, parts.sum(axis=0))
    used = parts.sum(axis=1)
    kept = used**2 / (used + discount) if discount else used
    np.testing.assert_allclose(weights, kept / kept.sum(axis=1, keepdims=True), atol=1e-11)


def test_the_plan_knows_the_size_of_a_design(case):
    design = case.design
    arrays = [array for part in design for array in (part if isinstance(part, tuple) else [part])]
    estimate = design_bytes(case.tile.words.size, case.w.shape, (case.w > 0).sum(1).mean(), P)
    assert 0.9 < estimate / sum(np.asarray(array).nbytes for array in arrays) < 1.5


@pytest.mark.slow
def test_all_of_these_on_a_cpu_without_vector_extensions():
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not vector_extensions"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
