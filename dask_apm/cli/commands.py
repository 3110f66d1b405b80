"""What each command does with its arguments. It returns its result as data and as text.

The options of a public function are passed on as they are.
"""

import contextlib
import json
import tempfile
from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import dask.system

import dask_apm
from dask_apm.api.corpus import run_removal
from dask_apm.api.fit import options_and_init, run_refit
from dask_apm.api.model import Model
from dask_apm.api.resolving import location_of, resolve_corpus
from dask_apm.cli.demo import library_docstrings
from dask_apm.engine import Runner
from dask_apm.engine.memory import Needs, Resources, machine_memory
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import InputError, StoreError
from dask_apm.evaluate.coherence import MAX_TOP
from dask_apm.fitting.common.progress import report_progress
from dask_apm.fitting.jobs.fit import Execution, Job
from dask_apm.fitting.jobs.needs import Extent, fit_needs, plan_facts
from dask_apm.formulas.lookup import formula_for
from dask_apm.ingest_options import SourceOptions, option_names
from dask_apm.options import Annealing, Options, by_name, whole_number
from dask_apm.reading.arrays import sample_zarr_array
from dask_apm.reading.formats import zarr_format
from dask_apm.reading.request import Request
from dask_apm.report import exports, text
from dask_apm.report.escapes import printable
from dask_apm.report.pictures import picture_path
from dask_apm.report.results import format_effects, format_prevalence, format_scores, score_facts
from dask_apm.storage.location import Location
from dask_apm.storage.versions import kind_of, open_version, version_numbers
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import graph_min_z, word_position

#: A result that is printed as a list of names and values.
Facts: TypeAlias = dict[str, Any]
#: A command's arguments by name, less those that its function names.
_Options: TypeAlias = dict[str, Any]

_OPEN = "Open the report in a browser: {}"


class Output(NamedTuple):
    data: Any
    text: str

    def as_json(self) -> str:
        return json.dumps(self.data, default=text.records)  # The data may hold DataFrames.


@dataclass(frozen=True)
class _GivenPath:
    """Marks a string as a path. pathlib would spoil a URL."""

    text: str

    def __fspath__(self) -> str:
        return self.text

    __str__ = __fspath__


def run(args: Namespace) -> Output:
    """With the client that the flags ask for as the current one."""
    options = {name: value for name, value in vars(args).items() if name != "json"}
    command = globals()[options.pop("command").replace("-", "_")]
    address, n_workers = options.pop("scheduler", None), options.pop("workers", None)
    if n_workers is not None:
        whole_number("workers", n_workers, 1)
    if options.pop("dry_run", False):  # Its workers are imagined.
        command, n_workers = partial(_dry_run, n_workers), None
    with tidy_on_sigterm(), contextlib.ExitStack() as stack:
        if address is not None or n_workers:
            from dask_apm.engine.launch import connect, start_workers

            stack.enter_context(start_workers(n_workers) if n_workers else connect(address))
        result = command(**options)
    return result if isinstance(result, Output) else Output(result, text.format_facts(result))


def _open(model: str, options: _Options) -> Model:
    return dask_apm.open_model(model, storage_options=options["storage_options"])


def _selected(source: Any, where: str | None, options: _Options) -> Any:
    """Without ``--where``, `source` as it is. With it, `source` must be a corpus store."""
    if where is None:
        return source
    if source is None:
        raise InputError("--where selects documents, and no corpus is given")
    return dask_apm.open_corpus(source, storage_options=options["storage_options"]).where(where)


def ingest(sources: list[str], store: str, **options: Any) -> Facts:
    corpus = dask_apm.ingest(list(map(_GivenPath, sources)), store, **options)
    totals = text.corpus_totals(corpus._stored)
    if corpus._appended is None:
        with contextlib.suppress(StoreError):  # It is stored, whether or not it can be read now.
            return text.corpus_facts(corpus._stored)
        return totals
    counted = corpus._appended._asdict()
    if not options.get("replace"):
        del counted["n_corrected_documents"], counted["n_removed_documents"]
    dropped = counted.pop("dropped")
    return totals | counted | ({"dropped": dropped} if dropped else {})


