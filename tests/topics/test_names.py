"""Giving topics names, and where they show."""

import copy
import io
import json
import pickle
import shutil
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers.cluster import files_of
from helpers.models import dense, relevant_words, with_shares, word_names
from helpers.pages import content_of

import dask_apm
from dask_apm.cli import main

plt.switch_backend("agg")

ODD_NAME = '=$\\bad$ </script> & "oil"'


@pytest.fixture
def path(model_path, tmp_path):
    return shutil.copytree(model_path, tmp_path / "model")


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        assert main(list(map(str, words))) == status
        return capsys.readouterr()[bool(status)]

    return run


def test_the_summary(ample):
    model = ample
    table, lists = model.summary(n_words=4, n_edges=2), relevant_words(model, 4)
    assert list(table) == ["topic", "name", "prevalence", "words", "edges", "stability"]
    assert list(table.topic) == [0, 1, 2]
    assert list(table.name) == model.names == [", ".join(words[:3]) for words in lists]
    assert list(table.words) == [", ".join(words) for words in lists]
    np.testing.assert_allclose(table.prevalence, model.dataset.weights.mean("document"), atol=0.01)
    strengths = np.triu(dense(model.dataset.strength) * (dense(model.dataset.z_score) >= 3))
    for edges, strength in zip(table.edges, strengths, strict=True):
        pairs = [divmod(at, 40) for at in np.argsort(-strength, axis=None)[:2]]
        assert edges == ", ".join(f"w{word} + w{neighbor}" for word, neighbor in pairs)
    assert set(model.summary(n_edges=0).edges) == {""}
    with pytest.raises(dask_apm.Error, match="n_words must be"):
        model.summary(n_words=-1)


def test_names_are_given_swapped_and_removed(path):
    model = dask_apm.open_model(path)
    plain, twin = model.names, copy.copy(model)
    assert model.rename({0: " Energy ", np.int64(2): "Tax"}) is model
    assert model.names == dask_apm.open_model(path).names == ["Energy", plain[1], "Tax"]
    assert (pickle.loads(pickle.dumps(model)).names, twin.names) == (model.names, plain)
    assert model.rename({0: "Tax", 2: "Energy"}).names == ["Tax", plain[1], "Energy"]
    assert model.rename({0: None, 2: None}).names == plain
    assert list(model.top_words()) == ["topic", "word", "share"]


def test_a_temporary_model(tmp_path):
    model = with_shares(np.eye(2) + 0.1).rename({1: "Gas"})
    model.save(tmp_path / "saved")
    saved = dask_apm.open_model(tmp_path / "saved")
    assert saved.names == model.names == ["w0, w1", "Gas"]
    assert saved.rename({0: "Oil"}).names == ["Oil", "Gas"]


def test_bad_names_and_unchanged_ones_write_nothing(path):
    model = dask_apm.open_model(path).rename({0: "Energy"})
    before = files_of(path)
    for names, message in [
        ({3: "a"}, "topics are 0 to 2"),
        ({"0": "a"}, "topic must be a whole number"),
        ({1: "a", 2: " "}, "cannot be empty"),
        ({1: 5}, "must be a string"),
        ({1: "Energy"}, "topics 0 and 1 would both be called 'Energy'"),
        ({1: "a", 2: "a "}, "topics 1 and 2 would both"),
        (["a", "b", "c"], "must map topics' numbers"),
        *(({1: f"a{c}b"}, "control character") for c in "\n\x1b\x9b\u202e\udc80\uffff"),
    ]:
        with pytest.raises(dask_apm.Error, match=message):
            model.rename(names)
    model.rename({}).rename({0: "Energy", 1: None})
    assert (files_of(path), model.names[0]) == (before, "Energy")


def test_the_command(path, run):
    assert "  2  Civil rights = law" in run("rename", path, "0=Energy", "2=Civil rights = law")
    facts = json.loads(run("rename", path, "--clear", 2, "1=Tax", "--json"))
    assert facts["names"] == {"0": "Energy", "1": "Tax"}
    for words, message in [
        ([], "nothing to rename"),
        (["0=Civil", "rights"], "needs quotes"),
        (["0="], "--clear"),
        (["0=a", "--clear", 0], "more than once"),
    ]:
        assert message in run("rename", path, *words, status=2)


def test_tables_and_datasets_gain_names_only_once_some_are_given(path, corpus, counts):
    model, rated = dask_apm.open_model(path), {"word": ["w1"], "neighbor": ["w2"], "score": [1]}

    def tables():
        edges = model.top_edges(2), model.neighbors("w1", sign="both")
        return model.top_words(2), *edges, model.top_documents(2)

    def arrays():
        return (
            model.dataset,
            model.transform(corpus),
            model.transform([["w1", "w2"]]),
            model.transform(counts[:2], words=word_names(40)),
            dask_apm.coherence(model, corpus),
            dask_apm.coherence(model.dataset.sel(topic=1), corpus),
            dask_apm.evocation(model, pd.DataFrame(rated)),
        )

    old_tables, old_arrays = tables(), arrays()
    names = np.array(model.rename({1: "Energy"}).names)
    for old, new in zip(old_tables, tables(), strict=True):
        pd.testing.assert_frame_equal(new.iloc[:, :-1], old)
        assert list(new.name) == list(names[new.topic])
    for old, new in zip(old_arrays, arrays(), strict=True):
        assert set(new.coords) - set(old.coords) == {"topic_name"}
        assert list(new.topic_name.values) == list(names[new.topic])


