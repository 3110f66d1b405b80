"""Evocation: how strongly people link the pairs of words that a model ranks first.

Pairs tied at the cut, such as the zeros of a sparse graph, count at their mean score.

In place of a model, `evocation` takes any weights for pairs: a square DataFrame, a DataArray
([topic,] word, neighbor), or a numpy, scipy, pydata-sparse or Dask array of that shape with
`words`. It is ranked by its own values, whatever `by` says. The two directions are averaged, and
NaN at a rated pair is refused.
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.topics.blocks import Block, pair_blocks
from dask_apm.topics.selection import topic_coordinates, topic_labels


def evocation(matrix: xr.DataArray, rated: pd.DataFrame, m: int, runner: Runner) -> xr.Dataset:
    """`matrix` is [topic ×] word × neighbor, and `rated` has a row for each unordered pair."""
    topics = topic_labels(matrix)
    words, neighbors = (pd.Index(matrix[name].values.astype(str)) for name in ("word", "neighbor"))
    if not (words.is_unique and neighbors.is_unique):
        raise InputError("the matrix names a word twice")
    # Direction × pair.
    rows = np.array([words.get_indexer(rated.word), words.get_indexer(rated.neighbor)])
    columns = np.array([neighbors.get_indexer(rated.neighbor), neighbors.get_indexer(rated.word)])
    held = (rows >= 0) & (columns >= 0)
    covered = held.any(axis=0)
    if not covered.any():
        raise InputError(
            f"the model has both words of none of the {len(rated):,} rated pairs, such as "
            f"{rated.word.iloc[0]!r} and {rated.neighbor.iloc[0]!r}; words are matched exactly"
        )
    pairs, rows, columns = rated[covered], rows[:, covered], columns[:, covered]

    weights = np.zeros((topics.size, len(pairs)))
    for part in runner.compute(tasks_over(pick_pairs, pair_blocks(matrix), rows, columns)):
        for topic, values in part:
            weights[topic] += values
    weights /= held.sum(axis=0)[covered]
    mean, scores = weights.mean(axis=0), pairs.score.to_numpy()
    if np.isnan(mean).any():
        pair = pairs[np.isnan(mean)].iloc[0]
        raise InputError(
            f"the weight of {pair.word!r} and {pair.neighbor!r} is NaN, which cannot be ranked"
        )

    by_topic = [top_sum(row, scores, m) for row in weights]
    order = np.argsort(-mean, kind="stable")
    return xr.Dataset(
        {
            "evoc1": np.mean(by_topic),
            "evoc2": top_sum(mean, scores, m),
            "by_chance": top_sum(np.zeros_like(mean), scores, m),
            "by_topic": ("topic", by_topic),
            "n_pairs": len(pairs),
            "n_rated_pairs": len(rated),
            "weight": ("pair", mean[order]),
            "score": ("pair", scores[order]),
        },
        coords={
            **topic_coordinates(matrix),
            "word": ("pair", pairs.word.to_numpy(object)[order]),
            "neighbor": ("pair", pairs.neighbor.to_numpy(object)[order]),
        },
        attrs={"m": m},
    )


def pick_pairs(block: Block, rows: Array, columns: Array) -> list[tuple[int, Array]]:
    """For each of the block's topics, its values at the pairs, added over both directions."""
    rows, columns = rows - block.first_word, columns - block.first_neighbor
    height, width = block.values.shape[-2:]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    picked = []
    for topic, matrix in block.matrices():
        values = np.zeros(rows.shape)
        if inside.any():
            at = rows[inside], columns[inside]
            values[inside] = matrix[at]
            if block.fill_value != 0:
                stored = sp.csr_array(matrix, dtype=float, copy=True)
                stored.data[:] = 1
                values[inside] = np.where(stored[at], values[inside], block.fill_value)
        picked.append((topic, values.sum(axis=0)))
    return picked


def top_sum(weights: Array, scores: Array, m: int) -> float:
    """The scores of the `m` heaviest pairs. Pairs tied at the cut count at their mean score."""
    m = min(m, weights.size)
    cut = np.sort(weights)[-m]
    above = weights > cut
    return float(scores[above].sum() + (m - above.sum()) * scores[weights == cut].mean())
