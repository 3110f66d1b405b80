"""Tables with a row for each document: count their words, then number the words."""

from collections.abc import Iterable
from typing import Any

import pyarrow.compute as pc

from dask_apm.corpus.counts import MAX_DOCUMENTS
from dask_apm.corpus.reading import Piece, Reading, Source
from dask_apm.corpus.staging import counting
from dask_apm.corpus.staging.ids import check_ids, hash_ids
from dask_apm.corpus.staging.rows import Layout
from dask_apm.corpus.staging.stage import Numbering, Stage, get_table
from dask_apm.corpus.store.metadata import Evidence
from dask_apm.corpus.text.tokenizer import arrow_texts
from dask_apm.engine import task
from dask_apm.errors import EmptyError, InputError
from dask_apm.kernels.records import Array

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]{6}"
_SENTENCE = r"(\S+\s+){3}\S"


def from_documents(
    parts: Iterable[Any],
    layout: Layout,
    name: str,
    reading: Reading,
    stage: Stage,
    *,
    may_be_ids: bool,
) -> Source:
    """Each part is a list of batches, or a task that gives one.

    With `may_be_ids`, only the values can tell whether the column of the text is one.
    """
    has_text = "text" in layout.fields
    has_ids = "id" in layout.fields and reading.ids is None and reading.id_column is not False
    recipe = counting.Recipe(
        layout, reading.text_rules(), has_ids, reading.preview and has_text, reading.date_format
    )
    words, evidence = Numbering(stage.folder), [Evidence()] * len(layout.metadata)
    done: list[tuple[range, counting.Staged]] = []
    kinds: dict[str, str] = {}
    hashes: list[Array] = []

    def consume(results: list[counting.Staged]) -> int:
        for staged in results:
            start = done[-1][0].stop if done else 0
            if (stop := start + staged.n_documents) > MAX_DOCUMENTS:
                raise InputError(f"{name} has more documents than the limit of {MAX_DOCUMENTS:,}")
            done.append((range(start, stop), staged))
            words.add(get_table(staged.words)["word"])
            evidence[:] = [a + b for a, b in zip(evidence, staged.evidence, strict=True)]
            kinds.update(counting.one_kind(staged.kinds | kinds))
            if has_ids:
                hashes.append(hash_ids(get_table(staged.labels, "id")["id"]))
        return sum(staged.n_documents for staged in results)

    stage.run(counting.count_batches, parts, recipe, consume=consume, unit="documents")
    if not done:
        raise EmptyError(f"there are no documents in {name}")
    if may_be_ids and not any(staged.has_phrases for _, staged in done):
        raise InputError(
            f"the column {layout.text_column!r} of {name} looks like ids, not like text; name the "
            "text_column or, for a table of counts, the id_column"
        )
    check_ids(hashes, [staged.labels for _, staged in done])
    names, facts = words.finish(), {}
    # New documents may well be empty, but a corpus to fit is not.
    if not names.size and reading.earlier is None:
        raise InputError(
            f"there are no words in {name}: every document is empty, or holds only stop words "
            "and single letters"
        )
    if has_text:
        settings = recipe.rules.settings(of_text="text" in kinds)
        facts = {
            "tokenizer": settings,
            "text_column": layout.text_column,
            "preview": recipe.preview,
        }
        _note_unsplit(
            names, reading.notes, is_built_in="text" in kinds and reading.tokenizer is None
        )
    pieces = []
    for (rows, staged), own in zip(done, words.files, strict=True):
        counts = task(counting.renumber, staged.counts, own, names.size)
        pieces.append(Piece(rows, counts, task(counting.labels_of, staged)))
    shape = done[-1][0].stop, names.size
    return Source(shape, pieces, name, words=names, metadata=reading.settle(evidence), facts=facts)


def _note_unsplit(words: Array, notes: list[str], *, is_built_in: bool) -> None:
    sample = arrow_texts(words[:: 1 + words.size // 10_000].tolist())
    if is_built_in and pc.all(pc.utf8_is_digit(sample)).as_py():
        notes.append(
            "the text holds nothing but numbers; a file of counts needs the format option, and a "
            "DataFrame of counts its other columns named as id_column or metadata_columns"
        )
    found = sample.filter(pc.match_substring_regex(sample, _UNSPACED if is_built_in else _SENTENCE))
    if len(found) > len(sample) / 5:
        advice = "a list or tuple is taken for the tokens of one document"
        if is_built_in:
            advice = "for text without spaces pass a tokenizer, such as jieba.lcut for Chinese"
        notes.append(f"whole phrases such as {found[0].as_py()!r:.60} count as one word; {advice}")
