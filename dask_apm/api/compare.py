"""Seeing what changed from one model to another."""

import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dask_apm.api.model import Model, as_model
from dask_apm.errors import InputError
from dask_apm.options import MIN_Z, flag, least_z
from dask_apm.report.results import format_changes
from dask_apm.storage.location import PathLike
from dask_apm.topics import changes
from dask_apm.topics.changes import Overlap
from dask_apm.topics.names import shown_names, topic_names, with_name_column

_UNPAIRED = {
    **{"model": str, "topic": int, "name": str},
    **{"prevalence": float, "nearest": int, "similarity": float},
}


@dataclass(frozen=True, eq=False)
class _Comparison:
    edges: pd.DataFrame
    topics: pd.DataFrame
    words: pd.DataFrame
    unpaired: pd.DataFrame
    rising_words: list[str]
    falling_words: list[str]
    _facts: dict[str, Any]
    _summary: str

    def __repr__(self) -> str:
        return self._summary


def compare(
    old: Model | PathLike,
    new: Model | PathLike,
    *,
    match: bool | None = None,
    min_z: float | None = None,
    storage_options: dict[str, Any] | None = None,
) -> _Comparison:
    """What changed from one model to another, topic by topic. Printed, it is a summary.

    Words are matched by name. A model has a share of 0 and no edges for a word that it lacks, so a
    word that entered may rise, and its edges appear.

    Parameters
    ----------
    match
        Pair the topics of separate fits, one to one, so that their similarities have the largest
        sum. A similarity, from 0 to 1, says how far the same words are relevant to both topics.
        By default they are paired by number, which a re-fit keeps, unless they plainly do not
        correspond in that way. False pairs them by number in any case.
    min_z
        The least z-score of an edge in a graph, by default 3. An edge appears when it enters a
        graph, and vanishes when it leaves. At 0 all fitted edges are compared, most of which come
        and go by chance.

    Returns
    -------
    edges : DataFrame
        Those that "appeared", "vanished" or "changed sign": topic, word, neighbor, change,
        old_weight, new_weight, and strength, the larger in size of the two models' strengths.
        They go by topic, and then by strength times the relative change of the weight, so an edge
        that only crossed `min_z` comes last.
    topics : DataFrame
        topic, as the new model numbers it; old_prevalence, new_prevalence and prevalence_change, of
        its share of the corpus; word_shift, the part of its tokens that moved to other words, from
        0 to 1; rising_words and falling_words, which moved further in it than in the whole model;
        n_appeared, n_vanished and n_changed_sign. If they were matched, also old_topic and
        similarity.
    words : DataFrame
        Those that "entered" or "left" the vocabulary: word, change, and share of all tokens.
    unpaired : DataFrame
        The topics that `match` left over: model ("old" or "new"), topic, name, prevalence, the
        nearest topic of the other model, and their similarity.
    rising_words, falling_words : list of str
        Up to ten whose share of all tokens rose or fell most.

    Warns
    -----
    UserWarning
        When the topics plainly do not correspond by number.

    Examples
    --------
    >>> other = fit(corpus, 2, penalty=0.1, seed=1)
    >>> compare(model, other, match=True).topics.similarity.round(1).tolist()
    [1.0, 1.0]
    """
    match = None if match is None else flag("match", match)
    least = MIN_Z if min_z is None else least_z(min_z)
    both = Overlap(*(as_model(given, storage_options)._stored for given in (old, new)))
    summary = changes.totals(both, least)
    if min_z is not None and least > 0 and summary["untested"]:
        raise InputError(
            f"min_z needs evidence for the edges, and the {summary['untested'][0]} model holds "
            "none, since it was made from parameters or by an earlier release; leave min_z out"
        )
    pairs = both.matched() if match else both.by_number()
    if not match and (mismatch := both.mismatch()):
        if match is None and both.common.size:
            pairs, match = both.matched(), True
            mismatch += ", so they are paired by their words, as with match=True (--match)"
        warnings.warn(mismatch, UserWarning, stacklevel=2)
    found = list(changes.differences(both, pairs, least))
    if match:
        for (facts, _), pair in zip(found, pairs, strict=True):
            facts |= {"old_topic": pair[0], "similarity": float(both.similarity[pair])}
        summary["unpaired"] = _unpaired(both, pairs)
    summary["topics"] = [changes.with_first_edges(facts, edges) for facts, edges in found]

    rows, edges = zip(*found, strict=True)
    names = shown_names(both.new)
    topics = with_name_column(pd.DataFrame(rows), names)
    if old_names := shown_names(both.old):
        topics["old_name"] = [old_names[was] for was, _ in pairs]
    return _Comparison(
        with_name_column(pd.concat(edges, ignore_index=True), names),
        topics,
        changes.changed_words(both),
        pd.DataFrame(summary.get("unpaired"), columns=list(_UNPAIRED)).astype(_UNPAIRED),
        summary["rising_words"],
        summary["falling_words"],
        summary,
        format_changes(summary, both.new, both.old),
    )


def _unpaired(both: Overlap, pairs: list[tuple[int, int]]) -> list[dict[str, Any]]:
    """Only the model with more topics has any."""
    is_old = len(both.old.topics) > len(pairs)
    model, similarity = (both.old, both.similarity) if is_old else (both.new, both.similarity.T)
    paired, names = {old if is_old else new for old, new in pairs}, topic_names(model)
    return [
        {
            "model": "old" if is_old else "new",
            "topic": topic,
            "name": names[topic],
            "prevalence": facts["prevalence"],
            "nearest": int(similarity[topic].argmax()),
            "similarity": float(similarity[topic].max()),
        }
        for topic, facts in enumerate(model.manifest["topics"])
        if topic not in paired
    ]
