"""Keeping the words of documents out of the text rules, which stay in models and after removals.

Cleaning learns lines, phrases and names from a corpus. A line may be someone's signature, and the
documents that had a phrase may since have been removed or left out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, TypeAlias

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.segments import Span, read_texts
from dask_apm.engine import Runner, tasks_over
from dask_apm.text.cleaning.boilerplate import STOCK_LINES
from dask_apm.text.cleaning.cleaner import Cleaner, units_of
from dask_apm.text.cleaning.settings import FIRST_LINE, Cleaning, Tally
from dask_apm.text.cleaning.streams import in_parts
from dask_apm.text.rules import stored_languages

#: The ``tokenizer`` of a manifest.
_Settings: TypeAlias = Any


def with_hashed_lines(settings: _Settings) -> _Settings:
    """The rules drop the same text as before, and no longer say what it is."""
    if not (cleaner := _cleaner(settings)):
        return settings
    return _changed(
        settings,
        lines=[line if line in STOCK_LINES else "" for line in cleaner.settings.lines],
        line_hashes=[" ".join(f"{value:x}" for value in line) for line in cleaner.line_hashes],
        subject_words=[],
        subject_hashes=[f"{value:x}" for value in cleaner.subject_hashes.tolist()],
    )


def without_unused_words(corpus: StoredCorpus) -> _Settings:
    """Its rules, without the learnt phrases and names that none of its documents has."""
    if not (cleaner := _cleaner(settings := corpus.version.manifest["tokenizer"])):
        return settings
    cleaning, (words, frequency, _) = cleaner.settings, corpus.vocabulary
    # A phrase that the user has listed as a stop word is never counted, and still has its use.
    used = set(map(cleaner.fold, words[frequency > 0])) | cleaner.stop_words
    names = map(cleaner.fold, cleaning.phrase_names)
    kept = [n for n, name in enumerate(names) if cleaning.phrases == "list" or name in used]
    used.update(cleaner.fold("\t".join(cleaning.phrase_tokens[n] for n in kept)).split("\t"))
    # The forms of a word also count in a phrase, after a negation, and where they are dropped.
    used.update(cleaning.stopped_lemmas, "_".join(used).split("_"), [""])
    used.update([cleaner.lexicon.word_of.get(form, form) for form in used])
    first = FIRST_LINE + len(cleaning.lines)
    entries = [*range(first), *(first + n for n in kept)]
    return _changed(
        settings,
        phrase_names=[cleaning.phrase_names[n] for n in kept],
        phrase_tokens=[cleaning.phrase_tokens[n] for n in kept],
        capitalized=dict(pair for pair in cleaning.capitalized.items() if used.intersection(pair)),
        forms={word: forms for word, forms in cleaning.forms.items() if word in used},
        n_documents=_taken(cleaning.n_documents, entries),
        n_characters=_taken(cleaning.n_characters, entries),
    )


def after_removal(corpus: StoredCorpus, runner: Runner) -> _Settings:
    """Its rules, with a learnt line in words only where a remaining preview shows it."""
    settings = without_unused_words(corpus)
    if not (cleaner := _cleaner(settings)) or cleaner.settings.boilerplate != "drop":
        return settings
    settings = with_hashed_lines(settings)
    lines = dict(enumerate(settings["cleaning"]["lines"]))
    if corpus.version.manifest["preview"]:
        for found in runner.compute(tasks_over(quote_lines, corpus.tiles(), settings)):
            lines |= {n: line for n, line in found.items() if not lines[n]}
    return _changed(settings, lines=list(lines.values()))


def quote_lines(span: Span, settings: _Settings) -> dict[int, str]:
    """As these documents have them, since the sample's may differ in a number or an address."""
    cleaner, found = _cleaner(settings), dict[int, str]()
    assert cleaner
    numbers = {hashes[0]: n for n, hashes in enumerate(cleaner.line_hashes)}
    for _, texts in in_parts(read_texts(span, "preview").tolist()):
        units = units_of(texts, Tally(cleaner.settings))
        wordings = units.hashes(*units.spans).tolist()
        for start, stop, wording in zip(*units.spans, wordings, strict=True):
            if wording in numbers:
                found[numbers.pop(wording)] = units.text(start, stop)
    return found


def _cleaner(settings: _Settings) -> Cleaner | None:
    if not (settings and (cleaning := settings.get("cleaning"))):
        return None
    stop_words = frozenset(settings["stop_words"])
    return Cleaner(Cleaning(**cleaning), stop_words, stored_languages(settings))


def _changed(settings: Mapping[str, Any], **changes: Any) -> _Settings:
    return {**settings, "cleaning": asdict(replace(Cleaning(**settings["cleaning"]), **changes))}


def _taken(values: Sequence[int], places: Sequence[int]) -> list[int]:
    return [values[n] for n in places] if values else []
