"""Counting documents under stored cleaning settings. No document's counts depend on another's."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_apm.kernels.records import Array
from dask_apm.text import tokenizer
from dask_apm.text.cleaning import boilerplate, negation
from dask_apm.text.cleaning.boilerplate import Units
from dask_apm.text.cleaning.first_lemmas import first_lemma
from dask_apm.text.cleaning.forms import Lexicon
from dask_apm.text.cleaning.mail import without_attachments, without_frame
from dask_apm.text.cleaning.phrases import BREAKS, CONTENT, LINKS, Places, find_places, insides
from dask_apm.text.cleaning.replacements import Replacements, replacements
from dask_apm.text.cleaning.settings import ENTRY, FIRST_LINE, FIRST_METHOD, Cleaning, Tally
from dask_apm.text.cleaning.streams import (
    BREAK,
    HANDLE,
    Stream,
    chunks_of,
    cuts_of,
    in_parts,
    plain_spacing,
    texts_of,
    tokens_of,
)
from dask_apm.text.hashes import hash_words
from dask_apm.text.markup import (
    as_arrow,
    matches,
    replaced,
    without_addresses,
    without_markup,
    without_placeholders,
)
from dask_apm.text.passages import Readable
from dask_apm.text.scripts import is_turkish
from dask_apm.text.tokenizer import Counted

_NUMBER_WITH_UNIT = "^[0-9]+[一-鿿가-힣]$"


class _TokenTable(NamedTuple):
    """What the rules make of each distinct token."""

    words: Any  # what it is counted as, in an Arrow array
    is_counted: Array
    keys: Any  # by which phrases know it, in an Arrow array
    roles: Array  # in a phrase that is learnt
    is_number: Array
    forms: Any  # folded, in an Arrow array


@dataclass(frozen=True)
class Cleaner:
    settings: Cleaning
    stop_words: frozenset[str]
    languages: tuple[str, ...] = ()  # whose writing has rules of its own

    def with_settings(self, **changes: Any) -> "Cleaner":
        return replace(self, settings=replace(self.settings, **changes))

    def count_texts(self, texts: Sequence[str], tally: Tally) -> Counted:
        groups = []
        for rows, parts in in_parts(texts):
            chunks = self.chunks(parts, tally)
            tally.n_passed += int(chunks.sizes()[chunks.ids].sum())
            tokens = self.tokens(chunks, tally)
            counts, words = self._count(tokens, self.look_up(tokens.strings), tally)
            owners = tokenizer.ones(np.array(rows), np.arange(len(rows)), (len(texts), len(rows)))
            groups.append(Counted(owners @ counts, words))
        return tokenizer.added(groups)

    def count_tokens(self, documents: Sequence[Sequence[str]], tally: Tally) -> Counted:
        tokens = given_tokens(documents)
        tally.n_passed += int(tokens.sizes()[tokens.ids].sum())
        return self._count(tokens, self.look_up(tokens.strings, as_given=True), tally)

    def readable(self, texts: Sequence[str], tally: Tally) -> list[Readable]:
        """Still as text, without markup or boilerplate."""
        if self.settings.boilerplate == "keep":
            return [Readable(text, []) for text in without_markup(as_arrow(texts)).to_pylist()]
        found: list[list[Readable]] = [[] for _ in texts]
        for rows, parts in in_parts(texts):
            chunks = self.chunks(parts, tally)
            cleaned = texts_of(chunks).to_pylist()
            for row, part, cuts in zip(rows, cleaned, cuts_of(chunks), strict=True):
                # The first rules stored passages without marks, and an append must match those.
                found[row].append(Readable(part, [] if self._is_first else cuts.tolist()))
        return list(map(Readable.joined, found))

    def for_function(self, texts: Sequence[str], tally: Tally) -> Sequence[str]:
        """What the user's tokenizer is given."""
        if self.settings.boilerplate == "keep" and not self.settings.clean:
            return texts
        plain = without_addresses(as_arrow([text for text, _ in self.readable(texts, tally)]))
        if self.settings.clean:
            plain = replaced(plain, "@|u/", (HANDLE, " "))
        plain = plain if self._is_first else without_placeholders(plain, " ")
        return plain.to_pylist()

    def chunks(self, texts: Sequence[str], tally: Tally) -> Stream:
        if self.settings.boilerplate == "keep":
            return chunks_of(prepared(texts))
        return self.without_boilerplate(units_of(texts, tally), tally)

    def without_boilerplate(self, units: Units, tally: Tally) -> Stream:
        starts, stops, lines = self._lines.spans(units, with_closings=not self._is_first)
        fixed = {
            "signature": boilerplate.signature_spans(units),
            "copyright": boilerplate.notice_spans(units),
            "header": boilerplate.title_spans(units, self.subject_hashes),
        }
        ruled = [(*places, np.full(places[0].size, ENTRY[rule])) for rule, places in fixed.items()]
        spans = list(
            map(np.concatenate, zip(*ruled, (starts, stops, FIRST_LINE + lines), strict=True))
        )
        tally.add_spans(units.chunks, spans)
        return boilerplate.without_spans(units, *spans[:2])

    def tokens(self, chunks: Stream, tally: Tally) -> Stream:
        if rules := self.replacements.stand_ins:
            chunks = chunks._replace(strings=replaced(chunks.strings, r"[+#]|\.\w", *rules))
        return self._tokens(chunks, tally)

    def _tokens(self, chunks: Stream, tally: Tally) -> Stream:
        is_handle = find_handles(chunks, tally) if self.settings.clean else None
        if not self._is_first:
            chunks = chunks._replace(strings=without_placeholders(chunks.strings))
        whole = self.settings.keeps_compounds
        return tokens_of(
            chunks, self._all_stop_words, is_handle, languages=self.languages, whole=whole
        )

    def entry_tokens(self, entries: Sequence[str]) -> list[list[str]]:
        """Of each entry of a user's list, as a text that has it would give them."""
        chunks = chunks_of(prepared([entry.replace("_", " ") for entry in entries]))
        lists = self._tokens(chunks, Tally(self.settings)).as_lists().to_pylist()
        return ["\t".join(tokens).strip("\t").split("\t") for tokens in lists]

    def fold(self, text: str) -> str:
        text = tokenizer.fold(self._with_turkish_i(text))
        return tokenizer.with_cyrillic_apostrophes(text)

    def look_up(self, tokens: Any, *, as_given: bool = False) -> _TokenTable:
        """Tokens that are given keep their case and their length, as they do without cleaning."""
        spellings = tokens.to_pylist()
        forms = as_arrow(folded := self._folded(spellings))
        bare = pc.utf8_trim(forms, "'")
        words, is_link = tokens if as_given else bare, self._is_stopped(bare)
        if not as_given:
            is_link |= ~tokenizer.has_word_length(words)
        is_number = ~matches(forms, r"\p{L}")
        if not (self._is_first or "".join(folded).isascii()):  # With its unit, as in 2008年.
            is_number |= np.asarray(pc.match_substring_regex(forms, _NUMBER_WITH_UNIT))
        is_break = np.asarray(pc.equal(pc.utf8_trim_whitespace(tokens), BREAK))
        is_number &= ~is_break
        if self.settings.numbers == "drop":
            is_break |= is_number
        if as_given and self.settings.clean:
            is_break |= np.asarray(pc.not_equal(without_addresses(tokens), tokens))
            is_break |= np.asarray(pc.match_substring_regex(tokens, r"^@\w"))

        keys = forms
        if self._is_first and self.settings.lemmas:
            has_digit = np.asarray(pc.match_substring_regex(forms, r"\d"))
            has_lemma = ~(is_link | is_break | is_number | has_digit)
            inflected = [spellings[at] for at in np.flatnonzero(has_lemma).tolist()]
            lemmas = as_arrow(self._first_lemmas(inflected, forms.filter(has_lemma).to_pylist()))
            keys = pc.replace_with_mask(forms, has_lemma, lemmas)
        elif word_of := self.lexicon.word_of:
            keys = as_arrow(list(map(word_of.get, folded, folded)))
        if keys is not forms:
            is_link |= self._is_stopped(keys) | np.asarray(pc.equal(keys, ""))
            words = pc.if_else(pc.equal(keys, forms), words, keys)
        if self.settings.synonyms:  # They hold against any other rule.
            synonyms = self.replacements.of_words
            is_named = np.array([bool(synonyms.get(key)) for key in keys.to_pylist()], bool)
            is_link, is_break = is_link & ~is_named, is_break & ~is_named
            words = pc.if_else(is_named, keys, words)
        roles = np.where(is_break, BREAKS, np.where(is_link, LINKS, CONTENT)).astype(np.int8)
        is_counted = roles == CONTENT
        if as_given:  # Punctuation may be counted, but joins no phrase.
            roles[~np.asarray(pc.match_substring_regex(tokens, r"[\p{L}\p{N}]"))] = BREAKS
        return _TokenTable(words, is_counted, keys, roles, is_number & is_break, forms)

    def _with_turkish_i(self, text: str) -> str:
        return tokenizer.with_turkish_i(text) if is_turkish(self.languages) else text

    def _folded(self, spellings: list[str]) -> list[str]:
        folded = self.fold("\n".join(spellings)).split("\n")
        # Only a token that was given can hold a newline.
        return folded if len(folded) == len(spellings) else list(map(self.fold, spellings))

    def _first_lemmas(self, spellings: list[str], forms: list[str]) -> list[str]:
        """Folding makes ss of ß, which a dictionary would not know. So it comes afterwards."""
        small = (self._with_turkish_i(spelling).lower() for spelling in spellings)
        languages = tuple(self.settings.lemmas)
        usual = self._folded([first_lemma(word, languages) for word in small])
        return list(map(self.settings.capitalized.get, forms, usual))

    def _is_stopped(self, words: Any) -> Array:
        return np.array(pc.is_in(words, self._stop_array))

    def _count(self, tokens: Stream, table: _TokenTable, tally: Tally) -> Counted:
        tally.add_places("number", tokens, table.is_number[tokens.ids])
        ids, words, is_counted = tokens.ids.copy(), table.words, table.is_counted[tokens.ids]
        is_inside = np.zeros(ids.size, bool)
        if len(names := self._phrase_names):
            places = self._phrase_places(tokens, table.keys)
            stored = places.phrases - len(self.replacements.of_phrases)
            tally.add_phrases(stored[stored >= 0], tokens.rows(places.starts[stored >= 0]))
            is_counted &= ~(is_inside := insides(places, ids.size))
            ids[places.starts] = len(words) + places.phrases
            is_counted[places.starts] = self._is_phrase_counted[places.phrases]
            words = pa.concat_arrays([words, names])
        if self.settings.negations:
            kinds = self._negation_kinds(table)[ids]
            kinds[is_inside] = negation.PASSED
            negations, negated = negation.negated_places(kinds)
            forms = table.forms.take(tokens.ids[negations])
            joined = self._negations.joined(forms, words.take(ids[negated]))
            ids[negated], is_counted[negated] = len(words) + np.arange(negated.size), True
            words = pa.concat_arrays([words, joined])
        counted = Stream(ids, tokens.starts, words).kept(is_counted)
        rows = np.repeat(np.arange(tokens.n_documents), np.diff(counted.starts))
        distinct = words.dictionary_encode()
        counts, used = tokenizer.tally(rows, distinct.indices.take(counted.ids), tokens.n_documents)
        return Counted(counts, distinct.dictionary.take(used))

    def _negation_kinds(self, table: _TokenTable) -> Array:
        """Of each distinct token, and then of each phrase."""
        kinds = np.where(table.roles == BREAKS, negation.END, negation.PASSED).astype(np.int8)
        kinds[table.is_number] = negation.BAR
        # A general verb says little, but "not like" says much.
        is_verb = np.asarray(pc.is_in(table.keys, self._general_verbs))
        kinds[(table.roles == CONTENT) | is_verb] = negation.TARGET
        of_phrases = np.where(self._is_phrase_counted, negation.TARGET, negation.PASSED)
        return np.append(self._negations.marked(table.forms, kinds), of_phrases.astype(np.int8))

    def _phrase_places(self, tokens: Stream, keys: Any) -> Places:
        listed, starts = self._phrase_keys
        keys = self._as_phrase_keys(keys)
        coded = np.asarray(pa.concat_arrays([keys, listed]).dictionary_encode().indices)
        in_text, flat = coded[tokens.ids], coded[len(keys) :]
        in_text[tokens.starts[1:] - 1] = coded.size  # No phrase may run into the next document.
        # Only those whose tokens all occur, which in a short text are few. Later codes are new.
        possible = np.flatnonzero(
            np.maximum.reduceat(flat, starts[:-1]) <= coded[: len(keys)].max()
        )
        places = find_places(in_text, [flat[starts[n] : starts[n + 1]].tolist() for n in possible])
        return places._replace(phrases=possible[places.phrases])

    def _as_phrase_keys(self, keys: Any) -> Any:
        """A learnt phrase has its forms from the sample. A listed one may come in any other."""
        settings = self.settings
        is_listed = settings.phrases == "list" or settings.stop_phrases or settings.synonyms
        if self._is_first or not (is_listed and settings.lemmas):
            return keys
        return as_arrow(list(map(self.lexicon.key, keys.to_pylist())))

    @cached_property
    def _phrase_keys(self) -> tuple[Any, list[int]]:
        stored = (joined.split("\t") for joined in self.settings.phrase_tokens)
        phrases = Stream.of_lists([*map(list, self.replacements.of_phrases), *stored])
        keys = self._as_phrase_keys(self.look_up(phrases.strings).keys)
        return keys.take(phrases.ids), phrases.starts.tolist()

    @cached_property
    def _phrase_names(self) -> Any:
        return as_arrow([*self.replacements.of_phrases.values(), *self.settings.phrase_names])

    @cached_property
    def _is_phrase_counted(self) -> Array:
        is_named = np.array(list(map(bool, self.replacements.of_phrases.values())), bool)
        return np.append(is_named, ~self._is_stopped(self._phrase_names[is_named.size :]))

    @cached_property
    def _general_verbs(self) -> Any:
        return as_arrow(sorted(set(self.settings.stopped_lemmas) - self.stop_words))

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.settings, self._all_stop_words, self.replacements.of_words)

    @cached_property
    def replacements(self) -> Replacements:
        return replacements(self.settings, self.fold, self.entry_tokens)

    @cached_property
    def _negations(self) -> negation.Negations:
        return negation.Negations(self.settings.negations)

    @property
    def _is_first(self) -> bool:
        return self.settings.method == FIRST_METHOD

    @cached_property
    def subject_hashes(self) -> Array:
        stored = np.array([int(digits, 16) for digits in self.settings.subject_hashes], np.uint64)
        return np.union1d(stored, hash_words(self.settings.subject_words))

    @cached_property
    def line_hashes(self) -> list[list[int]]:
        if stored := self.settings.line_hashes:
            return [[int(digits, 16) for digits in line.split()] for line in stored]
        return boilerplate.line_hashes(self.settings.lines, self.stop_words)

    @cached_property
    def _lines(self) -> boilerplate.ListedLines:
        return boilerplate.ListedLines(self.line_hashes, self.stop_words)

    @cached_property
    def _stop_array(self) -> Any:
        return as_arrow(list(self._all_stop_words))

    @cached_property
    def _all_stop_words(self) -> frozenset[str]:
        return self.stop_words.union(self.settings.function_words)


