"""The model store: writing its arrays, and reading one pinned version."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import Span, read_texts
from dask_apm.corpus_store.withholding import with_hashed_lines
from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Runner, Sweep
from dask_apm.errors import ExistsError, InputError
from dask_apm.formulas.lookup import formula_named
from dask_apm.formulas.pieces.component import Component
from dask_apm.kernels.records import Array
from dask_apm.options import FIXED_LENGTH_MODELS, whole_number
from dask_apm.storage.arrays import read_array, read_arrays, write_arrays
from dask_apm.storage.location import Location
from dask_apm.storage.versions import (
    AMENDS,
    Manifest,
    Version,
    draft,
    make_group,
    open_version,
    version_numbers,
)
from dask_apm.text.hashes import hash_rows

#: Beside the `WordArrays` of a fit of Poisson MRFs: the factors of the penalty weights c_st.
SCALES = ("word_scale", "neighbor_scale")
#: Beside them too, where the weights have a prior: its topics' word probabilities.
PRIOR_TOPICS = "prior_topics"
#: Beside those of a fixed-length model: the nodes of its regressions, from which a re-fit starts.
INTERCEPTS = "intercepts"
#: Beside those of any fit: the arrays of a `typicality.Reference`. The other is by document.
REFERENCE, TYPICALITY = ("holders", "sample_sizes", "sample_scores"), "typicality"
#: In a topic's facts, if it was measured: how well it comes back in fits to halves of the corpus.
STABILITY = "stability"
#: What the manifest holds of each fixed-length topic, in the order of a `Component`.
COMPONENT_FACTS = ("mean_length", "length_scale", "partition_constant")
#: In a topic's facts, if its `EdgeEvidence` is stored: the number of edges in its graph.
N_SUPPORTED = "n_supported_edges"
#: Beside it: how many edges chance alone would give, at each of these z-scores.
CHANCE_EDGES, CHANCE_LEVELS = "chance_edges", (1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6)
_CSR_PARTS = ("data", "indices", "indptr")


class WordArrays(NamedTuple):
    word: Array
    nodes: Array  # topic × word
    share: Array  # topic × word


class EdgeEvidence(NamedTuple):
    """For each of a topic's `StoredModel.pairs`."""

    support: Array
    z_score: Array


def symmetrise(coefficients: sp.csr_array) -> sp.csr_array:
    return (coefficients + coefficients.T) / 2


def upper_edges(coefficients: sp.csr_array) -> sp.csr_array:
    """Each edge once, above the diagonal."""
    return sp.triu(symmetrise(coefficients), 1, "csr")


def prepare(data: Location) -> None:
    make_group(data / "topics")
    make_group(data / "documents")


def write_documents(data: Location, tile: int, weights: Array, ids: Array, lengths: Array) -> None:
    arrays = {"weights": weights, "id": ids, "length": lengths.astype(np.int64)}
    write_arrays(data / "documents" / tile, arrays)


def describe_documents(
    corpus: StoredCorpus, copy: WorkingCopy, data: Location, runner: Runner
) -> None:
    """A model keeps their columns and a hash of their counts, since its corpus may change or go."""
    prepare(data)
    names = [column["array"] for column in corpus.metadata]
    runner.results(Sweep.of(describe_tile, enumerate(corpus.tiles()), names, copy, data))


def describe_tile(
    item: tuple[int, Span], names: list[str], copy: WorkingCopy, data: Location
) -> None:
    tile, span = item
    columns = {name: read_texts(span, name) for name in names}
    write_arrays(data / "documents" / tile, columns | {"hash": hash_rows(copy.counts(tile))})


def write_words(data: Location, words: WordArrays, **more: Array) -> None:
    write_arrays(data / "words", words._asdict() | more)


def write_shared(data: Location, coefficients: sp.csr_array) -> None:
    write_arrays(data / "shared", csr_arrays("coefficients", coefficients))


def write_topic(
    data: Location, topic: int, added: sp.csr_array, edges: sp.csr_array | None = None
) -> None:
    """`added` leaves out the shared coefficients.

    Only a fixed-length topic has `edges` that do not follow from its coefficients.
    """
    arrays = csr_arrays("coefficients", added)
    if edges is not None:
        arrays |= csr_arrays("edges", sp.triu(edges, format="csr"))
    write_arrays(data / "topics" / topic, arrays)


def write_strength(
    data: Location, topic: int, strength: sp.csr_array, evidence: EdgeEvidence | None = None
) -> None:
    """`strength` is the upper triangle, and the `evidence` follows its values."""
    arrays = csr_arrays("strength", strength) | (evidence._asdict() if evidence else {})
    write_arrays(data / "topics" / topic, arrays)


