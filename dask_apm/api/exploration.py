"""The steps of `explore`: it ingests, chooses the number of topics, fits, and writes the page.

Each step decides what the user left open, and notes the decision and the command that repeats it.
"""

import contextlib
import os
import shlex
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dask_apm.api.corpus import ingest
from dask_apm.api.fit import fit, run_choice, run_refit
from dask_apm.api.model import Model, open_model
from dask_apm.api.resuming import CORPUS, MODEL, ExploredFolder, Given, flags, source_checksum
from dask_apm.corpus_store.clusters import alike_columns, with_cluster_column
from dask_apm.corpus_store.editing import compact_corpus, remove_hashed, removed_ids
from dask_apm.corpus_store.ingesting.survey import REPEATED, survey
from dask_apm.corpus_store.metadata import thread_name
from dask_apm.engine import choose_runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import InputError, InputTypeError
from dask_apm.fitting.jobs.choice import recommend
from dask_apm.fitting.jobs.compiling import compile_ahead
from dask_apm.fitting.jobs.fit import Execution
from dask_apm.ingest_options import EXPLORE_FIT_OPTIONS, ExploreOptions, option_names, require_known
from dask_apm.options import N_SEEDS, Options, flag
from dask_apm.reading.finding import paths_in
from dask_apm.reading.request import Request, covariates_in
from dask_apm.report.escapes import printable
from dask_apm.report.page.writing import page_path
from dask_apm.storage.location import Location, PathLike, names_local, on_disk, without_query
from dask_apm.storage.versions import version_numbers
from dask_apm.text.cleaning.settings import dropped_note, dropped_shares
from dask_apm.text.user_tokenizers import described_function

_PAGE = "report.html"
_ALWAYS: dict[str, Any] = {"clean": True, "preview": "all"}
_DEFAULTS = 5  # It rises when the same call comes to make another corpus.
# Those are tried that leave each topic so many documents.
_NUMBERS, _TOPIC_DOCUMENTS = (2, 3, 5, 8, 12, 16, 20, 25, 30, 40, 50, 70, 100), 100
_KEPT_VERSIONS = 3


