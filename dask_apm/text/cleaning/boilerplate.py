"""Dropping boilerplate: listed lines and sentences, signatures and copyright notices.

A sentence may run over several lines, and a line may hold several sentences. What lies between
two ends of either kind is a piece. Pieces, lines and sentences are all units.
Text that was pasted into other sentences is known by its runs: a few words in a row, wherever they
start.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dask_apm.kernels.records import Array
from dask_apm.text.cleaning.streams import NEWLINE, REPLY, SIGNATURE, Stream, chunks_of, covered
from dask_apm.text.hashes import hash_words
from dask_apm.text.markup import as_arrow, matches, rewritten, without_addresses
from dask_apm.text.tokenizer import fold

_SENTENCE_END = r"""[.!?…。！？]["')\]”’»*]*$"""
# Not counting stop words. With four, "the worst movie I have ever seen" would be a run.
_RUN_WORDS = 6
_BASE = 0x9E3779B97F4A7C15  # Any odd number has an inverse modulo 2⁶⁴.

#: Too short to be told from what people say, or a whole document, as a common answer is.
STOCK_LINES = (
    *("All rights reserved.", "Tous droits réservés.", "Alle Rechte vorbehalten."),
    *("Todos los derechos reservados.", "[deleted]", "[removed]", "[No abstract available]"),
    *(
        "No abstract available.",
        "No abstract is available.",
        "No abstract.",
        "Abstract unavailable.",
    ),
    *("Abstract not available.", "No summary available.", "No description available."),
    *("No abstract provided.", "No description provided."),
)
_NOTICE_CHUNKS = 30
_YEAR = r"^(?:19|20)\d\d\b"


@dataclass(frozen=True)
class Units:
    chunks: Stream
    #: The documents that quote another.
    quoting: Array = field(default_factory=lambda: np.empty(0, np.int64))

    @cached_property
    def is_newline(self) -> Array:
        return self.chunks.having(NEWLINE)

    @cached_property
    def line_bounds(self) -> Array:
        """Line n is the chunks from bound n up to bound n + 1, with its newline."""
        return _bounds(self.is_newline)

    @cached_property
    def _ends_sentence(self) -> Array:
        newline, stop = self.is_newline, self.chunks.matches(_SENTENCE_END)[self.chunks.ids]
        by_newline = newline & (np.roll(stop | newline, 1) | np.roll(newline, -1))
        return by_newline | (stop & ~np.roll(newline, -1))

    @cached_property
    def in_question(self) -> Array:
        bounds = _bounds(self._ends_sentence)
        # A sentence that closes its line ends in the newline after its mark.
        lasts = bounds[1:] - 1 - self.is_newline[bounds[1:] - 1]
        return np.repeat(self.chunks.matches(r"[?？]\W*$")[self.chunks.ids[lasts]], np.diff(bounds))

    @cached_property
    def piece_bounds(self) -> Array:
        return _bounds(self.is_newline | self._ends_sentence)

    @cached_property
    def spans(self) -> tuple[Array, Array]:
        """The starts and stops of the units that have words, each once, in order."""
        kinds = self.piece_bounds, self.line_bounds, _bounds(self._ends_sentence)
        size = self.chunks.ids.size + 1
        codes = np.sort(np.concatenate([bounds[:-1] * size + bounds[1:] for bounds in kinds]))
        starts, stops = np.divmod(codes[np.diff(codes, prepend=-1) > 0], size)
        has_words = self.n_words(starts, stops) > 0
        return starts[has_words], stops[has_words]

    @cached_property
    def closings(self) -> tuple[Array, Array]:
        """The start and stop of each document's last word, where a sign-off stands."""
        words = np.flatnonzero(self.is_word)
        bounds = np.searchsorted(words, self.chunks.starts)
        lasts = words[bounds[1:][np.diff(bounds) > 1] - 1]
        return lasts, lasts + 1

    @cached_property
    def is_word(self) -> Array:
        """A reply's subject has a rule of its own, and so is in no unit."""
        return (self.chunk_hashes != 0)[self.chunks.ids] & ~self.in_reply_subject

    @cached_property
    def in_reply_subject(self) -> Array:
        starts, bounds = np.flatnonzero(self.chunks.having(REPLY)), self.line_bounds
        if not starts.size:
            return np.zeros(self.chunks.ids.size, bool)
        return covered(starts, bounds[np.searchsorted(bounds, starts, "right")], bounds[-1])

    def runs(self, stop_words: frozenset[str]) -> tuple[Array, Array]:
        """Their starts and stops. None crosses a blank line, or has one word twice in a row."""
        stopped = pc.is_in(self.wording, _as_wordings(stop_words))
        counts = ~np.asarray(stopped) & (np.asarray(pc.utf8_length(self.wording)) > 2)
        at = np.flatnonzero(self.is_word & counts[self.chunks.ids])
        blank_lines = np.flatnonzero(self.is_newline & np.roll(self.is_newline, 1))
        is_cut = np.append(np.diff(self.chunks.ids[at], prepend=-1) == 0, True)
        is_cut[np.searchsorted(at, blank_lines)] = True
        n_cuts, reach = np.cumsum(is_cut[:-1], dtype=np.int32), _RUN_WORDS - 1
        firsts = np.flatnonzero(n_cuts[:-reach] == n_cuts[reach:])
        return at[firsts], at[firsts + reach] + 1

    def n_words(self, starts: Array, stops: Array) -> Array:
        return self._words_before[stops] - self._words_before[starts]

    def is_whole_line(self, starts: Array, stops: Array) -> Array:
        """But not one that goes on with a wrapped sentence."""
        is_small = self.chunks.matches(r"^\p{Ll}")[self.chunks.ids[starts]]
        goes_on = is_small & ~self._ends_sentence[starts - 1]
        return self.is_newline[starts - 1] & self.is_newline[stops - 1] & ~goes_on

    def hashes(self, starts: Array, stops: Array) -> Array:
        """Σ hash(word i) × baseⁱ over a span's words, whose sum over any span is a difference."""
        first, last = self._words_before[starts], self._words_before[stops]
        return (self._running_sums[last] - self._running_sums[first]) * self._inverses[first]

    def document_hashes(self) -> Array:
        return self.hashes(self.chunks.starts[:-1], self.chunks.starts[1:])

    def text(self, start: int, stop: int) -> str:
        chunks = self.chunks.strings.take(self.chunks.ids[start:stop]).to_pylist()
        return " ".join(chunk for chunk in chunks if chunk not in (NEWLINE, REPLY, SIGNATURE))

    @cached_property
    def wording(self) -> Any:
        """Of each distinct chunk."""
        return _wording(self.chunks.strings)

    @cached_property
    def chunk_hashes(self) -> Array:
        """0 for numbers, links and punctuation, so that a notice with another year is the same."""
        has_letter = matches(self.wording, r"\p{L}")
        return hash_words(self.wording.to_pylist()) * has_letter

    @cached_property
    def _words_before(self) -> Array:
        return np.concatenate([np.zeros(1, np.int32), np.cumsum(self.is_word, dtype=np.int32)])

    @cached_property
    def _inverses(self) -> Array:
        return _powers(pow(_BASE, -1, 2**64), self._running_sums.size)

    @cached_property
    def _running_sums(self) -> Array:
        terms = self.chunk_hashes[self.chunks.ids[self.is_word]]
        sums = _powers(_BASE, terms.size + 1)
        sums[0] = 0
        sums[1:] *= terms
        return np.cumsum(sums, out=sums)


def _wording(chunks: Any) -> Any:
    """Folded letters and digits. An opening bracket counts, since [deleted] is not Deleted."""

    def folded(some: Any) -> Any:
        return as_arrow(fold("\n".join(some.to_pylist())).split("\n"))

    def bare(some: Any) -> Any:
        is_wide = pc.string_is_ascii(some).false_count  # Else a pattern that is quick to compile.
        others = r"[^\p{L}\p{M}\p{N}]+" if is_wide else "[^a-zA-Z0-9]+"
        letters = pc.replace_substring_regex(some, others, "")
        opens = pc.match_substring_regex(some, r"^[\[(]")
        return pc.if_else(opens, pc.binary_replace_slice(letters, 0, 0, "("), letters)

    chunks = pc.ascii_lower(rewritten(without_addresses(chunks, ""), r"[^\x00-\x7f]", folded))
    chunks = pc.ascii_rtrim(chunks, ".,:;!?)\"'")
    is_mixed = pc.invert(pc.ascii_is_alnum(chunks))
    if not is_mixed.true_count:
        return chunks
    return pc.replace_with_mask(chunks, is_mixed, bare(chunks.filter(is_mixed)))


@lru_cache(maxsize=4)
def _as_wordings(stop_words: frozenset[str]) -> Any:
    return as_arrow([word.replace("'", "") for word in stop_words])


def _bounds(is_last: Array) -> Array:
    return np.concatenate([[0], np.flatnonzero(is_last) + 1])


def _powers(base: int, size: int) -> Array:
    powers = np.full(size, base, np.uint64)
    powers[0] = 1
    return np.cumprod(powers, out=powers)


def line_hashes(lines: Sequence[str], stop_words: frozenset[str]) -> list[list[int]]:
    """For each line, the hash of its whole wording and then those of its runs."""
    units = Units(chunks_of(as_arrow(lines)))
    starts, stops = units.runs(stop_words)
    runs = np.split(units.hashes(starts, stops), np.searchsorted(starts, units.chunks.starts[1:]))
    wholes = units.document_hashes().tolist()
    return [[whole, *of_line.tolist()] for whole, of_line in zip(wholes, runs, strict=False)]


class ListedLines:
    """Each is found as a unit with its whole wording, and by any of its runs."""

    def __init__(self, hashes: list[list[int]], stop_words: frozenset[str]) -> None:
        # Where one line is a run of another, a match counts for the first.
        owners = {run: n for n in reversed(range(len(hashes))) for run in hashes[n][1:]}
        self._has_runs, self._stop_words = bool(owners), stop_words
        owners |= {of_line[0]: n for n, of_line in enumerate(hashes)}
        self._hashes = pd.Index(np.array(list(owners), np.uint64))
        self._owners = np.array(list(owners.values()), np.int64)

    def spans(self, units: Units, *, with_closings: bool) -> tuple[Array, Array, Array]:
        """Their starts and stops, and which line each is."""
        kinds = [units.spans, *([units.runs(self._stop_words)] if self._has_runs else [])]
        kinds += [units.closings] if with_closings else []
        starts, stops = map(np.concatenate, zip(*kinds, strict=True))
        found = self._hashes.get_indexer(units.hashes(starts, stops))
        at = np.flatnonzero(found >= 0)
        return starts[at], stops[at], self._owners[found[at]]


def signature_spans(units: Units) -> tuple[Array, Array]:
    starts = np.flatnonzero(units.chunks.having(SIGNATURE))
    return starts, units.chunks.starts[units.chunks.rows(starts) + 1] - 2


def title_spans(units: Units, common_words: Array) -> tuple[Array, Array]:
    """The rare words of replies' subjects. `common_words` are the hashes of the others.

    A program copies a subject into every reply, which ties its rare words together more firmly than
    any meaning does. Its common words still say what the reply is about.
    """
    is_common = np.isin(units.chunk_hashes, common_words)
    at = np.flatnonzero(units.in_reply_subject & ~units.is_newline)
    at = at[~is_common[units.chunks.ids[at]]]
    return at, at + 1


def notice_spans(units: Units) -> tuple[Array, Array]:
    """From a sign of copyright to the end of its sentence or line."""
    chunks, ids = units.chunks, units.chunks.ids
    starts = np.flatnonzero(chunks.matches(r"(?i)^[(\[]?(?:©|copyright\b|\(c\))")[ids])
    if not starts.size:
        return starts, starts
    piece = np.searchsorted(units.piece_bounds, starts, "right")

    def has(pattern: str, step: int = 0) -> Array:
        return matches(chunks.strings.take(ids[starts + step]), pattern)

    is_dated = has(_YEAR, 1) & ~has(r"[.,;]$")
    # Without an owner's name, "Copyright 2019" may open any sentence, and "(c) 2000" any clause.
    is_dated &= has(r"^(?:[^\p{Ll}]|by$|the$)", 2) | has("©")
    in_lists = chunks.rows(np.flatnonzero(chunks.matches(r"^\(?[bB]\)")[ids]))
    is_dated &= ~(has(r"(?i)^\(c\)") & np.isin(chunks.rows(starts), in_lists))
    is_dated |= has(r"©(?:19|20)\d\d")
    is_notice = is_dated | has(r"(?i)^(?:©|\(c\))", 1)
    is_notice |= (units.piece_bounds[piece - 1] == starts) & has("©")
    starts, stops = starts[is_notice], units.piece_bounds[piece[is_notice]]
    # Before an abstract, a notice often has no full stop. It then ends with its capitals.
    small = np.append(np.flatnonzero(chunks.matches(r"^\p{Ll}")[ids]), ids.size)
    capitals_end = np.minimum(stops, small[np.searchsorted(small, starts, "right")])
    leads = np.isin(starts, chunks.starts) & (stops - capitals_end > 3)
    stops = np.where(leads | (stops - starts > _NOTICE_CHUNKS), capitals_end, stops)
    return starts, np.minimum(stops, starts + _NOTICE_CHUNKS)


def without_spans(units: Units, starts: Array, stops: Array) -> Stream:
    """A line that goes whole takes its newline with it, and so parts no paragraph."""
    dropped, bounds = covered(starts, stops, units.chunks.ids.size), units.line_bounds
    dropped[bounds[1:] - 1] = dropped[bounds[:-1]] & dropped[bounds[1:] - 2] & (np.diff(bounds) > 1)
    return units.chunks.with_gaps(dropped)
