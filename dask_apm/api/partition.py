"""The evaluations that need a normalised distribution."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from dask_apm.api.evaluate import dataset_of, resolve
from dask_apm.engine import MaybeClient, choose_runner
from dask_apm.errors import InputError
from dask_apm.evaluate import exact, partition
from dask_apm.evaluate import perplexity as _perplexity
from dask_apm.ingest_options import Labels
from dask_apm.kernels.records import Array
from dask_apm.options import Annealing, document_length, whole_number
from dask_apm.reading.labels import read_labels

MOST_LENGTHS = 10_000


def log_partition(
    model: Any,
    lengths: int | Iterable[int] | None = None,
    *,
    n_chains: int = Annealing.n_chains,
    n_sweeps: int = Annealing.n_sweeps,
    seed: int = Annealing.seed,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> xr.Dataset:
    """Estimate and bound A_L = log Σ_x exp(θᵀx + ω(L)·xᵀΦx − Σ_s log x_s!), over x of length L.

    Parameters
    ----------
    model
        A fixed-length model, its path, its dataset or some of its topics.
    lengths
        By default the published 50, from half the topics' mean length to three times it.
    n_chains, n_sweeps, seed
        For annealed importance sampling (AIS): the chains at each length, and how often each
        goes over its tokens.
    client, storage_options
        As for `fit`.

    Returns
    -------
    xarray.Dataset
        By topic and length: the ``estimate`` with its ``std_error``, ``effective_sample_size`` and
        the ``spread`` of the log weights; the exact ``lower_bound`` and ``upper_bound``; whether
        the estimate is ``refuted``; and the published ``approximation`` for all lengths, whose C
        is ``constant``. Subtract ``multinomial``, which is A_L without edges, to get a_L.

    Warns
    -----
    RefutedWarning
        When a bound exceeds an estimate by three standard errors, or a spread is 1 or more.

    Examples
    --------
    >>> log_partition(model, [25, 50, 100]).to_dataframe()  # doctest: +SKIP
    """
    annealing, runner = Annealing(n_chains, n_sweeps, seed), choose_runner(client)
    wanted = None if lengths is None else _lengths(lengths)
    dataset = dataset_of(model, storage_options)
    return partition.log_partition(dataset, wanted, annealing, runner)


def perplexity(
    model: Any,
    corpus: Any,
    *,
    n_chains: int = Annealing.n_chains,
    n_sweeps: int = Annealing.n_sweeps,
    seed: int = Annealing.seed,
    words: Labels | None = None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> xr.Dataset:
    """exp(−Σ log P(x | L) / Σ L) under a fixed-length model, by the published protocol.

    A document takes its best topic or split, with no prior, and P includes the multinomial
    coefficient. So the figure cannot be set beside those of gensim or scikit-learn. The arguments
    are as for `log_partition` and `word_prediction`.

    Returns
    -------
    xarray.Dataset
        The ``perplexity``; ``at_least``, the figure with the exact lower bounds in place of the
        estimated normalisers; whether it is ``refuted``; each topic's ``constant``; and each
        document's ``log_likelihood`` and ``length``.

    Warns
    -----
    RefutedWarning
        When ``refuted`` is true. It names the words that hold the mass which AIS has missed.

    Examples
    --------
    >>> float(perplexity(model, "held_out.zarr").perplexity)  # doctest: +SKIP
    """
    annealing, dataset = Annealing(n_chains, n_sweeps, seed), dataset_of(model, storage_options)
    partition.require_normaliser(dataset, "perplexity")
    _, stored, runner = resolve(dataset, corpus, words, client, storage_options)
    return _perplexity.perplexity(dataset, stored, annealing, runner)


def exact_probabilities(
    model: Any,
    *,
    length: int | None = None,
    max_count: int | None = None,
    words: Labels | None = None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> xr.Dataset:
    """List every vector of counts of a few words, with its probability under each topic.

    Parameters
    ----------
    model
        A model, its path, its dataset or some of its topics.
    length
        For a fixed-length model: the length of the documents.
    max_count
        For Poisson MRFs with ``variant="paper"``: the count at which each word is truncated.
    words
        Some of the model's words. The probabilities are then given that no other word occurs.
    client, storage_options
        As for `fit`.

    Returns
    -------
    xarray.Dataset
        ``counts`` by outcome and word, ``probability`` by topic and outcome, and each topic's
        ``log_partition`` over these outcomes.

    Examples
    --------
    >>> exact_probabilities(model, length=4, words=["boundary", "layer"])  # doctest: +SKIP
    """
    length = None if length is None else document_length("length", length)
    max_count = None if max_count is None else whole_number("max_count", max_count, 0)
    dataset, names = dataset_of(model, storage_options), read_labels(words, "words")
    return exact.exact_probabilities(dataset, names, length, max_count, choose_runner(client))


def _lengths(lengths: Any) -> Array:
    if hasattr(lengths, "__array__"):
        lengths = np.asarray(lengths).tolist()
    items = lengths if isinstance(lengths, Iterable) and not isinstance(lengths, str) else [lengths]
    # `np.ceil` and `np.linspace` give whole numbers as floats.
    items = (int(item) if isinstance(item, float) and item.is_integer() else item for item in items)
    checked = [document_length("each of lengths", item) for item in islice(items, MOST_LENGTHS + 1)]
    if not checked:
        raise InputError("lengths is empty")
    if len(checked) > MOST_LENGTHS:
        raise InputError(f"give at most {MOST_LENGTHS:,} lengths; `constant` serves for all others")
    return np.array(checked)
