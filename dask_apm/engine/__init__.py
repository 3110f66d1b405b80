"""Dask only: running tasks, building lazy arrays and planning memory."""
