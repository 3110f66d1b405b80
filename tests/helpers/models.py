"""Generated corpora, and the model's formulas again in plain dense numpy."""

import contextlib
import dataclasses
import re
import tarfile
from typing import NamedTuple

import numpy as np
import pytest
from scipy.stats import gmean

import dask_apm
from dask_apm.formulas.lookup import formula_named
from helpers import ROOT


def word_names(n_words):
    return [f"w{number}" for number in range(n_words)]


ODD = [
    "</script>",
    "=SUM(A1)",
    "a&b",
    "$x$",
    "كتاب",
    "主题",
    "-1",
    "'tis",
    '"a,b"',
    "@x",
    "$\\bad$",
]


class Planted(NamedTuple):
    counts: np.ndarray
    topics: np.ndarray
    edges: list


def planted_corpus(n_documents, n_words, n_edges, seed, n_topics=3, n_shared=0):
    """Gibbs samples of one Poisson MRF per topic, each with its own random pairs of words.

    `n_shared` more pairs attract each other in all topics, and as many repel each other.
    Counts are cut at 5, since positive edges would otherwise send them to infinity.
    """
    random = np.random.default_rng(seed)
    nodes = random.normal(-1.0, 0.4, (n_topics, n_words))
    graphs, edges = np.zeros((n_topics, n_words, n_words)), []
    for graph in graphs:
        left, right = random.permutation(n_words)[: 2 * n_edges].reshape(2, -1)
        graph[left, right] = graph[right, left] = 0.45
        edges.append({frozenset(pair) for pair in zip(left.tolist(), right.tolist(), strict=True)})
    for weight in (0.45, -2) if n_shared else ():
        left, right = random.permutation(n_words)[: 2 * n_shared].reshape(2, -1)
        graphs[:, left, right] = graphs[:, right, left] = weight
    topics = random.integers(n_topics, size=n_documents)
    counts = np.zeros((n_documents, n_words), int)
    for _ in range(20):
        for word in range(n_words):
            near = np.flatnonzero(graphs[:, word].any(axis=0))
            pull = np.sum(counts[:, near] * graphs[:, word, near][topics], axis=1)
            log_rate = nodes[topics, word] + pull
            counts[:, word] = np.minimum(random.poisson(np.exp(log_rate)), 5)
    return Planted(counts, topics, edges)


def dense(array):
    values = array.compute().data
    return values.todense() if hasattr(values, "todense") else values


def assert_same_model(left, right, tolerance=1e-8):
    # One computation for each model reads every stored array once.
    ours, theirs = (model.dataset.compute(scheduler="sync") for model in (left, right))
    for name in ours.data_vars:
        found, expected = dense(ours[name]), dense(theirs[name])
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=name)
    np.testing.assert_allclose(left.history.objective, right.history.objective, rtol=tolerance)


@contextlib.contextmanager
def changed_formula(module, **changes):
    """Fits take the formula of this module with some of its choices changed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "FORMULA", dataclasses.replace(module.FORMULA, **changes))
        formula_named.cache_clear()
        try:
            yield
        finally:
            formula_named.cache_clear()


def topic_counts(counts, topics, alpha, accuracy):
    used, moves = np.zeros((len(counts), len(topics))), np.ones((len(counts), 1), bool)
    for _ in range(500):
        new = (used + alpha) * ((counts / ((used + alpha) @ topics)) @ topics.T)
        is_large = abs(new - used).max(axis=1, keepdims=True) > accuracy
        used, moves = np.where(moves, new, used), moves & is_large
        if not moves.any():
            break
    return used


def prior_weights(counts, topics, accuracy=1e-3):
    """Of documents that are not empty."""
    used = topic_counts(np.sqrt(counts), topics, 0.5, accuracy)
    weights = np.where(used.max(axis=1, keepdims=True) > 0.5, np.maximum(used - 0.5, 0), used)
    return weights / weights.sum(axis=1, keepdims=True)


def few_prior_weights(counts, topics):
    weights = prior_weights(counts, topics, 0.02)
    for row in weights:
        if np.count_nonzero(row) > 12:
            order = np.argsort(-row, kind="stable")
            row[order[:12]] += row[order[12:]].sum() / 12
            row[order[12:]] = 0
    return weights


def settled_topics(counts, weights):
    """By topic and word: robust-3's δ, whether it owns the word, and whether that has a node."""
    roots = np.sqrt(counts)
    found = weights.T @ roots
    expected = np.outer(found.sum(axis=1), roots.sum(axis=0)) / roots.sum()
    typical = ((weights**2).T @ roots).sum(axis=1, keepdims=True) / found.sum(axis=1, keepdims=True)
    stretch = (np.sqrt(expected) + 2.5) / (typical * np.sqrt(expected) + 2.5)
    ranks = np.argsort(-found, axis=0, kind="stable").argsort(axis=0)
    is_common = np.argsort(-found, axis=1, kind="stable").argsort(axis=1) < 100
    has_node = is_common & (ranks < min(8, len(found) - 1))
    return stretch * np.log((found + 0.5) / (expected + 0.5)), ranks < 8, has_node


