"""Fitting a model.

`jobs` leads from a corpus to a published model, and hands the optimisation to one family of models:
`poisson` or `fixed`. Both use the regressions of `solver`, and what stands in `common`.
"""
