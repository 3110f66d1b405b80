"""Now in `corpus_store.editing`."""

from dask_apm.corpus_store.editing import remove_hashed, remove_named, remove_where, removed_ids

__all__ = ["remove_hashed", "remove_named", "remove_where", "removed_ids"]
