"""The best split of a document, against a dense twin."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from helpers.fixed import model_of, random_topic
from scipy.stats import poisson

import dask_apm
from dask_apm.formulas.pieces.component import Component
from dask_apm.topics.splitter import splitter_of

K, P = 3, 6
CONSTANTS = [0.02, -0.01, 0.0]
TOPICS = [
    topic._replace(nodes=topic.nodes + 3 * (np.arange(P) // 2 == j), mean_length=4.0 + 3 * j)
    for j, topic in enumerate(random_topic(P, "mixed", seed) for seed in range(K))
]


def splitter(kind="lpmrf", constants=CONSTANTS):
    components = [
        Component(topic.nodes, sp.csr_array(topic.edges), *topic[2:], constant)
        for topic, constant in zip(TOPICS, constants, strict=True)
    ]
    return splitter_of(kind, None, *components)


def likelihood(parts):
    """`parts` is [document ×] topic × word."""
    return sum(TOPICS[j].approximate(parts[..., j, :], CONSTANTS[j]) for j in range(K))


def unfold(parts):
    return parts.toarray().reshape(-1, K, P)


@pytest.fixture(scope="module")
def start():
    random = np.random.default_rng(0)
    return random.poisson(random.exponential(0.8, (50, K, P))) * (np.arange(50) != 4)[:, None, None]


def test_a_split_sums_to_its_counts_and_no_move_is_left(start):
    counts = start.sum(axis=1)
    for first in (None, sp.csr_array(start.reshape(50, -1))):
        split = splitter().split(sp.csr_array(counts), first)
        parts = unfold(split.parts)
        np.testing.assert_array_equal(parts.sum(axis=1), counts)
        assert parts.min() == 0
        assert np.mean(parts.any(axis=2).sum(axis=1) > 1) > 0.5
        np.testing.assert_allclose(split.log_likelihood, likelihood(parts), atol=1e-10)

        whole = [likelihood(counts[:, None] * row[:, None]) for row in np.eye(K, dtype=int)]
        before = np.max(whole, axis=0) if first is None else likelihood(start)
        np.testing.assert_allclose(split.gain, split.log_likelihood - before, atol=1e-10)
        assert split.gain.min() >= 0
        for (source, target), word in itertools.product(
            itertools.permutations(range(K), 2), range(P)
        ):
            for amount in range(1, parts[:, source, word].max() + 1):
                rows = parts[:, source, word] >= amount
                moved = parts[rows]
                moved[:, [source, target], word] += [-amount, amount]
                assert np.all(likelihood(moved) <= split.log_likelihood[rows] + 1e-9)


def test_huge_counts_are_split_as_finely():
    counts = np.array([[40_000, 3, 25_000, 0, 35_000, 77]])
    split = splitter().split(sp.csr_array(counts))
    (parts,) = unfold(split.parts)
    np.testing.assert_array_equal(parts.sum(axis=0), counts[0])
    for (source, target), word in itertools.product(itertools.permutations(range(K), 2), range(P)):
        moved = np.repeat(parts[None], parts[source, word], axis=0)
        moved[:, [source, target], word] += np.arange(1, len(moved) + 1)[:, None] * [-1, 1]
        assert np.all(likelihood(moved) <= split.log_likelihood[0] + 1e-6)


@pytest.mark.parametrize("kind", ["lpmrf", "lpmrf-mixture"])
def test_rates_weights_and_pseudo_likelihood(start, kind):
    counts, model = start.sum(axis=1), model_of(*TOPICS, model=kind)
    constants = model.dataset.partition_constant.values
    parts = unfold(splitter(kind, constants).split(sp.csr_array(counts)).parts)
    weights = parts.sum(axis=2) + ~counts.any(axis=1, keepdims=True)
    weights = weights / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.transform(counts), weights)

    chances = [
        [t.next_word(part) for t, part in zip(TOPICS, split, strict=True)] for split in parts
    ]
    rates = np.einsum("ij,ijs->is", weights, chances)
    np.testing.assert_allclose(model.log_rates(counts), np.log(rates))
    expected = poisson.logpmf(counts, counts.sum(axis=1, keepdims=True) * rates).sum(axis=1)
    np.testing.assert_allclose(dask_apm.pseudo_likelihood(model, counts).log_likelihood, expected)


@pytest.mark.filterwarnings("ignore::dask_apm.RefutedWarning")
def test_a_document_does_not_depend_on_its_company(start):
    counts, model = start.sum(axis=1), model_of(*TOPICS)
    company = np.vstack([np.full(P, 20_000), counts[::-1]])
    for score in (
        model.transform,
        model.log_rates,
        lambda some: dask_apm.perplexity(model, some, n_chains=4).log_likelihood,
    ):
        np.testing.assert_array_equal(score(counts[:9]), score(company).values[:-10:-1])
