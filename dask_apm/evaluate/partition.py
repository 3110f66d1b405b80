"""The log partition of fixed-length topics, and the perplexity that follows from it.

a_L is what the edges add to the multinomial's log partition at the length L. Annealed importance
sampling (AIS) estimates it, and can miss a mode that holds most of the mass. So every estimate is
checked against an exact lower bound. docs/evaluation.md gives the formulas.

Perplexity is scored twice: with the approximate normalisers, and with their lower bounds.
"""

import itertools
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr
from scipy.sparse.linalg import ArpackNoConvergence, eigsh
from scipy.special import gammaln, logsumexp

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import Span
from dask_apm.engine import Delayed, Runner, stop_if_cancelled, task, tasks_over
from dask_apm.errors import InputError, RefutedWarning
from dask_apm.evaluate import prediction
from dask_apm.evaluate.annealing import Estimates, constant, estimate_task, protocol_lengths
from dask_apm.formulas.pieces.component import (
    Component,
    largest_coupling,
    narrow_modes,
    start_at,
    strongest_pairs,
    weighting,
)
from dask_apm.kernels.modes import climb, two_word_sums
from dask_apm.kernels.records import Array, as_csr, row_numbers
from dask_apm.options import FIXED_LENGTH_MODELS, Annealing
from dask_apm.topics import selection
from dask_apm.topics.inference import unknown_words
from dask_apm.topics.selection import component_tasks, kind_of, topic_coordinates, word_positions
from dask_apm.topics.splitter import Splitter, splitter_of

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

    def dominant_words(self, length: int) -> Array:
        """The words behind the bound at a length."""
        by_mode = self._by_mode(length, self.energies, self.divergences)
        if length < len(self.sums) and logsumexp(self.sums[length]) > by_mode.max():
            return self.pairs[self.sums[length].argmax()]
        return self.leading[by_mode.argmax()]

    def _by_mode(self, length: Array | int, energy: Array, divergence: Array) -> Array:
        return length * ((length - 1) * weighting(length, self.reach) * energy - divergence)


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
    if (kind := selection.kind_of(dataset)) not in FIXED_LENGTH_MODELS:
        raise InputError(
            f"the model is of the kind {kind!r}, which has no normaliser and so no {wanted}; use "
            "word_prediction or pseudo_likelihood, or fit model='lpmrf'"
        )


def log_partition(
    dataset: xr.Dataset, lengths: Array | None, annealing: Annealing, runner: Runner
) -> xr.Dataset:
    require_normaliser(dataset, "log partition")
    components = selection.component_tasks(dataset)
    if lengths is None:
        lengths = protocol_lengths(float(dataset["mean_length"].mean()))
    verdicts = verdict_tasks(dataset, components, lengths, annealing)
    tables = [task(tabulate, *pair) for pair in zip(components, verdicts, strict=True)]
    rows, found = zip(*runner.compute(tables), strict=True)
    result = xr.Dataset(
        {name: (("topic", "length"), [row[name] for row in rows]) for name in rows[0]},
        coords={**selection.topic_coordinates(dataset), "length": pd.Index(lengths)},
        attrs=vars(annealing).copy(),
    )
    result["constant"] = "topic", [verdict.constant for verdict in found]
    warn_caller(objection(dataset, list(found)))
    return result


def tabulate(component: Component, verdict: Verdict) -> tuple[dict[str, Array], Verdict]:
    estimates, lengths = verdict.estimates, verdict.estimates.lengths
    base = component.multinomial_partition(lengths)
    approximation = component._replace(constant=verdict.constant).approximation(lengths)
    return {
        "estimate": base + estimates.log_mean,
        "std_error": estimates.std_error,
        "effective_sample_size": estimates.n_effective,
        "spread": estimates.spread,
        "lower_bound": base + verdict.bound(lengths),
        "upper_bound": base + upper_bound(component, lengths),
        "approximation": base + approximation,
        "multinomial": base,
        "refuted": verdict.refuted,
    }, verdict


def verdict_tasks(
    dataset: xr.Dataset, components: list[Delayed], lengths: Array | None, annealing: Annealing
) -> list[Delayed]:
    """At `lengths`, or each topic's published ones. The constant always comes from the latter."""
    tasks, mean_lengths = [], np.atleast_1d(selection.variable(dataset, "mean_length").values)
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


def objection(dataset: xr.Dataset, verdicts: list[Verdict]) -> str | None:
    """The text of the warning, if any topic's estimate is refuted."""
    words, topics = dataset["word"].values, selection.topic_labels(dataset)
    pairs = zip(topics, verdicts, strict=True)
    refuted = [(topic, verdict) for topic, verdict in pairs if verdict.refuted.any()]
    if not refuted:
        return None
    named = refuted[:_NAMED_TOPICS]
    sentences = [f"In topic {topic}, {_refutation(verdict, words)}." for topic, verdict in named]
    if rest := [str(topic) for topic, _ in refuted[_NAMED_TOPICS:]]:
        sentences.append(f"Also refuted: topic {', '.join(rest)}.")
    return f"the estimate of the log partition is refuted. {' '.join(sentences)} {_ADVICE}"


