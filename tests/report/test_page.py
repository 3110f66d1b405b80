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


@pytest.fixture(scope="module")
def rough(tiled):
    with pytest.warns(dask_apm.FitWarning, match="max_iter"):
        return dask_apm.fit(tiled, 3, penalty=0.004, max_iter=1, progress=False)


def test_its_figures_are_those_of_the_model(rough, tmp_path):
    content = content_of(rough.report(tmp_path / "a.html", n_edges=4))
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


def test_documents_are_the_best_of_all_tiles(rough, tiled, large, tmp_path):
    content = content_of(rough.report(tmp_path / "a.html", corpus=tiled, n_edges=3))
    weights, evidence, kinds = rough.dataset.weights.values, content["evidence"], set()
    roots = np.sqrt(large / np.maximum(large.sum(axis=1, keepdims=True), 1))
    for topic, lists in enumerate(evidence["lists"]):
        edges = pd.DataFrame(content["topics"][topic]["edges"])
        for name, found in lists.items():
            if name == "topic":
                own = content["topics"][topic]
                drawn = edges.iloc[own["drawings"]["both"]["edges"]]
                signs = [*zip(drawn.word, drawn.neighbor, strict=True), *zip(own["leading"][:10])]
                n_held = sum((large[:, list(sign)] > 0).all(axis=1) for sign in signs)
                score, n = weights[:, topic] ** 2 * n_held / np.sqrt(large.sum(axis=1) + 50), 5
            else:
                edge, *held = map(int, name.split())
                ends = {edges.word[edge], edges.neighbor[edge]}
                assert bool(held) == (edges.strength[edge] < 0)
                factors = [roots[:, w] if w in (held or ends) else large[:, w] == 0 for w in ends]
                score, n = weights[:, topic] * np.prod(factors, axis=0), 3 - len(held)
            kinds.add(n)
            np.testing.assert_allclose(score[[own[0] for own in found]], np.sort(score)[::-1][:n])
            for number, _, passage, _, unseen, commonest in found:
                row = large[number]
                assert evidence["documents"][str(number)] == [str(number), row.sum()]
                assert (passage, row[commonest[0]]) == ("", row.max())
                assert all(row[word] == times for word, times in unseen)
    assert kinds == {2, 3, 5}


def test_a_source_gives_its_passages_and_the_page_keeps_to_its_size(
    ample, ample_counts, tmp_path, monkeypatch
):
    texts = ["So on. " * 40 + " ".join(np.repeat(word_names(40), row)) for row in ample_counts]
    options = {"corpus": texts, "tokenizer": str.split}
    whole = ample.report(tmp_path / "a.html", **options)
    monkeypatch.setattr(
        "dask_apm.report.page.writing._MOST_BYTES", most := whole.stat().st_size - 9000
    )
    cut = ample.report(tmp_path / "b.html", **options)
    assert most - 5000 < cut.stat().st_size <= most
    content = content_of(cut)
    for topic, lists in zip(content["topics"], content["evidence"]["lists"], strict=True):
        first = topic["drawings"].get("positive", topic["drawings"]["both"])["edges"][0]
        ends = {content["words"][topic["edges"][end][first]] for end in ("word", "neighbor")}
        for _, _, passage, marks, *_ in lists[str(first)]:
            assert {passage[a:b] for a, b in np.reshape(marks, (-1, 2))} == ends


def test_groups_agree_with_effects_and_contrast(tmp_path):
    counts, groups = grouped_counts(4000, "an edge")
    corpus = with_columns(counts, tmp_path / "c", side=groups, row=range(4000), blank=[""] * 4000)
    model = dask_apm.fit(corpus, 3, penalty=0.03, tol=0.01, progress=False)
    (shown,) = content_of(model.report(tmp_path / "a.html", corpus=corpus))["groups"]
    effects = dask_apm.effects(model, "0 + side")
    np.testing.assert_allclose(np.ravel(shown["prevalence"]), effects.estimate, 5e-3)
    np.testing.assert_allclose(np.ravel(shown["margin"]), effects.high - effects.estimate, 5e-3)
    edge = dask_apm.contrast(model, corpus, "side").edges.iloc[0]
    *pair, factor = shown["contrast"]["groups"][0]["links"]["more"]["pairs"][0]
    assert sorted(pair) == [word_names(300)[word] for word in PAIRS[0]]
    assert factor == pytest.approx(np.exp(edge.inside - edge.outside), 5e-3)
    (shown,) = content_of(model.report(tmp_path / "a.html", corpus=counts, words=word_names(300)))[
        "groups"
    ]
    assert "no such column" in shown["contrast"]["notes"][0]


