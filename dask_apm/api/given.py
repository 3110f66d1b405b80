"""Making a model from its parameters."""

import math
from typing import Any

from dask_apm.api.model import Model
from dask_apm.engine import choose_runner
from dask_apm.engine.workspace import temporary_place
from dask_apm.fitting.jobs import given
from dask_apm.ingest_options import Labels
from dask_apm.options import HUGE, MODELS, Options, one_of, positive
from dask_apm.reading.labels import read_labels
from dask_apm.storage.versions import draft
from dask_apm.topics.store import StoredModel


def from_parameters(
    nodes: Any,
    edges: Any = None,
    *,
    words: Labels | None = None,
    model: str = "lpmrf",
    mean_length: Any = None,
    length_scale: float = 2.0,
) -> Model:
    """Make a temporary model from parameters, which are kept exactly as given.

    All values are at most 10⁶ in size. DataArrays are read by their dimensions' names. The model
    has no documents or history; its ``share`` is softmax(θ), and its ``strength`` is `edges`.

    Parameters
    ----------
    nodes
        θ, by word or by topic and word.
    edges
        Φ, or Θ for Poisson MRFs, which are those of ``variant="paper"``. A symmetric matrix with a
        zero diagonal, dense or sparse; a sequence or 3-D array of them, by topic; or None.
    words
        The names of the words, as for `ingest`. By default, the ``word`` coordinate of `nodes`.
    model
        Any kind that `fit` takes.
    mean_length, length_scale
        L̄, which an LPMRF needs, for all topics or for each; and c. A fixed-length topic's edges are
        weighted by ω(L) = 1 / (1 + (L / (c·L̄))²), so an infinite `length_scale` gives ω = 1.

    Examples
    --------
    >>> pair = from_parameters([0, 0], [[0, 0.2], [0.2, 0]], words=["a", "b"], mean_length=6)
    >>> pair.top_edges()[["word", "neighbor", "weight"]]
      word neighbor  weight
    0    a        b     0.2
    """
    kind = one_of("model", model, MODELS)
    scale = HUGE if length_scale == math.inf else positive("length_scale", length_scale)
    nodes, edges, words = given.without_labels(nodes, edges, words)
    components = given.read_components(nodes, edges, kind, mean_length, scale)
    options, names = Options(len(components), kind, "paper"), read_labels(words, "words")
    root = temporary_place(choose_runner(), None, None) / "model"
    with draft(root, "model", overwrite=False) as new:
        return Model(
            StoredModel(new.commit(given.write_model(components, names, options, new.data)))
        )
