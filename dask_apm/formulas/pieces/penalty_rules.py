"""How far to go along a penalty path, and which of its steps to take.

Distances are measured from the *noise penalty*, the λ that noise alone would call for.
docs/models.md states the rules for users.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dask_apm.kernels.records import Array
from dask_apm.options import Options

# What a coefficient must take off the log of the perplexity: 3.5% for 100,000 of them. Without a
# price, the last few percent would make the graphs three times as large and slow to fit.
_PRICE = 3.5e-7
_DISCOUNT = 0.7
# A short step multiplies the coefficients, and divides what each one gains, by about this much.
_GROWTH = 2
# Where documents hold nearly every word, masking tells no λ from another, and all should tie.
_LEAST_ERROR = 1e-3
# Of the noise penalty. Below it, a small vocabulary gets a full graph, whose edges only say that
# the words compete for a document's length.
_DEEPEST = 0.5
# Times the noise penalty. Above these the best λ is likely to be far off, and steps are longer.
_VERY_FAR, _FAR = 8, 2.5
_LEAST_STRIDE = 1.2  # A step of the ladder that is nearer is passed over.
_ROUNDING = 1 - 1e-9  # It must not decide on which side of a limit a step lies.
# The published start is random, so its topics must form along the path: a step takes up to this
# many alternations, and all of about 15 steps no more than `max_iter`.
_MOST_ALTERNATIONS, _USUAL_STEPS = 3, 15


class Trial(NamedTuple):
    penalty: float  # as it would be used on the whole corpus
    n_coefficients: int
    is_rich: bool  # with a coefficient for each word, on average
    recall: Array  # these three by held-out document
    log_loss: Array  # of the masked words
    likelihood: Array
    seconds: float = 0.0


@dataclass(frozen=True)
class PenaltyRule(ABC):
    """Fixed-length models search with their parts fixed, and use only the abstract methods."""

    options: Options
    noise_penalty: float  # the λ that noise alone would call for
    n_entries: int  # of the sample

    #: Whether the fit starts from the weights that the chosen step gives.
    gives_start = False
    #: Of the whole corpus's noise penalty. Only copies of the fitted documents reward a smaller λ.
    floor = 0.01

    def n_alternations(self) -> int:
        """At each step of the path."""
        return 1

    @abstractmethod
    def stride(self, trial: Trial) -> float:
        """What λ is divided by for the next step."""

    @abstractmethod
    def is_done(self, trials: list[Trial]) -> bool: ...

    @abstractmethod
    def choose(self, trials: list[Trial]) -> int: ...


class PublishedRule(PenaltyRule):
    """Halve λ, and take the best held-out pseudo-likelihood.

    That score fits the weights to the words that it scores, and can rise while a model overfits.
    So a step at which the recall of masked words falls clearly ends the path, and is not taken.
    """

    gives_start = True

    def n_alternations(self) -> int:
        affordable = -(-self.options.max_iter // _USUAL_STEPS)
        return min(_MOST_ALTERNATIONS, affordable) if self.options.n_topics > 1 else 1

    def stride(self, trial: Trial) -> float:
        return 2.0

    def is_done(self, trials: list[Trial]) -> bool:
        return trials[-1].is_rich and self.choose(trials) != len(trials) - 1

    def choose(self, trials: list[Trial]) -> int:
        if len(trials) > 1 and trials[-1].is_rich:
            gain, error = _mean_and_error(trials[-1].recall - trials[-2].recall)
            trials = trials[:-1] if gain < -2 * error else trials
        return int(np.argmax([trial.likelihood.mean() for trial in trials]))


class MaskedRule(PenaltyRule):
    """Take the lowest masked perplexity, at a price for each coefficient.

    A model may not have more coefficients than the documents have counts: near copies among the
    held-out documents would otherwise reward learning the corpus by heart.
    """

    def price(self, trial: Trial) -> float:
        """Of a coefficient, on the way down to this step."""
        return _PRICE

    def stride(self, trial: Trial) -> float:
        distance = trial.penalty / self.noise_penalty
        if distance > _VERY_FAR and not trial.is_rich:
            return 4.0
        return 2.0 if distance > _FAR else 2**0.5

    def is_done(self, trials: list[Trial]) -> bool:
        """Whether the next step, the most expensive so far, is unlikely to be taken."""
        last = trials[-1]
        if _GROWTH * last.n_coefficients > self.n_entries:
            return True
        if last.penalty / self.stride(last) < _DEEPEST * self.noise_penalty * _ROUNDING:
            return True
        if len(trials) == 1:
            return False
        gain, error = _net_gain(trials[-2], last, _GROWTH * self.price(last))
        if last.penalty * _ROUNDING <= self.noise_penalty:
            return gain <= error
        return last.is_rich and gain < -error

    def choose(self, trials: list[Trial]) -> int:
        """Of the steps within a standard error of the best, the nearest to `noise_penalty`."""
        if len(trials) > 1 and trials[-1].n_coefficients > self.n_entries:
            trials = trials[:-1]
        added = np.diff([trial.n_coefficients for trial in trials], prepend=0)
        costs = np.cumsum(added * [self.price(trial) for trial in trials])
        priced = [trial.log_loss + cost for trial, cost in zip(trials, costs, strict=True)]
        best = min(priced, key=np.mean)
        tied = [np.less_equal(*_mean_and_error(losses - best)) for losses in priced]
        distances = np.abs(np.log([trial.penalty / self.noise_penalty for trial in trials]))
        return int(np.argmin(np.where(tied, distances, np.inf)))


class LadderRule(MaskedRule):
    """Its steps end on fixed multiples of the noise penalty: …, 32, 8, 4, 2, √2, 1, and so on.

    The first edge appears where one pair of words happens to say. A path that only divides that λ
    would try other values for another sample of the same corpus, and so choose another.
    """

    def stride(self, trial: Trial) -> float:
        usual = super().stride(trial._replace(penalty=trial.penalty * _ROUNDING))
        distance = trial.penalty / (_VERY_FAR * self.noise_penalty)
        return distance / usual ** math.floor(math.log(distance / _LEAST_STRIDE, usual))


class FewWordsRule(LadderRule):
    """For a path on few words, which misjudge a step's gain by more than its standard error says.

    It is better to err towards the noise penalty, which costs time, than to lose edges.
    """

    def price(self, trial: Trial) -> float:
        return _PRICE * (_DISCOUNT if trial.penalty >= self.noise_penalty * _ROUNDING else 1)


def _net_gain(before: Trial, after: Trial, price: float) -> tuple[float, float]:
    """The fall in the log of the masked perplexity, less the price of the new coefficients."""
    added = after.n_coefficients - before.n_coefficients
    return _mean_and_error(before.log_loss - after.log_loss - price * added)


def _mean_and_error(values: Array) -> tuple[float, float]:
    return float(values.mean()), max(float(values.std(ddof=1)) / values.size**0.5, _LEAST_ERROR)
