"""One fit, from a corpus to a published model, going on from a checkpoint if there is one.

- A seed is looked up as it is, and then as the corpus's text rules would store it, so "Taxes" finds
  `tax` and "New York" finds `new_york`. One that is not among the fitted words is left out with a
  warning that says why. If a topic is left with none, a new fit is refused.
"""

import contextlib
import dataclasses
import difflib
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
from dask_apm.errors import ExistsError, InputError
from dask_apm.evidence.edges import store_evidence
from dask_apm.fitting.common.context import Context, Init, Warm, check_init
from dask_apm.fitting.common.progress import Progress
from dask_apm.fitting.fixed.fit import fit_fixed_length
from dask_apm.fitting.jobs.checks import doubts
from dask_apm.fitting.jobs.compiling import announce_compilation, compile_ahead
from dask_apm.fitting.jobs.needs import Extent, fit_needs
from dask_apm.fitting.poisson.fit import fit_poisson
from dask_apm.formulas.formula import Formula, PoissonFormula
from dask_apm.formulas.pieces.problem import Problem, check_enough_documents
from dask_apm.kernels.records import Array
from dask_apm.options import FIXED_LENGTH_MODELS, Options, flag
from dask_apm.storage.arrays import checksum
from dask_apm.storage.checkpoints import Checkpoint, Record, latest_record, take_over
from dask_apm.storage.location import Location, is_temporary_name
from dask_apm.storage.versions import Draft, Manifest, Version, draft, is_published, next_number
from dask_apm.text.rules import TextRules
from dask_apm.topics.names import checked_name
from dask_apm.topics.store import StoredModel, describe_documents, named_topics

_CORPUS_FACTS = (
    *("data", "digest", "n_words", "generated_words"),
    *("tokenizer", "text_column", "split", "n_duplicates"),
    *("origin", "n_removed", "n_corrected", "where", "cluster_column"),
)


class Seeds(NamedTuple):
    """By seeded topic."""

    names: tuple[str, ...] = ()
    places: tuple[Array, ...] = ()  # among the fitted words
    warnings: tuple[str, ...] = ()


def check_seeding(options: Options, formula: Formula, init: object) -> None:
    if not options.seed_words:
        return
    is_refit = isinstance(init, Warm)
    if init is not None and not is_refit:
        raise InputError("seed_words and init both say where the topics start; give only one")
    if not (isinstance(formula, PoissonFormula) and formula.prior):
        raise InputError(
            f"model={options.model!r} with variant={options.variant!r} cannot keep a topic with "
            "its seed words; they need the default variant, with model='apm' or 'pmrf-mixture'"
            + ". A re-fit keeps its seeds, so fit a new model"
            * is_refit
        )


def find_seeds(options: Options, corpus: StoredCorpus, chosen: Array, *, is_refit: bool) -> Seeds:
    """A re-fit goes on even if all of a topic's seeds have left the vocabulary."""
    if not options.seed_words:
        return Seeds()
    fitted = {word: place for place, word in enumerate(corpus.vocabulary.word[chosen])}
    known, places, warnings = set(corpus.vocabulary.word), [], []
    for name, given in options.seed_words.items():
        words = {own: [own] if own in known else _as_stored(own, corpus) for own in given}
        usable = {
            own: parts[0] for own, parts in words.items() if len(parts) == 1 and parts[0] in fitted
        }
        found = sorted({fitted[word] for word in usable.values()})
        reasons = "; ".join(
            f"{own!r:.80} {_why_absent(parts, known, list(fitted))}"
            for own, parts in words.items()
            if own not in usable
        )
        if not (found or is_refit):
            raise InputError(f"no seed word of {name!r:.80} is in the vocabulary: {reasons}")
        if reasons:
            warnings.append(f"some seed words of {name!r:.80} are left out: {reasons}")
        places.append(np.array(found, np.int64))
    return Seeds(tuple(map(checked_name, options.seed_words)), tuple(places), tuple(warnings))


def _as_stored(seed: str, corpus: StoredCorpus) -> list[str]:
    """The words that the corpus's text rules make of it, as "tax" of "Taxes"."""
    rules = TextRules.restore(None, corpus.version.manifest["tokenizer"])
    if rules.refusal:  # It holds counts, or was split by a function that is not at hand.
        return [seed]
    counts, found = rules.count([seed], "seed word {}".format, rules.new_tally())
    return [found[int(column)].as_py() for column in counts.indices] or [seed]


