"""The next version of a corpus, without some of its documents."""

import numpy as np

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ingesting.first import warn, with_ledger
from dask_apm.corpus_store.ledger import rows_of
from dask_apm.corpus_store.rewriting import rewrite
from dask_apm.corpus_store.selection import find_hashed, find_named, rows_where
from dask_apm.engine import Runner
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.errors import InputError
from dask_apm.kernels.records import Array
from dask_apm.reading.rows import counted_note
from dask_apm.storage.versions import draft
from dask_apm.text.hashes import hash_texts


def remove_named(old: StoredCorpus, ids: Array, runner: Runner) -> StoredCorpus:
    """An id that is absent is no error, since a job that is repeated finds its ids gone."""
    found = find_named(old, ids, runner)
    known = set(found["name"])
    if absent := [name for name in ids if name not in known]:
        note = "skipped an id that the corpus does not have"
        warn([counted_note(note, f"{absent[0]!r:.80}", len(absent))])
    return _remove(old, np.unique(found.row), runner)


def remove_where(old: StoredCorpus, where: str, runner: Runner) -> StoredCorpus:
    found = zip(old.starts, rows_where(old, where, runner), strict=False)
    rows = np.concatenate([first + own.astype(np.int64) for first, own in found])
    if not rows.size:
        warn([f"no document has {where!r:.200}; nothing was removed"])
    return _remove(old, rows, runner)


def removed_ids(corpus: StoredCorpus, *, with_numbers: bool) -> Array:
    """Their hashes. `with_numbers`, also where the documents had only their numbers for ids."""
    if not corpus.has_given_ids:
        numbers = (str(own) for gap in corpus.gaps.tolist() * with_numbers for own in range(*gap))
        return hash_texts(numbers)
    given = np.concatenate(list(corpus.id_parts()))
    is_removed = rows_of(given[:, 1], corpus.gaps) < 0
    return np.setdiff1d(given[is_removed, 0], given[~is_removed, 0])


def remove_hashed(old: StoredCorpus, hashes: Array, runner: Runner) -> StoredCorpus:
    """Those of some `removed_ids` that it has."""
    return _remove(old, np.unique(find_hashed(old, hashes, runner).row), runner)


def _remove(old: StoredCorpus, rows: Array, runner: Runner) -> StoredCorpus:
    root = old.version.root
    if rows.size == old.n_documents:
        raise InputError(
            f"that is all {old.n_documents:,} documents of {root}, and a corpus cannot be empty; "
            "nothing was removed. To be rid of them all, delete the store"
        )
    if not rows.size:
        return old
    with tidy_on_sigterm(), draft(root, "corpus", after=old.version) as new:
        manifest, ledger = rewrite(old, rows, None, new, runner)
        manifest["data"] = [*manifest["data"], new.path]
        return StoredCorpus(new.commit(with_ledger(manifest, ledger, None, new)))
