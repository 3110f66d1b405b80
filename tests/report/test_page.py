"""What the report holds, read from the file."""

import os

import numpy as np
import pandas as pd
import pytest
from helpers.groups import PAIRS, grouped_counts, with_columns
from helpers.models import dense, word_names
from helpers.pages import content_of

import dask_apm
from dask_apm.report.exports import new_file
from dask_apm.report.page.columns import choose_column, page_timeline


@pytest.fixture(scope="module")
def rough(tiled):
    with pytest.warns(dask_apm.FitWarning, match="max_iter"):
        return dask_apm.fit(tiled, 3, penalty=0.02, max_iter=1, tol=1e-4, progress=False)


@pytest.fixture(scope="module")
def content(rough, tiled, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "a.html"
    return content_of(rough.report(path, corpus=tiled, n_edges=4))


def test_its_figures_are_those_of_the_model(rough, content):
    assert "max_iter" in content["warnings"][0]
    shares, strengths = rough.dataset.share.values, dense(rough.dataset.strength)
    more = {name: dense(rough.dataset[name]) for name in ("support", "z_score")}
    for number, (topic, share, strength) in enumerate(
        zip(content["topics"], shares, strengths, strict=True)
    ):
        edges, words = pd.DataFrame(topic["edges"]), pd.DataFrame(topic["words"])
        np.testing.assert_allclose(edges.strength, strength[edges.word, edges.neighbor], 5e-3)
        for name, values in more.items():
            expected = values[number, edges.word, edges.neighbor]
            np.testing.assert_allclose(edges[name], expected, 5e-3)
        assert list(edges.is_faint) == list(edges.z_score * np.sign(edges.strength) < 3)
        assert topic["edge_count"].startswith(f"{len(rough.graph(number))} edge")
        np.testing.assert_allclose(words.share, share[words.word], 5e-3)
        ranked = list(rough.top_words(999).query("topic == @number").word)
        assert list(words["rank"]) == [1 + ranked.index(content["words"][w]) for w in words.word]
        assert edges.strength[edges.is_faint == 0].abs().is_monotonic_decreasing
        assert len(topic["drawings"]["both"]["edges"]) == 4


def test_documents_are_the_best_of_all_tiles(rough, content, large):
    weights, passages, kinds = rough.dataset.weights.values, content["passages"], set()
    roots = np.sqrt(large / np.maximum(large.sum(axis=1, keepdims=True), 1))
    for topic, lists in enumerate(passages["lists"]):
        edges = pd.DataFrame(content["topics"][topic]["edges"])
        for name, found in lists.items():
            if name == "topic":
                shown = content["topics"][topic]
                drawn = edges.iloc[shown["drawings"]["both"]["edges"]]
                signs = [*zip(drawn.word, drawn.neighbor, strict=True), *zip(shown["leading"][:10])]
                n_held = sum((large[:, list(sign)] > 0).all(axis=1) for sign in signs)
                score, n = weights[:, topic] ** 2 * n_held / np.sqrt(large.sum(axis=1) + 50), 5
            else:
                edge, *held = map(int, name.split())
                ends = {edges.word[edge], edges.neighbor[edge]}
                assert bool(held) == (edges.strength[edge] < 0)
                factors = [roots[:, w] if w in (held or ends) else large[:, w] == 0 for w in ends]
                score, n = weights[:, topic] * np.prod(factors, axis=0), 3 - len(held)
            kinds.add(n)
            np.testing.assert_allclose(
                score[[entry[0] for entry in found]], np.sort(score)[::-1][:n]
            )
            for number, _, passage, _, unseen, commonest in found:
                row = large[number]
                assert passages["documents"][str(number)] == [str(number), row.sum()]
                assert (passage, row[commonest[0]]) == ("", row.max())
                assert all(row[word] == times for word, times in unseen)
    assert kinds == {2, 3, 5}


def test_a_source_gives_its_passages_and_the_page_keeps_to_its_size(counts, tmp_path):
    words, edges = word_names(40), np.diag(np.linspace(0.01, 0.1, 39), 1)
    model = dask_apm.from_parameters(np.zeros(40), edges + edges.T, words=words, model="apm")
    texts = ["So on. " * 40 + " ".join(np.repeat(words, row)) for row in counts]
    options, most = {"corpus": texts, "tokenizer": str.split, "title": "A"}, 9_500_000
    room = most - model.report(tmp_path / "a.html", **options).stat().st_size
    # A title of four bytes a character fills the room, and 9,000 bytes more.
    cut = model.report(tmp_path / "b.html", **options | {"title": "𝔸" * ((room + 9000) // 4)})
    assert most - 5000 < cut.stat().st_size <= most
    content = content_of(cut)
    for topic, lists in zip(content["topics"], content["passages"]["lists"], strict=True):
        first = topic["drawings"].get("positive", topic["drawings"]["both"])["edges"][0]
        ends = {content["words"][topic["edges"][end][first]] for end in ("word", "neighbor")}
        for _, _, passage, marks, *_ in lists[str(first)]:
            assert {passage[a:b] for a, b in np.reshape(marks, (-1, 2))} == ends


def test_groups_agree_with_effects_and_contrast(tmp_path):
    counts, groups = grouped_counts(2000, "an edge")
    corpus = with_columns(counts, tmp_path / "c", side=groups, row=range(2000), blank=[""] * 2000)
    model = dask_apm.fit(corpus, 3, penalty=0.06, tol=0.01, max_words=60, progress=False)
    (shown,) = content_of(model.report(tmp_path / "a.html", corpus=corpus, n_edges=1))["groups"]
    effects = dask_apm.effects(model, "0 + side")
    np.testing.assert_allclose(np.ravel(shown["prevalence"]), effects.estimate, 5e-3)
    np.testing.assert_allclose(np.ravel(shown["margin"]), effects.high - effects.estimate, 5e-3)
    edge = dask_apm.contrast(model, corpus, "side").edges.iloc[0]
    *pair, factor = shown["contrast"]["groups"][0]["links"]["more"]["pairs"][0]
    assert sorted(pair) == [word_names(300)[word] for word in PAIRS[0]]
    assert factor == pytest.approx(np.exp(edge.inside - edge.outside), 5e-3)
    page = model.report(tmp_path / "a.html", corpus=counts[:50], words=word_names(300), n_edges=1)
    (shown,) = content_of(page)["groups"]
    assert "no such column" in shown["contrast"]["notes"][0]


TIMES = {
    "minutes": pd.date_range("2020-01-01", periods=400, freq="2min"),
    "hours": pd.date_range("2020-01-01", periods=400, freq="h"),
    "shifts": pd.date_range("2020-01-01", periods=400, freq="9h"),
    "days": pd.date_range("1969-05-01", periods=400, freq="D"),
    "months": pd.date_range("1800-01-01", periods=400, freq="MS"),
    "gaps": pd.to_datetime(["2020-01-01", "2021-01-01", None, "2024-01-01"] * 100),
    "two": pd.to_datetime(["2020-03-01", "2020-04-01"] * 200),
}


@pytest.fixture(scope="module")
def dated(counts, tmp_path_factory):
    """A model that keeps the `TIMES`, and the years of some as numbers."""
    years = {"year": TIMES["months"].year, "some": TIMES["gaps"].year, "same": TIMES["two"].year}
    corpus = with_columns(counts, tmp_path_factory.mktemp("dated") / "corpus", **years, **TIMES)
    return dask_apm.fit(corpus, 2, penalty=0.03, tol=1, progress=False)


def timeline_of(model, name):
    return page_timeline(model._stored, choose_column(model._stored, name))


@pytest.mark.parametrize(
    ("column", "unit", "period", "first"),
    [
        ("minutes", "hour", "h", "2020-01-01 00:00"),
        ("hours", "day", "D", "2020-01-01"),
        ("shifts", "week", "W", "2019-12-30"),
        ("days", "month", "M", "1969-05"),
        ("months", "year", "Y", "1800"),
        ("gaps", "year", "Y", "2020"),
        ("two", "month", "M", "2020-03"),
    ],
)
def test_prevalence_over_time(dated, column, unit, period, first):
    weights, timeline = dated.dataset.weights.to_pandas(), timeline_of(dated, column)
    weights.iloc[7] = np.nan  # It is empty.
    assert (timeline["unit"], timeline["period"][0]) == (unit, first)
    assert timeline["n_undated"] == TIMES[column].isna().sum()
    expected = weights.groupby(TIMES[column].to_period(period)).mean()
    np.testing.assert_allclose(timeline["prevalence"], expected.T, 5e-3)


def test_the_page_takes_the_first_dates_unless_it_is_given_a_column_of_years(dated, tmp_path):
    def shown(**options):
        return content_of(dated.report(tmp_path / "a.html", n_edges=1, **options))["timeline"]

    assert shown() == timeline_of(dated, "minutes")
    assert shown(date_column="some")["period"] == ["2020", "2021", "2024"]
    assert timeline_of(dated, "year")["period"] == list(map(str, range(1800, 1834)))
    with pytest.raises(ValueError, match="fewer than two different times"):
        shown(date_column="same")


@pytest.fixture(scope="module")
def tiny():
    """For tests of the file, whatever it shows."""
    return dask_apm.from_parameters([-2.0, 0.0, -1.0], model="multinomial")


def test_a_replaced_file_keeps_its_mode_and_its_link(tiny, tmp_path):
    page, link = tiny.report(tmp_path / "a.html", n_edges=1), tmp_path / "link.html"
    page.chmod(0o600)
    link.symlink_to(page)
    tiny.report(link, n_edges=2)
    assert (content_of(page)["most_edges"], page.stat().st_mode & 0o777) == (2, 0o600)
    os.mkfifo(tmp_path / "pipe")
    for cause, path in [
        ("a pipe", tmp_path / "pipe"),
        ("no file", f"{tmp_path}/new/"),
        ("no file", "-"),
        ("as a path", None),
    ]:
        with pytest.raises(dask_apm.Error, match=cause):
            tiny.report(path, overwrite=True)


def test_the_draft_of_a_read_only_file_is_private_and_writable(tmp_path):
    (path := tmp_path / "a.csv").touch(0o440)
    with new_file(path, overwrite=True) as draft:
        assert draft.stat().st_mode & 0o777 == 0o600
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o440)


def test_a_refused_report_leaves_no_file_and_loses_none(tiny, tmp_path):
    page, mine = tmp_path / "a.html", tmp_path / "mine.html"
    mine.write_text("mine")
    before = tiny.report(page).read_bytes()
    for cause, path, options in [
        ("use the overwrite option", mine, {}),
        ("is a folder", tmp_path, {}),
        ("there is no folder", tmp_path / "absent/a.html", {}),
        ("local path", "s3://bucket/a.html", {}),
        ("room for 300", page, {"n_edges": 301}),
        ("no such column", page, {"date_column": "date"}),
        ("needs the corpus option", page, {"text_column": "text"}),
        ("no option corpos", page, {"corpos": "news"}),
        ("absent", page, {"corpus": tmp_path / "absent"}),
    ]:
        with pytest.raises(dask_apm.Error, match=cause):
            tiny.report(path, **options)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {page: before, mine: b"mine"}
    assert len(content_of(tiny.report(mine, overwrite=True))["topics"]) == 1


def test_a_topic_is_named_by_what_sets_it_apart(rough, content, tmp_path):
    shares = rough.dataset.share.values
    names = [topic["leading"] for topic in content["topics"]]
    gains = shares * np.log(np.maximum(shares, 1e-300) / shares.mean(axis=0))
    assert names == np.argsort(-gains)[:, :20].tolist()
    alone = dask_apm.from_parameters([-2.0, 0.0, -1.0], np.zeros((3, 3)), mean_length=5)
    assert content_of(alone.report(tmp_path / "a.html"))["topics"][0]["leading"] == [1, 2, 0]
