"""Writing a corpus again as if it had been stored at once, and deleting all that went before."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dask_apm.corpus_store.corpus import StoredCorpus
from dask_apm.corpus_store.ledger import LEDGER_ROWS, Ledger, read_field, write_part
from dask_apm.corpus_store.segments import Numbered, read_span, read_texts, renumbered
from dask_apm.corpus_store.writing import add_segments
from dask_apm.engine import Runner, tasks_over
from dask_apm.engine.signals import tidy_on_sigterm
from dask_apm.engine.workspace import require_shared
from dask_apm.errors import StoreError
from dask_apm.kernels.records import Array
from dask_apm.reading.receipts import current_receipts
from dask_apm.storage.location import Location, insisting
from dask_apm.storage.versions import Draft, data_folders, draft, make_group
from dask_apm.text.withholding import after_removal


def compact_corpus(old: StoredCorpus, runner: Runner) -> StoredCorpus:
    root, manifest = old.version.root, old.version.manifest
    has_lost_text = manifest["n_removed"] or manifest["n_corrected"]
    # Before format 3, a compaction left what cleaning had learnt from that text.
    if len(folders := data_folders(root)) == 1 and not (
        has_lost_text and manifest["format_version"] < 3
    ):
        return old
    with tidy_on_sigterm(), draft(root, "corpus", after=old.version) as new:
        require_shared(new.data, runner)
        words, frequency, tokens = old.vocabulary
        is_kept = (frequency > 0) | _may_stay_empty(old)
        numbers, used = np.cumsum(is_kept) - 1, np.flatnonzero(frequency)
        make_group(new.data / "segments")
        tasks = tasks_over(copy_tile, old.numbered(), numbers, old.text_arrays, new)
        segments = list(itertools.chain.from_iterable(runner.compute(tasks)))
        ledger = Ledger(
            word=words[is_kept],
            totals=np.column_stack([numbers[used], frequency[used], tokens[used]]),
            lengths=old.ledger("lengths"),
            sources=current_receipts(old.ledger("sources")),
            fingerprints=old.fingerprints,
            gaps=old.gaps,
        )
        parts = [write_part(new, f"ledger-{n}", own) for n, own in enumerate(_parts(old, ledger))]
        facts = {"data": [new.path], "segments": segments, "ledger": parts}
        if has_lost_text:
            facts["tokenizer"] = after_removal(old, runner)
        version = new.commit(manifest | facts | {"n_words": ledger.word.size})
    _require_gone(root, folders)
    return StoredCorpus(version)


def _may_stay_empty(corpus: StoredCorpus) -> Array:
    """A column of counts that no document ever had is the user's own, and tells of nobody."""
    manifest = corpus.version.manifest
    if manifest["generated_words"]:  # Their places are all that they are known by.
        return np.ones(corpus.n_words, bool)
    may_stay = np.full(corpus.n_words, not manifest["tokenizer"])
    for part in manifest["ledger"]:
        may_stay[read_field(corpus.version.root, [part], "totals")[:, 0]] = False
    return may_stay


def copy_tile(item: Numbered, numbers: Array, names: Sequence[str], new: Draft) -> list[Any]:
    span, rows = item
    counts = renumbered(read_span(span, numbers.size), numbers, numbers.max(initial=-1) + 1)
    return add_segments(new, rows.start, counts, {name: read_texts(span, name) for name in names})


def _parts(old: StoredCorpus, rest: Ledger) -> Iterator[Ledger]:
    """The ids need not all be in memory at once."""
    ids = Ledger().ids
    for part in old.id_parts():
        if len(ids) and len(ids) + len(part) > LEDGER_ROWS:
            yield Ledger(ids=ids)
            ids = ids[:0]
        ids = np.concatenate([ids, part])
    yield rest._replace(ids=ids)


def _require_gone(root: Location, folders: set[str]) -> None:
    """Other commits leave old files to the next one. Here, deleting them is what was asked for."""

    def delete() -> None:
        # A folder with a group may be listed by a manifest that the commit could not remove.
        for path in folders & data_folders(root):
            if not (root / path / "zarr.json").exists():
                (root / path).remove()
        if left := folders & data_folders(root):
            raise StoreError(f"cannot delete {root / min(left)}")

    try:
        insisting(delete)
    except StoreError as error:
        raise StoreError(
            f"{root} was compacted, and has all its documents, but old files that may hold removed "
            f"text are still there: {error}. Compact it again"
        ) from None
