"""Looking things up in a model, and getting them out: documents, graphs, tables and figures."""

import csv
import errno
import io
import json
import os
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers.disks import full_disk
from helpers.models import ODD, dense, word_names
from helpers.pages import text_in

import dask_apm
from dask_apm.cli import main
from dask_apm.errors import StoreError
from dask_apm.report.exports import new_file

plt.switch_backend("agg")

DATES, IDS = pd.date_range("2020", periods=4200), [f"={n}" for n in range(4200)]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A ring of odd words, with edges of both signs."""
    edges = np.roll(np.diag(np.resize([0.1, -0.2], len(ODD))), 1, axis=1)
    path = tmp_path_factory.mktemp("odd") / "model"
    nodes = np.linspace(0, -1, len(ODD))
    dask_apm.from_parameters(nodes, edges + edges.T, words=ODD, mean_length=5).save(path)
    return path


@pytest.fixture
def export(tmp_path, capsys):
    def export(model, name, *flags):
        status = main(["export", str(model), str(tmp_path / name), "--json", *flags])
        out, error = capsys.readouterr()
        if status:
            return error
        assert json.loads(out)["file"] == str(tmp_path / name)
        return tmp_path / name

    return export


def test_neighbors(model):
    edges, strength = dense(model.dataset.edges), dense(model.dataset.strength)
    word = (edges != 0).sum(axis=(0, 2)).argmax()
    found, names = model.neighbors(f"w{word}", 100, sign="both", min_z=0), np.array(word_names(40))
    for topic in range(3):
        order = np.lexsort([-abs(strength[topic, word])])[: np.count_nonzero(edges[topic, word])]
        rows = found[found.topic == topic]
        assert (set(rows.word), list(rows.neighbor)) == ({f"w{word}"}, list(names[order]))
        np.testing.assert_array_equal(rows.weight, edges[topic, word, order])
    best = found[(found.topic == 1) & (found.weight > 0)].head(1).reset_index(drop=True)
    pd.testing.assert_frame_equal(model.neighbors(f"w{word}", 1, topic=1, min_z=0), best)
    with pytest.raises(ValueError, match=r"not among the model's 40 words; it has 'w12'"):
        model.neighbors("W12")
    with pytest.raises(ValueError, match="topics are 0 to 2"):
        model.neighbors("w1", topic=3)


def test_top_documents_over_several_tiles(tiled, large, unfinished):
    model = dask_apm.fit(tiled, 3, penalty=0.1, max_iter=1, progress=False)
    weights, lengths = model.dataset.weights.values, large.sum(axis=1)
    plain = model.top_documents(7)
    held = model.top_documents(7, corpus=tiled, containing=["3", "5"])
    for topic, column in enumerate(weights.T):
        assert list(plain[plain.topic == topic].document) == list(
            np.lexsort([-lengths, -column])[:7]
        )
        score = column * np.sqrt(large[:, 3] * large[:, 5]) / (lengths + 50)
        expected = np.argsort(-score, kind="stable")[:7]
        found = held[held.topic == topic]
        assert list(found.id) == list(map(str, expected))
        np.testing.assert_array_equal(
            found[["weight", "length"]].T, [column[expected], lengths[expected]]
        )
    with pytest.raises(ValueError, match="containing needs the corpus"):
        model.top_documents(containing="3")


@pytest.mark.parametrize("kind", ["apm", "multinomial-mixture"])
def test_top_documents_are_never_empty(corpus, counts, kind):
    found = dask_apm.fit(corpus, 1, model=kind, penalty=0.1, progress=False).top_documents(400)
    lengths = counts.sum(axis=1)
    assert list(found.document) == list(np.argsort(-lengths, kind="stable")[:399])
    assert list(found.length) == list(lengths[found.document])


def test_top_documents_of_other_texts(model, ingest):
    texts = ["w1 w2 w2", "", "w3 w30 w31", "w1 w9"]
    corpus = ingest(texts, tokenizer=str.split)
    found = model.top_documents(corpus=corpus, containing="w1")
    assert set(found.preview) == {texts[0], texts[3]}
    unstored = model.top_documents(corpus=texts, tokenizer=str.split, containing="w1")
    pd.testing.assert_frame_equal(unstored, found)
    expected = model.transform(corpus).values[found.document, found.topic]
    np.testing.assert_allclose(found.weight, expected)


def test_to_networkx(model):
    graph, edges = model.to_networkx(1, min_z=0), dense(model.dataset.edges)[1]
    graph.add_nodes_from(names := word_names(40))
    weights, signs = (nx.to_numpy_array(graph, names, weight=name) for name in ("weight", "sign"))
    np.testing.assert_array_equal([weights, signs], [abs(edges), np.sign(edges)])
    best = model.top_edges(1, min_z=0).iloc[1]
    assert set(model.to_networkx(1, n_edges=1, sign="positive", min_z=0)) == {
        best.word,
        best.neighbor,
    }


@pytest.mark.parametrize("form", ["gexf", "graphml"])
def test_graphs_are_read_back(odd, export, form):
    graph = getattr(nx, f"read_{form}")(export(odd, f"a.{form}"))
    expected = dask_apm.open_model(odd).to_networkx(0)
    assert dict(graph.nodes("share")) == dict(expected.nodes("share"))
    assert (set(graph), len(graph.edges)) == (set(ODD), len(ODD))
    for word, neighbor, values in expected.edges(data=True):
        assert values.items() <= graph[word][neighbor].items()


def test_tables_keep_odd_words_as_text(odd, export):
    expected = dask_apm.open_model(odd).top_edges(99, sign="both")
    pd.testing.assert_frame_equal(pd.read_parquet(export(odd, "edges.parquet")), expected)
    with export(odd, "words.csv", "--table", "words").open(encoding="utf-8-sig") as file:
        cells = [row["word"] for row in csv.DictReader(file)]
    assert not any(cell[0] in "=+-@" for cell in cells)
    assert [cell.removeprefix("'") for cell in cells] == ODD


@pytest.fixture(scope="module")
def long_texts(large):
    """Two tiles of them."""
    return [" ".join(np.repeat(word_names(70), row)) for row in large[:4200]]


@pytest.fixture(scope="module")
def tiled_model(long_texts, tmp_path_factory):
    frame = pd.DataFrame({"id": IDS, "text": long_texts, "date": DATES, "topic_0": "a", "=b": 2})
    folder, kept = tmp_path_factory.mktemp("weights"), list(frame)[2:]
    corpus = dask_apm.ingest(frame, folder / "c", metadata_columns=kept, tokenizer=str.split)
    return dask_apm.fit(
        corpus, 2, penalty=0.1, tol=1, out=folder / "m", progress=False
    ), folder / "m"


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_weights_of_several_tiles(tiled_model, export, form):
    model, path = tiled_model
    table = getattr(pd, f"read_{form}")(export(path, f"w.{form}", "--table", "weights"))
    mark = "'" * (form == "csv")
    assert list(table)[:4] == ["document", "id", "topic_0", "topic_1"]
    assert list(table)[4:] == ["date", "topic_0_", f"{mark}=b", "typicality"]
    assert (list(table.id), list(table.document)) == ([mark + i for i in IDS], [*range(4200)])
    assert list(pd.to_datetime(table.date)) == list(DATES)
    np.testing.assert_allclose(table[["topic_0", "topic_1"]], model.dataset.weights, atol=1e-15)


@pytest.fixture(scope="module")
def text_model(large, tmp_path_factory):
    """A model of texts that have only the first 40 words, and its path."""
    texts = [" ".join(np.repeat(word_names(40), row[:40])) for row in large[:200]]
    folder = tmp_path_factory.mktemp("texts")
    corpus, path = dask_apm.ingest(texts, folder / "corpus"), folder / "model"
    return dask_apm.fit(corpus, 2, penalty=0.1, tol=1, min_df=1, out=path, progress=False), path


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_weights_of_new_documents(text_model, large, long_texts, tmp_path, capsys, form):
    model, model_path = text_model
    source, file = tmp_path / "new.csv", tmp_path / f"weights.{form}"
    pd.DataFrame({"key": np.arange(4200) * 2, "words": long_texts}).to_csv(source, index=False)
    flags = ["--text-column", "words", "--id-column", "key", "--json"]
    command = ["transform", str(model_path), str(source), str(file), *flags]
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["n_unknown_tokens"] == large[:4200, 40:].sum()
    table = getattr(pd, f"read_{form}")(file)
    assert list(table.id.astype(int)) == list(2 * table.document) == [*range(0, 8400, 2)]
    expected = model.transform(large[:4200], words=word_names(70))
    np.testing.assert_allclose(table.iloc[:, 2:-1], expected, atol=1e-12)
    assert main(command) == 2
    assert "use the overwrite option" in capsys.readouterr().err


def test_every_command_reads_a_table_as_ingest_does(text_model, counts, tmp_path):
    texts = [" ".join(np.repeat(word_names(40), row)) for row in counts[:60]]
    model, source, weights = map(str, [text_model[1], tmp_path / "a.csv", tmp_path / "b.csv"])
    table = pd.DataFrame({"a": texts, "b": texts, "née": "03/04/2020"})
    table.to_csv(source, index=False, encoding="latin-1")
    flags = ["--encoding", "latin-1", "--text-column", "b"]
    assert main(["evaluate", model, source, *flags]) == 0
    assert main(["report", model, str(tmp_path / "a.html"), "--corpus", source, *flags]) == 0
    assert any(text[:99] in text_in(tmp_path / "a.html") for text in texts if text)
    flags += ["--metadata-columns", "née", "--date-format", "%d/%m/%Y"]
    assert main(["transform", model, source, weights, *flags]) == 0
    assert set(pd.to_datetime(pd.read_csv(weights)["née"])) == {pd.Timestamp("2020-04-03")}


def test_a_report_on_a_full_disk(odd, tmp_path):
    model = dask_apm.open_model(odd)
    before = model.report(page := tmp_path / "a.html").read_bytes()
    with pytest.raises(StoreError) as failed, full_disk():
        model.report(page)
    assert str(failed.value) == f"cannot write {page}: {os.strerror(errno.EFBIG)}"
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {page: before}


@pytest.mark.parametrize("form", ["csv", "parquet", "gexf", "graphml"])
def test_an_export_on_a_full_disk(model_path, export, tmp_path, form):
    (old := tmp_path / f"a.{form}").write_text("old")
    with full_disk():
        said = export(model_path, old.name, "--topic", "0", "--min-z", "0", "--overwrite")
    assert said == f"dask-apm: error: cannot write {old}: {os.strerror(errno.EFBIG)}\n"
    assert {path: path.read_text() for path in tmp_path.iterdir()} == {old: "old"}


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "a scratch file on another disk"),
        PermissionError(errno.EACCES, "Permission denied", "corpus.csv"),
        StoreError("a damaged chunk"),
    ],
)
def test_another_file_s_error_is_not_blamed_on_the_export(tmp_path, error):
    with pytest.raises(type(error)) as failed, new_file(tmp_path / "a.csv", overwrite=False):
        raise error
    assert failed.value is error
    assert not list(tmp_path.iterdir())


def test_a_refused_export_leaves_no_file_and_loses_none(model_path, odd, export, tmp_path):
    edges = [[0, 1], [1, 0]]
    bell = tmp_path / "bell"
    dask_apm.from_parameters([0, 0], edges, words=["a\a", "b"], mean_length=2).save(bell)
    (tmp_path / "old.csv").write_text("mine")
    for cause, *call in [
        ("tells no format", model_path, "a.txt"),
        ("use the overwrite option", model_path, "old.csv"),
        ("cannot write", model_path, "absent/a.csv"),
        ("holds a graph", odd, "a.gexf", "--table", "words"),
        ("choose edges", odd, "a.csv", "--table", "words", "--n-edges", "3"),
        ("choose edges", odd, "a.csv", "--table", "words", "--min-z", "3"),
        ("holds no evidence", odd, "a.csv", "--min-z", "3"),
        ("has no documents", odd, "old.csv", "--table", "weights", "--overwrite"),
        ("XML cannot hold the word", bell, "a.graphml"),
    ]:
        assert cause in export(*call)
    assert {path.name for path in tmp_path.iterdir()} == {"bell", "old.csv"}
    assert (tmp_path / "old.csv").read_text() == "mine"
    assert len(pd.read_csv(export(odd, "old.csv", "--overwrite", "--sign", "negative"))) == 5


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently does not support")
def test_a_plot_shows_words_as_they_are(odd):
    figure, svg = dask_apm.open_model(odd).plot(0), io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    assert set(ODD) <= {node.text for node in ElementTree.fromstring(svg.getvalue()).iter()}
    axes = figure.axes[0]
    assert sorted(line.get_linestyle() for line in axes.lines) == ["-"] * 6 + ["--"] * 5
    for label in axes.texts:
        assert all(figure.bbox.contains(*corner) for corner in label.get_window_extent().corners())
    sizes = {label.get_text(): label.get_size() for label in axes.texts}
    assert (np.diff([sizes[word] for word in ODD]) < 0).all()


def test_a_topic_without_edges_shows_its_words(model):
    shown = [label.get_text() for label in model.plot(2, n_edges=0).axes[0].texts]
    assert shown[:10] == list(model.top_words(10, by="relevance").query("topic == 2").word)
    with pytest.raises(ValueError, match="room for 300"):
        model.plot(0, n_edges=301)


def test_plots_of_a_fit(corpus, model, odd):
    line = model.plot_history().axes[0].lines[0]
    np.testing.assert_array_equal(line.get_ydata(), model.history.objective)
    with pytest.raises(ValueError, match="no penalty path"):
        model.plot_penalty_path()
    for kind in ("apm", "lpmrf"):
        auto = dask_apm.fit(corpus, 1, model=kind, progress=False)
        chosen = auto.plot_penalty_path().axes[0].lines[-1]
        assert list(chosen.get_xdata()) == [auto.dataset.attrs["penalty"]]
    result = dask_apm.log_partition(auto, [4, 9, 2])
    line = auto.plot_log_partition(result).axes[0].lines[0]
    expected = (result.estimate - result.multinomial).sel(topic=0, length=[2, 4, 9])
    np.testing.assert_array_equal(line.get_ydata(), expected)
    assert len(dask_apm.open_model(odd).plot_log_partition().axes) == 1


def test_the_notebook_table_is_text(odd):
    page = ElementTree.fromstring(dask_apm.open_model(odd)._repr_html_().replace("<br>", " "))
    assert [word.text for word in page.iter("bdi")][:6] == ODD[:6]


def test_a_missing_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="needs the extra 'plot'"):
        model.plot(0)
