"""Contrasts: against a plain numpy twin, on a planted difference, and where there is none."""

import io
import json
import runpy

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from helpers.groups import PAIRS, grouped_counts, with_columns
from helpers.models import word_names
from scipy.stats import false_discovery_control, norm

import dask_apm
from dask_apm.cli import main
from dask_apm.kernels.contrast import SideBatch, add_sides, finished, new_sums
from dask_apm.kernels.records import Columns

NAMES = word_names(300)
PLANTED = {NAMES[word] for word in PAIRS[0]}
SCORES = ["inside", "outside", "z_score", "q_value", "p_value", "priority"]

pytestmark = pytest.mark.filterwarnings("ignore:.* too small to show")


def discoveries(table):
    return table[table.q_value < 0.05]


def test_the_kernel_sums_by_cluster_across_batches():
    random = np.random.default_rng(0)
    counts, expected = random.poisson(1, (2, 30, 4)).astype(float)
    sides, lengths = random.random((30, 3, 2)), random.random(30)
    clusters, pairs = np.sort(random.integers(9, size=30)), np.uint32([[0, 1, 3], [2, 2, 0]])
    held = new_sums(3, 3)
    for rows in (slice(0, 11), slice(11, 30)):
        words, documents = np.nonzero(counts[rows].T)
        indptr = np.searchsorted(words, range(5)).astype(np.uint32)
        holders = Columns(indptr, documents.astype(np.uint16), np.empty(0))
        by_row = sides[rows], lengths[rows], clusters[rows]
        add_sides(SideBatch(counts[rows], expected[rows], holders, *by_row), pairs, *held)
    found, holds = finished(*held), counts[:, pairs[1]] > 0
    values = np.stack([counts[:, pairs[0]], expected[:, pairs[0]]], axis=2)
    u = np.einsum("ic,ie,igs,iev->cegsv", np.eye(9)[clusters], holds, sides, values)
    u, (a, b) = u.reshape(9, 3, 3, 4), np.tril_indices(4)
    np.testing.assert_allclose(found.totals, u.sum(axis=0))
    np.testing.assert_allclose(found.products, (u[..., a] * u[..., b]).sum(axis=0))
    variances = np.einsum("ie,igs,ie->egs", holds, sides**2, values[..., 1])
    np.testing.assert_allclose(found.variances, variances)
    np.testing.assert_allclose(found.tokens, np.einsum("ie,igs,i->egs", holds, sides, lengths))


@pytest.mark.parametrize("options", [{}, {"cluster": "author"}, {"topic": 1}])
def test_a_planted_difference_is_found_and_no_other(grouped, options):
    *_, corpus, model = grouped
    found = dask_apm.contrast(model, corpus, "party", **options)
    assert list(found.edges) == ["group", "word", "neighbor", *SCORES]
    first, second = discoveries(found.edges).itertuples()
    assert {first.word, first.neighbor} == {second.word, second.neighbor} == PLANTED
    assert (first.group, second.group, first.z_score) == ("first", "second", -second.z_score)
    assert first.inside == second.outside > 0.8 > 0.4 > abs(first.outside)
    assert (np.sign(found.edges.z_score) == np.sign(found.edges.eval("inside - outside"))).all()
    assert f"links more  {first.word} + {first.neighbor} ×" in repr(found)


@pytest.mark.parametrize("by", ["party", "date.year"])
def test_the_q_values_follow_from_the_table(grouped, by):
    *_, corpus, model = grouped
    edges = dask_apm.contrast(model, corpus, by).edges
    weighted = np.minimum(edges.p_value / edges.priority * edges.priority.mean(), 1)
    assert edges.priority.nunique() == 2
    np.testing.assert_allclose(edges.q_value, false_discovery_control(weighted))


