"""Passes over many tiles in few tasks."""

import operator
from typing import NamedTuple

import pytest
from helpers.models import assert_same_model

import dask_apm
from dask_apm.engine import Runner, Sweep, sweeps, task


class Sums(NamedTuple):
    count: int
    joined: tuple


def noted(number, value, factor):
    return Sums(1, ((number, factor * value),))


@pytest.mark.parametrize("n_items", [1, 256, 1000])
def test_each_item_is_taken_once_and_in_order(n_items):
    first = Sweep.of(operator.add, range(n_items), task(abs, -5))
    sweep, runner = first.then(noted, 2), Runner()
    assert (
        runner.results(first) == runner.compute([first.gathered()])[0] == [*range(5, n_items + 5)]
    )
    assert runner.total(sweep) == (n_items, tuple((n, 2 * n + 10) for n in range(n_items)))
    assert len(sweep.runs()) == min(n_items, 256)
    assert sweep.runs()[0].key.startswith("noted-")


@pytest.mark.slow
def test_a_fit_is_the_same_when_its_tasks_take_several_tiles(tiled, monkeypatch):
    expected = dask_apm.fit(tiled, 3)
    monkeypatch.setattr(sweeps, "MOST_RUNS", 2)
    assert_same_model(dask_apm.fit(tiled, 3), expected, 1e-4)
