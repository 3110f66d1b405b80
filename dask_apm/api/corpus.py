"""Storing, opening and editing corpora."""

import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd
import scipy.sparse as sp
import xarray as xr

from dask_apm.corpus_store.conditions import parse_condition
from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.editing import compact_corpus, remove_named, remove_where
from dask_apm.corpus_store.ingesting.append import append_corpus
from dask_apm.corpus_store.ingesting.counting import PREVIEW_CHARACTERS
from dask_apm.corpus_store.ingesting.ingest import Appended, write_corpus
from dask_apm.corpus_store.lazy import lazy_counts
from dask_apm.corpus_store.lookup import documents_by_id
from dask_apm.corpus_store.segments import read_span
from dask_apm.corpus_store.selection import select
from dask_apm.engine import MaybeClient, Runner, choose_runner
from dask_apm.errors import InputError, InputTypeError
from dask_apm.ingest_options import IngestOptions, Labels, require_known, takes_options
from dask_apm.reading.labels import read_names
from dask_apm.reading.request import Request
from dask_apm.report.escapes import printable
from dask_apm.storage.location import Location, PathLike
from dask_apm.storage.versions import kind_of, open_version, version_numbers
from dask_apm.text.cleaning.settings import cleaning_table, dropped_note, dropped_shares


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
        >>> corpus.where("outlet == 'Herald' and date < '2020-02'").n_documents
        15
        >>> corpus.where("id in ['n0', 'n1'] or date.year > 2020").n_documents
        236
        """
        parse_condition(condition, self._whole.metadata)
        both = condition if self._where is None else f"({self._where}) and ({condition})"
        return Corpus(self._whole, where=both)

    def documents(self, ids: str | int | Iterable[str | int]) -> pd.DataFrame:
        """These documents, in this order: id, text, and the kept columns.

        The id of a text that was split gives all its passages.

        Warns
        -----
        UserWarning
            When a text is not whole, since the corpus was not ingested with ``preview="all"``.

        Examples
        --------
        >>> corpus.documents(["n1", "n0"])[["id", "outlet"]]
           id   outlet
        0  n1   Herald
        1  n0  Courier
        """
        listed = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
        names = [str(name) for name in listed]
        found = documents_by_id(self._stored, names, choose_runner())
        kept = self._whole.version.manifest["preview"]
        if kept != "all" and (not kept or (found.text.str.len() >= PREVIEW_CHARACTERS).any()):
            what = f"only the first {PREVIEW_CHARACTERS} characters" if kept else "none"
            message = f"the corpus keeps {what} of each text; ingest texts with preview='all'"
            warnings.warn(message, stacklevel=2)
        return found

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
        A path, URL, folder or glob pattern, or a list of `pathlib.Path`: of text files, PDFs, Word
        files, subtitles, mailboxes or lines; of tables as CSV, TSV, JSON, Excel, Parquet, Stata or
        SPSS; of a bibliography from Web of Science, or as RIS or MEDLINE; or of counts as a
        document-term table, UCI, LDA-C, Matrix Market, 10x, ``.npz``, Zarr, xarray or AnnData. Or
        an object: a pandas or Dask DataFrame, a Dask bag, an iterable of strings, token lists or
        records, a gensim corpus, an array of documents × words, an xarray object or an AnnData.
    path
        The folder or URL to store it at.
    words
        A file that names the columns of counts, one on each line. By default they have the source's
        names, or else numbers from 0. In Python, also a sequence or a gensim dictionary.
    ids
        A file that names the documents, one on each line. By default they have the source's ids, or
        else numbers from 0. In Python, also a sequence.
    append
        Add to the corpus that is there, if any, in one step. New words extend its vocabulary, and
        text and tables are read as its own were. A file that it has already is skipped, and so is
        a document with a stored id and the same content; with other content that is an error.
    replace
        With `append`, take a stored id with other content for a correction. The document keeps its
        place, and its old text stays on the disk until `compact`.
    overwrite
        Replace a corpus that is there. Anything else is never replaced.
    format
        Where a file's name does not tell it; "text" is a document in each file. In Python, the
        others are "lines", "pdf", "word", "subtitles", "mbox", "csv", "json", "jsonl", "excel",
        "parquet", "stata", "spss", "wos", "ris", "medline", "uci", "lda-c", "mtx", "10x", "npz" and
        "h5ad".
    encoding
        Of all text files, word lists included.
    text_column
        Holds the text; by default the obvious one, or a title with its abstract. Several, as in
        "Title,Keywords", are joined in that order. A nested field has a dotted name.
    id_column
        Names the documents; by default the obvious one. False numbers the documents.
    metadata_columns
        Columns to keep, as coordinates of the counts and of a model's weights. By default none, but
        all the fields of a bibliography, and a mail's date and sender. Or a file that has a table
        of them, with a row for each document, as beside counts. In Python, also a DataFrame.
    cluster_column
        A column within whose values documents are not independent, such as the author or the film,
        or a period as in "date.week". It is kept, and graphs, contrasts and effects allow for it.
        By default it is the thread of a mail or a post, which is kept as the column "thread", or
        else the text that a passage is from. An append may change it to another kept column. False
        takes the documents for independent.
    date_format
        Such as "%d/%m/%Y", where a kept column's dates do not show their order. For dates that
        are numbers, "unix" (seconds), "unix-ms" or "excel" (a spreadsheet's serial numbers).
    path_pattern
        Columns from the end of each file's path, as in "{year}-{president}.txt" or "{group}/*".
    preview
        Keep the first 200 characters of each text or, with "all", the whole of it. False keeps none
        of the text itself.
    tokenizer
        A function from a text to its tokens, in place of the built-in rules.
    language
        Such as "fr", or several as "fr,en". It decides the stop words, the lemmas, and how Chinese,
        Japanese and Thai are split into words.
    stop_words
        A language, a file, or "none". "auto" takes those of `language`, or else English for text
        and none for lists of tokens. In Python, also a list or None.
    extra_stop_words
        A file of more stop words or phrases, one on each line. In Python, also a list.
    clean
        Drop `boilerplate`, `numbers` and handles such as @name, and use `phrases` and `lemmas`.
        What they learn is stored, and is used for appends and new documents.
        In Python, `Corpus.cleaning` lists it.
    boilerplate
        "drop" or "keep" the lines and sentences that recur across documents, copyright notices, the
        frame of mail and a PDF's running heads. Or a file that names the lines, so that none is
        learnt. Cleaning drops them by default. In Python, also a list.
    numbers
        "drop" or "keep" words with no letter. Cleaning drops them by default.
    phrases
        "auto", the default of cleaning, finds phrases and counts each as one word such as new_york.
        Or "none", or a file with a phrase on each line. In Python, also a list. False joins no
        phrases.
    lemmas
        The language in which the forms of a word count as one, or "none". Cleaning takes that of
        the text by default. False keeps the forms apart.
    synonyms
        A file of two columns, such as a thesaurus of VOSviewer: a word or phrase, and what it
        counts as, or nothing to drop it. In Python, also a dict like {"corn": "maize"}.
    term_separator
        Such as ";". Each text is then a list of terms, such as keywords, and each term one word.
    duplicates
        "drop" skips documents that repeat an earlier one, such as retweets.
    split
        "paragraph" or a number of words: take each text as passages. They keep its columns, and
        the column "source" has its id.
    word_column
        The column of the words in a long table, whose `id_column` names the documents.
    count_column
        The column of the counts in a long table.
    sheet
        The sheet of a workbook that has several with documents.
    column_names
        The headings of a CSV file or a sheet that has none, such as "id,label,text".
        In Python, also a list.
    layer
        The layer of an AnnData, or the variable of an xarray dataset, that holds the counts.
    rows
        What the rows are in a Matrix Market file, an xarray array or a file with a table of
        counts, where nothing else tells.
    client
        A ``distributed.Client``. By default the current one, else Dask's threads.
    storage_options
        Passed to fsspec for URLs. Keep secrets in the environment, where no log shows them.
    progress
        Show a counter on a terminal. False reports no progress.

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
    >>> ingest("today.csv", "today.zarr", metadata_columns=["date"]).n_documents
    300
    """
    require_known(options, IngestOptions, "ingest, which takes")
    request = Request(**options)
    root, runner = Location.of(path, request.storage_options), choose_runner(request.client)
    if request.append and kind_of(root) == "corpus" and version_numbers(root):
        old = StoredCorpus(open_version(root, "corpus"))
        return Corpus(*append_corpus(source, old, runner, request, progress=request.progress))
    return Corpus(*write_corpus(source, root, runner, request, progress=request.progress))