def component_facts(component: Component) -> dict[str, Any]:
    facts = dict(zip(COMPONENT_FACTS, component[2:], strict=True))
    return facts | {"n_edges": int(component.edges.nnz) // 2}


def csr_arrays(name: str, matrix: sp.csr_array) -> dict[str, Array]:
    parts = matrix.data, matrix.indices.astype(np.uint32), matrix.indptr.astype(np.int64)
    return dict(zip(_csr_names(name), parts, strict=True))


def _csr_names(name: str) -> list[str]:
    return [f"{name}_{part}" for part in _CSR_PARTS]


def read_csr(group: Location, name: str) -> sp.csr_array:
    data, indices, indptr = read_arrays(group, *_csr_names(name))
    return sp.csr_array((data, indices, indptr), shape=(indptr.size - 1,) * 2)


def named_topics(manifest: Manifest, names: Mapping[int, str]) -> Manifest:
    """The manifest with these names for its topics, and no others."""
    topics = [{k: v for k, v in facts.items() if k != "name"} for facts in manifest["topics"]]
    named = [facts | {"name": names[j]} if j in names else facts for j, facts in enumerate(topics)]
    return manifest | {"topics": named}


@dataclass(frozen=True)
class StoredModel:
    version: Version

    @property
    def manifest(self) -> dict[str, Any]:
        return self.version.manifest

    @property
    def data(self) -> Location:
        return self.version.root / self.manifest["data"][0]

    @property
    def topics(self) -> range:
        return range(len(self.manifest["topics"]))

    @property
    def given_names(self) -> dict[int, str]:
        """Of the topics that have one."""
        names = [facts.get("name") for facts in self.manifest["topics"]]
        return {topic: name for topic, name in enumerate(names) if name}

    def topic_number(self, given: object) -> int:
        if (topic := whole_number("topic", given, 0)) not in self.topics:
            raise InputError(f"topic is {topic}, and the model's topics are 0 to {self.topics[-1]}")
        return topic

    def topic_numbers(self, given: object) -> Sequence[int]:
        """One topic, or all for None."""
        return self.topics if given is None else [self.topic_number(given)]

    def listed_topics(self, given: object) -> Sequence[int]:
        """Some topics in the order given, or one, or all for None."""
        if isinstance(given, str) or not isinstance(given, Iterable):
            return self.topic_numbers(given)
        if not (topics := list(dict.fromkeys(map(self.topic_number, given)))):
            raise InputError("topics lists no topic")
        return topics

    @property
    def formula(self) -> Any:
        return formula_named(self.manifest["formula"], self.manifest["model"])

    @property
    def is_fixed_length(self) -> bool:
        return self.manifest["model"] in FIXED_LENGTH_MODELS

    @property
    def has_prior(self) -> bool:
        return bool(self.manifest["has_prior"])

    @property
    def has_evidence(self) -> bool:
        """A model that was made from parameters has none."""
        return N_SUPPORTED in self.manifest["topics"][0]

    @property
    def has_current_evidence(self) -> bool:
        """Whether it is of the test that allows for clusters, and says what chance would give."""
        return CHANCE_EDGES in self.manifest["topics"][0]

    @property
    def cluster_column(self) -> str | None:
        """That of the corpus that was fitted."""
        return self.manifest["corpus"].get("cluster_column")

    @property
    def corpus_url(self) -> str | None:
        """Where the fitted documents were, if they had a place."""
        way = self.manifest.get("corpus_url")
        return self.version.root.following(way) if way else None

    @property
    def evidence_cluster(self) -> str | None:
        """What the stored evidence allows for."""
        return self.cluster_column if self.has_current_evidence else None

    @cached_property
    def words(self) -> Array:
        return self.by_word("word")

    def by_word(self, name: str) -> Array:
        """One of the `WordArrays`."""
        return read_array(self.data / "words" / name)

    def by_document(self, name: str, tile: int) -> Array:
        """``weights``, ``id``, ``length``, ``hash`` or the array of a column of metadata."""
        return read_array(self.data / "documents" / tile / name)

    @property
    def has_hashes(self) -> bool:
        """Of its documents' counts. Otherwise they are recognized by their lengths."""
        return bool(self.manifest.get("has_hashes"))

    @property
    def has_reference(self) -> bool:
        """For typicality. A model from parameters has none, nor one of format 1 or 2."""
        return bool(self.manifest.get("has_reference"))

    def typicality(self, tile: int) -> Array:
        if self.has_reference:
            return self.by_document(TYPICALITY, tile)
        return np.full(self.manifest["tile_sizes"][tile], np.nan)

    def weights(self, rows: Array) -> Array:
        starts = np.cumsum([0, *self.manifest["tile_sizes"]])
        tiles = np.searchsorted(starts, rows, "right") - 1
        weights = np.empty((rows.size, len(self.topics)))
        for tile in np.unique(tiles).tolist():
            in_tile = tiles == tile
            weights[in_tile] = self.by_document("weights", tile)[rows[in_tile] - starts[tile]]
        return weights

    def matrix(self, name: str, topic: int) -> sp.csr_array:
        """``coefficients``, ``edges``, ``strength``, ``support`` or ``z_score``."""
        if name == "edges" and not self.is_fixed_length:
            return symmetrise(self.matrix("coefficients", topic))
        if name == "coefficients":
            return self.added(topic) + self.shared()
        group = self.data / "topics" / topic
        upper = read_csr(group, "strength" if name in EdgeEvidence._fields else name)
        if name in EdgeEvidence._fields:
            upper.data = read_array(group / name)
        return upper + upper.T

    def pairs(self, topic: int) -> sp.coo_array:
        """Each edge once, with its strength."""
        return read_csr(self.data / "topics" / topic, "strength").tocoo()

    def evidence(self, topic: int) -> EdgeEvidence:
        if not self.has_evidence:
            raise InputError(
                "this model holds no evidence for its edges, since it was made from parameters or "
                "by an earlier release; fit it anew, or in Python score them with graph(corpus=...)"
            )
        return EdgeEvidence(*read_arrays(self.data / "topics" / topic, *EdgeEvidence._fields))

    def added(self, topic: int) -> sp.csr_array:
        """What a topic adds to the shared coefficients."""
        return read_csr(self.data / "topics" / topic, "coefficients")

    def shared(self) -> sp.csr_array:
        return read_csr(self.data / "shared", "coefficients")

    def components(self) -> list[Component]:
        """The topics of a fixed-length model."""
        _ = self.formula  # It refuses that of a later release.
        nodes = self.by_word("nodes")
        return [
            Component(nodes[j], self.matrix("edges", j), *(facts[name] for name in COMPONENT_FACTS))
            for j, facts in enumerate(self.manifest["topics"])
        ]

    def save(self, root: Location, *, overwrite: bool) -> None:
        """In its own store it becomes the latest version, and the others stay, to undo that."""
        if root != self.version.root or not self.data.exists():
            self.copy_to(root, overwrite=overwrite)
        elif open_version(root, "model").written_in != self.version.written_in:
            if not overwrite:
                raise ExistsError(
                    f"{root} has later versions than {self.version.number}; use the overwrite "
                    "option to make this one the latest again"
                )
            again = self.version._replace(manifest=self.manifest | {"changes": None})
            with draft(root, "model", overwrite=True) as new:
                manifest = StoredModel(again)._copy(new.data)
                new.commit(partial(with_names_of, manifest), len(version_numbers(root)) + 1)

    def copy_to(self, root: Location, *, overwrite: bool, words: Array | None = None) -> None:
        """With `words` in place of the model's own, if given."""
        with draft(root, "model", overwrite=overwrite) as new:
            way = root.way_to(url) if words is None and (url := self.corpus_url) else None
            # A copy may be given away, so it names none of the corpus's folders.
            way = way if way and "/" not in way.lstrip("./") else None
            new.commit(self._copy(new.data, words) | {"corpus_url": way})

    def _copy(self, data: Location, words: Array | None = None) -> Manifest:
        """Write the arrays to `data`, and return the manifest that describes them."""
        manifest = {key: self.manifest[key] for key in self.manifest if key not in ("data", AMENDS)}
        if rules := manifest["corpus"].get("tokenizer"):  # No copy may hold a line in words.
            manifest["corpus"] = manifest["corpus"] | {"tokenizer": with_hashed_lines(rules)}
        if words is not None:
            manifest["corpus"] = {
                "n_words": manifest["corpus"]["n_words"],
                "generated_words": False,
            }
            renamed = dict(zip(self.words, words, strict=True))
            manifest["topics"] = [
                facts | {"relevant_words": [renamed[word] for word in facts["relevant_words"]]}
                if "relevant_words" in facts
                else facts
                for facts in manifest["topics"]
            ]
        matrices = _csr_names("coefficients") + _csr_names("strength")
        matrices += _csr_names("edges") if self.is_fixed_length else []
        matrices += EdgeEvidence._fields if self.has_evidence else []
        tiles = range(len(self.manifest["tile_sizes"]))
        by_document = ["weights", "id", "length", *["hash"] * self.has_hashes]
        by_document += [TYPICALITY] * self.has_reference
        by_document += [column["array"] for column in self.manifest["metadata"]]
        by_word = [*WordArrays._fields, *([INTERCEPTS] if self.is_fixed_length else SCALES)]
        groups = {
            "words": by_word + [PRIOR_TOPICS] * self.has_prior + [*REFERENCE] * self.has_reference,
            "shared": _csr_names("coefficients"),
            **{f"topics/{topic}": matrices for topic in self.topics},
            **{f"documents/{tile}": by_document for tile in tiles},
        }
        prepare(data)
        for group, names in groups.items():
            arrays = {name: read_array(self.data / group / name) for name in names}
            if words is not None and group == "words":
                arrays["word"] = words
            write_arrays(data / group, arrays)
        return manifest


def with_names_of(manifest: Manifest, before: Version) -> Manifest:
    """Topics keep their numbers within a store, so a new version takes the latest names."""
    return named_topics(manifest, StoredModel(before).given_names)
