"""What the fit of either family of models is given, and what it hands back."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.working import Moments
from dask_apm.engine import Runner, Sweep
from dask_apm.errors import InputError, InputTypeError
from dask_apm.fitting.common.labels import Labelled, label_weights
from dask_apm.fitting.common.progress import Iteration, Progress
from dask_apm.fitting.common.warm import WarmStart
from dask_apm.formulas.formula import Formula
from dask_apm.formulas.pieces.problem import Problem
from dask_apm.formulas.pieces.starts import random_start
from dask_apm.kernels.records import Array
from dask_apm.options import Options
from dask_apm.storage.checkpoints import Checkpoint
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Manifest
from dask_apm.topics import store
from dask_apm.topics.inference import carry_weights, scorer_for
from dask_apm.topics.recognition import NONE_KNOWN
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import relevant_words

Init: TypeAlias = Labelled | StoredModel | WarmStart | Array | None


def check_init(init: Any, n_documents: int, n_topics: int) -> Init:
    if init is None or isinstance(init, WarmStart):
        return init
    if isinstance(init, Labelled):
        if init.n_topics != n_topics:
            raise InputError(
                f"init has {init.n_topics} distinct labels, and n_topics is {n_topics}"
            )
        if init.topics.size != n_documents:
            raise InputError(
                f"init has {init.topics.size:,} labels, and the corpus {n_documents:,} documents"
            )
        return init
    if isinstance(init, StoredModel):
        if len(init.topics) != n_topics:
            raise InputError(f"init has {len(init.topics)} topics, and n_topics is {n_topics}")
        return init
    try:
        weights = np.asarray(init, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputTypeError(
            f"init must be a model, labels or an array of weights: {error}"
        ) from error
    if weights.shape != (n_documents, n_topics):
        raise InputError(
            f"init must have shape {(n_documents, n_topics)} (documents × n_topics), "
            f"got {weights.shape}"
        )
    sums = weights.sum(axis=1)
    bad = np.flatnonzero(~((weights >= 0).all(axis=1) & (sums > 0) & np.isfinite(sums)))
    if bad.size:
        raise InputError(
            f"row {bad[0]} of init is {weights[bad[0]]}: weights must be finite, at least 0, "
            "and not all 0"
        )
    return weights


@dataclass(frozen=True, kw_only=True)
class Context:
    problem: Problem
    formula: Formula
    moments: Moments
    corpus: StoredCorpus
    words: Array  # those that are fitted
    init: Init
    runner: Runner
    progress: Progress
    work: Location  # for temporary files
    data: Location  # for the model's arrays
    checkpoint: Checkpoint

    @property
    def warm(self) -> WarmStart | None:
        """The earlier model, if the fit can begin with its graphs."""
        return self.init if isinstance(self.init, WarmStart) and self.init.has_graphs else None

    def start(self) -> Sweep:
        """Each tile's weights, up to a factor per row."""
        init, tiles = self.init, self.corpus.numbered()
        if init is None:  # With one topic there is nothing to find.
            start = self.formula.start if self.problem.options.n_topics > 1 else random_start
            return start(self.problem, self.runner)
        if isinstance(init, Labelled):
            parts = (init.topics[rows.start : rows.stop] for _, rows in tiles)
            return Sweep.of(label_weights, parts, init.n_topics)
        if isinstance(init, np.ndarray):
            return Sweep.of(np.array, (init[rows.start : rows.stop] for _, rows in tiles))
        model = init.model if isinstance(init, WarmStart) else init
        carried = (init.known if isinstance(init, WarmStart) else NONE_KNOWN).by_tile(self.corpus)
        return Sweep.of(carry_weights, carried, model, scorer_for(model, self.corpus))


class Result(NamedTuple):
    """All that is known of a model beside its arrays, which are already written."""

    formula: str
    mean_length: float
    penalty: float | None = None
    length_scale: float | None = None
    topics: Sequence[dict[str, Any]] = ()
    history: Sequence[Iteration] = ()
    penalty_path: Sequence[dict[str, Any]] = ()
    converged: bool = True
    n_full: int = 0  # regressions that reached max_neighbors
    n_unsettled: int = 0
    revived: Sequence[int] = ()  # topics that were emptied and given documents again
    has_prior: bool = False  # whether the topics of a prior on the weights are stored

    def manifest(
        self, options: Options, corpus: dict[str, Any], n_words: int, tile_sizes: Sequence[int]
    ) -> Manifest:
        return {
            "model": options.model,
            "variant": options.variant,
            "formula": self.formula,
            "penalty": self.penalty,
            "length_scale": self.length_scale,
            "corpus_mean_length": self.mean_length,
            "inherits_mean_length": False,
            "has_prior": self.has_prior,
            "options": asdict(options),
            "corpus": corpus,
            "metadata": [],
            "n_words": n_words,
            "tile_sizes": list(tile_sizes),
            "topics": list(self.topics),
            "history": [record._asdict() for record in self.history],
            "penalty_path": list(self.penalty_path),
            "changes": None,
            "converged": self.converged,
            "warnings": [],
        }


def finish_model(
    data: Location, words: store.WordArrays, topics: Iterable[dict[str, Any]], **more: Array
) -> list[dict[str, Any]]:
    """Store the arrays by word, and return the facts about the topics with their first words."""
    store.write_words(data, words, **more)
    pairs = zip(topics, relevant_words(words.word, words.share), strict=True)
    return [facts | {"relevant_words": relevant} for facts, relevant in pairs]
