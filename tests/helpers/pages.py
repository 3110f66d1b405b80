"""Reading a report: its data from the file, and its figures from a browser's page."""

import base64
import itertools
import json
import re
import zlib

import numpy as np
import pandas as pd

MARKUP = '<img src="x" onerror="console.error(1)">'
DATES = pd.date_range("2020", periods=2000)
_ENTRY = "number", "id", "length", "weight", "passage", "marks", "unseen", "commonest"
# In the pixels of the graph's element, as the browser has placed them.
_DRAWN = """(kind) => [...document.querySelectorAll(`#graph .${kind}`)].map((part) => {
    const [ink, text] = [".ink", "text"].map((name) => part.querySelector(name));
    const room = document.getElementById("graph").getBoundingClientRect();
    const { a: scale, e, f } = ink.getScreenCTM();
    const scaled = (name) => scale * ink.getAttribute(name);
    const [x, y] = [e - room.x, f - room.y].map((start) => (name) => start + scaled(name));
    if (!text) {
        const dash = { "2 3": "dotted", "6 4": "dashed" }[ink.getAttribute("stroke-dasharray")];
        const halo = part.querySelector(".halo")?.getAttribute("stroke") ?? "";
        return { x0: x("x1"), y0: y("y1"), x1: x("x2"), y1: y("y2"), dash: dash ?? "solid", halo };
    }
    const [width, height] = [scaled("width"), scaled("height")];
    return {
        ...{ label: text.textContent, x: x("x") + width / 2, y: y("y") + height / 2 },
        ...{ width, height, fill: ink.getAttribute("fill") },
        size: scale * text.getAttribute("font-size"),
        style: text.getAttribute("font-weight"),
        text_width: text.getBoundingClientRect().width,
    };
})"""


def blocks_of(path, name):
    data = re.search(f'<script id="{name}"[^>]*>(.*?)</script>', path.read_text("utf-8"))[1]
    return [json.loads(zlib.decompress(base64.b64decode(block))) for block in data.split()]


def content_of(path):
    return blocks_of(path, "content")[0]


def lists_of(path):
    """The documents of each list, by its name."""
    return {
        name: [dict(zip(_ENTRY, entry, strict=True)) for entry in entries]
        for block in blocks_of(path, "passage-lists")
        for name, *entries in block
    }


def text_in(path):
    """All that the page holds, unpacked."""
    names = re.findall('<script id="(.*?)"', path.read_text("utf-8"))
    return json.dumps([blocks_of(path, name) for name in names], ensure_ascii=False)


def drawn(page, name):
    """The words or the edges of the topic's picture."""
    return pd.DataFrame(page.evaluate(_DRAWN, {"words": "word", "edges": "line"}[name]))


def drawn_pairs(page):
    words = drawn(page, "words")

    def word_at(x, y):
        reach = np.maximum(abs(words.x - x) / words.width, abs(words.y - y) / words.height)
        return words.label[reach.idxmin()]

    return [(word_at(e.x0, e.y0), word_at(e.x1, e.y1)) for e in drawn(page, "edges").itertuples()]


def charted(page):
    """The shares that each line of the timeline stands for, by the chart's own scale."""
    script = """() => {
        const all = (name) => [...document.querySelectorAll(`#timeline ${name}`)];
        const tick = parseFloat(all("text")[1].textContent) / 100;
        const [floor, first] = all("line").map((rule) => rule.y1.baseVal.value);
        const share = ({ y }) => tick * (floor - y) / (floor - first);
        return all("polyline, polygon").map((line) => [...line.points].map(share));
    }"""
    return page.evaluate(script)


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
    assert words["size"].median() > 9
    assert (words.text_width <= words.width).all()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
