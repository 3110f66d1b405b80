"""Places for the words of a drawing or a map within a given width, such that no two labels overlap.

The page and the printed figures both draw these. Sizes are in pixels.

networkx lays out each connected piece as points. This gives them the room that their labels need.
"""

import unicodedata
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse.csgraph import shortest_path
from threadpoolctl import threadpool_limits

from dask_apm.kernels.records import Array
from dask_apm.report.drawing import CorpusMap, Drawing
from dask_apm.report.pictures import short_label

# The width of each screen, and the least room between two labels on it.
_SCREENS = {"wide": (720, 15), "narrow": (320, 11)}
_MAP_SCREENS = {"wide": (1080, 8), "narrow": (340, 8)}
_FONTS, _PADDING = (13, 20), (10, 6)
# In ems of a sans-serif font.
_THIN, _USUAL, _BROAD, _BOLD = 0.32, 0.57, 0.85, 1.08
_WIDENING = 1.7  # A wide picture of many words takes this many times the root of their area.

_BETWEEN_THEMES = 1.7  # the length of such an edge, where others have 1
# The rest are in gaps, which is the least room between two labels.
_SPACING = np.array([1.6, 2.3])  # of linked labels, across and down
_GRID, _REACH = 0.7, 9  # of the places that are tried for a label: their step, and how far down
_HIDING = 6  # The detour that is worth it, so that one line less runs behind a third word.
# A piece is no taller than this part of the width, unless it needs more for this many times the
# area of its labels.
_ASPECT, _AIRINESS = 0.6, 2.8
_N_WEIGHED = 150  # of the nearest free places
# On a map, in the length of an edge within a topic: that of one between topics, and the distances
# of the two topics that are most alike and least.
_BRIDGE, _NEAREST, _FARTHEST = 2.5, 1.5, 4.0
_MAP_AIRINESS = 2.3
_LEAST_MAP_WIDTH = 45  # In less room, the topics stand one below the other.


class LabelLayout(NamedTuple):
    """By word."""

    fonts: Array
    sizes: Array  # of the labels, across and down
    centres: dict[str, Array]  # on each screen


def topic_layout(drawing: Drawing, words: Array, share: Array, *screens: str) -> LabelLayout:
    """`words` are all the model's, and `share` is the topic's of each."""
    is_bold, n_first = np.arange(drawing.words.size) < drawing.n_leading, drawing.n_opening_words
    shares = share[drawing.words]
    fonts, sizes = _labels(words[drawing.words], shares, shares[:n_first].max(), is_bold)
    centres = {}
    for screen in screens:
        width, gap = _SCREENS[screen]
        needed = (
            _WIDENING * np.prod(sizes[:n_first] + gap, axis=1).sum() ** 0.5 * (screen == "wide")
        )
        centres[screen] = _place_words(drawing, sizes, gap, max(width, needed))
    return LabelLayout(fonts, sizes, centres)


def map_layout(found: CorpusMap, words: Array, *screens: str) -> LabelLayout:
    fonts, sizes = _labels(words[found.words], found.shares, found.shares.max(), found.is_leading)
    points = _map_points(found)
    centres = {
        name: _place_map(found, points, sizes, *_MAP_SCREENS[name][::-1]) for name in screens
    }
    return LabelLayout(fonts, sizes, centres)


def _labels(words: Array, shares: Array, largest: float, is_bold: Array) -> tuple[Array, Array]:
    """Their fonts and sizes."""
    fonts = np.interp(np.sqrt(shares), [0, np.sqrt(largest) or 1], _FONTS)
    widths = fonts * [sum(map(_letter_width, short_label(word))) for word in words]
    sizes = (np.column_stack([widths * np.where(is_bold, _BOLD, 1), fonts]) + _PADDING).round()
    sizes[:, 0] = np.minimum(sizes[:, 0], _SCREENS["narrow"][0])
    return fonts, sizes


