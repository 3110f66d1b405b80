"""Weights and log-rates of any documents under a fitted model.

A scorer holds the model's parameters, and scores a tile of counts. `scoring_tasks` gives it each
tile of a stored corpus, which is the lazy route of `transform`.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.lazy import by_document
from dask_apm.corpus_store.segments import Span, read_span, read_words, span_length
from dask_apm.engine import Delayed, Runner, Sweep, stack_rows, task, tasks_over
from dask_apm.engine.memory import Needs
from dask_apm.errors import InputError
from dask_apm.formulas.formula import PoissonFormula
from dask_apm.kernels import weights as kernels
from dask_apm.kernels.records import NO_TOPICS, Array, Parameters, Tile
from dask_apm.kernels.weights import row_width
from dask_apm.topics.names import with_typicality
from dask_apm.topics.recognition import Carried, Known, known_rows, old_rows
from dask_apm.topics.splitter import Splitter, log_factorials, splitter_of
from dask_apm.topics.store import PRIOR_TOPICS, StoredModel
from dask_apm.topics.typicality import ATYPICAL, Reference, span_typicality

_ACCURACY = 1e-10
# The most cells in one chunk of log-rates, which are dense.
_CHUNK_CELLS = 1 << 23
_BATCH_BYTES = 32 << 20  # for the rates of the documents that an evaluation scores at once


class Scorer(NamedTuple):
    """All that a task needs to score documents of one corpus, under Poisson MRFs."""

    kind: str
    formula: PoissonFormula
    mean_length: float
    parameters: Parameters
    positions: Array  # for each word of the corpus, its place in the model, or -1

    def counts(self, span: Span) -> sp.csr_array:
        return read_words(span, self.positions, self.parameters.nodes.shape[1])

    def tile(self, counts: sp.csr_array) -> Tile:
        return self.formula.tile(counts, self.mean_length)

    def weights(self, tile: Tile) -> Array:
        n_topics = len(self.parameters.nodes)
        weights = np.full((tile.offsets.size, n_topics), 1 / n_topics)
        self.formula.w_step(self.kind, tile, self.parameters, weights, _ACCURACY)
        return weights

    def infer(self, counts: sp.csr_array) -> Array:
        return self.weights(self.tile(counts))

    def pseudo_likelihoods(self, counts: sp.csr_array) -> Array:
        """Σ_s log Poisson(x_s | exp(η_s)) for each document, at its best weights."""
        tile = self.tile(counts)
        losses = kernels.document_losses(tile, self.parameters, self.weights(tile))
        return -losses - log_factorials(counts)

    def log_rates(self, counts: sp.csr_array) -> Array:
        tile = self.tile(counts)
        # An empty document is scored as one of a single token, so that its words can be ranked.
        one_token = -np.log(self.mean_length or 1)
        offsets = np.where(np.isfinite(tile.offsets), tile.offsets, one_token)
        return kernels.log_rates(
            tile._replace(offsets=offsets), self.parameters, self.weights(tile)
        )


AnyScorer: TypeAlias = Scorer | Splitter


def by_neighbor(
    nodes: Array,
    by_topic: Sequence[sp.csr_array],
    shared: sp.csr_array,
    prior_topics: Array = NO_TOPICS,
) -> Parameters:
    stacked = sp.vstack([*by_topic, shared], format="csr").tocsc()
    layers, words = np.divmod(stacked.indices, nodes.shape[1])
    targets = (layers * row_width(nodes.shape[1]) + words).astype(np.uint32)
    indptr = stacked.indptr.astype(np.uint32)
    nodes, prior_topics = np.ascontiguousarray(nodes), np.ascontiguousarray(prior_topics)
    return Parameters(nodes, indptr, targets, stacked.data, prior_topics)


def match_words(words: Array, fitted: dict[str, Any], corpus: StoredCorpus) -> Array:
    """For each word of `corpus`, its place in `words`, or -1. `fitted` describes their corpus."""
    given = corpus.version.manifest
    unnamed = fitted["generated_words"] and given["generated_words"]
    if unnamed and fitted["n_words"] != given["n_words"]:
        raise InputError(
            f"the model was fitted to {fitted['n_words']:,} unnamed columns, and these counts have "
            f"{given['n_words']:,}; give the same columns, or name them with the words option"
        )
    if not corpus.n_words:
        raise InputError("the corpus has no words")
    positions = _positions(words, corpus)
    if (positions < 0).all():
        advice = "name the columns with the words option"
        if not given["generated_words"]:
            advice = "fit it with the words option" if fitted["generated_words"] else "check both"
        raise InputError(
            f"the corpus has none of the model's words: it has {corpus.vocabulary.word[0]!r} where "
            f"the model has {words[0]!r}; {advice}"
        )
    return positions


def match_new_words(model: StoredModel, corpus: StoredCorpus) -> Array:
    """A few new texts may well have no known word. Counts that have none are a mistake."""
    fitted = model.manifest["corpus"]
    is_text = corpus.version.manifest["tokenizer"] and not fitted["generated_words"]
    return _positions(model.words, corpus) if is_text else match_words(model.words, fitted, corpus)


def _positions(words: Array, corpus: StoredCorpus) -> Array:
    return pd.Index(words).get_indexer(pd.Index(corpus.vocabulary.word))


def unknown_words(corpus: StoredCorpus, positions: Array) -> dict[str, int]:
    return unknown_counts(corpus.vocabulary.tokens, positions)


def unknown_counts(tokens: Array, positions: Array) -> dict[str, int]:
    tokens = tokens[positions < 0]
    return {"n_unknown_words": int(np.count_nonzero(tokens)), "n_unknown_tokens": int(tokens.sum())}


def require_room(corpus: StoredCorpus, n_topics: int, n_words: int, runner: Runner) -> Runner:
    """Refuse to score a corpus with workers that cannot hold a tile of it."""
    dense = 8 * n_topics * (4 * n_words + 2 * span_length(corpus.tiles()[0]))
    return runner.making_room(Needs(corpus.reading_bytes + dense + _BATCH_BYTES))


def load_scorer(model: StoredModel, positions: Array) -> AnyScorer:
    kind = model.manifest["model"]
    if model.is_fixed_length:
        return splitter_of(kind, positions, *model.components())
    mean_length = model.manifest["corpus_mean_length"]
    return Scorer(kind, model.formula, mean_length, load_parameters(model), positions)


def load_parameters(model: StoredModel) -> Parameters:
    by_topic = [model.added(topic) for topic in model.topics]
    prior_topics = model.by_word(PRIOR_TOPICS) if model.has_prior else NO_TOPICS
    return by_neighbor(model.by_word("nodes"), by_topic, model.shared(), prior_topics)


def scorer_for(model: StoredModel, corpus: StoredCorpus) -> Delayed:
    """A task for its scorer. A corpus that has none of the model's words is refused."""
    return task(load_scorer, model, match_words(model.words, model.manifest["corpus"], corpus))