def remove(**options: Any) -> Facts:
    old, new = run_removal(**options)
    return text.corpus_totals(new) | {"n_removed_documents": old.n_documents - new.n_documents}


def compact(**options: Any) -> Facts:
    return text.corpus_totals(dask_apm.compact(**options)._stored)


def info(store: str, where: str | None, **options: Any) -> Facts:
    root = Location.of(store, **options)
    if kind_of(root) != "model" or where is not None:
        corpus = dask_apm.open_corpus(store, **options)
        return text.corpus_facts((corpus if where is None else corpus.where(where))._stored)
    model, kept = StoredModel(open_version(root, "model")), version_numbers(root)
    facts = text.model_facts(model) | text.cleaning_facts(model.manifest["corpus"])
    return facts | ({"kept_versions": kept} if len(kept) > 1 else {})


def fit(store: str, where: str | None, **options: Any) -> Output:
    model = dask_apm.fit(_selected(store, where, options), **options)
    return Output(text.model_facts(model._stored), repr(model))


def _dry_run(n_workers: int | None, store: str, where: str | None, **options: Any) -> Facts:
    return plan_fit(_selected(store, where, options), options, n_workers)


def choose_topics(
    store: str, where: str | None, n_topics: list[list[int]], **options: Any
) -> Output:
    numbers = [number for listed in n_topics for number in listed]
    table = dask_apm.choose_topics(_selected(store, where, options), numbers, **options)
    return Output(table, text.format_choice(table))


def refit(
    store: str, out: str, where: str | None, keep: int, words: str | None, **options: Any
) -> Output:
    corpus = _selected(store, where, options)
    names = "work_dir", "memory", "storage_options", "progress"
    execution = Execution.of(**{name: options.pop(name) for name in names})
    outcome = run_refit(corpus, out, execution, keep=keep, words=words, overrides=options)
    manifest = outcome.model.manifest
    facts = {
        "outcome": "refitted" if outcome.is_new else "unchanged",
        **text.model_facts(outcome.model),
        "warnings": manifest["warnings"] if outcome.is_new else [],
        "changes": manifest["changes"] if outcome.is_new else None,
    }
    return Output(facts, str(outcome))


def compare(**options: Any) -> Output:
    comparison = dask_apm.compare(**options)
    return Output(comparison._facts, repr(comparison))


def topics(model: str, n_words: int, n_edges: int, **options: Any) -> Output:
    sizes = whole_number("n_words", n_words, 0), whole_number("n_edges", n_edges, 0)
    return _topics(_open(model, options), *sizes, options["sign"], options["by"], options["min_z"])


def _topics(
    model: Model, n_words: int, n_edges: int, sign: str, by: str, given_z: float | None
) -> Output:
    min_z = graph_min_z(model._stored, given_z)
    facts = text.topic_facts(model._stored, n_words, n_edges, sign, by, min_z)
    return Output(facts, text.format_topics(model._stored, facts, sign if n_edges else None, min_z))


def rename(model: str, names: list[str], clear: list[int], **options: Any) -> Output:
    pairs: list[tuple[int, str | None]] = [(topic, None) for topic in clear]
    for given in names:
        topic, sign, name = given.partition("=")
        if not (sign and topic.isdecimal()):
            raise InputError(
                f"expected a topic's number and its name, as in 0=Energy, got {given!r:.80}; a "
                "name with spaces needs quotes"
            )
        pairs.append((int(topic), name))
    if not pairs:
        raise InputError("nothing to rename: give names as in 0=Energy, or --clear")
    if len(dict(pairs)) < len(pairs):
        raise InputError("a topic is given more than once")
    renamed = _open(model, options).rename(dict(pairs))
    lines = [f"{topic:3}  {printable(name)}" for topic, name in enumerate(renamed.names)]
    return Output(text.model_facts(renamed._stored), "\n".join(lines))