def _why_absent(parts: list[str], known: set[str], fitted: list[str]) -> str:
    word, *more = parts
    if more:
        return "is several words to this corpus (list them apart, or ingest it with that phrase)"
    if word in known:
        return "is in too few documents for min_df and max_words"
    alike = ", ".join(map(repr, difflib.get_close_matches(word.lower(), fitted, cutoff=0.75)))
    return f"is not in the corpus, which has {alike}" if alike else "is not in the corpus"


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


@dataclasses.dataclass(frozen=True)
class Admitted:
    """A corpus that the job has been found to suit."""

    corpus: StoredCorpus
    chosen: Array  # its words
    init: Init
    runner: Runner
    call: dict[str, Any]
    resumes: bool
    seeds: Seeds


@dataclasses.dataclass(frozen=True)
class Job:
    options: Options
    formula: Formula
    init: Any
    root: Location
    overwrite: bool
    runner: Runner
    progress: Progress

    def __post_init__(self) -> None:
        check_seeding(self.options, self.formula, self.init)

    def run(
        self, source: StoredCorpus | Callable[[Location], StoredCorpus], work_dir: Location | None
    ) -> Version:
        """`source` is a corpus, or stores one in the folder that it is given."""
        earlier, replaces = self.inspect()
        # Before anything is written, unless the corpus itself must be.
        admitted = self.admit(source, earlier) if isinstance(source, StoredCorpus) else None
        with self.start_draft(replaces) as new, contextlib.ExitStack() as stack:
            require_shared(new.data, self.runner)
            if self.options.model not in FIXED_LENGTH_MODELS:
                stack.enter_context(compile_ahead(self.runner))
            work = temporary_place(self.runner, work_dir or new.data, None)
            stack.callback(work.remove)
            if callable(source):
                corpus = source(work)
                earlier = latest_record(self.root)  # A running fit may have gone on meanwhile.
                admitted = self.admit(corpus, earlier)
            assert admitted is not None
            record = earlier if admitted.resumes else Record(earlier.number)
            if is_published(self.root, earlier.owner):
                record = record._replace(published=earlier.owner)
            record = record._replace(owner=new.path, work=work.name, call=admitted.call)
            checkpoint = stack.enter_context(take_over(self.root, record))
            if earlier.position is not None and not admitted.resumes:
                self.progress.say("Giving up the checkpoint of another call")
            _remove_working_files(earlier, new, work_dir)
            manifest = self._fit(admitted, new, work, checkpoint)
            work.remove()
            checkpoint.require_owned()
            return self.publish(new, manifest, admitted.corpus)

    def start_draft(self, replaces: bool) -> contextlib.AbstractContextManager[Draft]:
        return draft(self.root, "model", overwrite=replaces)

    def publish(self, new: Draft, manifest: Manifest, corpus: StoredCorpus) -> Version:
        return new.commit(manifest)

    def inspect(self) -> tuple[Record, bool]:
        """The checkpoint, and whether a model may be replaced. Refuses what it can foresee."""
        earlier = latest_record(self.root)
        # A fit that was killed between its commit and its last tidying up is still to be finished.
        own = earlier.owner, earlier.published
        replaces = self.overwrite or any(is_published(self.root, path) for path in own)
        next_number(self.root, "model", overwrite=replaces)
        can_resume(earlier, describe_options(self.options), self.root, overwrite=self.overwrite)
        return earlier, replaces

    def admit(self, corpus: StoredCorpus, earlier: Record) -> Admitted:
        options = self.options
        require_shared(corpus.version.root, self.runner)
        check_enough_documents(options.n_topics, corpus.n_documents)
        init = check_init(self.init, corpus.n_documents, options.n_topics)
        chosen = choose_words(corpus.vocabulary, options.min_df, options.max_words)
        call = describe_options(options) | describe_inputs(corpus, init)
        resumes = can_resume(earlier, call, self.root, overwrite=self.overwrite)
        needs = fit_needs(Extent.of(corpus, chosen), options, self.formula)
        seeds = find_seeds(options, corpus, chosen, is_refit=isinstance(init, Warm))
        return Admitted(corpus, chosen, init, self.runner.making_room(needs), call, resumes, seeds)

    def admit_sample(self, sample: sp.csr_array, n_documents: int) -> None:
        """Refuse counts that have yet to be stored, if the words that are sure to stay show why."""
        options = self.options
        check_enough_documents(options.n_topics, n_documents)
        check_init(self.init, n_documents, options.n_topics)
        sure = np.flatnonzero(np.bincount(sample.indices) >= max(options.min_df, 1))
        if sure.size:
            extent = Extent.of_sample(sample[:, sure], n_documents, options)
            self.runner.making_room(fit_needs(extent, options, self.formula))

    def _fit(
        self, admitted: Admitted, new: Draft, work: Location, checkpoint: Checkpoint
    ) -> Manifest:
        """Write the model's arrays to the draft, and return the manifest that describes them."""
        options, progress, data = self.options, self.progress, new.data
        corpus, chosen, runner = admitted.corpus, admitted.chosen, admitted.runner
        progress.phase("reading counts")
        copy, moments = write_working_copy(corpus, chosen, work / "tiles", runner)
        n_documents = self.formula.n_documents(moments)
        check_enough_documents(options.n_topics, n_documents, "non-empty ")
        describe_documents(corpus, copy, data, runner)
        progress.say(
            f"Fitting {options.n_topics} topic{'s' * (options.n_topics > 1)} to "
            f"{corpus.n_documents:,} documents and {chosen.size:,} of {corpus.n_words:,} words"
        )
        for message in (seeds := admitted.seeds).warnings:  # Now too, while stopping is cheap.
            progress.say(message)
        sizes = n_documents, moments.n_entries, moments.tokens
        context = Context(
            problem=Problem(options, copy, *sizes, seeds=seeds.places),
            formula=self.formula,
            moments=moments,
            runner=runner,
            progress=progress,
            corpus=corpus,
            init=admitted.init,
            words=corpus.vocabulary.word[chosen],
            data=data,
            work=work,
            checkpoint=checkpoint,
        )
        fit = fit_fixed_length if options.model in FIXED_LENGTH_MODELS else fit_poisson
        with announce_compilation(progress):
            result = fit(context)
            manifest = result.manifest(
                options, _facts_of(corpus), int(chosen.size), copy.tile_sizes
            )
            manifest |= {"metadata": corpus.metadata, "has_hashes": True}
            fitted = StoredModel(Version(self.root, new.number, {"data": [new.path], **manifest}))
            manifest["topics"] = store_evidence(fitted, copy, corpus, runner, work)

        last, ending = result.history[-1], "Converged" if result.converged else "Stopped"
        progress.say(f"{ending} at iteration {last.iteration}: {last.describe()}")
        manifest["warnings"] += [
            *seeds.warnings,
            *doubts(fitted, copy, runner, is_refit=isinstance(admitted.init, Warm)),
        ]
        return named_topics(manifest, dict(enumerate(seeds.names)))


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


