"""Near copies: documents that share most of what their topics do not already predict.

A text that is copied very often becomes a topic, and then no word of it is a surprise. So documents
are also compared by what the whole corpus does not predict, of which they must share more.
"""

import numpy as np

from dask_apm.evidence.weighed import Read, csr_layout
from dask_apm.kernels.minhash import sign_documents
from dask_apm.kernels.records import Array

_PLACES = 32  # of a signature. Two documents are compared if a band of four of them agrees.
_SHARED = 0.6, 0.84  # of their surprise, given their topics and given the corpus


def sign_pieces(pieces: range, read: Read, rates: Array, n_documents: int) -> list[Array]:
    """For each piece, two signatures of each document. One too short to be told apart has zeros.

    Among so many pairs of documents, two short ones may well be alike by chance.
    """
    draws = np.random.default_rng(0).standard_exponential((len(rates), _PLACES), np.float32)
    found, overall = [], rates.mean(axis=1, keepdims=True)
    for counts, weights, _ in map(read, pieces):
        layout, both = csr_layout(counts), []
        views = (weights.T, rates), (np.ones((1, len(weights))), overall)
        for (parts, own), shared in zip(views, _SHARED, strict=True):
            exposures = np.array(parts * counts.sum(axis=1), np.float32, order="C")
            signatures, surprises = sign_documents(*layout, exposures, own, draws)
            both.append(signatures * (shared * surprises > 2 * np.log(n_documents))[:, None])
        found.append(np.array(both))
    return found


def find_copies(*signed: list[Array]) -> list[Array]:
    """For each piece, whether each document is a near copy of an earlier one."""
    pieces = [piece for run in signed for piece in run]
    ends = np.cumsum([piece.shape[1] for piece in pieces])
    is_copy = np.zeros(ends[-1], bool)
    for view, shared in enumerate(_SHARED):
        signatures = np.concatenate([piece[view] for piece in pieces])
        rows = np.flatnonzero(signatures.any(axis=1))
        for band in signatures.view(np.uint32).T:
            _, firsts, buckets = np.unique(band[rows], return_index=True, return_inverse=True)
            firsts = rows[firsts[buckets]]
            later, firsts = rows[firsts != rows], firsts[firsts != rows]
            is_copy[later] |= (signatures[later] == signatures[firsts]).mean(axis=1) >= shared
    return np.split(is_copy, ends[:-1])
