"""What the report holds, read from the file."""

import json
import os
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from helpers.models import dense, word_names

import dask_apm
from dask_apm.corpus.store import segments
from dask_apm.report.exports import new_file


def content_of(path):
    data = re.search('<script id="content"[^>]*>(.*?)</script>', path.read_text("utf-8"))[1]
    return json.loads(data)


@pytest.fixture(scope="module")
def rough(tiled):
    with pytest.warns(dask_apm.FitWarning, match="max_iter"):
        return dask_apm.fit(tiled, 3, penalty=0.004, max_iter=1, progress=False)


def test_it_has_the_strongest_edges_and_every_word(rough, tmp_path, monkeypatch):
    monkeypatch.setattr("dask_apm.report.page.content._COMMON_WORDS", 12)
    monkeypatch.setattr("dask_apm.report.page.content._LINKED_TOPICS", 1)
    content = content_of(rough.report(tmp_path / "a.html", n_edges=4))
    assert "max_iter" in content["warnings"][0]
    shares, strengths = rough.dataset.share.values, dense(rough.dataset.strength)
    more = {name: dense(rough.dataset[name]) for name in ("support", "z_score")}
    strengths = strengths * (np.sign(strengths) * more["z_score"] >= 3)
    for number, (topic, share, strength) in enumerate(
        zip(content["topics"], shares, strengths, strict=True)
    ):
        edges, words = pd.DataFrame(topic["edges"]), pd.DataFrame(topic["words"])
        np.testing.assert_allclose(edges.strength, strength[edges.word, edges.neighbor], 5e-3)
        for name, values in more.items():
            expected = values[number, edges.word, edges.neighbor]
            np.testing.assert_allclose(edges[name], expected, 5e-3)
        assert topic["n_edges"] == len(rough.graph(number))
        np.testing.assert_allclose(words.share, share[words.word], 5e-3)
        assert list(words["rank"]) == [1 + (share > share[word]).sum() for word in words.word]
        assert edges.strength.abs().is_monotonic_decreasing
        held, is_common = (
            set(zip(edges.word, edges.neighbor, strict=True)),
            share >= np.sort(share)[-12],
        )
        wanted = [
            (np.triu(sign * strength * np.outer(among, among)), 4)
            for sign in (1, -1)
            for among in (is_common, np.ones(70))
        ]
        for word in np.flatnonzero(shares.argmax(axis=0) == number):
            wanted.append((np.triu(abs(strength) * (np.indices(strength.shape) == word).any(0)), 5))
        for scores, n in wanted:
            least = max(np.sort(scores.ravel())[-n], 1e-11)
            assert held >= set(zip(*np.nonzero(scores >= least), strict=True))
        assert len(held) < np.count_nonzero(strength) / 2


def test_documents_are_found_in_one_pass(rough, tiled, large, tmp_path, monkeypatch):
    reads, read = Counter(), segments._read_chosen
    monkeypatch.setattr(segments, "_read_chosen", lambda *a: reads.update([str(a[0])]) or read(*a))
    content = content_of(rough.report(tmp_path / "a.html", corpus=tiled, n_edges=3))
    assert list(reads.values()) == [1, 1, 1]

    weights, evidence, kinds = rough.dataset.weights.values, content["evidence"], set()
    roots = np.sqrt(large / np.maximum(large.sum(axis=1, keepdims=True), 1))
    for topic, lists in enumerate(evidence["lists"]):
        edges = pd.DataFrame(content["topics"][topic]["edges"])
        for name, found in lists.items():
            score, n = weights[:, topic], 5
            if name != "topic":
                edge, *held = map(int, name.split())
                ends = {edges.word[edge], edges.neighbor[edge]}
                assert bool(held) == (edges.strength[edge] < 0)
                factors = [roots[:, w] if w in (held or ends) else large[:, w] == 0 for w in ends]
                score, n = score * np.prod(factors, axis=0), 3 - len(held)
            kinds.add(n)
            np.testing.assert_allclose(score[[own for own, _ in found]], np.sort(score)[::-1][:n])
    assert kinds == {2, 3, 5}
    for number, (name, length, words) in evidence["documents"].items():
        row = large[int(number)]
        assert (name, length, row[words[0]]) == (number, row.sum(), row.max())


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