def describe_options(options: Options) -> dict[str, Any]:
    # As a list, since their order gives the topics' numbers.
    seeds = options.seed_words and [[name, *words] for name, words in options.seed_words.items()]
    return {"release": release(), **dataclasses.asdict(options), "seed_words": seeds}


def describe_inputs(corpus: StoredCorpus, init: Init) -> dict[str, Any]:
    """By their content, since a store may be moved, or ingested again."""
    return {"corpus": [corpus.n_documents, corpus.version.manifest["digest"]], "init": _mark(init)}


def is_refit(call: dict[str, Any]) -> bool:
    return isinstance(call["init"], list)


def _mark(init: Init) -> int | list[Any] | None:
    if init is None:
        return None
    if isinstance(init, Warm):
        return [*init.model.manifest["data"], init.mean_length]
    if isinstance(init, np.ndarray):
        return checksum(init)
    topics = named_topics(init.manifest, {})["topics"]  # Names decide nothing of the start.
    facts = json.dumps([topics, init.manifest["options"]]).encode()
    return zlib.crc32(facts, checksum(init.by_word("nodes")))


def can_resume(record: Record, call: dict[str, Any], root: Location, *, overwrite: bool) -> bool:
    """Another call's progress is given up only with `overwrite`."""
    if record.call is None:
        return False
    if (theirs := record.call.get("release")) != call["release"] and not overwrite:
        raise ExistsError(
            f"{root} holds an unfinished {'re-fit' if is_refit(record.call) else 'fit'} by other "
            f"code: version {theirs} of dask_apm, where this is {call['release']}; resume it with "
            "that code, or use the overwrite option to give it up"
        )
    differences = [
        _difference(name, record.call.get(name), value)
        for name, value in call.items()
        if record.call.get(name) != value
    ]
    if differences and not overwrite:
        what = "re-fit" if is_refit(record.call) else f"fit with {' and '.join(differences)}"
        raise ExistsError(
            f"{root} holds an unfinished {what}; repeat that call to resume it, or use the "
            "overwrite option to give it up"
        )
    return not differences and record.position is not None


def _difference(name: str, old: Any, new: Any) -> str:
    return f"another {name}" if name in ("corpus", "init") else f"{name}={old!r} (not {new!r})"
