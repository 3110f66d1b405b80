"""What a fit finds, on generated data."""

import itertools

import numpy as np
import pytest
from helpers import slow
from helpers.models import (
    Twin,
    assert_same_model,
    dense,
    planted_corpus,
    word_names,
)

import dask_apm
from dask_apm.formulas.pieces import problem

BOTH_VARIANTS = ["robust", "paper"]
ALL_VARIANTS = [*BOTH_VARIANTS, "robust-2", slow("robust-1")]
MODELS = ["apm", "pmrf-mixture"]


def fit(corpus, n_topics=3, **options):
    return dask_apm.fit(corpus, n_topics, **{"penalty": 0.03, "progress": False, **options})


# Not the published APM: its weights drift inwards and blur the graphs (see docs/models.md).
@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 26),  # A single alternation leaves about one pair in 40 to the second.
        ({"tol": 1e-4}, 27),
        ({"variant": "robust-2"}, 27),
        ({"model": "pmrf-mixture"}, 27),
        ({"model": "pmrf-mixture", "variant": "paper"}, 27),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.slow
def test_planted_graphs_are_found(options, least, seed, unfinished):
    planted = planted_corpus(n_documents=6000, n_words=100, n_edges=30, seed=seed)
    edges = dask_apm.fit(planted.counts, 3, **options).top_edges(30, min_z=0)
    found = [set(), set(), set()]
    for edge in edges.itertuples():
        found[edge.topic].add(frozenset([int(edge.word), int(edge.neighbor)]))
    worst_topic = max(
        min(len(top & true) for top, true in zip(found, order, strict=True))
        for order in itertools.permutations(planted.edges)
    )
    assert worst_topic >= least


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("variant", ALL_VARIANTS)
@pytest.mark.usefixtures("flat_prior")
def test_history_is_the_objective_and_never_rises(corpus, counts, variant, model, unfinished):
    fitted = fit(corpus, variant=variant, model=model, max_iter=8, tol=1e-4)
    history, twin = fitted.history, Twin(fitted, counts)
    assert list(history) == ["iteration", "objective", "n_coefficients", "seconds"]
    assert list(history.iteration) == list(range(1, len(history) + 1))
    assert np.all(np.diff(history.objective) <= 0)
    assert history.objective.iloc[-1] == pytest.approx(twin.objective(), rel=1e-12)
    assert history.n_coefficients.iloc[-1] == np.count_nonzero(twin.layers) > 0
    assert twin.weights.min() >= 0
    np.testing.assert_allclose(twin.weights.sum(axis=1), 1)
    if model == "pmrf-mixture":
        assert set(np.unique(twin.weights)) == {0, 1}


@pytest.mark.parametrize("n_topics", [1, slow(3), 7])
@pytest.mark.parametrize("variant", ALL_VARIANTS)
@pytest.mark.usefixtures("flat_prior")
def test_each_step_reaches_its_optimum(corpus, counts, variant, n_topics, unfinished):
    start = np.random.default_rng(0).dirichlet(np.ones(n_topics), len(counts))
    model = fit(corpus, n_topics, variant=variant, init=start, max_iter=1, tol=1e-10, penalty=0.01)
    if variant == "robust":  # There the start only teaches the prior its topics.
        start[counts.any(axis=1)] = Twin(model, counts).prior_weights
    after_phi = Twin(model, counts, start)
    assert after_phi.violations().max() < 1e-3
    assert abs(after_phi.node_gradient()).max() < 1e-6
    assert Twin(model, counts).weight_gaps().max() < 1e-5


def test_edges_vanish_at_the_largest_gradient(corpus, counts):
    covariance = np.cov(counts.T, bias=True) * (1 - np.eye(counts.shape[1]))
    largest = abs(covariance).max()
    assert len(fit(corpus, 1, variant="paper", penalty=0.99 * largest).graph(min_z=0)) == 1
    with pytest.warns(dask_apm.FitWarning, match="no edges"):
        model = fit(corpus, 1, variant="paper", penalty=1.01 * largest)
    np.testing.assert_allclose(model.dataset.nodes[0], np.log(counts.mean(axis=0)))
    assert list(model.top_edges())[:5] == ["topic", "word", "neighbor", "weight", "strength"]
    assert model.top_edges().empty


def test_empty_documents_keep_their_row_and_change_nothing(model, counts):
    np.testing.assert_array_equal(model.dataset.weights[7], [1 / 3] * 3)
    with_empty, without = fit(counts, 1), fit(np.delete(counts, 7, axis=0), 1)
    for name in ("nodes", "edges", "strength", "mean_length"):
        expected = dense(without.dataset[name])
        np.testing.assert_allclose(dense(with_empty.dataset[name]), expected, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "n_topics"), [("apm", 1), ("apm", 3), ("pmrf-mixture", 3)])
