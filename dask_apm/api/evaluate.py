"""Scoring a model, its dataset, or some of its topics."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import xarray as xr

from dask_apm.api.model import Model, opened
from dask_apm.api.resolving import scored_corpus
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.engine import MaybeClient, Runner, choose_runner
from dask_apm.errors import InputError, InputTypeError
from dask_apm.evaluate import coherence as _coherence
from dask_apm.evaluate import evocation as _evocation
from dask_apm.evaluate import exact, partition, prediction
from dask_apm.evaluate import partition as _perplexity
from dask_apm.evaluate.evocation import pair_matrix, read_ratings
from dask_apm.ingest_options import Labels
from dask_apm.kernels.records import Array
from dask_apm.options import (
    RANKINGS,
    WORD_RANKINGS,
    Annealing,
    document_length,
    one_of,
    whole_number,
)
from dask_apm.reading.labels import read_labels
from dask_apm.reading.request import Request

_MOST_LENGTHS = 10_000


def evocation(
    model: Any,
    scores: Any,
    *,
    m: int = 50,
    by: str = "strength",
    words: Labels | None = None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> xr.Dataset:
    """Sum people's scores over the `m` rated pairs of words that a model ranks first.

    Parameters
    ----------
    model
        A model, its path, its dataset or a selection from it. Or any weights for pairs: a square
        DataFrame, a DataArray ([topic,] word, neighbor), or a plain array of that shape.
    scores
        A DataFrame or a text table with the columns word, neighbor and score; or the Princeton
        evocation files, by their folder or by either file.
    m
        How many rated pairs count. Pairs tied at the cut count at their mean score.
    by
        What ranks a model's pairs: "strength", or "edges" as in the published evaluation.
        In Python, a matrix is ranked by its own values.
    words
        The names of a plain array's rows and columns.
    client, storage_options
        As for `fit`.

    Returns
    -------
    xarray.Dataset
        ``evoc1`` is the mean of ``by_topic``, ``evoc2`` scores the topics' mean matrix, and
        ``by_chance`` a random order. The model has both words of ``n_pairs`` of the
        ``n_rated_pairs``; they are ranked along ``pair``, with their ``weight`` and ``score``.

    Examples
    --------
    >>> rated = pd.DataFrame({"word": ["gas", "oil"], "neighbor": ["pipeline", "goal"]})
    >>> float(evocation(model, rated.assign(score=[80, 5]), m=1).evoc2)
    80.0
    """
    m, by, runner = whole_number("m", m, 1), one_of("by", by, RANKINGS), choose_runner(client)
    matrix = pair_matrix(_opened(model, storage_options), by, words)
    return _evocation.evocation(matrix, read_ratings(scores), m, runner)


def word_prediction(
    model: Any,
    corpus: Any,
    *,
    top: int = 10,
    n_masks: int | None = None,
    seed: int = 0,
    words: Labels | None = None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> xr.Dataset:
    """Take a word out of a document, and rank it among the words that are absent.

    The length and the weights come from what is left, so the scores are fair between any
    models that have the same words.

    Parameters
    ----------
    model
        A model, its path, its dataset or some of its topics.
    corpus
        Documents that were not fitted, in any form that `fit` takes.
    top
        A masked word counts as recalled among this many.
    n_masks
        How many of each document's distinct words to mask, one at a time. By default enough for
        20,000 predictions in all. Each document counts equally.
    seed
        Decides which words are masked.
    words, client, storage_options
        As for `fit`.

    Returns
    -------
    xarray.Dataset
        ``recall``, ``mrr`` (mean reciprocal rank) and ``masked_perplexity``, from
        ``n_predictions`` on the ``n_documents`` that have at least two of the model's words.

    Examples
    --------
    >>> round(float(word_prediction(model, "today.csv", top=1).recall), 1)
    0.6
    """
    top, seed = whole_number("top", top, 1), whole_number("seed", seed, 0)
    n_masks = None if n_masks is None else whole_number("n_masks", n_masks, 1)
    dataset, stored, runner = _resolve(model, corpus, words, client, storage_options)
    return prediction.word_prediction(dataset, stored, top, n_masks, seed, runner)


def pseudo_likelihood(
    model: Any,
    corpus: Any,
    *,
    words: Labels | None = None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> xr.Dataset:
    """Sum the Poisson log-probability of each word's count, given the rest of its document.

    A fixed-length model's mean count is the length times the word's chance in `Model.log_rates`.
    The weights are inferred from the very counts that are scored, which flatters a model with
    many topics. The arguments are as for `word_prediction`, which is the fairer comparison.

    Returns
    -------
    xarray.Dataset
        The means ``per_document`` and ``per_token``, and each document's ``log_likelihood``
        and ``length``. Higher is better.

    Examples
    --------
    >>> round(float(pseudo_likelihood(model, "today.csv").per_token), 1)
    -1.0
    """
    return prediction.pseudo_likelihood(*_resolve(model, corpus, words, client, storage_options))


def coherence(
    model: Any,
    corpus: Any,
    *,
    top: int = 10,
    by: str = "relevance",
    words: Labels | None = None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> xr.Dataset:
    """Measure how often each topic's `top` words meet in the documents of any corpus.

    `by` ranks the words, as for `Model.top_words`. In a selection of topics, relevance sets each
    against the others that were selected. The other arguments are as for `word_prediction`.

    Returns
    -------
    xarray.Dataset
        By topic, ``npmi`` and ``umass`` as means over pairs of words; higher is better. A pair
        gets the lowest score if the corpus lacks one of its words, which ``n_missing_words``
        counts.

    Examples
    --------
    >>> coherence(model, corpus, top=5).npmi.values.round(1).tolist()
    [0.5, 0.8]
    """
    top, by = whole_number("top", top, 2), one_of("by", by, WORD_RANKINGS)
    dataset, stored, runner = _resolve(model, corpus, words, client, storage_options)
    return _coherence.coherence(dataset, stored, top, runner, by)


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
    n_chains
        The chains of annealed importance sampling (AIS) at each length.
    n_sweeps
        How often each chain goes over its tokens.
    seed
        Decides the chains.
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
    >>> pair = from_parameters([0, 0], [[0, 0.2], [0.2, 0]], words=["a", "b"], mean_length=6)
    >>> log_partition(pair, [2, 4]).estimate.values.round(1)
    array([[0.9, 0.7]])
    """
    annealing, runner = Annealing(n_chains, n_sweeps, seed), choose_runner(client)
    wanted = None if lengths is None else _lengths(lengths)
    dataset = _dataset_of(model, storage_options)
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
    >>> pair = from_parameters([0, 0], [[0, 0.2], [0.2, 0]], words=["a", "b"], mean_length=6)
    >>> round(float(perplexity(pair, [["a", "b"], ["a", "a"]]).perplexity), 1)
    1.8
    """
    annealing, dataset = Annealing(n_chains, n_sweeps, seed), _dataset_of(model, storage_options)
    partition.require_normaliser(dataset, "perplexity")
    _, stored, runner = _resolve(dataset, corpus, words, client, storage_options)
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
    >>> pair = from_parameters([0, 0], [[0, 0.2], [0.2, 0]], words=["a", "b"], mean_length=6)
    >>> exact_probabilities(pair, length=2).probability.values.round(2)
    array([[0.2, 0.6, 0.2]])
    """
    length = None if length is None else document_length("length", length)
    max_count = None if max_count is None else whole_number("max_count", max_count, 0)
    dataset, names = _dataset_of(model, storage_options), read_labels(words, "words")
    return exact.exact_probabilities(dataset, names, length, max_count, choose_runner(client))


