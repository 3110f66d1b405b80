"""Reading a report: its data from the file, and its figures from a browser's page."""

import itertools
import json
import re

import numpy as np
import pandas as pd

MARKUP = '<img src="x" onerror="console.error(1)">'
DATES = pd.date_range("2020", periods=2000)


def content_of(path):
    data = re.search('<script id="content"[^>]*>(.*?)</script>', path.read_text("utf-8"))[1]
    return json.loads(data)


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


def pairs_of(edges):
    return list(edges[["word", "neighbor"]].itertuples(False, None))


def at(box):
    return {"position": {"x": box.x, "y": box.y}}


def middle(edge):
    return {"position": {"x": (edge.x0 + edge.x1) / 2, "y": (edge.y0 + edge.y1) / 2}}


def assert_readable(page):
    words, room = drawn(page, "words"), page.locator("#graph").bounding_box()
    for a, b in itertools.combinations(words.itertuples(), 2):
        assert (
            abs(a.x - b.x) > (a.width + b.width) / 2 or abs(a.y - b.y) > (a.height + b.height) / 2
        )
    for centre, size in (("x", "width"), ("y", "height")):
        assert (abs(words[centre] - room[size] / 2) <= (room[size] - words[size]) / 2).all()
    assert words["size"].str.removesuffix("px").astype(float).median() > 9
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