def find_handles(chunks: Stream, tally: Tally) -> Array:
    """Whether each place of the stream holds one."""
    is_handle = chunks.matches(HANDLE)[chunks.ids]
    tally.add_places("handle", chunks, is_handle)
    return is_handle


def prepared(texts: Sequence[str]) -> Any:
    return plain_spacing(without_markup(as_arrow(texts)))


def units_of(texts: Sequence[str], tally: Tally) -> Units:
    """Without the frame of a mail."""
    # Before the markup, since an encoded file holds what looks like tags.
    bodies, attachments = without_attachments(as_arrow(texts))
    bodies, found = without_frame(plain_spacing(without_markup(bodies)))
    for rule, (rows, n_characters) in (found | attachments).items():
        tally.add(rule, rows, n_characters)
    return Units(chunks_of(bodies), found["quotation"][0] if found else np.empty(0, np.int64))


def given_tokens(documents: Sequence[Sequence[str]]) -> Stream:
    lists = [[*document, BREAK] for document in documents]
    try:
        tokens = Stream.of_lists(lists)
    except UnicodeEncodeError:
        tokens = Stream.of_lists([list(map(tokenizer.valid, document)) for document in lists])
    composed = [unicodedata.normalize("NFC", token) for token in tokens.strings.to_pylist()]
    return tokens._replace(strings=as_arrow(composed))
