"""Storing and opening corpora."""

import dataclasses
import os
from typing import Any, Literal

import pandas as pd
import scipy.sparse as sp
import xarray as xr

from dask_apm.corpus_store.conditions import columns_in, parse_condition
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.append import append_corpus
from dask_apm.corpus_store.ingesting.first import Appended, write_corpus
from dask_apm.corpus_store.lazy import lazy_counts
from dask_apm.corpus_store.metadata import is_derived, thread_name, without_period
from dask_apm.corpus_store.segments import read_span
from dask_apm.corpus_store.selection import select
from dask_apm.engine import Runner, choose_runner
from dask_apm.engine.runner import CallersThread
from dask_apm.engine.workspace import require_shared, temporary_place
from dask_apm.errors import EmptyError, InputError
from dask_apm.ingest_options import IngestOptions, takes_options
from dask_apm.reading.iterables import small_or_not
from dask_apm.reading.request import Request
from dask_apm.reading.sources import is_zarr
from dask_apm.report.escapes import printable
from dask_apm.storage.location import Location, PathLike
from dask_apm.storage.memory import InMemory
from dask_apm.storage.versions import kind_of, open_version, version_numbers
from dask_apm.text.cleaning.settings import cleaning_table, dropped_note, dropped_shares
from dask_apm.topics.inference import recognise, require_room
from dask_apm.topics.recognition import is_same_store
from dask_apm.topics.store import StoredModel


class Corpus:
    """One version of a corpus store, or a selection. Get it from `ingest` or `open_corpus`."""

    def __init__(
        self, stored: StoredCorpus, appended: Appended | None = None, where: str | None = None
    ) -> None:
        self._whole, self._appended, self._where = stored, appended, where
        self._selected = stored if where is None else None

    def _pin(self, runner: Runner | None = None) -> StoredCorpus:
        if self._selected is None:
            assert self._where is not None
            self._selected = select(self._whole, self._where, runner or choose_runner())
        return self._selected

    @property
    def _stored(self) -> StoredCorpus:
        return self._pin()

    @property
    def n_documents(self) -> int:
        """The number of documents, empty ones included."""
        return self._stored.n_documents

    @property
    def words(self) -> list[str]:
        """Every stored word, in column order."""
        return list(self._whole.vocabulary.word)

    @property
    def counts(self) -> xr.DataArray:
        """The counts by document and word: lazy, in sparse blocks.

        Its coordinates by document are ``id``, the metadata columns and any ``preview``.
        """
        return lazy_counts(self._stored)

    @property
    def cleaning(self) -> pd.DataFrame:
        """What cleaning dropped or joined: each ``rule``, its ``text`` and its ``n_documents``.

        ``share`` is the part of all the characters that went with it, in the first ingest. To
        overrule it, ingest again with the texts that you agree with: those of the rule
        "boilerplate" as the `boilerplate` option, and those of "phrase" as `phrases`.
        """
        return cleaning_table(self._whole.version.manifest)

    def where(self, condition: str) -> "Corpus":
        """The documents whose kept columns meet a condition, as a corpus. It is read on first use.

        It keeps their ids, columns and previews, and all the words and the text rules.

        A condition compares columns, or ``id``, by ``==``, ``!=``, ``<``, ``<=``, ``>``, ``>=``,
        ``in`` and ``not in``, and joins comparisons by ``and``, ``or``, ``not`` and brackets. Texts
        and dates go between quotes, a name with spaces between backticks, and None is a blank. A
        day, month, quarter or year stands for that whole period, and ``date.year`` is a number.

        A model remembers the condition that it was fitted under. Its re-fits, reports and contrasts
        keep to it until they are given another, and the condition ``True`` takes every document.

        Examples
        --------
        >>> corpus.where("party == 'D' and year >= 1980")  # doctest: +SKIP
        >>> corpus.where("`Source title` in ['Nature', 'Cell'] or date < '2020'")  # doctest: +SKIP
        """
        parse_condition(condition, self._whole.metadata)
        both = condition if self._where is None else f"({self._where}) and ({condition})"
        return Corpus(self._whole, where=both)

    def to_scipy(self) -> sp.csr_array:
        """Read all the counts into memory."""
        stored = self._stored
        return sp.vstack([read_span(span, stored.n_words) for span in stored.tiles()], format="csr")

    def __repr__(self) -> str:
        stored = self._stored
        where = "" if self._where is None else f", where {printable(self._where)}"
        shares = dropped_shares(stored.version.manifest)
        dropped = f"; cleaning dropped {dropped_note(shares)}" if shares else ""
        return (
            f"<dask_apm.Corpus: {stored.n_documents:,} documents, {stored.n_words:,} words, "
            f"{stored.version.manifest['n_tokens']:,} tokens{where}{dropped}>"
        )


