"""From a source to a report, by running the other commands and deciding what they ask for.

A folder remembers what each step was given, so that the same call goes on where it stopped.
"""

import json
import shlex
import sys
import zlib
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dask_apm.cli.arguments import parse
from dask_apm.corpus_store.clustering import alike_columns, with_cluster_column
from dask_apm.corpus_store.compacting import compact_corpus
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.survey import REPEATED, Survey, survey
from dask_apm.corpus_store.metadata import thread_name
from dask_apm.corpus_store.removing import remove_hashed, removed_ids
from dask_apm.engine import choose_runner
from dask_apm.errors import ExistsError, InputError
from dask_apm.fitting.jobs.compiling import compile_ahead
from dask_apm.options import Options
from dask_apm.reading.finding import find_files
from dask_apm.reading.request import Request
from dask_apm.report.escapes import printable
from dask_apm.report.page.writing import page_path
from dask_apm.storage.credentials import without_query
from dask_apm.storage.location import Location
from dask_apm.storage.versions import Kind, kind_of, open_version, version_numbers
from dask_apm.text.cleaning.settings import dropped_note, dropped_shares

CORPUS, MODEL, PAGE, _STEPS = "corpus.zarr", "model.zarr", "report.html", "explore.json"
_BEGUN = ", begun"  # after a store's name, for the step that is making it
_INGEST = (
    *("format", "encoding", "stop_words", "extra_stop_words", "split", "duplicates"),
    *("text_column", "id_column", "sheet", "column_names", "path_pattern", "date_format"),
    *("boilerplate", "numbers", "phrases", "lemmas", "cluster_column"),
)
_DEFAULTS = 3  # It rises when the same call comes to make another corpus.
_FIT = "max_words", "seed"
# The largest of these that the corpus has enough documents for are tried.
_NUMBERS, _N_TRIED, _TOPIC_DOCUMENTS = (2, 3, 5, 8, 12, 16, 20), 5, 100
#: What decides a step's result, by the names that a refusal uses.
_Given: TypeAlias = dict[str, Any]


class Explored(NamedTuple):
    decisions: list[str]
    commands: list[str]  # that would repeat it
    page: Path


