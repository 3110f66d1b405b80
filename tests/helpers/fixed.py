"""The fixed-length model again, by enumeration and in plain dense numpy."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, softmax
from scipy.stats import chisquare

import dask_apm
from helpers.models import dense

SIGNS = {"positive": (0, 1), "negative": (-1, 0), "mixed": (-1, 1)}


def all_counts(n_words, length):
    draws = itertools.combinations_with_replacement(range(n_words), length)
    return np.array([np.bincount(np.array(words, int), minlength=n_words) for words in draws])


class Topic(NamedTuple):
    nodes: np.ndarray
    edges: np.ndarray
    mean_length: float = 6.0
    length_scale: float = 2.0

    def weighting(self, length):
        return 1 / (1 + (length / (self.length_scale * self.mean_length)) ** 2)

    def unnormalised(self, x):
        energy = self.weighting(x.sum(axis=-1)) * np.sum(x @ self.edges * x, axis=-1)
        return x @ self.nodes + energy - gammaln(x + 1).sum(axis=-1)

    def log_partition(self, length):
        return logsumexp(self.unnormalised(all_counts(self.nodes.size, length)))

    def exact(self, x):
        lengths, places = np.unique(x.sum(axis=-1), return_inverse=True)
        return self.unnormalised(x) - np.array([*map(self.log_partition, lengths)])[places]

    def approximate(self, x, constant):
        length = x.sum(axis=-1)
        partition = length * logsumexp(self.nodes) - gammaln(length + 1)
        return self.unnormalised(x) - partition - constant * self.weighting(length) * length**2

    def next_word(self, x):
        return softmax(self.nodes + 2 * self.weighting(x.sum() + 1) * (self.edges @ x))


def random_topic(n_words, sign, seed, size=0.25):
    """Its nodes are not normalised."""
    random = np.random.default_rng([seed, n_words])
    upper = np.triu(size * random.uniform(*SIGNS[sign], (n_words, n_words)), 1)
    return Topic(random.normal(0.3, 0.6, n_words), upper + upper.T)


def model_of(*topics, **options):
    nodes, edges, mean_lengths, scales = zip(*topics, strict=True)
    return dask_apm.from_parameters(
        nodes, edges, mean_length=mean_lengths, length_scale=scales[0], **options
    )


def topics_of(model):
    dataset = model.dataset
    parts = zip(dataset.nodes.values, dense(dataset.edges), dataset.mean_length.values, strict=True)
    return [Topic(*part, dataset.attrs["length_scale"] or 1.0) for part in parts]


def chi_squared(samples, outcomes, chances):
    """The p-value, with the outcomes that are expected under five times taken as one."""
    place = {tuple(outcome): number for number, outcome in enumerate(outcomes)}
    seen = np.bincount([place[tuple(row)] for row in samples], minlength=len(outcomes))
    expected = chances * len(samples)
    cells = np.unique(np.where(expected < 5, -1, np.arange(seen.size)), return_inverse=True)[1]
    return chisquare(np.bincount(cells, seen), np.bincount(cells, expected)).pvalue


def subject_corpus(n_documents, seed, n_words=60, length=30):
    """Three subjects, each with its own third of the words and two pairs that go together.

    A quarter of the documents blend two. Returns the counts, the main subjects and the pairs.
    """
    random, third = np.random.default_rng(seed), n_words // 3
    chances = np.where(np.arange(n_words) // third == np.arange(3)[:, None], 1.0, 0.03)
    chances *= random.uniform(0.5, 1.5, n_words)
    pairs = [[(first, first + 1), (first + 2, first + 3)] for first in range(0, 3 * third, third)]
    subjects, counts = random.integers(3, size=n_documents), np.zeros((n_documents, n_words), int)
    for row, subject in zip(counts, subjects, strict=True):
        for part, size in ((subject, length), ((subject + 1) % 3, (random.random() < 0.25) * 12)):
            odds = chances[part].copy()
            for pair in pairs[part]:
                odds[list(pair)] *= random.choice([0.1, 2.0])
            row += random.multinomial(random.poisson(size), odds / odds.sum())
    return counts, subjects, pairs
