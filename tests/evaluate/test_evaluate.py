"""Masked words, pseudo-likelihood and coherence, against plain numpy."""

import itertools
import math
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import xarray as xr
from helpers.models import dense, planted_corpus, prior_weights, word_names
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from scipy.stats import poisson, rankdata

import dask_apm
from dask_apm.engine.rows import uniform_by_row
from dask_apm.evaluate.prediction import score_masks

WORDS = word_names(40)
SCORES = [dask_apm.word_prediction, dask_apm.pseudo_likelihood, dask_apm.coherence]


@pytest.fixture(scope="module")
def held_out():
    """Document 0 is empty, and document 1 has a single word."""
    counts = planted_corpus(n_documents=30, n_words=40, n_edges=6, seed=1).counts
    counts[:2] = 0
    counts[1, 5] = 3
    return counts


@pytest.fixture(scope="module")
def models(model_path, corpus):
    options = {"penalty": 0.03, "max_iter": 3, "progress": False}
    with warnings.catch_warnings(action="ignore", category=dask_apm.FitWarning):
        paper = dask_apm.fit(corpus, 3, variant="paper", **options)
        mixture = dask_apm.fit(corpus, 3, model="pmrf-mixture", **options)
    return {"robust": dask_apm.open_model(model_path), "paper": paper, "mixture": mixture}


@pytest.mark.parametrize("kind", ["robust", "paper", "mixture"])
def test_masking_every_word_in_turn(models, held_out, kind):
    model = models[kind]
    documents, masked = np.nonzero(held_out[2:])
    rest = held_out[2:][documents]
    rest[np.arange(masked.size), masked] = 0
    rates = np.where(rest > 0, -np.inf, model.log_rates(rest, words=WORDS).values)
    at = np.arange(masked.size), masked
    ranks, chances = rankdata(-rates, axis=1)[at], log_softmax(rates, axis=1)[at]
    weights = 1 / np.bincount(documents)[documents]

    result = dask_apm.word_prediction(model, held_out, words=WORDS, top=4)
    assert (result.n_documents, result.n_predictions) == (28, masked.size)
    assert result.recall == pytest.approx(np.average(ranks <= 4, weights=weights))
    assert result.mrr == pytest.approx(np.average(1 / ranks, weights=weights))
    assert result.masked_perplexity == pytest.approx(np.exp(-np.average(chances, weights=weights)))


@pytest.mark.parametrize("n_masks", [1, 2, 3])
def test_each_word_is_masked_equally_often(n_masks):
    counts, seen = sp.csr_array(np.tile([9, 1, 0, 4, 1, 2], (500, 1))), []

    def log_rates(rest):
        seen.extend(np.flatnonzero((rest.toarray() == 0) & (counts[[0]].toarray() > 0)) % 6)
        return np.zeros(rest.shape)

    score_masks(counts, log_rates, (np.arange(500) + 0.5) / 500, n_masks, 1)
    assert list(np.bincount(seen)) == [100 * n_masks * (word != 2) for word in range(6)]
    assert (np.diff(np.reshape(seen, (500, n_masks))) > 0).all()


def test_tied_words_score_as_in_random_order():
    counts = sp.csr_array([[1, 1, 0, 0, 0]])
    scores = score_masks(counts, lambda rest: np.zeros(rest.shape), np.zeros(1), 2, 3)
    assert scores.recall == pytest.approx(3 / 4)
    assert scores.reciprocal_rank == pytest.approx((1 + 1 / 2 + 1 / 3 + 1 / 4) / 4)
    assert scores.surprisal == pytest.approx(math.log(4))


def test_masks_follow_the_seed_and_the_row_whichever_task_has_it(model, corpus, counts):
    """With so many masks, the corpus takes two tasks."""

    def log_rates(rest):
        return model.log_rates(rest, words=WORDS).values.copy()

    draws = uniform_by_row(range(len(counts)), 1, 3)[:, 0]
    at_once = score_masks(sp.csr_array(counts), log_rates, draws, 11, 10).reciprocal_rank.mean()
    found = [dask_apm.word_prediction(model, corpus, n_masks=11, seed=seed) for seed in (3, 4)]
    assert found[0].mrr == pytest.approx(at_once, rel=1e-9)
    assert found[1].mrr != found[0].mrr


