"""The log partition of fixed-length topics: estimates, bounds, and whether they agree.

a_L is what the edges add to the multinomial's log partition.

- `estimate`: Annealed importance sampling (AIS) from the multinomial, with Metropolis moves. The
  temperature moves with every token. Exact without edges.
- `std_error`, `effective_sample_size`, `spread`: From the chains' weights; `spread` is the standard
  deviation of their logs.
- `upper_bound`: a_L ≤ ω L² λ_max(Φ).
- `lower_bound`: The better of the exact mass of all two-word documents over the strongest pairs (up
  to L = 1,024), and ω L (L−1) μᵀΦμ − L·KL(μ ‖ e^θ) for word distributions μ, climbed from the
  multinomial and from up to 1,500 words' neighborhoods.
- `refuted`: `lower_bound` is above `estimate` by three standard errors and by 0.01, or `spread` is
  1 or more. Passing does not prove the estimate right.
- `approximation`, `constant`: a_L ≈ C ω L², with C the largest (a_L + 2·spread) / (ω L²) over the
  50 lengths from L̄/2 to 3 L̄.

Chains at one length are independent. Chains at different lengths share their random numbers, so
their errors are correlated, and no result depends on the other lengths or topics asked for. Beyond
3 L̄, taken as 2,048 to 6,144, `n_sweeps` is halved each time the length doubles. The spread grows
with L̄, and above a thousand tokens or so a sound model may need more sweeps.
"""

import itertools
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr
from scipy.sparse.linalg import ArpackNoConvergence, eigsh
from scipy.special import gammaln, logsumexp

from dask_apm.engine import Delayed, Runner, stop_if_cancelled, task
from dask_apm.errors import InputError, RefutedWarning
from dask_apm.evaluate.annealing import Estimates, constant, estimate_task, protocol_lengths
from dask_apm.formulas.pieces.component import (
    Component,
    as_csr,
    largest_coupling,
    narrow_modes,
    start_at,
    strongest_pairs,
    weighting,
)
from dask_apm.kernels.modes import climb, two_word_sums
from dask_apm.kernels.records import Array, row_numbers
from dask_apm.options import FIXED_LENGTH_MODELS, Annealing
from dask_apm.topics.selection import (
    component_tasks,
    kind_of,
    topic_coordinates,
    topic_labels,
    variable,
)

_PAIRS = 10
# The sums over two words cost L² in all. Beyond this they are hardly above their own mode's bound.
_LONGEST_SUM = 1024
_SHORT = 32
_MODES = 6
_RUNG = 1.3  # the ratio of one coupling to the next
_LEAST_COUPLING = 0.5
# A climb this near to the ordinary documents' mode, by total variation, has fallen into it.
_MERGED = 0.05
_RESTARTS, _ROUGHLY = 50, 1e-3
_NAMED_WORDS = 8
_NAMED_SHARE = 0.15  # of the largest lift

_STANDARD_ERRORS = 3
# Near a multinomial the bound is so tight that some of many lengths would cross it by chance.
LEAST_EXCESS = 0.01
_WIDEST_SPREAD = 1.0
_NAMED_TOPICS = 3
_ADVICE = "Compare models by word_prediction, which needs no normaliser"


@dataclass(frozen=True)
class LowerBound:
    """The better of two bounds at any length: sums over two words, and modes."""

    reach: float
    pairs: Array  # pair × its two words
    sums: Array  # length × pair
    energies: Array  # by mode: μᵀΦμ
    divergences: Array  # KL(μ ‖ multinomial)
    leading: list[Array]  # the words that a mode lifts most

    def __call__(self, lengths: Array) -> Array:
        bounds = np.full(lengths.size, -np.inf)
        for energy, divergence in zip(self.energies, self.divergences, strict=True):
            np.maximum(bounds, self._by_mode(lengths, energy, divergence), out=bounds)
        short = lengths < len(self.sums)
        bounds[short] = np.maximum(bounds[short], logsumexp(self.sums[lengths[short]], axis=1))
        return bounds

    def culprits(self, length: int) -> Array:
        """The words behind the bound at a length."""
        by_mode = self._by_mode(length, self.energies, self.divergences)
        if length < len(self.sums) and logsumexp(self.sums[length]) > by_mode.max():
            return self.pairs[self.sums[length].argmax()]
        return self.leading[by_mode.argmax()]

    def _by_mode(self, length: Array | int, energy: Array, divergence: Array) -> Array:
        return length * ((length - 1) * weighting(length, self.reach) * energy - divergence)


