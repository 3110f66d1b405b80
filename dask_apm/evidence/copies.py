"""Near copies: documents that share most of what their topics do not already predict."""

import numpy as np

from dask_apm.evidence.weighed import Read
from dask_apm.kernels.minhash import sign_documents
from dask_apm.kernels.records import Array

_PLACES = 32  # of a signature. Two documents are compared if a band of four of them agrees.
_SHARED = 0.6  # of their surprise


def sign_pieces(pieces: range, read: Read, rates: Array, n_documents: int) -> list[Array]:
    """For each piece, a row for each document. That of one too short to be told apart is zeros.

    Among so many pairs of documents, two short ones may well be alike by chance.
    """
    draws = np.random.default_rng(0).standard_exponential((len(rates), _PLACES), np.float32)
    found = []
    for counts, weights, _ in map(read, pieces):
        exposures = np.array(weights.T * counts.sum(axis=1), np.float32, order="C")
        layout = counts.indptr.astype(np.int64), counts.indices.astype(np.int64)
        signatures, surprises = sign_documents(*layout, exposures, rates, draws)
        found.append(signatures * (_SHARED * surprises > 2 * np.log(n_documents))[:, None])
    return found


def find_copies(*signed: list[Array]) -> list[Array]:
    """For each piece, whether each document is a near copy of an earlier one."""
    pieces = [piece for run in signed for piece in run]
    signatures = np.concatenate(pieces)
    rows, is_copy = np.flatnonzero(signatures.any(axis=1)), np.zeros(len(signatures), bool)
    for band in signatures.view(np.uint32).T:
        _, firsts, buckets = np.unique(band[rows], return_index=True, return_inverse=True)
        firsts = rows[firsts[buckets]]
        later, firsts = rows[firsts != rows], firsts[firsts != rows]
        is_copy[later] |= (signatures[later] == signatures[firsts]).mean(axis=1) >= _SHARED
    return np.split(is_copy, np.cumsum([len(piece) for piece in pieces])[:-1])