def test_words_are_compared_by_their_shares(grouped):
    counts, columns, corpus, model = grouped
    words = dask_apm.contrast(model, corpus, "date.year").words
    assert list(words) == ["group", "word", *SCORES]
    assert list(words.group.unique()) == [2018, 2019, 2020]
    for year, table in words.groupby("group"):
        is_inside, places = columns.date.dt.year == year, pd.Index(NAMES).get_indexer(table.word)
        for name, rows in {"inside": is_inside, "outside": ~is_inside}.items():
            np.testing.assert_allclose(
                table[name], counts[rows][:, places].sum(0) / counts[rows].sum()
            )
    p_values = 2 * norm.sf(words.z_score.abs())
    np.testing.assert_allclose(words.q_value, false_discovery_control(p_values))
    assert 0.9 < words.z_score.std() < 1.05  # The years are alike.


@pytest.mark.slow
@pytest.mark.parametrize("differ_in", ["frequencies", "topics", "lengths"])
def test_other_differences_are_not_taken_for_edges(differ_in, tmp_path):
    counts, party = grouped_counts(2000, differ_in)
    corpus = with_columns(counts, tmp_path / "corpus", party=party)
    model = dask_apm.fit(corpus, 3, penalty=0.06, tol=0.01, progress=False)
    found = dask_apm.contrast(model, corpus, "party")
    assert discoveries(found.edges).empty
    assert len(found.edges) > 50
    assert discoveries(found.words).empty == (differ_in == "lengths")
    assert "A twofold difference would have shown in" in repr(found)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* are copies")
def test_random_groupings_of_clusters_seldom_show_anything(grouped, tmp_path):
    """Each text comes twice, so that documents that were taken as independent would mislead."""
    counts, random, texts = grouped[0], np.random.default_rng(0), np.tile(np.arange(600), 2)
    columns = {f"g{n}": (random.random(600) < 0.3)[texts] for n in range(100)}
    corpus = with_columns(counts[texts], tmp_path / "corpus", copy_of=texts, **columns)

    def shows(by, **options):
        found = dask_apm.contrast(grouped[-1], corpus, by, **options)
        return len(discoveries(found.edges)) + len(discoveries(found.words)) > 0

    assert sum(shows(by, cluster="copy_of") for by in columns) <= 10
    assert sum(map(shows, list(columns)[:5])) >= 4


def test_the_result_does_not_depend_on_how_the_work_is_cut(grouped, request):
    *_, corpus, model = grouped
    whole = dask_apm.contrast(model, corpus, "date.year", cluster="author")
    request.getfixturevalue("small_tiles")
    cut = dask_apm.contrast(model, corpus, "date.year", cluster="author")
    pd.testing.assert_frame_equal(cut.edges, whole.edges)
    pd.testing.assert_frame_equal(cut.words, whole.words)


@pytest.mark.slow
def test_a_group_is_compared_alike_in_any_pass(grouped, tmp_path):
    """So many groups take several passes. The parties' names sort first, and then last."""
    counts, party, rows = grouped[0][:700], grouped[1].party[:700], np.arange(700)
    columns = {first: party.where(rows >= 200, first + party.index.astype(str)) for first in "za"}
    corpus = with_columns(counts, tmp_path / "corpus", **columns)
    early, late = (dask_apm.contrast(grouped[-1], corpus, by) for by in columns)
    for name in ("edges", "words"):
        tables = [getattr(found, name).query("group == 'first'") for found in (early, late)]
        assert len(tables[0]) > 5
        pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in tables))


@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
@pytest.mark.parametrize("kind", ["lpmrf-mixture", "multinomial"])
def test_a_fixed_length_model_serves_too(grouped, kind):
    corpus, options = grouped[2], {"penalty": 0.1, "length_scale": 2, "max_iter": 1}
    model = dask_apm.fit(corpus, 2, model=kind, max_words=60, progress=False, **options)
    found = dask_apm.contrast(model, corpus, "party")
    assert found.words.word[0] == NAMES[PAIRS[0][0]]
    if kind == "multinomial":
        assert "no edges to compare" in " ".join(repr(found).split())
    else:
        assert {found.edges.word[0], found.edges.neighbor[0]} == PLANTED


@pytest.mark.parametrize(("where", "cluster"), [("row < 100", None), ("row >= 0", "date.year")])
def test_it_says_when_groups_are_too_small(grouped, where, cluster):
    *_, corpus, model = grouped
    with pytest.warns(UserWarning, match="2 of the 2 groups .* are too small"):
        found = dask_apm.contrast(model, corpus.where(where), "party", cluster=cluster)
    assert "Too small to show" in repr(found)


