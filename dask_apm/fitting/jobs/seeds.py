"""Finding the seed words among a fit's words."""

import difflib
from typing import NamedTuple

import numpy as np

from dask_apm.corpus.rules import TextRules
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.errors import InputError
from dask_apm.formulas.formula import Formula, PoissonFormula
from dask_apm.kernels.records import Array
from dask_apm.options import Options
from dask_apm.topics.names import checked_name


class Seeds(NamedTuple):
    """By seeded topic."""

    names: tuple[str, ...] = ()
    places: tuple[Array, ...] = ()  # among the fitted words
    warnings: tuple[str, ...] = ()


def check_seeding(options: Options, formula: Formula) -> None:
    if options.seed_words and not (isinstance(formula, PoissonFormula) and formula.prior):
        raise InputError(
            f"model={options.model!r} with variant={options.variant!r} cannot keep a topic with "
            "its seed words; they need the default variant, with model='apm' or 'pmrf-mixture'"
        )


def find_seeds(options: Options, corpus: StoredCorpus, chosen: Array, *, is_refit: bool) -> Seeds:
    """A re-fit goes on even if all of a topic's seeds have left the vocabulary."""
    if not options.seed_words:
        return Seeds()
    fitted = {word: place for place, word in enumerate(corpus.vocabulary.word[chosen])}
    known, places, warnings = set(corpus.vocabulary.word), [], []
    for name, given in options.seed_words.items():
        words = {own: own if own in known else _as_stored(own, corpus) for own in given}
        found = sorted({fitted[word] for word in words.values() if word in fitted})
        reasons = "; ".join(
            f"{own!r:.80} {_why_absent(word, known, list(fitted))}"
            for own, word in words.items()
            if word not in fitted
        )
        if not (found or is_refit):
            raise InputError(f"no seed word of {name!r:.80} is in the vocabulary: {reasons}")
        if reasons:
            warnings.append(f"some seed words of {name!r:.80} are left out: {reasons}")
        places.append(np.array(found, np.int64))
    return Seeds(tuple(map(checked_name, options.seed_words)), tuple(places), tuple(warnings))


def _as_stored(word: str, corpus: StoredCorpus) -> str:
    """What the corpus's text rules make of it, as "tax" of "Taxes", if that is a single word."""
    rules = TextRules.restore(None, corpus.version.manifest["tokenizer"])
    if rules.refusal:  # It holds counts, or was split by a function that is not at hand.
        return word
    counts, found = rules.count([word], "seed word {}".format, rules.new_tally())
    return str(found[int(counts.indices[0])].as_py()) if counts.nnz == 1 else word


def _why_absent(word: str, known: set[str], fitted: list[str]) -> str:
    if word in known:
        return "is in too few documents for min_df and max_words"
    alike = ", ".join(map(repr, difflib.get_close_matches(word.lower(), fitted, cutoff=0.75)))
    return f"is not in the corpus, which has {alike}" if alike else "is not in the corpus"
