"""Finding a fit's seed words among the words that it fits."""

import difflib
import fnmatch
import glob
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.errors import InputError
from dask_apm.formulas.formula import Formula, PoissonFormula
from dask_apm.kernels.records import Array
from dask_apm.options import Options
from dask_apm.text.rules import TextRules
from dask_apm.topics.names import checked_name


class Seeds(NamedTuple):
    """By seeded topic."""

    names: tuple[str, ...] = ()
    places: tuple[Array, ...] = ()  # among the fitted words
    warnings: tuple[str, ...] = ()


def check_seeding(options: Options, formula: Formula, *, has_init: bool, is_refit: bool) -> None:
    if has_init and not is_refit:
        raise InputError("seed_words and init both say where the topics start; give only one")
    if not (isinstance(formula, PoissonFormula) and formula.prior):
        advice = ". A re-fit keeps its seeds, so fit a new model" if is_refit else ""
        raise InputError(
            f"model={options.model!r} with variant={options.variant!r} cannot keep a topic with "
            "its seed words; they need the default variant, with model='apm' or 'pmrf-mixture'"
            + advice
        )


def find_seeds(
    seed_words: Mapping[str, list[str]], corpus: StoredCorpus, chosen: Array, *, is_refit: bool
) -> Seeds:
    """A topic that is left without seeds stops a new fit, but not a re-fit."""
    fitted = {word: place for place, word in enumerate(corpus.vocabulary.word[chosen])}
    known, places, warnings = set(corpus.vocabulary.word), [], []
    stored = _as_stored(set().union(*seed_words.values()) - known, corpus)
    for name, seeds in seed_words.items():
        found, absent = set(), []
        for seed in dict.fromkeys(seeds):
            words = stored.get(seed) or [seed]
            if "*" in seed and seed not in known:
                found.update(matches := _matching(seed, fitted))
                absent += [f"{seed!r:.80} matches none of the fitted words"] * (not matches)
            elif len(words) == 1 and words[0] in fitted:
                found.add(fitted[words[0]])
            else:
                absent.append(f"{seed!r:.80} {_why_absent(words, known, list(fitted))}")
        reasons = "; ".join(absent)
        if not (found or is_refit):
            raise InputError(f"no seed word of {name!r:.80} is in the vocabulary: {reasons}")
        if absent:
            warnings.append(f"some seed words of {name!r:.80} are left out: {reasons}")
        places.append(np.array(sorted(found), np.int64))
    return Seeds(tuple(map(checked_name, seed_words)), tuple(places), tuple(warnings))


def _matching(seed: str, fitted: dict[str, int]) -> list[int]:
    """A star stands for any letters, as in "pedal*". A space stands for the joint of a phrase."""
    if not seed.strip("* "):
        raise InputError(f"the seed {seed!r:.80} would match every word")
    parts = unicodedata.normalize("NFC", seed).casefold().replace(" ", "_").split("*")
    pattern = "*".join(map(glob.escape, parts))
    return [
        place
        for word, place in fitted.items()
        if fnmatch.fnmatchcase(word.casefold().replace(" ", "_"), pattern)
    ]


def _as_stored(seeds: set[str], corpus: StoredCorpus) -> dict[str, list[str]]:
    """The words that the corpus's text rules make of each, as "tax" of "Taxes"."""
    if not seeds:
        return {}
    rules = TextRules.restore(None, corpus.version.manifest["tokenizer"])
    if rules.refusal:  # It holds counts, or was split by a function that is not at hand.
        return {}
    vocabulary, stored = rules.vocabulary(corpus.vocabulary.word.tolist), {}
    for seed in seeds:
        counts, found = rules.count_as(vocabulary, [seed], "seed word {}".format)
        stored[seed] = found.take(counts.indices).to_pylist()
    return stored


def _why_absent(parts: list[str], known: set[str], fitted: list[str]) -> str:
    word, *more = parts
    if more:
        return "is several words to this corpus (list them apart, or ingest it with that phrase)"
    if word in known:
        return "is in too few documents for min_df and max_words"
    alike = ", ".join(map(repr, difflib.get_close_matches(word.lower(), fitted, cutoff=0.75)))
    return f"is not in the corpus, which has {alike}" if alike else "is not in the corpus"
