"""Typicality: even on documents of the fitted kind, low on others, and the same by every route."""

import dask.config
import numpy as np
import pandas as pd
import pytest
from helpers.models import released_stores, word_names
from helpers.subjects import blended_corpus
from scipy.stats import kstest
from sklearn.metrics import roc_auc_score

import dask_apm
from dask_apm.cli import main

WORDS = word_names(600)


def documents(n, seed, shift=0):
    """Of 2 to 200 tokens, on four subjects, with a long tail of rare words."""
    random, chances = np.random.default_rng(seed), 1 / np.arange(1, 601) ** 1.5
    topics = [np.r_[chances[:4], np.roll(chances[4:], 100 * j + shift)] for j in range(4)]
    blends = random.dirichlet([0.1] * 4, n) @ (topics / np.sum(topics, axis=1, keepdims=True))
    return random.multinomial(np.exp(random.uniform(0.7, 5.3, n)).astype(int), blends)


def texts(counts):
    return [" ".join(np.repeat(WORDS, row)) for row in counts]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typicality")
    dask_apm.ingest(texts(documents(3000, 0)), folder / "corpus")
    dask_apm.fit(folder / "corpus", 4, max_words=250, out=folder / "model", progress=False)
    return folder


@pytest.fixture
def model(folder):
    return dask_apm.open_model(folder / "model")


def test_it_is_even_for_new_and_fitted_documents_of_any_length(model):
    new = documents(3000, 1)
    found = model.transform(new, words=WORDS).typicality.values
    for third in np.array_split(np.argsort(new.sum(axis=1)), 3):
        assert kstest(found[third], "uniform").statistic < 0.08
    assert kstest(model.dataset.weights.typicality.values, "uniform").statistic < 0.03


def test_other_subjects_and_unknown_words_are_atypical(model):
    other = documents(300, 2, shift=50)
    found = model.transform(texts(other[other.sum(axis=1) > 30])).typicality.values
    assert np.mean(found < 0.05) > 0.9
    unknown, empty = model.transform(["lasagna recipe with béchamel", ""]).typicality.values
    assert 0 == empty < unknown < 0.02


def test_every_route_gives_the_same(model, folder, tmp_path):
    new = texts(documents(40, 3))
    pd.DataFrame({"text": new}).to_csv(source := tmp_path / "new.csv", index=False)
    main(["transform", str(folder / "model"), str(source), str(tmp_path / "out.csv")])
    expected = model.transform(new).typicality.values
    for given in (source, pd.DataFrame({"text": new}), dask_apm.ingest(new, tmp_path / "new")):
        np.testing.assert_array_equal(model.transform(given).typicality, expected)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").typicality, expected)
    exported = pd.read_csv(model.export(tmp_path / "fitted.csv", table="weights"))
    model.save(tmp_path / "copy")
    copy = dask_apm.open_model(tmp_path / "copy")
    np.testing.assert_allclose(exported.typicality, copy.dataset.typicality)
    np.testing.assert_array_equal(copy.transform(new).typicality, expected)


@pytest.mark.parametrize("kind", ["pmrf-mixture", "multinomial"])
def test_every_kind_of_model_has_it(kind):
    counts, _ = blended_corpus(3, 1200)
    with dask.config.set(num_workers=1):
        model = dask_apm.fit(counts[:600], 3, model=kind, penalty=0.03, progress=False)
    assert kstest(model.transform(counts[600:]).typicality.values, "uniform").statistic < 0.1


def test_a_model_of_an_earlier_release_has_none(tmp_path):
    model = dask_apm.open_model(released_stores(2, tmp_path) / "apm")
    assert model.dataset.typicality.isnull().all()
    assert model.transform(["bread"]).typicality.isnull().all()


def test_a_refit_says_when_new_documents_are_unlike_the_old(folder, model, tmp_path, capsys):
    corpus = dask_apm.ingest(texts(documents(3000, 0)), tmp_path / "corpus")
    dask_apm.fit(corpus, 4, max_words=250, out=tmp_path / "model", progress=False)
    corpus = dask_apm.ingest(texts(documents(200, 4)), tmp_path / "corpus", append=True)
    changes = dask_apm.refit(corpus, tmp_path / "model")._stored.manifest["changes"]
    assert changes["n_atypical_documents"] < 25
    assert "of 200 new documents lay below 0.05" in capsys.readouterr().err
    corpus = dask_apm.ingest(texts(documents(200, 5, shift=50)), tmp_path / "corpus", append=True)
    with pytest.warns(dask_apm.FitWarning, match=r"unlike the old ones: 1\d\d of 200"):
        dask_apm.refit(corpus, tmp_path / "model", progress=False)


@pytest.mark.data
@pytest.mark.slow
def test_programming_titles_are_told_from_banking_queries(data, tmp_path):
    queries = pd.read_json(data / "banking/queries.jsonl.gz", lines=True).text
    queries = queries.sample(frac=1, random_state=0).tolist()
    titles = pd.read_json(next((data / "titles").glob("*.jsonl.gz")), lines=True).text[::8]
    corpus = dask_apm.ingest(queries[1000:], tmp_path / "corpus", clean=True)
    model = dask_apm.fit(corpus, 30, progress=False)
    found = [model.transform(list(part)).typicality.values for part in (queries[:1000], titles)]
    assert roc_auc_score(np.repeat([1, 0], 1000), np.concatenate(found)) > 0.95
    assert kstest(found[0], "uniform").statistic < 0.06
