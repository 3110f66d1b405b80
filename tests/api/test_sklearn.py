"""The transformer, as scikit-learn's own tools use it."""

import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers.fixed import subject_corpus
from helpers.models import assert_same_model, word_names
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import dask_apm
from dask_apm.sklearn import TopicGraphs


@pytest.fixture(scope="module")
def texts(counts):
    return [" ".join(np.repeat(word_names(40), row)) for row in counts]


def test_a_pipeline_gives_what_the_package_does(texts):
    pipeline = make_pipeline(CountVectorizer(), TopicGraphs(3, penalty=0.03, max_words=30))
    weights = pipeline.fit_transform(texts)
    counts, words = pipeline[0].transform(texts), pipeline[0].get_feature_names_out()
    model = dask_apm.fit(counts, 3, penalty=0.03, max_words=30, words=words, progress=False)
    np.testing.assert_array_equal(weights, model.transform(counts, words=words))
    shares = model.dataset.share.reindex(word=words, fill_value=0)
    np.testing.assert_array_equal(pipeline[1].components_, shares)
    assert list(pipeline.get_feature_names_out()) == [f"topicgraphs{j}" for j in range(3)]

    named = pipeline[1].named_model(words)
    assert_same_model(named, model, 0)
    assert repr(named) == repr(model)
    np.testing.assert_array_equal(weights, named.transform(counts[:, ::-1], words=words[::-1]))

    saved = pickle.dumps(pipeline)
    del pipeline
    gc.collect()
    np.testing.assert_array_equal(pickle.loads(saved).transform(texts), weights)


def test_a_grid_search_finds_the_planted_topics():
    rows = subject_corpus(300, seed=0, n_words=30)[0]
    texts = [" ".join(np.repeat(word_names(30), row)) for row in rows]
    pipeline = make_pipeline(CountVectorizer(), TopicGraphs(penalty=30, tol=0.01))
    with pytest.warns(dask_apm.FitWarning, match="no edges"):
        search = GridSearchCV(pipeline, {"topicgraphs__n_topics": [1, 3]}, cv=2).fit(texts)
    assert search.best_params_ == {"topicgraphs__n_topics": 3}


def test_tables_and_mistakes(counts):
    table, estimator = pd.DataFrame(counts, columns=word_names(40)), TopicGraphs(1, penalty=0.03)
    with pytest.raises(NotFittedError):
        estimator.transform(table)
    with pytest.raises(ValueError, match=r"whole|integer"):
        estimator.fit(table / 3)
    with pytest.raises(NotFittedError):
        estimator.transform(table)
    estimator.set_output(transform="pandas").fit(table)
    assert list(estimator.transform(table[5:8]).index) == [5, 6, 7]
    assert list(estimator.named_model().dataset.word) == word_names(40)
    with pytest.raises(ValueError, match="feature names"):
        estimator.transform(table.iloc[:, ::-1])
    with pytest.raises(ValueError, match="got 2 words"):
        estimator.named_model(["a", "b"])
