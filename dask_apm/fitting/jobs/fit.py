"""One fit, from a corpus to a published model, going on from a checkpoint if there is one."""

import contextlib
import dataclasses
import json
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.withholding import with_hashed_lines, without_unused_words
from dask_apm.corpus_store.working import choose_words, write_working_copy
from dask_apm.engine import Runner, choose_runner
from dask_apm.engine.memory import parse_memory
from dask_apm.engine.tasks import release
from dask_apm.engine.workspace import require_shared, temporary_place
from dask_apm.errors import ExistsError
from dask_apm.evidence.edges import store_evidence
from dask_apm.fitting.common.context import Context, Init, check_init
from dask_apm.fitting.common.labels import Labelled
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.common.warm import WarmStart
from dask_apm.fitting.fixed.fit import fit_fixed_length
from dask_apm.fitting.jobs.checks import fit_warnings, topic_warnings
from dask_apm.fitting.jobs.compiling import announce_compilation, compile_ahead
from dask_apm.fitting.jobs.needs import Extent, fit_needs
from dask_apm.fitting.jobs.seeds import Seeds, check_seeding, find_seeds
from dask_apm.fitting.jobs.stability import stability
from dask_apm.fitting.poisson.fit import fit_poisson
from dask_apm.formulas.formula import Formula
from dask_apm.formulas.pieces.problem import Problem, check_enough_documents
from dask_apm.kernels.records import Array
from dask_apm.options import FIXED_LENGTH_MODELS, Options, flag
from dask_apm.storage.arrays import checksum
from dask_apm.storage.checkpoints import Checkpoint, Record, latest_record, take_over
from dask_apm.storage.location import Location, is_temporary_name
from dask_apm.storage.versions import Draft, Manifest, Version, draft, is_published, next_number
from dask_apm.topics.store import (
    PRIOR_TOPICS,
    STABILITY,
    StoredModel,
    describe_documents,
    named_topics,
)
from dask_apm.topics.typicality import store_typicality

_CORPUS_FACTS = (
    *("data", "digest", "n_words", "generated_words"),
    *("tokenizer", "text_column", "split", "n_duplicates"),
    *("origin", "n_removed", "n_corrected", "where", "cluster_column"),
)


class Execution(NamedTuple):
    """The options that say where and how a fit runs, and never change the model."""

    runner: Runner
    work_dir: Location | None
    storage_options: dict[str, Any] | None
    progress: bool

    @classmethod
    def of(
        cls, *, work_dir: Any, memory: Any, storage_options: Any, progress: Any, client: Any = None
    ) -> Self:
        runner = choose_runner(client, parse_memory(memory))
        folder = None if work_dir is None else Location.of(work_dir, storage_options)
        return cls(runner, folder, storage_options, flag("progress", progress))


class FitInputs(NamedTuple):
    """What a job fits, once it has been checked."""

    corpus: StoredCorpus
    chosen: Array  # the places of the words to fit
    init: Init
    seeds: Seeds
    runner: Runner  # with no more threads than the memory allows
    call: dict[str, Any]  # what tells this call's checkpoint from another's
    resumes: bool


