"""A look at a source before it is ingested: its language, and which columns are worth keeping."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from dask_apm.corpus_store.ingesting.advice import likely_language
from dask_apm.corpus_store.ingesting.counting import Recipe, gather
from dask_apm.corpus_store.ingesting.stage import Stage
from dask_apm.corpus_store.ledger import totals_of
from dask_apm.corpus_store.metadata import FEW_VALUES, ColumnProfile, settle
from dask_apm.engine import Runner
from dask_apm.engine.workspace import temporary_place
from dask_apm.errors import InputError
from dask_apm.reading.request import Request
from dask_apm.reading.rows import Batch, Layout
from dask_apm.reading.sources import open_source
from dask_apm.text.stop_lists import stop_list
from dask_apm.text.tokenizer import arrow_texts, only_texts, quick_hashes

_LEAST_GROUP = 5  # documents, on average
_LEAST_REPEATED = 0.05  # of a column's values, or it only names the documents
_LANGUAGE_BATCHES, _MIXED_SHARE = 4, 0.05
#: The verdict on a column to keep because it may hold clusters, as one of authors does.
REPEATED = "many values that recur"
#: What one pass over the source finds out.
_Look: TypeAlias = Callable[[Iterable[Batch], Recipe, Request], Any]


class Survey(NamedTuple):
    language: str | None  # if the stop words that were given do not suit the first texts; as fr,en
    #: For each column beside the text and the ids: None or `REPEATED` to keep it, or else why not.
    verdicts: dict[str, str | None]


@dataclass
class _Surveyed(Exception):
    """It ends the reading."""

    layout: Layout
    found: Any


@dataclass(frozen=True)
class _Surveyor(Stage):
    """It stands in for the first pass of an ingest, and so sees the rows as that would."""

    request: Request
    look: _Look

    def run(
        self, function: Callable[..., Any], parts: Iterable[Any], *shared: Any, **_: Any
    ) -> None:
        (recipe,) = shared
        assert isinstance(recipe, Recipe)
        batches = (batch for part in parts for batch in part)
        raise _Surveyed(recipe.layout, self.look(batches, recipe, self.request))


def survey(files: Any, request: Request) -> Survey:
    """A bibliography gets no verdicts, since an ingest keeps all its fields."""
    first = _survey(files, replace(request), _language)
    return Survey(first.found, _verdicts(files, first.layout, request))


def _verdicts(files: Any, layout: Layout, request: Request) -> dict[str, str | None]:
    if layout.metadata[: -len(layout.from_path) or None]:
        return {}
    others = [name for name in layout.others if name not in request.path_columns]
    verdicts: dict[str, str | None] = {
        name: "a flag cannot name a heading with a comma" for name in others if "," in name
    }
    if not (names := [name for name in others if name not in verdicts]):
        return verdicts
    try:
        return _survey(files, replace(request, metadata_columns=names), _judge).found | verdicts
    except InputError as error:  # If it is not the columns' fault, the ingest will meet it too.
        if request.date_format:  # The user has asked for dates.
            raise
        return dict.fromkeys(names, str(error)) | verdicts


def _survey(files: Any, request: Request, look: _Look) -> _Surveyed:
    runner = Runner()
    surveyor = _Surveyor(temporary_place(runner, None, None), runner, False, request, look)
    try:
        open_source(files, request, None, surveyor)
    except _Surveyed as found:
        return found
    raise AssertionError("every source of text has a first pass")


def _language(batches: Iterable[Batch], recipe: Recipe, request: Request) -> str | None:
    each = (
        gather(batch, recipe).documents for batch in itertools.islice(batches, _LANGUAGE_BATCHES)
    )
    texts = [text for own in each if isinstance(own, list) for text in only_texts(own)]
    if not any(texts):
        return None
    plain = replace(recipe.rules, cleaning=None, stop_words=frozenset())
    counts, spellings = plain.count(texts, str, plain.new_tally())
    words, totals, declared = (
        spellings.to_numpy(False),
        totals_of(counts).totals,
        request.stop_lists.languages,
    )
    is_stopped = pd.Index(words[totals[:, 0]]).isin(recipe.rules.stop_words)
    if not (found := likely_language(words, totals[~is_stopped], declared)):
        return None
    # Where the languages are mixed, the stop words that were given have work to do as well.
    is_own = is_stopped & ~pd.Index(words[totals[:, 0]]).isin(stop_list(found[0]))
    is_mixed = totals[is_own, 2].sum() >= _MIXED_SHARE * totals[:, 2].sum()
    return ",".join([found[0], *declared * int(is_mixed)])


def _judge(batches: Iterable[Batch], recipe: Recipe, request: Request) -> dict[str, str | None]:
    names, n_rows = request.metadata, 0
    evidence, values = (
        dict.fromkeys(names, ColumnProfile()),
        {name: [np.empty(0, np.uint64)] for name in names},
    )
    for batch in batches:
        texts, found = batch.metadata(recipe.layout, request.date_format)
        n_rows += len(batch.numbers)
        for name, own, more in zip(names, texts.values(), found, strict=False):
            evidence[name] += more
            values[name].append(quick_hashes(arrow_texts(list(filter(None, own)))))
    unasked = () if request.date_format else names
    columns = settle(evidence, request.date_format, unasked, [], is_split=False)
    most = min(FEW_VALUES, n_rows if request.split else n_rows // _LEAST_GROUP)
    verdicts: dict[str, str | None] = {}
    for name, column in zip(names, columns, strict=True):
        is_year = name.lower() == "year" and column["type"] in ("integer", "real")
        n_values = np.unique(filled := np.concatenate(values[name])).size
        if n_values < 2:
            verdicts[name] = "only one value"
        elif column["type"] != "date" and evidence[name].likeness == "date":
            misfit = evidence[name].misfit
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
            verdicts[name] = REPEATED if recur and is_name else "too many values"
    return verdicts
