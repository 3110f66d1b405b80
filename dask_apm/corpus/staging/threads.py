"""The threads of mail and posts, known by their subjects. A store holds only hashes of those."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dask_apm.corpus.cleaning.mail import thread_subject
from dask_apm.corpus.store.hashes import hash_texts
from dask_apm.kernels.records import Array

THREAD_ARRAY = "thread"
_LEAST_REPLIES = 0.01  # of the texts
# A subject with more than both is a form's. As a cluster it would leave the graphs no evidence.
_MOST_SHARE, _MOST_MAILS = 1 / 3, 100


class Threads(NamedTuple):
    hashes: Array  # for each text, or 0 if it has no subject
    n_replies: int

    @property
    def texts(self) -> list[str]:
        """What the column holds."""
        return [f"{own:016x}" if own else "" for own in self.hashes.tolist()]


def threads_in(documents: Sequence[Any]) -> Threads | None:
    """None if no text has a subject."""
    # A header has several lines, and that test is all that most short texts cost.
    found = {
        row: subject
        for row, own in enumerate(documents)
        if "\n" in own and isinstance(own, str) and (subject := thread_subject(own))
    }
    if not found:
        return None
    subjects, are_replies = zip(*found.values(), strict=True)
    hashes = np.zeros(len(documents), np.uint64)
    hashes[list(found)] = hash_texts(subjects)
    return Threads(hashes, sum(are_replies))


def is_threaded(batches: Sequence[Threads], n_texts: int) -> bool:
    """Whether the texts are mail that answers other mail, and not a few strays or a form's."""
    if sum(own.n_replies for own in batches) < _LEAST_REPLIES * n_texts:
        return False
    hashes = np.concatenate([own.hashes for own in batches])
    sizes = np.unique(hashes[hashes != 0], return_counts=True)[1]
    return bool(sizes.max() <= max(_MOST_SHARE * n_texts, _MOST_MAILS))
