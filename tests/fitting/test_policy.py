"""The solver's policy, as a table: for each situation, the steps that it calls for."""

from math import sqrt

import pytest

from dask_apm.fitting.poisson.problem import Situation, Step, next_steps
from dask_apm.options import Options

TOL = 2**-14
QUICK, SLOW, DONE = [0, 1, 0.25], [0, 1, 0.75], [0, 1, TOL / 2]  # gains


def situation(n_topics=3, model="apm", tol=TOL, max_iter=50, **facts):
    allowed = {"is_accelerated": True, "takes_shortcuts": True}
    return Situation(Options(n_topics, model=model, tol=tol, max_iter=max_iter), **allowed | facts)


def warm(gain=0.75, **more):
    """Φ roughly, and W until the square of its last promise is a tenth of the last gain."""
    return Step(0.1, sqrt(0.1 * gain), **more)


FIRST_W = sqrt(0.1 * TOL)
EXACT, SECOND = Step(TOL, FIRST_W, is_thorough=True), warm(TOL, is_thorough=True)
TABLE = {
    "the first Φ step is rough": ({}, [Step(300 * TOL, FIRST_W, searches_late=True)]),
    "but no rougher than a later one": (
        {"tol": 2**-5},
        [Step(0.1, sqrt(2**-5 / 10), searches_late=True)],
    ),
    "nor if the formula forbids it": (
        {"takes_shortcuts": False},
        [EXACT._replace(weights_accuracy=0.1 * TOL)],
    ),
    "nor if it is the only one": ({"n_topics": 1}, [EXACT]),
    "or the last": ({"max_iter": 1}, [EXACT]),
    "a re-fit may restart words": ({"is_warm": True}, [Step(0.03, FIRST_W, TOL)]),
    "the second has no gain to go by, and searches every topic": ({"gains": [0]}, [SECOND]),
    "nothing is solved more exactly than tol": (
        {"gains": [0], "tol": 0.5},
        [Step(0.5, sqrt(0.05), is_thorough=True)],
    ),
    "one topic is done at once": ({"gains": [0], "n_topics": 1}, []),
    "unless a word is unsettled": (
        {"gains": [0], "n_topics": 1, "n_unsettled": 1},
        [SECOND],
    ),
    "or the first step was rough": (
        {"gains": [0], "n_topics": 1, "is_warm": True},
        [SECOND],
    ),
    "a gain below tol ends the fit": ({"gains": DONE}, []),
    "also if an extrapolation was prepared": ({"gains": DONE, "streak": 1}, []),
    "but not if it was an extrapolation's": ({"gains": DONE, "streak": 2}, [warm(TOL)]),
    "one gain shows no drift": ({"gains": [0, 1]}, [warm(1)]),
    "nor do gains that fall quickly": ({"gains": QUICK}, [warm(0.25)]),
    "a drift prepares an extrapolation": ({"gains": SLOW}, [warm(streak=1)]),
    "but not in a mixture": ({"gains": SLOW, "model": "pmrf-mixture"}, [warm()]),
    "nor in the published formula": ({"gains": SLOW, "is_accelerated": False}, [warm()]),
    "an extrapolation has a plain step to fall back on": (
        {"gains": SLOW, "streak": 1},
        [warm(streak=2), warm(streak=1)],
    ),
    "a streak goes on when the drift is over": (
        {"gains": QUICK, "streak": 4},
        [warm(0.25, streak=5), warm(0.25)],
    ),
}


@pytest.mark.parametrize("case", TABLE)
def test_the_next_steps(case):
    facts, expected = TABLE[case]
    assert next_steps(situation(**facts)) == expected


@pytest.mark.parametrize(
    ("streak", "is_extrapolated", "momentum"),
    [(0, False, 0), (1, False, 0.5), (2, True, 0.6), (5, True, 0.75), (100, True, 0.9)],
)
def test_momentum_grows_with_the_streak(streak, is_extrapolated, momentum):
    step = warm(streak=streak)
    assert (step.is_extrapolated, step.momentum) == (is_extrapolated, momentum)
