"""What the report shows in headless Chromium, used with a real mouse."""

import io
import re

import matplotlib.image
import numpy as np
import pytest
from helpers.models import ODD
from helpers.pages import (
    DATES,
    MARKUP,
    assert_readable,
    at,
    charted,
    drawn,
    drawn_pairs,
    middle,
    pairs_of,
)
from playwright.sync_api import expect

import dask_apm
from dask_apm.report.edges import NEGATIVE

pytestmark = pytest.mark.slow


def test_the_overview(visit, news):
    model, _, table, path = news
    page, column = visit(path), table.columns[-1]
    expect(page.locator("h1")).to_have_text(MARKUP)
    summary = model.summary().sort_values("prevalence", ascending=False)
    assert page.locator(".card strong").all_text_contents() == list(summary.name)
    assert len(charted(page)) == 3
    expect(page.locator("#holdings")).to_contain_text("the first 200 characters")

    weights = model.dataset.weights.to_pandas()
    weights.iloc[7] = np.nan  # It is empty.
    groups = weights[summary.topic.iloc[0]].groupby(table[column].to_numpy())
    expect(page.locator("#groups h3").first).to_have_text(f"By {column}")
    for place, (name, group) in enumerate(groups):
        row = page.locator(".interval").nth(place)
        expect(row.locator("bdi")).to_have_text(name)
        shown = list(map(float, re.findall(r"[\d.]+", row.locator(".figure").inner_text())))
        expected = 100 * (group.mean() + np.array([0, -1.96, 1.96]) * group.sem())
        assert shown == pytest.approx(expected, abs=0.11)
        expect(page.locator(".sizes > span").nth(place)).to_contain_text(f"{group.count():,} doc")
    expect(page.locator(".contrast").first).to_contain_text("Uses more: w0")
    page.click("#card-1")
    expect(page.locator("h2")).to_have_text(f"Topic 1: {model.names[1]}")


def test_topics_the_slider_and_the_signs(visit, news):
    model, *_, path = news
    page, shares = visit(path), model.dataset.share.to_pandas()
    for topic in range(3):
        page.click(f"#topic-{topic}")
        assert page.url.endswith(f"#topic={topic}")
        words, leading = drawn(page, "words"), model.top_words(10, by="relevance")
        assert list(words.label[words["style"] == "bold"]) == list(
            leading.word[leading.topic == topic]
        )
        shown, established = drawn_pairs(page), pairs_of(model.graph(topic))
        assert set(shown) <= set(pairs_of(model.graph(topic, min_z=2)))
        assert [pair not in established for pair in shown] == list(
            drawn(page, "edges").dash == "dotted"
        )
        assert_readable(page)
    words = words.set_index("label")
    assert words.height[shares.loc[2, words.index].sort_values().index].is_monotonic_increasing

    for choice, sign, dash in ("attract", "positive", "solid"), ("repel", "negative", "dashed"):
        page.check(f"[value={choice}]")
        page.press("#count", "End")
        graph = pairs_of(model.graph(2, sign=sign))
        assert len(set(drawn_pairs(page)) & set(graph)) == min(len(graph), 100)
        assert set(drawn(page, "edges").dash) - {"dotted"} == {dash}
    page.locator("#listed .chip").first.click()
    expect(page.locator("#selection")).to_contain_text(NEGATIVE)

    by_month = model.dataset.weights.sel(topic=2).to_pandas()
    by_month.iloc[7] = np.nan
    by_month = by_month.groupby(DATES.to_period("M")).mean()
    *_, band, line = charted(page)
    np.testing.assert_allclose(line, by_month, atol=0.002)
    low, high = np.split(np.array(band), 2)
    assert ((low < line) & (line < high[::-1])).all()
    expect(page.locator("#time")).to_contain_text(MARKUP)
    changes = model._stored.manifest["changes"]["topics"][2]
    expect(page.locator("#changes bdi").first).to_have_text(changes["rising_words"][0])
    page.click("#all-topics")
    overall = page.locator(".titled:has-text('Words rising in the whole model') + p bdi")
    expect(overall).to_have_text(model._stored.manifest["changes"]["rising_words"])