@pytest.mark.parametrize("variant", BOTH_VARIANTS)
@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
def test_one_huge_count_gives_a_finite_model(counts, variant, model, n_topics):
    spiked = counts.copy()
    spiked[3, 5] = 100_000
    fitted = dask_apm.fit(spiked, n_topics, variant=variant, model=model, max_iter=8)
    for array in [*fitted.dataset.data_vars.values(), fitted.log_rates(spiked)]:
        assert np.isfinite(dense(array)).all()
    objective = fitted.history.objective
    assert objective.iloc[-1] == pytest.approx(Twin(fitted, spiked).objective(), rel=1e-9)
    assert np.all(np.diff(objective) <= 0)
    assert len(fitted.top_edges(min_z=0))


@pytest.mark.parametrize("variant", ["robust", "robust-2"])
def test_an_edge_of_every_topic_is_fitted_once_and_others_stay_in_their_topic(variant):
    random, subjects = np.random.default_rng(0), np.arange(3000) % 3
    counts = random.poisson(0.1 + 0.6 * np.repeat(np.eye(3), 30, axis=1)[subjects])
    pairs = random.poisson(0.3, (3000, 4))
    pairs[:, :2] += random.poisson(0.3, (3000, 1))
    pairs[subjects > 0, 2:] += random.poisson(0.3, (2000, 2))
    pairs[subjects == 0, 2:] += random.poisson(0.3, (1000, 1))
    model = fit(np.hstack([pairs, counts]), init=np.eye(3)[subjects], variant=variant)
    edges, shared = dense(model.dataset.edges), dense(model.dataset.shared_coefficients)
    assert shared[0, 1] > 0.9 * edges[:, 0, 1].max() > 0.2
    assert edges[0, 2, 3] > 0.2
    assert abs(edges[1:, 2, 3]).max() < 0.1 * edges[0, 2, 3]


def test_pairs_outrank_words_that_only_rise_with_their_topic(unfinished):
    random = np.random.default_rng(0)
    weights = random.dirichlet([0.3] * 3, 1500)
    counts = random.poisson(0.03 + 0.9 * np.repeat(weights, 30, axis=1))
    pairs = [(0, 1), (2, 40)]  # The second reaches into another topic's words.
    for pair in pairs:
        counts[:, pair] += random.poisson(0.4 * weights[:, :1])
    edges = fit(counts, init=weights, penalty=0.06, max_iter=1).top_edges(2, min_z=0)[:2]
    assert sorted(zip(edges.word.map(int), edges.neighbor.map(int), strict=True)) == pairs


@pytest.mark.slow
def test_shared_edges_do_not_take_over_the_topics():
    random = np.random.default_rng(0)
    weights = random.dirichlet([0.05] * 3, 1500)
    counts = random.poisson(0.15 + 4.5 * np.repeat(weights, 20, axis=1))
    found = fit(counts, penalty="auto").dataset.weights.values
    assert np.corrcoef(weights.T, found.T)[:3, 3:].max(axis=1).min() > 0.97


@pytest.mark.filterwarnings("ignore:the model has no edges")
def test_a_blend_of_two_subjects_gets_both_weights():
    random, subjects = np.random.default_rng(0), np.arange(900) % 3
    rates = 0.05 + np.repeat(np.eye(3), 30, axis=1)
    model = fit(random.poisson(rates[subjects]), init=np.eye(3)[subjects], penalty="auto")
    assert model.dataset.weights.values[np.arange(900), subjects].mean() > 0.9
    blends = random.poisson(rates[0] + rates[1], (100, 90))
    np.testing.assert_allclose(model.transform(blends).mean("document"), [0.5, 0.5, 0], atol=0.1)


def test_words_that_always_come_together(counts):
    doubled = np.hstack([counts, counts[:, :2]])
    model = fit(doubled, 1, variant="paper", tol=1e-10)
    assert Twin(model, doubled).violations().max() < 0.01
    top = model.top_edges(2)
    assert set(zip(top.word, top.neighbor, strict=True)) == {("0", "40"), ("1", "41")}


def test_vocabulary_goes_by_document_frequency(counts):
    frequency, names = np.count_nonzero(counts, axis=0), np.array(word_names(40))
    least = int(np.sort(frequency)[10])
    assert list(fit(counts, 1, words=names, min_df=least).dataset.word) == list(
        names[frequency >= least]
    )
    chosen = np.sort(np.argsort(-frequency, kind="stable")[:20])
    assert_same_model(fit(counts, 1, max_words=20), fit(counts[:, chosen], 1))


def test_a_word_in_no_document_is_left_out(counts):
    model = fit(np.hstack([counts, np.zeros((400, 1))]), 1, min_df=0, max_words=None)
    assert model.dataset.sizes["word"] == 40


def test_max_neighbors_is_kept_and_reported(corpus, counts):
    with pytest.warns(dask_apm.FitWarning, match="reached max_neighbors=2"):
        model = fit(corpus, max_neighbors=2)
    assert np.count_nonzero(Twin(model, counts).layers, axis=(0, 2)).max() == 2


