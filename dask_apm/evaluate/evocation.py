"""Evocation: how strongly people link the pairs of words that a model ranks first.

Its two inputs are brought to one shape each: the weights by `pair_matrix`, and people's scores by
`read_ratings`. docs/evaluation.md lists the forms that they may have.
"""

import csv
import io
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
import sparse
import xarray as xr

from dask_apm.engine import Runner, tasks_over
from dask_apm.errors import InputError, InputTypeError
from dask_apm.ingest_options import Labels
from dask_apm.kernels.records import Array
from dask_apm.reading.labels import read_labels
from dask_apm.storage.files import local_path, read_lines, read_text
from dask_apm.topics.selection import Block, pair_blocks, topic_coordinates, topic_labels, variable

_Rating: TypeAlias = tuple[str, str, float]

_PAIR = ("word", "neighbor")
_COLUMNS = [*_PAIR, "score"]
_SEPARATORS = "\t;, "  # A later one may also stand in a cell, as a decimal comma or in a phrase.
_PAIRS, _RAW = ".word-pos-sense", ".raw"  # The suffixes of the two Princeton files.
_SENSES = re.compile(r"(.+)\.[a-z]\.\d+\s*,\s*(.+)\.[a-z]\.\d+")
_UNRATED = {"", "?", "na", "n/a", "nan", "none", "null"}
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def evocation(matrix: xr.DataArray, rated: pd.DataFrame, m: int, runner: Runner) -> xr.Dataset:
    """`matrix` is [topic ×] word × neighbor, and `rated` has a row for each unordered pair."""
    topics = topic_labels(matrix)
    words, neighbors = (pd.Index(matrix[name].values.astype(str)) for name in _PAIR)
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

    by_topic = [_top_sum(row, scores, m) for row in weights]
    order = np.argsort(-mean, kind="stable")
    return xr.Dataset(
        {
            "evoc1": np.mean(by_topic),
            "evoc2": _top_sum(mean, scores, m),
            "by_chance": _top_sum(np.zeros_like(mean), scores, m),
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


def _top_sum(weights: Array, scores: Array, m: int) -> float:
    """The scores of the `m` heaviest pairs. Pairs tied at the cut count at their mean score."""
    m = min(m, weights.size)
    cut = np.sort(weights)[-m]
    above = weights > cut
    return float(scores[above].sum() + (m - above.sum()) * scores[weights == cut].mean())


def pair_matrix(source: Any, by: str, words: Labels | None) -> xr.DataArray:
    """[topic ×] word × neighbor. `by` picks the variable of a dataset."""
    if isinstance(source, xr.Dataset | xr.DataArray | pd.DataFrame):
        if words is not None:
            raise InputError("words names the rows of a plain matrix; this has its own labels")
        matrix = _labelled(source, by)
    else:
        matrix = _plain(source, words)
    if matrix.dtype.kind not in "biuf":
        raise InputTypeError(
            f"the weights must be a word × neighbor matrix of numbers, got {matrix.dtype} values"
        )
    return matrix


def _labelled(source: xr.Dataset | xr.DataArray | pd.DataFrame, by: str) -> xr.DataArray:
    if isinstance(source, pd.DataFrame):
        labels = source.index.to_numpy(object), source.columns.to_numpy(object)
        if not all(map(pd.api.types.is_numeric_dtype, source.dtypes)):
            raise InputTypeError(
                "a DataFrame of weights must be a square matrix of numbers, with the words as its "
                "index and its columns; `pivot` makes one from a list of pairs"
            )
        values = source.to_numpy(float, na_value=np.nan)
        return xr.DataArray(values, dict(zip(_PAIR, labels, strict=True)), _PAIR)
    if isinstance(source, xr.DataArray):
        by = str(source.name or "matrix")
        source = source.to_dataset(name=by)
    return variable(source, by, *_PAIR)


def _plain(source: Any, words: Labels | None) -> xr.DataArray:
    if sp.issparse(source):
        entries = sp.coo_array(source)
        source = sparse.COO(np.array(entries.coords), entries.data, entries.shape)
    elif not isinstance(source, np.ndarray | da.Array | sparse.SparseArray):
        raise InputTypeError(
            f"expected a model, its dataset or a matrix of weights; got {type(source).__name__}"
        )
    labels = read_labels(words, "words")
    if labels is None:
        raise InputError("name the rows and columns of a plain matrix with the words option")
    if source.ndim not in (2, 3) or source.shape[-2:] != (labels.size, labels.size):
        raise InputError(
            f"with {labels.size:,} words the matrix must be {labels.size:,} × {labels.size:,}, or "
            f"one such for each topic; got the shape {source.shape}"
        )
    return xr.DataArray(source, dict.fromkeys(_PAIR, labels), ("topic", *_PAIR)[-source.ndim :])


def read_ratings(source: Any) -> pd.DataFrame:
    """A row for each unordered pair of two words, with the mean of all its ratings."""
    if isinstance(source, pd.DataFrame):
        ratings = _frame(source)
    elif isinstance(source, str | os.PathLike):
        path = local_path(source, "scores")
        ratings = _princeton(path) if path.is_dir() or path.suffix in (_PAIRS, _RAW) else _csv(path)
    else:
        raise InputTypeError(
            "scores must be a path, or a DataFrame with the columns word, neighbor and score; "
            f"got {type(source).__name__}"
        )
    rows = [
        (*sorted([word, neighbor]), score)
        for word, neighbor, score in ratings
        if word != neighbor and not math.isnan(score)
    ]
    if not rows:
        raise InputError("the scores hold no rated pair of two words")
    return pd.DataFrame(rows, columns=_COLUMNS).groupby(_COLUMNS[:2], as_index=False).mean()


def _princeton(path: Path) -> Iterator[_Rating]:
    if path.is_dir():
        found = sorted(path.glob(f"*{_PAIRS}"))
        if len(found) != 1:
            raise InputError(f"{path} holds {len(found)} {_PAIRS} files; name the file to read")
        path = found[0]
    names, numbers = path.with_suffix(_PAIRS), path.with_suffix(_RAW)
    pairs, ratings = read_lines(names, "rated pairs"), read_lines(numbers, "ratings")
    if len(pairs) != len(ratings):
        raise InputError(
            f"{names} has {len(pairs):,} lines and {numbers} has {len(ratings):,}; "
            "they must match line by line"
        )
    for (line, pair), (other_line, cells) in zip(pairs.items(), ratings.items(), strict=True):
        if not (senses := _SENSES.fullmatch(pair)):
            raise InputError(f"{names}, line {line}: expected 'old.a.01,new.a.01', got {pair!r}")
        for cell in cells.split():
            yield senses[1], senses[2], _score(cell, f"{numbers}, line {other_line}")


def _frame(frame: pd.DataFrame) -> Iterator[_Rating]:
    places = _named_columns(list(map(str, frame.columns)))
    if places is None and frame.shape[1] != len(_COLUMNS):
        raise InputError(f"scores needs the columns {_COLUMNS}, and has {list(frame.columns)}")
    for row, word, neighbor, score in frame.iloc[:, places or slice(None)].itertuples():
        if pd.isna(score):
            continue
        if not all(isinstance(label, str | int | np.integer) for label in (word, neighbor)):
            raise InputError(
                f"scores, row {row}: expected two words, got {word!r} and {neighbor!r}; "
                "pandas reads 'null' and 'NA' as missing unless keep_default_na=False"
            )
        yield str(word), str(neighbor), _score(str(score), f"scores, row {row}")


def _csv(path: Path) -> Iterator[_Rating]:
    rows = _rows(path)
    if rows and max(map(len, rows.values())) < len(_COLUMNS):
        raise InputError(f"{path} has no line with three columns: word, neighbor and score")
    # The header may follow a title, and must precede the first line that holds a score.
    first = next((line for line, cells in rows.items() if _has_score(cells)), math.inf)
    above = [line for line, cells in rows.items() if line < first and _is_header(cells)]
    header = next((line for line in above if _named_columns(rows[line])), min(above, default=0))
    places = _named_columns(rows.get(header, []))
    width = len(rows[header]) if places else len(_COLUMNS)

    records = {}
    for line, cells in rows.items():
        if line <= header or cells == rows.get(header):  # Joined files repeat their header.
            continue
        word, neighbor, score = ([*cells, *[""] * width][place] for place in places or range(3))
        if len(cells) > width or not (word and neighbor):
            raise InputError(f"{path}, line {line}: expected word, neighbor and score, got {cells}")
        if "\n" in word + neighbor:
            raise InputError(f"{path}, line {line}: a quoted word runs over several lines")
        records[line] = word, neighbor, score
    commas = {line: score for line, (_, _, score) in records.items() if "," in score}
    if commas and all(map(_THOUSANDS.fullmatch, commas.values())):
        line, score = next(iter(commas.items()))
        raise InputError(
            f"{path}, line {line}: the comma in {score!r} may mark decimals or thousands; "
            "write decimals with a point, and thousands with no mark"
        )
    for line, (word, neighbor, score) in records.items():
        yield word, neighbor, _score(score.replace(",", "."), f"{path}, line {line}")


def _rows(path: Path) -> dict[int, list[str]]:
    """The cells of each line that has any, without the empty ones at its end."""
    text, tables = read_text(path, "scores"), []
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            tables.append([(reader.line_num, [cell.strip() for cell in row]) for row in reader])
        except csv.Error as error:
            raise InputError(f"cannot read {path} as a table: {error}") from error
    # A title or a note may seem to hold a score under a separator that is not the table's.
    n_scores = [sum(_has_score(cells) for _, cells in rows) for rows in tables]
    rows = next(rows for rows, n in zip(tables, n_scores, strict=True) if 2 * n >= max(n_scores))
    for _, cells in rows:
        while cells and not cells[-1]:
            cells.pop()
    return {line: cells for line, cells in rows if cells}


def _named_columns(cells: list[str]) -> list[int] | None:
    names = [cell.strip().casefold().replace("neighbour", "neighbor") for cell in cells]
    return [names.index(name) for name in _COLUMNS] if set(_COLUMNS) <= set(names) else None


def _has_score(cells: list[str]) -> bool:
    return len(cells) >= len(_COLUMNS) and any(map(_NUMBER.fullmatch, cells))


def _is_header(cells: list[str]) -> bool:
    """A mistyped score, such as O.5, is no heading."""
    last = cells[-1].casefold()
    is_name = last not in _UNRATED and not re.search(r"\d", last)
    return bool(_named_columns(cells)) or (len(cells) >= len(_COLUMNS) and is_name)


def _score(cell: str, place: str) -> float:
    """NaN for a pair that nobody rated."""
    if cell.casefold() in _UNRATED:
        return math.nan
    try:
        score = float(cell)
    except ValueError:
        score = math.inf
    if not math.isfinite(score):
        raise InputError(f"{place}: the score must be a finite number, got {cell!r}")
    return score