def recognise(model: StoredModel, corpus: StoredCorpus, runner: Runner) -> Known:
    """A corpus that has none of the model's words is refused."""
    positions = match_words(model.words, model.manifest["corpus"], corpus)
    return known_rows(model, corpus, positions, runner)


def carry_weights(item: Carried, model: StoredModel, scorer: AnyScorer) -> Array:
    """The stored weights of the documents that have them, and those of `transform` for the rest."""
    span, rows = item[0], old_rows(item)
    weights, is_new = np.empty((rows.size, len(model.topics))), rows < 0
    weights[~is_new] = model.weights(rows[~is_new])
    if is_new.any():
        weights[is_new] = scorer.infer(scorer.counts(span)[is_new])
    return weights


def infer_weights(span: Span, scorer: AnyScorer) -> Array:
    return scorer.infer(scorer.counts(span))


def infer_log_rates(span: Span, scorer: AnyScorer) -> Array:
    return scorer.log_rates(scorer.counts(span))


def transform(model: StoredModel, corpus: StoredCorpus) -> xr.DataArray:
    spans, shared = corpus.tiles(), (match_new_words(model, corpus), task(Reference.of, model))
    blocks = tasks_over(span_typicality, spans, *shared)
    typical = stack_rows(blocks, list(map(span_length, spans)), (), np.empty(0))
    return with_typicality(lazy_weights(model, corpus), typical)


def lazy_weights(model: StoredModel, corpus: StoredCorpus) -> xr.DataArray:
    labels = ("topic", np.array(model.topics))
    return _score(model, corpus, corpus.tiles(), infer_weights, labels).rename("weights")


def atypical_counts(
    model: StoredModel, corpus: StoredCorpus, known: Known, runner: Runner
) -> dict[str, int]:
    """How many documents with words are new to the model, and how many of those are atypical."""
    marks = zip(corpus.tiles(), known.old_by_tile(corpus), strict=True)
    items = [(span, np.packbits(is_old)) for span, is_old in marks if not is_old.all()]
    if not (items and model.has_reference):
        return {}
    shared = match_new_words(model, corpus), task(Reference.of, model)
    counts = np.sum(runner.results(Sweep.of(count_atypical, items, *shared)), axis=0).tolist()
    return dict(zip(("n_new_documents", "n_atypical_documents"), counts, strict=True))


def count_atypical(
    item: tuple[Span, Array], positions: Array, reference: Reference
) -> tuple[int, int]:
    counts = read_span(item[0], positions.size)
    is_new = np.unpackbits(item[1], count=counts.shape[0]) == 0
    found = reference.typicality(counts[is_new & (np.diff(counts.indptr) > 0)], positions)
    return found.size, int(np.sum(found < ATYPICAL))


def log_rates(model: StoredModel, corpus: StoredCorpus) -> xr.DataArray:
    spans = corpus.tiles(_CHUNK_CELLS // model.words.size)
    return _score(model, corpus, spans, infer_log_rates, ("word", model.words)).rename("log_rates")


def _score(
    model: StoredModel,
    corpus: StoredCorpus,
    spans: list[Span],
    function: Callable[[Span, AnyScorer], Array],
    labels: tuple[str, Array],
) -> xr.DataArray:
    blocks, unknown = scoring_tasks(model, corpus, function, spans)
    scores = by_document(spans, corpus.metadata, blocks, labels, np.empty((0, 0)))
    return scores.assign_attrs(unknown)


def scoring_tasks(
    model: StoredModel,
    corpus: StoredCorpus,
    function: Callable[..., Any],
    tiles: Iterable[Any],
    *shared: Any,
) -> tuple[list[Delayed], dict[str, int]]:
    """``function(tile, scorer, *shared)`` for each tile, and how much of `corpus` is unknown."""
    positions = match_new_words(model, corpus)
    tasks = tasks_over(function, tiles, task(load_scorer, model, positions), *shared)
    return tasks, unknown_words(corpus, positions)
