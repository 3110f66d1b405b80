"""What each command does. It returns its result as plain data and as text, or as facts to list."""

import contextlib
import json
import tempfile
from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from dask_apm.api import choice, editing
from dask_apm.api import corpus as corpora
from dask_apm.api import evaluate as evaluations
from dask_apm.api.compare import compare as compare_models
from dask_apm.api.contrast import contrast as contrast_groups
from dask_apm.api.fit import fit as fit_model
from dask_apm.api.model import Model, open_model
from dask_apm.api.partition import perplexity
from dask_apm.api.refit import run_refit
from dask_apm.cli.arguments import parse
from dask_apm.cli.docstrings import library_docstrings
from dask_apm.cli.dry_run import plan_fit
from dask_apm.cli.explore import MODEL, PAGE, Exploration, Explored
from dask_apm.cli.export import export_model, export_transformed
from dask_apm.cli.selecting import selected
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import InputError, StoreError
from dask_apm.evaluate.coherence import MAX_TOP
from dask_apm.fitting.jobs.fit import Execution
from dask_apm.options import Annealing, Options, by_name, whole_number
from dask_apm.report import text
from dask_apm.report.escapes import printable
from dask_apm.report.pictures import picture_path
from dask_apm.report.results import format_effects, format_scores, score_facts
from dask_apm.storage.location import Location, names_local
from dask_apm.storage.versions import kind_of, open_version, version_numbers
from dask_apm.topics.store import StoredModel
from dask_apm.topics.tables import graph_min_z, word_position

Facts: TypeAlias = dict[str, Any]

_OPEN = "Open the report in a browser: {}"


class Output(NamedTuple):
    data: Any
    text: str


@dataclass(frozen=True)
class _GivenPath:
    """Marks a string as a path. pathlib would spoil a URL."""

    text: str

    def __fspath__(self) -> str:
        return self.text

    __str__ = __fspath__


def run(args: Namespace) -> Output:
    """With the client that the flags ask for as the current one."""
    address, n_workers = getattr(args, "scheduler", None), getattr(args, "workers", None)
    if n_workers is not None:
        whole_number("workers", n_workers, 1)
    is_dry = getattr(args, "dry_run", False)
    with tidy_on_sigterm(), contextlib.ExitStack() as stack:
        if address is not None or (n_workers and not is_dry):
            from dask_apm.engine.launch import connect, start_workers

            stack.enter_context(start_workers(n_workers) if n_workers else connect(args.scheduler))
        result = plan_fit(args) if is_dry else _command(args)
    return result if isinstance(result, Output) else Output(result, text.format_facts(result))


def _command(args: Namespace) -> Any:
    return globals()[args.command.replace("-", "_")](args)


def _options(args: Namespace, *used: str) -> dict[str, Any]:
    """The flags that go on to a public function, under their own names."""
    own = {"command", "json", "scheduler", "workers", "dry_run", "where", *used}
    return {name: value for name, value in vars(args).items() if name not in own}


def _model(args: Namespace) -> Model:
    return open_model(args.model, storage_options=args.storage_options)


def ingest(args: Namespace) -> Facts:
    paths = [_GivenPath(source) for source in args.sources]
    corpus = corpora.ingest(paths, args.store, **_options(args, "sources", "store"))
    totals = text.corpus_totals(corpus._stored)
    if corpus._appended is None:
        with contextlib.suppress(StoreError):  # It is stored, whether or not it can be read now.
            return text.corpus_facts(corpus._stored)
        return totals
    counted = corpus._appended._asdict()
    if not args.replace:
        del counted["n_corrected_documents"], counted["n_removed_documents"]
    dropped = counted.pop("dropped")
    return totals | counted | ({"dropped": dropped} if dropped else {})


def remove(args: Namespace) -> Facts:
    old, new = editing.run_removal(args.store, where=args.where, **_options(args, "store"))
    return text.corpus_totals(new) | {"n_removed_documents": old.n_documents - new.n_documents}


