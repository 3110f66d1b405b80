"""What a picture of a topic holds: its leading words, the edges that connect them, and sub-themes.

The strongest edges alone would be a scatter of pairs, many of them names. So edges are put in an
order that starts from the leading words and grows one piece, and a picture has the first so many.
"""

from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from dask_apm.kernels.records import Array
from dask_apm.topics import tables

#: The backgrounds of the sub-themes' words, the largest first. Any further ones go without.
THEME_COLORS = (
    *("#cfe5f7", "#fde0c2", "#cdecd0", "#ead7f5"),
    *("#fbd3dd", "#c8eeee", "#e6e6b8", "#e4d8cc"),
)
_LEADING_WORDS = 10
# A picture opens with as many edges as leave this part of its words in the main piece.
_MAIN_PART, _OPENING_EDGES = 0.6, 40
_SCATTERED_EDGES = 20  # It opens with these if the graph has no piece so large.
_HALF_RANK = 100  # An edge to the topic's hundredth word has half the appeal of one to its first.
_NEGATIVE_APPEAL = 0.25  # A line suggests that two words belong together.
_MOST_CONSIDERED = 3000
_LEAST_THEME = 3  # words


class Drawing(NamedTuple):
    words: Array  # the model's positions: the leading words, then the others as edges bring them
    n_leading: int
    edges: Array  # rows of the graph, in the order in which they are added
    pairs: Array  # their ends, as places in `words`
    n_opening: int  # edges
    themes: Array  # by word, from 0; -1 for none

    @property
    def n_opening_words(self) -> int:
        return max(self.n_leading, int(self.pairs[: self.n_opening].max(initial=-1)) + 1)


def draw(
    graph: pd.DataFrame, ranked: Array, sign: str, n_edges: int | None, *, at_once: bool = False
) -> Drawing:
    """Up to `n_edges`, or those that the picture opens with. `at_once` opens it with all of them.

    `ranked` has the topic's words, the most relevant first.
    """
    ends, strength = graph[["word", "neighbor"]].to_numpy(int), graph.strength.to_numpy()
    ranks = np.full(max(ends.max(initial=0), ranked.max()) + 1, ranked.size)
    ranks[ranked] = np.arange(ranked.size)
    appeal = np.sqrt(np.abs(strength)) / np.prod(1 + ranks[ends] / _HALF_RANK, axis=1)
    appeal[strength < 0] *= _NEGATIVE_APPEAL
    rows = np.flatnonzero(np.sign(strength) != {"positive": -1, "negative": 1, "both": 0}[sign])
    rows = rows[np.argsort(-appeal[rows], kind="stable")[:_MOST_CONSIDERED]]

    leading = ranked[:_LEADING_WORDS]
    most = _OPENING_EDGES if n_edges is None else n_edges
    order, is_mostly_one = _grow(ends[rows], appeal[rows], leading, most)
    fitting = np.flatnonzero(is_mostly_one[:_OPENING_EDGES]) + 1
    n_opening = int(fitting[-1]) if fitting.size else min(order.size, _SCATTERED_EDGES)
    edges = rows[order[:n_opening] if n_edges is None else order]
    n_opening = edges.size if at_once else n_opening

    places, words = pd.factorize(np.concatenate([leading, ends[edges].ravel()]))
    pairs = places[leading.size :].reshape(-1, 2)
    themes = _themes(words.size, pairs, strength[edges], n_opening)
    return Drawing(words, leading.size, edges, pairs, n_opening, themes)


def ranked_words(share: Array) -> list[Array]:
    """By topic, those that it uses. A topic that no document has gets all of them."""
    orders = tables.word_order(share)
    return [own[: np.count_nonzero(used) or None] for own, used in zip(orders, share, strict=True)]


def font_sizes(shares: Array, limits: tuple[int, int]) -> Array:
    return np.interp(np.sqrt(shares), [0, np.sqrt(shares.max()) or 1], limits)


def _grow(ends: Array, appeal: Array, leading: Array, n_edges: int) -> tuple[Array, Array]:
    """The edges in order, and after each whether the main piece has most of the words."""
    in_main, trunk = _main_piece(ends, appeal, leading)
    is_shown, is_reached = np.zeros((2, max(ends.max(initial=0), leading.max()) + 1), bool)
    is_shown[leading] = True
    order, is_mostly_one = list[int](), []
    for step in range(min(n_edges, len(ends))):
        # An edge between two words that are there already adds structure, and needs no room.
        n_shown = is_shown[ends].sum(axis=1)
        has_room = is_reached.sum() >= _MAIN_PART * (is_shown.sum() + 1)
        tiers = (n_shown > 0) * (1 + (in_main | has_room | (n_shown == 2)))
        tiers[order] = -1
        scores = appeal * np.maximum(n_shown, 1) * (tiers == tiers.max())
        order.append(edge := trunk[step] if step < len(trunk) else int(scores.argmax()))
        is_shown[ends[edge]] = True
        is_reached[ends[edge]] |= in_main[edge]
        is_mostly_one.append(is_reached.sum() >= _MAIN_PART * is_shown.sum())
    return np.array(order, int), np.array(is_mostly_one, bool)


def _main_piece(ends: Array, appeal: Array, leading: Array) -> tuple[Array, list[int]]:
    """Whether each edge is in it, and a short tree of edges that joins its leading words."""
    network, wanted = nx.Graph(), leading.tolist()
    for row, (word, neighbor) in enumerate(ends.tolist()):
        network.add_edge(word, neighbor, row=row, weight=1 / appeal[row])
    # A piece counts by the words that a picture has room for, and a leading word counts twice.
    piece: set[int] = max(
        nx.connected_components(network),
        key=lambda own: min(len(own), _OPENING_EDGES) + len(own.intersection(wanted)),
        default=set(),
    )
    in_main, terminals = np.isin(ends[:, 0], list(piece)), [w for w in wanted if w in piece]
    if len(terminals) < 2:
        first = in_main & np.isin(ends, terminals or list(piece)).any(axis=1)
        return in_main, np.flatnonzero(first)[:1].tolist()
    tree = nx.approximation.steiner_tree(network.subgraph(piece).copy(), terminals)
    return in_main, [network.edges[pair]["row"] for pair in nx.bfs_edges(tree, terminals[0])]


def _themes(n_words: int, pairs: Array, strength: Array, n_opening: int) -> Array:
    """Louvain's communities of the opening picture. A later word joins that of its neighbor."""
    network, themes = nx.Graph(), np.full(n_words, -1)
    for pair, own in zip(pairs[:n_opening].tolist(), strength.tolist(), strict=False):
        if own > 0:
            network.add_edge(*pair, weight=own)
    communities = nx.community.louvain_communities(network, seed=0) if network else []
    communities.sort(key=lambda own: (-len(own), min(own)))
    for theme, words in enumerate(communities[: len(THEME_COLORS)]):
        themes[list(words)] = theme if len(words) >= _LEAST_THEME else -1
    newest = pairs[:n_opening].max(initial=_LEADING_WORDS - 1)
    for (old, new), own in zip(np.sort(pairs[n_opening:]), strength[n_opening:], strict=True):
        if new > newest and own > 0:
            themes[new] = themes[old]
        newest = max(newest, new)
    return themes
