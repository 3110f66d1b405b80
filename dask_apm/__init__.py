"""Topic models in which each topic is a graph over words.

Only the names listed here are public. Every submodule but `sklearn` is private.

Examples
--------
All examples take the public names, and pandas as ``pd``, as imported. ``news.csv`` has 600 short
reports on business and sport, with the columns id, outlet, text and date, and ``today.csv`` has 300
more. The examples go on from here:

>>> corpus = ingest("news.csv", "news.zarr", metadata_columns=["outlet", "date"])
>>> model = fit(corpus, n_topics=2, penalty=0.1, out="model.zarr")
>>> model.names
['oil, price, market', 'goal, team, match']
"""

import importlib
from typing import TYPE_CHECKING

from dask_apm import allocators as _allocators  # noqa: F401
from dask_apm.api import HOMES as _HOMES
from dask_apm.errors import Error, FitWarning, IngestWarning, RefutedWarning

if TYPE_CHECKING:
    from dask_apm.api.compare import compare
    from dask_apm.api.corpus import Corpus, compact, ingest, open_corpus, remove
    from dask_apm.api.evaluate import (
        coherence,
        evocation,
        exact_probabilities,
        log_partition,
        perplexity,
        pseudo_likelihood,
        word_prediction,
    )
    from dask_apm.api.explore import explore
    from dask_apm.api.fit import choose_topics, fit, refit
    from dask_apm.api.given import from_parameters
    from dask_apm.api.groups import contrast, effects, prevalence
    from dask_apm.api.model import Model, open_model

__version__ = "0.2.0"
__all__ = [
    "Corpus",
    "Error",
    "FitWarning",
    "IngestWarning",
    "Model",
    "RefutedWarning",
    "choose_topics",
    "coherence",
    "compact",
    "compare",
    "contrast",
    "effects",
    "evocation",
    "exact_probabilities",
    "explore",
    "fit",
    "from_parameters",
    "ingest",
    "log_partition",
    "open_corpus",
    "open_model",
    "perplexity",
    "prevalence",
    "pseudo_likelihood",
    "refit",
    "remove",
    "word_prediction",
]


def __getattr__(name: str) -> object:
    """Names are imported on first use, since Dask, numba and xarray take seconds to load."""
    if name not in _HOMES:
        raise AttributeError(f"module 'dask_apm' has no attribute {name!r}")
    return getattr(importlib.import_module(f"dask_apm.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
