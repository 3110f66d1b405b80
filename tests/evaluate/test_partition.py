"""The log partition, perplexity and exact probabilities, against enumeration."""

import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr
from helpers.fixed import SIGNS, Topic, all_counts, model_of, random_topic
from helpers.models import word_names
from scipy.special import gammaln, logsumexp, softmax
from scipy.stats import multinomial

import dask_apm
from dask_apm import RefutedWarning

LENGTHS = list(range(13))


def exact_partitions(topics, lengths=LENGTHS):
    return np.array([[topic.log_partition(length) for length in lengths] for topic in topics])


@pytest.mark.parametrize("n_words", [2, 3, 5])
def test_estimates_and_bounds(n_words):
    topics = [random_topic(n_words, sign, seed) for sign in SIGNS for seed in range(2)]
    result, exact = dask_apm.log_partition(model_of(*topics), LENGTHS), exact_partitions(topics)
    assert result.estimate.dims == ("topic", "length")
    assert np.all(abs(result.estimate - exact) <= 4 * result.std_error + 1e-12)
    assert result.std_error.max() < 0.05
    assert np.all(result.lower_bound <= exact + 1e-12)
    assert np.all(result.lower_bound >= exact - 1)
    assert np.all(result.upper_bound >= exact - 1e-12)
    assert not result.refuted.any()

    lengths, topic = np.array(LENGTHS), topics[0]
    largest = topic.weighting(lengths) * lengths**2 * np.linalg.eigvalsh(topic.edges)[-1]
    base = lengths * logsumexp(topic.nodes) - gammaln(lengths + 1)
    np.testing.assert_allclose(result.upper_bound[0], base + largest)
    np.testing.assert_allclose(result.multinomial[0], base)


@pytest.mark.slow
def test_the_standard_error_is_the_error():
    topic = random_topic(5, "mixed", 0)
    model, exact = model_of(topic), topic.log_partition(12)
    results = [dask_apm.log_partition(model, 12, n_sweeps=32, seed=seed) for seed in range(40)]
    scores = np.array([((result.estimate - exact) / result.std_error).item() for result in results])
    assert abs(scores.mean()) < 0.5
    assert 0.7 < scores.std() < 1.4
    sizes = np.array([result.effective_sample_size.item() for result in results])
    errors = np.array([result.std_error.item() for result in results])
    np.testing.assert_allclose(errors**2, (100 / sizes - 1) / 99)


@pytest.mark.slow
def test_many_chains_show_no_bias():
    topic = random_topic(4, "mixed", 1)
    result = dask_apm.log_partition(model_of(topic), [3, 12], n_chains=8000, n_sweeps=20)
    assert result.std_error.max() < 0.01
    assert np.all(abs(result.estimate - exact_partitions([topic], [3, 12])) < 3 * result.std_error)


def test_exact_without_edges():
    nodes, lengths = np.array([0.5, -1.0, 2.0]), np.array([0, 1, 7, 10**6])
    result = dask_apm.log_partition(dask_apm.from_parameters(nodes), lengths).isel(topic=0)
    for name in ("estimate", "lower_bound", "upper_bound", "approximation"):
        np.testing.assert_allclose(result[name], lengths * logsumexp(nodes) - gammaln(lengths + 1))
    assert not result.std_error.any()
    assert not result.refuted.any()


def test_the_approximation_is_the_published_one():
    topic = random_topic(5, "positive", 0)._replace(mean_length=20.5)
    result = dask_apm.log_partition(model_of(topic)).isel(topic=0)
    lengths = np.ceil(20.5 * np.linspace(0.5, 3, 50))
    np.testing.assert_array_equal(result.length, lengths)
    shape = topic.weighting(lengths) * lengths**2
    constant = ((result.estimate - result.multinomial + 2 * result.spread) / shape).max().item()
    assert result.constant == pytest.approx(constant)
    np.testing.assert_allclose(result.approximation, result.multinomial + constant * shape)


@pytest.mark.filterwarnings("ignore::dask_apm.RefutedWarning")  # from so few chains
def test_a_result_does_not_depend_on_what_else_is_asked():
    model = model_of(random_topic(5, "mixed", 0), random_topic(5, "negative", 1))
    lengths = [9, 2049, 0, *range(100, 20, -1)]
    every = dask_apm.log_partition(model, lengths, n_chains=3, n_sweeps=64)
    assert list(every.length) == lengths
    second = model.dataset.sel(topic=1)
    for length in (9, 70, 2049):
        result = dask_apm.log_partition(second, length, n_chains=3, n_sweeps=64)
        xr.testing.assert_identical(result, every.sel(topic=[1], length=[length]))


def hidden_mode(size, edge, n_words=40):
    """A clique of rare words, which no chain from the multinomial meets."""
    nodes, edges = np.zeros(n_words), np.zeros((n_words, n_words))
    nodes[-size:], edges[-size:, -size:] = -8, edge * (1 - np.eye(size))
    return Topic(nodes, edges, mean_length=30)


