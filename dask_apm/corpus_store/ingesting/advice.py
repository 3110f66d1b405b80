"""Warnings about a new corpus: what would spoil its topics, and how much cleaning took out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dask_apm.corpus_store.ingesting.sample import Sample
from dask_apm.kernels.records import Array
from dask_apm.text.cleaning.cleaner import Cleaner, find_handles, prepared
from dask_apm.text.cleaning.learning import learn_lines
from dask_apm.text.cleaning.settings import Cleaning, dropped_note
from dask_apm.text.cleaning.streams import Stream, chunks_of
from dask_apm.text.markup import without_placeholders
from dask_apm.text.rules import TextRules
from dask_apm.text.scripts import language_of_script, needs_splitter
from dask_apm.text.stop_lists import all_languages, stop_list
from dask_apm.text.tokenizer import Counted, arrow_texts, fold, quick_hashes

#: Boilerplate is looked for in a sample of this size.
CHECKED_CHARACTERS = 200_000
# It clearly matters where it is in this many documents, this share of them, and of their words.
_LEAST_DOCUMENTS, _SHARE_OF_DOCUMENTS, _SHARE_OF_WORDS = 20, 0.1, 0.02
_LEAST_COPIES, _SHARE_OF_COPIES = 10, 0.02
_MUCH = 1 / 3  # of the text
_SHORTEST_COPY = 6  # distinct words. People may well give the same shorter answer.
_COMMONEST, _LEAST_FOREIGN, _FOREIGN_SHARE = 10, 3, 0.15
_FOUND_AS = {
    "header": "mail headers",
    "quotation": "quotation marks",
    "signature": "signatures",
    "attachment": "attachments",
    "copyright": "copyright notices",
    "handle": "@handles",
}
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]{6}"
_SENTENCE = r"(\S+\s+){3}\S"


def copy_hashes(counted: Counted) -> Array:
    """Of the counts of those documents that are long enough to be copies."""
    hashes = counted.counts.astype(np.uint64) @ quick_hashes(counted.words)
    return hashes[np.diff(counted.counts.indptr) >= _SHORTEST_COPY]


def has_copies(hashes: Array, n_documents: int) -> list[str]:
    """From the `copy_hashes` of all the documents."""
    hashes.sort()
    n_copies = int(np.count_nonzero(hashes[1:] == hashes[:-1]))
    # Far fewer copies make a topic, if they are all of one text.
    many = max(_LEAST_COPIES, int(_SHARE_OF_COPIES * n_documents))
    if not (_matters(n_copies, n_documents) or (hashes[many:] == hashes[:-many]).any()):
        return []
    return [
        f"{n_copies:,} of the {n_documents:,} documents are copies of an earlier one, and will "
        'tie its words together; duplicates="drop" (--duplicates drop) skips them'
    ]


def has_boilerplate(sample: Sample, mean_length: float, stop_words: frozenset[str]) -> list[str]:
    """By what cleaning takes out of the sample. `mean_length` is that of all the texts."""
    texts, copies = sample.contents()
    if copies.sum() < _LEAST_DOCUMENTS:
        return []
    asked = Cleaner(Cleaning(clean=True, boilerplate="drop"), stop_words)
    unmarked = without_placeholders(prepared(texts))
    cleaner, left, tally = learn_lines(asked, unmarked.to_pylist(), copies)
    is_handle = find_handles(left, tally)
    before = _n_words(chunks_of(unmarked))
    lost = before - _n_words(left.kept(~is_handle))
    n_touched = copies[lost > 0].sum()
    # The sample has only the ends of a long text, where all its boilerplate is.
    seen = np.average(list(map(len, texts)), weights=copies) / mean_length
    share = min(1, seen) * (lost @ copies) / max(1, before @ copies)
    if not _matters(n_touched, copies.sum()) or share < _SHARE_OF_WORDS:
        return []
    entries = cleaner.settings.entries
    leading = [
        entries[at]
        for at in np.argsort(-tally.n_documents, kind="stable")[:3]
        if tally.n_documents[at]
    ]
    kinds = [_FOUND_AS.get(rule) or f"the recurring text {text[:60]!r}" for rule, text in leading]
    return [
        f"{n_touched / copies.sum():.0%} of a sample of the documents hold boilerplate, which "
        f"would fill the graphs: {', '.join(kinds)}. Ingest with clean=True (--clean) to drop "
        'it, or with boilerplate="keep" to keep it without this warning'
    ]


def _matters(n_affected: int, n_documents: int) -> bool:
    return bool(n_affected >= max(_LEAST_DOCUMENTS, _SHARE_OF_DOCUMENTS * n_documents))


def _n_words(chunks: Stream) -> Array:
    return np.diff(chunks.kept(chunks.matches(r"[a-zA-Z\x{c0}-\x{10ffff}]")[chunks.ids]).starts)


def much_dropped(shares: dict[str, float], n_documents: int, is_appending: bool) -> list[str]:
    if sum(shares.values()) < _MUCH or n_documents < _LEAST_DOCUMENTS:
        return []
    option = "numbers" if max(shares, key=shares.__getitem__) == "number" else "boilerplate"
    advice = (
        "`dask-apm info` and Corpus.cleaning list what went, and "
        f'{option}="keep" (--{option} keep) keeps it'
    )
    if is_appending:
        advice = "an append keeps to the stored rules, so ingest everything anew to change them"
    return [f"cleaning dropped {dropped_note(shares)}; {advice}"]


def other_language(words: Array, totals: Array, declared: Sequence[str]) -> list[str]:
    if not (found := likely_language(words, totals, declared)):
        is_korean = "ko" not in declared and language_of_script(_some(words)) == "ko"
        advice = 'each Korean particle makes another word; give language="ko" (--language ko)'
        return [advice] * is_korean
    language, shown = found
    return [
        f"the commonest words, such as {', '.join(map(repr, shown[:3]))}, are stop words of "
        f'another language; give language="{language}" (--language {language})'
    ]


def likely_language(
    words: Array, totals: Array, declared: Sequence[str]
) -> tuple[str, list[str]] | None:
    """One whose stop words lead the counts, and those words.

    `totals` are the ledger's. `declared` are the languages whose stop words were dropped.
    """
    commonest = totals[np.argsort(-totals[:, 2], kind="stable")[: 10 * _COMMONEST]]
    uses = {fold(words[word]): int(n) for word, _, n in commonest}
    best, leading, n_tokens = 0.0, list(uses)[:_COMMONEST], max(1, totals[:, 2].sum())
    for code in all_languages():
        listed = set(stop_list(code))
        share = sum(n for word, n in uses.items() if word in listed) / n_tokens
        examples = [word for word in leading if word in listed]
        # A long list holds more of any text, so it must do clearly better than a short one.
        if code not in declared and len(examples) >= _LEAST_FOREIGN and share > 1.25 * best:
            best, language, shown = share, code, examples
    return (language, shown) if best >= _FOREIGN_SHARE else None


def only_numbers(words: Array) -> list[str]:
    note = (
        "the text holds nothing but numbers; a file of counts needs the format option, and a "
        "table of counts its other columns named as id_column or metadata_columns"
    )
    return [note] * bool(pc.all(pc.utf8_is_digit(_some(words))).as_py())


def _some(words: Array) -> Any:
    return arrow_texts(words[:: 1 + words.size // 10_000].tolist())


def unsplit(words: Array, rules: TextRules, *, is_text: bool) -> list[str]:
    sample, is_built_in = _some(words), is_text and rules.function is None
    if (
        rules.has_terms
        or needs_splitter(rules.languages)
        or (is_built_in and not pc.string_is_ascii(sample).false_count)
    ):
        return []
    found = sample.filter(pc.match_substring_regex(sample, _UNSPACED if is_built_in else _SENTENCE))
    if len(found) <= len(sample) / 5:
        return []
    advice = "a list or tuple is taken for the tokens of one document"
    if is_built_in:
        advice = "text without spaces needs a tokenizer"
        if code := language_of_script(sample):
            advice = f'ingest with language="{code}" (--language {code}) to split them'
    return [f"whole phrases such as {found[0].as_py()!r:.60} count as one word; {advice}"]
