"""What to warn of: a fit that fell short, topics that are suspect, or a re-fit's odd corpus."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.withholding import with_hashed_lines, without_unused_words
from dask_apm.corpus_store.working import WorkingCopy
from dask_apm.engine import Runner, Sweep
from dask_apm.fitting.common.context import Result
from dask_apm.kernels.records import Array, row_numbers
from dask_apm.options import Options, is_multinomial
from dask_apm.text.user_tokenizers import other_function
from dask_apm.topics.changes import profiles, similarities
from dask_apm.topics.recognition import Known, is_same_store
from dask_apm.topics.store import StoredModel
from dask_apm.topics.typicality import ATYPICAL

# Of Σ sqrt(a × b) over the words. Two topics are near copies if they use the words alike, as any
# do in a corpus of one subject, or if the same words set both apart from the other topics.
# Different subjects in real text reach about 0.95 by share, and 0.7 by relevance.
_SAME_SHARES, _SAME_RELEVANCE = 0.995, 0.9
_MOST_LISTED = 5
# A count is huge at this many mean documents, and leads a topic with this part of its tokens.
_HUGE, _LEADING = 10, 0.05
# New documents are unlike the old if clearly more than this part of them is atypical. Those of one
# day have subjects and sources in common, so their part varies more than that of a random sample.
_MANY_ATYPICAL, _BY_CHANCE = 0.2, 0.01

# Settings of the text rules: those that change no word, and what a user would call the others.
_NOT_COMPARED = (
    *("n_documents", "n_characters", "n_characters_read", "lines"),
    "dictionary_version",
    "token_stop_words",
    "function",
    "function_checksum",
)
_TOKENIZER = {
    "method": "tokenizer",
    "is_turkish": "language",
    "languages": "language",
    "splitter": "tokenizer",
}
_CLEANING = {
    **dict.fromkeys(["line_hashes", "subject_hashes"], "boilerplate"),
    **dict.fromkeys(["phrase_names", "phrase_tokens"], "phrases"),
    **dict.fromkeys(
        ["method", "clean", "function_words", "function_phrases", "negations"], "cleaning"
    ),
    **dict.fromkeys(["capitalized", "forms"], "lemmas"),
    **dict.fromkeys(["stop_phrases", "stopped_lemmas"], "stop words"),
}


def fit_warnings(result: Result, options: Options) -> list[str]:
    messages = []
    if not result.converged and len(result.history) == options.max_iter:
        goal = "" if options.tol == "auto" else f" to tol={options.tol:g}"
        messages.append(
            f"the fit stopped at max_iter={options.max_iter} before it converged{goal}; raise "
            "max_iter to go further"
        )
    if not (is_multinomial(options.model) or any(topic["n_edges"] for topic in result.topics)):
        messages.append("the model has no edges; lower the penalty, or fit more documents")
    if result.n_full:
        messages.append(
            f"{result.n_full:,} of the words reached max_neighbors={options.max_neighbors}, so "
            "their regressions may lack edges; raise max_neighbors or the penalty"
        )
    if result.n_unsettled:
        messages.append(
            f"the regressions of {result.n_unsettled:,} of the words did not settle; "
            "look for extreme counts, or raise the penalty"
        )
    if result.revived:
        messages.append(
            f"topics {list(result.revived)} were left empty, and were restarted from their "
            "likeliest documents; the corpus may have fewer than n_topics topics"
        )
    if unused := [number for number, topic in enumerate(result.topics) if not topic["prevalence"]]:
        messages.append(f"no document uses topics {unused}; lower n_topics, or try another seed")
    return messages


def topic_warnings(
    model: StoredModel, copy: WorkingCopy, runner: Runner, *, is_refit: bool
) -> list[str]:
    # The topics of a fit that stopped early may not have separated yet.
    copies = _near_copies(model.by_word("share")) if model.manifest["converged"] else []
    unused = _without_documents(model, copy, runner) if is_refit and model.has_prior else []
    return copies + unused + _huge_counts(model, copy, runner)


def _near_copies(share: Array) -> list[str]:
    by_share, by_relevance = (similarities(rows, rows) for rows in (share, profiles(share)))
    pairs = np.argwhere(np.triu((by_share > _SAME_SHARES) | (by_relevance > _SAME_RELEVANCE), 1))
    if not pairs.size:
        return []
    listed = ", ".join(f"{first} and {second}" for first, second in pairs[:_MOST_LISTED])
    more = f" (and {len(pairs) - _MOST_LISTED:,} more pairs)" * (len(pairs) > _MOST_LISTED)
    return [
        f"topics {listed}{more} are near copies, with almost the same words; the corpus may have "
        "fewer than n_topics topics, and choose_topics can help to find how many"
    ]


def _without_documents(model: StoredModel, copy: WorkingCopy, runner: Runner) -> list[str]:
    """The prior holds a topic to its words even when their documents have gone."""
    leading = set().union(*runner.results(Sweep.of(leading_topics, copy.tiles, model)))
    if not (topics := sorted(set(model.topics) - leading)):
        return []
    return [
        f"topics {topics} no longer lead any document; if their subjects have left the corpus, "
        "fit a new model, since a re-fit gives them no others"
    ]


def leading_topics(tile: int, model: StoredModel) -> set[int]:
    is_filled = model.by_document("length", tile) > 0
    return set(model.by_document("weights", tile)[is_filled].argmax(axis=1).tolist())


class _HugeCount(NamedTuple):
    tokens: float  # that it gives to the topic
    value: int
    word: int
    document: str


def _huge_counts(model: StoredModel, copy: WorkingCopy, runner: Runner) -> list[str]:
    least = _HUGE * model.manifest["corpus_mean_length"]
    found = runner.results(Sweep.of(find_huge_counts, copy.tiles, copy, model, least))
    tile_tokens, tile_counts = zip(*found, strict=True)
    tokens, led = np.sum(tile_tokens, axis=0), dict[_HugeCount, list[int]]()
    for topic in model.topics:
        counts = [by_topic[topic] for by_topic in tile_counts if by_topic]
        if counts and (largest := max(counts)).tokens > _LEADING * tokens[topic]:
            led.setdefault(largest._replace(tokens=0), []).append(topic)
    return [
        f"topic{'s' * (len(topics) > 1)} {', '.join(map(str, topics))} "
        f"follow{'s' * (len(topics) == 1)} one huge count: the document {count.document!r:.80} has "
        f"{model.words[count.word]!r:.80} {count.value:,} times; remove that document, or cap its "
        "counts"
        for count, topics in led.items()
    ]


def find_huge_counts(
    tile: int, copy: WorkingCopy, model: StoredModel, least: float
) -> tuple[Array, list[_HugeCount]]:
    """Each topic's tokens and, if any count reaches `least`, the one that it has most of."""
    counts, weights = copy.counts(tile), model.by_document("weights", tile)
    tokens = np.einsum("i,ij->j", counts.sum(axis=1), weights)
    if not (huge := np.flatnonzero(counts.data >= least)).size:
        return tokens, []
    rows, values, words = row_numbers(counts)[huge], counts.data[huge], counts.indices[huge]
    given, ids = values[:, None] * weights[rows], copy.ids(tile)[rows]
    return tokens, [
        _HugeCount(float(given[at, topic]), int(values[at]), int(words[at]), str(ids[at]))
        for topic, at in enumerate(given.argmax(axis=0))
    ]