def test_stopping_at_max_iter_warns(corpus):
    with pytest.warns(dask_apm.FitWarning, match="stopped at max_iter=2") as caught:
        assert len(fit(corpus, variant="paper", max_iter=2).history) == 2
    assert caught[0].filename == __file__


def test_one_topic_needs_one_alternation(corpus):
    assert len(fit(corpus, 1).history) == 1


def test_tol_is_a_gain_per_token(corpus, counts):
    gains = (
        -np.diff(fit(corpus, variant="paper", tol=3e-3).history.objective) / counts.sum(1).mean()
    )
    assert gains[-1] < 3e-3 <= gains[:-1].min()


def test_an_unused_topic_is_reported(counts):
    corpus, start = counts[counts.any(axis=1)], np.eye(3)[np.arange(399) % 2]
    corpus = np.hstack([corpus, 50 * start[:, :2]])  # No document looks like the average one.
    with pytest.warns(dask_apm.FitWarning, match=r"no document uses topics \[2\]"):
        model = fit(corpus, model="pmrf-mixture", init=start, penalty=0.002, variant="paper")
    assert set(model.top_words().topic) == {0, 1}


@pytest.mark.parametrize("variant", [slow("robust"), "paper"])
def test_the_seed_decides_the_start(corpus, variant, unfinished):
    first, again, other = (fit(corpus, variant=variant, seed=s, max_iter=1) for s in (4, 4, 5))
    assert_same_model(first, again, 0)
    assert first.history.objective[0] != other.history.objective[0]


@pytest.mark.slow
def test_the_start_samples_interleaved_subjects_evenly(monkeypatch, unfinished):
    subjects = np.arange(2000) % 4
    counts = np.random.default_rng(0).poisson(0.05 + np.repeat(np.eye(4), 20, axis=1)[subjects])
    monkeypatch.setattr(problem, "START_SAMPLE", np.count_nonzero(counts) / 4)
    found = fit(counts, 4, max_iter=1, penalty=0.01).dataset.weights.values.argmax(axis=1)
    assert len(set(zip(subjects, found, strict=True))) == len(set(found)) == 4


def test_a_model_as_init_gives_weights_and_nothing_more(corpus, model, model_path, unfinished):
    options = {"variant": "paper", "penalty": 0.02, "max_iter": 1}
    expected = fit(corpus, init=model.transform(corpus), **options)
    assert_same_model(fit(corpus, init=model, **options), expected)
    assert_same_model(fit(corpus, init=model_path, **options), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_topics": 0}, "n_topics must be"),
        ({"n_topics": 2.5}, "n_topics must be"),
        ({"n_topics": 401}, "more topics than documents"),
        ({"n_topics": 400}, "399 non-empty documents"),
        ({"n_topics": 1001}, "the limit is 1000"),
        ({"model": "lda"}, "model must be one of 'apm', 'pmrf-mixture', 'lpmrf', .*; got 'lda'"),
        ({"variant": "Robust"}, "variant must be"),
        ({"penalty": -1}, "penalty must be"),
        ({"penalty": np.nan}, "penalty must be"),
        ({"penalty": "best"}, "penalty must be 'auto' or"),
        ({"min_df": 400}, "no words are left.*min_df is 400"),
        ({"min_df": 0.1}, "min_df must be"),
        ({"max_words": 0}, "max_words must be"),
        ({"max_neighbors": 0}, "max_neighbors must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"tol": -1}, "tol must be"),
        ({"seed": None}, "seed must be"),
        ({"memory": "plenty"}, "memory must be"),
        ({"memory": 2}, "memory must be"),
        ({"overwrite": "no"}, "overwrite must be"),
        ({"words": ["a"]}, "a corpus has its own"),
        ({"init": np.ones((400, 2))}, r"init must have shape \(400, 3\)"),
        ({"init": np.eye(400, 3)}, "row 3 of init"),
        ({"init": np.full((400, 3), np.nan)}, "row 0 of init"),
    ],
)
def test_bad_options(corpus, tmp_path, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        fit(corpus, out=tmp_path / "model", **options)
    assert isinstance(caught.value, dask_apm.Error)
    assert not list(tmp_path.iterdir())


def test_other_bad_arguments(corpus, model):
    with pytest.raises(dask_apm.Error, match="every document is empty"):
        fit(np.zeros((5, 5)))
    with pytest.raises(dask_apm.Error, match="init has 3 topics, and n_topics is 2"):
        fit(corpus, 2, init=model)
    with pytest.raises(TypeError, match=r"client must be a distributed\.Client"):
        fit(corpus, client="127.0.0.1:8786")


def test_numpy_scalars_are_options_too(corpus):
    model = fit(corpus, np.int64(1), penalty=np.float32(0.0625), seed=np.uint8(1), variant="paper")
    assert model.dataset.attrs["options"]["penalty"] == 0.0625
