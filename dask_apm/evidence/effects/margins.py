"""The values of some columns at which prevalence is predicted, and the design's rows for them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dask_apm.evidence.effects.design import DesignMatrix, is_date
from dask_apm.kernels.records import Array

#: A figure has room for so many levels of a category, and for lines for so many of them.
MOST_LEVELS, MOST_LINES = 30, 8
# Even steps along a number, where it is alone, beside one other, and beside more.
_STEPS = 100, 10, 4
_MOST_ROWS, _MOST_AVERAGED = 20_000, 1000


class Axis(NamedTuple):
    name: str
    kind: str  # "category", "number" or "date", which is in years
    values: Array  # for each row of a margin
    n_values: int  # that the documents have


class Margin(NamedTuple):
    """The mean row of the design if every document had, in turn, each of some values."""

    axes: list[Axis]
    rows: Array


def kind_of(design: DesignMatrix, variable: str) -> str:
    """A number with two values, such as 0 and 1, marks two groups."""
    column, wrapped = design.frame[variable], (f"C({variable})", f"C({variable},")
    is_wrapped = any(factor.startswith(wrapped) for factor in design.formula.factors)
    if is_date(design.formula.variables[variable]):
        return "date"
    is_few = column.nunique() <= (MOST_LEVELS if is_wrapped else 2)
    return "number" if column.dtype == float and not is_few else "category"


def margin(design: DesignMatrix, variables: Sequence[str], most_levels: int | None) -> Margin:
    """Each combination of levels that some document has, within the range of its numbers.

    The last variable changes fastest. A category keeps its `most_levels` commonest.
    """
    kinds = {variable: kind_of(design, variable) for variable in variables}
    numbers = [variable for variable in variables if kinds[variable] != "category"]
    n_steps = _STEPS[min(len(numbers), len(_STEPS)) - 1]
    points = [
        _along(design.frame[name], n_steps)
        if name in numbers
        else design.frame[name].value_counts().iloc[:most_levels].sort_index().index
        for name in variables
    ]
    if (size := math.prod(map(len, points))) > _MOST_ROWS:
        raise design.formula.error(
            f"its columns have {size:,} combinations of values, and the most is {_MOST_ROWS:,}"
        )
    grid = pd.MultiIndex.from_product(points, names=variables).to_frame(index=False)
    grid = _within_groups(grid, design.frame, numbers)

    others, shares = _others(design.frame, variables)
    frame = others.iloc[np.tile(np.arange(len(others)), len(grid))].reset_index(drop=True)
    axes = []
    for name in variables:
        column, values = design.frame[name], grid[name].to_numpy()
        frame[name] = pd.Series(np.repeat(values, len(others)), dtype=column.dtype)
        if name not in numbers and column.dtype == "category":
            values = np.array(list(map(design.level_name, values)), object)
        axes.append(
            Axis(design.formula.variables[name].name, kinds[name], values, column.nunique())
        )
    means = sp.kron(sp.eye_array(len(grid)), shares[None]) @ design.rows_for(frame)
    return Margin(axes, means.toarray())


def _along(column: pd.Series, n_steps: int) -> Array:
    """Only values that occur, which are levels if the formula makes any."""
    seen = np.unique(column)
    above = np.searchsorted(seen, np.linspace(seen[0], seen[-1], n_steps))
    return seen[np.union1d(above, np.maximum(above - 1, 0))]


def _within_groups(grid: pd.DataFrame, frame: pd.DataFrame, numbers: list[str]) -> pd.DataFrame:
    """A curve says nothing where its group has no documents."""
    if not (categories := [name for name in grid if name not in numbers]):
        return grid
    groups, keys = frame.groupby(categories, observed=True), grid.set_index(categories).index
    is_kept = keys.isin(groups.size().index)
    for name in numbers:
        ends = groups[name].agg(["min", "max"]).reindex(keys).to_numpy()
        is_kept &= grid[name].between(*ends.T).to_numpy()
    return grid[is_kept]


def _others(frame: pd.DataFrame, variables: Sequence[str]) -> tuple[pd.DataFrame, Array]:
    """The distinct values of the other variables with their shares, or else an even sample."""
    others = frame.assign(**dict.fromkeys(variables, 0))
    counts = others.groupby(list(others), observed=True).size()
    if len(counts) <= _MOST_AVERAGED:
        return counts.index.to_frame(index=False), counts.to_numpy() / len(others)
    rows = np.linspace(0, len(others) - 1, _MOST_AVERAGED).astype(int)
    return others.iloc[rows], np.full(_MOST_AVERAGED, 1 / _MOST_AVERAGED)