def open_corpus(path: PathLike, *, storage_options: dict[str, Any] | None = None) -> Corpus:
    """Open the latest version of the corpus store at a path or URL, reading no counts."""
    return Corpus(StoredCorpus(open_version(Location.of(path, storage_options), "corpus")))


def remove(
    path: PathLike,
    ids: Labels | None = None,
    where: str | None = None,
    *,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> Corpus:
    """Take documents out of a corpus, in one step. The others keep their ids and their order.

    The removed text stays on the disk until `compact`.

    Parameters
    ----------
    path
        The folder or URL of the corpus.
    ids
        A file with an id on each line. The id of a text that was split stands for all its passages.
        In Python, also a list.
    where
        In place of `ids`, a condition on the kept columns, such as "year < 1980".
        In Python, `Corpus.where` has the rules.
    client, storage_options
        As for `ingest`.

    Warns
    -----
    IngestWarning
        When the corpus lacks some of the ids, or no document meets the condition.

    Examples
    --------
    >>> remove("news.zarr", ids=["n17", "n20"]).n_documents
    598
    >>> remove("news.zarr", where="date >= '2021'").n_documents
    364
    """
    return Corpus(run_removal(path, ids, where, client, storage_options)[1])


def run_removal(
    path: PathLike,
    ids: Labels | None,
    where: str | None,
    client: MaybeClient = None,
    storage_options: dict[str, Any] | None = None,
) -> tuple[StoredCorpus, StoredCorpus]:
    """The corpus before and after."""
    if (ids is None) == (where is None):
        raise InputError("say what to remove with the ids option or the where option, one of them")
    old, runner = _latest(path, storage_options), choose_runner(client)
    if ids is not None:
        return old, remove_named(old, read_names(ids, "ids"), runner)
    assert where is not None
    return old, remove_where(old, where, runner)


def compact(
    path: PathLike, *, client: MaybeClient = None, storage_options: dict[str, Any] | None = None
) -> Corpus:
    """Write a corpus again as if it had been stored at once, and delete its earlier files.

    Removed and corrected text leaves the disk, with the words that only it had. Whoever is still
    reading an earlier version gets an error. The options are as for `ingest`.

    Examples
    --------
    >>> "goal" in remove("news.zarr", where="id != 'n0'").words
    True
    >>> "goal" in compact("news.zarr").words
    False
    """
    return Corpus(compact_corpus(_latest(path, storage_options), choose_runner(client)))


def _latest(path: PathLike, storage_options: dict[str, Any] | None) -> StoredCorpus:
    if isinstance(path, Corpus):  # A selection could be taken for what goes, or for what stays.
        raise InputTypeError("give the path of the corpus, since a Corpus is one fixed version")
    return open_corpus(path, storage_options=storage_options)._stored
