"""A re-fit knows its documents wherever they stand, says when they are gone, and can be undone."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import slow
from helpers.cluster import files_of, fit
from helpers.models import assert_same_model, planted_corpus, word_names

import dask_apm

pytestmark = pytest.mark.filterwarnings("ignore:the fit stopped at max_iter")


def texts_of(counts):
    return [" ".join(np.repeat(word_names(counts.shape[1]), row)) for row in counts]


def table_of(counts):
    names = [f"d{row}" for row in range(len(counts))]
    return pd.DataFrame({"id": names, "day": np.arange(len(counts)), "text": texts_of(counts)})


def start(rows, folder):
    dask_apm.ingest(rows, folder / "corpus", metadata_columns=["day"])
    fit(folder / "corpus", out=folder / "model", max_iter=1)
    return folder


@pytest.fixture(scope="module")
def table(counts):
    return table_of(counts)


@pytest.fixture(scope="module")
def started(table, tmp_path_factory):
    return start(table[:300], tmp_path_factory.mktemp("edits"))


@pytest.fixture(scope="module")
def two_tiles(tmp_path_factory):
    """A table, and the folder with a corpus and a model of its first 4,500 rows."""
    table = table_of(planted_corpus(n_documents=4600, n_words=30, n_edges=5, seed=1).counts)
    return table, start(table[:4500], tmp_path_factory.mktemp("tiles"))


@pytest.fixture
def paths(started, tmp_path):
    folder = shutil.copytree(started, tmp_path / "copy")
    return folder / "corpus", folder / "model"


def refit(corpus, path, **options):
    return dask_apm.refit(corpus, path, progress=False, **options)


@pytest.mark.parametrize("change", ["removal", slow("compaction"), slow("window")])
def test_old_documents_start_from_their_own_weights(two_tiles, tmp_path, monkeypatch, change):
    starts = {}  # By tile, the weights that the prior's topics learn from.
    monkeypatch.setattr("dask_apm.fitting.poisson.fit.unit_rows", starts.setdefault)
    table, folder = two_tiles[0], shutil.copytree(two_tiles[1], tmp_path / "copy")
    store, path = folder / "corpus", folder / "model"
    old = dask_apm.open_model(path)
    fresh = pd.concat([table[200:201].assign(text=table.text[0]), table[4500:]])
    corpus = dask_apm.ingest(fresh, store, append=True, replace=True).where("day >= 100")
    if change != "window":
        corpus = dask_apm.remove(store, where="day < 100")
    if change == "compaction":
        corpus = dask_apm.compact(store)
    assert list(refit(corpus, path).dataset.id.values) == list(table.id[100:])

    # The fit stopped early, so its weights are not those that `transform` gives.
    expected = old.transform(corpus).values
    is_old = ~table.id[100:].isin(fresh.id).to_numpy()
    stored = old.dataset.weights.values[100:][is_old[:4400]]
    assert np.abs(expected[is_old] - stored).max() > 0
    expected[is_old] = stored
    np.testing.assert_array_equal(np.vstack([starts[0], starts[1]]), expected)
    found = old.top_documents(400, corpus=corpus)
    np.testing.assert_array_equal(found.weight, expected[found.document, found.topic])


def test_a_compaction_calls_for_no_refit(paths):
    store, path = paths
    refit(dask_apm.remove(store, ["d5"]), path)
    before = files_of(path)
    refit(dask_apm.compact(store), path)
    assert files_of(path) == before


@pytest.mark.parametrize("has_ids", [False, slow(True)])
def test_a_corpus_that_lacks_most_documents(paths, table, ingest, counts, has_ids):
    old = dask_apm.open_model(paths[1])
    others = table.assign(text=texts_of(counts + 1))
    with pytest.warns(dask_apm.FitWarning, match="lacks 300;.*save version 1"):
        refit(ingest(others if has_ids else others.text, boilerplate="keep"), paths[1], keep=1)
    assert_same_model(dask_apm.open_model(paths[1], version=1), old, 0)


def test_the_same_documents_stored_anew_raise_no_warning(paths, table, ingest):
    assert refit(ingest(table.text[::-1].tolist()), paths[1]).dataset.sizes["document"] == 400


def test_a_window_that_jumps(paths):
    with pytest.warns(dask_apm.FitWarning, match="lacks 200"):
        refit(dask_apm.open_corpus(paths[0]).where("day >= 200"), paths[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"extra_stop_words": ["w1"]}, "stop words"),
        ({"tokenizer": str.split}, "tokenizer"),
        slow({"phrases": ["w1 w2"]}, "phrases"),
        slow({"split": 1000}, "split"),
    ],
)
def test_a_corpus_with_other_text_rules(paths, table, ingest, options, message):
    with pytest.warns(dask_apm.FitWarning, match=f"other text rules .*{message}"):
        refit(ingest(table, **options), paths[1], max_iter=1)


def test_rolling_back(paths, table):
    store, path = paths
    first = dask_apm.open_model(path)
    second = refit(dask_apm.ingest(table[300:], store, append=True), path)
    before = files_of(path)
    second.save(path)
    with pytest.raises(FileExistsError, match="later versions than 1"):
        first.save(path)
    assert files_of(path) == before

    dask_apm.open_model(path, version=1).save(path, overwrite=True)
    for version, expected in [(None, first), (3, first), (2, second), (1, first)]:
        assert_same_model(dask_apm.open_model(path, version=version), expected, 0)
    assert_same_model(refit(store, path), second, 0)