@pytest.mark.parametrize("width", [1400, 360])
def test_selecting_an_edge_and_a_word(visit, news, width):
    model, _, table, path = news
    page = visit(path, "topic=0&sign=attract&edges=1", width)
    graph, panel = page.locator("#graph"), page.locator("#selection")
    point = graph.tap if width < 500 else graph.click
    edge, (word, neighbor) = drawn(page, "edges").iloc[0], drawn_pairs(page)[0]
    pixels = matplotlib.image.imread(io.BytesIO(graph.screenshot()))
    x, y = map(round, middle(edge)["position"].values())
    near = pixels[y - 1 : y + 2, x - 1 : x + 2]
    assert (near[..., 2] > near[..., 0] + 0.3).any()  # It is really painted there, in blue.

    point(**middle(edge))
    expect(panel.locator("h3")).to_have_text(f"{word} and {neighbor} attract")
    expect(panel.locator("h3")).to_be_in_viewport()
    row = model.graph(0).set_index(["word", "neighbor"]).loc[word, neighbor]
    for name, value in ("Support", row.support), ("z-score", row.z_score):
        expect(panel).to_contain_text(f"{name} {round(value, 1):g}")
    ids = panel.locator(".source bdi").all_text_contents()
    assert len(ids) == 3
    assert all({word, neighbor} <= set(text.split()) for text in table.text[ids])
    expect(panel.locator(".document").first).to_contain_text(table.text[ids[0]][:200].strip())

    point(**at(drawn(page, "words").set_index("label").loc[word]))
    expect(panel.locator("h3")).to_have_text(word)
    page.click("#close")
    expect(page.locator("h3:visible", has_text="Typical documents")).to_have_count(1)


def test_quick_and_slow_clicks_all_count(visit, news):
    page = visit(news[-1], "topic=0&edges=3")
    for places, held in ([0, 1], 0), ([1, 2], 0), ([0], 500):
        for place in places:
            room, box = page.locator("#graph").bounding_box(), drawn(page, "words").iloc[place]
            page.mouse.click(room["x"] + box.x, room["y"] + box.y, delay=held)
        expect(page.locator("#selection h3")).to_have_text(box.label)
    page.locator("#graph").click(position={"x": 1, "y": 1})
    expect(page.locator("#selection.chosen")).to_have_count(0)


def touch(page, *steps):
    """Each step has the places of the fingers."""
    screen = page.context.new_cdp_session(page)
    for kind, fingers in [("touchStart", steps[0]), *(("touchMove", step) for step in steps[1:])]:
        points = [{"x": x, "y": y} for x, y in fingers]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_one_finger_scrolls_the_page_and_two_zoom_the_graph(visit, news):
    page = visit(news[-1], "topic=0", 360)
    y, before = page.locator("#graph").bounding_box()["y"] + 100, drawn(page, "words")
    touch(page, *([(180 - gap, y), (180 + gap, y)] for gap in (30, 45, 60, 90)))
    page.wait_for_url("**/*view=*")
    assert (drawn(page, "words").width > 1.5 * before.width).all()
    page.click("#zoom-fit")
    touch(page, *([(180, y + 100 - up)] for up in (0, 60, 150)))
    expect(page.locator("h1")).not_to_be_in_viewport()


