"""Figures, tables, quotations and the handout, as a reader takes them from the page in Chromium."""

import csv
import io
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pypdfium2
import pytest
from helpers.models import ODD
from helpers.pages import MARKUP, drawn, pairs_of
from matplotlib.image import imread
from playwright.sync_api import expect

import dask_apm

pytestmark = pytest.mark.slow

SHAPES = {"svg", "g", "rect", "text", "line", "polyline", "polygon", "circle"}


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_bytes()


def in_dialog(page, name):
    return page.locator("dialog").last.get_by_role("button", name=name, exact=True)


def saved_table(page):
    data = saved(page, in_dialog(page, "CSV"))
    assert data.startswith(b"\xef\xbb\xbf")
    return pd.DataFrame(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def pasted(page):
    return page.evaluate("navigator.clipboard.readText()")


@pytest.mark.parametrize("view", ["", "topic=1"])
def test_every_picture_is_saved_as_svg_and_png(visit, news, view):
    page = visit(news[-1], view)
    assert page.locator("[id^=svg-]:visible").count() == (4 if view else 3)
    for button in page.locator("[id^=svg-]:visible").all():
        svg = ElementTree.fromstring(saved(page, button))
        assert {node.tag.rpartition("}")[2] for node in svg.iter()} <= SHAPES
        pixels = imread(io.BytesIO(saved(page, button.locator("+ button"))))
        assert pixels.shape[:2] == (3 * int(svg.get("height")), 3 * int(svg.get("width")))
        assert 0.01 < (pixels[..., :3] < 0.9).any(axis=2).mean() < 0.6
        if "by-desk" in button.get_attribute("id"):
            assert MARKUP in {node.text for node in svg.iter()}


def test_a_saved_graph_is_the_whole_wide_picture_on_any_screen(visit, news):
    wide, narrow = visit(news[-1], "topic=0"), visit(news[-1], "topic=0", 360, 640)
    narrow.click("#zoom-in")
    svg = saved(narrow, narrow.locator("#svg-topic-0"))
    assert svg == saved(wide, wide.locator("#svg-topic-0"))
    texts = {node.text for node in ElementTree.fromstring(svg).iter()}
    assert set(drawn(wide, "words").label) <= texts


def test_a_table_has_all_edges_and_sorts_pastes_and_saves(visit):
    random = np.random.default_rng(0)
    edges = np.triu(random.normal(0, 0.02, (60, 60)) * (random.random((60, 60)) < 0.4), 1)
    model = dask_apm.from_parameters(random.normal(-2, 1, 60), edges + edges.T, model="apm")
    page, expected = visit(model), model.top_edges(9999, sign="both")
    page.click("#table-topic-0-edges")
    table = saved_table(page)
    assert len(table) > 600
    assert pairs_of(table) == pairs_of(expected)
    np.testing.assert_allclose(table.strength.astype(float), expected.strength, 5e-3)
    in_dialog(page, f"and {len(table) - 500} more").click()
    expect(page.locator("tbody tr")).to_have_count(len(table))

    for is_rising in False, True:
        page.locator("th button", has_text="strength").click()
        in_dialog(page, "Copy").click()
        strengths = list(pd.read_csv(io.StringIO(pasted(page)), sep="\t").strength)
        assert strengths == sorted(table.strength.astype(float), reverse=not is_rising)
    page.locator("tbody button").first.click()
    weakest = expected.loc[expected.strength.idxmin()]
    expect(page.locator("#selection h3")).to_contain_text(f"{weakest.word} and {weakest.neighbor}")


def test_odd_words_stay_text_in_what_is_saved(visit):
    edges = np.roll(np.diag(np.full(len(ODD), 0.1)), 1, axis=1)
    nodes = np.linspace(0, -1, len(ODD))
    page = visit(dask_apm.from_parameters(nodes, edges + edges.T, words=ODD, mean_length=5))
    svg = ElementTree.fromstring(saved(page, page.locator("#svg-topic-0")))
    assert set(drawn(page, "words").label) <= {node.text for node in svg.iter()}
    page.click("#table-topic-0-words")
    in_dialog(page, "Copy").click()
    copied = [row["word"] for row in csv.DictReader(io.StringIO(pasted(page)), delimiter="\t")]
    assert copied == list(saved_table(page).word)
    assert not any(cell[0] in "=+-@" for cell in copied)
    assert {cell.removeprefix("'") for cell in copied} == set(ODD)


@pytest.mark.parametrize("view", ["search=w1", "topic=0&word=w1"])
def test_every_list_is_a_table(visit, news, view):
    page = visit(news[-1], view)
    assert page.locator("[id^=table-]:visible").count() >= 5
    for button in page.locator("[id^=table-]:visible").all():
        button.click()
        n_rows = int(re.search(r"([\d,]+) row", page.inner_text("dialog"))[1].replace(",", ""))
        assert 0 < n_rows == len(saved_table(page))
        page.keyboard.press("Escape")
        expect(button).to_be_focused()


def test_a_quotation_is_copied_and_opens_its_whole_document(visit, prose):
    _, corpus, path = prose
    page = visit(path, "topic=0")
    first = page.locator("#selection .document").first
    name, excerpt = first.locator(".source bdi").inner_text(), first.locator(".excerpt")
    first.get_by_role("button", name="Copy").click()
    assert pasted(page) == f"“{excerpt.text_content()}” ({name})"
    excerpt.click()
    expect(page.locator("dialog h3")).to_have_text(name)
    assert page.text_content("dialog .whole") == corpus.documents(name).text[0]
    assert page.locator("dialog mark").count() >= excerpt.locator("mark").count()
    expect(page.locator("#holdings")).to_contain_text("the whole text and the kept columns of")


def test_a_whole_document_has_its_columns_as_text(visit, news, tmp_path):
    model, _, table, _ = news
    options = {"preview": "all", "metadata_columns": table.columns[1:], "boilerplate": "keep"}
    page = visit(model, "topic=0", corpus=dask_apm.ingest(table.reset_index(), tmp_path, **options))
    page.locator("#selection .excerpt").first.click()
    row = table.loc[page.text_content("dialog h3")]
    assert page.locator("dialog dt").all_text_contents() == list(table.columns[1:])
    date, desk = page.locator("dialog dd").all_text_contents()
    assert [pd.Timestamp(date), desk] == list(row.iloc[1:])
    assert page.evaluate("document.images.length") == 0


def test_printing_gives_every_topics_picture_and_no_controls(visit, news):
    model, *_, path = news
    with pypdfium2.PdfDocument(visit(path).pdf()) as handout:
        text = " ".join(sheet.get_textpage().get_text_range() for sheet in handout)
        assert len(handout) <= 8
    assert text.count("Leading words are bold") == 3
    assert all(word in text for word in model.top_words(5).word)
    assert not re.search("SVG|Find a word|Select a word", text)