class Exploration:
    """One call of `explore`. For a command, its advice names flags in place of options."""

    def __init__(
        self, source: Any, out: PathLike, options: dict[str, Any], *, is_command: bool = False
    ) -> None:
        require_known(options, ExploreOptions, "explore, which takes")
        options = {
            name: _plain_option(name, value)
            for name, value in options.items()
            if not (value is None and getattr(ExploreOptions, name) is None)
        }
        self._source = _rereadable(source)
        self._client, self._is_command = options.pop("client", None), is_command
        self._progress = flag("progress", options.pop("progress", ExploreOptions.progress))
        self._storage_options = options.pop("storage_options", None)
        self._folder = ExploredFolder(
            Location.of(out, self._storage_options),
            flag("overwrite", options.pop("overwrite", ExploreOptions.overwrite)),
            may_differ="tokenizer" in options,
        )
        self._out = on_disk(out)
        self._corpus, self._model = (f"{self._out.rstrip('/')}/{name}" for name in (CORPUS, MODEL))
        self._fit_options = {
            name: options.pop(name) for name in EXPLORE_FIT_OPTIONS if name in options
        }
        self._ingest_options = {
            name: options[name] for name in option_names(ExploreOptions) if name in options
        }
        self.decisions: list[str] = []
        #: Those that would repeat it, if it is a command itself.
        self.commands: list[str] = []

    def run(
        self, n_topics: int | None, language: str | None, title: str | None, page: Path
    ) -> Model:
        Options(Options.n_topics if n_topics is None else n_topics, **self._fit_options)
        for name, text in ("language", language), ("title", title):
            if not isinstance(text, str | None):
                raise InputTypeError(f"{name} must be a string, got {text!r:.80}")
        if language:
            self._ingest_options["language"] = language
        if page.exists():
            page_path(page, self._folder.overwrite)
        self._require_outside()
        choose_runner(self._client)  # It refuses what is no open client.
        on_client = self._client.as_current() if self._client else contextlib.nullcontext()
        with tidy_on_sigterm(), on_client:
            with compile_ahead(choose_runner()):
                given = self._ingest()
                self._fit(self._choose(given) if n_topics is None else n_topics, given)
            return self._report(title or self._default_title(), page)

    def _require_outside(self) -> None:
        for source in [os.fspath(path) for path in paths_in(self._source)]:
            place = Path(on_disk(source)).resolve()
            if Path(self._out).resolve().is_relative_to(place):
                raise InputError(
                    f"{self._either('--out', 'out')} {self._out} is inside {source}, where its "
                    "files would be read as texts; give a folder outside it"
                )

    def _ingest(self) -> Given:
        """Returns all that decides the corpus."""
        options, folder = dict(self._ingest_options), self._folder
        kept, cluster = options.pop("metadata_columns", None), options.pop("cluster_column", None)
        table = covariates_in(kept)
        request = Request(
            clean=True, storage_options=self._storage_options, covariates=table, **options
        )
        given = self._corpus_given(request)
        folder.require_free(CORPUS, given)
        language, verdicts = folder.remembered(
            "survey", given, lambda: survey(self._source, request)
        )
        if cluster is not None:
            options["cluster_column"] = cluster
        if language and not (request.language or _stops_a_language(request)):
            options["language"] = language
            advice = self._either("--language CODE", "language=CODE")
            self._decide(f"Found the language to be {language}. To overrule it, add {advice}.")
        kept = self._columns(verdicts) if kept is None else kept
        if table is not None or kept:
            options["metadata_columns"] = kept
        removed, n_unknown = folder.remembered(
            "removed", given, lambda: self._removed(request, given)
        )

        def write() -> None:
            self._say("Reading and cleaning the texts…")
            ingest(self._source, self._corpus, overwrite=True, **_ALWAYS | options | self._common)
            self._keep_out(removed, n_unknown)
            if cluster is None:
                alike = alike_columns(folder.corpus(), choose_runner())
                folder.remember("alike", given, alike)
                if alike.cluster:
                    with_cluster_column(folder.corpus(), alike.cluster)

        if not folder.make(CORPUS, given, write):
            self._say_if_changed(CORPUS)
            self._say("Reading and cleaning the texts: done already")
        if cluster is None:
            options |= self._found_clusters(given)
        if shares := dropped_shares(folder.corpus().version.manifest):
            lister = self._either("dask-apm info", "Corpus.cleaning")
            self._decide(f"Cleaning dropped {dropped_note(shares)}; {lister} lists what went.")
        if self._is_command and kept:
            options["metadata_columns"] = ",".join(kept)
        self._note("ingest", *paths_in(self._source), self._corpus, *flags(_ALWAYS | options))
        return given

    def _corpus_given(self, request: Request) -> Given:
        """Lists and functions count by what they hold and do, which no flag could say."""
        options = dict(self._ingest_options)
        for name in ("stop_words", "extra_stop_words", "boilerplate", "phrases"):
            if isinstance(options.get(name), list):
                options[name] = "list"
        if not request.language and _stops_a_language(request):
            options["language"] = options.pop("stop_words")  # They mean the same.
        if "synonyms" in options:
            options["synonyms"] = zlib.crc32(ascii(request.asked.synonyms).encode())
        if isinstance(names := options.get("column_names"), list):
            options["column_names"] = ",".join(map(str, names))
        if request.covariates is not None:
            options["metadata_columns"] = source_checksum(request.covariates, self._storage_options)
        if ids := options.get("ids"):
            options["ids"] = source_checksum(ids.items() if isinstance(ids, Mapping) else ids, None)
        if tokenizer := options.get("tokenizer"):
            options["tokenizer"] = described_function(tokenizer)
        given = {
            "texts": source_checksum(self._source, self._storage_options),
            "stop words": zlib.crc32(ascii(request.stop_lists.listed).encode()),
            "options": flags(_ALWAYS | options),
            "defaults": _DEFAULTS,
        }
        asked = request.asked.boilerplate, request.asked.phrases
        if lists := [entries for entries in asked if isinstance(entries, list)]:
            given["lists"] = zlib.crc32(ascii(lists).encode())
        return given

    def _columns(self, verdicts: dict[str, str | None]) -> list[str]:
        """Those to keep."""
        for reason in dict.fromkeys([None, REPEATED, *verdicts.values()]):
            if not (names := [name for name, verdict in verdicts.items() if verdict == reason]):
                continue
            if reason in (None, REPEATED):
                self._decide(
                    f"Kept {_listed(names)}, for holding {reason or 'dates or few values'}."
                )
            else:
                self._decide(f"Left out {_listed(names)}: {reason}.")
        return [name for name, reason in verdicts.items() if reason in (None, REPEATED)]

    def _removed(self, request: Request, given: Given) -> tuple[list[int], int]:
        """Of the corpus to replace: its removed ids, or how many cannot be known again."""
        folder = self._folder
        if not folder.has(CORPUS) or not (old := folder.corpus()).version.manifest["n_removed"]:
            return [], 0
        manifest = old.version.manifest
        keeps_all = manifest["n_duplicates"] is None and request.duplicates == "keep"
        # A number means the same document only in the same source.
        is_same_source = folder.given(CORPUS).get("texts") == given["texts"]
        hashes = removed_ids(old, with_numbers=keeps_all and is_same_source)
        is_cut_alike = manifest["split"] == request.split or (
            old.has_given_ids and not manifest["split"]
        )
        if not (hashes.size and is_cut_alike):
            return [], manifest["n_removed"]
        return hashes.tolist(), 0

    def _keep_out(self, removed: list[int], n_unknown: int) -> None:
        if removed:
            hashes, runner = np.array(removed, np.uint64), choose_runner()
            compact_corpus(remove_hashed(self._folder.corpus(), hashes, runner), runner)
            self._decide("Kept out the documents that had been removed from the earlier corpus.")
        if n_unknown:
            self._decide(
                f"The {n_unknown:,} documents that were removed from the earlier corpus have "
                "no ids that this one would know. Any that the source still has are back."
            )

    def _found_clusters(self, given: Given) -> dict[str, str]:
        """Says what they are, and returns the option of `ingest` that would give the same."""
        if subjects := self._folder.remembered("alike", given, lambda: (None, []))[1]:
            advice = self._either(
                "--cluster-column NAME --overwrite", "cluster_column=NAME and overwrite=True"
            )
            self._decide(
                f"Took {_listed(subjects)} for subjects and not for clusters, since many documents "
                f"share each value and are much alike. To overrule it, add {advice}."
            )
        corpus = self._folder.corpus()
        if not (cluster := corpus.cluster_column):
            return {}
        are_threads = cluster == thread_name(corpus.metadata)
        which = f"the documents with one {cluster!r:.40}"
        if are_threads:
            which = "each thread, the mails or posts with one subject,"
        advice = self._either(
            "--no-cluster-column or --cluster-column NAME, and --overwrite",
            "cluster_column=False or cluster_column=NAME, and overwrite=True",
        )
        self._decide(
            f"Took {which} for a cluster, as not independent. Edges and differences between groups "
            f"must then hold across clusters. To overrule it, add {advice}."
        )
        # Threads need no option, and it would name the source's own column if it has one.
        return {} if are_threads else {"cluster_column": cluster}

    def _choose(self, given: Given) -> int:
        # As it was first, or a removal could change the number and so refuse the model.
        size = self._folder.remembered("size", given, lambda: self._folder.corpus().n_documents)
        numbers = [n for n in _NUMBERS if n * _TOPIC_DOCUMENTS <= size]
        if len(numbers) < 2:
            self._decide(f"Took {_NUMBERS[0]} topics, since there are too few documents to choose.")
            return _NUMBERS[0]

        def choice() -> tuple[int, str]:
            self._say("Choosing the number of topics…")
            options = Options(numbers[-1], **self._fit_options)
            execution = Execution.of(work_dir=None, memory=None, **self._common)
            given = self._corpus, numbers, N_SEEDS, options, execution
            return recommend(run_choice(*given, with_graphs=False))

        fit_flags = flags(self._fit_options)
        self._note("choose-topics", self._corpus, "--n-topics", *numbers, *fit_flags)
        chosen, rule = self._folder.remembered("number", given | {"topics": fit_flags}, choice)
        advice = self._either("--n-topics N --overwrite", "n_topics=N and overwrite=True")
        self._decide(
            f"Chose {chosen} topics among {len(numbers)} numbers from {numbers[0]} to "
            f"{numbers[-1]}: {rule}. To overrule it, add {advice}."
        )
        return int(chosen)

    def _fit(self, n_topics: int, given: Given) -> None:
        options: dict[str, Any] = {"n_topics": n_topics} | self._fit_options

        def write() -> None:
            self._say("Fitting the model…")
            fit(self._corpus, out=self._model, overwrite=True, **options | self._common)

        self._note("fit", self._corpus, self._model, *flags(options))
        if self._folder.make(MODEL, given | {"topics": flags(options)}, write):
            return
        self._say_if_changed(MODEL)
        # Documents may have been added or removed since. A re-fit does nothing if none were.
        keep = max(len(version_numbers(self._folder.root / MODEL)), _KEPT_VERSIONS)
        execution = Execution.of(work_dir=None, memory=None, **self._common)
        outcome = run_refit(
            self._corpus, self._model, execution, keep=keep, words=None, overrides={}
        )
        if outcome.is_new:
            self._decide("Re-fitted the model, since the corpus has changed.")
        else:
            self._say("Fitting the model: done already")

    def _default_title(self) -> str:
        paths = paths_in(self._source) or [self._out]
        name = Path(without_query(os.fspath(paths[0])).rstrip("/")).absolute().name
        return f"Topics in {name}" + " and others" * (len(paths) > 1)

    def _report(self, title: str, page: Path) -> Model:
        options: dict[str, Any] = {"corpus": self._corpus, "title": title}
        self._note("report", self._model, page, *flags(options))
        self._say("Writing the report…")
        model = open_model(self._model, storage_options=self._storage_options)
        model.report(
            page, overwrite=self._folder.overwrite, storage_options=self._storage_options, **options
        )
        return model

    @property
    def _common(self) -> dict[str, Any]:
        """The options that every step takes."""
        return {"storage_options": self._storage_options, "progress": self._progress}

    def _either(self, for_command: str, for_python: str) -> str:
        return for_command if self._is_command else for_python

    def _say_if_changed(self, store: str) -> None:
        if self._folder.has_changed(store):
            remark = self._either(", which the commands below would not repeat", "")
            self._decide(
                f"Used {self._folder.root / store} as it is now. It has been changed since it was "
                f"made here{remark}."
            )

    def _note(self, *command: object) -> None:
        if self._is_command:
            words = (without_query(str(word)) for word in command)
            self.commands.append(shlex.join(["dask-apm", *words]))

    def _decide(self, decision: str) -> None:
        self.decisions.append(printable(decision))

    def _say(self, message: str) -> None:
        if self._progress and sys.stderr:
            print(message, file=sys.stderr, flush=True)


