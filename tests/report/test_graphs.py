"""People see and count the edges that have evidence, and programs get those that they ask for."""

import json
import re

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers.models import dense, released_stores
from helpers.pages import text_in

import dask_apm
from dask_apm.cli import main
from dask_apm.report.edges import NEGATIVE

plt.switch_backend("agg")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr()

    return run


def plotted(model, topic, **options):
    """The number of lines, and all the text."""
    figure = model.plot(topic, **options)
    figure.draw_without_rendering()  # It places the legend.
    axes = figure.axes[0]
    texts = [*axes.texts, *(axes.get_legend().texts if axes.lines else [])]
    for text in texts:
        assert all(figure.bbox.contains(*corner) for corner in text.get_window_extent().corners())
    plt.close(figure)
    return len(axes.lines), " ".join(text.get_text() for text in texts)


@pytest.mark.parametrize(("flags", "min_z"), [((), 3), (("--min-z", 2), 2)])
def test_topics_lists_and_counts_the_graph(run, ample, ample_path, flags, min_z):
    out = run("topics", ample_path, "--sign", "both", "--n-edges", 999, *flags).out
    graph = ample.graph(min_z=min_z)
    expected = zip(graph.word, np.where(graph.weight > 0, "+", "-"), graph.neighbor, strict=True)
    assert re.findall(r"(w\d+) ([+-]) (w\d+)", out) == list(expected)
    counted = re.findall(r"(\d+) edges \(.* expected by chance\), stability", out)
    assert list(map(int, counted)) == list(graph.groupby("topic").size())
    assert (out.count(NEGATIVE), out.count("untested")) == (1, 0)


def test_every_output_has_the_one_graph(run, ample, ample_path):
    every, graph = ample.graph(min_z=0), ample.graph()
    assert len(graph) < len(every) == dense(ample.dataset.edges).astype(bool).sum() / 2
    for options, table in ({}, graph), ({"min_z": 0}, every):
        flags, word = ["--min-z", 0] * len(options), graph.word[0]
        pd.testing.assert_frame_equal(ample.top_edges(999, sign="both", **options), table)
        touching = table[(table.word == word) | (table.neighbor == word)]
        near = ample.neighbors(word, 999, sign="both", **options)
        assert list(near.z_score) == list(touching.z_score)
        assert len(ample.to_networkx(1, **options).edges) == (table.topic == 1).sum()
        assert not run("export", ample_path, "a.parquet", "--overwrite", *flags).err
        pd.testing.assert_frame_equal(pd.read_parquet("a.parquet"), table)
        out = run("topics", ample_path, "--sign", "both", "--n-edges", 999, "--json", *flags).out
        for number, topic in enumerate(json.loads(out)):
            rows = table[table.topic == number].drop(columns="topic")
            assert (topic["edges"], topic["n_edges"]) == (rows.to_dict("records"), len(rows))
    facts = json.loads(run("info", ample_path, "--json").out)
    assert {name: n for name, n in facts.items() if "edges" in name} == {"n_edges": len(graph)}
    assert re.findall("edges +(.*)", run("info", ample_path).out) == [f"{len(graph):,}"]
    assert f"edges: {len(graph):,}\n" in repr(ample)


def test_a_plot_draws_the_graph(ample):
    least = ample.graph(0).z_score.abs().nlargest(3).min()
    n_lines, text = plotted(ample, 0, min_z=least)
    assert n_lines == len(ample.graph(0, min_z=least)) < len(ample.graph(0))
    assert NEGATIVE in text
    counted = rf" {len(ample.graph(0))} edges \(.* by chance\), with 2 drawn"
    assert re.search(counted, plotted(ample, 0, n_edges=2)[1])


@pytest.mark.filterwarnings("always::UserWarning")
def test_too_few_documents(run, counts, unfinished):
    model = dask_apm.fit(counts[8:16], 1, min_df=1, penalty=0.05, out="few", progress=False)
    assert model.graph().empty
    assert (model.top_edges().empty, model.top_edges(min_z=0).empty) == (True, False)
    assert "No edge has enough evidence" in run("export", "few", "a.csv").err
    n_lines, text = plotted(model, 0)
    page = text_in(model.report("a.html"))
    for shown in (run("topics", "few").out, text, page, model._repr_html_()):
        assert re.search("No edge has enough evidence in the topic.*s 8 documents", shown)
    assert "edges: 0 (none has enough evidence)" in repr(model)
    assert list(model.summary().edges) == [""]
    assert 0 < n_lines <= len(model.top_edges(min_z=2))
    assert "Faint edges are not established" in text
    assert "No edge has a z-score of 9 " in run("topics", "few", "--min-z", 9).out


@pytest.mark.filterwarnings("always::UserWarning")
def test_a_model_without_evidence_shows_all_edges(run, tmp_path):
    model = dask_apm.open_model(path := released_stores(1, tmp_path) / "apm")
    edge, out = model.top_edges(1).iloc[0], run("topics", path).out
    for shown in (out, model.summary().edges[edge.topic]):
        assert f"{edge.word} + {edge.neighbor}" in shown
    n_lines, text = plotted(model, int(edge.topic), n_edges=1)
    assert n_lines == 1
    said = [out, text, repr(model), model._repr_html_(), model.summary().attrs["note"]]
    said += [run("info", path).out, run("export", path, "a.csv").err]
    assert [message.count("untested") for message in said] == [1] * 7
    assert "untested" in model.top_edges().attrs["note"]
    assert len(model.graph(min_z=0)) == len(model.top_edges(99, sign="both")) > 0
    with pytest.raises(dask_apm.Error, match="holds no evidence"):
        model.plot(0, min_z=3)


def test_exported_graphs_have_the_evidence(run, ample, ample_path):
    graph = ample.graph(1, sign="positive")
    run("export", ample_path, "a.graphml", "--topic", 1, "--sign", "positive")
    for found in nx.read_graphml("a.graphml"), ample.to_networkx(1, sign="positive"):
        assert len(found.edges) == len(graph)
        for edge in graph.itertuples():
            values = found[edge.word][edge.neighbor]
            assert (values["support"], values["z_score"]) == (edge.support, edge.z_score)
