"""The page's groups, trends and changes can be read and checked. In Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers.groups import PAIRS, grouped_counts, with_columns
from helpers.models import word_names
from helpers.pages import content_of, drawn
from playwright.sync_api import expect

import dask_apm

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    """Three sides, of which only the first has a certain edge, with their authors."""
    (counts, groups), folder = grouped_counts(2000, "an edge"), tmp_path_factory.mktemp("sides")
    groups = np.where((groups == "second") & (np.arange(2000) % 3 == 0), "third", groups)
    corpus = with_columns(counts, folder / "c", side=groups, author=np.arange(2000) % 400)
    model = dask_apm.fit(corpus, 3, penalty=0.06, tol=0.01, max_words=60, progress=False)
    return model, corpus, groups, model.report(folder / "a.html", corpus=corpus, cluster="author")


def test_a_differing_edge_has_its_sign_a_sentence_and_documents_of_each_side(visit, sides):
    model, corpus, groups, path = sides
    page, found = visit(path), dask_apm.contrast(model, corpus, "side", cluster="author").edges
    edges = found[found.q_value < 0.05].drop_duplicates("group").set_index("group")
    assert (len(edges), set(edges.inside > 0)) == (3, {False, True})
    for name, edge in edges.iterrows():
        card = page.locator(".contrast", has=page.locator("h4", has_text=name))
        rows, chip = np.flatnonzero(groups == name), card.locator(".chip").first
        expect(card).to_contain_text(f"{rows.size:,} documents in {len(set(rows % 400))} clusters")
        assert chip.locator("bdi").all_text_contents() == [edge.word, edge.neighbor]
        expect(chip.locator("i")).to_have_class("positive" if edge.inside > 0 else "negative")

        chip.click()
        sentence = page.locator("dialog p").first.inner_text()
        figures = re.search(
            r"meet (\S+) times .* rest (\S+) times .* ×([\d.]+\d)", sentence
        ).groups()
        expected = np.exp([edge.inside, edge.outside, edge.inside - edge.outside])
        np.testing.assert_allclose(np.array(figures, float), expected, 0.01)
        shown = map(int, page.locator("dialog .source bdi").all_text_contents())
        assert [row in rows for row in shown] == [True, True, False, False]
        page.keyboard.press("Escape")


def test_a_topic_keeps_the_differences_that_concern_it(visit, sides):
    model, *_, path = sides
    page, counts = visit(path), []
    for topic in range(3):
        page.click(f"#topic-{topic}")
        counts.append(page.locator(".contrast .chip").count())
    user = model.dataset.share.sel(word=word_names(300)[PAIRS[0][0]]).values.argmax()
    assert counts[user] > 0 == min(counts)


def test_finding_nothing_says_how_little_could_be_seen(visit, counts, tmp_path):
    authors = np.arange(len(counts)) % 8
    corpus = with_columns(counts, tmp_path / "c", town=np.where(authors < 4, "a", "b"), by=authors)
    model = dask_apm.fit(corpus, 2, penalty=0.03, progress=False)
    page = visit(model, "column=town", corpus=corpus, cluster="by")
    expect(page.locator("#groups")).to_contain_text("could see little in 2 of the 2 groups")
    expect(page.locator(".contrast").first).to_contain_text("No edge was found to differ")
    expect(page.locator(".contrast").first).to_contain_text("200 documents in 4 clusters")


def test_a_trend_has_its_interval(visit, news):
    page, timeline = visit(news[-1], "topic=1"), content_of(news[-1])["timeline"]
    expect(page.locator("#timeline .band")).to_have_count(1)
    page.click("#timeline")
    period, *figures = re.match(
        r"(\S+): (\S+)% .* (\S+)% to (\S+)%", page.inner_text("#reading")
    ).groups()
    at = timeline["period"].index(period)
    expected = [100 * timeline[name][1][at] for name in ("prevalence", "low", "high")]
    assert list(map(float, figures)) == pytest.approx(expected)


@pytest.fixture(scope="module")
def grown(ample_counts, tmp_path_factory):
    """A re-fit that met more words and many more documents, with the model before it."""
    folder, words = tmp_path_factory.mktemp("grown"), word_names(40)
    corpus, path = folder / "c", folder / "m"
    dask_apm.ingest(ample_counts[:300, :25], corpus, words=words[:25])
    old = dask_apm.fit(corpus, 3, penalty=0.01, out=path, progress=False)
    dask_apm.ingest(ample_counts[300:], corpus, words=words, append=True)
    return old, dask_apm.refit(corpus, path, progress=False)


@pytest.mark.filterwarnings("ignore::dask_apm.FitWarning")
def test_what_a_refit_changed_is_on_the_overview_and_in_the_graphs(visit, grown):
    page, changed = visit(grown[1]), dask_apm.compare(*grown).edges
    appeared = changed[changed.change == "appeared"]
    expect(page.locator("header")).to_contain_text("15 words entered")
    for topic, edges in appeared.groupby("topic"):
        expect(page.locator(f"#card-{topic}")).to_contain_text(f"{len(edges)} appeared")

    links = page.get_by_role("button", name=re.compile(r"^and \d+ more")).all()
    assert len(links) >= 2
    for link in links:
        n_more = int(link.inner_text().split()[1])
        link.click()
        expect(page.locator("dialog tbody tr")).to_have_count(10 + n_more)
        page.keyboard.press("Escape")

    topic = appeared.topic.iloc[0]
    page.click(f"#card-{topic}")
    chips = page.locator("#listed .chip").all()
    marked = pd.Series([chip.locator(".new").count() == 1 for chip in chips])
    new = set(map(frozenset, changed.query("topic == @topic")[["word", "neighbor"]].values))
    assert list(marked) == [frozenset(c.locator("bdi").all_text_contents()) in new for c in chips]
    assert 0 < marked.sum() == (drawn(page, "edges").halo != "").sum()