def atypical_warnings(changes: dict[str, Any]) -> list[str]:
    """After a re-fit."""
    n_new, n_atypical = changes.get("n_new_documents", 0), changes.get("n_atypical_documents", 0)
    if not n_atypical or bdtrc(n_atypical - 1, n_new, _MANY_ATYPICAL) > _BY_CHANCE:
        return []
    return [
        f"the new documents are unlike the old ones: {n_atypical:,} of {n_new:,} had a typicality "
        f"below {ATYPICAL}, where one in twenty is usual; a re-fit adds no topic, so fit a new "
        "model if they have new subjects"
    ]


def other_corpus_warning(model: StoredModel, corpus: StoredCorpus, known: Known) -> str | None:
    """Before a re-fit. A few documents that are gone from the same store went on purpose."""
    n_fitted = sum(model.manifest["tile_sizes"])
    sizes = (
        f"the corpus has {corpus.n_documents:,} documents, and the model was fitted to {n_fitted:,}"
    )
    forgets = "a re-fit forgets those that are not in the corpus"
    fitted = model.manifest["corpus"]
    is_other = "tokenizer" in fitted and not is_same_store(model, corpus)
    if is_other and (rules := _other_rules(fitted, corpus)):
        return (
            f"the corpus has other text rules than the one that was fitted ({', '.join(rules)}), "
            "so the same text gives other words, and the model takes the new rules"
        )
    if 2 * known.n_present < n_fitted:
        return f"{sizes}, of which the corpus lacks {n_fitted - known.n_present:,}; {forgets}"
    if corpus.n_documents < n_fitted and not is_same_store(model, corpus):
        return f"{sizes}; {forgets}"
    return None


def _other_rules(old: dict[str, Any], corpus: StoredCorpus) -> list[str]:
    new = corpus.version.manifest
    if bool(old["tokenizer"]) != bool(new["tokenizer"]):
        return ["one is of text and one of counts"]
    before, whole = _rules(old), _rules(new)
    # A model holds only the phrases and names that its documents have.
    used = _rules(new | {"tokenizer": without_unused_words(corpus)})
    found = [
        key[0] for key in before | whole if before.get(key) not in (whole.get(key), used.get(key))
    ]
    found += ["tokenizer"] * bool(other_function(old["tokenizer"] or {}, new["tokenizer"] or {}))
    return list(dict.fromkeys(found))


def _rules(corpus: dict[str, Any]) -> dict[tuple[str, str], Any]:
    """The text rules in force, by what a user would call it and by its own name."""
    tokenizer: dict[str, Any] = dict(
        with_hashed_lines(corpus["tokenizer"]) or {}, split=corpus.get("split")
    )
    cleaning = tokenizer.pop("cleaning", {})
    return {
        (called.get(name, name.replace("_", " ")), name): value
        for settings, called in ((tokenizer, _TOKENIZER), (cleaning, _CLEANING))
        for name, value in settings.items()
        if value and name not in _NOT_COMPARED
    }
