"""Made-up corpora of any size, written without ever being in memory."""

import json

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

import dask_apm
from helpers.measure import DATA

N_TOPICS = 10
_BLOCK = 4096


def store_made_up(path, n_documents, n_words, length):
    """Documents of `length` tokens with Zipf's frequencies, half of them from one topic.

    The other half come from words that all topics share. Words are in pairs, of which one often
    brings the other.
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
    dask_apm.ingest(da.concatenate(blocks), path, progress=False)


def write_made_up(path, n_documents, n_words, length):
    """The same documents as JSON Lines, with English words in a random order."""
    english = np.array((DATA / "imdb/words.txt").read_text(encoding="utf-8").split()[:n_words])
    random = np.random.default_rng(0)
    with path.open("w", encoding="utf-8") as file:
        for start in range(0, n_documents, _BLOCK):
            counts = _block(start, min(_BLOCK, n_documents - start), n_words, length)
            tokens = np.repeat(counts.indices, counts.data).reshape(-1, length)
            for number, words in enumerate(
                english[random.permuted(tokens, axis=1)].tolist(), start
            ):
                text = f"{' '.join(words).capitalize()}."
                file.write(json.dumps({"id": f"doc-{number}", "text": text}) + "\n")


def _block(start, size, n_words, length):
    shared, random = np.random.default_rng(0), np.random.default_rng([1, start])
    by_rank = np.array([shared.permutation(n_words) for _ in range(N_TOPICS + 1)])
    ranks = (10 * (1 + n_words / 10) ** random.random((size, length)) - 10).astype(int)
    sources = np.where(np.arange(length) % 2, N_TOPICS, random.integers(N_TOPICS, size=(size, 1)))
    n_echoes = length // 10
    ranks[:, -n_echoes:] = (ranks[:, :n_echoes] ^ 1) % n_words
    sources[:, -n_echoes:] = sources[:, :n_echoes]
    words = np.sort(by_rank[sources, ranks], axis=1)
    layout = np.ones(words.size, np.int64), words.ravel(), np.arange(size + 1) * length
    counts = sp.csr_array(layout, (size, n_words))
    counts.sum_duplicates()
    return counts
