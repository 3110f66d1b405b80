"""Finding a fit's seed words among the words that it fits."""

import difflib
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
    for name, seeds in seed_words.items():
        found, absent = set(), []
        for seed in dict.fromkeys(seeds):
            words = [seed] if seed in known else _as_stored(seed, corpus)
            if len(words) == 1 and words[0] in fitted:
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


def _as_stored(seed: str, corpus: StoredCorpus) -> list[str]:
    """The words that the corpus's text rules make of it, as "tax" of "Taxes"."""
    rules = TextRules.restore(None, corpus.version.manifest["tokenizer"])
    if rules.refusal:  # It holds counts, or was split by a function that is not at hand.
        return [seed]
    counted = rules.count([seed], "seed word {}".format, rules.new_tally())
    vocabulary = rules.vocabulary(lambda: corpus.ledger("word"))
    counts, found = vocabulary.joined(counted) if vocabulary else counted
    return [found[int(column)].as_py() for column in counts.indices] or [seed]


def _why_absent(parts: list[str], known: set[str], fitted: list[str]) -> str:
    word, *more = parts
    if more:
        return "is several words to this corpus (list them apart, or ingest it with that phrase)"
    if word in known:
        return "is in too few documents for min_df and max_words"
    alike = ", ".join(map(repr, difflib.get_close_matches(word.lower(), fitted, cutoff=0.75)))
    return f"is not in the corpus, which has {alike}" if alike else "is not in the corpus"