def test_a_large_vocabulary_is_ranked_in_batches():
    """Each document has word 0 and one other, and lower words are likelier."""
    n_words, others = 1 << 18, np.arange(1, 8)
    columns = np.column_stack([0 * others, others]).ravel()
    counts = sp.csr_array((np.ones(14), columns, range(0, 15, 2)), (7, n_words))

    def log_rates(rest):
        assert rest.shape[0] < 14
        return np.tile(-np.arange(n_words) / n_words, (rest.shape[0], 1))

    scores = score_masks(counts, log_rates, np.zeros(7), 2, 1)
    np.testing.assert_allclose(scores.reciprocal_rank, (1 + 1 / others) / 2)


@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_pseudo_likelihood_sums_poisson_terms(models, held_out, variant):
    model = models[variant]
    expected = poisson.logpmf(held_out, np.exp(model.log_rates(held_out, words=WORDS))).sum(axis=1)
    if variant == "robust":
        expected[0] = 0  # Given its length, an empty document is certain.
    result = dask_apm.pseudo_likelihood(model, held_out, words=WORDS)
    np.testing.assert_allclose(result.log_likelihood, expected)
    assert result.per_document == pytest.approx(expected.mean())
    assert result.per_token == pytest.approx(expected.sum() / held_out.sum())


@pytest.mark.slow
@pytest.mark.parametrize("topics", [[2, 0], [1], 1])
def test_weights_are_inferred_over_the_selected_topics(model, held_out, topics):
    dataset, x = model.dataset, held_out[5]
    relative, (first, last) = x.sum() / dataset.corpus_mean_length, np.ravel(topics)[[0, -1]]
    rates = dataset.nodes.values + dense(dataset.coefficients) @ np.sqrt(x / relative)

    def loss(w):
        return -poisson.logpmf(x, relative * np.exp(w * rates[first] + (1 - w) * rates[last])).sum()

    prior = prior_weights(x[None], dataset.prior_topics.values[[first, last]], 0.02)[0, 0]
    best = minimize_scalar(lambda w: loss(w) + 2 * x.sum() * (w - prior) ** 2, bounds=(0, 1))
    least = loss(best.x)
    selection = dataset.sel(topic=topics)
    result = dask_apm.pseudo_likelihood(selection, held_out, words=WORDS)
    assert result.log_likelihood[5] == pytest.approx(-least)
    # Unlike relevance, a word's share does not depend on the other topics.
    some, every = (
        dask_apm.coherence(given, held_out, words=WORDS, by="share") for given in (selection, model)
    )
    assert some.equals(every.sel(topic=np.ravel(topics)))


@pytest.mark.parametrize("evaluate", SCORES)
def test_any_form_of_a_model_scores_alike(model, model_path, held_out, evaluate):
    computed = model.dataset.compute()
    plain = computed.map(lambda array: array.copy(data=dense(array)), keep_attrs=True)
    expected = evaluate(model, held_out, words=WORDS)
    for form in (
        model_path,
        computed,
        plain.transpose("neighbor", "word", ...),
        plain.chunk(topic=2, word=25, neighbor=17),
        model.dataset.drop_vars("shared_coefficients"),
        plain.where(plain.topic >= 0, drop=True),
    ):
        xr.testing.assert_allclose(evaluate(form, held_out, words=WORDS), expected)


@pytest.mark.parametrize("evaluate", SCORES)
def test_words_are_matched_by_name(model, held_out, evaluate):
    other = np.hstack([held_out[:, ::-1], np.ones((30, 1))])
    result = evaluate(model, other, words=[*WORDS[::-1], "new"])
    xr.testing.assert_allclose(result, evaluate(model, held_out, words=WORDS))
    if evaluate is not dask_apm.coherence:
        assert (result.n_unknown_words, result.n_unknown_tokens) == (1, 30)


