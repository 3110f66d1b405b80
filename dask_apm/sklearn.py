"""The models as a scikit-learn transformer. Only `TopicGraphs` is public."""

import dataclasses
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse as sp

from dask_apm.api.evaluate import word_prediction
from dask_apm.api.fit import fit
from dask_apm.api.model import Model
from dask_apm.engine import choose_runner
from dask_apm.engine.workspace import temporary_place
from dask_apm.errors import require_extra
from dask_apm.ingest_options import Labels
from dask_apm.kernels.records import Array
from dask_apm.options import Options
from dask_apm.reading.labels import check_length, read_labels
from dask_apm.storage.location import Location
from dask_apm.storage.versions import open_version
from dask_apm.topics.store import StoredModel

require_extra("sklearn", "sklearn", "dask_apm.sklearn", "scikit-learn")

from sklearn import base  # noqa: E402
from sklearn.utils import validation  # noqa: E402

__all__ = ["TopicGraphs"]


class TopicGraphs(base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, base.BaseEstimator):
    """Turn counts (documents × words) into topic weights. Its options are as for `dask_apm.fit`.

    A fitted transformer can be pickled, and the pickle holds the model. Fractions are refused, as
    are most inputs of scikit-learn's ``check_estimator``.

    Attributes
    ----------
    model_
        The `dask_apm.Model`. Its words are the numbers of the columns; see `named_model`.
    components_
        Each word's share of each topic, by topic and column. Words that were not fitted have 0.
    n_iter_
        The number of alternations.

    Examples
    --------
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.pipeline import make_pipeline
    >>> from dask_apm.sklearn import TopicGraphs
    >>> pipeline = make_pipeline(CountVectorizer(), TopicGraphs(2, penalty=0.1))
    >>> pipeline.fit_transform(pd.read_csv("news.csv").text).shape
    (600, 2)
    >>> pipeline[1].named_model(pipeline[0].get_feature_names_out()).names
    ['oil, price, market', 'goal, team, match']
    """

    def __init__(
        self,
        n_topics: int = Options.n_topics,
        *,
        model: str = Options.model,
        variant: str = Options.variant,
        penalty: float | Literal["auto"] = Options.penalty,
        length_scale: float | Literal["auto"] = Options.length_scale,
        max_words: int | None = Options.max_words,
        min_df: int = Options.min_df,
        max_neighbors: int = Options.max_neighbors,
        max_iter: int = Options.max_iter,
        tol: float | Literal["auto"] = Options.tol,
        seed: int = Options.seed,
        memory: int | str | None = None,
        progress: bool = False,
    ) -> None:
        self.n_topics, self.model, self.variant = n_topics, model, variant
        self.penalty, self.length_scale = penalty, length_scale
        self.max_words, self.min_df, self.max_neighbors = max_words, min_df, max_neighbors
        self.max_iter, self.tol, self.seed = max_iter, tol, seed
        self.memory, self.progress = memory, progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the topics. `y` is ignored."""
        self.model_ = fit(self._counts(X, reset=True), **self.get_params())
        stored = self.model_._stored
        self.components_ = np.zeros((len(stored.topics), self.n_features_in_))
        self.components_[:, stored.words.astype(int)] = stored.by_word("share")
        self.n_iter_, self._n_features_out = len(self.model_.history), len(stored.topics)
        return self

    def transform(self, X: Any) -> Array:
        """The weights, by document and topic."""
        counts = self._counts(X)
        with Model(self.model_._stored) as model:  # Closing it removes its copy of the counts.
            return np.asarray(model.transform(counts))

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the log of the masked perplexity.

        It compares only models of the same words, so search `max_words` and `min_df` by a later
        step's score.
        """
        counts = self._counts(X)
        return -float(np.log(word_prediction(self.model_, counts).masked_perplexity))

    def named_model(self, words: Labels | None = None) -> Model:
        """A temporary copy of `model_` with names for the columns, by default a DataFrame's."""
        validation.check_is_fitted(self)
        given = getattr(self, "feature_names_in_", None) if words is None else words
        names, stored, root = read_labels(given, "words"), self.model_._stored, _new_place()
        check_length(names, "words", self.n_features_in_, "columns")
        fitted = None if names is None else names[stored.words.astype(int)]
        stored.copy_to(root, overwrite=False, words=fitted)
        return _open(root)

    def _counts(self, X: Any, *, reset: bool = False) -> sp.csr_array:
        if not reset:
            validation.check_is_fitted(self)
        counts = validation.validate_data(self, X, accept_sparse="csr", reset=reset)
        return sp.csr_array(counts)

    def __getstate__(self) -> dict[str, Any]:
        """With the model's files, which would otherwise end with this process."""
        state = dict(super().__getstate__())
        if "model_" in state:
            root = self.model_._stored.version.root
            state["model_"] = {name: (root / name).read() for name in root.files()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model_" in state:
            root = _new_place()
            for name, content in state["model_"].items():
                (root / name).put(content)
            state = state | {"model_": _open(root)}
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = dataclasses.replace(tags.input_tags, sparse=True, positive_only=True)
        return tags


def _new_place() -> Location:
    return temporary_place(choose_runner(), None, None) / "model"


def _open(root: Location) -> Model:
    return Model(StoredModel(open_version(root, "model")))
