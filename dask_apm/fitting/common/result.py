"""How a fit of any kind ends: its last pass, its manifest, and what to warn of."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from dask_apm.fitting.common.progress import Iteration
from dask_apm.kernels.records import Array
from dask_apm.options import Options, is_multinomial
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Manifest
from dask_apm.topics import store
from dask_apm.topics.tables import relevant_words


def finish_model(
    data: Location, words: store.WordArrays, topics: Iterable[dict[str, Any]], **more: Array
) -> list[dict[str, Any]]:
    """Store the arrays by word, and return the facts about the topics with their first words."""
    store.write_words(data, words, **more)
    pairs = zip(topics, relevant_words(words.word, words.share), strict=True)
    return [facts | {"relevant_words": own} for facts, own in pairs]


class Result(NamedTuple):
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
            "warnings": self._warnings(options) if self.history else [],
        }

    def _warnings(self, options: Options) -> list[str]:
        messages = []
        if not self.converged and len(self.history) == options.max_iter:
            messages.append(
                f"the fit stopped at max_iter={options.max_iter} before it converged to "
                f"tol={options.tol:g}; raise max_iter to go further"
            )
        if not (is_multinomial(options.model) or any(topic["n_edges"] for topic in self.topics)):
            messages.append("the model has no edges; lower the penalty, or fit more documents")
        if self.n_full:
            messages.append(
                f"{self.n_full:,} of the words reached max_neighbors={options.max_neighbors}, so "
                "their regressions may lack edges; raise max_neighbors or the penalty"
            )
        if self.n_unsettled:
            messages.append(
                f"the regressions of {self.n_unsettled:,} of the words did not settle; "
                "look for extreme counts, or raise the penalty"
            )
        if self.revived:
            messages.append(
                f"topics {list(self.revived)} were left empty, and were restarted from their "
                "likeliest documents; the corpus may have fewer than n_topics topics"
            )
        if unused := [number for number, own in enumerate(self.topics) if not own["prevalence"]]:
            messages.append(
                f"no document uses topics {unused}; lower n_topics, or try another seed"
            )
        return messages
