"""The report in headless Chromium, used with a real mouse."""

import io
import itertools
import shutil

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from helpers.models import ODD, word_names
from playwright.sync_api import expect, sync_playwright

import dask_apm
from dask_apm.report.edges import NEGATIVE

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH"),
]

MARKUP = '<img src="x" onerror="console.error(1)">'
MARGIN = 8  # of the graph, in pixels
DATES = pd.date_range("2020", periods=2000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Any complaint in the console, and any request but for the file, fails the test."""
    faults, context = [], browser.new_context(offline=True, has_touch=True)

    def visit(model, width=1400, **options):
        address, page = model.report(tmp_path / "a.html", **options).as_uri(), context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda said: said.type in ("error", "warning") and faults.append(said))
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url == address or r.url[:5] == "blob:" or faults.append(r))
        page.goto(address)
        expect(page.locator("h2")).to_be_visible(timeout=30_000)
        return page

    yield visit
    context.close()
    assert not faults


def drawn(page, name, figure=0):
    script = """([name, figure]) =>
        Object.entries(Bokeh.documents[figure].get_model_by_name(name).data)
        .map(([column, values]) => [column, [...values]])"""
    return pd.DataFrame(dict(page.evaluate(script, [name, figure])))


def drawn_pairs(page):
    words = drawn(page, "words")

    def word_at(x, y):
        reach = np.maximum(abs(words.x - x) / words.width, abs(words.y - y) / words.height)
        return words.label[reach.idxmin()]

    return [(word_at(e.x0, e.y0), word_at(e.x1, e.y1)) for e in drawn(page, "edges").itertuples()]


def pairs_of(edges, topic):
    return list(edges[edges.topic == topic][["word", "neighbor"]].itertuples(False, None))


def at(x, y):
    return {"position": {"x": x + MARGIN, "y": y + MARGIN}}


def middle(edge):
    return at((edge.x0 + edge.x1) / 2, (edge.y0 + edge.y1) / 2)


def assert_readable(page):
    words, room = drawn(page, "words"), page.locator("#graph").bounding_box()
    for a, b in itertools.combinations(words.itertuples(), 2):
        assert (
            abs(a.x - b.x) > (a.width + b.width) / 2 or abs(a.y - b.y) > (a.height + b.height) / 2
        )
    for centre, size in (("x", "width"), ("y", "height")):
        assert (
            abs(words[centre] + MARGIN - room[size] / 2) <= (room[size] - words[size]) / 2
        ).all()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture(scope="module")
def news(ample_counts, tmp_path_factory):
    """A model of dated texts with odd ids, fitted and re-fitted."""
    texts = [f"{MARKUP} {' '.join(np.repeat(word_names(40), row))}" for row in ample_counts]
    ids = [f"{ODD[n % len(ODD)]}{MARKUP}{n}" for n in range(len(texts))]
    table = pd.DataFrame({"id": ids, "text": texts, MARKUP: DATES})
    corpus, model = (tmp_path_factory.mktemp("news") / name for name in "cm")
    stop = ["img", "src", "onerror", "console", "error", "console.error"]
    dask_apm.ingest(table[:1500], corpus, metadata_columns=[MARKUP], extra_stop_words=stop)
    dask_apm.fit(corpus, 3, penalty=0.01, tol=0.01, out=model, progress=False)
    dask_apm.ingest(table[1500:], corpus, append=True)
    return dask_apm.refit(corpus, model, progress=False), corpus, table.set_index("id").text


def test_topics_the_slider_and_the_signs(visit, news):
    model, corpus, _ = news
    page, shares = visit(model, corpus=corpus), model.dataset.share.to_pandas()
    for topic in range(3):
        page.click(f"#topic-{topic}")
        assert page.url.endswith(f"#topic={topic}")
        assert drawn_pairs(page) == pairs_of(model.top_edges(40, sign="both", min_z=3), topic)
        assert_readable(page)
    words = drawn(page, "words").set_index("label")
    assert words.height[shares.loc[2, words.index].sort_values().index].is_monotonic_increasing
    assert words.height.nunique() > 3

    page.fill("#count", "6")
    page.press("#count", "ArrowLeft")
    for choice, sign, dash in ("attract", "positive", "solid"), ("repel", "negative", "dashed"):
        page.check(f"[value={choice}]")
        assert drawn_pairs(page) == pairs_of(model.top_edges(5, sign=sign, min_z=3), 2)
        assert set(drawn(page, "edges").dash) == {dash}
    page.locator("#listed .chip").first.click()
    expect(page.locator("#selection")).to_contain_text(NEGATIVE)
    page.reload()
    expect(page.locator("h2")).to_contain_text("Topic 2")

    by_month = model.dataset.weights.sel(topic=2).to_pandas()
    by_month.iloc[7] = np.nan  # It is empty.
    by_month = by_month.groupby(DATES.to_period("M")).mean()
    np.testing.assert_allclose(drawn(page, "chosen", 1).prevalence, by_month, 5e-3)
    expect(page.locator("#time")).to_contain_text(MARKUP)
    changes = model._stored.manifest["changes"]["topics"][2]
    expect(page.locator("#changes .chip").first).to_have_text(changes["rising_words"][0])


@pytest.mark.parametrize("width", [1400, 360])
def test_selecting_an_edge_and_a_word(visit, news, width):
    model, corpus, texts = news
    page = visit(model, width, corpus=corpus)
    graph, panel = page.locator("#graph"), page.locator("#selection")
    point = graph.tap if width < 500 else graph.click
    strongest = model.graph(sign="positive").iloc[0]
    page.click(f"#topic-{strongest.topic}")
    page.check("[value=attract]")
    page.fill("#count", "3")
    edge, (word, neighbor) = drawn(page, "edges").iloc[0], drawn_pairs(page)[0]
    pixels = matplotlib.image.imread(io.BytesIO(graph.screenshot()))
    x, y = map(round, middle(edge)["position"].values())
    assert pixels[y, x, 2] > pixels[y, x, 0] + 0.3  # It is really painted there, in blue.

    point(**middle(edge))
    expect(panel.locator("h3")).to_have_text(f"{word} and {neighbor} attract")
    expect(panel.locator("h3")).to_be_in_viewport()
    for name, value in ("Support", strongest.support), ("z-score", strongest.z_score):
        expect(panel).to_contain_text(f"{name} {value:.3g}")
    ids = panel.locator(".document .quiet bdi").all_text_contents()
    assert len(ids) == 3
    assert all({word, neighbor} <= set(text.split()) for text in texts[ids])
    expect(panel.locator(".document").first).to_contain_text(texts[ids[0]][:200].strip())

    box = drawn(page, "words").set_index("label").loc[word]
    point(**at(box.x, box.y))
    expect(panel.locator("h3")).to_have_text(word)
    page.click("#close")
    expect(page.locator("h3:visible", has_text="Typical documents")).to_have_count(1)


def test_quick_and_slow_clicks_all_count(visit, news):
    page = visit(news[0])
    page.fill("#count", "3")
    room = page.locator("#graph").bounding_box()
    words = drawn(page, "words")
    for pair, held in (words[:2], 0), (words[1:3], 0), (words[:1], 500):
        for box in pair.itertuples():
            page.mouse.click(room["x"] + MARGIN + box.x, room["y"] + MARGIN + box.y, delay=held)
        expect(page.locator("#selection h3")).to_have_text(box.label)
    page.locator("#graph").click(position={"x": 1, "y": 1})
    expect(page.locator("#selection.chosen")).to_have_count(0)


def test_a_finger_on_the_graph_scrolls_the_page(visit, news):
    page = visit(news[0], 360)
    page.locator("#graph").scroll_into_view_if_needed()
    room, before = page.locator("#graph").bounding_box(), page.evaluate("scrollY")
    screen = page.context.new_cdp_session(page)
    for kind, up in ("touchStart", 0), ("touchMove", 60), ("touchMove", 150):
        finger = [{"x": 180, "y": room["y"] + 200 - up}]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": finger})
    page.wait_for_function("(before) => scrollY > before + 50", arg=before, timeout=5_000)


def test_the_documents_never_cover_what_is_below(visit, news):
    page = visit(news[0], corpus=news[1])
    page.evaluate("scrollTo(0, 9999)")
    panel, rest = (page.locator(name).bounding_box() for name in ("#selection", "#more"))
    assert panel["y"] + panel["height"] <= rest["y"]


def test_search(visit, news):
    model = news[0]
    page, share = visit(model), model.dataset.share.sel(word="w3").to_pandas()
    page.fill("#count", "1")
    page.locator("#search").press_sequentially(" W3")
    assert page.locator("#overview .chip").first.text_content() == "w3"
    ordered = share.sort_values(ascending=False).index
    assert page.locator("#overview b").all_text_contents() == [f"Topic {n}" for n in ordered]
    page.press("#search", "Enter")
    expect(page.locator("h2")).to_contain_text(f"Topic {ordered[0]}")
    near = model.neighbors("w3", 5, topic=int(ordered[0]), sign="both", min_z=3).neighbor
    assert len(near)
    assert {frozenset(["w3", own]) for own in near} <= set(map(frozenset, drawn_pairs(page)))
    page.fill("#search", "(w")
    expect(page.locator("#overview")).to_contain_text("None of the model's 40 words")
    page.fill("#search", "")
    expect(page.locator("#overview .topic")).to_have_count(3)


def test_odd_words_stay_text(visit):
    words = [*ODD, "<b>x</b>", "<!--<script>", "@tip", "$$x$$", "${x}", "__proto__", "é" * 99]
    edges = np.roll(np.diag(np.resize([0.1, -0.2], len(words))), 1, axis=1)
    nodes = np.linspace(0, -1, len(words))
    model = dask_apm.from_parameters(nodes, edges + edges.T, words=words, mean_length=5)
    page = visit(model.rename({0: MARKUP}), 800)
    expect(page.locator("h2")).to_have_text(f"Topic 0: {MARKUP}")
    expect(page.locator("#facts")).to_contain_text("untested")
    expect(page.locator("#topic-0 strong")).to_have_text(MARKUP)
    assert page.locator("#leading bdi").all_text_contents() == words
    labels = drawn(page, "words").set_index("label")
    assert set(labels.index) == {*words[:-1], "é" * 30 + "…"}
    assert_readable(page)
    for word in ("<b>x</b>", "@tip"):
        page.locator("#graph").hover(**at(*labels.loc[word, ["x", "y"]]))
        expect(page.locator(".bk-tooltip-content")).to_contain_text(word)
    for word in words[:-1]:
        page.fill("#search", word)
        expect(page.locator("#overview > .quiet bdi")).to_have_text(word)


def test_only_common_words(visit):
    edges = np.diag(np.linspace(0.01, 0.1, 199), 1)
    model = dask_apm.from_parameters(np.linspace(0, -9, 200), edges + edges.T, mean_length=5)
    page, ranked = visit(model, n_edges=30), model.top_edges(200)
    page.check("#common")
    common = model.top_words(150).word
    ranked = ranked[ranked.word.isin(common) & ranked.neighbor.isin(common)]
    assert drawn_pairs(page) == pairs_of(ranked[:30], 0)


@pytest.mark.parametrize("shape", ["star", "clique", "random", "none"])
def test_any_graph_is_readable(visit, shape):
    random = np.random.default_rng(0)
    edges = {
        "star": np.arange(120)[:, None] == np.zeros(120),
        "clique": np.ones((25, 25)),
        "random": random.random((200, 200)) < 0.015,
        "none": np.zeros((30, 30)),
    }[shape]
    edges = np.triu(edges, 1) / 100
    words = [f"{n}{'m' * random.integers(14)}" for n in range(len(edges))]
    nodes = random.normal(size=len(edges))
    model = dask_apm.from_parameters(nodes, edges + edges.T, words=words, mean_length=5)
    page = visit(model, n_edges=300)
    if edges.any():
        page.press("#count", "End")
    for width in (1400, 320):
        page.set_viewport_size({"width": width, "height": 900})
        page.evaluate("new Promise(requestAnimationFrame)")
        assert len(drawn(page, "edges")) == min(np.count_nonzero(edges), 300)
        assert len(drawn(page, "words")) >= 15
        assert_readable(page)
