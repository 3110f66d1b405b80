"""Now in `corpus_store.withholding`."""

from dask_apm.corpus_store.withholding import with_hashed_lines, without_unused_words

__all__ = ["with_hashed_lines", "without_unused_words"]