def test_kept_columns_keep_their_own_names(ingest, run, tmp_path):
    table = pd.DataFrame({"text": ["oil gas", "tax law"] * 3, "topic_name": "a", "main_topic": "b"})
    corpus, path = ingest(table, metadata_columns=["topic_name", "main_topic"]), tmp_path / "m"
    model = dask_apm.fit(corpus, 1, model="multinomial", min_df=1, out=path, progress=False)
    for found in (model.rename({0: "All"}).dataset, model.transform(corpus)):
        assert (set(found.topic_name.values), list(found.topic_name_.values)) == ({"a"}, ["All"])
    assert list(dask_apm.coherence(model, corpus).topic_name.values) == ["All"]
    run("export", path, tmp_path / "a.csv", "--table", "weights")
    assert list(pd.read_csv(tmp_path / "a.csv").iloc[0, -3:-1]) == ["b", "All"]


def test_people_see_a_name_as_it_was_written(path, corpus, run, tmp_path):
    plain = json.loads(run("topics", path, "--json"))[0], json.loads(run("info", path, "--json"))
    assert not {"name", "names"} & {*plain[0], *plain[1]}
    model = dask_apm.open_model(path).rename({1: ODD_NAME})
    assert f"Topic 1 ({ODD_NAME}): " in run("topics", path)
    assert [topic["name"] for topic in json.loads(run("topics", path, "--json"))] == [
        None,
        ODD_NAME,
        None,
    ]
    assert f"1: {ODD_NAME}" in run("info", path)
    assert ODD_NAME in run("evaluate", path, corpus._stored.version.root, "--n-masks", 1)
    assert f"  {ODD_NAME}: w" in repr(model)
    assert model.summary().name[1] == ODD_NAME
    notebook = ElementTree.fromstring(model._repr_html_().replace("<br>", " "))
    assert ODD_NAME in [node.text for node in notebook.iter("bdi")]
    content = content_of(model.report(tmp_path / "a.html", n_edges=1))
    assert [topic["name"] * topic["is_named"] for topic in content["topics"]] == ["", ODD_NAME, ""]


def test_plots_have_room_for_any_name():
    model, long = dask_apm.from_parameters(np.eye(2), model="multinomial"), "W" * 80
    model.rename({0: ODD_NAME, 1: long})
    partition = model.plot_log_partition(dask_apm.log_partition(model, [2], n_chains=2))
    for figure in (model.plot(0), partition):
        with plt.rc_context({"svg.fonttype": "none"}):
            figure.savefig(svg := io.StringIO(), format="svg")
        texts = {node.text for node in ElementTree.fromstring(svg.getvalue()).iter()}
        assert f"Topic 0: {ODD_NAME}" in texts
    figure = model.plot(1)
    (title,) = (text for text in figure.axes[0].texts if text.get_text() == f"Topic 1: {long}")
    assert all(figure.bbox.contains(*corner) for corner in title.get_window_extent().corners())
    plt.close("all")


def test_exports(path, corpus, counts, run, tmp_path):
    def tables(ending):
        for table in ("edges", "words", "weights"):
            flags = ["--table", table, *["--min-z", 0] * (table == "edges")]
            run("export", path, file := tmp_path / f"{table}-{ending}", *flags)
            yield getattr(pd, f"read_{file.suffix[1:]}")(file)
        run("transform", path, corpus._stored.version.root, file := tmp_path / ending)
        yield getattr(pd, f"read_{file.suffix[1:]}")(file)

    plain = list(tables("plain.parquet"))
    names = np.array(dask_apm.open_model(path).rename({1: ODD_NAME}).names)
    for old, new in zip(plain, tables("named.parquet"), strict=True):
        pd.testing.assert_frame_equal(
            new.drop(columns="name" if "topic" in new else "main_topic"), old
        )
        if "topic" in new:
            assert list(new.name) == list(names[new.topic])
        else:
            heaviest = names[new[["topic_0", "topic_1", "topic_2"]].to_numpy().argmax(axis=1)]
            assert list(new.main_topic) == list(np.where(counts.any(axis=1), heaviest, ""))
    assert all(f"'{ODD_NAME}" in table.to_numpy() for table in tables("named.csv"))
    run("export", path, tmp_path / "a.graphml", "--topic", 1)
    assert nx.read_graphml(tmp_path / "a.graphml").name == f"Topic 1 ({ODD_NAME})"
