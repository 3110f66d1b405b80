"""Now in `corpus_store.editing`."""

from dask_apm.corpus_store.editing import Corrections, rewrite

__all__ = ["Corrections", "rewrite"]
