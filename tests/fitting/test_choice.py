"""Choosing the number of topics."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import slow
from helpers.subjects import blended_corpus, matched_correlations

import dask_apm
from dask_apm.cli import main
from dask_apm.fitting.jobs.choice import diversity, matched, recommend

COLUMNS = (
    "n_topics agreement stable similarity cohesion npmi diversity masked_perplexity recommended"
)


@pytest.mark.parametrize("n_subjects", [3, slow(6)])
def test_a_planted_number_is_found(n_subjects):
    counts, _ = blended_corpus(n_subjects, 1000)
    numbers = range(n_subjects + 2, n_subjects - 3, -1)
    table = dask_apm.choose_topics(counts, numbers, progress=False)
    assert list(table) == COLUMNS.split()
    assert list(table.n_topics) == sorted(numbers)
    assert list(table.n_topics[table.recommended]) == [n_subjects]
    assert "where four in five do" in table.attrs["rule"]


def test_a_corpus_of_one_subject_gets_one_topic():
    counts = np.random.default_rng(0).poisson(0.5, (400, 60))
    with pytest.warns(dask_apm.FitWarning, match="no number of topics was stable"):
        table = dask_apm.choose_topics(counts, [1, 3, 6], n_seeds=2, penalty=0.1, progress=False)
    assert list(table.recommended) == [True, False, False]


def test_short_texts_without_subjects_get_few_topics():
    """Each common word makes a topic that comes back."""
    random, chances = np.random.default_rng(0), np.r_[np.ones(8), np.full(200, 0.04)]
    counts = random.multinomial(3, chances / chances.sum(), 3000)
    with pytest.warns(dask_apm.FitWarning, match="no number of topics was stable"):
        table = dask_apm.choose_topics(counts, [2, 8], n_seeds=1, penalty=0.1, progress=False)
    assert table.agreement[1] > 0.5
    assert list(table.recommended) == [True, False]


@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
def test_stability_tells_which_topics_come_back(tmp_path):
    """With two topics too many, some subjects are cut up by chance."""
    counts, _ = blended_corpus(5, 3000)
    model, other = (dask_apm.fit(counts[n::2], 7, penalty=0.1, progress=False) for n in (0, 1))
    both = np.hstack([fitted.transform(counts).values for fitted in (model, other)])
    best, stability = np.corrcoef(both.T)[:7, 7:].max(axis=1), model.summary().stability
    assert np.corrcoef(best, stability)[0, 1] > 0.7
    assert stability.min() < 0.7 < 0.9 < stability.max()


@pytest.mark.slow
def test_the_scores_are_near_those_of_a_whole_fit():
    counts, _ = blended_corpus(4, 2600)
    train, test = counts[:2000], counts[2000:]
    (row,) = dask_apm.choose_topics(train, [4], penalty=0.03, progress=False).itertuples()
    model = dask_apm.fit(train, 4, penalty=0.03, progress=False)
    npmi = dask_apm.coherence(model, train, by="relevance").npmi.mean().item()
    assert row.npmi == pytest.approx(npmi, abs=0.02)
    assert row.diversity == pytest.approx(diversity(model.dataset.share.values), abs=0.05)
    expected = dask_apm.word_prediction(model, test).masked_perplexity.item()
    assert row.masked_perplexity == pytest.approx(expected, rel=0.06)


def test_agreement_and_diversity():
    one, other = np.random.default_rng(0).dirichlet(np.ones(3), (2, 50))
    np.testing.assert_allclose(matched(one, one[:, ::-1]), 1)
    np.testing.assert_allclose(matched(one, other), matched_correlations(one, other))
    assert not matched(one, np.full_like(one, 1 / 3)).any()
    assert diversity(np.array([[0.5, 0.5, 0], [0, 0.5, 0.5]])) == 3 / 4


@pytest.mark.parametrize(
    ("scores", "expected", "rule"),
    [
        ({"stable": [1, 0.8, 0.75]}, 4, "where four in five do"),
        ({"n_topics": [2, 7, 8], "stable": [1, 1, 0.9]}, 7, "where four in five do"),
        ({"stable": [1, 0.5, 0.9]}, 8, "where four in five do"),
        ({"stable": [0.5, 0.75, 0.6]}, 4, "fewer than four in five"),
        ({"similarity": [0.1, 0.8, 0.85]}, 4, "where four in five do"),
        ({"cohesion": [np.nan, 0.3, 0.05]}, 4, "where four in five do"),
        ({"agreement": [0.3, 0.4, 0.4]}, 2, "no number was stable"),
    ],
)
def test_the_rule(scores, expected, rule):
    good = {"n_topics": [2, 4, 8], "agreement": 0.9, "stable": 1, "similarity": 0, "cohesion": 1}
    number, reason = recommend(pd.DataFrame(good | scores))
    assert number == expected
    assert rule in reason


@pytest.mark.parametrize(
    ("numbers", "options", "message"),
    [
        (5, {}, "must list the numbers to try"),
        ([], {}, "lists no number"),
        ([2, 2.5], {}, "whole number"),
        ([2], {"n_seeds": 0}, "n_seeds must be a whole number of at least 1"),
        ([2, 300], {}, "399 non-empty documents are too few to try 300 topics"),
        ([2], {"plot": "topics.txt"}, "must end in .png"),
        ([2], {"plot": "absent/topics.png"}, "a folder that exists"),
    ],
)
def test_mistakes_are_named(corpus, numbers, options, message, tmp_path):
    with pytest.raises(dask_apm.Error, match=message):
        dask_apm.choose_topics(corpus, numbers, work_dir=tmp_path, progress=False, **options)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def command(tmp_path):
    dask_apm.ingest(blended_corpus(3)[0], store := tmp_path / "corpus")
    options = ["--n-topics", "1,2", "3", "--penalty", "0.1", "--n-seeds", "2"]
    return ["choose-topics", str(store), *options]


def test_the_command(command, tmp_path, capsys):
    assert main([*command, "--plot", str(tmp_path / "topics.svg")]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "Recommended: 3, the most topics" in printed
    assert "try larger ones" in printed
    assert "Recommended number of topics: 3" in (tmp_path / "topics.svg").read_text()


@pytest.mark.slow
def test_the_command_in_json(command, capsys):
    assert main([*command, "--json"]) == 0
    rows = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [row["recommended"] for row in rows] == [False, False, True]
    assert rows[0]["agreement"] is None