def _letter_width(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF":
        return 1
    if unicodedata.category(letter) == "Mn":
        return 0
    return _THIN if letter in "fijlrt.,'- " else _BROAD if letter in "mw…" else _USUAL


def _place_words(drawing: Drawing, sizes: Array, gap: float, width: float) -> Array:
    """The centres of labels of these `sizes` (word × 2), from the top left corner.

    The words that the picture opens with are placed first, so that later ones move none of them.
    """
    sizes, width = sizes / gap, max(width, sizes[:, 0].max()) / gap
    first, n_first = drawing.pairs[: drawing.n_opening], drawing.n_opening_words
    with threadpool_limits(1):  # On a busy machine, BLAS's threads make it many times slower.
        targets = _targets(first, drawing.themes, sizes[:n_first], width)
    centres = _settle(targets, first, sizes, width)
    for word in range(n_first, len(sizes)):
        neighbors = drawing.pairs[:, ::-1][drawing.pairs == word]
        near = centres[neighbors[0]] if neighbors[0] < word else np.nanmean(centres, axis=0)
        centres[word] = _free_place(word, near, centres, sizes, drawing.pairs, width)
    return gap * (centres - (centres - sizes / 2).min(axis=0))


def _place_map(found: CorpusMap, points: Array, sizes: Array, gap: float, width: float) -> Array:
    """As `_place_words`, near the `_map_points`."""
    sizes, width = sizes / gap, max(width, sizes[:, 0].max()) / gap
    rooms = _MAP_AIRINESS * np.prod(sizes + 1, axis=1) / width  # the height that each word adds
    if width < _LEAST_MAP_WIDTH:
        targets, top = np.zeros(sizes.shape), 0.0
        for topic in pd.Series(points[:, 0]).groupby(found.topics).mean().sort_values().index:
            words = found.topics == topic
            targets[words] = _spread(points[words], width, rooms[words].sum()) + np.array([0, top])
            top += rooms[words].sum() + _SPACING[1]
    else:
        targets = _spread(points, width, max(rooms.sum(), _ASPECT * width / 2))
    centres = _settle(targets, found.pairs, sizes, width)
    return gap * (centres - (centres - sizes / 2).min(axis=0))


@threadpool_limits.wrap(1)
def _map_points(found: CorpusMap) -> Array:
    """A topic's words stand together, and near topics that are alike. The long axis lies across.

    Each word is tied to an unseen point for its topic.
    """
    network, topics, n_words = nx.Graph(), np.unique(found.topics), found.words.size
    network.add_edges_from(enumerate((n_words + found.topics).tolist()), weight=0.8)
    for word, neighbor in found.pairs.tolist():
        is_bridge = found.topics[word] != found.topics[neighbor]
        network.add_edge(word, neighbor, weight=_BRIDGE if is_bridge else 0.8)
    first, second = (topics[side] for side in np.triu_indices(topics.size, 1))
    dissimilarity = pd.Series(-found.similarities[first, second]).rank(pct=True)
    lengths = (_NEAREST + (_FARTHEST - _NEAREST) * dissimilarity) * (topics.size / 8) ** 0.5
    network.add_weighted_edges_from(zip(n_words + first, n_words + second, lengths, strict=True))
    distances = shortest_path(nx.to_scipy_sparse_array(network), directed=False)
    # Classical scaling gives a start from which no topic has to cross another.
    squares = distances**2 - (distances**2).mean(axis=0)
    start = np.linalg.eigh(squares - squares.mean(axis=1, keepdims=True))[1][:, :2]
    jitter = np.random.default_rng(0).random(start.shape) / 20
    start, nodes = distances.max() * (start / np.ptp(start) + jitter), list(network)
    by_node = pd.DataFrame(distances, nodes, nodes).to_dict("index")
    placed = nx.kamada_kawai_layout(network, by_node, dict(zip(nodes, start, strict=True)))
    points = np.array([placed[word] for word in range(n_words)])
    return points @ np.linalg.svd(points - points.mean(axis=0))[2].T


def _spread(points: Array, width: float, height: float) -> Array:
    """Over a box, part of the way towards even steps, which leaves fewer crowds and holes."""
    even = (pd.DataFrame(points).rank().to_numpy() - 0.5) / len(points)
    scaled = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return (0.05 + 0.9 * (even + scaled) / 2) * [width, height]


def _settle(targets: Array, pairs: Array, sizes: Array, width: float) -> Array:
    """A free place for each word that has a target. The others stay at NaN."""
    centres = np.full(sizes.shape, np.nan)
    busiest = np.argsort(-np.bincount(pairs.ravel(), minlength=len(targets)), kind="stable")
    for word in np.tile(busiest, 2):  # The second time, each knows where all the lines run.
        centres[word] = _free_place(word, targets[word], centres, sizes, pairs, width)
    return centres


def _targets(pairs: Array, themes: Array, sizes: Array, width: float) -> Array:
    """The pieces fill centred rows: the words without an edge, and then from the largest down."""
    network = nx.empty_graph(len(sizes))
    for word, neighbor in pairs.tolist():
        length = 1 if themes[word] == themes[neighbor] else _BETWEEN_THEMES
        network.add_edge(word, neighbor, weight=length)
    pieces = sorted(map(sorted, nx.connected_components(network)), key=lambda piece: -len(piece))
    pieces.sort(key=lambda piece: len(piece) > 1)
    targets, lefts, row = np.zeros(sizes.shape), np.zeros(len(sizes)), list[int]()
    left = top = bottom = 0.0
    for piece in pieces:
        points = _piece(network.subgraph(piece), piece, sizes[piece], width)
        points -= (points - sizes[piece] / 2).min(axis=0)
        across, down = (points + sizes[piece] / 2).max(axis=0)
        if row and (left + across > width or (len(piece) > 1 and not network[row[-1]])):
            row, left, top = [], 0, bottom + _SPACING[1]
        targets[piece], row = points + np.array([left, top]), row + piece
        lefts[row] = (width - left - across) / 2
        bottom, left = max(bottom, top + down), left + across + _SPACING[0]
    targets[:, 0] += lefts
    return targets


def _piece(network: nx.Graph, words: list[int], sizes: Array, width: float) -> Array:
    """A piece lies down if it is large and has the room, and one that is too wide grows taller."""
    if len(words) == 1:
        return np.zeros((1, 2))
    found = nx.kamada_kawai_layout(network)
    length = np.median([np.hypot(*(found[word] - found[other])) for word, other in network.edges])
    points = np.array([found[word] for word in words]) / length
    points = points @ np.linalg.eigh(np.cov(points.T))[1]  # The long axis is upright.
    unit = sizes.mean(axis=0) + _SPACING
    room = max(width - sizes[:, 0].mean(), 1) / unit[0]
    if len(words) > 8 and np.ptp(points[:, 1]) < 1.5 * room:
        points = points[:, ::-1]
    squeeze = room / max(np.ptp(points[:, 0]), room)
    points = points * unit * [squeeze, squeeze**-0.5]
    height = max(_ASPECT * width, _AIRINESS * np.prod(sizes + 1, axis=1).sum() / width)
    return points * [1, height / max(np.ptp(points[:, 1]), height)]


def _free_place(
    word: int, target: Array, centres: Array, sizes: Array, pairs: Array, width: float
) -> Array:
    """Near the target. Words that have no place yet are at NaN."""
    others = np.flatnonzero(~np.isnan(centres[:, 0]) & (np.arange(len(centres)) != word))
    half, steps = sizes[word] / 2, _GRID * np.arange(-int(width / _GRID), int(width / _GRID) + 1)
    across = np.unique(np.clip(target[0] + steps, half[0], width - half[0]))
    below_all = (centres + sizes / 2)[others, 1].max(initial=target[1]) + half[1] + _SPACING[1]
    down = np.append(target[1] + _GRID * np.arange(-int(_REACH / _GRID), _REACH / _GRID), below_all)
    room = sizes[others] / 2 + half + 1
    meets_x, meets_y = (
        np.abs(positions[:, None] - centres[others, axis]) < room[:, axis]
        for axis, positions in enumerate((across, down))
    )
    columns, rows = np.nonzero(~(meets_x @ meets_y.T))
    places = np.column_stack([across[columns], down[rows]])
    costs = np.hypot(*((places - target) / [1.5, 1]).T)
    nearest = np.argsort(costs, kind="stable")[:_N_WEIGHED]
    places, costs = places[nearest], costs[nearest]

    lines = centres[pairs[np.isin(pairs, others).all(axis=1)]]
    costs += _HIDING * _hides(places[:, None], half, lines[:, 0], lines[:, 1]).sum(axis=1)
    for neighbor in np.intersect1d(pairs[:, ::-1][pairs == word], others):
        third = others[others != neighbor]
        hidden = _hides(centres[third], sizes[third] / 2, places[:, None], centres[neighbor])
        costs += _HIDING * hidden.sum(axis=1)
    return places[costs.argmin()]


def _hides(centre: Array, half: Array, start: Array, end: Array) -> Array:
    """Whether a box covers part of a line, which would then read as two edges."""
    (x, y), (wide, tall) = np.moveaxis(centre, -1, 0), np.moveaxis(half, -1, 0)
    (x0, y0), (x1, y1) = np.moveaxis(start, -1, 0), np.moveaxis(end, -1, 0)
    across, down = (x1 - x0) / 2, (y1 - y0) / 2  # from the middle of the line to its end
    dx, dy = (x1 + x0) / 2 - x, (y1 + y0) / 2 - y
    is_beside = (abs(dx) < wide + abs(across)) & (abs(dy) < tall + abs(down))
    return is_beside & (abs(across * dy - down * dx) < wide * abs(down) + tall * abs(across))
