"""What each command does. It returns its result as plain data and as text."""

import contextlib
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dask_apm.api import corpus as corpora
from dask_apm.api import evaluate as evaluations
from dask_apm.api.fit import fit as fit_model
from dask_apm.api.model import Model, open_model
from dask_apm.api.partition import perplexity
from dask_apm.api.refit import run_refit
from dask_apm.cli.docstrings import library_docstrings
from dask_apm.cli.dry_run import plan_fit
from dask_apm.cli.export import export_model, export_transformed
from dask_apm.engine.choosing import choose_runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import InputError
from dask_apm.evaluate.coherence import MAX_TOP
from dask_apm.options import Annealing, Options, whole_number
from dask_apm.report import text
from dask_apm.report.scores import format_scores, score_facts
from dask_apm.storage.location import Location
from dask_apm.storage.versions import kind_of, version_numbers


class Result(NamedTuple):
    data: Any
    text: str


@dataclass(frozen=True)
class _Path:
    """Marks a string as a path. pathlib would spoil a URL."""

    text: str

    def __fspath__(self) -> str:
        return self.text

    __str__ = __fspath__


def run(command: str, **options: Any) -> Result:
    """With the client that the options ask for as the current one."""
    address, n_workers = options.pop("scheduler", None), options.pop("workers", None)
    if n_workers is not None:
        whole_number("workers", n_workers, 1)
    if options.pop("dry_run", False):
        command, options["n_workers"], n_workers = "dry_run", n_workers, None
    with tidy_on_sigterm(), contextlib.ExitStack() as stack:
        if address is not None or n_workers:
            from dask_apm.engine.launch import connect, start_workers

            stack.enter_context(start_workers(n_workers) if n_workers else connect(address))
        result: Result = globals()[command](**options)
        return result


def ingest(sources: list[str], store: str, **options: Any) -> Result:
    paths = [_Path(source) for source in sources]
    corpus = corpora.ingest(paths, store, **options)
    if corpus._appended is None:
        return info(store, options["storage_options"])
    facts = text.corpus_totals(corpus._stored) | corpus._appended._asdict()
    return Result(facts, text.format_facts(facts))


def info(store: str, storage_options: dict[str, Any] | None = None) -> Result:
    if kind_of(root := Location.of(store, storage_options)) == "model":
        facts = text.model_facts(open_model(store, storage_options=storage_options)._stored)
        if len(kept := version_numbers(root)) > 1:
            facts["kept_versions"] = kept
    else:
        corpus = corpora.open_corpus(store, storage_options=storage_options)
        facts = text.corpus_facts(corpus._stored)
    return Result(facts, text.format_facts(facts))


def fit(store: str, out: str, **options: Any) -> Result:
    model = fit_model(store, out=out, **options)
    return Result(text.model_facts(model._stored), repr(model))


def refit(
    store: str,
    out: str,
    keep: int,
    words: str | None,
    work_dir: str | None,
    memory: str | None,
    storage_options: dict[str, Any] | None,
    progress: bool,
    **overrides: Any,
) -> Result:
    outcome = run_refit(
        store, out, keep, words, work_dir, None, memory, storage_options, progress, overrides
    )
    manifest = outcome.model.manifest
    facts = {
        "outcome": "refitted" if outcome.is_new else "unchanged",
        **text.model_facts(outcome.model),
        "warnings": manifest["warnings"] if outcome.is_new else [],
        "changes": manifest["changes"] if outcome.is_new else None,
    }
    return Result(facts, str(outcome))


def dry_run(store: str, out: str, n_workers: int | None, **options: Any) -> Result:
    facts = plan_fit(store, out, n_workers, options)
    return Result(facts, text.format_facts(facts))


def topics(
    store: str, n_words: int, n_edges: int, sign: str, storage_options: dict[str, Any] | None
) -> Result:
    sizes = whole_number("n_words", n_words, 0), whole_number("n_edges", n_edges, 0)
    return _topics(open_model(store, storage_options=storage_options), *sizes, sign)


