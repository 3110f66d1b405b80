"""Fitting the fixed-length models to a generated corpus."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import slow
from helpers.fixed import Topic, all_counts, subject_corpus, topics_of
from helpers.models import assert_same_model, dense, word_names
from scipy.special import log_softmax
from scipy.stats import multinomial
from sklearn.metrics import adjusted_rand_score

import dask_apm
from dask_apm.cli import main
from dask_apm.formulas.fixed.capped_1 import make_sound
from dask_apm.formulas.pieces.component import Component

COUNTS, SUBJECTS, PAIRS = subject_corpus(600, seed=0)
COUNTS[7] = 0
HELD_OUT = subject_corpus(900, seed=0)[0][600:]
FILLED = COUNTS.any(axis=1)
# The quick ones have blends with edges, and whole documents without.
KINDS = ["lpmrf", slow("lpmrf-mixture"), slow("multinomial"), "multinomial-mixture"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("subjects") / "store"
    dask_apm.ingest(COUNTS, path, words=word_names(60))
    return path


def fit(source, n_topics=3, **options):
    defaults = {"model": "lpmrf", "penalty": 0.1, "length_scale": 2, "progress": False}
    return dask_apm.fit(source, n_topics, **defaults | options)


@pytest.mark.filterwarnings("ignore::dask_apm.RefutedWarning")
@pytest.mark.parametrize("variant", ["robust", slow("paper")])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind(store, kind, variant, tmp_path):
    model = fit(store, model=kind, variant=variant)
    dataset, weights = model.dataset, model.dataset.weights.values
    assert adjusted_rand_score(SUBJECTS[FILLED], weights.argmax(axis=1)[FILLED]) > 0.95
    np.testing.assert_array_equal(weights, model.transform(store))
    np.testing.assert_array_equal(weights[7], 1 / 3)
    blended = np.mean(weights[FILLED].max(axis=1) < 1)
    assert blended == 0 if kind.endswith("mixture") else blended > 0.15
    np.testing.assert_allclose(np.exp(dataset.nodes).sum("word"), 1)
    np.testing.assert_allclose(dataset.share.sum("word"), 1)

    edges, topics = model.top_edges(3), [weights[j == SUBJECTS].mean(0).argmax() for j in range(3)]
    found = {
        (t, *sorted([int(s[1:]), int(n[1:])])) for t, s, n, *_ in edges.itertuples(index=False)
    }
    planted = {(topic, *pair) for topic, pairs in zip(topics, PAIRS, strict=True) for pair in pairs}
    if kind.startswith("multinomial"):
        assert not found
    else:  # The published regressions take a part's length for edges among all its words.
        assert len(found & planted) >= (6 if variant == "robust" else 4)
    np.testing.assert_array_equal(np.sign(dense(dataset.strength)), np.sign(dense(dataset.edges)))

    rated = pd.DataFrame({"word": ["w0", "w0"], "neighbor": ["w1", "w50"], "score": [90, 10]})
    assert dask_apm.evocation(model, rated, m=1).evoc2 == (90 if found else 50)
    assert dask_apm.coherence(model, store).npmi.min() > 0
    assert dask_apm.word_prediction(model, store, n_masks=1).recall > 0.5
    alone = dask_apm.pseudo_likelihood(dataset.sel(topic=1), store).per_token
    assert alone < dask_apm.pseudo_likelihood(model, store).per_token < 0
    if variant == "paper":  # The fit ran the same chains.
        result = dask_apm.perplexity(model, store)
        np.testing.assert_allclose(result.constant, dataset.partition_constant)
        mean = -result.log_likelihood.sum().item() / FILLED.sum()
        assert model.history.objective.iloc[-1] == pytest.approx(mean, rel=0.002)

    model.save(tmp_path / "model")
    assert_same_model(dask_apm.open_model(tmp_path / "model"), model, 0)


def test_a_published_phi_step_is_optimal_on_each_topics_documents():
    """From the given subjects, and with a word that one of them lacks."""
    counts = COUNTS * ((SUBJECTS != 0)[:, None] | (np.arange(60) != 59))
    options = {"init": np.eye(3)[SUBJECTS], "max_iter": 1, "tol": 1e-10, "variant": "paper"}
    with warnings.catch_warnings(action="ignore", category=dask_apm.FitWarning):
        model = fit(counts, model="lpmrf-mixture", **options)
        plain = fit(counts, model="multinomial-mixture", **options)
    for topic, coefficients in enumerate(dense(model.dataset.coefficients)):
        x = counts[FILLED & (topic == SUBJECTS)]
        means = x.mean(axis=0) + 1e-4
        nodes = np.log(means / np.exp(x @ coefficients.T).mean(axis=0))
        gradient = (np.exp(nodes + x @ coefficients.T) - x - 1e-4).T @ x / len(x) / 0.1
        signs = np.sign(coefficients)
        violations = np.where(signs, abs(gradient + signs), abs(gradient) - 1) * (1 - np.eye(60))
        assert violations.max() < 1e-3
        fitted = topics_of(model)[topic]
        np.testing.assert_allclose(fitted.nodes, log_softmax(nodes), atol=1e-5)
        np.testing.assert_allclose(fitted.edges, (coefficients + coefficients.T) / 4)
        assert fitted.mean_length == pytest.approx(x.sum() / len(x))
        np.testing.assert_allclose(plain.dataset.nodes[topic], np.log(means / means.sum()))
    assert not topics_of(model)[0].edges[59].any()


@pytest.mark.parametrize("lengths", [[9], range(1, 10)])
@pytest.mark.slow
def test_competing_for_the_length_makes_no_edges(lengths):
    random = np.random.default_rng(0)
    counts = random.multinomial(random.choice(lengths, 8000), np.ones(10) / 10)
    with warnings.catch_warnings(action="ignore", category=dask_apm.FitWarning):
        auto = fit(counts[:5000], 1, penalty="auto", length_scale="auto")
    held_out = counts[5000:]
    truth = multinomial.logpmf(held_out, held_out.sum(axis=1), np.ones(10) / 10).sum()
    for model in (auto, fit(counts[:5000], 1, penalty=1e-4)):
        (topic,) = topics_of(model)
        assert abs(topic.edges.mean()) < 0.02
        assert (truth - topic.exact(held_out).sum()) / held_out.sum() < 0.002


@pytest.mark.slow
def test_the_default_recovers_the_edges_of_its_own_samples():
    upper = np.diag([0.06, 0, -0.15, 0] * 5, 1)
    counts = dask_apm.from_parameters(np.zeros(21), upper + upper.T, mean_length=12).sample(
        6000, n_sweeps=10
    )
    (topic,) = topics_of(fit(counts, 1, penalty=0.002))
    for value in (0.06, 0, -0.15):
        assert topic.edges[np.triu(upper == value, 1)].mean() == pytest.approx(value, abs=0.02)


@pytest.mark.slow
def test_the_default_is_capped_and_keeps_the_word_frequencies(store):
    model = fit(store, 1, penalty=0.02)
    (topic,) = topics_of(model)
    cap = -0.8 * (topic.nodes[:, None] + topic.nodes + np.log(4)) / (2 * topic.mean_length)
    assert np.all(topic.edges <= cap + 1e-12)
    assert not dask_apm.log_partition(model).refuted.any()
    samples = model.sample(600, length=33, n_sweeps=20).sum(axis=0)
    assert abs(samples / samples.sum() - COUNTS.sum(axis=0) / COUNTS.sum()).sum() / 2 < 0.06


@pytest.mark.parametrize("sign", [1, slow(-1)])
def test_modes_that_the_cap_leaves_are_cut(sign):
    """A clique of edges that are each below the cap, and words that shun all others."""
    n_words, inside = 200, np.arange(200) < 25
    edges = (
        0.06 * np.outer(inside, inside) if sign > 0 else -0.1 * np.not_equal.outer(inside, inside)
    )
    edges = sp.csr_array(edges * (1 - np.eye(n_words)))
    nodes = log_softmax(np.random.default_rng(0).normal(0, 0.3, n_words))
    sound = make_sound(Component(nodes, sp.csr_array((n_words, n_words)), 50, 2), edges)
    assert 0.1 < abs(sound.edges).sum() / abs(edges).sum() < 0.95

    model = dask_apm.from_parameters(sound.nodes, sound.edges, mean_length=50)
    assert not dask_apm.log_partition(model, [10, 50, 100]).refuted.any()
    assert model.sample(30, length=100)[:, :25].sum(axis=1).max() < 50
    assert model.sample(200, length=5)[:, :25].sum() < 500


def test_the_repair_ends_for_any_small_model():
    for seed in range(20):
        random = np.random.default_rng(seed)
        n_words = 1 + seed % 4
        upper = np.triu(random.normal(0, 3, (n_words, n_words)), 1)
        nodes, empty = log_softmax(random.normal(0, 2, n_words)), sp.csr_array(0 * upper)
        sound = make_sound(Component(nodes, empty, 10, 2), sp.csr_array(upper + upper.T))
        topic, outcomes = Topic(sound.nodes, sound.edges.toarray(), 10), all_counts(n_words, 10)
        frequencies = np.exp(topic.exact(outcomes)) @ outcomes / 10
        assert abs(frequencies - np.exp(nodes)).sum() / 2 < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_auto_goes_by_masked_words(store, variant, unfinished):
    model = fit(store, penalty="auto", length_scale="auto", variant=variant, max_iter=1)
    path, attributes = model.penalty_path, model.dataset.attrs
    (chosen,) = path[path.chosen].itertuples()
    assert (chosen.penalty, chosen.length_scale) == (
        attributes["penalty"],
        attributes["length_scale"],
    )
    assert path.penalty.nunique() > 2
    assert path.length_scale.nunique() > 1
    assert chosen.masked_perplexity == path[path.penalty == chosen.penalty].masked_perplexity.min()
    assert chosen.masked_perplexity < path.masked_perplexity[0]
    given = {name: attributes[name] for name in ("penalty", "length_scale")}
    assert_same_model(fit(store, variant=variant, max_iter=1, **given), model)


def test_auto_keeps_what_is_given(store):
    path = fit(store, 1, length_scale="auto").penalty_path
    assert set(path.penalty) == {0.1}
    assert path.length_scale.nunique() > 1
    assert set(fit(store, 1, penalty="auto", length_scale=1.25).penalty_path.length_scale) == {1.25}
    assert fit(store, 1).penalty_path.empty


@pytest.mark.parametrize("kind", KINDS)
def test_an_emptied_topic_is_restarted_and_reported(store, kind):
    with pytest.warns(dask_apm.FitWarning, match=r"topics \[2\] were left empty") as caught:
        model = fit(store, model=kind, init=np.eye(3)[np.minimum(SUBJECTS, 1)])
    assert len(caught) == 1
    assert model.dataset.weights.values[FILLED, 2].sum() >= 5
    assert np.isfinite(model.history.objective).all()


@pytest.mark.parametrize("variant", ["robust", slow("paper")])
@pytest.mark.parametrize("kind", ["lpmrf", "multinomial-mixture"])
def test_more_topics_than_the_documents_can_fill(kind, variant):
    counts = np.tile([3, 1, 2], (6, 1))
    with pytest.warns(dask_apm.FitWarning) as caught:
        model = fit(counts, 4, model=kind, variant=variant, penalty="auto", length_scale="auto")
    assert any("no document uses topics" in str(warning.message) for warning in caught)
    assert np.isfinite(model.log_rates(counts)).all()
    assert model.sample(2, length=4).sum() == 8


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning", "ignore::dask_apm.RefutedWarning")
@pytest.mark.parametrize("variant", ["robust", "paper"])
@pytest.mark.parametrize("n_topics", [1, 3])
def test_one_huge_document_among_those_fitted(variant, n_topics):
    counts = np.vstack([COUNTS, COUNTS[0] * 100_000 // COUNTS[0].sum()])
    model = fit(counts, n_topics, variant=variant, max_iter=2)
    assert dask_apm.perplexity(model, HELD_OUT, n_chains=4).perplexity < 60
    assert np.isfinite(model.log_rates(counts[-2:])).all()


def test_one_kind_starts_another(store):
    start = fit(store, model="multinomial", seed=5)
    expected = start.dataset.weights.values.argmax(axis=1)
    for kind in ("lpmrf-mixture", "apm"):
        weights = fit(store, model=kind, init=start, penalty=0.02, tol=0.01).dataset.weights.values
        assert np.mean(weights.argmax(axis=1) == expected) > 0.95


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (COUNTS, {"length_scale": 0}, "length_scale must be 'auto' or a number from 0.01"),
        (COUNTS[5:9], {"n_topics": 4, "variant": "paper", "min_df": 1}, "3 non-empty documents"),
        (COUNTS * 10**5, {}, "the limit for fixed-length models is 1,000,000"),
    ],
)
def test_refusals(counts, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        fit(counts, out=tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())


def test_the_commands(store, tmp_path, capsys):
    out, options = str(tmp_path / "model"), ["--penalty", "0.003", "--length-scale", "3"]
    kind = ["--model", "lpmrf", "--variant", "paper", "--n-topics", "1"]
    assert main(["fit", str(store), out, *kind, *options, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["length_scale"] == 3
    with warnings.catch_warnings(action="always"):
        assert main(["evaluate", out, str(store), "--n-masks", "1", "--n-chains", "10"]) == 0
    shown = capsys.readouterr()
    assert "(refuted)" in shown.out
    assert "at least" in shown.out
    assert shown.err.startswith("dask-apm: warning: the estimate of the log partition")