@takes_options(IngestOptions)
def ingest(source: Any, path: PathLike, **options: Any) -> Corpus:
    """Store texts, or counts of words, as a corpus.

    Parameters
    ----------
    source
        A path, URL, folder or glob pattern, or a list of `pathlib.Path`: of text files, lines,
        CSV, TSV, JSON, Excel or Parquet; of a bibliography from Web of Science, or as RIS or
        MEDLINE; or of counts as a document-term table, UCI, LDA-C, Matrix Market, 10x, ``.npz``,
        Zarr, xarray or AnnData. Or an object: a pandas or Dask DataFrame, a Dask bag, an iterable
        of strings, token lists or records, a gensim corpus, an array of documents × words, an
        xarray object or an AnnData.
    path
        The folder or URL to store it at.
    words, ids
        The names of the columns of counts, and of the documents: a sequence, a gensim dictionary,
        or a file with one on each line. By default the source's own, else numbers from "0".
    append
        Add to the corpus that is there, if any, in one step. New words extend its vocabulary, and
        text and tables are read as its own were. A file that it has already is skipped, and so is
        a document with a stored id and the same content; with other content that is an error.
    replace
        With `append`, take a stored id with other content for a correction. The document keeps its
        place, and its old text stays on the disk until `compact`.
    overwrite
        Replace a corpus that is there. Anything else at `path` is never replaced.
    format
        Where a file's name does not tell it: "text" (a document in each file), "lines", "csv",
        "json", "jsonl", "excel", "parquet", "wos", "ris", "medline", "uci", "lda-c", "mtx", "10x",
        "npz" or "h5ad".
    encoding
        Of all text files, word lists included.
    text_column, id_column
        By default the obvious ones. Several text columns are joined in the order given. With
        ``id_column=False`` the documents are numbered. A nested field has a dotted name.
    metadata_columns
        Columns to keep. They become coordinates of the counts and of a model's weights. By default
        none, or all the fields of a bibliography.
    cluster_column
        A column within whose values documents are not independent, such as the author or the film,
        or a period as in ``"date.week"``. It is kept, and graphs, contrasts and effects allow for
        it. By default it is the thread of a mail or a post, which is kept as the column ``thread``,
        or else the text that a passage is from; False is none. An append may change it to another
        kept column.
    date_format
        Such as "%d/%m/%Y", where a kept column's dates do not show their order. For dates that
        are numbers, "unix" (seconds), "unix-ms" or "excel" (a spreadsheet's serial numbers).
    path_pattern
        Columns from the end of each file's path, as in "{year}-{president}.txt" or "{group}/*".
    preview
        Keep the first 200 characters of each text or, with "all", the whole of it.
    tokenizer
        A function from a text to its tokens, in place of the built-in rules.
    stop_words
        A language such as "fr", several as "fr,en", a list, a file, or None. "auto" is English
        for text, and none for lists of tokens.
    extra_stop_words
        A list or a file, to add to them.
    clean
        Give the next four options their clean values, and drop handles such as @name. What they
        learn is stored, is used for appends and new documents, and is listed by `Corpus.cleaning`.
    boilerplate
        "drop" (clean) or "keep" the lines and sentences that recur across documents, copyright
        notices, and the frame of mail. A list or a file names the lines, and none is learnt.
    numbers
        "drop" (clean) or "keep" words with no letter.
    phrases
        "auto" (clean) finds phrases, and counts each as one word such as new_york. Or a list or a
        file of phrases, or False.
    lemmas
        The language in which the forms of a word count as one, or False. The clean value is the
        language of the stop words.
    duplicates
        "drop" skips documents that repeat an earlier one, such as retweets.
    split
        "paragraph" or a number of words: store each text as passages. They keep its columns, and
        the column ``source`` has its id.
    word_column, count_column
        Of a long table, whose `id_column` names the documents.
    sheet
        The sheet of a workbook that has several with documents.
    column_names
        The headings of a CSV file or a sheet that has none, such as ``["id", "label", "text"]``.
    layer
        The layer of an AnnData, or the variable of an xarray dataset, that holds the counts.
    rows
        What the rows are in a Matrix Market file, an xarray array or a file with a table of
        counts, where nothing else tells.
    client
        A ``distributed.Client``. By default the current one, else Dask's threads.
    storage_options
        Passed to fsspec for URLs.
    progress
        Show a counter on a terminal.

    Warns
    -----
    IngestWarning
        When rows, documents or files are passed over or may be stored twice, a column is renamed or
        left as text, or an append has another tokenizer. And when boilerplate, duplicates or
        another language's stop words would spoil the topics.

    Examples
    --------
    >>> ingest(["The cat sat.", "Cats and dogs!"], "pets.zarr")
    <dask_apm.Corpus: 2 documents, 4 words, 4 tokens>
    >>> ingest(["The dog sat."], "pets.zarr", append=True)
    <dask_apm.Corpus: 3 documents, 5 words, 6 tokens>
    >>> ingest("news.csv", "news.zarr", metadata_columns=["date"])  # doctest: +SKIP
    """
    request = Request.of(IngestOptions(**options))
    root, runner = Location.of(path, request.storage_options), choose_runner(request.client)
    if request.append and kind_of(root) == "corpus" and version_numbers(root):
        old = StoredCorpus(open_version(root, "corpus"))
        return Corpus(*append_corpus(source, old, runner, request, progress=request.progress))
    return Corpus(*write_corpus(source, root, runner, request, progress=request.progress))


