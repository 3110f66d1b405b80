"""The page keeps its reader's place, and fits any screen. In Chromium."""

import numpy as np
import pandas as pd
import pytest
from helpers.pages import drawn
from playwright.sync_api import expect

import dask_apm

pytestmark = pytest.mark.slow

# The words of running text that lie on two lines, and the pairs that do with their factors.
BROKEN = """() => {
    const nLines = (boxes) => new Set([...boxes].map((box) => Math.round(box.bottom / 8))).size;
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const [broken, range] = [[], new Range()];
    while (walker.nextNode()) {
        for (const { 0: word, index } of walker.currentNode.data.matchAll(/\\p{L}{2,25}/gu)) {
            range.setStart(walker.currentNode, index);
            range.setEnd(walker.currentNode, index + word.length);
            if (nLines(range.getClientRects()) > 1) broken.push(word);
        }
    }
    const pairs = [...document.querySelectorAll(".pair")].filter((one) => one.offsetHeight > 30);
    return [...broken, ...pairs.map((one) => one.textContent)];
}"""
SMALL = """() => [...document.querySelectorAll("button, select, #search, #controls label")]
    .filter((one) => one.offsetWidth && Math.min(one.offsetWidth, one.offsetHeight) < 44)
    .map((one) => one.textContent)"""


def test_an_address_shows_the_same_place_on_any_screen(visit, news):
    def offsets(page):
        """From the middle of the view, in lines of the word's own text."""
        words, room = drawn(page, "words").set_index("label"), page.locator("#graph").bounding_box()
        gaps = words[["x", "y"]] - [room["width"] / 2, room["height"] / 2]
        return gaps.div(words["size"], axis=0)

    page = visit(news[-1], "topic=0")
    for key in "+", "+", "ArrowLeft", "ArrowLeft", "ArrowUp":
        page.press("#graph", key)
    page.wait_for_timeout(300)
    address, nearest = page.url.partition("#")[2], page.url.rpartition("near=")[2]
    for width in 1000, 1900, 360:
        other = offsets(visit(news[-1], address, width))
        np.testing.assert_allclose(other.loc[nearest], offsets(page).loc[nearest], atol=0.8)


def test_an_address_opens_with_its_selection_in_view(visit, news):
    lowest = drawn(visit(news[-1], "topic=0", 360, 500), "words").nlargest(1, "y").label.item()
    page = visit(news[-1], f"topic=0&word={lowest}", 360, 500)
    y = (
        drawn(page, "words").set_index("label").y[lowest]
        + page.locator("#graph").bounding_box()["y"]
    )
    assert 0 < y < page.locator("#selection").bounding_box()["y"]


@pytest.mark.parametrize("view", ["", "topic=0", "topic=0&word=w1&search=w1"])
def test_no_two_elements_share_an_id_by_which_the_focus_is_kept(visit, news, view):
    ids = visit(news[-1], view).eval_on_selector_all("[id]", "(all) => all.map((one) => one.id)")
    assert len([*filter(None, ids)]) == len(set(ids) - {""})


def test_the_arrow_keys_pan_the_graph(visit, news):
    page = visit(news[-1], "topic=0")
    before = drawn(page, "words")[["x", "y"]]
    for key in "ArrowRight", "ArrowUp", "ArrowUp":
        page.press("#graph", key)
    np.testing.assert_allclose(drawn(page, "words")[["x", "y"]] - before - [-60, 120], 0, atol=1)
    assert page.evaluate("scrollY") == 0


def test_the_current_topic_stays_in_its_list(visit):
    nodes = np.random.default_rng(0).normal(size=(30, 20))
    page = visit(dask_apm.from_parameters(nodes, np.zeros((30, 20, 20)), model="apm"), height=600)
    for place in -1, 0, 15:
        page.locator("#summary .card").nth(place).click()
        expect(page.locator("#overview [aria-current=true]")).to_be_in_viewport(ratio=0.95)
        page.go_back()
        expect(page.locator("#all-topics")).to_be_in_viewport(ratio=0.95)


def test_back_returns_the_focus(visit, news):
    page, pressed = (
        visit(news[-1]),
        ["#card-1", "#leading .row >> nth=2", "#selection .chip >> nth=0"],
    )
    for selector in pressed:
        page.press(selector, "Enter")
    for selector in reversed(pressed):
        page.go_back()
        expect(page.locator(selector)).to_be_focused()


@pytest.mark.parametrize("width", [320, 800, 1400])
def test_no_name_breaks_and_no_target_is_too_small_for_a_finger(visit, counts, tmp_path, width):
    words = [f"Donaudampfschiff{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in range(40)]
    table = pd.DataFrame({"text": [" ".join(np.repeat(words, row)) for row in counts]})
    table["Bundesland"] = np.where(counts[:, 0] > 0, "Niederösterreich_und_Wien_Umgebung", "Tirol")
    corpus = dask_apm.ingest(table, tmp_path / "c", metadata_columns=["Bundesland"])
    model = dask_apm.fit(corpus, 3, penalty=0.01, progress=False)
    path = model.report(tmp_path / "b.html", corpus=corpus)
    for view in "", "search=donau", f"topic=0&word={words[1]}":
        page = visit(path, view, width)
        assert page.evaluate(BROKEN) == []
        assert page.evaluate(SMALL) == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_figures_are_rounded_once(visit, news):
    model, *_, path = news
    page = visit(path)
    for topic in model.summary().itertuples():
        page.click(f"#topic-{topic.topic}")
        expect(page.locator("#heading")).to_contain_text(f"{topic.prevalence:.1%} of the corpus")
        shares = model.dataset.share.sel(topic=topic.topic).to_pandas()
        for row in page.locator("#leading .row").all():
            word, shown = row.inner_text().split()
            assert shown == f"{100 * shares[word]:.3g}%"
