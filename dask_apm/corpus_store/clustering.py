"""Now in `corpus_store.clusters`."""

from dask_apm.corpus_store.clusters import alike_columns, with_cluster_column

__all__ = ["alike_columns", "with_cluster_column"]