@dataclass
class Exploration:
    args: Namespace  # of ``dask-apm explore``
    page: Path
    run_command: Callable[[Namespace], Any]
    decisions: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)

    def run(self, sources: Sequence[Any]) -> Explored:
        """`sources` are those of `args`, marked as paths."""
        args = self.args
        Options(**{name: vars(args)[name] for name in ("n_topics", *_FIT) if name in args})
        if self.page.exists():
            page_path(self.page, args.overwrite)
        _require_outside(args.out, args.sources)
        corpus, model = (f"{args.out.rstrip('/')}/{name}" for name in (CORPUS, MODEL))
        with compile_ahead(choose_runner()):
            given = self._ingest(sources, corpus)
            n_topics = args.n_topics if "n_topics" in args else self._choose(corpus, given)
            fit = ["fit", corpus, model, "--n-topics", str(n_topics), *self._flags(_FIT)]
            self._note(fit)
            if not self._store("Fitting the model", fit, MODEL, given | {"topics": fit[3:]}):
                self._bring_up_to_date(corpus, model)
        first = without_query(args.sources[0]).rstrip("/")
        name = Path(first).absolute().name + " and others" * (len(args.sources) > 1)
        title = _flag("title", args.title or f"Topics in {name}")
        report = ["report", model, str(self.page), "--corpus", corpus, *title]
        self._note(report)
        self._run("Writing the report", report, overwrite=args.overwrite)
        return Explored(self.decisions, self.commands, self.page.absolute())

    def _ingest(self, sources: Sequence[Any], corpus: str) -> _Given:
        """Returns all that decides the corpus."""
        args, flags = self.args, ["--clean", "--preview", "all", *self._flags(_INGEST)]
        request = self._request()
        given = {
            "texts": _digest(sources, args.storage_options),
            "stop words": zlib.crc32(ascii(request.stop_lists.own).encode()),
            "options": [*flags, *self._flags(["metadata_columns"])],
            "defaults": _DEFAULTS,
        }
        asked = request.asked.boilerplate, request.asked.phrases
        if lists := [own for own in asked if isinstance(own, list)]:
            given["lists"] = zlib.crc32(ascii(lists).encode())
        self._require_free(CORPUS, given)
        language, verdicts = self._remembered("survey", given, lambda: self._survey(sources))
        if language and "stop_words" not in args:
            flags += _flag("stop_words", language)
            self._decide(
                f"Found the language to be {language}. To overrule it, add --language CODE."
            )
        kept = vars(args).get("metadata_columns") or self._columns(verdicts)
        flags = [*flags, *_flag("metadata_columns", ",".join(kept))] if kept else flags
        command = ["ingest", *args.sources, corpus, *flags]
        removed, n_unknown = self._remembered("removed", given, lambda: self._removed(given))

        def finish() -> None:
            if removed:
                hashes, runner = np.array(removed, np.uint64), choose_runner()
                compact_corpus(remove_hashed(self._corpus(), hashes, runner), runner)
                self._decide(
                    "Kept out the documents that had been removed from the earlier corpus."
                )
            if "cluster_column" not in args:
                alike = self._remember(
                    "alike", given, alike_columns(self._corpus(), choose_runner())
                )
                if alike.cluster:
                    with_cluster_column(self._corpus(), alike.cluster)
            if n_unknown:
                self._decide(
                    f"The {n_unknown:,} documents that were removed from the earlier corpus have "
                    "no ids that this one would know. Any that the source still has are back."
                )

        if not self._store("Reading and cleaning the texts", command, CORPUS, given, finish):
            self._say("Reading and cleaning the texts: done already")
        if subjects := self._remembered("alike", given, lambda: (None, []))[1]:
            self._decide(
                f"Took {_listed(subjects)} for subjects and not for clusters, since many documents "
                "share each value and are much alike. To overrule it, add --cluster-column NAME "
                "--overwrite."
            )
        stored = self._corpus()
        if (cluster := stored.cluster_column) and "cluster_column" not in args:
            # Threads need no flag, and it would name the source's own column if it has one.
            if cluster == thread_name(stored.metadata):
                which = "each thread, the mails or posts with one subject,"
            else:
                which = f"the documents with one {cluster!r:.40}"
                command += _flag("cluster_column", cluster)
            self._decide(
                f"Took {which} for a cluster, as not independent. "
                "Edges and differences between groups must then hold across clusters. To overrule "
                "it, add --no-cluster-column or --cluster-column NAME, and --overwrite."
            )
        if shares := dropped_shares(stored.version.manifest):
            self._decide(f"Cleaning dropped {dropped_note(shares)}; dask-apm info lists what went.")
        self._note(command)
        return given

    def _removed(self, given: _Given) -> tuple[list[int], int]:
        """Of the corpus to replace: its removed ids, or how many cannot be known again."""
        if not self._has(CORPUS) or not (old := self._corpus()).version.manifest["n_removed"]:
            return [], 0
        manifest, request = old.version.manifest, self._request()
        before = self._steps().get(CORPUS, {}).get("given", {})
        keeps_all = manifest["n_duplicates"] is None and request.duplicates == "keep"
        # A number means the same document only in the same source.
        hashes = removed_ids(old, with_numbers=keeps_all and before.get("texts") == given["texts"])
        is_cut_alike = manifest["split"] == request.split or (
            old.has_given_ids and not manifest["split"]
        )
        if not (hashes.size and is_cut_alike):
            return [], manifest["n_removed"]
        return hashes.tolist(), 0

    def _corpus(self) -> StoredCorpus:
        return StoredCorpus(open_version(self._folder / CORPUS, "corpus"))

    def _columns(self, verdicts: dict[str, str | None]) -> list[str]:
        """Those to keep."""
        for reason in dict.fromkeys([None, REPEATED, *verdicts.values()]):
            if not (names := [name for name, own in verdicts.items() if own == reason]):
                continue
            if reason in (None, REPEATED):
                self._decide(
                    f"Kept {_listed(names)}, for holding {reason or 'dates or few values'}."
                )
            else:
                self._decide(f"Left out {_listed(names)}: {reason}.")
        return [name for name, reason in verdicts.items() if reason in (None, REPEATED)]

    def _request(self) -> Request:
        names = [name for name in _INGEST if name in self.args and name != "cluster_column"]
        options = {name: vars(self.args)[name] for name in names}
        return Request(clean=True, storage_options=self.args.storage_options, **options)

    def _survey(self, sources: Sequence[Any]) -> Survey:
        try:
            return survey(sources, self._request())
        except InputError as error:
            if "the clean option does not apply" not in str(error):
                raise
            raise InputError(
                "explore reads texts, and these are counts; use ingest, fit and report"
            ) from None

    def _bring_up_to_date(self, corpus: str, model: str) -> None:
        """Documents may have been added or removed since. A re-fit does nothing if none were."""
        keep = max(len(version_numbers(self._folder / MODEL)), 3)
        own = parse(["refit", corpus, model, "--keep", str(keep)])
        own.progress, own.storage_options = self.args.progress, self.args.storage_options
        if self.run_command(own).data["outcome"] == "unchanged":
            self._say("Fitting the model: done already")
        else:
            self._decide("Re-fitted the model, since the corpus has changed.")

    def _choose(self, corpus: str, given: _Given) -> int:
        # As it was first, or a removal could change the number and so refuse the model.
        n_documents = self._remembered("size", given, lambda: self._corpus().n_documents)
        numbers = [n for n in _NUMBERS if n * _TOPIC_DOCUMENTS <= n_documents][-_N_TRIED:]
        if len(numbers) < 2:
            self._decide(f"Took {_NUMBERS[0]} topics, since there are too few documents to choose.")
            return _NUMBERS[0]
        command = ["choose-topics", corpus, "--n-topics", *map(str, numbers), *self._flags(_FIT)]
        self._note(command)
        rows = self._remembered(
            "choice",
            given | {"topics": self._flags(_FIT)},
            lambda: self._run("Choosing the number of topics", command, overwrite=False).data,
        )
        chosen = next(row for row in rows if row["recommended"])
        self._decide(
            f"Chose {chosen['n_topics']} topics among {', '.join(map(str, numbers))}, by how well "
            f"fits to random halves agree ({chosen['agreement']:.2f} of 1). "
            "To overrule it, add --n-topics N --overwrite."
        )
        return int(chosen["n_topics"])

    def _store(
        self,
        doing: str,
        command: list[str],
        name: str,
        given: _Given,
        finish: Callable[[], None] = lambda: None,
    ) -> bool:
        """Run a command that makes the store `name`. False if an earlier run has finished it."""
        self._require_free(name, given)
        # The record of a finished store stays until its replacement is there.
        finished, begun = self._steps().get(name, {}), name + _BEGUN
        if is_new := finished.get("given") != given or not self._has(name):
            self._remember(begun, given, None)
            self._run(doing, command, overwrite=True)
            finish()
            self._remember(name, given, self._stamp(name))
        elif finished["result"] != self._stamp(name):
            self._decide(
                f"Used {self._folder / name} as it is now. It has been changed since it was "
                "made here, which the commands below would not repeat."
            )
        self._remember(begun, {}, None)
        return is_new

    def _require_free(self, name: str, given: _Given) -> None:
        steps = self._steps()
        finished, begun = (steps.get(step, {}).get("given", {}) for step in (name, name + _BEGUN))
        if self._has(name) and not (given in (finished, begun) or self.args.overwrite):
            other = " and ".join(
                own for own in finished | given if finished and finished.get(own) != given.get(own)
            )
            raise ExistsError(
                f"{self._folder / name} was made {f'with other {other}' if other else 'elsewhere'}"
                "; give another folder, or use the overwrite option to replace it"
            )

    def _stamp(self, name: str) -> int:
        """It changes with any change to the store."""
        kind: Kind = "corpus" if name == CORPUS else "model"
        return zlib.crc32(json.dumps(open_version(self._folder / name, kind).manifest).encode())

    def _has(self, name: str) -> bool:
        return bool(kind_of(self._folder / name) and version_numbers(self._folder / name))

    def _remembered(self, step: str, given: _Given, work: Callable[[], Any]) -> Any:
        if (earlier := self._steps().get(step, {})).get("given") == given:
            return earlier["result"]
        return self._remember(step, given, work())

    @property
    def _folder(self) -> Location:
        return Location.of(self.args.out, self.args.storage_options)

    def _steps(self) -> dict[str, Any]:
        if not (file := self._folder / _STEPS).exists():
            return {}
        try:
            return dict(json.loads(file.read()))
        except (ValueError, TypeError):
            raise InputError(f"{file} is damaged, or is not explore's; move it away") from None

    def _remember(self, step: str, given: _Given, result: Any) -> Any:
        steps = self._steps() | {step: {"given": given, "result": result}}
        (self._folder / _STEPS).put(json.dumps(steps, indent=1).encode())
        return result

    def _flags(self, names: Iterable[str]) -> list[str]:
        """Those of them that the user gave."""
        given = vars(self.args)
        return [word for name in names if name in given for word in _flag(name, given[name])]

    def _note(self, command: list[str]) -> None:
        self.commands.append(shlex.join(["dask-apm", *map(without_query, command)]))

    def _run(self, doing: str, command: list[str], *, overwrite: bool) -> Any:
        self._say(f"{doing}…")
        own = parse([*command, *["--overwrite"] * overwrite])
        for name in {"progress", "storage_options"} & set(vars(own)):
            setattr(own, name, getattr(self.args, name))
        return self.run_command(own)

    def _decide(self, decision: str) -> None:
        self.decisions.append(printable(decision))

    def _say(self, message: str) -> None:
        if self.args.progress:
            print(message, file=sys.stderr, flush=True)


def _require_outside(out: str, sources: Sequence[str]) -> None:
    for source in sources:
        if (
            Path(out)
            .expanduser()
            .resolve()
            .is_relative_to(Path(source.removeprefix("file://")).expanduser().resolve())
        ):
            raise InputError(
                f"--out {out} is inside {source}, where its files would be read as texts; "
                "give a folder outside it"
            )


def _flag(name: str, value: Any) -> list[str]:
    flag = name.replace("_", "-")
    if value is False:
        return [f"--no-{flag}"]
    words = []
    for own in map(str, value if isinstance(value, list) else ["all" if value is None else value]):
        words += [f"--{flag}={own}"] if own.startswith("-") else [f"--{flag}", own]
    return words


def _listed(names: list[str]) -> str:
    return f"the column{'s' * (len(names) > 1)} " + ", ".join(f"{name!r:.40}" for name in names)


def _digest(sources: Sequence[Any], storage_options: dict[str, Any] | None) -> int:
    """Of the files' names and bytes."""
    digest = 0
    for file in find_files(sources, storage_options):
        digest = zlib.crc32(file.name.encode(errors="backslashreplace"), digest)
        with file.binary() as stream:
            while block := stream.read(1 << 20):
                digest = zlib.crc32(block, digest)
    return digest
