"""A new formula is one file and one line, and it changes no model that has another."""

import shutil
import sys

import numpy as np
import pytest
from helpers.cluster import fit
from helpers.models import assert_same_model, dense

import dask_apm
from dask_apm import options
from dask_apm.cli import main
from dask_apm.formulas import poisson
from dask_apm.formulas.lookup import formula_named

pytestmark = [
    pytest.mark.usefixtures("unfinished"),
    pytest.mark.filterwarnings("ignore::dask_apm.RefutedWarning"),
]

# Each choice leaves a mark in the model: no shared layer, and whole documents.
NEW_FILE = """
from dataclasses import replace

from dask_apm.formulas.pieces.layers import Layers
from dask_apm.formulas.poisson import robust_1
from dask_apm.kernels.weights import assign_topics

FORMULA = replace(
    robust_1.FORMULA,
    name="trial-1",
    layers=Layers,
    w_step=lambda kind, tile, phi, weights, accuracy: assign_topics(tile, phi, weights),
)
"""


@pytest.fixture
def add_formula(tmp_path, monkeypatch):
    def add(variant, name="trial-1"):
        (folder := tmp_path / "family").mkdir()
        (folder / "trial_1.py").write_text(NEW_FILE.replace("trial-1", name))
        monkeypatch.setattr(poisson, "__path__", [*poisson.__path__, str(folder)])
        monkeypatch.setitem(options.VARIANTS, variant, ("trial-1", "capped-1"))

    yield add
    sys.modules.pop(f"{poisson.__name__}.trial_1", None)
    formula_named.cache_clear()


def assert_follows_the_new_formula(model, counts):
    dataset, words = model.dataset, model.dataset.word.values
    assert dataset.attrs["formula"] == "trial-1"
    assert not dense(dataset.shared_coefficients).any()
    for weights in (dataset.weights, model.transform(counts, words=words)):
        assert set(weights.values[counts.any(axis=1)].flat) == {0, 1}


def test_a_new_variant_is_fitted_stored_and_refitted(add_formula, corpus, counts, tmp_path):
    add_formula("trial")
    dask_apm.ingest(counts[:350], store := tmp_path / "corpus", words=corpus.words)
    out = tmp_path / "model"
    assert main(["fit", str(store), str(out), "--n-topics", "3", "--variant", "trial"]) == 0
    assert_follows_the_new_formula(dask_apm.open_model(out), counts[:350])
    assert_follows_the_new_formula(dask_apm.refit(corpus, out, progress=False), counts)


@pytest.mark.slow
def test_a_refit_follows_the_stored_formula(add_formula, corpus, counts, tmp_path):
    def refit(name, **overrides):
        return dask_apm.refit(corpus, tmp_path / name, progress=False, **overrides)

    fit(counts[:350], words=corpus.words, out=tmp_path / "before")
    shutil.copytree(tmp_path / "before", tmp_path / "after")
    expected = refit("before")
    weights = expected.transform(corpus).values

    add_formula("robust")
    assert_follows_the_new_formula(fit(corpus), counts)
    assert_same_model(found := refit("after"), expected, 0)
    assert found.dataset.attrs["formula"] == "robust-3"
    np.testing.assert_array_equal(found.transform(corpus), weights)

    assert_follows_the_new_formula(refit("after", variant="robust"), counts)


def test_a_copied_formula_cannot_replace_a_released_one(add_formula, corpus):
    add_formula("trial", name="robust-2")
    formula_named.cache_clear()
    with pytest.raises(RuntimeError, match=r"2 modules .* 'robust-2'"):
        fit(corpus, variant="robust-2")


@pytest.mark.slow
def test_a_new_default_leaves_the_fixed_length_models_alone(add_formula, corpus):
    before = fit(corpus, model="lpmrf", length_scale=2, max_iter=1)
    assert len(set(before.top_edges(5, min_z=0).strength)) > 1
    add_formula("robust")
    assert_same_model(fit(corpus, model="lpmrf", length_scale=2, max_iter=1), before, 0)


@pytest.mark.parametrize("variant", options.VARIANTS)
def test_the_table_names_formulas_that_exist(variant):
    for name, kind in zip(options.VARIANTS[variant], ("apm", "lpmrf"), strict=True):
        assert formula_named(name, kind).name == name