def test_a_topic_s_groups_count_only_the_documents_that_take_part(grouped):
    counts, columns, corpus, model = grouped
    weights = model.dataset.weights.values
    members = columns[(weights[:, 1] >= weights.max(axis=1) / 2) & counts.any(axis=1)]
    shown = repr(dask_apm.contrast(model, corpus, "party", topic=1, cluster="author"))
    for party, authors in members.groupby("party").author:
        assert f"{party}: {len(authors)} documents in {authors.nunique()} clusters" in shown


def test_new_documents_are_grouped_by_their_dates(grouped):
    texts = [" ".join(np.repeat(NAMES, row)) for row in grouped[0][:200]]
    table = pd.DataFrame({"text": texts, "day": ["2020-01-05", "2020-01-06"] * 100})
    found = dask_apm.contrast(grouped[-1], table, "day", metadata_columns=["day"])
    assert json.dumps(list(found.words.group.unique())) == '["2020-01-05", "2020-01-06"]'


def test_groups_stay_text_and_blanks_are_counted(grouped):
    *_, corpus, model = grouped
    with pytest.warns(UserWarning, match="no 'odd' were left out: 400"):
        found = dask_apm.contrast(model, corpus, "odd")
    assert list(found.edges.group.unique()) == ["$\\bad$", "a\x1b[2Jb", "é"]
    assert "\x1b" not in repr(found)
    figure = found.plot(NAMES[PAIRS[0][0]])
    figure.savefig(io.BytesIO())
    axes = figure.axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["$\\bad$", "a\\x1b[2Jb", "é"]
    assert axes.get_yticklabels()[0].get_text() == NAMES[PAIRS[0][1]]
    with pytest.raises(dask_apm.Error, match="not among the model's"):
        found.plot("absent")


@pytest.mark.parametrize(
    ("by", "options", "message"),
    [
        ("side", {}, r"no such column; it keeps \['party'"),
        ("date", {}, "more than 500 groups; use a longer period, such as date.year"),
        ("date.century", {}, "the periods are decade, year"),
        ("party.year", {}, "only dates have periods"),
        ("date.decade", {"where": "date < '2019'"}, "has only the value 2010"),
        (["party"], {}, "by must be the name of a kept column"),
        ("party", {"cluster": "speech"}, "cluster is 'speech'"),
        ("party", {"topic": 3}, "topics are 0 to 2"),
    ],
)
def test_bad_options_are_named(grouped, by, options, message):
    *_, corpus, model = grouped
    corpus = corpus.where(options.pop("where")) if "where" in options else corpus
    with pytest.raises(dask_apm.Error, match=message):
        dask_apm.contrast(model, corpus, by, **options)


def test_the_command(grouped, capsys, tmp_path):
    *_, corpus, model = grouped
    folder, picture = model._stored.version.root.parent, tmp_path / "near.png"
    line = ["contrast", str(folder / "model.zarr"), str(folder / "corpus.zarr"), "party"]
    line += ["--cluster", "author", "--where", "row > 99"]
    expected = dask_apm.contrast(model, corpus.where("row > 99"), "party", cluster="author")
    assert main([*line, "--word", NAMES[20], "--plot", str(picture)]) == 0
    assert capsys.readouterr().out == f"{expected}\n"
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert main([*line, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["edges"] == expected.edges.to_dict("records")
    assert sum(group["n_documents"] for group in facts["groups"]) == 1900
    assert main([*line, "--word", NAMES[20]]) != 0
    assert "needs both --plot" in capsys.readouterr().err


@pytest.mark.data
def test_the_example_on_reviews(data, tmp_path):
    compare_sentiments = runpy.run_path(ROOT / "examples/reviews.py")["compare_sentiments"]
    pd.read_csv(data / "reviews/reviews.csv.gz")[:4000].to_csv(tmp_path / "some.csv", index=False)
    found = compare_sentiments(tmp_path / "some.csv", tmp_path, n_topics=2, max_words=100)
    assert "bad" in list(found.words.query("group == 'neg' and z_score > 0").word[:3])
    assert (tmp_path / "bad.png").exists()
