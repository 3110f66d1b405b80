"""Running tasks with Dask, building lazy arrays and planning memory."""