def export(store: str, storage_options: dict[str, Any] | None, **options: Any) -> Result:
    facts = export_model(open_model(store, storage_options=storage_options)._stored, **options)
    return Result(facts, text.format_facts(facts))


def transform(
    model: str,
    store: str,
    file: str,
    format: str | None,
    overwrite: bool,
    words: str | None,
    storage_options: dict[str, Any] | None,
    **reading: Any,
) -> Result:
    fitted = open_model(model, storage_options=storage_options)
    pin = partial(fitted._pin, _Path(store), words, storage_options, reading)
    facts = export_transformed(fitted._stored, pin, file, format, overwrite)
    return Result(facts, text.format_facts(facts))


def report(model: str, file: str, storage_options: dict[str, Any] | None, **options: Any) -> Result:
    if options["corpus"] is not None:
        options["corpus"] = _Path(options["corpus"])
    fitted = open_model(model, storage_options=storage_options)
    path = fitted.report(file, storage_options=storage_options, **options)
    return Result({"file": str(path)}, _announce(path))


def _announce(page: Path) -> str:
    return f"Open the report in a browser: {page.as_uri()}"


def evaluate(
    model: str,
    store: str | None,
    words: str | None,
    top: int,
    n_masks: int | None,
    seed: int,
    n_chains: int,
    n_sweeps: int,
    scores: str | None,
    m: int,
    by: str,
    storage_options: dict[str, Any] | None,
    **reading: Any,
) -> Result:
    if store is None and scores is None:
        raise InputError("nothing to evaluate on: give a STORE of documents, --scores, or both")
    effort = vars(Annealing(n_chains, n_sweeps, seed))
    fitted, results = open_model(model, storage_options=storage_options), {}
    if scores is not None:  # First, since it is quick and its file may be refused.
        results["evocation"] = evaluations.evocation(fitted, scores, m=m, by=by)
    if store is not None:
        stored, _ = evaluations.shared_corpus(
            store, fitted.dataset, words, choose_runner(), storage_options, **reading
        )
        corpus = corpora.Corpus(stored)
        results["word_prediction"] = evaluations.word_prediction(
            fitted, corpus, top=top, n_masks=n_masks, seed=seed
        )
        n_words = min(max(top, 2), MAX_TOP)
        results["coherence"] = evaluations.coherence(fitted, corpus, top=n_words)
        results["pseudo_likelihood"] = evaluations.pseudo_likelihood(fitted, corpus)
        if fitted._stored.is_fixed_length:
            results["perplexity"] = perplexity(fitted, corpus, **effort)
    facts = {name: score_facts(result) for name, result in results.items()}
    return Result(facts, format_scores(facts))


def demo(n_topics: int, out: str | None, report: str, overwrite: bool, progress: bool) -> Result:
    from dask_apm.report.page.writing import page_path

    Options(n_topics)  # Refuse bad values before the work.
    page = page_path(report, overwrite)
    with tempfile.TemporaryDirectory(prefix="dask-apm-") as scratch:
        folder, documents = Location.of(out or scratch), library_docstrings()
        root = folder / "corpus.zarr"
        corpora.ingest(documents, root.url, overwrite=overwrite, progress=progress)
        model = fit_model(
            root.url,
            n_topics,
            out=(folder / "model.zarr").url,
            overwrite=overwrite,
            progress=progress,
        )
        result = _topics(model, 10, 8, "positive")
        page = model.report(page, corpus=root.url, overwrite=overwrite)
    heading = f"Topics in {len(documents):,} docstrings of Python's standard library"
    return result._replace(text=f"{heading}\n\n{result.text}\n\n{_announce(page)}")


def _topics(model: Model, n_words: int, n_edges: int, sign: str) -> Result:
    facts = text.topic_facts(model._stored, n_words, n_edges, sign)
    return Result(facts, text.format_topics(facts))
