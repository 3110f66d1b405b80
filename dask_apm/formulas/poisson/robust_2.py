"""robust-1's graphs, with topics that come back from seed to seed. See docs/models.md."""

from dataclasses import replace

from dask_apm.formulas.formula import WeightPrior
from dask_apm.formulas.pieces.consensus import consensus_start, embedding_bytes
from dask_apm.formulas.pieces.penalty_rules import SampledRule
from dask_apm.formulas.pieces.prior import (
    learn_prior,
    prior_weights,
    topics_expected,
    update_prior,
    weights_near_prior,
)
from dask_apm.formulas.poisson import robust_1

FORMULA = replace(
    robust_1.FORMULA,
    name="robust-2",
    start=consensus_start,
    start_bytes=embedding_bytes,
    prior=WeightPrior(learn_prior, update_prior, prior_weights),
    penalty_rule=SampledRule,
    w_step=weights_near_prior,
    topics_per_document=topics_expected,
    takes_shortcuts=True,
)
