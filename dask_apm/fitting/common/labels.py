"""Labels as the start of a fit: each distinct one becomes a topic."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.metadata import find_grouping
from dask_apm.corpus_store.segments import read_texts
from dask_apm.errors import InputError, InputTypeError
from dask_apm.kernels.records import Array
from dask_apm.options import MAX_TOPICS
from dask_apm.topics.names import checked_name

_OUTLIER = -1  # as BERTopic and scikit-learn mark a document that is in no cluster
_HARDLY = 1e-12  # the weight of a document without a label, on every topic


class Labelled(NamedTuple):
    topics: Array  # by document, with -1 for one that has no label
    n_topics: int
    names: tuple[str, ...]  # none if the labels are the topics' own numbers

    @classmethod
    def of(cls, given: Any) -> "Labelled":
        """The topics are in the order of the sorted labels."""
        labels = pd.Series(np.asarray(given, object).ravel()).map(_cleaned, "ignore")
        if all(str(label).isdecimal() for label in labels.dropna().unique()):
            labels = pd.to_numeric(labels)  # As texts, 10 would come before 2.
        topics, found = pd.factorize(labels, sort=True)
        if not 0 < len(found) <= MAX_TOPICS:
            raise InputError(
                f"init has {len(found):,} distinct labels, and a model has 1 to {MAX_TOPICS} topics"
            )
        names = tuple(f"{label:.15g}" if type(label) is float else str(label) for label in found)
        is_numbering = names == tuple(map(str, range(len(names))))
        return cls(topics, len(names), () if is_numbering else tuple(map(checked_name, names)))

    @classmethod
    def of_column(cls, name: str, corpus: StoredCorpus) -> "Labelled":
        grouping = find_grouping("init", name, corpus.metadata)
        parts = (grouping.values(read_texts(span, grouping.array)) for span in corpus.tiles())
        return cls.of(pd.concat(parts))


def _cleaned(label: Any) -> Any:
    if isinstance(label, str):
        return None if label.strip() in ("", str(_OUTLIER)) else label.strip()
    if isinstance(label, Iterable):
        raise InputTypeError(f"init must have one label for each document, and has {label!r:.80}")
    return None if isinstance(label, Real) and label == _OUTLIER else label


def label_weights(topics: Array, n_topics: int) -> Array:
    """A document without a label teaches the topics nothing, and starts from equal weights."""
    return np.where(topics[:, None] < 0, _HARDLY, topics[:, None] == np.arange(n_topics))
