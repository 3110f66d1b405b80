"""APM given each document's length, with a layer that the topics share. See docs/models.md.

Its start is probabilistic latent semantic analysis of the square roots of the counts, on a seeded
sample of about a million tokens (and at least 100 documents a topic), from the best of four seeded
tries. With more than five topics, its later passes discount a document's slight topics, as a sparse
prior would. Every document is then folded in, tile by tile.
"""

import numpy as np

from dask_apm.corpus.store.working import Moments
from dask_apm.formulas.formula import PoissonFormula
from dask_apm.formulas.pieces.documents import likeliest_weights, tile_given_length
from dask_apm.formulas.pieces.layers import Layers, SharedLayers
from dask_apm.formulas.pieces.penalty_rules import MaskedRule
from dask_apm.formulas.pieces.plsa import plsa_start, topics_kept
from dask_apm.formulas.pieces.regularizer import Regularizer, Ridges
from dask_apm.formulas.pieces.strength import strength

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
    name="robust-1",
    skips_empty=True,
    start=plsa_start,
    penalty_rule=MaskedRule,
    strength=strength,
    tile=tile_given_length,
    layers=layers,
    regularizer=regularizer,
    w_step=likeliest_weights,
    topics_per_document=topics_kept,
    is_accelerated=True,
    has_joint=False,
)