@pytest.mark.parametrize(
    ("dates", "unit", "period", "first"),
    [
        (pd.date_range("2020-01-01", periods=400, freq="2min"), "hour", "h", "2020-01-01 00:00"),
        (pd.date_range("2020-01-01", periods=400, freq="h"), "day", "D", "2020-01-01"),
        (pd.date_range("2020-01-01", periods=400, freq="9h"), "week", "W", "2019-12-30"),
        (pd.date_range("1969-05-01", periods=400, freq="D"), "month", "M", "1969-05"),
        (pd.date_range("1800-01-01", periods=400, freq="MS"), "year", "Y", "1800"),
        (
            pd.to_datetime(["2020-01-01", "2021-01-01", None, "2024-01-01"] * 100),
            "year",
            "Y",
            "2020",
        ),
        (pd.to_datetime(["2020-03-01", "2020-04-01"] * 200), "month", "M", "2020-03"),
    ],
)
def test_prevalence_over_time(counts, ingest, tmp_path, dates, unit, period, first):
    texts = [" ".join(np.repeat(word_names(40), row)) for row in counts]
    table = pd.DataFrame({"text": texts, "year": dates.year, "date": dates})
    corpus = ingest(table, metadata_columns=["year", "date"])
    model = dask_apm.fit(corpus, 2, penalty=0.03, tol=1, progress=False)
    weights = model.dataset.weights.to_pandas()
    weights.iloc[7] = np.nan  # It is empty.
    timeline = content_of(model.report(tmp_path / "a.html"))["timeline"]
    assert (timeline["unit"], timeline["period"][0]) == (unit, first)
    assert timeline["n_undated"] == dates.isna().sum()
    expected = weights.groupby(dates.to_period(period)).mean()
    np.testing.assert_allclose(timeline["prevalence"], expected.T, 5e-3)

    if (years := dates.year.dropna().unique()).size > 1:
        by_year = content_of(model.report(tmp_path / "a.html", date_column="year"))["timeline"]
        assert by_year["period"] == [f"{year:.0f}" for year in years]
    else:
        with pytest.raises(ValueError, match="fewer than two different times"):
            model.report(tmp_path / "a.html", date_column="year")


def test_a_replaced_file_keeps_its_mode_and_its_link(model, tmp_path):
    page, link = model.report(tmp_path / "a.html", n_edges=1), tmp_path / "link.html"
    page.chmod(0o600)
    link.symlink_to(page)
    model.report(link, n_edges=2)
    assert (content_of(page)["most_edges"], page.stat().st_mode & 0o777) == (2, 0o600)
    os.mkfifo(tmp_path / "pipe")
    for cause, path in [
        ("a pipe", tmp_path / "pipe"),
        ("no file", f"{tmp_path}/new/"),
        ("no file", "-"),
        ("as a path", None),
    ]:
        with pytest.raises(dask_apm.Error, match=cause):
            model.report(path, overwrite=True)


def test_the_draft_of_a_read_only_file_is_private_and_writable(tmp_path):
    (path := tmp_path / "a.csv").touch(0o440)
    with new_file(path, overwrite=True) as draft:
        assert draft.stat().st_mode & 0o777 == 0o600
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o440)


def test_a_refused_report_leaves_no_file_and_loses_none(model, tmp_path):
    page, mine = tmp_path / "a.html", tmp_path / "mine.html"
    mine.write_text("mine")
    before = model.report(page).read_bytes()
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
            model.report(path, **options)
    assert {own: own.read_bytes() for own in tmp_path.iterdir()} == {page: before, mine: b"mine"}
    assert len(content_of(model.report(mine, overwrite=True))["topics"]) == 3


def test_a_topic_is_named_by_what_sets_it_apart(rough, tmp_path):
    shares = rough.dataset.share.values
    names = [own["leading"] for own in content_of(rough.report(tmp_path / "a.html"))["topics"]]
    gains = shares * np.log(np.maximum(shares, 1e-300) / shares.mean(axis=0))
    assert names == np.argsort(-gains)[:, :20].tolist()
    alone = dask_apm.from_parameters([-2.0, 0.0, -1.0], np.zeros((3, 3)), mean_length=5)
    assert content_of(alone.report(tmp_path / "a.html"))["topics"][0]["leading"] == [1, 2, 0]