@pytest.mark.parametrize(
    ("size", "edge"), [(2, 1.2), pytest.param(5, 0.55, marks=pytest.mark.slow)]
)
def test_a_missed_mode_is_refuted_by_name(size, edge):
    topic = hidden_mode(size, edge)
    model = model_of(random_topic(40, "mixed", 0, 0.01), topic, words=word_names(40))
    with pytest.warns(RefutedWarning, match="topic 1, AIS has missed.*word_prediction") as caught:
        result = dask_apm.log_partition(model, [3, 40], n_chains=20)
    assert result.refuted.values.tolist() == [[False, False], [False, True]]
    named = [f"'{word}'" in str(caught[0].message) for word in word_names(40)]
    assert named == [False] * (40 - size) + [True] * size
    assert caught[0].filename == __file__

    # The other words have no edges, and so add up to one.
    merged = topic._replace(
        nodes=np.r_[np.log(40 - size), topic.nodes[-size:]],
        edges=topic.edges[-size - 1 :, -size - 1 :],
    )
    clique = topic._replace(nodes=topic.nodes[-size:], edges=topic.edges[-size:, -size:])
    exact = (merged if size == 2 else clique).log_partition(40)
    assert exact - 10 * (size > 2) - 1e-6 < result.lower_bound[1, 1] <= exact + 1e-6


def test_a_wide_spread_is_refuted():
    model = model_of(random_topic(5, "mixed", 0, size=0.6))
    with pytest.warns(RefutedWarning, match="spread of .* n_sweeps"):
        result = dask_apm.log_partition(model, [2, 12], n_sweeps=1, n_chains=2000)
    np.testing.assert_array_equal(result.refuted, result.spread >= 1)
    assert result.refuted.values.tolist() == [[False, True]]


@pytest.fixture(scope="module")
def documents():
    return np.random.default_rng(0).poisson(1.6, (60, 4)) * (np.arange(60) != 3)[:, None]


def test_multinomial_perplexity(documents):
    chances = np.array([0.1, 0.2, 0.3, 0.4])
    model = dask_apm.from_parameters(np.log(chances) + 5, model="multinomial")
    result, lengths = dask_apm.perplexity(model, documents), documents.sum(axis=1)
    expected = multinomial.logpmf(documents, lengths, chances)
    np.testing.assert_allclose(result.log_likelihood, expected, atol=1e-12)
    assert result.perplexity == pytest.approx(np.exp(-expected.sum() / lengths.sum()))
    assert result.at_least == result.perplexity
    assert not result.refuted


def test_a_mixture_takes_its_best_topic(documents):
    topics = [random_topic(4, sign, 2) for sign in SIGNS]
    model, n_tokens = model_of(*topics, model="lpmrf-mixture"), documents.sum()
    result = dask_apm.perplexity(model, documents, n_chains=20)
    scores = [
        t.approximate(documents, c) for t, c in zip(topics, result.constant.values, strict=True)
    ]
    np.testing.assert_allclose(result.log_likelihood, np.max(scores, axis=0), atol=1e-12)
    np.testing.assert_array_equal(
        result.constant, dask_apm.log_partition(model, 1, n_chains=20).constant
    )
    truth = np.exp(-np.max([t.exact(documents) for t in topics], axis=0).sum() / n_tokens)
    assert 0.95 * truth < result.at_least <= truth
    assert not result.refuted


def test_refuted_perplexity():
    sound, trapped = random_topic(40, "mixed", 0, 0.01), hidden_mode(2, 1.2)
    counts = np.random.default_rng(0).multinomial(40, softmax(trapped.nodes), 30)
    with pytest.warns(RefutedWarning, match="at least .*'3[89]' and '3[89]'.*word_prediction"):
        result = dask_apm.perplexity(model_of(trapped), counts, n_chains=10)
    assert result.refuted
    assert result.at_least > 100 * result.perplexity

    # In truth every document would go to the sound topic.
    mixture = model_of(trapped, sound, model="lpmrf-mixture")
    with pytest.warns(RefutedWarning):
        both = dask_apm.perplexity(mixture, counts, n_chains=10)
    alone = dask_apm.perplexity(model_of(sound), counts, n_chains=10)
    assert both.perplexity < both.at_least == pytest.approx(alone.at_least.item())


def test_perplexity_is_refuted_where_only_the_approximation_fails():
    """The published lengths end at 6, and the edge takes over beyond 20."""
    model = model_of(hidden_mode(2, 1.2)._replace(mean_length=2, length_scale=30))
    assert not dask_apm.log_partition(model).refuted.any()
    with pytest.warns(RefutedWarning, match="lengths of these documents.*'3[89]' and '3[89]'"):
        assert dask_apm.perplexity(model, np.ones((2, 40), int)).refuted


def test_an_edge_that_no_chain_meets_and_that_hardly_counts_refutes_nothing():
    result = dask_apm.perplexity(model_of(hidden_mode(2, 0.1)), np.ones((2, 40), int))
    assert result.at_least == pytest.approx(result.perplexity.item())
    assert not result.refuted


