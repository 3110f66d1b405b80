"""Warnings about the topics of a finished fit. Any other test would fail on one."""

import numpy as np
import pytest
from helpers.models import word_names
from helpers.subjects import blended_corpus

import dask_apm

pytestmark = pytest.mark.filterwarnings("ignore:the model has no edges")


def fit(counts, n_topics, **options):
    return dask_apm.fit(counts, n_topics, **{"penalty": 0.1, "progress": False, **options})


def test_a_corpus_of_one_subject():
    counts = np.random.default_rng(0).poisson(1, (500, 60))
    with pytest.warns(dask_apm.FitWarning, match="topics 0 and 1 are near copies"):
        fit(counts, 2)


def test_more_topics_than_subjects():
    counts, _ = blended_corpus(2)
    fit(counts, 2)
    with pytest.warns(dask_apm.FitWarning, match="are near copies.*choose_topics"):
        fit(counts, 5)


@pytest.mark.parametrize("model", ["apm", "multinomial-mixture"])
@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
def test_one_huge_count(model):
    counts, _ = blended_corpus(3)
    counts[17, 5] = 5000
    expected = "follows? one huge count: the document '17' has 'w5' 5,000 times"
    with pytest.warns(dask_apm.FitWarning, match=expected):
        fit(counts, 3, model=model, words=word_names(counts.shape[1]), max_iter=3)


def test_a_subject_that_leaves_the_corpus(tmp_path):
    counts, weights = blended_corpus(3)
    fit(counts, 3, out=tmp_path / "model")
    with pytest.warns(dask_apm.FitWarning) as caught:
        dask_apm.refit(counts[weights[:, 0] < 0.05], tmp_path / "model", progress=False)
    assert any("no longer lead any document" in str(warning.message) for warning in caught)


def test_a_long_document_is_no_huge_count():
    counts, _ = blended_corpus(3)
    counts[17] = counts[:100].sum(axis=0)
    assert len(fit(counts, 3).names) == 3