def merge(model: str, topics: list[list[int]], **options: Any) -> Output:
    return _topics(
        _open(model, options).merge(topics, **options), 10, 5, "positive", "relevance", None
    )


def similar_topics(model: str, n_pairs: int, **options: Any) -> Output:
    opened = _open(model, options)
    table = opened.similar_topics().head(whole_number("n_pairs", n_pairs, 0))
    return Output(table, text.format_similar(table, opened.names))


def contrast(
    model: str, store: str, where: str | None, plot: str | None, word: Any, **options: Any
) -> Output:
    if (plot is None) != (word is None):
        raise InputError("a plot needs both --plot, its file, and --word, the word to draw")
    opened = _open(model, options)
    if plot is not None:  # A slip would otherwise waste the work.
        picture = picture_path(plot)
        word_position(opened._stored.words.tolist(), word)
    found = dask_apm.contrast(opened, _selected(store, where, options), **options)
    if plot is not None:
        found.plot(word).savefig(picture, dpi=150)
    return Output(found._found.facts | {"edges": found.edges, "words": found.words}, repr(found))


def effects(model: str, **options: Any) -> Output:
    opened = _open(model, options)
    table = dask_apm.effects(opened, **options)
    return Output(table.attrs | {"effects": table}, format_effects(table, opened.names))


def prevalence(model: str, **options: Any) -> Output:
    opened = _open(model, options)
    table = dask_apm.prevalence(opened, **options)
    dates = table.select_dtypes("datetime").astype(str)
    data = table.attrs | {"prevalence": table.assign(**dates.to_dict("series"))}
    return Output(data, format_prevalence(table, opened.names))


def export(model: str, file: str, overwrite: bool, **options: Any) -> Facts:
    choices = by_name(exports.ExportChoices, options)
    return exports.export_model(_open(model, options)._stored, file, choices, overwrite=overwrite)


def transform(
    model: str, store: str, file: str, where: str | None, overwrite: bool, **options: Any
) -> Facts:
    opened, form = _open(model, options), options.pop("format")
    options["format"] = options.pop("source_format")
    pin = partial(opened._pin, _selected(_GivenPath(store), where, options), options)
    return exports.export_transformed(opened._stored, pin, file, form, overwrite=overwrite)


def report(model: str, file: str, corpus: str | None, where: str | None, **options: Any) -> Output:
    source = _selected(None if corpus is None else _GivenPath(corpus), where, options)
    page = _open(model, options).report(file, corpus=source, **options)
    return Output({"file": str(page)}, _OPEN.format(page.as_uri()))


def evaluate(
    model: str, store: str | None, where: str | None, scores: str | None, top: int, **options: Any
) -> Output:
    if store is None and scores is None:
        raise InputError("nothing to evaluate on: give a STORE of documents, --scores, or both")
    source, annealing = _selected(store, where, options), by_name(Annealing, options)
    opened, results = _open(model, options), {}
    if scores is not None:  # First, since it is quick and its file may be refused.
        results["evocation"] = dask_apm.evocation(opened, scores, m=options["m"], by=options["by"])
    if store is not None:
        reading = {name: options[name] for name in option_names(SourceOptions) if name in options}
        corpus = dask_apm.Corpus(opened._pin(source, reading, is_split=True))
        results["word_prediction"] = dask_apm.word_prediction(
            opened, corpus, top=top, n_masks=options["n_masks"], seed=annealing.seed
        )
        results["coherence"] = dask_apm.coherence(
            opened, corpus, top=min(max(top, 2), MAX_TOP), by=options["coherence_by"]
        )
        results["pseudo_likelihood"] = dask_apm.pseudo_likelihood(opened, corpus)
        if opened._stored.is_fixed_length:
            results["perplexity"] = dask_apm.perplexity(opened, corpus, **vars(annealing))
    facts = {name: score_facts(result) for name, result in results.items()}
    return Output(facts, format_scores(facts))


