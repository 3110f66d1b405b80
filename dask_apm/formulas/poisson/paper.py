"""APM as Inouye, Ravikumar and Dhillon published it: raw counts, a plain lasso, a random start."""

import numpy as np

from dask_apm.corpus_store.working import Moments
from dask_apm.formulas.formula import PoissonFormula
from dask_apm.formulas.pieces.documents import likeliest_weights, plain_tile
from dask_apm.formulas.pieces.layers import Layers, Regularizer, Ridges
from dask_apm.formulas.pieces.penalty_rules import PublishedRule
from dask_apm.formulas.pieces.starts import random_start


def regularizer(moments: Moments, layers: Layers, _mean_length: float) -> Regularizer:
    n, ones = moments.n_documents, np.ones(moments.tokens.size)
    noise = np.sqrt(np.array([moments.tokens, moments.squares]) / n)
    return Regularizer.at_noise(moments, n, layers, noise, (ones, ones), Ridges())


FORMULA = PoissonFormula(
    name="paper",
    skips_empty=False,
    start=random_start,
    penalty_rule=PublishedRule,
    tile=plain_tile,
    layers=Layers,
    regularizer=regularizer,
    w_step=likeliest_weights,
    topics_per_document=float,  # All of them.
    has_joint=True,
)
