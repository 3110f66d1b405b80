"""Made-up corpora of any size, written without ever being in memory."""

import os

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
import zarr

import dask_apm

N_TOPICS = 5
_BLOCK = 4096


def store_made_up(path, n_documents, n_words, length):
    """Documents of about `length` tokens, each from one topic with Zipf's frequencies.

    A topic has pairs of words, of which the first often brings the second.
    """
    starts = range(0, n_documents, _BLOCK)
    sizes = [min(_BLOCK, n_documents - start) for start in starts]
    blocks = [
        da.from_delayed(
            dask.delayed(_block)(start, size, n_words, length),
            (size, n_words),
            meta=sp.csr_array((0, 0), dtype=np.int64),
        )
        for start, size in zip(starts, sizes, strict=True)
    ]
    return dask_apm.ingest(da.concatenate(blocks), path, progress=False)


def repeated_array(path, n_documents, n_words, length):
    """A plain Zarr array whose chunks are all links to one file."""
    shape, rows = (n_documents, n_words), 1000
    array = zarr.create_array(path, shape=shape, chunks=(rows, n_words), dtype="i4", overwrite=True)
    array[:rows] = _block(0, rows, n_words, length).toarray()
    for chunk in range(1, array.nchunks):
        (path / f"c/{chunk}").mkdir()
        os.link(path / "c/0/0", path / f"c/{chunk}/0")
    return path


def _block(start, size, n_words, length):
    shared, random = np.random.default_rng(0), np.random.default_rng([1, start])
    by_rank = np.array([shared.permutation(n_words) for _ in range(N_TOPICS)])
    ranks = (10 * (1 + n_words / 10) ** random.random((size, length)) - 10).astype(int)
    echoes = ranks[:, : length // 10]
    ranks[:, -echoes.shape[1] :] = (echoes ^ 1) % n_words
    words = np.sort(by_rank[random.integers(N_TOPICS, size=(size, 1)), ranks], axis=1)
    layout = np.ones(words.size, np.int64), words.ravel(), np.arange(size + 1) * length
    counts = sp.csr_array(layout, (size, n_words))
    counts.sum_duplicates()
    return counts