@dataclasses.dataclass(frozen=True)
class Job:
    options: Options
    formula: Formula
    init: Any
    root: Location
    overwrite: bool
    runner: Runner
    progress: Progress
    #: Where a merge will find the corpus, unless that is temporary.
    corpus_place: Location | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.options.seed_words:
            has_init = self.init is not None
            check_seeding(self.options, self.formula, has_init=has_init, is_refit=self.is_refit)

    @property
    def is_refit(self) -> bool:
        return isinstance(self.init, WarmStart)

    def run(
        self, source: StoredCorpus | Callable[[Location], StoredCorpus], work_dir: Location | None
    ) -> Version:
        """`source` is a corpus, or stores one in the folder that it is given."""
        earlier, replaces = self.check_destination()
        # A refusal comes before anything is written, unless the corpus has yet to be stored.
        inputs = self.check_inputs(source, earlier) if isinstance(source, StoredCorpus) else None
        with self.start_draft(replaces) as new, contextlib.ExitStack() as stack:
            require_shared(new.data, self.runner)
            if self.options.model not in FIXED_LENGTH_MODELS:
                stack.enter_context(compile_ahead(self.runner))
            work = temporary_place(self.runner, work_dir or new.data, None)
            stack.callback(work.remove)
            if callable(source):
                corpus = source(work)
                earlier = latest_record(self.root)  # A running fit may have gone on meanwhile.
                inputs = self.check_inputs(corpus, earlier)
            assert inputs is not None
            record = earlier if inputs.resumes else Record(earlier.number)
            if is_published(self.root, earlier.owner):
                record = record._replace(published=earlier.owner)
            record = record._replace(owner=new.path, work=work.name, call=inputs.call)
            checkpoint = stack.enter_context(take_over(self.root, record))
            if earlier.position is not None and not inputs.resumes:
                self.progress.say("Giving up the checkpoint of another call")
            _remove_working_files(earlier, new, work_dir)
            manifest = self._fit(inputs, new, work, checkpoint)
            work.remove()
            checkpoint.require_owned()
            return self.publish(new, manifest, inputs.corpus)

    def check_destination(self) -> tuple[Record, bool]:
        """The checkpoint, and whether a model may be replaced. Refuses what it can foresee."""
        earlier = latest_record(self.root)
        replaces = self.overwrite or was_committed(earlier, self.root)
        next_number(self.root, "model", overwrite=replaces)
        self._can_resume(earlier, _describe_options(self.options))
        return earlier, replaces

    def check_inputs(self, corpus: StoredCorpus, earlier: Record) -> FitInputs:
        """Choose the words, and check the corpus against the options, checkpoint and memory."""
        options = self.options
        require_shared(corpus.version.root, self.runner)
        check_enough_documents(options.n_topics, corpus.n_documents)
        init = check_init(self.init, corpus.n_documents, options.n_topics)
        chosen = choose_words(corpus.vocabulary, options.min_df, options.max_words)
        # The corpus is known by its content, since a store may be moved, or ingested again.
        content = [corpus.n_documents, corpus.version.manifest["digest"]]
        call = _describe_options(options) | {"corpus": content, "init": _describe_init(init)}
        resumes = self._can_resume(earlier, call)
        needs, seeds = fit_needs(Extent.of(corpus, chosen), options, self.formula), Seeds()
        if options.seed_words:
            seeds = find_seeds(options.seed_words, corpus, chosen, is_refit=self.is_refit)
        return FitInputs(corpus, chosen, init, seeds, self.runner.making_room(needs), call, resumes)

    def check_sample(self, sample: sp.csr_array, n_documents: int) -> None:
        """Refuse counts that have yet to be stored, if the words that are sure to stay show why."""
        options = self.options
        check_enough_documents(options.n_topics, n_documents)
        check_init(self.init, n_documents, options.n_topics)
        sure = np.flatnonzero(np.bincount(sample.indices) >= max(options.min_df, 1))
        if sure.size:
            extent = Extent.of_sample(sample[:, sure], n_documents, options)
            self.runner.making_room(fit_needs(extent, options, self.formula))

    def start_draft(self, replaces: bool) -> contextlib.AbstractContextManager[Draft]:
        return draft(self.root, "model", overwrite=replaces)

    def _fit(
        self, inputs: FitInputs, new: Draft, work: Location, checkpoint: Checkpoint
    ) -> Manifest:
        """Write the model's arrays to the draft, and return the manifest that describes them."""
        options, progress = self.options, self.progress
        corpus, chosen, init, seeds, runner, *_ = inputs
        progress.phase("reading counts")
        copy, moments = write_working_copy(corpus, chosen, work / "tiles", runner)
        problem = Problem.of(options, copy, moments, self.formula.skips_empty, seeds.places)
        check_enough_documents(options.n_topics, problem.n_documents, "non-empty ")
        describe_documents(corpus, copy, new.data, runner)
        progress.say(
            f"Fitting {options.n_topics} topic{'s' * (options.n_topics > 1)} to "
            f"{corpus.n_documents:,} documents and {chosen.size:,} of {corpus.n_words:,} words"
        )
        for message in seeds.warnings:  # Now too, while stopping is cheap.
            progress.say(message)
        context = Context(
            problem=problem,
            formula=self.formula,
            moments=moments,
            corpus=corpus,
            words=corpus.vocabulary.word[chosen],
            init=init,
            runner=runner,
            progress=progress,
            work=work,
            data=new.data,
            checkpoint=checkpoint,
        )
        fit = fit_fixed_length if options.model in FIXED_LENGTH_MODELS else fit_poisson
        with announce_compilation(progress):
            result = fit(context)
            manifest = result.manifest(options, _facts_of(corpus), chosen.size, copy.tile_sizes)
            manifest |= {"metadata": corpus.metadata, "has_hashes": True, "has_reference": True}
            manifest["corpus_url"] = self.corpus_place and self.root.way_to(str(self.corpus_place))
            model = self.drafted_model(new, manifest)
            manifest["topics"] = store_evidence(model, copy, corpus, runner, work)
            store_typicality(model, corpus, chosen, copy, runner)
            if result.has_prior and not self.is_refit:
                progress.phase("checking topics")
                stable = stability(problem, model.by_word(PRIOR_TOPICS), runner).tolist()
                for facts, value in zip(manifest["topics"], stable, strict=True):
                    facts[STABILITY] = value

        last, ending = result.history[-1], "Finished" if result.converged else "Stopped"
        progress.say(f"{ending} at iteration {last.iteration}: {last.describe()}")
        manifest["warnings"] = [
            *fit_warnings(result, options),
            *seeds.warnings,
            *topic_warnings(model, copy, runner, is_refit=self.is_refit),
        ]
        names = init.names if isinstance(init, Labelled) else seeds.names
        return named_topics(manifest, dict(enumerate(names)))

    def drafted_model(self, new: Draft, manifest: Manifest) -> StoredModel:
        """The model in a draft, to be read before it is published."""
        return StoredModel(Version(self.root, new.number, {"data": [new.path], **manifest}))

    def publish(self, new: Draft, manifest: Manifest, corpus: StoredCorpus) -> Version:
        return new.commit(manifest)

    def _can_resume(self, earlier: Record, call: dict[str, Any]) -> bool:
        """Another call's progress is given up only with `overwrite`."""
        if earlier.call is None:
            return False
        differences = [
            f"another {name}"
            if name in ("corpus", "init")
            else f"{name}={earlier.call.get(name)!r} (not {value!r})"
            for name, value in call.items()
            if earlier.call.get(name) != value
        ]
        if self.overwrite or not differences:
            return not differences and earlier.position is not None
        what = "re-fit" if was_refit(earlier.call) else "fit"
        if (theirs := earlier.call.get("release")) != call["release"]:
            raise ExistsError(
                f"{self.root} holds an unfinished {what} by other code: version {theirs} of "
                f"dask_apm, where this is {call['release']}; resume it with that code, or use the "
                "overwrite option to give it up"
            )
        details = "" if was_refit(earlier.call) else f" with {' and '.join(differences)}"
        raise ExistsError(
            f"{self.root} holds an unfinished {what}{details}; repeat that call to resume it, or "
            "use the overwrite option to give it up"
        )


