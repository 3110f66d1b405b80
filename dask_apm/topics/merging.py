"""A stored model, read as if some of its topics were one. The merged fit starts there."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.topics.store import PRIOR_TOPICS, STABILITY, StoredModel


@dataclass(frozen=True)
class MergedModel(StoredModel):
    """A merged topic has the sum of its parts' weights, a blend of their words, and the graph of
    the largest.
    """

    whole: StoredModel
    parts: list[list[int]]  # by topic, the largest first

    @classmethod
    def of(cls, model: StoredModel, groups: object) -> Self:
        """A group takes the place of its lowest number, and the other topics keep their order."""
        if not model.manifest["history"]:
            raise InputError("the model was made from parameters, so it has no documents to fit")
        sizes, merged = _sizes(model), _checked(groups, model)
        parts = sorted(merged + [[j] for j in model.topics if not any(j in g for g in merged)])
        options = model.manifest["options"]
        topics = [_merged_facts([model.manifest["topics"][j] for j in part]) for part in parts]
        seeds = _merged_seeds(options.get("seed_words") or {}, parts)
        manifest = model.manifest | {
            "topics": topics,
            "options": options | {"n_topics": len(parts), "seed_words": seeds or None},
            "parts": parts,
        }
        by_size = [sorted(part, key=lambda topic: -sizes[topic]) for part in parts]
        return cls(model.version._replace(manifest=manifest), model, by_size)

    def by_word(self, name: str) -> Array:
        values, sizes = self.whole.by_word(name), _sizes(self.whole)
        if name not in ("nodes", PRIOR_TOPICS):
            return values
        # In the prior, a word has its chance in the parts that use it, so a merged row sums to more
        # than 1. With the plain mean, the other topics would take some of each part's documents.
        says = sizes[:, None] * (values if name == PRIOR_TOPICS else np.ones_like(values))
        return np.array([np.average(values[part], 0, says[part]) for part in self.parts])

    def by_document(self, name: str, tile: int) -> Array:
        values = self.whole.by_document(name, tile)
        if name != "weights":
            return values
        return np.column_stack([values[:, part].sum(axis=1) for part in self.parts])

    def added(self, topic: int) -> sp.csr_array:
        return self.whole.added(self.parts[topic][0])

    def components(self) -> list[Any]:
        components = self.whole.components()
        return [components[part[0]] for part in self.parts]


def _sizes(model: StoredModel) -> Array:
    """In proportion to each topic's tokens, and never 0."""
    topics = model.manifest["topics"]
    return np.array([facts["prevalence"] * facts["mean_length"] for facts in topics]) + 1e-12


def _checked(given: object, model: StoredModel) -> list[list[int]]:
    """One flat list is taken for a single group."""
    groups: list[Any] = list(given) if isinstance(given, Iterable) else []
    if isinstance(given, str) or not groups:
        raise InputTypeError(
            f"list the topics to merge, as in [[3, 7], [1, 4, 9]]; got {given!r:.80}"
        )
    if not any(isinstance(group, Iterable) for group in groups):
        groups = [groups]
    found = [sorted(model.listed_topics(group)) for group in groups]
    if lone := [group for group in found if len(group) < 2]:
        raise InputError(f"topic {lone[0][0]} is to be merged with no other; write a group as 3,7")
    numbers = sum(found, list[int]())
    if twice := [topic for topic in numbers if numbers.count(topic) > 1]:
        raise InputError(f"topic {twice[0]} is in two groups; make them one")
    return found


def _merged_facts(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """What a merged topic inherits: the given names of its parts, and their mean stability."""
    facts = {"name": " + ".join(part["name"] for part in parts if part.get("name")) or None}
    if STABILITY in parts[0]:
        values, sizes = ([part[key] for part in parts] for key in (STABILITY, "prevalence"))
        return facts | {STABILITY: float(np.average(values, weights=np.add(sizes, 1e-12)))}
    return facts


def _merged_seeds(seeds: dict[str, list[str]], parts: Sequence[list[int]]) -> dict[str, list[str]]:
    """The seeded topics are the first, so they stay the first."""
    names = list(seeds)
    seeded = ([names[topic] for topic in part if topic < len(names)] for part in parts)
    return {
        " + ".join(group): [word for name in group for word in seeds[name]]
        for group in seeded
        if group
    }
