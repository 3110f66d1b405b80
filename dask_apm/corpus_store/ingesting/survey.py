"""A look at a source before it is ingested: its language, and which columns are worth keeping."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus_store.column_types import ColumnProfile, settle
from dask_apm.corpus_store.ingesting.advice import likely_language
from dask_apm.corpus_store.ingesting.counting import CountingPlan, parse_batch
from dask_apm.corpus_store.ingesting.kept_columns import read_kept_cells
from dask_apm.corpus_store.ledger import totals_of
from dask_apm.corpus_store.metadata import FEW_VALUES, Grouping, holds_years
from dask_apm.engine import Delayed, Runner
from dask_apm.errors import InputError
from dask_apm.reading.request import Request, UnfitOptionError
from dask_apm.reading.rows import Batch, Batches, Layout
from dask_apm.reading.sources import open_source
from dask_apm.text.markup import as_arrow
from dask_apm.text.scripts import language_of_script
from dask_apm.text.stop_lists import stop_list
from dask_apm.text.tokenizer import arrow_texts, only_texts, quick_hashes

_LEAST_GROUP = 5  # documents, on average
_LEAST_REPEATED = 0.05  # of a column's values, or it only names the documents
_FIRST_VALUES = 1000  # which show whether a column holds years
_LANGUAGE_BATCHES, _MIXED_SHARE = 4, 0.05
#: The verdict on a column to keep because it may hold clusters, as one of authors does.
REPEATED = "many values that recur"


class Survey(NamedTuple):
    language: str | None  # if the stop words that were given do not suit the first texts; as fr,en
    #: For each column beside the text and the ids: None or `REPEATED` to keep it, or else why not.
    verdicts: dict[str, str | None]


def survey(source: Any, request: Request) -> Survey:
    """It reads the source twice. A bibliography gets no verdicts, since all its fields are kept."""
    layout, batches = _open(source, request)
    return Survey(_language(batches, layout, request), _verdicts(source, layout, request))


def _open(source: Any, request: Request) -> tuple[Layout, Iterator[Batch]]:
    runner = Runner()
    try:
        rows = open_source(source, replace(request, clean=True), [], runner)
    except UnfitOptionError as error:
        if error.option != "clean":
            raise
        message = "explore reads texts, and these are counts; use ingest, fit and report"
        raise InputError(message) from None
    assert isinstance(rows, Batches)
    parts = (runner.compute([p])[0] if isinstance(p, Delayed) else p for p in rows.parts)
    return rows.layout, itertools.chain.from_iterable(parts)


def _verdicts(source: Any, layout: Layout, request: Request) -> dict[str, str | None]:
    if request.covariates is not None or layout.metadata[: -len(layout.from_path) or None]:
        return {}
    others = [name for name in layout.others if name not in request.path_columns]
    verdicts: dict[str, str | None] = {
        name: "a flag cannot name a heading with a comma" for name in others if "," in name
    }
    if not (names := [name for name in others if name not in verdicts]):
        return verdicts
    try:
        return _judge(*_open(source, replace(request, metadata_columns=names)), request) | verdicts
    except InputError as error:  # If it is not the columns' fault, the ingest will meet it too.
        if request.date_format:  # The user has asked for dates.
            raise
        return dict.fromkeys(names, str(error)) | verdicts


def _language(batches: Iterable[Batch], layout: Layout, request: Request) -> str | None:
    plan, first = CountingPlan.of(layout, request, []), itertools.islice(batches, _LANGUAGE_BATCHES)
    parsed = (parse_batch(batch, plan).documents for batch in first)
    texts = [
        text
        for documents in parsed
        if isinstance(documents, list)
        for text in only_texts(documents)
    ]
    if not any(texts) or plan.rules.has_terms:
        return None
    if code := language_of_script(as_arrow(texts)):
        return code
    plain = replace(plan.rules, cleaning=None, stop_words=frozenset())
    counts, spellings = plain.count(texts, str, plain.new_tally())
    words, totals = spellings.to_numpy(False), totals_of(counts).totals
    declared = request.stop_lists.languages
    is_stopped = pd.Index(words[totals[:, 0]]).isin(plan.rules.stop_words)
    if not (found := likely_language(words, totals[~is_stopped], declared)):
        return None
    # Where the languages are mixed, the stop words that were given have work to do as well.
    is_declared = is_stopped & ~pd.Index(words[totals[:, 0]]).isin(stop_list(found[0]))
    is_mixed = totals[is_declared, 2].sum() >= _MIXED_SHARE * totals[:, 2].sum()
    return ",".join([found[0], *declared * int(is_mixed)])


def _judge(layout: Layout, batches: Iterable[Batch], request: Request) -> dict[str, str | None]:
    names, n_rows = [name for name in layout.kept if name not in request.path_columns], 0
    profiles = dict.fromkeys(names, ColumnProfile())
    values = {name: [np.empty(0, np.uint64)] for name in names}
    firsts = {name: list[str]() for name in names}
    for batch in batches:
        texts, found = read_kept_cells(batch, layout, request.date_format)
        n_rows += len(batch.numbers)
        for name, cells, more in zip(names, texts.values(), found, strict=False):
            profiles[name] += more
            values[name].append(quick_hashes(arrow_texts(given := list(filter(None, cells)))))
            firsts[name] += given[: _FIRST_VALUES - len(firsts[name])]
    unasked = () if request.date_format else names
    columns = settle(profiles, request.date_format, unasked, [], is_split=False)
    verdicts: dict[str, str | None] = {}
    for name, column in zip(names, columns, strict=True):
        is_year = column["type"] in ("integer", "real") and holds_years(
            name, Grouping(column).values(np.array(firsts[name], object))
        )
        n_values = np.unique(filled := np.concatenate(values[name])).size
        # The passages of one text are a group, but not by a PMID that only some texts have.
        most = filled.size - (filled.size < n_rows)
        most = min(FEW_VALUES, most if request.split else filled.size // _LEAST_GROUP)
        if n_values < 2:
            verdicts[name] = "only one value"
        elif column["type"] != "date" and profiles[name].resembles == "date":
            misfit = profiles[name].odd_value
            verdicts[name] = (
                f"dates, but {misfit} is not written like the others"
                if misfit
                else "dates that need the date_format option"
            )
        elif column["type"] == "date" or is_year or n_values <= most:
            verdicts[name] = None
        else:
            recur = filled.size - n_values >= _LEAST_REPEATED * n_rows
            is_name = column["type"] in ("text", "integer", "real")
            reason = "too many values" if n_values > FEW_VALUES else "values that seldom recur"
            verdicts[name] = REPEATED if recur and is_name else reason
    return verdicts