def _facts_of(corpus: StoredCorpus) -> dict[str, Any]:
    """What a model keeps of its corpus."""
    facts = {name: corpus.version.manifest.get(name) for name in _CORPUS_FACTS}
    facts["tokenizer"] = with_hashed_lines(without_unused_words(corpus))
    return {"version": corpus.version.number, **facts}


def _remove_working_files(earlier: Record, new: Draft, work_dir: Location | None) -> None:
    """Those of killed runs. The rest of their drafts is small, and goes with the next commit."""
    data = new.root / "data"
    for folder in set(data.names()) - {new.data.name}:
        for name in filter(is_temporary_name, (data / folder).names()):
            (data / folder / name).remove()
    if work_dir and is_temporary_name(earlier.work):
        (work_dir / earlier.work).remove()


def _describe_options(options: Options) -> dict[str, Any]:
    # As a list, since their order gives the topics' numbers.
    seeds = options.seed_words and [[name, *words] for name, words in options.seed_words.items()]
    return {"release": release(), **dataclasses.asdict(options), "seed_words": seeds}


def _describe_init(init: Init) -> int | list[Any] | None:
    if init is None:
        return None
    if isinstance(init, WarmStart):
        return [*init.model.manifest["data"], init.mean_length, init.model.manifest.get("parts")]
    if isinstance(init, Labelled):
        return checksum(init.topics)
    if isinstance(init, np.ndarray):
        return checksum(init)
    topics = named_topics(init.manifest, {})["topics"]  # Names decide nothing of the start.
    facts = json.dumps([topics, init.manifest["options"]]).encode()
    return zlib.crc32(facts, checksum(init.by_word("nodes")))


def was_refit(call: dict[str, Any]) -> bool:
    """Only the `WarmStart` of a re-fit is described by a list."""
    return isinstance(call["init"], list)


def was_committed(earlier: Record, root: Location) -> bool:
    """Whether the checkpoint is that of a fit which was killed between its commit and its end."""
    return any(is_published(root, path) for path in (earlier.owner, earlier.published))
