"""A fit that follows the latest version of a model: what it inherits, and what it publishes."""

import dataclasses
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.engine import Runner
from dask_apm.errors import ExistsError, InputError, InputTypeError
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.common.warm import WarmStart
from dask_apm.fitting.jobs.checks import atypical_warnings
from dask_apm.fitting.jobs.fit import Job, was_committed, was_refit
from dask_apm.formulas.formula import Formula
from dask_apm.formulas.lookup import formula_for
from dask_apm.options import FIXED_LENGTH_MODELS, Options, is_multinomial, positive
from dask_apm.storage.checkpoints import Record, latest_record
from dask_apm.storage.location import Location
from dask_apm.storage.versions import (
    CHECKPOINT,
    Draft,
    Manifest,
    Version,
    draft,
    drop_versions,
    open_version,
    version_numbers,
)
from dask_apm.topics.changes import summarise
from dask_apm.topics.inference import atypical_counts
from dask_apm.topics.recognition import Known, is_same_store
from dask_apm.topics.store import STABILITY, StoredModel, named_topics, with_names_of

_KEPT = ("n_topics", "seed_words")
_CHOSEN = ("penalty", "length_scale")


@dataclasses.dataclass(frozen=True)
class Inheritance:
    """The options, formula and start of a re-fit: the stored ones, unless overridden."""

    options: Options
    formula: Formula
    warm: WarmStart
    is_overridden: bool

    @classmethod
    def of(cls, model: StoredModel, overrides: Mapping[str, Any]) -> "Inheritance":
        manifest, overrides = model.manifest, dict(overrides)
        stored, length = manifest["options"], overrides.pop("mean_length", None)
        if unknown := sorted(set(overrides) - (set(stored) - {"seed_words"})):
            raise InputTypeError(
                f"{unknown[0]} is no option that a re-fit can override; those are "
                f"{', '.join(name for name in stored if name not in _KEPT)} and mean_length"
            )
        asked = Options(**stored | overrides)
        if asked.n_topics != stored["n_topics"]:
            raise InputError(
                f"a re-fit keeps the model's {stored['n_topics']} topics and their numbers; for "
                f"n_topics={asked.n_topics}, fit a new model"
            )
        # The stored variant may since have come to mean another formula, which must be asked for.
        keeps_family = (asked.model in FIXED_LENGTH_MODELS) == model.is_fixed_length
        inherits_formula = keeps_family and overrides.get("variant") in (None, manifest["formula"])
        formula = model.formula if inherits_formula else formula_for(asked)
        keeps_formula = formula is model.formula
        # A penalty means nothing in another objective, and a model from parameters had none.
        keeps_edges = is_multinomial(asked.model) == is_multinomial(stored["model"])
        is_alike = keeps_formula and keeps_edges and bool(manifest["history"])
        inherited = stored | {
            name: manifest[name] if is_alike and manifest[name] is not None else "auto"
            for name in _CHOSEN
        }
        if not keeps_formula:  # When to stop is the formula's to say, too.
            inherited["tol"] = Options.tol
        options = Options(**inherited | overrides)

        mean_length = manifest["corpus_mean_length"] if is_alike else None
        is_overridden = not keeps_formula or any(
            getattr(options, name) not in (stored[name], inherited[name]) for name in overrides
        )
        if isinstance(length, str) and length == "auto":
            is_overridden, mean_length = is_overridden or manifest["inherits_mean_length"], None
        elif length is not None:
            length = positive("mean_length", length, "'auto' or ", 1e-6)
            is_overridden, mean_length = is_overridden or length != mean_length, length
        return cls(options, formula, WarmStart(model, is_alike, mean_length), is_overridden)

    def job(
        self, known: Known, runner: Runner, progress: Progress, keep: int, place: Location | None
    ) -> "_RefitJob":
        root, warm = self.warm.model.version.root, dataclasses.replace(self.warm, known=known)
        given = self.options, self.formula, warm, root, True, runner, progress, keep
        return _RefitJob(*given, corpus_place=place)

    def is_current(self, corpus: StoredCorpus) -> bool:
        """Whether the model is already one of this corpus, with these options."""
        manifest = self.warm.model.manifest
        fitted = manifest["corpus"].get("digest"), sum(manifest["tile_sizes"]), manifest["metadata"]
        found = corpus.version.manifest["digest"], corpus.n_documents, corpus.metadata
        # A fit before format 3 had a weaker test, and kept lines and words of removed documents.
        is_alike = self.warm.model.has_current_evidence and (
            self.warm.model.cluster_column == corpus.cluster_column
        )
        return fitted == found and is_alike and not self.is_overridden


def settle_unchanged(model: StoredModel, corpus: StoredCorpus, keep: int) -> StoredModel:
    """All that a re-fit has to do when the model is current.

    A new condition must be stored even if it selects the same documents today. And versions beyond
    `keep` go, since they may hold removed documents, unless one is the way back from another store.
    """
    root, where = model.version.root, corpus.version.manifest.get("where")
    if where != model.manifest["corpus"].get("where"):
        with draft(root, "model", after=model.version) as new:
            facts = model.manifest["corpus"] | {"where": where}
            model = StoredModel(new.amend(lambda _: {"corpus": facts}))
    versions = [open_version(root, "model", number) for number in version_numbers(root)]
    if all(is_same_store(StoredModel(version), corpus) for version in versions):
        drop_versions(versions, keep)
    return model


@dataclasses.dataclass(frozen=True)
class _RefitJob(Job):
    """It starts from a `WarmStart`, and gives up the checkpoint of any other re-fit."""

    keep: int = 1

    def check_destination(self) -> tuple[Record, bool]:
        earlier = latest_record(self.root)
        if earlier.call and not (was_refit(earlier.call) or was_committed(earlier, self.root)):
            raise ExistsError(
                f"{self.root} holds a fit that is unfinished or still running; let that call "
                f"finish, or remove {self.root / CHECKPOINT} to give it up"
            )
        return earlier, True

    def start_draft(self, replaces: bool) -> AbstractContextManager[Draft]:
        return draft(self.root, "model", after=self.init.model.version)

    def publish(self, new: Draft, manifest: Manifest, corpus: StoredCorpus) -> Version:
        old, manifest = self.init.model, _inherited(manifest, self.init)
        words, frequency, _ = corpus.vocabulary
        changes = summarise(old, self.drafted_model(new, manifest), words[frequency > 0])
        changes |= atypical_counts(old, corpus, self.init.known, self.runner)
        manifest["warnings"] = manifest["warnings"] + atypical_warnings(changes)

        def following(before: Version) -> Manifest:
            """Topics may have been renamed during the fit, in a version after `old`."""
            numbered = changes | {"new_version": before.number + 1}
            return with_names_of(manifest | {"changes": numbered}, before)

        return new.commit(following, self.keep)


class MergeJob(Job):
    """It starts from a `MergedModel`, and publishes a model of its own."""

    def publish(self, new: Draft, manifest: Manifest, corpus: StoredCorpus) -> Version:
        names = self.init.model.given_names
        return new.commit(named_topics(_inherited(manifest, self.init), names))


def _inherited(manifest: Manifest, warm: WarmStart) -> Manifest:
    """With what was not measured again: L̄, and the stability of the topics."""
    if warm.mean_length is not None:
        manifest |= {"corpus_mean_length": warm.mean_length, "inherits_mean_length": True}
    pairs = zip(manifest["topics"], warm.model.manifest["topics"], strict=True)
    topics = [new | {key: old[key] for key in old.keys() & {STABILITY}} for new, old in pairs]
    return manifest | {"topics": topics}
