"""Finding the seed words among a fit's words.

- A seed is looked up as it is, and then as the corpus's text rules would store it, so "Taxes" finds
  `tax` and "New York" finds `new_york`. One that is not among the fitted words is left out with a
  warning that says why. If a topic is left with none, a new fit is refused.
"""

import difflib
from typing import NamedTuple

import numpy as np

from dask_apm.corpus.rules import TextRules
from dask_apm.corpus.store.corpus import StoredCorpus
from dask_apm.errors import InputError
from dask_apm.fitting.common.context import Warm
from dask_apm.formulas.formula import Formula, PoissonFormula
from dask_apm.kernels.records import Array
from dask_apm.options import Options
from dask_apm.topics.names import checked_name


class Seeds(NamedTuple):
    """By seeded topic."""

    names: tuple[str, ...] = ()
    places: tuple[Array, ...] = ()  # among the fitted words
    warnings: tuple[str, ...] = ()


def check_seeding(options: Options, formula: Formula, init: object) -> None:
    if not options.seed_words:
        return
    is_refit = isinstance(init, Warm)
    if init is not None and not is_refit:
        raise InputError("seed_words and init both say where the topics start; give only one")
    if not (isinstance(formula, PoissonFormula) and formula.prior):
        raise InputError(
            f"model={options.model!r} with variant={options.variant!r} cannot keep a topic with "
            "its seed words; they need the default variant, with model='apm' or 'pmrf-mixture'"
            + ". A re-fit keeps its seeds, so fit a new model"
            * is_refit
        )


def find_seeds(options: Options, corpus: StoredCorpus, chosen: Array, *, is_refit: bool) -> Seeds:
    """A re-fit goes on even if all of a topic's seeds have left the vocabulary."""
    if not options.seed_words:
        return Seeds()
    fitted = {word: place for place, word in enumerate(corpus.vocabulary.word[chosen])}
    known, places, warnings = set(corpus.vocabulary.word), [], []
    for name, given in options.seed_words.items():
        words = {own: [own] if own in known else _as_stored(own, corpus) for own in given}
        usable = {
            own: parts[0] for own, parts in words.items() if len(parts) == 1 and parts[0] in fitted
        }
        found = sorted({fitted[word] for word in usable.values()})
        reasons = "; ".join(
            f"{own!r:.80} {_why_absent(parts, known, list(fitted))}"
            for own, parts in words.items()
            if own not in usable
        )
        if not (found or is_refit):
            raise InputError(f"no seed word of {name!r:.80} is in the vocabulary: {reasons}")
        if reasons:
            warnings.append(f"some seed words of {name!r:.80} are left out: {reasons}")
        places.append(np.array(found, np.int64))
    return Seeds(tuple(map(checked_name, options.seed_words)), tuple(places), tuple(warnings))


def _as_stored(seed: str, corpus: StoredCorpus) -> list[str]:
    """The words that the corpus's text rules make of it, as "tax" of "Taxes"."""
    rules = TextRules.restore(None, corpus.version.manifest["tokenizer"])
    if rules.refusal:  # It holds counts, or was split by a function that is not at hand.
        return [seed]
    counts, found = rules.count([seed], "seed word {}".format, rules.new_tally())
    return [found[int(column)].as_py() for column in counts.indices] or [seed]


def _why_absent(parts: list[str], known: set[str], fitted: list[str]) -> str:
    word, *more = parts
    if more:
        return "is several words to this corpus (list them apart, or ingest it with that phrase)"
    if word in known:
        return "is in too few documents for min_df and max_words"
    alike = ", ".join(map(repr, difflib.get_close_matches(word.lower(), fitted, cutoff=0.75)))
    return f"is not in the corpus, which has {alike}" if alike else "is not in the corpus"
