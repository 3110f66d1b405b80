"""What a topic's picture holds, and where."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dask_apm.report.drawing import draw
from dask_apm.report.layout import _place_words

RANKED = np.arange(300)


def table(pairs, strength=0.1, is_faint=False):
    rows = pd.DataFrame(list(pairs), columns=["word", "neighbor"])
    return rows.assign(strength=strength, is_faint=is_faint)


def random_graph(seed, n_edges):
    random = np.random.default_rng(seed)
    pairs = np.unique(
        np.sort(random.integers(0, [[3, 100], [100, 100]][seed % 2], (n_edges, 2))), axis=0
    )
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return table(pairs, random.normal(0.1, 0.08, len(pairs)))


def opening_pairs(*tables):
    drawing = draw(pd.concat(tables), RANKED, "both", None)
    return list(map(tuple, drawing.words[drawing.pairs].tolist()))


def test_the_first_edges_and_the_leading_words_are_joined_and_no_scatter_is_added():
    paths = [pair for n in range(9) for pair in ((n, 50 + n), (n + 1, 50 + n))]
    names = [(200 + 2 * n, 201 + 2 * n) for n in range(45)]
    assert opening_pairs(table(names, 0.9), table(paths, 0.01)) == names[:10] + paths


def test_faint_edges_join_pieces_and_bring_words_only_where_few_are_established():
    star, faint = [(0, 20 + n) for n in range(45)], [(1, 20), (2, 100), (200, 201)]
    assert opening_pairs(table(star), table(faint, is_faint=True)) == star[:40] + faint[:1]
    assert opening_pairs(table(star[:3]), table(faint, is_faint=True)) == star[:3] + faint[:2]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("sign", ["both", "positive", "negative"])
def test_a_drawing_holds_edges_of_the_graph_and_a_longer_one_only_adds_some(seed, sign):
    graph = random_graph(seed, 40 * (1 + seed))
    opening, longer = (draw(graph, RANKED, sign, n) for n in (None, 60))
    wanted = graph[np.sign(graph.strength) != {"both": 0, "positive": -1, "negative": 1}[sign]]
    assert set(longer.edges) <= set(wanted.index)
    assert len(set(longer.edges)) == min(60, len(wanted))
    assert list(opening.edges) == list(longer.edges[: longer.n_opening])
    assert list(opening.words[:10]) == list(range(10))
    np.testing.assert_array_equal(longer.words[longer.pairs], graph.iloc[longer.edges, :2])
    network = nx.from_pandas_edgelist(wanted, "word", "neighbor")
    if max(map(len, nx.connected_components(network)), default=0) >= 15:
        drawn = nx.Graph(opening.pairs.tolist())
        assert max(map(len, nx.connected_components(drawn))) >= 0.6 * opening.words.size


def test_sub_themes_have_their_own_colors_and_places():
    cliques = [range(start, 15, 3) for start in range(3)]
    pairs = [pair for clique in cliques for pair in itertools.combinations(clique, 2)]
    drawing = draw(table([*pairs, (0, 1), (4, 5)]), RANKED, "both", None)
    assert (
        len(set(zip(drawing.themes, drawing.words % 3, strict=True)))
        == 3
        == len(set(drawing.themes))
    )
    assert sorted(drawing.theme_words) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]
    centres = _place_words(drawing, np.full((15, 2), [50.0, 16]), 14, 700)
    middles = np.array([centres[drawing.themes == theme].mean(axis=0) for theme in range(3)])
    nearest = np.linalg.norm(centres[:, None] - middles, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(nearest, drawing.themes)


@pytest.mark.parametrize("seed", range(6))
def test_labels_keep_apart_and_within_the_width(seed):
    drawing, width = (
        draw(random_graph(seed, 30 * (1 + seed)), RANKED, "both", 80),
        [300, 700][seed < 3],
    )
    sizes = np.random.default_rng(seed).uniform([10, 9], [150, 20], (drawing.words.size, 2))
    centres = _place_words(drawing, sizes, 12, width)
    for a, b in itertools.combinations(range(len(sizes)), 2):
        assert (abs(centres[a] - centres[b]) > (sizes[a] + sizes[b]) / 2).any()
    assert (centres + sizes / 2)[:, 0].max() <= width + 1e-6
