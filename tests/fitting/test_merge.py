"""Merging topics, and labels as topics."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import slow
from helpers.models import assert_same_model, released_stores, word_names
from helpers.subjects import blended_corpus

import dask_apm
from dask_apm.cli import main

COUNTS, TRUTH = blended_corpus(5, 1500)
COUNTS[:, :2] += np.random.default_rng(0).poisson(TRUTH[:, :1])  # An edge of subject 0.
WORDS = word_names(COUNTS.shape[1])
SUBJECTS = np.array(["tax", "art", "sport", "law", "food"])[TRUTH.argmax(axis=1)]


def fit(corpus, n_topics=None, **options):
    return dask_apm.fit(corpus, n_topics, **{"penalty": 0.03, "progress": False, **options})


def weights(model):
    return model.dataset.weights.values


def correlations(these, those):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(these.T, those.T, strict=True)])


def summed(old, parts):
    return np.column_stack([weights(old)[:, part].sum(axis=1) for part in parts])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, columns = tmp_path_factory.mktemp("merge"), pd.DataFrame({"my subject": SUBJECTS})
    dask_apm.ingest(COUNTS, folder / "corpus", words=WORDS, metadata_columns=columns)
    fit(folder / "corpus", 5, out=folder / "model").rename({1: "One", 2: "Two", 3: "Three"})
    return folder


@pytest.fixture
def folder(made, tmp_path):
    """Both stores have moved together."""
    return shutil.copytree(made, tmp_path / "moved")


def test_a_merged_topic_is_the_sum_of_its_parts(folder):
    old = dask_apm.open_model(folder / "model")
    new = old.merge([[3, 1], [4, 0]], progress=False)
    assert correlations(weights(new), summed(old, [[0, 4], [1, 3], [2]])).min() > 0.98
    assert new.names[1:] == ["One + Three", "Two"]
    assert new.summary().stability[2] == old.summary().stability[2]
    np.testing.assert_allclose(new.transform(folder / "corpus"), weights(new), atol=0.02)
    edges = new.graph().query("word in @WORDS[:2] and neighbor in @WORDS[:2]")
    assert np.corrcoef(weights(new).T, TRUTH[:, 0])[-1, :-1].argmax() in set(edges.topic)
    assert len(dask_apm.open_model(folder / "model").names) == 5


def test_a_refit_keeps_the_merge(folder, capsys):
    main(["merge", str(folder / "model"), "1,3", "--out", str(folder / "merged"), "--json"])
    assert len(json.loads(capsys.readouterr().out)) == 4
    merged = dask_apm.open_model(folder / "merged")
    columns = pd.DataFrame({"my subject": SUBJECTS[:300]})
    more = COUNTS[:300] + COUNTS[300:600] // 3
    dask_apm.ingest(more, folder / "corpus", words=WORDS, metadata_columns=columns, append=True)
    again = dask_apm.refit(folder / "corpus", folder / "merged", progress=False)
    assert correlations(weights(again)[:1500], weights(merged)).min() > 0.98
    assert again.names[1:3] == ["One + Three", "Two"]
    assert len(again.merge([0, 1, 2, 3], progress=False).names) == 1


def test_the_corpus_is_found_or_asked_for(folder, tmp_path):
    model = dask_apm.open_model(folder / "model")
    for copy in (folder / "copy", tmp_path / "given away"):
        model.save(copy)
        assert folder.name not in json.dumps(
            dask_apm.open_model(copy)._stored.manifest["corpus_url"]
        )
    expected = dask_apm.open_model(folder / "copy").merge([[0, 1]], progress=False)
    (folder / "corpus").rename(tmp_path / "elsewhere")
    with pytest.raises(dask_apm.Error, match=r"no longer at .*corpus; use the corpus option"):
        model.merge([[0, 1]])
    assert_same_model(model.merge([[0, 1]], tmp_path / "elsewhere", progress=False), expected)
    with pytest.raises(dask_apm.Error, match="lacks 1,400 of the 1,500"):
        model.merge([[0, 1]], dask_apm.ingest(COUNTS[:100], tmp_path / "few", words=WORDS))
    with pytest.raises(dask_apm.Error, match="overwrite"):
        model.merge([[0, 1]], tmp_path / "elsewhere", folder / "model")


@pytest.mark.parametrize(
    ("options", "least"),
    [({}, 0.95), slow({"variant": "robust-2"}, 0.9), slow({"model": "multinomial"}, 0.85)],
)
def test_counts_that_were_never_stored_are_given_again(options, least):
    old = fit(COUNTS, 5, words=WORDS, **options)
    with pytest.raises(dask_apm.Error, match="does not know where they are"):
        old.merge([[0, 1]])
    new = old.merge([[0, 1]], COUNTS, words=WORDS, progress=False)
    assert correlations(weights(new), summed(old, [[0, 1], [2], [3], [4]])).min() > least


def test_seeds_are_merged_too(folder):
    seeds = {"a": WORDS[5:8], "b": WORDS[25:28], "c": WORDS[45:48]}
    new = fit(folder / "corpus", 5, seed_words=seeds).merge([[0, 1], [2, 4]], progress=False)
    assert new.names[:2] == list(new.dataset.attrs["options"]["seed_words"]) == ["a + b", "c"]


@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
@pytest.mark.parametrize("kind", ["apm", slow("lpmrf"), slow("paper")])
def test_a_model_of_an_earlier_release_is_merged(tmp_path, kind):
    model = dask_apm.open_model(released_stores(2, tmp_path) / kind)
    assert weights(model.merge([[0, 1]], tmp_path / "corpus", progress=False)).shape == (48, 1)


@pytest.mark.parametrize(
    ("topics", "message"),
    [
        ([], "list the topics"),
        ("0,1", "list the topics"),
        ([[0], [1]], "topic 0 is to be merged with no other"),
        ([[0, 0]], "with no other"),
        ([[0, 1], [1, 2]], "topic 1 is in two groups"),
        ([[0, 5]], "topics are 0 to 4"),
    ],
)
def test_groups_that_are_refused(made, topics, message):
    with pytest.raises(dask_apm.Error, match=message):
        dask_apm.open_model(made / "model").merge(topics)


def test_labels_become_topics_under_their_names(made):
    model = fit(made / "corpus", init="my subject")
    assert model.names == sorted(set(SUBJECTS))
    assert np.mean(np.array(model.names)[weights(model).argmax(axis=1)] == SUBJECTS) > 0.9
    for labels in (
        SUBJECTS,
        SUBJECTS.tolist(),
        pd.Series(SUBJECTS, dtype="category"),
        pd.DataFrame(SUBJECTS),
    ):
        assert_same_model(fit(made / "corpus", init=labels), model, 0)


@pytest.mark.parametrize("none", [-1, "-1", None, np.nan])
@pytest.mark.parametrize("kind", ["apm", "multinomial"])
def test_documents_without_a_label_get_a_topic(none, kind):
    labels = [none if row % 3 else label for row, label in enumerate(TRUTH.argmax(axis=1))]
    model = fit(COUNTS, init=labels, model=kind)
    assert np.mean(weights(model).argmax(axis=1) == TRUTH.argmax(axis=1)) > 0.85
    assert "name" not in model.top_words()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": SUBJECTS[1:]}, "1,499 labels, and the corpus 1,500 documents"),
        ({"init": SUBJECTS, "n_topics": 3}, "5 distinct labels, and n_topics is 3"),
        ({"init": np.arange(1500)}, "1,500 distinct labels"),
        ({"init": [["a"], ["a", "b"]] * 750}, "one label for each document"),
        ({"init": [None] * 1500}, "0 distinct labels"),
        ({"init": "subject"}, r"nor one of the corpus's kept columns, \['my subject'\]"),
    ],
)
def test_labels_that_are_refused(made, options, message):
    with pytest.raises(dask_apm.Error, match=message):
        fit(made / "corpus", **options)