@pytest.mark.slow
def test_the_upper_bound_of_a_long_chain_of_words():
    edges = sp.diags_array([np.full(9999, 0.1)] * 2, offsets=[1, -1])
    model = dask_apm.from_parameters(np.zeros(10_000), edges, mean_length=2, length_scale=np.inf)
    result = dask_apm.log_partition(model, 1, n_chains=2)
    assert 0.2 * np.cos(np.pi / 10_001) <= result.upper_bound - result.multinomial < 0.201


def test_topics_of_two_models_keep_their_length_scales():
    models = [model_of(random_topic(4, "mixed", 0)._replace(length_scale=c)) for c in (2, 0.5)]
    joined = xr.concat([model.dataset for model in models], "topic", data_vars="all")
    alone = [dask_apm.log_partition(model, 9, n_chains=5).estimate.item() for model in models]
    assert list(dask_apm.log_partition(joined, 9, n_chains=5).estimate.values.flat) == alone


@pytest.mark.slow
def test_ten_thousand_words_and_a_huge_document():
    n_words, random = 10_000, np.random.default_rng(0)
    upper = sp.triu(sp.random_array((n_words, n_words), density=0.002, rng=random), 1) / 20
    nodes = random.normal(size=(2, n_words))
    counts = sp.csr_array(random.multinomial([100_000, 30, 8], softmax(nodes, 1).mean(axis=0)))
    tracemalloc.start()
    model = dask_apm.from_parameters(nodes, [upper + upper.T] * 2, mean_length=8)
    result = dask_apm.perplexity(model, counts, n_chains=10)
    model.sample(2, length=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_words**2
    assert np.all((result.log_likelihood < 0) & np.isfinite(result.log_likelihood))
    assert 1 < result.at_least <= result.perplexity < n_words


def test_exact_probabilities():
    topics = [random_topic(5, sign, seed) for sign in SIGNS for seed in range(2)]
    model = model_of(*topics, words=list("abcde"))
    result = dask_apm.exact_probabilities(model, length=7)
    counts = result.counts.values
    assert sorted(map(tuple, counts)) == sorted(map(tuple, all_counts(5, 7)))
    np.testing.assert_allclose(result.probability, np.exp([t.exact(counts) for t in topics]))
    np.testing.assert_allclose(result.log_partition, exact_partitions(topics, [7])[:, 0])

    few = dask_apm.exact_probabilities(model.dataset.sel(topic=1), length=7, words=["d", "a"])
    padded = few.counts.reindex(word=list("abcde"), fill_value=0).values
    np.testing.assert_allclose(few.probability[0], softmax(topics[1].exact(padded)))


def test_the_truncated_pmrf_has_the_models_conditionals():
    nodes, edges, _, _ = random_topic(3, "mixed", 0)
    model = dask_apm.from_parameters(nodes, edges, model="apm")
    result = dask_apm.exact_probabilities(model, max_count=4)
    assert [*map(tuple, result.counts.values)] == list(itertools.product(range(5), repeat=3))
    table = result.probability.values.reshape(5, 5, 5)
    log_rate = model.log_rates(np.array([[2, 0, 3]])).values[0, 1]
    poisson = softmax(np.arange(5) * log_rate - gammaln(np.arange(5) + 1))
    np.testing.assert_allclose(table[2, :, 3] / table[2, :, 3].sum(), poisson)
    assert table.sum() == pytest.approx(1)


def test_poisson_mrfs_say_that_they_have_no_normaliser(model, corpus):
    for call in (lambda: dask_apm.perplexity(model, corpus), lambda: dask_apm.log_partition(model)):
        with pytest.raises(
            ValueError, match=r"no normaliser.*word_prediction or pseudo_likelihood"
        ):
            call()
    with pytest.raises(ValueError, match="no normaliser"):
        model.sample(3)
    with pytest.raises(ValueError, match="variant='paper'"):
        dask_apm.exact_probabilities(model, max_count=2, words=["w0"])


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("log_partition", {"lengths": [3, -1]}, "each of lengths must be a whole number"),
        ("log_partition", {"lengths": 2.5}, "got 2.5"),
        ("log_partition", {"lengths": "12"}, "got '12'"),
        ("log_partition", {"lengths": []}, "lengths is empty"),
        ("log_partition", {"lengths": range(10**12)}, "at most 10,000 lengths"),
        ("log_partition", {"lengths": [10**7]}, "at most 1,000,000"),
        ("log_partition", {"n_chains": 1}, "n_chains must be"),
        ("perplexity", {"corpus": np.zeros((2, 5), int)}, "no document has any"),
        ("perplexity", {"corpus": np.full((2, 5), 10**6)}, "too long: the limit"),
        ("exact_probabilities", {}, "needs length"),
        ("exact_probabilities", {"length": 2, "max_count": 2}, "takes no max_count"),
        ("exact_probabilities", {"length": 1000}, "outcomes, and the limit"),
        ("exact_probabilities", {"length": 2, "words": ["x"]}, "does not have the word 'x'"),
    ],
)
def test_bad_arguments(function, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        getattr(dask_apm, function)(dask_apm.from_parameters(np.zeros(5)), **options)
    assert isinstance(caught.value, dask_apm.Error)
