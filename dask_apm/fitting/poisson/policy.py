"""The solver's policy: how exactly to solve, and when to extrapolate.

It does no work, and knows of a fit only its `Situation`. Accuracies are gains per token.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dask_apm.options import Options, is_mixture

# While W still moves, solving for Φ exactly is wasted: a warm regression takes one Newton step,
# and more only if that promised this much.
_WARM_ACCURACY = 0.1
# New documents surprise some words, and more steps for those alone save a whole alternation.
_REFIT_ACCURACY = 0.03
# A document's weights may leave this part of the last alternation's gain untaken.
_WEIGHTS_ACCURACY = 0.1
# Times `tol`. The alternations to come finish what a first Φ step leaves.
_FIRST_SLACK = 300
# An alternation that gains more than this part of the last one's gain shows a slow drift.
_SLOW = 0.5
# Momentum grows as Nesterov's does, up to this.
_MOST_MOMENTUM = 0.9


class Situation(NamedTuple):
    options: Options
    is_accelerated: bool  # these two as the formula says
    takes_shortcuts: bool
    is_warm: bool = False  # whether the fit began with the coefficients of an earlier model
    gains: Sequence[float] = ()  # of each alternation so far, with 0 for the first
    streak: int = 0  # that of the last alternation's step
    n_unsettled: int = 0  # words, in the last alternation


class Step(NamedTuple):
    """How one alternation is to be run."""

    phi_accuracy: float
    weights_accuracy: float
    #: If given, a word that is better off without its coefficients starts again, and gets this.
    restart_accuracy: float | None = None
    #: How many alternations in a row, with this one, store extrapolated weights for the next.
    streak: int = 0
    #: Whether a Newton step comes before the first search, which would else pick edges that only
    #: make up for nodes that are far off.
    searches_late: bool = False
    #: Whether each topic's gradient is searched, even if the formula allows a shortlist. One such
    #: step finds the few edges that a shortlist misses, and later ones keep them.
    is_thorough: bool = False

    @property
    def is_extrapolated(self) -> bool:
        """Whether Φ is fitted to where W is heading."""
        return self.streak > 1

    @property
    def momentum(self) -> float:
        return min((self.streak + 1) / (self.streak + 3), _MOST_MOMENTUM) if self.streak else 0.0


#: A step of the penalty path only has to tell one λ from the next.
ROUGH_STEP = Step(phi_accuracy=0.02, weights_accuracy=1e-3)


def promise_that_leaves(accuracy: float, takes_shortcuts: bool) -> float:
    """Newton's method squares a document's error, so a further step would only confirm it."""
    return max(accuracy, math.sqrt(accuracy)) if takes_shortcuts else accuracy


def next_steps(now: Situation) -> list[Step]:
    """The ways to run the next alternation: the first that lowers the objective, or else the last,
    is kept. There are none if the fit has converged.
    """
    tol, n_topics, gains = now.options.tol, now.options.n_topics, now.gains
    untaken = _WEIGHTS_ACCURACY * max([tol, *gains[-1:]])
    weights_accuracy = promise_that_leaves(untaken, now.takes_shortcuts)
    if not gains and now.is_warm:
        return [Step(max(tol, _REFIT_ACCURACY), weights_accuracy, restart_accuracy=tol)]
    if not gains:
        is_hurried = now.takes_shortcuts and n_topics > 1 and now.options.max_iter > 1
        rough = min(_FIRST_SLACK * tol, _WARM_ACCURACY)
        if is_hurried:
            return [Step(max(tol, rough), weights_accuracy, searches_late=True)]
        return [Step(tol, weights_accuracy, is_thorough=True)]

    if len(gains) == 1 and n_topics == 1 and not (now.is_warm or now.n_unsettled):
        return []  # Φ is exact, and W cannot move.
    # An extrapolation may gain little only because it went too far, so it never ends a fit.
    if len(gains) > 1 and gains[-1] < tol and now.streak <= 1:
        return []

    is_drifting = len(gains) > 2 and gains[-1] > _SLOW * gains[-2]
    streak = int(is_drifting and may_extrapolate(now.options, now.is_accelerated))
    plain = Step(max(tol, _WARM_ACCURACY), weights_accuracy, streak=streak)
    plain = plain._replace(is_thorough=len(gains) == 1)
    if not now.streak or gains[-1] < tol:
        return [plain]
    return [plain._replace(streak=now.streak + 1), plain]


def may_extrapolate(options: Options, is_accelerated: bool) -> bool:
    return is_accelerated and not is_mixture(options.model)  # A mixture's weights cannot drift.
