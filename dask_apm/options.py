"""The options that decide a model, and the checks on every plain argument.

This imports only the standard library, so that ``dask-apm --help`` is quick.
"""

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypeVar

from dask_apm.errors import InputError, InputTypeError

T = TypeVar("T")

FIXED_LENGTH_MODELS = ("lpmrf", "lpmrf-mixture", "multinomial", "multinomial-mixture")
MODELS = ("apm", "pmrf-mixture", *FIXED_LENGTH_MODELS)
#: The formulas that each variant fits: for Poisson MRFs, and for fixed-length models.
VARIANTS = {
    "robust": ("robust-3", "capped-1"),
    "robust-3": ("robust-3", "capped-1"),
    "robust-2": ("robust-2", "capped-1"),
    "paper": ("paper", "paper"),
}
SIGNS = ("positive", "negative", "both")
RANKINGS = ("strength", "edges")
#: The z-score from which an edge belongs to its topic's graph.
MIN_Z = 3.0
#: A topic has come back if another fit has one whose weights correlate with its own by this much.
COMES_BACK = 0.7
#: How many times a sample is split in two, to choose the number of topics.
N_SEEDS = 2
#: From this z-score on, a picture with too few edges draws one faintly.
FAINT_Z = 2.0
#: With fewer, a variance that is taken over clusters is a rough guess.
ENOUGH_CLUSTERS = 20
WORD_RANKINGS = ("share", "relevance")
FORMATS = (
    *("text", "lines", "pdf", "word", "subtitles", "mbox"),
    *("csv", "json", "jsonl", "excel", "parquet", "stata", "spss", "wos", "ris", "medline"),
    *("uci", "lda-c", "mtx", "10x", "npz", "h5ad"),
)
GRAPH_FORMATS = ("gexf", "graphml")
TABLE_FORMATS = ("csv", "parquet")
EXPORT_FORMATS = (*GRAPH_FORMATS, *TABLE_FORMATS)
TABLES = ("edges", "words", "weights")
KEEP_OR_DROP = ("keep", "drop")
ORIENTATIONS = ("documents", "words")
HUGE = 1e30
MAX_TOPICS = 1000
MAX_LENGTH = 10**6  # of a document, under a fixed-length model


@dataclass
class Options:
    """Checked on creation, and reduced to the plain types that a manifest can hold.

    `variant` is checked where it picks a formula, since a stored one may no longer start new fits.
    """

    n_topics: int = 10
    model: str = "apm"
    variant: str = "robust"
    penalty: float | Literal["auto"] = "auto"
    max_words: int | None = 5000
    min_df: int = 5
    max_neighbors: int = 1000
    max_iter: int = 50
    tol: float | Literal["auto"] = "auto"
    seed: int = 0
    length_scale: float | Literal["auto"] = "auto"
    seed_words: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        self.n_topics = whole_number("n_topics", self.n_topics, 1)
        if self.n_topics > MAX_TOPICS:
            raise InputError(f"n_topics is {self.n_topics}; the limit is {MAX_TOPICS}")
        self.model = one_of("model", self.model, MODELS)
        if not (isinstance(self.penalty, str) and self.penalty == "auto"):
            self.penalty = _non_negative("penalty", self.penalty, "'auto' or ")
        if self.max_words is not None:
            self.max_words = whole_number("max_words", self.max_words, 1)
        self.min_df = whole_number("min_df", self.min_df, 0)
        self.max_neighbors = whole_number("max_neighbors", self.max_neighbors, 1)
        self.max_iter = whole_number("max_iter", self.max_iter, 1)
        if not (isinstance(self.tol, str) and self.tol == "auto"):
            self.tol = _non_negative("tol", self.tol, "'auto' or ")
        self.seed = whole_number("seed", self.seed, 0)
        if not (isinstance(self.length_scale, str) and self.length_scale == "auto"):
            self.length_scale = positive("length_scale", self.length_scale, "'auto' or ", 0.01)
        self.seed_words = _seed_words(self.seed_words, self.n_topics)

    @property
    def least_gain(self) -> float:
        """Per token, with which a fit that runs until it converges goes on."""
        return 1e-4 if self.tol == "auto" else self.tol


@dataclass
class Annealing:
    """The effort of annealed importance sampling at each length."""

    n_chains: int = 100
    n_sweeps: int = 128
    seed: int = 0

    def __post_init__(self) -> None:
        self.n_chains = whole_number("n_chains", self.n_chains, 2)
        self.n_sweeps = whole_number("n_sweeps", self.n_sweeps, 1)
        self.seed = whole_number("seed", self.seed, 0)


def is_mixture(model: str) -> bool:
    return model.endswith("-mixture")


def is_multinomial(model: str) -> bool:
    return model.startswith("multinomial")


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def document_length(name: str, value: object) -> int:
    if (length := whole_number(name, value, 0)) > MAX_LENGTH:
        raise InputError(f"{name} must be at most {MAX_LENGTH:,}, got {length:,}")
    return length


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
    return str(value)


def flag(name: str, value: object) -> bool:
    """Refuse ``overwrite="no"``, which would count as true."""
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def positive(name: str, value: object, other: str = "", least: float = 1e-30) -> float:
    """Within bounds that keep every product and square of such numbers finite."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= HUGE:
        raise InputError(
            f"{name} must be {other}a number from {least:g} to {HUGE:g}, got {value!r}"
        )
    return float(value)


def least_z(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"min_z must be a number, such as {MIN_Z:g}; got {value!r}")
    return float(value)


def _non_negative(name: str, value: object, other: str = "") -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be {other}a finite number of at least 0, got {value!r}")
    return float(value)


def _seed_words(given: object, n_topics: int) -> dict[str, list[str]] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputTypeError(
            "seed_words must map topics' names to words, as in {'energy': ['oil', 'gas']}; got "
            f"{given!r:.80}"
        )
    if len(given) > n_topics:
        raise InputError(f"seed_words names {len(given)} topics, and n_topics is {n_topics}")
    seeds = {name.strip(): _words_of(name, words) for name, words in given.items()}
    if len(seeds) < len(given):
        raise InputError("two topics in seed_words have the same name")
    return seeds or None


def _words_of(name: str, given: object) -> list[str]:
    """A list, or one string with commas between the words."""
    if isinstance(given, str):
        given = [word.strip() for word in given.split(",") if word.strip()]
    words = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(word, str) for word in words):
        raise InputTypeError(f"the seed words of {name!r:.80} must be strings, got {given!r:.80}")
    if not words:
        raise InputError(f"{name!r:.80} has no seed words")
    return (sorted if isinstance(given, Set) else list)(map(str, words))


def by_name(record: Callable[..., T], given: Mapping[str, Any]) -> T:
    """A record of those among a function's arguments that it has a field for."""
    fields = inspect.signature(record).parameters
    return record(**{name: value for name, value in given.items() if name in fields})
