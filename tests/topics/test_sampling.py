"""Models from parameters, and their samples against enumeration."""

import numpy as np
import pytest
import scipy.sparse as sp
import sparse
from helpers.fixed import SIGNS, Topic, all_counts, chi_squared, model_of, random_topic
from helpers.models import assert_same_model, dense
from scipy.special import softmax
from scipy.stats import betabinom, poisson

import dask_apm
from dask_apm.kernels.sampling import alias_table

LEVEL = 1e-3


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize(
    ("n_words", "length"),
    [(5, 4), *(pytest.param(n_words, 12, marks=pytest.mark.slow) for n_words in (3, 5))],
)
def test_frequencies_at_a_length(sign, n_words, length):
    topic = random_topic(n_words, sign, 3)
    samples = model_of(topic).sample(4000, length=length, n_sweeps=30).toarray()
    outcomes = all_counts(n_words, length)
    assert chi_squared(samples, outcomes, np.exp(topic.exact(outcomes))) > LEVEL
    edge_free = topic._replace(edges=0 * topic.edges)
    assert chi_squared(samples, outcomes, np.exp(edge_free.exact(outcomes))) < LEVEL


@pytest.mark.slow
def test_frequencies_over_several_blocks_of_words():
    topic = random_topic(150, "mixed", 0, size=1.5)
    chances = np.exp(topic.nodes[:, None] + topic.nodes + 2 * topic.weighting(2) * topic.edges)
    samples = model_of(topic).sample(4000, length=2, n_sweeps=5)
    # One of each document's two tokens, at random.
    tokens = np.repeat(samples.indices, samples.data).reshape(-1, 2)
    words = tokens[np.arange(4000), np.random.default_rng(0).integers(2, size=4000)]
    assert (
        chi_squared(words[:, None], np.arange(150)[:, None], softmax(np.log(chances.sum(0))))
        > LEVEL
    )


@pytest.mark.slow
def test_the_whole_generative_process():
    topics = [random_topic(2, sign, 0, 0.6)._replace(mean_length=4) for sign in SIGNS][:2]
    topics[1] = topics[1]._replace(nodes=np.array([2.0, 0.0]))
    table = np.zeros((25, 25))
    parts = [
        [(x, np.exp(t.exact(x))) for n in range(25) for x in [all_counts(2, n)]] for t in topics
    ]
    for length in range(25):
        for m in range(length + 1):
            (left, first), (right, second) = parts[0][m], parts[1][length - m]
            chance = poisson.pmf(length, 4) * betabinom.pmf(m, length, 0.5, 2)
            np.add.at(table, tuple((left[:, None] + right).T), chance * np.outer(second, first))
    samples = model_of(*topics).sample(6000, alpha=[0.5, 2], n_sweeps=20).toarray()
    assert chi_squared(samples, list(np.ndindex(25, 25)), table.ravel() / table.sum()) > LEVEL


def test_a_mixture_gives_each_document_one_topic():
    nodes = np.log([[1, 1, 1e-300, 1e-300], [1e-300, 1e-300, 1, 1]])
    model = dask_apm.from_parameters(nodes, model="multinomial-mixture", mean_length=[10, 40])
    lengths = model.sample(1000).toarray().reshape(-1, 2, 2).sum(axis=2)
    assert not lengths.prod(axis=1).any()
    np.testing.assert_allclose(np.mean(lengths > 0, axis=0), 0.5, atol=0.05)
    np.testing.assert_allclose(lengths.sum(axis=0) / np.sum(lengths > 0, axis=0), [10, 40], 0.05)
    assert model.sample(20, topic=1, length=5)[:, 2:].sum() == 100


def test_samples_follow_from_the_seed_and_the_row():
    model = model_of(random_topic(5, "mixed", 0), random_topic(5, "positive", 1))
    samples = model.sample(40, seed=1)
    assert isinstance(samples, sp.csr_array)
    assert samples.dtype.kind == "i"
    np.testing.assert_array_equal(samples.toarray()[:7], model.sample(7, seed=1).toarray())
    assert (samples != model.sample(40)).nnz
    assert model.sample(3, length=0).nnz == 0


@pytest.mark.parametrize("edge", [5.0, 900.0])
def test_overwhelming_edges_do_not_overflow(edge):
    edges = np.zeros((3, 3))
    edges[0, 1] = edges[1, 0] = edge
    samples = model_of(Topic(np.zeros(3), edges, 200)).sample(3, length=400, n_sweeps=5)
    np.testing.assert_allclose(samples.toarray(), [[200, 200, 0]] * 3, atol=1)


