import pickle

import dask
import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
import sparse
from helpers.models import Twin, assert_same_model, dense, word_names

import dask_apm
from dask_apm.cli import main
from dask_apm.storage.location import Location


def refuse_to_compute(*_, **__):
    raise AssertionError("something was computed")


def test_opening_and_printing_compute_nothing(model_path, corpus, monkeypatch):
    opened, read = [], Location.read
    monkeypatch.setattr(Location, "read", lambda file: opened.append(file.url) or read(file))

    def arrays():
        return [url.split("/")[-3] for url in opened if "/c/" in url]

    with dask.config.set(scheduler=refuse_to_compute):
        model = dask_apm.open_model(model_path)
        assert "topics: 3, words: 40, documents: 400" in repr(model)
        assert not arrays()
        assert "coefficients" in repr(model.dataset)
        assert "coefficients" in model.dataset._repr_html_()
        assert arrays() == ["word"]
        for lazy in (corpus.counts, model.transform(corpus), model.log_rates(corpus)):
            assert "dask.array" in repr(lazy)


def test_dataset(model, counts):
    dataset, pairs = model.dataset, ("topic", "word", "neighbor")
    assert {name: variable.dims for name, variable in dataset.data_vars.items()} == {
        "nodes": ("topic", "word"),
        "coefficients": pairs,
        "shared_coefficients": pairs[1:],
        "edges": pairs,
        "strength": pairs,
        "support": pairs,
        "z_score": pairs,
        "share": ("topic", "word"),
        "prior_topics": ("topic", "word"),
        "weights": ("document", "topic"),
        "mean_length": ("topic",),
    }
    assert isinstance(dataset.id.data, da.Array)
    assert isinstance(dataset.edges.compute().data, sparse.COO)
    assert dataset.id.values[7] == "007"
    assert list(dataset.word) == list(dataset.neighbor) == word_names(40)

    coefficients, edges, strength = (
        dense(dataset[n]) for n in ("coefficients", "edges", "strength")
    )
    assert not np.einsum("jss->js", coefficients).any()
    np.testing.assert_array_equal(edges, (coefficients + coefficients.swapaxes(1, 2)) / 2)
    np.testing.assert_array_equal(strength, strength.swapaxes(1, 2))
    np.testing.assert_array_equal(np.sign(strength), np.sign(edges))

    twin = Twin(model, counts)
    tokens = twin.weights.T @ twin.x
    np.testing.assert_allclose(dataset.share, tokens / tokens.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(dataset.mean_length, tokens.sum(axis=1) / twin.weights.sum(axis=0))


def test_a_pair_from_four_documents_ranks_below_the_rest(ample_counts):
    rare = np.zeros((len(ample_counts), 2), int)
    rare[:4] = 9
    model = dask_apm.fit(np.hstack([ample_counts, rare]), 1, penalty=0.005, min_df=1)
    edges = model.top_edges(1000, min_z=0)
    pair = edges[(edges.word == "40") & (edges.neighbor == "41")]
    assert pair.weight.item() == edges.weight.max()
    assert pair.index.item() >= 15  # All the documents share so many planted edges.


def test_top_words(model):
    table, share = model.top_words(4, by="share"), model.dataset.share.to_pandas()
    assert list(table) == ["topic", "word", "share"]
    assert list(table.topic) == [0] * 4 + [1] * 4 + [2] * 4
    for topic, rows in table.groupby("topic"):
        expected = share.loc[topic].nlargest(4)
        assert (list(rows.word), list(rows.share)) == (list(expected.index), list(expected))
    assert len(model.top_words(1000)) == 120


@pytest.mark.parametrize(
    ("sign", "score"), [("positive", np.positive), ("negative", np.negative), ("both", abs)]
)
def test_top_edges(model, sign, score):
    edges, strength = dense(model.dataset.edges), dense(model.dataset.strength)
    for n in (3, 10_000):
        table = model.top_edges(n, sign=sign, min_z=0)
        for topic in range(3):
            rows, scores = table[table.topic == topic], score(np.triu(strength[topic]))
            assert list(score(rows.strength)) == sorted(scores[scores > 0], reverse=True)[:n] != []
            for row in rows.itertuples():
                place = topic, int(row.word[1:]), int(row.neighbor[1:])
                assert (row.weight, row.strength) == (edges[place], strength[place])


def test_bad_table_arguments(model):
    with pytest.raises(dask_apm.Error, match="sign must be"):
        model.top_edges(sign="+")
    with pytest.raises(dask_apm.Error, match="n must be"):
        model.top_words(-1)


@pytest.mark.parametrize("kind", ["apm", "pmrf-mixture"])
@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_transform_and_log_rates(corpus, counts, variant, kind, unfinished):
    model = dask_apm.fit(corpus, 3, model=kind, variant=variant, penalty=0.03, max_iter=10)
    weights, log_rates = model.transform(corpus), model.log_rates(corpus)
    assert (weights.dims, log_rates.dims) == (("document", "topic"), ("document", "word"))
    assert list(weights.id.values) == list(model.dataset.id.values)
    np.testing.assert_allclose(weights, model.dataset.weights, atol=0.01)

    twin = Twin(model, counts, weights.values)
    np.testing.assert_allclose(log_rates.values[twin.rows], twin.log_rates, atol=1e-10)
    assert np.isfinite(log_rates[7]).all()
    if kind == "apm":
        assert twin.weight_gaps().max() < 1e-5


def test_words_are_matched_by_name(model, counts):
    expected = counts[:50].copy()
    expected[:, 0] = 0
    shuffled = np.hstack([np.full((50, 1), 2), counts[:50, :0:-1]])
    weights = model.transform(shuffled, words=["unknown", *word_names(40)[:0:-1]])
    np.testing.assert_array_equal(weights, model.transform(expected, words=word_names(40)))
    assert weights.attrs == {"n_unknown_words": 1, "n_unknown_tokens": 100}
    with pytest.raises(dask_apm.Error, match="none of the model's words"):
        model.transform(counts)


def test_unnamed_columns_must_be_the_same(counts):
    model = dask_apm.fit(counts, 1, max_words=30)
    assert model.transform(counts).attrs["n_unknown_words"] == 10
    with pytest.raises(dask_apm.Error, match="40 unnamed columns, and these counts have 38"):
        model.transform(counts[:, 2:])


def test_a_document_does_not_depend_on_its_company(model, corpus, counts):
    alone = model.log_rates(counts[20:21], words=model.dataset.word)
    np.testing.assert_array_equal(alone[0], model.log_rates(corpus)[20])


@pytest.mark.parametrize("variant", ["robust", "paper"])
def test_very_long_documents_get_finite_scores(counts, variant, unfinished):
    model = dask_apm.fit(counts, 3, variant=variant, penalty=0.02, max_iter=3)
    long = counts[:30] * 10_000
    np.testing.assert_allclose(model.transform(long).sum("topic"), 1)
    assert np.isfinite(model.log_rates(long)).all()


def test_save(corpus, tmp_path):
    with dask_apm.fit(corpus, 1) as model:
        model.save(tmp_path / "saved")
        saved = dask_apm.open_model(tmp_path / "saved")
        assert_same_model(saved, model, 0)
        assert saved.dataset.attrs == model.dataset.attrs
        assert repr(saved) == repr(model)
        with pytest.raises(FileExistsError):
            model.save(tmp_path / "saved")
    saved.save(tmp_path / "saved", overwrite=True)
    assert pickle.loads(pickle.dumps(saved)).top_edges().equals(saved.top_edges())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.graphml", {"topic": 1, "n_edges": 3, "sign": "positive"}),
        ("a.csv", {"min_z": 0}),
        ("a.csv", {"table": "words", "by": "share"}),
        ("a.table", {"table": "weights", "format": "csv"}),
    ],
)
def test_export_writes_what_the_command_does(ample, ample_path, tmp_path, name, options):
    path, flags = tmp_path / name, [f"--{k.replace('_', '-')}={v}" for k, v in options.items()]
    assert main(["export", str(ample_path), str(path), *flags]) == 0
    expected = path.read_bytes()
    with pytest.raises(FileExistsError):
        ample.export(path, **options)
    path.write_text("old")
    assert ample.export(path, overwrite=True, **options) == path
    assert path.read_bytes() == expected


@pytest.mark.parametrize("name", ["table", "format", "sign", "by", "n_edges", "overwrite"])
def test_export_checks_its_options(ample, tmp_path, name):
    with pytest.raises(dask_apm.Error, match=f"{name} must be"):
        ample.export(tmp_path / "a.csv", **{name: "other"})
    assert not list(tmp_path.iterdir())


def test_the_map_as_a_network_has_the_edges_that_are_drawn():
    """By default a word has only its first few edges there, but `n_edges` lifts that limit."""
    rng = np.random.default_rng(0)
    nodes, edges = np.log(rng.dirichlet(np.ones(14), 2)), np.triu(rng.random((14, 14)), 1)
    model = dask_apm.from_parameters(nodes, [edges + edges.T] * 2, mean_length=3)
    axes = model.plot(n_edges=60).axes[0]
    words = {text.get_position(): text.get_text() for text in axes.texts}
    drawn = {frozenset(words[tuple(end)] for end in line.get_xydata()) for line in axes.lines}
    plt.close(axes.figure)
    assert set(map(frozenset, model.to_networkx(n_edges=60).edges)) == drawn
    assert len(model.to_networkx().edges) < len(drawn) == 60