def shortfall(dataset: xr.Dataset, verdicts: list[Verdict], lengths: Array) -> str:
    """The text of the warning, if the approximation fails only at the documents' `lengths`."""
    lengths = np.union1d(lengths, [1])  # Parts can be shorter than any document.
    gaps = np.empty((len(verdicts), lengths.size))
    for gap, (factor, _, bound) in zip(gaps, verdicts, strict=True):
        gap[:] = bound(lengths) - factor * lengths**2 * weighting(lengths, bound.reach)
    topic, at = divmod(int(gaps.argmax()), lengths.size)
    label = selection.topic_labels(dataset)[topic]
    names = _listed(dataset["word"].values[verdicts[topic].bound.dominant_words(int(lengths[at]))])
    return (
        "at the lengths of these documents, the approximation of the log partition lies below its "
        f"exact lower bound: by {gaps.max():,.2f} in topic {label} at "
        f"length {lengths[at]}{f', where the edges favour {names}' * bool(names)}. {_ADVICE}"
    )


def warn_caller(warning: str | None) -> None:
    """The warning points at the line that called the public function."""
    if warning:
        warnings.warn(warning, RefutedWarning, stacklevel=4)


def _listed(words: Array) -> str:
    *others, last = [repr(str(word)) for word in words] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _refutation(verdict: Verdict, words: Array) -> str:
    estimates, missed = verdict.estimates, verdict.excess.max() > 0
    worst = np.argmax(verdict.excess if missed else estimates.spread)
    length, at = int(estimates.lengths[worst]), slice(worst, worst + 1)
    names = _listed(words[verdict.bound.dominant_words(length)])
    spread = f"the log weights have a spread of {estimates.spread[worst]:.3g} at length {length}"
    advice = f"{spread}, which a larger n_sweeps may narrow"
    if not missed:
        return f"the edges favour {names}, and {advice}" if names else advice
    return (
        f"AIS has missed the dominant mode: documents full of {names or 'ordinary words'} give "
        f"a_{length} >= {verdict.bound(estimates.lengths[at])[0]:,.2f}, and it found "
        f"{estimates.log_mean[worst]:,.2f}"
    ) + (f"; {advice}" if estimates.spread[worst] >= _WIDEST_SPREAD else "")


def lower_bound(component: Component) -> LowerBound:
    nodes, edges, coupling = component.log_chances, component.edges, largest_coupling(component)
    # The best pairs of long documents, and of short ones.
    couplings = min(coupling, _LONGEST_SUM), min(coupling / 4, _SHORT)
    places = np.unique([strongest_pairs(nodes, edges, level, _PAIRS) for level in couplings])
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


def perplexity(
    dataset: xr.Dataset, corpus: StoredCorpus, annealing: Annealing, runner: Runner
) -> xr.Dataset:
    positions, components = word_positions(dataset, corpus), component_tasks(dataset)
    if not corpus.vocabulary.tokens[positions >= 0].any():
        raise InputError("no document has any of the model's words")
    verdicts = runner.compute(verdict_tasks(dataset, components, None, annealing))
    splitters = task(both_splitters, kind_of(dataset), positions, verdicts, *components)
    parts = runner.compute(tasks_over(score_span, corpus.tiles(), splitters))
    values, highest, lengths = (np.concatenate(part) for part in zip(*parts, strict=True))

    figure, at_least = (
        prediction.perplexity(-logs.sum() / lengths.sum()) for logs in (values, highest)
    )
    warning = objection(dataset, verdicts)
    if not warning and np.mean((values - highest)[lengths > 0]) > LEAST_EXCESS:
        warning = shortfall(dataset, verdicts, np.unique(lengths))
    if warning and at_least > figure:
        warning = f"the perplexity of {figure:,.4g} is at least {at_least:,.4g} in truth; {warning}"
    warn_caller(warning)
    return xr.Dataset(
        {
            "perplexity": figure,
            "at_least": at_least,
            "refuted": bool(warning),
            "constant": ("topic", [verdict.constant for verdict in verdicts]),
            "log_likelihood": ("document", values),
            "length": ("document", lengths),
        },
        coords={**topic_coordinates(dataset), "document": pd.RangeIndex(values.size)},
        attrs=unknown_words(corpus, positions),
    )


def both_splitters(
    kind: str, positions: Array, verdicts: list[Verdict], *components: Component
) -> tuple[Splitter, Splitter]:
    """With the approximate normalisers, and with their lower bounds."""
    pairs = zip(components, verdicts, strict=True)
    estimated = (component._replace(constant=verdict.constant) for component, verdict in pairs)
    splitter = splitter_of(kind, positions, *estimated)
    return splitter, replace(splitter, normalisers=[verdict.bound for verdict in verdicts])


def score_span(span: Span, splitters: tuple[Splitter, Splitter]) -> tuple[Array, Array, Array]:
    approximate, bounded = splitters
    counts = approximate.counts(span)
    split = approximate.split(counts)
    # Under the bounds a document may prefer other topics, and must be given its best.
    highest = [bounded.split(counts, start).log_likelihood for start in (split.parts, None)]
    return split.log_likelihood, np.maximum(*highest), counts.sum(axis=1)