class Twin:
    """A fitted model's objective and gradients, on the counts that it was fitted to."""

    def __init__(self, model, counts, weights=None):
        dataset = model.dataset
        robust = dataset.attrs["formula"] != "paper"
        self.rows = counts.sum(axis=1) > 0 if robust else np.ones(len(counts), bool)
        self.x = x = counts[self.rows].astype(float)
        self.weights = (dataset.weights.values if weights is None else weights)[self.rows]
        self.nodes, self.coefficients = dataset.nodes.values, dense(dataset.coefficients)
        self.penalty, (n, p), k = dataset.attrs["penalty"], x.shape, len(self.nodes)
        self.offsets, self.z, self.scale, self.edge_ridge = 0.0, x, np.ones((p, p)), 0.0
        self.layers, self.layer_weights = self.coefficients, self.weights
        self.shifts, self.node_ridges = np.zeros((k, p)), np.zeros((k, p))
        if robust:
            mean_length = x.sum() / n
            relative = x.sum(axis=1, keepdims=True) / mean_length
            self.offsets, self.z = np.log(relative), np.sqrt(x / relative)
            word, neighbor = (v.mean(axis=0) + 1.5 / np.sqrt(n) for v in (x, self.z**2))
            self.scale = np.outer(word**0.5, neighbor ** (1 / 3) * gmean(neighbor) ** (1 / 6))
            self.edge_ridge = 0.15 * mean_length / n
            self.shifts, self.node_ridges = self.nodes - np.log(x.mean(axis=0)), 0.5 / n
        if robust and k > 1:
            shared = dense(dataset.shared_coefficients)
            self.layers = np.concatenate([self.coefficients - shared, [shared]])
            self.layer_weights = np.column_stack([self.weights, np.ones(n)])
            # The shared node is not stored: it lies where the ridge is least.
            ridge = 0.5 + np.sqrt(x.sum(axis=0) / k)
            common = ridge * self.shifts.sum(axis=0) / (0.5 + k * ridge)
            self.shifts = np.vstack([self.shifts - common, common])
            self.node_ridges = np.vstack([[ridge] * k, np.full(p, 0.5)]) / n
        self.prior_weights, self.precisions = self.weights, np.zeros((n, 1))
        if dataset.attrs["formula"] == "robust-2" and k > 1:
            self.prior_weights = prior_weights(x, dataset.prior_topics.values)
            self.precisions = 2 * x.sum(axis=1, keepdims=True)
        self.is_free, self.may_link = True, np.ones((len(self.layers), 1, p))
        self.may_use = np.ones((n, k), bool)
        if dataset.attrs["formula"] == "robust-3" and k > 1:
            self.prior_weights = few_prior_weights(x, dataset.prior_topics.values)
            self.precisions, self.may_use = 2 * x.sum(axis=1, keepdims=True), self.prior_weights > 0
            deviations, self.may_link[:k, 0], self.has_node = settled_topics(x, self.prior_weights)
            fitted = self.nodes - deviations
            common = fitted.mean(axis=0, where=~self.has_node)
            self.shifts = np.vstack([fitted - common, common - np.log(x.mean(axis=0))])
            self.is_free = np.vstack([self.has_node, np.ones(p, bool)])
        self.by_topic = self.nodes[:, None] + self.z @ self.coefficients.swapaxes(1, 2)
        self.log_rates = self.offsets + np.einsum("ij,jis->is", self.weights, self.by_topic)
        self.residuals = np.exp(self.log_rates) - x

    def objective(self):
        loss = np.sum(np.exp(self.log_rates) - self.x * self.log_rates) / len(self.x)
        ridge = self.edge_ridge * np.sum(self.layers**2) + np.sum(self.node_ridges * self.shifts**2)
        loss += np.sum(self.precisions * (self.weights - self.prior_weights) ** 2) / 2 / len(self.x)
        return loss + self.penalty * np.abs(self.scale * self.layers).sum() + ridge / 2

    def node_gradient(self):
        gradient = self.layer_weights.T @ self.residuals / len(self.x)
        return (gradient + self.node_ridges * self.shifts) * self.is_free

    def violations(self):
        """How far each coefficient is from optimal, as a part of its penalty λ·c_st."""
        gradient = np.array([(self.residuals.T * w) @ self.z for w in self.layer_weights.T])
        gradient = gradient / len(self.x) + self.edge_ridge * self.layers
        gradient /= self.penalty * self.scale
        signs = np.sign(self.layers)
        violations = np.where(signs, np.abs(gradient + signs), self.may_link * np.abs(gradient) - 1)
        return np.maximum(violations, 0) * (1 - np.eye(self.x.shape[1]))

    def weight_gaps(self):
        """The duality gap of each document: at most this much is left for its weights to gain."""
        gradient = np.einsum("is,jis->ij", self.residuals, self.by_topic)
        gradient += self.precisions * (self.weights - self.prior_weights)
        least = gradient.min(axis=1, where=self.may_use, initial=np.inf)
        return np.sum(gradient * self.weights, axis=1) - least


def code_blocks(language, *pages):
    text = "".join((ROOT / page).read_text("utf-8") for page in pages)
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def with_shares(share, words=None, edges=None):
    """A temporary model whose topics have these shares, each row divided by its sum."""
    nodes = np.log(np.maximum(share, 1e-300)) - 1000 * (np.asarray(share) == 0)
    words = word_names(nodes.shape[1]) if words is None else words
    return dask_apm.from_parameters(nodes, edges, words=words, model="apm")


def relevant_words(model, n):
    """Each topic's first words by relevance, worked out one word at a time."""
    share, lists = model.dataset.share.to_pandas(), []
    for _, row in share.iterrows():
        gains = {word: p * np.log(p / share[word].mean()) for word, p in row.items() if p > 0}
        lists.append(sorted(gains, key=gains.get, reverse=True)[:n])
    return lists


def released_stores(version, folder):
    """A copy of the stores that an earlier format wrote."""
    with tarfile.open(ROOT / f"tests/formats/version-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
