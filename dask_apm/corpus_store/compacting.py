"""Now in `corpus_store.editing`."""

from dask_apm.corpus_store.editing import compact_corpus

__all__ = ["compact_corpus"]