def compact(args: Namespace) -> Facts:
    corpus = editing.compact(args.store, **_options(args, "store"))
    return text.corpus_totals(corpus._stored)


def info(args: Namespace) -> Facts:
    root = Location.of(args.store, args.storage_options)
    if kind_of(root) != "model" or args.where is not None:
        corpus = corpora.open_corpus(args.store, storage_options=args.storage_options)
        return text.corpus_facts(
            (corpus if args.where is None else corpus.where(args.where))._stored
        )
    model, kept = StoredModel(open_version(root, "model")), version_numbers(root)
    facts = text.model_facts(model) | text.cleaning_facts(model.manifest["corpus"])
    return facts | ({"kept_versions": kept} if len(kept) > 1 else {})


def fit(args: Namespace) -> Output:
    model = fit_model(selected(args.store, args), **_options(args, "store"))
    return Output(text.model_facts(model._stored), repr(model))


def choose_topics(args: Namespace) -> Output:
    numbers = [number for listed in args.n_topics for number in listed]
    options = _options(args, "store", "n_topics")
    table = choice.choose_topics(selected(args.store, args), numbers, **options)
    return Output(text.records(table), text.format_choice(table))


def refit(args: Namespace) -> Output:
    own = ("store", "out", "keep", "words", "work_dir", "memory", "storage_options", "progress")
    given = {"keep": args.keep, "words": args.words, "overrides": _options(args, *own)}
    outcome = run_refit(
        selected(args.store, args), args.out, by_name(Execution.of, vars(args)), **given
    )
    manifest = outcome.model.manifest
    facts = {
        "outcome": "refitted" if outcome.is_new else "unchanged",
        **text.model_facts(outcome.model),
        "warnings": manifest["warnings"] if outcome.is_new else [],
        "changes": manifest["changes"] if outcome.is_new else None,
    }
    return Output(facts, str(outcome))


def compare(args: Namespace) -> Output:
    comparison = compare_models(**_options(args))
    return Output(comparison._facts, repr(comparison))


def topics(args: Namespace) -> Output:
    sizes = whole_number("n_words", args.n_words, 0), whole_number("n_edges", args.n_edges, 0)
    model = _model(args)._stored
    min_z = graph_min_z(model, args.min_z)
    facts = text.topic_facts(model, *sizes, args.sign, args.by, min_z)
    sign = args.sign if args.n_edges else None
    return Output(facts, text.format_topics(model, facts, sign, min_z))


def rename(args: Namespace) -> Output:
    pairs: list[tuple[int, str | None]] = [(topic, None) for topic in args.clear]
    for given in args.names:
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
    model = _model(args).rename(dict(pairs))
    lines = [f"{topic:3}  {printable(name)}" for topic, name in enumerate(model.names)]
    return Output(text.model_facts(model._stored), "\n".join(lines))


def contrast(args: Namespace) -> Output:
    if (args.plot is None) != (args.word is None):
        raise InputError("a plot needs both --plot, its file, and --word, the word to draw")
    model = _model(args)
    if args.plot is not None:  # A slip would otherwise waste the work.
        picture = picture_path(args.plot)
        word_position(model._stored.words.tolist(), args.word)
    options = _options(args, "model", "store", "plot", "word")
    found = contrast_groups(model, selected(args.store, args), **options)
    if args.plot is not None:
        found.plot(args.word).savefig(picture, dpi=150)
    tables = {"edges": found.edges, "words": found.words} if args.json else {}
    return Output(
        found._found.facts | {name: text.records(own) for name, own in tables.items()}, repr(found)
    )


def effects(args: Namespace) -> Output:
    from dask_apm.api.effects import effects  # Other commands need not wait for formulaic.

    model = _model(args)
    table = effects(model, where=args.where, **_options(args, "model"))
    return Output(
        table.attrs | {"effects": text.records(table)}, format_effects(table, model.names)
    )


def export(args: Namespace) -> Facts:
    return export_model(_model(args)._stored, args)


