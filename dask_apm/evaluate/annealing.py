"""Estimates of a_L by annealed importance sampling, as tasks over chains and lengths."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from dask_apm.engine import Delayed, row_ranges, stop_if_cancelled, task, tasks_over
from dask_apm.formulas.pieces.component import Component
from dask_apm.kernels.records import Array, as_csr
from dask_apm.kernels.sampling import LENGTH_LANES, Lanes, alias_table, log_weights
from dask_apm.kernels.vectors import aligned_zeros
from dask_apm.options import MAX_LENGTH, Annealing

_LEAST_CHAINS, _MOST_TASKS = 5, 50  # in one task, and for one group of lengths
_FEWEST_CHAINS = 4
# Chains × mean length, for a constant that only serves to split documents.
_CHAIN_TOKENS = 20_000
# To bound a chain's time, its sweeps are halved each time its length doubles from the longest
# published one, or from the nearer of these.
_LONG = 2048, 6144


class Estimates(NamedTuple):
    """By length."""

    lengths: Array
    log_mean: Array  # a_L
    std_error: Array
    spread: Array  # the standard deviation of the log weights
    n_effective: Array

    def at(self, lengths: Array) -> "Estimates":
        places = np.searchsorted(self.lengths, lengths)
        return Estimates(*(values[places] for values in self))


def protocol_lengths(mean_length: float) -> Array:
    """The published 50, from half the mean length to three times it, without repeats."""
    lengths = np.ceil(mean_length * np.linspace(0.5, 3, 50))
    return np.unique(lengths.clip(1, MAX_LENGTH).astype(np.int64))


def constant(component: Component, estimates: Estimates) -> float:
    """C: the least for which C·ω(L)·L² lies two spreads above every estimate."""
    unit = component._replace(constant=1.0).approximation(estimates.lengths)
    return float(np.max((estimates.log_mean + 2 * estimates.spread) / unit))


def constant_task(component: Component | Delayed, mean_length: float, effort: Annealing) -> Delayed:
    """For splitting documents. A topic of very long ones gets fewer chains."""
    affordable = max(_FEWEST_CHAINS, int(_CHAIN_TOKENS / max(mean_length, 1)))
    effort = replace(effort, n_chains=min(effort.n_chains, affordable))
    estimates = estimate_task(component, mean_length, protocol_lengths(mean_length), effort)
    return task(constant, component, estimates)


def estimate_task(
    component: Component | Delayed, mean_length: float, lengths: Array, annealing: Annealing
) -> Delayed:
    """`lengths` are distinct and rising. The result at one does not depend on the others."""
    long = np.clip(protocol_lengths(mean_length)[-1], *_LONG)
    halvings, groups = np.ceil(np.log2(np.maximum(lengths / long, 1))).astype(int), []
    streams = np.random.SeedSequence(annealing.seed).generate_state(annealing.n_chains, np.uint64)
    batches = np.array_split(streams, min(_MOST_TASKS, -(-streams.size // _LEAST_CHAINS)))
    for n_halvings in np.unique(halvings).tolist():
        alike, n_sweeps = lengths[halvings == n_halvings], max(1, annealing.n_sweeps >> n_halvings)
        for lanes in row_ranges(alike.size, LENGTH_LANES):
            chains = tasks_over(run_chains, batches, component, alike[lanes], n_sweeps)
            groups.append(task(join_chains, *chains))
    return task(summarise_chains, lengths, *groups)


def run_chains(streams: Array, component: Component, lengths: Array, n_sweeps: int) -> Array:
    """Log weights by chain and length."""
    results, drawn = np.zeros((streams.size, lengths.size)), lengths > 0
    if not (component.edges.nnz and drawn.any()):
        return results
    falling = lengths[drawn][::-1].copy()
    model = alias_table(np.exp(component.log_chances)), as_csr(component.edges, np.float32)
    lanes = Lanes(falling, 2 * component.weighting(falling))
    scratch = aligned_zeros(component.nodes.size * LENGTH_LANES, np.float32)
    for chain, stream in enumerate(streams):
        stop_if_cancelled()
        results[chain, drawn] = log_weights(*model, lanes, n_sweeps, stream, scratch)[::-1]
    return results


def join_chains(*batches: Array) -> Array:
    """By length and chain, so that the order of a sum is the same for any number of lengths."""
    return np.ascontiguousarray(np.vstack(batches).T)


def summarise_chains(lengths: Array, *groups: Array) -> Estimates:
    logs = np.vstack(groups)
    n_chains = logs.shape[1]
    log_mean = logsumexp(logs, axis=1) - np.log(n_chains)
    relative = np.exp(logs - log_mean[:, None])
    return Estimates(
        lengths,
        log_mean,
        std_error=relative.std(axis=1, ddof=1) / np.sqrt(n_chains),
        spread=logs.std(axis=1, ddof=1),
        n_effective=n_chains / np.mean(relative**2, axis=1),
    )