def page_in(out: PathLike, option: str) -> Path:
    """Where the page of a folder is. `option` is how the user named the folder."""
    if not isinstance(out, str | os.PathLike):
        raise InputTypeError(f"{option} must be the path of a folder, got {out!r:.80}")
    if not names_local(os.fspath(out)):
        raise InputError(f"{option} must be a local folder, since a browser opens the page there")
    return Path(on_disk(out), _PAGE)


def _stops_a_language(request: Request) -> bool:
    return request.is_given("stop_words") and bool(request.stop_lists.stopped)


def _rereadable(source: Any) -> Any:
    """The source is read several times, which an iterator would not allow."""
    if hasattr(source, "to_pandas") and not isinstance(source, xr.DataArray | xr.Dataset):
        return source.to_pandas()
    return list(source) if isinstance(source, Iterator) else source


def _plain_option(name: str, value: Any) -> Any:
    """Many values as a list, which is the same in every process."""
    is_heading = isinstance(value, tuple) and name.endswith("_column")  # As a DataFrame's may be.
    is_table = hasattr(value, "columns")
    if (
        is_heading
        or isinstance(value, str | Mapping)
        or is_table
        or not isinstance(value, Iterable)
    ):
        return value
    return sorted(value, key=str) if isinstance(value, Set) else list(value)


def _listed(names: list[str]) -> str:
    return f"the column{'s' * (len(names) > 1)} " + ", ".join(f"{name!r:.40}" for name in names)