def test_alias_tables():
    for size in (1, 2, 7, 500):
        chances = softmax(np.random.default_rng(size).normal(0, 4, size))
        keep, alias = alias_table(chances)
        drawn = keep + np.bincount(alias, 2.0**32 - keep, size)
        np.testing.assert_allclose(drawn / 2**32 / size, chances, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_documents": 0}, "n_documents must be"),
        ({"length": -1}, "length must be"),
        ({"length": 10**9}, "at most 1,000,000"),
        ({"length": None}, "no mean_length"),
        ({"topic": 2}, "the model has 0 to 1"),
        ({"alpha": 0}, "alpha must be"),
        ({"alpha": [1, 2, 3]}, "one for each topic"),
    ],
)
def test_bad_sample_options(options, message):
    with pytest.raises(ValueError, match=message) as caught:
        dask_apm.from_parameters(np.zeros((2, 3))).sample(
            **{"n_documents": 1, "length": 1, **options}
        )
    assert isinstance(caught.value, dask_apm.Error)


@pytest.mark.parametrize("kind", [pytest.param("lpmrf", marks=pytest.mark.slow), "apm"])
def test_parameters_are_kept_in_any_form(kind, tmp_path):
    topics = [random_topic(4, "mixed", seed) for seed in range(2)]
    nodes, edges = np.array([t.nodes for t in topics]), np.array([t.edges for t in topics])
    options = {"model": kind, "words": list("abcd"), "mean_length": [5, 7], "length_scale": 1.5}
    model = dask_apm.from_parameters(nodes, edges, **options)
    dataset = model.dataset
    np.testing.assert_array_equal(dataset.nodes, nodes)
    np.testing.assert_array_equal(dense(dataset.edges), edges)
    np.testing.assert_array_equal(dataset.mean_length, [5, 7])
    assert model.top_words(1, by="share").word.tolist() == [
        *np.array(list("abcd"))[nodes.argmax(axis=1)]
    ]
    assert model.top_edges(1).weight.tolist() == edges.max(axis=(1, 2)).tolist()
    assert model.history.empty
    assert "from parameters" in repr(model)

    model.save(tmp_path / "model")
    forms = (
        edges.tolist(),
        [sp.coo_matrix(graph) for graph in edges],
        sparse.COO(edges),
        dataset.edges,
    )
    others = [dask_apm.from_parameters(dataset.nodes, form, **options) for form in forms]
    del options["words"]
    others.append(dask_apm.from_parameters(dataset.nodes.T, dataset.edges.T, **options))
    for other in [*others, dask_apm.open_model(tmp_path / "model")]:
        assert_same_model(other, model, 0)
        assert other.dataset.word.values.tolist() == list("abcd")
    with pytest.raises(ValueError, match="the same words, in one order"):
        dask_apm.from_parameters(dataset.nodes[:, ::-1], dataset.edges, **options)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes": [0, np.nan]}, "nodes must be finite"),
        ({"nodes": ["a", "b"]}, "nodes must be a rectangular array of real numbers"),
        ({"nodes": []}, "nodes must be by word"),
        ({"nodes": np.zeros((2, 2))}, "edges must be 2 of 2 × 2"),
        ({"edges": [0, 1]}, "edges must be 1 of 2 × 2"),
        ({"edges": [[0, 1], [0, 0]]}, r"symmetric; topic 0 has 1 at \(0, 1\) and 0"),
        ({"edges": np.eye(2)}, "zero diagonal"),
        ({"edges": sp.csr_array([[0, np.inf], [np.inf, 0]])}, "edges must be finite"),
        ({"model": "multinomial"}, "has no edges"),
        ({"model": "lda"}, "model must be one of"),
        ({"words": ["a"]}, "got 1 words for nodes with 2 columns"),
        ({"mean_length": None}, "give mean_length"),
        ({"mean_length": [1, 2]}, "mean_length must be"),
        ({"mean_length": 0}, "mean_length must be"),
        ({"length_scale": 0}, "length_scale must be"),
    ],
)
def test_bad_parameters(changes, message):
    good = {"nodes": [0, 0], "edges": [[0, 1], [1, 0]], "mean_length": 3}
    with pytest.raises(dask_apm.Error, match=message):
        dask_apm.from_parameters(**good | changes)