def lower_bound(component: Component) -> LowerBound:
    nodes, edges, coupling = component.log_chances, component.edges, largest_coupling(component)
    # The best pairs of long documents, and of short ones.
    couplings = min(coupling, _LONGEST_SUM), min(coupling / 4, _SHORT)
    places = np.unique([strongest_pairs(nodes, edges, one, _PAIRS) for one in couplings])
    pairs = np.column_stack([row_numbers(edges)[places], edges.indices[places]])
    lengths = np.arange(_LONGEST_SUM + 1 if places.size else 0)
    tables = component.weighting(lengths), gammaln(lengths + 1)
    sums = two_word_sums(nodes[pairs[:, 0]], nodes[pairs[:, 1]], edges.data[places], *tables)
    energies, divergences, leading = zip(*_modes(component, coupling), strict=True)
    return LowerBound(
        component.reach, pairs, sums, np.array(energies), np.array(divergences), list(leading)
    )


def _modes(component: Component, top: float) -> list[tuple[float, float, Array]]:
    """Follow the multinomial up a ladder of couplings, and the best narrow modes down it."""
    nodes, edges = component.log_chances, as_csr(component.edges, float)
    chances = np.exp(nodes)
    found = [(float(np.sum(chances * (component.edges @ chances))), 0.0, np.empty(0, int))]
    if not component.edges.nnz:
        return found

    def record(coupling: float, logs: Array) -> Array:
        stop_if_cancelled()
        found.append((*climb(nodes, edges, coupling, logs), _leading(np.exp(logs) - chances)))
        return np.exp(logs)

    ladder = top / _RUNG ** np.arange(max(1, np.log(top / _LEAST_COUPLING) / np.log(_RUNG)))
    logs = nodes.copy()
    ordinary = [record(coupling, logs) for coupling in ladder[::-1]][::-1]
    for mode in itertools.islice(narrow_modes(nodes, edges, top), _MODES):
        logs = start_at(nodes, *mode)
        for coupling, usual in zip(ladder, ordinary, strict=True):
            if np.abs(record(coupling, logs) - usual).sum() < 2 * _MERGED:
                break
    return found


def _leading(excess: Array) -> Array:
    words = np.argsort(-excess, kind="stable")[:_NAMED_WORDS]
    return words[excess[words] > _NAMED_SHARE * excess.max()]


def upper_bound(component: Component, lengths: Array) -> Array:
    """ω(L)·L²·λ_max(Φ)."""
    largest = _largest_eigenvalue(component.edges) if component.edges.nnz else 0.0
    return component._replace(constant=largest).approximation(lengths)


def _largest_eigenvalue(edges: sp.csr_array) -> float:
    """Lanczos comes at it from below, by at most the residual, which is therefore added."""
    start = np.random.default_rng(0).random(edges.shape[0])
    try:
        values, vectors = eigsh(edges, 1, which="LA", v0=start, maxiter=_RESTARTS)
    except ArpackNoConvergence:  # The largest lie close together, as in a long chain of words.
        values, vectors = eigsh(edges, 1, which="LA", v0=start, tol=_ROUGHLY)
    return float(values[0] + np.sqrt(np.sum((edges @ vectors - values * vectors) ** 2)))


class Verdict(NamedTuple):
    """On one topic's a_L, at the lengths of its estimates."""

    constant: float
    estimates: Estimates
    bound: LowerBound

    @property
    def excess(self) -> Array:
        """Positive where the bound is clearly above the estimate."""
        margin = np.maximum(_STANDARD_ERRORS * self.estimates.std_error, LEAST_EXCESS)
        return self.bound(self.estimates.lengths) - self.estimates.log_mean - margin

    @property
    def refuted(self) -> Array:
        return (self.excess > 0) | (self.estimates.spread >= _WIDEST_SPREAD)


def require_normaliser(dataset: xr.Dataset, wanted: str) -> None:
    if (kind := kind_of(dataset)) not in FIXED_LENGTH_MODELS:
        raise InputError(
            f"the model is of the kind {kind!r}, which has no normaliser and so no {wanted}; use "
            "word_prediction or pseudo_likelihood, or fit model='lpmrf'"
        )


def verdict_tasks(
    dataset: xr.Dataset, components: list[Delayed], lengths: Array | None, annealing: Annealing
) -> list[Delayed]:
    """At `lengths`, or each topic's published ones. The constant always comes from the latter."""
    tasks, mean_lengths = [], np.atleast_1d(variable(dataset, "mean_length").values)
    if not (np.isfinite(mean_lengths) & (mean_lengths >= 0)).all():
        raise InputError("the dataset's 'mean_length' must be finite and not negative")
    for component, mean_length in zip(components, mean_lengths, strict=True):
        published = protocol_lengths(mean_length)
        wanted = published if lengths is None else lengths
        estimates = estimate_task(component, mean_length, np.union1d(published, wanted), annealing)
        bound = task(lower_bound, component)
        tasks.append(task(judge, component, estimates, bound, published, wanted))
    return tasks


