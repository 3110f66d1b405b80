"""What the report holds, read from the file."""

import os

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers.groups import PAIRS, grouped_counts, with_columns
from helpers.models import dense, word_names
from helpers.pages import content_of, lists_of

import dask_apm
from dask_apm.engine import choose_runner
from dask_apm.report.exports import new_file
from dask_apm.report.page.timeline import choose_column, page_timeline


@pytest.fixture(scope="module")
def rough(tiled):
    with pytest.warns(dask_apm.FitWarning, match="max_iter"):
        return dask_apm.fit(tiled, 3, penalty=0.02, max_iter=1, tol=1e-4, progress=False)


@pytest.fixture(scope="module")
def page(rough, tiled, tmp_path_factory):
    return rough.report(tmp_path_factory.mktemp("page") / "a.html", corpus=tiled, n_edges=4)


@pytest.fixture(scope="module")
def content(page):
    return content_of(page)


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
            np.testing.assert_allclose(edges[name], expected, atol=0.0501)
        z_scores = more["z_score"][number, edges.word, edges.neighbor]
        assert list(edges.is_faint) == list(z_scores * np.sign(edges.strength) < 3)
        assert topic["edge_count"].startswith(f"{len(rough.graph(number))} edge")
        assert (edges.is_faint == 0).sum() == len(rough.graph(number))
        np.testing.assert_allclose(words.share, share[words.word], 5e-3)
        ranked = list(rough.top_words(999).query("topic == @number").word)
        ranks = [1 + ranked.index(content["words"][word]) for word in words.word]
        assert list(words.rank_step.cumsum()) == ranks
        assert edges.strength[edges.is_faint == 0].abs().is_monotonic_decreasing
        assert len(topic["drawings"]["both"]["edges"]) == 4


def test_documents_are_the_best_of_all_tiles(rough, page, content, large):
    weights, lengths, kinds = rough.dataset.weights.values, large.sum(axis=1), set()
    roots = np.sqrt(large / (lengths[:, None] + 50))
    for name, found in lists_of(page).items():
        topic, kind, *numbers = (*name.split(), "typical")[: max(len(name.split()), 2)]
        shown, weight = content["topics"][int(topic)], weights[:, int(topic)]
        edges, numbers = pd.DataFrame(shown["edges"]), list(map(int, numbers))
        if kind == "typical":
            drawn = edges.iloc[shown["drawings"]["both"]["edges"]]
            signs = [*zip(drawn.word, drawn.neighbor, strict=True), *zip(shown["leading"][:10])]
            n_held = sum((large[:, list(sign)] > 0).all(axis=1) for sign in signs)
            score, n = weight**2 * n_held / np.sqrt(lengths + 50), 5
        elif kind == "word":
            score, n = weight * roots[:, numbers[0]], 2
        else:
            edge, *held = numbers
            ends = {edges.word[edge], edges.neighbor[edge]}
            assert bool(held) == (edges.strength[edge] < 0)
            factors = [roots[:, w] if w in (held or ends) else large[:, w] == 0 for w in ends]
            score, n = weight * np.prod(factors, axis=0), 3 - len(held)
        kinds.add((kind, n))
        rows = [entry["number"] for entry in found]
        np.testing.assert_allclose(score[rows], np.sort(score)[::-1][:n])
        for row, entry in zip(large[rows], found, strict=True):
            assert (entry["id"], entry["length"]) == (str(entry["number"]), row.sum())
            assert (entry["passage"], row[entry["commonest"][0]]) == ("", row.max())
            assert all(row[word] == times for word, times in entry["unseen"])
    assert kinds == {("typical", 5), ("word", 2), ("edge", 3), ("edge", 2)}


def test_top_documents_are_those_of_the_page(prose):
    model, corpus, page = prose
    lists, content = lists_of(page), content_of(page)
    for number, topic in enumerate(content["topics"]):
        edges = pd.DataFrame(topic["edges"]).query("strength > 0")
        word, neighbor = edges.word.iloc[0], edges.neighbor.iloc[0]
        for name, held in [
            (f"{number}", []),
            (f"{number} word {topic['leading'][0]}", topic["leading"][:1]),
            (f"{number} edge {edges.index[0]}", [word, neighbor]),
        ]:
            options = {"topic": number, "containing": [content["words"][word] for word in held]}
            found = model.top_documents(len(lists[name]), corpus=corpus, **options)
            assert list(found.id) == [entry["id"] for entry in lists[name]]


def test_every_word_is_listed_in_the_topic_that_has_most_of_it(tmp_path):
    counts, _ = grouped_counts(600)
    model = dask_apm.fit(counts, 12, penalty=1e-1, progress=False)
    tokens = model.dataset.weights.mean("document") * model.dataset.share
    topics = content_of(model.report(tmp_path / "a.html", n_edges=1))["topics"]
    for word, topic in enumerate(tokens.argmax("topic").values):
        assert word in topics[topic]["words"]["word"]


