"""APM given each document's length, with a layer that the topics share. See docs/models.md.

It starts from `pieces/consensus.py`, and holds the weights near those of `pieces/prior.py`. Its
nodes and edges are all fitted together, at a cost that grows with the square of the topics.
"""

from functools import partial

import numpy as np

from dask_apm.corpus_store.working import Moments
from dask_apm.formulas.formula import PoissonFormula, WeightPrior
from dask_apm.formulas.pieces.consensus import Effort, consensus_start
from dask_apm.formulas.pieces.documents import tile_given_length
from dask_apm.formulas.pieces.layers import Layers, Regularizer, Ridges, SharedLayers
from dask_apm.formulas.pieces.penalty_rules import LadderRule
from dask_apm.formulas.pieces.prior import (
    learn_prior,
    prior_weights,
    topics_expected,
    update_prior,
    weights_near_prior,
)

# Over √n, added to each word's variance: for two rare words, meeting once is already many
# standard deviations from never.
_RARE = 1.5
# On Θ·√L̄, the effect of sqrt(x_it/L_i). It spreads an effect over words that stand in for each
# other.
_EDGE_RIDGE = 0.15
# It keeps the node of a word that a topic lacks finite.
_NODE_RIDGE = 0.5
# More on a topic's own nodes, times the root of the word's tokens per topic. Without it the topics
# move apart and the weights inwards, until no document belongs anywhere. It grows as the lasso
# does: any faster, and shared edges would take over the nodes' work.
_DEVIATION_RIDGE = 1.0
_EFFORT = Effort(np.float64, most_directions=300, most_centers=np.inf)


def layers(n_topics: int) -> Layers:
    return SharedLayers(n_topics) if n_topics > 1 else Layers(1)


def regularizer(moments: Moments, layers: Layers, mean_length: float) -> Regularizer:
    n = moments.n_filled
    noise = np.sqrt(np.array([moments.tokens, mean_length * moments.proportions]) / n)
    word_noise, neighbor_noise = np.sqrt(np.square(noise) + _RARE / np.sqrt(n))
    # Common neighbors have many small true effects, so they are penalised below their noise.
    scales = word_noise, np.cbrt(neighbor_noise**2 * np.exp(np.log(neighbor_noise).mean()))
    ridges = Ridges(_EDGE_RIDGE * mean_length, _NODE_RIDGE, _DEVIATION_RIDGE / layers.n_topics**0.5)
    return Regularizer.at_noise(moments, n, layers, noise, scales, ridges)


FORMULA = PoissonFormula(
    name="robust-2",
    skips_empty=True,
    start=partial(consensus_start, _EFFORT, prior_weights),
    start_bytes=_EFFORT.n_bytes,
    prior=WeightPrior(learn_prior, update_prior, prior_weights),
    penalty_rule=LadderRule,
    path_words=1000,
    tile=tile_given_length,
    layers=layers,
    regularizer=regularizer,
    w_step=weights_near_prior,
    topics_per_document=topics_expected,
    takes_shortcuts=True,
    has_joint=False,
)