def judge(
    component: Component, estimates: Estimates, bound: LowerBound, published: Array, wanted: Array
) -> Verdict:
    return Verdict(constant(component, estimates.at(published)), estimates.at(wanted), bound)


def log_partition(
    dataset: xr.Dataset, lengths: Array | None, annealing: Annealing, runner: Runner
) -> xr.Dataset:
    require_normaliser(dataset, "log partition")
    components = component_tasks(dataset)
    if lengths is None:
        lengths = protocol_lengths(float(dataset["mean_length"].mean()))
    verdicts = verdict_tasks(dataset, components, lengths, annealing)
    tables = [task(tabulate, *pair) for pair in zip(components, verdicts, strict=True)]
    rows, found = zip(*runner.compute(tables), strict=True)
    result = xr.Dataset(
        {name: (("topic", "length"), [row[name] for row in rows]) for name in rows[0]},
        coords={**topic_coordinates(dataset), "length": pd.Index(lengths)},
        attrs=vars(annealing).copy(),
    )
    result["constant"] = "topic", [verdict.constant for verdict in found]
    warn_caller(objection(dataset, list(found)))
    return result


def tabulate(component: Component, verdict: Verdict) -> tuple[dict[str, Array], Verdict]:
    estimates, lengths = verdict.estimates, verdict.estimates.lengths
    base = component.multinomial_partition(lengths)
    return {
        "estimate": base + estimates.log_mean,
        "std_error": estimates.std_error,
        "effective_sample_size": estimates.n_effective,
        "spread": estimates.spread,
        "lower_bound": base + verdict.bound(lengths),
        "upper_bound": base + upper_bound(component, lengths),
        "approximation": base
        + component._replace(constant=verdict.constant).approximation(lengths),
        "multinomial": base,
        "refuted": verdict.refuted,
    }, verdict


def objection(dataset: xr.Dataset, verdicts: list[Verdict]) -> str | None:
    words, pairs = dataset["word"].values, zip(topic_labels(dataset), verdicts, strict=True)
    refuted = [(topic, verdict) for topic, verdict in pairs if verdict.refuted.any()]
    if not refuted:
        return None
    sentences = [
        f"In topic {topic}, {_evidence(own, words)}." for topic, own in refuted[:_NAMED_TOPICS]
    ]
    if rest := [str(topic) for topic, _ in refuted[_NAMED_TOPICS:]]:
        sentences.append(f"Also refuted: topic {', '.join(rest)}.")
    return f"the estimate of the log partition is refuted. {' '.join(sentences)} {_ADVICE}"


def shortfall(dataset: xr.Dataset, verdicts: list[Verdict], lengths: Array) -> str:
    """For estimates that pass at the published lengths, and documents that have others."""
    lengths = np.union1d(lengths, [1])  # Parts can be shorter than any document.
    gaps = np.array(
        [
            own.bound(lengths) - own.constant * lengths**2 * weighting(lengths, own.bound.reach)
            for own in verdicts
        ]
    )
    topic, at = divmod(int(gaps.argmax()), lengths.size)
    names = _listed(dataset["word"].values[verdicts[topic].bound.culprits(int(lengths[at]))])
    return (
        "at the lengths of these documents, the approximation of the log partition lies below its "
        f"exact lower bound: by {gaps.max():,.2f} in topic {topic_labels(dataset)[topic]} at "
        f"length {lengths[at]}{f', where the edges favour {names}' * bool(names)}. {_ADVICE}"
    )


def warn_caller(warning: str | None) -> None:
    """The warning points at the line that called the public function."""
    if warning:
        warnings.warn(warning, RefutedWarning, stacklevel=4)


def _listed(words: Array) -> str:
    *others, last = [repr(str(word)) for word in words] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _evidence(verdict: Verdict, words: Array) -> str:
    estimates, missed = verdict.estimates, verdict.excess.max() > 0
    worst = np.argmax(verdict.excess if missed else estimates.spread)
    length, at = int(estimates.lengths[worst]), slice(worst, worst + 1)
    names = _listed(words[verdict.bound.culprits(length)])
    spread = f"the log weights have a spread of {estimates.spread[worst]:.3g} at length {length}"
    advice = f"{spread}, which a larger n_sweeps may narrow"
    if not missed:
        return f"the edges favour {names}, and {advice}" if names else advice
    return (
        f"AIS has missed the dominant mode: documents full of {names or 'ordinary words'} give "
        f"a_{length} >= {verdict.bound(estimates.lengths[at])[0]:,.2f}, and it found "
        f"{estimates.log_mean[worst]:,.2f}"
    ) + (f"; {advice}" if estimates.spread[worst] >= _WIDEST_SPREAD else "")