def transform(args: Namespace) -> Facts:
    model, request = _model(args), _options(args, "model", "store", "file", "format", "overwrite")
    pin = partial(model._pin, selected(_GivenPath(args.store), args), request)
    return export_transformed(model._stored, pin, args)


def report(args: Namespace) -> Output:
    corpus = selected(None if args.corpus is None else _GivenPath(args.corpus), args)
    options = _options(args, "model", "file", "corpus")
    page = _model(args).report(args.file, corpus=corpus, **options)
    return Output({"file": str(page)}, _OPEN.format(page.as_uri()))


def evaluate(args: Namespace) -> Output:
    if args.store is None and args.scores is None:
        raise InputError("nothing to evaluate on: give a STORE of documents, --scores, or both")
    store = selected(args.store, args)
    effort, model, results = vars(by_name(Annealing, vars(args))), _model(args), {}
    if args.scores is not None:  # First, since it is quick and its file may be refused.
        results["evocation"] = evaluations.evocation(model, args.scores, m=args.m, by=args.by)
    if args.store is not None:
        own = "model", "store", "top", "n_masks", "scores", "m", "by", "coherence_by"
        request = _options(args, *own, *effort)
        corpus = corpora.Corpus(model._pin(store, request, is_split=True))
        masks = {"top": args.top, "n_masks": args.n_masks, "seed": args.seed}
        results["word_prediction"] = evaluations.word_prediction(model, corpus, **masks)
        n_words = min(max(args.top, 2), MAX_TOP)
        results["coherence"] = evaluations.coherence(
            model, corpus, top=n_words, by=args.coherence_by
        )
        results["pseudo_likelihood"] = evaluations.pseudo_likelihood(model, corpus)
        if model._stored.is_fixed_length:
            results["perplexity"] = perplexity(model, corpus, **effort)
    facts = {name: score_facts(result) for name, result in results.items()}
    return Output(facts, format_scores(facts))


def explore(args: Namespace) -> Output:
    if not names_local(args.out):
        raise InputError("--out must be a local folder, since a browser opens the page there")
    args.out = args.out.removeprefix("file://")
    found = _explore(args, Path(args.out, PAGE).expanduser())
    listed = _listed_topics(args)
    facts = {"file": str(found.page), "decisions": found.decisions, "commands": found.commands}
    decided = "\n".join(map(text.paragraph, found.decisions))
    parts = listed.text, decided, _repeating(found), _OPEN.format(found.page.as_uri())
    return Output(facts | {"topics": listed.data}, "\n\n".join(filter(None, parts)))


def demo(args: Namespace) -> Output:
    from dask_apm.report.page.writing import page_path

    Options(args.n_topics)  # Refuse bad values before the work.
    page, documents = page_path(args.report, args.overwrite), library_docstrings()
    title = f"Topics in {len(documents):,} docstrings of Python's standard library"
    with tempfile.TemporaryDirectory(prefix="dask-apm-") as scratch:
        source = f"{(args.out or scratch).rstrip('/')}/docstrings.jsonl"
        Location.of(source).put("".join(f"{json.dumps(own)}\n" for own in documents).encode())
        own = parse(["explore", source, f"--out={args.out or scratch}", "--title", title])
        vars(own).update(_options(args, "out", "report"))
        found, listed = _explore(own, page), _listed_topics(own)
    parts = title, listed.text, args.out and _repeating(found), _OPEN.format(found.page.as_uri())
    return Output(listed.data, "\n\n".join(filter(None, parts)))


def _explore(args: Namespace, page: Path) -> Explored:
    return Exploration(args, page, _command).run([_GivenPath(own) for own in args.sources])


def _listed_topics(args: Namespace) -> Output:
    """Those of an exploration."""
    model = open_model(f"{args.out}/{MODEL}", storage_options=args.storage_options)._stored
    min_z = graph_min_z(model)
    facts = text.topic_facts(model, 10, 8, "positive", "relevance", min_z)
    return Output(facts, text.format_topics(model, facts, "positive", min_z))


def _repeating(found: Explored) -> str:
    return "\n  ".join(["These commands do the same:", *map(printable, found.commands)])