def explore(sources: list[str], out: str, **options: Any) -> Output:
    from dask_apm.api.exploration import page_in  # Other commands need not wait for it.

    listed, facts = _explore(sources, out, page_in(out, "--out"), **options)
    decided = "\n".join(map(text.paragraph, facts["decisions"]))
    parts = listed.text, decided, *_closing(facts)
    return Output(facts | {"topics": listed.data}, "\n\n".join(filter(None, parts)))


def demo(n_topics: int, out: str | None, report: str, **options: Any) -> Output:
    from dask_apm.report.page.writing import page_path

    Options(n_topics)  # Refuse bad values before the work.
    page, documents = page_path(report, options["overwrite"]), library_docstrings()
    title = f"Topics in {len(documents):,} docstrings of Python's standard library"
    with tempfile.TemporaryDirectory(prefix="dask-apm-") as scratch:
        source = f"{(out or scratch).rstrip('/')}/docstrings.jsonl"
        Location.of(source).put("".join(f"{json.dumps(row)}\n" for row in documents).encode())
        listed, facts = _explore([source], out or scratch, page, n_topics, None, title, **options)
    repeating, opening = _closing(facts)
    parts = title, listed.text, out and repeating, opening
    return Output(listed.data, "\n\n".join(filter(None, parts)))


def _explore(
    sources: list[str],
    out: str,
    page: Path,
    n_topics: int | None,
    language: str | None,
    title: str | None,
    **options: Any,
) -> tuple[Output, Facts]:
    """The topics, and what was done."""
    from dask_apm.api.exploration import Exploration

    done = Exploration(list(map(_GivenPath, sources)), out, options, is_command=True)
    model = done.run(n_topics, language, title, page)
    facts = {"file": str(page.absolute()), "decisions": done.decisions, "commands": done.commands}
    return _topics(model, 10, 8, "positive", "relevance", None), facts


def _closing(facts: Facts) -> tuple[str, str]:
    repeating = "\n  ".join(["These commands do the same:", *map(printable, facts["commands"])])
    return repeating, _OPEN.format(Path(facts["file"]).as_uri())


def plan_fit(store: Any, given: dict[str, Any], n_workers: int | None) -> dict[str, Any]:
    """`given` has the options of `fit`. Refuses what can be foreseen with no writing."""
    runner, _, secrets, shows_progress = by_name(Execution.of, given)
    options, init = options_and_init(store, given, runner)
    if n_workers:
        runner = _Imagined(runner.memory, n_workers)
    source, root = location_of(store, secrets), Location.of(given["out"], secrets)
    with report_progress(options.max_iter, enabled=shows_progress) as progress:
        runner.wait_for_workers(progress.warn)
    formula = formula_for(options)
    job = Job(options, formula, init, root, given["overwrite"], runner, progress)
    earlier, _ = job.check_destination()
    if source and zarr_format(source) == "array":
        sample = sample_zarr_array(source)
        job.check_sample(*sample)
        extent, resumes = Extent.of_sample(*sample, options), {}
    else:
        request = Request(words=given["words"], storage_options=secrets)
        corpus = resolve_corpus(store, request, Runner())
        inputs = job.check_inputs(corpus, earlier)
        resumes = {"resumes": inputs.resumes}
        extent = Extent.of(corpus, inputs.chosen)
    resources = runner.making_room(fit_needs(extent, options, formula)).resources()
    return plan_facts(extent, options, formula, resources) | resumes


class _Imagined(Runner):
    """Workers that are not started. Any beyond this machine's cores are on machines like it."""

    def resources(self) -> Resources:
        limit = machine_memory() // min(self.threads, dask.system.CPU_COUNT)
        return Resources(self.threads, 1, self.threads, limit, self.memory)

    def making_room(self, needs: Needs) -> Runner:
        needs.require(self.resources(), "a worker")
        return self
