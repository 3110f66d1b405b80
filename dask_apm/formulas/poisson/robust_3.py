"""The default: robust-2's graphs, at a cost that hardly depends on the number of topics.

A document has a few topics, which its words choose before any edge is fitted. The topics' nodes
follow from those in closed form, and `pieces/settled.py` keeps each word's regression small. See
docs/models.md.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from dask_apm.formulas.formula import WeightPrior
from dask_apm.formulas.pieces.consensus import Effort, consensus_start
from dask_apm.formulas.pieces.layers import Layers
from dask_apm.formulas.pieces.penalty_rules import FewWordsRule
from dask_apm.formulas.pieces.prior import (
    MOST_TOPICS,
    few_prior_weights,
    learn_prior,
    update_prior,
    weights_among_few,
)
from dask_apm.formulas.pieces.settled import SettledLayers
from dask_apm.formulas.poisson import robust_2

EFFORT = Effort(np.float32, most_directions=200, most_centers=1000)


def layers(n_topics: int) -> Layers:
    return SettledLayers(n_topics) if n_topics > 1 else Layers(1)


FORMULA = replace(
    robust_2.FORMULA,
    name="robust-3",
    start=partial(consensus_start, EFFORT, few_prior_weights),
    start_bytes=EFFORT.n_bytes,
    prior=WeightPrior(learn_prior, update_prior, few_prior_weights),
    penalty_rule=FewWordsRule,
    path_words=150,
    layers=layers,
    w_step=weights_among_few,
    topics_per_document=lambda n_topics: min(n_topics, MOST_TOPICS),
    stops_early=True,
)