def test_pan_and_zoom(visit, news):
    page = visit(news[-1], "topic=0")
    room, before = page.locator("#graph").bounding_box(), drawn(page, "words")
    page.mouse.move(room["x"] + before.x[0], room["y"] + before.y[0])
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_url("**/*view=*")
    page.mouse.down()
    page.mouse.move(room["x"] + before.x[0] + 50, room["y"] + before.y[0] + 20, steps=2)
    page.mouse.up()
    after = drawn(page, "words")
    np.testing.assert_allclose(after.width, 1.4 * before.width, 1e-4)
    np.testing.assert_allclose(
        [after.x[0] - before.x[0], after.y[0] - before.y[0]], [50, 20], atol=2
    )
    expect(page.locator("#selection.chosen")).to_have_count(0)  # A drag is no click.
    page.click("#zoom-fit")
    assert drawn(page, "words").equals(before)


def test_a_word_that_is_chosen_beyond_the_zoomed_view_comes_into_it(visit, news):
    page = visit(news[-1], "topic=0")
    room = page.locator("#graph").bounding_box()
    for word in page.locator("#leading .row").all()[:4]:
        page.click("#zoom-in", click_count=4)
        word.click()
        (chosen,) = drawn(page, "words").query("fill == '#ffe28a'").itertuples()
        assert 0 <= chosen.x <= room["width"]
        assert 0 <= chosen.y <= room["height"]


def test_the_documents_never_cover_what_is_below(visit, news):
    page = visit(news[-1], "topic=0")
    page.evaluate("scrollTo(0, 9999)")
    panel, rest = (page.locator(name).bounding_box() for name in ("#selection", "#more"))
    assert panel["y"] + panel["height"] <= rest["y"]


def test_odd_words_stay_text(visit):
    words = [*ODD, "<b>x</b>", "<!--<script>", "@tip", "$$x$$", "${x}", "__proto__", "é" * 99]
    edges = np.roll(np.diag(np.resize([0.1, -0.2], len(words))), 1, axis=1)
    nodes = np.linspace(0, -1, len(words))
    model = dask_apm.from_parameters(nodes, edges + edges.T, words=words, mean_length=5)
    page = visit(model.rename({0: MARKUP}), width=800)
    expect(page.locator("h2")).to_have_text(f"Topic 0: {MARKUP}")
    expect(page.locator("#facts")).to_contain_text("untested")
    expect(page.locator("#topic-0 strong")).to_have_text(MARKUP)
    assert page.locator("#leading bdi").all_text_contents() == words
    labels = drawn(page, "words").set_index("label")
    assert set(labels.index) == {*words[:-1], "é" * 29 + "…"}
    assert_readable(page)
    for word in ("<b>x</b>", "@tip"):
        expect(page.locator("#graph .word title", has_text=word)).to_contain_text("of the topic")
    for word in words[:-1]:
        page.fill("#search", word)
        expect(page.locator("#overview > .quiet bdi")).to_have_text(word)
        page.press("#search", "Enter")
        expect(page.locator("#selection h3")).to_have_text(word)
    page.go_back()
    expect(page.locator("#selection h3")).to_have_text(words[-3])


@pytest.mark.parametrize("shape", ["star", "clique", "random", "none"])
def test_any_graph_is_readable(visit, shape):
    random = np.random.default_rng(0)
    edges = {
        "star": np.arange(120)[:, None] == np.zeros(120),
        "clique": np.ones((25, 25)),
        "random": random.random((200, 200)) < 0.015,
        "none": np.zeros((30, 30)),
    }[shape]
    edges = np.triu(edges | edges.T if shape == "star" else edges, 1) / 100
    words = [f"{n}{'m' * random.integers(14)}" for n in range(len(edges))]
    nodes = random.normal(size=len(edges))
    model = dask_apm.from_parameters(nodes, edges + edges.T, words=words, model="apm")
    page = visit(model, "edges=300", n_edges=300)
    for width in (1400, 320):
        page.set_viewport_size({"width": width, "height": 900})
        page.evaluate("new Promise(requestAnimationFrame)")
        assert len(drawn(page, "edges")) == min(np.count_nonzero(edges), 300)
        assert len(drawn(page, "words")) >= 10
        assert_readable(page)