def open_corpus(path: PathLike, *, storage_options: dict[str, Any] | None = None) -> Corpus:
    """Open the latest version of the corpus store at a path or URL, reading no counts."""
    return Corpus(StoredCorpus(open_version(Location.of(path, storage_options), "corpus")))


def location_of(corpus: Any, storage_options: dict[str, Any] | None) -> Location | None:
    if isinstance(corpus, Corpus):
        return corpus._whole.version.root
    return Location.of(corpus, storage_options) if isinstance(corpus, str | os.PathLike) else None


def pinned_corpus(corpus: Any, request: Request, runner: Runner) -> StoredCorpus | None:
    """None for a source that has yet to be stored."""
    location = location_of(corpus, request.storage_options)
    if location and not isinstance(corpus, Corpus) and _is_taken_for_a_store(location, request):
        corpus = open_corpus(corpus, storage_options=request.storage_options)
    if not isinstance(corpus, Corpus):
        return None
    if request.words is not None:
        raise InputError("words names the columns of a plain array; a corpus has its own")
    request.takes("a corpus, which has been read already", refuse=("ids", "format"))
    if not (stored := corpus._pin(runner)).n_documents:
        raise EmptyError(f"no document of {location} has {corpus._where!r:.200}")
    return stored


def resolve_corpus(
    corpus: Any,
    request: Request,
    runner: Runner,
    work_dir: Location | None = None,
    *,
    preview: bool | Literal["all"] = False,
) -> StoredCorpus:
    """Pin a corpus. Any other source is stored as a temporary one, so that all look alike."""
    if stored := pinned_corpus(corpus, request, runner):
        return stored
    request = dataclasses.replace(request, preview=preview)
    place = temporary_place(runner, work_dir, location_of(corpus, request.storage_options))
    return write_corpus(corpus, place / "corpus", runner, request)[0]