def test_coherence_counts_documents(model, corpus, counts):
    result = dask_apm.coherence(model, corpus, top=6)
    for topic, rows in model.top_words(6).groupby("topic"):
        holders = [set(np.flatnonzero(counts[:, int(word[1:])])) for word in rows.word]
        pairs = [(len(a), len(b), len(a & b)) for a, b in itertools.combinations(holders, 2)]
        npmi = [math.log(400 * ab / a / b) / -math.log(ab / 400) for a, b, ab in pairs]
        assert result.npmi[topic] == pytest.approx(np.mean(npmi))
        assert result.umass[topic] == pytest.approx(
            np.mean([math.log((ab + 1) / a) for a, _, ab in pairs])
        )
    assert not result.n_missing_words.any()


@pytest.mark.parametrize(
    ("reference", "npmi", "umass", "n_missing"),
    [
        ([[1, 1], [2, 1]], 1, math.log(3 / 2), 0),
        ([[1, 1], [0, 0]], 1, math.log(2), 0),
        ([[1, 0], [0, 1], [1, 0]], -1, math.log(1 / 2), 0),
        ([[0, 1], [0, 1], [0, 0]], -1, math.log(1 / 3), 1),
        ([[1], [0], [0]], -1, math.log(1 / 3), 1),
    ],
)
def test_coherence_at_its_limits(model, reference, npmi, umass, n_missing):
    words = list(model.top_words(2).word[: len(reference[0])])
    result = dask_apm.coherence(model, np.array(reference), words=words, top=2)
    assert np.isfinite(result.to_dataframe()).all(axis=None)
    assert list(result.to_dataframe().loc[0]) == pytest.approx([npmi, umass, n_missing])


@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_a_very_long_document_gets_finite_scores(models, counts, variant):
    model = models[variant]
    long = 10 * counts[[counts.sum(axis=1).argmax()]]
    for evaluate in SCORES:
        assert all(np.isfinite(v).all() for v in evaluate(model, long, words=WORDS).values())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda dataset: dataset.edges, {}, "expected a model, its dataset or some"),
        (lambda dataset: dataset.isel(word=slice(5)), {}, "needs all 40 words"),
        (lambda dataset: dataset.sel(word="w1"), {}, "no dimension 'word'"),
        (lambda dataset: dataset.sel(neighbor="w1"), {}, "must have the dimensions"),
        (lambda dataset: dataset.sortby("word"), {}, "in one order"),
        (lambda dataset: dataset.isel(topic=[]), {}, "has no topics"),
        (lambda dataset: dataset.assign(nodes=dataset.nodes * np.nan), {}, "'nodes' is not finite"),
        (lambda d: d.assign(coefficients=d.coefficients + 1), {}, "zero where none is stored"),
        (lambda dataset: dataset[["share"]], {}, "has no 'nodes'"),
        (lambda dataset: dataset.drop_attrs(), {}, "no attribute 'corpus'"),
        (lambda dataset: dataset, {"top": 0}, "top must be"),
        (lambda dataset: dataset, {"n_masks": 0}, "n_masks must be"),
        (lambda dataset: dataset, {"words": None}, "none of the model's words"),
    ],
)
def test_mistakes_are_named(model, held_out, change, options, message):
    with pytest.raises(dask_apm.Error, match=message):
        dask_apm.word_prediction(change(model.dataset), held_out, **{"words": WORDS, **options})


def test_documents_that_cannot_be_scored(model, held_out):
    with pytest.raises(dask_apm.Error, match="no document has two"):
        dask_apm.word_prediction(model, held_out[:2], words=WORDS)
    with pytest.raises(dask_apm.Error, match="no document has any"):
        dask_apm.pseudo_likelihood(model, held_out[:1], words=WORDS)
