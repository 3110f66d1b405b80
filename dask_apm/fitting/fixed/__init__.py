"""Fitting the fixed-length models: refit each topic on its parts, then move the documents."""