def _opened(model: Any, storage_options: dict[str, Any] | None) -> Any:
    model = opened(model, storage_options)
    return model.dataset if isinstance(model, Model) else model


def _dataset_of(model: Any, storage_options: dict[str, Any] | None) -> xr.Dataset:
    dataset = _opened(model, storage_options)
    if not isinstance(dataset, xr.Dataset):
        raise InputTypeError(
            f"expected a model, its dataset or some of its topics; got {type(model).__name__}"
        )
    return dataset


def _resolve(
    model: Any, corpus: Any, words: Any, client: Any, storage_options: Any
) -> tuple[xr.Dataset, StoredCorpus, Runner]:
    dataset, runner = _dataset_of(model, storage_options), choose_runner(client)
    earlier = dataset.attrs.get("corpus", {})
    request = Request(
        words=words,
        storage_options=storage_options,
        earlier=earlier,
        earlier_words=lambda: dataset.word.values.tolist(),
    )
    request = request.with_earlier_split()
    shape = dataset.sizes.get("topic", 1), dataset.sizes.get("word", 1)
    return dataset, *scored_corpus(corpus, request, shape, runner)


def _lengths(lengths: Any) -> Array:
    if hasattr(lengths, "__array__"):
        lengths = np.asarray(lengths).tolist()
    items = lengths if isinstance(lengths, Iterable) and not isinstance(lengths, str) else [lengths]
    # `np.ceil` and `np.linspace` give whole numbers as floats.
    items = (int(item) if isinstance(item, float) and item.is_integer() else item for item in items)
    checked = [
        document_length("each of lengths", item) for item in islice(items, _MOST_LENGTHS + 1)
    ]
    if not checked:
        raise InputError("lengths is empty")
    if len(checked) > _MOST_LENGTHS:
        raise InputError(
            f"give at most {_MOST_LENGTHS:,} lengths; `constant` serves for all others"
        )
    return np.array(checked)