def test_every_word_has_documents(prose):
    _, corpus, page = prose
    found = {
        name.split()[2] for name, listed in lists_of(page).items() if "word" in name and listed
    }
    assert len(found) == len(corpus.words)


@pytest.mark.parametrize("cluster", ["thread", False])
def test_no_list_has_two_documents_of_a_cluster_or_two_copies(counts, tmp_path, cluster):
    texts = [" ".join(np.repeat(word_names(40), row)) for row in counts]
    table = pd.DataFrame({"text": texts * 2, "thread": np.tile(np.arange(400) // 20, 2)})
    options = {"tokenizer": str.split, "boilerplate": "keep", "cluster_column": cluster}
    with pytest.warns(UserWarning, match="copies"):
        corpus = dask_apm.ingest(table, tmp_path / "c", **options)
    model = dask_apm.fit(corpus, 2, penalty=0.02, tol=1, progress=False)
    lists = lists_of(model.report(tmp_path / "a.html", corpus=corpus))
    assert len(lists["0"]) == 5
    for found in lists.values():
        assert table[cluster or "text"][[entry["number"] for entry in found]].is_unique


def test_a_source_gives_its_passages_and_the_page_keeps_to_its_size(counts, tmp_path, monkeypatch):
    words, edges = word_names(40), np.diag(np.linspace(0.01, 0.1, 39), 1)
    model = dask_apm.from_parameters(np.zeros(40), edges + edges.T, words=words, model="apm")
    texts = ["So on. " * 40 + " ".join(np.repeat(words, row)) for row in counts]
    options = {"corpus": texts, "tokenizer": str.split, "title": "A"}
    whole = model.report(tmp_path / "a.html", **options)
    most = model.report(tmp_path / "b.html", title="A").stat().st_size + 5000
    assert most < whole.stat().st_size
    monkeypatch.setattr("dask_apm.report.page.writing._MOST_BYTES", most)
    cut = model.report(tmp_path / "b.html", **options)
    assert most - 2000 < cut.stat().st_size <= most
    content, lists = content_of(cut), lists_of(cut)
    assert lists.items() < lists_of(whole).items()
    first = content["topics"][0]["drawings"]["both"]["edges"][0]
    edge = pd.DataFrame(content["topics"][0]["edges"]).loc[first, ["word", "neighbor"]]
    for entry in lists[f"0 edge {first}"]:
        marked = {entry["passage"][a:b] for a, b in np.reshape(entry["marks"], (-1, 2))}
        assert marked == {content["words"][int(word)] for word in edge}


def test_groups_agree_with_effects_and_contrast(tmp_path):
    counts, groups = grouped_counts(2000, "an edge")
    corpus = with_columns(counts, tmp_path / "c", side=groups, row=range(2000), blank=[""] * 2000)
    model = dask_apm.fit(corpus, 3, penalty=0.06, tol=0.01, max_words=60, progress=False)
    content = content_of(page := model.report(tmp_path / "a.html", corpus=corpus, n_edges=1))
    (shown,), effects = content["groups"], dask_apm.effects(model, "0 + side")
    for name, column in ("prevalence", "estimate"), ("low", "low"), ("high", "high"):
        np.testing.assert_array_equal(np.ravel(shown[name]), effects[column].round(3))
    edge = dask_apm.contrast(model, corpus, "side").edges.iloc[0]
    group = shown["contrast"]["groups"][0]
    first = pd.DataFrame(group["edges"]).iloc[0]
    pair = sorted(content["words"][word] for word in (first.word, first.neighbor))
    assert pair == [word_names(300)[word] for word in PAIRS[0]]
    assert first.factor == pytest.approx(np.exp(edge.inside - edge.outside), 5e-3)
    for side in ("inside", "outside"):
        rows = [entry["number"] for entry in lists_of(page)[f"{side} {first.number}"]]
        assert list(np.equal(np.take(groups, rows), group["name"])) == [side == "inside"] * 2
        assert sp.csr_array(counts)[rows].toarray()[:, PAIRS[0]].all()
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
    return page_timeline(model._stored, choose_column(model._stored, name), None, choose_runner())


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


def test_a_periods_interval_is_that_of_its_mean(dated):
    weights, timeline = dated.dataset.weights.to_pandas(), timeline_of(dated, "gaps")
    weights.iloc[7] = np.nan
    by_year = weights.groupby(TIMES["gaps"].year)
    assert timeline["spans"] == [0, 1, 2]
    for end, sign in ("low", -1), ("high", 1):
        expected = by_year.mean() + sign * 1.984 * by_year.sem()
        np.testing.assert_allclose(timeline[end], expected.T, atol=0.002)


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