def _is_taken_for_a_store(location: Location, request: Request) -> bool:
    """A model knows how to read new files. For a fit, `ingest` has the options that they need."""
    if is_zarr(location):
        return bool(kind_of(location))
    return request.earlier is None and not location.url.lower().endswith(".h5ad")


def fitted_request(model: StoredModel, options: dict[str, Any], *columns: object) -> Request:
    """For documents that stand in for a model's own, and so are split and kept as those were.

    It keeps the columns of the model's condition and clusters, and the `columns` that are named,
    where the source has them.
    """
    fitted, kept = model.manifest["corpus"], model.manifest["metadata"]
    names = [own for own in (fitted.get("cluster_column"), *columns) if isinstance(own, str)]
    names += columns_in(fitted["where"], kept) if fitted.get("where") else []
    headings = {own["name"]: own["heading"] for own in kept}
    derived = {own["name"] for own in kept if is_derived(own)}
    wanted = [headings.get(own, own) for own in map(without_period, names) if own not in derived]
    request = Request(
        **options, earlier=fitted, earlier_threads=thread_name(kept), wanted=tuple(wanted)
    )
    return request.with_earlier_split()


def as_fitted(
    corpus: StoredCorpus, model: StoredModel, runner: Runner, *, needs_condition: bool = False
) -> StoredCorpus:
    """Selected and clustered as the model's own corpus was, where it does not say otherwise."""
    return _with_clusters_of(model, _within_condition(corpus, model, runner, needs_condition))


def _with_clusters_of(model: StoredModel, corpus: StoredCorpus) -> StoredCorpus:
    """Another store that names no clusters takes the model's, if it keeps their column."""
    name, kept = model.cluster_column, {own["name"] for own in corpus.metadata}
    if corpus.cluster_column or not name or is_same_store(model, corpus):
        return corpus
    manifest = corpus.version.manifest | {"cluster_column": name}
    clustered = dataclasses.replace(corpus, version=corpus.version._replace(manifest=manifest))
    return clustered if {name, without_period(name)} & kept else corpus


def _within_condition(
    corpus: StoredCorpus, model: StoredModel, runner: Runner, is_required: bool
) -> StoredCorpus:
    """Without the documents that the model's condition leaves out, unless `corpus` has its own.

    Unless the condition `is_required`, other documents that lack its columns are taken whole. The
    fitted source is refused without them, since it holds the documents that were left out.
    """
    runner = CallersThread() if isinstance(corpus.version.root, InMemory) else runner
    where = model.manifest["corpus"].get("where")
    if not where or corpus.version.manifest.get("where"):
        return corpus
    fitted = f"the model was fitted to the documents where {where!r:.200}"
    way_on = "give a condition in its place, which may be True to take all documents"
    kept = ["id", *(own["name"] for own in corpus.metadata)]
    if absent := [own for own in columns_in(where, model.manifest["metadata"]) if own not in kept]:
        if not is_required:
            n_present = recognise(model, corpus, runner).n_present
            if 2 * n_present < sum(model.manifest["tile_sizes"]) or corpus.n_documents <= n_present:
                return corpus
        raise InputError(
            f"{fitted}, and the corpus has no column {absent[0]!r}; ingest it with that column, "
            f"or {way_on}"
        )
    selected = select(corpus, where, runner)
    if not selected.n_documents:
        raise EmptyError(f"{fitted}, and the corpus has none of those; {way_on}")
    return selected


def scored_corpus(
    corpus: Any,
    request: Request,
    shape: tuple[int, int],
    runner: Runner,
    *,
    preview: bool | Literal["all"] = False,
) -> tuple[StoredCorpus, Runner]:
    """For a model of this shape, topics × words. It is refused if a worker cannot hold a tile."""
    corpus, is_small = small_or_not(corpus)
    if is_small:
        request = dataclasses.replace(request, preview=preview)
        return write_corpus(corpus, InMemory(), CallersThread(), request)[0], runner
    stored = resolve_corpus(corpus, request, runner, preview=preview)
    require_shared(stored.version.root, runner)
    return stored, require_room(stored, *shape, runner)
