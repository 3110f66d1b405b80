"""Which columns of a table are worth keeping: those that are dates or have few values."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from dask_apm.corpus.readers.sources import open_source
from dask_apm.corpus.reading import Reading
from dask_apm.corpus.staging.gathered import Recipe
from dask_apm.corpus.staging.rows import Batch, Layout
from dask_apm.corpus.staging.stage import Stage
from dask_apm.corpus.store.grouping import FEW_VALUES
from dask_apm.corpus.store.metadata import Evidence, settle
from dask_apm.engine import Runner
from dask_apm.engine.workspace import temporary_place
from dask_apm.errors import InputError

_LEAST_GROUP = 5  # documents, on average


@dataclass
class _Surveyed(Exception):
    """It ends the reading."""

    layout: Layout
    verdicts: dict[str, str | None]


@dataclass(frozen=True)
class _Surveyor(Stage):
    """It stands in for the first pass of an ingest, and so sees the rows as that would."""

    reading: Reading

    def run(
        self, function: Callable[..., Any], parts: Iterable[Any], *shared: Any, **_: Any
    ) -> None:
        (recipe,) = shared
        assert isinstance(recipe, Recipe)
        batches = (batch for part in parts for batch in part)
        names = self.reading.metadata
        verdicts = _judge(batches, recipe.layout, self.reading) if names else {}
        raise _Surveyed(recipe.layout, verdicts)


def survey_columns(files: Any, reading: Reading) -> dict[str, str | None]:
    """For each column beside the text and the ids: None to keep it, or else why not.

    A bibliography has none of those, since an ingest keeps all its fields.
    """
    layout = _survey(files, replace(reading)).layout
    if layout.metadata[: -len(layout.from_path) or None]:
        return {}
    others = [name for name in layout.others if name not in reading.path_columns]
    verdicts: dict[str, str | None] = {
        name: "a flag cannot name a heading with a comma" for name in others if "," in name
    }
    if not (names := [name for name in others if name not in verdicts]):
        return verdicts
    try:
        return _survey(files, replace(reading, metadata_columns=names)).verdicts | verdicts
    except InputError as error:  # If it is not the columns' fault, the ingest will meet it too.
        if reading.date_format:  # The user has asked for dates.
            raise
        return dict.fromkeys(names, str(error)) | verdicts


def _survey(files: Any, reading: Reading) -> _Surveyed:
    runner = Runner()
    surveyor = _Surveyor(temporary_place(runner, None, None), runner, False, reading)
    try:
        open_source(files, reading, None, surveyor)
    except _Surveyed as found:
        return found
    raise AssertionError("every source of text has a first pass")


def _judge(batches: Iterable[Batch], layout: Layout, reading: Reading) -> dict[str, str | None]:
    names, n_rows = reading.metadata, 0
    evidence, values = dict.fromkeys(names, Evidence()), {name: set[str]() for name in names}
    for batch in batches:
        texts, found = batch.metadata(layout, reading.date_format)
        n_rows += len(batch.numbers)
        for name, own, more in zip(names, texts.values(), found, strict=False):
            evidence[name] += more
            if len(values[name]) <= FEW_VALUES:
                values[name].update(filter(None, own))
    unasked = () if reading.date_format else names
    columns = settle(evidence, reading.date_format, unasked, [], is_split=False)
    most = min(FEW_VALUES, n_rows if reading.split else n_rows // _LEAST_GROUP)
    verdicts: dict[str, str | None] = {}
    for name, column in zip(names, columns, strict=True):
        is_year = name.lower() == "year" and column["type"] in ("integer", "real")
        if len(values[name]) < 2:
            verdicts[name] = "only one value"
        elif column["type"] != "date" and evidence[name].likeness == "date":
            misfit = evidence[name].misfit
            verdicts[name] = (
                f"dates, but {misfit} is not written like the others"
                if misfit
                else "dates that need the date_format option"
            )
        else:
            is_kept = column["type"] == "date" or is_year or len(values[name]) <= most
            verdicts[name] = None if is_kept else "too many values"
    return verdicts
