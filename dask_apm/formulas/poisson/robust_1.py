"""robust-2's graphs with a flat prior on the weights. Stored models have it, and no new fit does.

Those models are scored and re-fitted with it. A re-fit starts from the stored weights, and so never
uses the start.
"""

from dataclasses import replace

from dask_apm.formulas.pieces.documents import likeliest_weights
from dask_apm.formulas.poisson import robust_2

FORMULA = replace(
    robust_2.FORMULA,
    name="robust-1",
    prior=None,
    path_words=0,  # Such a path holds the weights at a prior's.
    w_step=likeliest_weights,
    takes_shortcuts=False,
)
