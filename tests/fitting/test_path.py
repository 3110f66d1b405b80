"""What ``penalty="auto"`` tries and chooses."""

import numpy as np
import pytest
from helpers.models import assert_same_model, planted_corpus

import dask_apm
from dask_apm.fitting.common import holdout
from dask_apm.fitting.poisson import fit as poisson_fit
from dask_apm.formulas.pieces.penalty_rules import FewWordsRule, LadderRule, PublishedRule, Trial
from dask_apm.options import Options

pytestmark = pytest.mark.usefixtures("unfinished")


@pytest.fixture(scope="module")
def planted():
    return planted_corpus(n_documents=2000, n_words=60, n_edges=20, seed=3, n_topics=1).counts


@pytest.fixture
def drawn(monkeypatch):
    """The counts that the path fits, and those that it holds out."""
    parts = []

    def draw(*arguments, **options):
        split = holdout.draw_holdout(*arguments, **options)
        for copy in (split.training.problem.copy, split.held_out):
            parts.append(np.vstack([copy.counts(tile).toarray() for tile in copy.tiles]))
        return split

    monkeypatch.setattr(poisson_fit, "draw_holdout", draw)
    return parts


def test_the_model_is_a_plain_fit_at_the_chosen_penalty(corpus, tmp_path):
    dask_apm.fit(corpus, 3, max_iter=4, out=tmp_path / "model")
    model = dask_apm.open_model(tmp_path / "model")
    steps, penalty = model.penalty_path, model.dataset.attrs["penalty"]
    assert list(steps.penalty[steps.chosen]) == [penalty]
    assert steps.penalty.is_monotonic_decreasing
    assert np.isfinite(steps.astype(float)).all(axis=None)

    plain = dask_apm.fit(corpus, 3, max_iter=4, penalty=penalty)
    assert_same_model(plain, model, 0)
    assert plain.penalty_path.empty
    assert list(plain.penalty_path) == list(steps)


def test_the_published_rule_halves_from_the_largest_gradient(planted, drawn):
    steps = dask_apm.fit(planted, 1, variant="paper").penalty_path
    fitted, held_out = drawn
    assert (len(fitted), len(held_out)) == (1800, 200)
    assert sorted(np.vstack(drawn).tolist()) == sorted(planted.tolist())
    largest = abs(np.cov(fitted.T, bias=True) * (1 - np.eye(60))).max()
    np.testing.assert_allclose(steps.penalty, largest / 2.0 ** np.arange(len(steps)), rtol=1e-4)
    assert steps.chosen.idxmax() == steps.pseudo_likelihood.idxmax() == len(steps) - 2

    best = steps[steps.chosen].iloc[0]
    cold = dask_apm.fit(fitted, 1, variant="paper", penalty=best.penalty)
    expected = dask_apm.pseudo_likelihood(cold, held_out).per_document.item()
    assert best.pseudo_likelihood == pytest.approx(expected, rel=1e-3)
    expected = dask_apm.word_prediction(cold, held_out).masked_perplexity.item()
    assert best.masked_perplexity == pytest.approx(expected, rel=0.02)


@pytest.mark.slow
def test_the_choice_predicts_new_documents_better_than_its_surroundings(planted):
    def perplexity(penalty):
        model = dask_apm.fit(planted[:1000], 1, penalty=penalty)
        score = dask_apm.word_prediction(model, planted[1000:]).masked_perplexity
        return score, model.dataset.attrs["penalty"]

    best, penalty = perplexity("auto")
    assert best < min(perplexity(4 * penalty)[0], perplexity(penalty / 4)[0])


@pytest.mark.filterwarnings("ignore:the model has no edges")
@pytest.mark.slow
def test_bursts_of_unrelated_words_call_for_a_larger_penalty():
    counts = np.random.default_rng(0).poisson(0.05, (2000, 200))
    plain, bursty = (dask_apm.fit(scale * counts, 1) for scale in (1, 100))
    assert bursty.dataset.attrs["penalty"] > 5 * plain.dataset.attrs["penalty"]
    assert bursty.history.n_coefficients.iloc[-1] < 0.05 * 200**2


def test_copies_of_documents_are_not_learnt_by_heart():
    counts = np.tile(np.random.default_rng(0).poisson(0.05, (60, 300)), (5, 1))
    steps = dask_apm.fit(counts, 1).penalty_path
    assert steps.masked_perplexity.is_monotonic_decreasing
    assert 0 < steps.n_coefficients[steps.chosen].item() < np.count_nonzero(counts)


def test_the_published_rule_stops_short_of_no_penalty():
    counts = np.tile(np.random.default_rng(0).poisson(0.5, (10, 40)), (10, 1))
    assert dask_apm.fit(counts, 1, variant="paper").dataset.attrs["penalty"] > 1e-4


def test_the_published_score_is_not_followed_once_recall_falls():
    def trial(recall, likelihood):
        noise = np.random.default_rng(likelihood).normal(0, 0.1, 400)
        return Trial(1.0, 100, True, recall + noise, noise, likelihood + noise)

    rule = PublishedRule(Options(), noise_penalty=1.0, n_entries=1000)
    trials = [trial(0.3, 1), trial(0.3, 2), trial(0.25, 3)]
    assert (rule.is_done(trials[:2]), rule.is_done(trials), rule.choose(trials)) == (False, True, 1)


def test_a_large_corpus_is_sampled(planted, drawn, monkeypatch):
    monkeypatch.setattr(holdout, "SAMPLE_ENTRIES", np.count_nonzero(planted) // 4)
    steps = dask_apm.fit(planted, 1, variant="paper").penalty_path
    assert 440 < len(np.vstack(drawn)) < 560
    largest = abs(np.cov(drawn[0].T, bias=True) * (1 - np.eye(60))).max()
    assert steps.penalty[0] == pytest.approx(largest / 4**0.4, rel=1e-3)


@pytest.mark.parametrize("variant", ["robust", "paper"])
@pytest.mark.parametrize(
    "part", [np.s_[:15], np.s_[:, :1], [0] * 50], ids=["few", "one word", "all alike"]
)
@pytest.mark.filterwarnings("ignore:the model has no edges")
def test_with_nothing_to_hold_out_the_noise_decides(planted, variant, part):
    model = dask_apm.fit(planted[part], 1, variant=variant, min_df=1)
    assert model.penalty_path.empty
    assert 0 < model.dataset.attrs["penalty"] < 1


def test_counts_with_no_absent_word_still_get_their_edges():
    random = np.random.default_rng(0)
    counts = random.poisson(20, (500, 30))
    counts[:, :2] += random.poisson(random.exponential(10, (500, 1)))
    model = dask_apm.fit(counts, 1)
    assert set(model.penalty_path.masked_perplexity) == {1}
    assert list(model.top_edges(1, min_z=0).iloc[0][["word", "neighbor"]]) == ["0", "1"]


@pytest.mark.parametrize(
    ("rule", "gains", "chosen"),
    [(LadderRule, (0.03, 0), 0), (FewWordsRule, (0.03, 0), 1), (FewWordsRule, (0.04, 0.03), 1)],
)
def test_a_path_on_few_words_leans_towards_the_noise_penalty(rule, gains, chosen):
    """Each step adds coefficients whose price is 0.035."""
    losses = 7 - np.cumsum([0, *gains])[:, None] + np.zeros(100)
    trials = [
        Trial(2**0.5 / 2 ** (step / 2), 10**5 * (step + 1), True, loss, loss, loss)
        for step, loss in enumerate(losses)
    ]
    assert rule(Options(), noise_penalty=1.0, n_entries=10**7).choose(trials) == chosen
