"""The map of the whole corpus, as a graph, as a figure and on the page."""

import itertools

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from helpers.models import released_stores

import dask_apm
from dask_apm.cli import main

plt.switch_backend("agg")
FIELDS = {
    "sea": ["fish", "coral", "reef", "tide", "algae", "whale", "plankton", "salt"],
    "farm": ["wheat", "soil", "maize", "yield", "plough", "manure", "seed", "barn"],
    "law": ["court", "appeal", "judge", "treaty", "statute", "jury", "tort", "fine"],
}
WITHIN, BETWEEN = [{"coral", "reef"}, {"wheat", "maize"}, {"judge", "jury"}], {"salt", "barn"}


@pytest.fixture(scope="module")
def keywords(tmp_path_factory):
    """A model of lists of a few keywords, nearly all from one field."""
    random, lists = np.random.default_rng(0), []
    for field in itertools.islice(itertools.cycle(FIELDS.values()), 1500):
        chosen = set(random.choice(field, 3, replace=False).tolist())
        for pair in (*WITHIN, BETWEEN):
            chosen |= (
                pair
                if chosen & pair and random.random() < (0.3 + 0.6 * (pair in WITHIN))
                else chosen
            )
        lists.append(sorted(chosen))
    folder = tmp_path_factory.mktemp("keywords")
    corpus = dask_apm.ingest(lists, folder / "corpus")
    return dask_apm.fit(corpus, 3, out=folder / "model", progress=False), folder / "model"


pytestmark = pytest.mark.filterwarnings("ignore:.* are copies")


def test_it_has_each_topics_own_words_and_the_edges_within_and_between(keywords, tmp_path):
    model, path = keywords
    found, graph = model.to_networkx(), model.graph(sign="positive")
    looks = [
        {(found.nodes[w]["topic"], found.nodes[w]["color"]) for w in field}
        for field in FIELDS.values()
    ]
    assert [len(look) for look in looks] == [1, 1, 1]
    assert len(set.union(*looks)) == 3
    assert all(found.has_edge(*pair) for pair in (*WITHIN, BETWEEN))
    strongest = graph.sort_values("strength").groupby(["word", "neighbor"]).last()
    assert len(found.edges) == len(strongest)
    for pair, edge in strongest.iterrows():
        assert (found.edges[pair]["topic"], found.edges[pair]["z_score"]) == (
            edge.topic,
            edge.z_score,
        )
    assert len(model.to_networkx(n_edges=2).edges) == 2
    assert main(["export", str(path), str(tmp_path / "map.graphml")]) == 0
    assert dict(nx.read_graphml(tmp_path / "map.graphml").nodes("topic")) == dict(
        found.nodes("topic")
    )


def test_the_figure_keeps_a_topics_words_together_and_apart(keywords):
    figure = keywords[0].plot()
    figure.draw_without_rendering()
    axes = figure.axes[0]
    labels = {text.get_text(): text for text in axes.texts if text.get_bbox_patch()}
    assert set(labels) == set(keywords[0].to_networkx())
    for label, other in itertools.combinations(labels.values(), 2):
        assert not label.get_window_extent().overlaps(other.get_window_extent())
    places = np.array(
        [[labels[word].get_position() for word in field] for field in FIELDS.values()]
    )
    nearest = np.linalg.norm(places[:, :, None] - places.mean(axis=1), axis=3).argmin(axis=2)
    assert np.mean(nearest == np.arange(3)[:, None]) > 0.85
    assert [text.get_text()[:2] for text in axes.get_legend().texts[:3]] == ["0:", "1:", "2:"]
    plt.close(figure)


@pytest.mark.parametrize("version", [pytest.param(1, marks=pytest.mark.slow), 2])
@pytest.mark.parametrize("name", ["apm", "lpmrf", "multinomial"])
def test_a_released_model_has_one(version, name, tmp_path):
    model = dask_apm.open_model(released_stores(version, tmp_path) / name)
    plt.close(model.plot())
    assert set(model.top_words(1).word) <= set(model.to_networkx())


@pytest.mark.slow
@pytest.mark.parametrize("width", [1400, 380])
def test_the_page_opens_with_it_and_it_leads_to_the_topics(keywords, visit, width):
    model = keywords[0]
    page, found = visit(model, width=width), model.to_networkx()
    assert set(page.locator("#map .word text").all_text_contents()) == set(found)
    assert page.locator("#map .line:not(.faint)").count() == len(found.edges)
    picture = page.locator("#map svg").bounding_box()
    assert picture["y"] < page.locator("#summary").bounding_box()["y"]
    assert picture["x"] + picture["width"] <= width
    page.locator("#map .word text", has_text="whale").click()
    assert page.inner_text("h2").startswith(f"Topic {found.nodes['whale']['topic']}")
    assert page.inner_text("#selection h3") == "whale"
    page.go_back()
    page.locator("#map .line", has_text="judge").filter(has_text="jury").dispatch_event("click")
    assert page.inner_text("#selection h3") in ("judge and jury attract", "jury and judge attract")
