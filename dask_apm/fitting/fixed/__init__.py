"""Fitting the fixed-length models: fit each topic to its parts, then move the documents."""
