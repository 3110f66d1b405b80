"""xarray's arrays, datasets and stores; and the labels that they and AnnData carry."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
import zarr

from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.arrays import from_array
from dask_apm.reading.columns import ID_NAMES, WORD_NAMES, Headings, key_of
from dask_apm.reading.counts import MAX_DOCUMENTS
from dask_apm.reading.labels import distinct_labels
from dask_apm.reading.request import METADATA_OPTIONS, Request
from dask_apm.reading.rows import Batch, Layout, Source, cell_text
from dask_apm.storage.location import Location

LABELLED_OPTIONS = ("words", "layer", "id_column", *METADATA_OPTIONS)

_WORD_AXES = (*WORD_NAMES, "vocab", "vocabulary", "gene", "var")
_DOCUMENT_AXES = (*ID_NAMES, "document", "doc", "cell", "obs", "sample")


def from_xarray_store(location: Location, reading: Request) -> Source:
    store = location.store()
    for key, array in zarr.open_group(store, mode="r", use_consolidated=False).arrays():
        if max(array.shape, default=0) > MAX_DOCUMENTS:  # xarray would load its coordinate.
            raise InputError(
                f"{location}: {key} has the shape {array.shape}; the limit is {MAX_DOCUMENTS:,}"
            )
    try:
        dataset = xr.open_zarr(store, consolidated=False)
    except (KeyError, ValueError, TypeError, OSError):
        dataset = xr.Dataset()
    if not dataset.data_vars:
        raise InputError(
            f"{location} is a Zarr group, but not a corpus store, an xarray dataset or AnnData; "
            "give the path of the array inside it"
        )
    return from_xarray(dataset, str(location), reading)


def from_xarray(data: xr.Dataset | xr.DataArray, name: str, reading: Request) -> Source:
    reading.takes(name, "rows", *LABELLED_OPTIONS)
    counts = data if isinstance(data, xr.DataArray) else _variable(data, name, reading.layer)
    if counts.ndim != 2:
        raise InputError(f"counts must be 2-D (documents × words), and {name} has {counts.dims}")
    if counts.encoding.get("_FillValue") == 0:  # xarray has made NaN of its zeros.
        counts = counts.fillna(0)
    if _words_are_rows(counts, name, reading):
        counts = counts.T
    document, word = counts.dims
    variables = data.coords if isinstance(data, xr.DataArray) else data.variables
    columns = {str(key): own for key, own in variables.items() if own.dims == (document,)}
    words, index = (counts.indexes.get(axis) for axis in (word, document))
    if words is None or words.dtype.kind in "iu":
        named = (
            own
            for key, own in variables.items()
            if own.dims == (word,) and key_of(str(key)) in _WORD_AXES
        )
        words = next((own for own in named if own.dtype.kind not in "iuf"), words)
    source = from_array(counts.data, name)
    return with_labels(source, words, index, columns, reading)


def with_labels(
    source: Source, words: Any, index: Any, columns: Mapping[str, Any], reading: Request
) -> Source:
    """`columns` are by document. Those that are used are held in memory."""
    name, names = source.name, Headings(list(columns), source.name)
    values = list(columns.values())
    # Beside names of its own, an "id" is likelier that of a patient or an author.
    obvious = ID_NAMES if index is None or index.dtype.kind in "iu" else ()
    if (position := names.find(reading.id_column, obvious, "id_column")) is not None:
        index = values[position]
    cells = {field: list(np.asarray(values[at])) for field, at in names.metadata(reading).items()}
    rows = range(source.shape[0])
    batch = Batch([f"{name}, document"] * len(rows), rows, dict(cells))
    texts, evidence = batch.metadata(Layout(tuple(cells)), reading.date_format)
    labels = {field: np.array(own, object) for field, own in texts.items()}
    if index is not None and reading.id_column is not False and reading.ids is None:
        labels["id"] = _labels(index, "ids", name)
    return source._replace(
        words=None if words is None or reading.words is not None else _labels(words, "words", name),
        labels=labels,
        metadata=reading.settle(evidence),
    )


def _labels(values: Any, what: str, name: str) -> Array:
    texts = (cell if isinstance(cell, str) else cell_text(cell) for cell in np.asarray(values))
    return distinct_labels(dict(enumerate(texts)), what, f"{name}, positions")


def _variable(dataset: xr.Dataset, name: str, layer: str | None) -> xr.DataArray:
    tables = [str(key) for key, variable in dataset.data_vars.items() if variable.ndim == 2]
    if layer is None and (len(tables) == 1 or "counts" in tables):
        layer = tables[0] if len(tables) == 1 else "counts"
    if not tables:
        raise InputError(f"{name} has no 2-D variable of counts")
    if layer not in tables:
        raise InputError(f"choose the counts of {name} with the layer option, among {tables}")
    return dataset[layer]


def _words_are_rows(counts: xr.DataArray, name: str, reading: Request) -> bool:
    first, second = (key_of(str(axis)).removesuffix("s") or "s" for axis in counts.dims)
    documents = tuple(axis.removesuffix("s") for axis in _DOCUMENT_AXES)
    by_documents = first in documents or second in _WORD_AXES
    by_words = first in _WORD_AXES or second in documents
    if reading.rows is None and by_documents != by_words:
        return by_words
    if reading.rows is None and first == "dim0":  # Unnamed, it is an array like any other.
        words = reading.word_list
        return words is not None and counts.shape[0] == words.size != counts.shape[1]
    return reading.words_are_rows((counts.shape[0], counts.shape[1]), f"{name} {counts.dims}")
